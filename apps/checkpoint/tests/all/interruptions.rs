//! Saves that are killed, or that fill the disk.

use std::fs;
use std::io::{BufRead, BufReader, Write};
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::Duration;

use rand::rngs::StdRng;
use rand::{Rng, SeedableRng};
use tierlink::Comm;
use tierlink::testing::World;
use tierlink_checkpoint::{Checkpoints, Error, Result};

use crate::{check, open, save};

const MOMENTS: usize = 200;
/// Set in a process that one of these tests has started, to its disks.
const DISKS: &str = "CHECKPOINT_TEST_DISKS";

fn two_sites() -> World {
    World::sites(&[&[1], &[1]])
}

fn restored_step(checkpoints: &mut Checkpoints) -> Result<u64> {
    let Some(restored) = checkpoints.restore()? else { return Ok(0) };
    check(&restored)?;
    assert!(restored.skipped().is_empty(), "{:?}", restored.skipped());
    Ok(restored.step())
}

/// Prints the step that it has restored, and then each that it has saved.
fn save_for_ever(world: &Comm, disks: &Path) -> Result<()> {
    let mut checkpoints = open(world, disks)?;
    for step in restored_step(&mut checkpoints)?.. {
        if world.rank() == 0 {
            // Unlike `println!`, this is not captured by the test harness. It fails once the test is gone.
            std::io::stdout().write_all(format!("\ncomplete {step}\n").as_bytes()).unwrap();
        }
        save(world, &mut checkpoints, step + 1, 4000)?;
        checkpoints.wait()?;
    }
    Ok(())
}

#[test]
fn sigkill_never_costs_the_last_complete_checkpoint() {
    if let Some(disks) = std::env::var_os(DISKS) {
        two_sites().run(|world| Ok(save_for_ever(world, disks.as_ref())?));
    }
    let (disks, mut random, mut last_complete) = (tempfile::tempdir().unwrap(), StdRng::seed_from_u64(1), 0);
    for _ in 0..=MOMENTS {
        let mut saver = Command::new(std::env::current_exe().unwrap());
        saver.args(["--exact", "interruptions::sigkill_never_costs_the_last_complete_checkpoint"]);
        let mut saver = saver.env(DISKS, disks.path()).stdout(Stdio::piped()).spawn().unwrap();
        let lines = BufReader::new(saver.stdout.take().unwrap()).lines().map(Result::unwrap);
        let mut steps = lines.filter_map(|line| line.strip_prefix("complete ")?.parse::<u64>().ok());

        let restored = steps.next().expect("the saver could not restore");
        assert!(restored >= last_complete, "step {last_complete} was complete, but {restored} is restored");
        // Half of the moments are within the first save, and half are at the same point of a later one.
        let reached = if random.random() { steps.next().unwrap() } else { restored };
        std::thread::sleep(Duration::from_micros(random.random_range(0..10_000)));
        saver.kill().unwrap();
        saver.wait().unwrap();
        last_complete = steps.last().unwrap_or(reached);
    }
    assert!(last_complete >= MOMENTS as u64 / 4, "only {last_complete} saves were completed");
}

#[test]
#[ignore = "needs root, for a small file system of its own"]
fn a_full_disk_never_costs_the_last_complete_checkpoint() {
    let Some(disks) = std::env::var_os(DISKS) else {
        let disks = tempfile::tempdir().unwrap();
        let script = r#"mount -t tmpfs -o size=2m disks "$CHECKPOINT_TEST_DISKS" && exec "$@""#;
        let mut inner = Command::new("unshare");
        inner.args(["--mount", "sh", "-c", script, "sh"]).arg(std::env::current_exe().unwrap());
        inner.args([
            "--ignored",
            "--exact",
            "interruptions::a_full_disk_never_costs_the_last_complete_checkpoint",
        ]);
        return assert!(inner.env(DISKS, disks.path()).status().unwrap().success());
    };
    let (disks, filler) = (Path::new(&disks), Path::new(&disks).join("filler"));
    let failures = two_sites().run(|world| {
        let (mut checkpoints, mut random) = (open(world, disks)?, StdRng::seed_from_u64(1));
        let (mut last_complete, mut failures) = (0, 0);
        for step in 1.. {
            world.barrier()?;
            if world.rank() == 0 {
                fs::write(&filler, [])?;
                let space = rustix::fs::statvfs(disks).map_err(std::io::Error::from)?;
                // A checkpoint and its copy take about 200 kB.
                fs::write(
                    &filler,
                    vec![1; (space.f_bavail * space.f_bsize - random.random_range(0..250_000)) as usize],
                )?;
            }
            world.barrier()?;
            save(world, &mut checkpoints, step, 4000)?;
            match checkpoints.wait() {
                Ok(()) => last_complete = step,
                Err(Error::NotSaved { cause, .. }) if cause.contains("No space left") => failures += 1,
                Err(error) => return Err(error.into()),
            }
            world.barrier()?;
            assert_eq!(restored_step(&mut open(world, disks)?)?, last_complete);
            if failures == MOMENTS {
                break;
            }
        }
        Ok((failures, last_complete > 0))
    });
    assert_eq!(failures, [(MOMENTS, true); 2]);
}
