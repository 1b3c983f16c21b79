//! Ranks as tasks on one runtime, connected through real sockets on loopback.

use std::time::{Duration, Instant};

use rustix::event::{EventfdFlags, eventfd};
use tierlink_control::{Encrypt, InProcess, Settings, Transport};
use tierlink_topology::{MapBy, Placement, Topology};
use tokio::sync::mpsc;

use super::*;
use crate::connect::Route;

struct Rank {
    net: Network,
    bell: OwnedFd,
    events: mpsc::UnboundedReceiver<LinkEvent>,
    _job: InProcess,
}

impl Rank {
    async fn next(&mut self) -> LinkEvent {
        loop {
            match tokio::time::timeout(Duration::from_secs(60), self.events.recv()).await.unwrap().unwrap() {
                LinkEvent::Room => {}
                event => return event,
            }
        }
    }

    async fn link(&mut self) -> NewLink {
        let LinkEvent::Connected { link, .. } = self.next().await else { panic!("expected a link") };
        link
    }

    async fn connection(&mut self) -> PolledConnection {
        let NewLink::Polled(connection) = self.link().await else { panic!("expected a polled link") };
        connection
    }

    async fn stream(&mut self) -> stream::Sender {
        let NewLink::Stream(sender) = self.link().await else { panic!("expected a stream") };
        sender
    }

    async fn frame(&mut self) -> Bytes {
        let LinkEvent::Frame { frame, .. } = self.next().await else { panic!("expected a frame") };
        frame
    }
}

async fn job<const N: usize>(topology: Topology, settings: Settings) -> [Rank; N] {
    let job = InProcess::new(Placement::map(topology, Some(N), MapBy::Slot).unwrap(), settings);
    let mut ranks = Vec::new();
    for rank in 0..N {
        let (sender, events) = mpsc::unbounded_channel();
        let (session, bell) =
            (job.join(rank, true).await.unwrap(), eventfd(0, EventfdFlags::CLOEXEC).unwrap());
        let net = Network::start(&session, bell.try_clone().unwrap(), move |event| drop(sender.send(event)));
        ranks.push(Rank { net: net.unwrap(), bell, events, _job: job.clone() });
    }
    ranks.try_into().ok().unwrap()
}

fn settings_with(change: impl FnOnce(&mut Settings)) -> Settings {
    let mut settings = Settings::default();
    change(&mut settings);
    settings
}

fn two_sites(ranks: usize) -> Topology {
    Topology::from_shape(&[vec![vec![ranks]], vec![vec![ranks]]])
}

fn numbered(number: usize) -> Bytes {
    let length = [0, 1, 2048, 2049, 70_000, 9][number % 6];
    vec![number as u8; length].into()
}

#[tokio::test]
async fn ranks_of_a_node_that_dial_each_other_share_one_memory_and_open_no_port() {
    let [mut a, mut b] = job(Topology::single_node("here", 2), Settings::default()).await;
    a.net.connect(1);
    b.net.connect(0);
    let (PolledConnection::Shared(ours), PolledConnection::Shared(theirs)) =
        (a.connection().await, b.connection().await)
    else {
        panic!("expected shared memory");
    };
    let inode = |file: &OwnedFd| rustix::fs::fstat(file).unwrap().st_ino;
    assert_eq!(
        [&ours.pair, &ours.own, &ours.peer].map(inode),
        [&theirs.pair, &theirs.peer, &theirs.own].map(inode)
    );

    rustix::io::write(ours.peer_bell, &1u64.to_ne_bytes()).unwrap();
    assert_eq!(rustix::io::read(&b.bell, &mut [0; 8]), Ok(8));

    a.net.connect(1);
    tokio::time::sleep(Duration::from_millis(100)).await;
    assert!(a.events.is_empty() && b.events.is_empty());
    assert_eq!(a.net.connector.ports(), (None, None));
}

#[tokio::test]
async fn nodes_of_a_site_that_dial_each_other_get_two_ends_of_one_socket() {
    let trusting = settings_with(|settings| settings.encrypt = Encrypt::Wan);
    let [mut a, mut b] = job(Topology::from_shape(&[vec![vec![1, 1]]]), trusting).await;
    a.net.connect(1);
    b.net.connect(0);
    let (PolledConnection::Tcp(ours), PolledConnection::Tcp(theirs)) =
        (a.connection().await, b.connection().await)
    else {
        panic!("expected TCP");
    };
    assert_eq!(ours.local_addr().unwrap().as_socket(), theirs.peer_addr().unwrap().as_socket());
    assert!(ours.tcp_nodelay().unwrap() && theirs.tcp_nodelay().unwrap());
}

