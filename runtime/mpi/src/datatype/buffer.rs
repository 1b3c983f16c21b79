//! So many elements of a datatype at an address.

#![allow(unsafe_code)]

use std::cell::UnsafeCell;
use std::ops::Range;
use std::sync::Arc;
use std::{ptr, slice};

use bytemuck::Pod;
use tierlink::untyped::{Layout, Memory};

use super::Datatype;
use crate::error::{Class, Error, Result};

/// Data between two scattered buffers passes through so many bytes, which stay in the first-level cache.
const COPY_BYTES: usize = 16 << 10;

/// Its *data* is the bytes of its elements in order, without the gaps.
#[derive(Debug, Clone)]
pub(crate) struct Buffer {
    address: *mut u8,
    count: usize,
    datatype: Datatype,
    /// From `address` to the lowest byte, where the layout begins.
    lowest: isize,
    layout: Layout,
    storage: Option<Arc<Storage>>,
}

// SAFETY: whoever makes a buffer promises that its memory is not used in conflicting ways, from any thread.
unsafe impl Send for Buffer {}
// SAFETY: as above.
unsafe impl Sync for Buffer {}

/// Memory that a buffer owns, aligned for every predefined type.
#[derive(Debug)]
struct Storage {
    _cells: Vec<UnsafeCell<u128>>,
}

// SAFETY: it is reached only through buffers.
unsafe impl Sync for Storage {}

impl Buffer {
    /// # Safety
    /// While this buffer or one made from it is in use, the elements stay valid to read, and to write if it is written.
    /// Nothing else writes them meanwhile, or reads those that are being written.
    #[inline(always)]
    pub unsafe fn new(address: *mut u8, count: usize, datatype: Datatype) -> Result<Self> {
        let (lowest, layout) = if datatype.is_contiguous() {
            (datatype.true_lb(), Layout::contiguous(datatype.size_of(count)?))
        } else {
            datatype.layout(count)?
        };
        Ok(Self { address, count, datatype, lowest, layout, storage: None })
    }

    pub fn empty() -> Self {
        let (address, layout) = (ptr::dangling_mut::<u128>().cast(), Layout::contiguous(0));
        Self { address, count: 0, datatype: Datatype::BYTE, lowest: 0, layout, storage: None }
    }

    /// Zeroed elements that it owns and its clones share. One must live while the engine uses its memory.
    pub fn scratch(count: usize, datatype: &Datatype) -> Result<Self> {
        let (lowest, layout) = datatype.layout(count)?;
        // The elements are aligned as they would be at address 0, and the last has room for its padding.
        let skipped = lowest.rem_euclid(size_of::<u128>().cast_signed());
        let words = (layout.extent() + skipped.cast_unsigned()).div_ceil(size_of::<u128>());
        let mut cells = Vec::<UnsafeCell<u128>>::new();
        cells.try_reserve_exact(words).map_err(|_| {
            Error::new(
                Class::NoMem,
                format_args!("there is no memory for {} bytes of scratch space", layout.extent()),
            )
        })?;
        cells.resize_with(words, UnsafeCell::default);
        let address =
            UnsafeCell::raw_get(cells.as_ptr()).cast::<u8>().wrapping_offset(skipped.wrapping_sub(lowest));
        let storage = Some(Arc::new(Storage { _cells: cells }));
        Ok(Self { address, count, datatype: datatype.clone(), lowest, layout, storage })
    }

    /// A [`scratch`](Self::scratch) buffer whose data is the bytes of `values`.
    pub fn from_vec<T: Pod>(values: Vec<T>, datatype: impl Into<Datatype>) -> Self {
        let (data, datatype) = (bytemuck::cast_slice::<T, u8>(&values), datatype.into());
        let buffer =
            Self::scratch(data.len() / datatype.size(), &datatype).expect("there is memory for a copy");
        buffer.unpack(data);
        buffer
    }

    /// The data.
    pub fn to_vec<T: Pod>(&self) -> Vec<T> {
        let mut values = vec![T::zeroed(); self.bytes() / size_of::<T>()];
        self.read_at(0, bytemuck::cast_slice_mut(&mut values));
        values
    }

    /// Some of its elements.
    ///
    /// # Panics
    /// If it does not have them.
    pub fn slice(&self, first: usize, count: usize) -> Self {
        assert!(first <= self.count && count <= self.count - first, "the elements are in the buffer");
        let address = self.address.wrapping_offset(first.cast_signed().wrapping_mul(self.datatype.extent()));
        // SAFETY: they are among the elements that this buffer was promised.
        let part = unsafe { Self::new(address, count, self.datatype.clone()) };
        Self { storage: self.storage.clone(), ..part.expect("a part fits if the whole does") }
    }

    #[inline(always)]
    pub fn address(&self) -> *mut u8 {
        self.address
    }

    #[inline(always)]
    pub fn count(&self) -> usize {
        self.count
    }

    #[inline(always)]
    pub fn datatype(&self) -> &Datatype {
        &self.datatype
    }

    /// The length of the data.
    #[inline(always)]
    pub fn bytes(&self) -> usize {
        self.layout.size()
    }

    /// The address of the lowest byte, which is never null if there are none.
    #[inline(always)]
    pub fn start(&self) -> *mut u8 {
        if self.bytes() == 0 {
            ptr::dangling_mut::<u128>().cast()
        } else {
            self.address.wrapping_offset(self.lowest)
        }
    }

    /// Where the data begins, if it is one run.
    #[inline(always)]
    pub fn contiguous(&self) -> Option<*mut u8> {
        self.layout.is_contiguous().then(|| self.start())
    }

