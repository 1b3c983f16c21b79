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
        "readers" => tierlink::run(readers)?,
        "busy" => tierlink::run(|world| stay_busy(world, args))?,
        "stall" => tierlink::run(stall)?,
        "panic" => tierlink::run(|world| {
            world.barrier()?;
            assert!(world.rank() != 1, "out of cheese");
            world.barrier()
        })?,
        "crash" => crash(&args[0])?,
        "save" => tierlink::run(save_slowly)?,
        "gate" => tierlink::run(pass_gate)?,
        "listen" => {
            let _server = std::os::unix::net::UnixListener::bind("ready")?;
            std::thread::sleep(Duration::from_secs(200));
        }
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

/// Says to whom this rank passes on a broadcast.
fn readers(world: &Comm) -> Result<()> {
    world.broadcast(0, &mut [0u8; 5000])?;
    let readers: Vec<usize> = (0..world.size()).filter(|&rank| world.bytes_sent_to(rank) > 0).collect();
    println!("{} {readers:?}", world.rank());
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

/// Rank 1 faults in the way that `how` names.
#[allow(unsafe_code)]
fn crash(how: &str) -> Result<()> {
    extern "C" fn own_handler(_: i32) {
        // SAFETY: the call takes no pointer.
        unsafe { libc::_exit(42) }
    }
    #[inline(never)]
    fn write_to_nowhere() {
        // SAFETY: no page is mapped there, so the process ends before the write has any effect.
        unsafe { std::ptr::without_provenance_mut::<u8>(8).write_volatile(1) }
    }
    fn recurse(depth: u64) -> u64 {
        let frame = std::hint::black_box([depth; 64]);
        if depth == u64::MAX { 0 } else { recurse(depth + 1) + frame[1] }
    }
    if how == "handled" {
        // SAFETY: the handler is async-signal-safe.
        unsafe { libc::signal(libc::SIGSEGV, own_handler as *const () as usize) };
    }
    tierlink::run(|world| {
        match (world.rank(), how) {
            (1, "overflow") => println!("{}", recurse(0)),
            (1, "thread") => drop(std::thread::spawn(write_to_nowhere).join()),
            (1, _) => write_to_nowhere(),
            _ => {}
        }
        world.barrier()
    })
}

/// On SIGTERM rank 0 exits at once, and the others take a while to save their work.
fn save_slowly(world: &Comm) -> Result<()> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    runtime.block_on(async {
        let mut terminated = tokio::signal::unix::signal(tokio::signal::unix::SignalKind::terminate())?;
        println!("ready {}", std::os::unix::process::parent_id());
        terminated.recv().await;
        std::io::Result::Ok(())
    })?;
    if world.rank() > 0 {
        std::thread::sleep(Duration::from_secs(3));
        println!("saved");
    }
    std::process::exit(0)
}

/// Rank 0 sends its first message to the others once it has read a line.
fn pass_gate(world: &Comm) -> Result<()> {
    println!("{} {}", world.rank(), std::process::id());
    if world.rank() == 0 {
        std::io::stdin().read_line(&mut String::new())?;
    }
    world.broadcast(0, &mut [0u8])?;
    world.barrier()
}
