//! Sleeping to within microseconds. Tokio's own timers round up to a millisecond, which is many times
//! the latency of a cluster's network, and half of a shallow queue.

use std::collections::BTreeMap;
use std::io;
use std::os::fd::OwnedFd;
use std::sync::Arc;

use parking_lot::Mutex;
use rustix::time::{
    ClockId, Itimerspec, TimerfdClockId, TimerfdFlags, TimerfdTimerFlags, Timespec, clock_gettime,
    timerfd_create, timerfd_settime,
};
use tokio::io::Interest;
use tokio::io::unix::AsyncFd;
use tokio::sync::oneshot;

const SECOND: u64 = 1_000_000_000;

/// Nanoseconds on the clock that all processes of this machine share.
pub(crate) fn now() -> u64 {
    let time = clock_gettime(ClockId::Monotonic);
    time.tv_sec as u64 * SECOND + time.tv_nsec as u64
}

/// One timerfd for all of a rank's sleepers.
pub(crate) struct Timer {
    fd: AsyncFd<OwnedFd>,
    sleepers: Mutex<BTreeMap<u64, Vec<oneshot::Sender<()>>>>,
}

impl Timer {
    pub fn start() -> io::Result<Arc<Self>> {
        let fd = timerfd_create(TimerfdClockId::Monotonic, TimerfdFlags::NONBLOCK | TimerfdFlags::CLOEXEC)?;
        #[allow(unsafe_code)]
        // SAFETY: the `AsyncFd` owns the descriptor, and nothing replaces it.
        let fd = unsafe { AsyncFd::register_with_interest(fd, Interest::READABLE) }?;
        let timer = Arc::new(Self { fd, sleepers: Mutex::default() });
        tokio::spawn(timer.clone().wake_sleepers());
        Ok(timer)
    }

    pub async fn sleep_until(&self, time: u64) {
        if time <= now() {
            return;
        }
        let (wake, woken) = oneshot::channel();
        {
            let mut sleepers = self.sleepers.lock();
            if sleepers.first_key_value().is_none_or(|(&first, _)| time < first) {
                self.set(time);
            }
            sleepers.entry(time).or_default().push(wake);
        }
        // Dropping the sender is the wake-up.
        let _ = woken.await;
    }

    async fn wake_sleepers(self: Arc<Self>) {
        while let Ok(mut expired) = self.fd.readable().await {
            // Setting the timer again resets it, so there is no need to read it.
            expired.clear_ready();
            let mut sleepers = self.sleepers.lock();
            *sleepers = sleepers.split_off(&(now() + 1));
            if let Some((&next, _)) = sleepers.first_key_value() {
                self.set(next);
            }
        }
    }

    fn set(&self, time: u64) {
        let it_value = Timespec { tv_sec: (time / SECOND) as _, tv_nsec: (time % SECOND) as _ };
        let once = Itimerspec { it_interval: Timespec::default(), it_value };
        // It fails only for a bad descriptor or a malformed time.
        let _ = timerfd_settime(&self.fd, TimerfdTimerFlags::ABSTIME, &once);
    }
}
