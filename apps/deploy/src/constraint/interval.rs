//! Interval arithmetic and three-valued logic, by which a whole range of values is ruled out at once.

use std::ops::{Not, RangeInclusive};

use super::tree::{Comparison, Operator, Property};

/// Ordered so that `and` is the minimum and `or` the maximum.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Truth {
    No,
    Maybe,
    Yes,
}

impl From<bool> for Truth {
    fn from(holds: bool) -> Self {
        if holds { Self::Yes } else { Self::No }
    }
}

impl Not for Truth {
    type Output = Self;

    fn not(self) -> Self {
        match self {
            Self::No => Self::Yes,
            Self::Maybe => Self::Maybe,
            Self::Yes => Self::No,
        }
    }
}

/// Bounds on a number that may not be chosen yet.
#[derive(Debug, Clone, Copy)]
pub(super) struct Interval {
    pub(super) low: f64,
    pub(super) high: f64,
}

impl Interval {
    /// A quotient by zero, or the size of a group that does not exist. No comparison holds for it.
    pub(super) const UNDEFINED: Self = Self { low: f64::NAN, high: f64::NAN };
    const ANY: Self = Self { low: f64::NEG_INFINITY, high: f64::INFINITY };

    pub(super) fn exactly(value: f64) -> Self {
        if value.is_finite() { Self { low: value, high: value } } else { Self::UNDEFINED }
    }

    pub(super) fn is_exact(self) -> bool {
        self.low == self.high
    }

    fn is_undefined(self) -> bool {
        self.low.is_nan()
    }

    pub(super) fn apply(self, operator: Operator, other: Self) -> Self {
        if self.is_undefined() || other.is_undefined() {
            return Self::UNDEFINED;
        }
        if self.is_exact() && other.is_exact() {
            return Self::exactly(calculate(self.low, operator, other.low));
        }
        let extremes_at_corners = match operator {
            Operator::Add | Operator::Subtract | Operator::Multiply => true,
            Operator::Divide => other.low > 0.0 || other.high < 0.0,
            Operator::Power => self.low > 0.0,
            Operator::Remainder => false,
        };
        let corners =
            [(self.low, other.low), (self.low, other.high), (self.high, other.low), (self.high, other.high)]
                .map(|(left, right)| calculate(left, operator, right));
        let bounded = [self.low, self.high, other.low, other.high].iter().all(|end| end.is_finite());
        if !extremes_at_corners || !bounded || corners.iter().any(|corner| corner.is_nan()) {
            return Self::ANY;
        }
        let (low, high) =
            (corners.into_iter().fold(f64::MAX, f64::min), corners.into_iter().fold(f64::MIN, f64::max));
        Self { low, high }
    }

    pub(super) fn compare(self, comparison: Comparison, other: Self) -> Truth {
        if self.is_undefined() || other.is_undefined() {
            return Truth::No;
        }
        let (always, never) = match comparison {
            Comparison::Equal => (
                self.is_exact() && other.is_exact() && self.low == other.low,
                self.high < other.low || other.high < self.low,
            ),
            Comparison::Less => (self.high < other.low, self.low >= other.high),
            Comparison::AtMost => (self.high <= other.low, self.low > other.high),
            Comparison::Unequal => return !self.compare(Comparison::Equal, other),
            Comparison::Greater => return other.compare(Comparison::Less, self),
            Comparison::AtLeast => return other.compare(Comparison::AtMost, self),
        };
        // An overflow inside the range would be undefined, so an unbounded range promises nothing.
        let bounded = (self.high - self.low + other.high - other.low).is_finite();
        if never { Truth::No } else { if always && bounded { Truth::Yes } else { Truth::Maybe } }
    }

    pub(super) fn has(self, property: Property) -> Truth {
        let first = match property {
            Property::Even => (self.low / 2.0).ceil() * 2.0,
            Property::Odd => ((self.low - 1.0) / 2.0).ceil() * 2.0 + 1.0,
            Property::Square => self.low.max(0.0).sqrt().ceil().powi(2),
            Property::PowerOfTwo => {
                (self.low.max(1.0).ceil() as u128).checked_next_power_of_two().map_or(f64::MAX, |n| n as f64)
            }
        };
        self.reaches(first)
    }

    /// Whether it is a whole number from 1 up.
    pub(super) fn is_count(self) -> Truth {
        self.reaches(self.low.max(1.0).ceil())
    }

    /// Whether it has a property whose `first` holder at or above the lower bound is given.
    fn reaches(self, first: f64) -> Truth {
        match first <= self.high {
            true if self.is_exact() => Truth::from(first == self.low),
            true => Truth::Maybe,
            false => Truth::No,
        }
    }
}

impl From<usize> for Interval {
    fn from(value: usize) -> Self {
        Self::exactly(value as f64)
    }
}

impl From<RangeInclusive<usize>> for Interval {
    fn from(range: RangeInclusive<usize>) -> Self {
        Self { low: *range.start() as f64, high: *range.end() as f64 }
    }
}

fn calculate(left: f64, operator: Operator, right: f64) -> f64 {
    let value = match operator {
        Operator::Add => left + right,
        Operator::Subtract => left - right,
        Operator::Multiply => left * right,
        Operator::Divide => left / right,
        Operator::Remainder => left.rem_euclid(right),
        Operator::Power => left.powf(right),
    };
    // So that size / 49 * 49 is size.
    let whole = value.round();
    let rounding_error = (4.0 * f64::EPSILON * whole.abs()).max(1e-12);
    if whole != 0.0 && (value - whole).abs() < rounding_error { whole } else { value }
}
