//! Waiting for requests and testing them. Their results are left in them, for the caller to take.
//!
//! A list may have gaps, for null requests. Those and inactive ones count as finished where all must be, and are
//! passed over where some must be.

use tierlink::untyped::{self, EngineLock};

use super::{Request, State};
use crate::error::Result;
use crate::process;

enum Progress {
    Inactive,
    Pending(Option<untyped::Request>),
    Finished,
}

impl Request {
    #[inline(always)]
    fn progress(&self, engine: &mut EngineLock<'_>) -> Progress {
        let mut state = self.state.lock();
        let is_finished = match &*state {
            State::Inactive => return Progress::Inactive,
            &State::Engine(request) | &State::Receive(request) => {
                let Some(outcome) = engine.take(request) else { return Progress::Pending(Some(request)) };
                *state = State::Finished(self.status_of(&state, outcome));
                true
            }
            State::Task(result) => result.get().is_some(),
            State::Generalized(generalized) => generalized.is_complete(),
            State::Unready => false,
            State::Finished(_) => true,
        };
        if is_finished { Progress::Finished } else { Progress::Pending(None) }
    }
}

#[inline]
pub(crate) fn wait_all<'r>(requests: impl Iterator<Item = Option<&'r Request>>) -> Result<()> {
    let (tasks, mut requests) = (process::tasks()?, requests.flatten().peekable());
    // The usual case, under one hold of the engine: sends and receives, and nothing else to drive.
    if tasks.is_idle() {
        let mut engine = tasks.enter()?;
        while let Some(request) = requests.peek() {
            match request.progress(&mut engine) {
                Progress::Pending(Some(pending)) if tasks.is_idle() => {
                    engine.wait_for_any(&[pending], || !tasks.is_idle())?
                }
                Progress::Pending(_) => break,
                Progress::Inactive | Progress::Finished => drop(requests.next()),
            }
        }
    }
    for request in requests {
        tasks.wait_for(|awaited| match request.progress(&mut tasks.lock()?) {
            Progress::Pending(pending) => {
                awaited.extend(pending);
                Ok(None)
            }
            Progress::Inactive | Progress::Finished => Ok(Some(())),
        })?;
    }
    Ok(())
}

/// Whether all have finished.
pub(crate) fn test_all<'r>(requests: impl Iterator<Item = Option<&'r Request>>) -> Result<bool> {
    let tasks = process::tasks()?;
    tasks.progress()?;
    let mut engine = tasks.lock()?;
    Ok(requests.flatten().all(|request| !matches!(request.progress(&mut engine), Progress::Pending(_))))
}

/// Waits until one has finished, and returns the places of up to `most` that have. `None` if none is active.
pub(crate) fn wait_some<'r>(
    requests: impl Iterator<Item = Option<&'r Request>> + Clone,
    most: usize,
) -> Result<Option<Vec<usize>>> {
    process::tasks()?.wait_for(|awaited| {
        let finished = find_finished(requests.clone(), most, awaited)?;
        Ok(Some(finished).filter(|finished| finished.as_ref().is_none_or(|places| !places.is_empty())))
    })
}

/// As [`wait_some`], but returns at once, perhaps with no places.
pub(crate) fn test_some<'r>(
    requests: impl Iterator<Item = Option<&'r Request>>,
    most: usize,
) -> Result<Option<Vec<usize>>> {
    process::tasks()?.progress()?;
    find_finished(requests, most, &mut Vec::new())
}

fn find_finished<'r>(
    requests: impl Iterator<Item = Option<&'r Request>>,
    most: usize,
    awaited: &mut Vec<untyped::Request>,
) -> Result<Option<Vec<usize>>> {
    let mut engine = process::tasks()?.lock()?;
    let (mut finished, mut any_pending) = (Vec::new(), false);
    for (place, request) in requests.enumerate() {
        match request.map_or(Progress::Inactive, |request| request.progress(&mut engine)) {
            Progress::Inactive => {}
            Progress::Pending(pending) => {
                any_pending = true;
                awaited.extend(pending);
            }
            Progress::Finished => finished.push(place),
        }
        if finished.len() == most {
            break;
        }
    }
    Ok((any_pending || !finished.is_empty()).then_some(finished))
}
