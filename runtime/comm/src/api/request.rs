//! The [`Request`] of a call that does not block, and waiting for several.

use std::borrow::Cow;
use std::cell::RefCell;
use std::fmt;
use std::pin::Pin;
use std::task::{Context, Poll};
use std::time::{Duration, Instant};

use super::Comm;
use super::ids::{Ids, wait_for_all};
use crate::engine::task::{Cancellation, Outcome};
use crate::engine::{Awaited, Engine, ReceiveRole, RequestId};
use crate::error::{CallSite, Error, ErrorKind, Result};
use crate::memory::RawSlice;

/// How long after its first poll a future asks to be polled again at once, rather than to be woken by the
/// progress thread. A peer that sleeps answers only once its progress thread and then its executor have
/// woken. With less time than that, this rank would sleep too, and so would both for every later message.
const EAGER_POLLING: Duration = Duration::from_micros(200);

/// Turns what the engine leaves into what the program gets.
pub(super) struct Conversion<'a, O> {
    /// A buffer to hand back. It is kept out of the closure, which for a send or a receive then needs no allocation.
    buffer: RawSlice,
    convert: Box<Convert<'a, O>>,
}

type Convert<'a, O> = dyn FnOnce(&Comm, RawSlice, Outcome) -> Result<O> + Send + 'a;

impl<'a, O> Conversion<'a, O> {
    #[inline(always)]
    pub fn new(convert: impl FnOnce(&Comm, Outcome) -> Result<O> + Send + 'a) -> Self {
        Self::with_buffer(RawSlice::default(), |comm, _, outcome| convert(comm, outcome))
    }

    #[inline(always)]
    pub fn with_buffer(
        buffer: RawSlice,
        convert: impl FnOnce(&Comm, RawSlice, Outcome) -> Result<O> + Send + 'a,
    ) -> Self {
        Self { buffer, convert: Box::new(convert) }
    }
}

/// A call that has started and will give an `O`. It makes progress whether or not anyone waits for it.
///
/// Get its result with [`wait`](Self::wait), or with `.await` on any executor.
///
/// # Cancel safety
/// A request from a [`Scope`](super::Scope) may be dropped freely: the scope waits for it. One from an `_async`
/// method owns its buffers, and may be dropped or leaked: a send or a collective then goes on, and a receive is
/// cancelled. If it has already matched a message, that one is never received, which fails the job when this rank
/// finishes. So in `select!`, use `&mut request`, or else [`discard_if_late`](Self::discard_if_late).
/// A mistake in a call whose request was dropped fails the job too.
pub struct Request<'a, O> {
    /// Borrowed where a scope answers for the request.
    comm: Cow<'a, Comm>,
    call: CallSite,
    /// An error if the call could not start.
    ids: Result<Ids>,
    /// Taken when the result is given.
    conversion: Option<Conversion<'a, O>>,
    first_polled: Option<Instant>,
}

impl<O> Request<'static, O> {
    /// The request of an async call.
    pub(super) fn owning(
        comm: &Comm,
        call: CallSite,
        ids: Result<Ids>,
        conversion: Conversion<'static, O>,
    ) -> Self {
        Self { comm: Cow::Owned(comm.clone()), call, ids, conversion: Some(conversion), first_polled: None }
    }

    /// Marks a receive as one that may wait for ever, as a service's does for its next request. A rank that waits for it is
    /// no part of any deadlock. Other requests are not changed.
    #[must_use = "await it, or wait for it"]
    pub fn listening(self) -> Self {
        self.with_role(|role| role.is_listener = true)
    }

    /// Marks a receive as one whose message may be thrown away, as the reply to a request that can time out. If it is dropped
    /// or [cancelled](Self::cancel), it still takes that message whenever it comes, and that is no mistake. Give each
    /// such reply a tag of its own, or one that never comes makes this take the next. Other requests are not changed.
    ///
    /// ```
    /// # tierlink::testing::World::flat(1).run(|world| {
    /// drop(world.recv_async::<u8>(0, 7).discard_if_late());
    /// world.send(0, 7, &[1u8])?;
    /// # Ok(()) });
    /// ```
    #[must_use = "await it, or wait for it"]
    pub fn discard_if_late(self) -> Self {
        self.with_role(|role| role.discards_if_late = true)
    }

    fn with_role(self, change: impl FnOnce(&mut ReceiveRole)) -> Self {
        if let (Ok(Ids::One(id)), Ok(mut engine)) = (&self.ids, self.comm.driver().lock())
            && let Some(role) = engine.requests().role_of(*id)
        {
            change(role);
        }
        self
    }

    /// The request of an async call that could not start.
    pub(super) fn refused(comm: &Comm, call: CallSite, error: Error) -> Self {
        Self::owning(comm, call, Err(error.clone()), Conversion::new(|_, _| Err(error)))
    }

    /// The parts of this request, for a scope that takes it over.
    pub(super) fn into_parts(mut self) -> Result<(CallSite, Ids, Conversion<'static, O>)> {
        let (ids, conversion) = self.take_parts()?;
        Ok((self.call, ids, conversion))
    }
}

