//! IS of the NAS Parallel Benchmarks (Bailey et al., 1991): rank a set of integers ten times over.
//!
//! Ranks agree on a histogram of buckets, deal the buckets out evenly, exchange their keys all to all,
//! and count what they got. Five known ranks are checked in every iteration, and the whole order at the end.

mod class;

use std::ops::Range;

use tierlink::{Comm, Result, Sum};

use crate::layout::{checksum, share};
use crate::outcome::{Outcome, timed};
pub use class::Class;
use class::PROBES;

const ITERATIONS: usize = 10;
const BUCKET_BITS: u32 = 10;
const BUCKETS: usize = 1 << BUCKET_BITS;

/// Runs the NAS integer sort, with the benchmark's own keys and verification.
///
/// # Errors
/// If communication fails.
pub fn integer_sort(world: &Comm, class: Class) -> Result<Outcome> {
    let indices = share(class.key_count(), world.size(), world.rank());
    let keys = class.keys(indices.clone());
    let (seconds, verified) = sort_and_verify(&mut Sorter { world, class, indices, keys })?;
    let problem = format!("NAS integer sort, class {class:?} ({} keys)", class.key_count());
    Outcome::agree(world, problem, seconds, verified)
}

fn sort_and_verify(sorter: &mut Sorter) -> Result<(f64, bool)> {
    let world = sorter.world;
    // As in the benchmark, the first iteration runs once before the clock starts.
    let mut ranking = sorter.iterate(1)?;
    let (passed, seconds) = timed(world, || {
        (1..=ITERATIONS).try_fold(0, |passed, iteration| {
            ranking = sorter.iterate(iteration)?;
            Ok(passed + ranking.probes_passed)
        })
    })?;

    let _region = world.region("verify");
    let sorted = ranking.into_sorted();
    let in_order = sorted.is_sorted();
    let ends = sorted.first().zip(sorted.last());
    let surplus = checksum(&sorted).wrapping_sub(checksum(&sorter.keys));
    let reports = world.allgather_object(&(passed, surplus, ends.map(|(&first, &last)| [first, last])))?;
    let verified = in_order
        && reports.iter().map(|(passed, ..)| passed).sum::<usize>() == PROBES * ITERATIONS
        && reports.iter().map(|&(_, surplus, _)| surplus).fold(0, u64::wrapping_add) == 0
        && reports.iter().filter_map(|&(.., ends)| ends).flatten().is_sorted();
    Ok((seconds, verified))
}

struct Sorter<'a> {
    world: &'a Comm,
    class: Class,
    /// Which of all keys this rank holds.
    indices: Range<usize>,
    keys: Vec<u32>,
}

/// The keys that came to this rank, and where each belongs.
struct Ranking {
    keys: Vec<Vec<u32>>,
    lowest: usize,
    /// For each value from `lowest`, how many of these keys are smaller.
    smaller: Vec<u32>,
    probes_passed: usize,
}

impl Sorter<'_> {
    fn iterate(&mut self, iteration: usize) -> Result<Ranking> {
        // The benchmark changes two keys each time, so that no iteration can be skipped.
        self.set(iteration, iteration as u32);
        self.set(iteration + ITERATIONS, (1 << self.class.key_bits()) - iteration as u32);
        let (world, shift) = (self.world, self.class.key_bits() - BUCKET_BITS);

        // The probes' keys travel behind the histogram.
        let mut totals = vec![0u32; BUCKETS];
        self.keys.iter().for_each(|key| totals[(key >> shift) as usize] += 1);
        totals.extend(
            self.class.probes().map(|probe| self.local(probe.index).map_or(0, |index| self.keys[index])),
        );
        world.allreduce(&mut totals, Sum)?;
        let (histogram, probe_keys) = totals.split_at(BUCKETS);

        let owners = deal(histogram, self.class.key_count(), world.size());
        let keys = {
            let _region = world.region("exchange");
            let mut outgoing = vec![Vec::new(); world.size()];
            self.keys.iter().for_each(|&key| outgoing[owners[(key >> shift) as usize]].push(key));
            world.alltoall_varied(&outgoing)?
        };

        let _region = world.region("rank");
        let first_bucket = |rank: usize| owners.partition_point(|&owner| owner < rank);
        let values = first_bucket(world.rank()) << shift..first_bucket(world.rank() + 1) << shift;
        let mut smaller = vec![0; values.len()];
        keys.iter().flatten().for_each(|&key| smaller[key as usize - values.start] += 1);
        smaller.iter_mut().fold(0, |sum, count| sum + std::mem::replace(count, sum));

        let on_lower_ranks: u32 = histogram[..first_bucket(world.rank())].iter().sum();
        let probes = self.class.probes().into_iter().zip(probe_keys.iter().map(|&key| key as usize));
        let passed = probes.filter(|(_, key)| values.contains(key)).filter(|(probe, key)| {
            i64::from(on_lower_ranks + smaller[key - values.start])
                == probe.rank + probe.slope * iteration as i64
        });
        Ok(Ranking { probes_passed: passed.count(), keys, lowest: values.start, smaller })
    }

    fn local(&self, index: usize) -> Option<usize> {
        self.indices.contains(&index).then(|| index - self.indices.start)
    }

    fn set(&mut self, index: usize, key: u32) {
        if let Some(index) = self.local(index) {
            self.keys[index] = key;
        }
    }
}

impl Ranking {
    /// Moves each key to the place that its rank gives it.
    fn into_sorted(mut self) -> Vec<u32> {
        let mut sorted = vec![0; self.keys.iter().map(Vec::len).sum()];
        for &key in self.keys.iter().flatten() {
            let place = &mut self.smaller[key as usize - self.lowest];
            sorted[*place as usize] = key;
            *place += 1;
        }
        sorted
    }
}

/// Each bucket's rank: runs of buckets with about equally many keys.
fn deal(histogram: &[u32], keys: usize, ranks: usize) -> Vec<usize> {
    let before = histogram.iter().scan(0, |sum, &count| Some(std::mem::replace(sum, *sum + count as usize)));
    before.map(|before| (before * ranks / keys).min(ranks - 1)).collect()
}

#[cfg(test)]
mod tests {
    use tierlink::testing::World;

    use super::*;

    #[test]
    fn the_check_catches_one_changed_key() {
        let verdicts = World::flat(1).run(|world| {
            let (class, indices) = (Class::S, 0..Class::S.key_count());
            let mut keys = class.keys(indices.clone());
            keys[100] = 0;
            Ok(sort_and_verify(&mut Sorter { world, class, indices, keys })?.1)
        });
        assert_eq!(verdicts, [false]);
    }
}
