//! Sessions and their process sets.

use std::sync::Arc;

use parking_lot::Mutex;

use crate::abi::*;
use crate::errhandler::ErrorHandler;
use crate::group::Group;
use crate::info::Info;
use crate::session::Session;

object!(Arc<Session>, SESSION, {
    fn error_handler(&self) -> Option<&Mutex<ErrorHandler>> {
        Some(&self.error_handler)
    }
});

pub fn session_init(
    _info: Info,
    errhandler: Option<&ErrorHandler>,
    session: Out<Arc<Session>>,
) -> Result<()> {
    session.set(Arc::new(Session::open(errhandler.cloned().unwrap_or_default())?));
    super::process::leave_job_at_exit();
    Ok(())
}

pub fn session_finalize(session: HandleMut<Arc<Session>>) -> Result<()> {
    session.object()?.close()?;
    session.free()
}

pub fn session_get_info(_session: &Session, info_used: Out<Info>) -> Result<()> {
    let mut info = Info::default();
    info.set("thread_level", "MPI_THREAD_MULTIPLE");
    info.set("mpi_memory_alloc_kinds", "mpi,system");
    info_used.set(info);
    Ok(())
}

pub fn session_get_num_psets(_session: &Session, _info: Info, npset_names: Out<usize>) -> Result<()> {
    npset_names.set(Session::process_sets().len());
    Ok(())
}

pub fn session_get_nth_pset(
    _session: &Session,
    _info: Info,
    n: usize,
    pset_len: InOut<usize>,
    pset_name: TextOut,
) -> Result<()> {
    let name = Session::process_sets().nth(n);
    let name = name.ok_or_else(|| Error::new(Class::Arg, format_args!("there is no process set {n}")))?;
    match pset_len.get()? {
        0 => {}
        capacity => _ = pset_name.set(name, capacity)?,
    }
    pset_len.set(name.len() + 1);
    Ok(())
}

pub fn session_get_pset_info(session: &Session, pset_name: String, info: Out<Info>) -> Result<()> {
    let mut facts = Info::default();
    facts.set("mpi_size", session.group_of(&pset_name)?.size().to_string());
    info.set(facts);
    Ok(())
}

pub fn group_from_session_pset(session: &Session, pset_name: String, newgroup: Out<Group>) -> Result<()> {
    newgroup.set(session.group_of(&pset_name)?);
    Ok(())
}
