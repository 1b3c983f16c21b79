//! What the control plane, the network layer and the launcher all ask of the operating system.

pub(crate) mod cpus;
pub mod interfaces;
pub(crate) mod limits;
pub(crate) mod process;
pub mod sockets;
