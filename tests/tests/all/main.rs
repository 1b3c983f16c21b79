//! End-to-end tests on real processes: one module per topic, in one binary since linking is slow.

mod chaos;
mod collectives;
mod command_line;
mod compatibility;
mod deploy;
mod detached;
mod downloads;
mod dsmc;
mod examples;
mod faults;
mod launch;
mod lu;
mod manual;
mod mistakes;
mod mpi;
mod network;
mod privacy;
mod process;
mod service;
mod solve;
mod standalone;
mod survival;
mod topo;
mod trace;
mod windows;
