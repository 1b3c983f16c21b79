//! What can go wrong in a call.

use std::any::Any;
use std::panic::{RefUnwindSafe, UnwindSafe};
use std::sync::Arc;
use std::{fmt, io};

pub(crate) use crate::call_site::CallSite;

/// The result of a tierlink call.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// The class of an [`Error`], for programs that react to some errors and pass on the rest.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum ErrorKind {
    /// An argument is wrong whatever the other ranks do, such as a rank that does not exist.
    InvalidArgument,
    /// Two ranks disagree: on a message's type or length, or on a collective call.
    Mismatch,
    /// The call needs a rank that is gone. Only a job that survives losses sees this.
    RankLost,
    /// Some rank has revoked the communicator.
    Revoked,
    /// The sender cancelled a message that had begun to arrive.
    Cancelled,
    /// The job is over, through a failure elsewhere, a deadlock, or because this rank has finished. Every
    /// call in a process that was forked from a rank fails with this too.
    JobEnded,
    /// The operating system or the network refused something.
    Io,
    /// The program's own error, from [`Error::other`], or a panic in its operator or waker.
    Other,
}

/// A failed call. It prints as one line that names the cause, the ranks involved and the call's source line.
#[derive(Clone)]
pub struct Error(Arc<Details>);

#[derive(Clone)]
struct Details {
    kind: ErrorKind,
    message: String,
    call: Option<CallSite>,
    is_truncation: bool,
    source: Option<Arc<dyn std::error::Error + Send + Sync>>,
}

impl Error {
    /// Wraps the program's own error, so that it can end the job through [`run`](crate::run).
    ///
    /// It keeps the text, in the alternate form (`{:#}`), which for some errors includes their causes. `?` converts
    /// I/O, topology and boxed errors without this, and keeps them as the [`source`](std::error::Error::source). So the
    /// program can have an error type of its own:
    ///
    /// ```
    /// fn simulate(world: &tierlink::Comm) -> Result<(), Box<dyn std::error::Error>> {
    ///     let steps: u32 = "many".parse()?;
    ///     world.broadcast(0, &mut [steps])?;
    ///     Ok(())
    /// }
    /// let error = tierlink::run(|world| Ok(simulate(world)?)).unwrap_err();
    /// assert_eq!(error.to_string(), "invalid digit found in string");
    /// ```
    pub fn other(cause: impl fmt::Display) -> Self {
        Self::new(ErrorKind::Other, format_args!("{cause:#}"))
    }

    /// The class of this error.
    pub fn kind(&self) -> ErrorKind {
        self.0.kind
    }

    /// Whether this is the [`Mismatch`](ErrorKind::Mismatch) of a message that had the right type, but was longer than
    /// the receive's buffer.
    #[doc(alias = "MPI_ERR_TRUNCATE")]
    pub fn is_truncation(&self) -> bool {
        self.0.is_truncation
    }

    /// Whether a loss or a revocation caused this, so that the survivors can try again.
    pub(crate) fn is_interruption(&self) -> bool {
        matches!(self.kind(), ErrorKind::RankLost | ErrorKind::Revoked)
    }

    #[cold]
    pub(crate) fn new(kind: ErrorKind, message: impl fmt::Display) -> Self {
        Self(Arc::new(Details {
            kind,
            message: message.to_string(),
            call: None,
            is_truncation: false,
            source: None,
        }))
    }

    #[cold]
    pub(crate) fn invalid(message: impl fmt::Display) -> Self {
        Self::new(ErrorKind::InvalidArgument, message)
    }

    #[cold]
    pub(crate) fn mismatch(message: impl fmt::Display) -> Self {
        Self::new(ErrorKind::Mismatch, message)
    }

    #[cold]
    pub(crate) fn truncation(message: impl fmt::Display) -> Self {
        let mut error = Self::mismatch(message);
        Arc::make_mut(&mut error.0).is_truncation = true;
        error
    }

    #[cold]
    pub(crate) fn out_of_memory(wanted_for: impl fmt::Display) -> Self {
        Self::new(ErrorKind::Io, format_args!("no memory for {wanted_for}"))
            .with_source(io::Error::from(io::ErrorKind::OutOfMemory))
    }

    /// An error that reads "`context`: `source`".
    #[cold]
    pub(crate) fn caused_by(
        kind: ErrorKind,
        context: impl fmt::Display,
        source: impl std::error::Error + Send + Sync + 'static,
    ) -> Self {
        Self::new(kind, format_args!("{context}: {source}")).with_source(source)
    }

    /// Keeps the error that this one's message was made from.
    #[cold]
    pub(crate) fn with_source(mut self, source: impl Into<Box<dyn std::error::Error + Send + Sync>>) -> Self {
        Arc::make_mut(&mut self.0).source = Some(source.into().into());
        self
    }

    /// Blames `call`, unless an earlier call is blamed already.
    #[cold]
    pub(crate) fn at(mut self, call: CallSite) -> Self {
        Arc::make_mut(&mut self.0).call.get_or_insert(call);
        self
    }
}

/// Whether the error's text names the call that failed, and its line.
pub fn names_call(error: &Error) -> bool {
    error.0.call.is_some()
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.0.call {
            Some(call) => write!(f, "{}: {} ({})", call.name, self.0.message, call.line()),
            None => f.write_str(&self.0.message),
        }
    }
}

/// `main` prints its error with `Debug`, so that too is the readable form.
impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

// The source is only ever read, so a panic cannot leave it half changed.
impl UnwindSafe for Error {}
impl RefUnwindSafe for Error {}

impl std::error::Error for Error {
    fn source(&self) -> Option<&(dyn std::error::Error + 'static)> {
        self.0.source.as_deref().map(|source| source as _)
    }
}

impl From<std::io::Error> for Error {
    fn from(error: std::io::Error) -> Self {
        Self::new(ErrorKind::Io, &error).with_source(error)
    }
}

impl From<tierlink_topology::Error> for Error {
    fn from(error: tierlink_topology::Error) -> Self {
        let kind = match error.kind() {
            tierlink_topology::ErrorKind::Io => ErrorKind::Io,
            _ => ErrorKind::InvalidArgument,
        };
        Self::new(kind, &error).with_source(error)
    }
}

/// An [`Error`] that was boxed comes back as it was. Any other becomes the source of an [`Other`](ErrorKind::Other).
impl From<Box<dyn std::error::Error + Send + Sync>> for Error {
    fn from(error: Box<dyn std::error::Error + Send + Sync>) -> Self {
        match error.downcast() {
            Ok(ours) => *ours,
            Err(foreign) => Self::other(&foreign).with_source(foreign),
        }
    }
}

/// As for a box that is `Send`. This one cannot be kept, so the chain of sources has only the text of each.
impl From<Box<dyn std::error::Error>> for Error {
    fn from(error: Box<dyn std::error::Error>) -> Self {
        match error.downcast() {
            Ok(ours) => *ours,
            Err(foreign) => Self::other(&foreign).with_source(copy_as_text(&*foreign)),
        }
    }
}

fn copy_as_text(error: &dyn std::error::Error) -> Error {
    let copy = Error::new(ErrorKind::Other, error);
    match error.source() {
        Some(source) => copy.with_source(copy_as_text(source)),
        None => copy,
    }
}

/// The text of a panic that was caught.
pub(crate) fn panic_message(panic: &(dyn Any + Send)) -> &str {
    let text = panic.downcast_ref::<String>().map(String::as_str);
    text.or_else(|| panic.downcast_ref::<&str>().copied()).unwrap_or("with a value that is not text")
}
