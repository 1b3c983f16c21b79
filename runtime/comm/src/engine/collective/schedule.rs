//! Chooses the algorithm for a call, and caches its plan.

use std::collections::hash_map::Entry;
use std::sync::Arc;

use rustc_hash::FxHashMap;
use tierlink_collectives::{Algorithm, Call, Operation, Plan, choose, plan, size_class};
use tierlink_control::Transport;

use super::sequential::{self, SequentialStep};
use crate::engine::task::{Blocks, Collective};
use crate::error::{Error, Result};
use crate::group::{Group, Identity};

/// A plan and how to run it.
#[derive(Debug)]
pub(super) struct Schedule {
    pub plan: Arc<Plan>,
    pub group: Arc<Group>,
    /// The algorithm's place among those of its operation.
    pub algorithm: u8,
    pub is_round_trip: bool,
    pub segment_bytes: usize,
    pub window: usize,
    /// The steps that wait for nothing.
    pub first_steps: Vec<u32>,
    /// How many others each step waits for.
    pub waits: Vec<u32>,
    /// The steps with their indexes, if they can be run one after another.
    pub sequential: Option<Vec<(u32, SequentialStep)>>,
}

/// All that a schedule depends on.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
struct Case {
    operation: Operation,
    root: usize,
    size_class: Option<usize>,
    commutative: bool,
    in_place: bool,
    algorithm: Option<&'static str>,
}

/// The schedules that one communicator has used.
pub(super) struct ScheduleCache {
    pub group: Arc<Group>,
    transport: Transport,
    schedules: Vec<Arc<Schedule>>,
    /// Which of the schedules serves each case seen so far, and the last one.
    cases: FxHashMap<Case, usize>,
    last_case: Option<(Case, usize)>,
    plans: FxHashMap<(Operation, Algorithm, usize, bool), Arc<Plan>>,
}

impl ScheduleCache {
    pub fn new(group: Arc<Group>, transport: Transport) -> Self {
        Self {
            group,
            transport,
            schedules: Vec::new(),
            cases: FxHashMap::default(),
            last_case: None,
            plans: FxHashMap::default(),
        }
    }

    #[inline(always)]
    pub fn get(&mut self, collective: &Collective<'_>, identity: &Identity) -> Result<&Arc<Schedule>> {
        let size_class = collective.blocks.block_bytes().map(size_class);
        let in_place = matches!(collective.blocks, Blocks::Even { in_place: true, .. });
        let commutative = collective.operator.as_ref().is_none_or(|operator| operator.commutative);
        let Collective { operation, root, algorithm, .. } = *collective;
        let case = Case { operation, root, size_class, commutative, in_place, algorithm };
        let index = match self.last_case {
            Some((last, index)) if last == case => index,
            _ => self.look_up(case, identity)?,
        };
        Ok(&self.schedules[index])
    }

    fn look_up(&mut self, case: Case, identity: &Identity) -> Result<usize> {
        let index = self.cases.get(&case).copied().unwrap_or(self.schedules.len());
        if index == self.schedules.len() {
            let schedule = self.make_schedule(case, identity)?;
            self.schedules.push(Arc::new(schedule));
            self.cases.insert(case, index);
        }
        self.last_case = Some((case, index));
        Ok(index)
    }

    #[cold]
    fn make_schedule(&mut self, case: Case, identity: &Identity) -> Result<Schedule> {
        let Case { operation, root, size_class: bytes, commutative, in_place, .. } = case;
        let (hierarchy, call) = (
            self.group.hierarchy(identity, self.transport),
            Call::new(operation, bytes).with_root(root).with_commutative(commutative),
        );
        let forced = case.algorithm.and_then(|name| Algorithm::named(operation, name));
        if let Some(forced) = forced.filter(|forced| !forced.supports(hierarchy, &call)) {
            let usable = Algorithm::all(operation).filter(|other| other.supports(hierarchy, &call));
            let (name, usable) =
                (forced.name(), usable.map(|other| other.name()).collect::<Vec<_>>().join(", "));
            return Err(Error::invalid(format!(
                "the algorithm {name} cannot run this call; these can: {usable}"
            )));
        }
        let choice = choose(hierarchy, &call, forced);
        let plan = match self.plans.entry((operation, choice.algorithm, root, in_place)) {
            Entry::Occupied(known) => known.get().clone(),
            Entry::Vacant(new) => new
                .insert(Arc::new(plan(hierarchy, choice.algorithm, self.group.own_rank(), root, in_place)))
                .clone(),
        };
        let waits: Vec<u32> = plan.steps().iter().map(|step| step.waits_for).collect();
        let algorithm = Algorithm::all(operation).position(|other| other == choice.algorithm);
        Ok(Schedule {
            sequential: sequential::steps_of(&plan, self.group.members()),
            plan,
            group: self.group.clone(),
            algorithm: algorithm.unwrap_or(0) as u8,
            is_round_trip: operation.is_round_trip(),
            segment_bytes: choice.segment_bytes,
            window: choice.window.max(1),
            first_steps: (0..).zip(&waits).filter(|(_, waits)| **waits == 0).map(|(step, _)| step).collect(),
            waits,
        })
    }
}
