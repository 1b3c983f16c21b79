//! Who still needs panels. A grid column that is through with its blocks drops out of the broadcasts, so
//! a site that holds the left of the matrix is sent nothing.

use tierlink::Comm;
use tierlink_matrix::Axis;

use crate::Result;
use crate::grid::Grid;

/// The ranks of our grid row that get the panels from one step on.
pub(super) struct Audience {
    first_step: usize,
    /// Their grid columns, in ascending order.
    members: Vec<usize>,
    /// `None` if this rank is not among them.
    comm: Option<Comm>,
}

pub(super) struct Audiences(Vec<Audience>);

impl Audiences {
    pub fn new(grid: &Grid) -> Result<Self> {
        let audiences = memberships(grid.layout.cols()).into_iter().map(|(first_step, members)| {
            let comm = match members.len() == grid.across.size() {
                true => Some(grid.across.clone()),
                false => grid.across.subset(members.contains(&grid.col))?,
            };
            Ok(Audience { first_step, members, comm })
        });
        audiences.collect::<Result<_>>().map(Self)
    }

    /// The communicator on which we get the panel of `step`, and the rank there of grid column `owner`.
    pub fn at(&self, step: usize, owner: usize) -> Option<(&Comm, usize)> {
        let audience = self.0.iter().rfind(|audience| audience.first_step <= step)?;
        Some((audience.comm.as_ref()?, audience.members.binary_search(&owner).ok()?))
    }
}

/// The steps at which the audience changes, and its members from there on.
///
/// Each change costs a split, so columns that finish one after another leave together.
fn memberships(cols: &Axis) -> Vec<(usize, Vec<usize>)> {
    let mut ends = vec![0; cols.parts()];
    (0..cols.block_count()).for_each(|step| ends[cols.block(step).owner] = step + 1);
    let mut changes: Vec<usize> =
        ends.iter().copied().filter(|&end| end < cols.block_count() && !ends.contains(&(end + 1))).collect();
    changes.push(0);
    changes.sort_unstable();
    changes.dedup();
    changes
        .into_iter()
        .map(|step| (step, (0..cols.parts()).filter(|&col| ends[col] > step).collect()))
        .collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_run_of_columns_leaves_together_and_a_cycle_never_shrinks() {
        let runs = Axis::new(8, 1, 4, vec![0, 1, 0, 1, 2, 3, 2, 3]).unwrap();
        assert_eq!(memberships(&runs), [(0, vec![0, 1, 2, 3]), (4, vec![2, 3])]);
        assert_eq!(memberships(&Axis::cyclic(50, 3, 4).unwrap()), [(0, vec![0, 1, 2, 3])]);
    }
}
