//! Slurm's hostlists and task counts.

use proptest::prelude::*;
use tierlink_topology::ErrorKind;
use tierlink_topology::hostlist::{compress, expand, expand_counts};

#[test]
fn the_lower_bound_sets_the_padding() {
    assert_eq!(expand("x[098-100,7].lab y").unwrap(), ["x098.lab", "x099.lab", "x100.lab", "x7.lab", "y"]);
    assert_eq!(expand("x[9-010]").unwrap(), ["x9", "x10"]);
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
    #[test]
    fn compressing_loses_nothing(names in prop::collection::vec("[ab]?[019]{1,3}[.é]?[01]?", 0..12)) {
        prop_assert_eq!(expand(&compress(&names)).unwrap(), names);
    }
}
