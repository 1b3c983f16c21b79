//! Every kernel on rank counts that do not divide its problem, with threads as ranks.

use tierlink::testing::World;
use tierlink::{Comm, Result};
use tierlink_kernels::{Class, Outcome, Stencil, integer_sort, matmul, merge_sort};

#[track_caller]
fn assert_verifies(
    ranks: &[usize],
    kernel: impl Fn(&Comm) -> Result<Outcome> + Send + Sync + Copy + 'static,
) {
    for &ranks in ranks {
        let outcomes = World::flat(ranks).run(kernel);
        assert!(outcomes.iter().all(|outcome| outcome.verified && *outcome == outcomes[0]), "{outcomes:?}");
    }
}

#[test]
fn the_integer_sort_finds_the_benchmarks_ranks() {
    assert_verifies(&[1, 2, 7], |world| integer_sort(world, Class::S));
    assert_verifies(&[3], |world| integer_sort(world, Class::W));
}

#[test]
fn merge_sort_sorts_any_number_of_keys() {
    for count in [0, 1, 4, 10_001] {
        assert_verifies(&[1, 2, 7], move |world| merge_sort(world, count, 3));
    }
}

#[test]
fn matmul_multiplies_matrices_of_any_order() {
    for order in [0, 1, 2, 131] {
        assert_verifies(&[1, 5, 6], move |world| matmul(world, order));
    }
}

#[test]
fn the_stencil_reaches_the_exact_solution() {
    for (block, iterations) in [([1, 1, 1], 3), ([5, 3, 4], 0), ([5, 3, 4], 30)] {
        assert_verifies(&[1, 3, 6], move |world| Stencil::new(block, iterations).run(world));
        assert_verifies(&[6], move |world| {
            Stencil::new(block, iterations).grid([3, 2]).shuffle(9).run(world)
        });
    }
}

#[test]
fn impossible_sizes_are_refused_before_any_work() {
    let errors = World::flat(1).run(|world| {
        let results = [
            Stencil::new([4, 4, 4], 1).grid([2, 2]).run(world),
            Stencil::new([4, 0, 4], 1).run(world),
            Stencil::new([usize::MAX; 3], 1).run(world),
            merge_sort(world, usize::MAX, 1),
            matmul(world, usize::MAX),
        ];
        Ok(results.map(|result| result.unwrap_err().to_string()))
    });
    for (error, cause) in errors[0].iter().zip(["2x2 grid", "from 1 to", "from 1 to", "limit", "limit"]) {
        assert!(error.contains(cause), "{error}");
    }
}
