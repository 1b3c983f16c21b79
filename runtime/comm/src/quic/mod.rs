//! QUIC between ranks: one endpoint for each rank, and one connection with one stream for each pair.
//!
//! quinn speaks the protocol. What is ours is the rate at which it sends, which is kept for each site that a rank sends to,
//! and not for each connection (as in RFC 3124).
//!
//! | module | job |
//! | --- | --- |
//! | [`endpoint`], [`socket`] | The connections, and the socket that they share |
//! | [`writer`] | Hands data to quinn no faster than the rate allows |
//! | [`congestion`] | A connection's window, and the passing on of its acknowledgements and losses |
//! | [`sharing`] | Asks the coordinator for a share of the links that the job's ranks have in common |
//! | [`uplink`] | All of a rank's paths, and the limit on their sum |
//! | [`backlog`] | Measures the stated bandwidths while a long queue stands |
//! | [`path`] | Decides the rate to one site |
//! | [`probe`], [`round`], [`share`], [`token_bucket`] | Its parts |
//!
//! Sizes are in bytes of UDP payload, rates in such bytes a second, and spans of time that are an `f64` in seconds.

mod backlog;
mod congestion;
mod endpoint;
mod path;
mod probe;
mod round;
mod share;
mod sharing;
#[cfg(test)]
mod simulation;
mod socket;
mod token_bucket;
mod uplink;
mod writer;

pub(crate) use quinn::RecvStream as Reader;

pub(crate) use self::endpoint::Endpoint;
pub(crate) use self::sharing::Paths;
pub(crate) use self::writer::Writer;
