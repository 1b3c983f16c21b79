//! Resuming, and refusing to.

use std::fs;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use tierlink::testing::World;
use tierlink_dsmc::Study;
use tierlink_farm::{Event, FarmError};

use crate::{assert_same_bits, simulate, study};

fn small(more: &str) -> Study {
    study(&format!("length=1; density_ratio=0.1; cells='3x2'; warmup=5; steps=20; {more}"))
}

/// The error, which all ranks must have, and which must leave the file as it was.
fn refusal(study: Study, path: &Path) -> String {
    let (study, before) = (study.checkpoint(path), fs::read(path).ok());
    let mut errors = World::flat(2).run(|world| match study.run(world, |_, _| {}) {
        Err(FarmError::Checkpoint(error)) => Ok(error),
        other => panic!("not refused: {:?}", other.err()),
    });
    assert_eq!((&errors[0], fs::read(path).ok()), (&errors[1], before));
    errors.remove(0)
}

#[test]
fn a_resumed_run_has_the_same_bits() {
    let folder = tempfile::tempdir().unwrap();
    for goal in ["realizations=12", "target_error=0.01"] {
        let path = folder.path().join(goal);
        simulate(World::flat(2), &small("realizations=5").checkpoint(&path));
        let whole = simulate(World::flat(1), &small(goal));
        for resumed in [5, whole.realizations()] {
            let flow = simulate(World::flat(3), &small(goal).checkpoint(&path));
            assert_same_bits(&flow, &whole);
            assert_eq!(flow.usage().resumed, resumed);
        }
    }
}

#[test]
fn an_unusable_checkpoint_is_refused_and_kept() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("saved");
    simulate(World::flat(1), &small("realizations=4").checkpoint(&path));
    let good = fs::read_to_string(&path).unwrap();

    assert!(refusal(small("width=2"), &path).contains("width 1.0 instead of 2.0"));
    assert!(refusal(small("realizations=3"), &path).contains("cannot give one of only 3"));
    assert!(refusal(small(""), &path.join("below a file")).contains("below a file"));
    for (text, complaint) in [
        (good.replacen("checkpoint 1", "checkpoint 2", 1), "has version 2"),
        (good.replacen("\"0\":0.", "\"0\":1.", 1), "wrong checksum"),
        (good[..good.len() - 9].to_owned(), "wrong checksum"),
        (good[..20].to_owned(), "damaged"),
        (String::new(), "damaged"),
        ("width = 1\n".to_owned(), "not a checkpoint"),
    ] {
        fs::write(&path, text).unwrap();
        let error = refusal(small(""), &path);
        assert!(error.contains(complaint) && error.contains("saved"), "{error}");
    }
}

#[test]
fn a_sweep_checks_every_checkpoint_before_it_starts() {
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("saved.3"), "notes").unwrap();
    assert!(refusal(small("widths=[1, 2, 3]"), &folder.path().join("saved")).contains("saved.3: damaged"));
    assert_eq!(fs::read_dir(&folder).unwrap().count(), 1);
}

#[test]
fn an_interrupted_sweep_with_no_checkpoint_keeps_its_finished_widths() {
    let (folder, flag) = (tempfile::tempdir().unwrap(), Arc::new(AtomicBool::new(false)));
    fs::create_dir(folder.path().join("dsmc-autosave-1")).unwrap();
    let sweep = small("widths=[1, 2]; realizations=4");
    let first = sweep.clone().autosave_in(["absent", "."].map(|name| folder.path().join(name)));
    let first = first.interrupt_on(Arc::clone(&flag));
    let (expected, was_told) = (folder.path().join("dsmc-autosave-2/checkpoint"), AtomicBool::new(false));
    World::flat(2).run(|world| {
        let stopped = first.run(world, |_, event| match event {
            Event::Progress(progress) if progress.finished == 4 => flag.store(true, Ordering::Relaxed),
            Event::Kept { path, .. } => was_told.store(path == expected, Ordering::Relaxed),
            _ => {}
        });
        assert!(matches!(stopped, Err(FarmError::Interrupted)));
        Ok(())
    });
    assert!(was_told.into_inner());
    let flow = simulate(World::flat(1), &sweep.clone().checkpoint(expected));
    assert_eq!(flow.usage().resumed, 4);
    assert_same_bits(&flow, &simulate(World::flat(1), &sweep));
}

#[test]
fn a_sweep_finds_its_widths_again_when_others_are_added() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("saved");
    let resumed = |widths: &str| {
        let study = small(&format!("widths=[{widths}]; realizations=2")).checkpoint(&path);
        let results = World::flat(2).run(|world| Ok(study.run(world, |_, _| {})?.flows().to_vec())).remove(1);
        results.iter().map(|flow| flow.usage().resumed).collect::<Vec<_>>()
    };
    assert_eq!(resumed("1, 2"), [0, 0]);
    assert_eq!(resumed("0.5, 2, 1.5"), [0, 2, 0]);
    assert_eq!(resumed("1.5, 1, 0.5"), [2, 2, 2]);
    assert!(refusal(small("widths=[1, 2]; seed=9"), &path).contains("seed 1 instead of 9"));
}

#[test]
fn the_time_left_is_known_before_the_first_realization_ends() {
    let flag = Arc::new(AtomicBool::new(false));
    let study = study("steps=1000000000; realizations=3").interrupt_on(Arc::clone(&flag));
    World::flat(1).run(|world| {
        let stopped = study.run(world, |_, event| {
            if let Event::Progress(progress) = event
                && let Some(outlook) = study.outlook(&progress)
            {
                assert!(progress.finished == 0 && outlook.running > 0.0 && outlook.seconds_left > 0.0);
                flag.store(true, Ordering::Relaxed);
            }
        });
        assert!(matches!(stopped, Err(FarmError::Interrupted)));
        Ok(())
    });
}
