//! Tasks that have been started and not yet collected, and how they end.

use std::task::Waker;

use slab::Slab;

use super::Core;
use super::task::{Filter, Outcome};
use crate::element::ElementType;
use crate::error::{CallSite, Error, ErrorKind, Result};
use crate::memory::Owned;

/// Names a request, and never a later one that takes its place.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct RequestId {
    index: usize,
    serial: u64,
}

/// Whom a message is sent or received for: a request, and within a collective one step of one lane.
#[derive(Debug, Clone, Copy)]
pub(super) struct Owner {
    pub request: u32,
    pub lane: u32,
    pub step: u32,
}

impl Owner {
    #[inline(always)]
    pub fn whole(request: usize) -> Self {
        Self { request: request as u32, lane: 0, step: 0 }
    }

    #[inline(always)]
    pub fn request(self) -> usize {
        self.request as usize
    }
}

#[derive(Debug, Clone, Copy)]
pub(super) enum Purpose {
    Send { peer: usize, tag: u32 },
    Receive { filter: Filter, element: ElementType },
    Collective { run: usize },
    Agreement { round: u32 },
}

pub(super) struct Request {
    serial: u64,
    pub call: CallSite,
    pub context: u64,
    pub purpose: Purpose,
    result: Option<Result<Outcome>>,
    /// The buffers of a task that owns them.
    kept: Option<Owned>,
    waker: Option<Waker>,
    /// Nobody will collect the result.
    is_detached: bool,
}

#[derive(Default)]
pub(crate) struct Requests {
    slab: Slab<Request>,
    started: u64,
    unfinished: usize,
    awaited: usize,
    /// How many have ever failed.
    pub failures: u64,
    /// To be woken once the engine's lock is released.
    pub woken: Vec<Waker>,
}

impl Requests {
    #[inline(always)]
    pub(super) fn open(
        &mut self,
        call: CallSite,
        context: u64,
        purpose: Purpose,
        kept: Option<Owned>,
    ) -> RequestId {
        self.started += 1;
        self.unfinished += 1;
        let serial = self.started;
        let request =
            Request { serial, call, context, purpose, result: None, kept, waker: None, is_detached: false };
        RequestId { index: self.slab.insert(request), serial }
    }

    #[inline(always)]
    pub(super) fn at(&self, index: usize) -> &Request {
        &self.slab[index]
    }

    /// The request's place, unless it has finished.
    #[inline(always)]
    pub fn pending(&self, id: RequestId) -> Option<usize> {
        let request = self.slab.get(id.index)?;
        (request.serial == id.serial && request.result.is_none()).then_some(id.index)
    }

    pub(super) fn all_pending(&self) -> impl Iterator<Item = (usize, &Request)> {
        self.slab.iter().filter(|(_, request)| request.result.is_none())
    }

    pub fn all_awaited(&self) -> impl Iterator<Item = usize> {
        self.all_pending().filter(|(_, request)| request.waker.is_some()).map(|(index, _)| index)
    }

    #[inline(always)]
    pub fn any_unfinished(&self) -> bool {
        self.unfinished > 0
    }

    #[inline(always)]
    pub fn any_awaited(&self) -> bool {
        self.awaited > 0
    }

    #[inline(always)]
    pub fn exists(&self, id: RequestId) -> bool {
        self.slab.get(id.index).is_some_and(|request| request.serial == id.serial)
    }

    #[inline(always)]
    pub fn error_of(&self, id: RequestId) -> Option<&Error> {
        self.slab.get(id.index).filter(|request| request.serial == id.serial)?.result.as_ref()?.as_ref().err()
    }

    /// Takes a finished request's result. `None` if it is unfinished, or was collected before.
    #[inline(always)]
    pub fn collect(&mut self, id: RequestId) -> Option<Result<Outcome>> {
        let request = self.slab.get_mut(id.index).filter(|request| request.serial == id.serial)?;
        let result = request.result.take()?;
        self.slab.remove(id.index);
        Some(result)
    }

