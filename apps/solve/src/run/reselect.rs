//! Choosing where to go on, and whether from a checkpoint or from the input.

use super::costs::{self, Delivery};
use super::{MODEL_ERROR, Next, Run, Saved, delivery, demand};
use crate::Result;
use crate::select::{Choice, Demand, search};
use crate::survey::{Inventory, Surveyor, distinct};

/// Measurements are noisy, so the rest must be this many times faster elsewhere, the move aside.
const LEAST_SPEED_UP: f64 = 1.25;

/// The state that a next job could start from.
pub(super) struct Start<'a> {
    pub saved: &'a Saved,
    /// The seconds that it will yet take to write.
    pub saving: f64,
}

/// Where to go on, and from what.
pub(super) struct Continuation {
    pub next: Next,
    /// Whether it starts from a checkpoint that has yet to be written.
    pub needs_saving: bool,
}

impl Run<'_> {
    pub(super) fn select_after_loss(&mut self) -> Result<Next> {
        self.survey(Surveyor::measure_links)?;
        // The checkpoints of lost nodes stay on record until a choice is made, since those may yet rejoin.
        let usable = self.usable_checkpoints();
        let starts = Vec::from_iter(usable.last().map(|saved| Start { saved, saving: 0.0 }));
        let continuation =
            self.reselect(&starts, &self.surveyor.slowed()).or_else(|_| self.reselect(&starts, &[]))?;
        self.saved = usable;
        Ok(continuation.next)
    }

    /// A continuation that is worth giving up a job that needs `staying` more seconds, and could write a `fresh` checkpoint.
    ///
    /// A node that has slowed down may do so again, and would hold up all others. So it gets no share if that pays.
    pub(super) fn best_move(&self, fresh: Option<Start>, staying: f64) -> Option<Continuation> {
        let usable = self.usable_checkpoints();
        let starts =
            Vec::from_iter(usable.last().map(|saved| Start { saved, saving: 0.0 }).into_iter().chain(fresh));
        let paying =
            |excluded: &[usize]| self.reselect(&starts, excluded).ok().filter(|it| pays(&it.next, staying));
        let slowed = self.surveyor.slowed();
        paying(&slowed).or_else(|| if slowed.is_empty() { None } else { paying(&[]) })
    }

    /// Those that still have a copy of every shard.
    fn usable_checkpoints(&self) -> Vec<Saved> {
        let mut usable = self.saved.clone();
        for nodes in usable.iter_mut().flat_map(|saved| &mut saved.holders) {
            nodes.retain(|node| self.inventory().nodes.contains_key(node));
        }
        usable.retain(|saved| saved.holders.iter().all(|nodes| !nodes.is_empty()));
        usable
    }

    fn reselect(&self, starts: &[Start], excluded: &[usize]) -> Result<Continuation> {
        let demand = Demand { grid: None, ..demand(self.solver, self.problem) };
        let overheads = [self.launch_seconds, self.load_seconds];
        quickest(self.inventory(), excluded, &demand, starts, delivery(self.problem), overheads)
    }
}

