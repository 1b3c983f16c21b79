//! The end of a rank's part: every message sent to it must arrive, and must have been received.

use std::collections::BTreeMap;

use crate::element::{Amount, ElementType};
use crate::engine::collective::describe;
use crate::engine::message::Messages;
use crate::engine::request::{Purpose, RequestId, Requests};
use crate::error::{Error, Result};
use crate::frame::{Class, Header};
use crate::group::Identity;

#[derive(Default)]
pub(crate) struct Closing {
    /// The program is done and has told the coordinator so.
    pub has_closed: bool,
    /// How many messages each peer has sent us, once all have closed.
    pub expected: Option<Vec<(usize, u64)>>,
    /// This rank has passed the closing check.
    pub has_finished: bool,
    /// All ranks have.
    pub is_released: bool,
    /// Only the messages of collectives must have been received.
    pub allows_unreceived: bool,
    /// By context, the first message that was lost because the program dropped the receive that had taken it.
    dropped: BTreeMap<u64, Error>,
}

impl Closing {
    /// The program is dropping this request. If it has taken a message, that counts as never received, just as if it
    /// had come a moment later.
    pub fn note_dropped(
        &mut self,
        identity: &Identity,
        requests: &Requests,
        messages: &Messages,
        id: RequestId,
    ) {
        let Some(request) = requests.get(id) else { return };
        if !matches!(request.purpose, Purpose::Receive { .. }) || request.role().discards_if_late {
            return;
        }
        let source = match requests.pending(id) {
            Some(index) => messages.matched_source(index),
            None => request.received_from(),
        };
        if let Some(source) = source {
            let (us, them) = (identity.who(identity.rank), identity.who(source));
            let message =
                format!("{them} sent a message which {us} never received, since it dropped the request");
            self.dropped.entry(request.context).or_insert(Error::mismatch(message).at(request.call));
        }
    }

    /// Returns how many messages went to each peer.
    pub fn close(&mut self, messages: &Messages) -> Vec<(usize, u64)> {
        self.has_closed = true;
        messages
            .peers
            .iter()
            .map(|(rank, peer)| (rank, peer.messages.sent))
            .filter(|&(_, sent)| sent > 0)
            .collect()
    }

    /// Whether the envelope of every message from a live peer is here.
    pub fn is_drained(&self, messages: &Messages) -> bool {
        let has_arrived = |&(rank, count): &(usize, u64)| {
            messages
                .peers
                .peek(rank)
                .map_or(count == 0, |peer| peer.is_lost || peer.messages.received >= count)
        };
        self.expected.as_ref().is_some_and(|expected| expected.iter().all(has_arrived))
    }

    /// Fails if a message was never received, in a context where that `matters`.
    pub fn check_nothing_is_left(
        &mut self,
        identity: &Identity,
        messages: &Messages,
        matters: impl Fn(u64) -> bool,
    ) -> Result<()> {
        if let Some((_, error)) = self.dropped.iter().find(|&(&context, _)| matters(context)) {
            return Err(error.clone());
        }
        let is_mistake = |header: &Header| {
            matters(header.context()) && (!self.allows_unreceived || header.class() == Class::Collective)
        };
        let left = || messages.unexpected().filter(|envelope| is_mistake(envelope.header));
        let Some(envelope) = left().min_by_key(|envelope| (envelope.from, envelope.number)) else {
            self.has_finished = true;
            return Ok(());
        };
        let (us, them, header) = (identity.who(identity.rank), identity.who(envelope.from), envelope.header);
        if header.class() == Class::Collective {
            let call = describe(header.signature, None);
            return Err(Error::mismatch(format!(
                "{them} called {call}, but {us} finished without a matching call"
            )));
        }
        let sent =
            Amount { bytes: header.length, element: ElementType::recognise(header.signature.element, None) };
        let others = match left().count() - 1 {
            0 => String::new(),
            others => format!(", nor {others} other messages"),
        };
        Err(Error::mismatch(format!("{them} sent {sent} with tag {}, which {us} never received{others}", {
            header.tag
        })))
    }
}
