//! What an output's name asks for, and which files writing it may replace.

use std::io;
use std::path::{Path, PathBuf};

use tierlink::Comm;
use tierlink_files::without_password;

use super::Compression;
use crate::read::pair;
use crate::{Error, Format, Result, Scalar, agree};

/// Extensions by which other programs expect compression, an archive, or a format that is not written here.
const FOREIGN_EXTENSIONS: &[&str] = &[
    "7z",
    "arrow",
    "br",
    "bz2",
    "feather",
    "gz",
    "gzip",
    "h5",
    "hb",
    "hdf",
    "hdf5",
    "jld",
    "jld2",
    "json",
    "lz",
    "lz4",
    "lzma",
    "mat",
    "nc",
    "npz",
    "ods",
    "parquet",
    "petsc",
    "pickle",
    "pkl",
    "pt",
    "rar",
    "rb",
    "rdata",
    "rds",
    "rsa",
    "rua",
    "safetensors",
    "tar",
    "tbz2",
    "tgz",
    "toml",
    "txz",
    "xls",
    "xlsx",
    "xml",
    "xz",
    "yaml",
    "yml",
    "z",
    "zip",
    "zst",
    "zstd",
];

impl Format {
    /// The format to write to `path`: the one `asked` for, or else [the one that its name suggests](Self::for_path).
    ///
    /// # Errors
    /// If the name promises other content, as `x.xlsx` and `x.tar.gz` do.
    pub fn for_output(path: &Path, asked: Option<Self>, dense: bool) -> Result<Self> {
        let format = asked.unwrap_or_else(|| Self::for_path(path, dense));
        let (compression, plain) = Compression::split(path);
        let extension = plain.extension().unwrap_or_default().to_string_lossy().to_lowercase();
        let fits = match extension.as_str() {
            "mtx" | "mm" => matches!(format, Self::Coordinate | Self::Array),
            "csv" => format == Self::Csv,
            "tsv" => format == Self::Tsv,
            "npy" => format == Self::Npy,
            "idx" => matches!(format, Self::Pair | Self::PairText),
            // These promise bytes of any kind, but not text.
            "bin" | "raw" | "val" => matches!(format, Self::Npy | Self::Pair),
            other => !FOREIGN_EXTENSIONS.contains(&other),
        };
        if fits {
            return check_format(path, format, compression).map(|()| format);
        }
        let cause = match asked {
            Some(format) => format!("a file in the format {format} is not what .{extension} stands for"),
            None => format!("tierlink does not write .{extension} files"),
        };
        let advice = "end the name in .mtx for Matrix Market, .npy for NumPy, .csv or .tsv for a table, or .idx for a pair; all but a pair may add .gz or .xz";
        Err(Error::io("write", path.display(), format_args!("{cause}; {advice}")))
    }

    /// Checks that values of `T` can be written to `path` in this format.
    ///
    /// # Errors
    /// If they are complex, and the format is neither Matrix Market nor `.npy`.
    pub fn check_holds<T: Scalar>(self, path: &Path) -> Result<()> {
        if !T::IS_COMPLEX || matches!(self, Self::Coordinate | Self::Array | Self::Npy) {
            return Ok(());
        }
        let cause = format_args!("the format {self} has no complex numbers; end the name in .mtx or .npy");
        Err(Error::io("write", path.display(), cause))
    }
}

fn check_format(path: &Path, format: Format, compression: Option<Compression>) -> Result<()> {
    let cause = match format {
        Format::Npz => "tierlink reads .npz files, but does not write them",
        Format::Pair | Format::PairText if compression.is_some() => "a pair of files cannot be compressed",
        _ => return Ok(()),
    };
    Err(Error::io("write", path.display(), cause))
}

/// The second file of a format that has one.
pub(super) fn values_path(path: &Path, format: Format) -> Option<PathBuf> {
    matches!(format, Format::Pair | Format::PairText).then(|| pair::values_path(path))
}

/// Checks on rank 0 that `path` can be written, so that long work does not end in a mistyped name.
///
/// # Errors
/// If it cannot.
pub fn check_writable(comm: &Comm, path: &Path) -> Result<()> {
    check_output(comm, path, Format::for_path(path, true), &[])
}

/// Checks on rank 0 that a matrix can be written to `path`, and that this replaces neither one of `inputs` nor a
/// file that the user has not named.
pub(crate) fn check_output(comm: &Comm, path: &Path, format: Format, inputs: &[&Path]) -> Result<()> {
    let check = || {
        check_format(path, format, Compression::split(path).0)?;
        let unwritable = |path: &Path, error| Error::io("write", path.display(), error);
        tierlink_files::check_output(path, inputs).map_err(|error| unwritable(path, error))?;
        let Some(values) = values_path(path, format) else { return Ok(()) };
        tierlink_files::check_output(&values, inputs)
            .and_then(|()| check_companion(path, &values))
            .map_err(|error| unwritable(&values, error))
    };
    agree(comm, if comm.rank() == 0 { check() } else { Ok(()) })
}

/// The user names only the index file. That stands for the `values` beside it only if the two are a pair already.
fn check_companion(indices: &Path, values: &Path) -> io::Result<()> {
    let name = without_password(&indices.display().to_string());
    let cause = if values == indices {
        "an index file cannot end in .val, since the values go there".to_owned()
    } else if tierlink_files::is_stream(indices) {
        format!("a pair is two files, so {name} cannot take it")
    } else if values.exists() && !pair::belong_together(indices, values) {
        format!(
            "the values of {name} would replace it, and it is not part of that pair; remove it or choose another name"
        )
    } else {
        return Ok(());
    };
    Err(io::Error::other(cause))
}
