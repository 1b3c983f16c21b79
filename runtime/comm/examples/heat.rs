//! The heat equation on a rod whose ends are cold, with a halo exchange that overlaps the computing.
//!
//! The rod starts as half a sine wave. Each step only scales that, so the exact answer is known.

use std::f64::consts::PI;

use tierlink::{Comm, Error, Max, Result};

const CELLS_PER_RANK: usize = 32;
const STEPS: i32 = 100;
/// Diffusivity x time step / cell width squared. The scheme is stable up to 0.5.
const RATE: f64 = 0.25;
const HALO: u32 = 0;

fn main() -> Result<()> {
    tierlink::run(|world| {
        let error = simulate(world)?;
        if error.is_nan() || error > 1e-12 {
            return Err(Error::other(format!("the temperature is off by {error:e}")));
        }
        if world.rank() == 0 {
            println!("{} cells, {STEPS} steps, largest error {error:.0e}", CELLS_PER_RANK * world.size());
        }
        Ok(())
    })
}

/// Returns the largest error of any cell.
fn simulate(world: &Comm) -> Result<f64> {
    let rod = world.cartesian_renumbered(&[0], &[false])?;
    let (comm, (left, right)) = (rod.comm(), rod.shift(0, 1));

    let angle = PI / (CELLS_PER_RANK * comm.size() + 1) as f64;
    let first = CELLS_PER_RANK * comm.rank() + 1;
    let start: Vec<f64> = (first..first + CELLS_PER_RANK).map(|cell| (angle * cell as f64).sin()).collect();

    let (mut now, mut next) = (start.clone(), start.clone());
    for _ in 0..STEPS {
        step(comm, [left, right], &now, &mut next)?;
        std::mem::swap(&mut now, &mut next);
    }

    let decay = (1.0 - 4.0 * RATE * (angle / 2.0).sin().powi(2)).powi(STEPS);
    let errors = now.iter().zip(&start).map(|(now, start)| (now - decay * start).abs());
    comm.allreduce_value(errors.max_by(f64::total_cmp).unwrap_or(0.0), Max)
}

fn step(comm: &Comm, [left, right]: [Option<usize>; 2], now: &[f64], next: &mut [f64]) -> Result<()> {
    let update = |left: f64, cell: f64, right: f64| cell + RATE * (left - 2.0 * cell + right);
    let last = now.len() - 1;
    // Where there is no neighbour, the ghost cell stays cold.
    let (mut left_ghost, mut right_ghost) = ([0.0], [0.0]);
    comm.scope(|s| {
        if let Some(left) = left {
            s.recv_into(left, HALO, &mut left_ghost)?;
            s.send(left, HALO, &now[..1])?;
        }
        if let Some(right) = right {
            s.recv_into(right, HALO, &mut right_ghost)?;
            s.send(right, HALO, &now[last..])?;
        }
        for cell in 1..last {
            next[cell] = update(now[cell - 1], now[cell], now[cell + 1]);
        }
        Ok(())
    })?;
    next[0] = update(left_ghost[0], now[0], now[1]);
    next[last] = update(now[last - 1], now[last], right_ghost[0]);
    Ok(())
}

#[test]
fn the_rod_cools_alike_on_any_layout() {
    use tierlink::testing::World;

    // Two sites: one with nodes of two ranks and one rank, one with a node of three.
    let world = World::sites(&[&[2, 1], &[3]]).synchronous_sends(true);
    assert!(world.run(simulate).iter().all(|&error| error < 1e-12));
}
