//! What a satisfied constraint says about a job: its grids, and the weights on its traffic.

use std::fmt;

use super::interval::Truth;
use super::partial::PartialJob;
use super::tree::{Aspect, Condition, Demand};

/// A Cartesian grid of ranks, numbered with the last dimension varying fastest. Displayed as `3x4`.
#[derive(Debug, Clone, PartialEq)]
pub struct Grid {
    dims: Vec<usize>,
    diagonal: bool,
    weights: Vec<(Aspect, Vec<f64>)>,
}

impl Grid {
    /// The ranks along each dimension.
    pub fn dims(&self) -> &[usize] {
        &self.dims
    }

    /// Whether diagonal neighbours communicate too.
    pub fn has_diagonals(&self) -> bool {
        self.diagonal
    }

    /// One weight per dimension, if the constraint gave them.
    pub(crate) fn weights(&self, aspect: Aspect) -> Option<&[f64]> {
        self.weights.iter().find(|(given, _)| *given == aspect).map(|(_, weights)| weights.as_slice())
    }
}

impl fmt::Display for Grid {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.dims.iter().map(usize::to_string).collect::<Vec<_>>().join("x"))
    }
}

#[derive(Debug, Clone, Default, PartialEq)]
pub(crate) struct Shape {
    /// By group, or `None` for the whole job.
    grids: Vec<(Option<usize>, Grid)>,
    pub(crate) demands: Vec<([usize; 2], Demand)>,
}

impl Shape {
    /// Reads the shape off the first alternative that holds, under a partial job that is fully decided.
    pub(super) fn of<'a>(conditions: impl Iterator<Item = &'a Condition>, job: &PartialJob<'_>) -> Self {
        let mut leaves = Vec::new();
        conditions.for_each(|condition| collect(condition, job, &mut leaves));
        let mut shape = Self::default();
        for leaf in &leaves {
            match leaf {
                Condition::Grid { group, sides, diagonal } => {
                    let dims = sides.iter().map(|side| job.value(side).low as usize).collect();
                    let weights = leaves.iter().filter_map(|leaf| match leaf {
                        Condition::Weights { group: owner, aspect, weights }
                            if (owner, weights.len()) == (group, sides.len()) =>
                        {
                            Some((*aspect, weights.clone()))
                        }
                        _ => None,
                    });
                    shape
                        .grids
                        .push((*group, Grid { dims, diagonal: *diagonal, weights: weights.collect() }));
                }
                Condition::Link { groups, demand } => shape.demands.push((*groups, *demand)),
                _ => {}
            }
        }
        shape
    }

    pub(crate) fn grid(&self, group: Option<usize>) -> Option<&Grid> {
        self.grids.iter().find(|(owner, _)| *owner == group).map(|(_, grid)| grid)
    }

    /// The sum of all sides, which is least for the squarest grids.
    pub(super) fn perimeter(&self) -> usize {
        self.grids.iter().flat_map(|(_, grid)| &grid.dims).sum()
    }
}

fn collect<'a>(condition: &'a Condition, job: &PartialJob<'_>, leaves: &mut Vec<&'a Condition>) {
    match condition {
        Condition::All(parts) => parts.iter().for_each(|part| collect(part, job, leaves)),
        Condition::Any(parts) => {
            if let Some(part) = parts.iter().find(|part| job.truth(part) == Truth::Yes) {
                collect(part, job, leaves);
            }
        }
        _ => leaves.push(condition),
    }
}
