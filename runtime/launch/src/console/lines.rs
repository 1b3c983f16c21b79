//! Merging many writers' bytes into one stream without tearing their lines. No I/O, and no clock of its own.
//!
//! Whole lines pass at once. An unfinished line passes after a short pause, so that a prompt shows, and its
//! writer then holds the stream until it finishes the line or has kept others waiting too long. Their output is
//! kept meanwhile, so that they need not wait themselves.

use std::collections::{BTreeMap, VecDeque};
use std::time::{Duration, Instant};

use crate::protocol::{CHUNK, Writer};

const PAUSE: Duration = Duration::from_millis(100);
const LONGEST_HOLD: Duration = Duration::from_secs(2);

/// An unfinished line this long passes without a pause, which bounds what is kept.
const LONG_LINE: usize = CHUNK;

/// So much is kept for all writers together before they have to wait.
const MOST_KEPT: usize = 64 << 20;
/// While they do, a holder that has been silent for this long loses the stream. It may be waiting for them.
const LONGEST_SILENCE: Duration = Duration::from_millis(200);

#[derive(Default)]
pub(super) struct Lines {
    tag: bool,
    /// The bytes in all backlogs.
    kept: usize,
    /// How long the holder has written nothing.
    silence: Duration,
    backlogs: BTreeMap<Writer, Backlog>,
    /// The writers with whole lines waiting, in order of arrival.
    ready: VecDeque<Writer>,
    /// The writers with an unfinished line waiting, and since when.
    unfinished: BTreeMap<Writer, Instant>,
    /// The writer in the middle of a line, and how long it has been waited for.
    holder: Option<(Writer, Duration)>,
    out: Batch,
    mid_line: bool,
}

/// What to write, and the credit to return once it is written.
#[derive(Default)]
pub(super) struct Batch {
    pub(super) bytes: Vec<u8>,
    pub(super) credit: BTreeMap<Writer, usize>,
}

#[derive(Default)]
struct Backlog {
    bytes: Vec<u8>,
    owed: usize,
    mid_line: bool,
    ended: bool,
}

impl Lines {
    pub(super) fn new(tag: bool) -> Self {
        Self { tag, ..Self::default() }
    }

    /// Takes a writer's next bytes; none means that it has ended.
    pub(super) fn push(&mut self, writer: Writer, bytes: &[u8], now: Instant) {
        let backlog = self.backlogs.entry(writer).or_default();
        let before = backlog.bytes.len();
        for piece in bytes.split_inclusive(|&byte| byte == b'\n') {
            if self.tag && !backlog.mid_line {
                backlog.bytes.extend_from_slice(format!("[{}] ", writer.rank).as_bytes());
            }
            backlog.bytes.extend_from_slice(piece);
            backlog.mid_line = !piece.ends_with(b"\n");
        }
        self.kept += backlog.bytes.len() - before;
        backlog.owed += bytes.len();
        if self.kept <= MOST_KEPT && backlog.owed > 0 {
            *self.out.credit.entry(writer).or_default() += std::mem::take(&mut backlog.owed);
        }
        backlog.ended |= bytes.is_empty();
        let (ended, finishes_line) = (backlog.ended, bytes.contains(&b'\n'));
        if finishes_line {
            self.unfinished.remove(&writer);
        }
        if backlog.mid_line && !backlog.bytes.is_empty() {
            self.unfinished.entry(writer).or_insert(now);
        }
        match self.holder {
            Some((holder, _)) if holder == writer => {
                self.silence = Duration::ZERO;
                self.pass(writer, !finishes_line);
                self.holder.take_if(|_| finishes_line || ended);
            }
            Some(_) if !finishes_line || self.ready.contains(&writer) => {}
            Some(_) => self.ready.push_back(writer),
            None => self.pass(writer, false),
        }
        self.pass_ready();
    }

    /// A line of the launcher's own, which is too urgent to wait for a holder.
    pub(super) fn interject(&mut self, line: &str) {
        let separator = if self.mid_line { "\n" } else { "" };
        self.out.bytes.extend_from_slice(format!("{separator}{line}\n").as_bytes());
        self.mid_line = false;
    }

    /// Applies the time limits. A hold counts only the time spent `idle`, since a holder cannot finish its
    /// line while the stream's reader stalls. Returns how soon to call again.
    pub(super) fn advance(&mut self, now: Instant, idle: Duration) -> Option<Duration> {
        let others_wait = !self.ready.is_empty() || !self.unfinished.is_empty();
        if let Some((_, waited)) = self.holder.as_mut().filter(|_| others_wait) {
            *waited += idle.min(PAUSE);
            self.silence += idle.min(PAUSE);
        }
        let stalls_others = self.kept > MOST_KEPT && self.silence >= LONGEST_SILENCE;
        self.holder.take_if(|(_, waited)| *waited >= LONGEST_HOLD || stalls_others);
        self.pass_ready();
        while self.holder.is_none()
            && let Some(writer) = self.most_overdue(now)
        {
            self.pass(writer, true);
            self.silence = Duration::ZERO;
            self.holder = (!self.backlogs[&writer].ended).then_some((writer, Duration::ZERO));
        }
        (!self.ready.is_empty() || !self.unfinished.is_empty()).then_some(PAUSE / 2)
    }

