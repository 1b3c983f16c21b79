//! Finding out which nodes are alive, and what they and their links can do.
//!
//! Measurements replace what the topology states, also under `--emulate`, where `gflops` only breaks ties. A
//! node's memory is the lesser of what it declares and what is free. It never gets more ranks than cores,
//! unless the user's grid asks for that.

mod history;
mod inventory;
mod links;
mod nodes;

use std::collections::BTreeMap;

use serde::de::DeserializeOwned;
use tierlink_launch::survey::try_agents;

pub(crate) use self::history::History;
#[cfg(test)]
pub(crate) use self::inventory::Pool;
pub(crate) use self::inventory::{Inventory, distinct};
pub(crate) use self::links::with_ideal_links;
pub(crate) use self::nodes::cores_key;
use crate::dispatch::{Dispatch, Failure};
use crate::protocol::{NodeFacts, Task};
use crate::{Error, Event, Result};

/// A node that gives at least this part of its hardware's speed counts as unloaded: the rest is noise.
pub(crate) const UNLOADED: f64 = 0.8;

/// Keeps an [`Inventory`] up to date.
pub(crate) struct Surveyor<'a> {
    dispatch: &'a Dispatch,
    history: History,
    pub inventory: Inventory,
    /// What each node last said of itself.
    facts: BTreeMap<usize, NodeFacts>,
    /// The nodes that share a speed, by its key in the history.
    alike: BTreeMap<String, Vec<usize>>,
    /// The availability that a job has last found on each node. Whatever slowed it may spare a new process.
    observed: BTreeMap<usize, f64>,
    /// What the user has yet to be told.
    pub events: Vec<Event>,
}

impl<'a> Surveyor<'a> {
    /// Believes the topology until something is measured.
    pub fn new(dispatch: &'a Dispatch, history: Option<&std::path::Path>) -> Self {
        let mut events = Vec::new();
        let history = history.map(History::open).transpose().unwrap_or_else(|message| {
            events.push(Event::Warning { message });
            None
        });
        let inventory = Inventory::as_stated(&dispatch.topology);
        Self {
            dispatch,
            history: history.unwrap_or_default(),
            inventory,
            facts: BTreeMap::new(),
            alike: BTreeMap::new(),
            observed: BTreeMap::new(),
            events,
        }
    }

    pub fn nodes(&self) -> Vec<usize> {
        self.inventory.nodes.keys().copied().collect()
    }

    pub fn leave_out(&mut self, node: usize, cause: String) {
        if self.inventory.nodes.remove(&node).is_some() {
            self.events.push(Event::Unavailable { node: self.dispatch.name(node).to_owned(), cause });
        }
    }

    /// Leaves out those of `nodes` on which no agent starts.
    pub fn check_alive(&mut self, nodes: &[usize]) -> Result<()> {
        let Dispatch { topology, login, settings, handle_signals } = self.dispatch;
        handle_signals.then(crate::signals::check).transpose()?;
        let nodes = distinct(nodes);
        let Ok(asked) = topology.subset(|node| nodes.binary_search(&node).is_ok()) else { return Ok(()) };
        for (&node, answer) in
            nodes.iter().zip(try_agents(&asked, login, settings).map_err(Error::from_launch)?)
        {
            match answer {
                Ok(_) => {}
                Err(tierlink_launch::Error::Node { cause, .. }) => self.leave_out(node, cause),
                Err(error) => return Err(Error::from_launch(error)),
            }
        }
        Ok(())
    }

    /// Runs the job that `plan` makes, a node for each rank and a task, until one ends well or `plan` makes
    /// none. After a failure, nodes that are gone are left out. Returns the last job's nodes and result.
    fn ask<T: DeserializeOwned>(
        &mut self,
        mut plan: impl FnMut(&Self) -> Option<(Vec<usize>, Task)>,
    ) -> Result<Option<(Vec<usize>, T)>> {
        let mut may_repeat = true;
        while let Some((mut nodes, task)) = plan(self) {
            let alive = self.inventory.nodes.len();
            let cause = match self.dispatch.run(&nodes, &task) {
                Ok(result) => return Ok(Some((nodes, result))),
                Err(Failure::Fatal(error)) => return Err(error),
                Err(Failure::Job(cause)) => cause,
                Err(Failure::Node(node, cause)) => {
                    nodes.retain(|&other| other != node);
                    self.leave_out(node, cause.clone());
                    cause
                }
            };
            // A job names only its first failure.
            self.check_alive(&nodes)?;
            if self.inventory.nodes.len() == alive && !std::mem::take(&mut may_repeat) {
                return Err(Error::grid(format_args!("the nodes answer, but cannot be measured: {cause}")));
            }
        }
        Ok(None)
    }

    fn save_history(&mut self) {
        self.events.extend(self.history.save().err().map(|message| Event::Warning { message }));
    }
}

/// 0 if there are no values.
pub(crate) fn mean(values: impl IntoIterator<Item = f64>) -> f64 {
    let (sum, count) = values.into_iter().fold((0.0, 0), |(sum, count), value| (sum + value, count + 1));
    sum / f64::from(count.max(1))
}

/// The middle value, or the mean of the two there. 0 if there are none.
pub(crate) fn median(values: impl IntoIterator<Item = f64>) -> f64 {
    let mut values: Vec<f64> = values.into_iter().collect();
    values.sort_by(f64::total_cmp);
    match values.len() {
        0 => 0.0,
        len => values[(len - 1) / 2].midpoint(values[len / 2]),
    }
}
