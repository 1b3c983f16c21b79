//! The calls that a front end for another language stands on, as tierlink's MPI library does.
//!
//! **This module is no part of the stable API.** Any release may change it.
//!
//! Data here is bytes at an address, ranks are world ranks, and each call is told the name and the caller that
//! reports and traces should show. Starting a request never waits, however many are unfinished.

mod collective;
mod communicator;
mod memory;
mod point_to_point;
mod reducer;
mod request;
pub mod window;

pub use self::collective::{
    Collective, Operator, collective, reserve_turn, start_collective, start_uneven_allgather, start_varied,
    varied_blocks,
};
pub use self::communicator::{Agreement, ContextId, agree, allgather, broadcast, is_revoked, open, revoke};
pub use self::memory::Memory;
pub use self::point_to_point::{
    Message, matched_probe, probe, receive, send, start_matched_receive, start_receive, start_receive_vector,
    start_send,
};
pub use self::reducer::Reducer;
pub use self::request::{
    EngineLock, Interruption, Request, Waited, WholeCall, enter, finish, lock, requests_behind, whole_call,
};
pub use crate::call_site::{Call, set_locator};
pub use crate::engine::DueReduction;
pub use crate::engine::task::{Cancellation, Filter, Outcome, Turn};
pub use crate::error::names_call;
pub use crate::memory::Layout;
