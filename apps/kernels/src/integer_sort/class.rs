//! The sizes, keys and expected ranks that the NAS Parallel Benchmarks define for IS.

use std::ops::Range;

/// A problem size of the NAS integer sort.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum Class {
    /// 2^16 keys below 2^11.
    S,
    /// 2^20 keys below 2^16.
    W,
    /// 2^23 keys below 2^19.
    A,
    /// 2^25 keys below 2^21.
    B,
}

/// The key at `index` must have `rank + slope * iteration` smaller keys.
#[derive(Clone, Copy)]
pub(super) struct Probe {
    pub index: usize,
    pub rank: i64,
    pub slope: i64,
}

pub(super) const PROBES: usize = 5;

/// The generator is x <- 5^13 x modulo 2^46.
const MULTIPLIER: u64 = 5u64.pow(13);
const STATE_BITS: u32 = 46;
const SEED: u64 = 314_159_265;

impl Class {
    pub(super) fn key_count(self) -> usize {
        1 << self.bits().0
    }

    pub(super) fn key_bits(self) -> u32 {
        self.bits().1
    }

    fn bits(self) -> (u32, u32) {
        match self {
            Self::S => (16, 11),
            Self::W => (20, 16),
            Self::A => (23, 19),
            Self::B => (25, 21),
        }
    }

    pub(super) fn probes(self) -> [Probe; PROBES] {
        // The benchmark's ranks hold in iteration `origin`, and move by one in each iteration.
        #[rustfmt::skip]
        let (indices, ranks, slopes, origins) = match self {
            Self::S => ([48427, 17148, 23627, 62548, 4431],
                        [0, 18, 346, 64917, 65463], [1, 1, 1, -1, -1], [0; PROBES]),
            Self::W => ([357773, 934767, 875723, 898999, 404505],
                        [1249, 11698, 1039987, 1043896, 1048018], [1, 1, -1, -1, -1], [2, 2, 0, 0, 0]),
            Self::A => ([2112377, 662041, 5336171, 3642833, 4250760],
                        [104, 17523, 123928, 8288932, 8388264], [1, 1, 1, -1, -1], [1; PROBES]),
            Self::B => ([41869, 812306, 5102857, 18232239, 26860214],
                        [33422937, 10244, 59149, 33135281, 99], [-1, 1, 1, -1, 1], [0; PROBES]),
        };
        std::array::from_fn(|i| Probe {
            index: indices[i],
            rank: ranks[i] - slopes[i] * origins[i],
            slope: slopes[i],
        })
    }

    /// Part of the input. Each key is the mean of four draws, scaled to the range of keys.
    pub(super) fn keys(self, indices: Range<usize>) -> Vec<u32> {
        // 2^46 divides 2^64, so products may wrap.
        let modulo = |number: u64| number & ((1 << STATE_BITS) - 1);
        let mut state = SEED.wrapping_mul(MULTIPLIER.wrapping_pow(4 * indices.start as u32));
        let mut draw = || {
            state = modulo(state.wrapping_mul(MULTIPLIER));
            state
        };
        indices
            .map(|_| ((draw() + draw() + draw() + draw()) >> (STATE_BITS + 2 - self.key_bits())) as u32)
            .collect()
    }
}
