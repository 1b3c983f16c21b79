//! This rank's place in the process grid, and where each step of elimination falls in its part.

use faer::{MatMut, MatRef};
use tierlink::Comm;
use tierlink_matrix::{Block, Dense, Layout, Scalar, Shape};

use crate::Result;

pub(crate) struct Grid {
    pub layout: Layout,
    pub row: usize,
    pub col: usize,
    /// The ranks of our grid row, numbered by grid column. Panels travel this way.
    pub across: Comm,
    /// The ranks of our grid column, numbered by grid row. Pivots are sought this way.
    pub down: Comm,
}

/// The elimination of one block of columns, the panel.
pub(crate) struct Step {
    /// The diagonal block's rows and columns.
    pub rows: Block,
    pub cols: Block,
    /// The first local row that is not above the diagonal block.
    pub level: usize,
    /// The first local row below it.
    pub below: usize,
    /// The first local column to the right of it.
    pub right: usize,
}

impl Step {
    pub fn width(&self) -> usize {
        self.cols.global.len()
    }
}

impl Grid {
    pub fn new(comm: &Comm, layout: &Layout) -> Result<Self> {
        let (row, col) = layout.place_of(comm.rank());
        Ok(Self {
            layout: layout.clone(),
            row,
            col,
            across: comm.split(row, col)?,
            down: comm.split(col, row)?,
        })
    }

    /// The order of the matrix.
    pub fn size(&self) -> usize {
        self.layout.rows().size()
    }

    pub fn steps(&self) -> usize {
        self.layout.cols().block_count()
    }

    pub fn step(&self, number: usize) -> Step {
        let (rows, cols) = (self.layout.rows(), self.layout.cols());
        let diagonal = rows.block(number);
        Step {
            level: rows.count_below(self.row, diagonal.global.start),
            below: rows.count_below(self.row, diagonal.global.end),
            right: cols.count_below(self.col, diagonal.global.end),
            rows: diagonal,
            cols: cols.block(number),
        }
    }

    /// The local index of a global row, if we hold it.
    pub fn local_row(&self, row: usize) -> Option<usize> {
        let (owner, local) = self.layout.rows().locate(row);
        (owner == self.row).then_some(local)
    }

    pub fn global_row(&self, local: usize) -> usize {
        self.layout.rows().global(self.row, local)
    }
}

pub(crate) fn view<T: Scalar>(matrix: &Dense<T>) -> MatRef<'_, T> {
    let Shape { rows, cols } = matrix.local_shape();
    MatRef::from_column_major_slice_with_stride(matrix.local(), rows, cols, matrix.stride())
}

pub(crate) fn view_mut<T: Scalar>(matrix: &mut Dense<T>) -> MatMut<'_, T> {
    let (rows, cols, stride) = (matrix.local_shape().rows, matrix.local_shape().cols, matrix.stride());
    MatMut::from_column_major_slice_mut(matrix.local_mut(), stride, cols).subrows_mut(0, rows)
}
