//! Bird's no-time-counter collisions of variable hard spheres.
//!
//! A cell of N particles tries a number of random pairs in proportion to N (N - 1) / 2, and each collides
//! with a probability in proportion to its cross-section times its relative speed g, which goes as
//! g^(2 - 2 omega). Scattering is isotropic.

use super::random::Stream;
use super::{MEAN_SPEED, Particle};
use crate::case::Case;

/// The square of the relative speed at which a tried pair is sure to collide. The gas stays near the walls'
/// temperature, where capping faster pairs at this rate loses under one collision in 100,000. A fixed
/// bound, unlike a running maximum, does not creep up and waste trials in a long run.
const SURE_SPEED_SQUARED: f32 = 25.0;

pub(super) struct Collider {
    /// Trials in one step for each ordered pair of a cell.
    trials_per_pair: f64,
    /// 1 - omega.
    exponent: f32,
    /// Each particle's cell, and its place among that cell's members.
    places: Vec<(u32, u32)>,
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
            places: Vec::new(),
            starts: vec![0; cells + 1],
            members: Vec::new(),
        }
    }

    /// Performs one step's collisions and returns their number.
    pub(super) fn collide(
        &mut self,
        particles: &mut [Particle],
        cell_of: impl Fn(&Particle) -> u32,
        stream: &mut Stream,
    ) -> u64 {
        self.sort(particles, cell_of);
        match self.exponent {
            // Hard spheres need no power.
            0.5 => self.try_pairs(particles, stream, |speed_squared, chance| chance * chance < speed_squared),
            exponent => self.try_pairs(particles, stream, |speed_squared, chance| {
                chance < speed_squared || chance < libm::powf(speed_squared, exponent)
            }),
        }
    }

    /// A counting sort of indices: the particles themselves stay where they are.
    fn sort(&mut self, particles: &[Particle], cell_of: impl Fn(&Particle) -> u32) {
        let starts = &mut self.starts[..];
        starts.fill(0);
        self.places.clear();
        self.places.extend(particles.iter().map(|particle| {
            let cell = cell_of(particle);
            let count = &mut starts[cell as usize];
            *count += 1;
            (cell, *count - 1)
        }));
        let mut total = 0;
        for start in starts.iter_mut() {
            total += std::mem::replace(start, total);
        }
        self.members.resize(particles.len(), 0);
        let members = &mut self.members[..];
        for (index, &(cell, place)) in self.places.iter().enumerate() {
            members[(starts[cell as usize] + place) as usize] = index as u32;
        }
    }

    /// `collides` gets g^2 as a fraction of its sure value, and a uniform number.
    fn try_pairs(
        &self,
        particles: &mut [Particle],
        stream: &mut Stream,
        collides: impl Fn(f32, f32) -> bool,
    ) -> u64 {
        let mut collisions = 0;
        for bounds in self.starts.windows(2) {
            let members = &self.members[bounds[0] as usize..bounds[1] as usize];
            let count = f64::from(bounds[1] - bounds[0]);
            for _ in 0..stream.round(count * (count - 1.0) * self.trials_per_pair) {
                let (first, second) = stream.pair(members.len());
                let (first, second) = (members[first] as usize, members[second] as usize);
                let (a, b) = (particles[first].velocity, particles[second].velocity);
                let [u, v, w] = [a[0] - b[0], a[1] - b[1], a[2] - b[2]];
                let speed_squared = u * u + v * v + w * w;
                if collides(speed_squared * (1.0 / SURE_SPEED_SQUARED), stream.uniform()) {
                    (particles[first].velocity, particles[second].velocity) =
                        scatter(a, b, speed_squared.sqrt(), stream.direction());
                    collisions += 1;
                }
            }
        }
        collisions
    }
}

/// Turns a pair's relative velocity to `direction`, keeping momentum and energy.
#[inline]
fn scatter(a: [f32; 3], b: [f32; 3], speed: f32, direction: [f32; 3]) -> ([f32; 3], [f32; 3]) {
    let with = |relative: f32| std::array::from_fn(|i| 0.5 * (a[i] + b[i] + relative * direction[i]));
    (with(speed), with(-speed))
}
