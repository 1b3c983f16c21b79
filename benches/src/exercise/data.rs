//! Inputs that any rank can work out, so that results are checked without communication.

use std::ops::Range;

use tierlink::Element;

use crate::error::{Error, Result};

pub(super) trait Sample: Element + PartialEq + Into<f64> {
    /// A value that no result holds.
    const SPOILT: Self;

    /// The sum of element `index` of these ranks' inputs. Only `f64` can sum more than one.
    fn of(ranks: Range<usize>, index: usize) -> Self;
}

impl Sample for u8 {
    const SPOILT: Self = 0;

    fn of(ranks: Range<usize>, index: usize) -> Self {
        let key = (ranks.start as u64) << 40 ^ index as u64;
        (key.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 56).max(1) as u8
    }
}

/// Whole numbers, so that every order of summation gives the same.
impl Sample for f64 {
    const SPOILT: Self = -1.0;

    fn of(ranks: Range<usize>, index: usize) -> Self {
        let triangle = |count: usize| count * (count + 1) / 2;
        ((triangle(ranks.end) - triangle(ranks.start)) * (index % 251 + 1) + ranks.len() * index) as f64
    }
}

/// A rank's input of `blocks` blocks of `bytes`.
pub(super) fn input<T: Sample>(rank: usize, blocks: usize, bytes: usize) -> Result<Vec<T>> {
    buffer(blocks, bytes, |index| T::of(rank..rank + 1, index))
}

pub(super) fn output<T: Sample>(blocks: usize, bytes: usize) -> Result<Vec<T>> {
    buffer(blocks, bytes, |_| T::SPOILT)
}

fn buffer<T>(blocks: usize, bytes: usize, element: impl Fn(usize) -> T) -> Result<Vec<T>> {
    let length = blocks.saturating_mul(bytes / size_of::<T>());
    let mut buffer = Vec::new();
    buffer.try_reserve_exact(length).map_err(|_| Error::Memory { blocks, bytes })?;
    buffer.extend((0..length).map(element));
    Ok(buffer)
}

pub(super) fn check_and_spoil<T: Sample>(output: &mut [T], expected: impl Fn(usize) -> T) -> Result {
    for (index, element) in output.iter_mut().enumerate() {
        let (found, expected) = (std::mem::replace(element, T::SPOILT), expected(index));
        if found != expected {
            return Err(Error::WrongData { index, found: found.into(), expected: expected.into() });
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_check_fails_on_one_wrong_element_and_on_data_that_did_not_arrive_again() {
        let from_rank_3 = |index| u8::of(3..4, index);
        let mut data = input::<u8>(3, 2, 500).unwrap();
        check_and_spoil(&mut data, from_rank_3).unwrap();
        assert!(matches!(check_and_spoil(&mut data, from_rank_3), Err(Error::WrongData { index: 0, .. })));

        let mut data = input::<u8>(3, 2, 500).unwrap();
        data[777] ^= 1;
        assert!(matches!(check_and_spoil(&mut data, from_rank_3), Err(Error::WrongData { index: 777, .. })));
        assert!(check_and_spoil(&mut input::<u8>(2, 1, 8).unwrap(), from_rank_3).is_err());
    }
}
