//! Why there is no plan: each requirement is loosened alone, as little as gives one.

use tierlink_topology::Figures;
use tierlink_topology::text::{counted, quoted};
use tierlink_topology::units::{format_bandwidth, format_bytes, format_duration};

use super::problem::describe;
use super::search::{Choice, nearest};
use crate::constraint::{Anywhere, Budget, Demand, THOROUGH};
use crate::limits::MAX_RANKS;
use crate::{Constraint, Control, Manifest, Problem};

/// Of the clauses, and of the unusable clusters, that are looked at.
const MOST: usize = 12;

pub(super) fn explain(problem: &Problem<'_>) -> String {
    let room: usize = (0..problem.offers.len()).map(|cluster| problem.capacity(cluster)).sum();
    let (target, needs) = match problem.fixed_ranks().map_or_else(|| fewest_ranks(problem), Ok) {
        Ok(ranks) if problem.control().ranks.is_some() => {
            (ranks, format!("it is to have {}", counted(ranks, "rank")))
        }
        Ok(ranks) => (ranks, format!("it needs at least {}", counted(ranks, "rank"))),
        Err(tried) => (tried.max(1), format!("no rank count up to {tried} meets its constraint")),
    };
    let advisor = Advisor { problem, target };
    let mut lines = vec![format!(
        "there is no plan for {}: {needs}, and the usable nodes hold {room}",
        problem.manifest().name()
    )];
    let advice: Vec<String> =
        advisor.on_clauses().chain(advisor.on_bounds()).chain(advisor.on_sites()).collect();
    lines.extend(if advice.is_empty() { advisor.on_everything().into_iter().collect() } else { advice });
    let unusable =
        (0..).zip(&problem.offers).filter_map(|(cluster, offer)| Some((cluster, offer.as_ref().err()?)));
    lines.extend(
        unusable
            .take(MOST)
            .map(|(cluster, why)| format!("cluster {} cannot be used: {why}", problem.cluster_name(cluster))),
    );
    let usable =
        (0..).zip(&problem.offers).filter_map(|(cluster, offer)| Some((cluster, offer.as_ref().ok()?)));
    let limits = usable.flat_map(|(cluster, offer)| offer.builds.refusals().map(move |why| (cluster, why)));
    lines.extend(limits.take(MOST).map(|(cluster, why)| {
        format!("cluster {} takes only some groups: {why}", problem.cluster_name(cluster))
    }));
    lines.join("\n  ")
}

/// The least rank count that the constraint admits, or else how far the search for one went.
fn fewest_ranks(problem: &Problem<'_>) -> Result<usize, usize> {
    let (budget, horizon) =
        (Budget::new(THOROUGH / 4), (8 * problem.topology().slots()).clamp(64, MAX_RANKS));
    for ranks in 1..=horizon {
        if problem.manifest().constraint.solve(ranks, &Anywhere, &budget).map_err(|_| ranks - 1)?.is_some() {
            return Ok(ranks);
        }
    }
    Err(horizon)
}

struct Advisor<'a> {
    problem: &'a Problem<'a>,
    /// The rank count that a loosened plan should be near.
    target: usize,
}

