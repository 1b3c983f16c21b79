//! A solution, and what is known of its accuracy.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

use crate::number::{Number, converted};
use crate::{Error, Result, Shortcoming};

/// The precision of the factors, and that of the solution.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Precision {
    /// Both are `f64`.
    #[default]
    Double,
    /// The factors are `f32`, and the solution is refined until it is as accurate as with [`Double`](Self::Double).
    Mixed,
    /// Both are `f32`.
    Single,
}

impl Precision {
    /// That of a solution.
    pub(crate) fn epsilon(self) -> f64 {
        if self == Self::Single { f32::EPSILON.into() } else { f64::EPSILON }
    }

    /// The relative error that refinement may leave. In single precision, rounding the solution adds to it.
    pub(crate) fn tolerance(self) -> f64 {
        if self == Self::Single { 9e-7 } else { 1e-12 }
    }

    /// The sensitivity at which the rounding of the entries reaches a solution's third digit, or its first in single
    /// precision, where the third is beyond most large matrices.
    pub(crate) fn doubtful_sensitivity(self) -> f64 {
        (if self == Self::Single { 1e-1 } else { 1e-3 }) / self.epsilon()
    }
}

impl fmt::Display for Precision {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Double => "double",
            Self::Mixed => "mixed",
            Self::Single => "single",
        })
    }
}

impl FromStr for Precision {
    type Err = Error;

    fn from_str(word: &str) -> Result<Self> {
        let named = [Self::Double, Self::Mixed, Self::Single].into_iter().find(|it| it.to_string() == word);
        named.ok_or_else(|| Error::invalid("expected double, mixed or single"))
    }
}

/// The solution of a [`System`](crate::System). Its error is under `1e-12` of the largest component of each vector, or
/// `1e-6` in single precision.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Solution<T = f64> {
    /// One vector for each right-hand side.
    pub x: Vec<T>,
    /// The time to factor and solve, without loading and checks. Refinement counts if the factors are in single
    /// precision, and so does an attempt with them that failed.
    pub seconds: f64,
    /// See [`Factors::residual`](crate::Factors::residual).
    pub residual: f64,
    /// See [`Factors::condition`](crate::Factors::condition).
    pub condition: f64,
    /// The largest `|b - A x| / (|b| + |A| |x|)` of any row: the relative change of the entries of A and B that
    /// would make the solution exact.
    pub backward_error: f64,
    /// About how many times, at most, a relative change of those entries is magnified in the solution. A large
    /// one, unlike a large condition number, never comes from the units of rows or columns alone.
    pub sensitivity: f64,
    /// The corrections that refinement applied.
    pub refinements: usize,
    /// How it was found.
    pub precision: Precision,
    /// Why mixed precision was asked for in vain.
    pub fallback: Option<Shortcoming>,
}

impl Solution {
    /// HPL's threshold for the scaled residual.
    pub const RESIDUAL_LIMIT: f64 = 16.0;
}

impl<T> Solution<T> {
    /// Whether the residual is under [`RESIDUAL_LIMIT`](Solution::RESIDUAL_LIMIT).
    pub fn passes(&self) -> bool {
        self.residual < Solution::RESIDUAL_LIMIT
    }

    /// Whether changing the entries in their 16th digit may change the solution in its third. In single precision, it is
    /// the 7th and the first.
    pub fn is_doubtful(&self) -> bool {
        self.sensitivity > self.precision.doubtful_sensitivity()
    }

    pub(crate) fn convert<U: Number>(self) -> Solution<U>
    where
        T: Number,
    {
        Solution {
            x: converted(&self.x),
            seconds: self.seconds,
            residual: self.residual,
            condition: self.condition,
            backward_error: self.backward_error,
            sensitivity: self.sensitivity,
            refinements: self.refinements,
            precision: self.precision,
            fallback: self.fallback,
        }
    }
}
