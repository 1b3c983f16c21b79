//! A dense matrix, of which each rank holds its blocks.

use std::ops::Range;

use bytemuck::cast_slice_mut;
use tierlink::{Comm, Max, Sum};

use crate::entry::Entry;
use crate::exchange::Exchange;
use crate::{Error, Layout, Result, Scalar, Shape, agree, check_memory, pages};

const LINE_BYTES: usize = 64;

/// A dense matrix on a communicator.
///
/// A rank's blocks form one column-major array, as in ScaLAPACK: local entry `(i, j)` is
/// `local()[i + j * stride()]`. The accessors do not communicate.
pub struct Dense<T = f64> {
    comm: Comm,
    layout: Layout,
    local_shape: Shape,
    stride: usize,
    storage: Vec<T>,
    /// The part of `storage` in use. It starts on a cache line.
    used: Range<usize>,
}

/// A rectangle of a matrix, for [`Dense::from_tiles`].
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Tile<T = f64> {
    /// Its rows in the whole matrix.
    pub rows: Range<usize>,
    /// Its columns in the whole matrix.
    pub cols: Range<usize>,
    /// Its values, column by column.
    pub values: Vec<T>,
}

impl<T> Tile<T> {
    /// The rectangle of these rows and columns, with its values column by column. Not collective.
    pub fn new(rows: Range<usize>, cols: Range<usize>, values: Vec<T>) -> Self {
        Self { rows, cols, values }
    }
}

impl Dense {
    /// A matrix of zeros.
    ///
    /// # Errors
    /// If the layout is for another rank count, or a node lacks the memory.
    pub fn zeros(comm: &Comm, layout: Layout) -> Result<Self> {
        Self::zeros_as(comm, layout)
    }

    /// The matrix whose entry in row `i` and column `j` is `entry(i, j)`. A rank is asked only for its own.
    ///
    /// # Errors
    /// As [`Dense::zeros`].
    pub fn from_fn(comm: &Comm, layout: Layout, entry: impl FnMut(usize, usize) -> f64) -> Result<Self> {
        Self::from_fn_as(comm, layout, entry)
    }

    /// The sum of all ranks' tiles. Any rank may bring any tile, and takes them one at a time.
    ///
    /// # Errors
    /// As [`Dense::zeros`], and if a tile is outside the matrix or has the wrong number of values.
    pub fn from_tiles(comm: &Comm, layout: Layout, tiles: impl IntoIterator<Item = Tile>) -> Result<Self> {
        Self::from_tiles_as(comm, layout, tiles)
    }
}

impl<T: Scalar> Dense<T> {
    /// [`Dense::zeros`] of any scalar.
    ///
    /// # Errors
    /// As there.
    pub fn zeros_as(comm: &Comm, layout: Layout) -> Result<Self> {
        let line = LINE_BYTES / size_of::<T>();
        layout.check_ranks(comm)?;
        let local_shape = layout.local_shape(comm.rank());
        // An odd number of lines a column spreads each row over all sets of the cache.
        let stride = match local_shape.rows {
            rows @ ..128 => rows,
            rows => (rows.div_ceil(line) | 1) * line,
        };
        let len = stride.saturating_mul(local_shape.cols);
        let bytes = (len as u64).saturating_mul(size_of::<T>() as u64);
        check_memory(comm, bytes)?;
        let storage = bytemuck::try_zeroed_vec(len.saturating_add(line)).map_err(|()| {
            Error::invalid(format_args!("rank {} cannot allocate {bytes} bytes of memory", comm.rank()))
        });
        let mut storage: Vec<T> = agree(comm, storage)?;
        pages::prefer_huge(&mut storage);
        let start = storage.as_ptr().align_offset(LINE_BYTES) % line;
        Ok(Self { comm: comm.clone(), layout, local_shape, stride, storage, used: start..start + len })
    }

    /// [`Dense::from_fn`] of any scalar.
    ///
    /// # Errors
    /// As there.
    pub fn from_fn_as(comm: &Comm, layout: Layout, mut entry: impl FnMut(usize, usize) -> T) -> Result<Self> {
        let mut matrix = Self::zeros_as(comm, layout)?;
        let (rows, cols) = (matrix.global_rows(), matrix.global_cols());
        for (j, &col) in cols.iter().enumerate() {
            for (value, &row) in matrix.column_mut(j).iter_mut().zip(&rows) {
                *value = entry(row, col);
            }
        }
        Ok(matrix)
    }

