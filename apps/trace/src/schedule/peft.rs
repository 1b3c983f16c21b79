//! PEFT: a task goes to where its finish time, plus the least time that must follow from there, is smallest.
//!
//! Arabnejad and Barbosa, IEEE TPDS 25(3), 2014. Cost: O(edges x processors).

use super::{Booking, Problem, list};

pub(super) fn schedule(problem: &Problem) -> Vec<Booking> {
    let table = optimistic_costs(problem);
    let priorities: Vec<_> = table.iter().map(|row| row.iter().sum::<f64>() / row.len() as f64).collect();
    list::schedule(problem, &priorities, |task, processor| table[task][processor])
}

/// For each task and processor, the time from the task's finish to the end of the graph if no processor were ever busy.
fn optimistic_costs(problem: &Problem) -> Vec<Vec<f64>> {
    let mut table: Vec<Vec<f64>> = vec![Vec::new(); problem.tasks().len()];
    for &task in problem.order().iter().rev() {
        let mut row = vec![0.0; problem.processors().len()];
        for transfer in problem.successors(task) {
            let from_start =
                |processor: usize| problem.cost(transfer.to, processor) + table[transfer.to][processor];
            let elsewhere = problem.mean_delay(transfer)
                + problem.processor_indices().map(from_start).fold(f64::INFINITY, f64::min);
            for (processor, cost) in row.iter_mut().enumerate() {
                *cost = from_start(processor).min(elsewhere).max(*cost);
            }
        }
        table[task] = row;
    }
    table
}
