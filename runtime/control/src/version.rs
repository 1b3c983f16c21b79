//! The version that both ends of every connection compare before they say anything else.

/// Raised with every change to what ranks, agents and launchers say to each other.
pub const PROTOCOL_VERSION: u16 = 4;
