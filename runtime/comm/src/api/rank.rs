//! What all the communicators of one rank share, and how a rank ends its trace and gives up.

use std::io;
use std::sync::atomic::AtomicU32;
use std::sync::{Arc, OnceLock, mpsc};

use tokio::runtime::Handle;

use crate::driver::{Driver, EngineGuard};
use crate::error::{Error, ErrorKind, Result};
use crate::link::Network;
use tierlink_control::Session;
use tierlink_trace_format::Recorder;

pub(crate) struct Rank {
    pub driver: Arc<Driver>,
    pub session: Session,
    pub network: Arc<Network>,
    pub contexts_reserved: AtomicU32,
    tokio: Handle,
    /// Whether the rank is one of a test's threads, which may not end the process.
    is_thread: bool,
    /// Why a rank that is a thread has aborted.
    aborted: OnceLock<Error>,
    trace_failure: OnceLock<Error>,
}

impl Rank {
    /// Must be called on the runtime that serves `session`.
    pub fn new(driver: Arc<Driver>, session: Session, network: Arc<Network>, is_thread: bool) -> Self {
        let (contexts_reserved, aborted, trace_failure) = Default::default();
        let tokio = Handle::current();
        Self { driver, session, network, contexts_reserved, tokio, is_thread, aborted, trace_failure }
    }

    /// Tells the coordinator why this rank gives up, and waits until it knows.
    pub fn fail(&self, status: u8, message: String, ends_the_job: bool) {
        // The job fails either way, and this cause matters more.
        let _ = self.end_trace();
        let (session, (done, wait)) = (self.session.clone(), mpsc::channel::<()>());
        self.tokio.spawn(async move {
            if ends_the_job {
                session.abort(status, message).await;
            } else {
                session.fail(status, message).await;
            }
            drop(done);
        });
        let _ = wait.recv();
    }

    pub fn abort(&self, status: u8, message: String) -> ! {
        if self.driver.is_in_forked_child() {
            eprintln!("error: {message}");
            std::process::exit(status.into());
        }
        if self.is_thread {
            self.aborted.get_or_init(|| Error::other(&message));
            self.fail(status, message.clone(), true);
            std::panic::resume_unwind(Box::new(message));
        }
        if self.session.in_process() {
            eprintln!("error: {message}");
        }
        self.fail(status, message, true);
        std::process::exit(status.into())
    }

    pub fn aborted(&self) -> Option<&Error> {
        self.aborted.get()
    }

    /// Writes out the events so far. A trace that cannot be written ends there, and the job's work goes on.
    pub fn flush_trace(&self, engine: &mut EngineGuard<'_>) {
        if let Some(recorder) = engine.recorder()
            && let Err(error) = recorder.flush(self.session.clock_offset())
        {
            *engine.recorder() = None;
            self.note_trace_failure(error);
        }
    }

    /// Stores the rest of the trace, and fails unless all of it has been written.
    pub fn end_trace(&self) -> Result<()> {
        let recorder = self.driver.lock()?.recorder().take();
        let finish =
            |recorder: Recorder| recorder.finish(self.session.clock_offset(), &self.network.site_traffic());
        if let Some(Err(error)) = recorder.map(finish) {
            self.note_trace_failure(error);
        }
        self.trace_failure.get().cloned().map_or(Ok(()), Err)
    }

    fn note_trace_failure(&self, cause: io::Error) {
        let message = format!("the trace of rank {} is cut short: {cause}", self.session.rank());
        self.trace_failure.get_or_init(|| Error::new(ErrorKind::Io, &message).with_source(cause));
        self.session.incomplete(message);
    }
}
