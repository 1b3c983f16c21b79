//! The system to solve, as the calling process knows it.

use std::ffi::OsString;
use std::fs;
use std::path::{Path, PathBuf};

use tempfile::TempDir;
use tierlink::Comm;
use tierlink_lu::System;
use tierlink_matrix::{Format, MatrixFile, OpenOptions, Shape, write_columns};

use crate::protocol::{FileIdentity, Matrix};
use crate::{Error, Result};

/// `A X = B`: a square matrix, and right-hand sides that follow each other in one vector.
#[derive(Debug)]
pub struct Problem {
    size: usize,
    pub(crate) matrix: Matrix,
    /// `None` for the matrix's default.
    pub(crate) right_hand_sides: Option<Vec<f64>>,
    /// The matrix's files on this machine.
    files: Vec<PathBuf>,
    vector_file: Option<PathBuf>,
    _scratch: Option<TempDir>,
}

impl Problem {
    /// `size` equations whose coefficients and right-hand side are uniform in ±0.5, as in [`System::random`].
    ///
    /// # Errors
    /// If `size` is 0.
    pub fn random(size: usize, seed: u64) -> Result<Self> {
        Self::new(size, Matrix::Random { size, seed }, Vec::new())
    }

    /// The matrix at a path or http(s) URL, with a right-hand side of ones. Only its header is checked here.
    ///
    /// # Errors
    /// If it cannot be read, is a pipe, or is not a real square matrix.
    pub fn file(path: impl AsRef<Path>) -> Result<Self> {
        Self::pair(path, None, None)
    }

    /// As [`file`](Self::file), for a pair of files whose values or shape must be named.
    ///
    /// # Errors
    /// As there.
    pub fn pair(indices: impl AsRef<Path>, values: Option<&Path>, shape: Option<Shape>) -> Result<Self> {
        let (path, values) = (lasting(indices.as_ref())?, values.map(lasting).transpose()?);
        let options = OpenOptions::new().values(values.clone()).shape(shape);
        let (format, found) = alone(|comm| {
            let file = options.open(comm, &path)?;
            System::check_matrix(&file).map(|()| (file.format(), file.shape()))
        })?;
        let is_pair = matches!(format, Format::Pair | Format::PairText);
        let values = values.or_else(|| is_pair.then(|| path.with_extension("val")));
        let files = [Some(&path), values.as_ref()]
            .into_iter()
            .flatten()
            .filter(|path| path.is_file())
            .cloned()
            .collect();
        let shape = is_pair.then_some((found.rows, found.cols));
        Self::new(
            found.rows,
            Matrix::File { path: path.into(), values: values.map(Into::into), shape },
            files,
        )
    }

    /// A matrix in memory, column by column, with a right-hand side of ones. It is written to a temporary
    /// file, from which the nodes can read it again after a loss.
    ///
    /// # Errors
    /// If `columns` does not have `size` x `size` finite entries, or the file cannot be written.
    pub fn dense(size: usize, columns: &[f64]) -> Result<Self> {
        let (shape, len) = (Shape::new(size, size), columns.len());
        if size == 0 || shape.area() != len as u64 {
            return Err(Error::input(format_args!("{len} values are no matrix of {size} equations")));
        }
        let scratch = tempfile::Builder::new().prefix("tierlink-matrix-").tempdir();
        let scratch =
            scratch.map_err(|error| Error::input(format_args!("cannot make a temporary folder: {error}")))?;
        let path = scratch.path().join("matrix.npy");
        alone(|comm| Ok(write_columns(comm, shape, columns, &path, Format::Npy)?))?;
        Ok(Self { _scratch: Some(scratch), ..Self::file(path)? })
    }

    fn new(size: usize, matrix: Matrix, files: Vec<PathBuf>) -> Result<Self> {
        if size == 0 {
            return Err(Error::input("the system has no equations"));
        }
        Ok(Self { size, matrix, right_hand_sides: None, files, vector_file: None, _scratch: None })
    }

