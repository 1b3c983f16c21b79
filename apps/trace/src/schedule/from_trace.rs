//! Schedules the ranks of a trace, which run side by side: a heuristic chooses their slots, and a replay gives the times.

use std::collections::BTreeSet;

use tierlink_topology::Topology;

use super::problem::Slot;
use super::{Algorithm, Booking, Problem, Schedule, Sharing};
use crate::error::Result;
use crate::model::Trace;
use crate::replay::{Replay, last};
use crate::text::duration;

impl Trace {
    /// Gives each rank a slot of `topology`, and predicts when it begins and ends there.
    ///
    /// Ranks share slots only if there are too few. Where the traced or the default placement is predicted to be faster
    /// than the heuristic's, that one is taken, and a [note](Schedule::notes) says so.
    ///
    /// # Errors
    /// As [`Problem::from_graph`].
    pub fn schedule(&self, topology: &Topology, algorithm: Algorithm, sharing: Sharing) -> Result<Schedule> {
        let ranks = self.ranks();
        let is_shared = sharing == Sharing::InTurn && topology.slots() < ranks;
        // With edges, a heuristic would see a chain, and put all of it on one slot.
        let problem = match is_shared {
            true => Problem::from_graph(self.graph().without_edges(), topology, Sharing::InTurn)?,
            false => Problem::from_graph(self.graph(), topology, Sharing::OnePerSlot)?,
        };
        let schedule = problem.schedule(algorithm);
        let mut chosen = problem.slots_in(&schedule);
        chosen.truncate(ranks);

        let replay = Replay::new(self);
        let lifetimes_on = |slots: &[Slot]| {
            let distinct = Vec::from_iter(BTreeSet::from_iter(slots));
            let numbers =
                Vec::from_iter(slots.iter().map(|slot| distinct.partition_point(|&other| other < slot)));
            replay.lifetimes(topology, &Vec::from_iter(slots.iter().map(|slot| slot.node)), &numbers)
        };
        let mut lifetimes = lifetimes_on(&chosen);
        let (heuristic_seconds, mut notes) = (last(&lifetimes), Vec::new());
        let traced = (topology == self.placement().topology()).then(|| ("traced", self.traced_slots()));
        for (name, slots) in traced.into_iter().chain([("default", in_file_order(&problem, ranks))]) {
            let other = lifetimes_on(&slots);
            if last(&other) < last(&lifetimes) {
                (chosen, lifetimes) = (slots, other);
                notes = vec![format!(
                    "this is the {name} placement, since the heuristic's would take {}",
                    duration(heuristic_seconds)
                )];
            }
        }
        notes.extend(is_shared.then(|| format!("{ranks} ranks take turns on {} slots", topology.slots())));
        notes.push(format!(
            "the times are those of a replay; the traced run took {}",
            duration(self.seconds())
        ));

        let mut rows: Vec<usize> = (0..ranks).collect();
        rows.sort_by_key(|&rank| chosen[rank]);
        let mut tasks = Vec::from_iter(rows.into_iter().enumerate().map(|(row, rank)| Booking {
            task: format!("n{rank}"),
            processor: chosen[rank].name(topology),
            start: lifetimes[rank].start,
            finish: lifetimes[rank].end,
            task_index: rank,
            // Ranks that share a slot overlap in time, so each has its own row in a chart.
            processor_index: row,
        }));
        tasks.sort_by_key(|booking| booking.task_index);
        Ok(Schedule { makespan: last(&lifetimes), tasks, notes, ..schedule })
    }

    fn traced_slots(&self) -> Vec<Slot> {
        let placement = self.placement();
        let slot = |(rank, &node): (usize, &usize)| Slot {
            node,
            index: placement.ranks_on(node).partition_point(|&other| other < rank),
        };
        placement.nodes().iter().enumerate().map(slot).collect()
    }
}

/// Fills each node in turn. If slots are too few, neighbouring ranks share one.
fn in_file_order(problem: &Problem, ranks: usize) -> Vec<Slot> {
    let processors = problem.processors();
    (0..ranks).map(|rank| processors[rank * processors.len().min(ranks) / ranks].slot).collect()
}