impl<'a, O> Request<'a, O> {
    /// The request of a call that a scope answers for.
    #[inline(always)]
    pub(super) fn scoped(comm: &'a Comm, call: CallSite, ids: Ids, conversion: Conversion<'a, O>) -> Self {
        Self {
            comm: Cow::Borrowed(comm),
            call,
            ids: Ok(ids),
            conversion: Some(conversion),
            first_polled: None,
        }
    }

    pub(super) fn engine_ids(&self) -> &[RequestId] {
        self.ids.as_ref().map_or(&[], Ids::as_slice)
    }

    /// `None` if there is nothing to wait for.
    #[inline(always)]
    fn started(&self) -> Option<&Ids> {
        self.ids.as_ref().ok().filter(|ids| !matches!(ids, Ids::Done))
    }

    /// Whether [`wait`](Self::wait) would return at once.
    #[doc(alias = "MPI_Test")]
    #[must_use]
    #[track_caller]
    pub fn is_finished(&self) -> bool {
        let Some(ids) = self.started() else { return true };
        let Ok(mut engine) = self.comm.driver().enter(CallSite::here("test")) else { return true };
        ids.is_finished(&mut engine) || engine.progress() && ids.is_finished(&mut engine)
    }

    /// Waits for at most `timeout`, and returns whether [`wait`](Self::wait) would then return at once.
    #[track_caller]
    pub fn wait_timeout(&self, timeout: Duration) -> bool {
        let Some(ids) = self.started() else { return true };
        let Ok(mut engine) = self.comm.driver().enter(CallSite::here("wait")) else { return true };
        engine.wait(Instant::now().checked_add(timeout), || ids.awaited(), |engine| ids.is_finished(engine))
    }

    /// Blocks until the call is done, and gives its result.
    ///
    /// # Errors
    /// Those of the call that made this request.
    #[track_caller]
    pub fn wait(self) -> Result<O> {
        self.wait_at(CallSite::here("wait"))
    }

    /// Tries to cancel a send or a receive, and waits for the verdict. `None` means that it has had no effect: no
    /// message was taken, or none will be delivered. Otherwise it was too late, and this gives the call's result.
    ///
    /// A receive can be cancelled until a message has matched it. A send can while its data still waits for a receive, as
    /// that of a synchronous or a large one does; its verdict takes a round trip. A collective cannot. Each call looks
    /// through all of the rank's unfinished sends and receives.
    ///
    /// ```
    /// # tierlink::testing::World::flat(1).run(|world| {
    /// assert!(world.recv_async::<u8>(0, 7).cancel()?.is_none());
    ///
    /// world.send(0, 7, &[1u8])?;
    /// world.probe(0, 7)?;
    /// assert_eq!(world.recv_async::<u8>(0, 7).cancel()?.map(|(data, _)| data), Some(vec![1]));
    /// # Ok(()) });
    /// ```
    ///
    /// # Errors
    /// Those of the call that made this request.
    #[doc(alias = "MPI_Cancel")]
    #[track_caller]
    pub fn cancel(self) -> Result<Option<O>> {
        let call = CallSite::here("cancel");
        let cancellation = match self.ids {
            Ok(Ids::One(id)) => {
                let mut engine = self.comm.driver().enter(call)?;
                let requests = engine.requests();
                if !requests.is_finished(id) && requests.role_of(id).is_some_and(|role| role.discards_if_late)
                {
                    drop(engine);
                    return Ok(None);
                }
                engine.cancel(id)
            }
            _ => Cancellation::TooLate,
        };
        match self.wait_at(call.named("wait")) {
            Err(error) if cancellation != Cancellation::TooLate && error.kind() == ErrorKind::Cancelled => {
                Ok(None)
            }
            result => result.map(Some),
        }
    }

