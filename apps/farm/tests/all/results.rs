//! Results by task, tasks that add tasks, and a task that ends its rank.

use std::sync::atomic::{AtomicUsize, Ordering};

use tierlink::testing::{World, crash};
use tierlink_farm::{Balance, Farm, FarmError, Goal};

#[test]
fn results_come_in_the_order_of_their_tasks() {
    let names = World::sites(&[&[2], &[1]]).run(|world| {
        Ok(Farm::new(Goal::Count(40)).collect(world, |task| Ok(format!("#{}", task.index())))?.results)
    });
    assert_eq!(names, vec![(0..40).map(|index| format!("#{index}")).collect::<Vec<_>>(); 3]);
}

/// Task n adds 2n and 2n + 1, up to 31. In order, that gives 1 to 31.
fn double(n: u32, more: &mut Vec<u32>) -> u32 {
    more.extend([2 * n, 2 * n + 1].into_iter().filter(|&next| next < 32));
    n * n
}

#[test]
fn added_tasks_run_once_each_despite_a_loss() {
    let tries = AtomicUsize::new(0);
    let results = World::flat(4).survive_losses(true).try_run(|world| {
        let all = Farm::new(Goal::Count(31)).expand(world, vec![1], |_, &n, more| {
            let square = double(n, more);
            if n == 5 && tries.fetch_add(1, Ordering::SeqCst) == 0 { Err(crash(world)) } else { Ok(square) }
        })?;
        Ok(all.results.iter().map(|task| (task.input, task.parent, task.result)).collect::<Vec<_>>())
    });
    let expected: Vec<_> = (1..32).map(|n: u32| (n, (n as usize / 2).checked_sub(1), n * n)).collect();
    assert_eq!(results.into_iter().flatten().collect::<Vec<_>>(), vec![expected; 3]);
}

#[test]
fn generations_resume_from_their_checkpoints_and_are_bounded() {
    let folder = tempfile::tempdir().unwrap();
    let run = |limit, first| {
        let tasks = AtomicUsize::new(0);
        let outcome = World::flat(2).run(|world| {
            let farm = Farm::new(Goal::Count(limit)).checkpoint(folder.path().join("saved"), &"squares");
            let all = farm.expand(world, vec![first], |_, &n, more| {
                tasks.fetch_add(1, Ordering::SeqCst);
                Ok(double(n, more))
            });
            Ok(all.map(|all| all.results.len()).map_err(|error| error.to_string()))
        });
        (outcome[1].clone(), tasks.into_inner())
    };
    assert_eq!(run(20, 1), (Err("the tasks have added more than the limit of 20 tasks".to_owned()), 15));
    assert_eq!(run(31, 1), (Ok(31), 16));
    assert!(run(31, 2).0.unwrap_err().contains("belongs to another run"));
}

#[test]
fn a_task_that_ends_its_rank_is_given_up_and_named() {
    for (balance, retries) in [(Balance::Hybrid, 2), (Balance::Static, 1), (Balance::Dynamic, 0)] {
        let results = World::sites(&[&[2, 2], &[2]]).survive_losses(true).try_run(|world| {
            let farm = Farm::new(Goal::Count(30)).balance(balance).retries(retries);
            match farm.collect(world, |task| if task.index() == 17 { Err(crash(world)) } else { Ok(()) }) {
                Err(FarmError::Task { index, .. }) => Ok(index),
                other => other.map(|_| 0).map_err(Into::into),
            }
        });
        assert_eq!(results.into_iter().flatten().collect::<Vec<_>>(), vec![17; 5 - retries], "{balance:?}");
    }
}
