//! Sessions: using MPI without `MPI_COMM_WORLD`, from named sets of processes.

use std::sync::Arc;

use parking_lot::Mutex;
use tierlink::Level;

use crate::comm::SplitType;
use crate::errhandler::ErrorHandler;
use crate::error::{Class, Error, Result};
use crate::group::Group;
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
    process: &'static Process,
    pub error_handler: Mutex<ErrorHandler>,
    pub send_buffer: Arc<SendBuffer>,
}

impl Session {
    pub fn open(error_handler: ErrorHandler) -> Result<Self> {
        let process = process::open_session()?;
        Ok(Self { process, error_handler: Mutex::new(error_handler), send_buffer: Arc::default() })
    }

    pub fn close(&self) -> Result<()> {
        let flushed = self.send_buffer.detach();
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
        Ok(world
            .group()
            .iter()
            .filter(|&rank| world.colour(kind, rank) == world.colour(kind, world.rank()))
            .collect())
    }
}
