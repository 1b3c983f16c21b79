//! The constraint language.

use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use tierlink_deploy::Constraint;

#[track_caller]
fn sizes(text: &str, max: usize) -> Vec<usize> {
    text.parse::<Constraint>().unwrap().sizes(max).unwrap()
}

#[test]
fn adages_examples_of_counts_and_grids() {
    assert_eq!(sizes("size=4 or size=8", 100), [4, 8]);
    assert_eq!(sizes("size>4 and size<32 and even(size)", 100), Vec::from_iter((6..32).step_by(2)));
    assert_eq!(sizes("square(size) and size>16", 100), [25, 36, 49, 64, 81, 100]);
    assert_eq!(sizes("grid(3,4) # 4 neighbors", 100), [12]);
    assert_eq!(sizes("gridDiag(3,4) # 8 neighbors", 100), [12]);
    assert_eq!(sizes("grid(size,2*size) and\n square(size) and size>=4", 600), [32, 162, 512]);
    assert_eq!(sizes("grid(3,4,5) and priority(2,0,1)", 100), [60]);
    assert_eq!(sizes("grid(3,4) and bandwidth(1,10)", 100), [12]);
    assert_eq!(sizes("grid(3,4) and latency(5,1)", 100), [12]);
}

#[test]
fn adages_examples_of_groups() {
    assert_eq!(sizes("group.count=2 and # 2 groups\n group1.size=4 and group2.size=8", 100), [12]);
    for rest in [
        "group.count=2 and group1.size>=4 and group2.size<=8",
        "group.count=2 and group1.size>=4 and group1.grid(2, n)",
        "group1.count=3 and bandwidth(group1,group2)=10 and bandwidth(group2,group3)=5",
    ] {
        assert_eq!(sizes(&format!("group.size=16 and {rest}"), 100), [16]);
    }
    let powers = sizes("group.count<=4 and pow2(each.size)", 300);
    assert_eq!(powers, Vec::from_iter((1..=300_usize).filter(|size| size.count_ones() <= 4)));
}

#[test]
fn operators_bind_as_in_mathematics() {
    assert_eq!(sizes("size=1 or size=2 and size=3", 9), [1]);
    assert_eq!(sizes("not size>2 and odd(size)", 9), [1]);
    assert_eq!(sizes("NOT (size>2 && Odd(size)) and size != 1", 6), [2, 4, 6]);
    assert_eq!(sizes("(size + 1) * 2 - 1 - 1 == 2 ^ 3", 9), [4]);
    assert_eq!(sizes("size = 2^3^0 - -1", 9), [3]);
    assert_eq!(sizes("2 < size <= 7 and size % 3 = 1", 9), [4, 7]);
}

#[test]
fn division_is_exact_and_by_zero_false() {
    assert_eq!(sizes("size / 2 = 3 or even(size / 4)", 9), [6, 8]);
    assert_eq!(sizes("size / 49 * 49 = size", 200).len(), 200);
    assert_eq!(sizes("6 / (size - 2) != 3", 4), [1, 3]);
}

#[test]
fn letters_are_free_variables() {
    assert_eq!(sizes("grid(n, n, n)", 100), [1, 8, 27, 64]);
    assert_eq!(sizes("grid(p, q) and 1 < p < q", 12), [6, 8, 10, 12]);
    assert_eq!(sizes("n > 1 and (grid(n, n) or grid(n, 2*n))", 10), [4, 8, 9]);
    assert_eq!(sizes("size = 2*m and m = 2*n and not n = 2", 12), [4, 12]);
    assert_eq!(sizes("not (size != 3*n or n < 2)", 9), [6, 9]);
    assert_eq!(sizes("group.count = 3 and each.size = k and k > 1", 12), [6, 9, 12]);
}

#[test]
fn size_is_a_parameter_only_beside_its_grid() {
    assert_eq!(sizes("grid(2, size/2) and size > 4", 10), [6, 8, 10]);
    assert_eq!(sizes("(grid(size, size) or size = 3) and odd(size)", 30), [1, 3, 9, 25]);
    assert_eq!(sizes("grid(size, 2*size) and group.size > 4", 20), [8, 18]);
}

