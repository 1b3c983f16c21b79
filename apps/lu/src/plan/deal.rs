//! The layouts worth trying for one grid and block size.

use tierlink_matrix::{Axis, Layout, Shape};

use super::{Machines, Workload, panel_bytes};
use crate::Result;

/// Layouts in which neighbours share a grid column or a grid row, and shares follow speed as far as
/// memory allows, or are equal.
pub(super) fn layouts(
    machines: &Machines,
    size: usize,
    block: usize,
    grid: Shape,
    workload: Workload,
) -> Result<Vec<Layout>> {
    let by_row = machines.neighbours_in_order();
    let by_column: Vec<usize> =
        (0..by_row.len()).map(|at| by_row[at % grid.cols * grid.rows + at / grid.cols]).collect();
    let blocks = size.div_ceil(block);
    let throughput: Vec<f64> = (0..machines.len()).map(|rank| machines.throughput(rank)).collect();
    let memory = machines.memory_per_rank();
    let mut layouts = Vec::new();
    for ranks in [by_column, by_row] {
        let flops = |row: usize, col: usize| throughput[ranks[row * grid.cols + col]];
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
            let row_owners = interleaved(&row_weights, &vec![blocks; grid.rows], blocks);
            let rows = Axis::new(size, block, grid.rows, row_owners)?;
            let room = |row: usize, col: usize| {
                let (bytes, local_rows) = (memory[ranks[row * grid.cols + col]], rows.local_len(row).max(1));
                let column_bytes = workload.entries.stored_bytes as f64 * local_rows as f64;
                let most = Shape::new(local_rows, size.min((bytes / column_bytes) as usize));
                let spare = bytes - panel_bytes(most, block, grid, workload) as f64;
                (spare / (column_bytes * block as f64)) as usize
            };
            let limits: Vec<usize> = (0..grid.cols)
                .map(|col| (0..grid.rows).map(|row| room(row, col)).fold(blocks, usize::min))
                .collect();
            let owners = interleaved(&col_weights, &limits, blocks);
            for pattern in [owners.clone(), site_by_site(owners, &sites)] {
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

/// The owner of each of `blocks` blocks, such that every trailing part is shared by `weights`, and no owner
/// passes its limit while another is within its own.
fn interleaved(weights: &[f64], limits: &[usize], blocks: usize) -> Vec<usize> {
    let even = blocks.div_ceil(weights.len());
    if weights.iter().all(|&weight| weight == weights[0]) && limits.iter().all(|&limit| limit >= even) {
        return (0..blocks).map(|block| block % weights.len()).collect();
    }
    // From the last block back, each goes to the owner that would then still finish first.
    let mut counts = vec![0; weights.len()];
    let mut next = || {
        let cost = |owner: usize| {
            let count: usize = counts[owner] + 1;
            (count.saturating_sub(limits[owner]), count as f64 / weights[owner])
        };
        let owner =
            (1..weights.len()).fold(0, |best, owner| if cost(owner) < cost(best) { owner } else { best });
        counts[owner] += 1;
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
fn site_by_site(mut owners: Vec<usize>, sites: &[usize]) -> Vec<usize> {
    owners.sort_by_key(|&owner| sites[owner]);
    owners
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_trailing_part_is_shared_by_weight() {
        let owners = interleaved(&[1.0, 3.0], &[40; 2], 40);
        for start in 0..40 {
            let slow = owners[start..].iter().filter(|&&owner| owner == 0).count();
            assert!((slow as f64 - (40 - start) as f64 / 4.0).abs() < 1.0);
        }
    }

    #[test]
    fn an_owner_that_is_full_leaves_the_first_blocks_to_the_others() {
        assert_eq!(interleaved(&[1.0, 1.0], &[2, 9], 7), [1, 1, 1, 1, 0, 1, 0]);
    }
}
