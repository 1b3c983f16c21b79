//! Bounds what callers can cost before they have proved themselves.

use std::collections::VecDeque;
use std::io;
use std::time::Duration;

use tokio::task::AbortHandle;
use tokio::time::{Instant, sleep_until};

use super::race::within;

const SEATS: usize = 128;
/// How long a caller keeps its seat when others are waiting for one.
const GRACE: Duration = Duration::from_millis(250);
const TIME_LIMIT: Duration = Duration::from_secs(10);

/// The handshakes in progress on one listener, oldest first.
#[derive(Default)]
pub(super) struct Lobby(VecDeque<(Instant, AbortHandle)>);

impl Lobby {
    /// Runs `proof` in a seat, and what it leads to outside. When the lobby is full, the caller that has
    /// waited longest makes way: turning newcomers away would let silent connections lock members out.
    pub(super) async fn admit<F>(&mut self, proof: impl Future<Output = io::Result<F>> + Send + 'static)
    where
        F: Future<Output = io::Result<()>> + Send + 'static,
    {
        if self.is_full() {
            // In a burst from the job's own ranks, most are done as soon as they get to run.
            tokio::task::yield_now().await;
        }
        if self.is_full()
            && let Some((since, oldest)) = self.0.pop_front()
        {
            sleep_until(since + GRACE).await;
            oldest.abort();
        }
        let task = tokio::spawn(async {
            if let Ok(rest) = within(TIME_LIMIT, proof).await {
                tokio::spawn(rest);
            }
        });
        self.0.push_back((Instant::now(), task.abort_handle()));
    }

    pub(super) fn is_full(&mut self) -> bool {
        self.0.retain(|(_, task)| !task.is_finished());
        self.0.len() >= SEATS
    }
}

#[cfg(test)]
mod tests {
    use std::future::{Ready, pending};
    use std::sync::Arc;

    use super::*;

    #[tokio::test]
    async fn silent_callers_hold_a_bounded_number_of_seats_and_lock_nobody_out() {
        let (mut lobby, socket) = (Lobby::default(), Arc::new(()));
        for _ in 0..2 * SEATS {
            let socket = socket.clone();
            let silent = async move {
                let _held = socket;
                pending::<io::Result<Ready<_>>>().await
            };
            lobby.admit(silent).await;
        }
        let (served, member) = tokio::sync::oneshot::channel();
        lobby.admit(async { Ok(async { served.send(()).map_err(|()| io::Error::other("gone")) }) }).await;
        member.await.unwrap();
        assert!(Arc::strong_count(&socket) <= SEATS + 1);
    }
}
