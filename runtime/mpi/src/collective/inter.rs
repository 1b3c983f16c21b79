//! Reductions and allgathers between two groups. Each group runs plans of its own, and its *leader*, rank 0, joins them.
//!
//! A group may not hear of a failure in the other. So a leader passes on its result whatever happens, with a last byte that
//! says whether it is sound.

use std::iter::once;
use std::sync::Arc;

use tierlink::untyped::{self, Turn};
use tierlink_collectives::Operation;

use super::arguments::{Blocks, scratch};
use super::even::Even;
use super::started::{InFlight, Started};
use super::varied::Varied;
use crate::comm::Comm;
use crate::datatype::Buffer;
use crate::error::{Class, Error, Result};
use crate::op::Combiner;

const LEADER: usize = 0;

/// The classes that a leader can tell of, by their places here. It tells of any other as the first.
const FAILURES: [Class; 5] =
    [Class::Other, Class::ProcFailed, Class::Revoked, Class::Truncate, Class::NotSame];

/// Packed data, and a byte that is zero if the data is sound.
struct Report(Buffer);

impl Report {
    fn new(bytes: usize) -> Result<Self> {
        scratch(bytes + 1).map(Self)
    }

    fn data(&self) -> Buffer {
        self.0.slice(0, self.0.bytes() - 1)
    }

    fn set_result(&self, result: &Result<()>) {
        let place = |error: &Error| FAILURES.iter().position(|&class| class == error.class()).unwrap_or(0);
        self.0
            .write_at(self.0.bytes() - 1, &[result.as_ref().err().map_or(0, |error| place(error) as u8 + 1)]);
    }

    fn result(&self) -> Result<()> {
        let mut last = [0];
        self.0.read_at(self.0.bytes() - 1, &mut last);
        let Some(place) = usize::from(last[0]).checked_sub(1) else { return Ok(()) };
        let class = FAILURES.get(place).copied().unwrap_or(Class::Other);
        Err(Error::new(class, "the call has failed on a rank that this one's result comes through"))
    }

    /// Waits for the remote leader's report.
    async fn receive(&self, transfer: Result<InFlight>) -> Result<()> {
        let (sent, expected) = (transfer?.finish().await?.bytes.saturating_sub(1), self.data().bytes());
        if sent != expected {
            let cause = format!("the remote group reduced {sent} bytes, but this rank expects {expected}");
            return Err(Error::new(Class::NotSame, cause));
        }
        self.result()
    }

    /// Gives the whole local group the leader's report, with the leader's `result`.
    async fn share(&self, comm: &Comm, turn: Turn, result: Result<()>) -> Result<()> {
        self.set_result(&result);
        let shared =
            async { Even::broadcast(comm.local(), LEADER, &self.0).stage(comm.local(), Some(turn))?.await };
        let shared = shared.await;
        result.and(shared).and_then(|()| self.result())
    }
}

/// Reduces the local group's operands, and sends the result to a rank of the remote one.
fn reduce_and_send(
    comm: &Arc<Comm>,
    tag: u32,
    send: &Buffer,
    combiner: &Combiner,
    to: usize,
) -> Result<impl Future<Output = Result<()>> + Send + use<>> {
    let report = (comm.rank() == LEADER).then(|| Report::new(send.bytes())).transpose()?;
    let output = report.as_ref().map(Report::data);
    let even = Even::new(Operation::Reduce, send.bytes());
    let even =
        Even { root: LEADER, input: Some(send), output: output.as_ref(), combiner: Some(combiner), ..even };
    let (plan, comm) = (even.stage(comm.local(), None), comm.clone());
    Ok(async move {
        let result = async { plan?.await }.await;
        let Some(report) = report else { return result };
        report.set_result(&result);
        let sent = InFlight::send(&comm, to, tag, &report.0)?.finish().await;
        result.and(sent.map(drop))
    })
}

/// A reduce, in the group that gives the operands.
pub(super) fn reduce(
    comm: &Arc<Comm>,
    tag: u32,
    send: &Buffer,
    combiner: &Combiner,
    root: usize,
) -> Result<Started> {
    reduce_and_send(comm, tag, send, combiner, root).map(Started::stages)
}

/// A reduce, at its root.
pub(super) fn receive_reduced(comm: &Comm, tag: u32, receive: &Buffer) -> Result<Started> {
    let (report, receive) = (Report::new(receive.bytes())?, receive.clone());
    let transfer = InFlight::receive(comm, LEADER, tag, &report.0);
    Ok(Started::stages(async move {
        report.receive(transfer).await?;
        report.data().copy_to(&receive)
    }))
}

/// Fills `receive` with the reduction of the remote group's operands, from so many bytes into it.
pub(super) fn allreduce(
    comm: &Arc<Comm>,
    tag: u32,
    send: &Buffer,
    combiner: &Combiner,
    offset: usize,
    receive: &Buffer,
) -> Result<Started> {
    let theirs = Report::new(send.bytes())?;
    let transfer = (comm.rank() == LEADER).then(|| InFlight::receive(comm, LEADER, tag, &theirs.0));
    let ours = reduce_and_send(comm, tag, send, combiner, LEADER)?;
    let (turn, comm, receive) = (untyped::reserve_turn(comm.local())?, comm.clone(), receive.clone());
    Ok(Started::stages(async move {
        let mut result = ours.await;
        if let Some(transfer) = transfer {
            result = result.and(theirs.receive(transfer).await);
        }
        theirs.share(&comm, turn, result).await?;
        theirs.data().slice(offset, receive.bytes()).copy_to(&receive)
    }))
}

/// Each group gathers its blocks at the other's leader, which broadcasts them.
pub(super) fn allgather(comm: &Arc<Comm>, send: &Buffer, receive: &Blocks) -> Result<Started> {
    let (tag, receive) = (comm.next_private_tag(), receive.iter().collect::<Vec<_>>());
    let theirs = Report::new(receive.iter().map(Buffer::bytes).sum())?;
    let pieces = receive.iter().scan(0, |end, block| {
        *end += block.bytes();
        Some(theirs.0.slice(*end - block.bytes(), block.bytes()))
    });
    let pieces: Vec<Buffer> = pieces.collect();
    let gather = |root, send: Buffer, receives| {
        let varied = Varied { operation: Operation::Gather, root: 0, sends: vec![send], receives };
        varied.stage(comm, &comm.rooted(root)?, tag)
    };
    let all_pieces = || once(Buffer::empty()).chain(pieces.iter().cloned()).collect();
    let gathered = (comm.rank() == LEADER).then(|| gather(None, Buffer::empty(), all_pieces()));
    let given = gather(Some(LEADER), send.clone(), Vec::new());
    let (turn, comm) = (untyped::reserve_turn(comm.local())?, comm.clone());
    Ok(Started::stages(async move {
        let result = match gathered {
            Some(gathered) => async { gathered?.await }.await,
            None => Ok(()),
        };
        let shared = theirs.share(&comm, turn, result).await;
        shared.and(async { given?.await }.await)?;
        pieces.iter().zip(&receive).try_for_each(|(piece, block)| piece.copy_to(block))
    }))
}
