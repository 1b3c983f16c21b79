//! A seven-point Jacobi stencil in three dimensions, on a two-dimensional grid of ranks that is not periodic.
//!
//! In each iteration a rank swaps a face with each neighbour, and meanwhile updates its inner cells.

mod field;
mod solution;

use rand::SeedableRng;
use rand::seq::SliceRandom;
use rand_xoshiro::Xoshiro256PlusPlus;
use tierlink::{Comm, Error, Result};

use crate::layout::squarest_grid;
use crate::outcome::{Outcome, timed};
use field::{Field, Side};
use solution::Solution;

const MAX_CELLS: usize = 1 << 28;
const MAX_ITERATIONS: usize = 1_000_000_000;
const HALO: u32 = 0;

/// A run of the halo stencil.
#[derive(Debug, Clone)]
pub struct Stencil {
    block: [usize; 3],
    iterations: usize,
    grid: Option<[usize; 2]>,
    shuffle: Option<u64>,
}

/// The exchange with one neighbour.
struct Halo {
    side: Side,
    peer: usize,
    outgoing: Vec<f64>,
    incoming: Vec<f64>,
}

impl Stencil {
    /// Every rank holds `block` cells. Ranks fill the squarest grid, row by row.
    pub fn new(block: [usize; 3], iterations: usize) -> Self {
        Self { block, iterations, grid: None, shuffle: None }
    }

    /// Sets the rows and columns of the grid of ranks.
    #[must_use]
    pub fn grid(self, grid: impl Into<Option<[usize; 2]>>) -> Self {
        Self { grid: grid.into(), ..self }
    }

    /// Deals the grid's places to the ranks by lot, so that a rank's number says nothing about its neighbours.
    #[must_use]
    pub fn shuffle(self, seed: impl Into<Option<u64>>) -> Self {
        Self { shuffle: seed.into(), ..self }
    }

    /// Runs the iterations and compares every cell with the exact result.
    ///
    /// # Errors
    /// If the grid does not have a place for each rank, the block is empty or has over 2^28 cells, or
    /// communication fails.
    pub fn run(&self, world: &Comm) -> Result<Outcome> {
        let grid @ [rows, columns] = self.grid.unwrap_or(squarest_grid(world.size()));
        self.check(grid, world.size()).map_err(Error::other)?;
        let mut ranks: Vec<usize> = (0..world.size()).collect();
        if let Some(seed) = self.shuffle {
            ranks.shuffle(&mut Xoshiro256PlusPlus::seed_from_u64(seed));
        }
        let index = ranks.iter().take_while(|&&rank| rank != world.rank()).count();
        let place = [index / columns, index % columns];

        let [nx, ny, nz] = self.block;
        let halo = |side: Side| {
            let mut next = place;
            next[side.axis] = place[side.axis].checked_add_signed(if side.is_upper { 1 } else { -1 })?;
            let peer = (next[side.axis] < grid[side.axis]).then(|| ranks[next[0] * columns + next[1]])?;
            Some(Halo {
                side,
                peer,
                outgoing: Vec::new(),
                incoming: vec![0.0; self.block[1 - side.axis] * nz],
            })
        };
        let mut halos: Vec<_> = Side::ALL.into_iter().filter_map(halo).collect();
        let solution = Solution::new([rows * nx, columns * ny, nz], [place[0] * nx, place[1] * ny]);
        let (mut field, mut next) = (Field::zeros(self.block), Field::zeros(self.block));
        solution.fill(&mut field);

        let ((), seconds) = timed(world, || {
            for _ in 0..self.iterations {
                iterate(world, &mut halos, &mut field, &mut next)?;
                std::mem::swap(&mut field, &mut next);
            }
            Ok(())
        })?;
        let problem =
            format!("{} stencil iterations on {rows}x{columns} blocks of {nx}x{ny}x{nz}", self.iterations);
        Outcome::agree(world, problem, seconds, solution.matches(&field, self.iterations))
    }

    fn check(&self, [rows, columns]: [usize; 2], ranks: usize) -> Result<(), String> {
        let cells = self.block.iter().fold(1, |cells: usize, &length| cells.saturating_mul(length));
        if rows.checked_mul(columns) != Some(ranks) {
            Err(format!("a {rows}x{columns} grid does not have one place for each of {ranks} ranks"))
        } else if !(1..=MAX_CELLS).contains(&cells) {
            Err(format!("a block must have from 1 to {MAX_CELLS} cells"))
        } else if self.iterations > MAX_ITERATIONS {
            Err(format!("there can be at most {MAX_ITERATIONS} iterations"))
        } else {
            Ok(())
        }
    }
}

fn iterate(world: &Comm, halos: &mut [Halo], field: &mut Field, next: &mut Field) -> Result<()> {
    let mut relax = |field: &Field, on_rim: bool| {
        let _region = world.region(if on_rim { "rim" } else { "interior" });
        let columns = field.columns().filter(|&column| field.is_on_rim(column) == on_rim);
        columns.for_each(|column| next.relax(field, column));
    };
    world.scope(|scope| {
        for Halo { side, peer, outgoing, incoming } in halos.iter_mut() {
            field.read_face(*side, outgoing);
            scope.recv_into(*peer, HALO, incoming)?;
            scope.send(*peer, HALO, outgoing)?;
        }
        relax(field, false);
        Ok(())
    })?;
    halos.iter().for_each(|halo| field.write_ghosts(halo.side, &halo.incoming));
    relax(field, true);
    Ok(())
}
