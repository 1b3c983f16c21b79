//! Reads the arguments that describe buffers. Those that mean nothing on this rank are never looked at.

use crate::abi::*;
use crate::collective::{Blocks, Root};
use crate::comm::Comm;
use crate::datatype::{Buffer, Datatype};
use crate::status::Peer;

#[inline(always)]
pub(super) fn root_of(comm: &Comm, root: Lazy<Peer>) -> Result<Root> {
    Root::new(comm, root.get().map_err(|error| error.with_class(Class::Root))?)
}

/// Reads arguments if they are `significant`.
#[inline(always)]
pub(super) fn read_if<T>(significant: bool, read: impl FnOnce() -> Result<T>) -> Result<Option<T>> {
    significant.then(read).transpose()
}

/// Whether this rank has a buffer for its own block in a call with this root.
#[inline(always)]
pub(super) fn has_own_block(buffer: Buf, root: Root) -> bool {
    root.serves_this_rank() && !(root == Root::Own && buffer.is_in_place())
}

#[inline(always)]
pub(super) fn one(buffer: Buf, count: Lazy<Length>, datatype: Lazy<&Datatype>) -> Result<Buffer> {
    buffer.message(count.get()?, datatype)
}

/// So many blocks of one count, back to back.
#[inline(always)]
pub(super) fn even(
    buffer: Buf,
    count: Lazy<Length>,
    datatype: Lazy<&Datatype>,
    blocks: usize,
) -> Result<Blocks> {
    Ok(Blocks::Even(buffer.buffer(count.get()?.0.saturating_mul(blocks), datatype.get()?)?, blocks))
}

/// The blocks of a `v` call, whose displacements count extents.
pub(super) fn listed(
    buffer: Buf,
    counts: Array<Length>,
    displacements: Array<Displacement>,
    datatype: Lazy<&Datatype>,
    blocks: usize,
) -> Result<Blocks> {
    let datatype = datatype.get()?;
    let block = |index| {
        let too_far =
            || Error::new(Class::Arg, format_args!("displacement {index} is beyond the address space"));
        let bytes = displacements.get(index)?.0.checked_mul(datatype.extent()).ok_or_else(too_far)?;
        buffer.buffer_at(bytes, counts.get(index)?.0, datatype)
    };
    (0..blocks).map(block).collect::<Result<_>>().map(Blocks::Listed)
}

/// The blocks of a `w` call, whose displacements count bytes. An empty one needs no datatype.
pub(super) fn typed(
    buffer: Buf,
    counts: Array<Length>,
    displacement: impl Fn(usize) -> Result<isize>,
    datatypes: Array<&Datatype>,
    blocks: usize,
) -> Result<Blocks> {
    let block = |index| match counts.get(index)?.0 {
        0 => Ok(Buffer::empty()),
        count => buffer.buffer_at(displacement(index)?, count, datatypes.get(index)?),
    };
    (0..blocks).map(block).collect::<Result<_>>().map(Blocks::Listed)
}
