//! What ranks, agents and the coordinator say to each other, and the timing rules that they share.

pub(crate) mod beacon;
pub(crate) mod clock;
pub mod framing;
pub(crate) mod heartbeat;
pub(crate) mod messages;
pub(crate) mod notice;
pub(crate) mod rank_set;
