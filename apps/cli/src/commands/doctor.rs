//! `tierlink doctor`.

use std::collections::BTreeMap;
use std::fmt::{self, Display};

use serde_json::json;
use tierlink_launch::doctor::{self, Diagnosis, LinkCheck, NodeCheck};
use tierlink_launch::survey;

use crate::failure::{Failure, Result};
use crate::hosts::Hosts;
use crate::output::Output;

/// Check that each node can be logged in to, runs tierlink, and reaches the others
#[derive(clap::Args)]
#[command(after_help = "The status is 1 if a job would fail, and 0 if it would run, however slowly.

Example:
  tierlink doctor --topology grid.toml")]
pub(crate) struct Args {
    #[command(flatten)]
    hosts: Hosts,
}

pub(crate) fn run(Args { hosts }: Args, output: Output) -> Result {
    let topology = hosts.topology()?.unwrap_or_else(survey::this_machine);
    let diagnosis = doctor::examine(&topology, &hosts.login(), &hosts.settings())?;
    let mut report = json!(diagnosis);
    report["problems"] = json!(diagnosis.problems());
    let printed = output.report(&report, Findings(&diagnosis));
    if diagnosis.problems() == 0 { printed } else { Err(Failure::silent(1)) }
}

struct Findings<'a>(&'a Diagnosis);

impl Display for Findings<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Diagnosis { nodes, links, job_problem, .. } = self.0;
        let width = nodes.iter().map(|check| check.node.len()).max().unwrap_or(0);
        for NodeCheck { node, login_seconds, system, cores, problem, .. } in nodes {
            match problem {
                Some(problem) => write!(f, "FAIL  {node:width$}  {}", problem.replace('\n', "\n      "))?,
                None => write!(f, "ok    {node:width$}  login {:.2} s", login_seconds.unwrap_or_default())?,
            }
            if let (Some(system), Some(cores), None) = (system, cores, problem) {
                write!(f, ", {system}, {cores} cores")?;
            }
            writeln!(f)?;
        }
        let mut good_links = BTreeMap::<&str, usize>::new();
        for LinkCheck { between: [a, b], link, advice, .. } in links {
            match advice {
                Some(advice) => writeln!(f, "slow  {a} and {b} use {link}: {advice}")?,
                None => *good_links.entry(link).or_default() += 1,
            }
        }
        good_links
            .iter()
            .try_for_each(|(link, pairs)| writeln!(f, "ok    {link}: {pairs} of the pairs tried"))?;
        job_problem.iter().try_for_each(|problem| writeln!(f, "FAIL  {problem}"))?;
        match self.0.problems() {
            0 => write!(f, "A job can run."),
            1 => write!(f, "1 problem to fix."),
            problems => write!(f, "{problems} problems to fix."),
        }
    }
}
