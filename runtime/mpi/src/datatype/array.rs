//! Parts of arrays with several dimensions, made of simpler types, one dimension at a time.

use super::type_map::too_large;
use super::{Constructor, Datatype};
use crate::error::{Class, Error, Result};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Order {
    C,
    Fortran,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Distribution {
    Block,
    Cyclic,
    None,
}

/// One dimension of a distributed array.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Dimension {
    pub size: usize,
    pub distribution: Distribution,
    /// `None` for the distribution's default.
    pub block: Option<usize>,
    pub processes: usize,
}

/// The indices that are taken from a dimension: blocks that begin `period` apart from `start`, and stop at `end`.
struct Selection {
    size: usize,
    start: usize,
    end: usize,
    block: usize,
    period: usize,
}

fn invalid<T>(cause: impl std::fmt::Display) -> Result<T> {
    Err(Error::new(Class::Arg, cause))
}

pub(super) fn subarray(dimensions: &[[usize; 3]], order: Order, old: &Datatype) -> Result<Datatype> {
    let selections = dimensions.iter().enumerate().map(|(index, &[size, length, start])| {
        if length > size || start > size - length {
            return invalid(format_args!(
                "dimension {index} has {size} elements, too few for {length} from {start}"
            ));
        }
        Ok(Selection { size, start, end: start + length, block: length.max(1), period: length.max(1) })
    });
    select(selections.collect::<Result<_>>()?, order, old)
}

pub(super) fn darray(
    size: usize,
    rank: usize,
    dimensions: &[Dimension],
    order: Order,
    old: &Datatype,
) -> Result<Datatype> {
    if rank >= size {
        return Err(Error::new(Class::Rank, format_args!("there is no rank {rank} among {size} processes")));
    }
    if dimensions.iter().try_fold(1usize, |product, dimension| product.checked_mul(dimension.processes))
        != Some(size)
    {
        return invalid(format_args!("the grid of processes does not have {size} of them"));
    }
    // The grid of processes is in C's order, whatever the array's.
    let mut after = size;
    let selections = dimensions.iter().enumerate().map(|(index, dimension)| {
        let Dimension { size, distribution, block, processes } = *dimension;
        after /= processes;
        let block = match distribution {
            Distribution::Block => block.unwrap_or(size.div_ceil(processes).max(1)),
            Distribution::Cyclic => block.unwrap_or(1),
            Distribution::None if processes == 1 => size.max(1),
            Distribution::None => {
                return invalid(format_args!(
                    "dimension {index} is not distributed, but has {processes} processes"
                ));
            }
        };
        let period = block.checked_mul(processes).ok_or_else(too_large)?;
        if block == 0 || distribution == Distribution::Block && period < size {
            return invalid(format_args!(
                "blocks of {block} do not cover the {size} elements of dimension {index}"
            ));
        }
        Ok(Selection { size, start: (rank / after % processes * block).min(size), end: size, block, period })
    });
    select(selections.collect::<Result<_>>()?, order, old)
}

fn select(mut selections: Vec<Selection>, order: Order, old: &Datatype) -> Result<Datatype> {
    if selections.is_empty() {
        return invalid("an array has at least one dimension");
    }
    if order == Order::C {
        selections.reverse();
    }
    selections.into_iter().try_fold(old.clone(), |old, Selection { size, start, end, block, period }| {
        let extent = old.extent();
        let bytes = |index| {
            isize::try_from(index).ok().and_then(|index| index.checked_mul(extent)).ok_or_else(too_large)
        };
        let (mut count, mut rest) = ((end - start) / period, (end - start) % period);
        if rest >= block {
            (count, rest) = (count + 1, 0);
        }
        let stride = bytes(period.min(size))?;
        let whole = Datatype::new(Constructor::Vector {
            count,
            length: block,
            stride,
            in_bytes: true,
            old: old.clone(),
        })?;
        let parts = Datatype::new(Constructor::Struct(vec![
            (1, bytes(start)?, whole),
            (rest, bytes(end - rest)?, old),
        ]))?;
        Datatype::new(Constructor::Resized { lb: 0, extent: bytes(size)?, old: parts })
    })
}
