//! Counts and norms of the matrix in a file.

use std::time::Instant;

use serde::Serialize;
use tierlink::{Max, Sum};

use crate::{Complex, Field, Format, Layout, MatrixFile, Result, Scalar, Shape, Symmetry};

/// What `tierlink matrix info` prints. Sums and norms are of the mirrored matrix, with duplicates added up.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Summary {
    /// The file's format.
    pub format: Format,
    /// The kind of its values.
    pub field: Field,
    /// How much of the matrix it leaves out.
    pub symmetry: Symmetry,
    /// The number of rows.
    pub rows: usize,
    /// The number of columns.
    pub cols: usize,
    /// The entries in the file.
    pub stored: u64,
    /// The entries after mirroring, explicit zeros included.
    pub entries: u64,
    /// The entries that are not zero.
    pub nonzeros: u64,
    /// The sum of the real parts.
    pub sum_re: f64,
    /// The sum of the imaginary parts.
    pub sum_im: f64,
    /// The Frobenius norm.
    pub frobenius: f64,
    /// The largest sum of magnitudes in a column.
    pub norm1: f64,
    /// The largest sum of magnitudes in a row.
    pub norm_inf: f64,
    /// The time to load the file into CSR, on the slowest rank.
    pub seconds: f64,
    /// The size of the file, or of both files of a pair.
    pub file_bytes: u64,
    /// What all ranks together have read of it.
    pub bytes_read: u64,
}

impl Summary {
    /// Loads `file` in blocks of rows and measures it.
    ///
    /// # Errors
    /// As [`MatrixFile::read_sparse`].
    pub fn of(file: &MatrixFile) -> Result<Self> {
        match file.field() {
            Field::Complex => Self::measure::<Complex>(file),
            _ => Self::measure::<f64>(file),
        }
    }

    fn measure<T: Scalar>(file: &MatrixFile) -> Result<Self> {
        let (comm, shape) = (file.comm(), file.shape());
        let started = Instant::now();
        let (matrix, mirrored) = file.load::<T>(Layout::blocks(shape, Shape::new(comm.size(), 1))?)?;
        let seconds = started.elapsed().as_secs_f64();

        let mut column_sums = vec![0.0; shape.cols];
        let (mut largest, mut norm_inf) = (0.0_f64, 0.0_f64);
        for i in 0..matrix.row_starts().len() - 1 {
            let (columns, values) = matrix.row(i);
            let mut row_sum = 0.0;
            for (&column, value) in columns.iter().zip(values) {
                let modulus = value.modulus();
                column_sums[column as usize] += modulus;
                row_sum += modulus;
                largest = if modulus > largest { modulus } else { largest };
            }
            norm_inf = norm_inf.max(row_sum);
        }
        comm.allreduce(&mut column_sums, Sum)?;
        let mut maxima = [largest, norm_inf, seconds];
        comm.allreduce(&mut maxima, Max)?;
        let [largest, norm_inf, seconds] = maxima;

        // Squares are taken at a scale where they neither overflow nor vanish.
        let scale = if (1e-100..1e100).contains(&largest) { 1.0 } else { largest.max(f64::MIN_POSITIVE) };
        let mut sums = [0.0; 3];
        let mut counts = [mirrored, 0, file.bytes_read()];
        for value in matrix.values() {
            let (re, im) = value.parts();
            sums = [sums[0] + re, sums[1] + im, sums[2] + (value.modulus() / scale).powi(2)];
            counts[1] += u64::from(*value != T::zeroed());
        }
        comm.allreduce(&mut sums, Sum)?;
        comm.allreduce(&mut counts, Sum)?;
        let ([sum_re, sum_im, squares], [entries, nonzeros, bytes_read]) = (sums, counts);

        Ok(Self {
            format: file.format(),
            field: file.field(),
            symmetry: file.symmetry(),
            rows: shape.rows,
            cols: shape.cols,
            stored: file.stored(),
            entries,
            nonzeros,
            sum_re,
            sum_im,
            frobenius: scale * squares.sqrt(),
            norm1: column_sums.into_iter().fold(0.0, f64::max),
            norm_inf,
            seconds,
            file_bytes: file.bytes(),
            bytes_read,
        })
    }
}
