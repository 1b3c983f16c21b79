//! The standard's type map, in a form that stays small, and what follows from it: bounds, layout and element counts.

use tierlink::untyped::Layout;

use super::{Datatype, Derived, Predefined};
use crate::error::{Class, Error, Result};

/// Types are walked by recursion, so their depth must fit a thread's stack. Programs nest about ten.
const MAX_DEPTH: usize = 1024;

#[cold]
pub(super) fn too_large() -> Error {
    Error::new(Class::Count, "the data would be larger than the address space")
}

/// `repeats` copies of a list of blocks, each `stride` bytes after the one before.
pub(super) struct TypeMap {
    pub repeats: usize,
    pub stride: isize,
    pub blocks: Vec<Block>,
    /// A lower bound and an extent, which replace the markers of the blocks.
    pub bounds: Option<(isize, isize)>,
}

/// Consecutive elements of an older type.
pub(super) struct Block {
    pub displacement: isize,
    pub count: usize,
    pub datatype: Datatype,
}

#[derive(Clone, Copy)]
pub(super) struct Summary {
    pub size: usize,
    pub lb: isize,
    pub extent: isize,
    pub true_lb: isize,
    pub true_extent: isize,
    pub base: Option<Predefined>,
    /// The basic elements, of which a pair has two.
    elements: usize,
    /// The least and the greatest of each kind of marker.
    lb_markers: Option<Interval>,
    ub_markers: Option<Interval>,
    alignment: usize,
    depth: usize,
}

#[derive(Clone, Copy)]
struct Interval {
    low: isize,
    high: isize,
}

impl Interval {
    fn point(at: isize) -> Option<Self> {
        Some(Self { low: at, high: at })
    }

    /// What `count` copies cover, the first moved by `displacement`.
    fn repeat(self, displacement: isize, count: usize, stride: isize) -> Option<Self> {
        let reach = isize::try_from(count - 1).ok()?.checked_mul(stride)?;
        Some(Self {
            low: self.low.checked_add(displacement)?.checked_add(reach.min(0))?,
            high: self.high.checked_add(displacement)?.checked_add(reach.max(0))?,
        })
    }

    fn union(a: Option<Self>, b: Option<Self>) -> Option<Self> {
        a.into_iter().chain(b).reduce(|a, b| Self { low: a.low.min(b.low), high: a.high.max(b.high) })
    }
}

impl Summary {
    pub fn of(predefined: Predefined) -> Self {
        let marker = |kind| Interval::point(0).filter(|_| predefined == kind);
        Self {
            size: predefined.size(),
            lb: 0,
            extent: predefined.extent().cast_signed(),
            true_lb: 0,
            true_extent: predefined.true_extent().cast_signed(),
            base: Some(predefined),
            elements: if predefined.pair().is_some() { 2 } else { predefined.size().min(1) },
            lb_markers: marker(Predefined::Lb),
            ub_markers: marker(Predefined::Ub),
            alignment: predefined.alignment(),
            depth: 0,
        }
    }

    fn data(&self) -> Option<Interval> {
        (self.size > 0).then(|| Interval { low: self.true_lb, high: self.true_lb + self.true_extent })
    }
}

pub(super) fn layout_of(predefined: Predefined) -> Layout {
    let Some((value, index)) = predefined.pair() else { return Layout::contiguous(predefined.size()) };
    let members = [(0, value), (predefined.true_extent() - index.size(), index)];
    Layout::list(members.map(|(offset, member)| (offset, Layout::contiguous(member.size()))))
        .expect("a pair is small")
}

impl TypeMap {
    pub fn of(blocks: Vec<Block>) -> Self {
        Self { repeats: 1, stride: 0, blocks, bounds: None }
    }

    pub fn summarize(&self) -> Result<Summary> {
        let summary = self.try_summarize().ok_or_else(too_large)?;
        if summary.depth > MAX_DEPTH {
            return Err(Error::new(
                Class::Type,
                format_args!("datatypes can be nested at most {MAX_DEPTH} deep"),
            ));
        }
        Ok(summary)
    }

    /// `None` if a number overflows.
    fn try_summarize(&self) -> Option<Summary> {
        let (mut size, mut elements, mut alignment, mut depth) = (0usize, 0, 1, 0);
        // An empty type keeps the base of what it is made of, so that a reduction of nothing is valid.
        let mut base = self.blocks.first().and_then(|block| block.datatype.base());
        let mut covered = [None; 3];
        for block in &self.blocks {
            let old = block.datatype.summary();
            depth = depth.max(old.depth + 1);
            if block.count == 0 || self.repeats == 0 {
                continue;
            }
            if old.size > 0 {
                base = old.base.filter(|_| size == 0 || old.base == base);
                size = size.checked_add(old.size.checked_mul(block.count)?.checked_mul(self.repeats)?)?;
                elements += old.elements * block.count * self.repeats;
                alignment = alignment.max(old.alignment);
            }
            for (all, one) in covered.iter_mut().zip([old.data(), old.lb_markers, old.ub_markers]) {
                let Some(one) = one else { continue };
                let of_block = one.repeat(block.displacement, block.count, old.extent)?;
                *all = Interval::union(*all, Some(of_block.repeat(0, self.repeats, self.stride)?));
            }
        }
        let [data, mut lb_markers, mut ub_markers] = covered;
        if let Some((lb, extent)) = self.bounds {
            (lb_markers, ub_markers) = (Interval::point(lb), Interval::point(lb.checked_add(extent)?));
        }
        let nothing = Interval { low: 0, high: 0 };
        let all = Interval::union(data, Interval::union(lb_markers, ub_markers)).unwrap_or(nothing);
        let lb = lb_markers.unwrap_or(all).low;
        let extent = match ub_markers {
            Some(markers) => markers.high.checked_sub(lb)?,
            None => all.high.abs_diff(lb).checked_next_multiple_of(alignment)?.try_into().ok()?,
        };
        lb.checked_add(extent)?;
        isize::try_from(size).ok()?;
        let data = data.unwrap_or(nothing);
        let (true_lb, true_extent) = (data.low, data.high.checked_sub(data.low)?);
        Some(Summary {
            size,
            lb,
            extent,
            true_lb,
            true_extent,
            base,
            elements,
            lb_markers,
            ub_markers,
            alignment,
            depth,
        })
    }

