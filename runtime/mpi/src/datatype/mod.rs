//! Datatypes: what the elements of a buffer are, and where they lie.
//!
//! A derived type keeps the call that made it and a [`TypeMap`] that refers to its older types, so no count is ever
//! expanded. Committing it compiles the map to one of the engine's layouts.
//!
//! `MPI_Type_get_value_index` knows only the named pairs, such as `MPI_DOUBLE_INT`.

mod array;
mod buffer;
mod constructor;
pub(crate) mod external32;
mod predefined;
#[cfg(test)]
mod tests;
mod type_map;

use std::fmt;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock};

use parking_lot::Mutex;
use tierlink::untyped::Layout;

pub(crate) use self::array::{Dimension, Distribution, Order};
pub(crate) use self::buffer::Buffer;
pub(crate) use self::constructor::{Constructor, Contents, FortranKind};
pub(crate) use self::predefined::{Category, Number, Predefined, TypeClass};
use self::type_map::{Summary, TypeMap, too_large};
use crate::attribute::Attributes;
use crate::error::{Class, Error, Result};

#[derive(Clone)]
pub(crate) enum Datatype {
    Predefined(Predefined),
    Derived(Arc<Derived>),
}

pub(crate) struct Derived {
    constructor: Constructor,
    /// Whether the call was a large-count one, which changes how its arguments are reported.
    is_large: bool,
    map: TypeMap,
    summary: Summary,
    /// Of one element, from its true lower bound. An uncommitted type has one if a committed type is made of it.
    layout: OnceLock<Layout>,
    is_committed: AtomicBool,
    labels: Labels,
}

/// What a program attaches to a type.
struct Labels {
    name: Mutex<Option<String>>,
    attributes: Attributes,
}

impl Labels {
    const fn new() -> Self {
        Self { name: Mutex::new(None), attributes: Attributes::new() }
    }
}

impl From<Predefined> for Datatype {
    #[inline(always)]
    fn from(predefined: Predefined) -> Self {
        Self::Predefined(predefined)
    }
}

impl Datatype {
    pub const BYTE: Self = Self::Predefined(Predefined::Byte);

    pub fn new(constructor: Constructor) -> Result<Self> {
        Self::construct(constructor, false)
    }

    pub fn construct(constructor: Constructor, is_large: bool) -> Result<Self> {
        let map = constructor.type_map()?;
        let is_committed = match &constructor {
            Constructor::Dup(old) => old.is_committed(),
            other => matches!(other, Constructor::Fortran(_)),
        };
        let datatype = Self::Derived(Arc::new(Derived {
            summary: map.summarize()?,
            constructor,
            is_large,
            map,
            layout: OnceLock::new(),
            is_committed: AtomicBool::new(false),
            labels: Labels::new(),
        }));
        Ok(if is_committed { datatype.committed() } else { datatype })
    }

    /// `count` elements as one, committed.
    pub fn contiguous(count: usize, old: &Self) -> Result<Self> {
        Self::new(Constructor::Contiguous { count, old: old.clone() }).map(Self::committed)
    }

    /// The same kind always gives the same type, which lives as long as the process.
    pub fn of_fortran_kind(kind: FortranKind) -> Result<Self> {
        static KNOWN: Mutex<Vec<(FortranKind, Datatype)>> = Mutex::new(Vec::new());
        let mut known = KNOWN.lock();
        if let Some((_, datatype)) = known.iter().find(|(other, _)| *other == kind) {
            return Ok(datatype.clone());
        }
        let datatype = Self::new(Constructor::Fortran(kind))?;
        known.push((kind, datatype.clone()));
        Ok(datatype)
    }

    pub fn commit(&self) {
        if let Self::Derived(derived) = self {
            self.element_layout();
            derived.is_committed.store(true, Ordering::Release);
        }
    }

    pub fn committed(self) -> Self {
        self.commit();
        self
    }

    #[inline(always)]
    pub fn is_committed(&self) -> bool {
        self.derived().is_none_or(|derived| derived.is_committed.load(Ordering::Acquire))
    }

    #[inline(always)]
    pub fn check_committed(&self) -> Result<()> {
        if self.is_committed() {
            return Ok(());
        }
        Err(Error::new(Class::Type, "the datatype is not committed; call MPI_Type_commit first"))
    }

    #[inline(always)]
    pub fn predefined(&self) -> Option<Predefined> {
        match self {
            Self::Predefined(predefined) => Some(*predefined),
            Self::Derived(_) => None,
        }
    }

    #[inline(always)]
    fn derived(&self) -> Option<&Derived> {
        match self {
            Self::Predefined(_) => None,
            Self::Derived(derived) => Some(derived),
        }
    }

