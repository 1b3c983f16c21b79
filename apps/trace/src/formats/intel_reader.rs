//! Reads the Intel Trace Collector's text records, as far as Jacinto, Rios and Guardia (WCGA 2007) show them.
//!
//! ```text
//! CLKPERIOD 1.2207E-13                  seconds per tick
//! NCPUS 4                               counted from 1 below
//! DEFSTATE 202 ACT 10 "MPI_Send"
//! tick EXCHEXT CPU 1 DOWNTO 202         enters a state
//! tick EXCHEXT CPU 1 UPTO 506           returns to a state, or with NOACT to none
//! tick SENDMSG comm tag FROM p TO q LEN n
//! tick RECVMSG comm tag BY q FROM p LEN n
//! ```

use std::path::Path;
use std::str::{FromStr, SplitWhitespace};

use rustc_hash::FxHashMap;
use tierlink_topology::text::suggestion;
use tierlink_topology::{Placement, Topology};
use tierlink_trace_format::{Call, Event, Message};

use super::Job;
use crate::error::{Error, Result};
use crate::lines::{field, for_each_line};
use crate::model::{Layer, MAX_TIME, Sink, Time};
use crate::text::excerpt;

/// The activity of MPI's own states. All others are the program's.
pub(super) const CALL_ACTIVITY: u32 = 10;
const MAX_CPUS: usize = 100_000;
const MAX_NESTING: usize = 10_000;

pub(super) fn is_record(line: &str) -> bool {
    const KEYWORDS: [&str; 5] = ["CLKPERIOD", "NCPUS", "DEFSTATE", "EXCHEXT", "SENDMSG"];
    line.split_whitespace()
        .take(2)
        .any(|word| KEYWORDS.iter().any(|keyword| word.eq_ignore_ascii_case(keyword)))
}

pub(super) fn scan<S: Sink>(
    path: &Path,
    start: impl FnOnce(&Placement) -> Result<S, String>,
) -> Result<(Job, S)> {
    let mut parser = Parser {
        start: Some(start),
        started: None,
        tick_nanoseconds: None,
        states: FxHashMap::default(),
        stacks: Vec::new(),
        channels: FxHashMap::default(),
        latest: Vec::new(),
        has_ellipsis: false,
    };
    for_each_line(path, |line| parser.line(line))?;
    let (mut job, sink) = parser.started.ok_or_else(|| Error::input(path, "there is no NCPUS record"))?;
    if parser.has_ellipsis {
        job.lacks("the file is an excerpt: `...` stands for records that are left out".to_owned());
    }
    Ok((job, sink))
}

/// The messages with one sender, receiver, communicator and tag, which MPI delivers in order.
type Channel = (usize, usize, u64, u32);

struct Parser<S, F> {
    /// Makes the sink, once the number of ranks is known.
    start: Option<F>,
    tick_nanoseconds: Option<f64>,
    started: Option<(Job, S)>,
    states: FxHashMap<u32, (Layer, String)>,
    /// For each CPU, the states that it is in, outermost first.
    stacks: Vec<Vec<(u32, Layer)>>,
    /// The numbers of each channel's next send and next receive.
    channels: FxHashMap<Channel, [u64; 2]>,
    /// For each CPU, the time of its latest record.
    latest: Vec<Time>,
    has_ellipsis: bool,
}

impl<S: Sink, F: FnOnce(&Placement) -> Result<S, String>> Parser<S, F> {
    fn line(&mut self, line: &str) -> Result<(), String> {
        let upper = line.to_ascii_uppercase();
        let mut words = Words(upper.split_whitespace());
        match words.0.next().unwrap_or_default() {
            "CLKPERIOD" => {
                let period: f64 = words.value("the seconds per tick")?;
                let period = Some(period * 1e9).filter(|period| period.is_finite() && *period > 0.0);
                let period = period.ok_or("CLKPERIOD must be positive")?;
                if self.tick_nanoseconds.replace(period).is_some_and(|earlier| earlier != period) {
                    return Err("CLKPERIOD is given twice".to_owned());
                }
                words.end()?;
            }
            "NCPUS" => self.start(words.value("the number of CPUs")?).and_then(|()| words.end())?,
            "DEFSTATE" => {
                let state = words.value("a state number")?;
                let activity: u32 = words.after("ACT", "an activity number")?;
                let name = line.split_once('"').and_then(|(_, rest)| Some(rest.rsplit_once('"')?.0));
                let name = name.ok_or("expected the state's name in quotes")?;
                let is_call = activity == CALL_ACTIVITY || name.starts_with("MPI_");
                self.states
                    .insert(state, (if is_call { Layer::Call } else { Layer::Region }, name.to_owned()));
            }
            // These describe the file, or give names to what events refer to by number.
            "EVENTBITS" | "DURATION" | "COMDEF" => {}
            word if word.starts_with('#') => {}
            word if word.chars().all(|c| matches!(c, '.' | '…')) => self.has_ellipsis = true,
            tick if tick.starts_with(|c: char| c.is_ascii_digit()) => match words.0.next() {
                Some("EXCHEXT") => self.change_state(self.time(tick)?, words)?,
                Some("SENDMSG") => self.message(self.time(tick)?, words, true)?,
                // With the spelling of scanned copies of the slides.
                Some("RECVMSG" | "RECVMMSG") => self.message(self.time(tick)?, words, false)?,
                Some("GLOBALOP") => {
                    return Err("GLOBALOP is not read: it stands for a collective call, but does not say which messages \
                                it sent; remove these records to go on without that traffic"
                        .to_owned());
                }
                Some(kind) => return Err(unknown(kind, &["EXCHEXT", "SENDMSG", "RECVMSG"])),
                None => return Err("expected a record after the time, but the line ends".to_owned()),
            },
            kind => {
                return Err(unknown(
                    kind,
                    &["CLKPERIOD", "NCPUS", "DEFSTATE", "EVENTBITS", "DURATION", "COMDEF"],
                ));
            }
        }
        Ok(())
    }

