//! A folder in the cache that looks like an installed MPI: headers, modules, the library, wrappers and pkg-config files.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::{Path, PathBuf};
use std::{env, fs, io};

use tierlink_launch::mpi::Installation;
use tierlink_mpi::headers;

use super::compiler::Language;
use crate::failure::{Failure, Result};

/// The names that build systems call, and the `tierlink` command that each stands for.
const TOOLS: [(&str, &str); 8] = [
    ("mpicc", "mpicc"),
    ("mpicxx", "mpicxx"),
    ("mpic++", "mpicxx"),
    ("mpifort", "mpifort"),
    ("mpif90", "mpifort"),
    ("mpif77", "mpifort"),
    ("mpiexec", "run --mpi"),
    ("mpirun", "run --mpi"),
];

/// pkg-config's packages, by the names that Debian and MPICH use.
const PACKAGES: [(&str, Language); 5] = [
    ("mpi", Language::C),
    ("mpich", Language::C),
    ("mpi-c", Language::C),
    ("mpi-cxx", Language::Cxx),
    ("mpi-fort", Language::Fortran),
];

pub(super) struct Prefix(Installation);

impl Prefix {
    /// Makes sure of the library and the headers.
    pub(super) fn install() -> Result<Self> {
        let prefix = Self(Installation::for_building()?);
        prefix.0.add("include/mpi.h", headers::MPI_H)?;
        prefix.0.add("include/mpif.h", headers::MPIF_H)?;
        Ok(prefix)
    }

    pub(super) fn root(&self) -> &Path {
        self.0.prefix()
    }

    /// Adds the commands and the pkg-config files. Fortran's is left out on a machine that cannot compile Fortran.
    pub(super) fn add_tools(&self) -> Result {
        let own = env::current_exe()
            .map_err(|error| Failure::failed(format_args!("cannot find this command: {error}")))?;
        // They name the cache, so that they use this very folder wherever they are called from.
        let cache = quote(&self.root().parent().unwrap_or(self.root()).to_string_lossy());
        for (name, words) in TOOLS {
            let cache =
                if words.starts_with("run") { String::new() } else { format!("TIERLINK_CACHE={cache} ") };
            let script = format!("#!/bin/sh\n{cache}exec {} {words} \"$@\"\n", quote(&own.to_string_lossy()));
            self.0.add(&format!("bin/{name}"), &script)?;
        }
        for (name, language) in PACKAGES {
            let Ok(compile_flags) = self.compile_flags(language) else { continue };
            let package = format!(
                "Name: {name}\nDescription: MPI on tierlink\nVersion: {}\nCflags: {}\nLibs: {}\n",
                env!("CARGO_PKG_VERSION"),
                compile_flags.join(" "),
                self.link_flags().join(" ")
            );
            self.0.add(&format!("lib/pkgconfig/{name}.pc"), &package)?;
        }
        Ok(())
    }

    pub(super) fn compile_flags(&self, language: Language) -> Result<Vec<String>> {
        let mut folders = vec![self.root().join("include")];
        if language == Language::Fortran {
            folders.push(self.fortran_modules()?);
        }
        Ok(folders.iter().map(|folder| format!("-I{}", folder.display())).collect())
    }

    /// The run path lets a program start by itself, as a job of one rank.
    pub(super) fn link_flags(&self) -> Vec<String> {
        let folder = self.0.folder().display();
        vec![format!("-L{folder}"), format!("-Wl,-rpath,{folder}"), "-lmpi".to_owned()]
    }

    /// Only the compiler that wrote a module can read it, so each gets a folder of its own on first use.
    fn fortran_modules(&self) -> Result<PathBuf> {
        let compiler = Language::Fortran.compiler();
        let version =
            compiler.command().arg("--version").output().map_err(|error| compiler.cannot_start(&error))?;
        let mut hash = DefaultHasher::new();
        (version.stdout, format!("{:?}", compiler.command()), headers::MPI_MODULE).hash(&mut hash);
        let folder = self.root().join(format!("include/fortran-{:016x}", hash.finish()));
        if folder.is_dir() {
            return Ok(folder);
        }
        let unwritable =
            |error: io::Error| Failure::failed(format_args!("cannot make {}: {error}", folder.display()));
        let draft = tempfile::tempdir_in(self.root()).map_err(unwritable)?;
        fs::write(draft.path().join("mpi.f90"), headers::MPI_MODULE).map_err(unwritable)?;
        let compiled = compiler.command().args(["-fsyntax-only", "mpi.f90"]).current_dir(&draft).output();
        let compiled = compiled.map_err(|error| compiler.cannot_start(&error))?;
        if !compiled.status.success() {
            let complaint = String::from_utf8_lossy(&compiled.stderr);
            return Err(Failure::failed(format_args!(
                "cannot compile MPI's Fortran modules:\n{}",
                complaint.trim_end()
            )));
        }
        // Another job of a parallel build may have been quicker.
        match fs::rename(&draft, &folder) {
            Err(error) if !folder.is_dir() => Err(unwritable(error)),
            _ => Ok(folder),
        }
    }
}

/// `text` as one word of a POSIX shell. Paths and arguments hold no NUL, which alone cannot be quoted.
pub(super) fn quote(text: &str) -> String {
    shlex::try_quote(text).unwrap_or_default().into_owned()
}
