//! The crate's tests, as one program.

mod interruptions;
mod restoring;

use std::path::Path;

use tierlink::Comm;
use tierlink_checkpoint::{Checkpoints, Restored, Result, Snapshot};

/// Each node has a disk of its own.
fn open(world: &Comm, disks: &Path) -> Result<Checkpoints> {
    Checkpoints::open(world, disks.join(world.location(world.rank()).node()))
}

/// Saves an array whose elements count up from `step`, and of which each rank has another number.
fn save(world: &Comm, checkpoints: &mut Checkpoints, step: u64, scale: u64) -> Result<()> {
    let start = |rank: u64| scale * rank * (rank + 1) / 2;
    let rank = world.rank() as u64;
    let elements: Vec<u64> = (start(rank)..start(rank + 1)).map(|index| index + step).collect();
    checkpoints.save(
        Snapshot::new(step)
            .array("array", &elements)
            .state("state", &(rank, f64::NAN))
            .shared("shared", &"text"),
    )
}

/// Checks this rank's share of what [`save`] saved, and returns how many elements it has.
fn check(restored: &Restored) -> Result<usize> {
    let (elements, first) =
        (restored.array::<u64>("array")?, restored.offset("array")? as u64 + restored.step());
    assert!(elements.iter().copied().eq(first..first + elements.len() as u64));
    assert_eq!(restored.shared::<String>("shared")?, "text");
    assert!(
        restored
            .states::<(usize, f64)>("state")?
            .iter()
            .all(|&(rank, state)| rank == state.0 && state.1.is_nan())
    );
    Ok(elements.len())
}
