//! The frames that two ranks' engines exchange, the same on every link.
//!
//! A frame is a [`Header`] and a payload. Both ends number the messages of a pair in the order of their
//! envelopes, and later frames name a message by that number. Source, destination and epoch are the link's:
//! implicit where it joins two ranks directly, in its own envelope where frames can be rerouted.

use bytemuck::{Pod, Zeroable};

/// What a frame is for.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[repr(u8)]
pub(crate) enum Kind {
    /// An envelope whose data follows unasked: in this frame, or in `Data` frames.
    Eager = 1,
    /// An envelope whose data waits for a `ClearToSend`.
    RequestToSend,
    /// A receive has matched the message: send its data. For an eager one, that may now go without a copy.
    ClearToSend,
    /// A receive has matched the message, which is empty or cannot be taken.
    NoDataNeeded,
    /// The next bytes of a message.
    Data,
    /// The sender has abandoned the message; `tag` is 1 if it knew of a lost rank by then.
    Withdraw,
    /// The receiver has room again for `length` bytes of the [`Class`] in `tag`.
    Credit,
    /// The data of a `RequestToSend` of `length` bytes follows unasked after all: on credit, or if `tag` is 1 on a `Loan`.
    Promote,
    /// The sender asks to cancel a `RequestToSend`.
    Cancel,
    /// Nothing had matched it, so it is cancelled.
    Cancelled,
    /// The receiver has set room aside for a `RequestToSend` that wanted credit.
    Loan,
    /// The next `length` bytes of the pair's records about windows. A `tag` other than 0 says why the data that was
    /// arriving ends early.
    Window,
    /// The sender is about to leave the job, and asks to hear that all before this has arrived.
    Goodbye,
    GoodbyeHeard,
    /// The message's data so far went without a copy, and its last byte waits for a `Receipt`.
    ReceiptRequest,
    /// All before the `ReceiptRequest` has arrived.
    Receipt,
    /// The receiver has raised the sender's allowance for collectives by so many bytes.
    RaiseAllowance,
}

/// Messages of the two classes never match each other and have separate credit, so that a flood of one
/// cannot hold up the other.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Class {
    PointToPoint,
    Collective,
}

/// What all ranks must agree on in a collective call. A point-to-point message has only an element type.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Pod, Zeroable)]
#[repr(C, packed)]
pub(crate) struct Signature {
    /// Zero for point-to-point, else one more than the operation's index.
    pub operation: u8,
    pub algorithm: u8,
    /// The root's bits from 16 up. A job has at most 2^24 ranks.
    root_high: u8,
    pub element: u32,
    pub operator: u32,
    /// The root's low 16 bits, under 48 for the length of one block in bytes.
    length_and_root: u64,
}

impl Signature {
    /// The length that stands for blocks which each have their own. No machine has 256 TiB for one block.
    const VARIED: u64 = u64::MAX >> 16;

    /// Sets a collective's root, and the length of its blocks unless they vary.
    #[inline(always)]
    pub fn with_blocks(self, root: usize, block_bytes: Option<usize>) -> Self {
        let length = block_bytes.map_or(Self::VARIED, |bytes| bytes as u64);
        Self { root_high: (root >> 16) as u8, length_and_root: length << 16 | u64::from(root as u16), ..self }
    }

    #[inline(always)]
    pub fn new(operation: u8, algorithm: u8, element: u32, operator: u32) -> Self {
        Self { operation, algorithm, element, operator, ..Self::zeroed() }
    }

    pub fn root(self) -> usize {
        usize::from(self.root_high) << 16 | usize::from(self.length_and_root as u16)
    }

    pub fn block_bytes(self) -> Option<u64> {
        Some(self.length_and_root >> 16).filter(|&length| length != Self::VARIED)
    }
}

/// 44 bytes, so that a ring's stamp, the header and 16 bytes of payload fill one cache line.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Pod, Zeroable)]
#[repr(C, packed)]
pub(crate) struct Header {
    kind: u8,
    pub signature: Signature,
    /// An envelope's communicator; in other frames, the number of the message that they are about.
    subject: u64,
    /// The program's tag, or a collective's place in its communicator's order.
    pub tag: u32,
    /// Which segment and which message of a collective's plan. In a point-to-point `RequestToSend`, 1 if it
    /// lacks only credit.
    pub step: u32,
    /// The whole message's length in bytes.
    pub length: u64,
}

impl Header {
    pub const BYTES: usize = size_of::<Self>();

    #[inline]
    pub fn envelope(context: u64, tag: u32, signature: Signature) -> Self {
        Self { kind: Kind::Eager as u8, signature, subject: context, tag, step: 0, length: 0 }
    }

