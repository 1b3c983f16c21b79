//! Puts, gets and accumulates. Data moves as in a message, so the side that receives it may be the longer.
//!
//! The origin turns the target's datatype into evenly spaced blocks, and so a target never sees a datatype.

#![allow(unsafe_code)]

use std::{ptr, slice};

use tierlink::untyped::Memory;
use tierlink::untyped::window::{Blocks, Mapped, Update};

use super::operators::{has_gap, update_of, with_gaps, without_gaps};
use super::{Flavor, Window, as_range_error, finish};
use crate::datatype::{Buffer, Category, Datatype, Predefined};
use crate::error::{Class, Error, Result};
use crate::op::Builtin;
use crate::request::Request;
use crate::status::{Peer, Status};
use crate::{call, request};

/// The longest integer.
const MOST_COMPARED_BYTES: usize = size_of::<i128>();

/// So many elements in another rank's memory.
#[derive(Clone, Copy)]
pub(crate) struct Target<'t> {
    pub rank: Peer,
    /// In the target's displacement units.
    pub displacement: isize,
    pub count: usize,
    pub datatype: &'t Datatype,
}

/// A target that has been checked.
struct Place<'t> {
    rank: usize,
    /// The displacement in bytes, and without overflow.
    origin: i128,
    count: usize,
    datatype: &'t Datatype,
    bytes: usize,
}

impl Window {
    #[inline(always)]
    pub fn put(&self, data: &Buffer, target: Target<'_>) -> Result<()> {
        if let Some((memory, _)) = self.mapped(&target, data) {
            // SAFETY: the buffer and the window each vouch for so many bytes.
            unsafe { ptr::copy(data.address(), memory.start, data.bytes()) };
            return Ok(());
        }
        let Some(place) = self.place(target)? else { return Ok(()) };
        check_fits(data.bytes(), place.bytes, "target")?;
        place.with_blocks(data.bytes(), |blocks| {
            self.engine.put(call::current(), place.rank, blocks, data.memory())
        })
    }

    #[inline(always)]
    pub fn get(&self, into: &Buffer, target: Target<'_>) -> Result<()> {
        if let Some((memory, _)) = self.mapped(&target, into) {
            // SAFETY: the buffer and the window each vouch for so many bytes.
            unsafe { ptr::copy(memory.start, into.address(), into.bytes()) };
            return Ok(());
        }
        let Some(place) = self.place(target)? else { return Ok(()) };
        check_fits(place.bytes, into.bytes(), "origin")?;
        place.with_blocks(place.bytes, |blocks| {
            self.engine.get(call::current(), place.rank, blocks, into.memory())
        })
    }

    /// `operand` is not used with `MPI_NO_OP`. `before` gets the target's elements as they were.
    #[inline(always)]
    pub fn accumulate(
        &self,
        operand: &Buffer,
        before: Option<&Buffer>,
        target: Target<'_>,
        op: Builtin,
    ) -> Result<()> {
        let sized = if op == Builtin::NoOp { before.unwrap_or(operand) } else { operand };
        let is_alike = |before: &Buffer| is_like(before, &target);
        let mapped = self.mapped(&target, sized).filter(|_| before.is_none_or(is_alike));
        let Some((memory, base)) = mapped else { return self.accumulate_blocks(operand, before, target, op) };
        op.check(base)?;
        let bytes = sized.bytes();
        // SAFETY: the buffers and the window each vouch for so many bytes, and MPI forbids that they overlap.
        memory.atomically(|| unsafe {
            if let Some(before) = before {
                ptr::copy(memory.start, before.address(), bytes);
            }
            if op == Builtin::NoOp {
                return Ok(());
            }
            let operand = slice::from_raw_parts(operand.address(), bytes);
            op.apply(base, operand, slice::from_raw_parts_mut(memory.start, bytes))
        })
    }

    /// The target's memory and type, for the usual short access that needs no blocks: one to a mapped part, with the same
    /// numbers on both sides. `None` also if the access would fail.
    #[inline(always)]
    fn mapped(&self, target: &Target<'_>, origin: &Buffer) -> Option<(Mapped<'_>, Predefined)> {
        let (Peer::Rank(rank), Some(base)) = (target.rank, target.datatype.predefined()) else { return None };
        let unit = self.engine.member(rank)?.label as usize;
        let offset = usize::try_from(target.displacement).ok()?.checked_mul(unit)?;
        let memory = self.engine.mapped(rank, offset, origin.bytes())?;
        let is_plain = is_like(origin, target) && base.category() != Category::Pair;
        (is_plain && self.epochs.is_open_to(rank)).then_some((memory, base))
    }

