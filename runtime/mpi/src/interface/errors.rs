//! Error classes, codes and strings.

use crate::abi::constants::MPI_MAX_ERROR_STRING;
use crate::abi::*;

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
