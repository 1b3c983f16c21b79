//! Operators that the engine applies itself, chosen at run time.

use std::fmt;

use crate::element::{Element, ElementType, fingerprint};
use crate::engine::task::{KernelRef, Operator};
use crate::memory::{Span, SpanMut};
use crate::op::{Kernel, Op, Typed};

/// An operator on one type of element, with both erased.
pub struct Reducer {
    kernel: Box<dyn Kernel>,
    pub(super) element: ElementType,
    /// Of the operator's name.
    fingerprint: u32,
    is_commutative: bool,
}

impl Reducer {
    /// The operator `op` on elements `T`.
    pub fn new<T: Element>(op: impl Op<T> + 'static) -> Self {
        let (fingerprint, is_commutative) = (fingerprint(op.name().bytes()), op.is_commutative());
        Self {
            kernel: Box::new(Typed::new(op)),
            element: ElementType::of::<T>(),
            fingerprint,
            is_commutative,
        }
    }

    /// Gives the elements the name that ranks compare and errors show, where `T` only holds their bytes.
    #[must_use]
    pub fn with_element_name(self, name: &'static str) -> Self {
        Self { element: ElementType { fingerprint: fingerprint(name.bytes()), name, ..self.element }, ..self }
    }

    /// The bytes of one element.
    pub fn element_size(&self) -> usize {
        self.element.size
    }

    /// Sets each element of `right` to `left op right`. Neither need be aligned.
    ///
    /// # Panics
    /// If their lengths differ.
    #[inline]
    pub fn apply(&self, left: &[u8], right: &mut [u8]) {
        let right = SpanMut::of(right);
        self.kernel().apply(Span::of(left), right.read(), right);
    }

    #[inline(always)]
    pub(crate) fn kernel(&self) -> &dyn Kernel {
        &*self.kernel
    }

    #[inline(always)]
    pub(super) fn operator(&self) -> Operator<'_> {
        Operator {
            kernel: Some(KernelRef::Borrowed(self.kernel())),
            name: self.kernel.name(),
            fingerprint: self.fingerprint,
            commutative: self.is_commutative,
        }
    }
}

impl fmt::Debug for Reducer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} of {}", self.kernel.name(), self.element.name)
    }
}
