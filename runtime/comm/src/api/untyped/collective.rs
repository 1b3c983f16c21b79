//! Collectives on bytes. Unlike the other calls here, they name their root by its rank in the communicator.
//!
//! Each fails as its counterpart among the methods of [`Comm`] does, with one exception. Where ranks disagree on a length,
//! a type or an operator and yet run the same plan, only that collective fails, on the ranks whose results it spoils.

#![allow(clippy::missing_errors_doc)]

use std::ops::Deref;

use bytes::Bytes;
use tierlink_collectives::Operation;

use super::memory::Place;
use super::request::{run, start};
use super::{Call, Memory, Reducer, Request, Waited};
use crate::api::Comm;
use crate::element::{ElementType, fingerprint};
use crate::engine::task::{self, Blocks, Options, Outcome, Turn};
use crate::error::{Error, Result};
use crate::memory::{Block, SpanMut};

/// A collective whose blocks all have one length.
#[derive(Debug)]
pub struct Collective {
    /// What to do.
    pub operation: Operation,
    /// Zero for an operation that has none.
    pub root: usize,
    /// The length of each block.
    pub block_bytes: usize,
    /// This rank's blocks, in one piece. They may be the output of a reduce, an allreduce or a scan, or this rank's own
    /// block in the output of a gather or an allgather.
    pub input: Memory,
    /// Where the blocks for this rank go, in one piece. The root of a broadcast has none. That of a scatter
    /// may give its own block in the input, which is then not written.
    pub output: Memory,
    /// For an operation that reduces.
    pub operator: Option<Operator>,
    /// The place in the communicator's order that was reserved for it, if any.
    pub turn: Option<Turn>,
}

/// Who combines the elements of a reduction.
#[derive(Debug, Clone, Copy)]
pub enum Operator {
    /// The engine does, on any thread and under its lock.
    Engine(&'static Reducer),
    /// The caller does, whenever the request has [due reductions](super::EngineLock::take_due_reductions).
    Caller {
        /// Blocks are cut only between elements.
        element_size: usize,
        /// Whether the operands may be swapped.
        is_commutative: bool,
    },
}

/// Starts a collective and waits for it. Its operator is not the [caller's](Operator::Caller).
#[inline(always)]
pub fn collective(
    comm: &Comm,
    call: Call,
    collective: Collective,
    is_interrupted: impl Fn() -> bool,
) -> Result<Waited> {
    run(comm, call, collective.into_task(comm)?, is_interrupted)
}

/// Starts a collective.
#[inline(always)]
pub fn start_collective(comm: &Comm, call: Call, collective: Collective) -> Result<Request> {
    start_task(comm, call, collective.into_task(comm)?)
}

/// Starts an allgather in place of one block for each rank. Each is in one piece, and all ranks know all their lengths.
pub fn start_uneven_allgather(
    comm: &Comm,
    call: Call,
    blocks: impl IntoIterator<Item = Memory>,
) -> Result<Request> {
    let output = blocks.into_iter().map(in_one_piece).collect::<Result<Vec<_>>>()?;
    if output.len() != comm.size() {
        return Err(Error::invalid("an allgather needs a block for each rank"));
    }
    let lengths = || output.iter().map(|block| block.len());
    let element = ElementType::uneven(fingerprint(lengths().flat_map(usize::to_le_bytes)));
    let block_bytes = lengths().max().unwrap_or(0);
    let blocks = Blocks::Uneven { block_bytes, input: output[comm.rank()].read(), output };
    start_task(
        comm,
        call,
        task::Collective { element, ..describe(comm, Operation::Allgather, 0, blocks, None)? },
    )
}

/// Starts a gather, a scatter or an alltoall of blocks whose lengths only their senders know. This rank's blocks are
/// `data`, cut at each of `ends`. The outcome has the [blocks that came](varied_blocks).
pub fn start_varied(
    comm: &Comm,
    call: Call,
    operation: Operation,
    root: usize,
    data: Vec<u8>,
    ends: &[usize],
) -> Result<Request> {
    let (data, starts) = (Bytes::from(data), [0].iter().chain(ends));
    let input = starts.zip(ends).map(|(&start, &end)| Block::Owned(data.slice(start..end))).collect();
    let outputs = match operation {
        Operation::Gather if comm.rank() != root => 0,
        _ if operation.has_output_per_rank() => comm.size(),
        _ => 1,
    };
    let blocks = Blocks::Varied { input, output: vec![Block::empty(); outputs], then: None };
    start_task(comm, call, describe(comm, operation, root, blocks, None)?)
}

/// The blocks that [`start_varied`] has brought, in the order of their senders.
pub fn varied_blocks(outcome: Outcome) -> Vec<impl Deref<Target = [u8]> + Send> {
    outcome
        .owned
        .and_then(|owned| owned.downcast::<Vec<Bytes>>().ok())
        .map_or_else(Vec::new, |blocks| *blocks)
}

/// Takes the next place in the communicator's order for a collective that starts later, such as the second stage of an
/// operation. Ranks may then reach that stage in any order among their other collectives.
pub fn reserve_turn(comm: &Comm) -> Result<Turn> {
    comm.driver().lock()?.reserve_turn(comm.state.context)
}

impl Collective {
    #[inline(always)]
    fn into_task(self, comm: &Comm) -> Result<task::Collective<'static>> {
        let Self { operation, root, block_bytes, turn, .. } = self;
        let (input, output) = match (in_one_piece(self.input)?, in_one_piece(self.output)?) {
            (input, _) if operation == Operation::Broadcast && comm.rank() == root => (input, input),
            (_, output) if operation == Operation::Broadcast => (output, output),
            both => both,
        };
        let in_place = operation.works_in_place() && input.start() == output.start();
        let blocks = Blocks::Even { block_bytes, input: input.read(), output, in_place };
        let mut task = describe(comm, operation, root, blocks, turn)?;
        match self.operator {
            None => {}
            Some(Operator::Engine(reducer)) => {
                (task.element, task.operator) = (reducer.element, Some(reducer.operator()));
            }
            Some(Operator::Caller { element_size, is_commutative }) => {
                task.element = ElementType::opaque(element_size);
                task.operator = Some(task::Operator::of_caller(is_commutative));
            }
        }
        Ok(task)
    }
}

#[inline(always)]
fn describe(
    comm: &Comm,
    operation: Operation,
    root: usize,
    blocks: Blocks<'static>,
    turn: Option<Turn>,
) -> Result<task::Collective<'static>> {
    comm.member(root)?;
    Ok(task::Collective {
        operation,
        root,
        element: ElementType::BYTES,
        operator: None,
        blocks,
        algorithm: comm.algorithm,
        options: Options { turn, contains_mismatch: true, steps_done: 0 },
    })
}

#[inline(always)]
fn start_task(comm: &Comm, call: Call, task: task::Collective<'static>) -> Result<Request> {
    Ok(start(comm, call, task)?.expect("only a send is done as soon as it starts"))
}

#[inline(always)]
fn in_one_piece(memory: Memory) -> Result<SpanMut<'static>> {
    match memory.0 {
        Place::Contiguous(span) => Ok(span),
        _ => Err(Error::invalid("a collective's blocks must be borrowed, and in one piece")),
    }
}
