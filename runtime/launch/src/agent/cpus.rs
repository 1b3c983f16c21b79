//! The CPUs of a node's ranks, in a job that asks for a binding.

use std::collections::HashMap;
use std::process::Command;

use rustix::thread::CpuSet;

use crate::os;
use crate::protocol::{Assignment, Refusal};

#[derive(Default)]
pub(super) struct RankCpus(HashMap<usize, CpuSet>);

impl RankCpus {
    pub(super) fn assign(assignment: &Assignment) -> Result<Self, Refusal> {
        let Some(mut binding) = assignment.binding else { return Ok(Self::default()) };
        let mut ranks = assignment.placement.ranks_on(assignment.node).to_vec();
        // Emulated nodes share this machine, however large they pretend to be.
        if assignment.settings.emulate {
            ranks = (0..assignment.placement.size()).collect();
            binding.may_overload = true;
        }
        let cpus = binding.on_this_machine(ranks.len()).map_err(Refusal::input)?;
        Ok(Self(ranks.into_iter().zip(cpus).collect()))
    }

    pub(super) fn bind(&self, rank: usize, command: &mut Command) {
        if let Some(&cpus) = self.0.get(&rank) {
            os::bind_child(command, cpus);
        }
    }
}
