//! Which of the launcher's files a program needs on a node, besides its executable.

pub(crate) mod libraries;
pub(crate) mod stub;
pub(crate) mod tree;
pub(crate) mod wrappers;
