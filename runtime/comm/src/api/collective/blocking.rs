//! Blocking collectives on slices.

use tierlink_collectives::Operation::*;

use super::even::Even;
use crate::api::Comm;
use crate::element::Element;
use crate::engine::task::{Operator, Task};
use crate::error::{CallSite, Result};
use crate::memory::{Span, SpanMut};
use crate::op::{ExactSum, Op, Sum, Typed};

/// # Collectives
///
/// Every rank of the communicator calls a collective, in the same order and with the same root, length, type
/// and operator. The algorithm follows from the topology. A buffer that only the root uses may be empty on other
/// ranks. Every rank gets the same bits from a reduction, and so does every repeat of a run.
impl Comm {
    /// Returns once every rank has called it.
    #[track_caller]
    pub fn barrier(&self) -> Result<()> {
        self.collective(CallSite::here("barrier"), Even::barrier(self))
    }

    /// Copies the root's `buffer` into every other rank's.
    #[track_caller]
    #[inline]
    pub fn broadcast<T: Element>(&self, root: usize, buffer: &mut [T]) -> Result<()> {
        self.in_place(CallSite::here("broadcast"), Even::of::<T>(Broadcast).root(root), buffer)
    }

    /// Combines all ranks' buffers, element by element, into the root's. The others stay as they were.
    #[track_caller]
    #[inline]
    pub fn reduce<T: Element>(&self, root: usize, buffer: &mut [T], op: impl Op<T>) -> Result<()> {
        let op = Typed::new(op);
        self.in_place(
            CallSite::here("reduce"),
            Even::of::<T>(Reduce).root(root).with(Operator::borrowed(&op)),
            buffer,
        )
    }

    /// As [`reduce`](Self::reduce), into a separate `output` at the root.
    #[track_caller]
    #[inline]
    pub fn reduce_into<T: Element>(
        &self,
        root: usize,
        input: &[T],
        output: &mut [T],
        op: impl Op<T>,
    ) -> Result<()> {
        let op = Typed::new(op);
        let reduce = Even::of::<T>(Reduce).root(root).with(Operator::borrowed(&op));
        self.apart(CallSite::here("reduce_into"), reduce, input, output)
    }

    /// Combines all ranks' buffers, element by element, into every rank's.
    ///
    /// ```
    /// # tierlink::testing::World::sites(&[&[2], &[1, 1]]).run(|world| {
    /// let mut sums = vec![world.rank() as f64; 1024];
    /// world.allreduce(&mut sums, tierlink::Sum)?;
    /// assert_eq!(sums[0], 0.0 + 1.0 + 2.0 + 3.0);
    /// # Ok(()) });
    /// ```
    #[track_caller]
    #[inline]
    pub fn allreduce<T: Element>(&self, buffer: &mut [T], op: impl Op<T>) -> Result<()> {
        let op = Typed::new(op);
        self.in_place(
            CallSite::here("allreduce"),
            Even::of::<T>(Allreduce).with(Operator::borrowed(&op)),
            buffer,
        )
    }

    /// As [`allreduce`](Self::allreduce), into a separate `output`.
    #[track_caller]
    #[inline]
    pub fn allreduce_into<T: Element>(&self, input: &[T], output: &mut [T], op: impl Op<T>) -> Result<()> {
        let op = Typed::new(op);
        self.apart(
            CallSite::here("allreduce_into"),
            Even::of::<T>(Allreduce).with(Operator::borrowed(&op)),
            input,
            output,
        )
    }

    /// The sum of all ranks' terms, rounded once. Its bits do not depend on the rank count, the topology, the
    /// algorithm or how the terms are spread. For several sums at once, reduce a slice of [`ExactSum`].
    #[track_caller]
    pub fn allreduce_exact_sum(&self, terms: &[f64]) -> Result<f64> {
        let mut sum = [terms.iter().copied().collect::<ExactSum>()];
        self.allreduce(&mut sum, Sum)?;
        Ok(sum[0].value())
    }

    /// Leaves in each rank's buffer the combination of those of all ranks up to and including it.
    #[track_caller]
    pub fn scan<T: Element>(&self, buffer: &mut [T], op: impl Op<T>) -> Result<()> {
        let op = Typed::new(op);
        self.in_place(CallSite::here("scan"), Even::of::<T>(Scan).with(Operator::borrowed(&op)), buffer)
    }

    /// As [`scan`](Self::scan), into a separate `output`.
    #[track_caller]
    pub fn scan_into<T: Element>(&self, input: &[T], output: &mut [T], op: impl Op<T>) -> Result<()> {
        let op = Typed::new(op);
        self.apart(
            CallSite::here("scan_into"),
            Even::of::<T>(Scan).with(Operator::borrowed(&op)),
            input,
            output,
        )
    }

