//! MPI's error classes, and errors that carry a message beside their class.

use std::fmt;

use tierlink::ErrorKind;

pub(crate) type Result<T, E = Error> = std::result::Result<T, E>;

/// The standard's error classes. Their numbers differ between the binary interfaces.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
#[allow(dead_code, reason = "the library raises only some of them")]
pub(crate) enum Class {
    Access,
    Amode,
    Arg,
    Assert,
    BadFile,
    Base,
    Buffer,
    Comm,
    Conversion,
    Count,
    Dims,
    Disp,
    DupDatarep,
    Errhandler,
    File,
    FileExists,
    FileInUse,
    Group,
    InStatus,
    Info,
    InfoKey,
    InfoNokey,
    InfoValue,
    Intern,
    Io,
    Keyval,
    Locktype,
    Name,
    NoMem,
    NoSpace,
    NoSuchFile,
    NotSame,
    Op,
    Other,
    Pending,
    Port,
    ProcAborted,
    ProcFailed,
    ProcFailedPending,
    Quota,
    Rank,
    ReadOnly,
    Request,
    Revoked,
    RmaAttach,
    RmaConflict,
    RmaFlavor,
    RmaRange,
    RmaShared,
    RmaSync,
    Root,
    Service,
    Session,
    Size,
    Spawn,
    Tag,
    Topology,
    Truncate,
    Type,
    Unknown,
    UnsupportedDatarep,
    UnsupportedOperation,
    ValueTooLarge,
    Win,
    /// The code that one of the program's callbacks returned, which is passed on as it is.
    Returned(i32),
}

/// A failed call.
#[derive(Debug, Clone)]
pub(crate) struct Error(Box<Details>);

#[derive(Debug, Clone)]
struct Details {
    class: Class,
    message: String,
    /// Whether the message names a call and its line already.
    names_call: bool,
    is_job_over: bool,
}

impl Error {
    #[cold]
    pub fn new(class: Class, message: impl fmt::Display) -> Self {
        Self(Box::new(Details { class, message: message.to_string(), names_call: false, is_job_over: false }))
    }

    pub fn class(&self) -> Class {
        self.0.class
    }

    /// The same message in another class.
    pub fn with_class(mut self, class: Class) -> Self {
        self.0.class = class;
        self
    }

    /// Whether the job had failed before, so that the launcher reports a cause and this is only its effect.
    pub fn is_job_over(&self) -> bool {
        self.0.is_job_over
    }

    /// As [`describe`](Self::describe), without the line, which is slow to find.
    pub fn summary(&self) -> String {
        match self.0.names_call {
            true => self.0.message.clone(),
            false => format!("{}: {}", crate::call::current().name, self.0.message),
        }
    }

    /// The message, with the name and the line of the present call unless it blames an earlier one.
    pub fn describe(&self) -> String {
        if self.0.names_call {
            return self.0.message.clone();
        }
        let call = crate::call::current();
        format!("{}: {} ({})", call.name, self.0.message, crate::call::locate(call.return_address))
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0.message)
    }
}

impl std::error::Error for Error {}

impl From<tierlink::Error> for Error {
    #[cold]
    fn from(error: tierlink::Error) -> Self {
        let class = match error.kind() {
            _ if error.is_truncation() => Class::Truncate,
            ErrorKind::InvalidArgument => Class::Arg,
            ErrorKind::Mismatch => Class::NotSame,
            ErrorKind::RankLost => Class::ProcFailed,
            ErrorKind::Revoked => Class::Revoked,
            _ => Class::Other,
        };
        Self(Box::new(Details {
            class,
            message: error.to_string(),
            names_call: tierlink::untyped::names_call(&error),
            is_job_over: error.kind() == ErrorKind::JobEnded,
        }))
    }
}
