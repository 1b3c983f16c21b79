//! The time that a layout will take, found by stepping through factor, broadcast and update.
//!
//! There is a clock for each grid column, for the wire out of each node, cluster and site, and for each
//! pool of cores that has more ranks than it can run at once.

use tierlink::{Figures, Level};
use tierlink_matrix::{Axis, Layout};

use super::{Machines, Workload};
use crate::Pivoting;
use crate::speed::{PANEL_WIDTH, SAMPLE_WIDTH};

// The first four are ratios to the speed of the product. `cargo bench -p tierlink-lu` measures them. With AVX2 and with
// AVX-512 on an AMD EPYC (Zen 5) it gave 6 and 9, 15 and 20, 250 and 590, and 1.25 and 1.2.

/// The width at which an update spends as long on moving the matrix as on arithmetic.
const HALF_SPEED_WIDTH: f64 = 8.0;
/// Packing a panel for a product takes as long as updating this many columns with it.
const PACKING_COLS: f64 = 16.0;
/// Swapping an entry of a pivot row, which is rarely cached, and transposing it for the triangular solve take as long as
/// this many operations.
const TOP_ENTRY_OPERATIONS: f64 = 300.0;
/// How much slower than the update's the products within a panel are, since they have few columns to pack for. It is
/// above the measured ratio, to pay for copying the panel into its message and back.
const THIN_PRODUCT_SLOWDOWN: f64 = 1.5;
/// Bytes a second at which a solve reads the factors, and rows are packed for an exchange. One core of a server reads
/// main memory at 10 to 40 GB/s, and at the lower rate when all cores do.
const MEMORY_SPEED: f64 = 1e10;
/// Seconds until a rank that has to share a core gets to answer a message. It lies between a switch of threads, which
/// takes microseconds if the other rank is waiting too, and Linux's shortest time slice of 0.75 ms.
const CROWDED_LATENCY: f64 = 200e-6;

/// The seconds from the start until each remaining panel is finished, and until the system is solved.
pub(super) struct Prediction {
    pub panels: Vec<f64>,
    pub total: f64,
}

/// A grid column, which works in lockstep.
struct Column {
    /// Seconds for one operation on every row of the matrix, divided by the rows: in a product, and in a panel.
    product_pace: f64,
    panel_pace: f64,
    /// Seconds for one operation in a product that each rank does for itself.
    solo_pace: f64,
    threads: f64,
    /// Seconds for a collective among its ranks, and for each entry that they exchange.
    round: f64,
    per_entry: f64,
    /// The crowded pools that it uses, and its ranks in each.
    pools: Vec<(usize, f64)>,
    /// The matrix columns that it has yet to eliminate.
    cols_left: f64,
    /// When it began its latest step, how long that takes with cores of its own, and when it will be done.
    start: f64,
    work: f64,
    free: f64,
}

impl Column {
    fn new(machines: &Machines, layout: &Layout, col: usize, workload: Workload, finished: usize) -> Self {
        let (grid, rows, cols) = (layout.grid(), layout.rows(), layout.cols());
        let ranks = || (0..grid.rows).map(|row| layout.rank_at(row, col));
        let mut pools: Vec<(usize, f64)> = Vec::new();
        for pool in ranks().filter_map(|rank| machines.crowded_pool(rank)) {
            match pools.iter_mut().find(|(known, _)| *known == pool) {
                Some((_, count)) => *count += 1.0,
                None => pools.push((pool, 1.0)),
            }
        }
        let (link, shared) = column_link(machines, layout, col);
        let latency = link.latency.as_secs_f64() + if pools.is_empty() { 0.0 } else { CROWDED_LATENCY };
        let (round, per_byte) = match (grid.rows, shared.is_none_or(|level| level == Level::Site)) {
            (1, _) => (0.0, 0.0),
            // All grid columns then share the wires between clusters or sites.
            (_, true) => (latency, grid.cols as f64 / link.bandwidth),
            // A collective is a tree. A row is copied to be sent, on arrival, and into its place.
            (ranks, false) => {
                (latency * f64::from(ranks.ilog2() + 1), 1.0 / link.bandwidth + 3.0 / MEMORY_SPEED)
            }
        };
        let slowest = |pace: &dyn Fn(usize, usize) -> f64| {
            1e-9 * workload.entries.cost
                * ranks().enumerate().map(|(row, rank)| pace(row, rank)).fold(0.0, f64::max)
        };
        Self {
            product_pace: slowest(&|row, rank| share(rows, row) / machines.speed(rank).product()),
            panel_pace: slowest(&|row, rank| share(rows, row) / machines.speed(rank).panel()),
            solo_pace: slowest(&|_, rank| 1.0 / machines.speed(rank).product()),
            threads: workload.threads as f64,
            round,
            per_entry: per_byte * workload.entries.bytes as f64,
            pools,
            cols_left: (cols.local_len(col) - cols.count_below(col, finished)) as f64,
            start: 0.0,
            work: 0.0,
            free: 0.0,
        }
    }

