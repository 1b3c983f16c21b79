//! One realization as a task of the farm, on one rank or on a group.

use std::ops::Range;

use tierlink::{Comm, Error};

use crate::case::Case;
use crate::physics::{Counts, Domain, MEAN_SPEED, Tally};
use tierlink_farm::Task;

/// Returns the realization's score and tally. They are complete only on the group's rank 0, and only if the
/// task was not cancelled.
pub(crate) fn realize(case: &Case, world: &Comm, task: &Task) -> tierlink::Result<(f64, Tally)> {
    let (rank, ranks) = task.group().map_or((0, 1), |group| (group.rank(), group.size()));
    let mut domain = Domain::new(case, task.index() as u64, rank, ranks)
        .map_err(|_| Error::other("not enough memory for the particles; use more parts and ranks"))?;
    {
        let _region = world.region("warm-up");
        advance(&mut domain, task, 0..case.warmup, |_| false)?;
    }
    {
        let _region = world.region("sampling");
        domain.begin_sampling();
        advance(&mut domain, task, 0..case.steps, |step| step % Case::SAMPLE_EVERY == 0)?;
    }
    let mut tally = domain.finish();
    if let Some(group) = task.group() {
        let _region = world.region("joining parts");
        let parts = group.gather_object(0, &std::mem::take(&mut tally))?;
        parts.into_iter().flatten().for_each(|part| tally.append(part));
    }
    Ok((score(case, &tally.counts), tally))
}

fn advance(
    domain: &mut Domain,
    task: &Task,
    steps: Range<u64>,
    is_sampled: impl Fn(u64) -> bool,
) -> tierlink::Result<()> {
    for step in steps.take_while(|_| !task.is_cancelled()) {
        match task.group() {
            None => domain.step_alone(),
            // All to all, since no bound on a Maxwellian's speeds keeps a particle to the next slab.
            Some(group) => {
                let immigrants = group.alltoall_varied(domain.fly())?;
                domain.settle(&immigrants);
            }
        }
        if is_sampled(step) {
            domain.sample();
        }
    }
    Ok(())
}

/// The flow rate W; in a closed box, the collision rate as a fraction of kinetic theory's.
fn score(case: &Case, counts: &Counts) -> f64 {
    if case.closed {
        return counts.collisions_per_particle_step() / case.collisions_per_step();
    }
    let flux = counts.crossings() / (case.steps as f64 * case.dt);
    flux / (case.particle_density() * (1.0 - case.density_ratio) * MEAN_SPEED / 4.0)
}
