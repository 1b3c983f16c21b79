//! Error handlers.

use std::sync::Arc;

use parking_lot::Mutex;

use crate::abi::entry::{Recipient, notify, recipient_of};
use crate::abi::*;
use crate::comm::Comm;
use crate::errhandler::{self, ErrorHandler, Function};
use crate::file::File;
use crate::process;
use crate::session::Session;
use crate::window::Window;

const PREDEFINED: [(&str, ErrorHandler); 4] = [
    ("MPI_ERRORS_ARE_FATAL", ErrorHandler::Fatal),
    ("MPI_ERRORS_ABORT", ErrorHandler::Abort),
    ("MPI_ERRORS_RETURN", ErrorHandler::Return),
    ("MPIR_ERRORS_THROW_EXCEPTIONS", ErrorHandler::Throw),
];

object!(ErrorHandler, ERRHANDLER, {
    fn named(name: &str) -> Result<Option<Self>> {
        Ok(PREDEFINED.into_iter().find(|(known, _)| *known == name).map(|(_, handler)| handler))
    }

    fn name(&self) -> Option<&'static str> {
        let is_same = |handler: &Self| std::mem::discriminant(handler) == std::mem::discriminant(self);
        PREDEFINED.into_iter().find(|(_, handler)| is_same(handler)).map(|(name, _)| name)
    }

    fn identity(&self) -> Option<usize> {
        match self {
            Self::Function(function) => Some(Arc::as_ptr(function) as usize),
            _ => None,
        }
    }
});

/// The argument of a failed call that decides who hears of it, if the call has one.
pub(crate) enum Owner {
    Comm(Option<u32>),
    Win(Option<u32>),
    File(Option<u32>),
    Session(Option<u32>),
    Errhandler(Option<u32>),
}

pub(crate) fn recipient(owner: Owner) -> Recipient {
    fn of<T: Object>(handle: Option<u32>) -> Option<Recipient> {
        recipient_of(look_up::<T>(handle?, "").ok()??)
    }
    let found = match owner {
        Owner::Comm(handle) => of::<Arc<Comm>>(handle),
        Owner::Session(handle) => of::<Arc<Session>>(handle),
        Owner::Win(handle) => of::<Arc<Window>>(handle),
        Owner::File(handle) => of::<Arc<File>>(handle).or_else(|| Some(default_for_files())),
        Owner::Errhandler(handle) => {
            let handler = handle.and_then(|handle| look_up::<ErrorHandler>(handle, "").ok()?);
            handler.map(|handler| (handler.clone(), null_for(handler)))
        }
    };
    found.or_else(default_recipient).unwrap_or_else(|| (ErrorHandler::Fatal, constants::COMM.null()))
}

/// The standard names `MPI_COMM_SELF`. Before version 4 it named `MPI_COMM_WORLD`, so many programs set only that one's.
fn default_recipient() -> Option<Recipient> {
    let process = process::current().ok()?;
    let own = recipient_of(&process.own).filter(|(handler, _)| !matches!(handler, ErrorHandler::Fatal));
    own.or_else(|| recipient_of(&process.world))
}

fn default_for_files() -> Recipient {
    (errhandler::FILE_DEFAULT.lock().clone(), constants::FILE.null())
}

/// What a handler is passed for an object that could not be made.
fn null_for(handler: &ErrorHandler) -> u32 {
    let is_for_it = |kind: &&constants::Kind| matches!(handler, ErrorHandler::Function(function) if function.kind == kind.noun);
    constants::KINDS.iter().find(is_for_it).unwrap_or(&constants::COMM).null()
}

pub(super) fn new_handler<T: Object>(call: impl Fn(u32, i32) + Send + Sync + 'static) -> ErrorHandler {
    ErrorHandler::Function(Arc::new(Function { kind: T::KIND.noun, call: Box::new(call) }))
}

/// The handler of a file or a window, in a form that is given the object's handle even though a request has failed.
pub(super) fn handler_for_requests<T: Object>(object: &T) -> ErrorHandler {
    match recipient_of(object).expect("objects of this kind have a handler") {
        (ErrorHandler::Function(function), handle) => {
            let (kind, call) = (function.kind, Box::new(move |_, code| (function.call)(handle, code)));
            ErrorHandler::Function(Arc::new(Function { kind, call }))
        }
        (handler, _) => handler,
    }
}

fn create<T: Object>(function: Callback, errhandler: Out<ErrorHandler>) -> Result<()> {
    errhandler.set(Proxied::within(function.required("errhandler_fn")?, |function| {
        new_handler::<T>(move |handle, code| function.call_handler::<T>(handle, code))
    }));
    Ok(())
}

fn checked<T: Object>(handler: &ErrorHandler) -> Result<ErrorHandler> {
    match handler {
        ErrorHandler::Function(function) if function.kind != T::KIND.noun => {
            let cause =
                format_args!("the handler was made for a {}, not for a {}", function.kind, T::KIND.noun);
            Err(Error::new(Class::Arg, cause))
        }
        _ => Ok(handler.clone()),
    }
}

