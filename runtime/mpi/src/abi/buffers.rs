//! Parameters that are the program's buffers, of any type.

use super::{Argument, Class, Form, Lazy, Length, Result, Word, refuse, sentinels};
use crate::datatype::{Buffer, Datatype};

#[derive(Clone, Copy)]
pub(crate) struct Buf(Word);

/// A buffer that the call may write to.
pub(crate) type BufMut = Buf;

impl Argument for Buf {
    #[inline(always)]
    unsafe fn from_word(word: Word) -> Result<Self> {
        Ok(Self(word))
    }
}

impl Buf {
    #[inline(always)]
    pub fn is_in_place(&self) -> bool {
        self.0.bits == sentinels::of(self.0.form).in_place
    }

    /// Whether it is `MPI_BUFFER_AUTOMATIC`.
    pub fn is_automatic(&self) -> bool {
        self.0.bits == sentinels::of(self.0.form).automatic
    }

    /// Its address as a number, even if it is a constant that stands for no buffer.
    pub fn location(&self) -> isize {
        if self.0.bits == sentinels::of(self.0.form).bottom { 0 } else { self.0.bits as isize }
    }

    /// It is null for `MPI_BOTTOM`.
    #[inline(always)]
    pub fn address(&self) -> Result<*mut u8> {
        let sentinels = sentinels::of(self.0.form);
        match self.0.bits {
            bits if bits == sentinels.in_place => {
                Err(refuse(self.0.name, Class::Buffer, "cannot be MPI_IN_PLACE here"))
            }
            bits if bits == sentinels.bottom => Ok(std::ptr::null_mut()),
            bits => Ok(bits as *mut u8),
        }
    }

    /// So many elements at this address.
    #[inline(always)]
    pub fn buffer(&self, count: usize, datatype: &Datatype) -> Result<Buffer> {
        self.buffer_at(0, count, datatype)
    }

    /// The same, but no elements need no datatype. MPICH allows that, and programs signal with `MPI_DATATYPE_NULL`.
    #[inline(always)]
    pub fn message(&self, Length(count): Length, datatype: Lazy<&Datatype>) -> Result<Buffer> {
        match count {
            0 => self.address().map(|_| Buffer::empty()),
            _ => self.buffer(count, datatype.get()?),
        }
    }

    /// As [`buffer`](Self::buffer), so many bytes further on.
    #[inline(always)]
    pub fn buffer_at(&self, displacement: isize, count: usize, datatype: &Datatype) -> Result<Buffer> {
        // Linux maps nothing in the first page, so a displacement within it is no absolute address.
        const FIRST_PAGE: isize = 4096;
        datatype.check_committed()?;
        let address = self.address()?;
        if address.is_null()
            && count > 0
            && datatype.size() > 0
            && datatype.true_lb().saturating_add(displacement) < FIRST_PAGE
        {
            return Err(refuse(self.0.name, Class::Buffer, "is a null pointer"));
        }
        // SAFETY: The standard demands that the elements are there, and are left alone until the operation has ended.
        unsafe { Buffer::new(address.wrapping_offset(displacement), count, datatype.clone()) }
    }
}

/// Where the program is told the address of the buffer that it has detached. Only with `mpi_f08` does Fortran pass room
/// for that.
pub(crate) struct DetachedBuffer(Option<*mut usize>);

impl Argument for DetachedBuffer {
    unsafe fn from_word(word: Word) -> Result<Self> {
        Ok(Self(if word.form.is_fortran() && word.length == 0 { None } else { Some(word.pointer()?.cast()) }))
    }
}

impl DetachedBuffer {
    pub fn set(&self, address: usize) {
        if let Some(pointer) = self.0 {
            // SAFETY: The pointer is not null, and so points to the program's pointer.
            unsafe { pointer.write_unaligned(address) }
        }
    }

    pub fn set_automatic(&self) {
        self.set(sentinels::of(Form::C).automatic);
    }
}
