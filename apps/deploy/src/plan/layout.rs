//! Laying a Cartesian grid on slots by recursive bisection.
//!
//! The slots are halved at the highest level that divides them: sites, then clusters, then nodes. The cells
//! are cut in the same proportion across whichever dimension severs the least traffic. So the heaviest
//! dimension is cut last, on the fastest links.

use tierlink_topology::{Figures, Topology};

use super::groups::TYPICAL_BYTES;
use crate::Grid;
use crate::constraint::Aspect;

/// Each cell's node. In `slots`, those of a site, cluster and node must be consecutive.
pub(super) fn lay_out(grid: &Grid, slots: &[usize], topology: &Topology) -> Vec<usize> {
    let dims = grid.dims();
    let strides = (0..dims.len()).map(|dim| dims[dim + 1..].iter().product()).collect();
    let mut layout = Layout { grid, topology, strides, steps: steps(grid), beyond: vec![false; slots.len()] };
    let mut cells: Vec<usize> = (0..slots.len()).collect();
    layout.bisect(&mut cells, slots);
    let mut nodes = vec![0; slots.len()];
    cells.into_iter().zip(slots).for_each(|(cell, &node)| nodes[cell] = node);
    nodes
}

/// The offsets from a cell to its neighbours.
fn steps(grid: &Grid) -> Vec<Vec<isize>> {
    let dims = grid.dims().len() as u32;
    let all = (0..3_isize.pow(dims))
        .map(|code| (0..dims).map(|dim| code / 3_isize.pow(dim) % 3 - 1).collect::<Vec<_>>());
    let most = if grid.has_diagonals() { usize::MAX } else { 1 };
    all.filter(|step| (1..=most).contains(&step.iter().filter(|&&offset| offset != 0).count())).collect()
}

struct Layout<'a> {
    grid: &'a Grid,
    topology: &'a Topology,
    strides: Vec<usize>,
    steps: Vec<Vec<isize>>,
    /// Marks the cells on the far side of the cut being weighed.
    beyond: Vec<bool>,
}

impl Layout<'_> {
    /// Orders `cells` to match `slots`.
    fn bisect(&mut self, cells: &mut [usize], slots: &[usize]) {
        let Some(middle) = self.topology.slowest_boundary(slots) else { return };
        let path = self.topology.between_nodes(slots[middle - 1], slots[middle]);
        let costs: Vec<_> = self.steps.iter().map(|step| self.cost_of(step, path)).collect();
        let cuts = (0..self.strides.len()).map(|dim| {
            self.sort_along(dim, cells);
            (self.severed(cells.split_at(middle), &costs), dim)
        });
        let best = cuts.reduce(|best, cut| if cut < best { cut } else { best }).map_or(0, |(_, dim)| dim);
        self.sort_along(best, cells);
        let (near, far) = cells.split_at_mut(middle);
        self.bisect(near, &slots[..middle]);
        self.bisect(far, &slots[middle..]);
    }

    fn sort_along(&self, dim: usize, cells: &mut [usize]) {
        cells.sort_unstable_by_key(|&cell| (self.coordinate(cell, dim), cell));
    }

    fn coordinate(&self, cell: usize, dim: usize) -> usize {
        cell / self.strides[dim] % self.grid.dims()[dim]
    }

    /// The traffic across a cut, by priority from the highest, so that the results compare as priorities do.
    fn severed(&mut self, (near, far): (&[usize], &[usize]), costs: &[(usize, f64)]) -> Vec<f64> {
        far.iter().for_each(|&cell| self.beyond[cell] = true);
        let mut severed = vec![0.0; self.strides.len()];
        for &cell in near {
            for (step, &(rank, seconds)) in self.steps.iter().zip(costs) {
                if self.neighbour(cell, step).is_some_and(|neighbour| self.beyond[neighbour]) {
                    severed[rank] += seconds;
                }
            }
        }
        far.iter().for_each(|&cell| self.beyond[cell] = false);
        severed
    }

    fn neighbour(&self, cell: usize, step: &[isize]) -> Option<usize> {
        let parts = step.iter().enumerate().map(|(dim, &offset)| {
            let moved = self
                .coordinate(cell, dim)
                .checked_add_signed(offset)
                .filter(|&moved| moved < self.grid.dims()[dim]);
            Some(moved? * self.strides[dim])
        });
        parts.sum()
    }

    /// How many dimensions have a higher priority than this step, and its time on `path`. A diagonal counts
    /// as the lightest of the dimensions that it crosses.
    fn cost_of(&self, step: &[isize], path: Figures) -> (usize, f64) {
        let [priority, bandwidth, latency] =
            [Aspect::Priority, Aspect::Bandwidth, Aspect::Latency].map(|aspect| self.grid.weights(aspect));
        let unweighted = if bandwidth.is_none() && latency.is_none() { 1.0 } else { 0.0 };
        let lightest = |weights: &[f64]| {
            (0..step.len()).filter(|&dim| step[dim] != 0).map(|dim| weights[dim]).fold(f64::MAX, f64::min)
        };
        let rank = priority.map_or(0, |all| all.iter().filter(|&&other| other > lightest(all)).count());
        let transfer = bandwidth.map_or(unweighted, lightest) * TYPICAL_BYTES / path.bandwidth;
        (rank, transfer + latency.map_or(0.0, lightest) * path.latency.as_secs_f64())
    }
}
