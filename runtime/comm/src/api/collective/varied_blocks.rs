//! The four operations on blocks that each have a length of their own, and how their results are read.

use bytes::Bytes;
use serde::Serialize;
use tierlink_collectives::Operation::{self, *};

use crate::api::Comm;
use crate::api::values::{encode, owned, zeroed};
use crate::element::{Element, ElementType};
use crate::engine::task::{Blocks, Collective, Options, Outcome, Stage};
use crate::error::{Error, Result};
use crate::memory::{Block, Span, SpanMut};

/// The blocks that a rank gives, and what they consist of.
pub(super) struct Input<'a> {
    element: ElementType,
    blocks: Result<Vec<Block<'a>>>,
}

impl<'a> Input<'a> {
    pub fn slice<T: Element>(block: &'a [T]) -> Self {
        Self { element: ElementType::of::<T>(), blocks: Ok(vec![Block::of_slice(block)]) }
    }

    pub fn slices<T: Element>(blocks: &'a [impl AsRef<[T]>]) -> Self {
        let blocks = blocks.iter().map(|block| Block::of_slice(block.as_ref()));
        Self { element: ElementType::of::<T>(), blocks: Ok(blocks.collect()) }
    }

    pub fn vectors<T: Element>(blocks: impl IntoIterator<Item = Vec<T>>) -> Self {
        let blocks = blocks.into_iter().map(Block::of_vector);
        Self { element: ElementType::of::<T>(), blocks: Ok(blocks.collect()) }
    }

    pub fn objects<'v, V: Serialize + 'v>(values: impl IntoIterator<Item = &'v V>) -> Self {
        let blocks = values.into_iter().map(|value| Ok(Block::Owned(encode(value)?.into())));
        Self { element: ElementType::OBJECT, blocks: blocks.collect() }
    }

    pub fn gather(self, comm: &Comm, root: usize) -> Result<Collective<'a>> {
        self.task(comm, Gather, root)
    }

    pub fn scatter(self, comm: &Comm, root: usize) -> Result<Collective<'a>> {
        self.task(comm, Scatter, root)
    }

    pub fn allgather(self, comm: &Comm) -> Result<Collective<'a>> {
        self.task(comm, Allgather, 0)
    }

    pub fn alltoall(self, comm: &Comm) -> Result<Collective<'a>> {
        self.task(comm, Alltoall, 0)
    }

    fn task(self, comm: &Comm, operation: Operation, root: usize) -> Result<Collective<'a>> {
        comm.member(root)?;
        let (input, is_root) = (self.blocks?, comm.rank() == root);
        let needed = match operation {
            Scatter if !is_root => input.len(),
            _ if operation.has_input_per_rank() => comm.size(),
            _ => 1,
        };
        if input.len() != needed {
            return Err(Error::invalid(format!(
                "this rank gave {} blocks, but must give {needed}",
                input.len()
            )));
        }
        let outputs = match operation {
            Gather if !is_root => 0,
            _ if operation.has_output_per_rank() => comm.size(),
            _ => 1,
        };
        let blocks = Blocks::Varied { input, output: vec![Block::empty(); outputs], then: None };
        Ok(Collective {
            operation,
            root,
            element: self.element,
            operator: None,
            blocks,
            algorithm: comm.algorithm,
            options: Options::default(),
        })
    }
}

/// Makes a value of one block, given the rank that the block is from.
pub(super) type Reader<V> = fn(&Comm, usize, Bytes) -> Result<V>;

/// The [`Reader`] of a `Vec<T>`.
pub(super) fn vector<T: Element>(_: &Comm, _: usize, block: Bytes) -> Result<Vec<T>> {
    // A block arrives in a vector of bytes, which elements of the same alignment can take over.
    if align_of::<T>() == 1 && block.is_unique() {
        let mut bytes = Vec::from(block);
        bytes.shrink_to_fit();
        return bytemuck::try_cast_vec(bytes).or_else(|(_, bytes)| copy_of(&bytes));
    }
    copy_of(&block)
}

fn copy_of<T: Element>(block: &[u8]) -> Result<Vec<T>> {
    let mut elements = zeroed::<T>(block.len().checked_div(size_of::<T>()).unwrap_or(0))?;
    let room = SpanMut::of(&mut elements);
    room.write(Span::of(&block[..room.len()]));
    Ok(elements)
}

/// The result of a call that gives a block from each rank. Each block is freed as soon as it has been read.
pub(super) fn from_each<V>(read: Reader<V>) -> impl FnOnce(&Comm, Outcome) -> Result<Vec<V>> + Send {
    move |comm, outcome| {
        let blocks = owned::<Vec<Bytes>>(outcome)?.into_iter().enumerate();
        blocks.map(|(rank, block)| read(comm, rank, block)).collect()
    }
}

/// The result of a call that gives the root a block from each rank.
pub(super) fn at_root<V>(read: Reader<V>) -> impl FnOnce(&Comm, Outcome) -> Result<Option<Vec<V>>> + Send {
    move |comm, outcome| Ok(Some(from_each(read)(comm, outcome)?).filter(|blocks| !blocks.is_empty()))
}

/// The result of a call that gives one block from the root.
pub(super) fn from_root<V>(root: usize, read: Reader<V>) -> impl FnOnce(&Comm, Outcome) -> Result<V> + Send {
    move |comm, outcome| read(comm, root, owned::<Vec<Bytes>>(outcome)?.pop().unwrap_or_default())
}

/// Makes a task end by joining its blocks at the start of `output`, so that a scope fills that even if nobody waits for
/// the request. The outcome then has the count of each block.
pub(super) fn joined_into<'a>(task: Result<Collective<'a>>, output: SpanMut<'a>) -> Result<Collective<'a>> {
    let mut task = task?;
    let size = task.element.size.max(1);
    let join = move |blocks: Vec<Bytes>| {
        let total: usize = blocks.iter().map(Bytes::len).sum();
        if total > output.len() {
            let (came, room) = (total / size, output.len() / size);
            return Err(Error::truncation(format!(
                "{came} elements came, but the output has room for {room}"
            )));
        }
        let mut start = 0;
        let mut counts = Vec::with_capacity(blocks.len());
        for block in blocks {
            output.slice(start..output.len()).write(Span::of(&block));
            start += block.len();
            counts.push(block.len() / size);
        }
        Ok(Stage::Done(Box::new(counts)))
    };
    if let Blocks::Varied { then, .. } = &mut task.blocks {
        *then = Some(Box::new(join));
    }
    Ok(task)
}

/// The counts that [`joined_into`] leaves, as in [`from_each`].
pub(super) fn counts(_: &Comm, outcome: Outcome) -> Result<Vec<usize>> {
    owned(outcome)
}

/// The same, as in [`at_root`].
pub(super) fn counts_at_root(comm: &Comm, outcome: Outcome) -> Result<Option<Vec<usize>>> {
    Ok(Some(counts(comm, outcome)?).filter(|counts| !counts.is_empty()))
}

/// The same, as in [`from_root`].
pub(super) fn count_from_root(comm: &Comm, outcome: Outcome) -> Result<usize> {
    Ok(counts(comm, outcome)?.iter().sum())
}
