//! The channel's walls, and its two ends: reservoirs, or mirrors in a closed box.

use super::particles::Particles;
use super::random::Stream;
use super::vectors::vectorized;
use super::{MEAN_SPEED, Particle};
use crate::case::Case;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum End {
    /// At x = 0, where the density is n1.
    Inlet,
    Outlet,
}

/// The particles that are reflected at once: a few of the widest vectors.
const LANES: usize = 32;

/// Copies of those particles, side by side so that the compiler vectorises their reflection.
#[derive(Default)]
struct Lanes {
    x: [f32; LANES],
    y: [f32; LANES],
    u: [f32; LANES],
    v: [f32; LANES],
    /// 1 for a particle that has met a wall between the channel's ends.
    has_hit: [u32; LANES],
}

#[derive(Clone, Copy)]
pub(super) struct Boundary {
    pub(super) columns: f32,
    pub(super) rows: f32,
    /// Cells crossed in one step at unit speed, along and across.
    pub(super) stride: [f32; 2],
    /// The greatest position that is in a cell.
    last: [f32; 2],
    accommodation: f32,
    closed: bool,
    /// The mean numbers of particles that enter in one step, at the inlet and the outlet.
    inflow: [f64; 2],
}

impl Boundary {
    pub(super) fn new(case: &Case) -> Self {
        let (columns, rows) = (f64::from(case.cells.along()), f64::from(case.cells.across()));
        let inflow = if case.closed { 0.0 } else { case.particle_density() * MEAN_SPEED / 4.0 * case.dt };
        Self {
            columns: columns as f32,
            rows: rows as f32,
            stride: [(case.dt * columns / case.length) as f32, (case.dt * rows) as f32],
            last: [(columns as f32).next_down(), (rows as f32).next_down()],
            accommodation: case.accommodation as f32,
            closed: case.closed,
            inflow: [inflow, inflow * case.density_ratio],
        }
    }

    /// Adds the particles that enter at `end` during a step, where free flight leaves them at its close.
    ///
    /// Arrivals are a Poisson process. A fixed number a step would leave the cells at the ends with too
    /// little variance in their counts, and so with too few collisions.
    pub(super) fn admit(&self, end: End, stream: &mut Stream, particles: &mut Particles) {
        let (inflow, x, inward) = match end {
            End::Inlet => (self.inflow[0], 0.0, 1.0),
            End::Outlet => (self.inflow[1], self.columns, -1.0),
        };
        let mut arrival = f64::from(stream.exponential());
        while arrival < inflow {
            let [normal, v, w] = stream.emission();
            let y = stream.uniform() * self.rows;
            let mut particle = Particle { x, y, velocity: [inward * normal, v, w] };
            self.fly(&mut particle, (arrival / inflow) as f32);
            particles.push(particle);
            arrival += f64::from(stream.exponential());
        }
    }

    /// Moves a particle in a straight line for a fraction of a step.
    #[inline]
    fn fly(&self, particle: &mut Particle, fraction: f32) {
        particle.x += particle.velocity[0] * self.stride[0] * fraction;
        particle.y += particle.velocity[1] * self.stride[1] * fraction;
    }

    /// Does for many particles at once what [`confine`](Self::confine) mostly has to do: one diffuse reflection from a wall.
    /// `indices` are of particles that have flown out of the slab. Some may still be outside afterwards.
    #[inline(never)]
    pub(super) fn reflect_once(&self, indices: &[u32], particles: &mut Particles, stream: &mut Stream) {
        if self.accommodation < 1.0 {
            return;
        }
        let [x, y, u, v, w] = particles.slices();
        let mut lanes = Lanes::default();
        for indices in indices.chunks(LANES) {
            let used = || (0..LANES).zip(indices.iter().map(|&index| index as usize));
            for (lane, index) in used() {
                [lanes.x[lane], lanes.y[lane]] = [x[index], y[index]];
                [lanes.u[lane], lanes.v[lane]] = [u[index], v[index]];
            }
            let [normal, along, across] = stream.emissions(indices.len());
            vectorized(
                #[inline(always)]
                || self.reflect_lanes(&mut lanes, normal, along),
            );
            for (lane, index) in used().filter(|&(lane, _)| lanes.has_hit[lane] == 1) {
                [x[index], y[index]] = [lanes.x[lane], lanes.y[lane]];
                [u[index], v[index], w[index]] = [along[lane], lanes.v[lane], across[lane]];
            }
        }
    }

