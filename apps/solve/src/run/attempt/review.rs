//! Deciding whether a job that has fallen behind should move.

use super::{Attempt, Break, Ending, Watched};
use crate::Event;
use crate::protocol::{Order, Phase};
use crate::run::Next;
use crate::run::costs::{self, Buddies};
use crate::run::reselect::{Start, pays};
use crate::survey::{Surveyor, availability, distinct};

/// About what it takes to pause and measure everything again.
const REVIEW_SECONDS: f64 = 1.0;

impl Attempt<'_, '_> {
    /// Deals with a violation: measures again while the job pauses, and moves it if that pays.
    pub(super) fn review(&mut self, slowdown: f64, remaining: f64) -> Watched<()> {
        self.run.journal.tell(Event::Violation { slowdown });
        let least_cost = REVIEW_SECONDS + self.run.launch_seconds;
        // The slowdown is judged partly on work from before it began, so it may be some times larger.
        if !self.run.solver.migrate
            || self.run.inventory().nodes.len() == 1
            || remaining * (3.0 * slowdown - 1.0) < least_cost
        {
            self.is_resigned = true;
            return Ok(());
        }
        self.measure_again()?;
        let staying = self.agree_on_contract()?;
        let saving = costs::saving(self.run.inventory(), &self.choice, &Buddies::new());
        let may_save = self.heard.copies != Some(0);
        let state = self.state(0, false);
        let mut next = self
            .run
            .reselect(may_save.then_some(Start { saved: &state, saving }))
            .ok()
            .filter(|next| pays(next, staying));
        if next.as_ref().is_some_and(|next| next.from_checkpoint) && !self.save(false)? {
            next = self.run.reselect(None).ok().filter(|next| pays(next, staying));
        }
        let is_there =
            |next: &Next| next.choice.ranks.iter().all(|node| self.run.inventory().nodes.contains_key(node));
        if !next.iter().all(is_there) {
            // A node was lost while the checkpoint was written.
            let start = self.run.saved.last().map(|saved| Start { saved, saving: 0.0 });
            next = self.run.reselect(start).ok().filter(|next| pays(next, staying));
        }
        let Some(next) = next else {
            self.run.journal.tell(Event::Stayed { predicted_seconds: staying });
            self.errand.tell(&Order::GoOn);
            return Ok(());
        };
        self.run.journal.tell(Event::Migrated {
            nodes: self.run.inventory().names(&next.choice.ranks),
            gain_seconds: staying - next.choice.plan.predicted_seconds(),
            cost_seconds: next.choice.arrival,
        });
        Err(Break::Ending(Ending::Moved(Box::new(next))))
    }

    /// The job's ranks measure themselves, since whatever slows them may spare a new process. The other nodes
    /// follow, and then the links.
    fn measure_again(&mut self) -> Watched<()> {
        self.heard.gflops.clear();
        self.errand.tell(&Order::Measure);
        self.wait_until(|this| this.heard.gflops.len() >= this.choice.ranks.len())?;
        self.run.journal.begin(Phase::Selection);
        // Whatever comes of this review, the next needs twice the evidence.
        self.patience = self.patience.saturating_mul(2);

        let (ranks, inventory) = (&self.choice.ranks, &mut self.run.surveyor.inventory);
        let mut is_any_slow = false;
        for index in distinct(ranks) {
            let readings: Vec<f64> = self
                .heard
                .gflops
                .iter()
                .filter(|(rank, _)| ranks[**rank] == index)
                .map(|(_, &gflops)| gflops)
                .collect();
            let gflops =
                readings.iter().sum::<f64>() / readings.len() as f64 * inventory.crowding(ranks, index);
            inventory.nodes.entry(index).and_modify(|node| {
                let before = std::mem::replace(&mut node.availability, availability(node.hardware, gflops));
                is_any_slow |= node.availability < before;
            });
        }
        let others: Vec<usize> =
            self.run.surveyor.nodes().into_iter().filter(|node| !ranks.contains(node)).collect();
        self.run.survey(|surveyor| surveyor.measure_load(&others))?;
        if !is_any_slow && distinct(ranks).len() > 1 {
            self.run.surveyor.doubt_links();
        }
        self.run.survey(Surveyor::measure_links)?;
        match distinct(ranks)
            .into_iter()
            .filter(|node| !self.run.inventory().nodes.contains_key(node))
            .collect::<Vec<_>>()
        {
            gone if gone.is_empty() => Ok(()),
            gone => Err(Break::Ending(Ending::Lost(gone, "it no longer answers".to_owned()))),
        }
    }
}
