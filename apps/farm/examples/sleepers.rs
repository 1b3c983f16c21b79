//! Measures what the farm's hand-out costs, on tasks that only sleep.
//!
//! `tierlink run -n 256 target/release/examples/sleepers [TASKS_PER_RANK [MILLISECONDS [BALANCE]]]`

use std::time::Duration;

use tierlink::Error;
use tierlink_farm::{Balance, Farm, Goal};

fn main() -> tierlink::Result<()> {
    let argument =
        |position, default: &str| std::env::args().nth(position).unwrap_or_else(|| default.to_owned());
    let per_rank: usize = argument(1, "40").parse().map_err(Error::other)?;
    let nap = Duration::from_millis(argument(2, "500").parse().map_err(Error::other)?);
    let balance: Balance = serde_json::from_value(argument(3, "hybrid").into()).map_err(Error::other)?;

    tierlink::Options::new().survive_losses(true).run(|world| {
        let outcome =
            Farm::new(Goal::Count(per_rank * world.size())).balance(balance).run(world, |task| {
                std::thread::sleep(nap);
                Ok((task.index() as f64, 1u64))
            })?;
        if outcome.survivors.rank() == 0 {
            // Against the nominal time, so that a late wake-up counts as a loss too.
            let (ideal, seconds) = (nap.as_secs_f64() * per_rank as f64, outcome.usage.seconds);
            let (tasks, ranks, lost) = (outcome.tally, world.size(), 100.0 * (1.0 - ideal / seconds));
            println!("{balance:?}: {tasks} tasks on {ranks} ranks in {seconds:.3} s, {lost:.2}% lost");
        }
        Ok(())
    })
}