    fn factor(&self, pivoting: Pivoting, rows: f64, width: f64) -> f64 {
        // A panel takes `rows * width²` operations. Those beyond the measured panel's are in products.
        let narrow = width.min(PANEL_WIDTH as f64);
        let wide = (width - narrow) * THIN_PRODUCT_SLOWDOWN;
        let arithmetic = rows * width * (narrow * self.panel_pace + wide * self.product_pace);
        // Two square blocks travel: the diagonal one and the pivot rows, or the nominees and the winners.
        let exchange = 2.0 * width * width * self.per_entry;
        match pivoting {
            // The rows are eliminated to nominate some, and again with the winners. The rounds gather the nominees, name
            // the winners, and bring their rows.
            Pivoting::Tournament if self.round > 0.0 => 2.0 * arithmetic + 3.0 * self.round + exchange,
            _ => arithmetic + width * self.round + exchange,
        }
    }

    fn update(&self, rows: f64, width: f64, cols: f64) -> f64 {
        // The measured speed includes these overheads, at the width of its sample.
        let depth = (width + HALF_SPEED_WIDTH) / (1.0 + HALF_SPEED_WIDTH / SAMPLE_WIDTH as f64);
        let product = 2.0 * rows * depth * self.product_pace * (cols + PACKING_COLS);
        // A triangular solve takes `width²` operations for each column.
        let top_rows = cols * width * (width + TOP_ENTRY_OPERATIONS) * self.solo_pace;
        self.round + (product + top_rows) / self.threads + cols * width * self.per_entry
    }
}

/// The way of a panel from one grid column to another.
#[derive(Clone, Copy)]
struct Route {
    latency: f64,
    bandwidth: f64,
    /// The wire on which it leaves its node, cluster or site, and the part of the panel that passes there.
    wire: Option<usize>,
    part: f64,
    /// The seconds of a core that each byte costs at each end.
    handling: f64,
}

impl Route {
    /// The slower of the links along the first and last grid rows.
    fn new(machines: &Machines, layout: &Layout, from: usize, to: usize, largest_share: f64) -> Self {
        let last_row = layout.grid().rows - 1;
        let along = |row| {
            let (a, b) = (layout.rank_at(row, from), layout.rank_at(row, to));
            let link = machines.link(a, b);
            let level = machines.shared_level(a, b);
            let is_on_one_node = machines
                .shared_level(layout.rank_at(0, from), layout.rank_at(last_row, from))
                == Some(Level::Node);
            let is_whole =
                level.is_none_or(|level| level == Level::Site || level == Level::Cluster && is_on_one_node);
            Self {
                latency: link.latency.as_secs_f64(),
                bandwidth: link.bandwidth,
                wire: machines.wire(a, b),
                part: if is_whole { 1.0 } else { largest_share },
                handling: machines.handling(a, b),
            }
        };
        let last = (last_row > 0).then(|| along(last_row));
        let first = along(0);
        last.filter(|last| last.bandwidth < first.bandwidth).unwrap_or(first)
    }
}

/// The link between the two ends of a grid column, and the lowest level that they share.
pub(super) fn column_link(machines: &Machines, layout: &Layout, col: usize) -> (Figures, Option<Level>) {
    let (first, last) = (layout.rank_at(0, col), layout.rank_at(layout.grid().rows - 1, col));
    (machines.link(first, last), machines.shared_level(first, last))
}

fn share(axis: &Axis, owner: usize) -> f64 {
    axis.local_len(owner) as f64 / axis.size() as f64
}

/// The clocks of a factorization in progress.
struct Clocks<'a> {
    machines: &'a Machines<'a>,
    layout: &'a Layout,
    pivoting: Pivoting,
    entry_bytes: f64,
    columns: Vec<Column>,
    /// From each grid column that has sent a panel, to every other.
    routes: Vec<Vec<Route>>,
    wires: Vec<f64>,
    pools: Vec<f64>,
    /// When the coming panel will have been factored.
    ready: f64,
    largest_share: f64,
}

