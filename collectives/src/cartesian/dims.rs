//! Factors a number of ranks into dimensions.

use std::cmp::Reverse;

use super::error::GridError;

/// Fills in the zeros of `wanted` so that the grid has `ranks` cells. The new dimensions have the smallest
/// possible sum, and then the greatest minimum, which makes them as equal as they can be. They come largest first.
///
/// ```
/// assert_eq!(tierlink_collectives::balanced_dims(72, &[0, 2, 0]), Ok(vec![6, 2, 6]));
/// ```
///
/// # Errors
/// If no choice gives `ranks` cells.
pub fn balanced_dims(ranks: usize, wanted: &[usize]) -> Result<Vec<usize>, GridError> {
    let fixed = product(wanted.iter().copied().filter(|&dim| dim > 0));
    let rest = fixed.filter(|&fixed| ranks > 0 && ranks.is_multiple_of(fixed)).map(|fixed| ranks / fixed);
    let free = wanted.iter().filter(|&&dim| dim == 0).count();
    let Some(factors) = rest.and_then(|rest| factors(rest, free, &divisors(rest))) else {
        return Err(GridError::Size { ranks, dims: wanted.to_vec() });
    };
    let mut factors = factors.into_iter().rev();
    Ok(wanted.iter().map(|&dim| if dim == 0 { factors.next().unwrap_or(1) } else { dim }).collect())
}

/// The cells of a grid, or `None` if their number overflows.
pub(super) fn product(dims: impl IntoIterator<Item = usize>) -> Option<usize> {
    dims.into_iter().try_fold(1, usize::checked_mul)
}

/// The divisors above 1, in ascending order.
pub(super) fn divisors(number: usize) -> Vec<usize> {
    let small = (1..=number.isqrt()).filter(|&divisor| number.is_multiple_of(divisor));
    let mut divisors: Vec<usize> = small.flat_map(|divisor| [divisor, number / divisor]).collect();
    divisors.sort_unstable();
    divisors.dedup();
    divisors.split_off(1)
}

/// At most `count` of the `candidates`, ascending, that multiply to `number`; the factors left out are 1.
fn factors(number: usize, count: usize, candidates: &[usize]) -> Option<Vec<usize>> {
    if number == 1 {
        return Some(Vec::new());
    }
    let can_be_largest =
        |factor: usize| factor.saturating_pow(count as u32) >= number && number.is_multiple_of(factor);
    let largest = candidates.iter().enumerate().filter(|&(_, &factor)| can_be_largest(factor));
    let choices = largest.filter_map(|(index, &factor)| {
        let mut rest = factors(number / factor, count - 1, &candidates[..=index])?;
        rest.push(factor);
        Some(rest)
    });
    let smallest = |factors: &[usize]| if factors.len() < count { 1 } else { factors[0] };
    choices.min_by_key(|factors| {
        (factors.iter().map(|factor| factor - 1).sum::<usize>(), Reverse(smallest(factors)))
    })
}
