//! The shared libraries of an executable, as the system's loader finds them.

use std::env;
use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use elf::ElfStream;
use elf::abi::PT_INTERP;
use elf::endian::AnyEndian;
use memchr::memmem;
use serde::{Deserialize, Serialize};

use crate::files::{Fingerprint, is_path};

/// What is installed here belongs to the machine, and is often built for it, so a node's own copy is preferred.
const INSTALLED: [&str; 6] = ["/bin", "/lib", "/lib64", "/opt", "/sbin", "/usr"];

/// A library that a program loads on the launcher's machine.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Library {
    /// What the loader is asked for: a name to search for, or a path.
    pub(crate) name: OsString,
    pub(crate) file: Fingerprint,
}

pub(crate) fn is_installed(path: &Path) -> bool {
    INSTALLED.iter().any(|folder| path.starts_with(folder))
}

/// All that `executable` loads at its start, except for the `preloaded` files and what those displace. There are none
/// if it is a script, or statically linked, or for another kind of machine.
pub(crate) fn needed_by(executable: &Path, search_path: Option<&OsStr>, preloaded: &OsStr) -> Vec<Library> {
    let Some(loader) = loader_of(executable) else { return Vec::new() };
    let listing = list(&loader, executable, search_path, preloaded).unwrap_or_default();
    // The loader lists itself and what is preloaded, also by /etc/ld.so.preload, as it does a library that is linked by path.
    let is_no_dependency = |path: &Path| {
        is_installed(path)
            || path.file_name() == loader.file_name()
            || env::split_paths(preloaded).any(|preloaded| preloaded == path)
    };
    let library = |line: &[u8]| {
        // `\tNAME => PATH (ADDRESS)`, or `\tPATH (ADDRESS)` if the two are the same.
        let line = line[..memmem::rfind(line, b" (0x")?].trim_ascii_start();
        let (name, path) =
            memmem::find(line, b" => ").map_or((line, line), |at| (&line[..at], &line[at + 4..]));
        let name = Some(OsStr::from_bytes(name))
            .filter(|name| !(is_path(name) && is_no_dependency(name.as_ref())))?;
        let path = Path::new(OsStr::from_bytes(path)).canonicalize().ok()?;
        Some(Library { name: name.into(), file: Fingerprint::new(&path, &path.metadata().ok()?) })
    };
    listing.split(|&byte| byte == b'\n').filter_map(library).collect()
}

/// Whether `executable` finds each of the launcher's libraries here: that very file, or any if it is an installed one.
pub(crate) fn are_found(executable: &Path, search_path: Option<&OsStr>, wanted: &[Library]) -> Vec<bool> {
    // Preloading asks for each by name, also for those that only a missing library would have led to.
    let names: Vec<&OsStr> = wanted.iter().map(|library| &*library.name).collect();
    let found = needed_by(executable, search_path, &names.join(":".as_ref()));
    let is_found = |wanted: &Library| {
        let any_will_do = is_installed(wanted.file.path.as_ref());
        found
            .iter()
            .any(|found| found.name == wanted.name && (any_will_do || found.file.stat == wanted.file.stat))
    };
    // Without the loader the program cannot start at all, which is reported then.
    wanted.iter().map(|wanted| found.is_empty() || is_found(wanted)).collect()
}

/// What `ldd` does, without its shell. The loader runs none of the program's code.
fn list(path: &Path, executable: &Path, search_path: Option<&OsStr>, preloaded: &OsStr) -> Option<Vec<u8>> {
    let mut loader = Command::new(path);
    // glibc's has that option too, but then stops at a library that is missing.
    let is_glibc = path.file_name()?.as_bytes().starts_with(b"ld-linux");
    loader.args((!is_glibc).then_some("--list")).arg(executable.canonicalize().ok()?);
    loader.env("LD_TRACE_LOADED_OBJECTS", "1");
    loader.env("LD_PRELOAD", preloaded).envs(search_path.map(|path| ("LD_LIBRARY_PATH", path)));
    Some(loader.stdin(Stdio::null()).output().ok()?.stdout)
}

fn loader_of(executable: &Path) -> Option<PathBuf> {
    let file = File::open(executable).ok()?;
    let headers = ElfStream::<AnyEndian, _>::open_stream(&file).ok()?;
    let segment = headers.segments().iter().find(|segment| segment.p_type == PT_INTERP)?;
    let mut name = vec![0; segment.p_filesz.min(libc::PATH_MAX as u64) as usize];
    file.read_exact_at(&mut name, segment.p_offset).ok()?;
    Some(OsStr::from_bytes(name.strip_suffix(&[0])?).into())
}
