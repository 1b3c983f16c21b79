//! The folder that holds the MPI library under all its names.

use std::ffi::OsString;
use std::fs::{self, DirBuilder, File};
use std::io::{self, Read, Write};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{DirBuilderExt, symlink};
use std::path::{Path, PathBuf};

use sha2::{Digest, Sha256};
use tierlink_files::{Draft, DraftOptions};

use super::stub;
use crate::cache_folder::{in_first_usable, note_use};
use crate::files::hex;
use crate::{Error, Result};

const SONAME: &str = "libmpi.so.12";

/// MPICH's other libraries, by its own names and by Debian's.
const STUBS: [&str; 5] =
    ["libmpich.so.12", "libmpifort.so.12", "libmpichfort.so.12", "libmpicxx.so.12", "libmpichcxx.so.12"];

/// For the linker, and for programs that open the library by name.
const LINKS: [&str; 2] = ["libmpi.so", "libmpich.so"];

/// The library speaks MPI's standard binary interface if a file of this name is loaded, so it is never preloaded.
const STANDARD_INTERFACE: &str = "libmpi_abi.so.1";

/// A folder that holds the MPI library.
#[derive(Debug)]
pub struct Installation {
    folder: PathBuf,
}

enum Library<'a> {
    Carried(&'a [u8]),
    File(&'a Path),
}

impl Installation {
    /// The library for building programs, in `PREFIX/lib`, with the `files` that `PREFIX` is to hold besides.
    ///
    /// Build systems remember the prefix, so it stays the same for a version of tierlink, and is never trimmed.
    ///
    /// # Errors
    /// If this executable carries no library, or no cache folder can hold it.
    pub fn for_building(files: impl Fn(&Path) -> Vec<(&'static str, Vec<u8>)>) -> Result<Self> {
        let given = super::given_library();
        let library = Library::choose(given.as_deref()).map_err(|error| Error::Input(error.to_string()))?;
        let installed = in_first_usable(None, |cache| {
            let prefix = cache.join(concat!("mpi-", env!("CARGO_PKG_VERSION")));
            let installation = library.install(prefix.join("lib"))?;
            files(&prefix).iter().try_for_each(|(name, content)| publish(&prefix.join(name), content))?;
            Ok(installation)
        });
        installed.map_err(Error::system("install the MPI library"))
    }

    /// The `given` library or the carried one, in an entry of the cache that is named after it.
    pub(crate) fn for_running(cache: Option<&Path>, given: Option<&Path>) -> io::Result<Self> {
        let library = Library::choose(given)?;
        // Every start needs the name, so it comes from a fast checksum. The content is compared in any case.
        let name = hex(&match library {
            Library::Carried(bytes) => Sha256::digest(format!("{} {}", bytes.len(), crc32fast::hash(bytes))),
            Library::File(path) => Sha256::digest(path.as_os_str().as_bytes()),
        });
        let installation = in_first_usable(cache, |cache| library.install(cache.join(&name)))?;
        note_use(&installation.folder);
        Ok(installation)
    }

    /// Where `libmpi.so` is.
    pub fn folder(&self) -> &Path {
        &self.folder
    }

    /// The files for `LD_PRELOAD`.
    pub(crate) fn preloads(&self) -> OsString {
        let files = [SONAME].iter().chain(&STUBS).map(|name| self.folder.join(name).into_os_string());
        files.collect::<Vec<_>>().join(":".as_ref())
    }
}

impl<'a> Library<'a> {
    fn choose(given: Option<&'a Path>) -> io::Result<Self> {
        given.map(Self::File).or(super::carried().map(Self::Carried)).ok_or_else(|| {
            io::Error::other("this build of tierlink has no MPI library; build it with the feature `mpi`")
        })
    }

    fn install(&self, folder: PathBuf) -> io::Result<Installation> {
        if folder.as_os_str().as_bytes().iter().any(|byte| b" :;$".contains(byte)) {
            return Err(io::Error::other("the loader cannot take a path with a space, `:`, `;` or `$`"));
        }
        let library = folder.join(SONAME);
        match self {
            Self::Carried(bytes) => publish(&library, bytes)?,
            Self::File(path) => link(&library, path)?,
        }
        let mut header = [0; stub::HEADER];
        File::open(&library)?.read_exact(&mut header)?;
        for name in STUBS.iter().chain(&[STANDARD_INTERFACE]) {
            publish(&folder.join(name), &stub::library(name, &header, SONAME))?;
        }
        LINKS.iter().try_for_each(|name| link(&folder.join(name), SONAME.as_ref()))?;
        Ok(Installation { folder })
    }
}

fn make_parent(path: &Path) -> io::Result<()> {
    path.parent().map_or(Ok(()), |parent| DirBuilder::new().recursive(true).mode(0o700).create(parent))
}

/// Makes `path` hold `content`. A file that is right already is never replaced: on NFS, that would kill the processes
/// of other nodes that have it mapped.
fn publish(path: &Path, content: &[u8]) -> io::Result<()> {
    if path.is_symlink() {
        fs::remove_file(path)?;
    }
    let found = holds(path, content);
    if matches!(found, Ok(true)) {
        return Ok(());
    }
    make_parent(path)?;
    let written = Draft::with_options(path, DraftOptions { mode: 0o700, replace: found.is_ok() })
        .and_then(|draft| draft.file().write_all(content).and_then(|()| draft.commit()));
    unless_present(written)
}

fn holds(path: &Path, content: &[u8]) -> io::Result<bool> {
    let (mut file, mut piece) = (File::open(path)?, vec![0; content.len().clamp(1, crate::protocol::CHUNK)]);
    if file.metadata()?.len() != content.len() as u64 {
        return Ok(false);
    }
    for expected in content.chunks(piece.len()) {
        file.read_exact(&mut piece[..expected.len()])?;
        if piece[..expected.len()] != *expected {
            return Ok(false);
        }
    }
    Ok(true)
}

fn link(path: &Path, target: &Path) -> io::Result<()> {
    if fs::read_link(path).is_ok_and(|present| present == target) {
        return Ok(());
    }
    make_parent(path)?;
    match symlink(target, path) {
        Err(_) if fs::read_link(path).is_ok_and(|present| present == target) => Ok(()),
        Err(error) if error.kind() == io::ErrorKind::AlreadyExists => {
            fs::remove_file(path).and_then(|()| symlink(target, path))
        }
        made => made,
    }
}

/// Another process may have been quicker.
fn unless_present(made: io::Result<()>) -> io::Result<()> {
    made.or_else(|error| if error.kind() == io::ErrorKind::AlreadyExists { Ok(()) } else { Err(error) })
}
