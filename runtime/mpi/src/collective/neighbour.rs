//! Collectives among the neighbours of a topology. No other rank knows of a block, so each goes straight to its neighbour.

use std::sync::Arc;

use super::Collective;
use super::arguments::Blocks;
use super::started::{InFlight, Mode, Started, finish_all};
use crate::comm::Comm;
use crate::datatype::Buffer;
use crate::error::Result;
use crate::topology::Neighbours;

/// Blocks, each with its neighbour. Those between two ranks match in order.
pub(crate) struct Exchange {
    sends: Vec<(usize, Buffer)>,
    receives: Vec<(usize, Buffer)>,
}

impl Exchange {
    pub fn allgather(neighbours: &Neighbours, send: Buffer, receive: &Blocks) -> Self {
        Self::alltoall(neighbours, &Blocks::Listed(vec![send; neighbours.destinations.len()]), receive)
    }

    pub fn alltoall(neighbours: &Neighbours, send: &Blocks, receive: &Blocks) -> Self {
        let sends =
            neighbours.destinations.iter().zip(send.iter()).filter_map(|(&to, block)| Some((to?, block)));
        // In each dimension of a grid, the first block goes down, and so arrives from above.
        let order = (0..receive.len()).map(|index| index ^ usize::from(neighbours.is_cartesian));
        let receives = order.filter_map(|index| Some((neighbours.sources[index]?, receive.get(index))));
        Self { sends: sends.collect(), receives: receives.collect() }
    }
}

impl Collective for Exchange {
    fn begin(&self, comm: &Arc<Comm>, _: Mode) -> Result<Started> {
        let tag = comm.next_private_tag();
        let receives = self.receives.iter().map(|(from, block)| InFlight::receive(comm, *from, tag, block));
        let sends = self.sends.iter().map(|(to, block)| InFlight::send(comm, *to, tag, block));
        Ok(Started::stages(finish_all(receives.chain(sends).collect::<Result<_>>()?)))
    }
}
