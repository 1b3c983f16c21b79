//! Communicators: what they hold, and how they are made and freed.

use std::sync::Arc;

use parking_lot::Mutex;
use tierlink::Level;

use super::attribute::copy_attributes;
use crate::abi::*;
use crate::attribute::Attributes;
use crate::comm::{Bridge, Comm, SplitType};
use crate::errhandler::ErrorHandler;
use crate::group::{Comparison, Group};
use crate::info::Info;
use crate::process;
use crate::request::Request;
use crate::status::{Status, Tag};

object!(Arc<Comm>, COMM, {
    fn named(name: &str) -> Result<Option<Self>> {
        Ok(match name {
            "MPI_COMM_WORLD" => Some(process::current()?.world.clone()),
            "MPI_COMM_SELF" => Some(process::current()?.own.clone()),
            _ => None,
        })
    }

    fn name(&self) -> Option<&'static str> {
        let process = process::current().ok()?;
        let predefined = [(&process.world, "MPI_COMM_WORLD"), (&process.own, "MPI_COMM_SELF")];
        predefined.into_iter().find(|(comm, _)| Arc::ptr_eq(comm, self)).map(|(_, name)| name)
    }

    fn attributes(&self) -> Option<&Attributes> {
        Some(&self.attributes)
    }

    fn error_handler(&self) -> Option<&Mutex<ErrorHandler>> {
        Some(&self.error_handler)
    }
});

/// The hints that the standard defines. They are kept for the program to read back, and change nothing.
const ASSERTIONS: [&str; 5] = [
    "mpi_assert_no_any_tag",
    "mpi_assert_no_any_source",
    "mpi_assert_exact_length",
    "mpi_assert_allow_overtaking",
    "mpi_assert_strict_persistent_collective_ordering",
];

pub fn comm_rank(comm: &Comm, rank: Out<usize>) -> Result<()> {
    rank.set(comm.rank());
    Ok(())
}

pub fn comm_size(comm: &Comm, size: Out<usize>) -> Result<()> {
    size.set(comm.size());
    Ok(())
}

pub fn comm_group(comm: &Comm, group: Out<Group>) -> Result<()> {
    group.set(comm.group().clone());
    Ok(())
}

pub fn comm_test_inter(comm: &Comm, flag: Out<bool>) -> Result<()> {
    flag.set(comm.remote_group().is_some());
    Ok(())
}

pub fn comm_remote_size(comm: &Comm, size: Out<usize>) -> Result<()> {
    size.set(comm.check_inter()?.size());
    Ok(())
}

pub fn comm_remote_group(comm: &Comm, group: Out<Group>) -> Result<()> {
    group.set(comm.check_inter()?.clone());
    Ok(())
}

pub fn comm_compare(comm1: &Comm, comm2: &Comm, result: Out<Comparison>) -> Result<()> {
    result.set(comm1.compare(comm2));
    Ok(())
}

/// No job is spawned by another.
pub fn comm_get_parent(parent: Out<Option<Arc<Comm>>>) -> Result<()> {
    parent.set(None);
    Ok(())
}

pub fn comm_set_name(comm: &Comm, comm_name: String) -> Result<()> {
    *comm.name.lock() = comm_name.trim_end_matches(' ').to_owned();
    Ok(())
}

pub fn comm_get_name(comm: Option<&Comm>, comm_name: TextOut, resultlen: Out<usize>) -> Result<()> {
    let name = comm.map_or("MPI_COMM_NULL".to_owned(), |comm| comm.name.lock().clone());
    resultlen.set(comm_name.set(&name, constants::MPI_MAX_OBJECT_NAME.get() as usize)?);
    Ok(())
}

pub fn comm_set_info(comm: &Comm, info: Info) -> Result<()> {
    let mut kept = comm.info.lock();
    for key in ASSERTIONS {
        if let Some(value @ ("true" | "false")) = info.get(key) {
            kept.set(key, value);
        }
    }
    Ok(())
}

pub fn comm_get_info(comm: &Comm, info_used: Out<Info>) -> Result<()> {
    let mut info = comm.info.lock().clone();
    for key in ASSERTIONS {
        if info.get(key).is_none() {
            info.set(key, "false");
        }
    }
    info.set("mpi_memory_alloc_kinds", "mpi,system");
    info_used.set(info);
    Ok(())
}

pub fn comm_dup(comm: &Arc<Comm>, newcomm: Out<Arc<Comm>>) -> Result<()> {
    comm_dup_with_info(comm, Info::default(), newcomm)
}

pub fn comm_dup_with_info(comm: &Arc<Comm>, info: Info, newcomm: Out<Arc<Comm>>) -> Result<()> {
    let copy = Arc::new(comm.duplicate()?);
    comm_set_info(&copy, info)?;
    copy_attributes(comm, &copy)?;
    newcomm.set(copy);
    Ok(())
}

pub fn comm_idup(comm: &Arc<Comm>, newcomm: Out<Arc<Comm>>, request: Out<Request>) -> Result<()> {
    comm_idup_with_info(comm, Info::default(), newcomm, request)
}

/// A duplicate takes no messages, so it is done at once.
pub fn comm_idup_with_info(
    comm: &Arc<Comm>,
    info: Info,
    newcomm: Out<Arc<Comm>>,
    request: Out<Request>,
) -> Result<()> {
    comm_dup_with_info(comm, info, newcomm)?;
    request.set(Request::done(Status::empty()));
    Ok(())
}

