//! Taking entries from whichever rank has them to the rank that owns them.

use bytemuck::Zeroable;
use tierlink::{Comm, Max};

use crate::entry::{Entry, Scalar};
use crate::{Layout, Result};

/// Entries that all ranks together post between two deliveries, unless each would have too few.
const ROUND_ENTRIES: usize = 1 << 20;

/// An outbox for each rank.
pub(crate) struct Exchange<'a, T> {
    /// A duplicate, so that our messages cannot meet the caller's.
    comm: Comm,
    layout: &'a Layout,
    outboxes: Vec<Vec<Entry<T>>>,
}

impl<'a, T: Scalar> Exchange<'a, T> {
    pub fn new(comm: &Comm, layout: &'a Layout) -> Result<Self> {
        Ok(Self { comm: comm.duplicate()?, layout, outboxes: vec![Vec::new(); comm.size()] })
    }

    /// Sends `entries` to their owners, and appends to `inbox` what is ours, with local indices.
    pub fn deliver(&mut self, entries: &[Entry<T>], inbox: &mut Vec<Entry<T>>) -> Result<()> {
        let Self { comm, layout, outboxes } = self;
        let rank = comm.rank();
        for entry in entries {
            let (grid_row, row) = layout.rows().locate(entry.row as usize);
            let (grid_col, col) = layout.cols().locate(entry.col as usize);
            let owner = layout.rank_at(grid_row, grid_col);
            let target = if owner == rank { &mut *inbox } else { &mut outboxes[owner] };
            target.push(Entry::new(row, col, entry.value));
        }

        // Counts go first, so that pairs with nothing to say need no message, and no link.
        let outgoing: Vec<u64> = outboxes.iter().map(|outbox| outbox.len() as u64).collect();
        let mut incoming = vec![0; comm.size()];
        comm.alltoall_into(&outgoing, &mut incoming)?;
        let kept = inbox.len();
        inbox.resize(kept + incoming.iter().sum::<u64>() as usize, Entry::zeroed());
        let mut room = &mut inbox[kept..];
        comm.scope(|scope| {
            for (peer, &count) in incoming.iter().enumerate().filter(|(_, count)| **count > 0) {
                let (first, rest) = std::mem::take(&mut room).split_at_mut(count as usize);
                scope.recv_into(peer, 0, first)?;
                room = rest;
            }
            for (peer, outbox) in outboxes.iter().enumerate().filter(|(_, outbox)| !outbox.is_empty()) {
                scope.send(peer, 0, outbox)?;
            }
            Ok(())
        })?;
        outboxes.iter_mut().for_each(Vec::clear);
        Ok(())
    }

    /// Delivers all of every rank's `entries` in rounds of bounded size, and calls `receive` after each.
    pub fn deliver_all(
        &mut self,
        mut entries: impl Iterator<Item = Entry<T>>,
        mut receive: impl FnMut(&[Entry<T>]),
    ) -> Result<()> {
        let batch_len = (ROUND_ENTRIES / self.comm.size()).max(1 << 12);
        let (mut batch, mut inbox) = (Vec::new(), Vec::new());
        loop {
            batch.clear();
            batch.extend(entries.by_ref().take(batch_len));
            let mut largest = [batch.len() as u64];
            self.comm.allreduce(&mut largest, Max)?;
            if largest == [0] {
                return Ok(());
            }
            inbox.clear();
            self.deliver(&batch, &mut inbox)?;
            receive(&inbox);
        }
    }
}
