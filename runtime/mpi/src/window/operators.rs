//! The code by which a target finds an accumulate's operator and element type.
//!
//! The engine updates elements that are each in one piece. A pair with a gap between its value and its index is
//! therefore sent *padded*: as it lies in memory, where the target leaves the gap alone.

use tierlink::untyped::window::{Operators, Update};

use crate::datatype::Predefined;
use crate::op::Builtin;

pub(super) const OPERATORS: Operators = Operators {
    element_bytes: |code| {
        decode(code).filter(|&(op, base)| op.check(base).is_ok()).map(|(_, base)| base.true_extent())
    },
    apply: |code, target, operand| {
        let Some((op, base)) = decode(code) else { return };
        let apply = |target: &mut [u8], operand: &[u8]| {
            op.apply(base, operand, target).expect("the engine has checked the code");
        };
        if !has_gap(base) {
            return apply(target, operand);
        }
        for (target, operand) in target.chunks_mut(base.true_extent()).zip(operand.chunks(base.true_extent()))
        {
            let mut result = without_gaps(base, target);
            apply(&mut result, &without_gaps(base, operand));
            store_around_gap(base, &result, target);
        }
    },
};

#[inline(always)]
pub(super) fn update_of(op: Builtin, base: Predefined) -> Update {
    match op {
        Builtin::NoOp => Update::Read,
        Builtin::Replace if !has_gap(base) => Update::Replace,
        _ => Update::Combine(u16::from_le_bytes([op as u8, base as u8])),
    }
}

#[inline(always)]
fn decode(code: u16) -> Option<(Builtin, Predefined)> {
    let [op, base] = code.to_le_bytes().map(usize::from);
    Some((*Builtin::ALL.get(op)?, *Predefined::ALL.get(base)?))
}

const _: () = assert!(Predefined::ALL.len() <= 1 << u8::BITS);

#[inline(always)]
pub(super) fn has_gap(base: Predefined) -> bool {
    base.size() != base.true_extent()
}

/// Where the gap lies in a padded element.
fn gap(base: Predefined) -> std::ops::Range<usize> {
    let start = base.pair().map_or(0, |(value, _)| value.size());
    start..start + base.true_extent() - base.size()
}

pub(super) fn without_gaps(base: Predefined, padded: &[u8]) -> Vec<u8> {
    let gap = gap(base);
    padded
        .chunks(base.true_extent())
        .flat_map(|pair| pair[..gap.start].iter().chain(&pair[gap.end..]))
        .copied()
        .collect()
}

pub(super) fn with_gaps(base: Predefined, packed: &[u8]) -> Vec<u8> {
    let mut padded = vec![0; packed.len() / base.size() * base.true_extent()];
    for (packed, padded) in packed.chunks(base.size()).zip(padded.chunks_mut(base.true_extent())) {
        store_around_gap(base, packed, padded);
    }
    padded
}

fn store_around_gap(base: Predefined, packed: &[u8], padded: &mut [u8]) {
    let gap = gap(base);
    padded[..gap.start].copy_from_slice(&packed[..gap.start]);
    padded[gap.end..].copy_from_slice(&packed[gap.start..]);
}
