//! Views of the buffers that the engine reads and writes.
//!
//! A collective in place reads and writes the same memory through several steps at once, which Rust's
//! references cannot express. These views behave like `&[Cell<u8>]`: they are copied freely, and data moves
//! through them by value. They carry the lifetime of the borrow that they came from. The engine holds `'static`
//! ones, which only [`raw`](crate::raw), [`untyped`](crate::untyped) and a collective's store make.
//!
//! Only the holder of the engine's lock uses a view, and it lets go of a slice from [`Span::bytes`] before it
//! writes to the same bytes. The exception is a window, whose ranks use its memory at once and order that themselves.

#![allow(unsafe_code)]

use std::marker::PhantomData;
use std::ops::Range;

use crate::element::Element;

/// Bytes to read.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Span<'a> {
    start: *const u8,
    len: usize,
    borrow: PhantomData<&'a [u8]>,
}

/// Bytes to read and write.
#[derive(Debug, Clone, Copy, Default)]
pub(crate) struct SpanMut<'a>(Span<'a>);

// SAFETY: the bytes are plain data, and the engine's lock orders all access to them.
unsafe impl Send for Span<'_> {}
// SAFETY: a reference to a view allows no more than a copy of it does.
unsafe impl Sync for Span<'_> {}

impl Default for Span<'_> {
    #[inline]
    fn default() -> Self {
        Self::of::<u8>(&[])
    }
}

impl<'a> Span<'a> {
    #[inline]
    pub fn of<T: Element>(items: &'a [T]) -> Self {
        Self { start: items.as_ptr().cast(), len: size_of_val(items), borrow: PhantomData }
    }

    #[inline]
    pub fn len(self) -> usize {
        self.len
    }

    #[inline]
    pub fn start(self) -> *const u8 {
        self.start
    }

    #[inline]
    pub fn slice(self, range: Range<usize>) -> Self {
        assert!(range.start <= range.end && range.end <= self.len, "a range outside its buffer");
        Self { start: self.start.wrapping_add(range.start), len: range.len(), borrow: PhantomData }
    }

    #[inline]
    pub fn bytes(&self) -> &[u8] {
        // SAFETY: the view lies inside a live borrow of plain data, which nothing writes meanwhile.
        unsafe { std::slice::from_raw_parts(self.start, self.len) }
    }
}

impl<'a> SpanMut<'a> {
    #[inline]
    pub fn of<T: Element>(items: &'a mut [T]) -> Self {
        Self(Span {
            len: size_of_val(items),
            start: items.as_mut_ptr().cast_const().cast(),
            borrow: PhantomData,
        })
    }

    /// # Safety
    /// For `'a`, the bytes that the view is used to read or write are valid for that, and reached only through views.
    #[inline(always)]
    pub unsafe fn from_raw(start: *mut u8, len: usize) -> Self {
        // C passes a null pointer for no bytes, and a slice may not have one.
        let start = if len == 0 { std::ptr::dangling() } else { start.cast_const() };
        Self(Span { start, len, borrow: PhantomData })
    }

    #[inline]
    pub fn len(self) -> usize {
        self.0.len
    }

    #[inline]
    pub fn start(self) -> *mut u8 {
        self.0.start.cast_mut()
    }

    #[inline]
    pub fn read(self) -> Span<'a> {
        self.0
    }

    #[inline]
    pub fn slice(self, range: Range<usize>) -> Self {
        Self(self.0.slice(range))
    }

    #[inline]
    pub fn bytes(&self) -> &[u8] {
        self.0.bytes()
    }

    /// Copies `from`, which may overlap this view, to its start.
    #[inline]
    pub fn write(self, from: Span<'_>) {
        assert!(from.len <= self.len(), "a copy longer than its buffer");
        if from.start != self.0.start {
            // SAFETY: both views are live and long enough, and this one came from a mutable borrow.
            unsafe { std::ptr::copy(from.start, self.start(), from.len) }
        }
    }

    /// Lends the bytes to a system call that fills them.
    #[inline]
    pub fn fill<R>(self, fill: impl FnOnce(&mut [u8]) -> R) -> R {
        // SAFETY: the view came from a live mutable borrow, and no other view is used while `fill` runs.
        fill(unsafe { std::slice::from_raw_parts_mut(self.start(), self.len()) })
    }

    /// # Safety
    /// The bytes stay alive, and are reached only through views, for as long as the result or a copy of it is used.
    #[inline]
    pub unsafe fn extend_lifetime(self) -> SpanMut<'static> {
        SpanMut(Span { start: self.0.start, len: self.0.len, borrow: PhantomData })
    }

    /// Notes that this is a view of `count` elements, so that they can be given back.
    #[inline]
    pub fn raw_slice(self, count: usize) -> RawSlice {
        RawSlice { start: self.start(), count }
    }
}

/// Where the elements behind a [`SpanMut`] are, whatever their type.
#[derive(Debug, Default)]
pub(crate) struct RawSlice {
    start: *mut u8,
    count: usize,
}

// SAFETY: it stands for a mutable borrow of plain data.
unsafe impl Send for RawSlice {}

impl RawSlice {
    /// # Safety
    /// The view was `SpanMut::of` a `&'a mut [T]` of that length, and no copy of it is used again.
    pub unsafe fn reclaim<'a, T: Element>(self) -> &'a mut [T] {
        // SAFETY: the caller's promise.
        unsafe { std::slice::from_raw_parts_mut(self.start.cast(), self.count) }
    }
}
