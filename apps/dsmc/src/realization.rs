//! One realization as a task of the farm, on one rank or on a group.

use std::ops::Range;

use tierlink::{Comm, Error};

use crate::case::Case;
use crate::cost::ProgressMeter;
use crate::flow::Field;
use crate::physics::{Counts, Domain, MEAN_SPEED, Tally};
use crate::spread::Spread;
use tierlink_farm::Task;

/// Returns the realization's score and tally. They are complete only on the group's rank 0, and only if the
/// task was not cancelled.
pub(crate) fn realize(
    case: &Case,
    world: &Comm,
    task: &Task,
    meter: &ProgressMeter,
) -> tierlink::Result<(f64, Tally)> {
    let (rank, ranks) = task.group().map_or((0, 1), |group| (group.rank(), group.size()));
    meter.begin_realization();
    let mut domain = Domain::new(case, task.index() as u64, rank, ranks)
        .map_err(|_| Error::other("not enough memory for the particles; use more parts and ranks"))?;
    {
        let _region = world.region("warm-up");
        advance(&mut domain, task, 0..case.warmup, |_, step| meter.set_steps(step + 1))?;
    }
    {
        let _region = world.region("sampling");
        domain.begin_sampling();
        advance(&mut domain, task, 0..case.steps, |domain, step| {
            if step % Case::SAMPLE_EVERY == 0 {
                domain.sample();
            }
            meter.set_steps(case.warmup + step + 1);
        })?;
    }
    let mut tally = domain.finish();
    if let Some(group) = task.group() {
        let _region = world.region("joining parts");
        let parts = group.gather_object(0, &std::mem::take(&mut tally))?;
        parts.into_iter().flatten().for_each(|part| tally.append(part));
    }
    let field = Field { case, cells: &tally.cells, realizations: 1 };
    tally.spread = Spread::of(field.along().chain(field.across()));
    if !task.is_cancelled() {
        meter.end_realization(case);
    }
    Ok((score(case, &tally.counts), tally))
}

fn advance(
    domain: &mut Domain,
    task: &Task,
    steps: Range<u64>,
    after_step: impl Fn(&mut Domain, u64),
) -> tierlink::Result<()> {
    for step in steps.take_while(|_| !task.is_cancelled()) {
        match task.group() {
            None => domain.step_alone(),
            // All to all, since no bound on a Maxwellian's speeds keeps a particle to the next slab.
            Some(group) => {
                let incoming = group.alltoall_varied(domain.fly())?;
                domain.settle(&incoming);
            }
        }
        after_step(domain, step);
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
