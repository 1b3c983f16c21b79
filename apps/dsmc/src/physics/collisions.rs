//! Bird's no-time-counter collisions of variable hard spheres.
//!
//! A cell of N particles tries a number of random pairs in proportion to N (N - 1) / 2, and each collides
//! with a probability in proportion to its cross-section times its relative speed g, which goes as
//! g^(2 - 2 omega). Scattering is isotropic.
//!
//! A cell's trials must follow each other, since they may share a particle. Those of different cells are independent.
//! So the work goes in rounds of one trial for each of many cells, and each stage of a round is a loop without branches.

use super::MEAN_SPEED;
use super::random::{Stream, exp_minus, minus_ln};
use super::vectors::vectorized;
use crate::case::Case;

/// The square of the relative speed at which a tried pair is sure to collide. The gas stays near the walls'
/// temperature, where capping faster pairs at this rate loses under one collision in 100,000. A fixed
/// bound, unlike a running maximum, does not creep up and waste trials in a long run.
const SURE_SPEED_SQUARED: f32 = 25.0;
/// The most cells in a round. Their lists and their particles' velocities then stay in the caches.
const ROUND: usize = 256;
/// The sort finds the places of this many particles, which fit the registers, before it fills any. A processor that is
/// guarded against speculative store bypass starts no load until it knows the address of every store before it.
const GROUP: usize = 8;

/// A cell that has trials left in this step.
#[derive(Clone, Copy, Default)]
struct Pending {
    /// Where its members start, and their number.
    start: u32,
    count: u32,
    trials: u32,
}

/// The lists of a round.
struct Round {
    cells: [Pending; ROUND],
    pairs: [[u32; 2]; ROUND],
    /// For each pair, the g^2 above which it collides.
    thresholds: [f32; ROUND],
}

pub(super) struct Collider {
    /// Trials in one step for each ordered pair of a cell.
    trials_per_pair: f64,
    /// 1 - omega.
    exponent: f32,
    /// Where each cell's members start; one more entry closes the last cell.
    starts: Vec<u32>,
    /// Indices of particles, grouped by cell.
    members: Vec<u32>,
    round: Box<Round>,
}

impl Collider {
    pub(super) fn new(case: &Case, cells: usize) -> Self {
        // The mean of (g^2)^exponent in equilibrium, where g^2 is chi-squared with three degrees of freedom.
        let exponent = 1.0 - case.omega;
        let mean_weight = libm::exp2(exponent) * libm::tgamma(1.5 + exponent) / libm::tgamma(1.5);
        let sure_weight = libm::pow(f64::from(SURE_SPEED_SQUARED), exponent);
        // By the definition of the mean free path, this is how often a molecule collides at density n1.
        let frequency = MEAN_SPEED * case.width;
        Self {
            trials_per_pair: 0.5 * frequency * case.dt / f64::from(case.per_cell) * sure_weight / mean_weight,
            exponent: exponent as f32,
            starts: vec![0; cells + 1],
            members: Vec::new(),
            round: Box::new(Round {
                cells: [Pending::default(); ROUND],
                pairs: [[0; 2]; ROUND],
                thresholds: [0.0; ROUND],
            }),
        }
    }

    /// Performs one step's collisions among particles in these `cells`, and returns their number.
    pub(super) fn collide(
        &mut self,
        velocity: &mut [Vec<f32>; 3],
        cells: &[u32],
        stream: &mut Stream,
    ) -> u64 {
        self.sort(cells);
        let (mut next_cell, mut pending, mut collisions) = (0, 0, 0);
        loop {
            while pending < ROUND && next_cell + 1 < self.starts.len() {
                let start = self.starts[next_cell];
                let count = self.starts[next_cell + 1] - start;
                let trials = stream.round(f64::from(count) * (f64::from(count) - 1.0) * self.trials_per_pair);
                self.round.cells[pending] = Pending { start, count, trials };
                pending += usize::from(trials > 0);
                next_cell += 1;
            }
            if pending == 0 {
                return collisions;
            }
            let tried = pending;
            pending = self.round.draw_pairs(tried, &self.members, stream);
            to_thresholds(&mut self.round.thresholds[..tried], self.exponent);
            let colliding = self.round.keep_colliding(tried, velocity);
            scatter(&self.round.pairs[..colliding], velocity, stream);
            collisions += colliding as u64;
        }
    }

