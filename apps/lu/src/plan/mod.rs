//! Choosing the grid, the block size, the owner of each block, and how to pivot.
//!
//! The model is stepped through for every grid, six block sizes and each way to deal the blocks. Ranks are
//! sorted by site, cluster and node first, so their order in the job does not matter. Tournament pivoting
//! takes about four rounds of messages for a panel, where partial pivoting takes one for each column. Its
//! bound on the growth of entries is weaker, which refinement and its checks cover.

mod deal;
mod entries;
mod machines;
mod model;
mod transport;

use std::time::Duration;

use serde::{Deserialize, Serialize};
use tierlink_matrix::{Layout, Shape};

pub(crate) use self::entries::Entries;
use self::entries::Workload;
pub use self::machines::Machines;
use crate::factor::{EXCHANGED_COLS, PANEL_BUFFERS};
use crate::kernel::packed_bytes;
use crate::{Error, Pivoting, Progress, Result, Scalar};

const BLOCK_SIZES: [usize; 6] = [32, 64, 96, 128, 192, 256];
/// Past this many panels, narrower ones gain nothing and make planning slow.
const MANY_PANELS: usize = 1024;
/// The latency from which a round of messages for each column costs more than a tournament's extra work.
const SLOW_LATENCY: Duration = Duration::from_micros(100);
/// A rank's workspace should stay under a fifth of its part of the matrix, plus this.
const WORKSPACE_ALLOWANCE: u64 = 64 << 20;
/// More than any machine has cores, so a larger number is a mistake.
const MAX_THREADS: usize = 4096;

/// What the user has decided. [`Plan::choose`] decides the rest.
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct Options {
    block: Option<usize>,
    grid: Option<Shape>,
    pivoting: Option<Pivoting>,
    threads: Option<usize>,
    entries: Entries,
    finished_columns: usize,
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

    /// Sets the threads with which each rank computes. The default is one.
    pub fn threads(self, threads: impl Into<Option<usize>>) -> Self {
        Self { threads: threads.into(), ..self }
    }

    /// Plans for entries of `T`. The default is `f64`.
    pub fn scalar<T: Scalar>(self) -> Self {
        self.entries(Entries::of::<T>())
    }

    pub(crate) fn entries(self, entries: Entries) -> Self {
        Self { entries, ..self }
    }

    /// Plans the rest of a factorization that was saved with this block size and these columns done.
    pub fn resuming(self, block: usize, columns_done: usize) -> Self {
        Self { block: Some(block), finished_columns: columns_done, ..self }
    }
}

/// How to factor a matrix of one size on some machines. Nothing here communicates.
///
/// ```
/// use tierlink::Topology;
/// use tierlink_lu::{Machines, Options, Plan, Speed};
///
/// let topology = Topology::from_hosts("slow,fast")?;
/// let ranks = [(0, Speed::from_gflops(10.0)), (1, Speed::from_gflops(30.0))];
/// let plan = Plan::choose(&Machines::new(&topology, ranks)?, 20_000, &Options::new())?;
/// assert!((plan.share(1) - 0.75).abs() < 0.02);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
///
/// It can be serialized, to be sent to ranks of the same version.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Plan {
    #[serde(with = "transport")]
    layout: Layout,
    pivoting: Pivoting,
    workload: Workload,
    seconds: f64,
    /// The seconds until each of the last panels is finished.
    panel_seconds: Vec<f64>,
    shortfall: u64,
}

impl Plan {
    /// The plan that is predicted to be fastest among those that fit the nodes' memory, or else the one that
    /// comes nearest to fitting. The same arguments give the same plan on every rank.
    ///
    /// # Errors
    /// If `size`, the block size or the threads are 0, the grid does not have one place for each rank, or the columns
    /// that are done do not end with a panel.
    pub fn choose(machines: &Machines, size: usize, options: &Options) -> Result<Self> {
        let ranks = machines.len();
        if size == 0 || options.block == Some(0) || size > Shape::MAX_SIDE {
            return Err(Error::invalid(format_args!(
                "the size and the block size must be from 1 to {}",
                Shape::MAX_SIDE
            )));
        }
        let workload = Workload { entries: options.entries, threads: options.threads.unwrap_or(1) };
        if !(1..=MAX_THREADS).contains(&workload.threads) {
            return Err(Error::invalid(format_args!("a rank's threads must be from 1 to {MAX_THREADS}")));
        }
        let finished = options.finished_columns;
        check_finished(finished, size, options.block.unwrap_or(1))?;
        let mut best: Option<((u64, bool, f64), Self)> = None;
        let grids =
            (1..=ranks).filter(|&rows| ranks.is_multiple_of(rows)).map(|rows| Shape::new(rows, ranks / rows));
        for grid in grids.filter(|&grid| options.grid.is_none_or(|chosen| chosen == grid)) {
            for block in options.block.map_or_else(|| block_sizes(size, grid), |block| vec![block.min(size)])
            {
                for layout in deal::layouts(machines, size, block, grid, workload)? {
                    let pivoting = options.pivoting.unwrap_or_else(|| pivoting_for(machines, &layout));
                    let plan = Self::assess(machines, layout, pivoting, workload, finished);
                    let cost = (plan.shortfall, !plan.is_frugal(), plan.seconds);
                    if best.as_ref().is_none_or(|(least, _)| cost < *least) {
                        best = Some((cost, plan));
                    }
                }
            }
        }
        best.map(|(_, plan)| plan)
            .ok_or_else(|| wrong_rank_count(options.grid.unwrap_or(Shape::new(1, ranks)), ranks))
    }

