//! The layouts worth trying for one grid and block size.

use tierlink_matrix::{Axis, Layout, Shape};

use super::Machines;
use crate::Result;

/// Layouts in which neighbours share a grid column or a grid row, and shares follow speed or are equal.
pub(super) fn layouts(machines: &Machines, size: usize, block: usize, grid: Shape) -> Result<Vec<Layout>> {
    let by_row = machines.neighbours_in_order();
    let by_column: Vec<usize> =
        (0..by_row.len()).map(|at| by_row[at % grid.cols * grid.rows + at / grid.cols]).collect();
    let blocks = size.div_ceil(block);
    let mut layouts = Vec::new();
    for ranks in [by_column, by_row] {
        let flops = |row: usize, col: usize| machines.flops(ranks[row * grid.cols + col]);
        let row_speeds: Vec<f64> =
            (0..grid.rows).map(|row| (0..grid.cols).map(|col| flops(row, col)).sum()).collect();
        // A grid column is as fast as the rank that takes longest over its rows.
        let slowest =
            |col| (0..grid.rows).map(|row| flops(row, col) / row_speeds[row]).fold(f64::MAX, f64::min);
        let col_speeds: Vec<f64> = (0..grid.cols).map(slowest).collect();
        let sites: Vec<usize> = ranks[..grid.cols].iter().map(|&rank| machines.site(rank)).collect();

        // Equal shares may fit the nodes' memory where others do not.
        for (row_weights, col_weights) in
            [(row_speeds, col_speeds), (vec![1.0; grid.rows], vec![1.0; grid.cols])]
        {
            let rows = Axis::new(size, block, grid.rows, interleaved(&row_weights, blocks))?;
            for pattern in [interleaved(&col_weights, blocks), site_by_site(&col_weights, &sites, blocks)] {
                let layout =
                    Layout::new(rows.clone(), Axis::new(size, block, grid.cols, pattern)?, ranks.clone())?;
                if !layouts.contains(&layout) {
                    layouts.push(layout);
                }
            }
        }
    }
    Ok(layouts)
}

/// The owner of each of `blocks` blocks, such that every trailing part is shared by `weights`.
fn interleaved(weights: &[f64], blocks: usize) -> Vec<usize> {
    if weights.iter().all(|&weight| weight == weights[0]) {
        return (0..blocks).map(|block| block % weights.len()).collect();
    }
    // From the last block back, each goes to the owner that would then still finish first.
    let mut counts = vec![0.0; weights.len()];
    let mut next = || {
        let finish = |owner: usize| (counts[owner] + 1.0) / weights[owner];
        let owner = (0..weights.len()).min_by(|&a, &b| finish(a).total_cmp(&finish(b))).unwrap_or(0);
        counts[owner] += 1.0;
        owner
    };
    let mut owners: Vec<usize> = (0..blocks).map(|_| next()).collect();
    owners.reverse();
    owners
}

/// The same shares, but each site's blocks form one run.
///
/// Sites then compute partly one after another. In return panels stream across the WAN without waiting
/// for each other, and the last site's never cross it.
fn site_by_site(weights: &[f64], sites: &[usize], blocks: usize) -> Vec<usize> {
    let mut owners = interleaved(weights, blocks);
    owners.sort_by_key(|&owner| sites[owner]);
    owners
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_trailing_part_is_shared_by_weight() {
        let owners = interleaved(&[1.0, 3.0], 40);
        for start in 0..40 {
            let slow = owners[start..].iter().filter(|&&owner| owner == 0).count();
            assert!((slow as f64 - (40 - start) as f64 / 4.0).abs() < 1.0);
        }
    }
}
