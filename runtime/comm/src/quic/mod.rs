//! QUIC between ranks: one endpoint for each rank, and one connection with one stream for each pair.
//!
//! quinn speaks the protocol. What is ours is the rate at which it sends: [`path`] estimates the bandwidth and
//! [`pacer`] spaces the writes, while [`congestion`] sets the window, with [`loss`] to judge lost packets.

mod congestion;
mod endpoint;
mod loss;
mod pacer;
mod path;
mod writer;

pub(crate) use quinn::RecvStream as Reader;

pub(crate) use self::endpoint::Endpoint;
pub(crate) use self::writer::Writer;
