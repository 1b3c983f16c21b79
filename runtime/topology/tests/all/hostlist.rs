//! Slurm's hostlists and task counts.

use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use tierlink_topology::ErrorKind;
use tierlink_topology::hostlist::{compress, expand, expand_counts};

#[test]
fn the_lower_bound_sets_the_padding() {
    assert_eq!(expand("x[098-100,7].lab y").unwrap(), ["x098.lab", "x099.lab", "x100.lab", "x7.lab", "y"]);
    assert_eq!(expand("x[9-010]").unwrap(), ["x9", "x10"]);
}

/// The names are what `scontrol show hostnames` prints.
#[test]
fn lists_expand_as_in_slurm() {
    for (list, names) in [
        ("x[4-6]", "x4 x5 x6"),
        ("x[07-10]", "x07 x08 x09 x10"),
        ("x[9-012]", "x9 x10 x11 x12"),
        ("x[099-101]", "x099 x100 x101"),
        ("x[002-4]", "x002 x003 x004"),
        ("x[05,6-7]", "x05 x6 x7"),
        ("x[2,0,1,0]", "x2 x0 x1 x0"),
        ("q,p,q", "q p q"),
        ("p,,q", "p q"),
        ("p q", "p q"),
        ("[7-8]", "7 8"),
        ("x[1-2],y[04,06]", "x1 x2 y04 y06"),
        ("r[0-1]x[5-6]", "r0x5 r0x6 r1x5 r1x6"),
        ("r[0-1]x[5-6]c[8-9]", "r0x5c8 r0x5c9 r1x5c8 r1x5c9 r0x6c8 r0x6c9 r1x6c8 r1x6c9"),
    ] {
        assert_eq!(expand(list).unwrap().join(" "), names, "{list}");
    }
    for list in ["x[5-2]", "x[]", "x[p-q]", "x[1-9:4]"] {
        assert_eq!(expand(list).unwrap_err().kind(), ErrorKind::Invalid, "{list}");
    }
}

#[test]
fn malformed_and_huge_lists_are_refused() {
    for list in ["x[", "x]", "x[1-]", "x[[1]]", "x[+1]", "x[1,,2]", "x[2-1]", "[fe80::1%a b]", "[::1%a,b]"] {
        assert_eq!(expand(list).unwrap_err().kind(), ErrorKind::Invalid, "{list}");
    }
    for list in ["x[0-1000000]", "x[1-9999]y[1-9999]", &"[0-999999999999]".repeat(4), &"x".repeat(256)] {
        assert_eq!(expand(list).unwrap_err().kind(), ErrorKind::Limit, "{list}");
    }
    assert_eq!(expand("x[1-100000]").unwrap().len(), 100_000);
}

#[test]
fn runs_become_ranges() {
    assert_eq!(compress(["a08.x1", "a09.x1", "a10.x1", "a12.x1", "b", "c1"]), "a[08-10,12].x1,b,c1");
}

#[test]
fn task_counts_repeat() {
    assert_eq!(expand_counts("2(x3),1").unwrap(), [2, 2, 2, 1]);
    for text in ["", "2(x)", "2(3)", "x", "1(x2000000)"] {
        assert!(expand_counts(text).is_err(), "{text}");
    }
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

    #[test]
    fn compressing_loses_nothing(names in prop::collection::vec("[ab]?[019]{1,3}[.é]?[01]?", 0..12)) {
        prop_assert_eq!(expand(&compress(&names)).unwrap(), names);
    }
}
