//! Sessions: using MPI without `MPI_COMM_WORLD`, from named sets of processes.

use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use parking_lot::Mutex;
use tierlink::Level;

use crate::comm::SplitType;
use crate::errhandler::ErrorHandler;
use crate::error::{Class, Error, Result};
use crate::group::{Group, SessionId};
use crate::point_to_point::SendBuffer;
use crate::process::{self, Process};

/// Each process set's name, and what its members share with this process.
const PROCESS_SETS: [(&str, SplitType); 5] = [
    ("mpi://WORLD", SplitType::World),
    ("mpi://SELF", SplitType::Process),
    ("tierlink://NODE", SplitType::Level(Level::Node)),
    ("tierlink://CLUSTER", SplitType::Level(Level::Cluster)),
    ("tierlink://SITE", SplitType::Level(Level::Site)),
];

pub(crate) fn process_set(name: &str) -> Option<SplitType> {
    PROCESS_SETS.iter().find(|(known, _)| known.eq_ignore_ascii_case(name)).map(|&(_, kind)| kind)
}

pub(crate) struct Session {
    id: SessionId,
    process: &'static Process,
    pub error_handler: Mutex<ErrorHandler>,
    pub send_buffer: Arc<SendBuffer>,
}

impl Session {
    pub fn open(error_handler: ErrorHandler) -> Result<Self> {
        static OPENED: AtomicU64 = AtomicU64::new(0);
        let (id, process) = (SessionId(OPENED.fetch_add(1, Relaxed)), process::open_session()?);
        let send_buffer = process.session_send_buffers.lock().entry(id).or_default().clone();
        Ok(Self { id, process, error_handler: Mutex::new(error_handler), send_buffer })
    }

    pub fn close(&self) -> Result<()> {
        let flushed = self.send_buffer.detach();
        self.process.session_send_buffers.lock().remove(&self.id);
        process::close_session();
        flushed.map(drop)
    }

    pub fn process_sets() -> impl ExactSizeIterator<Item = &'static str> {
        PROCESS_SETS.iter().map(|&(name, _)| name)
    }

    pub fn group_of(&self, name: &str) -> Result<Group> {
        let Some(kind) = process_set(name) else {
            let known = Self::process_sets().collect::<Vec<_>>().join(", ");
            return Err(Error::new(
                Class::Arg,
                format_args!("there is no process set {name:?}; there are {known}"),
            ));
        };
        let world = &self.process.world;
        let ours = world.colour(kind, world.rank());
        let members = world.group().iter().filter(|&rank| world.colour(kind, rank) == ours);
        Ok(Group::from_iter(members).in_session(Some(self.id)))
    }
}
