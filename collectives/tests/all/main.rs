//! Tests of the public interface.

mod cartesian;
mod choice;
mod layouts;
mod plans;
mod simulation;
