//! What one-sided access needs of a peer's link. Its frames need no credit, and nothing matches them.

use super::state::Messages;
use crate::engine::request::Requests;
use crate::frame::Header;
use crate::link::Outlet;
use crate::memory::Runs;

impl Messages {
    /// The largest payload of one frame to a rank.
    #[inline(always)]
    pub fn frame_bytes(&mut self, to: usize) -> usize {
        self.peers.get(to).outlet.frame_bytes()
    }

    pub fn has_ring(&mut self, to: usize) -> bool {
        matches!(self.peers.get(to).outlet, Outlet::Shared(_))
    }

    /// `None` if the link has no room now.
    #[inline(always)]
    pub fn write_window_frame(
        &mut self,
        requests: &mut Requests,
        to: usize,
        header: Header,
        payload: &(impl Runs + ?Sized),
    ) -> Option<()> {
        let peer = self.peers.get(to);
        let is_written = match &mut requests.recorder {
            None => peer.write(&header, payload),
            Some(recorder) => {
                recorder.send_one_sided(to, header.length as usize, || peer.write(&header, payload))
            }
        };
        self.note_backlog(requests, to);
        is_written.then_some(())
    }

    /// Notes whether windows have frames for a rank, and returns whether they had. While they do, the rank counts as
    /// backlogged, so it is dialled and its link is watched for room.
    #[inline(always)]
    pub fn set_window_backlog(&mut self, requests: &mut Requests, to: usize, has_frames: bool) -> bool {
        let had_frames = std::mem::replace(&mut self.peers.get(to).has_window_frames, has_frames);
        if has_frames {
            self.note_backlog(requests, to);
        }
        had_frames
    }

    #[inline(always)]
    pub fn count_window_frame(&mut self, from: usize) {
        self.peers.get(from).frames.received += 1;
    }
}
