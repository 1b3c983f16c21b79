//! Tests of the public interface.

mod cartesian;
mod choice;
mod clusters;
mod layouts;
mod nodes;
mod plans;
mod simulation;
