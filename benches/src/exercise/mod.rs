//! The calls that are timed, with their buffers and the checks on them.

mod collective;
mod data;
mod futures;
mod pair;
mod varied;

use tierlink::Comm;
use tierlink_collectives::Operation;

use crate::error::Result;
use crate::workload::Workload;
pub(crate) use varied::{can_vary, varied};

/// One rank's side of a workload at one size.
pub(crate) trait Exercise {
    /// The timed part.
    fn run(&mut self, iterations: u32) -> Result;

    /// Checks what arrived, then spoils it, so that the next check can only pass if it arrives again.
    fn check_and_reset(&mut self) -> Result;

    /// How many of the things whose time is reported one iteration does.
    fn units_per_iteration(&self) -> u32 {
        1
    }
}

pub(crate) fn prepare(
    workload: Workload,
    comm: Comm,
    bytes: usize,
    root: usize,
    asynchronous: bool,
) -> Result<Box<dyn Exercise>> {
    Ok(match workload {
        Workload::PingPong if asynchronous => Box::new(futures::PingPong::new(comm, bytes)?),
        Workload::PingPong => Box::new(pair::Pair::ping_pong(comm, bytes)?),
        Workload::Rate => Box::new(pair::Pair::rate(comm, bytes)?),
        Workload::Collective(Operation::Allreduce) if asynchronous => {
            Box::new(futures::Allreduce::new(comm, bytes)?)
        }
        Workload::Collective(operation) if operation.reduces() => {
            Box::new(collective::Collective::<f64>::new(comm, operation, bytes, root)?)
        }
        Workload::Collective(operation) => {
            Box::new(collective::Collective::<u8>::new(comm, operation, bytes, root)?)
        }
    })
}