    /// [`Dense::from_tiles`] of any scalar.
    ///
    /// # Errors
    /// As there.
    pub fn from_tiles_as(
        comm: &Comm,
        layout: Layout,
        tiles: impl IntoIterator<Item = Tile<T>>,
    ) -> Result<Self> {
        let shape = layout.shape();
        let mut outcome = Ok(());
        let fits = |Tile { rows, cols, values }: &Tile<T>| {
            if rows.end > shape.rows || cols.end > shape.cols || values.len() != rows.len() * cols.len() {
                let count = values.len();
                outcome = Err(Error::invalid(format_args!(
                    "{count} values in rows {rows:?} and columns {cols:?} are no tile of a {shape} matrix"
                )));
            }
            outcome.is_ok()
        };
        let entries = tiles.into_iter().take_while(fits).flat_map(|Tile { rows, cols, values }| {
            let places = cols.flat_map(move |col| rows.clone().map(move |row| (row, col)));
            places.zip(values).map(|((row, col), value)| Entry::new(row, col, value))
        });
        let matrix = Self::collect(comm, layout, entries)?;
        agree(comm, outcome.map(|()| matrix))
    }

    pub(crate) fn collect(
        comm: &Comm,
        layout: Layout,
        entries: impl Iterator<Item = Entry<T>>,
    ) -> Result<Self> {
        let mut matrix = Self::zeros_as(comm, layout.clone())?;
        Exchange::new(comm, &layout)?.deliver_all(entries, |received| matrix.add(received))?;
        Ok(matrix)
    }

    /// A copy in another layout.
    ///
    /// # Errors
    /// As [`Dense::zeros`], and if the layout has another shape.
    pub fn redistribute(&self, layout: Layout) -> Result<Self> {
        layout.check_shape(self.shape())?;
        Self::collect(&self.comm, layout, self.entries())
    }

    /// A copy with each value [converted](Scalar::convert) to another type.
    ///
    /// # Errors
    /// If a node lacks the memory.
    pub fn convert<U: Scalar>(&self) -> Result<Dense<U>> {
        let mut copy = Dense::zeros_as(&self.comm, self.layout.clone())?;
        for j in 0..self.local_shape.cols {
            copy.column_mut(j).iter_mut().zip(self.column(j)).for_each(|(new, old)| *new = old.convert());
        }
        Ok(copy)
    }

    /// The communicator that it lives on.
    pub fn comm(&self) -> &Comm {
        &self.comm
    }

    /// Which rank holds what.
    pub fn layout(&self) -> &Layout {
        &self.layout
    }

    /// The shape of the whole matrix.
    pub fn shape(&self) -> Shape {
        self.layout.shape()
    }

    /// The shape of this rank's part.
    pub fn local_shape(&self) -> Shape {
        self.local_shape
    }

    /// The distance between local columns, which BLAS calls the leading dimension.
    pub fn stride(&self) -> usize {
        self.stride
    }

    /// This rank's part.
    pub fn local(&self) -> &[T] {
        &self.storage[self.used.clone()]
    }

    /// This rank's part, for writing.
    pub fn local_mut(&mut self) -> &mut [T] {
        &mut self.storage[self.used.clone()]
    }

    /// This rank's rows of its local column `j`.
    pub fn column(&self, j: usize) -> &[T] {
        &self.local()[j * self.stride..][..self.local_shape.rows]
    }

    /// This rank's rows of its local column `j`, for writing.
    pub fn column_mut(&mut self, j: usize) -> &mut [T] {
        let (stride, rows) = (self.stride, self.local_shape.rows);
        &mut self.local_mut()[j * stride..][..rows]
    }

    /// The global index of each local row.
    pub fn global_rows(&self) -> Vec<usize> {
        self.layout.rows().indices_of(self.layout.place_of(self.comm.rank()).0).collect()
    }

    /// The global index of each local column.
    pub fn global_cols(&self) -> Vec<usize> {
        self.layout.cols().indices_of(self.layout.place_of(self.comm.rank()).1).collect()
    }

