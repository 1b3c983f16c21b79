//! A program that checks every result, and goes on after losses as a user's would.
//!
//! `survival (survive|plain) UNTIL [RANK@MOMENT...]` works in rounds, either a number of them or
//! until the file `UNTIL` exists. A listed rank kills itself in a round, or at a step of recovery.
//! Each rank prints `up RANK PID PARENT` at the start, and `done RANK ROUNDS MEMBERS` at the end.

use std::path::Path;
use std::time::Duration;

use rustix::process::Signal;
use tierlink::{Comm, ErrorKind, Level, Options, Result, Sum};

use crate::Outcome;
use crate::faults::suffer;

/// Elements per message, in turn: one frame, several, and more than is sent unasked.
const LENGTHS: [usize; 4] = [1, 300, 5_000, 40_000];

pub fn run(name: &str, args: &[String]) -> Outcome {
    let [until, deaths @ ..] = args else { return Err("say how long to work".into()) };
    let enough =
        |round| until.parse().map_or_else(|_| Path::new(until).exists(), |last: usize| round >= last);
    Ok(Options::new().survive_losses(name == "survive").run(|world| {
        let me = world.rank();
        let reach = |moment: &str| {
            if deaths.contains(&format!("{me}@{moment}")) {
                suffer(Signal::KILL).expect("a process may kill itself");
            }
        };
        println!("up {me} {} {}", std::process::id(), std::os::unix::process::parent_id());

        let (mut comm, mut round) = (world.clone(), 0);
        loop {
            reach(&round.to_string());
            let worked = work(world, &comm, round);
            if let Err(error) = &worked {
                if !matches!(error.kind(), ErrorKind::RankLost | ErrorKind::Revoked) {
                    return worked;
                }
                reach("revoke");
                comm.revoke();
                reach("agree");
            }
            if !comm.agree(worked.is_ok())? {
                reach("shrink");
                comm = comm.shrink()?;
                continue;
            }
            round += 1;
            if !comm.agree(!enough(round))? {
                break;
            }
            std::thread::sleep(Duration::from_millis(2));
        }
        let members: Vec<String> = world_ranks(&comm).iter().map(usize::to_string).collect();
        println!("done {me} {round} {}", members.join(","));
        Ok(())
    })?)
}

fn world_ranks(comm: &Comm) -> Vec<usize> {
    (0..comm.size()).map(|rank| comm.world_rank(rank)).collect()
}

/// A ring exchange, a broadcast, a sum and a split, whose results depend on the round and on who took part.
fn work(world: &Comm, comm: &Comm, round: usize) -> Result<()> {
    let (rank, size, members) = (comm.rank(), comm.size(), world_ranks(comm));
    let length = LENGTHS[round % LENGTHS.len()];
    let data =
        |member: usize| -> Vec<usize> { (0..length).map(|at| (member + 1) * (at + round + 1)).collect() };

    let (left, right, mut buffer) = ((rank + size - 1) % size, (rank + 1) % size, vec![0; length]);
    comm.send_recv(right, 1, &data(members[rank]), left, 1, &mut buffer)?;
    check(buffer == data(members[left]), "ring exchange", round);

    buffer = data(members[rank]);
    comm.broadcast(round % size, &mut buffer)?;
    check(buffer == data(members[round % size]), "broadcast", round);

    buffer = data(members[rank]);
    comm.allreduce(&mut buffer, Sum)?;
    check(buffer == data(members.iter().sum::<usize>() + size - 1), "sum", round);

    let site_of = |member: usize| world.location(member).site();
    let here = members.iter().filter(|&&member| site_of(member) == site_of(world.rank()));
    let same_place = |rank| comm.location(rank).to_string() == world.location(members[rank]).to_string();
    check(
        world_ranks(&comm.split_by(Level::Site)?).iter().eq(here) && (0..size).all(same_place),
        "hierarchy",
        round,
    );
    Ok(())
}

fn check(right: bool, what: &str, round: usize) {
    assert!(right, "WRONG RESULT of the {what} in round {round}");
}
