//! Solving with finished factors.
//!
//! The right-hand sides are dealt to grid rows like the matrix. They visit the grid column of each panel
//! in turn, so the factors never move.

use std::sync::OnceLock;

use bytemuck::cast_slice_mut;
use faer::reborrow::{Reborrow, ReborrowMut};
use faer::{MatMut, MatRef};
use tierlink::Custom;
use tierlink_matrix::{Dense, Scalar as _, sum_all};

use crate::factor::swaps::{net_moves, pack};
use crate::grid::{Grid, Step, view};
use crate::kernel::{self, Kernels, copy};
use crate::number::{Number, converted};
use crate::scaling::{Scaling, normalize, scale, unscale};
use crate::{Error, Result, Scalar};

const VECTORS: u32 = 3;

/// The LU factors of a matrix A, which solve any number of systems with it.
///
/// They are those of A with its rows and columns scaled, which its methods undo.
pub struct Factors<T = f64> {
    pub(crate) matrix: Dense<T>,
    pub(crate) grid: Grid,
    pub(crate) swaps: Vec<usize>,
    pub(crate) norms: (f64, f64),
    pub(crate) scaling: Scaling,
    pub(crate) threads: usize,
    pub(crate) condition_and_growth: OnceLock<(f64, f64)>,
}

impl<T> std::fmt::Debug for Factors<T> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Factors").field("size", &self.grid.size()).finish_non_exhaustive()
    }
}

impl<T: Scalar> Factors<T> {
    /// The order of the matrix. Not collective.
    pub fn size(&self) -> usize {
        self.grid.size()
    }

    /// Replaces each vector `b` in `vectors` by the solution of `A x = b`.
    ///
    /// Its relative error is about `1e-16`, or `1e-7` in single precision, times the condition number of the scaled
    /// matrix. The first call estimates that, which takes four to ten solves. A [`System`](crate::System) removes the
    /// error as well.
    ///
    /// # Errors
    /// If that error may leave no correct digit, the solution overflows, `vectors` is not a whole number of vectors
    /// of finite numbers, or communication fails.
    pub fn solve(&self, vectors: &mut [T]) -> Result<()> {
        self.checked(vectors, Self::solve_unchecked)
    }

    /// As [`solve`](Self::solve), for `Aᵀ x = b`.
    ///
    /// # Errors
    /// As there.
    pub fn solve_transposed(&self, vectors: &mut [T]) -> Result<()> {
        self.checked(vectors, Self::solve_transposed_unchecked)
    }

    /// As [`solve`](Self::solve), for the conjugate transpose: `Aᴴ x = b`.
    ///
    /// # Errors
    /// As there.
    pub fn solve_adjoint(&self, vectors: &mut [T]) -> Result<()> {
        self.checked(vectors, |factors, vectors| {
            let conjugate = |vectors: &mut [T::Double]| vectors.iter_mut().for_each(|x| *x = x.conjugate());
            conjugate(vectors);
            factors.solve_transposed_unchecked(vectors).map(|()| conjugate(vectors))
        })
    }

    fn checked(&self, vectors: &mut [T], solve: fn(&Self, &mut [T::Double]) -> Result<()>) -> Result<()> {
        check_vectors(self.size(), vectors)?;
        self.check_usable()?;
        let mut solutions = converted(vectors);
        solve(self, &mut solutions)?;
        vectors.iter_mut().zip(solutions).for_each(|(value, solution)| *value = solution.convert());
        if vectors.iter().all(|value| value.has_finite_parts()) { Ok(()) } else { Err(Error::Overflow) }
    }

    pub(crate) fn solve_unchecked(&self, vectors: &mut [T::Double]) -> Result<()> {
        let offsets = scale(vectors, &self.scaling.rows);
        self.substitute(vectors).map(|()| unscale(vectors, &self.scaling.cols, &offsets))
    }

    pub(crate) fn solve_transposed_unchecked(&self, vectors: &mut [T::Double]) -> Result<()> {
        let offsets = scale(vectors, &self.scaling.cols);
        self.substitute_transposed(vectors).map(|()| unscale(vectors, &self.scaling.rows, &offsets))
    }

    /// Solves with the scaled matrix.
    pub(crate) fn substitute(&self, vectors: &mut [T::Double]) -> Result<()> {
        self.in_own_precision(vectors, T::substitute)
    }

    /// Solves with the transpose of the scaled matrix.
    pub(crate) fn substitute_transposed(&self, vectors: &mut [T::Double]) -> Result<()> {
        self.in_own_precision(vectors, T::substitute_transposed)
    }

