//! Merge sort: rank 0 scatters the keys, every rank sorts its share, and a binomial tree merges them.

use rand::{Rng, SeedableRng};
use rand_xoshiro::Xoshiro256PlusPlus;
use tierlink::{Comm, Error, Result};

use crate::layout::{checksum, share};
use crate::outcome::{Outcome, timed};

const MAX_KEYS: usize = 1 << 30;
const RUN: u32 = 0;

/// Sorts `count` random keys from rank 0, which checks that it gets the same keys back in order.
///
/// # Errors
/// If there are more than 2^30 keys, or communication fails.
pub fn merge_sort(world: &Comm, count: usize, seed: u64) -> Result<Outcome> {
    if count > MAX_KEYS {
        return Err(Error::other(format_args!("{count} keys are more than the limit of {MAX_KEYS}")));
    }
    let held = if world.rank() == 0 { count } else { 0 };
    let keys: Vec<u32> = Xoshiro256PlusPlus::seed_from_u64(seed).random_iter().take(held).collect();
    let (sorted, seconds) = timed(world, || sort(world, &keys))?;
    Outcome::agree(world, format!("merge sort of {count} keys"), seconds, is_sorted_copy(&sorted, &keys))
}

/// All keys in order on rank 0, and none elsewhere.
fn sort(world: &Comm, keys: &[u32]) -> Result<Vec<u32>> {
    let (rank, ranks) = (world.rank(), world.size());
    let shares: Vec<_> = (0..ranks).map(|part| &keys[share(keys.len(), ranks, part)]).collect();
    let mut run = world.scatter_varied(0, &shares)?;
    {
        let _region = world.region("sort");
        run.sort_unstable();
    }
    let _region = world.region("merge");
    for distance in (0..).map(|level| 1 << level).take_while(|&distance| distance < ranks) {
        if rank & distance != 0 {
            world.send(rank - distance, RUN, &run)?;
            return Ok(Vec::new());
        }
        if rank + distance < ranks {
            run = merge(&run, &world.recv(rank + distance, RUN)?.0);
        }
    }
    Ok(run)
}

fn merge(left: &[u32], right: &[u32]) -> Vec<u32> {
    let mut merged = Vec::with_capacity(left.len() + right.len());
    let (mut i, mut j) = (0, 0);
    while let (Some(&a), Some(&b)) = (left.get(i), right.get(j)) {
        merged.push(a.min(b));
        i += usize::from(a <= b);
        j += usize::from(a > b);
    }
    merged.extend_from_slice(&left[i..]);
    merged.extend_from_slice(&right[j..]);
    merged
}

fn is_sorted_copy(sorted: &[u32], keys: &[u32]) -> bool {
    sorted.is_sorted() && sorted.len() == keys.len() && checksum(sorted) == checksum(keys)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_check_catches_disorder_and_changed_keys() {
        let keys = [4, 0, 2];
        assert!(is_sorted_copy(&[0, 2, 4], &keys));
        assert!([&[0, 4, 2][..], &[1, 2, 3], &[2, 4]].iter().all(|wrong| !is_sorted_copy(wrong, &keys)));
    }
}