    /// Leaves in each rank's buffer the combination of those of all lower ranks. Rank 0's stays as it was.
    #[track_caller]
    pub fn exclusive_scan<T: Element>(&self, buffer: &mut [T], op: impl Op<T>) -> Result<()> {
        let op = Typed::new(op);
        self.in_place(
            CallSite::here("exclusive_scan"),
            Even::of::<T>(ExclusiveScan).with(Operator::borrowed(&op)),
            buffer,
        )
    }

    /// As [`exclusive_scan`](Self::exclusive_scan), into a separate `output`, which rank 0 leaves as it was.
    #[track_caller]
    pub fn exclusive_scan_into<T: Element>(
        &self,
        input: &[T],
        output: &mut [T],
        op: impl Op<T>,
    ) -> Result<()> {
        let op = Typed::new(op);
        let scan = Even::of::<T>(ExclusiveScan).with(Operator::borrowed(&op));
        self.apart(CallSite::here("exclusive_scan_into"), scan, input, output)
    }

    /// Combines all ranks' inputs, which have a block for each rank, and gives each rank its block of the result.
    #[track_caller]
    pub fn reduce_scatter_into<T: Element>(
        &self,
        input: &[T],
        output: &mut [T],
        op: impl Op<T>,
    ) -> Result<()> {
        let op = Typed::new(op);
        let reduce_scatter = Even::of::<T>(ReduceScatter).with(Operator::borrowed(&op));
        self.apart(CallSite::here("reduce_scatter_into"), reduce_scatter, input, output)
    }

    /// Returns all ranks' inputs, joined in rank order, at the root.
    #[track_caller]
    pub fn gather<T: Element>(&self, root: usize, input: &[T]) -> Result<Option<Vec<T>>> {
        let mut output = (self.rank() == root).then(|| bytemuck::zeroed_vec(input.len() * self.size()));
        let gather = Even::of::<T>(Gather).root(root);
        self.apart(CallSite::here("gather"), gather, input, output.as_deref_mut().unwrap_or_default())?;
        Ok(output)
    }

    /// As [`gather`](Self::gather), into the root's `output`.
    #[track_caller]
    pub fn gather_into<T: Element>(&self, root: usize, input: &[T], output: &mut [T]) -> Result<()> {
        self.apart(CallSite::here("gather_into"), Even::of::<T>(Gather).root(root), input, output)
    }

    /// Gives each rank its block of the root's `input`.
    #[track_caller]
    pub fn scatter_into<T: Element>(&self, root: usize, input: &[T], output: &mut [T]) -> Result<()> {
        self.apart(CallSite::here("scatter_into"), Even::of::<T>(Scatter).root(root), input, output)
    }

    /// Returns all ranks' inputs, joined in rank order.
    #[track_caller]
    pub fn allgather<T: Element>(&self, input: &[T]) -> Result<Vec<T>> {
        self.allgather_at(CallSite::here("allgather"), input)
    }

    /// As [`allgather`](Self::allgather), into `output`.
    #[track_caller]
    pub fn allgather_into<T: Element>(&self, input: &[T], output: &mut [T]) -> Result<()> {
        self.apart(CallSite::here("allgather_into"), Even::of::<T>(Allgather), input, output)
    }

    /// Sends block `i` of `input` to rank `i`, and puts what rank `i` sent in block `i` of `output`.
    #[track_caller]
    pub fn alltoall_into<T: Element>(&self, input: &[T], output: &mut [T]) -> Result<()> {
        self.apart(CallSite::here("alltoall_into"), Even::of::<T>(Alltoall), input, output)
    }

    pub(in crate::api) fn allgather_at<T: Element>(&self, call: CallSite, input: &[T]) -> Result<Vec<T>> {
        let mut output = bytemuck::zeroed_vec(input.len() * self.size());
        self.apart(call, Even::of::<T>(Allgather), input, &mut output)?;
        Ok(output)
    }

    #[inline(always)]
    fn in_place<'a, T: Element>(&self, call: CallSite, even: Even<'a>, buffer: &'a mut [T]) -> Result<()> {
        self.collective(call, even.in_place(self, SpanMut::of(buffer)))
    }

    #[inline(always)]
    fn apart<'a, T: Element>(
        &self,
        call: CallSite,
        even: Even<'a>,
        input: &'a [T],
        output: &'a mut [T],
    ) -> Result<()> {
        self.collective(call, even.apart(self, Span::of(input), SpanMut::of(output)))
    }

    #[inline(always)]
    fn collective(&self, call: CallSite, task: Result<Task<'_>>) -> Result<()> {
        self.perform(call, task, |_, _| Ok(()))
    }
}
