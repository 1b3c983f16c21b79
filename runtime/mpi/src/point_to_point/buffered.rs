//! The buffers of buffered sends.
//!
//! Messages are copied to the heap and not into the program's buffer, whose size only limits how much may be under way.
//! So none is refused for fragmentation, and `MPI_BSEND_OVERHEAD` is never needed.
//!
//! A send uses its communicator's buffer if there is one, else its session's, and else the process's.

use std::collections::VecDeque;

use parking_lot::Mutex;
use tierlink::untyped;

use crate::error::{Class, Error, Result};
use crate::{process, request};

/// What the program has attached.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Attachment {
    Memory {
        address: usize,
        bytes: usize,
    },
    /// `MPI_BUFFER_AUTOMATIC`
    Automatic,
}

#[derive(Default)]
pub(crate) struct SendBuffer(Mutex<State>);

#[derive(Default)]
struct State {
    attachment: Option<Attachment>,
    /// The sends that have not been seen to finish, oldest first, with their lengths.
    pending: VecDeque<(untyped::Request, usize)>,
    used: usize,
}

impl SendBuffer {
    pub fn is_attached(&self) -> bool {
        self.0.lock().attachment.is_some()
    }

    pub fn attach(&self, attachment: Attachment) -> Result<()> {
        let mut state = self.0.lock();
        if state.attachment.is_some() {
            return Err(Error::new(Class::Buffer, "a buffer is attached already"));
        }
        state.attachment = Some(attachment);
        Ok(())
    }

    /// Waits for the buffered sends, and returns what was attached.
    pub fn detach(&self) -> Result<Option<Attachment>> {
        request::block_on(self.flush())?;
        Ok(self.0.lock().attachment.take())
    }

    /// Ends once the sends that are buffered now have finished.
    pub fn flush(&self) -> impl Future<Output = Result<()>> + Send + use<> {
        let mut state = self.0.lock();
        state.used = 0;
        let pending = std::mem::take(&mut state.pending);
        async move {
            for (send, _) in pending {
                request::finished(send).await?;
            }
            Ok(())
        }
    }

    /// Calls `start` if there is room for so many bytes, and counts them until its send has finished.
    pub(super) fn send(
        &self,
        bytes: usize,
        start: impl FnOnce() -> Result<Option<untyped::Request>>,
    ) -> Result<()> {
        let mut state = self.0.lock();
        let capacity = match state.attachment {
            Some(Attachment::Memory { bytes, .. }) => bytes,
            Some(Attachment::Automatic) => usize::MAX,
            None => {
                return Err(Error::new(Class::Buffer, "no buffer is attached; call MPI_Buffer_attach first"));
            }
        };
        state.reclaim(capacity.saturating_sub(bytes))?;
        if bytes > capacity - state.used {
            let cause = format!(
                "the message has {bytes} bytes, but only {} of the attached buffer's {capacity} are free",
                capacity - state.used
            );
            return Err(Error::new(Class::Buffer, cause));
        }
        if let Some(send) = start()? {
            state.pending.push_back((send, bytes));
            state.used += bytes;
        }
        Ok(())
    }
}

impl State {
    /// Forgets finished sends: the oldest ones, and all of them if more than `most_used` bytes would else be in use.
    fn reclaim(&mut self, most_used: usize) -> Result<()> {
        let mut engine = process::tasks()?.lock()?;
        if self.used > most_used {
            engine.progress();
        }
        let mut place = 0;
        while let Some(&(send, bytes)) = self.pending.get(place) {
            match engine.take(send) {
                Some(result) => {
                    self.pending.remove(place);
                    self.used -= bytes;
                    result?;
                }
                None if self.used > most_used => place += 1,
                None => break,
            }
        }
        Ok(())
    }
}
