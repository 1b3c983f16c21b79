//! A panel's row swaps, carried out between the ranks of a grid column in one round of messages.

use std::collections::BTreeMap;

use faer::reborrow::{Reborrow, ReborrowMut};
use faer::{MatMut, MatRef};
use tierlink::wait_all;

use crate::Result;
use crate::grid::{Grid, Step};
use crate::kernel::{column, column_mut, next_column, prefetch};
use crate::number::Number;

const DISPLACED: u32 = 1;

/// The net effect of swapping row `start + i` with `pivots[i]` for each `i` in turn: for every row that
/// takes part, the row whose content it ends up with.
pub(crate) fn net_moves(start: usize, pivots: &[usize]) -> BTreeMap<usize, usize> {
    let mut sources = BTreeMap::new();
    for (row, &pivot) in (start..).zip(pivots) {
        let [a, b] = [row, pivot].map(|row| *sources.get(&row).unwrap_or(&row));
        sources.extend([(row, b), (pivot, a)]);
    }
    sources
}

/// The swaps that bring `winners` to the rows from `start` on.
pub(super) fn swaps_for(start: usize, mut winners: Vec<usize>) -> Vec<usize> {
    for i in 0..winners.len() {
        // A later winner that was in this row is now where this one came from.
        let vacated = winners[i];
        winners[i + 1..].iter_mut().filter(|row| **row == start + i).for_each(|row| *row = vacated);
    }
    winners
}

/// Who holds the rows that a panel's swaps move.
///
/// The pivot rows go to the diagonal block, and the rows that they displace all come from there.
pub(super) struct RowExchange<'a> {
    grid: &'a Grid,
    diagonal_owner: usize,
    /// For each grid row, its pivot rows: their local indices, and their places in the diagonal block.
    pivots: Vec<Moves>,
    /// For each grid row, the rows that it gets: their local indices at the diagonal's owner, and at home.
    displaced: Vec<Moves>,
}

#[derive(Clone, Default)]
struct Moves {
    from: Vec<usize>,
    to: Vec<usize>,
}

impl<'a> RowExchange<'a> {
    pub fn new(grid: &'a Grid, step: &Step, swaps: &[usize]) -> Self {
        let (axis, diagonal) = (grid.layout.rows(), &step.rows.global);
        let mut pivots = vec![Moves::default(); axis.parts()];
        let mut displaced = pivots.clone();
        for (row, source) in net_moves(diagonal.start, swaps) {
            let ((holder, from), (receiver, to)) = (axis.locate(source), axis.locate(row));
            let (moves, to) = match diagonal.contains(&row) {
                true => (&mut pivots[holder], row - diagonal.start),
                false => (&mut displaced[receiver], to),
            };
            moves.from.push(from);
            moves.to.push(to);
        }
        Self { grid, diagonal_owner: step.rows.owner, pivots, displaced }
    }

    /// Swaps rows in `columns`, except that the new rows of the diagonal block go to every rank's `top`.
    pub fn run<T: Number>(&self, mut columns: MatMut<T>, mut top: MatMut<T>) -> Result<()> {
        let (comm, own) = (&self.grid.down, self.grid.row);
        let pivot_rows = pack(columns.rb(), &self.pivots[own].from);
        let mut sends = Vec::new();
        if own == self.diagonal_owner {
            for (peer, moves) in self.displaced.iter().enumerate().filter(|(_, moves)| !moves.to.is_empty()) {
                let rows = pack(columns.rb(), &moves.from);
                match peer == own {
                    true => unpack(&rows, &moves.to, columns.rb_mut()),
                    false => sends.push(comm.send_async(peer, DISPLACED, rows)),
                }
            }
        }
        let targets = &self.displaced[own].to;
        let expected = own != self.diagonal_owner && !targets.is_empty();
        let arrival = expected.then(|| comm.recv_async::<T>(self.diagonal_owner, DISPLACED));
        for (rows, moves) in comm.allgather_varied(&pivot_rows)?.iter().zip(&self.pivots) {
            unpack(rows, &moves.to, top.rb_mut());
        }
        if let Some(arrival) = arrival {
            unpack(&arrival.wait()?.0, targets, columns);
        }
        wait_all(sends)?;
        Ok(())
    }
}

/// The chosen rows, column by column.
pub(crate) fn pack<T: Number>(matrix: MatRef<T>, rows: &[usize]) -> Vec<T> {
    let mut values = Vec::with_capacity(rows.len() * matrix.ncols());
    for j in 0..matrix.ncols() {
        let (column, next) = (column(matrix, j), next_column(matrix, j));
        values.extend(rows.iter().map(|&row| {
            prefetch(next.wrapping_add(row));
            column[row]
        }));
    }
    values
}

fn unpack<T: Number>(values: &[T], rows: &[usize], mut matrix: MatMut<T>) {
    for (j, values) in values.chunks(rows.len().max(1)).enumerate() {
        let next = next_column(matrix.rb(), j);
        let column = column_mut(matrix.rb_mut(), j);
        for (&row, &value) in rows.iter().zip(values) {
            prefetch(next.wrapping_add(row));
            column[row] = value;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn swaps_bring_any_winners_to_the_top_and_displace_only_top_rows() {
        let triples = (0..216).map(|code| vec![10 + code % 6, 10 + code / 6 % 6, 10 + code / 36]);
        for winners in triples.filter(|w| w[0] != w[1] && w[0] != w[2] && w[1] != w[2]) {
            let moves = net_moves(10, &swaps_for(10, winners.clone()));
            assert_eq!(moves.values().take(3).copied().collect::<Vec<_>>(), winners);
            assert!(moves.values().skip(3).all(|source| (10..13).contains(source)));
        }
    }
}
