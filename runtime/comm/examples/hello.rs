//! Each rank says where it is, and all count themselves.

use tierlink::{Level, Sum};

fn main() -> tierlink::Result<()> {
    tierlink::run(|world| {
        let ranks = world.allreduce_value(1, Sum)?;
        let site = world.split_by(Level::Site)?;
        let place = world.location(world.rank());
        println!("rank {} of {ranks} is on {place}, in a site of {}", world.rank(), site.size());
        Ok(())
    })
}
