//! Saving, and stopping early.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread::sleep;
use std::time::Duration;

use tierlink::testing::World;
use tierlink_farm::{Balance, Event, Farm, FarmError, Goal};

#[test]
fn a_run_keeps_a_checkpoint_that_another_has_written_meanwhile() {
    // Another case, and the same case with a larger sample.
    for (identity, tasks) in [("theirs", 1), ("ours", 5)] {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("saved");
        let run = |identity: &str, tasks, meanwhile: &(dyn Fn() + Sync)| {
            let farm = || Farm::new(Goal::Count(tasks)).checkpoint(&path, &identity);
            let work = |_: &_| {
                meanwhile();
                Ok((1.0, ()))
            };
            World::flat(1).run(|world| Ok(farm().run(world, work)?)).remove(0)
        };
        assert!(!run("ours", 1, &|| assert!(run(identity, tasks, &|| {}).is_saved)).is_saved);
        assert_eq!(run(identity, tasks, &|| {}).usage.resumed, tasks);
    }
}

#[test]
fn an_interruption_keeps_every_ranks_finished_tasks() {
    let result = |index: usize| (1.0 + (index % 2) as f64, 1_u64 << index);
    // The target is met by the first ten, so the later ones that are kept must not enter the sample.
    for (goal, size, resumed) in
        [(Goal::Count(30), 30, 14), (Goal::RelativeError { error: 0.5, limit: 30 }, 10, 9)]
    {
        let folder = tempfile::tempdir().unwrap();
        let farm =
            || Farm::new(goal).checkpoint(folder.path().join("saved"), &"case").balance(Balance::Dynamic);
        let flag = Arc::new(AtomicBool::new(false));
        World::flat(3).run(|world| {
            let watch = |event: Event<'_>| {
                if matches!(event, Event::Progress(progress) if progress.finished == 14) {
                    flag.store(true, Ordering::Relaxed);
                }
            };
            let farm = farm().save_every(Duration::from_secs(3600)).interrupt_on(Arc::clone(&flag));
            let outcome = farm.observe(watch).run(world, |task| {
                while !(1..15).contains(&task.index()) && !task.is_cancelled() {
                    sleep(Duration::from_millis(1));
                }
                Ok(result(task.index()))
            });
            assert!(matches!(outcome, Err(FarmError::Interrupted)), "{outcome:?}");
            Ok(())
        });
        let outcome =
            World::flat(2).run(|world| Ok(farm().run(world, |task| Ok(result(task.index())))?)).remove(0);
        assert_eq!((outcome.scores.len(), outcome.usage.resumed), (size, resumed));
        assert_eq!(outcome.tally, (1 << size) - 1);
    }
}
