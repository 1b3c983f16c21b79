//! Measures the recorder: writes the trace of ranks that pass messages round a ring, and prints the
//! time of an event, with its clock reading and its share of the writes.
//!
//! Usage: `record_events DIR EVENTS RANKS`, with a multiple of 16 ranks. The scripts in `benches/trace` run it.

use std::error::Error;
use std::time::Instant;

use tierlink_topology::{MapBy, Placement, Topology};
use tierlink_trace_format::{Message, Recorder};

const EVENTS_PER_TURN: usize = 4;

fn main() -> Result<(), Box<dyn Error>> {
    let [_, dir, events, ranks] = &Vec::from_iter(std::env::args())[..] else {
        return Err("usage: record_events DIR EVENTS RANKS".into());
    };
    let ranks: usize = ranks.parse()?;
    let rounds = events.parse::<usize>()?.div_ceil(ranks * EVENTS_PER_TURN);
    let placement =
        Placement::map(Topology::from_shape(&vec![vec![vec![ranks / 8; 2]]; 4]), None, MapBy::Slot)?;
    let recorders = (0..ranks).map(|rank| Recorder::create(dir.as_ref(), rank, &placement));
    let mut recorders = recorders.collect::<Result<Vec<_>, _>>()?;

    let start = Instant::now();
    for number in 0..rounds as u64 {
        let message = |peer| Message {
            peer: peer % ranks,
            number,
            context: 0,
            tag: 7,
            bytes: 4096,
            collective: false,
            rendezvous: false,
            request: 0,
        };
        for (rank, recorder) in recorders.iter_mut().enumerate() {
            recorder.enter("send_recv", 1, || format!("{}:{}", file!(), line!()));
            recorder.started(0);
            recorder.sent(message(rank + 1));
        }
        for (rank, recorder) in recorders.iter_mut().enumerate() {
            recorder.received(message(rank + ranks - 1));
            recorder.collected(0);
            recorder.leave();
        }
    }
    recorders.iter_mut().try_for_each(|recorder| recorder.flush(0))?;
    let events = rounds * ranks * EVENTS_PER_TURN;
    println!("recorded {events} events, {:.1} ns each", start.elapsed().as_nanos() as f64 / events as f64);
    Ok(())
}
