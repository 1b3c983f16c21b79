//! The farm on stand-in tasks, with ranks lost on the way.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::thread::sleep;
use std::time::Duration;

use tierlink::Sum;
use tierlink::testing::{World, crash};
use tierlink_farm::{Balance, Farm, FarmError, Goal};

const TASKS: usize = 60;

/// One count in the task's own place, so that the total shows any task that is missed or counted twice.
fn mark(index: usize) -> (f64, Vec<u64>) {
    (index as f64, (0..=index).map(|place| u64::from(place == index)).collect())
}

/// Each victim crashes in its given task, and at least one gets that far however the threads are scheduled. A group is
/// sure of its first two tasks. Lone ranks hold their first until a victim is in its last, since they would otherwise
/// ask ahead for all the rest.
fn lose(victims: &[(usize, usize)], balance: Balance, group_size: usize) {
    let crashed = AtomicUsize::new(0);
    let results = World::sites(&[&[2], &[2], &[1, 1]]).survive_losses(true).try_run(|world| {
        let last = victims.iter().find(|(rank, _)| *rank == world.rank()).map(|&(_, last)| last);
        let mut begun = 0;
        let farm = Farm::new(Goal::Count(TASKS)).balance(balance).group_size(group_size);
        // By chance, several victims may crash in one task.
        let farm = farm.retries(victims.len());
        let outcome = farm.save_every(Duration::ZERO).run(world, |task| {
            begun += 1;
            if last == Some(begun) {
                crashed.fetch_add(1, Ordering::SeqCst);
                // The others finish some tasks meanwhile, which the loss must not undo.
                sleep(Duration::from_millis(30));
                return Err(crash(world));
            }
            sleep(Duration::from_millis(8));
            let is_held = last.is_none() && group_size == 1;
            while is_held && crashed.load(Ordering::SeqCst) == 0 && !task.is_cancelled() {
                sleep(Duration::from_millis(1));
            }
            if let Some(group) = task.group() {
                let mut indices = [task.index() as u64];
                group.allreduce(&mut indices, Sum)?;
                assert_eq!(indices[0] as usize, task.index() * group.size());
            }
            Ok(mark(task.index()))
        })?;
        Ok((outcome.scores, outcome.tally, outcome.usage))
    });
    let lost = crashed.into_inner();
    assert!(lost > 0);
    assert_eq!(results.iter().filter(|result| result.is_err()).count(), lost, "{results:?}");
    for (scores, tally, usage) in results.into_iter().flatten() {
        assert_eq!(scores, (0..TASKS).map(|index| index as f64).collect::<Vec<_>>());
        assert_eq!(tally, [1; TASKS]);
        assert_eq!((usage.lost_ranks, usage.sites.iter().map(|site| site.tasks).sum()), (lost, TASKS));
    }
}

#[test]
fn the_sample_is_complete_whoever_is_lost() {
    let all_but_one = [(0, 1), (1, 2), (2, 3), (3, 3), (4, 5)];
    for balance in [Balance::Static, Balance::Dynamic, Balance::Hybrid] {
        for victims in [&[(5, 2)][..], &[(0, 4)], &[(2, 3), (3, 3)], &[(0, 3), (2, 3)], &all_but_one] {
            lose(victims, balance, 1);
        }
    }
}

#[test]
fn groups_form_anew_after_a_loss() {
    for victims in [&[(0, 2)][..], &[(3, 2)], &[(1, 1), (4, 4)]] {
        lose(victims, Balance::Hybrid, 2);
    }
}

#[test]
fn a_stalled_rank_does_not_keep_the_others_from_the_tasks() {
    let finished = AtomicUsize::new(0);
    let counts = World::sites(&[&[1], &[2]]).run(|world| {
        let mut mine = 0;
        // The root stalls, and still has to hand out.
        Farm::new(Goal::Count(TASKS)).run(world, |_| {
            while world.rank() == 0 && finished.load(Ordering::SeqCst) < TASKS - 2 {
                sleep(Duration::from_millis(1));
            }
            finished.fetch_add(1, Ordering::SeqCst);
            mine += 1;
            Ok((0.0, ()))
        })?;
        Ok(mine)
    });
    assert_eq!((counts[0], finished.into_inner()), (2, TASKS));
}

#[test]
fn tasks_beyond_the_target_are_cancelled() {
    let goal = Goal::RelativeError { error: 0.5, limit: 100 };
    let counts = World::flat(3).run(|world| {
        let outcome = Farm::new(goal).run(world, |task| {
            while task.index() >= Goal::MIN_TASKS_FOR_ERROR && !task.is_cancelled() {
                sleep(Duration::from_millis(1));
            }
            Ok((1.0, 1u64))
        })?;
        Ok(outcome.tally)
    });
    assert_eq!(counts, [10; 3]);
}

#[test]
fn a_failed_task_and_a_bad_setting_are_errors() {
    World::flat(1).run(|world| {
        let error = Farm::new(Goal::Count(3)).run(world, |_| Ok((f64::NAN, ()))).err().unwrap();
        assert!(error.to_string().contains("task 0 has the score NaN"), "{error}");
        let nan = Goal::RelativeError { error: f64::NAN, limit: 5 };
        for farm in [Farm::new(Goal::Count(0)), Farm::new(nan), Farm::new(Goal::Count(1)).group_size(0)] {
            assert!(matches!(farm.run(world, |_| Ok((0.0, ()))), Err(FarmError::Setting(_))));
        }
        Ok(())
    });
}
