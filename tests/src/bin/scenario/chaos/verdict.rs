//! What a job may and may not do under a plan.

use std::collections::BTreeSet;

use tierlink_tests::Finished;

use super::plan::{Plan, RANKS, host_of, site_of};

/// Harm may come too late to matter, so a victim is free to finish. Nobody else may be lost.
pub fn judge(plan: &Plan, ended: &Finished) {
    let Finished { status, stdout, stderr, .. } = ended;
    let ensure =
        |holds: bool, what: &str| assert!(holds, "{what}\nplan: {plan}\nstatus {status}\n{stdout}{stderr}");
    let victims = plan.victims();
    let errors: Vec<&str> = stderr.lines().filter(|line| line.starts_with("error:")).collect();
    ensure(!stderr.contains("WRONG RESULT") && !stderr.contains("panicked"), "a result was wrong");
    ensure(!stderr.contains("deadlock"), "a correct program was taken for deadlocked");

    // Each `done` line as its rank, and then its rounds and members.
    let done = stdout.lines().filter_map(|line| line.strip_prefix("done ")?.split_once(' '));
    let (finishers, results): (BTreeSet<&str>, BTreeSet<&str>) = done.unzip();
    ensure(results.len() <= 1, "ranks ended with different communicators");

    if *status == 0 {
        let members =
            results.iter().filter_map(|result| result.split_once(' ')).flat_map(|(_, list)| list.split(','));
        let members: BTreeSet<&str> = members.collect();
        let spared =
            (0..RANKS).filter(|rank| !plan.survive || !victims.contains(rank)).map(|rank| rank.to_string());
        ensure(
            spared.into_iter().all(|rank| finishers.contains(&*rank) && members.contains(&*rank)),
            "a healthy rank was lost",
        );
        ensure(errors.is_empty(), "a job that succeeded printed an error");
    } else {
        ensure(!plan.survive && !victims.is_empty(), "the job should have succeeded");
        let names = |&rank: &usize| {
            let (host, site) = (host_of(rank), site_of(host_of(rank)));
            [
                format!("error: rank {rank} ("),
                format!("error: node {site}/c/{host} ("),
                format!("error: node {host} was lost before all its output"),
                format!("error: site {site} ("),
            ]
        };
        let is_victims_node = |node: &str| victims.iter().any(|&rank| node.ends_with(host_of(rank)));
        let blames_a_victim = |error: &str| match error.strip_prefix("error: each of the nodes ") {
            Some(nodes) => {
                nodes.split_once(" (").is_some_and(|(nodes, _)| nodes.split(", ").all(is_victims_node))
            }
            None => victims.iter().flat_map(names).any(|name| error.starts_with(&name)),
        };
        ensure(
            matches!(errors[..], [error] if blames_a_victim(error)),
            "there should be one message, naming the cause",
        );
    }
}
