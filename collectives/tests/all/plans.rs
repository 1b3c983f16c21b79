//! Every algorithm is correct on any hierarchy, and the simplest cases are lean.

use rand::rngs::StdRng;
use rand::{Rng, SeedableRng};
use tierlink_collectives::{
    Action, Algorithm, FlawKind, Hierarchy, Operation, Outline, Place, choose, plan, verify,
};

use crate::layouts::{self, MIB, WAN, call, dealt, sites};

/// Verifies every algorithm that claims to support the call, as strictly as it claims to.
fn verify_all(places: &[Place], root: usize, in_place: impl Fn(usize) -> bool) {
    let hierarchy = Hierarchy::new(places, &WAN);
    for algorithm in Operation::ALL.iter().copied().flat_map(Algorithm::all) {
        let calls = [false, true]
            .map(|commutative| call(algorithm.operation(), root, 8).with_commutative(commutative));
        if let Some(call) = calls.iter().find(|call| algorithm.supports(&hierarchy, call))
            && let Err(flaw) = verify(&hierarchy, algorithm, call, &in_place)
        {
            panic!("{algorithm} for {call:?} on {places:?}: {flaw}");
        }
    }
}

#[test]
fn every_algorithm_is_correct_on_random_hierarchies() {
    let seeds = std::env::var("TIERLINK_SEEDS").map_or(60, |seeds| seeds.parse().expect("a number of seeds"));
    for seed in 0..seeds {
        let mut rng = StdRng::seed_from_u64(seed);
        let places = layouts::random(&mut rng);
        let in_place: u64 = [0, u64::MAX, rng.random()][seed as usize % 3];
        verify_all(&places, rng.random_range(0..places.len()), |rank| in_place >> rank & 1 == 1);
    }
}

#[test]
fn every_algorithm_is_correct_for_every_root_of_small_teams() {
    for size in 1..=5 {
        for places in [sites(&[1], size), sites(&vec![1; size], 1), dealt(&sites(&vec![1; size], 2), 2)] {
            for root in 0..places.len().min(size + 1) {
                verify_all(&places, root, |_| false);
                verify_all(&places, root, |_| true);
            }
        }
    }
}

#[test]
fn algorithms_that_refuse_an_ordered_operator_would_get_it_wrong() {
    let hierarchy = Hierarchy::new(&dealt(&sites(&[1, 1, 1, 1], 2), 2), &WAN);
    let call = call(Operation::Allreduce, 0, 8).with_commutative(false);
    let refusing: Vec<_> =
        Algorithm::all(call.operation).filter(|it| !it.supports(&hierarchy, &call)).collect();
    assert!(!refusing.is_empty());
    for algorithm in refusing {
        let flaw = verify(&hierarchy, algorithm, &call, |_| false).expect_err(algorithm.name());
        assert_eq!(flaw.kind(), FlawKind::Disorder);
    }
}

#[test]
fn two_ranks_allreduce_without_copies() {
    let hierarchy = Hierarchy::new(&sites(&[1], 2), &WAN);
    let plan_for = |bytes| {
        plan(
            &hierarchy,
            choose(&hierarchy, &call(Operation::Allreduce, 0, bytes), None).algorithm,
            1,
            0,
            false,
        )
    };
    let small: Vec<Action> = plan_for(8).steps().iter().map(|step| step.action.clone()).collect();
    assert!(matches!(small[..], [Action::Send { .. }, Action::ReceiveReduce { .. }]), "{small:?}");
    let large = plan_for(16 * MIB);
    assert_eq!(large.scratch_blocks(), 0);
    assert!(
        !large.steps().iter().any(|step| matches!(step.action, Action::Copy { .. } | Action::Reduce { .. }))
    );
}

#[test]
fn a_plan_stays_short_among_100_000_ranks() {
    let hierarchy = Hierarchy::new(&sites(&[625; 10], 16), &WAN);
    let choice = choose(&hierarchy, &call(Operation::Allreduce, 0, 8), None);
    for rank in [0, 10_000, 99_999] {
        assert!(plan(&hierarchy, choice.algorithm, rank, 0, false).steps().len() < 100);
    }
}

#[test]
fn an_outline_shows_the_trees_and_the_chain_between_them() {
    let hierarchy = Hierarchy::new(&sites(&[2, 1, 1], 2), &WAN);
    let outline = Outline::new(&hierarchy, Algorithm::named(Operation::Broadcast, "chain").unwrap(), 5);
    assert_eq!(outline.tops(), [0, 5, 6]);
    assert_eq!([outline.children(0), outline.children(2), outline.children(5)], [&[1, 2][..], &[3], &[4]]);
    assert_eq!([5, 6, 0].map(|top| outline.partners(top)), [vec![6], vec![0], vec![]]);
}
