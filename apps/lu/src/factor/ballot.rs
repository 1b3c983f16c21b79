//! Agreeing on the panel after which all ranks pause, without making them wait for each other.
//!
//! Each rank votes before every step, and learns the outcome a few steps later. By then it has arrived.

use std::collections::VecDeque;

use tierlink::{Comm, Level, Max, Request};

use crate::Result;
use crate::grid::Grid;

pub(super) struct Ballot {
    comm: Comm,
    /// The steps between a vote and its count. No rank gets further ahead of another.
    lag: usize,
    open: VecDeque<Request<'static, Vec<u8>>>,
}

impl Ballot {
    pub fn new(comm: &Comm, grid: &Grid) -> Self {
        let site = |rank| comm.location(rank).index(Level::Site);
        let spans_sites = (1..comm.size()).any(|rank| site(rank) != site(0));
        // Grid columns drift apart by themselves, and further while panels queue for the WAN.
        let lag = (grid.across.size() - 1).min(3) + if spans_sites { 2 } else { 0 };
        Self { comm: comm.clone(), lag, open: VecDeque::new() }
    }

    /// Casts this rank's vote, and returns whether the coming step is the last.
    pub fn vote(&mut self, pause: bool) -> Result<bool> {
        self.open.push_back(self.comm.allreduce_async(vec![u8::from(pause)], Max));
        let due = (self.open.len() > self.lag).then(|| self.open.pop_front()).flatten();
        Ok(due.map(Request::wait).transpose()?.is_some_and(|votes| votes[0] > 0))
    }

    pub fn close(self) -> Result<()> {
        Ok(self.open.into_iter().try_for_each(|votes| votes.wait().map(drop))?)
    }
}
