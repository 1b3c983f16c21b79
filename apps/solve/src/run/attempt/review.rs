//! Deciding whether a job that has fallen behind should move.

use std::collections::BTreeMap;

use super::{Attempt, Break, Ending, Watched};
use crate::Event;
use crate::protocol::{Order, Phase};
use crate::run::costs::{self, Buddies};
use crate::run::reselect::Start;
use crate::survey::{Surveyor, distinct};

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
        let fresh = may_save.then_some(Start { saved: &state, saving });
        let mut way = self.run.way_out(fresh, staying);
        if way.as_ref().is_some_and(|way| way.needs_saving) {
            // Saving may fail, and a node may be lost meanwhile.
            let is_saved = self.save(false)?;
            let is_there = |node| self.run.inventory().nodes.contains_key(node);
            if !is_saved || !way.iter().flat_map(|way| &way.next.choice.ranks).all(is_there) {
                way = self.run.way_out(None, staying);
            }
        }
        let next = way.map(|way| way.next);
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
        self.heard.recent.clear();
        self.errand.tell(&Order::Measure);
        self.wait_until(|this| this.heard.gflops.len() >= this.choice.ranks.len())?;
        self.run.journal.begin(Phase::Selection);
        // Whatever comes of this review, the next needs twice the evidence.
        self.patience = self.patience.saturating_mul(2);

        let (ranks, heard, surveyor) = (&self.choice.ranks, &self.heard, &mut self.run.surveyor);
        // A node's mean reading, as a part of what its hardware gives a rank.
        let part = |readings: &BTreeMap<usize, f64>, node: usize| {
            let own: Vec<f64> =
                readings.iter().filter(|(rank, _)| ranks[**rank] == node).map(|(_, &it)| it).collect();
            let hardware = surveyor.inventory.nodes.get(&node)?.hardware.product()
                / surveyor.inventory.crowding(ranks, node);
            (!own.is_empty()).then(|| own.iter().sum::<f64>() / own.len() as f64 / hardware)
        };
        let best = distinct(ranks).into_iter().filter_map(|node| part(&heard.best, node)).fold(0.0, f64::max);
        let judged = |node| Some((node, judge(part(&heard.gflops, node)?, part(&heard.recent, node), best)));
        let mut is_any_slow = false;
        for (node, part) in distinct(ranks).into_iter().filter_map(judged).collect::<Vec<_>>() {
            is_any_slow |= surveyor.observe(node, part);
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

/// The part of its hardware's speed that a node gives, from a short `sample` and its `recent` pace in the real work.
///
/// The pace covers far more time, so it bounds the sample. The real work is never more efficient than the sample's
/// product, which gives the lower bound. At best it is as efficient as it was on any node, which gives the upper one.
fn judge(sample: f64, recent: Option<f64>, best: f64) -> f64 {
    match recent {
        Some(recent) => sample.max(recent).min(recent / best.min(1.0)),
        None => sample,
    }
}

#[cfg(test)]
mod tests {
    use super::judge;

    #[test]
    fn the_real_work_outweighs_a_lucky_or_unlucky_sample() {
        assert_eq!(judge(1.0, Some(0.2), 0.8), 0.25);
        assert_eq!(judge(0.01, Some(0.2), 0.8), 0.2);
        // A node that was slow from the start has only the sample to show it.
        assert_eq!(judge(0.25, Some(0.2), 0.2), 0.25);
        assert_eq!(judge(0.9, Some(0.5), 0.5), 0.9);
        assert_eq!(judge(0.3, None, 0.0), 0.3);
    }
}
