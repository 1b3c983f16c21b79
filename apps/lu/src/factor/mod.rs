//! The factorization as explicit state: the matrix, the swaps so far, and the number of finished panels.
//!
//! As in LINPACK, a panel's swaps are not applied to the columns on its left. Those are final once
//! written, and a solve interleaves the swaps with the panels.

mod audience;
mod ballot;
mod eliminate;
mod panel;
pub(crate) mod pipeline;
pub(crate) mod swaps;
mod tournament;
mod update;

use std::fmt;
use std::str::FromStr;
use std::sync::OnceLock;

use serde::{Deserialize, Serialize};
use tierlink::{Max, Min};
use tierlink_matrix::Dense;

use self::audience::Audiences;
use self::ballot::Ballot;
pub(crate) use self::eliminate::eliminate_locally;
pub(crate) use self::pipeline::PANEL_BUFFERS;
pub(crate) use self::update::EXCHANGED_COLS;
use crate::grid::Grid;
use crate::pace::PaceMeter;
use crate::scaling::{Scaled, Scaling};
use crate::{Error, Factors, Result, Scalar};

/// How the ranks of a grid column choose pivots. With one grid row, both are partial pivoting.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Pivoting {
    /// The largest entry of each column: a round of messages for every column.
    Partial,
    /// The winners of a tournament among each rank's best rows: a few rounds for every panel.
    Tournament,
}

impl fmt::Display for Pivoting {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Partial => "partial",
            Self::Tournament => "tournament",
        })
    }
}

impl FromStr for Pivoting {
    type Err = Error;

    fn from_str(word: &str) -> Result<Self> {
        let named =
            [Self::Partial, Self::Tournament].into_iter().find(|pivoting| pivoting.to_string() == word);
        named.ok_or_else(|| Error::invalid("expected partial or tournament"))
    }
}

/// How far a [`Factorization`] has come on one rank.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Progress {
    /// The panels that are finished.
    pub panels_done: usize,
    /// The panels in all.
    pub panels: usize,
    /// The columns that are finished.
    pub columns_done: usize,
    /// The columns in all.
    pub columns: usize,
}

impl Progress {
    fn after(grid: &Grid, panels_done: usize) -> Self {
        let columns = grid.size();
        let columns_done = columns.min(panels_done * grid.layout.cols().block_size());
        Self { panels_done, panels: grid.steps(), columns_done, columns }
    }

    /// The part of the arithmetic that is done, from 0 to 1.
    pub fn fraction(self) -> f64 {
        1.0 - (1.0 - self.columns_done as f64 / self.columns as f64).powi(3)
    }

    /// Whether all panels are finished.
    pub fn is_complete(self) -> bool {
        self.panels_done == self.panels
    }
}

/// A matrix on its way to being factored in place.
///
/// Its phases are the regions `lu panel`, `lu broadcast` and `lu update` of a trace, and after each
/// panel it reports [`Progress::fraction`] as the sensor `lu`.
///
/// ```
/// use tierlink_lu::{Factorization, Machines, Options, Plan, System};
///
/// fn interrupted(world: &tierlink::Comm) -> tierlink_lu::Result<bool> {
///     let system = System::random(world, 100, 1)?;
///     let plan = Plan::choose(&Machines::of(world)?, 100, &Options::new())?;
///     let (mut first, mut shard) = (system.load(&plan)?, Vec::new());
///     first.advance(2, |_| {})?;
///     first.save(&mut shard).expect("a vector takes all bytes");
///
///     let second = Factorization::restore(world, plan.layout().clone(), plan.pivoting(), [&shard[..]])?;
///     Ok(system.solve_with(&second.finish()?)?.passes())
/// }
/// # let passed = tierlink::testing::World::flat(2).run(|world| interrupted(world).map_err(tierlink::Error::other));
/// # assert_eq!(passed, [true; 2]);
/// ```
pub struct Factorization<T = f64> {
    pub(crate) matrix: Dense<T>,
    pub(crate) grid: Grid,
    audiences: Audiences,
    pivoting: Pivoting,
    /// For each finished column, the row that was swapped with its own.
    pub(crate) swaps: Vec<usize>,
    pub(crate) done: usize,
    /// The 1-norm and infinity norm of the matrix as it was given.
    pub(crate) norms: (f64, f64),
    pub(crate) scaling: Scaling,
    meter: PaceMeter,
    threads: usize,
    /// Whether panels are factored during the update. That reorders collectives, so a grid column agrees on it.
    overlaps: bool,
}

impl<T> fmt::Debug for Factorization<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Factorization")
            .field("progress", &Progress::after(&self.grid, self.done))
            .finish_non_exhaustive()
    }
}

impl Factorization {
    /// The name of the sensor by which each rank reports [`Progress::fraction`].
    pub const SENSOR: &str = "lu";
}

impl<T: Scalar> Factorization<T> {
    /// Prepares to factor `matrix`, in panels as wide as its blocks. Its rows and columns are scaled first, so
    /// that their units do not mislead the choice of pivots.
    ///
    /// # Errors
    /// If the matrix or its blocks are not square, or it is empty or has an entry that is not finite.
    pub fn new(matrix: Dense<T>, pivoting: Pivoting) -> Result<Self> {
        Self::resume(T::scale(matrix)?, pivoting, &[])
    }