    /// Takes these right-hand sides.
    ///
    /// # Errors
    /// If they are not a whole number of vectors, or an entry is not finite.
    pub fn with_vectors(self, right_hand_sides: Vec<f64>) -> Result<Self> {
        System::check_vectors(self.size, &right_hand_sides).map_err(Error::from_lu)?;
        Ok(Self { right_hand_sides: Some(right_hand_sides), ..self })
    }

    /// Takes each column of a file as a right-hand side.
    ///
    /// # Errors
    /// If the file is unreadable, malformed or complex, or does not have a row for each equation.
    pub fn with_right_hand_sides(self, path: impl AsRef<Path>) -> Result<Self> {
        let vectors = alone(|comm| System::read_vectors(self.size, &MatrixFile::open(comm, &path)?))?;
        Self { vector_file: Some(path.as_ref().to_owned()), ..self }.with_vectors(vectors)
    }

    /// The shape of B, and of X.
    pub fn shape(&self) -> Shape {
        Shape::new(self.size, self.right_hand_sides.as_ref().map_or(1, |vectors| vectors.len() / self.size))
    }

    /// Finds out before the work whether `path` can be written, and is neither an input nor the `history`.
    pub(crate) fn check_output(&self, path: &Path, history: Option<&PathBuf>) -> Result<()> {
        tierlink_files::check_output(path, self.files.iter().chain(&self.vector_file).chain(history))
            .map_err(|error| Error::input(format_args!("cannot write {}: {error}", path.display())))
    }

    /// The size of the matrix's files on this machine: 0 if the ranks generate or download it.
    pub(crate) fn file_bytes(&self) -> u64 {
        self.files.iter().filter_map(|path| fs::metadata(path).ok()).map(|file| file.len()).sum()
    }

    pub(crate) fn identities(&self) -> Vec<(OsString, FileIdentity)> {
        self.files.iter().filter_map(|path| Some((path.into(), FileIdentity::of(path)?))).collect()
    }

    /// The files to ship to nodes that do not see them, each with its name there, and the matrix by those names.
    pub(crate) fn shipped(&self) -> (Vec<(&Path, PathBuf)>, Matrix) {
        let mut matrix = self.matrix.clone();
        let mut shipped = Vec::new();
        if let Matrix::File { path, values, .. } = &mut matrix {
            for (folder, path) in [("matrix", Some(path)), ("values", values.as_mut())] {
                if let Some(path) = path
                    && let Some(file) = self.files.iter().find(|file| file.as_os_str() == path)
                {
                    let name = Path::new(folder).join(file.file_name().unwrap_or_default());
                    *path = name.clone().into();
                    shipped.push((file.as_path(), name));
                }
            }
        }
        (shipped, matrix)
    }
}

/// A name that means the same on any node, and can be read more than once.
fn lasting(path: &Path) -> Result<PathBuf> {
    let unusable =
        |cause: &dyn std::fmt::Display| Error::input(format_args!("cannot read {}: {cause}", path.display()));
    match fs::metadata(path) {
        // A URL, or a missing file, which opening will report.
        Err(_) => Ok(path.to_owned()),
        Ok(file) if file.is_file() && path.starts_with("/dev") => {
            fs::canonicalize(path).map_err(|error| unusable(&error))
        }
        Ok(file) if file.is_file() || file.is_dir() => {
            std::path::absolute(path).map_err(|error| unusable(&error))
        }
        Ok(_) => Err(unusable(
            &"the matrix is read more than once, so it cannot come from a pipe; save it to a file",
        )),
    }
}

pub(crate) fn write_output(path: &Path, shape: Shape, x: &[f64]) -> Result<()> {
    alone(|comm| Ok(write_columns(comm, shape, x, path, Format::for_path(path, true))?))
}

/// Files are read and written by jobs, so this process becomes a job of one rank for a moment.
fn alone<T>(work: impl FnOnce(&Comm) -> tierlink_lu::Result<T>) -> Result<T> {
    crate::rank::serve_task_if_asked();
    tierlink::run(|comm| Ok(work(comm))).map_err(Error::grid)?.map_err(Error::from_lu)
}