    /// The records do not say where the ranks ran, so each gets a node of its own in one cluster.
    fn start(&mut self, cpus: usize) -> Result<(), String> {
        let start = self.start.take().ok_or("NCPUS is given twice")?;
        if !(1..=MAX_CPUS).contains(&cpus) {
            return Err(format!("NCPUS must be from 1 to {MAX_CPUS}"));
        }
        let placement = Placement::new(Topology::from_shape(&[vec![vec![1; cpus]]]), (0..cpus).collect());
        let placement = placement.map_err(|error| error.to_string())?;
        let sink = start(&placement)?;
        self.started = Some((Job::new(placement, false), sink));
        self.stacks = vec![Vec::new(); cpus];
        self.latest = vec![0; cpus];
        Ok(())
    }

    fn time(&self, tick: &str) -> Result<Time, String> {
        let period = self.tick_nanoseconds.ok_or("CLKPERIOD must come before the first event")?;
        let time = (field::<u64>(Some(tick), "a time in ticks")? as f64 * period).round() as Time;
        if time > MAX_TIME { Err("the time is out of range".to_owned()) } else { Ok(time) }
    }

    fn change_state(&mut self, time: Time, mut words: Words) -> Result<(), String> {
        let (_, sink) = self.started.as_mut().ok_or("NCPUS must come before the first event")?;
        let rank = words.rank("CPU", self.stacks.len())?;
        advance(&mut self.latest[rank], time)?;
        let stack = &mut self.stacks[rank];
        let returns = match words.0.next() {
            Some("DOWNTO" | "DOWNT0") => false,
            Some("UPTO") => true,
            _ => return Err("expected DOWNTO or UPTO".to_owned()),
        };
        let target = match words.0.next() {
            Some("NOACT") if returns => None,
            word => Some(field(word, "a state number")?),
        };
        // A return to the only open state has nothing to leave: its entry is not in the file.
        if returns && matches!(stack[..], [(only, _)] if Some(only) == target) {
            return Ok(());
        }
        while returns && let Some((_, layer)) = stack.pop() {
            sink.record(rank, time, if layer == Layer::Call { Event::Leave } else { Event::EndRegion });
            if stack.last().map(|&(state, _)| state) == target {
                return Ok(());
            }
        }
        if let Some(state) = target {
            if stack.len() == MAX_NESTING {
                return Err(format!("states are nested more than {MAX_NESTING} deep"));
            }
            let (layer, name) =
                self.states.entry(state).or_insert_with(|| (Layer::Region, format!("state {state}")));
            sink.record(
                rank,
                time,
                match layer {
                    Layer::Call => Event::Enter(Call { name, location: "" }),
                    Layer::Region => Event::BeginRegion(name),
                },
            );
            stack.push((state, *layer));
        }
        Ok(())
    }

    fn message(&mut self, time: Time, mut words: Words, is_send: bool) -> Result<(), String> {
        let (_, sink) = self.started.as_mut().ok_or("NCPUS must come before the first event")?;
        let (context, tag) = (words.value("a communicator")?, words.value("a tag")?);
        let rank = words.rank(if is_send { "FROM" } else { "BY" }, self.stacks.len())?;
        let peer = words.rank(if is_send { "TO" } else { "FROM" }, self.stacks.len())?;
        let bytes = words.after("LEN", "a length in bytes")?;
        advance(&mut self.latest[rank], time)?;

        let channel = if is_send { (rank, peer, context, tag) } else { (peer, rank, context, tag) };
        let first_number = (self.channels.len() as u64) << 32;
        let next = &mut self.channels.entry(channel).or_insert([first_number; 2])[usize::from(!is_send)];
        let message = Message {
            peer,
            number: *next,
            context,
            tag,
            bytes,
            collective: false,
            rendezvous: false,
            request: 0,
        };
        sink.record(rank, time, if is_send { Event::Sent(message) } else { Event::Received(message) });
        *next += 1;
        Ok(())
    }
}

fn advance(latest: &mut Time, time: Time) -> Result<(), String> {
    if time < *latest {
        return Err(
            "this record is earlier than the one before it on the same CPU; sort the records by time"
                .to_owned(),
        );
    }
    *latest = time;
    Ok(())
}

fn unknown(kind: &str, known: &[&str]) -> String {
    format!("records of the kind {} are not read{}", excerpt(kind), suggestion(kind, known.iter().copied()))
}

struct Words<'a>(SplitWhitespace<'a>);

impl Words<'_> {
    fn value<T: FromStr>(&mut self, what: &str) -> Result<T, String> {
        field(self.0.next(), what)
    }

    fn after<T: FromStr>(&mut self, keyword: &str, what: &str) -> Result<T, String> {
        if self.0.next() == Some(keyword) {
            self.value(what)
        } else {
            Err(format!("expected {keyword} and {what}"))
        }
    }

    fn end(&mut self) -> Result<(), String> {
        self.0
            .next()
            .map_or(Ok(()), |word| Err(format!("expected the end of the line, found {}", excerpt(word))))
    }

    fn rank(&mut self, keyword: &str, cpus: usize) -> Result<usize, String> {
        let cpu: usize = self.after(keyword, "a CPU number")?;
        if (1..=cpus).contains(&cpu) {
            Ok(cpu - 1)
        } else {
            Err(format!("CPU {cpu} is not among CPUs 1 to {cpus}"))
        }
    }
}
