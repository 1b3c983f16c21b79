//! The safe window. Its memory is only ever copied, and a call keeps a borrowed buffer until the engine has let go of it.

#![allow(unsafe_code)]

use std::fmt;
use std::marker::PhantomData;

use super::bytes::{ByteWindow, Locking, wait};
use super::creation::Backing;
use super::operators::{Number, OPERATORS, WindowOp, code_of};
use crate::api::collective::{allgather, barrier};
use crate::api::context::Proposal;
use crate::api::request::Conversion;
use crate::api::values::owned;
use crate::api::{Comm, Request};
use crate::element::{Element, ElementType};
use crate::engine::RequestId;
use crate::engine::window::{Action, Blocks, Completion, LockMode, MOST_UPDATE_BYTES, Update, View};
use crate::error::{CallSite, Error, Result};
use crate::memory::{Span, SpanMut};

/// An array on each rank of a communicator, which all of them can read and write with no matching call.
///
/// The rank that makes a call is its *origin*, and the one whose *part* of the window it names is its *target*. A rank
/// reaches its own part in the same way. The target's program need not call anything, and may be computing.
///
/// ```
/// use tierlink::{Sum, testing::World};
///
/// let tickets = World::sites(&[&[2, 1]]).run(|world| {
///     let counter = world.allocate_window::<u64>(1)?;
///     let ticket = counter.fetch_and_op(0, 0, 1, Sum)?;
///     counter.free()?;
///     Ok(ticket)
/// });
/// assert_eq!(tickets.iter().sum::<u64>(), 0 + 1 + 2);
/// ```
///
/// A call that gives data has completed when it returns. [`put`](Self::put) and [`accumulate`](Self::accumulate) may
/// take effect later, at the latest in a [`flush`](Self::flush), [`fence`](Self::fence) or [unlock](WindowLock::unlock).
///
/// The atomic calls, from `accumulate` to [`compare_and_swap`](Self::compare_and_swap), change each element in one step,
/// and those of one origin take effect in the order of its calls. Where a put or a get meets another access to the same
/// element and one of them writes, the element that results may be a mix of their bytes.
///
/// # Errors
/// Beyond those of a [`Comm`], a call fails with `InvalidArgument` if it names elements outside the target's part. Once any
/// member is lost, or the communicator is revoked, every call fails.
#[doc(alias = "MPI_Win")]
pub struct Window<T> {
    bytes: ByteWindow,
    /// For an allocated window that has not been freed: the call that made it, and the communicator on which the ranks
    /// find that all have dropped it.
    release: Option<(CallSite, Comm)>,
    element: PhantomData<T>,
}

/// # Windows
///
/// These are collectives. Each rank's part may have a length of its own, and all have one element type.
impl Comm {
    /// A [`Window`] of which this rank has `len` zeroed elements. The ranks of a node reach each other's parts by loads and
    /// stores. Dropping it does not wait: the part stays until all ranks have dropped theirs.
    #[doc(alias = "MPI_Win_allocate")]
    #[track_caller]
    pub fn allocate_window<T: Element>(&self, len: usize) -> Result<Window<T>> {
        Window::create(
            self,
            CallSite::here("allocate_window"),
            Backing::Allocated(len.saturating_mul(size_of::<T>())),
        )
    }

    /// Makes `memory` this rank's part of a [`Window`] while `body` runs. If that succeeds, this then waits as
    /// [`free`](Window::free) does, so `memory` holds what all ranks have written. If it fails, the memory is withdrawn
    /// at once, and a later access to it is a `Mismatch`.
    ///
    /// ```
    /// # tierlink::testing::World::flat(3).run(|world| {
    /// let mut ranks = [0; 3];
    /// world.with_window(&mut ranks, |window| {
    ///     (0..3).try_for_each(|target| window.put(target, world.rank(), &[world.rank()]))
    /// })?;
    /// assert_eq!(ranks, [0, 1, 2]);
    /// # Ok(()) });
    /// ```
    #[doc(alias = "MPI_Win_create")]
    #[track_caller]
    pub fn with_window<T: Element, R>(
        &self,
        memory: &mut [T],
        body: impl FnOnce(&Window<T>) -> Result<R>,
    ) -> Result<R> {
        let call = CallSite::here("with_window");
        // SAFETY: the window stays in this frame, and the engine lets go of the memory when it is dropped.
        let window =
            Window::create(self, call, Backing::Program(unsafe { SpanMut::of(memory).extend_lifetime() }))?;
        let result = body(&window)?;
        window.fence_at(call)?;
        Ok(result)
    }
}

