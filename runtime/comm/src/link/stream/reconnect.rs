//! Reconnection: notices that a stream's connection is broken or silent, and dials again.
//!
//! A receiver acknowledges at least once in each tick in which data arrives. So a sender that has frames
//! outstanding and hears nothing for several ticks seeks another connection. [`resend`](super::resend) then
//! carries on over that one from the oldest frame that was not acknowledged.

use std::convert::Infallible;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use tokio::sync::Notify;

use super::resend::Stream;
use crate::connect::{Connector, Pair};

const TICK: Duration = Duration::from_millis(200);
/// Ticks without an answer, beyond a few round trips, after which another connection is sought.
const SILENT_TICKS: u32 = 8;

/// Watches over one connection of a stream.
pub(super) struct Reconnector {
    connector: Arc<Connector>,
    peer: usize,
    pair: Arc<Pair>,
    epoch: u64,
    stream: Arc<Stream>,
    /// Restarts the ticks, which stop on an idle link.
    activity: Notify,
    /// Both are since the last tick.
    received_anything: AtomicBool,
    received_data: AtomicBool,
}

impl Reconnector {
    pub fn new(connector: Arc<Connector>, peer: usize, epoch: u64, stream: Arc<Stream>) -> Self {
        Self {
            pair: connector.pair(peer),
            connector,
            peer,
            epoch,
            stream,
            activity: Notify::new(),
            received_anything: AtomicBool::new(false),
            received_data: AtomicBool::new(false),
        }
    }

    pub fn on_send(&self) {
        self.activity.notify_one();
    }

    /// `is_data` is false for a bare acknowledgement, which needs no answer.
    pub fn on_receive(&self, is_data: bool) {
        self.received_anything.store(true, Relaxed);
        if is_data && !self.received_data.swap(true, Relaxed) {
            self.activity.notify_one();
        }
    }

    /// Acknowledges the peer's frames once a tick, and dials again when ours go unanswered. The connection stays
    /// in use meanwhile. Ticks are counted and not time, so that a suspension of this process is no silence.
    pub async fn watch(&self) -> Infallible {
        let policy = self.connector.policy();
        let round_trips = 8 * policy.path(self.peer).latency;
        let limit = SILENT_TICKS + round_trips.div_duration_f32(TICK) as u32;
        let mut silent_ticks = 0;
        loop {
            if !self.stream.awaits_acknowledgement() {
                self.activity.notified().await;
            }
            tokio::time::sleep(TICK).await;
            if self.received_data.swap(false, Relaxed) {
                self.stream.acknowledge_soon();
            }
            if self.received_anything.swap(false, Relaxed) || !self.stream.awaits_acknowledgement() {
                silent_ticks = 0;
                self.pair.report_health(self.epoch, true);
            } else if !policy.one_machine() {
                silent_ticks += 1;
                if silent_ticks == limit {
                    tracing::info!(self.peer, "frames go unanswered, so another connection is sought");
                    self.pair.report_health(self.epoch, false);
                    self.connector.dial(self.peer);
                }
            }
        }
    }

    /// Dials again after the connection has failed. `has_work` tells of each frame that the engine queues.
    pub async fn on_broken(&self, has_work: &Notify) {
        self.pair.report_health(self.epoch, false);
        // A peer that has finished closes its end. Only a frame to deliver is a reason to dial.
        while !self.stream.awaits_acknowledgement() {
            has_work.notified().await;
        }
        self.connector.dial(self.peer);
    }

    /// Waits until another connection has taken over, or the peer is forgotten.
    pub async fn superseded(&self) {
        self.pair.superseded(self.epoch).await;
    }
}
