//! The calls that make a datatype: the type map of each, and its arguments as `MPI_Type_get_contents` lists them.

use super::array::{self, Dimension, Distribution, Order};
use super::type_map::{Block, TypeMap, too_large};
use super::{Datatype, Number, Predefined};
use crate::error::{Class, Error, Result};

/// Strides and displacements count bytes if `in_bytes`, as in the calls with an `h`, and else extents of `old`.
#[derive(Debug, Clone)]
pub(crate) enum Constructor {
    Dup(Datatype),
    Contiguous {
        count: usize,
        old: Datatype,
    },
    Vector {
        count: usize,
        length: usize,
        stride: isize,
        in_bytes: bool,
        old: Datatype,
    },
    /// Each block is a length and a displacement.
    Indexed {
        blocks: Vec<(usize, isize)>,
        in_bytes: bool,
        old: Datatype,
    },
    IndexedBlock {
        length: usize,
        displacements: Vec<isize>,
        in_bytes: bool,
        old: Datatype,
    },
    Struct(Vec<(usize, isize, Datatype)>),
    /// Each dimension is the array's size, the subarray's size, and its start.
    Subarray {
        dimensions: Vec<[usize; 3]>,
        order: Order,
        old: Datatype,
    },
    Darray {
        size: usize,
        rank: usize,
        dimensions: Vec<Dimension>,
        order: Order,
        old: Datatype,
    },
    Resized {
        lb: isize,
        extent: isize,
        old: Datatype,
    },
    Fortran(FortranKind),
}

/// The arguments of `SELECTED_REAL_KIND` or `SELECTED_INT_KIND`, in decimal digits.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum FortranKind {
    Real { precision: Option<usize>, range: Option<usize> },
    Complex { precision: Option<usize>, range: Option<usize> },
    Integer { range: usize },
}

impl FortranKind {
    /// The least type that is enough, as gfortran chooses it.
    fn select(self) -> Result<Predefined> {
        use Predefined::*;
        let selected = match self {
            Self::Integer { range } => {
                [(2, Integer1), (4, Integer2), (9, Integer4), (18, Integer8), (38, Integer16)]
                    .into_iter()
                    .find_map(|(most, integer)| (range <= most).then_some(integer))
            }
            Self::Real { precision, range } | Self::Complex { precision, range } => {
                if precision.is_none() && range.is_none() {
                    return Err(Error::new(Class::Arg, "the precision and the range are both MPI_UNDEFINED"));
                }
                let kinds = [
                    (6, 37, Real4, Complex8),
                    (15, 307, Real8, Complex16),
                    (
                        if LongDouble.number() == Number::F80 { 18 } else { 33 },
                        4931,
                        LongDouble,
                        LongDoubleComplex,
                    ),
                    (33, 4931, Real16, Complex32),
                ];
                let kind = kinds.into_iter().find(|kind| precision <= Some(kind.0) && range <= Some(kind.1));
                kind.map(
                    |(_, _, real, complex)| if matches!(self, Self::Real { .. }) { real } else { complex },
                )
            }
        };
        selected.ok_or_else(|| Error::new(Class::Arg, "no Fortran type has so great a precision or range"))
    }
}

/// One argument of a constructor, by the array in which it is reported.
#[derive(Debug, Clone)]
pub(crate) enum Contents {
    /// Always among the integers. `None` is `MPI_UNDEFINED`.
    Integer(Option<usize>),
    /// Among the integers, or the large counts.
    Count(i64),
    /// Among the addresses, or the large counts.
    Address(isize),
    Order(Order),
    Distribution(Distribution),
    /// `None` is `MPI_DISTRIBUTE_DFLT_DARG`.
    BlockSize(Option<usize>),
    Datatype(Datatype),
}

