//! Writing one file from many ranks.
//!
//! The matrix is dealt out in slabs of whole columns or rows, as the format orders them. In each round
//! every rank encodes its next slab, and the slabs are appended by rank 0 in rank order.

mod compression;
mod encode;
mod shared_file;
mod target;

use std::os::unix::fs::MetadataExt;
use std::path::Path;

use tierlink::{Comm, Sum};
use tierlink_files::DraftOptions;

pub(crate) use self::compression::Compression;
use self::shared_file::SharedFile;
pub(crate) use self::target::check_output;
pub use self::target::check_writable;
use self::target::values_path;
use crate::entry::{Entry, first_not_finite};
use crate::read::pair;
use crate::{Axis, Dense, Error, Format, Layout, Result, Scalar, Shape, Sparse, Tile};

/// About how many entries a slab has.
const SLAB_ENTRIES: u64 = 1 << 16;

/// The layout from which a dense `format` is written.
pub(crate) fn dense_slabs(comm: &Comm, shape: Shape, format: Format) -> Result<Layout> {
    if format.separator().is_some() {
        return row_slabs(comm, shape, shape.area());
    }
    let width = (SLAB_ENTRIES as usize / shape.rows.max(1)).max(1);
    Layout::dealt(shape, Shape::new(shape.rows.max(1), width), Shape::new(1, comm.size()))
}

/// The layout from which sparse formats are written.
pub(crate) fn row_slabs(comm: &Comm, shape: Shape, entries: u64) -> Result<Layout> {
    let per_row = (entries / shape.rows.max(1) as u64).next_power_of_two();
    let height = (SLAB_ENTRIES / per_row).max(1) as usize;
    Layout::dealt(shape, Shape::new(height, shape.cols.max(1)), Shape::new(comm.size(), 1))
}

/// Writes `matrix` to rank 0's `path`, which is replaced only once the new file is complete.
///
/// The file is the same whatever the layout, and reads back exactly. A sparse format leaves zeros out. A name that ends
/// in `.gz` or `.xz` gets a compressed file.
///
/// # Errors
/// If a value is not finite, the file cannot be written, or memory is short for the copy that most
/// layouts need. Only Matrix Market and `.npy` take complex values.
pub fn write_dense<T: Scalar>(matrix: &Dense<T>, path: impl AsRef<Path>, format: Format) -> Result<()> {
    write_array(matrix, path.as_ref(), format, false)
}

/// As [`write_dense`]. If the matrix `is_vector`, it is one column, and an `.npy` gets one dimension.
pub(crate) fn write_array<T: Scalar>(
    matrix: &Dense<T>,
    path: &Path,
    format: Format,
    is_vector: bool,
) -> Result<()> {
    let (comm, shape) = (matrix.comm(), matrix.shape());
    format.check_holds::<T>(path)?;
    if !format.is_dense() {
        let entries = matrix.entries().map(|entry| (entry.row as usize, entry.col as usize, entry.value));
        let nonzero = entries.filter(|entry| entry.2 != T::zeroed());
        return write_sparse(
            &Sparse::from_entries(comm, row_slabs(comm, shape, shape.area())?, nonzero)?,
            path,
            format,
        );
    }
    check_finite(comm, path, matrix.entries())?;
    let slabs = dense_slabs(comm, shape, format)?;
    let copy = (slabs != *matrix.layout()).then(|| matrix.redistribute(slabs)).transpose()?;
    let matrix = copy.as_ref().unwrap_or(matrix);

    let mut file = SharedFile::create(comm, path, DraftOptions::default)?;
    file.append_once(&encode::dense_header::<T>(format, shape, is_vector));
    if let Some(separator) = format.separator() {
        for slab in rounds(comm, matrix.layout().rows()) {
            let mut bytes = Vec::new();
            slab.for_each(|i| {
                encode::row(&mut bytes, separator, (0..shape.cols).map(|j| matrix.column(j)[i]))
            });
            file.append(&bytes)?;
        }
    } else {
        for slab in rounds(comm, matrix.layout().cols()) {
            file.append(&encode::values(format, slab.flat_map(|j| matrix.column(j)).copied()))?;
        }
    }
    file.commit()
}

