//! A sparse matrix, of which each rank holds its blocks in compressed sparse row form.

use tierlink::Comm;

use crate::dense::{check_factor, sum_over_ranks};
use crate::entry::{Entry, Scalar};
use crate::exchange::Exchange;
use crate::{Error, Layout, Result, Shape, agree, pages};

/// A sparse matrix on a communicator.
///
/// A rank's blocks form one CSR matrix with local indices, which the layout's axes turn into global ones.
/// Within a row, columns ascend and none repeats. The accessors do not communicate.
pub struct Sparse<T = f64> {
    comm: Comm,
    layout: Layout,
    row_starts: Vec<usize>,
    columns: Vec<u32>,
    values: Vec<T>,
}

impl<T: Scalar> Sparse<T> {
    /// The sum of all ranks' `(row, column, value)` triples. Any rank may bring any entry.
    ///
    /// # Errors
    /// If the layout is for another rank count, or an entry is outside the matrix.
    pub fn from_entries(
        comm: &Comm,
        layout: Layout,
        entries: impl IntoIterator<Item = (usize, usize, T)>,
    ) -> Result<Self> {
        layout.check_ranks(comm)?;
        let shape = layout.shape();
        let mut outcome = Ok(());
        let inside = entries.into_iter().map_while(|(row, col, value)| {
            if row >= shape.rows || col >= shape.cols {
                outcome = Err(Error::invalid(format_args!("({row}, {col}) is outside a {shape} matrix")));
                return None;
            }
            Some(Entry::new(row, col, value))
        });
        let mut own = Vec::new();
        Exchange::new(comm, &layout)?
            .deliver_all(inside.fuse(), |received| own.extend_from_slice(received))?;
        agree(comm, outcome)?;
        Ok(Self::assemble(comm, layout, &own))
    }

    /// Builds this rank's part from its entries, which have local indices and any order.
    pub(crate) fn assemble(comm: &Comm, layout: Layout, entries: &[Entry<T>]) -> Self {
        // A counting sort. Row i's cursor is `row_starts[i + 1]`, which thereby ends as the next row's start.
        let mut row_starts = vec![0; layout.local_shape(comm.rank()).rows + 2];
        let runs = || entries.chunk_by(|a, b| a.row == b.row);
        runs().for_each(|run| row_starts[run[0].row as usize + 2] += run.len());
        (1..row_starts.len()).for_each(|i| row_starts[i] += row_starts[i - 1]);
        let (mut columns, mut values) = (pages::zeros(entries.len()), pages::zeros(entries.len()));
        for run in runs() {
            let cursor = &mut row_starts[run[0].row as usize + 1];
            for ((column, value), entry) in columns[*cursor..].iter_mut().zip(&mut values[*cursor..]).zip(run)
            {
                (*column, *value) = (entry.col, entry.value);
            }
            *cursor += run.len();
        }
        row_starts.pop();
        let mut matrix = Self { comm: comm.clone(), layout, row_starts, columns, values };
        matrix.sort_and_merge_rows();
        matrix
    }

    fn sort_and_merge_rows(&mut self) {
        let Self { row_starts, columns, values, .. } = self;
        let (mut start, mut kept) = (0, 0);
        let mut sorted: Vec<(u32, T)> = Vec::new();
        for end in &mut row_starts[1..] {
            let row = start..*end;
            if kept == start && columns[row.clone()].is_sorted_by(|a, b| a < b) {
                kept = row.end;
            } else {
                sorted.clear();
                sorted.extend(row.map(|at| (columns[at], values[at])));
                sorted.sort_unstable_by_key(|&(column, _)| column);
                for duplicates in sorted.chunk_by(|a, b| a.0 == b.0) {
                    (columns[kept], values[kept]) = duplicates[0];
                    duplicates[1..].iter().for_each(|&(_, value)| values[kept] += value);
                    kept += 1;
                }
            }
            start = std::mem::replace(end, kept);
        }
        columns.truncate(kept);
        values.truncate(kept);
    }

    /// A copy in another layout.
    ///
    /// # Errors
    /// If the layout has another shape or rank count.
    pub fn redistribute(&self, layout: Layout) -> Result<Self> {
        layout.check_shape(self.shape())?;
        Self::from_entries(&self.comm, layout, self.entries())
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

    /// Where each local row starts in [`columns`](Self::columns) and [`values`](Self::values), and then
    /// where the last one ends.
    pub fn row_starts(&self) -> &[usize] {
        &self.row_starts
    }

    /// The local column of each local entry.
    pub fn columns(&self) -> &[u32] {
        &self.columns
    }

    /// The value of each local entry.
    pub fn values(&self) -> &[T] {
        &self.values
    }

    /// The local columns and the values of local row `i`.
    pub fn row(&self, i: usize) -> (&[u32], &[T]) {
        let range = self.row_starts[i]..self.row_starts[i + 1];
        (&self.columns[range.clone()], &self.values[range])
    }

    /// This rank's entries as `(row, column, value)` with global indices, row by row.
    pub fn entries(&self) -> impl Iterator<Item = (usize, usize, T)> {
        let (grid_row, grid_col) = self.layout.place_of(self.comm.rank());
        self.layout.rows().indices_of(grid_row).enumerate().flat_map(move |(i, row)| {
            let (columns, values) = self.row(i);
            let global = move |column: u32| self.layout.cols().global(grid_col, column as usize);
            columns.iter().zip(values).map(move |(&column, &value)| (row, global(column), value))
        })
    }

    /// The product with the vector `x`. Every rank brings all of `x`, and gets all of the product.
    ///
    /// # Errors
    /// If `x` does not have one value a column.
    pub fn multiply(&self, x: &[T]) -> Result<Vec<T>> {
        check_factor(self.shape(), x.len())?;
        let (grid_row, grid_col) = self.layout.place_of(self.comm.rank());
        let x: Vec<T> = self.layout.cols().indices_of(grid_col).map(|col| x[col]).collect();
        let products = self.layout.rows().indices_of(grid_row).enumerate().map(|(i, row)| {
            let (columns, values) = self.row(i);
            let terms = columns.iter().zip(values).map(|(&column, &value)| value * x[column as usize]);
            (row, terms.fold(T::zeroed(), |sum, term| sum + term))
        });
        sum_over_ranks(&self.comm, self.shape().rows, products)
    }
}

impl<T> std::fmt::Debug for Sparse<T> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Sparse").field("layout", &self.layout).finish_non_exhaustive()
    }
}
