//! Deciding whether a job that has fallen behind should move.
//!
//! If the ranks' real work shows a node to be slowed, and the best way on needs no new checkpoint, the job
//! moves at once. Otherwise it pauses and is measured again, and four ways on are compared: staying, going on
//! from the last checkpoint, writing a new one, and starting again from the input. What a job has seen of a
//! node outweighs later samples for the rest of the run.

use std::collections::{BTreeMap, BTreeSet};

use super::pace::Pace;
use super::{Attempt, Break, Ending, ROUNDING, Watched};
use crate::protocol::{Order, Phase};
use crate::run::costs::{self, Buddies};
use crate::run::reselect::Start;
use crate::run::{Next, Saved};
use crate::survey::{Surveyor, distinct};
use crate::{Event, Result};

/// About what it takes to pause and measure everything again.
const REVIEW_SECONDS: f64 = 1.0;
/// About how many more panels ranks finish after the present one before they pause, since they agree on it without waiting.
const PANELS_TO_PAUSE: usize = 1;

impl Attempt<'_, '_> {
    /// Deals with a violation: finds out how fast the nodes are now, and moves the job if that pays.
    pub(super) fn review(&mut self, slowdown: f64, remaining: f64) -> Watched<()> {
        self.run.journal.tell(Event::Violation { slowdown });
        let least_cost = REVIEW_SECONDS + self.run.launch_seconds;
        // The slowdown is judged partly on work from before it began, so it may be some times larger.
        if !self.run.solver.migrate
            || self.run.inventory().nodes.len() == 1
            || remaining * (3.0 * slowdown - 1.0) < least_cost
        {
            self.ignores_violations = true;
            return Ok(());
        }
        self.pause()?;
        self.measure_again()?;
        let staying = self.agree_on_contract()?;
        let state = self.state(0, false);
        let mut continuation = self.run.best_move(self.new_checkpoint(&state, 0.0), staying);
        if continuation.as_ref().is_some_and(|it| it.needs_saving) {
            // Saving may fail, and a node may be lost meanwhile.
            let is_saved = self.save(false)?;
            let is_there = |node| self.run.inventory().nodes.contains_key(node);
            if !is_saved || !continuation.iter().flat_map(|it| &it.next.choice.ranks).all(is_there) {
                continuation = self.run.best_move(None, staying);
            }
        }
        let next = continuation.map(|it| it.next);
        let Some(next) = next else {
            self.run.journal.tell(Event::Stayed { predicted_seconds: staying });
            self.job.tell(&Order::GoOn);
            return Ok(());
        };
        self.announce_move(&next, staying);
        Err(Break::Ending(Ending::Moved(Box::new(next))))
    }

    fn announce_move(&mut self, next: &Next, staying: f64) {
        self.run.journal.tell(Event::Migrated {
            nodes: self.run.inventory().names(&next.choice.ranks),
            gain_seconds: staying - next.choice.plan.predicted_seconds(),
            cost_seconds: next.choice.arrival,
        });
    }

    /// Waits until the job has paused and its ranks have measured themselves. That takes several slowed panels, so the job is
    /// given up before then if its pace already shows where to go, and its present state is not worth saving.
    fn pause(&mut self) -> Watched<()> {
        self.readings.gflops.clear();
        self.job.tell(&Order::Measure);
        let mut has_measured_others = false;
        while self.readings.gflops.len() < self.choice.ranks.len() {
            if std::mem::take(&mut self.readings.has_new_pace)
                && self.run.journal.phase() == Phase::Solve
                && self.note_slowed_nodes()
            {
                if !std::mem::replace(&mut has_measured_others, true) {
                    self.measure_other_machines()?;
                }
                if let Some((next, staying)) = self.move_without_pause()? {
                    self.announce_move(&next, staying);
                    return Err(Break::Abandoned(Box::new(next)));
                }
            }
            self.listen()?;
        }
        Ok(())
    }

    /// Returns whether the pace shows any.
    fn note_slowed_nodes(&mut self) -> bool {
        let (paces, best) = self.paces_of_nodes();
        let mut is_any_slowed = false;
        for (node, pace) in paces {
            if let Some(part) = pace.lasting_slowdown(best) {
                self.run.surveyor.observe(node, part);
                is_any_slowed = true;
            }
        }
        is_any_slowed
    }

