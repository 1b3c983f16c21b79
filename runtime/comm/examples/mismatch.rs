//! A mistake, to show its report: the ranks give an allreduce different lengths.

fn main() -> tierlink::Result<()> {
    tierlink::run(|world| {
        let mut sums = vec![0.0; 4 + world.rank()];
        world.allreduce(&mut sums, tierlink::Sum)
    })
}
