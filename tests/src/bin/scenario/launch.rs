//! Ranks for the launcher's tests.

use std::collections::HashSet;
use std::io::Write;
use std::time::Duration;

use rustix::thread::{CpuSet, sched_getaffinity};
use tierlink::{Comm, Result, Sum};
use tierlink_launch::{Login, Settings};
use tierlink_topology::{MapBy, Placement, Topology};

use crate::Outcome;

pub fn run(name: &str, args: &[String]) -> Outcome {
    match name {
        "arguments" => println!("{args:?}"),
        "lines" => print_lines(args[0].parse()?, args[1].parse()?)?,
        "count" => tierlink::run(count)?,
        "places" => tierlink::run(places)?,
        "cores" => tierlink::run(cores)?,
        "busy" => tierlink::run(|world| stay_busy(world, args))?,
        "stall" => tierlink::run(stall)?,
        "panic" => tierlink::run(|world| {
            world.barrier()?;
            assert!(world.rank() != 1, "out of cheese");
            world.barrier()
        })?,
        "own-ranks" => {
            tierlink_launch::start_own_ranks(|| {
                let placement = Placement::map(Topology::from_hosts("a:2,b")?, None, MapBy::Slot)?;
                let mut settings = Settings::default();
                settings.emulate = true;
                Ok((placement, Login::default(), settings))
            });
            tierlink::run(count)?;
        }
        _ => return Err(format!("no scenario {name}").into()),
    }
    Ok(())
}

/// Lines of this rank's letter, written in pieces that ignore their ends.
fn print_lines(length: usize, count: usize) -> Outcome {
    let rank: u8 = std::env::var("TIERLINK_RANK")?.parse()?;
    let line = [vec![b'a' + rank; length], vec![b'\n']].concat();
    let mut stdout = std::io::stdout();
    for piece in line.repeat(count).chunks(1777) {
        stdout.write_all(piece)?;
        stdout.flush()?;
    }
    Ok(())
}

fn count(world: &Comm) -> Result<()> {
    if let Some(nodes) = world.gather_object(0, &std::env::var("TIERLINK_NODE").ok())? {
        println!("{} ranks on {} nodes", nodes.len(), nodes.iter().collect::<HashSet<_>>().len());
    }
    Ok(())
}

fn places(world: &Comm) -> Result<()> {
    if let Some(places) = world.gather_object(0, &world.location(world.rank()).to_string())? {
        println!("{}", places.join(" "));
    }
    Ok(())
}

/// A line for each rank, with the cores that it may use.
fn cores(world: &Comm) -> Result<()> {
    let allowed = sched_getaffinity(None).map_err(tierlink::Error::other)?;
    let own: Vec<usize> = (0..CpuSet::MAX_CPU).filter(|&core| allowed.is_set(core)).collect();
    for cores in world.gather_object(0, &own)?.unwrap_or_default() {
        println!("{cores:?}");
    }
    Ok(())
}

fn stay_busy(world: &Comm, words: &[String]) -> Result<()> {
    world.barrier()?;
    println!("{}", words.join(" "));
    loop {
        world.allreduce(&mut [1.0; 1000], Sum)?;
        if world.rank() == 0 {
            std::thread::sleep(Duration::from_millis(20));
        }
    }
}

/// The others wait for rank 0, which computes for ever.
fn stall(world: &Comm) -> Result<()> {
    if world.rank() == 0 {
        world.report_progress("step", 1.0);
        println!("stalled");
        std::thread::sleep(Duration::MAX);
    }
    world.recv::<u8>(0, 42).map(drop)
}
