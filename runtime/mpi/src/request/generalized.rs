//! Generalized requests, whose operation the program carries out itself.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;

use parking_lot::Mutex;

use crate::error::Result;
use crate::process;
use crate::status::Status;

/// The functions that the program gave to `MPI_Grequest_start`.
pub(crate) trait Callbacks: Send + Sync {
    fn query(&self) -> Result<Status>;

    fn free(&self) -> Result<()>;

    fn cancel(&self, is_complete: bool) -> Result<()>;
}

pub(crate) struct Generalized {
    pub callbacks: Box<dyn Callbacks>,
    is_complete: AtomicBool,
    /// Set if the program has freed the request before it was complete.
    release: Mutex<Option<Box<dyn FnOnce() + Send>>>,
}

impl Generalized {
    pub fn new(callbacks: impl Callbacks + 'static) -> Self {
        Self { callbacks: Box::new(callbacks), is_complete: false.into(), release: Mutex::new(None) }
    }

    pub fn is_complete(&self) -> bool {
        self.is_complete.load(SeqCst)
    }

    pub fn complete(&self) -> Result<()> {
        self.is_complete.store(true, SeqCst);
        process::tasks()?.wake()?;
        self.end_if_due()
    }

    /// Gives up the result. `release` is called once the request is complete too, since until then the program needs its
    /// handle.
    pub fn free(&self, release: impl FnOnce() + Send + 'static) -> Result<()> {
        *self.release.lock() = Some(Box::new(release));
        self.end_if_due()
    }

    fn end_if_due(&self) -> Result<()> {
        let Some(release) = self.release.lock().take_if(|_| self.is_complete()) else { return Ok(()) };
        release();
        self.callbacks.free()
    }
}
