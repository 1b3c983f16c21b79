//! Error handlers, classes, codes and strings.

use std::sync::Arc;

use crate::abi::constants::MPI_MAX_ERROR_STRING;
use crate::abi::entry::Recipient;
use crate::abi::*;
use crate::errhandler::{self, ErrorHandler};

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
    match owner {
        Owner::File(_) => (errhandler::FILE_DEFAULT.lock().clone(), constants::FILE.null()),
        _ => (ErrorHandler::Fatal, constants::COMM.null()),
    }
}

pub fn errhandler_free(errhandler: HandleMut<ErrorHandler>) -> Result<()> {
    errhandler.free()
}

pub fn error_class(errorcode: Int, errorclass: Out<Int>) -> Result<()> {
    errorclass.set(codes::class_of(errorcode)?);
    Ok(())
}

pub fn error_string(errorcode: Int, string: TextOut, resultlen: Out<usize>) -> Result<()> {
    resultlen.set(string.set(&codes::string_of(errorcode)?, MPI_MAX_ERROR_STRING.get() as usize)?);
    Ok(())
}

pub fn add_error_class(errorclass: Out<Int>) -> Result<()> {
    errorclass.set(codes::add(None)?);
    Ok(())
}

pub fn add_error_code(errorclass: Int, errorcode: Out<Int>) -> Result<()> {
    errorcode.set(codes::add(Some(errorclass))?);
    Ok(())
}

pub fn add_error_string(errorcode: Int, string: String) -> Result<()> {
    codes::replace_string(errorcode, Some(string)).map(drop)
}

pub fn remove_error_class(errorclass: Int) -> Result<()> {
    codes::remove(errorclass, true)
}

pub fn remove_error_code(errorcode: Int) -> Result<()> {
    codes::remove(errorcode, false)
}

pub fn remove_error_string(errorcode: Int) -> Result<()> {
    let removed = codes::replace_string(errorcode, None)?;
    removed
        .map(drop)
        .ok_or_else(|| Error::new(Class::Other, format_args!("the error code {errorcode} has no string")))
}
