//! Where frames enter the engine.

use std::io;

use super::Core;
use crate::error::{Error, ErrorKind};
use crate::frame::{Class, Header, Kind};
use crate::link::Arrivals;
use crate::memory::SpanMut;

impl Arrivals for Core {
    #[inline]
    fn frame(&mut self, from: usize, header: &Header, payload: &[u8]) {
        let peer = self.peers.get(from);
        peer.frames.received += 1;
        match header.kind() {
            Some(Kind::Eager | Kind::Announce) => self.on_envelope(from, header, payload),
            Some(Kind::Data) => {
                peer.current = header.number();
                self.on_data(from, payload);
            }
            // The message may have stood before one that there is credit for.
            Some(Kind::Grant) => {
                self.on_grant(from, header.number());
                self.promote(from);
            }
            Some(Kind::Taken) => {
                self.on_taken(from, header.number());
                self.promote(from);
            }
            Some(Kind::Withdraw) => self.on_withdraw(from, header.number(), header.tag != 0),
            Some(Kind::Credit) => {
                let class = if header.tag == 0 { Class::PointToPoint } else { Class::Collective };
                peer.credit.regain(class, header.length as usize);
                self.promote(from);
            }
            Some(Kind::Promote) => self.on_promote(from, header.number(), header.length as usize),
            None => self.on_malformed(from, "a frame of an unknown kind"),
        }
        // A collective's next receives should be posted before the next frame is read.
        self.run_ready_steps();
    }

    fn more(&mut self, from: usize, payload: &[u8]) {
        self.on_data(from, payload);
        self.run_ready_steps();
    }

    fn landing(&mut self, from: usize) -> Option<SpanMut<'static>> {
        self.landing_for(from)
    }

    fn landed(&mut self, from: usize, count: usize) {
        self.on_landed(from, count);
        self.run_ready_steps();
    }

    fn broken(&mut self, peer: usize, cause: io::Error) {
        // Once the job is closing, links close in no particular order.
        if !self.closing.has_finished {
            self.host.unreachable(peer, cause.to_string());
        }
    }

    #[inline(always)]
    fn has_enough(&self) -> bool {
        self.has_news && self.posted.is_empty()
    }
}

impl Core {
    /// A frame in one piece, from a link that tokio carries or from this rank itself.
    pub(super) fn on_whole_frame(&mut self, from: usize, frame: &[u8]) {
        match Header::split(frame) {
            Some(_) if self.peers.get(from).is_lost => {}
            Some((header, payload)) => self.frame(from, header, payload),
            None => self.on_malformed(from, "a frame shorter than a header"),
        }
    }

    #[cold]
    pub(super) fn on_malformed(&mut self, from: usize, what: &str) {
        self.stop(Error::new(
            ErrorKind::Io,
            format!("{} broke the protocol: it sent {what}", self.who(from)),
        ));
    }
}
