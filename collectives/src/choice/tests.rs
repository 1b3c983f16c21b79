//! Every cost formula against the bytes and steps of its own plans.

use std::collections::BTreeMap;

use super::levels::traffic;
use crate::algorithm::{Algorithm, Pattern};
use crate::algorithms::script;
use crate::hierarchy::{Grouping, Hierarchy};
use crate::operation::Operation;
use crate::simulate::{Program, Work};
use crate::test_layouts::site;

/// What the plans do on one level.
#[derive(Debug, Default)]
struct Measured {
    /// Blocks through the busiest link, in one direction.
    load: f64,
    /// The most messages and blocks that one rank sends and receives.
    messages: f64,
    copied: f64,
    /// The most messages on the level that follow from each other.
    hops: f64,
}

fn measure(program: &Program, grouping: &Grouping, level: usize) -> Measured {
    let group = |tier: usize, rank: u32| grouping.tiers()[tier].group_of(grouping.position_of(rank as usize));
    let crosses =
        |a: u32, b: u32| (0..=level).all(|tier| (group(tier, a) != group(tier, b)) == (tier == level));
    let (mut links, mut ranks) = (BTreeMap::<_, f64>::new(), BTreeMap::<_, [f64; 2]>::new());
    for step in &program.steps {
        if let Work::Send { to, .. } = step.work
            && crosses(step.rank, to)
        {
            for (direction, rank) in [step.rank, to].into_iter().enumerate() {
                let blocks = if step.reuses_data && rank == step.rank { 0.0 } else { program.bytes(step, 1) };
                *links.entry((direction, group(level, rank))).or_default() += blocks;
                let [messages, copied] = ranks.entry(rank).or_default();
                (*messages, *copied) = (*messages + 1.0, *copied + blocks);
            }
        }
    }

    let mut hops = vec![0.0; program.steps.len()];
    let mut pending: Vec<usize> = (0..hops.len()).rev().collect();
    while let Some(index) = pending.pop() {
        let step = &program.steps[index];
        let message = match step.work {
            Work::Send { to, receive } => Some((receive, f64::from(crosses(step.rank, to)))),
            _ => None,
        };
        for (next, added) in program.unblocked_by(step).iter().map(|&next| (next, 0.0)).chain(message) {
            if hops[index] + added > hops[next as usize] {
                hops[next as usize] = hops[index] + added;
                pending.push(next as usize);
            }
        }
    }
    let most = |values: &mut dyn Iterator<Item = f64>| values.fold(0.0, f64::max);
    Measured {
        load: most(&mut links.into_values()),
        messages: most(&mut ranks.values().map(|rank| rank[0])),
        copied: most(&mut ranks.values().map(|rank| rank[1])),
        hops: most(&mut hops.into_iter()),
    }
}

/// Returns a line for each figure of a formula that is not within `slack` of the plans', as [too low, too high]. That
/// may depend on whether the level is between two others.
fn disagreements(hierarchy: &Hierarchy, slack: impl Fn(Algorithm, bool) -> [f64; 2]) -> Vec<String> {
    let mut lines = Vec::new();
    for algorithm in Operation::ALL.iter().copied().flat_map(Algorithm::all) {
        let grouping = algorithm.grouping(hierarchy);
        let program = Program::compile(hierarchy, algorithm, 0, None, usize::MAX).unwrap();
        for (level, formula) in traffic(grouping, algorithm).into_iter().enumerate() {
            let (plans, [low, high]) = (
                measure(&program, grouping, level),
                slack(algorithm, (1..grouping.tiers().len() - 1).contains(&level)),
            );
            let mut figures = vec![
                ("load", formula.load, plans.load),
                ("messages", formula.head.messages.max(formula.inner.messages), plans.messages),
                ("copied", formula.head.copied.max(formula.inner.copied), plans.copied),
            ];
            // Below several leaders, a rank's messages for different trees may wait for each other's memory.
            if level == 0 || algorithm.pattern != Pattern::MultiLeader {
                figures.push(("hops", formula.hops, plans.hops));
            }
            for (name, formula, plans) in figures {
                if formula * low + 1e-9 < plans || formula > plans * high + 1e-9 {
                    let (operation, width) = (algorithm.operation(), grouping.tiers()[level].width);
                    lines.push(format!("{operation} {algorithm}, level {level} of {width}: {name} {formula:.2}, not {plans:.2}"));
                }
            }
        }
    }
    lines
}

#[test]
fn every_formula_agrees_with_its_plans() {
    let layouts = [
        site(1, &[1; 16]),
        site(1, &[4; 13]),
        site(1, &[12; 6]),
        site(7, &[2; 3]),
        site(1, &[16]),
        site(1, &[20; 6]),
    ];
    // The formulas give every member as much as the busiest, and every round a hop. They take the leaders within a node
    // to share its work evenly, which is not quite so where several nodes of a cluster have leaders.
    let slack = |algorithm: Algorithm, between_levels| {
        [if algorithm.pattern == Pattern::MultiLeader && between_levels { 1.3 } else { 1.0 }, 1.55]
    };
    let lines: Vec<String> = layouts.iter().flat_map(|it| disagreements(it, slack)).collect();
    assert!(lines.is_empty(), "{}", lines.join("\n"));
}

#[test]
fn no_formula_understates_the_load_of_uneven_nodes() {
    let hierarchy = site(1, &[5, 2, 7, 1, 4, 4, 3]);
    // Several leaders divide the other nodes by their number, and not by their ranks.
    let low = |algorithm: Algorithm| if algorithm.pattern == Pattern::MultiLeader { 1.05 } else { 1.0 };
    let lines = disagreements(&hierarchy, |algorithm, _| [low(algorithm), f64::INFINITY]);
    assert!(lines.is_empty(), "{}", lines.join("\n"));
}

#[test]
fn a_window_is_sized_for_the_scratch_memory_of_its_plans() {
    let hierarchy = site(1, &[9; 40]);
    let mut lines = Vec::new();
    for algorithm in Operation::ALL.iter().copied().flat_map(Algorithm::all) {
        let held =
            traffic(algorithm.grouping(&hierarchy), algorithm).iter().map(|it| it.held).fold(1.0, f64::max);
        let blocks =
            [0, 1, 5, 9, 359].map(|rank| script(&hierarchy, algorithm, rank, 0, false).scratch_blocks());
        if blocks.iter().any(|&blocks| blocks as f64 > 3.0 * held) {
            lines.push(format!("{} {algorithm} has {blocks:?} blocks, not {held}", algorithm.operation()));
        }
    }
    assert!(lines.is_empty(), "{}", lines.join("\n"));
}
