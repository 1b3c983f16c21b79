//! The tierlink command.

fn main() {}
