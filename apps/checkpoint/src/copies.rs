//! Which rank holds the copy of each rank's part.

use std::collections::BTreeMap;

use tierlink::{Comm, Level};

/// The holder for each rank: in another site if there is one, else in another cluster, else on another node. A job on one
/// node has none.
///
/// Each unit's ranks are dealt over all ranks of the next unit, so no disk gets more than its share.
pub(crate) fn holders(comm: &Comm) -> Vec<Option<usize>> {
    let mut holders = vec![None; comm.size()];
    let divisions = [Level::Site, Level::Cluster, Level::Node].map(|level| units(comm, level));
    if let Some(units) = divisions.iter().find(|units| units.len() > 1) {
        for (unit, next) in units.iter().zip(units.iter().cycle().skip(1)) {
            for (place, &rank) in unit.iter().enumerate() {
                holders[rank] = Some(next[place * next.len() / unit.len()]);
            }
        }
    }
    holders
}

/// Whether this is the rank that looks after its node's folder.
pub(crate) fn is_first_of_node(comm: &Comm) -> bool {
    let node = |rank: usize| comm.location(rank).index(Level::Node);
    (0..comm.rank()).all(|rank| node(rank) != node(comm.rank()))
}

fn units(comm: &Comm, level: Level) -> Vec<Vec<usize>> {
    let mut units: BTreeMap<usize, Vec<usize>> = BTreeMap::new();
    for rank in 0..comm.size() {
        units.entry(comm.location(rank).index(level)).or_default().push(rank);
    }
    units.into_values().collect()
}
