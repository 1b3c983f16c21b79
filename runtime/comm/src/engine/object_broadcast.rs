//! The broadcast of a block whose length only the root knows.
//!
//! A *head* with the length goes first, by the plan for small blocks, and a small block rides in it. A large one
//! follows as the *body*: an ordinary broadcast in segments, by the plan for its length. The root sends the body
//! straight after the head, so this adds no trip. Both are one run with one place in the communicator's order.

use std::mem::replace;

use tierlink_collectives::Operation;

use super::Core;
use super::context::Context;
use super::task::{Blocks, Collective};
use crate::error::{Error, ErrorKind, Result};
use crate::memory::{Payload, SpanMut, allocate, view_of};

/// The most that rides in the head: the size that plans for unknown lengths are chosen for.
const SMALL_BYTES: usize = 4096;

/// What is left to do when the head has passed.
pub(super) struct Body {
    /// Empty but at the root.
    data: Vec<u8>,
    algorithm: Option<&'static str>,
}

impl Body {
    /// Takes the data out of `block`, and leaves the head there.
    pub fn split_off(block: &mut Payload<'static>, algorithm: Option<&'static str>) -> Self {
        // Apart from the next statement, so that the bytes have one owner by then and are not copied.
        let bytes = replace(block, Payload::empty()).to_bytes();
        let data = Vec::from(bytes);
        let riding = if data.len() <= SMALL_BYTES { &data[..] } else { &[] };
        *block = Payload::owned([&(data.len() as u64).to_ne_bytes(), riding].concat());
        Self { data, algorithm }
    }
}

impl Core {
    /// Goes on with a run whose head has passed. Its request keeps the block, as a `Vec<u8>`.
    pub(super) fn follow_head(
        &mut self,
        index: usize,
        request: usize,
        head: &[u8],
        body: Body,
    ) -> Result<()> {
        let run = &self.runs[index];
        let (group, root) = (&run.schedule.group, run.started.signature.root as usize);
        let (root_in_world, is_root) = (group.members()[root], group.own_rank() == root);
        let block = match head
            .split_first_chunk()
            .map(|(len, riding)| (u64::from_ne_bytes(*len) as usize, riding))
        {
            Some((len, riding)) if len == riding.len() => {
                self.requests.keep_at(request, Box::new(riding.to_vec()));
                return Ok(());
            }
            Some((_, [])) if is_root => view_of(body.data),
            Some((len, [])) => allocate::<u8>(len).ok_or_else(|| {
                let sender = self.who(root_in_world);
                Error::new(ErrorKind::Io, format!("no memory for the {len} bytes that {sender} broadcasts"))
            })?,
            _ => return Err(Error::mismatch(format!("{} broadcast no length", self.who(root_in_world)))),
        };
        self.requests.keep_at(request, block.0);
        self.start_body(index, request, block.1, body.algorithm)
    }

    fn start_body(
        &mut self,
        index: usize,
        request: usize,
        block: SpanMut<'static>,
        algorithm: Option<&'static str>,
    ) -> Result<()> {
        let (run, id) = (&mut self.runs[index], self.requests.at(request).context);
        let mut broadcast = Collective {
            operation: Operation::Broadcast,
            root: run.started.signature.root as usize,
            element: run.started.element,
            operator: None,
            blocks: Blocks::Even {
                block_bytes: block.len(),
                input: block.read(),
                output: block,
                in_place: false,
            },
            algorithm,
        };
        run.schedule = match self.contexts.get_mut(&id) {
            Some(context) => context.schedule(&broadcast, &self.placement)?.clone(),
            // The program has dropped the request and the communicator, but others count on this rank.
            None => Context::new(run.schedule.group.clone(), self.transport)
                .schedule(&broadcast, &self.placement)?
                .clone(),
        };
        run.prepare(id, &mut broadcast)?;
        run.first_segment = 1;
        run.begin(request, &mut self.ready);
        Ok(())
    }
}
