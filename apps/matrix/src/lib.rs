//! Parallel matrix input and output on tierlink.
