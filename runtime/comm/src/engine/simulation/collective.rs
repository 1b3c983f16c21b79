//! One collective call: each member's task, and its right result. Ranks here are those of the communicator.

use std::cell::OnceCell;

use bytes::Bytes;
use tierlink_collectives::Operation::{self, *};

use super::buffer::{BLANK, Buffer, pattern};
use crate::element::ElementType;
use crate::engine::task::{Blocks, Collective, Operator, Options, Outcome, Stage};
use crate::memory::Block;
use crate::op::Custom;

#[derive(Debug)]
pub(super) struct Call {
    pub context: usize,
    pub size: usize,
    pub operation: Operation,
    pub root: usize,
    pub form: Form,
    pub commutative: bool,
    pub algorithm: Option<&'static str>,
    pub data_seed: u16,
    /// For each rank, the reduction of all inputs up to its own.
    pub prefixes: OnceCell<Vec<Vec<u8>>>,
}

#[derive(Debug, Clone, Copy)]
pub(super) enum Form {
    Even {
        block_bytes: usize,
        in_place: bool,
    },
    Varied {
        most_bytes: usize,
    },
    /// A broadcast of a length, and then of that many bytes.
    Staged {
        block_bytes: usize,
    },
}

/// Composes two maps `x -> a * x + b`, each packed in a word. That is associative, but not commutative.
fn compose(first: u64, second: u64) -> u64 {
    let factor = ((first >> 32) * (second >> 32)) << 32;
    let offset = (first as u32).wrapping_mul((second >> 32) as u32).wrapping_add(second as u32);
    factor | u64::from(offset)
}

impl Call {
    /// The task of one rank, and the buffers that it borrows: the output first.
    pub fn task(&self, rank: usize) -> (Collective<'static>, Vec<Buffer>) {
        let (blocks, buffers) = match self.form {
            Form::Even { block_bytes, in_place } => self.even_blocks(rank, block_bytes, in_place),
            Form::Varied { .. } => self.varied_blocks(rank),
            Form::Staged { .. } => (self.stages(rank), Vec::new()),
        };
        let operator = self.operation.reduces().then(|| match self.commutative {
            true => Operator::owned::<u64, _>(Custom::commutative("add", u64::wrapping_add)),
            false => Operator::owned::<u64, _>(Custom::ordered("compose", compose)),
        });
        let element = if operator.is_some() { ElementType::of::<u64>() } else { ElementType::of::<u8>() };
        let algorithm = self.algorithm.filter(|_| !matches!(self.form, Form::Staged { .. }));
        let Self { operation, root, .. } = *self;
        (
            Collective { operation, root, element, operator, blocks, algorithm, options: Options::default() },
            buffers,
        )
    }

    /// Checks the result of a task that has succeeded.
    pub fn check(&self, rank: usize, buffers: &[Buffer], outcome: Outcome) {
        let expected = self.output(rank);
        let is_right = match self.form {
            Form::Even { block_bytes, in_place } => {
                let (output, input) = self.even_buffers(rank, block_bytes, in_place);
                let output = if expected.is_empty() { output } else { expected.concat() };
                buffers[0].bytes() == output && buffers[1].bytes() == input
            }
            Form::Varied { .. } => *outcome.owned.unwrap().downcast::<Vec<Bytes>>().unwrap() == expected,
            Form::Staged { .. } => *outcome.owned.unwrap().downcast::<Vec<u8>>().unwrap() == expected[0],
        };
        assert!(is_right, "member {rank} has a wrong result of {} in {:?}", self.operation, self.form);
    }

