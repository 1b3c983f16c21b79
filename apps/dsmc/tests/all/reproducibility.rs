//! The simulation's bits depend on the case alone.

use tierlink::testing::World;
use tierlink_farm::Balance;

use crate::{assert_same_bits, simulate, study};

const SMALL: &str = "length=2; density_ratio=0.2; cells='9x3'; per_cell=8; warmup=10; steps=30";

#[test]
fn ranks_and_balance_do_not_change_the_bits() {
    for goal in
        ["realizations=11", "target_error=0.015", "realizations=5; parts=3", "target_error=0.03; parts=2"]
    {
        let study = study(&format!("{SMALL}; {goal}"));
        let alone = simulate(World::flat(1), &study);
        assert!(alone.met_target());
        for balance in [Balance::Static, Balance::Dynamic, Balance::Hybrid] {
            let spread =
                simulate(World::sites(&[&[2, 1], &[2], &[1]]).delays(7), &study.clone().balance(balance));
            assert_same_bits(&spread, &alone);
        }
    }
}

#[test]
fn the_seed_changes_them() {
    let [a, b] =
        [1, 2].map(|seed| simulate(World::flat(1), &study(&format!("{SMALL}; seed={seed}"))).flow_rate());
    assert_ne!(a, b);
}

#[test]
fn a_target_error_gives_the_first_sample_that_meets_it() {
    let run = |goal: String| simulate(World::flat(3), &study(&format!("{SMALL}; {goal}")));
    let targeted = run("target_error=0.015".into());
    let count = targeted.realizations();
    assert!(count > 10);
    assert_same_bits(&targeted, &run(format!("realizations={count}")));
    assert!(!run(format!("target_error=0.015; realizations={}", count - 1)).met_target());
}
