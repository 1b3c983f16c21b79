//! A distributed dense LU solver on tierlink.
