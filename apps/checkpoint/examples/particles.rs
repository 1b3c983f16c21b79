//! Particles that drift from rank to rank, and give the same bits whatever is lost on the way.
//!
//!     tierlink run --topology grid.toml particles FOLDER STEPS
//!
//! Kill a node or a site, and the others go on from the last checkpoint. Kill the job, and the same command resumes it, on
//! any number of ranks.

use std::path::Path;

use bytemuck::{Pod, Zeroable};
use tierlink::{Comm, ExactSum, Options, Result};
use tierlink_checkpoint::{Checkpoints, Snapshot};

const PARTICLES: u64 = 10_000;
const STEPS_PER_CHECKPOINT: u64 = 10;
const TIME_STEP: f64 = 0.01;

/// It moves on a circle of length 1, which the ranks divide evenly.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Particle {
    position: f64,
    velocity: f64,
}

tierlink::describe_element!(Particle { position, velocity });

fn main() -> Result<()> {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    let [folder, steps] = &arguments[..] else {
        return Err(tierlink::Error::other("usage: particles FOLDER STEPS"));
    };
    let steps = steps.parse().map_err(tierlink::Error::other)?;
    Options::new().survive_losses(true).run(|world| {
        let (energy, survivors) =
            world.with_recovery(|comm| simulate(comm, folder.as_ref(), steps, |_| Ok(())))?;
        if survivors.rank() == 0 {
            println!("energy {energy:?} after {steps} steps, on {} ranks", survivors.size());
        }
        Ok(())
    })
}

/// Returns the kinetic energy at the end.
fn simulate(comm: &Comm, folder: &Path, steps: u64, before_step: impl Fn(u64) -> Result<()>) -> Result<f64> {
    let mut checkpoints = Checkpoints::open(comm, folder)?;
    let (done, mut particles) = match checkpoints.restore()? {
        Some(saved) => (saved.step(), saved.array("particles")?),
        None => (0, (comm.rank() as u64..PARTICLES).step_by(comm.size()).map(initial).collect()),
    };
    for step in done + 1..=steps {
        before_step(step)?;
        particles = migrate(comm, particles)?;
        // An exact sum does not depend on which rank has which particle.
        let centre = sum(comm, &particles, |particle| particle.position)? / PARTICLES as f64;
        for particle in &mut particles {
            particle.velocity += (centre - particle.position) * TIME_STEP;
            particle.position = (particle.position + particle.velocity * TIME_STEP).rem_euclid(1.0);
        }
        if step % STEPS_PER_CHECKPOINT == 0 {
            checkpoints.save(Snapshot::new(step).array("particles", &particles))?;
        }
    }
    checkpoints.wait()?;
    sum(comm, &particles, |particle| particle.velocity * particle.velocity / 2.0)
}

fn initial(number: u64) -> Particle {
    Particle { position: number as f64 / PARTICLES as f64, velocity: (number % 17) as f64 - 7.5 }
}

/// Sends each particle to the rank whose arc it is on.
fn migrate(comm: &Comm, particles: Vec<Particle>) -> Result<Vec<Particle>> {
    let mut leaving = vec![Vec::new(); comm.size()];
    for particle in particles {
        leaving[(particle.position * comm.size() as f64) as usize % comm.size()].push(particle);
    }
    Ok(comm.alltoall_varied(&leaving)?.concat())
}

fn sum(comm: &Comm, particles: &[Particle], term: impl Fn(&Particle) -> f64) -> Result<f64> {
    let own: ExactSum = particles.iter().map(term).collect();
    Ok(comm.allreduce_value(own, tierlink::Sum)?.value())
}

#[cfg(test)]
mod tests {
    use tierlink::testing::{World, crash};

    use super::*;

    /// Each node has a disk of its own. The ranks of the site `lost` crash before that step.
    fn run(world: World, disks: &Path, steps: u64, lost: Option<(&str, u64)>) -> (u64, u64) {
        let results = world.survive_losses(true).run(|world| {
            let (place, first_step) = (world.location(world.rank()), std::cell::Cell::new(0));
            let (energy, _) = world.with_recovery(|comm| {
                first_step.set(0);
                simulate(comm, &disks.join(place.node()), steps, |step| {
                    first_step.update(|first| if first == 0 { step } else { first });
                    if lost == Some((place.site(), step)) { Err(crash(world)) } else { Ok(()) }
                })
            })?;
            Ok((energy.to_bits(), first_step.get()))
        });
        results[0]
    }

    #[test]
    fn the_bits_are_the_same_undisturbed_after_losing_a_site_and_on_another_rank_count() {
        let [undisturbed, disturbed, resumed] = [(); 3].map(|()| tempfile::tempdir().unwrap());
        let grid = || World::sites(&[&[2, 1], &[2], &[1]]);
        let (bits, _) = run(grid(), undisturbed.path(), 40, None);

        let first_site = grid().run(|world| Ok(world.location(0).site().to_owned())).remove(0);
        let (after_loss, went_on_at) = run(grid(), disturbed.path(), 40, Some((&first_site, 25)));
        assert_eq!(after_loss, bits);
        assert!([11, 21].contains(&went_on_at), "it went on at step {went_on_at}");

        run(grid(), resumed.path(), 25, None);
        assert_eq!(run(World::sites(&[&[1, 3], &[3]]), resumed.path(), 40, None), (bits, 21));
    }
}
