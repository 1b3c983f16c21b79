//! The folder that holds the MPI library under all its names.

use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::io::{self, Read};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use sha2::{Digest, Sha256};

use super::guard;
use crate::cache_folder::{in_cache, in_first_usable, link, note_use, publish};
use crate::files::hex;
use crate::shipping::{libraries, stub};
use crate::{Error, Result};

const SONAME: &str = "libmpi.so.12";

/// The same library by Debian's name.
const DEBIAN_SONAME: &str = "libmpich.so.12";

/// The library speaks MPI's standard binary interface if a file of this name is loaded, so it is never preloaded.
const STANDARD_INTERFACE: &str = "libmpi_abi.so.1";

/// MPICH's Fortran library, by its own name and by Debian's. Our symbols win over its own, but a program that uses its
/// `mpi_f08` needs it too. So each stub has a folder to itself, which is searched only where the real one is missing.
const BINDINGS: [&str; 2] = ["libmpifort.so.12", "libmpichfort.so.12"];

/// For the linker, and for programs that open the library by name.
const LINKS: [&str; 2] = ["libmpi.so", "libmpich.so"];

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
    /// The library for building programs, in `PREFIX/lib`.
    ///
    /// Build systems remember the prefix, so it stays the same for a version of tierlink, and is never trimmed.
    ///
    /// # Errors
    /// If this executable carries no library, or no cache folder can hold it.
    pub fn for_building() -> Result<Self> {
        let given = super::given_library();
        let library = Library::choose(given.as_deref()).map_err(|error| Error::Input(error.to_string()))?;
        in_cache(|cache| library.install(cache.join(concat!("mpi-", env!("CARGO_PKG_VERSION"), "/lib"))))
            .map_err(Error::system("install the MPI library"))
    }

    /// The folder above the library's.
    pub fn prefix(&self) -> &Path {
        self.folder.parent().unwrap_or(&self.folder)
    }

    /// Makes `PREFIX/name` an executable file that holds `text`.
    ///
    /// # Errors
    /// If it cannot be written.
    pub fn add(&self, name: &str, text: &str) -> Result<()> {
        let path = self.prefix().join(name);
        publish(&path, text.as_bytes())
            .map_err(|error| io::Error::other(format!("{}: {error}", path.display())))
            .map_err(Error::system("install the MPI library"))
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

    pub(crate) fn library(&self) -> PathBuf {
        self.folder.join(SONAME)
    }

    /// The files for `LD_PRELOAD`.
    pub(crate) fn preloads(&self) -> OsString {
        joined([SONAME, DEBIAN_SONAME].map(|name| self.folder.join(name)))
    }

    /// Every file that can stand in for one of MPICH's in `executable`.
    pub(crate) fn substitutes(&self, executable: &Path) -> OsString {
        let mut files =
            [SONAME, DEBIAN_SONAME, STANDARD_INTERFACE].map(|name| self.folder.join(name)).to_vec();
        if !guard::uses_mpich_f08(executable) {
            files.extend(BINDINGS.map(|name| stub_folder(&self.folder, name).join(name)));
        }
        joined(files)
    }

    /// The folders of the Fortran stubs whose real library none of the `programs` finds, nor any program here would.
    pub(crate) fn lacking_bindings(
        &self,
        programs: impl Iterator<Item = PathBuf>,
        search_path: Option<&OsStr>,
    ) -> OsString {
        let wanted = [self.preloads(), BINDINGS.join(":").into()].join(":".as_ref());
        let list = |program: PathBuf| libraries::needed_by(&program, search_path, &wanted);
        let mut found: Vec<_> = programs.flat_map(list).collect();
        if found.is_empty() {
            found = list("/bin/sh".into());
        }
        let lacking = BINDINGS.into_iter().filter(|&name| found.iter().all(|library| library.name != name));
        joined(lacking.map(|name| stub_folder(&self.folder, name)))
    }
}

fn stub_folder(folder: &Path, name: &str) -> PathBuf {
    folder.join(name).with_extension("stub")
}

fn joined(paths: impl IntoIterator<Item = PathBuf>) -> OsString {
    paths.into_iter().map(PathBuf::into_os_string).collect::<Vec<_>>().join(":".as_ref())
}

impl<'a> Library<'a> {
    fn choose(given: Option<&'a Path>) -> io::Result<Self> {
        given.map(Self::File).or(super::carried().map(Self::Carried)).ok_or_else(|| {
            io::Error::other("this tierlink has no MPI library: it was built without the feature `mpi`, or shipped here without --mpi")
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
        for name in [DEBIAN_SONAME, STANDARD_INTERFACE].into_iter().chain(BINDINGS) {
            let parent = if BINDINGS.contains(&name) { stub_folder(&folder, name) } else { folder.clone() };
            publish(&parent.join(name), &stub::library(name, &header, SONAME))?;
        }
        LINKS.iter().try_for_each(|name| link(&folder.join(name), SONAME.as_ref()))?;
        Ok(Installation { folder })
    }
}
