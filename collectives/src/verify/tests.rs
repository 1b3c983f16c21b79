//! The verifier rejects each kind of broken plan, and accepts the same plan mended.

use super::{FlawKind, check};
use crate::operation::{Call, Operation};
use crate::plan::{Action, Buffer, Plan, Slot, Step};

const INPUT: Slot = Slot { buffer: Buffer::Input, block: 0, first_part: 0, parts: 2 };
const OUTPUT: Slot = Slot { buffer: Buffer::Output, ..INPUT };
const SCRATCH: Slot = Slot { buffer: Buffer::Scratch, ..INPUT };

fn send(to: u32, slots: &[Slot]) -> Action {
    Action::Send { to, message: 0, slots: slots.iter().copied().collect(), multicast: None }
}

fn receive(from: u32, slots: &[Slot]) -> Action {
    Action::Receive { from, message: 0, slots: slots.iter().copied().collect() }
}

fn add(from: u32, local: Slot, local_first: bool) -> Action {
    Action::ReceiveReduce { from, message: 0, local, into: OUTPUT, local_first }
}

/// Stages that run one after the other, each of actions that run together.
fn plan(stages: &[&[Action]]) -> Plan {
    let mut steps = Vec::new();
    for (index, stage) in stages.iter().enumerate() {
        let next = (steps.len() + stage.len()) as u32;
        let unblocks = next..next + stages.get(index + 1).map_or(0, |stage| stage.len() as u32);
        let waits_for = index.checked_sub(1).map_or(0, |previous| stages[previous].len() as u32);
        steps.extend(stage.iter().map(|action| Step {
            action: action.clone(),
            waits_for,
            unblocks: unblocks.clone().collect(),
        }));
    }
    Plan::from_steps(steps, 2, 1)
}

fn flaw_if(commutative: bool, operation: Operation, plans: &[Plan]) -> Option<FlawKind> {
    let call = Call { operation, root: 0, bytes: Some(8), commutative };
    check(plans, &call, |_| false).err().map(|flaw| flaw.kind())
}

fn flaw(operation: Operation, plans: &[Plan]) -> Option<FlawKind> {
    flaw_if(false, operation, plans)
}

#[test]
fn messages_must_pair_up_and_agree_in_size() {
    let broadcast = |receiver: &[Action]| {
        flaw(Operation::Broadcast, &[plan(&[&[send(1, &[OUTPUT])]]), plan(&[receiver])])
    };
    assert_eq!(broadcast(&[receive(0, &[OUTPUT])]), None);
    assert_eq!(broadcast(&[]), Some(FlawKind::Unpaired));
    assert_eq!(broadcast(&[receive(0, &[OUTPUT]), receive(0, &[SCRATCH])]), Some(FlawKind::Unpaired));
    assert_eq!(broadcast(&[receive(0, &[Slot { parts: 1, ..OUTPUT }])]), Some(FlawKind::SizeMismatch));
    assert_eq!(broadcast(&[receive(0, &[SCRATCH])]), Some(FlawKind::WrongResult));
    assert_eq!(broadcast(&[receive(0, &[INPUT])]), Some(FlawKind::BadAccess));
    assert_eq!(broadcast(&[receive(0, &[Slot { block: 1, ..OUTPUT }])]), Some(FlawKind::BadAccess));
}

#[test]
fn sending_before_receiving_on_both_sides_is_a_deadlock() {
    let together = |peer| plan(&[&[send(peer, &[INPUT]), add(peer, INPUT, peer == 1)]]);
    let in_turn = |peer| plan(&[&[send(peer, &[INPUT])], &[add(peer, INPUT, peer == 1)]]);
    assert_eq!(flaw(Operation::Allreduce, &[together(1), together(0)]), None);
    assert_eq!(flaw(Operation::Allreduce, &[in_turn(1), in_turn(0)]), Some(FlawKind::Deadlock));
}

#[test]
fn forwarding_must_wait_for_the_data() {
    let (arrive, forward) = (receive(0, &[OUTPUT]), send(2, &[OUTPUT]));
    let chain = |middle| {
        flaw(
            Operation::Broadcast,
            &[plan(&[&[send(1, &[OUTPUT])]]), middle, plan(&[&[receive(1, &[OUTPUT])]])],
        )
    };
    assert_eq!(chain(plan(&[std::slice::from_ref(&arrive), std::slice::from_ref(&forward)])), None);
    assert_eq!(chain(plan(&[&[arrive.clone(), forward.clone()]])), Some(FlawKind::Race));
    assert_eq!(chain(plan(&[&[forward], &[arrive]])), Some(FlawKind::BadAccess));
}

