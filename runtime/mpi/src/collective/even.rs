//! A plan on blocks of one length. It works on the program's memory where that is in one piece, and else on packed copies.

use tierlink::untyped::{self, Operator, Turn};
use tierlink_collectives::Operation;

use super::arguments::{block_of, packed, scratch};
use super::started::{InFlight, Mode, Started};
use crate::datatype::Buffer;
use crate::error::Result;
use crate::op::Combiner;
use crate::{call, process};

#[derive(Clone, Copy)]
pub(super) struct Even<'a> {
    pub operation: Operation,
    pub root: usize,
    /// What is sent decides this. So an output with too little room fails on its own rank, and spoils no other's.
    pub block_bytes: usize,
    pub input: Option<&'a Buffer>,
    pub output: Option<&'a Buffer>,
    pub combiner: Option<&'a Combiner>,
}

impl<'a> Even<'a> {
    /// With no root, operator or buffers yet.
    #[inline(always)]
    pub fn new(operation: Operation, block_bytes: usize) -> Self {
        Self { operation, root: 0, block_bytes, input: None, output: None, combiner: None }
    }

    #[inline(always)]
    pub fn broadcast(team: &tierlink::Comm, root: usize, buffer: &'a Buffer) -> Self {
        let (input, output) = if team.rank() == root { (Some(buffer), None) } else { (None, Some(buffer)) };
        Self { root, input, output, ..Self::new(Operation::Broadcast, buffer.bytes()) }
    }

    /// For buffers that outlive the collective.
    #[inline(always)]
    pub fn begin(self, team: &tierlink::Comm, mode: Mode) -> Result<Started> {
        let is_direct = self.input.is_none_or(|input| input.contiguous().is_some())
            && self.output.is_none_or(|output| self.fits(team, output))
            && !matches!(self.combiner, Some(Combiner::User(..)));
        if !is_direct {
            return self.stage(team, None).map(Started::stages);
        }
        if mode == Mode::NonBlocking {
            return Ok(Started::Engine(untyped::start_collective(
                team,
                call::current(),
                self.describe(None),
            )?));
        }
        let tasks = process::tasks()?;
        let waited = untyped::collective(team, call::current(), self.describe(None), || !tasks.is_idle())?;
        tasks.result_of(waited).map(|_| Started::Done)
    }

    /// Starts it on buffers of any kind, and keeps those alive.
    #[inline(never)]
    pub fn stage(
        self,
        team: &tierlink::Comm,
        turn: Option<Turn>,
    ) -> Result<impl Future<Output = Result<()>> + Send + use<>> {
        let blocks = self.output_blocks(team);
        let input = self.input.map(packed).transpose()?;
        let destination = self.output.filter(|output| !self.fits(team, output)).cloned();
        let output = match destination {
            Some(_) => Some(scratch(self.block_bytes.saturating_mul(blocks))?),
            None => self.output.cloned(),
        };
        let description = Even { input: input.as_ref(), output: output.as_ref(), ..self }.describe(turn);
        let request = untyped::start_collective(team, call::current(), description)?;
        let (mut plan, combiner) = (InFlight::new(request, (input, output.clone())), self.combiner.cloned());
        Ok(async move {
            if let Some(Combiner::User(user, datatype)) = &combiner {
                plan.apply_operator(user, datatype).await?;
            }
            plan.finish().await?;
            match output.zip(destination) {
                None => Ok(()),
                Some((output, destination)) if output.bytes() == destination.bytes() => {
                    output.copy_to(&destination)
                }
                Some((output, destination)) => (0..blocks).try_for_each(|index| {
                    block_of(&output, blocks, index).copy_to(&block_of(&destination, blocks, index))
                }),
            }
        })
    }

    #[inline(always)]
    fn output_blocks(self, team: &tierlink::Comm) -> usize {
        if self.operation.has_output_per_rank() { team.size() } else { 1 }
    }

    /// Whether the plan can write straight to this buffer.
    #[inline(always)]
    fn fits(self, team: &tierlink::Comm, output: &Buffer) -> bool {
        output.contiguous().is_some()
            && self.block_bytes.checked_mul(self.output_blocks(team)) == Some(output.bytes())
    }

    #[inline(always)]
    fn describe(self, turn: Option<Turn>) -> untyped::Collective {
        let Self { operation, root, block_bytes, .. } = self;
        let memory =
            |buffer: Option<&Buffer>| buffer.map_or_else(|| Buffer::empty().memory(), Buffer::memory);
        let operator = self.combiner.map(|combiner| match combiner {
            Combiner::Builtin(reducer) => Operator::Engine(reducer),
            Combiner::User(user, datatype) => {
                Operator::Caller { element_size: datatype.size(), is_commutative: user.is_commutative }
            }
        });
        let (input, output) = (memory(self.input), memory(self.output));
        untyped::Collective { operation, root, block_bytes, input, output, operator, turn }
    }
}