impl Advisor<'_> {
    fn on_clauses(&self) -> impl Iterator<Item = String> {
        let constraint = &self.problem.manifest().constraint;
        let clauses =
            constraint.clauses().enumerate().take(MOST).filter_map(move |(index, (text, demand))| {
                let loosened = demand.and_then(|demand| self.weaker_demand(index, demand));
                let remedy = loosened.or_else(|| {
                    self.without(|manifest, _| manifest.constraint = constraint.without_clause(index))
                });
                Some(unmet(quoted(text), remedy?))
            });
        let trace = self.problem.trace().and_then(|trace| {
            let remedy = format!(
                "without it, the nearest plan has {}",
                summary(&nearest(&self.problem.without_trace(), self.target)?)
            );
            Some(unmet(format!("the trace's count of {}", counted(trace.ranks(), "rank")), remedy))
        });
        let asked = self.problem.control().ranks.and_then(|ranks| {
            let remedy = self.without(|_, control| control.ranks = None)?;
            Some(unmet(format!("the count of {}", counted(ranks, "rank")), remedy))
        });
        clauses.chain(trace).chain(asked)
    }

    fn weaker_demand(&self, index: usize, demand: Demand) -> Option<String> {
        let mut paths: Vec<Figures> = self.problem.paths().collect();
        let with = |demand| {
            move |manifest: &mut Manifest, _: &mut Control| {
                manifest.constraint = manifest.constraint.with_demand(index, demand)
            }
        };
        match demand {
            Demand::Bandwidth(_) => {
                paths.sort_by(|a, b| b.bandwidth.total_cmp(&a.bandwidth));
                self.first_that_works(
                    &paths,
                    |path| with(Demand::Bandwidth(path.bandwidth)),
                    |path| format_bandwidth(path.bandwidth),
                )
            }
            Demand::Latency(_) => {
                paths.sort_by_key(|path| path.latency);
                self.first_that_works(
                    &paths,
                    |path| with(Demand::Latency(path.latency)),
                    |path| format_duration(path.latency),
                )
            }
            Demand::Weight(..) => None,
        }
    }

    fn on_bounds(&self) -> impl Iterator<Item = String> {
        let (problem, control) = (self.problem, self.problem.control());
        let slots = problem.topology().slots().min(MAX_RANKS);
        let least = control.min_per_cluster.and_then(|least| {
            let lower = Vec::from_iter((1..least.min(slots + 1)).rev());
            let remedy = self.first_that_works(
                &lower,
                |&n| move |_, control| control.min_per_cluster = Some(n),
                usize::to_string,
            );
            Some(unmet(format!("the minimum of {least} ranks per cluster"), remedy?))
        });
        let most = control.max_per_cluster.and_then(|most| {
            let higher = Vec::from_iter(most.saturating_add(1)..=slots);
            let remedy = self.first_that_works(
                &higher,
                |&n| move |_, control| control.max_per_cluster = Some(n),
                usize::to_string,
            );
            Some(unmet(format!("the maximum of {} per cluster", counted(most, "rank")), remedy?))
        });
        let memory = problem.manifest().memory.and_then(|needed| {
            let shares = self.memory_shares();
            let remedy = self.first_that_works(
                &shares,
                |&bytes| move |manifest, _| manifest.memory = Some(bytes),
                |&bytes| format_bytes(bytes),
            );
            Some(unmet(format!("the {} of memory per rank", format_bytes(needed)), remedy?))
        });
        [least, most, memory].into_iter().flatten()
    }

    /// The amounts, descending, at which some node holds one more rank. In whole MiB where that is possible.
    fn memory_shares(&self) -> Vec<u64> {
        let topology = self.problem.topology();
        let shares = topology.clusters().iter().filter_map(|cluster| {
            let (memory, slots) =
                (cluster.memory()?, topology.nodes()[cluster.nodes()].iter().map(|node| node.slots()).max()?);
            Some((1..=slots as u64).map(move |ranks| memory / ranks))
        });
        let mut shares: Vec<u64> = shares
            .flatten()
            .map(|bytes| if bytes >> 20 > 0 { bytes >> 20 << 20 } else { bytes.max(1) })
            .collect();
        shares.sort_unstable_by(|a, b| b.cmp(a));
        shares
    }

    fn on_sites(&self) -> impl Iterator<Item = String> {
        let control = self.problem.control();
        let required = control.require_sites.iter().filter_map(|name| {
            let remedy = self.without(|_, control| control.require_sites.retain(|other| other != name));
            Some(unmet(format!("requiring site {name}"), remedy?))
        });
        let excluded = control.exclude_sites.iter().filter_map(|name| {
            let remedy = self.without(|_, control| control.exclude_sites.retain(|other| other != name));
            Some(unmet(format!("excluding site {name}"), remedy?))
        });
        let libraries =
            self.without(|manifest, _| manifest.builds.iter_mut().for_each(|build| build.libraries.clear()));
        let system = self.plan_if(|manifest, _| {
            manifest.builds.iter_mut().for_each(|build| (build.os, build.arch) = (None, None))
        });
        required
            .chain(excluded)
            .chain(libraries.map(|remedy| unmet("the list of libraries".to_owned(), remedy)))
            .chain(
                system.map(|plan| format!("with builds for the other systems, the nearest plan has {plan}")),
            )
    }

    /// When no one requirement is at fault.
    fn on_everything(&self) -> Option<String> {
        let constraint = quoted(&self.problem.manifest().constraint.to_string());
        let free = |manifest: &mut Manifest| manifest.constraint = Constraint::default();
        (self
            .without(|_, control| *control = Control::default())
            .map(|remedy| unmet("the set of control parameters".to_owned(), remedy)))
        .or_else(|| {
            self.without(|manifest, _| free(manifest)).map(|remedy| unmet(constraint.clone(), remedy))
        })
        .or_else(|| {
            let remedy = self.without(|manifest, control| {
                free(manifest);
                *control = Control::default();
            });
            Some(unmet(format!("{constraint} under the control parameters"), remedy?))
        })
    }

    /// The first of `values` that gives a plan. They must go from the strictest to the loosest.
    fn first_that_works<T, E: FnOnce(&mut Manifest, &mut Control)>(
        &self,
        values: &[T],
        edit: impl Fn(&T) -> E,
        show: impl Fn(&T) -> String,
    ) -> Option<String> {
        self.plan_if(edit(values.last()?))?;
        let value = values.get(values.partition_point(|value| self.plan_if(edit(value)).is_none()))?;
        Some(format!("the nearest that can is {}, with {}", show(value), self.plan_if(edit(value))?))
    }

    fn without(&self, edit: impl FnOnce(&mut Manifest, &mut Control)) -> Option<String> {
        Some(format!("without it, the nearest plan has {}", self.plan_if(edit)?))
    }

    fn plan_if(&self, edit: impl FnOnce(&mut Manifest, &mut Control)) -> Option<String> {
        nearest(&self.problem.varied(edit), self.target).as_ref().map(summary)
    }
}

fn summary(choice: &Choice<'_>) -> String {
    describe(choice.ranks, &choice.group_sizes())
}

fn unmet(requirement: String, remedy: String) -> String {
    format!("{requirement} cannot be met; {remedy}")
}
