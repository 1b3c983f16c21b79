//! Choosing where to go on, and whether from a checkpoint or from the input.

use super::costs::{self, Delivery};
use super::{Next, Run, Saved, delivery, demand};
use crate::Result;
use crate::select::{Demand, search};
use crate::survey::{Inventory, Surveyor, distinct};

/// Measurements are noisy, so the rest must be this many times faster elsewhere, the move aside.
const LEAST_SPEED_UP: f64 = 1.25;

/// The state that a next job could start from.
pub(super) struct Start<'a> {
    pub saved: &'a Saved,
    /// The seconds that it will yet take to write.
    pub saving: f64,
}

impl Run<'_> {
    pub(super) fn select_after_loss(&mut self) -> Result<Next> {
        self.survey(Surveyor::measure_links)?;
        // The checkpoints of lost nodes stay on record until a choice is made, since those may yet rejoin.
        let mut usable = self.saved.clone();
        for nodes in usable.iter_mut().flat_map(|saved| &mut saved.holders) {
            nodes.retain(|node| self.inventory().nodes.contains_key(node));
        }
        usable.retain(|saved| saved.holders.iter().all(|nodes| !nodes.is_empty()));
        let next = self.reselect(usable.last().map(|saved| Start { saved, saving: 0.0 }))?;
        self.saved = usable;
        Ok(next)
    }

    /// The quickest way to the solution, from `start` or from the input.
    pub(super) fn reselect(&self, start: Option<Start>) -> Result<Next> {
        let demand = Demand { grid: None, ..demand(self.solver, self.problem) };
        quickest(
            self.inventory(),
            &demand,
            start,
            delivery(self.problem),
            [self.launch_seconds, self.load_seconds],
        )
    }
}

fn quickest(
    inventory: &Inventory,
    demand: &Demand,
    start: Option<Start>,
    delivery: Delivery,
    [launch, load]: [f64; 2],
) -> Result<Next> {
    let afresh = search(inventory, demand, &|ranks| launch + load + delivery.loading(inventory, ranks))
        .map(|mut ranking| ranking.swap_remove(0));
    let resumed = start.and_then(|Start { saved, saving }| {
        let options = demand.options.clone().resuming(saved.block, saved.columns_done);
        let holders = distinct(&saved.holders.iter().map(|nodes| nodes[0]).collect::<Vec<_>>());

        let arrival = |ranks: &[usize]| {
            saving
                + launch
                + delivery.shipping(inventory, ranks)
                + costs::restoring(inventory, &holders, ranks, delivery.matrix_bytes)
        };
        search(inventory, &Demand { options, has_block: true, ..demand.clone() }, &arrival)
            .ok()?
            .into_iter()
            .next()
    });
    match resumed.filter(|resumed| !afresh.as_ref().is_ok_and(|afresh| afresh.seconds() <= resumed.seconds()))
    {
        Some(choice) => Ok(Next { choice, from_checkpoint: true }),
        None => afresh.map(|choice| Next { choice, from_checkpoint: false }),
    }
}

/// Whether to give up a job that needs `staying` more seconds for `next`.
pub(super) fn pays(next: &Next, staying: f64) -> bool {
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

        let demand =
            Demand { shape: Shape::new(10_000, 1), options: Options::new(), has_block: false, grid: None };
        let saved = Saved { number: 1, block: 100, columns_done, holders: vec![vec![0]] };
        let next = quickest(
            &inventory,
            &demand,
            Some(Start { saved: &saved, saving: 4.0 }),
            Delivery { file_bytes: 0.0, matrix_bytes: 8e8 },
            [0.5; 2],
        )
        .unwrap();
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