    /// The one predefined type that all its data has, if there is one. A pair counts as one type.
    #[inline]
    pub fn base(&self) -> Option<Predefined> {
        self.derived().map_or(self.predefined(), |derived| derived.summary.base)
    }

    /// The call that made it, and whether that was a large-count one.
    pub fn constructor(&self) -> Option<(&Constructor, bool)> {
        self.derived().map(|derived| (&derived.constructor, derived.is_large))
    }

    /// The bytes of data in one element.
    #[inline(always)]
    pub fn size(&self) -> usize {
        match self {
            Self::Predefined(predefined) => predefined.size(),
            Self::Derived(derived) => derived.summary.size,
        }
    }

    /// The bytes of data in `count` elements.
    #[inline(always)]
    pub fn size_of(&self, count: usize) -> Result<usize> {
        count.checked_mul(self.size()).filter(|&bytes| isize::try_from(bytes).is_ok()).ok_or_else(too_large)
    }

    pub fn lb(&self) -> isize {
        self.derived().map_or(0, |derived| derived.summary.lb)
    }

    #[inline]
    pub fn extent(&self) -> isize {
        match self {
            Self::Predefined(predefined) => predefined.extent().cast_signed(),
            Self::Derived(derived) => derived.summary.extent,
        }
    }

    #[inline(always)]
    pub fn true_lb(&self) -> isize {
        self.derived().map_or(0, |derived| derived.summary.true_lb)
    }

    pub fn true_extent(&self) -> isize {
        self.summary().true_extent
    }

    fn summary(&self) -> Summary {
        match self {
            Self::Predefined(predefined) => Summary::of(*predefined),
            Self::Derived(derived) => derived.summary,
        }
    }

    /// Whether any number of elements is one run, from the true lower bound.
    #[inline(always)]
    pub fn is_contiguous(&self) -> bool {
        match self {
            Self::Predefined(predefined) => predefined.is_contiguous(),
            Self::Derived(_) => {
                self.extent() == self.size().cast_signed() && self.element_layout().is_contiguous()
            }
        }
    }

    fn element_layout(&self) -> Layout {
        match self {
            Self::Predefined(predefined) => type_map::layout_of(*predefined),
            Self::Derived(derived) => {
                derived.layout.get_or_init(|| derived.map.compile(derived.summary.true_lb)).clone()
            }
        }
    }

    /// The displacement of the lowest byte of `count` elements, and their runs from there.
    pub fn layout(&self, count: usize) -> Result<(isize, Layout)> {
        if self.size_of(count)? == 0 {
            return Ok((0, Layout::contiguous(0)));
        }
        let layout = Layout::repeated(count, self.extent(), self.element_layout()).ok_or_else(too_large)?;
        let reach = isize::try_from(layout.extent()).map_err(|_| too_large())? - self.true_extent();
        let lowest = self.true_lb().checked_sub(if self.extent() < 0 { reach } else { 0 });
        Ok((lowest.ok_or_else(too_large)?, layout))
    }

    /// The type of bytes that the same calls would make if each basic type had another size, and needed no alignment.
    pub fn with_sizes(&self, size_of: &dyn Fn(Predefined) -> Result<usize>) -> Result<Self> {
        match self {
            Self::Derived(derived) => {
                Self::new(derived.constructor.map_types(|old| old.with_sizes(size_of))?)
            }
            Self::Predefined(Predefined::Lb | Predefined::Ub) => Ok(self.clone()),
            Self::Predefined(_) => Self::contiguous(self.size_with(1, size_of)?, &Self::BYTE),
        }
    }

    fn labels(&self) -> &Labels {
        static PREDEFINED: [Labels; Predefined::ALL.len()] = [const { Labels::new() }; _];
        match self {
            Self::Predefined(predefined) => &PREDEFINED[*predefined as usize],
            Self::Derived(derived) => &derived.labels,
        }
    }

    pub fn attributes(&self) -> &Attributes {
        &self.labels().attributes
    }

    pub fn name(&self) -> String {
        let given = self.labels().name.lock().clone();
        given.unwrap_or_else(|| match self.predefined().map_or("", Predefined::name) {
            // The standard gives the longer name only as a synonym.
            "MPI_C_FLOAT_COMPLEX" => "MPI_C_COMPLEX".to_owned(),
            name => name.to_owned(),
        })
    }

    pub fn set_name(&self, name: String) {
        *self.labels().name.lock() = Some(name);
    }
}

impl fmt::Debug for Datatype {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Predefined(predefined) => f.write_str(predefined.name()),
            Self::Derived(derived) => derived.constructor.fmt(f),
        }
    }
}