    fn in_own_precision(
        &self,
        vectors: &mut [T::Double],
        solve: fn(&Self, &mut [T]) -> Result<()>,
    ) -> Result<()> {
        if !T::IS_SINGLE {
            return solve(self, cast_slice_mut(vectors));
        }
        // A residual is often too small for single precision, so each vector is shifted to the middle of its range.
        let shifts: Vec<i32> = vectors.chunks_mut(self.size()).map(normalize).collect();
        let mut solutions = converted(vectors);
        solve(self, &mut solutions)?;
        for (at, (value, solution)) in vectors.iter_mut().zip(solutions).enumerate() {
            *value = solution.convert::<T::Double>().shifted(-shifts[at / self.size()]);
        }
        Ok(())
    }
}

impl<T: Number> Factors<T> {
    /// Solves with L, and then with U.
    pub(crate) fn forward_and_back(&self, vectors: &mut [T]) -> Result<()> {
        let mut kernels = Kernels::new(self.threads);
        let mut visit = Visit::begin(self, vectors)?;
        visit.panels(0..self.grid.steps(), |step, panel, mut v| {
            self.swap(step, v.rb_mut(), Direction::Forward)?;
            let y = self.solve_diagonal(step, panel, v.rb_mut(), |lu, b| kernels.solve_lower(lu, b))?;
            kernels.subtract_product(
                v.get_mut(step.below.., ..),
                panel.get(step.below.., ..),
                block(&y, step),
            );
            Ok(())
        })?;
        visit.panels((0..self.grid.steps()).rev(), |step, panel, mut v| {
            let x = self.solve_diagonal(step, panel, v.rb_mut(), kernel::solve_upper)?;
            kernels.subtract_product(
                v.get_mut(..step.level, ..),
                panel.get(..step.level, ..),
                block(&x, step),
            );
            Ok(())
        })?;
        visit.end(vectors)
    }

    /// Solves with the transpose of U, and then with that of L.
    pub(crate) fn forward_and_back_transposed(&self, vectors: &mut [T]) -> Result<()> {
        let rows = self.matrix.local_shape().rows;
        let mut visit = Visit::begin(self, vectors)?;
        visit.panels(0..self.grid.steps(), |step, panel, v| {
            self.solve_diagonal_transposed(step, panel, v, 0..step.level, kernel::solve_upper_transposed)
        })?;
        visit.panels((0..self.grid.steps()).rev(), |step, panel, mut v| {
            self.solve_diagonal_transposed(
                step,
                panel,
                v.rb_mut(),
                step.below..rows,
                kernel::solve_lower_transposed,
            )?;
            self.swap(step, v, Direction::Backward)
        })?;
        visit.end(vectors)
    }

    /// Solves with the diagonal block at its owner, and gives all of the grid column the result.
    fn solve_diagonal(
        &self,
        step: &Step,
        panel: MatRef<T>,
        v: MatMut<T>,
        solve: impl FnOnce(MatRef<T>, MatMut<T>),
    ) -> Result<Vec<T>> {
        let mut solved = vec![T::zeroed(); step.width() * v.ncols()];
        if self.grid.row == step.rows.owner {
            let mut level = v.get_mut(step.rows.local.clone(), ..);
            solve(panel.get(step.rows.local.clone(), ..), level.rb_mut());
            copy(block_mut(&mut solved, step), level.rb());
        }
        self.grid.down.broadcast(step.rows.owner, &mut solved)?;
        Ok(solved)
    }

    /// Takes the terms of the `known` rows to the diagonal block's owner, which solves with that block.
    fn solve_diagonal_transposed(
        &self,
        step: &Step,
        panel: MatRef<T>,
        v: MatMut<T>,
        known: std::ops::Range<usize>,
        solve: fn(MatRef<T>, MatMut<T>),
    ) -> Result<()> {
        let has_diagonal = self.grid.row == step.rows.owner;
        let mut sums = vec![T::zeroed(); step.width() * v.ncols()];
        if has_diagonal {
            copy(block_mut(&mut sums, step), v.rb().get(step.rows.local.clone(), ..));
        }
        let (terms, x) = (panel.get(known.clone(), ..).transpose(), v.rb().get(known, ..));
        Kernels::new(self.threads).subtract_product(block_mut(&mut sums, step), terms, x);
        self.grid.down.reduce(step.rows.owner, &mut sums, Custom::commutative("sum", |a: T, b: T| a + b))?;
        if has_diagonal {
            solve(panel.get(step.rows.local.clone(), ..), block_mut(&mut sums, step));
            copy(v.get_mut(step.rows.local.clone(), ..), block(&sums, step));
        }
        Ok(())
    }

