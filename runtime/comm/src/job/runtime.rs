//! One rank's runtime: its engine, its connections, and the tokio thread behind them.

use std::sync::{Arc, mpsc};
use std::thread::JoinHandle;

use tokio::sync::oneshot;

use super::cores;
use crate::api::Rank;
use crate::driver::{Driver, Process, ProgramThreads, THREAD_PREFIX};
use crate::engine::{Engine, Host, Mail, Mailbox};
use crate::error::{Error, ErrorKind, Result};
use crate::group::Identity;
use crate::link::{Network, Poller};
use tierlink_control::{ControlError, Session, name_limit};
use tierlink_trace_format::Recorder;

/// Dropping it ends the rank's threads and closes its links.
pub(super) struct Runtime {
    pub rank: Arc<Rank>,
    /// Tokio's thread runs until the sender is dropped.
    thread: Option<(oneshot::Sender<()>, JoinHandle<()>)>,
}

/// A rank that is joining its job on tokio's thread. Dropping this gives that up.
pub(super) struct Joining {
    /// The result comes by a channel that a thread in any executor may block on, and a future waits for `is_over`.
    result: mpsc::Receiver<Result<Arc<Rank>>>,
    is_over: oneshot::Receiver<()>,
    thread: (oneshot::Sender<()>, JoinHandle<()>),
}

impl Joining {
    /// Starts tokio's thread, and on it joins a job and sets up the rank.
    pub fn start<F>(threads: ProgramThreads, join: impl FnOnce() -> F + Send + 'static) -> Result<Self>
    where
        F: Future<Output = Result<Session, ControlError>>,
    {
        let (stop, stopped) = oneshot::channel::<()>();
        let (over, is_over) = oneshot::channel::<()>();
        let (report, result) = mpsc::channel();
        let report = move |rank| {
            let _ = report.send(rank);
            drop(over);
        };
        let thread = spawn_thread("io", move || {
            let mut builder = tokio::runtime::Builder::new_current_thread();
            let tokio = match builder.enable_all().thread_name(format!("{THREAD_PREFIX}pool")).build() {
                Ok(tokio) => tokio,
                Err(error) => return report(Err(cannot_join(name_limit(error)))),
            };
            let rank = async { set_up(join().await.map_err(cannot_join)?, threads).await };
            tokio.block_on(async {
                let mut stopped = stopped;
                tokio::select! {
                    rank = rank => report(rank),
                    _ = &mut stopped => return,
                }
                let _ = stopped.await;
            });
            tokio.shutdown_background();
        })?;
        Ok(Self { result, is_over, thread: (stop, thread) })
    }

    /// Waits until [`Self::finish`] would not block.
    pub async fn ready(&mut self) {
        let _ = (&mut self.is_over).await;
    }

    /// Blocks until the rank has joined, and starts its progress thread.
    pub fn finish(self) -> Result<Runtime> {
        let rank = self.result.recv().map_err(cannot_join)??;
        let runtime = Runtime { rank: rank.clone(), thread: Some(self.thread) };
        // Apart from tokio's thread, so that heartbeats never wait for a bulk copy or the program's operator.
        let progress = move || rank.driver.run_progress_thread(|engine| rank.flush_trace(engine));
        spawn_thread("progress", progress)
            .inspect_err(|error| runtime.rank.fail(1, error.to_string(), false))?;
        // Only now, so that the threads started so far may run on any core.
        cores::bind(&runtime.rank.session);
        Ok(runtime)
    }
}

/// Starts one of tierlink's own threads.
pub(super) fn spawn_thread(name: &str, run: impl FnOnce() + Send + 'static) -> Result<JoinHandle<()>> {
    let run = move || {
        crate::sigpipe::block();
        run();
    };
    std::thread::Builder::new().name(format!("{THREAD_PREFIX}{name}")).spawn(run).map_err(|error| {
        Error::caused_by(ErrorKind::Io, format_args!("cannot start the {name} thread"), name_limit(error))
    })
}

impl Drop for Runtime {
    fn drop(&mut self) {
        if self.rank.driver.is_in_forked_child() {
            // The threads and links are the parent's.
            return std::mem::forget((self.rank.clone(), self.thread.take()));
        }
        // A rank that still has a trace has not finished, and so fails whatever becomes of this.
        let _ = self.rank.end_trace();
        self.rank.driver.stop(Error::new(ErrorKind::JobEnded, "this rank has left the job"));
        self.rank.driver.stop_progress_thread();
        if let Some((stop, thread)) = self.thread.take() {
            drop(stop);
            let _ = thread.join();
        }
    }
}

fn cannot_join(cause: impl std::error::Error + Send + Sync + 'static) -> Error {
    Error::caused_by(ErrorKind::Io, "cannot join the job", cause)
}

async fn set_up(session: Session, threads: ProgramThreads) -> Result<Arc<Rank>> {
    let poller = Arc::new(Poller::new().map_err(name_limit).map_err(cannot_join)?);
    let mailbox = Arc::new(Mailbox::new(poller.clone()));
    let events = {
        let mailbox = mailbox.clone();
        move |event| mailbox.post(Mail::Link(event))
    };
    let bell = poller.share_bell().map_err(name_limit).map_err(cannot_join)?;
    let network = Arc::new(Network::start(&session, bell, events).map_err(cannot_join)?);

    let weak = Arc::downgrade(&network);
    session
        .report_traffic_by(move || weak.upgrade().map(|network| network.site_traffic()).unwrap_or_default());
    session.synchronise_clock().await;

    let host = Box::new(Connections { network: network.clone(), session: session.clone() });
    let (placement, numa_nodes) = (session.placement().clone(), session.numa_nodes().into());
    let mut engine = Engine::new(
        Identity { rank: session.rank(), placement, numa_nodes },
        session.settings(),
        host,
        poller.clone(),
        mailbox.clone(),
    );
    if let Some(folder) = &session.settings().trace_dir {
        let recorder = Recorder::create(folder, session.rank(), session.placement());
        let recorder =
            recorder.and_then(|mut recorder| recorder.flush(session.clock_offset()).map(|()| recorder));
        let cannot_trace =
            |error| Error::caused_by(ErrorKind::Io, format!("cannot trace to {}", folder.display()), error);
        *engine.recorder() = Some(recorder.map_err(cannot_trace)?);
    }
    let is_thread = matches!(threads, ProgramThreads::Named(_));
    let is_crowded = cores::are_crowded(&session);
    let driver = Arc::new(Driver::new(engine, poller, mailbox, threads, Process::current()?, is_crowded));
    session.attach(driver.clone());
    Ok(Arc::new(Rank::new(driver, session, network, is_thread)))
}

struct Connections {
    network: Arc<Network>,
    session: Session,
}

impl Host for Connections {
    fn connect(&self, peer: usize) {
        self.network.connect(peer);
    }

    fn forget(&self, peer: usize) {
        self.network.forget(peer);
    }

    fn unreachable(&self, peer: usize, cause: String) {
        self.session.unreachable(peer, cause);
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn our_threads_cannot_be_sent_sigpipe() {
        let check = || assert!(crate::sigpipe::tests::is_in("SigBlk:"));
        super::spawn_thread("test", check).unwrap().join().unwrap();
    }
}
