//! Gather and scatter: the blocks of a subtree travel as one message.
//!
//! With n blocks outside the root's group:
//! - `direct`: between the root and every leader. Cost: L + n b.
//! - `tree`: along a tree of leaders, with fewer messages at the root. Cost: L log p + n b.

use super::Role;
use super::tree::{self, Holding};
use crate::plan::Script;

pub(super) fn gather(script: &mut Script, Role { branch, .. }: &Role) {
    let (own, all) = (script.input(), script.output());
    if branch.leads() {
        tree::gather(script, branch, &Holding::new(branch, own, 0, all));
        script.copy(own, all.block(branch.position));
    } else {
        let holding = Holding::in_scratch(script, branch, own);
        tree::gather(script, branch, &holding);
    }
}

pub(super) fn scatter(script: &mut Script, Role { branch, .. }: &Role) {
    let (all, own) = (script.input(), script.output());
    if branch.leads() {
        tree::scatter(script, branch, &Holding::new(branch, own, 0, all));
        script.copy(all.block(branch.position), own);
    } else {
        let holding = Holding::in_scratch(script, branch, own);
        tree::scatter(script, branch, &holding);
    }
}
