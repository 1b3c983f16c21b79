//! Blocking collectives with variable counts, on the data of their even counterparts.

use std::mem::take;

use tierlink::Comm;
use tierlink_collectives::Operation;

use super::Exercise;
use super::collective::Collective;
use super::data::Sample;
use crate::error::Result;

struct Varied {
    even: Collective<u8>,
    received: Vec<Vec<u8>>,
}

pub(crate) fn can_vary(operation: Operation) -> bool {
    operation.has_output_per_rank() || operation == Operation::Scatter
}

pub(crate) fn varied(
    operation: Operation,
    comm: Comm,
    bytes: usize,
    root: usize,
) -> Result<Box<dyn Exercise>> {
    Ok(Box::new(Varied { even: Collective::new(comm, operation, bytes, root)?, received: Vec::new() }))
}

impl Exercise for Varied {
    fn run(&mut self, iterations: u32) -> Result {
        let Collective { ref comm, operation, root, count, ref input, .. } = self.even;
        let blocks: Vec<_> =
            (0..comm.size()).map_while(|rank| input.get(rank * count..(rank + 1) * count)).collect();
        for _ in 0..iterations {
            self.received = match operation {
                Operation::Gather => comm.gather_varied(root, input)?.unwrap_or_default(),
                Operation::Scatter => vec![comm.scatter_varied(root, &blocks)?],
                Operation::Allgather => comm.allgather_varied(input)?,
                _ => comm.alltoall_varied(&blocks)?,
            };
        }
        Ok(())
    }

    fn check_and_reset(&mut self) -> Result {
        let mut received = take(&mut self.received).into_iter().flatten();
        self.even.output.fill_with(|| received.next().unwrap_or(u8::SPOILT));
        self.even.check_and_reset()
    }
}
