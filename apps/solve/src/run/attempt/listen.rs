//! Taking in what a running job reports.

use std::time::Duration;

use tierlink_launch::Event as JobEvent;
use tierlink_lu::Factorization;

use super::{Attempt, Break, Ending, Watched};
use crate::Event;
use crate::protocol::{Phase, sensor};
use crate::survey::distinct;

const TICK: Duration = Duration::from_millis(50);

impl Attempt<'_, '_> {
    pub(super) fn wait_until(&mut self, is_done: impl Fn(&Self) -> bool) -> Watched<()> {
        while !is_done(self) {
            self.listen()?;
        }
        Ok(())
    }

    /// Takes in the job's next event, if one comes soon.
    pub(super) fn listen(&mut self) -> Watched<()> {
        match self.job.next_event(TICK) {
            Some(JobEvent::Started) => self.run.journal.begin(Phase::Launch),
            Some(JobEvent::Sensor { rank, name, value, .. }) if rank < self.choice.ranks.len() => {
                self.record_reading(rank, &name, value)
            }
            Some(JobEvent::Lost { ranks, cause, .. }) => {
                let nodes = distinct(
                    &ranks.iter().filter_map(|&rank| self.rank_nodes.get(rank).copied()).collect::<Vec<_>>(),
                );
                // Until the ranks have their data, even the loss of a store server breaks their collectives.
                if self.readings.columns_done.is_none()
                    || nodes.iter().any(|node| self.choice.ranks.contains(node))
                {
                    return Err(Break::Ending(Ending::Lost(nodes, cause)));
                }
                nodes.iter().for_each(|&node| self.run.surveyor.leave_out(node, cause.clone()));
                self.run.survey(|_| Ok(()))?;
            }
            Some(JobEvent::Ended) => return Err(Break::JobEnded),
            _ => {}
        }
        Ok(())
    }

    fn record_reading(&mut self, rank: usize, name: &str, value: f64) {
        let journal = &mut self.run.journal;
        match name {
            sensor::PHASE => {
                Phase::ALL.get(value as usize).into_iter().for_each(|&phase| journal.begin(phase))
            }
            sensor::COLUMNS => self.readings.columns_done = Some(value as usize),
            sensor::SAVED => self.readings.copies = Some(value as u8),
            sensor::RESUMED => self.readings.resumed = Some(value as u32),
            sensor::GFLOPS => _ = self.readings.gflops.insert(rank, value),
            sensor::PACE => {
                self.readings.paces.entry(rank).or_default().record(value);
                self.readings.has_new_pace = true;
            }
            sensor::DAMAGED => {
                self.run.saved.retain(|saved| saved.number != value as u32);
                journal.tell(Event::Damaged { number: value as u32 });
            }
            Factorization::SENSOR => {
                let Some((monitor, since)) = &mut self.monitor else { return };
                let before = monitor.progress();
                monitor.record(rank, value, journal.spent(Phase::Solve) - *since);
                if let Some(fraction) = monitor.progress().filter(|&fraction| Some(fraction) != before) {
                    journal.tell(Event::Progress { fraction });
                }
            }
            _ => {}
        }
    }
}
