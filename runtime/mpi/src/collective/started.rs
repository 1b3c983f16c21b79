//! Collectives that have started.

use std::pin::Pin;

use tierlink::untyped::{self, Outcome};

use crate::comm::Comm;
use crate::datatype::{Buffer, Datatype};
use crate::error::Result;
use crate::op::User;
use crate::{process, request};

/// Whether the caller is going to wait at once, so that it may as well wait while it starts the collective.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Mode {
    Blocking,
    NonBlocking,
}

pub(crate) enum Started {
    Done,
    /// One request, on the program's own memory.
    Engine(untyped::Request),
    Stages(Pin<Box<dyn Future<Output = Result<()>> + Send>>),
}

impl Started {
    pub fn stages(stages: impl Future<Output = Result<()>> + Send + 'static) -> Self {
        Self::Stages(Box::pin(stages))
    }
}

/// An engine request, with the buffers that it uses. Dropping it ends the request before they are freed.
pub(super) struct InFlight<Buffers = Buffer> {
    request: Option<untyped::Request>,
    _buffers: Buffers,
}

impl InFlight {
    /// A message that the program cannot match, to one of the communicator's peers.
    pub fn send(comm: &Comm, to: usize, tag: u32, data: &Buffer) -> Result<Self> {
        Ok(Self::new(comm.private_send(to, tag, data.memory())?, data.clone()))
    }

    pub fn receive(comm: &Comm, from: usize, tag: u32, into: &Buffer) -> Result<Self> {
        Ok(Self::new(comm.private_receive(from, tag, into.memory())?, into.clone()))
    }
}

impl<Buffers> InFlight<Buffers> {
    pub fn new(request: impl Into<Option<untyped::Request>>, buffers: Buffers) -> Self {
        Self { request: request.into(), _buffers: buffers }
    }

    pub async fn finish(mut self) -> Result<Outcome> {
        let Some(request) = self.request else { return Ok(Outcome::default()) };
        let result = request::finished(request).await;
        self.request = None;
        result
    }

    /// Applies the program's operator for a reduction, until that has only its result left to take.
    pub async fn apply_operator(&mut self, user: &User, datatype: &Datatype) -> Result<()> {
        let Some(request) = self.request else { return Ok(()) };
        let tasks = process::tasks()?;
        loop {
            tasks.until_finished(request).await?;
            let due = tasks.lock()?.take_due_reductions(request);
            if due.is_empty() {
                return Ok(());
            }
            for mut reduction in due {
                user.apply_packed(datatype, &mut reduction.left, &mut reduction.right)?;
                tasks.lock()?.finish_reduction(request, &reduction);
            }
        }
    }
}

impl<Buffers> Drop for InFlight<Buffers> {
    fn drop(&mut self) {
        // Without an engine to lock, nothing uses the buffers any more.
        if let Some(request) = self.request
            && let Ok(mut engine) = process::tasks().and_then(|tasks| tasks.lock())
        {
            engine.abandon(request);
        }
    }
}

/// Waits for all, so that one message that does not fit costs no other rank its own. Returns the first error.
pub(super) async fn finish_all(transfers: Vec<InFlight>) -> Result<()> {
    let mut result = Ok(());
    for transfer in transfers {
        result = result.and(transfer.finish().await.map(drop));
    }
    result
}
