//! Collectives on blocks whose lengths differ from rank to rank.

use tierlink_collectives::Operation::*;

use super::uneven::{Uneven, at_root, from_each, from_root, vector};
use crate::api::{Comm, Request, Scope};
use crate::element::Element;
use crate::error::{CallSite, Result};

/// # Collectives with variable counts
///
/// The lengths travel with the data, so no rank needs to know another's.
///
/// ```
/// # tierlink::testing::World::flat(3).run(|world| {
/// let blocks = world.allgather_varied(&vec![7u8; world.rank()])?;
/// assert_eq!(blocks, [vec![], vec![7], vec![7, 7]]);
/// # Ok(()) });
/// ```
impl Comm {
    /// Returns each rank's block, in rank order, at the root.
    ///
    /// # Errors
    /// Those of [any collective](Comm#errors).
    #[doc(alias = "MPI_Gatherv")]
    #[track_caller]
    pub fn gather_varied<T: Element>(&self, root: usize, block: &[T]) -> Result<Option<Vec<Vec<T>>>> {
        let task = Uneven::slices([block]).task(self, Gather, root);
        self.perform(CallSite::here("gather_varied"), task, at_root(vector))
    }

    /// Returns this rank's one of the root's blocks. The other ranks need pass none.
    ///
    /// # Errors
    /// If the root has not one block for each rank; and those of [any collective](Comm#errors).
    #[doc(alias = "MPI_Scatterv")]
    #[track_caller]
    pub fn scatter_varied<T: Element>(&self, root: usize, blocks: &[impl AsRef<[T]>]) -> Result<Vec<T>> {
        let task = Uneven::slices(blocks.iter().map(AsRef::as_ref)).task(self, Scatter, root);
        self.perform(CallSite::here("scatter_varied"), task, from_root(root, vector))
    }

    /// Returns each rank's block, in rank order.
    ///
    /// # Errors
    /// Those of [any collective](Comm#errors).
    #[doc(alias = "MPI_Allgatherv")]
    #[track_caller]
    pub fn allgather_varied<T: Element>(&self, block: &[T]) -> Result<Vec<Vec<T>>> {
        let task = Uneven::slices([block]).task(self, Allgather, 0);
        self.perform(CallSite::here("allgather_varied"), task, from_each(vector))
    }

    /// Sends block `i` to rank `i`, and returns what each rank sent to this one.
    ///
    /// # Errors
    /// If there is not one block for each rank; and those of [any collective](Comm#errors).
    #[doc(alias = "MPI_Alltoallv")]
    #[track_caller]
    pub fn alltoall_varied<T: Element>(&self, blocks: &[impl AsRef<[T]>]) -> Result<Vec<Vec<T>>> {
        let task = Uneven::slices(blocks.iter().map(AsRef::as_ref)).task(self, Alltoall, 0);
        self.perform(CallSite::here("alltoall_varied"), task, from_each(vector))
    }