    /// The same layout and pivoting, predicted anew for these machines and from `columns_done` on.
    ///
    /// # Errors
    /// If the rank count is another, or no panel ends there.
    #[doc(hidden)]
    pub fn reassess(&self, machines: &Machines, columns_done: usize) -> Result<Self> {
        let (grid, ranks) = (self.layout.grid(), machines.len());
        if grid.area() != ranks as u64 {
            return Err(wrong_rank_count(grid, ranks));
        }
        check_finished(columns_done, self.layout.cols().size(), self.block_size())?;
        Ok(Self::assess(machines, self.layout.clone(), self.pivoting, self.workload, columns_done))
    }

    fn assess(
        machines: &Machines,
        layout: Layout,
        pivoting: Pivoting,
        workload: Workload,
        finished: usize,
    ) -> Self {
        let model::Prediction { panels, total } =
            model::predict(machines, &layout, pivoting, workload, finished);
        let plan = Self { layout, pivoting, workload, seconds: total, panel_seconds: panels, shortfall: 0 };
        Self { shortfall: machines.shortfall(|rank| plan.bytes(rank)), ..plan }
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

    /// The threads with which each rank computes, for [`Factorization::with_threads`](crate::Factorization::with_threads).
    pub fn threads(&self) -> usize {
        self.workload.threads
    }

    /// The model's time to factor and solve, which is only as good as the speeds and links it was given.
    pub fn predicted_seconds(&self) -> f64 {
        self.seconds
    }

    /// The progress after each panel that is left, with the model's seconds from the start until all ranks
    /// have come that far.
    pub fn timeline(&self) -> impl Iterator<Item = (Progress, f64)> {
        let (columns, panels) = (self.layout.cols().size(), self.layout.cols().block_count());
        let first = (panels + 1).saturating_sub(self.panel_seconds.len());
        (first..).zip(&self.panel_seconds).map(move |(panels_done, &seconds)| {
            let columns_done = columns.min(panels_done * self.block_size());
            (Progress { panels_done, panels, columns_done, columns }, seconds)
        })
    }

    /// The bytes that the nodes lack for this plan, all together: 0 if it fits.
    pub fn shortfall(&self) -> u64 {
        self.shortfall
    }

    /// The part of the matrix that `rank` holds, from 0 to 1.
    ///
    /// # Panics
    /// If the plan has no such rank.
    pub fn share(&self, rank: usize) -> f64 {
        self.layout.local_shape(rank).area() as f64 / self.layout.shape().area() as f64
    }

    /// The most memory that `rank` needs, for its part of the matrix and its workspace.
    ///
    /// # Panics
    /// If the plan has no such rank.
    pub fn bytes(&self, rank: usize) -> u64 {
        self.bytes_for(rank, self.workload.entries)
    }

    pub(crate) fn bytes_for(&self, rank: usize, entries: Entries) -> u64 {
        self.matrix_bytes(rank, entries).saturating_add(self.workspace_bytes(rank, entries))
    }

    fn matrix_bytes(&self, rank: usize, entries: Entries) -> u64 {
        self.layout.local_shape(rank).area().saturating_mul(entries.stored_bytes as u64)
    }

    fn workspace_bytes(&self, rank: usize, entries: Entries) -> u64 {
        let workload = Workload { entries, ..self.workload };
        panel_bytes(self.layout.local_shape(rank), self.block_size(), self.layout.grid(), workload)
    }

    fn is_frugal(&self) -> bool {
        let entries = self.workload.entries;
        (0..self.layout.grid().area() as usize).all(|rank| {
            self.workspace_bytes(rank, entries) <= self.matrix_bytes(rank, entries) / 5 + WORKSPACE_ALLOWANCE
        })
    }
}

fn wrong_rank_count(grid: Shape, ranks: usize) -> Error {
    Error::invalid(format_args!("a {grid} grid needs {} ranks, but there are {ranks}", grid.area()))
}

fn check_finished(columns: usize, size: usize, block: usize) -> Result<()> {
    if columns == size || columns < size && columns.is_multiple_of(block) {
        return Ok(());
    }
    Err(Error::invalid(format_args!("no panel ends after {columns} of {size} columns")))
}

/// The workspace of a rank with a `local` part of this shape: panels, packed copies, and rows on their way.
fn panel_bytes(local: Shape, block: usize, grid: Shape, Workload { entries, threads }: Workload) -> u64 {
    let Shape { rows, cols } = local;
    // A tournament copies the panel. Exchanged rows are held as they are sent, as they arrive, and in order.
    let at_once = if grid.rows > 1 { cols.min(EXCHANGED_COLS) } else { cols };
    let (copies, exchanged) = if grid.rows > 1 { (1, 3 * at_once) } else { (0, 0) };
    let values = Shape::new((PANEL_BUFFERS + copies) * (rows + block) + exchanged, block).area();
    // The panel has packed copies of its own, as another thread would.
    let packed = packed_bytes(at_once, block, entries.bytes, threads + 1);
    values.saturating_mul(entries.bytes as u64).saturating_add(packed)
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
        let (link, shared) = model::column_link(machines, layout, col);
        shared.is_none() || link.latency >= SLOW_LATENCY
    };
    if (0..layout.grid().cols).any(is_slow) { Pivoting::Tournament } else { Pivoting::Partial }
}
