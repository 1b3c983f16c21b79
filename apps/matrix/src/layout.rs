//! The map from a matrix's blocks to ranks.

use tierlink::Comm;

use crate::{Axis, Error, Result, Shape};

/// A matrix's rows dealt to the rows of a process grid, its columns to the grid's columns, and the rank
/// at each place in the grid. Nothing here communicates.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Layout {
    rows: Axis,
    cols: Axis,
    /// The grid, row by row.
    ranks: Vec<usize>,
    /// Each rank's index in `ranks`.
    places: Vec<usize>,
}

impl Layout {
    /// Any layout. `ranks` lists the grid row by row.
    ///
    /// # Errors
    /// Unless `ranks` has each of `0..rows.parts() * cols.parts()` once.
    pub fn new(rows: Axis, cols: Axis, ranks: Vec<usize>) -> Result<Self> {
        let size = rows.parts() * cols.parts();
        let mut places: Vec<usize> = (0..ranks.len()).collect();
        places.sort_by_key(|&place| ranks[place]);
        if !places.iter().map(|&place| ranks[place]).eq(0..size) {
            return Err(Error::invalid(format_args!("the grid must hold each of {size} ranks once")));
        }
        Ok(Self { rows, cols, ranks, places })
    }

    /// Square blocks dealt round-robin in both directions, on a grid that is filled row by row.
    ///
    /// # Errors
    /// As [`Axis::new`].
    pub fn cyclic(shape: Shape, block: usize, grid: Shape) -> Result<Self> {
        Self::dealt(shape, Shape::new(block, block), grid)
    }

    /// One block for each rank, on a grid that is filled row by row.
    ///
    /// # Errors
    /// As [`Axis::new`].
    pub fn blocks(shape: Shape, grid: Shape) -> Result<Self> {
        let side = |len: usize, parts: usize| len.div_ceil(parts.max(1)).max(1);
        Self::dealt(shape, Shape::new(side(shape.rows, grid.rows), side(shape.cols, grid.cols)), grid)
    }

    pub(crate) fn dealt(shape: Shape, block: Shape, grid: Shape) -> Result<Self> {
        let rows = Axis::cyclic(shape.rows, block.rows, grid.rows)?;
        let cols = Axis::cyclic(shape.cols, block.cols, grid.cols)?;
        Self::new(rows, cols, (0..grid.rows * grid.cols).collect())
    }

    /// The shape of the matrix.
    pub fn shape(&self) -> Shape {
        Shape::new(self.rows.size(), self.cols.size())
    }

    /// The shape of the process grid.
    pub fn grid(&self) -> Shape {
        Shape::new(self.rows.parts(), self.cols.parts())
    }

    /// How rows are dealt to grid rows.
    pub fn rows(&self) -> &Axis {
        &self.rows
    }

    /// How columns are dealt to grid columns.
    pub fn cols(&self) -> &Axis {
        &self.cols
    }

    /// The rank at a place in the grid.
    #[inline]
    pub fn rank_at(&self, grid_row: usize, grid_col: usize) -> usize {
        self.ranks[grid_row * self.cols.parts() + grid_col]
    }

    /// The grid row and grid column of `rank`.
    pub fn place_of(&self, rank: usize) -> (usize, usize) {
        (self.places[rank] / self.cols.parts(), self.places[rank] % self.cols.parts())
    }

    /// How many rows and columns `rank` holds.
    pub fn local_shape(&self, rank: usize) -> Shape {
        let (row, col) = self.place_of(rank);
        Shape::new(self.rows.local_len(row), self.cols.local_len(col))
    }

    pub(crate) fn check_ranks(&self, comm: &Comm) -> Result<()> {
        let (grid, needed, size) = (self.grid(), self.ranks.len(), comm.size());
        if needed == size {
            return Ok(());
        }
        Err(Error::invalid(format_args!("a {grid} grid needs {needed} ranks, but there are {size}")))
    }

    pub(crate) fn check_shape(&self, shape: Shape) -> Result<()> {
        if self.shape() == shape {
            return Ok(());
        }
        Err(Error::invalid(format_args!("the matrix is {shape}, but its layout is {}", self.shape())))
    }
}
