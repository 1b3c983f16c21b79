//! A slab's particles, stored by component so that the compiler vectorises the loops over all of them.

use std::collections::TryReserveError;

use super::vectors::vectorized;
use super::{Particle, WHOLE};

/// All five vectors have the same length.
#[derive(Default)]
pub(super) struct Particles {
    pub x: Vec<f32>,
    pub y: Vec<f32>,
    pub velocity: [Vec<f32>; 3],
}

impl Particles {
    pub fn with_capacity(capacity: usize) -> Result<Self, TryReserveError> {
        let mut particles = Self::default();
        for component in particles.components() {
            component.try_reserve(capacity)?;
        }
        Ok(particles)
    }

    pub fn len(&self) -> usize {
        self.x.len()
    }

    #[inline]
    pub fn get(&self, index: usize) -> Particle {
        let [u, v, w] = &self.velocity;
        Particle { x: self.x[index], y: self.y[index], velocity: [u[index], v[index], w[index]] }
    }

    #[inline]
    pub fn set(&mut self, index: usize, particle: Particle) {
        let [u, v, w] = &mut self.velocity;
        [self.x[index], self.y[index], u[index], v[index], w[index]] = values(particle);
    }

    /// x, y and the velocity's components. The compiler sees that they have one length, and so checks an index only once.
    #[inline(always)]
    pub fn slices(&mut self) -> [&mut [f32]; 5] {
        let len = self.len();
        let [x, y, u, v, w] = self.components();
        [&mut x[..len], &mut y[..len], &mut u[..len], &mut v[..len], &mut w[..len]]
    }

    pub fn push(&mut self, particle: Particle) {
        for (component, value) in self.components().into_iter().zip(values(particle)) {
            component.push(value);
        }
    }

    pub fn swap_remove(&mut self, index: usize) {
        for component in self.components() {
            component.swap_remove(index);
        }
    }

    pub fn iter(&self) -> impl Iterator<Item = Particle> {
        let [u, v, w] = &self.velocity;
        let (positions, velocities) = (self.x.iter().zip(&self.y), u.iter().zip(v).zip(w));
        positions.zip(velocities).map(|((&x, &y), ((&u, &v), &w))| Particle { x, y, velocity: [u, v, w] })
    }

    /// Finds each particle's cell. Cells are numbered column by column from `first_column`.
    pub fn locate(&self, first_column: u32, rows: u32, cells: &mut Vec<u32>) {
        let (first_column, rows) = (first_column as f32, rows as f32);
        // A grid has at most 2^22 cells, so this arithmetic is exact.
        let cell =
            move |x, y| ((floor(x) - first_column) * rows + floor(y) + WHOLE).to_bits() - WHOLE.to_bits();
        cells.resize(self.len(), 0);
        let (cells, positions) = (cells.iter_mut(), self.x.iter().zip(&self.y));
        vectorized(
            #[inline(always)]
            move || {
                for (into, (&x, &y)) in cells.zip(positions) {
                    *into = cell(x, y);
                }
            },
        );
    }

    #[inline]
    fn components(&mut self) -> [&mut Vec<f32>; 5] {
        let [u, v, w] = &mut self.velocity;
        [&mut self.x, &mut self.y, u, v, w]
    }
}

#[inline]
fn values(Particle { x, y, velocity: [u, v, w] }: Particle) -> [f32; 5] {
    [x, y, u, v, w]
}

/// For 0 <= x < 2^23. On x86-64's baseline, `f32::floor` is a function call, and a cast has range checks.
#[inline]
fn floor(x: f32) -> f32 {
    let nearest = (x + WHOLE) - WHOLE;
    nearest - if nearest > x { 1.0 } else { 0.0 }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_particle_is_in_its_cell_up_to_both_edges() {
        let (mut particles, mut expected, mut cells) = (Particles::default(), Vec::new(), Vec::new());
        for column in 3..65_536_u32 {
            let (left, row) = (column as f32, column % 64);
            for x in [left, left.next_up(), left + 0.5, (left + 1.0).next_down()] {
                for y in [row as f32, (row as f32 + 1.0).next_down()] {
                    particles.push(Particle { x, y, velocity: [0.0; 3] });
                    expected.push((column - 3) * 64 + row);
                }
            }
        }
        particles.locate(3, 64, &mut cells);
        assert!(cells == expected);
    }
}