/// The quickest way to the solution on nodes that are not `excluded`, from one of `starts` or from the input.
fn quickest(
    inventory: &Inventory,
    excluded: &[usize],
    demand: &Demand,
    starts: &[Start],
    delivery: Delivery,
    [launch, load]: [f64; 2],
) -> Result<Continuation> {
    let mut candidates = inventory.clone();
    candidates.nodes.retain(|node, _| !excluded.contains(node));
    let afresh = search(&candidates, demand, &|ranks| launch + load + delivery.loading(inventory, ranks))
        .map(|mut ranking| ranking.swap_remove(0));
    let resume = |&Start { saved, saving }: &Start| {
        let options = demand.options.clone().resuming(saved.block, saved.columns_done);
        let availability = |node: &usize| inventory.nodes[node].availability;
        let best_copy = |nodes: &Vec<usize>| {
            nodes.iter().copied().rev().max_by(|a, b| availability(a).total_cmp(&availability(b)))
        };
        let holders = distinct(&saved.holders.iter().filter_map(best_copy).collect::<Vec<_>>());
        let arrival = |ranks: &[usize]| {
            saving
                + launch
                + delivery.shipping(inventory, ranks)
                + costs::restoring(inventory, &holders, ranks, delivery.matrix_bytes)
        };
        let ranking = search(&candidates, &Demand { options, has_block: true, ..demand.clone() }, &arrival);
        Some((ranking.ok()?.into_iter().next()?, saving > 0.0))
    };
    let resumed = starts.iter().filter_map(resume).min_by(|a, b| a.0.seconds().total_cmp(&b.0.seconds()));
    // Work that is saved is certain, so it is given up only for a gain beyond the model's error.
    let is_beaten = |(resumed, needs_saving): &(Choice, bool)| {
        let margin = if *needs_saving { 0.0 } else { MODEL_ERROR };
        afresh.as_ref().is_ok_and(|afresh| afresh.seconds() * (1.0 + margin) < resumed.seconds())
    };
    match resumed.filter(|resumed| !is_beaten(resumed)) {
        Some((choice, needs_saving)) => {
            Ok(Continuation { next: Next { choice, from_checkpoint: true }, needs_saving })
        }
        None => afresh.map(|choice| Continuation {
            next: Next { choice, from_checkpoint: false },
            needs_saving: false,
        }),
    }
}

/// Whether to give up a job that needs `staying` more seconds for `next`.
fn pays(next: &Next, staying: f64) -> bool {
    let there = next.choice.plan.predicted_seconds();
    staying - there > next.choice.arrival && staying > LEAST_SPEED_UP * there
}

#[cfg(test)]
mod tests {
    use tierlink_lu::Options;
    use tierlink_matrix::Shape;
    use tierlink_topology::Topology;

    use super::*;

    /// Node 0 is slowed fourfold with `columns_done` of 10,000, and node 1 is behind a link of this bandwidth.
    fn way_on(bandwidth: &str, columns_done: usize) -> Option<bool> {
        let file = format!(
            "[[site]]\nname='s'\n[[site.cluster]]\nname='c'\nnodes='n[0-1]'\nnetwork={{bandwidth='{bandwidth}'}}"
        );
        let mut inventory = Inventory::as_stated(&Topology::parse(&file).unwrap());
        inventory.nodes.get_mut(&0).unwrap().availability = 0.25;
        let options = Options::new().resuming(100, columns_done);
        let staying =
            tierlink_lu::Plan::choose(&inventory.machines(&[0], 0).unwrap(), 10_000, &options).unwrap();

        let demand = Demand {
            shape: Shape::new(10_000, 1),
            options: Options::new(),
            has_block: false,
            grid: None,
            min_efficiency: 0.0,
        };
        let saved = Saved { number: 1, block: 100, columns_done, holders: vec![vec![0]] };
        let next = quickest(
            &inventory,
            &[0],
            &demand,
            &[Start { saved: &saved, saving: 4.0 }],
            Delivery { file_bytes: 0.0, matrix_bytes: 8e8 },
            [0.5; 2],
        )
        .unwrap()
        .next;
        assert_eq!(next.choice.ranks, [1]);
        pays(&next, staying.predicted_seconds()).then_some(next.from_checkpoint)
    }

    #[test]
    fn a_slowed_job_starts_again_early_on_moves_its_state_later_and_stays_near_the_end() {
        assert_eq!([100, 2500, 7000].map(|done| way_on("10Gbit/s", done)), [Some(false), Some(true), None]);
    }

    #[test]
    fn state_does_not_move_over_a_slow_link() {
        assert_eq!([2500, 5000].map(|done| way_on("50Mbit/s", done)), [Some(false), None]);
    }
}
