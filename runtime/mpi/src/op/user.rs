//! The program's own operators. They run only on a thread that is in an MPI call, and never under the engine's lock.

#![allow(unsafe_code)]

use crate::datatype::{Buffer, Datatype};
use crate::error::Result;

type Function = dyn Fn(&Buffer, &Buffer) + Send + Sync;

pub(crate) struct User {
    function: Box<Function>,
    pub is_commutative: bool,
}

impl User {
    pub(super) fn new(
        function: impl Fn(&Buffer, &Buffer) + Send + Sync + 'static,
        is_commutative: bool,
    ) -> Self {
        Self { function: Box::new(function), is_commutative }
    }

    /// Sets each element of `inout` to `input op inout`.
    pub(super) fn apply(&self, input: &Buffer, inout: &Buffer) {
        if inout.bytes() > 0 {
            (self.function)(input, inout);
        }
    }

    /// The same for packed elements. The function sees them laid out as the datatype says.
    pub fn apply_packed(&self, datatype: &Datatype, input: &mut [u8], inout: &mut [u8]) -> Result<()> {
        let count = inout.len().checked_div(datatype.size()).unwrap_or(0);
        let is_aligned = |bytes: &[u8]| bytes.as_ptr().cast::<u128>().is_aligned();
        if datatype.is_contiguous() && datatype.true_lb() == 0 && is_aligned(input) && is_aligned(inout) {
            // SAFETY: the elements are the bytes of these slices, which outlive the buffers.
            let buffer =
                |bytes: &mut [u8]| unsafe { Buffer::new(bytes.as_mut_ptr(), count, datatype.clone()) };
            self.apply(&buffer(input)?, &buffer(inout)?);
            return Ok(());
        }
        let (left, right) = (unpacked(input, count, datatype)?, unpacked(inout, count, datatype)?);
        self.apply(&left, &right);
        right.pack_into(inout);
        Ok(())
    }
}

fn unpacked(packed: &[u8], count: usize, datatype: &Datatype) -> Result<Buffer> {
    // An operator may assign whole structs, with the members before and after those that the datatype lists.
    let margin = usize::from(datatype.extent().abs() > datatype.true_extent());
    let buffer = Buffer::scratch(count + 2 * margin, datatype)?.slice(margin, count);
    buffer.unpack(packed);
    Ok(buffer)
}