    fn accumulate_blocks(
        &self,
        operand: &Buffer,
        before: Option<&Buffer>,
        target: Target<'_>,
        op: Builtin,
    ) -> Result<()> {
        let Some(place) = self.place(target)? else { return Ok(()) };
        let bytes = if op == Builtin::NoOp { place.bytes } else { operand.bytes() };
        check_fits(bytes, place.bytes, "target")?;
        before.map_or(Ok(()), |before| check_fits(place.bytes, before.bytes(), "result"))?;
        if place.bytes == 0 {
            return Ok(());
        }
        let base = target.datatype.base().ok_or_else(|| {
            Error::new(Class::Type, "the target's datatype must be made of one predefined type")
        })?;
        op.check(base)?;
        if op != Builtin::NoOp {
            check_elements(operand, base)?;
        }
        // The elements beyond a short operand are only fetched. Those before are then fetched again, in order.
        if before.is_some() && bytes < place.bytes {
            self.update(&place, place.bytes, (Update::Read, base), operand, before)?;
        }
        self.update(&place, bytes, (update_of(op, base), base), operand, before)
    }

    /// Each buffer is one element of the target's type.
    #[inline]
    pub fn compare_and_swap(
        &self,
        new: &Buffer,
        expected: &Buffer,
        before: &Buffer,
        target: Target<'_>,
    ) -> Result<()> {
        use Category::{Complex, Floating, Other, Pair};
        if target
            .datatype
            .predefined()
            .is_none_or(|base| matches!(base.category(), Floating | Complex | Pair | Other))
        {
            return Err(Error::new(
                Class::Type,
                "the datatype must be a predefined integer, logical or byte",
            ));
        }
        let Some(place) = self.place(target)? else { return Ok(()) };
        let (mut operand, bytes) = ([0; 2 * MOST_COMPARED_BYTES], place.bytes);
        new.pack_into(&mut operand);
        expected.pack_into(&mut operand[bytes..]);
        // SAFETY: an update has copied its operand when it returns.
        let operand = unsafe { Memory::contiguous(operand.as_mut_ptr(), 2 * bytes) };
        place.with_blocks(bytes, |blocks| {
            let (target, update) = ((place.rank, blocks), (Update::CompareAndSwap, bytes));
            self.engine.update(call::current(), target, update, operand, Some(before.memory()))
        })
    }

    /// A request that finishes once the buffers of the accesses so far to a target are free, and hold what was fetched.
    #[inline]
    pub fn request(&self, target: Peer) -> Result<Request> {
        let Some(target) = self.rank_of(target)? else { return Ok(Request::done(Status::empty())) };
        let started = self.engine.start_local_flush(call::current(), Some(target));
        let request = match started.map_err(|error| as_range_error(error.into()))? {
            // Only here can it be the target that finds an access out of range.
            Some(started) if self.flavor == Flavor::Dynamic => Request::spawn(async move {
                request::finished(started).await.map(|_| Status::empty()).map_err(as_range_error)
            }),
            started => Request::of_engine(started),
        };
        Ok(request.on(&self.comm))
    }

    /// `None` for `MPI_PROC_NULL`.
    #[inline(always)]
    fn place<'t>(
        &self,
        Target { rank, displacement, count, datatype }: Target<'t>,
    ) -> Result<Option<Place<'t>>> {
        let Some(rank) = self.rank_of(rank)? else { return Ok(None) };
        datatype.check_committed()?;
        if displacement < 0 && self.flavor != Flavor::Dynamic {
            return Err(Error::new(Class::Disp, format_args!("the target's displacement is {displacement}")));
        }
        self.epochs.check_access(rank)?;
        let origin = displacement as i128 * i128::from(self.member(rank)?.label);
        Ok(Some(Place { rank, origin, count, datatype, bytes: datatype.size_of(count)? }))
    }

    /// Updates the first `bytes` of the target's data.
    #[inline(always)]
    fn update(
        &self,
        place: &Place<'_>,
        bytes: usize,
        (update, base): (Update, Predefined),
        operand: &Buffer,
        before: Option<&Buffer>,
    ) -> Result<()> {
        if has_gap(base) {
            return self.update_padded(place, bytes / base.size(), (update, base), operand, before);
        }
        place.with_blocks(bytes, |blocks| {
            let (target, update) = ((place.rank, blocks), (update, base.size()));
            self.engine.update(call::current(), target, update, operand.memory(), before.map(Buffer::memory))
        })
    }

    /// As `update`, for `count` pairs that have a gap. They pass through padded copies, so this waits for what it fetches.
    #[cold]
    fn update_padded(
        &self,
        place: &Place<'_>,
        count: usize,
        (update, base): (Update, Predefined),
        operand: &Buffer,
        before: Option<&Buffer>,
    ) -> Result<()> {
        let (padded_bytes, mut blocks) = (base.true_extent(), Vec::new());
        let (lowest, layout) = place.datatype.layout(place.count)?;
        let start = place.offset(lowest)?;
        for position in (0..count).map(|index| index * base.size()) {
            // One by one, since the engine would write evenly spaced blocks back whole, with their gaps.
            layout.runs(position..position + 1, |run| {
                blocks.push(Blocks::contiguous(start + run.start, padded_bytes))
            });
        }
        let operand = if update == Update::Read { Vec::new() } else { with_gaps(base, &operand.pack()) };
        let operand = Buffer::from_vec(operand, Datatype::BYTE);
        let fetched = Buffer::scratch(count * padded_bytes, &Datatype::BYTE)?;
        let (call, into) = (call::current(), before.map(|_| fetched.memory()));
        let updated =
            self.engine.update(call, (place.rank, &blocks), (update, padded_bytes), operand.memory(), into);
        updated.map_err(|error| as_range_error(error.into()))?;
        if let Some(before) = before {
            finish(self.engine.start_local_flush(call, Some(place.rank)))?;
            before.unpack(&without_gaps(base, &fetched.pack()));
        }
        Ok(())
    }
}

