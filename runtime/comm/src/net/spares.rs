//! The buffers of frames that have been dealt with, kept for the next ones.
//!
//! The allocator gives blocks of this size back to the kernel, and faulting them in again for each frame costs
//! more than encrypting it.

use std::sync::Arc;

use bytes::Bytes;
use parking_lot::Mutex;

/// Smaller frames are left to the allocator.
const LEAST_BYTES: usize = 8 << 10;
const MOST_KEPT_BYTES: usize = 16 << 20;

/// One rank's spare buffers.
#[derive(Clone, Default)]
pub(super) struct Spares(Arc<Mutex<Stack>>);

/// The last buffer to come back is the likeliest to be in a cache.
#[derive(Default)]
struct Stack {
    buffers: Vec<Vec<u8>>,
    bytes: usize,
}

impl Spares {
    /// An empty buffer with room for `bytes`.
    pub(super) fn take(&self, bytes: usize) -> Vec<u8> {
        let spare = if bytes < LEAST_BYTES { None } else { self.0.lock().pop() };
        spare.filter(|spare| spare.capacity() >= bytes).unwrap_or_else(|| Vec::with_capacity(bytes))
    }

    /// A frame whose buffer comes back when its last clone is dropped.
    pub(super) fn lend(&self, buffer: Vec<u8>) -> Bytes {
        match buffer.len() {
            ..LEAST_BYTES => buffer.into(),
            _ => Bytes::from_owner(Loan { buffer, lender: self.clone() }),
        }
    }
}

impl Stack {
    fn pop(&mut self) -> Option<Vec<u8>> {
        self.buffers.pop().inspect(|buffer| self.bytes -= buffer.capacity())
    }

    fn push(&mut self, mut buffer: Vec<u8>) {
        if self.bytes + buffer.capacity() <= MOST_KEPT_BYTES {
            buffer.clear();
            self.bytes += buffer.capacity();
            self.buffers.push(buffer);
        }
    }
}

struct Loan {
    buffer: Vec<u8>,
    lender: Spares,
}

impl AsRef<[u8]> for Loan {
    fn as_ref(&self) -> &[u8] {
        &self.buffer
    }
}

impl Drop for Loan {
    fn drop(&mut self) {
        self.lender.0.lock().push(std::mem::take(&mut self.buffer));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_buffer_comes_back_empty_after_its_last_clone() {
        let spares = Spares::default();
        let frame = spares.lend(vec![7; LEAST_BYTES]);
        let (address, clone) = (frame.as_ptr(), frame.clone());
        drop(frame);
        assert_eq!(spares.0.lock().bytes, 0);
        drop(clone);
        let again = spares.take(LEAST_BYTES);
        assert_eq!((again.as_ptr(), again.len()), (address, 0));
    }

    #[test]
    fn no_more_than_the_limit_is_kept() {
        let spares = Spares::default();
        drop([(); 3].map(|()| spares.lend(vec![0; MOST_KEPT_BYTES / 2])));
        assert_eq!(spares.0.lock().bytes, MOST_KEPT_BYTES);
    }
}
