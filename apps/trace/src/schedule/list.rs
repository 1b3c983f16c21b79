//! The loop that all three algorithms share.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::ops::Range;

use super::gaps::Gaps;
use super::{Booking, Problem};

/// Books the tasks by falling priority, each where its finish time plus `bias(task, processor)` is least.
pub(super) fn schedule(
    problem: &Problem,
    priorities: &[f64],
    bias: impl Fn(usize, usize) -> f64,
) -> Vec<Booking> {
    let tasks = problem.tasks();
    let keys = comparable(priorities);
    let entry = |task: usize| (keys[task], Reverse(task));
    let mut awaited: Vec<_> = (0..tasks.len()).map(|task| problem.predecessors(task).len()).collect();
    let mut ready: BinaryHeap<_> = (0..tasks.len()).filter(|&task| awaited[task] == 0).map(entry).collect();

    let mut board = Board {
        problem,
        free: vec![Gaps::new(); problem.processors().len()],
        booked: vec![None; tasks.len()],
    };
    let mut bookings = Vec::with_capacity(tasks.len());
    while let Some((_, Reverse(task))) = ready.pop() {
        let offers = board.open_to(task).map(|processor| (processor, board.earliest(task, processor)));
        let score = |(processor, time): &(usize, Range<f64>)| (time.end + bias(task, *processor), time.end);
        let best = offers.reduce(|best, offer| if score(&offer) < score(&best) { offer } else { best });
        let (processor, time) = best.expect("a problem has a processor for every task");
        bookings.push(Booking {
            task: tasks[task].name.clone(),
            processor: problem.processors()[processor].name.clone(),
            start: time.start,
            finish: time.end,
            task_index: task,
            processor_index: processor,
        });
        board.book(task, processor, time);
        for transfer in problem.successors(task) {
            awaited[transfer.to] -= 1;
            ready.extend((awaited[transfer.to] == 0).then(|| entry(transfer.to)));
        }
    }
    bookings
}

/// Priorities as integers, coarse enough that sums which differ only by rounding are tied.
pub(super) fn comparable(priorities: &[f64]) -> Vec<u64> {
    let highest = priorities.iter().copied().fold(f64::MIN_POSITIVE, f64::max);
    priorities.iter().map(|priority| (priority / highest * 1e10).round() as u64).collect()
}

struct Board<'a> {
    problem: &'a Problem,
    /// For each processor, the times that are not taken.
    free: Vec<Gaps>,
    /// For each task, its processor and finish time.
    booked: Vec<Option<(usize, f64)>>,
}

impl Board<'_> {
    fn open_to(&self, task: usize) -> impl Iterator<Item = usize> {
        let partner = self.problem.tasks()[task].stays_with;
        let processors = match partner.and_then(|partner| self.booked[partner]) {
            Some((processor, _)) => processor..processor + 1,
            None => self.problem.processor_indices(),
        };
        let needs_its_own = self.problem.is_exclusive() && partner.is_none();
        processors.filter(move |&processor| !needs_its_own || self.free[processor].is_untouched())
    }

    /// The first gap on `processor` that is long enough and comes after all of the task's data.
    fn earliest(&self, task: usize, processor: usize) -> Range<f64> {
        let arrivals = self.problem.predecessors(task).iter().filter_map(|transfer| {
            let (source, finish) = self.booked[transfer.from]?;
            Some(finish + self.problem.delay(transfer, source, processor))
        });
        let cost = self.problem.cost(task, processor);
        let start = self.free[processor].earliest(arrivals.fold(0.0, f64::max), cost);
        start..start + cost
    }

    fn book(&mut self, task: usize, processor: usize, time: Range<f64>) {
        self.booked[task] = Some((processor, time.end));
        // A virtual node takes no time, and must not claim a processor.
        if time.is_empty() && self.problem.tasks()[task].stays_with.is_some() {
            return;
        }
        self.free[processor].take(time);
    }
}
