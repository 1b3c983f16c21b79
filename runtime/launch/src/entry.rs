//! The calls at the top of a `main` that let one executable be launcher, agent and rank.

use std::env;
use std::process::exit;

use tierlink_control::{Settings, is_one_of_several};
use tierlink_topology::Placement;

use crate::protocol::AGENT_WORD;
use crate::{Job, Login, Program, agent, doctor, login, probe};

/// Makes this executable its own agent, so that launching needs no `tierlink` command. Call it first in `main`.
///
/// It returns at once, unless a launcher started this process as an agent; then it never does.
pub fn run_agent_if_asked() {
    let word = env::args_os().nth(1).unwrap_or_default();
    if word == AGENT_WORD {
        exit(agent::main());
    }
    crate::snapshot::run_if_asked(&word);
    doctor::CONTACT.run_if_asked(&word);
    probe::PROBE.run_if_asked(&word);
    login::use_own_executable_as_agent();
}

/// Starts this program again as the ranks of a job, with the same arguments. Call it first in `main`.
///
/// In a rank, whoever started it, it returns. In the process that the user started it calls `describe`,
/// runs the job, and exits with the job's status.
///
/// ```standalone_crate
/// use tierlink_launch::{Login, Settings, start_own_ranks};
/// use tierlink_topology::{MapBy, Placement, Topology};
///
/// start_own_ranks(|| {
///     let placement = Placement::map(Topology::from_hosts("localhost:2")?, None, MapBy::Slot)?;
///     Ok((placement, Login::default(), Settings::default()))
/// });
/// // From here on this is a rank.
/// tierlink::run(|world| {
///     assert_eq!(world.size(), 2);
///     world.barrier()
/// })?;
/// # Ok::<(), tierlink::Error>(())
/// ```
pub fn start_own_ranks(describe: impl FnOnce() -> crate::Result<(Placement, Login, Settings)>) {
    run_agent_if_asked();
    if env::var_os("TIERLINK_SIZE").is_some() || is_one_of_several() {
        return;
    }
    let ended = describe().and_then(|(placement, login, settings)| {
        let program = Program::new("tierlink").args(env::args_os().skip(1));
        Job::new(placement, program).login(login).settings(settings).stdin_to(0).handle_signals().run()
    });
    let (status, message) = match ended {
        Ok(outcome) => (outcome.status, outcome.message),
        Err(error) => (error.status(), Some(error.to_string())),
    };
    if let Some(message) = message {
        eprintln!("error: {message}");
    }
    exit(status.into());
}
