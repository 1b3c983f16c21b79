//! Matrix multiplication by SUMMA (van de Geijn and Watts, 1997) on the squarest grid of ranks.
//!
//! In each step a panel of A goes along the grid's rows and one of B down its columns. The entries are
//! small integers, so the product is exact, and Freivalds' test checks it without a tolerance.

use std::ops::Range;

use tierlink::{Comm, Error, Result};

use crate::layout::{mix, share, squarest_grid};
use crate::outcome::{Outcome, timed};

const MAX_ORDER: usize = 32_768;
/// The widest panel. One of B stays in cache while every row of C is updated.
const PANEL: usize = 64;

/// Multiplies two generated matrices of order `order`.
///
/// # Errors
/// If the order is over 32,768, or communication fails.
pub fn matmul(world: &Comm, order: usize) -> Result<Outcome> {
    if order > MAX_ORDER {
        return Err(Error::other(format_args!("order {order} is more than the limit of {MAX_ORDER}")));
    }
    let [height, width] = squarest_grid(world.size());
    let (row, column) = (world.rank() / width, world.rank() % width);
    let (along_row, down_column) = (world.split(row, column)?, world.split(column, row)?);
    let (rows, columns) = (share(order, height, row), share(order, width, column));
    let a = Block::generate(rows.clone(), columns.clone(), entry_of_a);
    let b = Block::generate(rows.clone(), columns.clone(), entry_of_b);

    let (c, seconds) = timed(world, || {
        let mut c = Block::generate(rows.clone(), columns.clone(), |_, _| 0.0);
        let mut done = 0;
        while done < order {
            let ((a_owner, a_end), (b_owner, b_end)) =
                (owner(order, width, done), owner(order, height, done));
            let panel = done..(done + PANEL).min(a_end).min(b_end);
            let mut a_panel = a.copy_or_zeros(rows.clone(), panel.clone(), column == a_owner);
            let mut b_panel = b.copy_or_zeros(panel.clone(), columns.clone(), row == b_owner);
            along_row.broadcast(a_owner, &mut a_panel.entries)?;
            down_column.broadcast(b_owner, &mut b_panel.entries)?;
            let _region = world.region("multiply");
            c.add_product(&a_panel, &b_panel);
            done = panel.end;
        }
        Ok(c)
    })?;
    let problem = format!("matrix product of order {order} on a {height}x{width} grid");
    Outcome::agree(world, problem, seconds, is_product(&c, order))
}

/// Which of `parts` holds `index`, and where its share ends.
fn owner(order: usize, parts: usize, index: usize) -> (usize, usize) {
    let part = ((index + 1) * parts - 1) / order;
    (part, share(order, parts, part).end)
}

fn entry_of_a(i: usize, j: usize) -> f64 {
    (mix((i * MAX_ORDER + j) as u64) % 17) as f64 - 8.0
}

fn entry_of_b(i: usize, j: usize) -> f64 {
    entry_of_a(i + MAX_ORDER, j)
}

/// Whether C x = A (B x) within this block, for an x with no zeros.
fn is_product(c: &Block, order: usize) -> bool {
    let x = |j: usize| (mix(!j as u64) % 1024 + 1) as f64;
    let bx: Vec<f64> = (0..order).map(|k| c.columns.clone().map(|j| entry_of_b(k, j) * x(j)).sum()).collect();
    c.rows.clone().all(|i| {
        let cx: f64 = c.columns.clone().map(|j| c.at(i, j) * x(j)).sum();
        cx == (0..order).map(|k| entry_of_a(i, k) * bx[k]).sum()
    })
}

/// A rectangle of a matrix, row after row.
struct Block {
    rows: Range<usize>,
    columns: Range<usize>,
    entries: Vec<f64>,
}

impl Block {
    fn generate(rows: Range<usize>, columns: Range<usize>, entry: impl Fn(usize, usize) -> f64) -> Self {
        let mut entries = Vec::with_capacity(rows.len() * columns.len());
        rows.clone().for_each(|i| entries.extend(columns.clone().map(|j| entry(i, j))));
        Self { rows, columns, entries }
    }

    fn at(&self, i: usize, j: usize) -> f64 {
        self.entries[(i - self.rows.start) * self.columns.len() + (j - self.columns.start)]
    }

    fn copy_or_zeros(&self, rows: Range<usize>, columns: Range<usize>, is_held: bool) -> Self {
        Self::generate(rows, columns, |i, j| if is_held { self.at(i, j) } else { 0.0 })
    }

    fn add_product(&mut self, a: &Self, b: &Self) {
        let width = self.columns.len().max(1);
        for (sums, factors) in self.entries.chunks_mut(width).zip(a.entries.chunks(a.columns.len())) {
            for (factor, terms) in factors.iter().zip(b.entries.chunks(width)) {
                sums.iter_mut().zip(terms).for_each(|(sum, term)| *sum += factor * term);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_check_catches_one_wrong_entry() {
        let mut c =
            Block::generate(2..5, 1..4, |i, j| (0..7).map(|k| entry_of_a(i, k) * entry_of_b(k, j)).sum());
        assert!(is_product(&c, 7));
        c.entries[4] += 1.0;
        assert!(!is_product(&c, 7));
    }
}
