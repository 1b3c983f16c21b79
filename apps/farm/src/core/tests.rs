//! Whole farms in virtual time: no threads, no sleeping, and the same schedule in every run.

use std::collections::{BTreeMap, BTreeSet, VecDeque};

use super::*;
use crate::goal::Estimate;
use crate::layout::{Place, ROOT};
use crate::sample::{Effort, Holdings};

const WAN_DELAY: f64 = 0.025;
const LAN_DELAY: f64 = 0.0002;

enum Event {
    Deliver(usize, Message<u64>),
    Finish { seconds: f64 },
    Wake,
}

#[derive(Default)]
struct Trial {
    seconds: f64,
    busy: f64,
    tasks_run: usize,
    requests_at_root: usize,
}

struct Grid {
    places: Vec<Place>,
    holdings: Vec<Holdings<u64>>,
    group_size: usize,
}

fn score(index: usize) -> f64 {
    10.0 + (index * 7919 % 13) as f64
}

fn tally(index: usize) -> u64 {
    (index as u64 + 1).pow(3)
}

impl Grid {
    fn new(sites: usize, clusters: usize, ranks: usize) -> Self {
        let place = |rank: usize| [rank / ranks / clusters, rank / ranks, rank];
        let places: Vec<_> = (0..sites * clusters * ranks).map(place).collect();
        Self {
            holdings: places.iter().map(|_| Holdings::new(Sample::default())).collect(),
            places,
            group_size: 1,
        }
    }

    /// Runs until the root stops or the time is `until`. `duration` gets the rank and the time.
    fn run(
        &mut self,
        goal: Goal,
        balance: Balance,
        until: f64,
        duration: impl Fn(usize, f64) -> f64,
    ) -> Trial {
        let mut claimed: BTreeSet<usize> = self.holdings.iter().flat_map(Holdings::claims).collect();
        claimed.extend(self.holdings[ROOT].sample.records.keys());
        let mut queues: Vec<VecDeque<usize>> =
            self.holdings.iter().map(|h| h.queued.iter().copied().collect()).collect();
        let config = || Config {
            layout: Layout::new(self.places.clone(), self.group_size),
            pool: Pool::new(&claimed, goal.limit()),
            goal,
            balance,
            round_trip: 2.0 * WAN_DELAY,
            reduction_interval: 1.0,
        };
        let mut nodes: Vec<_> =
            self.holdings.iter_mut().enumerate().map(|(rank, h)| Node::new(rank, config(), h, 0.0)).collect();
        let (mut running, mut alarms) = (vec![false; nodes.len()], vec![None; nodes.len()]);
        let mut agenda: BTreeMap<_, _> =
            (0..nodes.len()).map(|rank| ((0, rank), (rank, Event::Wake))).collect();
        let (mut trial, mut number) = (Trial::default(), nodes.len());
        loop {
            let ((time, _), (rank, event)) = agenda.pop_first().expect("the farm is stuck");
            let (now, node) = (f64::from_bits(time), &mut nodes[rank]);
            trial.seconds = now;
            if now > until {
                return trial;
            }
            match event {
                Event::Wake => alarms[rank] = None,
                Event::Deliver(from, message) => {
                    trial.requests_at_root += usize::from(rank == ROOT && matches!(message, Message::Ask(_)));
                    node.receive(from, message, now);
                }
                Event::Finish { seconds } => {
                    let index = queues[rank].pop_front().unwrap();
                    (running[rank], trial.busy, trial.tasks_run) =
                        (false, trial.busy + seconds, trial.tasks_run + 1);
                    let effort = Some(Effort { site: 0, ranks: 1, seconds: seconds as f32 });
                    node.finished(index, Record { score: score(index), effort }, tally(index), now);
                }
            }
            let mut schedule = |time: f64, rank, event| {
                number += 1;
                agenda.insert((time.max(now).to_bits(), number), (rank, event));
            };
            for action in node.advance(now) {
                match action {
                    Action::Send(to, message) => {
                        let delay =
                            if self.places[to][0] == self.places[rank][0] { LAN_DELAY } else { WAN_DELAY };
                        schedule(now + delay, to, Event::Deliver(rank, message));
                    }
                    Action::Run(index) => queues[rank].push_back(index),
                    Action::Save => {}
                    Action::Stop => return trial,
                }
            }
            if !queues[rank].is_empty() && !std::mem::replace(&mut running[rank], true) {
                let seconds = duration(rank, now);
                schedule(now + seconds, rank, Event::Finish { seconds });
            }
            if let Some(due) = node.next_due().filter(|&due| alarms[rank].is_none_or(|alarm| due < alarm)) {
                alarms[rank] = Some(due);
                schedule(due, rank, Event::Wake);
            }
        }
    }

