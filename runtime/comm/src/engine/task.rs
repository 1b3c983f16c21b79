//! What a caller asks of the engine, and what it gets back. Ranks here are world ranks, except for roots.
//!
//! A *task* is a [`Send`], a [`Receive`], a [`MatchedReceive`] or a [`Collective`], with the buffers that it borrows
//! for `'a`. The engine takes only `'static` ones; [`raw`](crate::raw) lends it the others.

use std::sync::Arc;

use bytes::Bytes;
use tierlink_collectives::Operation;

use crate::element::{Element, ElementType, fingerprint};
use crate::error::Result;
use crate::memory::{Allocate, Block, BufferList, Owned, Payload, Span, SpanMut, Vector};
use crate::op::{Kernel, Op, Typed};

pub(crate) struct Send<'a> {
    pub peer: usize,
    pub tag: u32,
    pub element: ElementType,
    pub payload: Payload<'a>,
    /// Finish only once a receive has matched.
    pub synchronous: bool,
}

/// Which messages a receive or probe accepts; `None` is any.
#[derive(Debug, Clone, Copy)]
pub struct Filter {
    /// The sender's world rank.
    pub source: Option<usize>,
    /// The message's tag.
    pub tag: Option<u32>,
}

pub(crate) struct Receive<'a> {
    pub filter: Filter,
    pub element: ElementType,
    pub sink: Sink<'a>,
}

/// The receive of a message that a matched probe has set aside.
pub(crate) struct MatchedReceive<'a> {
    pub message: MessageId,
    pub element: ElementType,
    pub sink: Sink<'a>,
}

/// Names an unexpected message, such as one that a matched probe has set aside.
#[derive(Debug, Clone, Copy)]
pub(crate) struct MessageId {
    pub(super) source: usize,
    /// Its number among the messages from that source.
    pub(super) number: u64,
    /// Its place among the unexpected messages.
    pub(super) index: usize,
}

/// Where a message's data goes.
pub(crate) enum Sink<'a> {
    Buffer(SpanMut<'a>),
    Scattered(Box<BufferList<SpanMut<'a>>>),
    /// A new vector, made when the length is known.
    Allocate(Allocate),
    Reduce(Reduction<'a>),
}

impl Sink<'_> {
    /// How many bytes it has room for, unless it takes any number.
    #[inline(always)]
    pub fn capacity(&self) -> Option<usize> {
        match self {
            Self::Buffer(into) | Self::Reduce(Reduction { into, .. }) => Some(into.len()),
            Self::Scattered(list) => Some(list.len()),
            Self::Allocate(_) => None,
        }
    }
}

/// Combines a message with `local` as it arrives.
#[derive(Clone, Copy)]
pub(crate) struct Reduction<'a> {
    pub kernel: &'a dyn Kernel,
    pub local: Span<'a>,
    pub into: SpanMut<'a>,
    /// Whether `local` is the left operand.
    pub local_first: bool,
}

pub(crate) struct Collective<'a> {
    pub operation: Operation,
    pub root: usize,
    pub element: ElementType,
    pub operator: Option<Operator<'a>>,
    pub blocks: Blocks<'a>,
    /// The algorithm that the program insists on.
    pub algorithm: Option<&'static str>,
    pub options: Options,
}

/// What is unusual about a collective. The safe API asks for none of it.
#[derive(Debug, Clone, Copy, Default)]
pub(crate) struct Options {
    /// Its place in the communicator's order, if that is not the next.
    pub turn: Option<Turn>,
    /// A mismatch among ranks that run the same plan fails this request alone, and not the engine.
    pub contains_mismatch: bool,
    /// How many of its [sequential steps](super::collective::SequentialStep) have run already, without a request.
    pub steps_done: usize,
}

/// A reserved place in the order of a communicator's collectives. One collective must take it.
#[derive(Debug, Clone, Copy)]
pub struct Turn(pub(super) u32);

impl<'a> Collective<'a> {
    /// Takes over the duty to drop the operator, if that has a destructor. The caller holds what this returns until
    /// the engine has let go of its share.
    #[inline(always)]
    pub fn share_operator(&mut self) -> Option<Arc<dyn Kernel + 'a>> {
        let kernel = &mut self.operator.as_mut()?.kernel;
        let Some(KernelRef::Owned(operator)) = kernel else { return None };
        let operator = operator.clone();
        *kernel = Some(KernelRef::Shared(operator.clone()));
        Some(operator)
    }
}