    /// The blocks that hold data.
    fn filled(&self) -> impl Iterator<Item = &Block> {
        self.blocks.iter().filter(|block| self.repeats > 0 && block.count > 0 && block.datatype.size() > 0)
    }

    pub fn compile(&self, true_lb: isize) -> Layout {
        const CHECKED: &str = "the summary has shown that the type fits";
        // With a negative stride, the last copy of the list holds the lowest byte.
        let reach = self.repeats.saturating_sub(1).cast_signed().wrapping_mul(self.stride.min(0));
        let parts = self.filled().map(|block| {
            let (lowest, layout) = block.datatype.layout(block.count).expect(CHECKED);
            (block.displacement.wrapping_add(lowest).abs_diff(true_lb - reach), layout)
        });
        Layout::list(parts).and_then(|list| Layout::repeated(self.repeats, self.stride, list)).expect(CHECKED)
    }
}

/// What data is measured in.
#[derive(Clone, Copy)]
enum Unit {
    Bytes,
    Elements,
}

impl Unit {
    fn measure(self, datatype: &Datatype) -> usize {
        match self {
            Self::Bytes => datatype.size(),
            Self::Elements => datatype.summary().elements,
        }
    }
}

impl Datatype {
    /// The basic elements in so many bytes of data. `None` if the bytes end inside one.
    pub fn elements_in(&self, bytes: usize) -> Option<usize> {
        self.convert(bytes, Unit::Bytes, Unit::Elements)
    }

    /// The bytes in so many basic elements.
    pub fn bytes_in(&self, elements: usize) -> Option<usize> {
        self.convert(elements, Unit::Elements, Unit::Bytes)
    }

    fn convert(&self, amount: usize, from: Unit, to: Unit) -> Option<usize> {
        if amount == 0 {
            return Some(0);
        }
        let (each, converted) = (from.measure(self), to.measure(self));
        let (mut sum, mut rest) = (amount.checked_div(each)?.checked_mul(converted)?, amount % each);
        if rest == 0 {
            return Some(sum);
        }
        let Some(derived) = self.derived() else {
            let value = self.predefined()?.pair()?.0.into();
            return sum.checked_add(to.measure(&value)).filter(|_| rest == from.measure(&value));
        };
        let (each, converted) = (each / derived.map.repeats, converted / derived.map.repeats);
        sum = sum.checked_add(rest / each * converted)?;
        rest %= each;
        for block in derived.map.filled() {
            let taken = rest.min(block.count * from.measure(&block.datatype));
            sum = sum.checked_add(block.datatype.convert(taken, from, to)?)?;
            rest -= taken;
        }
        Some(sum)
    }

    /// The bytes of data in `count` elements, if each basic type had another size.
    pub fn size_with(&self, count: usize, size_of: &dyn Fn(Predefined) -> Result<usize>) -> Result<usize> {
        let add = |sum: usize, more: usize| sum.checked_add(more).ok_or_else(too_large);
        let (each, copies) = match self {
            Self::Derived(derived) => {
                let mut sizes =
                    derived.map.filled().map(|block| block.datatype.size_with(block.count, size_of));
                (sizes.try_fold(0, |sum, size| add(sum, size?))?, derived.map.repeats)
            }
            Self::Predefined(Predefined::Lb | Predefined::Ub) => (0, 1),
            Self::Predefined(predefined) => match predefined.pair() {
                Some((value, index)) => (add(size_of(value)?, size_of(index)?)?, 1),
                None => (size_of(*predefined)?, 1),
            },
        };
        Self::BYTE.size_of(each.saturating_mul(copies).saturating_mul(count))
    }

    /// Visits the signature of `count` elements in order, as runs of one basic type, until `visit` fails.
    pub fn try_for_each_run<E>(
        &self,
        count: usize,
        visit: &mut impl FnMut(Predefined, usize) -> Result<(), E>,
    ) -> Result<(), E> {
        match (self.base(), self.derived()) {
            _ if self.size() == 0 => Ok(()),
            (Some(base), _) => {
                let count = count * (self.size() / base.size());
                let Some((value, index)) = base.pair() else { return visit(base, count) };
                (0..count).try_for_each(|_| visit(value, 1).and_then(|()| visit(index, 1)))
            }
            (None, None) => unreachable!("a predefined type is its own base"),
            (None, Some(Derived { map, .. })) => (0..count * map.repeats).try_for_each(|_| {
                map.filled().try_for_each(|block| block.datatype.try_for_each_run(block.count, visit))
            }),
        }
    }
}
