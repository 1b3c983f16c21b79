//! One spatial part of a realization: a run of whole columns, with its own particles and random stream.

use std::collections::TryReserveError;
use std::ops::Range;

use super::boundary::{Boundary, End};
use super::collisions::Collider;
use super::random::Stream;
use super::tally::to_fixed;
use super::{CellSums, Counts, Particle, Tally};
use crate::case::Case;

pub(super) struct Slab {
    pub(super) particles: Vec<Particle>,
    columns: Range<u32>,
    rows: u32,
    boundary: Boundary,
    collider: Option<Collider>,
    stream: Stream,
    /// Scratch: indices of the particles that a step took out of the slab.
    strays: Vec<u32>,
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
        let mut particles = Vec::new();
        particles.try_reserve((cells as f64 * case.most_per_cell()) as usize)?;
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
            strays: Vec::new(),
            delivered: 0,
            initial_progress: 0.0,
            counts: Counts::default(),
            sums: vec![[0.0; 4]; cells],
        })
    }

    /// Moves every particle by one step, and hands over those that end in another slab.
    pub(super) fn fly(&mut self, mut emigrate: impl FnMut(Particle)) {
        self.counts.particle_steps += self.particles.len() as i64;
        self.counts.sampled_particle_steps += self.particles.len() as i64;
        let span = self.columns.start as f32..self.columns.end as f32;
        let strays = self.drift_and_admit(&span);
        // From the back, so that a removal moves only a particle that is already settled.
        for &index in self.strays[..strays].iter().rev() {
            let particle = &mut self.particles[index as usize];
            match self.boundary.confine(particle, &mut self.stream) {
                None if span.contains(&particle.x) => continue,
                None => emigrate(*particle),
                Some(end) => self.delivered += i64::from(end == End::Outlet),
            }
            self.particles.swap_remove(index as usize);
        }
    }

    /// Moves all particles as if there were no boundary, adds the newcomers, and lists in `strays` those
    /// that need a second look. Returns their number. Listing them needs no branch, which would often be
    /// mispredicted.
    fn drift_and_admit(&mut self, span: &Range<f32>) -> usize {
        let residents = self.particles.len();
        if span.start == 0.0 {
            self.boundary.admit(End::Inlet, &mut self.stream, &mut self.particles);
        }
        if span.end == self.boundary.columns {
            let before = self.particles.len();
            self.boundary.admit(End::Outlet, &mut self.stream, &mut self.particles);
            self.delivered -= (self.particles.len() - before) as i64;
        }
        self.strays.resize(self.particles.len(), 0);
        let (strays, mut count) = (&mut self.strays[..], 0);
        // Floats that are not negative are ordered like their bits, and negative ones come after them all.
        let (first_x, end_y) = (span.start.to_bits(), self.boundary.rows.to_bits());
        let extent_x = span.end.to_bits() - first_x;
        for (index, particle) in self.particles[..residents].iter_mut().enumerate() {
            self.boundary.fly(particle, 1.0);
            let beyond_x = particle.x.to_bits().wrapping_sub(first_x) >= extent_x;
            strays[count] = index as u32;
            count += usize::from(beyond_x | (particle.y.to_bits() >= end_y));
        }
        for newcomer in residents..self.particles.len() {
            strays[count] = newcomer as u32;
            count += 1;
        }
        count
    }

    pub(super) fn collide(&mut self) {
        let cell_of = self.cell_finder();
        if let Some(collider) = &mut self.collider {
            self.counts.collisions += collider.collide(&mut self.particles, cell_of, &mut self.stream) as i64;
        }
    }

    /// Forgets what the warm-up measured.
    pub(super) fn begin_sampling(&mut self) {
        self.counts = Counts { particle_steps: self.counts.particle_steps, ..Counts::default() };
        self.counts.energy[0] = self.total(Particle::speed_squared);
        self.initial_progress = self.progress();
    }

    pub(super) fn sample(&mut self) {
        let cell_of = self.cell_finder();
        for particle in &self.particles {
            let sums = &mut self.sums[cell_of(particle) as usize];
            let terms = CellSums::terms(particle);
            *sums = std::array::from_fn(|i| sums[i] + terms[i]);
        }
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
        to_fixed(self.particles.iter().map(quantity).sum())
    }

    fn cell_finder(&self) -> impl Fn(&Particle) -> u32 + use<> {
        let (first_column, rows) = (self.columns.start, self.rows);
        move |particle| (whole_part(particle.x) - first_column) * rows + whole_part(particle.y)
    }
}

/// `x as u32` for 0 <= x < 2^32, without the cost of that cast's range checks. A sum with 1.5 x 2^52 keeps the
/// nearest whole number in its low bits, and the offset just short of a half makes that the floor.
#[inline]
fn whole_part(x: f32) -> u32 {
    const ALMOST_HALF: f64 = 0.5 - 1.0 / (1u64 << 32) as f64;
    (f64::from(x) - ALMOST_HALF + (3u64 << 51) as f64).to_bits() as u32
}

#[cfg(test)]
mod tests {
    #[test]
    fn whole_part_is_the_floor_at_every_cell_edge() {
        for edge in 0..=65_536u32 {
            let x = edge as f32;
            assert_eq!([x, x.next_up(), x + 0.5, (x + 1.0).next_down()].map(super::whole_part), [edge; 4]);
        }
    }
}
