//! Initializing, finalizing and aborting.

#![allow(unsafe_code, reason = "it registers a function for the exit")]

use std::sync::Once;
use std::thread;

use crate::abi::*;
use crate::comm::Comm;
use crate::process::{self, ThreadLevel, WorldModel};

enumeration!(ThreadLevel, Class::Arg, {
    Single = MPI_THREAD_SINGLE,
    Funneled = MPI_THREAD_FUNNELED,
    Serialized = MPI_THREAD_SERIALIZED,
    Multiple = MPI_THREAD_MULTIPLE,
});

pub fn init(_argc: Argc, _argv: Argv) -> Result<()> {
    initialize(ThreadLevel::Single)
}

pub fn init_thread(
    _argc: Argc,
    _argv: Argv,
    required: ThreadLevel,
    provided: Out<ThreadLevel>,
) -> Result<()> {
    initialize(required)?;
    provided.set(required);
    Ok(())
}

pub fn initialized(flag: Out<bool>) -> Result<()> {
    flag.set(process::world_model() != WorldModel::Uninitialized);
    Ok(())
}

pub fn query_thread(provided: Out<ThreadLevel>) -> Result<()> {
    provided.set(match process::world_model() {
        WorldModel::Initialized { level, .. } => level,
        WorldModel::Uninitialized | WorldModel::Finalized => ThreadLevel::Multiple,
    });
    Ok(())
}

pub fn is_thread_main(flag: Out<bool>) -> Result<()> {
    let model = process::world_model();
    flag.set(
        matches!(model, WorldModel::Initialized { main_thread, .. } if main_thread == thread::current().id()),
    );
    Ok(())
}

pub fn finalize() -> Result<()> {
    process::check_initialized()?;
    // Libraries clean up in the delete functions of these attributes, and may still communicate there.
    let process = process::current()?;
    super::attribute::delete_attributes(&process.own)?;
    super::attribute::delete_attributes(&process.world)?;
    process::finalize()
}

pub fn finalized(flag: Out<bool>) -> Result<()> {
    flag.set(process::world_model() == WorldModel::Finalized);
    Ok(())
}

pub fn abort(_comm: Lazy<&Comm>, errorcode: Int) -> Result<()> {
    let place = crate::call::locate(crate::call::current().return_address);
    // An exit status has eight bits, and a failure must not read as a success.
    let status = if errorcode != 0 && errorcode as u8 == 0 { 1 } else { errorcode as u8 };
    process::abort(status, &format!("MPI_Abort was called with the code {errorcode} ({place})"))
}

fn initialize(level: ThreadLevel) -> Result<()> {
    process::initialize(level)?;
    leave_job_at_exit();
    Ok(())
}

/// For a program whose last use of MPI is a session.
pub(super) fn leave_job_at_exit() {
    extern "C" fn leave() {
        if let Err(error) = process::before_exit()
            && !error.is_job_over()
        {
            eprintln!("error: {error}");
        }
    }
    static REGISTERED: Once = Once::new();
    // SAFETY: the library is never unloaded, so the function outlives the process.
    REGISTERED.call_once(|| _ = unsafe { libc::atexit(leave) });
}
