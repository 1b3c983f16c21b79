//! A shard of an LU checkpoint, as it is and behind correct checksums. What is taken up is factored to its end.

#![no_main]

use tierlink_lu::{Factorization, Pivoting, verify_shard};
use tierlink_matrix::{Layout, Shape};

/// Places among a shard's 64-bit words.
const SIZE: usize = 4;
const BLOCK: usize = 5;
const HEADER_CHECKSUM: usize = 10;
/// The caller's layout says how large the matrix is, so this bounds only the time of a trial.
const MAX_SIZE: u64 = 64;

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let _ = verify_shard(input);
    let mut words = input.as_chunks::<8>().0.to_vec();
    if words.len() <= HEADER_CHECKSUM {
        return;
    }
    for at in [HEADER_CHECKSUM, words.len() - 1] {
        words[at] = u64::from(crc32fast::hash(words[..at].as_flattened())).to_le_bytes();
    }
    let shard = words.as_flattened();
    let _ = verify_shard(shard);

    let [size, block] = [SIZE, BLOCK].map(|at| u64::from_le_bytes(words[at]).min(MAX_SIZE) as usize);
    if let Ok(layout) = Layout::cyclic(Shape::new(size, size), block, Shape::new(1, 1))
        && let Ok(state) = Factorization::restore(tierlink_fuzz::world(), layout, Pivoting::Partial, [shard])
    {
        let _ = state.finish();
    }
});
