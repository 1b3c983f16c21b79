//! Ping-pong and allreduce through the async API, awaited on a single-threaded Tokio runtime.
//!
//! A future owns its buffer, so ping-pong returns the very message that arrived and allreduce works in place.

use std::mem::take;

use tierlink::{Comm, Sum};
use tokio::runtime::{Builder, Runtime};

use super::Exercise;
use super::data::{self, Sample};
use super::pair::TAG;
use crate::error::{Error, Result};

fn runtime() -> Result<Runtime> {
    Builder::new_current_thread().build().map_err(Error::Executor)
}

pub(super) struct PingPong {
    comm: Comm,
    runtime: Runtime,
    bytes: usize,
    /// Rank 0 has it between batches.
    ball: Vec<u8>,
}

impl PingPong {
    pub fn new(comm: Comm, bytes: usize) -> Result<Self> {
        let bytes = if comm.rank() == 0 { bytes } else { 0 };
        Ok(Self { comm, runtime: runtime()?, bytes, ball: data::input(0, 1, bytes)? })
    }
}

impl Exercise for PingPong {
    fn run(&mut self, iterations: u32) -> Result {
        let comm = &self.comm;
        self.runtime.block_on(async {
            for _ in 0..iterations {
                if comm.rank() == 0 {
                    comm.send_async(1, TAG, take(&mut self.ball)).await?;
                    (self.ball, _) = comm.recv_async(1, TAG).await?;
                } else if comm.rank() == 1 {
                    let (ball, _) = comm.recv_async::<u8>(0, TAG).await?;
                    comm.send_async(0, TAG, ball).await?;
                }
            }
            Ok(())
        })
    }

    fn check_and_reset(&mut self) -> Result {
        self.ball.resize(self.bytes, u8::SPOILT);
        data::check_and_spoil(&mut self.ball, |index| u8::of(0..1, index))?;
        self.ball = data::input(0, 1, self.bytes)?;
        Ok(())
    }

    fn units_per_iteration(&self) -> u32 {
        2
    }
}

pub(super) struct Allreduce {
    comm: Comm,
    runtime: Runtime,
    bytes: usize,
    sums: Vec<f64>,
}

impl Allreduce {
    pub fn new(comm: Comm, bytes: usize) -> Result<Self> {
        Ok(Self { sums: data::input(comm.rank(), 1, bytes)?, comm, runtime: runtime()?, bytes })
    }
}

impl Exercise for Allreduce {
    fn run(&mut self, iterations: u32) -> Result {
        self.runtime.block_on(async {
            for _ in 0..iterations {
                self.sums = self.comm.allreduce_async(take(&mut self.sums), Sum).await?;
            }
            Ok(())
        })
    }

    /// Sums of sums soon overflow, so this checks one more call on fresh data.
    fn check_and_reset(&mut self) -> Result {
        self.sums = data::input(self.comm.rank(), 1, self.bytes)?;
        self.run(1)?;
        data::check_and_spoil(&mut self.sums, |index| f64::of(0..self.comm.size(), index))
    }
}
