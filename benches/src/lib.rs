//! Benchmarks of tierlink's messages and collectives.
