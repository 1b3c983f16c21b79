//! The partitions of a partitioned send or receive.
//!
//! The buffer travels as one message, once its last partition is ready. The standard promises no partition earlier, and
//! the two sides may then divide it differently.

use parking_lot::Mutex;

use super::{Request, State, test_all};
use crate::error::{Class, Error, Result};
use crate::process;

pub(super) struct Partitions {
    count: usize,
    /// `None` for a receive.
    ready: Option<Mutex<Ready>>,
}

#[derive(Default)]
struct Ready {
    flags: Vec<bool>,
    count: usize,
}

impl Partitions {
    /// Begins a round, and returns whether its transfer must wait for the program.
    pub fn must_wait(&self) -> bool {
        let Some(ready) = &self.ready else { return false };
        *ready.lock() = Ready { flags: vec![false; self.count], count: 0 };
        self.count > 0
    }

    fn check(&self, partition: usize) -> Result<()> {
        if partition >= self.count {
            let cause = format_args!("there is no partition {partition} among {}", self.count);
            return Err(Error::new(Class::Arg, cause));
        }
        Ok(())
    }
}

impl Request {
    /// Divides a persistent send or receive into partitions.
    pub fn partitioned(mut self, count: usize, is_send: bool) -> Self {
        if let Some(persistent) = &mut self.persistent {
            persistent.partitions = Some(Partitions { count, ready: is_send.then(Mutex::default) });
        }
        self
    }

    pub fn mark_ready(&self, partition: usize) -> Result<()> {
        let persistent = self.persistent.as_deref().filter(|_| self.is_active());
        let Some(super::Persistent {
            start,
            partitions: Some(partitions @ Partitions { ready: Some(ready), .. }),
        }) = persistent
        else {
            return Err(Error::new(
                Class::Request,
                "the request is no partitioned send that has been started",
            ));
        };
        partitions.check(partition)?;
        let mut ready = ready.lock();
        if std::mem::replace(&mut ready.flags[partition], true) {
            return Err(Error::new(Class::Arg, format_args!("partition {partition} is ready already")));
        }
        ready.count += 1;
        if ready.count == partitions.count {
            let state =
                start().map_or_else(|error| State::Finished(Err(error)), |send| send.state.into_inner());
            *self.state.lock() = state;
            process::tasks()?.wake()?;
        }
        Ok(())
    }

    pub fn has_arrived(&self, partition: usize) -> Result<bool> {
        let partitions = self.persistent.as_ref().and_then(|persistent| persistent.partitions.as_ref());
        let Some(partitions @ Partitions { ready: None, .. }) = partitions else {
            return Err(Error::new(Class::Request, "the request is no partitioned receive"));
        };
        partitions.check(partition)?;
        test_all([Some(self)].into_iter())
    }
}