    fn block(&self, rank: usize, index: usize) -> &'static [u8] {
        let seed = self.data_seed.wrapping_add((101 * (rank * self.size + index)) as u16);
        match self.form {
            Form::Even { block_bytes, .. } | Form::Staged { block_bytes } => pattern(seed, block_bytes),
            Form::Varied { most_bytes } => pattern(seed, most_bytes * usize::from(seed % 7) / 6),
        }
    }

    fn input(&self, rank: usize) -> Vec<&'static [u8]> {
        let count = match self.operation {
            Broadcast | Scatter if rank != self.root => 0,
            operation if operation.has_input_per_rank() => self.size,
            _ => 1,
        };
        (0..count).map(|index| self.block(rank, index)).collect()
    }

    /// The blocks that a rank must get, by the definition of each operation.
    fn output(&self, rank: usize) -> Vec<&[u8]> {
        let from_each = |index| (0..self.size).map(|source| self.block(source, index)).collect();
        match self.operation {
            Barrier => Vec::new(),
            Reduce | Gather if rank != self.root => Vec::new(),
            ExclusiveScan if rank == 0 => Vec::new(),
            Broadcast => vec![self.block(self.root, 0)],
            Scatter => vec![self.block(self.root, rank)],
            Gather | Allgather => from_each(0),
            Alltoall => from_each(rank),
            Reduce | Allreduce => vec![self.reduction_up_to(self.size - 1)],
            Scan => vec![self.reduction_up_to(rank)],
            ExclusiveScan => vec![self.reduction_up_to(rank - 1)],
            ReduceScatter => {
                let block_bytes = self.block(0, 0).len();
                vec![&self.reduction_up_to(self.size - 1)[rank * block_bytes..][..block_bytes]]
            }
            other => panic!("the model does not know {other}"),
        }
    }

    fn reduction_up_to(&self, last: usize) -> &[u8] {
        let combine = if self.commutative { u64::wrapping_add } else { compose };
        let words = |rank| bytemuck::pod_collect_to_vec::<u8, u64>(&self.input(rank).concat());
        let prefixes = self.prefixes.get_or_init(|| {
            let mut total = words(0);
            let mut prefixes = vec![bytemuck::cast_slice(&total).to_vec()];
            for rank in 1..self.size {
                for (total, word) in total.iter_mut().zip(words(rank)) {
                    *total = combine(*total, word);
                }
                prefixes.push(bytemuck::cast_slice(&total).to_vec());
            }
            prefixes
        });
        &prefixes[last]
    }

    fn output_blocks(&self, rank: usize) -> usize {
        match self.operation {
            Reduce | Gather if rank != self.root => 0,
            operation if operation.has_output_per_rank() => self.size,
            _ => 1,
        }
    }

    /// What the output and the input hold at the start. In place, the output is both.
    fn even_buffers(&self, rank: usize, block_bytes: usize, in_place: bool) -> (Vec<u8>, Vec<u8>) {
        let input = self.input(rank);
        if in_place && !input.is_empty() {
            (input.concat(), Vec::new())
        } else {
            (vec![BLANK; self.output_blocks(rank) * block_bytes], input.concat())
        }
    }

    fn even_blocks(&self, rank: usize, block_bytes: usize, in_place: bool) -> (Blocks<'static>, Vec<Buffer>) {
        let (output, input) = self.even_buffers(rank, block_bytes, in_place);
        let mut buffers = vec![Buffer::new(output), Buffer::new(input)];
        let output = buffers[0].lend();
        let input = if in_place { output.read() } else { buffers[1].lend().read() };
        let in_place = in_place && self.operation.reduces() && self.output_blocks(rank) > 0;
        (Blocks::Even { block_bytes, input, output, in_place }, buffers)
    }

    fn varied_blocks(&self, rank: usize) -> (Blocks<'static>, Vec<Buffer>) {
        let mut buffers: Vec<_> = self.input(rank).iter().map(|block| Buffer::new(block.to_vec())).collect();
        let input = buffers.iter_mut().map(|buffer| Block::Borrowed(buffer.lend().read())).collect();
        let output = vec![Block::empty(); self.output_blocks(rank)];
        (Blocks::Varied { input, output, then: None }, buffers)
    }

    fn stages(&self, rank: usize) -> Blocks<'static> {
        let Self { operation, root, algorithm, .. } = *self;
        let data = self.input(rank).pop();
        let head = data.map_or(Block::empty(), |data| Block::of_vector(vec![data.len()]));
        let plan_body = move |heads: Vec<Bytes>| {
            let block_bytes: usize = bytemuck::pod_read_unaligned(&heads[0]);
            if block_bytes == 0 {
                return Ok(Stage::Done(Box::new(Vec::<u8>::new())));
            }
            let vector = data.map_or_else(|| vec![BLANK; block_bytes], <[u8]>::to_vec);
            let blocks = Blocks::Owned { block_bytes, vector: Some(Box::new(vector)) };
            let element = ElementType::of::<u8>();
            Ok(Stage::Then(Collective {
                operation,
                root,
                element,
                operator: None,
                blocks,
                algorithm,
                options: Options::default(),
            }))
        };
        Blocks::Varied { input: Vec::new(), output: vec![head], then: Some(Box::new(plan_body)) }
    }
}
