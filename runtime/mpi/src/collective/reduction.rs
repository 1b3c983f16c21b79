//! The collectives that apply an operator.

use std::sync::Arc;

use tierlink_collectives::Operation;

use super::arguments::{Root, check_apart, check_in_place, scratch};
use super::even::Even;
use super::started::{Mode, Started};
use super::{Collective, inter};
use crate::comm::Comm;
use crate::datatype::Buffer;
use crate::error::Result;
use crate::op::Combiner;

/// A reduce, an allreduce or a scan. Its buffers have one count and datatype.
pub(crate) struct Reduction {
    operation: Operation,
    root: Root,
    /// `None` in place, and on a rank that gives no operand.
    send: Option<Buffer>,
    /// `None` on a rank that gets no result.
    receive: Option<Buffer>,
    /// `None` on a rank that neither gives nor combines operands.
    combiner: Option<Combiner>,
}

impl Reduction {
    #[inline(always)]
    pub fn reduce(
        send: Option<Buffer>,
        receive: Option<Buffer>,
        combiner: Option<Combiner>,
        root: Root,
    ) -> Result<Self> {
        if let (Some(send), Some(receive)) = (&send, &receive) {
            check_apart(send, receive)?;
        }
        Ok(Self { operation: Operation::Reduce, root, send, receive, combiner })
    }

    /// An allreduce or a scan. Only the first rank of an exclusive scan may have nothing to `receive` into.
    #[inline(always)]
    pub fn new(
        comm: &Comm,
        operation: Operation,
        send: Option<Buffer>,
        receive: Option<Buffer>,
        combiner: Combiner,
    ) -> Result<Self> {
        if operation != Operation::Allreduce {
            comm.check_intra()?;
        } else if send.is_none() {
            check_in_place(comm)?;
        }
        Ok(Self { operation, ..Self::reduce(send, receive, Some(combiner), Root::Other(0))? })
    }

    fn begin_between_groups(&self, comm: &Arc<Comm>) -> Result<Started> {
        let tag = comm.next_private_tag();
        match (self.root, &self.send, &self.receive, &self.combiner) {
            (Root::Local, _, Some(receive), _) => inter::receive_reduced(comm, tag, receive),
            (Root::Remote(root), Some(send), _, Some(combiner)) => {
                inter::reduce(comm, tag, send, combiner, root)
            }
            (Root::Other(_), Some(send), Some(receive), Some(combiner)) => {
                inter::allreduce(comm, tag, send, combiner, 0, receive)
            }
            _ => Ok(Started::Done),
        }
    }
}

impl Collective for Reduction {
    #[inline(always)]
    fn begin(&self, comm: &Arc<Comm>, mode: Mode) -> Result<Started> {
        if comm.remote_group().is_some() {
            return self.begin_between_groups(comm);
        }
        let Self { operation, .. } = *self;
        let root = if let Root::Other(root) = self.root { root } else { comm.rank() };
        let input = self.send.as_ref().or(self.receive.as_ref());
        let output =
            self.receive.as_ref().filter(|_| operation != Operation::ExclusiveScan || comm.rank() > 0);
        let (block_bytes, combiner) = (input.map_or(0, Buffer::bytes), self.combiner.as_ref());
        Even { operation, root, block_bytes, input, output, combiner }.begin(comm.local(), mode)
    }
}

pub(crate) struct ReduceScatter {
    /// The operands for all ranks.
    send: Buffer,
    receive: Buffer,
    is_in_place: bool,
    /// The bytes that each rank of the local group gets, unless all get as many as this one.
    lengths: Option<Vec<usize>>,
    combiner: Combiner,
}

impl ReduceScatter {
    /// With nothing to `send`, it works in place: `receive` holds all operands, and then this rank's result at its start.
    /// `counts` has each rank's count, unless all are equal.
    #[inline(always)]
    pub fn new(
        comm: &Comm,
        send: Option<Buffer>,
        receive: Buffer,
        counts: Option<Vec<usize>>,
        combiner: Combiner,
    ) -> Result<Self> {
        let is_in_place = send.is_none();
        let (send, receive) = match send {
            Some(send) => (check_apart(&send, &receive).map(|()| send)?, receive),
            None => {
                check_in_place(comm)?;
                let count =
                    counts.as_ref().map_or(receive.count() / comm.size(), |counts| counts[comm.rank()]);
                (receive.clone(), receive.slice(0, count))
            }
        };
        let counts = counts.filter(|counts| counts.iter().any(|&count| count != receive.count()));
        let lengths =
            counts.map(|counts| counts.into_iter().map(|count| count * send.datatype().size()).collect());
        Ok(Self { send, receive, is_in_place, lengths, combiner })
    }

    /// Where this rank's result begins in the whole.
    fn offset(&self, rank: usize) -> usize {
        self.lengths.as_ref().map_or(rank * self.receive.bytes(), |lengths| lengths[..rank].iter().sum())
    }

    #[inline(always)]
    fn even<'a>(&'a self, operation: Operation, input: &'a Buffer, output: &'a Buffer) -> Even<'a> {
        let even = Even::new(operation, output.bytes());
        Even { input: Some(input), output: Some(output), combiner: Some(&self.combiner), ..even }
    }

    /// Plans need blocks of one length, so unequal ones are padded to the longest. Where that would double the traffic, an
    /// allreduce costs no more. It also serves the program's operators, which must see only the program's values.
    fn stage(&self, comm: &Comm) -> Result<Started> {
        let longest = self.lengths.iter().flatten().copied().max().unwrap_or(self.receive.bytes());
        let is_worth_padding = longest.saturating_mul(comm.size()) / 2 <= self.send.bytes();
        let (operation, input, bytes, offset) = match (&self.lengths, &self.combiner) {
            (None, _) => (Operation::ReduceScatter, self.send.clone(), longest, 0),
            (Some(lengths), Combiner::Builtin(_)) if is_worth_padding => {
                (Operation::ReduceScatter, self.padded(lengths, longest)?, longest, 0)
            }
            _ => (Operation::Allreduce, self.send.clone(), self.send.bytes(), self.offset(comm.rank())),
        };
        let (output, receive) = (scratch(bytes)?, self.receive.clone());
        let plan = self.even(operation, &input, &output).stage(comm.local(), None)?;
        Ok(Started::stages(async move {
            plan.await?;
            output.slice(offset, receive.bytes()).copy_to(&receive)
        }))
    }

    fn padded(&self, lengths: &[usize], longest: usize) -> Result<Buffer> {
        let (padded, mut first) = (scratch(longest * lengths.len())?, 0);
        for (rank, &bytes) in lengths.iter().enumerate() {
            let count = bytes.checked_div(self.send.datatype().size()).unwrap_or(0);
            self.send.slice(first, count).copy_to(&padded.slice(rank * longest, bytes))?;
            first += count;
        }
        Ok(padded)
    }
}

impl Collective for ReduceScatter {
    #[inline(always)]
    fn begin(&self, comm: &Arc<Comm>, mode: Mode) -> Result<Started> {
        let Self { send, receive, combiner, .. } = self;
        if comm.remote_group().is_some() {
            inter::allreduce(comm, comm.next_private_tag(), send, combiner, self.offset(comm.rank()), receive)
        } else if self.is_in_place || self.lengths.is_some() {
            self.stage(comm)
        } else {
            self.even(Operation::ReduceScatter, send, receive).begin(comm.local(), mode)
        }
    }
}
