//! The buffers that the engine reads and writes: borrowed or owned, in one piece or in many.

mod blocks;
mod layout;
mod payload;
mod span;

use std::any::Any;

pub use self::blocks::Blocks;
pub(crate) use self::layout::BufferList;
pub use self::layout::Layout;
pub(crate) use self::payload::{Block, Payload, Runs};
pub(crate) use self::span::{RawSlice, Span, SpanMut};
use crate::element::Element;

/// A value that the engine keeps for a request. Only the request's caller knows its type.
pub(crate) type Owned = Box<dyn Any + Send>;

/// A `Vec` of some element type, which the engine owns and fills.
pub(crate) trait Vector: Any + Send {
    fn span(&mut self) -> SpanMut<'_>;
}

impl<T: Element> Vector for Vec<T> {
    fn span(&mut self) -> SpanMut<'_> {
        SpanMut::of(self)
    }
}

/// Makes a vector of as many elements as fit in so many bytes, or `None` when memory is short.
pub(crate) type Allocate = fn(usize) -> Option<Box<dyn Vector>>;

/// The [`Allocate`] for a `Vec<T>`.
pub(crate) fn allocate<T: Element>(bytes: usize) -> Option<Box<dyn Vector>> {
    let vector = bytemuck::try_zeroed_vec::<T>(bytes.checked_div(size_of::<T>()).unwrap_or(0)).ok()?;
    Some(Box::new(vector))
}
