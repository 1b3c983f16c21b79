//! Reading and writing another node's store. The first rank of each node is its *store server*.

use std::collections::{BTreeMap, VecDeque};
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::thread;
use std::time::Duration;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use tierlink::{Any, Comm, ErrorKind, Result, Status};
use tierlink_files::Draft;

use super::store::{Shard, Store};

const REQUEST: u32 = 0;
const DATA: u32 = 1;
const ANSWER: u32 = 2;
/// The most bytes in one message.
const CHUNK: usize = 2 << 20;
/// The most chunks that a reader asks for in advance. A server that shares its cores works in bursts of some tens of
/// milliseconds, and would otherwise spend most of each waiting for the next request.
const READ_AHEAD: usize = 8;
/// Well under the millisecond that a chunk takes on the fastest disks.
const POLL_INTERVAL: Duration = Duration::from_micros(200);

#[derive(Serialize, Deserialize)]
enum Request {
    /// Answered by the shards of a checkpoint: all, or those that prove whole.
    List {
        checkpoint: u32,
        verify: bool,
    },
    /// Answered by a chunk, which is short at the end or after a failure.
    Read {
        shard: Shard,
        offset: u64,
    },
    /// Followed by bytes for the shard's draft.
    Append(Shard),
    /// Answered by the first failure since the draft was begun, if any.
    Commit(Shard),
    KeepOnly(Vec<u32>),
    Stop,
}

/// Serves requests until one dismisses it.
///
/// While another thread of the rank `is_busy` with the disk, this one polls. If it were blocked, that would be all that
/// the search for deadlocks sees of the rank.
pub(super) fn serve(world: &Comm, store: &Store, is_busy: bool) -> Result<()> {
    let mut server = Server { world, store, drafts: BTreeMap::new(), buffer: Vec::new() };
    loop {
        while is_busy && matches!(world.try_probe(Any, REQUEST), Ok(None)) {
            thread::sleep(POLL_INTERVAL);
        }
        let served = match world.recv_object(Any, REQUEST) {
            Ok((Request::Stop, _)) => return Ok(()),
            Ok((request, status)) => server.serve(request, status.source()),
            Err(error) => Err(error),
        };
        // What a loss means is for the solver to say.
        served.or_else(|error| if error.kind() == ErrorKind::RankLost { Ok(()) } else { Err(error) })?;
    }
}

struct Server<'a> {
    world: &'a Comm,
    store: &'a Store,
    drafts: BTreeMap<Shard, io::Result<Draft>>,
    buffer: Vec<u8>,
}

impl Server<'_> {
    fn serve(&mut self, request: Request, client: usize) -> Result<()> {
        let Self { world, store, drafts, buffer } = self;
        match request {
            Request::List { checkpoint, verify } => {
                let mut shards = store.shards();
                shards.retain(|&shard| shard.checkpoint == checkpoint && (!verify || store.is_whole(shard)));
                world.send_object(client, ANSWER, &shards)
            }
            Request::Read { shard, offset } => {
                buffer.clear();
                // To the reader, a failure is a shard that is cut short.
                let _ = store.open(shard).and_then(|mut file| {
                    file.seek(SeekFrom::Start(offset))?;
                    file.take(CHUNK as u64).read_to_end(buffer)
                });
                world.send(client, ANSWER, &buffer[..])
            }
            Request::Append(shard) => {
                buffer.resize(CHUNK, 0);
                let len = world.recv_into(client, DATA, buffer)?.bytes();
                let draft = drafts.remove(&shard).unwrap_or_else(|| store.create(shard));
                drafts.insert(
                    shard,
                    draft.and_then(|draft| draft.file().write_all(&buffer[..len]).map(|()| draft)),
                );
                Ok(())
            }
            Request::Commit(shard) => {
                let draft = drafts.remove(&shard).unwrap_or_else(|| Err(io::ErrorKind::NotFound.into()));
                let failure = draft.and_then(Draft::commit).err().map(|error| error.to_string());
                world.send_object(client, ANSWER, &failure)
            }
            Request::KeepOnly(checkpoints) => {
                store.keep_only(&checkpoints);
                Ok(())
            }
            Request::Stop => Ok(()),
        }
    }
}

