//! Stamps the engine's events with the time and writes them to this rank's file.

use std::fs::{self, File};
use std::io;
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

use rustc_hash::FxHashMap;
use rustix::time::{ClockId, clock_gettime};
use tierlink_topology::Placement;
use tierlink_topology::measured::SiteTraffic;

use super::format::{Call, Collective, Event, FIRST_ONE_SIDED, MAX_NAME_BYTES, Message, file_name, is_poll};
use super::writer::Writer;

/// A program that polls again within so many nanoseconds has done no work meanwhile. Such a loop is recorded as one call:
/// it is a wait, and would otherwise write millions of events a second.
const POLLING_PAUSE: u64 = 1000;

/// Records one rank. Dropping it marks the trace as complete; without that it reads as cut short.
pub struct Recorder {
    writer: Writer<File>,
    /// The trace that was there before, which is removed once this one is stored.
    earlier: Option<PathBuf>,
    /// Each call's name, and the key of its place in the program.
    calls: OpenIntervals<(&'static str, usize)>,
    /// By thread, how many parts of a [whole call](Self::enter_whole) are open.
    parts: FxHashMap<usize, usize>,
    locations: FxHashMap<usize, String>,
    regions: OpenIntervals<String>,
    /// The key of a poll whose end is not written yet, and when it returned.
    last_poll: Option<(usize, u64)>,
    /// By peer, how many frames of one-sided accesses have been sent and received.
    one_sided_frames: FxHashMap<usize, [u64; 2]>,
}

/// The calls or regions that have begun and not ended, oldest first, each with its thread.
///
/// In a file they nest, but those of different threads need not. So when one ends before a later one does, the later
/// is ended with it and begun again. Each name then has its own time.
#[derive(Default)]
struct OpenIntervals<Name>(Vec<(usize, Name)>);

impl<Name> OpenIntervals<Name> {
    fn begin(&mut self, name: Name) {
        self.0.push((this_thread(), name));
    }

    /// Ends this thread's latest, or else the latest of all, since a task may have moved. Returns those that began later.
    fn end(&mut self) -> &[(usize, Name)] {
        let latest = self.0.iter().rposition(|&(thread, _)| thread == this_thread());
        let Some(index) = latest.or(self.0.len().checked_sub(1)) else { return &[] };
        self.0.remove(index);
        &self.0[index..]
    }
}

/// Differs between the threads that are alive, and is cheaper to get than a `ThreadId`.
#[inline]
fn this_thread() -> usize {
    thread_local!(static MARK: u8 = const { 0 });
    MARK.with(|mark| std::ptr::from_ref(mark).addr())
}

impl Recorder {
    /// Starts `rank`'s file in `dir`, which is made if need be. An earlier file is kept under another name until
    /// [`finish`](Self::finish) succeeds.
    ///
    /// # Errors
    /// If the file cannot be written. The message names it.
    pub fn create(dir: &Path, rank: usize, placement: &Placement) -> io::Result<Self> {
        let path = dir.join(file_name(rank));
        let (earlier, writer) = fs::create_dir_all(dir)
            .and_then(|()| create_successor(&path))
            .and_then(|(earlier, file)| Ok((earlier, Writer::new(file, rank, placement)?)))
            .map_err(|error| io::Error::new(error.kind(), format!("{}: {error}", path.display())))?;
        let mut recorder = Self {
            writer,
            earlier,
            calls: OpenIntervals::default(),
            parts: FxHashMap::default(),
            locations: FxHashMap::default(),
            regions: OpenIntervals::default(),
            last_poll: None,
            one_sided_frames: FxHashMap::default(),
        };
        // Computing before the first call is measured from here.
        recorder.enter("join", 0, String::new);
        recorder.leave();
        Ok(recorder)
    }

    /// A public call begins. `key` stands for its place in the program, and `locate` is asked once for each key.
    pub fn enter(&mut self, name: &'static str, key: usize, locate: impl FnOnce() -> String) {
        // The time to look a place up is not the program's work, so it goes into the call.
        self.enter_at(now(), name, key, locate);
    }

    pub(super) fn enter_at(
        &mut self,
        time: u64,
        name: &'static str,
        key: usize,
        locate: impl FnOnce() -> String,
    ) {
        if let Some(parts) = self.parts.get_mut(&this_thread()) {
            return *parts += 1;
        }
        self.calls.begin((name, key));
        if self.last_poll.take_if(|&mut (polled, end)| polled == key && time < end + POLLING_PAUSE).is_none()
        {
            self.end_polling();
            let location = self.locations.entry(key).or_insert_with(|| shortened(locate()));
            self.writer.record(time, Event::Enter(Call { name, location }));
        }
    }

    /// As [`enter`](Self::enter). The calls that this thread makes until this one returns are its parts, and do not show.
    pub fn enter_whole(&mut self, name: &'static str, key: usize, locate: impl FnOnce() -> String) {
        self.enter(name, key, locate);
        self.parts.entry(this_thread()).or_insert(0);
    }

    /// A public call returns.
    pub fn leave(&mut self) {
        self.leave_at(now());
    }

