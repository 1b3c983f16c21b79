//! Saving the computing ranks' state on two nodes each, and finding it again from any ranks.

use std::collections::BTreeMap;
use std::io::{self, BufReader, Read, Write};
use std::thread;

use tierlink::{Comm, Level, Min};
use tierlink_files::Draft;
use tierlink_lu::{Error, Factorization, Plan, Result};

use super::keeper::{self, Keeper};
use super::store::{Shard, Store};

/// The stores of all nodes of the job. Its methods are collective over the computing ranks.
pub(super) struct Archive<'a> {
    world: &'a Comm,
    /// The computing ranks, which have the same numbers in `world`.
    workers: &'a Comm,
    store: &'a Store,
    /// By node.
    keepers: BTreeMap<usize, Keeper<'a>>,
    /// Who keeps a copy of this rank's shards.
    buddy: Option<Keeper<'a>>,
}

impl<'a> Archive<'a> {
    pub fn new(
        world: &'a Comm,
        workers: &'a Comm,
        store: &'a Store,
        buddies: &BTreeMap<usize, usize>,
    ) -> Self {
        let keepers: BTreeMap<_, _> =
            (0..world.size()).rev().map(|rank| (node_of(world, rank), Keeper { world, rank })).collect();
        let buddy = buddies.get(&node_of(world, world.rank())).and_then(|node| keepers.get(node)).copied();
        Self { world, workers, store, keepers, buddy }
    }

    /// Writes a checkpoint and, if that succeeds, removes all others but `previous`. Returns the copies of the
    /// shard that has the fewest.
    pub fn save(
        &self,
        state: &Factorization,
        checkpoint: u32,
        previous: Option<u32>,
        copy: bool,
    ) -> Result<u8> {
        let shard = Shard { checkpoint, index: self.workers.rank() };
        let copies = self.while_serving(|| {
            let mut out =
                Twice { shard, file: self.store.create(shard), buddy: self.buddy.filter(|_| copy).map(Ok) };
            let saved = state.save(&mut out);
            let here = saved.and(out.file).and_then(Draft::commit);
            let there = out.buddy.map(|buddy| buddy.and_then(|buddy| buddy.commit(shard)));
            let mut copies = [0];
            for outcome in [here].into_iter().chain(there) {
                match outcome {
                    Ok(()) => copies[0] += 1,
                    Err(error) => eprintln!("warning: cannot write a copy of {shard}: {error}"),
                }
            }
            self.workers.allreduce(&mut copies, Min)?;
            Ok(copies[0])
        })?;

        let kept: Vec<u32> = previous.into_iter().chain([checkpoint]).collect();
        if copies > 0 && self.is_keeper() {
            self.store.keep_only(&kept);
        }
        if copies > 0 && self.workers.rank() == 0 {
            self.idle_keepers().for_each(|keeper| keeper.keep_only(kept.clone()));
        }
        Ok(copies)
    }

    /// The state in a checkpoint, or `None` if some shard has no good copy.
    pub fn restore(&self, checkpoint: u32, plan: &Plan) -> Result<Option<Factorization>> {
        self.while_serving(|| {
            // Restoring checks what it reads, so all copies are verified only once one has proved bad.
            for verify in [false, true] {
                let keepers: Vec<Keeper> = self.keepers.values().copied().collect();
                let readers =
                    (self.workers.rank() == 0).then(|| self.deal(Keeper::list(&keepers, checkpoint, verify)));
                let readers: Vec<Vec<(Shard, usize)>> = self.workers.broadcast_object(0, readers.as_ref())?;
                let shards =
                    readers[self.workers.rank()].iter().map(|&(shard, keeper)| self.open(shard, keeper));
                match Factorization::restore(self.workers, plan.layout().clone(), plan.pivoting(), shards) {
                    Err(Error::Checkpoint(_)) => {}
                    restored => return restored.map(Some),
                }
            }
            Ok(None)
        })
    }

    /// Lets the ranks that only keep checkpoints go.
    pub fn close(&self) {
        if self.workers.rank() == 0 {
            self.idle_keepers().for_each(Keeper::dismiss);
        }
    }

    /// For each computing rank, the shards that it is to read and their keepers: the nearest copy of each.
    fn deal(&self, mut copies: Vec<(Shard, usize)>) -> Vec<Vec<(Shard, usize)>> {
        copies.sort_unstable();
        let mut readers = vec![Vec::new(); self.workers.size()];
        for alike in copies.chunk_by(|a, b| a.0 == b.0) {
            let ways = alike.iter().flat_map(|&copy| (0..readers.len()).map(move |reader| (reader, copy)));
            let nearest = ways.min_by_key(|&(reader, (_, keeper))| {
                (self.world.figures(reader, keeper).latency, Vec::len(&readers[reader]))
            });
            if let Some((reader, copy)) = nearest {
                readers[reader].push(copy);
            }
        }
        readers
    }

    fn open(&self, shard: Shard, keeper: usize) -> Box<dyn Read + 'a> {
        if node_of(self.world, keeper) != node_of(self.world, self.world.rank()) {
            return Box::new(Keeper { world: self.world, rank: keeper }.open(shard));
        }
        match self.store.open(shard) {
            Ok(file) => Box::new(BufReader::new(file)),
            Err(_) => Box::new(io::empty()),
        }
    }

    /// Does `work`, which must end with a collective, while a second thread serves this node's store. At other
    /// times that thread would only disturb the factorization.
    fn while_serving<T>(&self, work: impl FnOnce() -> Result<T>) -> Result<T> {
        if !self.is_keeper() {
            return work();
        }
        thread::scope(|scope| {
            let server = scope.spawn(|| keeper::serve(self.world, self.store, true));
            let result = work();
            Keeper { world: self.world, rank: self.world.rank() }.dismiss();
            server.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))?;
            result
        })
    }

    fn is_keeper(&self) -> bool {
        self.keepers.values().any(|keeper| keeper.rank == self.world.rank())
    }

    fn idle_keepers(&self) -> impl Iterator<Item = Keeper<'a>> {
        self.keepers.values().copied().filter(|keeper| keeper.rank >= self.workers.size())
    }
}

fn node_of(world: &Comm, rank: usize) -> usize {
    world.location(rank).index(Level::Node)
}

/// Writes to a file and to a buddy. Each keeps its first failure, and the other goes on.
struct Twice<'a> {
    shard: Shard,
    file: io::Result<Draft>,
    buddy: Option<io::Result<Keeper<'a>>>,
}

impl Write for Twice<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        if let Some(Ok(buddy)) = self.buddy
            && let Err(error) = buddy.append(self.shard, bytes)
        {
            self.buddy = Some(Err(error));
        }
        if let Ok(draft) = &self.file
            && let Err(error) = draft.file().write_all(bytes)
        {
            self.file = Err(error);
        }
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
