//! The language in which an application says which rank counts, grids and groups suit it.
//!
//! Arithmetic is in doubles, and a result within rounding error of a whole number is that number. Other
//! fractions are compared as they round, so `size = 3` is safer than `size*0.1 = 0.3`. A letter is a whole
//! number from 1 to the rank count. Unless `group.count` or `each.size` appears, only the named groups exist,
//! and a comparison on a group that does not exist is false. In ADAGE's `grid(size,2*size) and square(size)
//! and size>=4`, `size` is the grid's parameter, so it admits 32, 162, 512 and so on.

mod budget;
mod clusters;
mod effect;
mod interval;
mod lexer;
mod names;
mod parser;
mod partial;
mod shape;
mod solve;
mod tree;

use std::fmt;
use std::str::FromStr;

pub(crate) use self::budget::{Budget, Exhausted, Searched, THOROUGH};
pub(crate) use self::clusters::{Allocation, Anywhere, Clusters, Rest};
pub use self::lexer::SyntaxError;
use self::names::Usage;
use self::parser::Clause;
pub use self::shape::Grid;
pub(crate) use self::shape::Shape;
use self::tree::Condition;
pub(crate) use self::tree::{Aspect, Demand};
use crate::limits::MAX_RANKS;
use crate::{Error, Result};

/// A condition on a job's ranks. The default admits any number of them.
///
/// ```
/// let constraint: tierlink_deploy::Constraint = "square(size) and size > 16".parse()?;
/// assert_eq!(constraint.sizes(50)?, [25, 36, 49]);
/// # Ok::<(), tierlink_deploy::Error>(())
/// ```
#[derive(Debug, Clone, Default)]
pub struct Constraint {
    text: String,
    clauses: Vec<Clause>,
    usage: Usage,
    size_is_parameter: bool,
}

impl Constraint {
    /// The rank counts up to `max` that the constraint admits on suitable machines, ascending.
    ///
    /// # Errors
    /// If `max` is over [`MAX_RANKS`], or a count cannot be decided within the limit on steps.
    pub fn sizes(&self, max: usize) -> Result<Vec<usize>> {
        if max > MAX_RANKS {
            return Err(Error::Invalid(format!("{max} ranks are over the limit of {MAX_RANKS}")));
        }
        let admitted =
            (1..=max).filter_map(|ranks| match self.solve(ranks, &Anywhere, &Budget::new(THOROUGH)) {
                Ok(allocations) => allocations.map(|_| Ok(ranks)),
                Err(Exhausted) => Some(Err(Error::TooHard(format!("the search gave up on {ranks} ranks")))),
            });
        admitted.collect()
    }

    /// The text of each operand of the outermost `and`, and its demand if it is one between groups.
    pub(crate) fn clauses(&self) -> impl Iterator<Item = (&str, Option<Demand>)> {
        self.clauses.iter().map(|clause| match clause.condition {
            Condition::Link { demand, .. } => (&self.text[clause.source.clone()], Some(demand)),
            _ => (&self.text[clause.source.clone()], None),
        })
    }

    pub(crate) fn without_clause(&self, index: usize) -> Self {
        let mut relaxed = self.clone();
        relaxed.clauses.remove(index);
        relaxed.settle_size();
        relaxed
    }

    pub(crate) fn with_demand(&self, index: usize, new: Demand) -> Self {
        let mut relaxed = self.clone();
        if let Condition::Link { demand, .. } = &mut relaxed.clauses[index].condition {
            *demand = new;
        }
        relaxed
    }

    fn conditions(&self) -> impl Iterator<Item = &Condition> {
        self.clauses.iter().map(|clause| &clause.condition)
    }

    fn settle_size(&mut self) {
        self.size_is_parameter = self.clauses.iter().any(|clause| clause.condition.has_size_as_parameter());
    }
}

impl FromStr for Constraint {
    type Err = SyntaxError;

    fn from_str(text: &str) -> Result<Self, SyntaxError> {
        let (mut clauses, usage) = parser::parse(text)?;
        clauses.iter_mut().for_each(|clause| clause.condition.tie_size_in_alternatives());
        let mut constraint = Self { text: text.to_owned(), clauses, usage, size_is_parameter: false };
        constraint.settle_size();
        Ok(constraint)
    }
}

impl fmt::Display for Constraint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.text)
    }
}
