//! Reading one file from many ranks.

mod header;
mod identity;
mod lines;
mod market;
pub(crate) mod npy;
mod number;
mod open;
pub(crate) mod pair;
mod repeats;
mod scan;
mod source;
mod stage;
mod text;

use std::path::Path;
use std::sync::atomic::AtomicBool;

use tierlink::Comm;

use self::header::Header;
pub use self::header::{Field, Format, Symmetry};
pub use self::identity::FileIdentity;
pub use self::open::OpenOptions;
use self::scan::scan;
use self::source::Source;
use crate::exchange::Exchange;
use crate::{
    Dense, Error, Layout, Position, Result, Scalar, Shape, Sparse, check_memory, pages, sum_all, write,
};

/// An open matrix file whose header is known. It can be read any number of times, into any layout.
///
/// The ranks that can see the file read disjoint parts of it at once, and pass each entry to its owner.
pub struct MatrixFile {
    comm: Comm,
    source: Source,
    /// The second file of a pair.
    values: Option<Source>,
    readers: Vec<usize>,
    header: Header,
    /// Whether a whole pass has shown that no entry is repeated in a harmful way.
    repeats_checked: AtomicBool,
}

impl MatrixFile {
    /// Opens a path or an http(s) URL, and recognises the format and any compression from the content. A path such
    /// as `a.tar.gz/b.mtx` names a member of an archive.
    ///
    /// # Errors
    /// If no rank can read it, ranks see different files at `path`, or its
    /// header is malformed or claims more than the file can hold.
    pub fn open(comm: &Comm, path: impl AsRef<Path>) -> Result<Self> {
        OpenOptions::new().open(comm, path)
    }

    /// The communicator that opened it.
    pub fn comm(&self) -> &Comm {
        &self.comm
    }

    /// Its path, or its URL without any password.
    pub fn name(&self) -> &str {
        self.source.name()
    }

    /// How it is stored.
    pub fn format(&self) -> Format {
        self.source.origin().format.unwrap_or(self.header.format())
    }

    /// What the user should be told: which member of an archive is read, and which headings of a table are not.
    pub fn notes(&self) -> &[String] {
        &self.source.origin().notes
    }

    /// Whether it is a NumPy array of one dimension. Its shape is then that of a column.
    pub fn is_vector(&self) -> bool {
        self.header.is_vector
    }

    /// The paths that it is read from: a file, an archive, or both files of a pair.
    pub fn paths(&self) -> Vec<&Path> {
        [&self.source].into_iter().chain(&self.values).map(Source::path).collect()
    }

    /// For `tierlink-solve`: saves what came from a pipe or an archive as files that can be opened again. A pair's
    /// values go to `values`. The communicator must have one rank.
    #[doc(hidden)]
    pub fn save_copy(&self, path: &Path, values: &Path) -> Result<()> {
        for (source, path) in [&self.source].into_iter().chain(&self.values).zip([path, values]) {
            tierlink_files::replace(path, |out| source.copy_to(out))
                .map_err(|error| Error::unstored(path.display(), &error))?;
        }
        Ok(())
    }

    /// The kind of its values.
    pub fn field(&self) -> Field {
        self.header.field
    }

    /// How much of the matrix it leaves out. Reading fills that in.
    pub fn symmetry(&self) -> Symmetry {
        self.header.symmetry
    }

    /// The shape of the matrix.
    pub fn shape(&self) -> Shape {
        self.header.shape
    }

    /// The number of entries in the file.
    pub fn stored(&self) -> u64 {
        self.header.stored
    }

    /// The size of the file, or of both files of a pair. Of a packed file or a table, it is that of the unpacked copy.
    pub fn bytes(&self) -> u64 {
        self.source.len() + self.values.as_ref().map_or(0, Source::len)
    }

    /// How much of it this rank has read so far.
    pub fn bytes_read(&self) -> u64 {
        self.source.bytes_read() + self.values.as_ref().map_or(0, Source::bytes_read)
    }

    /// Checks on rank 0 that a matrix can be written to `path` in `format`, and would not replace this one.
    ///
    /// # Errors
    /// If it cannot, or would.
    pub fn check_output(&self, path: &Path, format: Format) -> Result<()> {
        write::check_output(&self.comm, path, format, &self.paths())
    }

    /// Checks that its columns can be taken for vectors. A table of two lines such as `6,5` passes for a square
    /// matrix, but may as well be one vector with decimal commas. Not collective.
    ///
    /// # Errors
    /// If it is such a table.
    pub fn check_columns(&self) -> Result<()> {
        match &self.source.origin().doubt {
            Some((line, cause)) => Err(self.source.malformed(Position::Line(*line), cause.clone())),
            None => Ok(()),
        }
    }

    /// Reads it as a dense matrix. Duplicate entries add up.
    ///
    /// # Errors
    /// If the file is malformed or complex, the layout does not fit it, or memory is short.
    pub fn read_dense(&self, layout: Layout) -> Result<Dense> {
        self.read_dense_as(layout)
    }

    /// [`read_dense`](Self::read_dense) for any scalar. Single precision gets the nearest values.
    ///
    /// # Errors
    /// As there, except that a complex `T` takes any file, and if a value is too large for `T`.
    pub fn read_dense_as<T: Scalar>(&self, layout: Layout) -> Result<Dense<T>> {
        self.check_holds::<T>()?;
        layout.check_shape(self.shape())?;
        let mut matrix = Dense::zeros_as(&self.comm, layout.clone())?;
        let mut exchange = Exchange::new(&self.comm, &layout)?;
        let mut inbox = Vec::new();
        scan(self, |entries| {
            inbox.clear();
            exchange.deliver(entries, &mut inbox)?;
            matrix.add(&inbox);
            Ok(())
        })?;
        Ok(matrix)
    }

