//! Error codes, their classes and their strings.
//!
//! The code of a failed call is its class, and above that a serial number by which its message is found. The classes
//! and codes that the program adds lie above `MPI_ERR_LASTCODE`.

use std::collections::{BTreeMap, VecDeque};

use parking_lot::Mutex;

use super::constants::{self, ERROR_CLASSES, MPI_ERR_LASTCODE};
use super::{Class, Error, Result};

/// Every class of a failed call is below this, in both interfaces.
const CLASSES: i32 = 1 << 7;
/// So many messages are kept. The standard interface has no room for more serial numbers.
const KEPT_MESSAGES: usize = 127;

/// The latest codes with their messages, the newest first, and how many there have been.
static MESSAGES: Mutex<(VecDeque<(i32, String)>, u64)> = Mutex::new((VecDeque::new(), 0));
static ADDED: Mutex<BTreeMap<i32, Added>> = Mutex::new(BTreeMap::new());

/// A class or code of the program's own.
struct Added {
    class: i32,
    string: Option<String>,
}

macro_rules! classes {
    ($($class:ident = $constant:ident, $meaning:literal;)*) => {
        /// The number of a class.
        pub(crate) fn number_of(class: Class) -> i32 {
            match class {
                $(Class::$class => constants::$constant.get(),)*
                Class::Returned(code) => code,
            }
        }

        const MEANINGS: &[(constants::Constant, &str)] =
            &[(constants::MPI_SUCCESS, "No error"), $((constants::$constant, $meaning)),*];
    };
}

classes! {
    Access = MPI_ERR_ACCESS, "Access to the file was denied";
    Amode = MPI_ERR_AMODE, "The file's access mode is invalid";
    Arg = MPI_ERR_ARG, "An argument is invalid";
    Assert = MPI_ERR_ASSERT, "The assertion is invalid";
    BadFile = MPI_ERR_BAD_FILE, "The file's name is invalid";
    Base = MPI_ERR_BASE, "The base address is invalid";
    Buffer = MPI_ERR_BUFFER, "The buffer is invalid";
    Comm = MPI_ERR_COMM, "The communicator is invalid";
    Conversion = MPI_ERR_CONVERSION, "The program's conversion of data failed";
    Count = MPI_ERR_COUNT, "The count is invalid";
    Dims = MPI_ERR_DIMS, "The dimensions are invalid";
    Disp = MPI_ERR_DISP, "The displacement is invalid";
    DupDatarep = MPI_ERR_DUP_DATAREP, "The data representation is registered already";
    Errhandler = MPI_ERR_ERRHANDLER, "The error handler is invalid";
    File = MPI_ERR_FILE, "The file handle is invalid";
    FileExists = MPI_ERR_FILE_EXISTS, "The file exists";
    FileInUse = MPI_ERR_FILE_IN_USE, "The file is in use";
    Group = MPI_ERR_GROUP, "The group is invalid";
    InStatus = MPI_ERR_IN_STATUS, "The statuses hold the errors";
    Info = MPI_ERR_INFO, "The info object is invalid";
    InfoKey = MPI_ERR_INFO_KEY, "The info key is invalid";
    InfoNokey = MPI_ERR_INFO_NOKEY, "The info object has no such key";
    InfoValue = MPI_ERR_INFO_VALUE, "The info value is invalid";
    Intern = MPI_ERR_INTERN, "The library failed internally";
    Io = MPI_ERR_IO, "Reading or writing failed";
    Keyval = MPI_ERR_KEYVAL, "The attribute key is invalid";
    Locktype = MPI_ERR_LOCKTYPE, "The type of lock is invalid";
    Name = MPI_ERR_NAME, "The service name is unknown";
    NoMem = MPI_ERR_NO_MEM, "There is not enough memory";
    NoSpace = MPI_ERR_NO_SPACE, "There is not enough space";
    NoSuchFile = MPI_ERR_NO_SUCH_FILE, "The file does not exist";
    NotSame = MPI_ERR_NOT_SAME, "The ranks' arguments or calls disagree";
    Op = MPI_ERR_OP, "The operator is invalid";
    Other = MPI_ERR_OTHER, "The call failed";
    Pending = MPI_ERR_PENDING, "The request is still pending";
    Port = MPI_ERR_PORT, "The port name is invalid";
    ProcAborted = MPI_ERR_PROC_ABORTED, "A process has aborted";
    ProcFailed = MPIX_ERR_PROC_FAILED, "A process has failed";
    ProcFailedPending = MPIX_ERR_PROC_FAILED_PENDING, "A process has failed, and the request is still pending";
    Quota = MPI_ERR_QUOTA, "The quota is exceeded";
    Rank = MPI_ERR_RANK, "The rank is invalid";
    ReadOnly = MPI_ERR_READ_ONLY, "The file is read-only";
    Request = MPI_ERR_REQUEST, "The request is invalid";
    Revoked = MPIX_ERR_REVOKED, "The communicator has been revoked";
    RmaAttach = MPI_ERR_RMA_ATTACH, "The memory cannot be attached";
    RmaConflict = MPI_ERR_RMA_CONFLICT, "Accesses to the window conflict";
    RmaFlavor = MPI_ERR_RMA_FLAVOR, "The window is of the wrong flavor";
    RmaRange = MPI_ERR_RMA_RANGE, "The target memory is outside the window";
    RmaShared = MPI_ERR_RMA_SHARED, "The memory cannot be shared";
    RmaSync = MPI_ERR_RMA_SYNC, "The window is wrongly synchronized";
    Root = MPI_ERR_ROOT, "The root is invalid";
    Service = MPI_ERR_SERVICE, "The service name is invalid";
    Session = MPI_ERR_SESSION, "The session is invalid";
    Size = MPI_ERR_SIZE, "The size is invalid";
    Spawn = MPI_ERR_SPAWN, "Processes cannot be spawned";
    Tag = MPI_ERR_TAG, "The tag is invalid";
    Topology = MPI_ERR_TOPOLOGY, "The topology is invalid";
    Truncate = MPI_ERR_TRUNCATE, "The message was truncated";
    Type = MPI_ERR_TYPE, "The datatype is invalid";
    Unknown = MPI_ERR_UNKNOWN, "The error is unknown";
    UnsupportedDatarep = MPI_ERR_UNSUPPORTED_DATAREP, "The data representation is not supported";
    UnsupportedOperation = MPI_ERR_UNSUPPORTED_OPERATION, "The operation is not supported";
    ValueTooLarge = MPI_ERR_VALUE_TOO_LARGE, "A value is too large for its type";
    Win = MPI_ERR_WIN, "The window is invalid";
}

