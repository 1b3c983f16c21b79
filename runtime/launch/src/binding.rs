//! Giving each rank of a node its CPUs, by the node's packages, NUMA nodes and cores.

use std::num::NonZeroUsize;

use rustix::thread::{CpuSet, sched_getaffinity};
use serde::{Deserialize, Serialize};
use tierlink_control::{Cpus, Domain};

/// How the ranks of each node are bound to the CPUs that its agent may use. It holds for any program, from its start.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Binding {
    /// A rank may use the whole of each such domain in which it has a core.
    pub to: Domain,
    /// Deals the ranks to the domains of this kind, and not to the node as a whole.
    pub spread_over: Option<Domain>,
    /// How many consecutive ranks go to each of those.
    pub ranks_at_a_time: NonZeroUsize,
    /// The cores of each rank; otherwise an even share.
    pub cores_per_rank: Option<NonZeroUsize>,
    /// Whether ranks share cores where `cores_per_rank` cannot be met. Otherwise the job does not start.
    pub may_overload: bool,
}

/// The CPUs of each domain of one kind.
type Groups = Vec<Vec<usize>>;

impl Binding {
    /// Each rank gets an even share of the node's cores, widened to whole domains of this kind.
    pub fn to(domain: Domain) -> Self {
        Self {
            to: domain,
            spread_over: None,
            ranks_at_a_time: NonZeroUsize::MIN,
            cores_per_rank: None,
            may_overload: false,
        }
    }

    /// The CPUs for each of so many `ranks`, or why they do not fit.
    pub(crate) fn assign(&self, ranks: usize, groups: impl Fn(Domain) -> Groups) -> Result<Groups, String> {
        let cores = groups(if self.to == Domain::Thread { Domain::Thread } else { Domain::Core });
        let homes = self.spread_over.map_or_else(|| vec![cores.concat()], &groups);
        if cores.is_empty() {
            return Err(
                "cannot bind its ranks, since the kernel does not say which CPUs they may use".to_owned()
            );
        }
        let (domains, mut assigned) = (groups(self.to), vec![Vec::new(); ranks]);
        for (index, home) in homes.iter().enumerate() {
            let cores: Vec<_> =
                cores.iter().filter(|core| core.iter().any(|cpu| home.contains(cpu))).collect();
            let residents: Vec<_> =
                (0..ranks).filter(|&rank| rank / self.ranks_at_a_time % homes.len() == index).collect();
            for (place, &rank) in residents.iter().enumerate() {
                let share = self.share(place, residents.len(), cores.len())?;
                let own: Vec<usize> = share.flat_map(|core| cores[core % cores.len()]).copied().collect();
                let touched = domains.iter().filter(|domain| domain.iter().any(|cpu| own.contains(cpu)));
                assigned[rank] = touched.flatten().copied().collect();
                assigned[rank].sort_unstable();
            }
        }
        Ok(assigned)
    }

    /// The cores, counted round and round, for the rank at `place` among `ranks` that have `cores` together.
    fn share(&self, place: usize, ranks: usize, cores: usize) -> Result<std::ops::Range<usize>, String> {
        let Some(each) = self.cores_per_rank.map(usize::from) else {
            let first = cores * place / ranks;
            // Where the ranks are fewer than the domains, a share would span several, and bind to none.
            let is_one_domain = !matches!(self.to, Domain::Core | Domain::Thread);
            let end = if is_one_domain { first + 1 } else { (cores * (place + 1) / ranks).max(first + 1) };
            return Ok(first..end);
        };
        if ranks.saturating_mul(each) > cores && !self.may_overload {
            return Err(format!(
                "{ranks} ranks of {each} cores each do not fit on {cores} cores; ask for fewer or pass --oversubscribe"
            ));
        }
        let each = each.min(cores);
        Ok(place * each..(place + 1) * each)
    }
}

/// How many domains of this kind hold a CPU that this thread may use.
pub(crate) fn count(domain: Domain) -> usize {
    allowed_cpus().groups(domain).len()
}

pub(crate) fn allowed_cpus() -> Cpus {
    let allowed = sched_getaffinity(None).unwrap_or_default();
    Cpus::new((0..CpuSet::MAX_CPU).filter(|&cpu| allowed.is_set(cpu)))
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Two packages of two cores, whose second threads are the CPUs 4 to 7.
    fn machine(domain: Domain) -> Groups {
        match domain {
            Domain::Thread => (0..8).map(|cpu| vec![cpu]).collect(),
            Domain::Core => (0..4).map(|core| vec![core, core + 4]).collect(),
            _ => vec![vec![0, 1, 4, 5], vec![2, 3, 6, 7]],
        }
    }

    fn assign(binding: Binding, ranks: usize) -> Result<String, String> {
        let digits = |cpus: &Vec<usize>| cpus.iter().map(usize::to_string).collect::<String>();
        Ok(binding.assign(ranks, machine)?.iter().map(digits).collect::<Vec<_>>().join(" "))
    }

    #[test]
    fn ranks_get_whole_domains() {
        assert_eq!(assign(Binding::to(Domain::Numa), 1).unwrap(), "0145");
        assert_eq!(assign(Binding::to(Domain::Numa), 4).unwrap(), "0145 0145 2367 2367");
        assert_eq!(assign(Binding::to(Domain::Core), 5).unwrap(), "04 04 15 26 37");
    }

    #[test]
    fn ranks_are_dealt_to_packages_singly_or_in_runs() {
        let binding = Binding { spread_over: Some(Domain::Package), ..Binding::to(Domain::Core) };
        assert_eq!(assign(binding, 4).unwrap(), "04 26 15 37");
        let in_pairs = Binding { ranks_at_a_time: NonZeroUsize::new(2).unwrap(), ..binding };
        assert_eq!(assign(in_pairs, 4).unwrap(), "04 15 26 37");
    }

    #[test]
    fn cores_per_rank_are_met_or_refused() {
        let binding = Binding { cores_per_rank: NonZeroUsize::new(2), ..Binding::to(Domain::Core) };
        assert_eq!(assign(binding, 2).unwrap(), "0145 2367");
        assert!(assign(binding, 3).unwrap_err().contains("do not fit on 4 cores"));
        assert_eq!(assign(Binding { may_overload: true, ..binding }, 3).unwrap(), "0145 2367 0145");
    }
}