#[cfg(feature = "quic")]
#[tokio::test]
async fn by_default_the_engine_gets_a_tls_link_to_another_node_of_its_site() {
    let [mut a, mut b] = job(Topology::from_shape(&[vec![vec![1, 1]]]), Settings::default()).await;
    a.net.connect(1);
    b.net.connect(0);
    assert!(matches!(
        (a.connection().await, b.connection().await),
        (PolledConnection::Tls(..), PolledConnection::Tls(..))
    ));
    assert_eq!(a.net.link_kind(1), LinkKind::Tls);
}

#[tokio::test]
async fn every_stream_delivers_in_order_both_ways() {
    let mut cases = vec![
        (LinkKind::Tcp, settings_with(|settings| settings.encrypt = Encrypt::None)),
        (LinkKind::Emulated, settings_with(|settings| settings.emulate = true)),
        (LinkKind::Emulated, settings_with(|settings| settings.delay_seed = Some(7))),
    ];
    if cfg!(feature = "quic") {
        cases.push((LinkKind::Quic, Settings::default()));
        cases.push((LinkKind::Tls, settings_with(|settings| settings.transport = Transport::Tcp)));
    }
    for (kind, settings) in cases {
        let mut ranks: [Rank; 2] = job(two_sites(1), settings).await;
        ranks[0].net.connect(1);
        ranks[1].net.connect(0);
        for rank in &mut ranks {
            let stream = rank.stream().await;
            (0..60).for_each(|number| stream.send(numbered(number)));
        }
        for (index, rank) in ranks.iter_mut().enumerate() {
            for number in 0..60 {
                assert_eq!(rank.frame().await, numbered(number), "over {kind}");
            }
            assert_eq!(rank.net.link_kind(1 - index), kind);
        }
    }
}

#[tokio::test]
async fn frames_in_flight_survive_each_change_of_route() {
    // Ranks 1 and 3 talk; with a port each, one of the site's two ranks is its gateway.
    let mut ranks: [Rank; 4] = job(two_sites(2), Settings::default()).await;
    let last_port = |ranks: &[Rank], site: [usize; 2]| {
        site.into_iter().max_by_key(|&rank| ranks[rank].net.connector.ports().0)
    };
    let (a, b) = (last_port(&ranks, [0, 1]).unwrap(), last_port(&ranks, [2, 3]).unwrap());
    let connector = ranks[b].net.connector.clone();
    connector.attempt(a, Route::Launcher).await.unwrap();
    let (stream, _) = (ranks[b].stream().await, ranks[a].stream().await);

    let mut numbers = 0..;
    for &route in connector.policy().routes(a).iter().rev() {
        // Losing the old connection may set off a dial that gets there first, so the offer may be declined.
        let _ = connector.attempt(a, route).await;
        assert!(connector.route(a) <= route);
        numbers.by_ref().take(120).for_each(|number| stream.send(numbered(number)));
        tokio::time::sleep(Duration::from_millis(2)).await;
    }
    for number in 0..numbers.start {
        assert_eq!(ranks[a].frame().await, numbered(number));
    }
}

#[tokio::test]
async fn the_ranks_of_an_emulated_site_share_its_uplink() {
    let site = |name| {
        format!(
            "[[site]]\nname = '{name}'\nuplink = {{ latency = '10ms', bandwidth = '80Mbit/s' }}\n\
             [[site.cluster]]\nname = '{name}'\nnodes = '{name}[1-2]'\nslots = 1\n"
        )
    };
    let topology = Topology::parse(&["a", "b", "c"].map(site).concat()).unwrap();
    // Out of one site to two, then from two sites into one.
    for pairs in [[(0, 2), (1, 4)], [(2, 0), (4, 1)]] {
        let mut ranks: [Rank; 6] =
            job(topology.clone(), settings_with(|settings| settings.emulate = true)).await;
        let mut streams = Vec::new();
        for (from, to) in pairs {
            ranks[from].net.connect(to);
            streams.push(ranks[from].stream().await);
            ranks[to].stream().await;
        }
        let start = Instant::now();
        streams.iter().for_each(|stream| stream.send(vec![0; 500_000].into()));
        for (_, to) in pairs {
            ranks[to].frame().await;
        }
        assert!(start.elapsed() >= Duration::from_millis(20 + 100), "{:?}", start.elapsed());
    }
}

#[tokio::test]
async fn a_forgotten_peer_costs_no_memory() {
    let [mut a, _b] = job(two_sites(1), Settings::default()).await;
    a.net.connect(1);
    let stream = a.stream().await;
    a.net.forget(1);
    stream.send(vec![0; 1 << 20].into());
    assert!(stream.has_room() && !stream.keeps_frames());
}
