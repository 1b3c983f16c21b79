//! Choosing the grid, the block size, the owner of each block, and how to pivot.

mod deal;
mod machines;
mod model;

use std::time::Duration;

use tierlink_matrix::{Layout, Shape};

pub use self::machines::Machines;
use crate::factor::{EXCHANGED_COLS, PANEL_BUFFERS};
use crate::kernel::WORKSPACE_BYTES;
use crate::{Error, Pivoting, Result};

const BLOCK_SIZES: [usize; 6] = [32, 64, 96, 128, 192, 256];
/// Past this many panels, narrower ones gain nothing and make planning slow.
const MANY_PANELS: usize = 1024;
/// The latency from which a round of messages for each column costs more than a tournament's extra work.
const SLOW_LATENCY: Duration = Duration::from_micros(100);
/// A rank's workspace should stay under a fifth of its part of the matrix, plus this.
const WORKSPACE_ALLOWANCE: u64 = 64 << 20;

/// What the user has decided. [`Plan::choose`] decides the rest.
#[derive(Clone, Debug, Default)]
pub struct Options {
    block: Option<usize>,
    grid: Option<Shape>,
    pivoting: Option<Pivoting>,
}

impl Options {
    /// Nothing decided.
    pub fn new() -> Self {
        Self::default()
    }

    /// Sets the side of a block, which is also the width of a panel.
    pub fn block(self, block: impl Into<Option<usize>>) -> Self {
        Self { block: block.into(), ..self }
    }

    /// Sets the shape of the process grid.
    pub fn grid(self, grid: impl Into<Option<Shape>>) -> Self {
        Self { grid: grid.into(), ..self }
    }

    /// Sets how pivots are chosen.
    pub fn pivoting(self, pivoting: impl Into<Option<Pivoting>>) -> Self {
        Self { pivoting: pivoting.into(), ..self }
    }
}

/// How to factor a matrix of one size on some machines. Nothing here communicates.
#[derive(Clone, Debug)]
pub struct Plan {
    layout: Layout,
    pivoting: Pivoting,
    seconds: f64,
}

impl Plan {
    /// The plan that is predicted to be fastest, among those that fit the nodes' declared memory if any
    /// does. The same arguments give the same plan on every rank.
    ///
    /// # Errors
    /// If `size` or the block size is 0, or the grid does not have one place for each rank.
    pub fn choose(machines: &Machines, size: usize, options: &Options) -> Result<Self> {
        let ranks = machines.len();
        if size == 0 || options.block == Some(0) || size > Shape::MAX_SIDE {
            return Err(Error::invalid(format_args!(
                "the size and the block size must be from 1 to {}",
                Shape::MAX_SIDE
            )));
        }
        let mut best: Option<((bool, bool, f64), Self)> = None;
        let grids =
            (1..=ranks).filter(|&rows| ranks.is_multiple_of(rows)).map(|rows| Shape::new(rows, ranks / rows));
        for grid in grids.filter(|&grid| options.grid.is_none_or(|chosen| chosen == grid)) {
            for block in options.block.map_or_else(|| block_sizes(size, grid), |block| vec![block.min(size)])
            {
                for layout in deal::layouts(machines, size, block, grid)? {
                    let pivoting = options.pivoting.unwrap_or_else(|| pivoting_for(machines, &layout));
                    let plan =
                        Self { seconds: model::predict(machines, &layout, pivoting), layout, pivoting };
                    let cost = (!machines.can_hold(|rank| plan.bytes(rank)), !plan.is_frugal(), plan.seconds);
                    if best.as_ref().is_none_or(|(least, _)| cost < *least) {
                        best = Some((cost, plan));
                    }
                }
            }
        }
        best.map(|(_, plan)| plan).ok_or_else(|| {
            let grid = options.grid.unwrap_or(Shape::new(1, ranks));
            Error::invalid(format_args!("a {grid} grid needs {} ranks, but there are {ranks}", grid.area()))
        })
    }

    /// The owner of each block.
    pub fn layout(&self) -> &Layout {
        &self.layout
    }

    /// The side of a block.
    pub fn block_size(&self) -> usize {
        self.layout.cols().block_size()
    }

    /// How pivots are chosen.
    pub fn pivoting(&self) -> Pivoting {
        self.pivoting
    }

    /// The model's time to factor and solve, which is only as good as the speeds and links it was given.
    pub fn predicted_seconds(&self) -> f64 {
        self.seconds
    }

    /// The part of the matrix that `rank` holds, from 0 to 1.
    pub fn share(&self, rank: usize) -> f64 {
        self.layout.local_shape(rank).area() as f64 / self.layout.shape().area() as f64
    }

    /// The most memory that `rank` needs, for its part of the matrix and its workspace.
    pub fn bytes(&self, rank: usize) -> u64 {
        self.matrix_bytes(rank).saturating_add(self.workspace_bytes(rank))
    }

    fn matrix_bytes(&self, rank: usize) -> u64 {
        self.layout.local_shape(rank).area().saturating_mul(8)
    }

    fn workspace_bytes(&self, rank: usize) -> u64 {
        let (local, block) = (self.layout.local_shape(rank), self.block_size());
        let panels = PANEL_BUFFERS + usize::from(self.pivoting == Pivoting::Tournament);
        // Exchanged rows are held as they are sent, as they arrive, and in order.
        let exchanged = if self.layout.grid().rows > 1 { 3 * local.cols.min(EXCHANGED_COLS) } else { 0 };
        let values = Shape::new(panels * (local.rows + block) + exchanged, block).area();
        let packed = self.matrix_bytes(rank).min(WORKSPACE_BYTES as u64);
        values.saturating_mul(8).saturating_add(packed)
    }

    fn is_frugal(&self) -> bool {
        let mut ranks = 0..self.layout.grid().area() as usize;
        ranks.all(|rank| self.workspace_bytes(rank) <= self.matrix_bytes(rank) / 5 + WORKSPACE_ALLOWANCE)
    }
}

/// The block sizes worth trying. Each leaves every grid row and column a few blocks.
fn block_sizes(size: usize, grid: Shape) -> Vec<usize> {
    let largest = (size / (4 * grid.rows.max(grid.cols))).max(1);
    let mut sizes =
        BLOCK_SIZES.map(|block| block.max(size / MANY_PANELS).min(BLOCK_SIZES[5]).min(largest)).to_vec();
    sizes.dedup();
    sizes
}

fn pivoting_for(machines: &Machines, layout: &Layout) -> Pivoting {
    let is_slow = |col| {
        let (link, spans_sites) = model::column_link(machines, layout, col);
        spans_sites || link.latency >= SLOW_LATENCY
    };
    if (0..layout.grid().cols).any(is_slow) { Pivoting::Tournament } else { Pivoting::Partial }
}
