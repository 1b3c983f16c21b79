//! Finding groups and values of the variables that satisfy a constraint for a given rank count.
//!
//! The search decides one group after another: its size, then its home. Sizes and variables are found by
//! halving their ranges, which interval arithmetic mostly rules out whole. It is exact, and since it contains
//! bin packing it can take exponential time, so it counts its steps.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::ops::{ControlFlow, RangeInclusive};

use super::Constraint;
use super::budget::{Budget, Searched};
use super::guess::{Guess, Paths};
use super::homes::{Anywhere, Homes, Rest, Seat};
use super::shape::Shape;
use super::span::{Span, Truth};
use crate::limits::MAX_GROUPS;

impl Constraint {
    /// Seats for the groups of a job of `ranks` ranks: none if it needs no groups, else as few and as even
    /// as can be.
    pub(crate) fn solve(
        &self,
        ranks: usize,
        homes: &impl Homes,
        budget: &Budget,
    ) -> Searched<Option<Vec<Seat>>> {
        let mut search = Search { constraint: self, homes, budget, ranks, count: 0, seated: Vec::new() };
        if search.may_hold(&[])? && homes.fits_ungrouped(ranks, budget)? {
            return Ok(Some(Vec::new()));
        }
        let most = if self.usage.open_count { MAX_GROUPS } else { self.usage.named_groups };
        for count in ranks.div_ceil(homes.largest().max(1))..=most.min(ranks) {
            search.count = count;
            let rest = Rest { groups: count, ranks, largest: homes.largest().min(ranks), smallest: 1 };
            let sizes = rest.next_sizes();
            if !(search.may_hold(&[sizes.into()])? && homes.has_room(&[], rest, budget)?) {
                continue;
            }
            let Some(smallest) = search.smallest_size(rest)? else { continue };
            let rest = Rest { smallest, ..rest };
            // Sizes that fail anywhere would otherwise be refuted again for every choice of homes.
            let mut sizes_alone =
                Search { constraint: self, homes: &Anywhere, budget, ranks, count, seated: Vec::new() };
            if homes.has_room(&[], rest, budget)? && sizes_alone.seat(rest)? && search.seat(rest)? {
                return Ok(Some(search.seated));
            }
        }
        Ok(None)
    }

    /// The shape of a job that is decided but for its variables, which are chosen for the squarest grids.
    /// `None` if it breaks the constraint.
    pub(crate) fn shape(
        &self,
        ranks: usize,
        seats: &[Seat],
        homes: &impl Homes,
        budget: &Budget,
    ) -> Searched<Option<Shape>> {
        let search =
            Search { constraint: self, homes, budget, ranks, count: seats.len(), seated: seats.to_vec() };
        let mut best: Option<Shape> = None;
        let mut alternatives = 0..1000;
        let outcome = search.assign_variables(&[], &mut |guess| {
            let shape = Shape::of(self.conditions(), guess);
            let no_grid = shape.perimeter() == 0;
            if best.as_ref().is_none_or(|best| shape.perimeter() < best.perimeter()) {
                best = Some(shape);
            }
            if no_grid || alternatives.next().is_none() {
                ControlFlow::Break(())
            } else {
                ControlFlow::Continue(())
            }
        });
        if best.is_some() { Ok(best) } else { outcome.map(|_| None) }
    }
}

struct Search<'a, H> {
    constraint: &'a Constraint,
    homes: &'a H,
    budget: &'a Budget,
    ranks: usize,
    /// 0 for a job without groups.
    count: usize,
    seated: Vec<Seat>,
}

type Visit<'a> = dyn FnMut(&Guess<'_>) -> ControlFlow<()> + 'a;