impl<T: Element> Window<T> {
    fn create(parent: &Comm, call: CallSite, backing: Backing) -> Result<Self> {
        let create = || {
            if !(1..=MOST_UPDATE_BYTES).contains(&size_of::<T>()) {
                return Err(Error::invalid(format!(
                    "a window's elements have 1 to {MOST_UPDATE_BYTES} bytes"
                )));
            }
            let (element, proposal) = (ElementType::of::<T>(), Proposal::child_of(parent)?);
            let is_allocated = matches!(backing, Backing::Allocated(_));
            let terms = u64::from(element.fingerprint) << 1 | u64::from(is_allocated);
            let entries = parent.run_to_vec(call, allgather(), &[[proposal.id(), terms]])?;
            if let Some(other) = entries.iter().position(|entry| entry[1] != terms) {
                let (us, them, name) = (parent.who(parent.rank()), parent.who(other), element.name);
                return Err(Error::mismatch(format!(
                    "{us} called {} for {name}, but {them} asked for another kind of window",
                    call.name
                )));
            }
            // The program has no other way to revoke the window than through the parent.
            let aliases = entries.iter().map(|entry| entry[0]).chain([parent.state.context]).collect();
            let comm = proposal.open(entries[0][0], aliases, parent.state.group.members().to_vec())?;
            let release = is_allocated.then(|| comm.private_twin().map(|twin| (call, twin))).transpose()?;
            let bytes = ByteWindow::create(comm.clone(), backing, 0, OPERATORS, |words| {
                comm.run_to_vec(call, allgather(), &words)
            })?;
            Ok(Self { bytes, release, element: PhantomData })
        };
        create().map_err(|error| error.at(call))
    }

    /// The number of elements in a rank's part.
    ///
    /// # Panics
    /// If there is no such rank.
    #[track_caller]
    pub fn len_at(&self, rank: usize) -> usize {
        self.bytes.member(rank).unwrap_or_else(|error| panic!("{error}")).bytes / size_of::<T>()
    }

    /// Whether this rank reaches that one's part by loads and stores.
    pub fn is_mapped(&self, rank: usize) -> bool {
        self.bytes.member(rank).is_ok_and(|member| member.mapped.is_some())
    }

    /// Stores `data` from element `offset` of the target's part on.
    #[doc(alias = "MPI_Put")]
    #[track_caller]
    pub fn put(&self, target: usize, offset: usize, data: &[T]) -> Result<()> {
        self.run(CallSite::here("put"), (target, offset, data.len()), Action::Put, data, &mut [])
    }

    /// Fills `into` from element `offset` of the target's part on.
    #[doc(alias = "MPI_Get")]
    #[track_caller]
    pub fn get(&self, target: usize, offset: usize, into: &mut [T]) -> Result<()> {
        self.run(CallSite::here("get"), (target, offset, into.len()), Action::Get, &[], into)
    }

