//! A system's matrix as it was given.

use tierlink::Comm;
use tierlink_matrix::{Dense, Layout, MatrixFile, Random};

use crate::Result;
use crate::number::Number;
use crate::residuals::{COLUMNS_AT_ONCE, Products, Residuals};
use crate::scaling::Scaling;

/// Where the matrix can be had again, once the factors have replaced it. Generated entries and those of a file are
/// rounded to `T` only for the factors.
pub(crate) enum Original<T> {
    Random(Generator),
    File(Box<MatrixFile>),
    Dense(Box<Dense<T>>),
}

/// Entries whose real and imaginary parts are uniform in ±0.5.
#[derive(Clone, Copy)]
pub(crate) struct Generator([Random; 2]);

impl Generator {
    pub fn new(seed: u64) -> Self {
        Self([seed, !seed].map(Random::new))
    }

    #[inline]
    pub fn entry<T: Number>(self, row: usize, col: usize) -> T {
        T::from_parts(self.0[0].entry(row, col), if T::IS_COMPLEX { self.0[1].entry(row, col) } else { 0.0 })
    }
}

impl<T: Number> Original<T> {
    pub fn load(&self, comm: &Comm, layout: Layout) -> Result<Dense<T>> {
        Ok(match self {
            Self::Random(random) => Dense::from_fn_as(comm, layout, |row, col| random.entry(row, col))?,
            Self::File(file) => file.read_dense_as(layout)?,
            Self::Dense(matrix) => matrix.redistribute(layout)?,
        })
    }

    /// The residuals of the scaled system.
    pub fn residuals(
        &self,
        comm: &Comm,
        scaling: &Scaling,
        b: &[T::Double],
        y: &[T::Double],
    ) -> Result<Residuals<T::Double>> {
        let size = scaling.rows.len();
        let products = match self {
            Self::Random(random) => {
                let cols: Vec<usize> = (comm.rank()..size).step_by(comm.size()).collect();
                by_columns(scaling, y, (0..size).collect(), &cols, |i, j| random.entry(i, cols[j]))
            }
            Self::Dense(matrix) => {
                let (values, stride) = (matrix.local(), matrix.stride());
                let entry = |i: usize, j: usize| values[i + j * stride].convert();
                by_columns(scaling, y, matrix.global_rows(), &matrix.global_cols(), entry)
            }
            Self::File(file) => {
                let mut products = Products::new(y, size, (0..size).collect());
                file.for_each_entry_as(|row, col, value: T::Double| {
                    products.add_entry(row, col, value.shifted(scaling.rows[row] + scaling.cols[col]));
                })?;
                products
            }
        };
        products.finish(comm, b)
    }
}

/// The products of the scaled entries in `rows` and `cols`. `entry` takes places in those two lists.
fn by_columns<'a, T: Number>(
    scaling: &Scaling,
    y: &'a [T],
    rows: Vec<usize>,
    cols: &[usize],
    entry: impl Fn(usize, usize) -> T,
) -> Products<'a, T> {
    let shifts: Vec<i32> = rows.iter().map(|&row| scaling.rows[row]).collect();
    let mut products = Products::new(y, scaling.rows.len(), rows);
    let mut columns: [Vec<T>; COLUMNS_AT_ONCE] = Default::default();
    for (group, cols) in cols.chunks(COLUMNS_AT_ONCE).enumerate() {
        for ((j, &col), column) in (group * COLUMNS_AT_ONCE..).zip(cols).zip(&mut columns) {
            column.clear();
            column.extend(
                shifts.iter().enumerate().map(|(i, shift)| entry(i, j).shifted(shift + scaling.cols[col])),
            );
        }
        products.add_columns(cols, |k| &columns[k]);
    }
    products
}
