//! A folder in the cache that looks like an installed MPI: headers, modules, the library, wrappers and pkg-config files.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs, io};

use tierlink_launch::mpi::Installation;
use tierlink_mpi::headers;

use super::compiler::{Compiler, Language};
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

/// `mpif.h` declares no interfaces, so gfortran 10 and later need this for a file that passes buffers of two types.
const ALLOW_MISMATCH: &str = "-fallow-argument-mismatch";
/// The file beside the modules that exists if their compiler takes that option.
const ALLOWS_MISMATCH: &str = "allows-argument-mismatch";
/// The archive with the modules' object code.
const MODULE_LIBRARY: &str = "mpi_modules";

/// What a compiler is given beyond the user's arguments.
pub(super) struct Flags {
    pub compile: Vec<String>,
    pub link: Vec<String>,
}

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
        let own = quote(&own.to_string_lossy());
        for (name, words) in TOOLS {
            let before = if words.starts_with("run") {
                // Build systems ask this to tell one MPI from another.
                format!("case $1 in --version | -version | -V) exec {own} --version ;; esac\n")
            } else {
                format!("TIERLINK_CACHE={cache} ")
            };
            self.0.add(&format!("bin/{name}"), &format!("#!/bin/sh\n{before}exec {own} {words} \"$@\"\n"))?;
        }
        for (name, language) in PACKAGES {
            let Ok(flags) = self.flags(&language.compiler(&mut Vec::new())) else { continue };
            let package = format!(
                "Name: {name}\nDescription: MPI on tierlink\nVersion: {}\nCflags: {}\nLibs: {}\n",
                env!("CARGO_PKG_VERSION"),
                flags.compile.join(" "),
                flags.link.join(" ")
            );
            self.0.add(&format!("lib/pkgconfig/{name}.pc"), &package)?;
        }
        Ok(())
    }

    pub(super) fn flags(&self, compiler: &Compiler) -> Result<Flags> {
        let mut compile = vec![format!("-I{}", self.root().join("include").display())];
        let mut link = Vec::new();
        if compiler.language == Language::Fortran {
            let modules = self.fortran_modules(compiler)?;
            compile.push(format!("-I{}", modules.display()));
            compile.extend(modules.join(ALLOWS_MISMATCH).exists().then(|| ALLOW_MISMATCH.to_owned()));
            link.extend([format!("-L{}", modules.display()), format!("-l{MODULE_LIBRARY}")]);
        }
        // The run path lets a program start by itself, as a job of one rank.
        let folder = self.0.folder().display();
        link.extend([format!("-L{folder}"), format!("-Wl,-rpath,{folder}"), "-lmpi".to_owned()]);
        Ok(Flags { compile, link })
    }

    /// Only the compiler that wrote a module can read it, so each gets a folder of its own on first use.
    fn fortran_modules(&self, compiler: &Compiler) -> Result<PathBuf> {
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
        let compile = |options: &[&str]| {
            run_in(draft.path(), compiler.command().args(options).args(["-c", "-fPIC", "mpi.f90"]))
        };
        match compile(&[ALLOW_MISMATCH]) {
            Ok(()) => fs::write(draft.path().join(ALLOWS_MISMATCH), "").map_err(unwritable)?,
            Err(_) => compile(&[])?,
        }
        run_in(draft.path(), Command::new("ar").args(["rcs", &format!("lib{MODULE_LIBRARY}.a"), "mpi.o"]))?;
        // Another job of a parallel build may have been quicker.
        match fs::rename(&draft, &folder) {
            Err(error) if !folder.is_dir() => Err(unwritable(error)),
            _ => Ok(folder),
        }
    }
}

/// Runs one step of making the Fortran modules.
fn run_in(folder: &Path, command: &mut Command) -> Result {
    let complaint = match command.current_dir(folder).output() {
        Ok(output) if output.status.success() => return Ok(()),
        Ok(output) => String::from_utf8_lossy(&output.stderr).trim_end().to_owned(),
        Err(error) => format!("cannot start `{}`: {error}", command.get_program().display()),
    };
    Err(Failure::failed(format_args!("cannot compile MPI's Fortran modules:\n{complaint}")))
}

/// `text` as one word of a POSIX shell. Paths and arguments hold no NUL, which alone cannot be quoted.
pub(super) fn quote(text: &str) -> String {
    shlex::try_quote(text).unwrap_or_default().into_owned()
}
