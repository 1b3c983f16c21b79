//! What runs on the nodes. Ranks measure, compute and store as they are told; all decisions are the solver's.

mod checkpoint;
mod links;
mod nodes;
mod store;
mod store_server;
mod worker;

use std::env;
use std::io::{self, Write};
use std::process::exit;

use serde::Serialize;
use serde::de::DeserializeOwned;
use tierlink::{Comm, Error, Options, Result};

use self::store::Store;
use crate::protocol::{SURVIVE, Task, VERSION, WORD};

/// Lets this executable serve on the nodes, so that a [`Solver`](crate::Solver) needs no `tierlink` command.
/// Call it first in `main`.
///
/// It returns at once, unless a solver started this process; then it never does.
pub fn serve_if_asked() {
    tierlink_launch::run_agent_if_asked();
    serve_task_if_asked();
}

/// Also called before any job starts: a program that is its own agent would otherwise start itself for ever.
pub(crate) fn serve_task_if_asked() {
    let mut args = env::args_os().skip(1);
    if args.next().is_none_or(|word| word != WORD) {
        return;
    }
    let version = args.next().unwrap_or_default();
    if version != VERSION {
        eprintln!(
            "error: this node runs tierlink {VERSION}, but the solver is version {}",
            version.display()
        );
        exit(2);
    }
    let survive = args.next().is_some_and(|word| word == SURVIVE);
    let ended = Options::new().survive_losses(survive).run(serve);
    exit(ended.inspect_err(|error| eprintln!("error: {error}")).is_err().into());
}

fn serve(world: &Comm) -> Result<()> {
    let task: Option<Task> = (world.rank() == 0).then(read_line).transpose()?;
    match worker::unless_lost(world.broadcast_object(0, task.as_ref()))? {
        Task::Nodes(survey) => nodes::survey(world, &survey)?.map_or(Ok(()), print),
        Task::Links(rounds) => links::survey(world, &rounds)?.map_or(Ok(()), print),
        Task::Solve(assignment) => worker::unless_lost(worker::take_part(world, *assignment)),
        Task::RemoveCheckpoints(name) => {
            Store::new(&name, world).remove().map_err(Error::other).and_then(print)
        }
    }
}

fn read_line<T: DeserializeOwned>() -> Result<T> {
    let mut line = String::new();
    io::stdin().read_line(&mut line).map_err(Error::other)?;
    serde_json::from_str(&line)
        .map_err(|error| Error::other(format_args!("no order from the solver: {error}")))
}

fn print(result: impl Serialize) -> Result<()> {
    let line = serde_json::to_string(&result).map_err(Error::other)?;
    writeln!(io::stdout(), "{line}").map_err(Error::other)
}
