//! The objects of one kind that the program has handles for.
//!
//! A handle is 32 bits in every interface. From the highest, they are a one, four bits for the kind, five for the
//! generation of its slot, and 22 for the slot. The generation changes each time that a slot is freed, so that a stale
//! handle is refused unless its slot has been used again a multiple of 32 times. Looking a handle up takes no lock.

use std::cell::UnsafeCell;
use std::collections::HashMap;
use std::sync::OnceLock;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use parking_lot::Mutex;
use rustc_hash::{FxBuildHasher, FxHashMap};

const SLOT_BITS: u32 = 22;
const GENERATION_BITS: u32 = 5;
const SLOTS: u32 = 1 << SLOT_BITS;
const GENERATIONS: u32 = ((1 << GENERATION_BITS) - 1) << SLOT_BITS;
/// Slots are allocated so many at a time, and never move.
const CHUNK: usize = 1 << 10;
/// The standard interface keeps the predefined handles below this.
const PREDEFINED: usize = 1 << 10;

pub(crate) struct Table<T> {
    chunks: [OnceLock<Box<[Slot<T>; CHUNK]>>; SLOTS as usize / CHUNK],
    /// Each with its handle, from its first use.
    predefined: [OnceLock<Box<(u32, T)>>; PREDEFINED],
    /// The handle of the [constant](super::Object::is_constant) object, from its first use.
    pub(super) constant: OnceLock<u32>,
    ledger: Mutex<Ledger>,
}

struct Slot<T> {
    /// Zero while the slot is empty.
    handle: AtomicU32,
    object: UnsafeCell<Option<T>>,
}

// SAFETY: A slot is written only under the ledger's lock, while no handle leads to it.
unsafe impl<T: Send + Sync> Sync for Slot<T> {}

struct Ledger {
    /// The next handle of each slot that has been freed.
    free: Vec<u32>,
    used_slots: u32,
    /// The handle of each object that has an identity, and how often it has been given out.
    shared: FxHashMap<usize, (u32, usize)>,
}

/// The bits that all handles of a kind have above their generation.
#[inline(always)]
const fn prefix(mark: u32) -> u32 {
    1 << 4 | mark
}

/// Whether the handle is of the kind with this mark, and not predefined.
#[inline(always)]
pub(super) fn has_mark(handle: u32, mark: u32) -> bool {
    handle >> (SLOT_BITS + GENERATION_BITS) == prefix(mark)
}

impl<T> Table<T> {
    pub const fn new() -> Self {
        let ledger = Ledger { free: Vec::new(), used_slots: 0, shared: HashMap::with_hasher(FxBuildHasher) };
        Self {
            chunks: [const { OnceLock::new() }; SLOTS as usize / CHUNK],
            predefined: [const { OnceLock::new() }; PREDEFINED],
            constant: OnceLock::new(),
            ledger: Mutex::new(ledger),
        }
    }

    #[inline(always)]
    fn slot(&self, handle: u32) -> Option<&Slot<T>> {
        let index = (handle % SLOTS) as usize;
        Some(&self.chunks[index / CHUNK].get()?[index % CHUNK])
    }

    /// The reference lasts until the handle is freed, which the program must not do while a call uses it.
    #[inline(always)]
    pub(super) fn get(&self, handle: u32) -> Option<&T> {
        let slot = self.slot(handle).filter(|slot| slot.handle.load(Acquire) == handle)?;
        // SAFETY: The slot is not written while it has a handle.
        unsafe { &*slot.object.get() }.as_ref()
    }

    /// The handle that an object has already, if it has an `identity`, and else a new one. `None` if all are in use.
    #[inline]
    pub(super) fn insert(&self, mark: u32, object: T, identity: Option<usize>) -> Option<u32> {
        let mut ledger = self.ledger.lock();
        if let Some((handle, references)) = identity.and_then(|identity| ledger.shared.get_mut(&identity)) {
            *references += 1;
            return Some(*handle);
        }
        let handle = ledger.free.pop().or_else(|| self.add_slot(&mut ledger, mark))?;
        let slot = self.slot(handle)?;
        // SAFETY: The slot is empty, so no handle leads to it, and the ledger is locked.
        unsafe { *slot.object.get() = Some(object) };
        slot.handle.store(handle, Release);
        if let Some(identity) = identity {
            ledger.shared.insert(identity, (handle, 1));
        }
        Some(handle)
    }

