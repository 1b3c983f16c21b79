//! Links between the ranks of one node, through memory that they map.
//!
//! | module | job |
//! | --- | --- |
//! | [`inlets`] | Polls the rings of the peers that are active, and learns when another becomes so |
//! | [`pair`] | A ring each way between two ranks, which is smaller the more ranks the node has |
//! | [`rank_memory`] | What a rank has once for all its peers: its ready set, and buffers for payloads that several read or that are too large for a small ring |
//! | [`ring`], [`doorbell`] | The lock-free queue and the wake-up protocol, which loom checks |
//! | [`store_choice`] | Whether large payloads are written through the caches or past them |
//! | [`mapping`], [`cells`] | The memory itself |
//!
//! No rank ever holds a lock here, so one that dies or freezes cannot block the links between others.
//!
//! Large messages stream through this memory too. Both cores then copy at once, which measures
//! at least as fast as one copy by `process_vm_readv`, and needs no permission that a container could deny.

mod cells;
mod doorbell;
mod inlets;
mod mapping;
mod pair;
mod rank_memory;
mod ring;
mod store_choice;
#[cfg(test)]
mod tests;

pub(super) use self::inlets::RingInlets;
pub(super) use self::pair::{LEAST_FRAME_BYTES, Outlet};
use crate::connect::SharedSizes;

/// Small enough that the reader starts on a message while the writer is still at it.
pub(super) const FRAME_BYTES: usize = 32 << 10;

/// A reference to a buffer costs its reader two more cache misses, which a shorter copy would not outweigh.
pub(super) const LEAST_MULTICAST_BYTES: usize = 1 << 10;
/// How far one reader of a multicast may be ahead of another. Half of the buffers leaves room for a second multicast.
pub(super) const MULTICAST_LEAD_BYTES: usize = rank_memory::BUFFERS / 2 * FRAME_BYTES;

/// The sizes of the memory files on a node of so many ranks. Pages cost memory only once they are used.
pub(super) fn sizes(ranks_on_node: usize) -> SharedSizes {
    SharedSizes { pair: pair::Geometry::on_node_of(ranks_on_node).bytes(), rank: rank_memory::BYTES }
}
