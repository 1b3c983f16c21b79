//! Barrier: signals go up to the leaders, across, and down.
//!
//! - `direct`: every leader signals every other. Cost: L.
//! - `doubling`: the dissemination barrier (Hensgen, Finkel and Manber). Cost: L log2 p.
//! - `tree`: up to rank 0 and down again, with the fewest messages. Cost: 2 L log p.

use super::{Role, doubling_distances};
use crate::algorithm::Pattern;
use crate::plan::Script;

pub(super) fn barrier(script: &mut Script, role: &Role) {
    let Role { team, branch, .. } = role;
    for child in &branch.children {
        script.receive(child.position, []);
    }
    if let Some(parent) = branch.parent {
        script.send(parent, []);
        script.receive(parent, []);
    }
    match role.crossing() {
        Some(Pattern::Doubling) => {
            for distance in doubling_distances(team.len()) {
                script.send(team.leader(team.ahead(distance)), []);
                script.receive(team.leader(team.behind(distance)), []);
            }
        }
        Some(_) => super::exchange::allgather_direct(script, team, |_| []),
        None => {}
    }
    for child in branch.children.iter().rev() {
        script.send(child.position, []);
    }
}
