//! Whole jobs that end in a file. Matrices are built in the layout that the writer wants.

use std::path::Path;

use tierlink::Comm;

use crate::write::{check_output, dense_slabs, row_slabs, write_array};
use crate::{Complex, Error, Field, Format, MatrixFile, Random, Result, Scalar, Shape};
use crate::{write_columns, write_dense, write_sparse, write_vector};

/// Writes the matrix in `file` to `path`. Symmetry is written out in full, and values become `f64`.
///
/// # Errors
/// If reading or writing fails, `path` is the input, or the matrix is complex and the format has no such numbers.
pub fn convert(file: &MatrixFile, path: impl AsRef<Path>, format: Format) -> Result<()> {
    match file.field() {
        Field::Complex => convert_as::<Complex>(file, path.as_ref(), format),
        _ => convert_as::<f64>(file, path.as_ref(), format),
    }
}

fn convert_as<T: Scalar>(file: &MatrixFile, path: &Path, format: Format) -> Result<()> {
    let (comm, shape) = (file.comm(), file.shape());
    format.check_holds::<T>(path)?;
    file.check_output(path, format)?;
    if format.is_dense() {
        let matrix = file.read_dense_as::<T>(dense_slabs(comm, shape, format)?)?;
        return write_array(&matrix, path, format, file.is_vector());
    }
    write_sparse(&file.read_sparse::<T>(row_slabs(comm, shape, file.stored())?)?, path, format)
}

/// Writes a random matrix to `path`: a sparse one with so many `entries`, or else a full one.
///
/// # Errors
/// If the matrix cannot have that many entries, memory is short, or writing fails.
pub fn generate(
    comm: &Comm,
    random: Random,
    shape: Shape,
    entries: Option<u64>,
    path: impl AsRef<Path>,
    format: Format,
) -> Result<()> {
    let path = path.as_ref();
    check_output(comm, path, format, &[])?;
    match entries {
        Some(entries) => {
            write_sparse(&random.sparse(comm, row_slabs(comm, shape, entries)?, entries)?, path, format)
        }
        None => write_dense(&random.dense(comm, dense_slabs(comm, shape, format)?)?, path, format),
    }
}

/// Writes to `path` the product of the matrix in `file` and the columns in `vectors`.
///
/// # Errors
/// If the shapes do not match, `path` is an input, or reading or writing fails.
pub fn multiply(
    file: &MatrixFile,
    vectors: &MatrixFile,
    path: impl AsRef<Path>,
    format: Format,
) -> Result<()> {
    match [file, vectors].iter().any(|file| file.field() == Field::Complex) {
        true => multiply_as::<Complex>(file, vectors, path.as_ref(), format),
        false => multiply_as::<f64>(file, vectors, path.as_ref(), format),
    }
}

fn multiply_as<T: Scalar>(
    file: &MatrixFile,
    vectors: &MatrixFile,
    path: &Path,
    format: Format,
) -> Result<()> {
    let (left, right) = (file.shape(), vectors.shape());
    if left.cols != right.rows {
        let names = (file.name(), vectors.name());
        return Err(Error::invalid(format_args!(
            "{} is {left}, so it cannot multiply {}, which is {right}",
            names.0, names.1
        )));
    }
    file.check_output(path, format)?;
    vectors.check_output(path, format)?;
    format.check_holds::<T>(path)?;
    vectors.check_columns()?;
    let product = file.multiply_as::<T>(&vectors.read_columns_as()?)?;
    if vectors.is_vector() {
        return write_vector(file.comm(), left.rows, &product, path, format);
    }
    write_columns(file.comm(), Shape::new(left.rows, right.cols), &product, path, format)
}
