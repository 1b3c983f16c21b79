//! Bird's no-time-counter collisions of variable hard spheres.
//!
//! A cell of N particles tries a number of random pairs in proportion to N (N - 1) / 2, and each collides
//! with a probability in proportion to its cross-section times its relative speed g, which goes as
//! g^(2 - 2 omega). Scattering is isotropic.

use super::MEAN_SPEED;
use super::random::{Stream, exp_minus, minus_ln};
use crate::case::Case;

/// The square of the relative speed at which a tried pair is sure to collide. The gas stays near the walls'
/// temperature, where capping faster pairs at this rate loses under one collision in 100,000. A fixed
/// bound, unlike a running maximum, does not creep up and waste trials in a long run.
const SURE_SPEED_SQUARED: f32 = 25.0;
/// The most trials that are drawn at once, and how many are listed at a time. Most cells have fewer than the latter.
const BATCH: usize = 256;
const RUN: usize = 8;
/// Odd, so that its multiples visit every place in a batch.
const STRIDE: usize = 37;

pub(super) struct Collider {
    /// Trials in one step for each ordered pair of a cell.
    trials_per_pair: f64,
    /// 1 - omega.
    exponent: f32,
    /// Where each cell's members start; one more entry closes the last cell.
    starts: Vec<u32>,
    /// Indices of particles, grouped by cell.
    members: Vec<u32>,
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
        // A branch on each cell's number of trials would be mispredicted, so the trials are first listed in fixed runs.
        let mut trials = [[0; 2]; BATCH];
        let (mut listed, mut collisions) = (0, 0);
        for bounds in self.starts.windows(2) {
            let count = bounds[1] - bounds[0];
            let mut left =
                stream.round(f64::from(count) * (f64::from(count) - 1.0) * self.trials_per_pair) as usize;
            loop {
                trials[listed..listed + RUN].fill([bounds[0], count]);
                listed += left.min(RUN);
                if listed > BATCH - RUN {
                    collisions += self.try_pairs(&mut trials[..listed], velocity, stream);
                    listed = 0;
                }
                if left <= RUN {
                    break;
                }
                left -= RUN;
            }
        }
        collisions + self.try_pairs(&mut trials[..listed], velocity, stream)
    }

    /// A counting sort of indices: the particles themselves stay where they are.
    fn sort(&mut self, cells: &[u32]) {
        let starts = &mut self.starts[..];
        starts.fill(0);
        for &cell in cells {
            starts[cell as usize] += 1;
        }
        let mut total = 0;
        for end in starts.iter_mut() {
            total += *end;
            *end = total;
        }
        self.members.resize(cells.len(), 0);
        let members = &mut self.members[..];
        for (index, &cell) in cells.iter().enumerate() {
            let start = &mut starts[cell as usize];
            *start -= 1;
            members[*start as usize] = index as u32;
        }
    }

    /// Each of `trials` is the start and the length of a cell's members, and is overwritten with a pair of them.
    #[inline(never)]
    fn try_pairs(&self, trials: &mut [[u32; 2]], velocity: &mut [Vec<f32>; 3], stream: &mut Stream) -> u64 {
        let mut thresholds = [0.0; BATCH];
        let thresholds = &mut thresholds[..trials.len()];
        for (trial, chance) in trials.iter_mut().zip(thresholds.iter_mut()) {
            let (start, (first, second)) = (trial[0] as usize, stream.pair(trial[1] as usize));
            *trial = [self.members[start + first], self.members[start + second]];
            *chance = stream.uniform();
        }
        self.to_thresholds(thresholds);

        let [u, v, w] = velocity;
        let count = u.len();
        let (u, v, w) = (&mut u[..], &mut v[..count], &mut w[..count]);
        let mut collisions = 0;
        // Trials of one cell often share a particle and would wait for each other, so they are taken a stride apart.
        for trial in (0..BATCH).map(|turn| turn * STRIDE % BATCH).filter(|&trial| trial < trials.len()) {
            let (first, second, threshold) =
                (trials[trial][0] as usize, trials[trial][1] as usize, thresholds[trial]);
            let relative = [u[first] - u[second], v[first] - v[second], w[first] - w[second]];
            let speed_squared =
                relative[0] * relative[0] + relative[1] * relative[1] + relative[2] * relative[2];
            // A collision turns the relative velocity to a random direction, which keeps momentum and energy. A pair that
            // misses gets a change of zero, since a branch on the outcome would often be mispredicted.
            // If both of these used one comparison, the compiler would bring that branch back.
            let half = if speed_squared > threshold { 0.5 } else { 0.0 };
            let collides = (threshold - speed_squared).is_sign_negative();
            let (speed, direction) = (speed_squared.sqrt(), stream.direction_if(collides));
            let turn = |component: &mut [f32], axis: usize| {
                let (a, b) = (component[first], component[second]);
                let change = half * (speed * direction[axis] - relative[axis]);
                component[first] = a + change;
                component[second] = b - change;
            };
            turn(u, 0);
            turn(v, 1);
            turn(w, 2);
            collisions += u64::from(collides);
        }
        collisions
    }

    /// Turns each uniform number into the g^2 above which its pair collides, by inverting the probability.
    fn to_thresholds(&self, chances: &mut [f32]) {
        match self.exponent {
            // Hard spheres need no logarithm, and Maxwell molecules collide at any speed.
            0.5 => chances.iter_mut().for_each(|chance| *chance = SURE_SPEED_SQUARED * (*chance * *chance)),
            0.0 => chances.fill(0.0),
            exponent => {
                let power = 1.0 / exponent;
                chances
                    .iter_mut()
                    .for_each(|chance| *chance = SURE_SPEED_SQUARED * exp_minus(power * minus_ln(*chance)));
            }
        }
    }
}
