//! One realization of the flow, with no I/O.
//!
//! Lengths are in gaps H and speeds in the most probable speed v0, except that a particle's position is in
//! cells. All arithmetic is IEEE 754's basic operations or the pure-Rust `libm`, so every machine gets the
//! same bits.
//!
//! A realization starts at rest, with the density linear from n1 to n2. Each end emits a half-Maxwellian at
//! rest, and absorbs all that leaves. Particles are in single precision.

mod boundary;
mod collisions;
mod domain;
mod particles;
mod random;
mod slab;
mod tally;
#[cfg(test)]
mod tests;
mod vectors;

pub(crate) use domain::Domain;
pub(crate) use tally::{CellSums, Counts, Tally};

/// The mean molecular speed, 2 / sqrt(pi).
pub(crate) const MEAN_SPEED: f64 = std::f64::consts::FRAC_2_SQRT_PI;

/// From here to twice this, the floats are the whole numbers. So a sum with it rounds, and has the result in its low bits.
const WHOLE: f32 = (1 << 23) as f32;

/// A simulated molecule. Single precision halves the memory traffic, and its rounding is far below the
/// statistical error; sums over particles are in double precision.
#[derive(Clone, Copy, Debug, PartialEq, bytemuck::Pod, bytemuck::Zeroable)]
#[repr(C)]
pub(crate) struct Particle {
    /// Along the channel, in cells.
    x: f32,
    /// Across the gap, in cells.
    y: f32,
    velocity: [f32; 3],
}

tierlink::describe_element!(Particle { x, y, velocity });

impl Particle {
    fn speed_squared(&self) -> f64 {
        self.velocity.iter().map(|&c| f64::from(c) * f64::from(c)).sum()
    }
}