    /// Starts a [`get`](Self::get) of `len` elements, so that many can share a round trip.
    #[doc(alias = "MPI_Rget")]
    #[must_use = "this gives the elements"]
    #[track_caller]
    pub fn get_async(&self, target: usize, offset: usize, len: usize) -> Request<'static, Vec<T>> {
        let (call, comm) = (CallSite::here("get_async"), &self.bytes.comm);
        let start = || {
            self.blocks((target, offset, len))?;
            let mut into = bytemuck::try_zeroed_vec::<T>(len)
                .map_err(|()| Error::out_of_memory(format_args!("{len} elements")))?;
            // SAFETY: the request keeps the vector, and moving that does not move its elements.
            let started = unsafe { self.start(call, (target, offset, len), Action::Get, &[], &mut into) }?;
            let Some(id) = started else { return Ok((None, Some(into))) };
            comm.driver().lock()?.requests().keep(id, Box::new(into));
            Ok((started, None))
        };
        match start() {
            Ok((id, done)) => {
                let conversion = Conversion::new(|_, outcome| done.map_or_else(|| owned(outcome), Ok));
                Request::owning(comm, call, Ok(id.into()), conversion)
            }
            Err(error) => Request::refused(comm, call, error),
        }
    }

    /// Combines each element from `offset` of the target's part on with one of `data`, atomically.
    #[doc(alias = "MPI_Accumulate")]
    #[track_caller]
    pub fn accumulate<O: WindowOp<T>>(&self, target: usize, offset: usize, data: &[T], _op: O) -> Result<()>
    where
        T: Number,
    {
        let action = Action::Update { update: Update::Combine(code_of::<T, O>()), fetches: false };
        self.run(CallSite::here("accumulate"), (target, offset, data.len()), action, data, &mut [])
    }

    /// As [`accumulate`](Self::accumulate), and fills `before` with the elements as they were.
    #[doc(alias = "MPI_Get_accumulate")]
    #[track_caller]
    pub fn get_accumulate<O: WindowOp<T>>(
        &self,
        target: usize,
        offset: usize,
        data: &[T],
        before: &mut [T],
        _op: O,
    ) -> Result<()>
    where
        T: Number,
    {
        let call = CallSite::here("get_accumulate");
        if data.len() != before.len() {
            let message =
                format!("the data has {} elements, but there is room for {}", data.len(), before.len());
            return Err(Error::invalid(message).at(call));
        }
        let action = Action::Update { update: Update::Combine(code_of::<T, O>()), fetches: true };
        self.run(call, (target, offset, data.len()), action, data, before)
    }

    /// Combines one element with `value` atomically, and returns it as it was.
    #[doc(alias = "MPI_Fetch_and_op")]
    #[track_caller]
    pub fn fetch_and_op<O: WindowOp<T>>(&self, target: usize, offset: usize, value: T, _op: O) -> Result<T>
    where
        T: Number,
    {
        self.fetch(
            CallSite::here("fetch_and_op"),
            target,
            offset,
            Update::Combine(code_of::<T, O>()),
            &[value],
        )
    }

    /// Reads one element atomically.
    #[track_caller]
    pub fn load(&self, target: usize, offset: usize) -> Result<T> {
        self.fetch(CallSite::here("load"), target, offset, Update::Read, &[])
    }

    /// Replaces one element atomically, and returns it as it was.
    #[track_caller]
    pub fn swap(&self, target: usize, offset: usize, new: T) -> Result<T> {
        self.fetch(CallSite::here("swap"), target, offset, Update::Replace, &[new])
    }

    /// Replaces one element atomically if it has the bytes of `expected`. Returns it as it was in either case.
    #[doc(alias = "MPI_Compare_and_swap")]
    #[track_caller]
    pub fn compare_and_swap(&self, target: usize, offset: usize, expected: T, new: T) -> Result<T> {
        self.fetch(
            CallSite::here("compare_and_swap"),
            target,
            offset,
            Update::CompareAndSwap,
            &[new, expected],
        )
    }

    /// Waits until this rank's earlier accesses to `target` have taken effect.
    #[doc(alias = "MPI_Win_flush")]
    #[track_caller]
    pub fn flush(&self, target: usize) -> Result<()> {
        self.flush_at(CallSite::here("flush"), Some(target))
    }

    /// As [`flush`](Self::flush), for every target.
    #[doc(alias = "MPI_Win_flush_all")]
    #[track_caller]
    pub fn flush_all(&self) -> Result<()> {
        self.flush_at(CallSite::here("flush_all"), None)
    }

    /// A collective that returns once the earlier accesses of all ranks have taken effect.
    #[doc(alias = "MPI_Win_fence")]
    #[track_caller]
    pub fn fence(&self) -> Result<()> {
        self.fence_at(CallSite::here("fence"))
    }

    /// Waits for the lock of the target's part, and holds it alone. Origins get it in the order in which they asked. It
    /// keeps out only those who ask for it too.
    #[doc(alias = "MPI_Win_lock")]
    #[track_caller]
    pub fn lock(&self, target: usize) -> Result<WindowLock<'_, T>> {
        self.lock_at(CallSite::here("lock"), target, LockMode::Exclusive)
    }

    /// As [`lock`](Self::lock), but beside any others who hold it in this way.
    #[track_caller]
    pub fn lock_shared(&self, target: usize) -> Result<WindowLock<'_, T>> {
        self.lock_at(CallSite::here("lock_shared"), target, LockMode::Shared)
    }

    /// A last [`fence`](Self::fence), after which the memory is released at once. It is a collective.
    #[doc(alias = "MPI_Win_free")]
    #[track_caller]
    pub fn free(mut self) -> Result<()> {
        self.fence_at(CallSite::here("free"))?;
        self.release = None;
        Ok(())
    }

    fn fetch(
        &self,
        call: CallSite,
        target: usize,
        offset: usize,
        update: Update,
        operand: &[T],
    ) -> Result<T> {
        let mut before = [T::zeroed()];
        self.run(call, (target, offset, 1), Action::Update { update, fetches: true }, operand, &mut before)?;
        Ok(before[0])
    }

    /// Returns once the buffers are free.
    #[inline]
    fn run(&self, call: CallSite, place: Place, action: Action, input: &[T], output: &mut [T]) -> Result<()> {
        // SAFETY: the request is waited for. A panic meanwhile stops the engine, which then lets go of the buffers.
        self.finish(call, unsafe { self.start(call, place, action, input, output) })
    }

    /// # Safety
    /// The buffers stay alive and untouched until the request that this returns, if any, has finished.
    #[inline]
    unsafe fn start(
        &self,
        call: CallSite,
        place: Place,
        action: Action,
        input: &[T],
        output: &mut [T],
    ) -> Result<Option<RequestId>> {
        let (target, blocks) = (place.0, self.blocks(place)?);
        if blocks.bytes == 0 {
            return Ok(None);
        }
        let input = Span::of(input);
        // SAFETY: the caller's promise. The input is only read.
        let (input, output) = unsafe {
            (SpanMut::from_raw(input.start().cast_mut(), input.len()), SpanMut::of(output).extend_lifetime())
        };
        let (input, output) = (View::Contiguous(input), View::Contiguous(output));
        self.bytes.access(call, (target, &[blocks]), (action, size_of::<T>()), &input, &output)?;
        if !action.keeps_buffers(blocks.bytes) {
            return Ok(None);
        }
        self.bytes.start_flush(call, Some(target), Completion::Local)
    }

    #[inline]
    fn blocks(&self, (target, offset, len): Place) -> Result<Blocks> {
        let available = self.bytes.member(target)?.bytes / size_of::<T>();
        if offset > available || len > available - offset {
            let who = self.bytes.comm.who(target);
            return Err(Error::invalid(format!(
                "{len} elements from {offset} on are outside the window of {who}, which has {available}"
            )));
        }
        Ok(Blocks::contiguous(offset * size_of::<T>(), len * size_of::<T>()))
    }

    fn flush_at(&self, call: CallSite, target: Option<usize>) -> Result<()> {
        self.finish(call, self.bytes.start_flush(call, target, Completion::Remote))
    }

    fn fence_at(&self, call: CallSite) -> Result<()> {
        self.flush_at(call, None)?;
        self.bytes.comm.run_to_vec(call, barrier(), &[]).map(drop)
    }

    fn lock_at(&self, call: CallSite, target: usize, mode: LockMode) -> Result<WindowLock<'_, T>> {
        let asked = self.bytes.start_lock(call, target, mode, true).map(|locking| match locking {
            Locking::Done(_) => None,
            Locking::Asked(id) => Some(id),
        });
        self.finish(call, asked)?;
        Ok(WindowLock { window: self, target, mode, call })
    }

    #[inline]
    fn finish(&self, call: CallSite, started: Result<Option<RequestId>>) -> Result<()> {
        let finished = match started {
            Ok(None) => return Ok(()),
            Ok(request) => wait(&mut self.bytes.comm.driver().enter(call)?, request),
            Err(error) => Err(error),
        };
        finished.map_err(|error| error.at(call))
    }
}

