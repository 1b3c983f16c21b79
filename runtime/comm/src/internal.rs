//! What tierlink's own launcher and tools need of this crate. **It is no part of the API**: any release may change
//! or remove it, so a crate that uses it must require this crate's exact version.
//!
//! No documented item names a type that is only here.

pub use crate::group::{Links, hierarchy_of};

/// The control protocol, for the launcher.
pub mod control {
    pub use crate::control::*;
}

/// Trace files, for the tools that read them.
pub mod trace {
    pub use crate::trace::*;
}
