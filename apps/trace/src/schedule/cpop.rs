//! CPOP: the critical path goes to the processor that runs it fastest, other tasks to where they finish first.
//!
//! Topcuoglu, Hariri and Wu, IEEE TPDS 13(3), 2002. Cost: O(edges x processors).

use std::cmp::Reverse;

use super::{Booking, Problem, heft, list};

pub(super) fn schedule(problem: &Problem) -> Vec<Booking> {
    let upward = heft::upward_ranks(problem);
    let priorities: Vec<_> =
        downward_ranks(problem).iter().zip(&upward).map(|(down, up)| down + up).collect();

    let path = critical_path(problem, &list::comparable(&priorities));
    let path_cost = |processor| path.iter().map(|&task| problem.cost(task, processor)).sum::<f64>();
    let costs = problem.processor_indices().map(|processor| (processor, path_cost(processor)));
    let fastest = costs.min_by(|a, b| a.1.total_cmp(&b.1)).map(|(processor, _)| processor);

    let mut is_critical = vec![false; priorities.len()];
    path.iter().for_each(|&task| is_critical[task] = true);
    list::schedule(problem, &priorities, |task, processor| {
        if is_critical[task] && Some(processor) != fastest { f64::INFINITY } else { 0.0 }
    })
}

/// The longest path in mean costs from the start of the graph to the start of each task.
fn downward_ranks(problem: &Problem) -> Vec<f64> {
    let mut ranks = vec![0.0; problem.tasks().len()];
    for &task in problem.order() {
        let finish = ranks[task] + problem.mean_cost(task);
        for transfer in problem.successors(task) {
            ranks[transfer.to] = f64::max(ranks[transfer.to], finish + problem.mean_delay(transfer));
        }
    }
    ranks
}

fn critical_path(problem: &Problem, priorities: &[u64]) -> Vec<usize> {
    let urgency = |&task: &usize| (priorities[task], Reverse(task));
    let entry =
        (0..priorities.len()).filter(|&task| problem.predecessors(task).is_empty()).max_by_key(urgency);
    let next =
        |&task: &usize| problem.successors(task).iter().map(|transfer| transfer.to).max_by_key(urgency);
    std::iter::successors(entry, next).collect()
}