pub fn comm_create(comm: &Comm, group: &Group, newcomm: Out<Option<Arc<Comm>>>) -> Result<()> {
    newcomm.set(comm.create(group)?.map(Arc::new));
    Ok(())
}

pub fn comm_create_group(
    comm: &Comm,
    group: &Group,
    tag: Tag,
    newcomm: Out<Option<Arc<Comm>>>,
) -> Result<()> {
    newcomm.set(comm.create_group(group, tag.value()?)?.map(Arc::new));
    Ok(())
}

pub fn comm_create_from_group(
    group: &Group,
    stringtag: String,
    info: Info,
    errhandler: Option<&ErrorHandler>,
    newcomm: Out<Option<Arc<Comm>>>,
) -> Result<()> {
    newcomm.set(without_parent(Comm::from_group(group, &stringtag)?, info, errhandler)?);
    Ok(())
}

pub fn comm_split(
    comm: &Comm,
    color: Option<usize>,
    key: Int,
    newcomm: Out<Option<Arc<Comm>>>,
) -> Result<()> {
    newcomm.set(comm.split(color.map(|colour| colour as u32), key.into())?.map(Arc::new));
    Ok(())
}

pub fn comm_split_type(
    comm: &Comm,
    split_type: Int,
    key: Int,
    info: Info,
    newcomm: Out<Option<Arc<Comm>>>,
) -> Result<()> {
    let kind = split_type_of(split_type, &info)?;
    let part = comm.split_by(kind, key.into())?;
    if let (Some(part), Some(SplitType::Level(level))) = (&part, kind) {
        part.info.lock().set("mpi_hw_resource_type", level.to_string());
    }
    newcomm.set(part.map(Arc::new));
    Ok(())
}

pub fn intercomm_create(
    local_comm: &Comm,
    local_leader: usize,
    peer_comm: Lazy<&Comm>,
    remote_leader: Lazy<usize>,
    tag: Lazy<Tag>,
    newintercomm: Out<Arc<Comm>>,
) -> Result<()> {
    let bridge = || {
        Ok(Bridge { comm: peer_comm.get()?, remote_leader: remote_leader.get()?, tag: tag.get()?.value()? })
    };
    newintercomm.set(Arc::new(local_comm.create_inter(local_leader, bridge)?));
    Ok(())
}

pub fn intercomm_create_from_groups(
    local_group: &Group,
    _local_leader: Int,
    remote_group: &Group,
    _remote_leader: Int,
    stringtag: String,
    info: Info,
    errhandler: Option<&ErrorHandler>,
    newintercomm: Out<Option<Arc<Comm>>>,
) -> Result<()> {
    newintercomm.set(without_parent(
        Comm::from_groups(local_group, remote_group, &stringtag)?,
        info,
        errhandler,
    )?);
    Ok(())
}

pub fn intercomm_merge(intercomm: &Comm, high: bool, newintracomm: Out<Arc<Comm>>) -> Result<()> {
    newintracomm.set(Arc::new(intercomm.merge(high)?));
    Ok(())
}

pub fn comm_free(comm: HandleMut<Arc<Comm>>) -> Result<()> {
    comm.object()?.send_buffer.detach()?;
    comm.free()
}

pub fn comm_disconnect(comm: HandleMut<Arc<Comm>>) -> Result<()> {
    comm_free(comm)
}

/// Gives a communicator that was made from groups what it cannot inherit.
fn without_parent(
    comm: Option<Comm>,
    info: Info,
    handler: Option<&ErrorHandler>,
) -> Result<Option<Arc<Comm>>> {
    let Some(comm) = comm else { return Ok(None) };
    comm_set_info(&comm, info)?;
    *comm.error_handler.lock() = handler.cloned().unwrap_or_default();
    Ok(Some(Arc::new(comm)))
}

/// `None` if this rank is to get no communicator, as for a resource that is not known.
fn split_type_of(split_type: Int, info: &Info) -> Result<Option<SplitType>> {
    use constants::*;
    let by_resource = || match info.get("mpi_hw_resource_type")?.to_ascii_lowercase().as_str() {
        "mpi_shared_memory" | "node" | "machine" | "tierlink://node" => Some(SplitType::Level(Level::Node)),
        "cluster" | "tierlink://cluster" => Some(SplitType::Level(Level::Cluster)),
        "site" | "tierlink://site" => Some(SplitType::Level(Level::Site)),
        _ => None,
    };
    match split_type {
        kind if kind == MPI_UNDEFINED.get() => Ok(None),
        // MPICH's own type, whose hints name parts of the network that only it knows.
        kind if kind == MPIX_COMM_TYPE_NEIGHBORHOOD.get() => Ok(None),
        kind if kind == MPI_COMM_TYPE_SHARED.get() => Ok(Some(SplitType::Level(Level::Node))),
        kind if kind == MPI_COMM_TYPE_HW_UNGUIDED.get() => Ok(Some(SplitType::Unguided)),
        kind if kind == MPI_COMM_TYPE_HW_GUIDED.get() => Ok(by_resource()),
        kind if kind == MPI_COMM_TYPE_RESOURCE_GUIDED.get() => {
            Ok(by_resource().or_else(|| crate::session::process_set(info.get("mpi_pset_name")?)))
        }
        kind => Err(Error::new(Class::Arg, format_args!("there is no split type {kind}"))),
    }
}