    #[cold]
    fn add_slot(&self, ledger: &mut Ledger, mark: u32) -> Option<u32> {
        let index = ledger.used_slots;
        self.chunks.get(index as usize / CHUNK)?.get_or_init(|| {
            let slots: Box<[_]> =
                (0..CHUNK).map(|_| Slot { handle: 0.into(), object: None.into() }).collect();
            slots.try_into().unwrap_or_else(|_| unreachable!("a chunk has CHUNK slots"))
        });
        ledger.used_slots += 1;
        Some(prefix(mark) << (SLOT_BITS + GENERATION_BITS) | index)
    }

    /// The handle of the object with this identity, and how often it has been given out.
    pub(super) fn find(&self, identity: usize) -> Option<(u32, usize)> {
        self.ledger.lock().shared.get(&identity).copied()
    }

    /// Takes a handle back, and returns its object unless the handle was given out more often.
    #[inline]
    pub(super) fn remove(&self, handle: u32, identity: Option<usize>) -> Option<T> {
        let mut ledger = self.ledger.lock();
        let slot = self.slot(handle).filter(|slot| slot.handle.load(Relaxed) == handle)?;
        if let Some(identity) = identity {
            let (_, references) = ledger.shared.get_mut(&identity)?;
            *references -= 1;
            if *references > 0 {
                return None;
            }
            ledger.shared.remove(&identity);
        }
        slot.handle.store(0, Release);
        ledger.free.push(handle & !GENERATIONS | handle.wrapping_add(SLOTS) & GENERATIONS);
        // SAFETY: No handle leads to the slot any more, and the ledger is locked.
        unsafe { &mut *slot.object.get() }.take()
    }

    /// MPICH's predefined handles of one kind differ in their lowest byte or in their highest bit.
    #[inline(always)]
    fn place_of(&self, handle: u32) -> &OnceLock<Box<(u32, T)>> {
        let place = if (handle as usize) < PREDEFINED { handle } else { handle & 0xff | handle >> 31 << 8 };
        &self.predefined[place as usize]
    }

    #[inline(always)]
    pub(super) fn get_predefined(&self, handle: u32) -> Option<&T> {
        self.place_of(handle).get().filter(|known| known.0 == handle).map(|known| &known.1)
    }

    pub(super) fn insert_predefined(&self, handle: u32, object: T) -> &T {
        &self.place_of(handle).get_or_init(|| Box::new((handle, object))).1
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::abi::constants::KINDS;

    #[test]
    fn a_freed_handle_is_refused_although_its_slot_is_used_again() {
        static TABLE: Table<&str> = Table::new();
        let first = TABLE.insert(2, "first", None).unwrap();
        assert_eq!(TABLE.remove(first, None), Some("first"));
        let second = TABLE.insert(2, "second", None).unwrap();
        assert_eq!(first % SLOTS, second % SLOTS);
        assert_eq!((TABLE.get(first), TABLE.remove(first, None)), (None, None));
        assert_eq!(TABLE.get(second), Some(&"second"));
    }

    #[test]
    fn an_object_with_an_identity_keeps_its_handle_until_the_last_is_freed() {
        static TABLE: Table<u8> = Table::new();
        let handle = TABLE.insert(2, 1, Some(7)).unwrap();
        assert_eq!(TABLE.insert(2, 1, Some(7)), Some(handle));
        assert_eq!([TABLE.remove(handle, Some(7)), TABLE.remove(handle, Some(7))], [None, Some(1)]);
    }

    #[test]
    fn predefined_handles_collide_with_no_other() {
        static TABLE: Table<()> = Table::new();
        for kind in KINDS {
            let handles: Vec<u32> =
                kind.predefined[1..].iter().map(|constant| constant.mpich as u32).collect();
            for (index, &handle) in handles.iter().enumerate() {
                assert!(KINDS.iter().all(|kind| !has_mark(handle, kind.mark)));
                let collides = |&other| std::ptr::eq(TABLE.place_of(other), TABLE.place_of(handle));
                assert!(!handles[..index].iter().any(collides), "{handle:#x}");
            }
        }
    }
}