    pub(super) fn wait_at(mut self, call: CallSite) -> Result<O> {
        self.conclude(|comm, ids| ids.wait(&mut comm.driver().enter(call)?))
    }

    /// The result of a request that is known to have finished.
    pub(super) fn take(mut self) -> Result<O> {
        self.conclude(|comm, ids| ids.wait(&mut comm.driver().lock()?))
    }

    fn conclude(&mut self, outcome_of: impl FnOnce(&Comm, &Ids) -> Result<Outcome>) -> Result<O> {
        let (ids, Conversion { buffer, convert }) = self.take_parts()?;
        let outcome = match ids {
            Ids::Done => Ok(Outcome::default()),
            _ => outcome_of(&self.comm, &ids),
        };
        outcome.and_then(|outcome| convert(&self.comm, buffer, outcome)).map_err(|error| error.at(self.call))
    }

    #[inline(always)]
    fn take_parts(&mut self) -> Result<(Ids, Conversion<'a, O>)> {
        let ids = std::mem::replace(&mut self.ids, Ok(Ids::Done));
        match (ids, self.conversion.take()) {
            (Ok(ids), Some(conversion)) => Ok((ids, conversion)),
            (Err(error), _) => Err(error.at(self.call)),
            (_, None) => Err(Error::invalid("this request has given its result already").at(self.call)),
        }
    }

    /// Whether this is the request that began with `id`, and has finished.
    fn is_finished_as(&self, id: RequestId) -> bool {
        self.started().is_some_and(|ids| {
            ids.as_slice().first() == Some(&id)
                && self.comm.driver().lock().is_ok_and(|mut engine| ids.is_finished(&mut engine))
        })
    }

    /// Whether this has started in the same engine as `first`. Where ranks are threads, a process has several.
    fn is_started_beside(&self, first: &Self) -> bool {
        self.started().is_some() && std::ptr::eq(self.comm.driver(), first.comm.driver())
    }
}

impl<O> Future for Request<'_, O> {
    type Output = Result<O>;

    fn poll(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Result<O>> {
        let mut outcome = Ok(Outcome::default());
        if let Self { comm, call, ids: Ok(ids @ (Ids::One(_) | Ids::Exchange(_))), first_polled, .. } =
            &mut *self
        {
            let mut engine = comm.driver().enter(call.named("wait"))?;
            if !engine.wait_briefly(|engine| ids.is_finished(engine)) {
                if engine.may_spin()
                    && first_polled.get_or_insert_with(Instant::now).elapsed() < EAGER_POLLING
                {
                    drop(engine);
                    context.waker().wake_by_ref();
                } else {
                    let register = |&id| engine.requests().wake_when_finished(id, context.waker().clone());
                    let replaced: Vec<_> = ids.as_slice().iter().filter_map(register).collect();
                    drop(engine);
                    drop(replaced);
                }
                return Poll::Pending;
            }
            outcome = ids.wait(&mut engine);
        }
        Poll::Ready(self.conclude(|_, _| outcome))
    }
}

impl<O> Drop for Request<'_, O> {
    #[inline]
    fn drop(&mut self) {
        let (Cow::Owned(comm), Some(_)) = (&self.comm, &self.conversion) else { return };
        let Ok(mut engine) = comm.driver().lock() else { return };
        let error = match &self.ids {
            Ok(ids) => ids.error(&mut engine),
            Err(error) => Some(error.clone()),
        };
        if let Some(error) = error {
            engine.requests().note_unreported(error.at(self.call));
        }
        match &self.ids {
            &Ok(Ids::One(id)) => {
                engine.note_dropped(id);
                engine.detach([id]);
            }
            Ok(Ids::Exchange(ids)) => engine.detach_exchange(ids),
            Ok(Ids::Done) | Err(_) => {}
        }
    }
}

impl<O> fmt::Debug for Request<'_, O> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Request({} at {})", self.call.name, self.call.line())
    }
}

/// From this length on, searching a list costs far more than a small message.
const LONG_LIST: usize = 256;

thread_local! {
    /// The requests that [`wait_any`] has found finished in a long list, with their places. Later calls return them with
    /// no search, from the last, so that the other places stay right and few requests must move.
    static FOUND_FINISHED: RefCell<Vec<(usize, RequestId)>> = const { RefCell::new(Vec::new()) };
}

