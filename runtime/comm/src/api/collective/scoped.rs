//! Collectives on slices that a scope borrows.

use tierlink_collectives::Operation::*;

use super::even::Even;
use crate::api::{Request, Scope};
use crate::element::Element;
use crate::engine::task::Operator;
use crate::error::{CallSite, Result};
use crate::memory::Span;
use crate::op::Op;

/// A request that hands its output buffer back.
type Started<'scope, T> = Result<Request<'scope, &'scope mut [T]>>;

impl<'scope> Scope<'scope, '_> {
    /// Starts [`Comm::barrier`](crate::Comm::barrier).
    ///
    /// # Errors
    /// A wrong argument at once; any other through the request or the [scope](crate::Comm::scope).
    #[track_caller]
    pub fn barrier(&self) -> Result<Request<'scope, ()>> {
        self.start(CallSite::here("start_barrier"), Even::barrier(self.comm), |_, _| Ok(()))
    }

    /// Starts [`Comm::broadcast`](crate::Comm::broadcast).
    ///
    /// # Errors
    /// A wrong argument at once; any other through the request or the [scope](crate::Comm::scope).
    #[track_caller]
    pub fn broadcast<T: Element>(&self, root: usize, buffer: &'scope mut [T]) -> Started<'scope, T> {
        let broadcast = Even::of::<T>(Broadcast).root(root);
        self.in_place(CallSite::here("start_broadcast"), broadcast, buffer)
    }

    /// Starts [`Comm::reduce`](crate::Comm::reduce).
    ///
    /// # Errors
    /// A wrong argument at once; any other through the request or the [scope](crate::Comm::scope).
    #[track_caller]
    pub fn reduce<T: Element>(
        &self,
        root: usize,
        buffer: &'scope mut [T],
        op: impl Op<T> + 'scope,
    ) -> Started<'scope, T> {
        let reduce = Even::of::<T>(Reduce).root(root).with(Operator::owned(op));
        self.in_place(CallSite::here("start_reduce"), reduce, buffer)
    }

    /// Starts [`Comm::reduce_into`](crate::Comm::reduce_into).
    ///
    /// # Errors
    /// A wrong argument at once; any other through the request or the [scope](crate::Comm::scope).
    #[track_caller]
    pub fn reduce_into<T: Element>(
        &self,
        root: usize,
        input: &'scope [T],
        output: &'scope mut [T],
        op: impl Op<T> + 'scope,
    ) -> Started<'scope, T> {
        let reduce = Even::of::<T>(Reduce).root(root).with(Operator::owned(op));
        self.apart(CallSite::here("start_reduce_into"), reduce, input, output)
    }

    /// Starts [`Comm::allreduce`](crate::Comm::allreduce).
    ///
    /// # Errors
    /// A wrong argument at once; any other through the request or the [scope](crate::Comm::scope).
    #[track_caller]
    pub fn allreduce<T: Element>(
        &self,
        buffer: &'scope mut [T],
        op: impl Op<T> + 'scope,
    ) -> Started<'scope, T> {
        let allreduce = Even::of::<T>(Allreduce).with(Operator::owned(op));
        self.in_place(CallSite::here("start_allreduce"), allreduce, buffer)
    }

    /// Starts [`Comm::allreduce_into`](crate::Comm::allreduce_into).
    ///
    /// # Errors
    /// A wrong argument at once; any other through the request or the [scope](crate::Comm::scope).
    #[track_caller]
    pub fn allreduce_into<T: Element>(
        &self,
        input: &'scope [T],
        output: &'scope mut [T],
        op: impl Op<T> + 'scope,
    ) -> Started<'scope, T> {
        let allreduce = Even::of::<T>(Allreduce).with(Operator::owned(op));
        self.apart(CallSite::here("start_allreduce_into"), allreduce, input, output)
    }

    /// Starts [`Comm::scan`](crate::Comm::scan).
    ///
    /// # Errors
    /// A wrong argument at once; any other through the request or the [scope](crate::Comm::scope).
    #[track_caller]
    pub fn scan<T: Element>(&self, buffer: &'scope mut [T], op: impl Op<T> + 'scope) -> Started<'scope, T> {
        let scan = Even::of::<T>(Scan).with(Operator::owned(op));
        self.in_place(CallSite::here("start_scan"), scan, buffer)
    }

    /// Starts [`Comm::scan_into`](crate::Comm::scan_into).
    ///
    /// # Errors
    /// A wrong argument at once; any other through the request or the [scope](crate::Comm::scope).
    #[track_caller]
    pub fn scan_into<T: Element>(
        &self,
        input: &'scope [T],
        output: &'scope mut [T],
        op: impl Op<T> + 'scope,
    ) -> Started<'scope, T> {
        let scan = Even::of::<T>(Scan).with(Operator::owned(op));
        self.apart(CallSite::here("start_scan_into"), scan, input, output)
    }

    /// Starts [`Comm::exclusive_scan`](crate::Comm::exclusive_scan).
    ///
    /// # Errors
    /// A wrong argument at once; any other through the request or the [scope](crate::Comm::scope).
    #[track_caller]
    pub fn exclusive_scan<T: Element>(
        &self,
        buffer: &'scope mut [T],
        op: impl Op<T> + 'scope,
    ) -> Started<'scope, T> {
        let exclusive_scan = Even::of::<T>(ExclusiveScan).with(Operator::owned(op));
        self.in_place(CallSite::here("start_exclusive_scan"), exclusive_scan, buffer)
    }

    /// Starts [`Comm::exclusive_scan_into`](crate::Comm::exclusive_scan_into).
    ///
    /// # Errors
    /// A wrong argument at once; any other through the request or the [scope](crate::Comm::scope).
    #[track_caller]
    pub fn exclusive_scan_into<T: Element>(
        &self,
        input: &'scope [T],
        output: &'scope mut [T],
        op: impl Op<T> + 'scope,
    ) -> Started<'scope, T> {
        let exclusive_scan = Even::of::<T>(ExclusiveScan).with(Operator::owned(op));
        self.apart(CallSite::here("start_exclusive_scan_into"), exclusive_scan, input, output)
    }

    /// Starts [`Comm::reduce_scatter_into`](crate::Comm::reduce_scatter_into).
    ///
    /// # Errors
    /// A wrong argument at once; any other through the request or the [scope](crate::Comm::scope).
    #[track_caller]
    pub fn reduce_scatter_into<T: Element>(
        &self,
        input: &'scope [T],
        output: &'scope mut [T],
        op: impl Op<T> + 'scope,
    ) -> Started<'scope, T> {
        let reduce_scatter = Even::of::<T>(ReduceScatter).with(Operator::owned(op));
        self.apart(CallSite::here("start_reduce_scatter_into"), reduce_scatter, input, output)
    }

    /// Starts [`Comm::gather_into`](crate::Comm::gather_into).
    ///
    /// # Errors
    /// A wrong argument at once; any other through the request or the [scope](crate::Comm::scope).
    #[track_caller]
    pub fn gather_into<T: Element>(
        &self,
        root: usize,
        input: &'scope [T],
        output: &'scope mut [T],
    ) -> Started<'scope, T> {
        let gather = Even::of::<T>(Gather).root(root);
        self.apart(CallSite::here("start_gather_into"), gather, input, output)
    }

    /// Starts [`Comm::scatter_into`](crate::Comm::scatter_into).
    ///
    /// # Errors
    /// A wrong argument at once; any other through the request or the [scope](crate::Comm::scope).
    #[track_caller]
    pub fn scatter_into<T: Element>(
        &self,
        root: usize,
        input: &'scope [T],
        output: &'scope mut [T],
    ) -> Started<'scope, T> {
        let scatter = Even::of::<T>(Scatter).root(root);
        self.apart(CallSite::here("start_scatter_into"), scatter, input, output)
    }

    /// Starts [`Comm::allgather_into`](crate::Comm::allgather_into).
    ///
    /// # Errors
    /// A wrong argument at once; any other through the request or the [scope](crate::Comm::scope).
    #[track_caller]
    pub fn allgather_into<T: Element>(
        &self,
        input: &'scope [T],
        output: &'scope mut [T],
    ) -> Started<'scope, T> {
        let allgather = Even::of::<T>(Allgather);
        self.apart(CallSite::here("start_allgather_into"), allgather, input, output)
    }

    /// Starts [`Comm::alltoall_into`](crate::Comm::alltoall_into).
    ///
    /// # Errors
    /// A wrong argument at once; any other through the request or the [scope](crate::Comm::scope).
    #[track_caller]
    pub fn alltoall_into<T: Element>(
        &self,
        input: &'scope [T],
        output: &'scope mut [T],
    ) -> Started<'scope, T> {
        let alltoall = Even::of::<T>(Alltoall);
        self.apart(CallSite::here("start_alltoall_into"), alltoall, input, output)
    }

    fn in_place<T: Element>(
        &self,
        call: CallSite,
        even: Even<'scope>,
        buffer: &'scope mut [T],
    ) -> Started<'scope, T> {
        self.start_on(call, buffer, |buffer| even.in_place(self.comm, buffer), |_, buffer, _| buffer)
    }

    fn apart<T: Element>(
        &self,
        call: CallSite,
        even: Even<'scope>,
        input: &'scope [T],
        output: &'scope mut [T],
    ) -> Started<'scope, T> {
        self.start_on(
            call,
            output,
            |output| even.apart(self.comm, Span::of(input), output),
            |_, output, _| output,
        )
    }
}
