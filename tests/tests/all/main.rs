//! End-to-end tests on real processes: one module per topic, in one binary since linking is slow.

mod collectives;
mod command_line;
mod dsmc;
mod lu;
mod network;
mod topo;
mod trace;