/// Waits until one of the requests is done, removes it, and returns its former index and its result. The
/// others keep their order. `None` if there are none.
///
/// ```
/// # tierlink::testing::World::flat(1).run(|world| {
/// let mut receives = vec![world.recv_async::<u8>(0, 7), world.recv_async(0, 8)];
/// world.send(0, 8, &[1u8])?;
/// let (index, received) = tierlink::wait_any(&mut receives).expect("there are two");
/// assert_eq!((index, received?.0, receives.len()), (1, vec![1], 1));
/// # Ok(()) });
/// ```
#[doc(alias = "MPI_Waitany")]
#[must_use = "this holds the request's result"]
#[track_caller]
pub fn wait_any<O>(requests: &mut Vec<Request<'_, O>>) -> Option<(usize, Result<O>)> {
    while let Some((index, id)) = FOUND_FINISHED.with_borrow_mut(Vec::pop) {
        if requests.get(index).is_some_and(|request| request.is_finished_as(id)) {
            return Some((index, requests.remove(index).take()));
        }
    }
    let first = requests.first()?;
    if let Some(index) = requests.iter().position(|request| !request.is_started_beside(first)) {
        return Some((index, requests.remove(index).wait()));
    }
    let all_ids = || requests.iter().filter_map(Request::started);
    let awaited = || Awaited::Requests(all_ids().flat_map(Ids::as_slice).copied().collect());
    let mut finished = None;
    let any_is_finished = |engine: &mut Engine| {
        let mut found = all_ids().enumerate().filter(|(_, ids)| ids.is_finished(engine));
        finished = match requests.len() {
            ..LONG_LIST => found.next().map(|(index, _)| index),
            _ => FOUND_FINISHED.with_borrow_mut(|list| {
                list.extend(found.filter_map(|(index, ids)| Some((index, *ids.as_slice().first()?))));
                list.pop().map(|(index, _)| index)
            }),
        };
        finished.is_some()
    };
    match first.comm.driver().enter(CallSite::here("wait_any")) {
        Ok(mut engine) => {
            // Searching a long list is slow. Taking all that has arrived first lets one search serve many calls.
            engine.take_arrivals(if requests.len() < LONG_LIST { 0 } else { requests.len() });
            engine.wait(None, awaited, any_is_finished);
        }
        // Every request gives this error.
        Err(_) => finished = Some(0),
    }
    finished.map(|index| (index, requests.remove(index).take()))
}

/// Waits for all the requests, and returns their results in order.
///
/// # Errors
/// As soon as one fails, with its error. The others are then dropped.
#[doc(alias = "MPI_Waitall")]
#[track_caller]
pub fn wait_all<'a, O>(requests: impl IntoIterator<Item = Request<'a, O>>) -> Result<Vec<O>> {
    let mut requests: Vec<_> = requests.into_iter().collect();
    let Some(first) = requests.first() else { return Ok(Vec::new()) };
    let comm = Comm::clone(&first.comm);
    let is_ours = |request: &Request<'a, O>| std::ptr::eq(request.comm.driver(), comm.driver());
    let started = requests.iter().filter(|request| is_ours(request)).filter_map(Request::started);
    let running: Vec<RequestId> = started.flat_map(Ids::as_slice).copied().collect();
    let refusal =
        requests.iter().find_map(|request| Some(request.ids.as_ref().err()?.clone().at(request.call)));
    let mut engine = comm.driver().enter(CallSite::here("wait_all"))?;
    if let Err(error) = refusal.map_or_else(|| wait_for_all(&mut engine, &running), Err) {
        let (mut given_up, mut conversions) = (Vec::new(), Vec::new());
        for request in requests.iter_mut().filter(|request| matches!(request.comm, Cow::Owned(_))) {
            match &request.ids {
                Ok(_) if !is_ours(request) => continue,
                Ok(Ids::Exchange(ids)) => engine.detach_exchange(ids),
                Ok(ids) => given_up.extend(ids.as_slice()),
                Err(_) => {}
            }
            conversions.push(request.conversion.take());
        }
        engine.detach(given_up);
        drop(engine);
        return Err(error);
    }
    drop(engine);
    requests.into_iter().map(Request::take).collect()
}