    #[inline]
    pub fn about(kind: Kind, number: u64) -> Self {
        Self { kind: kind as u8, subject: number, ..Self::zeroed() }
    }

    pub fn credit(class: Class, bytes: usize) -> Self {
        Self { kind: Kind::Credit as u8, tag: class as u32, length: bytes as u64, ..Self::zeroed() }
    }

    pub fn withdrawal(number: u64, after_a_loss: bool) -> Self {
        Self { tag: after_a_loss.into(), ..Self::about(Kind::Withdraw, number) }
    }

    pub fn promotion(number: u64, bytes: usize, is_on_loan: bool) -> Self {
        Self { tag: is_on_loan.into(), length: bytes as u64, ..Self::about(Kind::Promote, number) }
    }

    /// Whether this is the request to send of a message that would have been eager, had its sender had credit.
    pub fn wants_credit(&self) -> bool {
        self.kind() == Some(Kind::RequestToSend) && self.class() == Class::PointToPoint && self.step == 1
    }

    /// Whether this is an envelope whose data follows unasked in further frames, if its own has so many bytes.
    #[inline]
    pub fn announces_data(&self, payload_bytes: usize) -> bool {
        self.kind == Kind::Eager as u8 && self.length > payload_bytes as u64
    }

    #[inline(always)]
    pub fn window(bytes: usize, abort: u32) -> Self {
        Self { kind: Kind::Window as u8, tag: abort, length: bytes as u64, ..Self::zeroed() }
    }

    #[inline(always)]
    pub fn is_window(&self) -> bool {
        self.kind == Kind::Window as u8
    }

    pub fn with_kind(self, kind: Kind) -> Self {
        Self { kind: kind as u8, ..self }
    }

    /// Splits a whole frame; `None` if it is too short to be one.
    #[inline]
    pub fn split(frame: &[u8]) -> Option<(&Self, &[u8])> {
        let (header, payload) = frame.split_at_checked(Self::BYTES)?;
        Some((bytemuck::from_bytes(header), payload))
    }

    #[inline]
    pub fn bytes(&self) -> &[u8] {
        bytemuck::bytes_of(self)
    }

    /// The same bytes, put together from the fields. A plain copy of a header that has just been made would
    /// wait for its narrow stores to reach the cache.
    #[inline(always)]
    pub fn assembled(&self) -> [u8; Self::BYTES] {
        let Signature { operation, algorithm, root_high, element, operator, length_and_root } =
            self.signature;
        let halves = |word: u64| bytemuck::cast::<u64, [u32; 2]>(word);
        let ([blocks_0, blocks_1], [subject_0, subject_1]) = (halves(length_and_root), halves(self.subject));
        let [length_0, length_1] = halves(self.length);
        let call = u32::from_ne_bytes([self.kind, operation, algorithm, root_high]);
        bytemuck::cast([
            call, element, operator, blocks_0, blocks_1, subject_0, subject_1, self.tag, self.step, length_0,
            length_1,
        ])
    }

    /// `None` for a kind that this version does not know.
    #[inline]
    pub fn kind(&self) -> Option<Kind> {
        use Kind::*;
        [
            Eager,
            RequestToSend,
            ClearToSend,
            NoDataNeeded,
            Data,
            Withdraw,
            Credit,
            Promote,
            Cancel,
            Cancelled,
            Loan,
            Window,
            Goodbye,
            GoodbyeHeard,
            ReceiptRequest,
            Receipt,
            RaiseAllowance,
        ]
        .get(usize::from(self.kind).wrapping_sub(1))
        .copied()
    }

    #[inline]
    pub fn context(&self) -> u64 {
        self.subject
    }

    #[inline]
    pub fn number(&self) -> u64 {
        self.subject
    }

    #[inline]
    pub fn class(&self) -> Class {
        if self.signature.operation == 0 { Class::PointToPoint } else { Class::Collective }
    }
}

const _: () = assert!(Header::BYTES == 44);

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_signature_holds_any_root_and_length() {
        for root in [0, 65_535, 65_536, (1 << 24) - 1] {
            for bytes in [None, Some(0), Some(1 << 47)] {
                let signature = Signature::new(1, 2, 3, 4).with_blocks(root, bytes);
                assert_eq!(
                    (signature.root(), signature.block_bytes()),
                    (root, bytes.map(|bytes| bytes as u64))
                );
            }
        }
    }

    #[test]
    fn assembling_keeps_every_byte_in_its_place() {
        let bytes: [u8; Header::BYTES] = std::array::from_fn(|at| at as u8);
        assert_eq!(bytemuck::cast::<_, Header>(bytes).assembled(), bytes);
    }
}
