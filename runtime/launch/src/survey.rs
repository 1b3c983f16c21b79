//! Asking nodes about themselves, without a job.

use std::sync::Arc;
use std::time::{Duration, Instant};

use tierlink_control::{Settings, restrict_by_environment};
use tierlink_topology::Topology;
use tokio::task::JoinSet;

use crate::login::Route;
use crate::protocol::{Answer, Request};
use crate::remote::{Connection, Connector, Needs};
use crate::{Deadline, Domain, Error, Login, Result, binding, os};

/// This machine as a topology, with a slot per core.
pub fn this_machine() -> Topology {
    Topology::single_node(os::host_name(), os::cores())
}

/// Gives each host whose slots are not stated one per core, by logging in to it. Remote hosts are not asked
/// under `settings.emulate`, and keep one slot.
///
/// # Errors
/// If such a host cannot be reached before the deadline.
pub fn count_slots(
    topology: &mut Topology,
    login: &Login,
    settings: &Settings,
    deadline: Deadline,
) -> Result<()> {
    let nodes = topology.nodes();
    let bare: Vec<usize> = (0..nodes.len()).filter(|&node| nodes[node].stated_slots().is_none()).collect();
    if bare.is_empty() {
        return Ok(());
    }
    let counting = gather(connector(topology, login, settings)?, &bare, |connector, node| async move {
        if connector.route(node) == Route::Local {
            return Ok(os::is_this_machine(connector.topology().nodes()[node].name()).then(os::cores));
        }
        connector.count_cores(node).await
    });
    let cores = finish_by(deadline, async { counting.await.into_iter().collect::<Result<Vec<_>>>() })?;
    topology.fill_slots(|node| cores[bare.binary_search(&node).ok()?]);
    Ok(())
}

/// How many domains of this kind each node has, by starting an agent there. Under `settings.emulate` each has those of
/// this machine.
///
/// # Errors
/// If a node cannot be reached before the deadline.
pub fn count_domains(
    topology: &Topology,
    domain: Domain,
    login: &Login,
    settings: &Settings,
    deadline: Deadline,
) -> Result<Vec<usize>> {
    let all: Vec<usize> = (0..topology.nodes().len()).collect();
    let connector = connector(topology, login, settings)?.with_needs(Needs { command: false, mpi: false });
    let counting = gather(connector, &all, |connector, node| async move {
        if connector.route(node) == Route::Local {
            return Ok((binding::count(domain), None));
        }
        let mut agent = connector.start_agent(node).await?;
        match agent.ask(&Request::Count(domain), 0).await? {
            Answer::Counted(count) => Ok((count, Some(agent))),
            _ => Err(Error::Survey("an agent answered out of turn".to_owned())),
        }
    });
    // The agents stay until all have started, since they pass the agent's file on to their neighbours.
    finish_by(deadline, async {
        let mut closing = JoinSet::new();
        let close = |(count, agent): (usize, Option<Connection>)| {
            if let Some(agent) = agent {
                closing.spawn(agent.close());
            }
            count
        };
        let counts = counting.await.into_iter().collect::<Result<Vec<_>>>();
        let counts = counts.map(|counts| counts.into_iter().map(close).collect());
        closing.join_all().await;
        counts
    })
}

fn finish_by<T>(deadline: Deadline, counting: impl Future<Output = Result<T>>) -> Result<T> {
    os::block_on(async {
        tokio::select! {
            counts = counting => counts,
            cause = deadline.passed() => Err(Error::Timeout(format!("{cause} while hosts were asked for their cores"))),
        }
    })?
}

/// Tries to start an agent on every node, all at once. The result for each is the time that this took, or
/// why it failed.
///
/// # Errors
/// If this machine is out of resources.
#[doc(hidden)]
pub fn try_agents(topology: &Topology, login: &Login, settings: &Settings) -> Result<Vec<Result<Duration>>> {
    let connector = connector(topology, login, settings)?;
    let all: Vec<usize> = (0..topology.nodes().len()).collect();
    // The agents stay until all have started, since they pass the agent's file on to their neighbours.
    let agents = |connector: Arc<Connector>, node| async move {
        let started = Instant::now();
        connector.start_agent(node).await.map(|agent| (agent, started.elapsed()))
    };
    os::block_on(async {
        let mut closing = JoinSet::new();
        let results = gather(connector, &all, agents).await.into_iter().map(|result| {
            let (agent, took) = result?;
            closing.spawn(agent.close());
            Ok(took)
        });
        let results = results.collect();
        closing.join_all().await;
        results
    })
}

/// A survey ships the agent as a job does, so the same variables restrict it.
fn connector(topology: &Topology, login: &Login, settings: &Settings) -> Result<Connector> {
    let mut settings = settings.clone();
    restrict_by_environment(&mut settings).map_err(|error| Error::Input(error.to_string()))?;
    Ok(Connector::new(topology.clone(), login.clone(), &settings))
}

/// Does `work` for all `nodes` at once, and returns the results in their order.
async fn gather<T: Send + 'static, F: Future<Output = T> + Send + 'static>(
    connector: Connector,
    nodes: &[usize],
    work: impl Fn(Arc<Connector>, usize) -> F,
) -> Vec<T> {
    let (connector, mut tasks) = (Arc::new(connector), JoinSet::new());
    for &node in nodes {
        let work = work(Arc::clone(&connector), node);
        tasks.spawn(async move { (node, work.await) });
    }
    let mut results = tasks.join_all().await;
    results.sort_by_key(|&(node, _)| node);
    results.into_iter().map(|(_, result)| result).collect()
}
