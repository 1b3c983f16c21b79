//! Starting, completing, cancelling and freeing requests.

use std::iter::once;

use crate::abi::*;
use crate::request::{self, Request};
use crate::status::Status;

object!(Request, REQUEST, {
    #[inline(always)]
    fn is_constant(&self) -> bool {
        self.is_constant
    }
});

pub fn start(request: HandleMut<Request>) -> Result<()> {
    with_handler_of(request.object()?, Request::start)
}

pub fn startall(count: usize, array_of_requests: HandlesMut<Request>) -> Result<()> {
    array_of_requests.iter(count)?.try_for_each(|request| {
        let request =
            request.ok_or_else(|| Error::new(Class::Request, "MPI_REQUEST_NULL cannot be started"))?;
        with_handler_of(request, Request::start)
    })
}

pub fn pready(partition: usize, request: &Request) -> Result<()> {
    with_handler_of(request, |request| request.mark_ready(partition))
}

pub fn pready_range(partition_low: usize, partition_high: usize, request: &Request) -> Result<()> {
    (partition_low..=partition_high).try_for_each(|partition| pready(partition, request))
}

pub fn pready_list(length: usize, array_of_partitions: Array<usize>, request: &Request) -> Result<()> {
    array_of_partitions.to_vec(length)?.into_iter().try_for_each(|partition| pready(partition, request))
}

pub fn parrived(request: Option<&Request>, partition: usize, flag: Out<bool>) -> Result<()> {
    flag.set(
        request
            .map_or(Ok(true), |request| with_handler_of(request, |request| request.has_arrived(partition)))?,
    );
    Ok(())
}

#[inline(always)]
pub fn wait(request: HandleMut<Request>, status: StatusOut) -> Result<()> {
    request::wait_all(once(request.get()?))?;
    report(status, complete(request)?);
    Ok(())
}

pub fn test(request: HandleMut<Request>, flag: Out<bool>, status: StatusOut) -> Result<()> {
    let is_finished = request::test_all(once(request.get()?))?;
    flag.set(is_finished);
    if is_finished {
        report(status, complete(request)?);
    }
    Ok(())
}

pub fn waitall(
    count: usize,
    array_of_requests: HandlesMut<Request>,
    array_of_statuses: Statuses,
) -> Result<()> {
    request::wait_all(array_of_requests.iter(count)?)?;
    report_each((0..count).map(|place| complete(array_of_requests.at(place))), array_of_statuses)?;
    // The standard leaves these fields alone, but MPICH sets them in this one call, and programs check them.
    (0..count).try_for_each(|place| array_of_statuses.at(place).map(|status| status.set_error(0)))
}

pub fn testall(
    count: usize,
    array_of_requests: HandlesMut<Request>,
    flag: Out<bool>,
    array_of_statuses: Statuses,
) -> Result<()> {
    let are_finished = request::test_all(array_of_requests.iter(count)?)?;
    flag.set(are_finished);
    let finished = 0..if are_finished { count } else { 0 };
    report_each(finished.map(|place| complete(array_of_requests.at(place))), array_of_statuses)
}

pub fn waitany(
    count: usize,
    array_of_requests: HandlesMut<Request>,
    index: Out<Option<Index>>,
    status: StatusOut,
) -> Result<()> {
    let finished = request::wait_some(array_of_requests.iter(count)?, 1)?;
    report_one(finished, |place| complete(array_of_requests.at(place)), index, status)
}

pub fn testany(
    count: usize,
    array_of_requests: HandlesMut<Request>,
    index: Out<Option<Index>>,
    flag: Out<bool>,
    status: StatusOut,
) -> Result<()> {
    let finished = request::test_some(array_of_requests.iter(count)?, 1)?;
    flag.set(finished.as_ref().is_none_or(|places| !places.is_empty()));
    report_one(finished, |place| complete(array_of_requests.at(place)), index, status)
}

pub fn waitsome(
    incount: usize,
    array_of_requests: HandlesMut<Request>,
    outcount: Out<Option<usize>>,
    array_of_indices: OutArray<Index>,
    array_of_statuses: Statuses,
) -> Result<()> {
    let finished = request::wait_some(array_of_requests.iter(incount)?, incount)?;
    report_some(
        finished,
        |place| complete(array_of_requests.at(place)),
        outcount,
        array_of_indices,
        array_of_statuses,
    )
}

pub fn testsome(
    incount: usize,
    array_of_requests: HandlesMut<Request>,
    outcount: Out<Option<usize>>,
    array_of_indices: OutArray<Index>,
    array_of_statuses: Statuses,
) -> Result<()> {
    let finished = request::test_some(array_of_requests.iter(incount)?, incount)?;
    report_some(
        finished,
        |place| complete(array_of_requests.at(place)),
        outcount,
        array_of_indices,
        array_of_statuses,
    )
}

pub fn request_get_status(request: Option<&Request>, flag: Out<bool>, status: StatusOut) -> Result<()> {
    let is_finished = request::test_all(once(request))?;
    flag.set(is_finished);
    if is_finished {
        report(status, peek(request)?);
    }
    Ok(())
}