    /// Reads it as a sparse matrix. Duplicate entries add up, and only a dense format's zeros are left out.
    ///
    /// # Errors
    /// If the file is malformed or is complex and `T` is not, the layout does not fit it, or memory is short.
    pub fn read_sparse<T: Scalar>(&self, layout: Layout) -> Result<Sparse<T>> {
        Ok(self.load(layout)?.0)
    }

    /// The sparse matrix, and how many entries this rank decoded for it.
    pub(crate) fn load<T: Scalar>(&self, layout: Layout) -> Result<(Sparse<T>, u64)> {
        self.check_holds::<T>()?;
        layout.check_shape(self.shape())?;
        layout.check_ranks(&self.comm)?;
        let mirrored = if self.symmetry() == Symmetry::General { 1 } else { 2 };
        let share =
            if self.format().is_dense() { 0 } else { self.stored() * mirrored / self.comm.size() as u64 };
        // Each entry is held twice: as it arrives, with both indices, and in CSR.
        let rows = layout.local_shape(self.comm.rank()).rows as u64;
        check_memory(&self.comm, share * (12 + 2 * size_of::<T>() as u64) + rows * 8)?;

        let mut exchange = Exchange::new(&self.comm, &layout)?;
        let mut own = Vec::with_capacity((share + share / 8) as usize);
        pages::prefer_huge(&mut own);
        let (mut decoded, mut nonzero) = (0, Vec::new());
        scan::<T>(self, |entries| {
            decoded += entries.len() as u64;
            if !self.format().is_dense() {
                return exchange.deliver(entries, &mut own);
            }
            nonzero.clear();
            nonzero.extend(entries.iter().filter(|entry| { entry.value } != T::zeroed()));
            exchange.deliver(&nonzero, &mut own)
        })?;
        Ok((Sparse::assemble(&self.comm, layout, &own), decoded))
    }

    /// Gives every rank all values, column by column. This is for vectors and other thin matrices.
    ///
    /// # Errors
    /// If the file is malformed or complex, or memory is short.
    pub fn read_columns(&self) -> Result<Vec<f64>> {
        self.read_columns_as()
    }

    /// [`read_columns`](Self::read_columns) for any scalar.
    ///
    /// # Errors
    /// As [`read_dense_as`](Self::read_dense_as).
    pub fn read_columns_as<T: Scalar>(&self) -> Result<Vec<T>> {
        let shape = self.shape();
        self.accumulate(shape.area(), |sums, row, col, value| sums[row + col * shape.rows] += value)
    }

    /// Multiplies the matrix with the columns of `x` as it is read, without storing it.
    ///
    /// Every rank brings all of `x`, column by column, and gets all of the product.
    ///
    /// # Errors
    /// If the file is malformed or complex, or `x` is not a whole number of columns.
    pub fn multiply(&self, x: &[f64]) -> Result<Vec<f64>> {
        self.multiply_as(x)
    }

    /// [`multiply`](Self::multiply) for any scalar.
    ///
    /// # Errors
    /// As there, except that a complex `T` takes any file, and if a value is too large for `T`.
    pub fn multiply_as<T: Scalar>(&self, x: &[T]) -> Result<Vec<T>> {
        let (shape, len) = (self.shape(), x.len());
        if !len.is_multiple_of(shape.cols) {
            return Err(Error::invalid(format_args!("a {shape} matrix cannot multiply {len} values")));
        }
        let count = len / shape.cols.max(1);
        self.accumulate(Shape::new(shape.rows, count).area(), |sums, row, col, value| {
            (0..count).for_each(|k| sums[row + k * shape.rows] += value * x[col + k * shape.cols]);
        })
    }

    /// Calls `visit` with each entry's row, column and value, on the one rank that reads it. Mirror images are
    /// included, and duplicate entries come one by one.
    ///
    /// # Errors
    /// If the file is malformed or complex.
    pub fn for_each_entry(&self, visit: impl FnMut(usize, usize, f64)) -> Result<()> {
        self.for_each_entry_as(visit)
    }

    /// [`for_each_entry`](Self::for_each_entry) for any scalar.
    ///
    /// # Errors
    /// As [`read_dense_as`](Self::read_dense_as).
    pub fn for_each_entry_as<T: Scalar>(&self, mut visit: impl FnMut(usize, usize, T)) -> Result<()> {
        self.check_holds::<T>()?;
        scan::<T>(self, |entries| {
            entries.iter().for_each(|entry| visit(entry.row as usize, entry.col as usize, entry.value));
            Ok(())
        })
    }

    /// Lets `add` put each entry into `len` sums on the rank that read it, and adds up all ranks' sums.
    fn accumulate<T: Scalar>(&self, len: u64, add: impl Fn(&mut [T], usize, usize, T)) -> Result<Vec<T>> {
        check_memory(&self.comm, len.saturating_mul(size_of::<T>() as u64))?;
        let mut sums = vec![T::zeroed(); len as usize];
        self.for_each_entry_as(|row, col, value| add(&mut sums, row, col, value))?;
        sum_all(&self.comm, &mut sums)?;
        Ok(sums)
    }

    fn check_holds<T: Scalar>(&self) -> Result<()> {
        if self.field() == Field::Complex && !T::IS_COMPLEX {
            return Err(Error::invalid(format_args!(
                "{} holds a complex matrix, but a real one is needed",
                self.name()
            )));
        }
        Ok(())
    }
}

impl std::fmt::Debug for MatrixFile {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("MatrixFile")
            .field("name", &self.name())
            .field("shape", &self.shape())
            .finish_non_exhaustive()
    }
}
