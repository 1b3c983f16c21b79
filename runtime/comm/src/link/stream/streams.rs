//! One rank's streams, and the passing of each from one connection to the next.

use std::sync::Arc;

use parking_lot::Mutex;
use rustc_hash::FxHashMap;
use tierlink_topology::measured::SiteTraffic;

use super::buffer_pool::BufferPool;
use super::reconnect::Reconnector;
use super::resend::{Sender, Stream};
use super::transfer::{StreamEvent, StreamEventHandler, Transfer};
use crate::connect::{Connector, StreamConnection};
use crate::emulate::{Emulator, Ingress};

pub(crate) struct Streams {
    connector: Arc<Connector>,
    emulator: Arc<Emulator>,
    notify: StreamEventHandler,
    buffers: BufferPool,
    by_peer: Mutex<FxHashMap<usize, Arc<Stream>>>,
}

impl Streams {
    pub fn new(
        connector: Arc<Connector>,
        emulator: Arc<Emulator>,
        notify: impl Fn(StreamEvent) + Send + Sync + 'static,
    ) -> Arc<Self> {
        let notify = Arc::new(notify);
        Arc::new(Self {
            connector,
            emulator,
            notify,
            buffers: BufferPool::default(),
            by_peer: Mutex::default(),
        })
    }

    /// Moves the stream to `peer` onto `connection`. The pair's first connection opens the stream.
    pub fn attach(&self, peer: usize, connection: StreamConnection) {
        let mut by_peer = self.by_peer.lock();
        // Asked under the lock, so that `forget` either comes first or finds the stream.
        if self.connector.pair(peer).is_forgotten() {
            return;
        }
        let is_new = !by_peer.contains_key(&peer);
        let stream = by_peer.entry(peer).or_insert_with(|| self.open(peer)).clone();
        drop(by_peer);

        let epoch = connection.epoch;
        stream.statistics.lock().traffic.reconnections += u64::from(!is_new);
        let transfer = Transfer {
            peer,
            epoch,
            has_work: stream.attach(epoch),
            reconnector: Reconnector::new(self.connector.clone(), peer, epoch, stream.clone()),
            stream: stream.clone(),
            emulator: self.emulator.clone(),
            notify: self.notify.clone(),
        };
        if is_new {
            (self.notify)(StreamEvent::Opened { peer, sender: Sender(stream) });
        }
        tokio::spawn(async move { transfer.run(connection.confirm().await).await });
    }

    /// Drops the frames that are kept for a lost peer, and takes no more connections from it.
    pub fn forget(&self, peer: usize) {
        self.connector.pair(peer).forget();
        if let Some(stream) = self.by_peer.lock().remove(&peer) {
            stream.close();
        }
    }

    /// What has been sent to each peer, without the names of the sites and the route.
    pub fn traffic(&self) -> Vec<(usize, SiteTraffic)> {
        self.by_peer
            .lock()
            .iter()
            .map(|(&peer, stream)| (peer, stream.statistics.lock().traffic.clone()))
            .collect()
    }

    fn open(&self, peer: usize) -> Arc<Stream> {
        let notify = self.notify.clone();
        let ingress =
            Ingress::start(&self.emulator, peer, move |frame| notify(StreamEvent::Frame { peer, frame }));
        Arc::new(Stream::new(self.connector.policy().path(peer), ingress, self.buffers.clone()))
    }
}
