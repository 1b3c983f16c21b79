//! Error handlers: what happens when a call on a communicator, window, file or session fails.
//!
//! An error that belongs to none of these goes to the handler of `MPI_COMM_SELF`. If that is
//! `MPI_ERRORS_ARE_FATAL`, it goes to that of `MPI_COMM_WORLD`, which is the one that programs for MPI 3 set.

use std::fmt;
use std::sync::Arc;

use parking_lot::Mutex;

/// The handler of `MPI_FILE_NULL`, which a file has when it is opened.
pub(crate) static FILE_DEFAULT: Mutex<ErrorHandler> = Mutex::new(ErrorHandler::Return);

#[derive(Debug, Clone, Default)]
pub(crate) enum ErrorHandler {
    #[default]
    Fatal,
    Abort,
    Return,
    /// Returns the code, which MPICH's C++ classes then throw.
    Throw,
    Function(Arc<Function>),
}

/// A handler of the program's own.
pub(crate) struct Function {
    /// The kind of object that it was made for.
    pub kind: &'static str,
    /// Takes the program's name for the object, and the error's code.
    pub call: Box<dyn Fn(u32, i32) + Send + Sync>,
}

impl fmt::Debug for Function {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "a function for a {}", self.kind)
    }
}
