//! The tool interface, `MPI_T`, which offers no variables, events or categories. `build/tools.txt` says which function
//! gives which answer. They return their codes and call no error handler.

use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use super::constants::{
    Constant, MPI_SUCCESS, MPI_T_ERR_INVALID, MPI_T_ERR_INVALID_HANDLE, MPI_T_ERR_INVALID_INDEX,
    MPI_T_ERR_INVALID_NAME, MPI_T_ERR_INVALID_SESSION, MPI_T_ERR_NOT_INITIALIZED,
};

/// Sessions hold nothing, so all have this handle.
const SESSION: usize = 1;

/// MPICH's interface leaves the value to the library, so it is that of the standard interface.
#[unsafe(no_mangle)]
static MPI_T_PVAR_ALL_HANDLES: usize = 1;

static INITIALIZATIONS: AtomicUsize = AtomicUsize::new(0);

fn answer(code: Constant) -> i32 {
    if INITIALIZATIONS.load(Relaxed) == 0 { MPI_T_ERR_NOT_INITIALIZED } else { code }.get()
}

fn answer_with<T>(place: Option<&mut T>, value: T) -> i32 {
    answer(place.map(|place| *place = value).map_or(MPI_T_ERR_INVALID, |()| MPI_SUCCESS))
}

pub(crate) extern "C" fn initialize(required: i32, provided: Option<&mut i32>) -> i32 {
    let Some(provided) = provided else { return MPI_T_ERR_INVALID.get() };
    INITIALIZATIONS.fetch_add(1, Relaxed);
    answer_with(Some(provided), required)
}

pub(crate) extern "C" fn finalize() -> i32 {
    let counted = INITIALIZATIONS.fetch_update(Relaxed, Relaxed, |count| count.checked_sub(1));
    counted.map_or(MPI_T_ERR_NOT_INITIALIZED, |_| MPI_SUCCESS).get()
}

pub(crate) extern "C" fn zero(number: Option<&mut i32>) -> i32 {
    answer_with(number, 0)
}

pub(crate) extern "C" fn no_index() -> i32 {
    answer(MPI_T_ERR_INVALID_INDEX)
}

pub(crate) extern "C" fn no_name() -> i32 {
    answer(MPI_T_ERR_INVALID_NAME)
}

pub(crate) extern "C" fn no_handle() -> i32 {
    answer(MPI_T_ERR_INVALID_HANDLE)
}

pub(crate) extern "C" fn create_session(session: Option<&mut usize>) -> i32 {
    answer_with(session, SESSION)
}

pub(crate) extern "C" fn free_session(session: Option<&mut usize>) -> i32 {
    match session {
        Some(&mut SESSION) => answer_with(session, 0),
        _ => answer(MPI_T_ERR_INVALID_SESSION),
    }
}

/// Starts, stops or resets what can only be all of a session's variables.
pub(crate) extern "C" fn all_handles(session: usize, handle: usize) -> i32 {
    answer(match session {
        SESSION if handle == MPI_T_PVAR_ALL_HANDLES => MPI_SUCCESS,
        SESSION => MPI_T_ERR_INVALID_HANDLE,
        _ => MPI_T_ERR_INVALID_SESSION,
    })
}
