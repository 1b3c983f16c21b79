//! The system to solve, as the calling process knows it.
//!
//! The file that is solved is always the one on this machine. If the first chosen node sees that very file,
//! the nodes that do so read it, and other files at its path are ignored. Otherwise it is shipped whole to
//! each node.

use std::ffi::OsString;
use std::fs::{self, File, Permissions};
use std::io::{self, BufRead, BufReader};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use tempfile::TempDir;
use tierlink::Comm;
use tierlink_files::{Draft, DraftOptions, without_password};
use tierlink_lu::System;
use tierlink_matrix::{
    FileIdentity, Format, MatrixFile, OpenOptions, Shape, check_writable, write_columns, write_vector,
};

use crate::protocol::Matrix;
use crate::{Error, Result};

/// The names of a temporary copy of a matrix, and of a pair's values.
const COPIES: [&str; 2] = ["matrix", "values"];

/// `A X = B`: a square matrix, and right-hand sides that follow each other in one vector.
pub struct Problem {
    size: usize,
    pub(crate) matrix: Matrix,
    /// `None` for the matrix's default.
    pub(crate) right_hand_sides: Option<Vec<f64>>,
    /// The matrix's files on this machine.
    files: Vec<PathBuf>,
    /// All files that the user has named, which no output may replace.
    inputs: Vec<PathBuf>,
    /// Whether the right-hand side is an array of one dimension.
    is_vector: bool,
    notes: Vec<String>,
    _scratch: Option<TempDir>,
}

impl std::fmt::Debug for Problem {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Problem")
            .field("shape", &self.shape())
            .field("files", &self.files)
            .finish_non_exhaustive()
    }
}

impl Problem {
    /// `size` equations whose coefficients and right-hand side are uniform in ±0.5, as in [`System::random`].
    ///
    /// # Errors
    /// If `size` is 0.
    pub fn random(size: usize, seed: u64) -> Result<Self> {
        Self::new(size, Matrix::Random { size, seed }, Vec::new())
    }

    /// The matrix at a path or http(s) URL, with a right-hand side of ones. Only its header is checked here, unless
    /// it is packed or a table. A pipe, or a member that the path names in an archive, is copied to a temporary file.
    ///
    /// # Errors
    /// If it cannot be read, or is not a real square matrix.
    pub fn file(path: impl AsRef<Path>) -> Result<Self> {
        Self::pair(path, None, None)
    }

    /// As [`file`](Self::file), for a pair of files whose values or shape must be named.
    ///
    /// # Errors
    /// As there.
    pub fn pair(indices: impl AsRef<Path>, values: Option<&Path>, shape: Option<Shape>) -> Result<Self> {
        let (mut path, values) = (lasting(indices.as_ref())?, values.map(lasting).transpose()?);
        let options = OpenOptions::new().values(values.clone()).shape(shape);
        let (scratch, found, mut files, notes) = alone(|comm| {
            let file = options.open(comm, &path)?;
            System::check_matrix(&file)?;
            let files: Vec<PathBuf> = file.paths().into_iter().map(Path::to_owned).collect();
            let is_member = files[0] != path;
            let is_piped = files.iter().any(|path| path.exists() && !path.is_file());
            let scratch = (is_member || is_piped).then(|| copy_of(&file)).transpose()?;
            Ok((scratch, file.shape(), files, file.notes().to_vec()))
        })?;
        let inputs = files.clone();
        if let Some(scratch) = &scratch {
            files = COPIES[..files.len()].iter().map(|name| scratch.path().join(name)).collect();
            path.clone_from(&files[0]);
        }
        let values = files.get(1).cloned();
        let shape = values.is_some().then_some((found.rows, found.cols));
        let matrix = Matrix::File { path: path.into(), values: values.map(Into::into), shape };
        files.retain(|path| path.is_file());
        Ok(Self { inputs, notes, _scratch: scratch, ..Self::new(found.rows, matrix, files)? })
    }

    /// What the user should be told of how the files are read; see [`MatrixFile::notes`].
    pub fn notes(&self) -> &[String] {
        &self.notes
    }

