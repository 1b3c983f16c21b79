//! Keeping an MPI program from running as many jobs of one rank, which is what any other MPI library makes of it here.
//!
//! The executable that a rank starts is examined beforehand. What a script or an interpreter will start cannot be
//! known, so the ranks also get variables with which MPICH, its descendants and Open MPI fail, and print the reason.

use std::fs::File;
use std::path::Path;

use elf::abi::DT_NEEDED;
use elf::endian::AnyEndian;
use elf::symbol::Symbol;
use elf::{ElfStream, ParseError};

/// Every MPI program calls one of these, in C or through either Fortran binding.
const STARTS: [&str; 9] = [
    "MPI_Init",
    "MPI_Init_thread",
    "MPI_Session_init",
    "mpi_init_",
    "mpi_init__",
    "mpi_init_thread_",
    "mpi_init_thread__",
    "mpi_init_f08_",
    "mpi_init_thread_f08_",
];

/// How an executable gets its MPI.
#[derive(Debug, PartialEq)]
enum Linkage {
    /// From a shared library that ours can displace.
    Shared,
    OpenMpi,
    /// It holds an MPI library.
    Static,
}

/// Why `executable` cannot be one of `ranks` ranks, if it cannot.
pub(crate) fn objection(executable: &Path, has_mpi: bool, ranks: usize) -> Option<String> {
    // A single rank is a proper job under any library.
    if !has_mpi && ranks == 1 {
        return None;
    }
    let reason = match linkage(executable).ok()?? {
        Linkage::Shared if has_mpi => return None,
        Linkage::Shared => "is an MPI program; start it with `tierlink run --mpi`",
        Linkage::OpenMpi => {
            "is built for Open MPI, whose binary interface is not MPICH's; build it with `tierlink mpicc` or with \
             MPICH, and start it with `tierlink run --mpi`"
        }
        Linkage::Static => {
            "is statically linked to an MPI library, which tierlink cannot replace; link it to a shared one, and \
             start it with `tierlink run --mpi`"
        }
    };
    Some(format!("the program {} {reason}", executable.file_name()?.display()))
}

/// Whether the program calls Fortran 2008 bindings, which are in MPICH's own Fortran library if it links that.
pub(crate) fn uses_mpich_f08(executable: &Path) -> bool {
    let search = || -> Result<bool, ParseError> {
        let mut file = ElfStream::<AnyEndian, _>::open_stream(File::open(executable)?)?;
        let Some((symbols, names)) = file.dynamic_symbol_table()? else { return Ok(false) };
        let imports = symbols.iter().filter(Symbol::is_undefined);
        let mut imports = imports.filter_map(|symbol| names.get(symbol.st_name as usize).ok());
        Ok(imports.any(|name| name.contains("mpi_") && name.contains("_f08")))
    };
    search().unwrap_or(false)
}

/// `None` for a program that does not start MPI itself.
fn linkage(executable: &Path) -> Result<Option<Linkage>, ParseError> {
    let mut file = ElfStream::<AnyEndian, _>::open_stream(File::open(executable)?)?;
    let needed: Vec<u64> = (file.dynamic()?.into_iter().flatten())
        .filter(|entry| entry.d_tag == DT_NEEDED)
        .map(|entry| entry.d_val())
        .collect();
    let Some((symbols, names)) = file.dynamic_symbol_table()?.filter(|_| !needed.is_empty()) else {
        return static_linkage(file);
    };
    let named = symbols.iter().filter_map(|symbol| Some((names.get(symbol.st_name as usize).ok()?, symbol)));
    let (mut starts, mut uses_open_mpi) = (false, false);
    for (name, symbol) in named {
        starts |= symbol.is_undefined() && STARTS.contains(&name);
        // Open MPI's predefined handles are addresses of such objects.
        uses_open_mpi |= name.starts_with("ompi_mpi_");
    }
    let mut needed = needed.iter().filter_map(|&offset| names.get(offset as usize).ok());
    uses_open_mpi |= needed.any(|name| name.starts_with("libmpi_mpifh.") || name == "libmpi.so.40");
    if !starts {
        return static_linkage(file);
    }
    Ok(Some(if uses_open_mpi { Linkage::OpenMpi } else { Linkage::Shared }))
}

/// Only a real library has the profiling interface: serial builds of many programs have stubs called `MPI_Init`.
fn static_linkage(mut file: ElfStream<AnyEndian, File>) -> Result<Option<Linkage>, ParseError> {
    let Some((symbols, names)) = file.symbol_table()? else { return Ok(None) };
    let defined = symbols.iter().filter(|symbol| !symbol.is_undefined());
    let mut names = defined.filter_map(|symbol| names.get(symbol.st_name as usize).ok());
    Ok(names.any(|name| name == "PMPI_Init" || name == "PMPI_Init_thread").then_some(Linkage::Static))
}

/// The variables that make another MPI library fail in `MPI_Init`.
///
/// MPICH takes `PMI_PORT` for its launcher's `HOST:PORT`, and Open MPI looks for the component that `OMPI_MCA_hook`
/// names. Both print the name that they cannot find. It is too long for a DNS label, so no query leaves the node.
pub(crate) fn variables(has_mpi: bool, ranks: usize) -> Vec<(&'static str, String)> {
    let reason = match (has_mpi, ranks) {
        (false, 1) => return Vec::new(),
        (false, _) => {
            "this is an MPI program and needs `tierlink run --mpi` to run as one job of several ranks"
        }
        (true, _) => {
            "tierlink cannot replace the MPI library of this program; it is statically linked or LD_PRELOAD was lost"
        }
    };
    vec![("PMI_PORT", format!("{reason}:0")), ("OMPI_MCA_hook", reason.to_owned())]
}