    /// Copies of this rank's blocks, one at a time.
    pub fn tiles(&self) -> impl Iterator<Item = Tile<T>> {
        let (grid_row, grid_col) = self.layout.place_of(self.comm.rank());
        self.layout.cols().blocks_of(grid_col).flat_map(move |cols| {
            self.layout.rows().blocks_of(grid_row).map(move |rows| Tile {
                values: cols
                    .local
                    .clone()
                    .flat_map(|j| &self.column(j)[rows.local.clone()])
                    .copied()
                    .collect(),
                rows: rows.global,
                cols: cols.global.clone(),
            })
        })
    }

    /// The product with the vector `x`. Every rank brings all of `x`, and gets all of the product.
    ///
    /// # Errors
    /// If `x` does not have one value a column.
    pub fn multiply(&self, x: &[T]) -> Result<Vec<T>> {
        check_factor(self.shape(), x.len())?;
        let mut local = vec![T::zeroed(); self.local_shape.rows];
        for (j, col) in self.global_cols().into_iter().enumerate() {
            local.iter_mut().zip(self.column(j)).for_each(|(sum, &value)| *sum += value * x[col]);
        }
        sum_over_ranks(&self.comm, self.shape().rows, self.global_rows().into_iter().zip(local))
    }

    /// The 1-norm and the infinity norm: the largest sum of magnitudes in a column, and in a row.
    ///
    /// Both are infinite if an entry is not finite.
    ///
    /// # Errors
    /// If communication fails.
    pub fn norms(&self) -> Result<(f64, f64)> {
        let mut rows = vec![0.0; self.local_shape.rows];
        let cols: Vec<f64> = (0..self.local_shape.cols)
            .map(|j| {
                let moduli = self.column(j).iter().map(|value| value.modulus());
                moduli.zip(&mut rows).fold(0.0, |column, (modulus, row)| {
                    *row += modulus;
                    column + modulus
                })
            })
            .collect();
        let cols = sum_over_ranks(&self.comm, self.shape().cols, self.global_cols().into_iter().zip(cols))?;
        let rows = sum_over_ranks(&self.comm, self.shape().rows, self.global_rows().into_iter().zip(rows))?;
        let finite = |sum: f64| if sum.is_nan() { f64::INFINITY } else { sum };
        let mut norms = [cols, rows].map(|sums| sums.into_iter().map(finite).fold(0.0, f64::max));
        // Sums may round differently from rank to rank, and callers take decisions on these.
        self.comm.allreduce(&mut norms, Max)?;
        Ok(norms.into())
    }

    /// Adds entries that have local indices.
    pub(crate) fn add(&mut self, entries: &[Entry<T>]) {
        let stride = self.stride;
        let local = self.local_mut();
        for entry in entries {
            let sum = &mut local[entry.row as usize + entry.col as usize * stride];
            // Adding to zero would take the sign from a negative zero.
            *sum = if *sum == T::zeroed() { entry.value } else { *sum + entry.value };
        }
    }

    /// This rank's entries, with global indices.
    pub(crate) fn entries(&self) -> impl Iterator<Item = Entry<T>> {
        let rows = self.layout.rows().indices_of(self.layout.place_of(self.comm.rank()).0);
        self.global_cols().into_iter().enumerate().flat_map(move |(j, col)| {
            rows.clone().zip(self.column(j)).map(move |(row, &value)| Entry::new(row, col, value))
        })
    }
}

pub(crate) fn check_factor(shape: Shape, len: usize) -> Result<()> {
    if len == shape.cols {
        return Ok(());
    }
    Err(Error::invalid(format_args!("a {shape} matrix cannot multiply a vector of {len} values")))
}

/// The vector of `len` values that is the sum of all ranks' `terms`, each an index and a value.
pub(crate) fn sum_over_ranks<T: Scalar>(
    comm: &Comm,
    len: usize,
    terms: impl Iterator<Item = (usize, T)>,
) -> Result<Vec<T>> {
    let mut sums = vec![T::zeroed(); len];
    terms.for_each(|(index, term)| sums[index] += term);
    sum_all(comm, &mut sums)?;
    Ok(sums)
}

/// Replaces `values` by their sums over all ranks.
#[doc(hidden)]
pub fn sum_all<T: Scalar>(comm: &Comm, values: &mut [T]) -> tierlink::Result<()> {
    match T::IS_SINGLE {
        true => comm.allreduce(cast_slice_mut::<T, f32>(values), Sum),
        false => comm.allreduce(cast_slice_mut::<T, f64>(values), Sum),
    }
}

impl<T> std::fmt::Debug for Dense<T> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Dense").field("layout", &self.layout).finish_non_exhaustive()
    }
}
