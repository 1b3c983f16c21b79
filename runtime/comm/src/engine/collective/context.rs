//! What is kept for each communicator: the order of its collectives, and their schedules.

use std::ops::{Index, IndexMut};
use std::sync::Arc;

use rustc_hash::FxHashMap;
use slab::Slab;
use tierlink_control::Transport;

use super::schedule::ScheduleCache;
use super::signature::LocalCall;
use crate::group::Group;

/// How many past collectives a late frame can be compared with. Older ones are left to the check at the job's end.
const REMEMBERED: usize = 8;

pub(super) struct Context {
    pub id: u64,
    pub schedules: ScheduleCache,
    pub order: CallOrder,
    pub unfinished: usize,
    /// The program has dropped the communicator. The context stays until its collectives have ended, since other ranks
    /// count on them.
    is_dropped: bool,
}

/// How far a communicator's collectives have got on this rank, and the latest of them.
#[derive(Default)]
pub(super) struct CallOrder {
    next_sequence: u32,
    recent: [Option<LocalCall>; REMEMBERED],
}

impl CallOrder {
    /// Takes the next place in the order.
    #[inline(always)]
    pub fn take_sequence(&mut self) -> u32 {
        let next = self.next_sequence.wrapping_add(1);
        std::mem::replace(&mut self.next_sequence, next)
    }

    #[inline(always)]
    pub fn remember(&mut self, call: LocalCall) {
        self.recent[call.sequence as usize % REMEMBERED] = Some(call);
    }

    pub fn has_started(&self, sequence: u32) -> bool {
        (sequence.wrapping_sub(self.next_sequence) as i32) < 0
    }

    pub fn recent_call(&self, sequence: u32) -> Option<LocalCall> {
        self.recent[sequence as usize % REMEMBERED].filter(|call| call.sequence == sequence)
    }
}

/// All contexts. A collective in flight holds its context's slot, which saves looking up the id.
#[derive(Default)]
pub(super) struct Contexts {
    slots: FxHashMap<u64, usize>,
    contexts: Slab<Context>,
}

impl Contexts {
    pub fn open(&mut self, id: u64, group: Arc<Group>, transport: Transport) {
        let schedules = ScheduleCache::new(group, transport);
        let context =
            Context { id, schedules, order: CallOrder::default(), unfinished: 0, is_dropped: false };
        self.slots.insert(id, self.contexts.insert(context));
    }

    #[inline(always)]
    pub fn slot_of(&self, id: u64) -> Option<usize> {
        self.slots.get(&id).copied()
    }

    pub fn get(&self, id: u64) -> Option<&Context> {
        Some(&self.contexts[self.slot_of(id)?])
    }

    /// Whether the program still has the communicator.
    pub fn is_open(&self, id: u64) -> bool {
        self.get(id).is_some_and(|context| !context.is_dropped)
    }

    pub fn note_dropped(&mut self, id: u64) {
        if let Some(slot) = self.slot_of(id) {
            self.contexts[slot].is_dropped = true;
            self.remove_if_unused(slot);
        }
    }

    #[inline(always)]
    pub fn note_ended(&mut self, slot: usize) {
        self.contexts[slot].unfinished -= 1;
        self.remove_if_unused(slot);
    }

    #[inline(always)]
    fn remove_if_unused(&mut self, slot: usize) {
        if self.contexts[slot].is_dropped && self.contexts[slot].unfinished == 0 {
            self.remove(slot);
        }
    }

    #[cold]
    fn remove(&mut self, slot: usize) {
        self.slots.remove(&self.contexts.remove(slot).id);
    }
}

impl Index<usize> for Contexts {
    type Output = Context;

    #[inline(always)]
    fn index(&self, slot: usize) -> &Context {
        &self.contexts[slot]
    }
}

impl IndexMut<usize> for Contexts {
    #[inline(always)]
    fn index_mut(&mut self, slot: usize) -> &mut Context {
        &mut self.contexts[slot]
    }
}
