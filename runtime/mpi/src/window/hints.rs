//! The hints that the standard defines for a window. They are kept for the program to read back, and but for
//! [`NONCONTIGUOUS`] change nothing: accumulates are always ordered and atomic.

use crate::info::Info;

pub(super) const NONCONTIGUOUS: &str = "alloc_shared_noncontig";
const FLAGS: [&str; 4] = ["no_locks", "same_size", "same_disp_unit", NONCONTIGUOUS];
const ORDERING: &str = "accumulate_ordering";
const OPERATORS: &str = "accumulate_ops";
const GRANULARITY: &str = "mpi_accumulate_granularity";

pub(super) fn defaults() -> Info {
    let others = [
        (ORDERING, "rar,raw,war,waw"),
        (OPERATORS, "same_op_no_op"),
        (GRANULARITY, "0"),
        ("mpi_memory_alloc_kinds", "mpi,system"),
    ];
    FLAGS.into_iter().map(|flag| (flag, "false")).chain(others).collect()
}

/// Takes over those of `given` that have a known key and a valid value.
pub(super) fn updated(mut hints: Info, given: &Info) -> Info {
    for (key, value) in given.iter() {
        let is_valid = match key {
            ORDERING => {
                value == "none"
                    || value.split(',').all(|order| ["rar", "raw", "war", "waw"].contains(&order.trim()))
            }
            OPERATORS => matches!(value, "same_op" | "same_op_no_op"),
            GRANULARITY => value.parse::<usize>().is_ok(),
            _ => FLAGS.contains(&key) && given.flag(key).is_some(),
        };
        if is_valid {
            hints.set(key, value);
        }
    }
    hints
}