    /// Passes everything, whole lines before unfinished ones.
    pub(super) fn finish(&mut self) {
        self.holder = None;
        self.pass_ready();
        while let Some((writer, _)) = self.unfinished.pop_first() {
            self.pass(writer, true);
        }
    }

    pub(super) fn take(&mut self) -> Batch {
        std::mem::take(&mut self.out)
    }

    pub(super) fn is_mid_line(&self) -> bool {
        self.mid_line
    }

    fn most_overdue(&self, now: Instant) -> Option<Writer> {
        let is_due = |writer, since| now >= since + PAUSE || self.backlogs[writer].bytes.len() >= LONG_LINE;
        let due = self.unfinished.iter().filter(|&(writer, &since)| is_due(writer, since));
        due.min_by_key(|&(_, since)| since).map(|(&writer, _)| writer)
    }

    fn pass_ready(&mut self) {
        while self.holder.is_none()
            && let Some(writer) = self.ready.pop_front()
        {
            self.pass(writer, false);
        }
    }

    /// Moves a writer's whole lines to the output, and its unfinished one too if `all`.
    fn pass(&mut self, writer: Writer, all: bool) {
        let Some(backlog) = self.backlogs.get_mut(&writer) else { return };
        let whole_lines = || backlog.bytes.iter().rposition(|&byte| byte == b'\n').map_or(0, |last| last + 1);
        let length = if all { backlog.bytes.len() } else { whole_lines() };
        if let Some(&last) = backlog.bytes[..length].last() {
            self.mid_line = last != b'\n';
            self.out.bytes.extend(backlog.bytes.drain(..length));
            backlog.bytes.shrink_to(2 * LONG_LINE);
            self.kept -= length;
            *self.out.credit.entry(writer).or_default() += std::mem::take(&mut backlog.owed);
        }
        if all {
            self.unfinished.remove(&writer);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::protocol::Stream;

    /// Plays `(milliseconds, rank, text)` with an idle reader, and returns the output at time `until`.
    fn play(tag: bool, script: &[(u64, usize, &str)], until: u64) -> String {
        let (mut lines, start) = (Lines::new(tag), Instant::now());
        for time in (0..=until).step_by(10) {
            let now = start + Duration::from_millis(time);
            for &(_, rank, text) in script.iter().filter(|(at, ..)| *at == time) {
                lines.push(Writer { rank, stream: Stream::Stdout }, text.as_bytes(), now);
            }
            lines.advance(now, Duration::from_millis(10));
        }
        String::from_utf8(lines.take().bytes).unwrap()
    }

    #[test]
    fn a_line_written_in_pieces_stays_whole() {
        assert_eq!(play(false, &[(0, 0, "a\nb"), (10, 1, "x\n"), (20, 0, "c\n")], 20), "a\nx\nbc\n");
    }

    #[test]
    fn a_prompt_shows_after_a_pause_and_holds_the_stream() {
        let script = [(0, 0, "name? "), (500, 1, "x\n"), (1000, 0, "ok\nmore")];
        assert_eq!(play(false, &script, 50), "");
        assert_eq!(play(false, &script, 900), "name? ");
        assert_eq!(play(false, &script, 1000), "name? ok\nx\n");
    }

    #[test]
    fn a_hold_is_bounded_and_adds_no_byte() {
        let script = [(0, 0, "."), (500, 1, "x\n"), (1000, 0, "."), (2000, 0, ".")];
        assert_eq!(play(false, &script, 2400), "...");
        assert_eq!(play(false, &script, 2600), "...x\n");
    }

    #[test]
    fn a_writer_that_has_ended_holds_nothing() {
        assert_eq!(play(false, &[(0, 0, "a"), (200, 1, "x\n"), (300, 0, "")], 300), "ax\n");
    }

    #[test]
    fn each_line_is_tagged_once() {
        assert_eq!(play(true, &[(0, 3, "a"), (200, 3, "b\n\nc\n")], 200), "[3] ab\n[3] \n[3] c\n");
    }

    #[test]
    fn a_waiting_writer_goes_on_until_too_much_is_kept_and_then_outlasts_a_silent_holder() {
        let [holder, waiter] = [0, 1].map(|rank| Writer { rank, stream: Stream::Stdout });
        let (mut lines, now) = (Lines::new(false), Instant::now());
        lines.push(holder, &[b'a'; LONG_LINE], now);
        lines.advance(now, Duration::ZERO);
        lines.push(waiter, &vec![b'b'; MOST_KEPT], now);
        let batch = lines.take();
        assert_eq!(
            (batch.bytes.len(), batch.credit),
            (LONG_LINE, [(holder, LONG_LINE), (waiter, MOST_KEPT)].into())
        );

        lines.push(waiter, b"b", now);
        lines.advance(now, PAUSE);
        assert!(lines.take().credit.is_empty());
        lines.advance(now, PAUSE);
        let batch = lines.take();
        assert_eq!((batch.bytes.len(), batch.credit), (MOST_KEPT + 1, [(waiter, 1)].into()));
    }
}