#[test]
fn unnamed_groups_exist_only_if_counted() {
    assert_eq!(sizes("group1.size = 4 and group2.size = 8", 20), [12]);
    assert_eq!(sizes("group.count = 3 and group1.size = 4 and group2.size = 8", 15), [13, 14, 15]);
    assert!(sizes("group.count = 1 and group2.size > 0", 9).is_empty());
}

#[test]
fn parity_is_settled_without_trying_each_partition() {
    assert_eq!(sizes("group.count = 8 and even(each.size)", 300), Vec::from_iter((16..=300).step_by(2)));
}

#[test]
fn an_error_points_at_its_column() {
    let message = "size > 4 and evn(size)".parse::<Constraint>().unwrap_err().to_string();
    let expected = "column 14 of the constraint: unknown name `evn`; did you mean `even`?\n    \
                    size > 4 and evn(size)\n                 ^";
    assert_eq!(message, expected);
    for (text, column, cause) in [
        ("", 1, "found the end"),
        ("size >", 7, "found the end"),
        ("size ≥ ?", 8, "unexpected `?`"),
        ("(size > 1", 10, "expected `)`"),
        ("size = 1 size", 10, "`and`, `or` or the end"),
        ("size = 1 and\n  size", 3, "line 2"),
        ("even(size) + 1 = 2", 1, "expected a number"),
        ("size = 1.2.3", 8, "not a number"),
        ("group0.size = 1", 1, "numbered from 1"),
        ("grid(2,2) and bandwidth(1,2,3)", 15, "a grid of 3 dimensions"),
        ("grid(2,6) and grid(3,4)", 15, "already have a grid"),
        ("n >= 4 and n <= 8", 1, "`n` is tied neither to `size` nor to a grid"),
        ("size > 1 and n = 4", 14, "tied neither"),
        ("grid(n, n) and p = q", 16, "`p` is tied neither"),
        ("size = 2*n or n > 4", 10, "tied neither"),
        ("not size = 2*n", 14, "by no equation"),
        ("n = 8 and size <= n", 1, "by no equation"),
        ("size != n*n", 9, "by no equation"),
        ("size >= n and n <= 8", 9, "by no equation"),
        ("grid(m, M)", 9, "would be one number"),
        ("4 <= 8", 1, "numbers alone"),
        ("even(4)", 6, "numbers alone"),
        ("group1.count = 4 and group2.count = 8", 22, "write `group2.size`"),
        ("grid(2,2) or bandwidth(1,2)", 14, "need a grid"),
        ("grid(2,2) and latency(1,2) and latency(2,1)", 15, "twice"),
        ("grid(2,2) and bandwidth(1,2) and group.count = 2", 15, "have no effect"),
        ("not grid(2,n)", 5, "fixed sides"),
        ("bandwidth(group1,group2) >= 10", 29, "a bound such as"),
        ("latency(group1,group2) <= 2Mbit/s", 27, "not a time"),
        (&"(".repeat(100_000), 65, "limit of 64"),
        (&"not ".repeat(1000), 257, "limit of 64"),
        (&"size=1 or ".repeat(30_000), 1, "limit of 256 KiB"),
    ] {
        let error = text.parse::<Constraint>().unwrap_err();
        assert!(error.column() == column && error.to_string().contains(cause), "{error}");
    }
}

#[test]
fn a_long_chain_is_not_deep() {
    assert_eq!(sizes(&format!("size = 3{}", "+0".repeat(50_000)), 4), [3]);
    assert_eq!(sizes(&format!("{}size = 3*n", "n < 9 and ".repeat(10_000)), 4), [3]);
}

const TOKENS: &str = "size n 2 0 1.5 1ms 1Gbit/s ( ( ) ) , + - * / % ^ = < >= and or not even( pow2( grid( priority( \
                      bandwidth( group1 group2.size group.count each.size group1.grid( # é \n";

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), cases: 2000, failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn any_text_is_solved_or_refused_at_a_column(
        tokens in prop::collection::vec(prop::sample::select(Vec::from_iter(TOKENS.split(' '))), 0..9),
    ) {
        let text = format!("size > 1 and {}", tokens.join(" "));
        match text.parse::<Constraint>() {
            Ok(constraint) => prop_assert!(!constraint.sizes(5).unwrap().contains(&1) || text.contains("or") || text.contains("grid")),
            Err(error) => prop_assert!(error.column() <= text.chars().count() + 1),
        }
    }
}
