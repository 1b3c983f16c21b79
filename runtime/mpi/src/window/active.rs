//! Synchronisation in which the target takes part: fences, and the epochs of two groups.
//!
//! A target tells each origin that it has posted, and an origin tells each target that its accesses are over. Both are
//! empty messages on the window's communicator.

use tierlink::untyped::{self, Memory};

use super::{Flavor, Window, finish};
use crate::collective::{Barrier, Collective};
use crate::datatype::Buffer;
use crate::error::{Class, Error, Result};
use crate::group::Group;
use crate::{call, process, request};

/// The window's communicator runs no collective that takes private tags.
const POSTED: u32 = 0;
const COMPLETED: u32 = 1;

impl Window {
    /// A collective.
    pub fn fence(&self, opens_epoch: bool) -> Result<()> {
        self.epochs.fence(opens_epoch)?;
        // The others must not be left waiting because an access of this rank's was refused.
        let flushed = finish(self.engine.start_flush(call::current(), None));
        flushed.and(Barrier.run(&self.comm))
    }

    pub fn post(&self, origins: &Group) -> Result<()> {
        let (origins, mut messages) = (self.ranks_of(origins)?, Vec::new());
        self.epochs.check_unexposed()?;
        for origin in origins {
            messages.push(self.comm.private_receive(origin, COMPLETED, nothing())?);
            messages.extend(self.comm.private_send(origin, POSTED, nothing())?);
        }
        self.epochs.expose(messages);
        Ok(())
    }

    /// Waits until the targets have posted, as the standard allows. An access can then go at once.
    pub fn start(&self, targets: &Group) -> Result<()> {
        let targets = self.ranks_of(targets)?;
        self.epochs.start(&targets)?;
        targets
            .into_iter()
            .try_for_each(|target| wait_for([self.comm.private_receive(target, POSTED, nothing())?]))
    }

    pub fn complete(&self) -> Result<()> {
        let targets = self.epochs.complete()?;
        // The message may follow the accesses at once, which saves a round trip. But only a dynamic window's target knows
        // whether they were in range, so there the origin waits for its answer.
        let flushed = finish(match self.flavor {
            Flavor::Dynamic => self.engine.start_flush(call::current(), None),
            _ => self.engine.start_sending(call::current()),
        });
        let mut messages = Vec::new();
        for target in targets {
            messages.extend(self.comm.private_send(target, COMPLETED, nothing())?);
        }
        flushed.and(wait_for(messages))
    }

    pub fn wait(&self) -> Result<()> {
        wait_for(self.epochs.end_exposure()?)
    }

    /// As `wait` if that would return at once. Returns whether it did.
    pub fn test(&self) -> Result<bool> {
        let (messages, tasks) = (self.epochs.end_exposure()?, process::tasks()?);
        tasks.progress()?;
        let mut engine = tasks.lock()?;
        let is_over = messages.iter().all(|&message| engine.is_finished(message));
        drop(engine);
        if is_over {
            wait_for(messages)?;
        } else {
            self.epochs.expose(messages);
        }
        Ok(is_over)
    }

    fn ranks_of(&self, group: &Group) -> Result<Vec<usize>> {
        let rank_of = |member| {
            let missing =
                || Error::new(Class::Group, format_args!("rank {member} of the job is not in the window"));
            self.comm.group().rank_of(member).ok_or_else(missing)
        };
        group.iter().map(rank_of).collect()
    }
}

fn nothing() -> Memory {
    Buffer::empty().memory()
}

/// Takes every result, and returns the first error.
fn wait_for(messages: impl IntoIterator<Item = untyped::Request>) -> Result<()> {
    messages.into_iter().map(|message| request::wait(message).map(drop)).fold(Ok(()), Result::and)
}