/// A store server, as its clients see it. One that is lost has no shards, and takes none.
#[derive(Clone, Copy)]
pub(super) struct StoreServer<'a> {
    pub world: &'a Comm,
    pub rank: usize,
}

impl<'a> StoreServer<'a> {
    /// Asks all store servers at once for their shards of a checkpoint.
    pub fn list(store_servers: &[Self], checkpoint: u32, verify: bool) -> Vec<(Shard, usize)> {
        let asked: Vec<_> = store_servers
            .iter()
            .filter(|store_server| store_server.ask(&Request::List { checkpoint, verify }).is_ok())
            .collect();
        let shards = |store_server: &Self| store_server.answer::<Vec<Shard>>().unwrap_or_default();
        asked
            .into_iter()
            .flat_map(|store_server| shards(store_server).into_iter().map(|shard| (shard, store_server.rank)))
            .collect()
    }

    pub fn open(self, shard: Shard) -> impl Read + 'a {
        Download {
            store_server: self,
            shard,
            asked: 0,
            coming: VecDeque::new(),
            chunk: io::Cursor::default(),
        }
    }

    pub fn append(self, shard: Shard, bytes: &[u8]) -> io::Result<()> {
        bytes.chunks(CHUNK).try_for_each(|chunk| {
            self.ask(&Request::Append(shard))?;
            self.world.send(self.rank, DATA, chunk).map_err(io::Error::other)
        })
    }

    pub fn commit(self, shard: Shard) -> io::Result<()> {
        self.ask(&Request::Commit(shard))?;
        self.answer::<Option<String>>()?.map_or(Ok(()), |failure| Err(io::Error::other(failure)))
    }

    pub fn keep_only(self, checkpoints: Vec<u32>) {
        let _ = self.ask(&Request::KeepOnly(checkpoints));
    }

    pub fn stop(self) {
        let _ = self.ask(&Request::Stop);
    }

    fn ask(self, request: &Request) -> io::Result<()> {
        self.world.send_object(self.rank, REQUEST, request).map_err(io::Error::other)
    }

    fn answer<T: Serialize + DeserializeOwned>(self) -> io::Result<T> {
        self.world.recv_object(self.rank, ANSWER).map(|(answer, _)| answer).map_err(io::Error::other)
    }
}

/// A shard that is fetched ahead of being read. Dropping it waits for the answers, so its server must outlive it.
struct Download<'a> {
    store_server: StoreServer<'a>,
    shard: Shard,
    /// How many chunks it has asked for.
    asked: usize,
    coming: VecDeque<tierlink::Request<'static, (Vec<u8>, Status)>>,
    chunk: io::Cursor<Vec<u8>>,
}

impl Read for Download<'_> {
    fn read(&mut self, into: &mut [u8]) -> io::Result<usize> {
        if self.chunk.position() == self.chunk.get_ref().len() as u64 {
            // The window opens gradually, since a rank reads the headers of all its shards before it goes on with one.
            let window = (self.asked / 2).clamp(1, READ_AHEAD);
            while self.coming.len() < window {
                let offset = self.asked as u64 * CHUNK as u64;
                self.store_server.ask(&Request::Read { shard: self.shard, offset })?;
                self.coming.push_back(self.store_server.world.recv_async(self.store_server.rank, ANSWER));
                self.asked += 1;
            }
            if let Some(next) = self.coming.pop_front() {
                self.chunk = io::Cursor::new(next.wait().map_err(io::Error::other)?.0);
            }
        }
        self.chunk.read(into)
    }
}

impl Drop for Download<'_> {
    fn drop(&mut self) {
        self.coming.drain(..).for_each(|answer| drop(answer.wait()));
    }
}
