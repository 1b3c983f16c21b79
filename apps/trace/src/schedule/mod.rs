//! List scheduling of a task graph onto unequal processors.
//!
//! An algorithm is a priority for each task and a rule for choosing its processor. One loop, in
//! `list.rs`, takes the ready task of highest priority and puts it in the earliest gap that fits.

mod cpop;
mod from_graph;
mod from_trace;
mod gantt;
mod gaps;
mod heft;
mod list;
mod peft;
mod problem;
mod tables;

use std::fmt::{self, Display};

use serde::Serialize;

use crate::text::{Table, duration};
pub use from_graph::Sharing;
pub use problem::Problem;
use problem::Slot;

const CHAINED: &str = "the graph had cycles, and its nodes run here one after another, so the makespan is not a job's time; \
                       schedule the trace itself for that";

/// A scheduling heuristic.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Algorithm {
    /// Heterogeneous earliest finish time (Topcuoglu, Hariri and Wu, 2002).
    Heft,
    /// Critical path on a processor (the same paper).
    Cpop,
    /// Predict earliest finish time (Arabnejad and Barbosa, 2014).
    Peft,
}

impl Algorithm {
    /// Every algorithm.
    pub const ALL: &[Self] = &[Self::Heft, Self::Cpop, Self::Peft];
}

/// Where and when each task runs. It displays as a table.
#[derive(Debug, Clone, Serialize)]
#[non_exhaustive]
pub struct Schedule {
    /// What made it.
    pub algorithm: Algorithm,
    /// When the last task finishes: in seconds for a graph, and in the tables' own unit otherwise.
    pub makespan: f64,
    /// The processors' names.
    pub processors: Vec<String>,
    /// The tasks, in the order in which they were scheduled.
    pub tasks: Vec<Booking>,
    /// What a reader must know to understand the makespan.
    pub notes: Vec<String>,
    #[serde(skip)]
    in_seconds: bool,
}

/// One task's place in a schedule.
#[derive(Debug, Clone, Serialize)]
#[non_exhaustive]
pub struct Booking {
    /// The task's name.
    pub task: String,
    /// Its processor's name.
    pub processor: String,
    /// When it starts.
    pub start: f64,
    /// When it finishes.
    pub finish: f64,
    #[serde(skip)]
    task_index: usize,
    #[serde(skip)]
    processor_index: usize,
}

impl Problem {
    /// Schedules every task. Among equals, the task or processor that is listed first wins.
    pub fn schedule(&self, algorithm: Algorithm) -> Schedule {
        let tasks = match algorithm {
            Algorithm::Heft => heft::schedule(self),
            Algorithm::Cpop => cpop::schedule(self),
            Algorithm::Peft => peft::schedule(self),
        };
        Schedule {
            algorithm,
            makespan: tasks.iter().map(|booking| booking.finish).fold(0.0, f64::max),
            processors: self.processors().iter().map(|processor| processor.name.clone()).collect(),
            tasks,
            notes: Vec::from_iter(
                self.tasks().iter().any(|task| task.stays_with.is_some()).then(|| CHAINED.to_owned()),
            ),
            in_seconds: self.topology().is_some(),
        }
    }

    /// For each task, the slot of the topology that `schedule` gives it.
    pub(crate) fn slots_in(&self, schedule: &Schedule) -> Vec<Slot> {
        let mut slots = vec![Slot::default(); schedule.tasks.len()];
        for booking in &schedule.tasks {
            slots[booking.task_index] = self.processors()[booking.processor_index].slot;
        }
        slots
    }
}

impl Schedule {
    fn show(&self, time: f64) -> String {
        if self.in_seconds { duration(time) } else { ((time * 1e9).round() / 1e9).to_string() }
    }
}

impl Display for Schedule {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let rows = self.tasks.iter().map(|booking| {
            [
                booking.task.clone(),
                booking.processor.clone(),
                self.show(booking.start),
                self.show(booking.finish),
            ]
        });
        let table = Table::new(&["task", "processor"], &["start", "finish"]).with_rows(rows);
        write!(f, "{table}\n{}\n", self.text_chart())?;
        self.notes.iter().try_for_each(|note| writeln!(f, "note: {note}"))?;
        writeln!(f, "makespan {}", self.show(self.makespan))
    }
}