fn set<T: Object>(object: &T, handler: &ErrorHandler) -> Result<()> {
    *object.error_handler().expect("objects of this kind have a handler").lock() = checked::<T>(handler)?;
    Ok(())
}

fn call(recipient: Option<Recipient>, code: Int) -> Result<()> {
    let string = codes::string_of(code).unwrap_or_default();
    let error =
        Error::new(Class::Returned(code), format_args!("the program raised the error {code}: {string}"));
    notify(recipient.unwrap_or_else(default_for_files), &error);
    Ok(())
}

pub fn errhandler_free(errhandler: HandleMut<ErrorHandler>) -> Result<()> {
    errhandler.free()
}

pub fn comm_create_errhandler(
    comm_errhandler_fn: CommErrhandlerFunction,
    errhandler: Out<ErrorHandler>,
) -> Result<()> {
    create::<Arc<Comm>>(comm_errhandler_fn, errhandler)
}

pub fn comm_set_errhandler(comm: &Arc<Comm>, errhandler: &ErrorHandler) -> Result<()> {
    set(comm, errhandler)
}

pub fn comm_get_errhandler(comm: &Arc<Comm>, errhandler: Out<ErrorHandler>) -> Result<()> {
    errhandler.set(comm.error_handler.lock().clone());
    Ok(())
}

pub fn comm_call_errhandler(comm: &Arc<Comm>, errorcode: Int) -> Result<()> {
    call(recipient_of(comm), errorcode)
}

pub fn session_create_errhandler(
    session_errhandler_fn: SessionErrhandlerFunction,
    errhandler: Out<ErrorHandler>,
) -> Result<()> {
    create::<Arc<Session>>(session_errhandler_fn, errhandler)
}

pub fn session_set_errhandler(session: &Arc<Session>, errhandler: &ErrorHandler) -> Result<()> {
    set(session, errhandler)
}

pub fn session_get_errhandler(session: &Arc<Session>, errhandler: Out<ErrorHandler>) -> Result<()> {
    errhandler.set(session.error_handler.lock().clone());
    Ok(())
}

pub fn session_call_errhandler(session: &Arc<Session>, errorcode: Int) -> Result<()> {
    call(recipient_of(session), errorcode)
}

pub fn win_create_errhandler(
    win_errhandler_fn: WinErrhandlerFunction,
    errhandler: Out<ErrorHandler>,
) -> Result<()> {
    create::<Arc<Window>>(win_errhandler_fn, errhandler)
}

pub fn win_set_errhandler(win: &Arc<Window>, errhandler: &ErrorHandler) -> Result<()> {
    set(win, errhandler)?;
    *win.comm().error_handler.lock() = handler_for_requests(win);
    Ok(())
}

pub fn win_get_errhandler(win: &Arc<Window>, errhandler: Out<ErrorHandler>) -> Result<()> {
    errhandler.set(win.error_handler.lock().clone());
    Ok(())
}

pub fn win_call_errhandler(win: &Arc<Window>, errorcode: Int) -> Result<()> {
    call(recipient_of(win), errorcode)
}

pub fn file_create_errhandler(
    file_errhandler_fn: FileErrhandlerFunction,
    errhandler: Out<ErrorHandler>,
) -> Result<()> {
    create::<Arc<File>>(file_errhandler_fn, errhandler)
}

/// The handler of `MPI_FILE_NULL` is the default for files.
fn handler_of_file(file: Option<&File>) -> &Mutex<ErrorHandler> {
    file.map_or(&errhandler::FILE_DEFAULT, |file| &file.error_handler)
}

pub fn file_set_errhandler(file: Option<&File>, errhandler: &ErrorHandler) -> Result<()> {
    *handler_of_file(file).lock() = checked::<Arc<File>>(errhandler)?;
    Ok(())
}

pub fn file_get_errhandler(file: Option<&File>, errhandler: Out<ErrorHandler>) -> Result<()> {
    errhandler.set(handler_of_file(file).lock().clone());
    Ok(())
}

pub fn file_call_errhandler(fh: Option<&Arc<File>>, errorcode: Int) -> Result<()> {
    call(fh.and_then(recipient_of), errorcode)
}

// The names that version 3 of the standard removed.

pub fn errhandler_create(function: CommErrhandlerFunction, errhandler: Out<ErrorHandler>) -> Result<()> {
    comm_create_errhandler(function, errhandler)
}

pub fn errhandler_set(comm: &Arc<Comm>, errhandler: &ErrorHandler) -> Result<()> {
    comm_set_errhandler(comm, errhandler)
}

pub fn errhandler_get(comm: &Arc<Comm>, errhandler: Out<ErrorHandler>) -> Result<()> {
    comm_get_errhandler(comm, errhandler)
}
