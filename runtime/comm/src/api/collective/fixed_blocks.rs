//! The eleven operations on blocks of one length, and the buffers that each needs on each rank.

use std::marker::PhantomData;

use tierlink_collectives::Operation::{self, *};

use crate::api::Comm;
use crate::api::values::zeroed;
use crate::element::{Element, ElementType};
use crate::engine::task::{Blocks, Collective, Operator, Options};
use crate::error::{Error, Result};
use crate::memory::{Span, SpanMut};
use crate::op::{Op, Typed};

/// A collective call on elements `T`, but for its buffers.
pub(in crate::api) struct FixedCall<T, O = ()> {
    pub(super) shape: Shape<T>,
    pub(super) operator: O,
}

#[inline(always)]
pub(in crate::api) fn barrier() -> FixedCall<u8> {
    describe(Barrier, 0, ())
}

#[inline(always)]
pub(in crate::api) fn broadcast<T>(root: usize) -> FixedCall<T> {
    describe(Broadcast, root, ())
}

#[inline(always)]
pub(super) fn gather<T>(root: usize) -> FixedCall<T> {
    describe(Gather, root, ())
}

#[inline(always)]
pub(super) fn scatter<T>(root: usize) -> FixedCall<T> {
    describe(Scatter, root, ())
}

#[inline(always)]
pub(in crate::api) fn allgather<T>() -> FixedCall<T> {
    describe(Allgather, 0, ())
}

#[inline(always)]
pub(in crate::api) fn alltoall<T>() -> FixedCall<T> {
    describe(Alltoall, 0, ())
}

#[inline(always)]
pub(super) fn reduce<T: Element, O: Op<T>>(root: usize, op: O) -> FixedCall<T, Typed<T, O>> {
    describe(Reduce, root, Typed::new(op))
}

#[inline(always)]
pub(super) fn allreduce<T: Element, O: Op<T>>(op: O) -> FixedCall<T, Typed<T, O>> {
    describe(Allreduce, 0, Typed::new(op))
}

#[inline(always)]
pub(super) fn scan<T: Element, O: Op<T>>(op: O) -> FixedCall<T, Typed<T, O>> {
    describe(Scan, 0, Typed::new(op))
}

#[inline(always)]
pub(super) fn exclusive_scan<T: Element, O: Op<T>>(op: O) -> FixedCall<T, Typed<T, O>> {
    describe(ExclusiveScan, 0, Typed::new(op))
}

#[inline(always)]
pub(super) fn reduce_scatter<T: Element, O: Op<T>>(op: O) -> FixedCall<T, Typed<T, O>> {
    describe(ReduceScatter, 0, Typed::new(op))
}

#[inline(always)]
fn describe<T, O>(operation: Operation, root: usize, operator: O) -> FixedCall<T, O> {
    FixedCall { shape: Shape { operation, root, element: PhantomData }, operator }
}

/// The operator of a description, which is `()` for an operation that has none.
pub(in crate::api) trait OptionalOperator {
    /// For a blocking call, which so allocates nothing.
    fn borrowed(&self) -> Option<Operator<'_>>;

    fn owned<'a>(self) -> Option<Operator<'a>>
    where
        Self: 'a;
}

impl OptionalOperator for () {
    #[inline(always)]
    fn borrowed(&self) -> Option<Operator<'_>> {
        None
    }

    fn owned<'a>(self) -> Option<Operator<'a>>
    where
        Self: 'a,
    {
        None
    }
}

impl<T: Element, O: Op<T>> OptionalOperator for Typed<T, O> {
    #[inline(always)]
    fn borrowed(&self) -> Option<Operator<'_>> {
        Some(Operator::borrowed(self))
    }

    fn owned<'a>(self) -> Option<Operator<'a>>
    where
        Self: 'a,
    {
        Some(Operator::owned::<T, O>(self.op))
    }
}

/// All that decides which buffers a call needs.
#[derive(Clone, Copy)]
pub(super) struct Shape<T> {
    operation: Operation,
    root: usize,
    element: PhantomData<T>,
}

impl<T: Element> Shape<T> {
    /// How many blocks this rank's input holds; `None` if only the root has one.
    #[inline(always)]
    fn input_blocks(self, comm: &Comm) -> Option<usize> {
        match self.operation {
            Scatter if comm.rank() != self.root => None,
            operation => Some(if operation.has_input_per_rank() { comm.size() } else { 1 }),
        }
    }

    /// The same for its output.
    #[inline(always)]
    fn output_blocks(self, comm: &Comm) -> Option<usize> {
        match self.operation {
            Reduce | Gather if comm.rank() != self.root => None,
            operation => Some(if operation.has_output_per_rank() { comm.size() } else { 1 }),
        }
    }

    /// An output that fits `input`, on a rank whose input tells the length of a block.
    pub fn new_output(self, comm: &Comm, input: &[T]) -> Result<Vec<T>> {
        let block_len = input.len() / self.input_blocks(comm).unwrap_or(1);
        zeroed(block_len.saturating_mul(self.output_blocks(comm).unwrap_or(0)))
    }

    /// The task, after checking the buffers. With no `input`, it works in place.
    #[inline(always)]
    pub fn task<'a>(
        self,
        comm: &Comm,
        operator: Option<Operator<'a>>,
        input: Option<&'a [T]>,
        output: SpanMut<'a>,
    ) -> Result<Collective<'a>> {
        let Self { operation, root, .. } = self;
        let blocks = match input.map(Span::of) {
            None => {
                let in_place = operation.reduces() && self.output_blocks(comm).is_some();
                Blocks::Even { block_bytes: output.len(), input: output.read(), output, in_place }
            }
            Some(input) => {
                let block_bytes = self.block_bytes(comm, input.len(), output.len())?;
                Blocks::Even { block_bytes, input, output, in_place: false }
            }
        };
        comm.member(root)?;
        Ok(Collective {
            operation,
            root,
            element: ElementType::of::<T>(),
            operator,
            blocks,
            algorithm: comm.algorithm,
            options: Options::default(),
        })
    }

    #[inline(always)]
    fn block_bytes(self, comm: &Comm, input_bytes: usize, output_bytes: usize) -> Result<usize> {
        let (input_blocks, output_blocks) = (self.input_blocks(comm), self.output_blocks(comm));
        let block_bytes = match (input_blocks, output_blocks) {
            (Some(1), _) => input_bytes,
            (_, Some(1)) => output_bytes,
            _ => input_bytes / comm.size() / size_of::<T>().max(1) * size_of::<T>(),
        };
        Self::check("input", input_bytes, input_blocks, block_bytes)?;
        Self::check("output", output_bytes, output_blocks, block_bytes)?;
        Ok(block_bytes)
    }

    #[inline(always)]
    fn check(buffer: &str, bytes: usize, blocks: Option<usize>, block_bytes: usize) -> Result<()> {
        let Some(blocks) = blocks.filter(|blocks| blocks.checked_mul(block_bytes) != Some(bytes)) else {
            return Ok(());
        };
        let (has, each) = (bytes / size_of::<T>(), block_bytes / size_of::<T>());
        let needs = if blocks == 1 { each.to_string() } else { format!("{each} for each of {blocks} ranks") };
        Err(Error::invalid(format!("the {buffer} has {has} elements, but must have {needs}")))
    }
}
