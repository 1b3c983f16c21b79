//! The gather or scatter list of a message, in runs, so that its size does not grow with the number of blocks.

use super::step::Slot;

/// The same parts of evenly spaced blocks.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct SlotRun {
    /// The slot in the lowest block.
    pub first: Slot,
    /// The number of blocks, at least one.
    pub count: u32,
    /// From one block's number to the next one's, at least one.
    pub stride: u32,
}

impl SlotRun {
    /// Appends a slot if it continues the run, and says whether it did.
    fn take_in(&mut self, slot: Slot) -> bool {
        if slot.block <= self.first.block || (Slot { block: self.first.block, ..slot }) != self.first {
            return false;
        }
        let distance = slot.block - self.first.block;
        if self.count == 1 {
            self.stride = distance;
        }
        let continues = self.count.checked_mul(self.stride) == Some(distance);
        self.count += u32::from(continues);
        continues
    }
}

/// The slots of one message, in order.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Slots(Vec<SlotRun>);

impl Slots {
    /// The slots, in runs.
    #[inline]
    pub fn runs(&self) -> &[SlotRun] {
        &self.0
    }

    /// The slots, one by one.
    pub fn iter(&self) -> impl Iterator<Item = Slot> {
        self.0.iter().flat_map(|&SlotRun { first, count, stride }| {
            (0..count).map(move |index| Slot { block: first.block + index * stride, ..first })
        })
    }

    /// The slot, if there is exactly one.
    #[inline]
    pub fn only(&self) -> Option<Slot> {
        if let [SlotRun { first, count: 1, .. }] = self.0[..] { Some(first) } else { None }
    }
}

impl FromIterator<Slot> for Slots {
    fn from_iter<I: IntoIterator<Item = Slot>>(slots: I) -> Self {
        let mut runs: Vec<SlotRun> = Vec::new();
        slots.into_iter().for_each(|slot| {
            if !runs.last_mut().is_some_and(|run| run.take_in(slot)) {
                runs.push(SlotRun { first: slot, count: 1, stride: 1 });
            }
        });
        runs.shrink_to_fit();
        Self(runs)
    }
}