/// A collective's input and output.
pub(crate) enum Blocks<'a> {
    /// All blocks have one length, which every rank knows. In place, input and output are the same memory.
    Even { block_bytes: usize, input: Span<'a>, output: SpanMut<'a>, in_place: bool },
    /// An allgather's blocks, which lie anywhere and have lengths that every rank knows. Each is cut as if it had
    /// `block_bytes`, the length of the longest.
    Uneven { block_bytes: usize, input: Span<'a>, output: Vec<SpanMut<'a>> },
    /// One block that is both input and output. The engine takes the vector, and returns it in the outcome.
    Owned { block_bytes: usize, vector: Option<Box<dyn Vector>> },
    /// Each block has a length of its own. The output goes to `then`, or else into the outcome as a `Vec<Bytes>`.
    Varied { input: Vec<Block<'a>>, output: Vec<Block<'a>>, then: Option<NextStage<'a>> },
}

impl Blocks<'_> {
    /// The length of each block, if they have one length.
    #[inline(always)]
    pub fn block_bytes(&self) -> Option<usize> {
        match *self {
            Self::Even { block_bytes, .. }
            | Self::Uneven { block_bytes, .. }
            | Self::Owned { block_bytes, .. } => Some(block_bytes),
            Self::Varied { .. } => None,
        }
    }
}

/// Plans the rest of a request from the blocks that it has brought so far, such as the data once its size is known.
/// All stages share one place in the communicator's order. This runs under the engine's lock.
pub(crate) type NextStage<'a> = Box<dyn FnOnce(Vec<Bytes>) -> Result<Stage> + std::marker::Send + 'a>;

pub(crate) enum Stage {
    Then(Collective<'static>),
    Done(Owned),
}

pub(crate) struct Operator<'a> {
    /// The engine takes it. With none, the caller applies the operator.
    pub kernel: Option<KernelRef<'a>>,
    pub name: &'static str,
    pub fingerprint: u32,
    pub commutative: bool,
}

pub(crate) enum KernelRef<'a> {
    /// From the frame of a blocking call, which so allocates nothing.
    Borrowed(&'a dyn Kernel),
    /// Dropping this runs none of the program's code: the operator has no destructor, or a scope holds it too.
    Shared(Arc<dyn Kernel + 'a>),
    /// The only hold on an operator that has a destructor.
    Owned(Arc<dyn Kernel + 'a>),
}

impl<'a> Operator<'a> {
    #[inline]
    pub fn borrowed<T: Element, O: Op<T>>(typed: &'a Typed<T, O>) -> Self {
        Self::new(typed.name(), typed.op.is_commutative(), KernelRef::Borrowed(typed))
    }

    pub fn owned<T: Element, O: Op<T> + 'a>(op: O) -> Self {
        let hold = if std::mem::needs_drop::<O>() { KernelRef::Owned } else { KernelRef::Shared };
        Self::new(op.name(), op.is_commutative(), hold(Arc::new(Typed::new(op))))
    }

    pub fn of_caller(commutative: bool) -> Self {
        let name = if commutative { "a commutative user operator" } else { "a user operator" };
        Self { kernel: None, name, fingerprint: fingerprint(name.bytes()), commutative }
    }

    #[inline]
    fn new(name: &'static str, commutative: bool, kernel: KernelRef<'a>) -> Self {
        Self { kernel: Some(kernel), name, fingerprint: fingerprint(name.bytes()), commutative }
    }
}

impl<'a> KernelRef<'a> {
    /// Lets go of the operator, or returns it if that would run its destructor.
    #[inline(always)]
    pub fn release(self) -> Option<Arc<dyn Kernel + 'a>> {
        match self {
            Self::Borrowed(_) | Self::Shared(_) => None,
            Self::Owned(kernel) => Some(kernel),
        }
    }

    #[inline(always)]
    pub fn get(&self) -> &(dyn Kernel + 'a) {
        match self {
            Self::Borrowed(kernel) => *kernel,
            Self::Shared(kernel) | Self::Owned(kernel) => &**kernel,
        }
    }
}

/// What a finished task leaves.
#[derive(Default)]
pub struct Outcome {
    /// The world rank that sent a received message.
    pub source: usize,
    /// That message's tag.
    pub tag: u32,
    /// That message's length.
    pub bytes: usize,
    /// What the engine made for the task, or else what it was given to keep.
    pub owned: Option<Owned>,
}

/// The answer to an attempt to cancel a request.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Cancellation {
    /// The request fails as cancelled, and no message has been taken or will be.
    Done,
    /// The receiver decides. The send either fails as cancelled, or goes on as usual.
    Asked,
    /// The request goes on as usual.
    TooLate,
}