impl Place<'_> {
    /// Gives `access` the blocks that hold the first `bytes` of the data, unless there are none.
    #[inline(always)]
    fn with_blocks(
        &self,
        bytes: usize,
        access: impl FnOnce(&[Blocks]) -> tierlink::Result<()>,
    ) -> Result<()> {
        let (one, many);
        let blocks = if bytes == 0 {
            return Ok(());
        } else if self.datatype.is_contiguous() {
            one = [Blocks::contiguous(self.offset(self.datatype.true_lb())?, bytes)];
            &one[..]
        } else {
            many = self.scattered_blocks(bytes)?;
            &many[..]
        };
        access(blocks).map_err(|error| as_range_error(error.into()))
    }

    fn scattered_blocks(&self, bytes: usize) -> Result<Vec<Blocks>> {
        let (lowest, layout) = self.datatype.layout(self.count)?;
        let (start, mut blocks) = (self.offset(lowest)?, Vec::new());
        layout.blocks(0..bytes, |next| match start + next.offset {
            offset if next.count == 1 => append(&mut blocks, offset, next.bytes),
            offset => blocks.push(Blocks { offset, ..next }),
        });
        Ok(blocks)
    }

    /// Where in the target's memory a displacement within the datatype lies. It leaves room to add the type's extent.
    #[inline(always)]
    fn offset(&self, displacement: isize) -> Result<usize> {
        let offset = self.origin + displacement as i128;
        isize::try_from(offset).ok().and_then(|offset| offset.try_into().ok()).ok_or_else(|| {
            Error::new(
                Class::RmaRange,
                format_args!("byte {offset} is outside the window of rank {}", self.rank),
            )
        })
    }
}

/// Whether a buffer has the target's count of the target's predefined type.
#[inline(always)]
fn is_like(buffer: &Buffer, target: &Target<'_>) -> bool {
    buffer.count() == target.count && buffer.datatype().predefined() == target.datatype.predefined()
}

/// Adds a run to the last blocks if it continues them.
#[inline]
fn append(blocks: &mut Vec<Blocks>, offset: usize, bytes: usize) {
    match blocks.last_mut().filter(|last| last.bytes == bytes) {
        Some(last) if last.count == 1 && offset >= last.offset + last.bytes => {
            (last.count, last.stride) = (2, offset - last.offset);
        }
        Some(last)
            if offset.checked_sub(last.offset + (last.count - 1) * last.stride) == Some(last.stride) =>
        {
            last.count += 1;
        }
        _ => blocks.push(Blocks::contiguous(offset, bytes)),
    }
}

#[inline(always)]
fn check_fits(bytes: usize, room: usize, receiver: &str) -> Result<()> {
    if bytes <= room {
        return Ok(());
    }
    Err(Error::new(Class::Truncate, format_args!("{bytes} bytes do not fit in the {receiver}'s {room}")))
}

/// An operand may have another name for the target's type, or be plain bytes.
#[inline(always)]
fn check_elements(operand: &Buffer, base: Predefined) -> Result<()> {
    let fits = |ours: Predefined| {
        let is_untyped = matches!(ours, Predefined::Byte | Predefined::Packed);
        let is_alike = (ours.number(), ours.pair()) == (base.number(), base.pair());
        ours == base || is_alike || is_untyped && operand.bytes().is_multiple_of(base.size())
    };
    if operand.datatype().base().is_some_and(fits) || operand.bytes() == 0 {
        return Ok(());
    }
    Err(Error::new(
        Class::Type,
        format_args!("the origin's datatype must be made of {}, as the target's is", base.name()),
    ))
}