    pub(super) fn leave_at(&mut self, time: u64) {
        if let Some(parts @ 1..) = self.parts.remove(&this_thread()) {
            self.parts.insert(this_thread(), parts - 1);
            return;
        }
        if let [(_, (name, key))] = self.calls.0[..]
            && is_poll(name)
        {
            self.calls.0.clear();
            self.last_poll = Some((key, time));
            return;
        }
        let later = self.calls.end();
        (0..=later.len()).for_each(|_| self.writer.record(time, Event::Leave));
        for &(_, (name, key)) in later {
            self.writer.record(time, Event::Enter(Call { name, location: &self.locations[&key] }));
        }
    }

    /// The current call starts a request.
    pub fn started(&mut self, request: u32) {
        self.record(0, Event::Started(request));
    }

    /// The request that was just started is a collective.
    pub fn planned(&mut self, collective: Collective<'_>) {
        self.record(0, Event::Planned(collective));
    }

    /// The program takes a finished request's result.
    pub fn collected(&mut self, request: u32) {
        self.record(0, Event::Collected(request));
    }

    /// A message starts to leave.
    pub fn sent(&mut self, message: Message) {
        self.record(now(), Event::Sent(message));
    }

    /// A receive is complete.
    pub fn received(&mut self, message: Message) {
        self.record(now(), Event::Received(message));
    }

    /// Runs `write`, which tries to send a frame of one-sided accesses, and returns whether it did.
    pub fn send_one_sided(&mut self, to: usize, bytes: usize, write: impl FnOnce() -> bool) -> bool {
        // Afterwards, the frame may have arrived already.
        let time = now();
        let is_written = write();
        if is_written {
            let message = self.next_one_sided(to, 0, bytes);
            self.record(time, Event::Sent(message));
        }
        is_written
    }

    /// A frame of one-sided accesses arrives.
    pub fn received_one_sided(&mut self, from: usize, bytes: usize) {
        let message = self.next_one_sided(from, 1, bytes);
        self.received(message);
    }

    fn next_one_sided(&mut self, peer: usize, direction: usize, bytes: usize) -> Message {
        let count = &mut self.one_sided_frames.entry(peer).or_default()[direction];
        let number = FIRST_ONE_SIDED + std::mem::replace(count, *count + 1);
        let (tag, request) = (u32::MAX, u32::MAX);
        Message { peer, number, context: 0, tag, bytes, collective: false, rendezvous: false, request }
    }

    /// The program enters a region that it named.
    pub fn begin_region(&mut self, name: &str) {
        self.regions.begin(name.to_owned());
        self.record(now(), Event::BeginRegion(name));
    }

    /// The program leaves this thread's innermost region.
    pub fn end_region(&mut self) {
        self.end_polling();
        let (time, later) = (now(), self.regions.end());
        (0..=later.len()).for_each(|_| self.writer.record(time, Event::EndRegion));
        later.iter().for_each(|(_, name)| self.writer.record(time, Event::BeginRegion(name)));
    }

    #[inline(always)]
    fn record(&mut self, time: u64, event: Event<'_>) {
        self.end_polling();
        self.writer.record(time, event);
    }

    #[inline]
    fn end_polling(&mut self) {
        if let Some((_, end)) = self.last_poll.take() {
            self.writer.record(end, Event::Leave);
        }
    }

    /// Makes all events so far survive a crash of this process.
    ///
    /// # Errors
    /// Once, after the first write that failed. Later events are discarded.
    pub fn flush(&mut self, clock_offset: i64) -> io::Result<()> {
        self.end_polling();
        self.writer.flush(clock_offset)
    }

    /// Adds the rank's `traffic` to other sites, marks the trace as complete, and waits until it is stored, since NFS may report a full disk only then.
    ///
    /// # Errors
    /// As [`flush`](Self::flush), or if the rest cannot be stored.
    pub fn finish(mut self, clock_offset: i64, traffic: &[SiteTraffic]) -> io::Result<()> {
        self.end_polling();
        traffic.iter().for_each(|traffic| self.writer.traffic(traffic));
        self.writer.finish(clock_offset)?.sync_data()?;
        self.earlier.take().map_or(Ok(()), fs::remove_file)
    }
}

/// The end of a long path says the most. Of a function's name, the writer keeps the start.
fn shortened(mut place: String) -> String {
    let excess = if place.starts_with("in ") { 0 } else { place.len().saturating_sub(MAX_NAME_BYTES) };
    place.split_off(place.ceil_char_boundary(excess))
}

/// Opens an empty file at `path`. One with contents is first renamed to the first free `PATH.earlier-N`, which this
/// returns, and gives the new one its mode.
fn create_successor(path: &Path) -> io::Result<(Option<PathBuf>, File)> {
    let Some(earlier) = path.symlink_metadata().ok().filter(|file| file.is_file() && file.len() > 0) else {
        return Ok((None, File::create(path)?));
    };
    // A rename would get round the file's protection.
    tierlink_files::check_writable(path)?;
    let mut names = (1..).map(|number| path.with_added_extension(format!("earlier-{number}")));
    let aside = names.find(|name| name.symlink_metadata().is_err()).expect("there is no last number");
    fs::rename(path, &aside)?;
    Ok((Some(aside), File::options().write(true).create_new(true).mode(earlier.mode() & 0o777).open(path)?))
}

/// Nanoseconds on the clock that clock offsets refer to.
#[inline]
fn now() -> u64 {
    let time = clock_gettime(ClockId::Monotonic);
    time.tv_sec as u64 * 1_000_000_000 + time.tv_nsec as u64
}
