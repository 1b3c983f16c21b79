//! Saving the computing ranks' state on two nodes each, and finding it again from any ranks.

use std::collections::BTreeMap;
use std::io::{self, BufReader, Read, Write};
use std::thread;

use tierlink::{Comm, Level, Min};
use tierlink_files::Draft;
use tierlink_lu::{Error, Factorization, Plan, Result};

use super::store::{Shard, Store};
use super::store_server::{self, StoreServer};

/// The stores of all nodes of the job. Its methods are collective over the computing ranks.
pub(super) struct Stores<'a> {
    world: &'a Comm,
    /// The computing ranks, which have the same numbers in `world`.
    workers: &'a Comm,
    store: &'a Store,
    /// By node.
    store_servers: BTreeMap<usize, StoreServer<'a>>,
    /// Who keeps a copy of this rank's shards.
    buddy: Option<StoreServer<'a>>,
}

impl<'a> Stores<'a> {
    pub fn new(
        world: &'a Comm,
        workers: &'a Comm,
        store: &'a Store,
        buddies: &BTreeMap<usize, usize>,
    ) -> Self {
        let store_servers: BTreeMap<_, _> =
            (0..world.size()).rev().map(|rank| (node_of(world, rank), StoreServer { world, rank })).collect();
        let buddy =
            buddies.get(&node_of(world, world.rank())).and_then(|node| store_servers.get(node)).copied();
        Self { world, workers, store, store_servers, buddy }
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
                Tee { shard, file: self.store.create(shard), buddy: self.buddy.filter(|_| copy).map(Ok) };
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
        if copies > 0 && self.is_store_server() {
            self.store.keep_only(&kept);
        }
        if copies > 0 && self.workers.rank() == 0 {
            self.idle_store_servers().for_each(|store_server| store_server.keep_only(kept.clone()));
        }
        Ok(copies)
    }

    /// The state in a checkpoint, or `None` if some shard has no good copy.
    pub fn restore(&self, checkpoint: u32, plan: &Plan, slowed: &[usize]) -> Result<Option<Factorization>> {
        self.while_serving(|| {
            // Restoring checks what it reads, so all copies are verified only once one has proved bad.
            for verify in [false, true] {
                let store_servers: Vec<StoreServer> = self.store_servers.values().copied().collect();
                let readers = (self.workers.rank() == 0).then(|| {
                    self.assign_readers(StoreServer::list(&store_servers, checkpoint, verify), slowed)
                });
                let readers: Vec<Vec<(Shard, usize)>> = self.workers.broadcast_object(0, readers.as_ref())?;
                let shards = readers[self.workers.rank()]
                    .iter()
                    .map(|&(shard, store_server)| self.open(shard, store_server));
                let restored = match Factorization::restore(
                    self.workers,
                    plan.layout().clone(),
                    plan.pivoting(),
                    shards,
                ) {
                    Err(Error::Checkpoint(_)) => None,
                    restored => Some(restored?),
                };
                // A download reads ahead, and so needs its store server until it is dropped.
                self.workers.barrier()?;
                if restored.is_some() {
                    return Ok(restored);
                }
            }
            Ok(None)
        })
    }

    /// Lets the ranks that only keep checkpoints go.
    pub fn close(&self) {
        if self.workers.rank() == 0 {
            self.idle_store_servers().for_each(StoreServer::stop);
        }
    }

    /// For each computing rank, the shards that it is to read and their store servers: the nearest copy of each, but
    /// none on a `slowed` node if there is another.
    fn assign_readers(&self, mut copies: Vec<(Shard, usize)>, slowed: &[usize]) -> Vec<Vec<(Shard, usize)>> {
        copies.sort_unstable();
        let mut readers = vec![Vec::new(); self.workers.size()];
        for alike in copies.chunk_by(|a, b| a.0 == b.0) {
            let pairs = alike.iter().flat_map(|&copy| (0..readers.len()).map(move |reader| (reader, copy)));
            let nearest = pairs.min_by_key(|&(reader, (_, store_server))| {
                let is_slowed = slowed.contains(&node_of(self.world, store_server));
                (is_slowed, self.world.figures(reader, store_server).latency, Vec::len(&readers[reader]))
            });
            if let Some((reader, copy)) = nearest {
                readers[reader].push(copy);
            }
        }
        readers
    }

    fn open(&self, shard: Shard, store_server: usize) -> Box<dyn Read + 'a> {
        if node_of(self.world, store_server) != node_of(self.world, self.world.rank()) {
            return Box::new(StoreServer { world: self.world, rank: store_server }.open(shard));
        }
        match self.store.open(shard) {
            Ok(file) => Box::new(BufReader::new(file)),
            Err(_) => Box::new(io::empty()),
        }
    }

    /// Does `work`, which must end with a collective, while a second thread serves this node's store. At other
    /// times that thread would only disturb the factorization.
    fn while_serving<T>(&self, work: impl FnOnce() -> Result<T>) -> Result<T> {
        if !self.is_store_server() {
            return work();
        }
        thread::scope(|scope| {
            let server = scope.spawn(|| store_server::serve(self.world, self.store, true));
            let result = work();
            StoreServer { world: self.world, rank: self.world.rank() }.stop();
            server.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))?;
            result
        })
    }

    fn is_store_server(&self) -> bool {
        self.store_servers.values().any(|store_server| store_server.rank == self.world.rank())
    }

    fn idle_store_servers(&self) -> impl Iterator<Item = StoreServer<'a>> {
        self.store_servers.values().copied().filter(|store_server| store_server.rank >= self.workers.size())
    }
}

fn node_of(world: &Comm, rank: usize) -> usize {
    world.location(rank).index(Level::Node)
}

/// Writes to a file and to a buddy. Each keeps its first failure, and the other goes on.
struct Tee<'a> {
    shard: Shard,
    file: io::Result<Draft>,
    buddy: Option<io::Result<StoreServer<'a>>>,
}

impl Write for Tee<'_> {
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
