//! One module per command: its clap `Args`, whose doc comment is its help, and `run`.

mod bench;
mod completions;
mod deploy;
mod detached;
mod doctor;
mod dsmc;
mod explain;
mod kernel;
mod lu;
mod matrix;
#[cfg(feature = "mpi")]
mod mpi;
mod pack;
mod probe;
pub(crate) mod run;
mod solve;
mod status;
mod topo;
mod trace;

use crate::failure::Result;
use crate::output::Output;

#[derive(clap::Subcommand)]
pub(crate) enum Command {
    Run(Box<run::Args>),
    Status(status::Args),
    Attach(detached::Attach),
    Fetch(detached::Fetch),
    Stop(detached::Stop),
    Doctor(doctor::Args),
    Lu(lu::Args),
    Solve(Box<solve::Args>),
    Dsmc(Box<dsmc::Args>),
    Matrix(matrix::Args),
    Topo(topo::Args),
    Bench(bench::Args),
    Explain(explain::Args),
    Kernel(kernel::Args),
    Trace(trace::Args),
    Pack(pack::Args),
    Deploy(deploy::Args),
    /// Compile and link an MPI program in C, with cc or $TIERLINK_CC
    #[cfg(feature = "mpi")]
    #[command(after_help = "Example:\n  tierlink mpicc -O2 ring.c -o ring")]
    Mpicc(mpi::compiler::Args),
    /// Compile and link an MPI program in C++, with c++ or $TIERLINK_CXX
    #[cfg(feature = "mpi")]
    #[command(after_help = "Example:\n  tierlink mpicxx -O2 ring.cpp -o ring")]
    Mpicxx(mpi::compiler::Args),
    /// Compile and link an MPI program in Fortran, with gfortran or $TIERLINK_FC
    #[cfg(feature = "mpi")]
    #[command(after_help = "Example:\n  tierlink mpifort -O2 ring.f90 -o ring")]
    Mpifort(mpi::compiler::Args),
    #[cfg(feature = "mpi")]
    Mpi(mpi::Args),
    Completions(completions::Args),
}

impl Command {
    pub(crate) fn run(self, output: Output) -> Result {
        match self {
            Self::Run(args) => run::run(*args, output),
            Self::Doctor(args) => doctor::run(args, output),
            Self::Status(args) => status::run(args, output),
            Self::Attach(args) => detached::attach(args, output),
            Self::Fetch(args) => detached::fetch(args, output),
            Self::Stop(args) => detached::stop(args, output),
            Self::Lu(args) => lu::run(args, output),
            Self::Solve(args) => solve::run(&args, output),
            Self::Dsmc(args) => dsmc::run(*args, output),
            Self::Matrix(args) => matrix::run(args, output),
            Self::Bench(args) => bench::run(args, output),
            Self::Explain(args) => explain::run(args, output),
            Self::Topo(args) => topo::run(args, output),
            Self::Kernel(args) => kernel::run(args, output),
            Self::Trace(args) => trace::run(args, output),
            Self::Pack(args) => pack::run(args, output),
            Self::Deploy(args) => deploy::run(args, output),
            #[cfg(feature = "mpi")]
            Self::Mpicc(args) => mpi::compiler::run(mpi::compiler::Language::C, args, output),
            #[cfg(feature = "mpi")]
            Self::Mpicxx(args) => mpi::compiler::run(mpi::compiler::Language::Cxx, args, output),
            #[cfg(feature = "mpi")]
            Self::Mpifort(args) => mpi::compiler::run(mpi::compiler::Language::Fortran, args, output),
            #[cfg(feature = "mpi")]
            Self::Mpi(args) => mpi::run(args, output),
            Self::Completions(args) => completions::run(args, output),
        }
    }
}
