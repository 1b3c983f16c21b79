//! Looking at a message before receiving it.

use std::sync::Arc;

use tierlink::untyped::{self, Interruption};

use super::Source;
use crate::comm::Comm;
use crate::datatype::Buffer;
use crate::error::Result;
use crate::request::Request;
use crate::status::Status;
use crate::{call, process};

/// Whether a probe waits for a message.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Wait {
    Yes,
    No,
}

/// What a matched probe has found.
pub(crate) enum Message {
    SetAside(Arc<Comm>, untyped::Message),
    /// `MPI_MESSAGE_NO_PROC`
    OfNullProcess,
}

impl Message {
    pub fn start_receive(&self, into: &Buffer) -> Result<Request> {
        let Self::SetAside(comm, message) = self else { return Ok(Request::done(Status::of_null_process())) };
        let receive = untyped::start_matched_receive(comm.all(), call::current(), *message, into.memory())?;
        Ok(Request::receiving(comm, receive))
    }
}

pub(crate) fn probe(comm: &Comm, from: Source, wait: Wait) -> Result<Option<Status>> {
    let Some(filter) = from.0 else { return Ok(Some(Status::of_null_process())) };
    let found = look(wait, |unless| untyped::probe(comm.all(), call::current(), filter, unless))?;
    Ok(found.map(|message| comm.status_of(&message)))
}

pub(crate) fn matched_probe(comm: &Arc<Comm>, from: Source, wait: Wait) -> Result<Option<(Message, Status)>> {
    let Some(filter) = from.0 else { return Ok(Some((Message::OfNullProcess, Status::of_null_process()))) };
    let found = look(wait, |unless| untyped::matched_probe(comm.all(), call::current(), filter, unless))?;
    Ok(found.map(|(message, envelope)| (Message::SetAside(comm.clone(), message), comm.status_of(&envelope))))
}

/// Probes, and drives the rank's tasks meanwhile.
fn look<F>(
    wait: Wait,
    probe: impl Fn(Option<Interruption<'_>>) -> tierlink::Result<Option<F>>,
) -> Result<Option<F>> {
    let tasks = process::tasks()?;
    match wait {
        Wait::Yes => tasks.wait_in_probe(|interruption| Ok(probe(Some(interruption))?)).map(Some),
        Wait::No => tasks.run_ready().and_then(|()| Ok(probe(None)?)),
    }
}
