//! Dividing work among ranks.

use std::ops::Range;

use rand::{RngCore, SeedableRng};
use rand_xoshiro::SplitMix64;

/// The items of `part` when `count` items are cut into `parts` nearly equal runs.
pub(crate) fn share(count: usize, parts: usize, part: usize) -> Range<usize> {
    count * part / parts..count * (part + 1) / parts
}

/// The rows and columns of the squarest grid of `ranks` ranks.
pub(crate) fn squarest_grid(ranks: usize) -> [usize; 2] {
    let rows = (1..=ranks.isqrt()).rfind(|&rows| ranks.is_multiple_of(rows)).unwrap_or(1);
    [rows, ranks / rows]
}

/// Scatters the bits of `value`, for inputs and checksums that need no state.
pub(crate) fn mix(value: u64) -> u64 {
    SplitMix64::seed_from_u64(value).next_u64()
}

/// A sum that depends on which keys there are, but not on their order.
pub(crate) fn checksum(keys: &[u32]) -> u64 {
    keys.iter().map(|&key| mix(u64::from(key) + 1)).fold(0, u64::wrapping_add)
}