    /// Returns false if the request has finished already.
    pub fn wake_when_finished(&mut self, id: RequestId, waker: &Waker) -> bool {
        let Some(index) = self.pending(id) else { return false };
        self.awaited += usize::from(self.slab[index].waker.replace(waker.clone()).is_none());
        true
    }

    #[inline(always)]
    fn finish(&mut self, index: usize, result: Result<Outcome>) {
        self.unfinished -= 1;
        self.failures += u64::from(result.is_err());
        let request = &mut self.slab[index];
        if let Some(waker) = request.waker.take() {
            self.awaited -= 1;
            self.woken.push(waker);
        }
        if request.is_detached {
            self.slab.remove(index);
            return;
        }
        request.result = Some(match result {
            Ok(outcome) => Ok(Outcome { owned: outcome.owned.or(request.kept.take()), ..outcome }),
            Err(error) => Err(error.at(request.call)),
        });
    }
}

impl RequestId {
    #[inline(always)]
    pub(super) fn index(self) -> usize {
        self.index
    }
}

impl Core {
    /// A send or a receive has ended well.
    #[inline(always)]
    pub(super) fn transferred(&mut self, owner: Owner, outcome: Outcome) {
        match self.requests.at(owner.request()).purpose {
            Purpose::Collective { run } => self.step_transferred(run, owner, outcome),
            _ => self.finish(owner.request(), Ok(outcome)),
        }
    }

    /// Ends a request that has nothing left in any queue.
    #[inline(always)]
    pub(super) fn finish(&mut self, request: usize, result: Result<Outcome>) {
        self.requests.finish(request, result);
        self.has_news = true;
        self.changes += 1;
    }

    /// Ends unfinished requests with an error. Afterwards the engine holds no view of their buffers.
    #[cold]
    pub(super) fn fail(&mut self, requests: &[usize], error: &Error) {
        let mut sorted = requests.to_vec();
        sorted.sort_unstable();
        let is_failed = |owner: Owner| sorted.binary_search(&owner.request()).is_ok();
        // A loss or a revocation reaches the other side by itself, and tells it more than a withdrawal would.
        let tell_peers =
            !matches!(error.kind(), ErrorKind::RankLost | ErrorKind::Revoked | ErrorKind::JobEnded);
        self.drop_sends(is_failed, tell_peers);
        self.drop_receives(is_failed);
        self.ready.retain(|&step| !is_failed(step));
        for &request in requests {
            if let Purpose::Collective { run } = self.requests.at(request).purpose {
                self.runs.remove(run);
            }
            self.finish(request, Err(error.clone()));
        }
    }

    /// Ends the unfinished requests that `chosen` picks.
    #[cold]
    pub(super) fn fail_where(&mut self, error: &Error, chosen: impl Fn(&Self, &Request) -> bool) {
        let requests = self.requests.all_pending().filter(|(_, request)| chosen(self, request));
        self.fail(&requests.map(|(index, _)| index).collect::<Vec<_>>(), error);
    }

    /// Ends and forgets requests, finished or not, so that their buffers can be released.
    pub fn cancel(&mut self, ids: &[RequestId]) {
        let pending: Vec<usize> = ids.iter().filter_map(|&id| self.requests.pending(id)).collect();
        if !pending.is_empty() {
            self.fail(&pending, &Error::new(ErrorKind::Cancelled, "cancelled"));
        }
        for &id in ids {
            self.requests.collect(id);
        }
    }

    /// Gives up the result of a request that owns its buffers. Others count on a send or a collective, so
    /// that goes on; a receive is cancelled.
    pub fn detach(&mut self, id: RequestId) {
        match self.requests.pending(id).map(|index| &mut self.requests.slab[index]) {
            Some(request) if !matches!(request.purpose, Purpose::Receive { .. }) => {
                request.is_detached = true
            }
            _ => self.cancel(&[id]),
        }
    }
}