    fn efficiency(&mut self, tasks: usize, balance: Balance, duration: impl Fn(usize, f64) -> f64) -> f64 {
        let trial = self.run(Goal::Count(tasks), balance, 1e4, duration);
        self.assert_sample_is(tasks);
        trial.busy / (trial.seconds * self.places.len() as f64)
    }

    /// What the survivors' rendezvous does.
    fn lose_site(&mut self, site: usize) {
        let mut sites = self.places.iter().map(|place| place[0]);
        self.holdings.retain(|_| sites.next() != Some(site));
        self.places.retain(|place| place[0] != site);
        let largest =
            self.holdings.iter().map(|h| &h.sample).max_by_key(|s| s.records.len()).unwrap().clone();
        self.holdings.iter_mut().for_each(|holdings| holdings.adopt(largest.clone()));
    }

    #[track_caller]
    fn assert_sample_is(&self, tasks: usize) {
        let sample = &self.holdings[ROOT].sample;
        assert!(sample.records.keys().copied().eq(0..tasks), "{} tasks, not {tasks}", sample.records.len());
        assert_eq!(sample.tally, Some((0..tasks).map(tally).sum()));
    }
}

const BALANCES: [Balance; 3] = [Balance::Static, Balance::Dynamic, Balance::Hybrid];

fn uneven(rank: usize, now: f64) -> f64 {
    0.02 * (1 + rank % 5) as f64 * (1.1 + (now * 37.0).sin())
}

#[test]
fn every_task_counts_once_for_any_count_and_group_size() {
    for (balance, group_size) in BALANCES.into_iter().flat_map(|b| [1, 2, 5].map(|size| (b, size))) {
        for tasks in [1, 11, 12, 13, 500] {
            Grid { group_size, ..Grid::new(2, 2, 3) }.efficiency(tasks, balance, uneven);
        }
    }
}

#[test]
fn a_target_error_stops_at_the_first_prefix_that_meets_it_despite_losses() {
    let goal = Goal::RelativeError { error: 0.01, limit: Goal::MAX_TASKS };
    let mut estimate = Estimate::default();
    while estimate.count() < 10 || estimate.standard_error().unwrap() > 0.01 * estimate.mean() {
        estimate.add(score(estimate.count()));
    }
    for balance in BALANCES {
        for (tenths, site) in (0..30).zip([0, 1, 2].into_iter().cycle()) {
            let mut grid = Grid::new(3, 1, 3);
            grid.run(goal, balance, f64::from(tenths) * 0.11, uneven);
            grid.lose_site(site);
            grid.run(goal, balance, 1.07, uneven);
            grid.lose_site((site + 1) % 3);
            grid.run(goal, balance, 1e4, uneven);
            grid.assert_sample_is(estimate.count());
        }
    }
}

#[test]
fn losing_the_root_costs_only_its_sites_recent_work() {
    let mut grid = Grid::new(2, 1, 2);
    let before = grid.run(Goal::Count(1000), Balance::Hybrid, 15.0, |_, _| 0.1);
    grid.lose_site(0);
    let after = grid.run(Goal::Count(1000), Balance::Hybrid, 1e4, |_, _| 0.1);
    grid.assert_sample_is(1000);
    // Two ranks finish 21 tasks between reductions.
    assert!(before.tasks_run + after.tasks_run <= 1000 + 24, "{} + {}", before.tasks_run, after.tasks_run);
}

#[test]
fn hybrid_absorbs_a_slowdown_and_hides_the_round_trip() {
    for (task, slowed) in [(0.01, 0), (0.1, 1), (0.1, 0), (0.7, 1)] {
        let duration = |rank, now| if rank == slowed && now > 30.0 { 2.0 * task } else { task };
        let [fixed, dynamic, hybrid] =
            BALANCES.map(|balance| Grid::new(2, 1, 1).efficiency((105.0 / task) as usize, balance, duration));
        assert!(hybrid > 0.985 && fixed < 0.9, "{task} s: {fixed} {dynamic} {hybrid}");
        assert!(task > 0.1 || dynamic < 0.9, "{task} s: {dynamic}");
    }
}

#[test]
fn leaders_shield_the_root_from_256_ranks() {
    let run = |balance| Grid::new(4, 4, 16).run(Goal::Count(256 * 60), balance, 1e4, |_, _| 0.25);
    let (dynamic, hybrid) = (run(Balance::Dynamic), run(Balance::Hybrid));
    assert!(hybrid.busy / (256.0 * hybrid.seconds) > 0.99, "{} s", hybrid.seconds);
    assert!(hybrid.requests_at_root * 8 < dynamic.requests_at_root, "{} requests", hybrid.requests_at_root);
}
