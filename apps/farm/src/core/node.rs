//! The state machine itself. Times are seconds from any origin.

use super::prefetch::Prefetch;
use super::relay::Relay;
use super::scores::{Progress, Scores};
use super::{Action, Balance, Config, Message, Pool};
use crate::layout::ROOT;
use crate::sample::{Holdings, Merge, Record, Sample};

/// Scores wait this long to be batched, unless they are urgent.
const SCORE_DELAY: f64 = 0.1;
/// How late a leader that is busy computing may be in passing on a request.
const SCHEDULING_SLACK: f64 = 0.03;
/// A worker may hold this fraction of the time left, so it can slow down as many times and not be late.
const RESERVE_FRACTION: f64 = 1.0 / 8.0;
const MAX_RESERVE: f64 = 5.0;
/// Reductions are at least this many times their own duration apart, which leaves slow links mostly free.
const REDUCTION_SPACING: f64 = 10.0;

pub(crate) struct Node<'a, T> {
    rank: usize,
    holdings: &'a mut Holdings<T>,
    parent: Option<usize>,
    children: Vec<usize>,
    supply: Supply,
    /// Only the head of a group asks for tasks, and it tells the others.
    prefetch: Option<Prefetch>,
    partners: Vec<usize>,
    /// Scores to pass up, and when.
    scores: Vec<(usize, Record)>,
    scores_due: Option<f64>,
    reduction: Option<Reduction<T>>,
    /// This rank's results in the latest reduction.
    handed_in: Vec<usize>,
    root: Option<Root>,
    actions: Vec<Action<T>>,
}

enum Supply {
    Own(Pool),
    Through(usize, Relay),
}

struct Reduction<T> {
    began: f64,
    /// Children yet to answer.
    awaited: usize,
    sum: Sample<T>,
}

struct Root {
    scores: Scores,
    groups: usize,
    backup: Option<usize>,
    reduction_interval: f64,
    next_reduction: f64,
}

impl<'a, T: Merge + Clone> Node<'a, T> {
    pub(crate) fn new(rank: usize, config: Config, holdings: &'a mut Holdings<T>, now: f64) -> Self {
        let Config { layout, mut pool, goal, balance, round_trip, reduction_interval } = config;
        let (groups, (group, members)) = (layout.groups(), layout.group(rank));
        // A second task at the start covers the first request, which cannot be timed until one is finished.
        let initial_rounds = match balance {
            Balance::Hybrid if pool.len() >= 4 * groups => 2,
            Balance::Hybrid => 1,
            Balance::Static | Balance::Dynamic => 0,
        };
        let mut share = pool.share(group, groups);
        let first_tasks = share.take(initial_rounds);
        pool.take(initial_rounds * groups);
        let supply = match (balance, layout.parent(rank)) {
            (Balance::Static, _) => Supply::Own(share),
            (_, None) => Supply::Own(pool),
            (Balance::Dynamic, _) => Supply::Through(ROOT, Relay::default()),
            (Balance::Hybrid, Some(parent)) => Supply::Through(parent, Relay::default()),
        };
        // A request may wait for the one before it at two leaders. The lead is the same on all ranks, or the
        // distant ones would finish last.
        let lead = (balance != Balance::Dynamic).then_some(3.0 * round_trip + SCHEDULING_SLACK);
        let mut node = Self {
            rank,
            parent: layout.parent(rank),
            children: layout.children(rank),
            supply,
            prefetch: (members[0] == rank).then(|| Prefetch::new(lead, now)),
            partners: members[1..].to_vec(),
            scores: Vec::new(),
            scores_due: None,
            reduction: None,
            handed_in: Vec::new(),
            root: (rank == ROOT).then(|| Root {
                scores: Scores::new(goal, &holdings.sample),
                groups,
                backup: layout.backup(),
                reduction_interval,
                next_reduction: now + reduction_interval,
            }),
            actions: Vec::new(),
            holdings,
        };
        let kept = node.holdings.finished.iter().map(|(&index, &(record, _))| (index, record));
        node.report(kept.collect(), true, now);
        if node.prefetch.is_some() {
            node.begin(first_tasks);
        }
        node
    }

    pub(crate) fn holdings(&self) -> &Holdings<T> {
        self.holdings
    }

    /// Known only at the root.
    pub(crate) fn progress(&self) -> Option<Progress> {
        self.root.as_ref().map(|root| root.scores.progress())
    }

    /// A task of this rank's has finished. Only the result of a group's head counts.
    pub(crate) fn finished(&mut self, index: usize, record: Record, tally: T, now: f64) {
        if let Some(prefetch) = &mut self.prefetch
            && self.holdings.queued.remove(&index)
        {
            prefetch.finished(record.effort.map_or(0.0, |effort| f64::from(effort.seconds)), now);
            self.holdings.finished.insert(index, (record, tally));
            self.report(vec![(index, record)], self.holdings.queued.is_empty(), now);
        }
    }

    pub(crate) fn receive(&mut self, from: usize, message: Message<T>, now: f64) {
        match message {
            Message::Ask(count) => self.supply(from, count, now),
            Message::Grant { tasks, reserve } => {
                if let Supply::Through(_, relay) = &mut self.supply {
                    for (rank, tasks) in relay.distribute(tasks) {
                        self.grant(rank, tasks, reserve, now);
                    }
                }
            }
            Message::Join(tasks) => self.actions.extend(tasks.into_iter().map(Action::Run)),
            Message::Scores { records, urgent } => self.report(records, urgent, now),
            Message::Collect(below) => self.begin_reduction(below, now),
            Message::Collected(part) => {
                if let Some(reduction) = &mut self.reduction {
                    reduction.sum.absorb(part);
                    reduction.awaited -= 1;
                }
            }
            Message::Replica(sample) => self.holdings.sample = sample,
            Message::Stop => self.stop(),
        }
    }

