//! Sends, receives and probes of bytes.
//!
//! Each fails as its counterpart among the methods of [`Comm`] does.

#![allow(clippy::missing_errors_doc)]

use super::request::{any_ready, run, start};
use super::{Call, Interruption, Memory, Request, Waited};
use crate::api::Comm;
use crate::element::ElementType;
use crate::engine::task::{Filter, MatchedReceive, MessageId, Outcome, Receive, Send, Sink};
use crate::engine::{Awaited, Engine};
use crate::error::{CallSite, Error, Result};
use crate::memory::allocate;

/// A message that a [`matched_probe`] has set aside.
#[derive(Debug, Clone, Copy)]
pub struct Message(MessageId);

/// Returns once the memory may be used again, or if `synchronous` once a receive has matched.
#[inline(always)]
pub fn send(
    comm: &Comm,
    call: Call,
    to: usize,
    tag: u32,
    data: Memory,
    synchronous: bool,
    is_interrupted: impl Fn() -> bool,
) -> Result<Waited> {
    run(comm, call, sending(comm, to, tag, data, synchronous)?, is_interrupted)
}

/// Starts a [`send`]. Returns `None` if it is done already.
#[inline(always)]
pub fn start_send(
    comm: &Comm,
    call: Call,
    to: usize,
    tag: u32,
    data: Memory,
    synchronous: bool,
) -> Result<Option<Request>> {
    start(comm, call, sending(comm, to, tag, data, synchronous)?)
}

/// Receives a message that is no longer than `into`.
#[inline(always)]
pub fn receive(
    comm: &Comm,
    call: Call,
    filter: Filter,
    into: Memory,
    is_interrupted: impl Fn() -> bool,
) -> Result<Waited> {
    run(comm, call, receiving(comm, filter, into.into_sink()?)?, is_interrupted)
}

/// Starts a [`receive`].
#[inline(always)]
pub fn start_receive(comm: &Comm, call: Call, filter: Filter, into: Memory) -> Result<Request> {
    start(comm, call, receiving(comm, filter, into.into_sink()?)?).map(started)
}

/// Starts to receive a message of any length. The outcome owns it, as a `Vec<u8>`.
pub fn start_receive_vector(comm: &Comm, call: Call, filter: Filter) -> Result<Request> {
    start(comm, call, receiving(comm, filter, Sink::Allocate(allocate::<u8>))?).map(started)
}

/// Starts to receive a message that was set aside.
pub fn start_matched_receive(comm: &Comm, call: Call, message: Message, into: Memory) -> Result<Request> {
    let receive =
        MatchedReceive { message: message.0, element: ElementType::of::<u8>(), sink: into.into_sink()? };
    start(comm, call, receive).map(started)
}

/// Describes the message that a receive would get. With `wait_unless`, it waits until there is one.
pub fn probe(
    comm: &Comm,
    call: Call,
    filter: Filter,
    wait_unless: Option<Interruption<'_>>,
) -> Result<Option<Outcome>> {
    find(comm, call.into(), filter, wait_unless, Engine::probe)
}

/// As [`probe`], and sets the message aside, so that no other receive or probe can get it.
pub fn matched_probe(
    comm: &Comm,
    call: Call,
    filter: Filter,
    wait_unless: Option<Interruption<'_>>,
) -> Result<Option<(Message, Outcome)>> {
    let found = find(comm, call.into(), filter, wait_unless, Engine::matched_probe)?;
    Ok(found.map(|(id, outcome)| (Message(id), outcome)))
}

fn find<F>(
    comm: &Comm,
    call: CallSite,
    filter: Filter,
    wait_unless: Option<Interruption<'_>>,
    look: fn(&mut Engine, u64, Filter) -> Result<Option<F>>,
) -> Result<Option<F>> {
    filter.source.map_or(Ok(()), |source| check_rank(comm, source))?;
    let (context, mut engine) = (comm.state.context, comm.driver().enter(call)?);
    let mut found = look(&mut engine, context, filter);
    if matches!(found, Ok(None)) {
        if let Some(Interruption { requests, is_due }) = wait_unless {
            let is_over = |engine: &mut Engine| {
                found = look(engine, context, filter);
                !matches!(found, Ok(None)) || any_ready(engine, requests) || is_due()
            };
            engine.wait(None, || Awaited::Probe { call, context, filter }, is_over);
        } else {
            engine.poll();
            found = look(&mut engine, context, filter);
        }
    }
    found.map_err(|error| error.at(call))
}

#[inline(always)]
fn sending(comm: &Comm, peer: usize, tag: u32, data: Memory, synchronous: bool) -> Result<Send<'static>> {
    check_rank(comm, peer)?;
    Ok(Send { peer, tag, element: ElementType::of::<u8>(), payload: data.into_payload(), synchronous })
}

#[inline(always)]
fn receiving(comm: &Comm, filter: Filter, sink: Sink<'static>) -> Result<Receive<'static>> {
    filter.source.map_or(Ok(()), |source| check_rank(comm, source))?;
    Ok(Receive { filter, element: ElementType::of::<u8>(), sink })
}

#[inline(always)]
fn check_rank(comm: &Comm, world_rank: usize) -> Result<()> {
    match comm.state.group.rank_of(world_rank) {
        Some(_) => Ok(()),
        None => Err(Error::invalid(format!("rank {world_rank} is no member of the communicator"))),
    }
}

#[inline(always)]
fn started(receive: Option<Request>) -> Request {
    receive.expect("only a send is done as soon as it starts")
}