    /// Nodes that share a machine with the running job would seem loaded, so they keep their last measurements.
    fn measure_other_machines(&mut self) -> Result<()> {
        let (inventory, ranks) = (self.run.inventory(), &self.choice.ranks);
        let pool = |node: &usize| inventory.nodes.get(node)?.pool;
        let busy: BTreeSet<usize> = ranks.iter().filter_map(pool).collect();
        let mut others = self.run.surveyor.nodes();
        others.retain(|node| !ranks.contains(node) && pool(node).is_none_or(|pool| !busy.contains(&pool)));
        self.run.survey(|surveyor| surveyor.measure_load(&others))
    }

    /// A move that pays and needs no new checkpoint, with the seconds that staying would take.
    fn move_without_pause(&self) -> Result<Option<(Next, f64)>> {
        let done = self.monitor.as_ref().and_then(|(monitor, _)| monitor.progress()).unwrap_or(0.0);
        let started_at = self.readings.columns_done.unwrap_or(0);
        let whole = self.rest_from(started_at)?;
        let finished =
            whole.timeline().take_while(|(progress, _)| progress.fraction() <= done + ROUNDING).last();
        let rest = self.rest_from(finished.map_or(started_at, |(progress, _)| progress.columns_done))?;
        let Some((paused, pausing)) = rest.timeline().nth(PANELS_TO_PAUSE) else { return Ok(None) };
        let state = Saved { columns_done: paused.columns_done, ..self.state(0, false) };
        let staying = rest.predicted_seconds();
        let continuation = self.run.best_move(self.new_checkpoint(&state, pausing), staying);
        Ok(continuation.filter(|it| !it.needs_saving).map(|it| (it.next, staying)))
    }

    /// A start from `state`, which is reached in `delay` seconds and then saved. There is none if the last save failed.
    fn new_checkpoint<'s>(&self, state: &'s Saved, delay: f64) -> Option<Start<'s>> {
        let saving = delay + costs::saving(self.run.inventory(), &self.choice, &Buddies::new());
        (self.readings.copies != Some(0)).then_some(Start { saved: state, saving })
    }

    /// The readings of a node's ranks, and the GFLOP/s that its hardware gives each of them.
    pub(super) fn on_node<T: Copy>(
        &self,
        readings: &BTreeMap<usize, T>,
        node: usize,
    ) -> Option<(Vec<T>, f64)> {
        let (inventory, ranks) = (self.run.inventory(), &self.choice.ranks);
        let hardware = inventory.nodes.get(&node)?.hardware.product() / inventory.crowding(ranks, node);
        let own = readings.iter().filter(|(rank, _)| ranks[**rank] == node).map(|(_, &reading)| reading);
        Some((own.collect(), hardware))
    }

    /// Each node's pace, and the best that any has had.
    fn paces_of_nodes(&self) -> (BTreeMap<usize, Pace>, f64) {
        let pace = |node| {
            let (paces, hardware) = self.on_node(&self.readings.paces, node)?;
            Some((node, Pace::of_node(&paces, hardware)?))
        };
        let paces: BTreeMap<_, _> = self.choice.nodes().into_iter().filter_map(pace).collect();
        let best = paces.values().map(|pace| pace.best).fold(0.0, f64::max);
        (paces, best)
    }

    /// The paused job's ranks have measured themselves, since whatever slows them may spare a new process. The other nodes
    /// follow, and then the links.
    fn measure_again(&mut self) -> Watched<()> {
        self.run.journal.begin(Phase::Selection);
        // Whatever comes of this review, the next needs twice the evidence.
        self.patience = self.patience.saturating_mul(2);

        let (ranks, (paces, best)) = (&self.choice.ranks, self.paces_of_nodes());
        let mut is_any_slow = false;
        for node in distinct(ranks) {
            let Some((samples, hardware)) = self.on_node(&self.readings.gflops, node) else { continue };
            let sample = samples.iter().sum::<f64>() / samples.len() as f64 / hardware;
            let pace = paces.get(&node);
            is_any_slow |=
                self.run.surveyor.observe(node, pace.map_or(sample, |pace| pace.correct(sample, best)));
            is_any_slow |= pace.is_some_and(|pace| pace.lasting_slowdown(best).is_some());
        }
        let others: Vec<usize> =
            self.run.surveyor.nodes().into_iter().filter(|node| !ranks.contains(node)).collect();
        self.run.survey(|surveyor| surveyor.measure_load(&others))?;
        if !is_any_slow && distinct(ranks).len() > 1 {
            self.run.surveyor.forget_links();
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