impl Constructor {
    pub(super) fn type_map(&self) -> Result<TypeMap> {
        let bytes = |distance: isize, in_bytes: bool, old: &Datatype| {
            distance.checked_mul(if in_bytes { 1 } else { old.extent() }).ok_or_else(too_large)
        };
        let block = |count, displacement, in_bytes, old: &Datatype| {
            Ok(Block { displacement: bytes(displacement, in_bytes, old)?, count, datatype: old.clone() })
        };
        let single = |count, old: &Datatype| {
            TypeMap::of(vec![Block { displacement: 0, count, datatype: old.clone() }])
        };
        Ok(match self {
            Self::Dup(old) => single(1, old),
            Self::Contiguous { count, old } => single(*count, old),
            Self::Vector { count, length, stride, in_bytes, old } => {
                let stride = if *count > 1 { bytes(*stride, *in_bytes, old)? } else { 0 };
                TypeMap { repeats: *count, stride, ..single(*length, old) }
            }
            Self::Indexed { blocks, in_bytes, old } => TypeMap::of(
                blocks
                    .iter()
                    .map(|&(length, at)| block(length, at, *in_bytes, old))
                    .collect::<Result<_>>()?,
            ),
            Self::IndexedBlock { length, displacements, in_bytes, old } => TypeMap::of(
                displacements.iter().map(|&at| block(*length, at, *in_bytes, old)).collect::<Result<_>>()?,
            ),
            Self::Struct(members) => TypeMap::of(
                members
                    .iter()
                    .map(|(length, at, old)| block(*length, *at, true, old))
                    .collect::<Result<_>>()?,
            ),
            Self::Subarray { dimensions, order, old } => {
                single(1, &array::subarray(dimensions, *order, old)?)
            }
            Self::Darray { size, rank, dimensions, order, old } => {
                single(1, &array::darray(*size, *rank, dimensions, *order, old)?)
            }
            Self::Resized { lb, extent, old } => TypeMap { bounds: Some((*lb, *extent)), ..single(1, old) },
            Self::Fortran(kind) => single(1, &kind.select()?.into()),
        })
    }

    /// The same call on other older types.
    pub(super) fn map_types(&self, mut map: impl FnMut(&Datatype) -> Result<Datatype>) -> Result<Self> {
        let mut mapped = self.clone();
        match &mut mapped {
            Self::Dup(old)
            | Self::Contiguous { old, .. }
            | Self::Vector { old, .. }
            | Self::Indexed { old, .. }
            | Self::IndexedBlock { old, .. }
            | Self::Subarray { old, .. }
            | Self::Darray { old, .. }
            | Self::Resized { old, .. } => *old = map(old)?,
            Self::Struct(members) => {
                for (_, _, old) in members {
                    *old = map(old)?;
                }
            }
            Self::Fortran(kind) => return Ok(Self::Dup(map(&kind.select()?.into())?)),
        }
        Ok(mapped)
    }

    /// The arguments, in the order of the call.
    pub fn contents(&self) -> Vec<Contents> {
        let count = |count: usize| Contents::Count(count as i64);
        let integer = |integer: usize| Contents::Integer(Some(integer));
        let distance =
            |at: isize, in_bytes| if in_bytes { Contents::Address(at) } else { Contents::Count(at as i64) };
        let mut all = Vec::new();
        let old = match self {
            Self::Dup(old) => old,
            Self::Contiguous { count: elements, old } => {
                all.push(count(*elements));
                old
            }
            Self::Vector { count: blocks, length, stride, in_bytes, old } => {
                all.extend([count(*blocks), count(*length), distance(*stride, *in_bytes)]);
                old
            }
            Self::Indexed { blocks, in_bytes, old } => {
                all.push(count(blocks.len()));
                all.extend(blocks.iter().map(|block| count(block.0)));
                all.extend(blocks.iter().map(|block| distance(block.1, *in_bytes)));
                old
            }
            Self::IndexedBlock { length, displacements, in_bytes, old } => {
                all.extend([count(displacements.len()), count(*length)]);
                all.extend(displacements.iter().map(|&at| distance(at, *in_bytes)));
                old
            }
            Self::Struct(members) => {
                all.push(count(members.len()));
                all.extend(members.iter().map(|member| count(member.0)));
                all.extend(members.iter().map(|member| Contents::Address(member.1)));
                all.extend(members.iter().map(|member| Contents::Datatype(member.2.clone())));
                return all;
            }
            Self::Subarray { dimensions, order, old } => {
                all.push(integer(dimensions.len()));
                all.extend(
                    (0..3).flat_map(|field| dimensions.iter().map(move |dimension| count(dimension[field]))),
                );
                all.push(Contents::Order(*order));
                old
            }
            Self::Darray { size, rank, dimensions, order, old } => {
                all.extend([*size, *rank, dimensions.len()].map(integer));
                all.extend(dimensions.iter().map(|dimension| count(dimension.size)));
                all.extend(dimensions.iter().map(|dimension| Contents::Distribution(dimension.distribution)));
                all.extend(dimensions.iter().map(|dimension| Contents::BlockSize(dimension.block)));
                all.extend(dimensions.iter().map(|dimension| integer(dimension.processes)));
                all.push(Contents::Order(*order));
                old
            }
            Self::Resized { lb, extent, old } => {
                all.extend([*lb, *extent].map(Contents::Address));
                old
            }
            Self::Fortran(
                FortranKind::Real { precision, range } | FortranKind::Complex { precision, range },
            ) => {
                return vec![Contents::Integer(*precision), Contents::Integer(*range)];
            }
            Self::Fortran(FortranKind::Integer { range }) => return vec![integer(*range)],
        };
        all.push(Contents::Datatype(old.clone()));
        all
    }
}
