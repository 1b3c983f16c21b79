//! Hierarchical collective algorithms as pure plans, with their choice, verifier and simulator.
