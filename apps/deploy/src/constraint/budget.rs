//! Counting a search's steps, so that it ends, and ends alike on every machine.

use std::cell::Cell;

/// The steps allowed for an exact answer about one rank count.
pub(crate) const THOROUGH: u64 = 4_000_000;

/// The steps that a search may still take.
pub(crate) struct Budget(Cell<u64>);

/// A [`Budget`] ran out.
#[derive(Debug)]
pub(crate) struct Exhausted;

pub(crate) type Searched<T> = Result<T, Exhausted>;

impl Budget {
    pub(crate) fn new(steps: u64) -> Self {
        Self(Cell::new(steps))
    }

    pub(crate) fn left(&self) -> u64 {
        self.0.get()
    }

    pub(crate) fn spend(&self, steps: usize) -> Searched<()> {
        self.0.set(self.left().saturating_sub(steps as u64));
        if self.left() == 0 { Err(Exhausted) } else { Ok(()) }
    }
}