impl<T> Drop for Window<T> {
    fn drop(&mut self) {
        let Some((call, twin)) = self.release.take() else { return };
        let all_dropped = twin.spawn_to_vec(call.named("drop of a window"), barrier(), Vec::new(), Ok);
        if let (&[id], Ok(mut engine)) = (all_dropped.engine_ids(), twin.driver().lock()) {
            // A barrier has no buffers for this to displace.
            engine.requests().keep(id, Box::new(self.bytes.comm.clone()));
            self.bytes.outlives_handle = true;
        }
    }
}

/// A target, the first element and the number of elements.
type Place = (usize, usize, usize);

impl<T> fmt::Debug for Window<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Window").field("comm", &self.bytes.comm).finish_non_exhaustive()
    }
}

/// The lock of one rank's part of a [`Window`]. Dropping it unlocks too, and an error then fails the job when it ends.
#[derive(Debug)]
#[must_use = "the lock is released when this is dropped"]
pub struct WindowLock<'w, T: Element> {
    window: &'w Window<T>,
    target: usize,
    mode: LockMode,
    /// The call that took it.
    call: CallSite,
}

impl<T: Element> WindowLock<'_, T> {
    /// Waits until this rank's accesses to the target have taken effect, and releases the lock.
    #[doc(alias = "MPI_Win_unlock")]
    #[track_caller]
    pub fn unlock(self) -> Result<()> {
        std::mem::ManuallyDrop::new(self).release(CallSite::here("unlock"))
    }

    fn release(&self, call: CallSite) -> Result<()> {
        self.window.finish(call, self.window.bytes.start_unlock(call, self.target, self.mode))
    }
}

impl<T: Element> Drop for WindowLock<'_, T> {
    fn drop(&mut self) {
        if let Err(error) = self.release(self.call.named("unlock"))
            && let Ok(mut engine) = self.window.bytes.comm.driver().lock()
        {
            engine.requests().note_unreported(error);
        }
    }
}
