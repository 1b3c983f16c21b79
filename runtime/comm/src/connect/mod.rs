//! Finds a route between two ranks, and yields an authenticated connection over it. It knows nothing of frames.
//!
//! A pair is connected when either rank first asks. From the top down:
//!
//! | module | job |
//! | --- | --- |
//! | [`connector`] | Starts the rest, and takes the calls of the layers above |
//! | [`accept`] | Answers other ranks |
//! | [`dial`] | Races the routes to a peer, retries them, and reports a peer that none reaches |
//! | [`attempt`], [`race`] | Tries one route once, at each of the peer's addresses |
//! | [`arbitrate`] | Picks the one connection that both ranks use |
//! | [`tcp_health`], [`tcp_info`] | Notices a cut under a TCP connection that the engine polls |
//! | [`authenticate`] | The handshake, and the keys for TLS |
//! | [`connection`], [`pair`] | What is yielded, and the state of each pair |
//! | [`addresses`], [`listen`] | Opens this rank's ports, and tells where other ranks listen |
//! | [`unix`], [`tunnel`], [`gateway`] | The routes within a node, through the launcher, and through a gateway |
//! | [`memfd`], [`handover`] | Memory that the ranks of a node share, and passing a window's to them |
//! | [`route`] | Which routes a pair may take, and which of them are encrypted |
//!
//! A rank that runs out of descriptors, or of memory to share, treats that route as failed. If a later route
//! works, a warning names the limit, and otherwise the error does.

mod accept;
mod addresses;
mod arbitrate;
mod attempt;
mod authenticate;
mod byte_stream;
mod connection;
mod connector;
mod dial;
mod error;
mod gateway;
mod handover;
mod listen;
mod memfd;
mod pair;
mod race;
mod route;
mod tcp_health;
mod tcp_info;
mod tunnel;
mod unix;

pub(crate) use self::byte_stream::{Duplex, Writer, WriterStatistics};
pub(crate) use self::connection::{
    Incoming, LimitersRequest, PolledConnection, SharedFiles, SharedSizes, StreamConnection,
};
pub(crate) use self::connector::Connector;
pub(crate) use self::error::StartError;
pub(crate) use self::handover::{Recipient, hand_over};
pub(crate) use self::memfd::sealed_memory;
pub(crate) use self::pair::Pair;
pub(crate) use self::route::{Route, RoutePolicy};
