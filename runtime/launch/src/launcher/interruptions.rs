//! What reaches a job from outside: signals, its timeout, or the caller's request to stop.

use tokio::sync::mpsc::UnboundedReceiver;

use crate::signals::{Listener, WARNINGS};
use crate::{Deadline, Error, Job, Result, os};

pub(super) enum Demand {
    End(Interruption),
    /// One of the [`WARNINGS`].
    Warn(i32),
    Suspend,
    Resume,
}

#[derive(Debug)]
pub(crate) struct Interruption {
    pub(crate) status: u8,
    pub(crate) message: String,
    /// To pass on to the ranks.
    pub(crate) signal: Option<i32>,
    /// After another interruption, this one means that the user will wait for nothing.
    pub(crate) may_insist: bool,
}

pub(super) struct Interruptions {
    requests: UnboundedReceiver<Interruption>,
    deadline: Deadline,
    signals: Listener,
}

impl Interruptions {
    pub(super) fn new(job: &Job, requests: UnboundedReceiver<Interruption>) -> Result<Self> {
        // `nohup` and shells without job control ignore these on purpose. SIGCONT comes last, so that it undoes a
        // SIGTSTP that came with it.
        let unless_ignored = [libc::SIGHUP, libc::SIGTSTP].into_iter().filter(|&signal| !os::ignores(signal));
        let signals = [libc::SIGINT, libc::SIGTERM]
            .into_iter()
            .chain(WARNINGS)
            .chain(unless_ignored)
            .chain([libc::SIGCONT]);
        os::unblock(libc::SIGCHLD);
        Ok(Self {
            requests,
            deadline: job.deadline.earlier(job.timeout.map(Deadline::after).unwrap_or_default()),
            signals: Listener::new(signals.filter(|_| job.handle_signals))
                .map_err(Error::limited("handle signals"))?,
        })
    }

    /// Cancel safe.
    pub(super) async fn next_demand(&mut self) -> Demand {
        tokio::select! {
            Some(request) = self.requests.recv() => Demand::End(request),
            signal = self.signals.next() => demand_of(signal),
            message = self.deadline.passed() => {
                self.deadline = Deadline::default();
                Demand::End(Interruption { status: 1, message, signal: None, may_insist: false })
            }
        }
    }

    /// For the times when no rank runs, and so only an end needs more than this process. Cancel safe.
    pub(super) async fn next(&mut self) -> Interruption {
        loop {
            match self.next_demand().await {
                Demand::End(interruption) => return interruption,
                Demand::Suspend => os::stop_self(),
                Demand::Warn(_) | Demand::Resume => {}
            }
        }
    }
}

fn demand_of(signal: i32) -> Demand {
    let message = match signal {
        libc::SIGINT => "the job was interrupted",
        libc::SIGTERM => "the job was terminated",
        libc::SIGHUP => "the job's terminal hung up",
        libc::SIGTSTP => return Demand::Suspend,
        libc::SIGCONT => return Demand::Resume,
        _ => return Demand::Warn(signal),
    };
    Demand::End(Interruption {
        status: 128 + signal as u8,
        message: message.to_owned(),
        signal: Some(signal),
        // A closed terminal and a batch system may each send their signal several times.
        may_insist: signal == libc::SIGINT,
    })
}
