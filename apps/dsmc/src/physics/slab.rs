//! One spatial part of a realization: a run of whole columns, with its own particles and random stream.

use std::collections::TryReserveError;
use std::ops::Range;

use super::boundary::{Boundary, End};
use super::collisions::Collider;
use super::particles::Particles;
use super::random::Stream;
use super::tally::to_fixed;
use super::vectors::vectorized;
use super::{CellSums, Counts, Particle, Tally};
use crate::case::Case;

/// Particles fly this many at a time, so that those that hit a wall are still in the first-level cache.
const CHUNK: usize = 512;

pub(super) struct Slab {
    pub(super) particles: Particles,
    columns: Range<u32>,
    rows: u32,
    boundary: Boundary,
    collider: Option<Collider>,
    stream: Stream,
    /// Each particle's cell at the end of the last step.
    cells: Vec<u32>,
    /// Net particles out through the outlet.
    delivered: i64,
    /// [`Slab::progress`] when sampling began.
    initial_progress: f64,
    counts: Counts,
    sums: Vec<[f64; 4]>,
}

impl Slab {
    /// Starts from a gas at rest whose density falls linearly from one reservoir's to the other's.
    pub(super) fn new(case: &Case, realization: u64, part: usize) -> Result<Self, TryReserveError> {
        let (columns, rows) = (case.columns_of(part), case.cells.across());
        let cells = columns.len() * rows as usize;
        let mut stream = Stream::new(case.seed, realization, part as u64);
        let mut particles = Particles::with_capacity((cells as f64 * case.most_per_cell()) as usize)?;
        for column in columns.clone() {
            let along = (f64::from(column) + 0.5) / f64::from(case.cells.along());
            let density = 1.0 + (case.density_ratio - 1.0) * along;
            for _ in 0..stream.round(density * f64::from(case.per_cell) * f64::from(rows)) {
                let x = (column as f32 + stream.uniform()).min((column as f32 + 1.0).next_down());
                let y = (stream.uniform() * rows as f32).min((rows as f32).next_down());
                particles.push(Particle { x, y, velocity: stream.maxwellian() });
            }
        }
        Ok(Self {
            particles,
            columns,
            rows,
            boundary: Boundary::new(case),
            collider: case.collisions.then(|| Collider::new(case, cells)),
            stream,
            cells: Vec::new(),
            delivered: 0,
            initial_progress: 0.0,
            counts: Counts::default(),
            sums: vec![[0.0; 4]; cells],
        })
    }

    /// Moves every particle by one step, and hands over those that end in another slab.
    pub(super) fn fly(&mut self, mut hand_over: impl FnMut(Particle)) {
        self.counts.particle_steps += self.particles.len() as i64;
        self.counts.sampled_particle_steps += self.particles.len() as i64;
        let span = self.columns.start as f32..self.columns.end as f32;
        let present = self.particles.len();
        self.admit(&span);
        // From the back, so that a removal moves only a particle that has had its step.
        for index in (present..self.particles.len()).rev() {
            self.apply_boundary(index, &span, &mut hand_over);
        }
        let mut outside = [0; CHUNK];
        for start in (0..present).step_by(CHUNK).rev() {
            let count = self.fly_freely(start..present.min(start + CHUNK), &span, &mut outside);
            self.boundary.reflect_once(&outside[..count], &mut self.particles, &mut self.stream);
            for index in outside[..count].iter().rev().map(|&index| index as usize) {
                if is_outside(self.particles.x[index], self.particles.y[index], &span, self.boundary.rows) {
                    self.apply_boundary(index, &span, &mut hand_over);
                }
            }
        }
    }

    fn admit(&mut self, span: &Range<f32>) {
        if span.start == 0.0 {
            self.boundary.admit(End::Inlet, &mut self.stream, &mut self.particles);
        }
        if span.end == self.boundary.columns {
            let before = self.particles.len();
            self.boundary.admit(End::Outlet, &mut self.stream, &mut self.particles);
            self.delivered -= (self.particles.len() - before) as i64;
        }
    }

