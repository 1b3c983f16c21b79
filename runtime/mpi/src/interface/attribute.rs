//! Attributes and their keys.

use crate::abi::*;

/// Gives a duplicate the attributes that their keys' callbacks choose.
pub(super) fn copy_attributes<T: Object + Clone>(old: &T, new: &T) -> Result<()> {
    let (Some(from), Some(to)) = (old.attributes(), new.attributes()) else { return Ok(()) };
    // The program never gets the duplicate, so it could not delete those that were copied before.
    lend(old, |handle| from.copy(handle, to)).inspect_err(|_| drop(delete_attributes(new)))
}

pub(super) fn delete_attributes<T: Object + Clone>(object: &T) -> Result<()> {
    object.attributes().map_or(Ok(()), |attributes| lend(object, |handle| attributes.clear(handle)))
}
