//! Ranks for the deployment tests.

use tierlink::{Comm, Error, Level, Sum};
use tierlink_deploy::Role;

use crate::Outcome;

pub fn run(name: &str, args: &[String]) -> Outcome {
    match name {
        "role" => tierlink::run(role)?,
        "stencil" => {
            let halo_bytes = args.iter().map(|bytes| bytes.parse()).collect::<Result<Vec<_>, _>>()?;
            tierlink::run(|world| stencil(world, &halo_bytes))?;
        }
        _ => return Err(format!("no scenario {name}").into()),
    }
    Ok(())
}

fn role(world: &Comm) -> tierlink::Result<()> {
    let role = Role::from_environment()?;
    let team = role.group_comm(world)?;
    let place = role.cartesian(world, false)?.map(|grid| grid.coords(grid.comm().rank()));
    println!("{} {:?} {}/{} {place:?}", world.rank(), role.group(), team.rank(), team.size());
    Ok(())
}

/// Ten rounds of halos, with these sizes along each dimension. Prints the bytes that the ranks sent between sites.
fn stencil(world: &Comm, halo_bytes: &[usize]) -> tierlink::Result<()> {
    let grid =
        Role::from_environment()?.cartesian(world, false)?.ok_or_else(|| Error::other("there is no grid"))?;
    let comm = grid.comm();
    for _ in 0..10 {
        for (dim, &bytes) in halo_bytes.iter().enumerate() {
            let (below, above) = grid.shift(dim, 1);
            let edge = vec![comm.rank() as u8; bytes];
            let mut ghosts: Vec<_> =
                below.into_iter().chain(above).map(|peer| (peer, vec![u8::MAX; bytes])).collect();
            comm.scope(|s| {
                ghosts.iter_mut().try_for_each(|(peer, ghost)| {
                    s.recv_into(*peer, 0, ghost)?;
                    s.send(*peer, 0, &edge).map(drop)
                })
            })?;
            assert!(ghosts.iter().all(|(peer, ghost)| *ghost == vec![*peer as u8; bytes]));
        }
    }
    let site = |rank| world.location(rank).index(Level::Site);
    let remote = (0..world.size()).filter(|&peer| site(peer) != site(world.rank()));
    let mut sent = [remote.map(|peer| world.bytes_sent_to(peer)).sum::<u64>()];
    world.reduce(0, &mut sent, Sum)?;
    if world.rank() == 0 {
        println!("{}", sent[0]);
    }
    Ok(())
}
