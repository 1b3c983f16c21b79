//! The part of a receiver's budget that no sender owns.
//!
//! A sender's own share shrinks as a job grows, though most ranks hear from only a few. So when a request to send says that
//! it lacks only credit, the receiver sets room aside for it from one pool and offers a *loan*. The sender then
//! [promotes](super::promotion) the message. The room is free again as soon as the message is no longer unexpected.
//!
//! ```text
//! sender -> receiver   request to send, which wants credit
//! sender <- receiver   loan, once the pool has room, in the order of asking
//! sender -> receiver   promotion on that loan, and the data
//! ```

use std::collections::VecDeque;

use super::credit::cost;
use super::envelope::UnexpectedMessage;
use super::state::Messages;
use crate::engine::request::Requests;
use crate::engine::task::MessageId;
use crate::frame::{Header, Kind};

pub(super) struct LoanPool {
    size: usize,
    free: usize,
    /// The messages that want a loan, oldest first. Some may have been received or promoted since.
    applicants: VecDeque<MessageId>,
}

impl LoanPool {
    pub fn new(size: usize) -> Self {
        Self { size, free: size, applicants: VecDeque::new() }
    }

    /// Frees the room that was set aside for a message, if any was.
    #[inline]
    pub fn repay(&mut self, message: &mut UnexpectedMessage) {
        if std::mem::take(&mut message.has_loan) {
            self.free += cost(message.envelope().bytes());
        }
    }
}

impl Messages {
    /// The unexpected message at this place wants credit.
    pub(super) fn apply_for_loan(&mut self, requests: &mut Requests, index: usize) {
        let envelope = self.unexpected_at(index);
        if cost(envelope.bytes()) > self.loans.size {
            return;
        }
        let applicant = MessageId { source: envelope.from, number: envelope.number, index };
        let mut applicants = std::mem::take(&mut self.loans.applicants);
        // Else those that have gone would pile up behind one that the pool has no room for.
        if applicants.len() > 2 * self.unexpected.len() {
            applicants.retain(|&applicant| self.bytes_wanted(applicant).is_some());
        }
        applicants.push_back(applicant);
        self.loans.applicants = applicants;
        self.lend(requests);
    }

    /// Offers what loans there is room for.
    #[inline]
    pub(super) fn lend(&mut self, requests: &mut Requests) {
        while let Some(&applicant) = self.loans.applicants.front() {
            if let Some(bytes) = self.bytes_wanted(applicant) {
                let Some(free) = self.loans.free.checked_sub(cost(bytes)) else { return };
                self.loans.free = free;
                self.unexpected.get_mut(applicant.index).has_loan = true;
                self.reply(requests, applicant.source, Header::about(Kind::Loan, applicant.number));
            }
            self.loans.applicants.pop_front();
        }
    }

    pub(super) fn on_loan(&mut self, requests: &mut Requests, from: usize, number: u64) {
        // It may have been cleared to send, promoted, withdrawn or cancelled meanwhile.
        if let Some(sent) = self.peers.get(from).awaiting_cts.get(&number).filter(|sent| sent.lacks_credit())
        {
            let header = Header::promotion(number, sent.payload.len(), true);
            self.reply(requests, from, header);
            self.on_clear_to_send(requests, from, number);
        }
    }

    fn bytes_wanted(&self, applicant: MessageId) -> Option<usize> {
        self.envelope_of(applicant).filter(|envelope| !envelope.is_eager()).map(|envelope| envelope.bytes())
    }
}