pub fn request_get_status_all(
    count: usize,
    array_of_requests: Array<Option<&Request>>,
    flag: Out<bool>,
    array_of_statuses: Statuses,
) -> Result<()> {
    let requests = array_of_requests.to_vec(count)?;
    let are_finished = request::test_all(requests.iter().copied())?;
    flag.set(are_finished);
    report_each(requests.into_iter().filter(|_| are_finished).map(peek), array_of_statuses)
}

pub fn request_get_status_any(
    count: usize,
    array_of_requests: Array<Option<&Request>>,
    index: Out<Option<Index>>,
    flag: Out<bool>,
    status: StatusOut,
) -> Result<()> {
    let requests = array_of_requests.to_vec(count)?;
    let finished = request::test_some(requests.iter().copied(), 1)?;
    flag.set(finished.as_ref().is_none_or(|places| !places.is_empty()));
    report_one(finished, |place| peek(requests[place]), index, status)
}

pub fn request_get_status_some(
    incount: usize,
    array_of_requests: Array<Option<&Request>>,
    outcount: Out<Option<usize>>,
    array_of_indices: OutArray<Index>,
    array_of_statuses: Statuses,
) -> Result<()> {
    let requests = array_of_requests.to_vec(incount)?;
    let finished = request::test_some(requests.iter().copied(), incount)?;
    report_some(finished, |place| peek(requests[place]), outcount, array_of_indices, array_of_statuses)
}

pub fn cancel(request: HandleMut<Request>) -> Result<()> {
    with_handler_of(request.object()?, Request::cancel)
}

pub fn request_free(request: HandleMut<Request>) -> Result<()> {
    if let Some(generalized) = request.object()?.as_generalized() {
        return generalized.free(request.free_later());
    }
    request.object()?.free()?;
    request.free()
}

/// Waits for a request that has no handle.
pub(super) fn wait_for(request: &Request) -> Result<Status> {
    request::wait_all(once(Some(request)))?;
    with_handler_of(request, Request::take_result)
}

/// Takes the result of a request that has finished, and frees it unless it is persistent.
#[inline(always)]
fn complete(handle: HandleMut<Request>) -> Result<Status> {
    let Some(request) = handle.get()? else { return Ok(Status::empty()) };
    let result = with_handler_of(request, Request::take_result);
    if !request.is_persistent() {
        handle.free()?;
    }
    result
}

fn peek(request: Option<&Request>) -> Result<Status> {
    request.map_or(Ok(Status::empty()), |request| with_handler_of(request, Request::result))
}

/// Makes an error of `action` go to the handler of the request's communicator.
#[inline(always)]
fn with_handler_of<T>(request: &Request, action: impl FnOnce(&Request) -> Result<T>) -> Result<T> {
    action(request).inspect_err(|_| request.comm().into_iter().for_each(raise_on))
}

/// A status's error field is left alone, but the empty status has `MPI_SUCCESS` there.
#[inline(always)]
fn report(into: StatusOut, status: Status) {
    into.set(status);
    if status == Status::empty() {
        into.set_error(0);
    }
}

/// `finished` holds one place at most, and is `None` if no request is active.
fn report_one(
    finished: Option<Vec<usize>>,
    result_at: impl FnOnce(usize) -> Result<Status>,
    index: Out<Option<Index>>,
    status: StatusOut,
) -> Result<()> {
    let place = finished.as_ref().and_then(|places| places.first().copied());
    index.set(place.map(Index));
    if place.is_some() || finished.is_none() {
        report(status, place.map_or(Ok(Status::empty()), result_at)?);
    }
    Ok(())
}

fn report_some(
    finished: Option<Vec<usize>>,
    result_at: impl FnMut(usize) -> Result<Status>,
    count: Out<Option<usize>>,
    indices: OutArray<Index>,
    statuses: Statuses,
) -> Result<()> {
    count.set(finished.as_ref().map(Vec::len));
    let places = finished.unwrap_or_default();
    indices.fill(places.iter().copied().map(Index))?;
    report_each(places.into_iter().map(result_at), statuses)
}

/// Writes each result to its status. If any is an error, so is the call, and each status's error field says which.
#[inline(always)]
fn report_each(results: impl Iterator<Item = Result<Status>>, statuses: Statuses) -> Result<()> {
    let mut first_failure = None;
    for (place, result) in results.enumerate() {
        let status = statuses.at(place)?;
        match result {
            Ok(received) => {
                report(status, received);
                if first_failure.is_some() {
                    status.set_error(0);
                }
            }
            Err(error) => {
                status.set(Status::empty());
                status.set_error(error_code(&error));
                if first_failure.is_none() {
                    (0..place)
                        .try_for_each(|before| statuses.at(before).map(|status| status.set_error(0)))?;
                    first_failure = Some(error);
                }
            }
        }
    }
    first_failure.map_or(Ok(()), |error| Err(error.with_class(Class::InStatus)))
}
