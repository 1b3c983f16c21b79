//! HEFT: tasks go by their distance from the end of the graph, each to where it finishes first.
//!
//! Topcuoglu, Hariri and Wu, IEEE TPDS 13(3), 2002. Cost: O(edges x processors).

use super::{Booking, Problem, list};

pub(super) fn schedule(problem: &Problem) -> Vec<Booking> {
    list::schedule(problem, &upward_ranks(problem), |_, _| 0.0)
}

/// The longest path in mean costs from the start of each task to the end of the graph.
pub(super) fn upward_ranks(problem: &Problem) -> Vec<f64> {
    let mut ranks = vec![0.0; problem.tasks().len()];
    for &task in problem.order().iter().rev() {
        let onward =
            problem.successors(task).iter().map(|transfer| problem.mean_delay(transfer) + ranks[transfer.to]);
        ranks[task] = problem.mean_cost(task) + onward.fold(0.0, f64::max);
    }
    ranks
}
