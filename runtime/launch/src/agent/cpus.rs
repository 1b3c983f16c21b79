//! The CPUs of a node's ranks, in a job whose ranks are bound.

use std::collections::HashMap;
use std::process::Command;

use rustix::thread::CpuSet;

use crate::binding::allowed_cpus;
use crate::os;
use crate::protocol::{Assignment, Refusal};

#[derive(Default)]
pub(super) struct RankCpus {
    /// For the ranks that the agent binds. Others may bind themselves.
    sets: HashMap<usize, CpuSet>,
    /// By local rank, or empty.
    pub(super) numa_nodes: Vec<u32>,
}

impl RankCpus {
    pub(super) fn assign(assignment: &Assignment) -> Result<Self, Refusal> {
        let Assignment { placement, settings, binding, node, .. } = assignment;
        // Emulated nodes share this machine, however large they pretend to be.
        let (ranks, cpus) = (placement.ranks_on(*node), allowed_cpus());
        let on_machine = if settings.emulate { placement.size() } else { ranks.len() };
        let shares = match *binding {
            Some(mut binding) => {
                binding.may_overload |= settings.emulate;
                Some(binding.assign(on_machine, |domain| cpus.groups(domain)).map_err(Refusal::input)?)
            }
            None if settings.bind_to_cores => cpus.even_shares(on_machine),
            None => None,
        };
        let Some(mut shares) = shares else { return Ok(Self::default()) };
        if settings.emulate {
            shares = ranks.iter().map(|&rank| std::mem::take(&mut shares[rank])).collect();
        }
        let sets =
            ranks.iter().zip(&shares).filter(|_| binding.is_some()).map(|(&rank, cpus)| (rank, set_of(cpus)));
        Ok(Self { sets: sets.collect(), numa_nodes: cpus.numa_nodes_of(&shares) })
    }

    pub(super) fn bind(&self, rank: usize, command: &mut Command) {
        if let Some(&cpus) = self.sets.get(&rank) {
            os::bind_child(command, cpus);
        }
    }
}

fn set_of(cpus: &[usize]) -> CpuSet {
    let mut set = CpuSet::new();
    cpus.iter().for_each(|&cpu| set.set(cpu));
    set
}