    /// Lets this rank compute with so many threads, where it otherwise has one. Ranks may differ in that.
    ///
    /// # Errors
    /// If communication fails.
    pub fn with_threads(self, threads: usize) -> Result<Self> {
        let mut fewest = [threads];
        self.grid.down.allreduce(&mut fewest, Min)?;
        Ok(Self { threads, overlaps: fewest[0] > 1, ..self })
    }

    /// Takes over a matrix whose first columns, those with `swaps`, are finished.
    pub(crate) fn resume(scaled: Scaled<T>, pivoting: Pivoting, swaps: &[usize]) -> Result<Self> {
        let Scaled { matrix, norms, scaling } = scaled;
        let (layout, shape) = (matrix.layout(), matrix.shape());
        let block = layout.cols().block_size();
        if layout.rows().block_size() != block {
            return Err(Error::invalid("the layout's blocks must be square"));
        }
        let grid = Grid::new(matrix.comm(), layout)?;
        let (audiences, done) = (Audiences::new(&grid)?, swaps.len().div_ceil(block));
        let mut swaps = swaps.to_vec();
        swaps.resize(shape.rows, 0);
        Ok(Self {
            matrix,
            grid,
            audiences,
            pivoting,
            swaps,
            done,
            norms,
            scaling,
            meter: PaceMeter::default(),
            threads: 1,
            overlaps: false,
        })
    }

    /// How far it has come. Not collective.
    pub fn progress(&self) -> Progress {
        Progress::after(&self.grid, self.done)
    }

    /// From now on, tells `observer` this rank's GFLOP/s after every 0.3 s or more of matrix products. They are timed
    /// by the wall clock, and waiting for other ranks does not count. Not collective.
    pub fn observe_pace(&mut self, observer: impl Fn(f64) + Send + Sync + 'static) {
        self.meter.observer = Some(Box::new(observer));
    }

    /// Eliminates up to `panels` more panels, the same number on all ranks, and calls `observe` after each.
    ///
    /// When it returns no message is in flight, so the state can be [saved](Self::save). Each call starts
    /// the look-ahead afresh, which costs about the time to factor and broadcast one panel.
    ///
    /// # Errors
    /// If communication fails. The state is then of no further use.
    pub fn advance(&mut self, panels: usize, mut observe: impl FnMut(Progress)) -> Result<Progress> {
        let mut left = panels;
        if left == 0 {
            return Ok(self.progress());
        }
        let mut is_last = |_| {
            left -= 1;
            Ok(left == 0)
        };
        self.run(&mut is_last, &mut observe)
    }

    /// Eliminates panels until none is left, or some rank wants to pause. `pause` is asked before each.
    ///
    /// All ranks stop after the same panel, which is at most five after the one for which `pause` was first
    /// true. That delay lets them agree without waiting for each other. Otherwise as [`advance`](Self::advance).
    ///
    /// # Errors
    /// If communication fails. The state is then of no further use.
    pub fn advance_until(&mut self, mut pause: impl FnMut(Progress) -> bool) -> Result<Progress> {
        let mut ballot = Ballot::new(self.matrix.comm(), &self.grid);
        let progress = self.run(&mut |progress| ballot.vote(pause(progress)), &mut |_| {})?;
        ballot.close().map(|()| progress)
    }

    fn run(
        &mut self,
        is_last: &mut dyn FnMut(Progress) -> Result<bool>,
        observe: &mut dyn FnMut(Progress),
    ) -> Result<Progress> {
        let before = self.progress();
        if before.is_complete() {
            return Ok(before);
        }
        T::eliminate(self, is_last, observe)?;
        // So far only each panel's owners have recorded its swaps.
        let after = self.progress();
        self.grid.across.allreduce(&mut self.swaps[before.columns_done..after.columns_done], Max)?;
        Ok(after)
    }

    /// Eliminates whatever is left.
    ///
    /// # Errors
    /// If the matrix is singular, a number overflows, or communication fails.
    pub fn finish(mut self) -> Result<Factors<T>> {
        self.advance(usize::MAX, |_| {})?;
        let mut first = [usize::MAX; 2];
        for (j, col) in self.matrix.global_cols().into_iter().enumerate() {
            let pivot = self.grid.local_row(col).map_or(T::real(1.0), |i| self.matrix.column(j)[i]);
            for (first, is_faulty) in first.iter_mut().zip([pivot == T::zeroed(), !pivot.has_finite_parts()])
            {
                *first = if is_faulty { col.min(*first) } else { *first };
            }
        }
        self.matrix.comm().allreduce(&mut first, Min)?;
        match first {
            [usize::MAX, usize::MAX] => {
                let Self { matrix, grid, swaps, norms, scaling, threads, .. } = self;
                Ok(Factors {
                    matrix,
                    grid,
                    swaps,
                    norms,
                    scaling,
                    threads,
                    condition_and_growth: OnceLock::new(),
                })
            }
            [column, overflow] if column < overflow => Err(Error::Singular { column }),
            _ => Err(Error::Overflow),
        }
    }
}
