//! Puts all ranks on one clock, in which no message arrives before it left.
//!
//! The recorded offsets are estimates, so two corrections follow them. A constant shift of each rank
//! removes a constant error and changes no duration. What drift leaves is removed by Lamport's rule:
//! a receive that is still too early moves to its send, and takes the rank's later events with it.

use rustc_hash::FxHashMap;
use tierlink_topology::Placement;

use super::{Kind, MAX_TIME, Time, Trace};

/// Estimates of one node's clock that differ by more than this are taken to be of different clocks.
const SAME_CLOCK: Time = 100_000_000;
/// Shifts spread at least one rank further in each round. Few are needed if a solution exists.
const MAX_SHIFT_ROUNDS: usize = 64;

/// Also makes the first event's time 0.
pub(crate) fn align(trace: &mut Trace, offsets: &[Time]) -> Result<(), String> {
    shift(trace, &shared_within_nodes(&trace.placement, offsets));
    remove_early_arrivals(trace)?;
    shift(trace, &vec![-trace.start(); trace.ranks()]);
    Ok(())
}

pub(crate) fn remove_early_arrivals(trace: &mut Trace) -> Result<(), String> {
    if let Some(shifts) = constant_corrections(trace) {
        shift(trace, &shifts);
    }
    delay_early_receives(trace)
}

fn shift(trace: &mut Trace, shifts: &[Time]) {
    for (events, shift) in trace.timelines.iter_mut().zip(shifts) {
        events.iter_mut().for_each(|event| event.time += shift);
    }
}

/// Gives the ranks of a node their median offset, which keeps the times between them exact.
pub(crate) fn shared_within_nodes(placement: &Placement, offsets: &[Time]) -> Vec<Time> {
    let mut shared = offsets.to_vec();
    for node in 0..placement.topology().nodes().len() {
        let mut ranks = placement.ranks_on(node).to_vec();
        ranks.sort_by_key(|&rank| offsets[rank]);
        for &rank in &ranks {
            let median = offsets[ranks[ranks.len() / 2]];
            if (offsets[rank] - median).abs() < SAME_CLOCK {
                shared[rank] = median;
            }
        }
    }
    shared
}

/// The least shifts that make every message arrive after it left (Bellman-Ford), if there are any.
fn constant_corrections(trace: &Trace) -> Option<Vec<Time>> {
    let mut fastest = FxHashMap::default();
    for (id, message) in (0..).zip(&trace.messages).filter(|(_, message)| message.send.is_some()) {
        if let Some(arrival) = trace.arrival(id) {
            let transit = fastest.entry((message.from as usize, message.to as usize)).or_insert(Time::MAX);
            *transit = (arrival - trace.departure(id)).min(*transit);
        }
    }
    let mut shifts: Vec<Time> = vec![0; trace.ranks()];
    for _ in 0..MAX_SHIFT_ROUNDS {
        let mut settled = true;
        for (&(from, to), transit) in &fastest {
            if shifts[from] - transit > shifts[to] {
                shifts[to] = Some(shifts[from] - transit).filter(|&shift| shift <= MAX_TIME)?;
                settled = false;
            }
        }
        if settled {
            return Some(shifts);
        }
    }
    None
}

/// Visits the events in an order in which every send comes before its receive.
fn delay_early_receives(trace: &mut Trace) -> Result<(), String> {
    let mut next = vec![0; trace.ranks()];
    let mut delays: Vec<Time> = vec![0; trace.ranks()];
    let mut runnable: Vec<usize> = (0..trace.ranks()).collect();
    while let Some(rank) = runnable.pop() {
        while let Some(&event) = trace.timelines[rank].get(next[rank]) {
            match event.kind {
                Kind::Receive(id) => {
                    let message = trace.message(id);
                    if message.send.is_some_and(|send| next[message.from as usize] <= send as usize) {
                        break;
                    }
                    delays[rank] = delays[rank].max(trace.departure(id) - event.time);
                }
                Kind::Send(id) => {
                    let message = trace.message(id);
                    if message.receive == Some(next[message.to as usize] as u32) {
                        runnable.push(message.to as usize);
                    }
                }
                Kind::Begin(..) | Kind::End(_) | Kind::Cut(_) => {}
            }
            if delays[rank] > 4 * MAX_TIME {
                return Err(format!("rank {rank}'s clock is too far from the others to be aligned"));
            }
            trace.timelines[rank][next[rank]].time += delays[rank];
            next[rank] += 1;
        }
    }
    match (0..trace.ranks()).find(|&rank| next[rank] < trace.timelines[rank].len()) {
        None => Ok(()),
        Some(rank) => Err(format!(
            "rank {rank} receives a message that cannot have been sent yet; are these events from one run?"
        )),
    }
}