    /// A matrix in memory, column by column, with a right-hand side of ones. It is written to a temporary
    /// file that only this user can read, from which the nodes can read it again after a loss.
    ///
    /// # Errors
    /// If `columns` does not have `size` x `size` finite entries, or the file cannot be written.
    pub fn dense(size: usize, columns: &[f64]) -> Result<Self> {
        let (shape, len) = (Shape::new(size, size), columns.len());
        if size == 0 || shape.area() != len as u64 {
            return Err(Error::input(format_args!("{len} values are no matrix of {size} equations")));
        }
        let (scratch, [path, _]) = scratch().map_err(Error::input)?;
        alone(|comm| Ok(write_columns(comm, shape, columns, &path, Format::Npy)?))?;
        Ok(Self { _scratch: Some(scratch), ..Self::file(path)? })
    }

    fn new(size: usize, matrix: Matrix, files: Vec<PathBuf>) -> Result<Self> {
        if size == 0 {
            return Err(Error::input("the system has no equations"));
        }
        Ok(Self {
            size,
            matrix,
            right_hand_sides: None,
            files,
            inputs: Vec::new(),
            is_vector: false,
            notes: Vec::new(),
            _scratch: None,
        })
    }

    /// Takes these right-hand sides.
    ///
    /// # Errors
    /// If they are not a whole number of vectors, or an entry is not finite.
    pub fn with_vectors(self, right_hand_sides: Vec<f64>) -> Result<Self> {
        System::check_vectors(self.size, &right_hand_sides).map_err(Error::from_lu)?;
        Ok(Self { right_hand_sides: Some(right_hand_sides), is_vector: false, ..self })
    }

    /// Takes each column of a file as a right-hand side.
    ///
    /// # Errors
    /// If the file is unreadable, malformed or complex, or does not have a row for each equation.
    pub fn with_right_hand_sides(mut self, path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref();
        let (vectors, paths, notes, is_vector) = alone(|comm| {
            let file = MatrixFile::open(comm, path)?;
            let paths: Vec<PathBuf> = file.paths().into_iter().map(Path::to_owned).collect();
            Ok((System::read_vectors(self.size, &file)?, paths, file.notes().to_vec(), file.is_vector()))
        })?;
        self.inputs.extend(paths);
        self.notes.extend(notes);
        Ok(Self { is_vector, ..self.with_vectors(vectors)? })
    }

    /// Writes a solution, in the form of the right-hand sides.
    pub(crate) fn write_solution(&self, path: &Path, x: &[f64]) -> Result<()> {
        let format = Format::for_path(path, true);
        alone(|comm| match self.is_vector {
            true => Ok(write_vector(comm, self.size, x, path, format)?),
            false => Ok(write_columns(comm, self.shape(), x, path, format)?),
        })
    }

    /// The shape of B, and of X.
    pub fn shape(&self) -> Shape {
        Shape::new(self.size, self.right_hand_sides.as_ref().map_or(1, |vectors| vectors.len() / self.size))
    }

    /// Finds out before the work whether `path` can be written, and is neither an input nor the `history`.
    pub(crate) fn check_output(&self, path: &Path, history: Option<&PathBuf>) -> Result<()> {
        let format = Format::for_output(path, None, true).map_err(Error::input)?;
        let values = (format == Format::Pair).then(|| path.with_extension("val"));
        for path in [path].into_iter().chain(values.as_deref()) {
            let name = without_password(&path.display().to_string());
            tierlink_files::check_output(path, self.inputs.iter().chain(history))
                .map_err(|error| Error::input(format_args!("cannot write {name}: {error}")))?;
        }
        alone(|comm| Ok(check_writable(comm, path)?))
    }

    /// The size of the matrix's files on this machine: 0 if the ranks generate or download it.
    pub(crate) fn file_bytes(&self) -> u64 {
        self.files.iter().filter_map(|path| fs::metadata(path).ok()).map(|file| file.len()).sum()
    }

