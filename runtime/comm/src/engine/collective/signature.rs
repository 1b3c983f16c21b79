//! What all ranks must agree on in a collective call, and how to say that they do not.

use std::fmt::Write;

use tierlink_collectives::{Algorithm, Operation};

use super::schedule::Schedule;
use crate::element::{Amount, ElementType};
use crate::engine::task::Collective;
use crate::error::{CallSite, Error};
use crate::frame::Signature;
use crate::group::Identity;
use crate::op;

/// Flags beside a signature's algorithm. With the first, the sender contains a mismatch and its blocks are one segment, so
/// its messages do not depend on their length. With the second, it has met a mismatch, and its data is not to be used.
const CONTAINS_MISMATCH: u8 = 1 << 6;
pub(super) const SPOILED: u8 = 1 << 7;

/// A collective as this rank called it.
#[derive(Debug, Clone, Copy)]
pub(crate) struct LocalCall {
    /// Its place in the communicator's order.
    pub sequence: u32,
    pub signature: Signature,
    pub element: ElementType,
    pub operator: Option<&'static str>,
    pub site: CallSite,
}

impl LocalCall {
    #[inline(always)]
    pub(super) fn new(
        collective: &Collective<'_>,
        schedule: &Schedule,
        sequence: u32,
        site: CallSite,
    ) -> Self {
        let Collective { operation, root, element, ref operator, ref blocks, .. } = *collective;
        let fingerprint = operator.as_ref().map_or(0, |operator| operator.fingerprint);
        let is_whole = || blocks.block_bytes().is_none_or(|bytes| bytes <= schedule.segment_bytes);
        let flag = if collective.options.contains_mismatch && is_whole() { CONTAINS_MISMATCH } else { 0 };
        let algorithm = schedule.algorithm | flag;
        let signature = Signature::new(operation as u8 + 1, algorithm, element.fingerprint, fingerprint)
            .with_blocks(root, blocks.block_bytes());
        Self { sequence, signature, element, operator: operator.as_ref().map(|operator| operator.name), site }
    }

    /// Whether a peer's call exchanges the same messages as ours, whatever they hold, and both contain a mismatch.
    pub(super) fn can_end_with(&self, theirs: Signature) -> bool {
        let plan = |call: Signature| {
            (call.operation, call.algorithm & !SPOILED, call.root(), call.block_bytes().is_some())
        };
        self.signature.algorithm & CONTAINS_MISMATCH != 0 && plan(self.signature) == plan(theirs)
    }

    /// Whether a peer's message shows that the two of us have lost the order of our collectives.
    #[inline(always)]
    pub(super) fn conflicts_with(&self, theirs: Signature) -> bool {
        self.signature != theirs && !self.can_end_with(theirs)
    }

    /// The error for a peer whose message belongs to another call.
    #[cold]
    pub(super) fn disagreement(&self, identity: &Identity, peer: usize, theirs: Signature) -> Error {
        let (mut our_call, mut their_call) =
            (describe(self.signature, Some(self)), describe(theirs, Some(self)));
        let (us, them) = (identity.who(identity.rank), identity.who(peer));
        if our_call == their_call && theirs.algorithm & SPOILED != 0 {
            let message =
                format!("{us} called {our_call}, as did {them}, which got the data of another call");
            return Error::mismatch(message).at(self.site);
        }
        let is_same_operation = theirs.operation == self.signature.operation;
        if self.element.is_uneven() && is_same_operation && theirs.element != self.element.fingerprint {
            let message = format!("{us} and {them} called allgather with different lists of counts");
            return Error::mismatch(message).at(self.site);
        }
        if our_call == their_call {
            let _ = write!(our_call, " by the algorithm {}", algorithm_name(self.signature));
            let _ = write!(their_call, " by the algorithm {}", algorithm_name(theirs));
        }
        let advice = self.element.advice_for(theirs.element);
        let message = format!("{us} called {our_call}, but {them} called {their_call}{advice}");
        let is_truncation = self.can_end_with(theirs) && theirs.block_bytes() > self.signature.block_bytes();
        if is_truncation { Error::truncation(message) } else { Error::mismatch(message) }.at(self.site)
    }
}

fn operation_of(signature: Signature) -> Option<Operation> {
    Operation::ALL.iter().copied().find(|&operation| operation as u8 + 1 == signature.operation)
}

/// A collective call in words: "reduce of 8 f64 with Sum, root 2". Our own call helps to name what is in another's.
pub(crate) fn describe(signature: Signature, ours: Option<&LocalCall>) -> String {
    use Operation::{Barrier, Broadcast, Gather, Reduce, Scatter};
    let Some(operation) = operation_of(signature) else { return "an unknown collective".to_owned() };
    let mut text = operation.to_string();
    let element = ElementType::recognise(signature.element, ours.map(|ours| ours.element));
    let _ = match signature.block_bytes() {
        None => {
            write!(text, " of {} in varied lengths", element.map_or("another type", |element| element.name))
        }
        Some(_) if operation == Barrier => Ok(()),
        Some(bytes) => write!(text, " of {}", Amount { bytes, element }),
    };
    if signature.operator != 0 {
        let same_as_ours = ours.filter(|ours| ours.signature.operator == signature.operator);
        let name = same_as_ours.and_then(|ours| ours.operator).or_else(|| op::recognise(signature.operator));
        let _ = write!(text, " with {}", name.unwrap_or("another operator"));
    }
    if matches!(operation, Broadcast | Reduce | Gather | Scatter) {
        let _ = write!(text, ", root {}", signature.root());
    }
    text
}

fn algorithm_name(signature: Signature) -> &'static str {
    let index = usize::from(signature.algorithm & !(CONTAINS_MISMATCH | SPOILED));
    let algorithm = operation_of(signature).and_then(|op| Algorithm::all(op).nth(index));
    algorithm.map_or("unknown", |algorithm| algorithm.name())
}
