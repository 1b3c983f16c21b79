//! Fault-tolerant agreement. The coordinator alone says who is lost, so it needs no consensus
//! rounds: an agreement is decided once every member has either given a value or been lost.

use std::collections::{BTreeMap, BTreeSet};

use super::rank_table::RankTable;
use crate::protocol::messages::Contribution;
use crate::protocol::notice::Notice;
use crate::protocol::rank_set::RankSet;

/// The open agreements, by context and round.
#[derive(Default)]
pub(super) struct Agreements(BTreeMap<(u64, u32), Agreement>);

struct Agreement {
    members: RankSet,
    /// The first member to contribute. All others must be in the same call.
    first: (usize, Contribution),
    awaited: BTreeSet<usize>,
    all: u64,
    max: u64,
}

impl Agreements {
    /// Fails, with words for the user, if another member made another call.
    pub fn give(
        &mut self,
        key: (u64, u32),
        members: RankSet,
        rank: usize,
        contribution: Contribution,
        table: &RankTable,
    ) -> Result<(), String> {
        let agreement = self.0.entry(key).or_insert_with(|| Agreement {
            awaited: members.iter().collect(),
            members,
            first: (rank, contribution.clone()),
            all: u64::MAX,
            max: 0,
        });
        let (first_rank, first) = &agreement.first;
        if first.call != contribution.call {
            let called = |rank, Contribution { call, location, .. }: &Contribution| {
                format!("{} called {call} ({location})", table.name(rank))
            };
            return Err(format!(
                "mismatched collectives: {}, but {}",
                called(rank, &contribution),
                called(*first_rank, first)
            ));
        }
        if agreement.awaited.remove(&rank) {
            agreement.all &= contribution.value;
            agreement.max = agreement.max.max(contribution.value);
        }
        Ok(())
    }

    /// Closes the agreements that wait for nobody, and returns who is to be told what.
    pub fn take_decided(&mut self, table: &RankTable) -> Vec<(Vec<usize>, Notice)> {
        let decided = self.0.extract_if(.., |_, open| open.awaited.iter().all(|&rank| table.is_lost(rank)));
        decided
            .map(|((context, round), Agreement { members, all, max, .. })| {
                let (lost, live) = members.iter().partition(|&rank| table.is_lost(rank));
                (live, Notice::Agreed { context, round, all, max, lost })
            })
            .collect()
    }
}