    #[inline(always)]
    pub fn memory(&self) -> Memory {
        match self.contiguous() {
            // SAFETY: the promise made to `new`.
            Some(start) => unsafe { Memory::contiguous(start, self.bytes()) },
            // SAFETY: as above.
            None => unsafe { Memory::scattered([(self.start(), self.layout.clone())]) },
        }
    }

    /// Visits each run that holds some of `len` bytes of the data from `position`: its address, how many of those bytes
    /// came before it, and its length.
    #[inline]
    fn for_each_run(&self, position: usize, len: usize, mut visit: impl FnMut(*mut u8, usize, usize)) {
        assert!(position <= self.bytes() && len <= self.bytes() - position, "the bytes are in the buffer");
        let (start, mut done) = (self.start(), 0);
        self.layout.runs(position..position + len, |run| {
            visit(start.wrapping_add(run.start), done, run.len());
            done += run.len();
        });
    }

    /// Fills `bytes` with the data from `position` on.
    pub fn read_at(&self, position: usize, bytes: &mut [u8]) {
        let to = bytes.as_mut_ptr();
        // SAFETY: the runs are valid by the promise made to `new`, and together as long as `bytes`.
        self.for_each_run(position, bytes.len(), |run, done, len| unsafe { copy(run, to.add(done), len) });
    }

    /// Replaces the data from `position` on.
    pub fn write_at(&self, position: usize, bytes: &[u8]) {
        // SAFETY: as in `read_at`.
        self.for_each_run(position, bytes.len(), |run, done, len| unsafe {
            copy(bytes.as_ptr().add(done), run, len)
        });
    }

    /// A range of the data: in place if the buffer is contiguous, and else copied to `staging`.
    pub fn view<'a>(&'a self, range: Range<usize>, staging: &'a mut Vec<u8>) -> &'a [u8] {
        let Some(start) = self.contiguous() else {
            staging.resize(range.len(), 0);
            self.read_at(range.start, staging);
            return staging;
        };
        // SAFETY: the promise made to `new`.
        unsafe { &slice::from_raw_parts(start, self.bytes())[range] }
    }

    /// As [`view`](Self::view), for `fill` to write the start of the range. It returns how many bytes it has written.
    pub fn fill(
        &self,
        range: Range<usize>,
        staging: &mut Vec<u8>,
        fill: impl FnOnce(&mut [u8]) -> Result<usize>,
    ) -> Result<usize> {
        let Some(start) = self.contiguous() else {
            staging.resize(range.len(), 0);
            return fill(staging).inspect(|&filled| self.write_at(range.start, &staging[..filled]));
        };
        // SAFETY: the promise made to `new`.
        fill(unsafe { &mut slice::from_raw_parts_mut(start, self.bytes())[range] })
    }

    /// Appends a range of the data.
    pub fn append_to(&self, bytes: &mut Vec<u8>, range: Range<usize>) {
        bytes.reserve(range.len());
        let end = bytes.spare_capacity_mut().as_mut_ptr().cast::<u8>();
        // SAFETY: as in `read_at`.
        self.for_each_run(range.start, range.len(), |run, done, len| unsafe {
            copy(run, end.add(done), len)
        });
        // SAFETY: so many more bytes have been written.
        unsafe { bytes.set_len(bytes.len() + range.len()) }
    }

    pub fn pack(&self) -> Vec<u8> {
        let mut bytes = Vec::new();
        self.append_to(&mut bytes, 0..self.bytes());
        bytes
    }

    /// Stores the data at the start of `bytes`.
    pub fn pack_into(&self, bytes: &mut [u8]) {
        self.read_at(0, &mut bytes[..self.bytes()]);
    }

    /// Replaces the start of the data.
    pub fn unpack(&self, bytes: &[u8]) {
        self.write_at(0, bytes);
    }

    /// Replaces the start of another buffer's data, as a message would.
    pub fn copy_to(&self, other: &Self) -> Result<()> {
        let bytes = self.bytes();
        if bytes > other.bytes() {
            let cause = format_args!("{bytes} bytes do not fit in a buffer of {}", other.bytes());
            return Err(Error::new(Class::Truncate, cause));
        }
        match (self.contiguous(), other.contiguous()) {
            (Some(from), _) => {
                // SAFETY: both have so many bytes, which are valid by the promises made to `new`.
                other.for_each_run(0, bytes, |run, done, len| unsafe { copy(from.add(done), run, len) })
            }
            (_, Some(to)) => {
                // SAFETY: as above.
                self.for_each_run(0, bytes, |run, done, len| unsafe { copy(run, to.add(done), len) })
            }
            (None, None) => {
                let mut piece = vec![0; bytes.min(COPY_BYTES)];
                for position in (0..bytes).step_by(COPY_BYTES) {
                    let piece = &mut piece[..COPY_BYTES.min(bytes - position)];
                    self.read_at(position, piece);
                    other.write_at(position, piece);
                }
            }
        }
        Ok(())
    }
}

/// [`ptr::copy`], without a call for the single numbers that most short runs are.
#[inline(always)]
unsafe fn copy(from: *const u8, to: *mut u8, len: usize) {
    // SAFETY: the caller's promise, as for `ptr::copy`.
    unsafe {
        match len {
            4 => to.cast::<u32>().write_unaligned(from.cast::<u32>().read_unaligned()),
            8 => to.cast::<u64>().write_unaligned(from.cast::<u64>().read_unaligned()),
            16 => to.cast::<u128>().write_unaligned(from.cast::<u128>().read_unaligned()),
            _ => ptr::copy(from, to, len),
        }
    }
}