    /// Tells this matrix from others, by its bytes if it has files here. Should a URL come to serve another, the
    /// solution is still checked against that one.
    pub(crate) fn fingerprint(&self) -> Result<String> {
        let mut crc = crc32fast::Hasher::new();
        match &self.matrix {
            Matrix::Random { size, seed } => return Ok(format!("{size} equations, seed {seed}")),
            Matrix::File { path, .. } if self.files.is_empty() => {
                crc.update(without_password(&path.to_string_lossy()).as_bytes())
            }
            Matrix::File { .. } => {}
        }
        for path in &self.files {
            let mut add = || -> io::Result<()> {
                let mut file = BufReader::with_capacity(1 << 20, File::open(path)?);
                while let bytes @ [_, ..] = file.fill_buf()? {
                    crc.update(bytes);
                    let len = bytes.len();
                    file.consume(len);
                }
                Ok(())
            };
            add().map_err(|error| Error::input(format_args!("cannot read {}: {error}", path.display())))?;
        }
        Ok(format!("{} equations, {} bytes, CRC-32 {:08x}", self.size, self.file_bytes(), crc.finalize()))
    }

    /// The matrix's files on this machine as they are at present.
    pub(crate) fn identities(&self) -> Result<Vec<(OsString, FileIdentity)>> {
        let identify = |path: &PathBuf| match identity_of(path) {
            Ok(identity) => Ok((path.into(), identity)),
            Err(error) => Err(Error::input(format_args!("cannot read {}: {error}", path.display()))),
        };
        self.files.iter().map(identify).collect()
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

pub(crate) fn identity_of(path: &Path) -> io::Result<FileIdentity> {
    // Opening a pipe would wait for a writer.
    if !fs::metadata(path)?.is_file() {
        return Err(io::Error::other("it is not a regular file"));
    }
    FileIdentity::of(&File::open(path)?)
}

/// A new temporary folder that is closed to other users.
fn private_folder() -> io::Result<TempDir> {
    tempfile::Builder::new().prefix("tierlink-matrix-").permissions(Permissions::from_mode(0o700)).tempdir()
}

/// An empty file in `folder` that is closed to other users. Whatever replaces it is too.
fn private_file(folder: &TempDir, name: &str) -> io::Result<PathBuf> {
    let path = folder.path().join(name);
    Draft::with_options(&path, DraftOptions { mode: 0o600, replace: false })?.commit()?;
    Ok(path)
}

/// A private folder with empty files named [`COPIES`].
fn scratch() -> tierlink_matrix::Result<(TempDir, [PathBuf; 2])> {
    let make = || -> io::Result<_> {
        let folder = private_folder()?;
        let paths = [private_file(&folder, COPIES[0])?, private_file(&folder, COPIES[1])?];
        Ok((folder, paths))
    };
    make().map_err(|error| tierlink_matrix::Error::Invalid(format!("cannot make a temporary file: {error}")))
}

/// Copies a matrix to files that nodes can be sent, and can read again after a loss.
fn copy_of(file: &MatrixFile) -> tierlink_matrix::Result<TempDir> {
    // A fault that the nodes found would be reported under the copy's name.
    file.for_each_entry(|_, _, _| {})?;
    let (folder, [path, values]) = scratch()?;
    file.save_copy(&path, &values)?;
    Ok(folder)
}

/// A name that means the same on any node, if it is that of a file.
fn lasting(path: &Path) -> Result<PathBuf> {
    match fs::metadata(path) {
        Ok(file) if file.is_file() && path.starts_with("/dev") => fs::canonicalize(path),
        Ok(file) if file.is_file() => std::path::absolute(path),
        // A URL, a pipe, a member of an archive, or something that opening will report.
        _ => Ok(path.to_owned()),
    }
    .map_err(|error| Error::input(format_args!("cannot read {}: {error}", path.display())))
}

/// Files are read and written by jobs, so this process becomes a job of one rank for a moment.
fn alone<T>(work: impl FnOnce(&Comm) -> tierlink_lu::Result<T>) -> Result<T> {
    crate::rank::serve_task_if_asked();
    tierlink::run(|comm| Ok(work(comm))).map_err(Error::grid)?.map_err(Error::from_lu)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_matrix_from_memory_is_closed_to_other_users() {
        let problem = Problem::dense(1, &[2.0]).unwrap();
        let mode = |path: &Path| path.metadata().unwrap().permissions().mode() & 0o777;
        let file = &problem.files[0];
        assert_eq!([mode(file), mode(file.parent().unwrap())], [0o600, 0o700]);
    }
}
