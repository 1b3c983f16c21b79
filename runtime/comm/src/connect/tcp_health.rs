//! Notices a cut under a polled TCP connection, which the kernel would bear for a quarter of an hour.
//!
//! `TCP_USER_TIMEOUT` will not do. It also ends a connection whose receiver is merely not reading, and one that
//! is still backing off from an outage that is over. So the kernel is asked which sockets go unanswered, and
//! probes, which are new connections to those hosts, show when the way is open again.
//!
//! A receiver that does not read is not suspected, so while its window is closed a cut can take four minutes
//! longer to show.

use std::io::ErrorKind;
use std::net::{IpAddr, SocketAddr};
use std::sync::{Arc, Weak};
use std::time::Duration;

use parking_lot::Mutex;
use rustc_hash::FxHashMap;
use socket2::Socket;
use tierlink_control::{Heartbeat, MissedHeartbeats, Session, UNREACHABLE_GRACE};
use tokio::net::TcpStream;
use tokio::time::{Instant, sleep_until, timeout_at};
use tokio_util::task::AbortOnDropHandle;

use super::addresses::Directory;
use super::route::RoutePolicy;
use super::tcp_info::tcp_info;

/// How long a probe waits for its answer, beyond a few round trips, before it connects anew.
const PROBE_TIMEOUT: Duration = Duration::from_millis(400);
/// A shorter silence is more likely a lost packet than an outage.
const SILENCE_BEFORE_PROBING: Duration = Duration::from_secs(1);

/// For a host that has answered a probe, whose packets are small, while the data goes on being lost.
const MTU_ADVICE: &str = ", though it answers new connections; the network may drop large packets, so check that both \
                          hosts and all switches between them have the same MTU";

/// Watches one rank's polled TCP connections to other machines, and reports a peer that stays silent.
pub(super) struct TcpHealthMonitor {
    session: Session,
    policy: Arc<RoutePolicy>,
    directory: Arc<Directory>,
    /// `None` until the first connection starts the task that checks them.
    watched: Mutex<Option<Vec<Watched>>>,
}

struct Watched {
    peer: usize,
    address: SocketAddr,
    /// The engine owns it.
    socket: Weak<Socket>,
    silence: MissedHeartbeats,
    probe: Option<Arc<Probe>>,
    is_reported: bool,
}

/// A task that finishes when a host answers.
type Probe = AbortOnDropHandle<()>;

/// The latest probe of each host, which all the silent connections to that host share.
#[derive(Default)]
struct Probes(FxHashMap<IpAddr, Weak<Probe>>);

impl Probes {
    /// The probe of `host` that is under way, or else `probe`. An earlier answer says nothing of a new silence.
    fn join(&mut self, host: IpAddr, probe: impl Future<Output = ()> + Send + 'static) -> Arc<Probe> {
        let latest = self.0.entry(host.to_canonical()).or_default();
        let under_way = latest.upgrade().filter(|probe| !probe.is_finished());
        let probe = under_way.unwrap_or_else(|| Arc::new(Probe::new(tokio::spawn(probe))));
        *latest = Arc::downgrade(&probe);
        probe
    }
}

/// What the kernel has sent and got no acknowledgement for.
#[derive(Clone, Copy, PartialEq)]
enum Unanswered {
    Data,
    /// They ask whether a full receiver has room again, and come up to two minutes apart.
    ZeroWindowProbes,
}

impl TcpHealthMonitor {
    pub fn new(session: Session, policy: Arc<RoutePolicy>, directory: Arc<Directory>) -> Arc<Self> {
        Arc::new(Self { session, policy, directory, watched: Mutex::default() })
    }

    /// Watches `socket` for as long as it is open.
    pub fn watch(self: &Arc<Self>, peer: usize, address: SocketAddr, socket: &Arc<Socket>) {
        let start = || {
            tokio::spawn(self.clone().run());
            Vec::new()
        };
        self.watched.lock().get_or_insert_with(start).push(Watched {
            peer,
            address,
            socket: Arc::downgrade(socket),
            silence: MissedHeartbeats::default(),
            probe: None,
            is_reported: false,
        });
    }

    async fn run(self: Arc<Self>) {
        // A peer is reported early enough for the coordinator to act on that within the timeout.
        let heartbeat = Heartbeat::new(self.policy.failure_timeout() - UNREACHABLE_GRACE);
        let mut beats = heartbeat.interval();
        let mut probes = Probes::default();
        loop {
            beats.tick().await;
            if let Some(watched) = &mut *self.watched.lock() {
                watched.retain_mut(|connection| self.check(connection, heartbeat, &mut probes));
            }
        }
    }

