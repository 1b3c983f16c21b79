//! Tournament pivoting (Grigori, Demmel and Xiang): all of a panel's pivots are chosen in one reduction.
//!
//! Each rank nominates the rows that partial pivoting picks among its own. Nominees meet in a binomial
//! tree within each site, and the sites' winners meet at the diagonal block's owner.

use faer::{Mat, MatRef};
use tierlink::Level;

use super::eliminate::eliminate_locally;
use super::swaps::swaps_for;
use crate::Result;
use crate::grid::{Grid, Step};
use crate::kernel::Kernels;
use crate::number::Number;

const NOMINEES: u32 = 2;

/// The swaps for `step`, whose columns on this rank are `panel`. Collective over the grid column.
pub(super) fn choose_swaps<T: Number>(
    kernels: &mut Kernels<T>,
    grid: &Grid,
    step: &Step,
    panel: MatRef<T>,
) -> Result<Vec<usize>> {
    let (comm, root, width) = (&grid.down, step.rows.owner, step.width());
    let sites: Vec<usize> = (0..comm.size()).map(|rank| comm.location(rank).index(Level::Site)).collect();
    let (rounds, parent) = bracket(&sites, root, comm.rank());

    let mut nominees =
        play(kernels, panel.get(step.level.., ..), |i| T::carrying(grid.global_row(step.level + i)))?;
    for opponents in rounds {
        for opponent in opponents {
            nominees.extend(comm.recv::<T>(opponent, NOMINEES)?.0);
        }
        let rows = MatRef::from_row_major_slice(&nominees, nominees.len() / (width + 1), width + 1);
        nominees = play(kernels, rows.get(.., 1..), |i| rows[(i, 0)])?;
    }
    let mut winners: Vec<usize> = nominees.iter().step_by(width + 1).map(|row| row.carried()).collect();
    if let Some(parent) = parent {
        comm.send(parent, NOMINEES, &nominees)?;
        winners.resize(width, 0);
    }
    comm.broadcast(root, &mut winners)?;
    Ok(swaps_for(step.rows.global.start, winners))
}

/// The rows that partial pivoting picks, in that order, each as its `name` followed by its values.
fn play<T: Number>(kernels: &mut Kernels<T>, rows: MatRef<T>, name: impl Fn(usize) -> T) -> Result<Vec<T>> {
    let mut order: Vec<usize> = (0..rows.nrows()).collect();
    if rows.nrows() >= rows.ncols() {
        let mut work: Mat<T> = rows.to_owned();
        eliminate_locally(kernels, work.as_mut())?
            .into_iter()
            .enumerate()
            .for_each(|(i, pivot)| order.swap(i, pivot));
    }
    let named = |i: usize| [name(i)].into_iter().chain(rows.row(i).iter().copied());
    Ok(order.into_iter().take(rows.ncols()).flat_map(named).collect())
}

/// Whose nominees `rank` takes on in each round, and where its own winners then go.
fn bracket(sites: &[usize], root: usize, rank: usize) -> (Vec<Vec<usize>>, Option<usize>) {
    // Counting from the root makes it the first of its site.
    let ranks = || (root..sites.len()).chain(0..root);
    let team: Vec<usize> = ranks().filter(|&other| sites[other] == sites[rank]).collect();
    let seat = team.iter().take_while(|&&other| other != rank).count();
    let distances = (0..seat.trailing_zeros()).map(|bit| 1 << bit);
    let mut rounds: Vec<_> =
        distances.map_while(|distance| Some(vec![*team.get(seat + distance)?])).collect();
    if rank != root {
        return (rounds, Some(if seat == 0 { root } else { team[seat & (seat - 1)] }));
    }
    let mut leaders: Vec<usize> = ranks().filter(|&other| sites[other] != sites[root]).collect();
    leaders.sort_by_key(|&leader| sites[leader]);
    leaders.dedup_by_key(|leader| sites[*leader]);
    rounds.extend((!leaders.is_empty()).then_some(leaders));
    (rounds, None)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_rank_is_expected_once_and_each_site_sends_once() {
        let sites = [2, 0, 0, 1, 0, 2, 0, 0, 0];
        for root in 0..sites.len() {
            let brackets: Vec<_> = (0..sites.len()).map(|rank| bracket(&sites, root, rank)).collect();
            let mut crossings = 0;
            for (rank, (_, parent)) in brackets.iter().enumerate() {
                let hosts = (0..sites.len()).filter(|&host| brackets[host].0.concat().contains(&rank));
                assert!(hosts.eq(*parent));
                assert_eq!(parent.is_none(), rank == root);
                crossings += usize::from(parent.is_some_and(|parent| sites[parent] != sites[rank]));
            }
            assert_eq!(crossings, 2);
        }
    }
}