#[test]
fn each_operand_counts_once_and_in_order() {
    let reduce = |commutative, root: &[&[Action]]| {
        flaw_if(commutative, Operation::Reduce, &[plan(root), plan(&[&[send(0, &[INPUT])]])])
    };
    let again = Action::Reduce { left: INPUT, right: OUTPUT, into: OUTPUT };
    assert_eq!(reduce(false, &[&[add(1, INPUT, true)]]), None);
    assert_eq!(reduce(true, &[&[add(1, INPUT, false)]]), None);
    assert_eq!(reduce(false, &[&[add(1, INPUT, false)]]), Some(FlawKind::Disorder));
    assert_eq!(reduce(true, &[&[receive(1, &[OUTPUT])]]), Some(FlawKind::WrongResult));
    assert_eq!(reduce(true, &[&[add(1, INPUT, true)], &[again]]), Some(FlawKind::WrongResult));
}

#[test]
fn all_ranks_of_an_allreduce_must_use_the_same_brackets() {
    let rank = |a, b, first, second| plan(&[&[send(a, &[INPUT]), send(b, &[INPUT]), first], &[second]]);
    let (zero, one) = (
        rank(1, 2, add(1, INPUT, true), add(2, OUTPUT, true)),
        rank(0, 2, add(0, INPUT, false), add(2, OUTPUT, true)),
    );
    let sends = [send(0, &[INPUT]), send(1, &[INPUT]), receive(0, &[OUTPUT]), receive(1, &[SCRATCH])];
    let two = |first: [Slot; 3], second: [Slot; 3]| {
        let reduce = |[left, right, into]: [Slot; 3]| [Action::Reduce { left, right, into }];
        flaw(
            Operation::Allreduce,
            &[zero.clone(), one.clone(), plan(&[&sends, &reduce(first), &reduce(second)])],
        )
    };
    assert_eq!(two([OUTPUT, SCRATCH, OUTPUT], [OUTPUT, INPUT, OUTPUT]), None);
    assert_eq!(two([SCRATCH, INPUT, SCRATCH], [OUTPUT, SCRATCH, OUTPUT]), Some(FlawKind::Divergence));
}

#[test]
fn a_barrier_may_not_release_anyone_early() {
    let leaf = || plan(&[&[send(0, &[]), receive(0, &[])]]);
    let (arrivals, releases) = ([receive(1, &[]), receive(2, &[])], [send(1, &[]), send(2, &[])]);
    assert_eq!(flaw(Operation::Barrier, &[plan(&[&arrivals, &releases]), leaf(), leaf()]), None);
    let hasty = plan(&[&[arrivals, releases].concat()]);
    assert_eq!(flaw(Operation::Barrier, &[hasty, leaf(), leaf()]), Some(FlawKind::WrongResult));
}

#[test]
fn an_exclusive_scan_leaves_rank_0_alone() {
    let scan = |first: &[Action]| {
        flaw(Operation::ExclusiveScan, &[plan(&[first]), plan(&[&[receive(0, &[OUTPUT])]])])
    };
    assert_eq!(scan(&[send(1, &[INPUT])]), None);
    assert_eq!(
        scan(&[send(1, &[INPUT]), Action::Copy { from: INPUT, into: OUTPUT }]),
        Some(FlawKind::WrongResult)
    );
}

#[test]
fn the_sends_of_a_multicast_must_have_the_same_data() {
    let scatter = |multicast| {
        let block = |block| Slot { block, ..INPUT };
        let send = |to| Action::Send { to, message: 0, slots: [block(to)].into_iter().collect(), multicast };
        let root = plan(&[&[send(1), send(2), Action::Copy { from: block(0), into: OUTPUT }]]);
        flaw(
            Operation::Scatter,
            &[root, plan(&[&[receive(0, &[OUTPUT])]]), plan(&[&[receive(0, &[OUTPUT])]])],
        )
    };
    assert_eq!([None, Some(0)].map(scatter), [None, Some(FlawKind::WrongResult)]);
}
