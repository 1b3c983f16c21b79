//! A matched message on its way into its buffer, in pieces of any length.

use super::receive::{Envelope, Filed, Target};
use super::requests::Owner;
use super::run::Run;
use super::task::{Outcome, Sink};
use crate::error::Result;
use crate::memory::{Owned, Span, SpanMut};

pub(super) struct Inbound {
    pub filed: Filed,
    pub owner: Owner,
    into: SpanMut<'static>,
    filled: usize,
    /// The vector behind `into`, where the engine made it.
    owned: Option<Owned>,
    reduction: Option<Reduction>,
}

struct Reduction {
    local: Span<'static>,
    local_first: bool,
    /// The start of an element that the last piece cut in two.
    partial: Vec<u8>,
}

impl Inbound {
    /// `None` if there is no memory for the message. Its length has been checked against the target.
    #[inline]
    pub fn new(envelope: Envelope<'_>, Target { owner, sink }: Target) -> Option<Self> {
        let (into, owned, reduction) = match sink {
            Sink::Buffer(into) => (into.slice(0..envelope.bytes()), None, None),
            Sink::Fresh(allocate) => {
                allocate(envelope.bytes()).map(|(owned, into)| (into, Some(owned), None))?
            }
            Sink::Reduce { local, into, local_first } => {
                (into, None, Some(Reduction { local, local_first, partial: Vec::new() }))
            }
        };
        Some(Self { filed: envelope.file(), owner, into, filled: 0, owned, reduction })
    }

    #[inline]
    pub fn missing(&self) -> usize {
        self.into.len() - self.filled - self.reduction.as_ref().map_or(0, |reduction| reduction.partial.len())
    }

    pub fn landing(&self) -> Option<SpanMut<'static>> {
        self.reduction.is_none().then(|| self.into.slice(self.filled..self.into.len()))
    }

    pub fn landed(&mut self, count: usize) {
        self.filled += count;
    }

    /// Copies or reduces the next bytes, which are no more than `missing`.
    #[inline]
    pub fn take_in(&mut self, mut data: &[u8], run: Option<&Run>) -> Result<()> {
        let (Some(Reduction { local, local_first, partial }), Some(run)) = (&mut self.reduction, run) else {
            self.into.slice(self.filled..self.into.len()).write(Span::of(data));
            self.filled += data.len();
            return Ok(());
        };
        let mut reduce = |elements: &[u8]| {
            let range = self.filled..self.filled + elements.len();
            self.filled = range.end;
            run.reduce_received(local.slice(range.clone()), elements, *local_first, self.into.slice(range))
        };
        let size = run.started.element.size.max(1);
        if !partial.is_empty() {
            let rest;
            (rest, data) = data.split_at((size - partial.len()).min(data.len()));
            partial.extend_from_slice(rest);
            if partial.len() == size {
                reduce(&std::mem::take(partial))?;
            }
        }
        let (whole, cut) = data.split_at(data.len() - data.len() % size);
        partial.extend_from_slice(cut);
        reduce(whole)
    }

    #[inline]
    pub fn into_outcome(self) -> Outcome {
        Outcome { owned: self.owned, ..self.filed.envelope().outcome() }
    }
}
