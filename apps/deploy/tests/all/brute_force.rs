//! On small random cases, each planner finds a plan exactly when trying every allocation does.
//!
//! The oracle shares no code with the planners: its constraints are closures, paired with their text.

use std::rc::Rc;

use rand::{Rng, SeedableRng};
use rand_xoshiro::Xoshiro256PlusPlus as Generator;
use tierlink_deploy::{Control, Error, Objective, Plan, PlannerName};
use tierlink_topology::{ClusterSpec, Level, NodeSpec, SiteSpec, Spec, Topology};

use crate::{application, plan};

/// Ranks per cluster, and each group's size and cluster.
#[derive(Debug)]
struct Allocation {
    held: Vec<usize>,
    groups: Vec<(usize, usize)>,
}

impl Allocation {
    fn size(&self) -> usize {
        self.held.iter().sum()
    }

    fn of(plan: &Plan, clusters: usize) -> Self {
        let cluster = |rank| plan.placement().location(rank).index(Level::Cluster);
        let ranks = || 0..plan.placement().size();
        let groups = plan.group_sizes().iter().enumerate().map(|(group, &size)| {
            let homes: Vec<_> =
                ranks().filter(|&rank| plan.group_of(rank) == Some(group)).map(cluster).collect();
            assert_eq!(homes, vec![homes[0]; size]);
            (size, homes[0])
        });
        let held = (0..clusters).map(|index| ranks().filter(|&rank| cluster(rank) == index).count());
        Self { held: held.collect(), groups: groups.collect() }
    }
}

type Rule = (String, Rc<dyn Fn(&Allocation) -> bool>);

fn rule(text: impl Into<String>, holds: impl Fn(&Allocation) -> bool + 'static) -> Rule {
    (text.into(), Rc::new(holds))
}

fn both((left, first): Rule, (right, second): Rule) -> Rule {
    rule(format!("{left} and {right}"), move |a| first(a) && second(a))
}

fn random_rule(random: &mut Generator, depth: usize, grouped: bool) -> Rule {
    let (k, small, g) = (random.random_range(1..14), random.random_range(1..5), random.random_range(0..3));
    let group = move |a: &Allocation| a.groups.get(g).map(|&(size, _)| size);
    let name = format!("group{}.size", g + 1);
    let each = |a: &Allocation, holds: &dyn Fn(usize) -> bool| a.groups.iter().all(|&(size, _)| holds(size));
    if depth > 0 && random.random_bool(0.6) {
        let (left, right) =
            (random_rule(random, depth - 1, grouped), random_rule(random, depth - 1, grouped));
        return match random.random_range(0..4) {
            0 => rule(format!("not ({})", left.0), move |a| !left.1(a)),
            1 => rule(format!("({} or {})", left.0, right.0), move |a| left.1(a) || right.1(a)),
            _ => both(left, right),
        };
    }
    match random.random_range(0..if grouped { 14 } else { 6 }) {
        0 => rule(format!("size = {k}"), move |a| a.size() == k),
        1 => rule(format!("2 * size - 1 > {k}"), move |a| 2 * a.size() - 1 > k),
        2 => rule("even(size)", |a| a.size() % 2 == 0),
        3 => rule("square(size)", |a| a.size().isqrt().pow(2) == a.size()),
        4 => rule("pow2(size + 1)", |a| (a.size() + 1).is_power_of_two()),
        5 => rule(format!("size % {small} = 1"), move |a| a.size() % small == 1),
        6 => rule(format!("group.count = {small}"), move |a| a.groups.len() == small),
        7 => rule(format!("{name} = {small}"), move |a| group(a) == Some(small)),
        8 => rule(format!("{name} > {small}"), move |a| group(a) > Some(small)),
        9 => rule(format!("odd({name})"), move |a| group(a).is_some_and(|size| size % 2 == 1)),
        10 => rule(format!("size / {name} <= 2"), move |a| group(a).is_some_and(|size| a.size() <= 2 * size)),
        11 => rule("pow2(each.size)", move |a| each(a, &usize::is_power_of_two)),
        12 => rule("even(each.size)", move |a| each(a, &|size| size % 2 == 0)),
        _ => rule(format!("each.size >= {small}"), move |a| each(a, &|size| size >= small)),
    }
}

struct Case {
    topology: Topology,
    control: Control,
    /// By cluster, under the builds and the memory.
    room: Vec<usize>,
    rule: Rule,
    grouped: bool,
}

impl Case {
    fn random(random: &mut Generator) -> Self {
        let mut sites: Vec<_> =
            (0..random.random_range(1..=3)).map(|s| SiteSpec::new(format!("s{s}"), Vec::new())).collect();
        let mut room = Vec::new();
        for (s, site) in sites.iter_mut().enumerate() {
            for c in 0..random.random_range(1..=if s == 0 { 2 } else { 1 }) {
                let slots: Vec<usize> =
                    (0..random.random_range(1..=2)).map(|_| random.random_range(1..=3)).collect();
                let nodes =
                    slots.iter().enumerate().map(|(n, &slots)| NodeSpec::new(format!("s{s}c{c}n{n}"), slots));
                let (mut cluster, memory) =
                    (ClusterSpec::new(format!("c{c}"), nodes.collect()), random.random_range(1..12));
                let has_library = random.random_bool(0.9);
                cluster.memory = Some(memory as u64);
                cluster.gflops = Some(random.random_range(1.0..9.0));
                cluster.libraries = (!has_library).then(Vec::new);
                room.push(slots.iter().map(|&slots| slots.min(memory / 2) * usize::from(has_library)).sum());
                site.clusters.push(cluster);
            }
        }
        let mut control = Control::default();
        control.min_per_cluster = random.random_bool(0.4).then(|| random.random_range(2..=3));
        control.max_per_cluster = random.random_bool(0.4).then(|| random.random_range(3..=5));
        for site in &sites {
            match random.random_range(0..8) {
                0 | 1 => control.require_sites.push(site.name.clone()),
                2 => control.exclude_sites.push(site.name.clone()),
                _ => {}
            }
        }
        let topology = Topology::new(Spec::new(sites)).unwrap();
        let grouped = random.random_bool(0.6);
        let rule = Self::rule(random, &topology, grouped);
        Self { topology, control, room, rule, grouped }
    }