impl<H: Homes> Search<'_, H> {
    fn seat(&mut self, rest: Rest) -> Searched<bool> {
        if rest.groups == 0 {
            return self.may_hold(&[]);
        }
        // Groups that the constraint does not name are interchangeable, so their sizes may as well descend.
        let interchangeable = self.seated.len() >= self.constraint.usage.named_groups;
        let even_share = rest.ranks.div_ceil(rest.groups);
        let (low, high) = rest.next_sizes().into_inner();
        let mut sizes =
            Halving::new(if interchangeable { low.max(even_share) } else { low }..=high, even_share);
        while let Some(size) = sizes.next(|sizes| self.may_hold(&self.bounds(sizes, rest)))? {
            let largest = if interchangeable { size } else { rest.largest };
            let rest = Rest { groups: rest.groups - 1, ranks: rest.ranks - size, largest, ..rest };
            for home in self.homes.choices(&self.seated, size) {
                self.seated.push(Seat { size, home });
                if self.homes.has_room(&self.seated, rest, self.budget)? && self.seat(rest)? {
                    return Ok(true);
                }
                self.seated.pop();
            }
        }
        Ok(false)
    }

    /// Bounds on the next group, which has one of `sizes`, and on all after it.
    fn bounds(&self, sizes: RangeInclusive<usize>, rest: Rest) -> Vec<Span> {
        let others =
            |size: usize| Rest { groups: rest.groups - 1, ranks: rest.ranks - size, ..rest }.next_sizes();
        let later = (rest.groups > 1).then(|| *others(*sizes.end()).start()..=*others(*sizes.start()).end());
        [sizes].into_iter().chain(later).map(Span::from).collect()
    }

    /// A size that no group is under, if the sizes can add up modulo their common stride. Without this test,
    /// even groups with an odd total would be refuted one partition at a time.
    fn smallest_size(&self, rest: Rest) -> Searched<Option<usize>> {
        let (mut stride, mut least_total, mut smallest) = (0, 0, rest.largest);
        let distinct = self.count.min(self.constraint.usage.named_groups + 1);
        for group in 0..distinct {
            let mut bounds = vec![Span::from(rest.next_sizes()); self.count.min(group + 2)];
            let mut may_have = |sizes: RangeInclusive<usize>| {
                bounds[group] = sizes.into();
                self.may_hold(&bounds)
            };
            let mut sizes = Halving::new(rest.next_sizes(), 0);
            let Some(least) = sizes.next(&mut may_have)? else { return Ok(None) };
            smallest = smallest.min(least);
            least_total += least * if group + 1 == distinct { self.count - group } else { 1 };
            while stride != 1
                && let Some(size) = sizes.next(&mut may_have)?
            {
                stride = gcd(stride, size - least);
            }
        }
        Ok(self
            .ranks
            .checked_sub(least_total)
            .is_some_and(|spare| spare.is_multiple_of(stride))
            .then_some(smallest))
    }

    /// False only if no values of the variables suit the seated groups followed by `unseated` ones.
    fn may_hold(&self, unseated: &[Span]) -> Searched<bool> {
        Ok(self.assign_variables(unseated, &mut |_| ControlFlow::Break(()))?.is_break())
    }

    fn assign_variables(&self, unseated: &[Span], visit: &mut Visit<'_>) -> Searched<ControlFlow<()>> {
        let best = || self.homes.best_path();
        let between =
            |a: usize, b: usize| self.homes.path(self.seated.get(a)?.home, self.seated.get(b)?.home);
        let named = self.constraint.usage.variables.len();
        let size_variable = self.constraint.size_is_parameter.then_some(named);
        let mut guess = Guess {
            ranks: self.ranks,
            count: if self.count == 0 { Span::UNDEFINED } else { self.count.into() },
            groups: self.seated.iter().map(|seat| seat.size.into()).chain(unseated.iter().copied()).collect(),
            variables: vec![Span::from(1..=self.ranks); named + size_variable.iter().len()],
            size_variable,
            paths: if self.homes.path(0, 0).is_some() {
                Paths::Known { between: &between, best: &best }
            } else {
                Paths::Ideal
            },
        };
        self.halve_variables(&mut guess, visit)
    }

    /// Visits each assignment that is not ruled out, until `visit` breaks.
    fn halve_variables(&self, guess: &mut Guess<'_>, visit: &mut Visit<'_>) -> Searched<ControlFlow<()>> {
        self.budget.spend(1 + self.constraint.text.len() / 128 + guess.groups.len() / 4)?;
        if self.constraint.conditions().any(|condition| guess.truth(condition) == Truth::No) {
            return Ok(ControlFlow::Continue(()));
        }
        let Some(open) = guess.variables.iter().position(|span| !span.is_exact()) else {
            return Ok(visit(guess));
        };
        let whole = guess.variables[open];
        let middle = whole.low.midpoint(whole.high).floor();
        for half in [Span { high: middle, ..whole }, Span { low: middle + 1.0, ..whole }] {
            guess.variables[open] = half;
            if self.halve_variables(guess, visit)?.is_break() {
                return Ok(ControlFlow::Break(()));
            }
        }
        guess.variables[open] = whole;
        Ok(ControlFlow::Continue(()))
    }
}

/// The values of a range that a test on subranges does not rule out, nearest to a target first.
struct Halving {
    target: usize,
    /// Distance to the target, and both ends.
    ranges: BinaryHeap<Reverse<(usize, usize, usize)>>,
}

impl Halving {
    fn new(range: RangeInclusive<usize>, target: usize) -> Self {
        let mut halving = Self { target, ranges: BinaryHeap::new() };
        halving.push(*range.start(), *range.end());
        halving
    }

    fn push(&mut self, low: usize, high: usize) {
        if low <= high {
            self.ranges.push(Reverse((self.target.abs_diff(self.target.clamp(low, high)), low, high)));
        }
    }

    fn next(
        &mut self,
        mut may_hold: impl FnMut(RangeInclusive<usize>) -> Searched<bool>,
    ) -> Searched<Option<usize>> {
        while let Some(Reverse((_, low, high))) = self.ranges.pop() {
            if may_hold(low..=high)? {
                if low == high {
                    return Ok(Some(low));
                }
                self.push(low, low.midpoint(high));
                self.push(low.midpoint(high) + 1, high);
            }
        }
        Ok(None)
    }
}

fn gcd(a: usize, b: usize) -> usize {
    if b == 0 { a } else { gcd(b, a % b) }
}
