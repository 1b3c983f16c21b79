//! A job on a thread of its own, for callers with or without an async runtime.

use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use tokio::sync::mpsc::{UnboundedSender, unbounded_channel};

use crate::launcher::{self, Interruption};
use crate::{Error, Event, Job, Outcome, Result, os};

impl Job {
    /// Runs the job to its end. Warnings go to standard error.
    ///
    /// # Errors
    /// If it could not be started. No rank has run then.
    pub fn run(self) -> Result<Outcome> {
        self.spawn(drop)?.1.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    }

    /// Starts the job in the background.
    ///
    /// # Errors
    /// If no thread can be started. All other errors come from [`Running::wait`].
    pub fn start(self) -> Result<Running> {
        let (report, events) = mpsc::channel();
        // Nobody may be listening any more, which is no fault.
        let (stop, thread) = self.spawn(move |event| drop(report.send(event)))?;
        Ok(Running { events, stop, thread: Some(thread) })
    }

    fn spawn(
        self,
        report: impl Fn(Event) + Send + 'static,
    ) -> Result<(UnboundedSender<Interruption>, JoinHandle<Result<Outcome>>)> {
        let (stop, requests) = unbounded_channel();
        let observer = self.observer.clone();
        let report = move |event| {
            observer.iter().for_each(|observer| observer.0(&event));
            report(event);
        };
        let thread = thread::Builder::new()
            .name("launcher".to_owned())
            .spawn(move || os::block_on(launcher::launch(self, requests, &report))?)
            .map_err(Error::limited("start a thread"))?;
        Ok((stop, thread))
    }
}

/// A job in the background. Dropping it stops the job and waits until it has gone.
#[derive(Debug)]
pub struct Running {
    events: mpsc::Receiver<Event>,
    stop: UnboundedSender<Interruption>,
    thread: Option<JoinHandle<Result<Outcome>>>,
}

impl Running {
    /// The next event, or `None` if there is none within `timeout`. After the last, always [`Event::Ended`].
    pub fn next_event(&self, timeout: Duration) -> Option<Event> {
        match self.events.recv_timeout(timeout) {
            Ok(event) => Some(event),
            Err(RecvTimeoutError::Timeout) => None,
            Err(RecvTimeoutError::Disconnected) => Some(Event::Ended),
        }
    }

    /// Ends the job with this status and message, unless it has ended already. Returns at once.
    pub fn stop(&self, status: u8, message: impl Into<String>) {
        let _ =
            self.stop.send(Interruption { status, message: message.into(), signal: None, may_insist: false });
    }

    /// Waits for the job's end.
    ///
    /// # Errors
    /// If it could not be started. No rank has run then.
    pub fn wait(mut self) -> Result<Outcome> {
        let thread = self.thread.take().expect("only `wait` and `drop` take the thread");
        thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        if let Some(thread) = self.thread.take() {
            self.stop(1, "the program that launched the job gave it up");
            let _ = thread.join();
        }
    }
}