    /// Does what is due, and returns all that the caller must do. Call it after any input, and at
    /// [`Node::next_due`].
    pub(crate) fn advance(&mut self, now: f64) -> Vec<Action<T>> {
        let queued = self.holdings.queued.len();
        if let Some(count) = self.prefetch.as_mut().and_then(|prefetch| prefetch.ask(queued, now)) {
            self.supply(self.rank, count, now);
        }
        if let Supply::Through(supplier, relay) = &mut self.supply
            && let Some(count) = relay.forward()
        {
            self.actions.push(Action::Send(*supplier, Message::Ask(count)));
        }
        if self.scores_due.is_some_and(|due| due <= now) {
            self.pass_scores_up(false);
        }
        if let Some(root) = &self.root
            && self.reduction_due().is_some_and(|due| due <= now)
        {
            self.begin_reduction(root.scores.certain(), now);
        }
        if let Some(reduction) = self.reduction.take_if(|reduction| reduction.awaited == 0) {
            self.end_reduction(reduction, now);
        }
        std::mem::take(&mut self.actions)
    }

    pub(crate) fn next_due(&self) -> Option<f64> {
        let request_due =
            self.prefetch.as_ref().and_then(|prefetch| prefetch.due(self.holdings.queued.len()));
        [request_due, self.scores_due, self.reduction_due()].into_iter().flatten().min_by(f64::total_cmp)
    }

    fn supply(&mut self, rank: usize, count: usize, now: f64) {
        match &mut self.supply {
            Supply::Through(_, relay) => relay.request(rank, count),
            Supply::Own(pool) => {
                let tasks = pool.take(count);
                let seconds_left = self.root.as_ref().map_or(0.0, |Root { scores, groups, .. }| {
                    pool.left_before(scores.progress().expected) as f64 * scores.mean_task_seconds()
                        / *groups as f64
                });
                self.grant(rank, tasks, (seconds_left * RESERVE_FRACTION).min(MAX_RESERVE), now);
            }
        }
    }

    fn grant(&mut self, rank: usize, tasks: Vec<usize>, reserve: f64, now: f64) {
        if rank != self.rank {
            self.actions.push(Action::Send(rank, Message::Grant { tasks, reserve }));
        } else if let Some(prefetch) = &mut self.prefetch {
            prefetch.answered(tasks.len(), self.holdings.queued.len(), reserve, now);
            self.begin(tasks);
        }
    }

    fn begin(&mut self, tasks: Vec<usize>) {
        self.actions
            .extend(self.partners.iter().map(|&rank| Action::Send(rank, Message::Join(tasks.clone()))));
        self.actions.extend(tasks.iter().copied().map(Action::Run));
        self.holdings.queued.extend(tasks);
    }

    fn report(&mut self, records: Vec<(usize, Record)>, urgent: bool, now: f64) {
        if let Some(root) = &mut self.root {
            records.iter().for_each(|(index, record)| root.scores.enter(*index, record));
        } else if !records.is_empty() {
            self.scores.extend(records);
            self.scores_due.get_or_insert(now + SCORE_DELAY);
            if urgent {
                self.pass_scores_up(true);
            }
        }
    }

    fn pass_scores_up(&mut self, urgent: bool) {
        self.scores_due = None;
        let records = std::mem::take(&mut self.scores);
        self.actions
            .extend(self.parent.map(|parent| Action::Send(parent, Message::Scores { records, urgent })));
    }

    fn reduction_due(&self) -> Option<f64> {
        let root = self.root.as_ref().filter(|_| self.reduction.is_none())?;
        Some(if root.scores.size().is_some() { f64::NEG_INFINITY } else { root.next_reduction })
    }

    fn begin_reduction(&mut self, below: usize, now: f64) {
        self.actions.extend(self.children.iter().map(|&child| Action::Send(child, Message::Collect(below))));
        // The last reduction's total has had time to reach the backup. If it has not, the cost is only redoing.
        for index in self.handed_in.drain(..) {
            self.holdings.finished.remove(&index);
        }
        let mut sum = Sample::default();
        for (&index, (record, tally)) in self.holdings.finished.range(..below) {
            sum.add([(index, *record)], tally);
            self.handed_in.push(index);
        }
        self.reduction = Some(Reduction { began: now, awaited: self.children.len(), sum });
    }

    fn end_reduction(&mut self, reduction: Reduction<T>, now: f64) {
        let Some(root) = &mut self.root else {
            return self
                .actions
                .extend(self.parent.map(|parent| Action::Send(parent, Message::Collected(reduction.sum))));
        };
        root.next_reduction = now + root.reduction_interval.max(REDUCTION_SPACING * (now - reduction.began));
        let (total, grown) = (&mut self.holdings.sample, !reduction.sum.records.is_empty());
        total.absorb(reduction.sum);
        self.actions.extend(grown.then_some(Action::Save));
        if root.scores.size() == Some(total.records.len()) {
            self.stop();
        } else if let Some(backup) = root.backup.filter(|_| grown) {
            self.actions.push(Action::Send(backup, Message::Replica(total.clone())));
        }
    }

    fn stop(&mut self) {
        self.actions.extend(self.children.iter().map(|&child| Action::Send(child, Message::Stop)));
        self.actions.push(Action::Stop);
    }
}