    /// Applies or undoes a panel's swaps. The rows are few and short, so all ranks get all that move.
    fn swap(&self, step: &Step, mut v: MatMut<T>, direction: Direction) -> Result<()> {
        let moves = net_moves(step.rows.global.start, &self.swaps[step.rows.global.clone()]);
        let ends = moves.into_iter().map(|(to, from)| match direction {
            Direction::Forward => (self.grid.local_row(from), self.grid.local_row(to)),
            Direction::Backward => (self.grid.local_row(to), self.grid.local_row(from)),
        });
        let (sources, targets): (Vec<_>, Vec<_>) = ends.unzip();
        let count = v.ncols();
        let held = |source: Option<usize>, k| source.map_or(T::zeroed(), |row| v[(row, k)]);
        let mut rows: Vec<T> =
            sources.iter().flat_map(|&source| (0..count).map(move |k| held(source, k))).collect();
        sum_all(&self.grid.down, &mut rows)?;
        for (row, values) in targets.into_iter().zip(rows.chunks(count)) {
            row.into_iter().for_each(|row| (0..count).for_each(|k| v[(row, k)] = values[k]));
        }
        Ok(())
    }
}

pub(crate) fn check_vectors<T: Number>(size: usize, vectors: &[T]) -> Result<()> {
    check_count(size, vectors.len())?;
    if !vectors.iter().all(|value| value.has_finite_parts()) {
        return Err(Error::invalid("a right-hand side has an entry that is not finite"));
    }
    Ok(())
}

fn check_count(size: usize, len: usize) -> Result<()> {
    if len == 0 || !len.is_multiple_of(size) {
        return Err(Error::invalid(format_args!(
            "{len} values are no right-hand sides for {size} equations"
        )));
    }
    Ok(())
}

#[derive(Clone, Copy)]
enum Direction {
    Forward,
    Backward,
}

fn block<'a, T>(values: &'a [T], step: &Step) -> MatRef<'a, T> {
    MatRef::from_column_major_slice(values, step.width(), values.len() / step.width())
}

fn block_mut<'a, T>(values: &'a mut [T], step: &Step) -> MatMut<'a, T> {
    let count = values.len() / step.width();
    MatMut::from_column_major_slice_mut(values, step.width(), count)
}

/// Vectors on their way from one grid column to the next.
struct Visit<'a, T> {
    factors: &'a Factors<T>,
    /// The global index of each local row.
    rows: Vec<usize>,
    /// Those rows of the vectors. They are current only in the host column.
    values: Vec<T>,
    count: usize,
    /// The grid column that they are in. At first all have them.
    host: Option<usize>,
}

impl<'a, T: Number> Visit<'a, T> {
    fn begin(factors: &'a Factors<T>, vectors: &[T]) -> Result<Self> {
        let (size, len) = (factors.grid.size(), vectors.len());
        check_count(size, len)?;
        let (rows, count) = (factors.matrix.global_rows(), len / size);
        let values = pack(MatRef::from_column_major_slice(vectors, size, count), &rows);
        Ok(Self { factors, rows, values, count, host: None })
    }

    /// Calls `work` with each of our panels among `steps`, and the vectors as the step before left them.
    fn panels(
        &mut self,
        steps: impl Iterator<Item = usize>,
        mut work: impl FnMut(&Step, MatRef<T>, MatMut<T>) -> Result<()>,
    ) -> Result<()> {
        let Factors { grid, matrix, .. } = self.factors;
        let _region = grid.across.region("lu solve");
        for step in steps.map(|number| grid.step(number)) {
            let owner = step.cols.owner;
            match self.host.replace(owner).filter(|&host| host != owner) {
                Some(host) if host == grid.col => grid.across.send(owner, VECTORS, &self.values)?,
                Some(host) if owner == grid.col => {
                    _ = grid.across.recv_into(host, VECTORS, &mut self.values)?
                }
                _ => {}
            }
            if owner == grid.col {
                let vectors =
                    MatMut::from_column_major_slice_mut(&mut self.values, self.rows.len(), self.count);
                work(&step, view(matrix).get(.., step.cols.local.clone()), vectors)?;
            }
        }
        Ok(())
    }

    /// Gives every rank the vectors. Each value has one term that is not zero, so all get the same bits.
    fn end(self, vectors: &mut [T]) -> Result<()> {
        vectors.fill(T::zeroed());
        if self.host == Some(self.factors.grid.col) {
            for (vector, values) in
                vectors.chunks_mut(self.factors.grid.size()).zip(self.values.chunks(self.rows.len().max(1)))
            {
                self.rows.iter().zip(values).for_each(|(&row, &value)| vector[row] = value);
            }
        }
        Ok(sum_all(self.factors.matrix.comm(), vectors)?)
    }
}