    /// Starts [`gather_varied`](Self::gather_varied).
    ///
    /// # Errors
    /// The request gives those of the blocking call.
    ///
    /// # Cancel safety
    /// The collective goes on if the request is dropped.
    #[must_use = "await the request or wait for it; to let it go on unwatched, drop it"]
    #[track_caller]
    pub fn gather_varied_async<T: Element>(
        &self,
        root: usize,
        block: Vec<T>,
    ) -> Request<'static, Option<Vec<Vec<T>>>> {
        let task = Uneven::vectors([block]).task(self, Gather, root);
        self.launch(CallSite::here("gather_varied_async"), task, at_root(vector))
    }

    /// Starts [`scatter_varied`](Self::scatter_varied).
    ///
    /// # Errors
    /// The request gives those of the blocking call.
    ///
    /// # Cancel safety
    /// The collective goes on if the request is dropped.
    #[must_use = "await the request or wait for it; to let it go on unwatched, drop it"]
    #[track_caller]
    pub fn scatter_varied_async<T: Element>(
        &self,
        root: usize,
        blocks: Vec<Vec<T>>,
    ) -> Request<'static, Vec<T>> {
        let task = Uneven::vectors(blocks).task(self, Scatter, root);
        self.launch(CallSite::here("scatter_varied_async"), task, from_root(root, vector))
    }

    /// Starts [`allgather_varied`](Self::allgather_varied).
    ///
    /// # Errors
    /// The request gives those of the blocking call.
    ///
    /// # Cancel safety
    /// The collective goes on if the request is dropped.
    #[must_use = "await the request or wait for it; to let it go on unwatched, drop it"]
    #[track_caller]
    pub fn allgather_varied_async<T: Element>(&self, block: Vec<T>) -> Request<'static, Vec<Vec<T>>> {
        let task = Uneven::vectors([block]).task(self, Allgather, 0);
        self.launch(CallSite::here("allgather_varied_async"), task, from_each(vector))
    }

    /// Starts [`alltoall_varied`](Self::alltoall_varied).
    ///
    /// # Errors
    /// The request gives those of the blocking call.
    ///
    /// # Cancel safety
    /// The collective goes on if the request is dropped.
    #[must_use = "await the request or wait for it; to let it go on unwatched, drop it"]
    #[track_caller]
    pub fn alltoall_varied_async<T: Element>(&self, blocks: Vec<Vec<T>>) -> Request<'static, Vec<Vec<T>>> {
        let task = Uneven::vectors(blocks).task(self, Alltoall, 0);
        self.launch(CallSite::here("alltoall_varied_async"), task, from_each(vector))
    }
}

impl<'scope> Scope<'scope, '_> {
    /// Starts [`Comm::gather_varied`].
    ///
    /// # Errors
    /// A wrong argument at once; any other through the request or the [scope](Comm::scope).
    #[track_caller]
    pub fn gather_varied<T: Element>(
        &self,
        root: usize,
        block: &'scope [T],
    ) -> Result<Request<'scope, Option<Vec<Vec<T>>>>> {
        let task = Uneven::slices([block]).task(self.comm, Gather, root);
        self.start(CallSite::here("start_gather_varied"), task, at_root(vector))
    }

    /// Starts [`Comm::scatter_varied`].
    ///
    /// # Errors
    /// A wrong argument at once; any other through the request or the [scope](Comm::scope).
    #[track_caller]
    pub fn scatter_varied<T: Element>(
        &self,
        root: usize,
        blocks: &'scope [impl AsRef<[T]>],
    ) -> Result<Request<'scope, Vec<T>>> {
        let task = Uneven::slices(blocks.iter().map(AsRef::as_ref)).task(self.comm, Scatter, root);
        self.start(CallSite::here("start_scatter_varied"), task, from_root(root, vector))
    }

    /// Starts [`Comm::allgather_varied`].
    ///
    /// # Errors
    /// A wrong argument at once; any other through the request or the [scope](Comm::scope).
    #[track_caller]
    pub fn allgather_varied<T: Element>(&self, block: &'scope [T]) -> Result<Request<'scope, Vec<Vec<T>>>> {
        let task = Uneven::slices([block]).task(self.comm, Allgather, 0);
        self.start(CallSite::here("start_allgather_varied"), task, from_each(vector))
    }

    /// Starts [`Comm::alltoall_varied`].
    ///
    /// # Errors
    /// A wrong argument at once; any other through the request or the [scope](Comm::scope).
    #[track_caller]
    pub fn alltoall_varied<T: Element>(
        &self,
        blocks: &'scope [impl AsRef<[T]>],
    ) -> Result<Request<'scope, Vec<Vec<T>>>> {
        let task = Uneven::slices(blocks.iter().map(AsRef::as_ref)).task(self.comm, Alltoall, 0);
        self.start(CallSite::here("start_alltoall_varied"), task, from_each(vector))
    }
}