    /// A counting sort of indices: the particles themselves stay where they are.
    #[inline(never)]
    fn sort(&mut self, cells: &[u32]) {
        let starts = &mut self.starts[..];
        starts.fill(0);
        let (groups, rest) = cells.as_chunks::<GROUP>();
        for &group in groups {
            group.into_iter().for_each(|cell| starts[cell as usize] += 1);
        }
        rest.iter().for_each(|&cell| starts[cell as usize] += 1);
        let mut total = 0;
        for end in starts.iter_mut() {
            total += *end;
            *end = total;
        }
        self.members.resize(cells.len(), 0);
        let members = &mut self.members[..];
        let mut take_place = |cell: u32| {
            let start = &mut starts[cell as usize];
            *start -= 1;
            *start as usize
        };
        let mut index = 0;
        let mut enter = |place: usize| {
            members[place] = index;
            index += 1;
        };
        for &group in groups {
            group.map(&mut take_place).into_iter().for_each(&mut enter);
        }
        rest.iter().for_each(|&cell| enter(take_place(cell)));
    }
}

impl Round {
    /// Draws a pair and a uniform number for each of the first `count` cells. Keeps the cells that have more trials, and
    /// returns their number.
    #[inline(never)]
    fn draw_pairs(&mut self, count: usize, members: &[u32], stream: &mut Stream) -> usize {
        let mut kept = 0;
        for trial in 0..count.min(ROUND) {
            let cell = self.cells[trial];
            let (pair, chance) = stream.pair_and_uniform(cell.count);
            self.pairs[trial] = pair.map(|member| members[cell.start as usize + member]);
            self.thresholds[trial] = chance;
            self.cells[kept % ROUND] = Pending { trials: cell.trials - 1, ..cell };
            kept += usize::from(cell.trials > 1);
        }
        kept
    }

    /// Keeps those of the first `count` pairs that collide, and returns their number.
    #[inline(never)]
    fn keep_colliding(&mut self, count: usize, [u, v, w]: &[Vec<f32>; 3]) -> usize {
        let (u, v, w) = (&u[..], &v[..u.len()], &w[..u.len()]);
        let (pairs, thresholds) = (&mut self.pairs[..count], &mut self.thresholds[..count]);
        // Stores to places that depend on this arithmetic would hold it up, so they have a loop of their own.
        for (pair, threshold) in pairs.iter().zip(&mut *thresholds) {
            let [first, second] = pair.map(|index| index as usize);
            *threshold -= squared([u[first] - u[second], v[first] - v[second], w[first] - w[second]]);
        }
        let mut kept = 0;
        for (trial, shortfall) in thresholds.iter().enumerate() {
            pairs[kept] = pairs[trial];
            kept += usize::from(shortfall.is_sign_negative());
        }
        kept
    }
}

/// Turns each uniform number into the g^2 above which its pair collides, by inverting the probability.
fn to_thresholds(chances: &mut [f32], exponent: f32) {
    vectorized(
        #[inline(always)]
        || match exponent {
            // Hard spheres need no logarithm, and Maxwell molecules collide at any speed.
            0.5 => chances.iter_mut().for_each(|chance| *chance = SURE_SPEED_SQUARED * (*chance * *chance)),
            0.0 => chances.fill(0.0),
            _ => {
                let power = 1.0 / exponent;
                for chance in chances {
                    *chance = SURE_SPEED_SQUARED * exp_minus(power * minus_ln(*chance));
                }
            }
        },
    );
}

/// Turns each pair's relative velocity to a random direction, which keeps momentum and energy.
#[inline(never)]
fn scatter(pairs: &[[u32; 2]], [u, v, w]: &mut [Vec<f32>; 3], stream: &mut Stream) {
    let count = u.len();
    let (u, v, w) = (&mut u[..], &mut v[..count], &mut w[..count]);
    for pair in pairs {
        let [first, second] = pair.map(|index| index as usize);
        let direction = stream.direction();
        let (a, b) = ([u[first], v[first], w[first]], [u[second], v[second], w[second]]);
        let relative: [f32; 3] = std::array::from_fn(|axis| a[axis] - b[axis]);
        let speed = squared(relative).sqrt();
        let change: [f32; 3] = std::array::from_fn(|axis| 0.5 * (speed * direction[axis] - relative[axis]));
        [u[first], v[first], w[first]] = std::array::from_fn(|axis| a[axis] + change[axis]);
        [u[second], v[second], w[second]] = std::array::from_fn(|axis| b[axis] - change[axis]);
    }
}

#[inline]
fn squared([u, v, w]: [f32; 3]) -> f32 {
    u * u + v * v + w * w
}
