//! Blocking collectives, from one buffer into another.

use tierlink::{Comm, Op, Sum};
use tierlink_collectives::Operation;

use super::Exercise;
use super::data::{self, Sample};
use crate::error::Result;

pub(super) struct Collective<T> {
    pub comm: Comm,
    pub operation: Operation,
    pub root: usize,
    /// The elements of one block.
    pub count: usize,
    pub input: Vec<T>,
    pub output: Vec<T>,
}

impl<T: Sample> Collective<T> {
    pub fn new(comm: Comm, operation: Operation, bytes: usize, root: usize) -> Result<Self> {
        let blocks = |per_rank| if per_rank { comm.size() } else { 1 };
        let (inputs, outputs) =
            (blocks(operation.has_input_per_rank()), blocks(operation.has_output_per_rank()));
        let (inputs, outputs) = match (operation, comm.rank() == root) {
            (Operation::Barrier, _) => (0, 0),
            (Operation::Broadcast, true) | (Operation::Reduce | Operation::Gather, false) => (inputs, 0),
            (Operation::Broadcast | Operation::Scatter, false) => (0, outputs),
            _ => (inputs, outputs),
        };
        let (input, output) = (data::input(comm.rank(), inputs, bytes)?, data::output(outputs, bytes)?);
        Ok(Self { comm, operation, root, count: bytes / size_of::<T>(), input, output })
    }
}

impl<T: Sample> Exercise for Collective<T>
where
    Sum: Op<T>,
{
    fn run(&mut self, iterations: u32) -> Result {
        let (comm, root, input, output) = (&self.comm, self.root, &mut self.input[..], &mut self.output[..]);
        for _ in 0..iterations {
            match self.operation {
                Operation::Barrier => comm.barrier(),
                Operation::Broadcast => {
                    comm.broadcast(root, if comm.rank() == root { input } else { output })
                }
                Operation::Reduce => comm.reduce_into(root, input, output, Sum),
                Operation::Allreduce => comm.allreduce_into(input, output, Sum),
                Operation::Gather => comm.gather_into(root, input, output),
                Operation::Scatter => comm.scatter_into(root, input, output),
                Operation::Allgather => comm.allgather_into(input, output),
                Operation::Alltoall => comm.alltoall_into(input, output),
                Operation::ReduceScatter => comm.reduce_scatter_into(input, output, Sum),
                Operation::Scan => comm.scan_into(input, output, Sum),
                Operation::ExclusiveScan => comm.exclusive_scan_into(input, output, Sum),
                other => unreachable!("{other} has no benchmark"),
            }?;
        }
        Ok(())
    }

    fn check_and_reset(&mut self) -> Result {
        let (operation, count, rank, size) = (self.operation, self.count, self.comm.rank(), self.comm.size());
        let offset = if operation.has_input_per_rank() { rank * count } else { 0 };
        data::check_and_spoil(&mut self.output, |index| {
            let sources = match operation {
                Operation::Broadcast | Operation::Scatter => self.root..self.root + 1,
                Operation::Scan => 0..rank + 1,
                Operation::ExclusiveScan => 0..rank,
                _ if operation.reduces() => 0..size,
                _ => index / count..index / count + 1,
            };
            if sources.is_empty() { T::SPOILT } else { T::of(sources, offset + index % count) }
        })
    }
}
