//! Messages between ranks 0 and 1. The other ranks stand by.

use tierlink::Comm;

use super::Exercise;
use super::data::{self, Sample};
use crate::error::Result;

pub(super) const TAG: u32 = 0;
/// The sends in flight in the rate test.
const WINDOW: u32 = 64;

pub(super) struct Pair {
    comm: Comm,
    iteration: fn(&Comm, &[u8], &mut [u8]) -> tierlink::Result<()>,
    messages: u32,
    input: Vec<u8>,
    output: Vec<u8>,
}

impl Pair {
    pub fn ping_pong(comm: Comm, bytes: usize) -> Result<Self> {
        let blocks = usize::from(comm.rank() < 2);
        let (input, output) = (data::input(comm.rank(), blocks, bytes)?, data::output(blocks, bytes)?);
        Ok(Self { comm, iteration: round_trip, messages: 2, input, output })
    }

    pub fn rate(comm: Comm, bytes: usize) -> Result<Self> {
        let blocks_on = |rank| if comm.rank() == rank { WINDOW as usize } else { 0 };
        let (input, output) = (data::input(0, blocks_on(0), bytes)?, data::output(blocks_on(1), bytes)?);
        Ok(Self { comm, iteration: window, messages: WINDOW, input, output })
    }
}

impl Exercise for Pair {
    fn run(&mut self, iterations: u32) -> Result {
        if self.comm.rank() < 2 {
            (0..iterations).try_for_each(|_| (self.iteration)(&self.comm, &self.input, &mut self.output))?;
        }
        Ok(())
    }

    fn check_and_reset(&mut self) -> Result {
        let peer = self.comm.rank() ^ 1;
        data::check_and_spoil(&mut self.output, |index| u8::of(peer..peer + 1, index))
    }

    fn units_per_iteration(&self) -> u32 {
        self.messages
    }
}

fn round_trip(comm: &Comm, input: &[u8], output: &mut [u8]) -> tierlink::Result<()> {
    if comm.rank() == 0 {
        comm.send(1, TAG, input)?;
        comm.recv_into(1, TAG, output).map(drop)
    } else {
        comm.recv_into(0, TAG, output)?;
        comm.send(0, TAG, input)
    }
}

fn window(comm: &Comm, input: &[u8], mut output: &mut [u8]) -> tierlink::Result<()> {
    let (window, bytes) = (WINDOW as usize, input.len().max(output.len()) / WINDOW as usize);
    if comm.rank() == 0 {
        comm.scope(|scope| {
            (0..window).try_for_each(|index| scope.send(1, TAG, &input[index * bytes..][..bytes]).map(drop))
        })?;
        comm.recv_into::<u8>(1, TAG, &mut []).map(drop)
    } else {
        let blocks = std::iter::from_fn(|| output.split_off_mut(..bytes));
        comm.scope(|scope| {
            blocks.take(window).try_for_each(|block| scope.recv_into(0, TAG, block).map(drop))
        })?;
        comm.send::<u8>(0, TAG, &[])
    }
}