    /// Sends each particle off its wall with these components of velocity, for the rest of the step.
    #[inline(always)]
    fn reflect_lanes(self, lanes: &mut Lanes, normal: &[f32; LANES], along: &[f32; LANES]) {
        let Lanes { x, y, u, v, has_hit } = lanes;
        for lane in 0..LANES {
            let mut particle = Particle { x: x[lane], y: y[lane], velocity: [u[lane], v[lane], 0.0] };
            let is_beyond_wall = self.is_beyond_wall(&particle);
            let (outward, time_left) = self.return_to_wall(&mut particle);
            has_hit[lane] = u32::from(is_beyond_wall & self.is_between_ends(&particle));
            particle.velocity = [along[lane], -outward * normal[lane], 0.0];
            self.fly(&mut particle, time_left);
            [x[lane], y[lane], v[lane]] = [particle.x, particle.y, particle.velocity[1]];
        }
    }

    #[inline]
    fn is_beyond_wall(&self, particle: &Particle) -> bool {
        (particle.y < 0.0) | (particle.y > self.rows)
    }

    #[inline]
    fn is_between_ends(&self, particle: &Particle) -> bool {
        (particle.x >= 0.0) & (particle.x <= self.columns)
    }

    /// Takes a particle back to where it crossed a wall. Returns the sign of that wall's outward normal, and the
    /// fraction of the step that was left.
    #[inline]
    fn return_to_wall(&self, particle: &mut Particle) -> (f32, f32) {
        // Which wall was hit is a coin toss, so this avoids a branch on it.
        let outward = 1f32.copysign(particle.y);
        let wall = self.rows * (0.5 + 0.5 * outward);
        let time_left = at_most((particle.y - wall) / (particle.velocity[1] * self.stride[1]), 1.0);
        particle.x -= particle.velocity[0] * self.stride[0] * time_left;
        particle.y = wall;
        (outward, time_left)
    }

    /// Corrects a flight that ignored the boundary, following it from wall to wall. Returns the end through
    /// which the particle left, if it did; otherwise the particle is now in a cell.
    pub(super) fn confine(&self, particle: &mut Particle, stream: &mut Stream) -> Option<End> {
        while self.is_beyond_wall(particle) {
            let (outward, time_left) = self.return_to_wall(particle);
            if let Some(end) = self.pass_ends(particle) {
                return Some(end);
            }
            if self.accommodation == 1.0 || stream.uniform() < self.accommodation {
                let [normal, u, w] = stream.emission();
                particle.velocity = [u, -outward * normal, w];
            } else {
                particle.velocity[1] = -particle.velocity[1];
            }
            self.fly(particle, time_left);
        }
        let end = self.pass_ends(particle);
        particle.x = at_most(particle.x, self.last[0]);
        particle.y = at_most(particle.y, self.last[1]);
        end
    }

    /// The open end that a particle is beyond, if any. Closed ends mirror it back instead.
    #[inline]
    fn pass_ends(&self, particle: &mut Particle) -> Option<End> {
        if self.is_between_ends(particle) {
            return None;
        }
        if !self.closed {
            return Some(if particle.x < 0.0 { End::Inlet } else { End::Outlet });
        }
        particle.x = particle.x.rem_euclid(2.0 * self.columns);
        if particle.x > self.columns {
            particle.x = 2.0 * self.columns - particle.x;
            particle.velocity[0] = -particle.velocity[0];
        }
        None
    }
}

/// One instruction, where `f32::min` takes several to pass over a NaN in either operand.
#[inline]
fn at_most(value: f32, limit: f32) -> f32 {
    if value < limit { value } else { limit }
}