/// Writes `matrix` like [`write_dense`]. A pair's values go to `path` with the extension `.val`. A file
/// of that name is replaced only if it holds the values of the index file that is at `path`.
///
/// # Errors
/// As there.
pub fn write_sparse<T: Scalar>(matrix: &Sparse<T>, path: impl AsRef<Path>, format: Format) -> Result<()> {
    let path = path.as_ref();
    let (comm, shape) = (matrix.comm(), matrix.shape());
    format.check_holds::<T>(path)?;
    let entries = matrix.entries().map(|(row, col, value)| Entry::new(row, col, value));
    if format.is_dense() {
        return write_dense(&Dense::collect(comm, dense_slabs(comm, shape, format)?, entries)?, path, format);
    }
    check_output(comm, path, format, &[])?;
    check_finite(comm, path, entries)?;
    let mut entries = [matrix.values().len() as u64];
    comm.allreduce(&mut entries, Sum)?;
    let slabs = row_slabs(comm, shape, entries[0])?;
    let copy = (slabs != *matrix.layout()).then(|| matrix.redistribute(slabs)).transpose()?;
    let matrix = copy.as_ref().unwrap_or(matrix);

    let mut file = SharedFile::create(comm, path, DraftOptions::default)?;
    let create_values = |values: &Path| {
        // The values are as private as the index file that is replaced.
        let mode = path.metadata().map_or(DraftOptions::default().mode, |old| old.mode() & 0o666);
        SharedFile::create(comm, values, || DraftOptions {
            mode,
            replace: pair::belong_together(path, values),
        })
    };
    let mut values_file = values_path(path, format).as_deref().map(create_values).transpose()?;
    file.append_once(&encode::sparse_header::<T>(format, shape, entries[0]));
    let mut own = matrix.entries();
    for slab in rounds(comm, matrix.layout().rows()) {
        let range = matrix.row_starts()[slab.start]..matrix.row_starts()[slab.end];
        file.append(&encode::entries(format, own.by_ref().take(range.len())))?;
        if let Some(values_file) = &mut values_file {
            values_file.append(&encode::values(
                format,
                matrix.values()[range].iter().map(|value| value.parts().0),
            ))?;
        }
    }
    match values_file {
        Some(values_file) => file.commit_with(values_file),
        None => file.commit(),
    }
}

/// Writes like [`write_dense`] a thin matrix, such as a solution, that rank 0 holds column by column.
///
/// # Errors
/// As there, and if rank 0's `values` do not fill `shape`.
pub fn write_columns<T: Scalar>(
    comm: &Comm,
    shape: Shape,
    values: &[T],
    path: impl AsRef<Path>,
    format: Format,
) -> Result<()> {
    write_dense(&from_columns(comm, shape, values, format)?, path, format)
}

/// As [`write_columns`], for a single column. An `.npy` gets one dimension.
///
/// # Errors
/// As there.
pub fn write_vector<T: Scalar>(
    comm: &Comm,
    len: usize,
    values: &[T],
    path: impl AsRef<Path>,
    format: Format,
) -> Result<()> {
    write_array(&from_columns(comm, Shape::new(len, 1), values, format)?, path.as_ref(), format, true)
}

fn from_columns<T: Scalar>(comm: &Comm, shape: Shape, values: &[T], format: Format) -> Result<Dense<T>> {
    let whole = (comm.rank() == 0).then(|| Tile::new(0..shape.rows, 0..shape.cols, values.to_vec()));
    Dense::from_tiles_as(comm, dense_slabs(comm, shape, format)?, whole)
}

/// Refuses a matrix that no reader here would take back, such as a product that overflowed.
fn check_finite<T: Scalar>(comm: &Comm, path: &Path, entries: impl Iterator<Item = Entry<T>>) -> Result<()> {
    match first_not_finite(comm, entries)? {
        Some(value) => {
            Err(Error::io("write", path.display(), format_args!("{value} is not a finite number")))
        }
        None => Ok(()),
    }
}

/// This rank's local indices in each round. They run out before the last round on some ranks.
fn rounds(comm: &Comm, axis: &Axis) -> impl Iterator<Item = std::ops::Range<usize>> {
    let slabs = axis.blocks_of(comm.rank()).map(|slab| slab.local);
    slabs.chain(std::iter::repeat(0..0)).take(axis.block_count().div_ceil(comm.size()))
}