    fn rule(random: &mut Generator, topology: &Topology, grouped: bool) -> Rule {
        let site: Vec<usize> = topology.clusters().iter().map(|cluster| cluster.site()).collect();
        let homes = |a: &Allocation| Some((a.groups.first()?.1, a.groups.get(1)?.1));
        let extra = match random.random_range(0..if grouped { 8 } else { 4 }) {
            0 => rule("grid(n, m) and n > 1 and m > n", |a| {
                (2..a.size()).any(|n| a.size() % n == 0 && a.size() / n > n)
            }),
            4 => rule("group1.grid(2, n)", |a| a.groups[0].0 % 2 == 0),
            5 => rule("each.size = k", |a| a.groups.iter().all(|group| group.0 == a.groups[0].0)),
            6 => rule("latency(group1, group2) < 100us", move |a| homes(a).is_some_and(|(x, y)| x == y)),
            7 => rule("bandwidth(group2, group1) >= 1Gbit/s", move |a| {
                homes(a).is_some_and(|(x, y)| site[x] == site[y])
            }),
            _ => rule("size > 0", |_| true),
        };
        let rule = both(random_rule(random, 2, grouped), extra);
        if grouped { (format!("group.count <= 3 and {}", rule.0), rule.1) } else { rule }
    }

    fn allows(&self, allocation: &Allocation) -> bool {
        let Control { min_per_cluster, max_per_cluster, require_sites, exclude_sites, .. } = &self.control;
        let bounds = min_per_cluster.unwrap_or(1)..=max_per_cluster.unwrap_or(usize::MAX);
        let used = |name: &String| {
            let site = &self.topology.sites()[self.topology.site_named(name).unwrap()];
            site.clusters().any(|cluster| allocation.held[cluster] > 0)
        };
        allocation.size() > 0
            && allocation.groups.is_empty() != self.grouped
            && allocation
                .held
                .iter()
                .zip(&self.room)
                .all(|(held, room)| held <= room && (*held == 0 || bounds.contains(held)))
            && require_sites.iter().all(used)
            && !exclude_sites.iter().any(used)
            && self.rule.1(allocation)
    }

    fn all_allocations(&self) -> Vec<Allocation> {
        let mut all = Vec::new();
        if self.grouped {
            let seats: Vec<_> = self
                .room
                .iter()
                .enumerate()
                .flat_map(|(home, &room)| (1..=room).map(move |size| (size, home)))
                .collect();
            for groups in (1..=3).flat_map(|count| product(&vec![seats.clone(); count])) {
                let held = (0..self.room.len())
                    .map(|home| groups.iter().filter(|seat| seat.1 == home).map(|seat| seat.0).sum());
                all.push(Allocation { held: held.collect(), groups });
            }
        } else {
            let counts: Vec<Vec<usize>> = self.room.iter().map(|&room| (0..=room).collect()).collect();
            all.extend(product(&counts).into_iter().map(|held| Allocation { held, groups: Vec::new() }));
        }
        all
    }
}

fn product<T: Copy>(choices: &[Vec<T>]) -> Vec<Vec<T>> {
    choices.iter().fold(vec![Vec::new()], |prefixes, next| {
        prefixes
            .iter()
            .flat_map(|prefix| next.iter().map(move |&item| [prefix.as_slice(), &[item]].concat()))
            .collect()
    })
}

#[test]
fn planners_agree_with_brute_force() {
    let cases = std::env::var("TIERLINK_CASES").map_or(300, |cases| cases.parse().unwrap());
    let mut solvable = 0;
    for seed in 0..cases {
        let case = Case::random(&mut Generator::seed_from_u64(seed));
        let sizes: Vec<usize> =
            case.all_allocations().iter().filter(|a| case.allows(a)).map(Allocation::size).collect();
        solvable += u64::from(!sizes.is_empty());
        let manifest = application(&case.rule.0, "memory = '2B'\nlibraries = ['libx']");
        let context =
            format!("case {seed}: {}\n{:?}\n{}", case.rule.0, case.control, case.topology.to_tree());
        for (planner, objective, best) in [
            (PlannerName::Locality, Objective::Speed, None),
            (PlannerName::Locality, Objective::Network, None),
            (PlannerName::RoundRobin, Objective::MostRanks, sizes.iter().max()),
            (PlannerName::Random, Objective::FewestRanks, sizes.iter().min()),
        ] {
            let result = plan(&manifest, &case.topology, |control| {
                *control = case.control.clone();
                (control.planner, control.objective, control.seed) = (planner, objective, seed);
            });
            match result {
                Ok(plan) => {
                    let allocation = Allocation::of(&plan, case.room.len());
                    assert!(case.allows(&allocation), "{context}{plan}");
                    assert!(best.is_none_or(|&best| best == allocation.size()), "{context}{plan}");
                }
                Err(error) => {
                    assert!(matches!(error, Error::NoPlan(_)) && sizes.is_empty(), "{context}{error}")
                }
            }
        }
    }
    println!("{solvable} of {cases} cases have a plan");
    assert!((cases / 5..cases * 4 / 5).contains(&solvable), "the cases are one-sided");
}
