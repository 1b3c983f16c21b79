//! Making programs load the shipped libraries where `LD_LIBRARY_PATH` cannot.
//!
//! The loader searches a program's `DT_RPATH` before that variable, and does not search at all for a library that is
//! linked by its path. But before either, it takes a library that is loaded already and has the wanted soname.

use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::io::{self, Read};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use super::cache::Cache;
use crate::files::is_path;
use crate::protocol::{Links, Staged};
use crate::shipping::{libraries, stub};

/// The files for `LD_PRELOAD`: none, unless `programs` that run in `dir` would get another file or none in place of a
/// `shipped` one. Every process of a rank loads them, so they are the last resort.
pub(super) fn needed(
    shipped: &Links,
    programs: &[PathBuf],
    dir: &Path,
    search_path: &OsStr,
    cache: &Cache,
) -> io::Result<Vec<OsString>> {
    if shipped.is_empty() {
        return Ok(Vec::new());
    }
    let list = |program: &PathBuf| libraries::needed_by(program, Some(search_path), "".as_ref());
    let loaded: Vec<_> = programs.iter().flat_map(list).collect();
    let is_missed = |(name, file): &&(OsString, Staged)| {
        if is_path(name) {
            return !cache.is_same(&dir.join(name), file);
        }
        loaded.iter().any(|found| found.name == *name && !cache.is_same(found.file.path.as_ref(), file))
    };
    let mut files = Vec::new();
    for (name, file) in shipped.iter().filter(is_missed) {
        let library = cache.path_of(file);
        let mut header = [0; stub::HEADER];
        File::open(&library)?.read_exact(&mut header)?;
        // The library itself may have no soname, or another one.
        let stub = cache
            .add("stub.so", &stub::library(&name.to_string_lossy(), &header, &library.to_string_lossy()))?;
        files.extend([library, stub].map(PathBuf::into_os_string));
    }
    match files.iter().find(|path| path.as_bytes().iter().any(|byte| b" :".contains(byte))) {
        Some(path) => {
            Err(io::Error::other(format!("cannot preload {}: it has a space or `:`", path.display())))
        }
        None => Ok(files),
    }
}