    /// Moves the particles of `chunk` as if there were no boundary. Lists those that end `outside` the
    /// slab, and returns their number. A branch for each particle would often be mispredicted.
    fn fly_freely(&mut self, chunk: Range<usize>, span: &Range<f32>, outside: &mut [u32; CHUNK]) -> usize {
        let Particles { x, y, velocity: [u, v, _] } = &mut self.particles;
        let positions = x[chunk.clone()].iter_mut().zip(&mut y[chunk.clone()]);
        let velocities = u[chunk.clone()].iter().zip(&v[chunk.clone()]);
        let (Boundary { stride, rows, .. }, span) = (self.boundary, span.clone());
        vectorized(
            #[inline(always)]
            move || {
                let mut flags = [0_u32; CHUNK];
                for (((x, y), (u, v)), flag) in positions.zip(velocities).zip(&mut flags) {
                    *x += u * stride[0];
                    *y += v * stride[1];
                    *flag = u32::from(is_outside(*x, *y, &span, rows));
                }
                let mut count = 0;
                for (start, flags) in chunk.step_by(u64::BITS as usize).zip(flags.as_chunks().0) {
                    let mut mask = to_mask(flags);
                    while mask != 0 {
                        outside[count % CHUNK] = start as u32 + mask.trailing_zeros();
                        count += 1;
                        mask &= mask - 1;
                    }
                }
                count
            },
        )
    }

    /// Corrects a particle's free flight, and removes the particle if it has left the slab.
    fn apply_boundary(&mut self, index: usize, span: &Range<f32>, hand_over: &mut impl FnMut(Particle)) {
        let mut particle = self.particles.get(index);
        match self.boundary.confine(&mut particle, &mut self.stream) {
            None if span.contains(&particle.x) => return self.particles.set(index, particle),
            None => hand_over(particle),
            Some(end) => self.delivered += i64::from(end == End::Outlet),
        }
        self.particles.swap_remove(index);
    }

    /// Ends a step, once the particles from other slabs have been added.
    pub(super) fn collide(&mut self) {
        self.particles.locate(self.columns.start, self.rows, &mut self.cells);
        if let Some(collider) = &mut self.collider {
            self.counts.collisions +=
                collider.collide(&mut self.particles.velocity, &self.cells, &mut self.stream) as i64;
        }
    }

    /// Forgets what the warm-up measured.
    pub(super) fn begin_sampling(&mut self) {
        self.counts = Counts { particle_steps: self.counts.particle_steps, ..Counts::default() };
        self.counts.energy[0] = self.total(Particle::speed_squared);
        self.initial_progress = self.progress();
    }

    /// Adds the state at the end of a step to the cells' sums.
    pub(super) fn sample(&mut self) {
        let (particles, cells, sums) = (self.particles.iter(), &self.cells[..], &mut self.sums[..]);
        vectorized(
            #[inline(always)]
            move || {
                for (particle, &cell) in particles.zip(cells) {
                    let sums = &mut sums[cell as usize];
                    let terms = CellSums::terms(&particle);
                    *sums = std::array::from_fn(|i| sums[i] + terms[i]);
                }
            },
        );
    }

    pub(super) fn finish(mut self) -> Tally {
        self.counts.crossings = to_fixed(self.progress() - self.initial_progress);
        self.counts.energy[1] = self.total(Particle::speed_squared);
        self.counts.fourth_moment = self.total(|p| p.speed_squared() * p.speed_squared());
        self.counts.particles = self.particles.len() as i64;
        Tally {
            counts: self.counts,
            cells: self.sums.into_iter().map(CellSums::round).collect(),
            ..Tally::default()
        }
    }

    /// How many channel lengths the particles have come from the inlet, those delivered included. Summed
    /// over slabs, its growth is the net flow averaged over all sections, which has less scatter than a
    /// count at the ends and is hardly moved by what is left of the start-up.
    fn progress(&self) -> f64 {
        let distance: f64 = self.particles.iter().map(|particle| f64::from(particle.x)).sum();
        self.delivered as f64 + distance / f64::from(self.boundary.columns)
    }

    fn total(&self, quantity: impl Fn(&Particle) -> f64) -> i64 {
        to_fixed(self.particles.iter().map(|particle| quantity(&particle)).sum())
    }
}

#[inline]
fn is_outside(x: f32, y: f32, span: &Range<f32>, rows: f32) -> bool {
    (x < span.start) | (x >= span.end) | (y < 0.0) | (y >= rows)
}

/// Bit `i` is `flags[i]`, which is 0 or 1.
#[inline(always)]
fn to_mask(flags: &[u32; 64]) -> u64 {
    let mut halves = [0_u32; 2];
    for bit in 0..32 {
        halves[0] |= flags[bit] << bit;
        halves[1] |= flags[32 + bit] << bit;
    }
    u64::from(halves[0]) | u64::from(halves[1]) << 32
}