impl Clocks<'_> {
    fn routes_from(&mut self, owner: usize) {
        if self.routes[owner].is_empty() {
            let route = |col| Route::new(self.machines, self.layout, owner, col, self.largest_share);
            self.routes[owner] = (0..self.columns.len()).map(route).collect();
        }
    }

    /// Broadcasts panel `number` and updates with it. On the way, the next is factored.
    fn step(&mut self, number: usize) {
        let (cols, grid) = (self.layout.cols(), self.layout.grid());
        let (panel, next) = (cols.block(number), cols.block(number + 1));
        let (width, next_width) = (panel.global.len() as f64, next.global.len() as f64);
        // The busiest grid row has more than its share of the last rows, by up to a block.
        let rows = (cols.size() - panel.global.end) as f64 + width * (grid.rows - 1) as f64 / 2.0;
        let bytes = self.entry_bytes * width * (cols.size() - panel.global.start) as f64;
        self.columns[panel.owner].cols_left -= width;
        self.routes_from(panel.owner);

        let (sent, mut crossed, mut urgent) = (self.ready, Vec::new(), 0.0);
        for (col, (column, route)) in self.columns.iter_mut().zip(&self.routes[panel.owner]).enumerate() {
            if column.cols_left <= 0.0 {
                column.work = 0.0;
                continue;
            }
            let transfer = bytes * route.part / route.bandwidth;
            let arrival = match route.wire {
                _ if col == panel.owner => sent,
                None => sent + route.latency + transfer,
                Some(wire) => {
                    // A broadcast takes each wire once.
                    if !crossed.contains(&wire) {
                        crossed.push(wire);
                        self.wires[wire] = sent.max(self.wires[wire]) + transfer;
                    }
                    self.wires[wire] + route.latency
                }
            };
            // Whoever receives a panel also sends one, its own or this one onward.
            let handling = if col == panel.owner { 0.0 } else { 2.0 * route.handling };
            column.start = column.free.max(arrival);
            column.work =
                column.update(rows, width, column.cols_left) + handling * bytes * self.largest_share;
            if col == next.owner {
                let factor = column.factor(self.pivoting, rows, next_width);
                urgent = column.update(rows, width, next_width) + factor;
                // One thread factors, while any others go on with the update.
                column.work = (column.work + factor / column.threads).max(urgent);
            }
            column.free = column.start + column.work;
        }
        self.share_cores();
        let owner = &self.columns[next.owner];
        if owner.work > 0.0 {
            self.ready = owner.start + (owner.free - owner.start) * (urgent / owner.work).min(1.0);
        }
    }

    /// Delays the columns whose work is more than their pools' cores can do in the time.
    fn share_cores(&mut self) {
        if self.pools.is_empty() {
            return;
        }
        // For each pool: the earliest start, the seconds of work, and the ranks at work.
        let mut demands = vec![(f64::INFINITY, 0.0, 0.0); self.pools.len()];
        for column in self.columns.iter().filter(|column| column.work > 0.0) {
            for &(pool, ranks) in &column.pools {
                let (start, work, busy) = demands[pool];
                demands[pool] = (start.min(column.start), work + ranks * column.work, busy + ranks);
            }
        }
        for (pool, &(start, work, _)) in demands.iter().enumerate().filter(|(_, demand)| demand.1 > 0.0) {
            self.pools[pool] = self.pools[pool].max(start) + work / self.machines.pool_cores(pool);
        }
        for column in self.columns.iter_mut().filter(|column| column.work > 0.0) {
            for &(pool, _) in &column.pools {
                let all_at_once =
                    column.start + column.work * demands[pool].2 / self.machines.pool_cores(pool);
                column.free = column.free.max(all_at_once.min(self.pools[pool]));
            }
        }
    }

    fn latest(&self) -> f64 {
        self.columns.iter().map(|column| column.free).chain(self.pools.iter().copied()).fold(0.0, f64::max)
    }

    /// The vectors visit each panel's owner on their way forward, and again on their way back.
    fn solve(&mut self) -> f64 {
        let (cols, mut seconds) = (self.layout.cols(), 0.0);
        let column_bytes = self.entry_bytes * cols.size() as f64;
        for number in 0..cols.block_count() {
            let (panel, next) = (cols.block(number), cols.block(number + 1));
            // The rounds are for the swaps, and for the solved block on each way.
            seconds += 3.0 * self.columns[panel.owner].round
                + panel.global.len() as f64 * column_bytes * self.largest_share / MEMORY_SPEED;
            if !next.global.is_empty() && next.owner != panel.owner {
                self.routes_from(panel.owner);
                let route = self.routes[panel.owner][next.owner];
                seconds += 2.0 * (route.latency + column_bytes / route.bandwidth);
            }
        }
        seconds
    }
}

/// Steps through all panels from the one that starts at column `finished`.
pub(super) fn predict(
    machines: &Machines,
    layout: &Layout,
    pivoting: Pivoting,
    workload: Workload,
    finished: usize,
) -> Prediction {
    let (grid, cols) = (layout.grid(), layout.cols());
    let steps = finished.div_ceil(cols.block_size())..cols.block_count();
    let columns: Vec<Column> =
        (0..grid.cols).map(|col| Column::new(machines, layout, col, workload, finished)).collect();
    let first = cols.block(steps.start);
    let mut clocks = Clocks {
        machines,
        layout,
        pivoting,
        entry_bytes: workload.entries.bytes as f64,
        ready: columns[first.owner].factor(
            pivoting,
            (cols.size() - finished) as f64,
            first.global.len() as f64,
        ),
        columns,
        routes: vec![Vec::new(); grid.cols],
        wires: vec![0.0; machines.wires()],
        pools: vec![0.0; machines.crowded_pools()],
        largest_share: (0..grid.rows).map(|row| share(layout.rows(), row)).fold(0.0, f64::max),
    };
    let step = |number| {
        clocks.step(number);
        clocks.latest().max(clocks.ready)
    };
    let panels: Vec<f64> = steps.map(step).collect();
    Prediction { total: panels.last().unwrap_or(&0.0) + clocks.solve(), panels }
}