    /// Returns whether the socket is still open.
    fn check(self: &Arc<Self>, connection: &mut Watched, heartbeat: Heartbeat, probes: &mut Probes) -> bool {
        let Some(socket) = connection.socket.upgrade() else { return false };
        let Watched { peer, address, ref mut silence, ref mut probe, ref mut is_reported, .. } = *connection;
        match tcp_info(&socket).and_then(|info| unanswered(&info, heartbeat.period)) {
            None if silence.beats == 0 => {}
            None => {
                *silence = MissedHeartbeats::default();
                *probe = None;
            }
            Some(unanswered) => {
                silence.beats += 1;
                if silence.beats == heartbeat.beats_in(SILENCE_BEFORE_PROBING) {
                    *probe = Some(probes.join(address.ip(), self.clone().probe(peer, address)));
                }
                match probe.take_if(|probe| probe.is_finished()) {
                    // The host lives, and the kernel may not ask it again for minutes.
                    Some(_) if unanswered == Unanswered::ZeroWindowProbes => {
                        *silence = MissedHeartbeats::default()
                    }
                    // The outage is over, and TCP gets the time that its back-off needs.
                    Some(_) => silence.note_outage_over(),
                    None => {}
                }
            }
        }
        let is_overdue = silence.exceeds(heartbeat.allowed_misses());
        if is_overdue && !*is_reported {
            let silent_for = Heartbeat::new(self.policy.failure_timeout()).silent_for();
            let mut cause = format!("TCP: {} has not answered {silent_for}", address.ip().to_canonical());
            if silence.is_outage_over() {
                cause += MTU_ADVICE;
            }
            self.session.unreachable(peer, cause);
        } else if !is_overdue && *is_reported {
            self.session.reached(peer);
        }
        *is_reported = is_overdue;
        true
    }

    /// Returns once the host at the far end of a connection answers. Two ports are tried. A firewall may pass only
    /// the one that `peer` listens on, but to learn that takes the coordinator, which the outage may have cut off.
    async fn probe(self: Arc<Self>, peer: usize, far_end: SocketAddr) {
        let timeout = PROBE_TIMEOUT + 4 * self.policy.path(peer).latency;
        let at_its_listener = async {
            match self.directory.tcp_port(peer).await {
                Some(port) if port != far_end.port() => {
                    let mut listener = far_end;
                    listener.set_port(port);
                    connect_until_answered(listener, timeout).await;
                }
                _ => std::future::pending().await,
            }
        };
        tokio::select! {
            () = connect_until_answered(far_end, timeout) => {}
            () = at_its_listener => {}
        }
    }
}

/// Connects anew after each `timeout`. A refusal counts as an answer.
async fn connect_until_answered(address: SocketAddr, timeout: Duration) {
    loop {
        let next = Instant::now() + timeout;
        match timeout_at(next, TcpStream::connect(address)).await {
            Ok(Ok(_)) => return,
            Ok(Err(error)) if error.kind() == ErrorKind::ConnectionRefused => return,
            _ => sleep_until(next).await,
        }
    }
}

/// `None` if the peer's kernel owes no answer, or has given one `lately`.
fn unanswered(info: &libc::tcp_info, lately: Duration) -> Option<Unanswered> {
    // Both times are milliseconds ago.
    if u128::from(info.tcpi_last_ack_recv) < lately.as_millis() {
        None
    } else if info.tcpi_retransmits > 0 && info.tcpi_last_ack_recv > info.tcpi_last_data_sent {
        Some(Unanswered::Data)
    } else {
        // One probe may just be on its way. With an open window, the kernel probes because its own device drops the data.
        let probed = if info.tcpi_snd_wnd > 0 { Unanswered::Data } else { Unanswered::ZeroWindowProbes };
        (info.tcpi_probes > 1).then_some(probed)
    }
}

#[cfg(test)]
mod tests {
    use std::future::pending;
    use std::net::{Ipv4Addr, TcpListener};

    use super::*;

    #[tokio::test]
    async fn connections_to_one_host_share_a_probe_until_it_is_answered() {
        let mut probes = Probes::default();
        let [host, other] = [1, 2].map(|last| IpAddr::from([127, 0, 0, last]));
        let (answer, answered) = tokio::sync::oneshot::channel();
        let first = probes.join(host, async { answered.await.unwrap() });
        assert!(Arc::ptr_eq(&first, &probes.join(host, pending())));
        assert!(!Arc::ptr_eq(&first, &probes.join(other, pending())));

        answer.send(()).unwrap();
        let finished = async {
            while !first.is_finished() {
                tokio::task::yield_now().await;
            }
        };
        tokio::time::timeout(Duration::from_secs(60), finished).await.unwrap();
        assert!(!Arc::ptr_eq(&first, &probes.join(host, pending())));
    }

    #[test]
    fn a_receiver_that_does_not_read_is_not_silent() {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).unwrap();
        let socket = Socket::from(std::net::TcpStream::connect(listener.local_addr().unwrap()).unwrap());
        let _receiver = listener.accept().unwrap();
        socket.set_nonblocking(true).unwrap();
        for _ in 0..20 {
            while socket.send(&[0; 1 << 16]).is_ok() {}
            std::thread::sleep(Duration::from_millis(100));
            assert!(unanswered(&tcp_info(&socket).unwrap(), Duration::from_millis(50)).is_none());
        }
    }

    #[test]
    fn probes_of_an_open_window_mean_that_data_is_being_dropped() {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).unwrap();
        let mut info =
            tcp_info(std::net::TcpStream::connect(listener.local_addr().unwrap()).unwrap()).unwrap();
        (info.tcpi_probes, info.tcpi_last_ack_recv) = (2, 1000);
        for (window, expected) in [(60_000, Unanswered::Data), (0, Unanswered::ZeroWindowProbes)] {
            info.tcpi_snd_wnd = window;
            assert!(unanswered(&info, Duration::from_millis(200)) == Some(expected));
        }
    }
}