/// The code by which the program hears of an error, and can ask for its message.
#[cold]
pub(crate) fn error_code(error: &Error) -> i32 {
    let class = number_of(error.class());
    // Programs compare codes with these two classes directly.
    if matches!(error.class(), Class::Returned(_) | Class::InStatus | Class::Pending) {
        return class;
    }
    let message = error.summary();
    let (messages, count) = &mut *MESSAGES.lock();
    let serial = *count % (MPI_ERR_LASTCODE.get() / CLASSES) as u64 + 1;
    let code = serial as i32 * CLASSES + class;
    *count += 1;
    messages.truncate(KEPT_MESSAGES - 1);
    messages.push_front((code, message));
    code
}

fn predefined_class(number: i32) -> Option<&'static constants::Constant> {
    ERROR_CLASSES.iter().find(|class| class.get() == number)
}

pub(crate) fn class_of(code: i32) -> Result<i32> {
    let class = match code {
        _ if predefined_class(code).is_some() || code == MPI_ERR_LASTCODE.get() => Some(code),
        _ if code > MPI_ERR_LASTCODE.get() => ADDED.lock().get(&code).map(|added| added.class),
        _ => Some(code % CLASSES).filter(|&class| class > 0 && predefined_class(class).is_some()),
    };
    class.ok_or_else(|| Error::new(Class::Arg, format_args!("{code} is no error code")))
}

pub(crate) fn string_of(code: i32) -> Result<String> {
    let class = class_of(code)?;
    if let Some(added) = ADDED.lock().get(&code) {
        return Ok(added.string.clone().unwrap_or_default());
    }
    let meaning = MEANINGS.iter().find(|(known, _)| known.get() == class).map(|&(_, meaning)| meaning);
    let meaning =
        meaning.unwrap_or(predefined_class(class).map_or(MPI_ERR_LASTCODE.name, |class| class.name));
    Ok(match MESSAGES.lock().0.iter().find(|(known, _)| *known == code) {
        Some((_, message)) => format!("{meaning}: {message}"),
        None => meaning.to_owned(),
    })
}

/// `MPI_LASTUSEDCODE`: the greatest class.
pub(crate) fn last_class() -> i32 {
    let added = ADDED.lock();
    added
        .iter()
        .rfind(|(code, added)| added.class == **code)
        .map_or(MPI_ERR_LASTCODE.get(), |(&code, _)| code)
}

/// Adds a code to a class, or with `None` a class.
pub(crate) fn add(class: Option<i32>) -> Result<i32> {
    if let Some(class) = class.filter(|&class| class_of(class).ok() != Some(class)) {
        return Err(Error::new(Class::Arg, format_args!("{class} is no error class")));
    }
    let mut added = ADDED.lock();
    let code = added.last_key_value().map_or(MPI_ERR_LASTCODE.get(), |(&code, _)| code) + 1;
    added.insert(code, Added { class: class.unwrap_or(code), string: None });
    Ok(code)
}

fn not_added(code: i32, noun: &str) -> Error {
    Error::new(Class::Arg, format_args!("{code} is no error {noun} that the program has added"))
}

/// Removes an added class or code, which must have no string and no codes any more.
pub(crate) fn remove(code: i32, is_class: bool) -> Result<()> {
    let (mut added, noun) = (ADDED.lock(), if is_class { "class" } else { "code" });
    let entry = added.get(&code).filter(|entry| (entry.class == code) == is_class);
    let remainder = match entry.ok_or_else(|| not_added(code, noun))?.string {
        Some(_) => "a string",
        None if added.iter().any(|(&other, entry)| entry.class == code && other != code) => "codes",
        None => {
            added.remove(&code);
            return Ok(());
        }
    };
    Err(Error::new(Class::Other, format_args!("the error {noun} {code} still has {remainder}")))
}

/// Returns the string that an added class or code had before.
pub(crate) fn replace_string(code: i32, string: Option<String>) -> Result<Option<String>> {
    let mut added = ADDED.lock();
    Ok(std::mem::replace(&mut added.get_mut(&code).ok_or_else(|| not_added(code, "code"))?.string, string))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_code_keeps_its_class_after_its_message_is_forgotten() {
        let code = error_code(&Error::new(Class::Rank, "too high"));
        assert_eq!(string_of(code).unwrap(), "The rank is invalid: MPI: too high");
        (0..KEPT_MESSAGES).for_each(|_| _ = error_code(&Error::new(Class::Tag, "other")));
        assert_eq!(class_of(code).unwrap(), constants::MPI_ERR_RANK.mpich);
        assert_eq!(string_of(code).unwrap(), "The rank is invalid");
        assert!(class_of(-1).is_err() && class_of(CLASSES).is_err());
    }
}
