//! `tierlink run --dry-run`.

use serde::Serializer;
use serde_json::json;
use tierlink_topology::Placement;

use super::parts::Part;
use crate::failure::Result;
use crate::hosts::Hosts;
use crate::job_report::exact;
use crate::output::Output;

pub(super) fn show(
    placement: &Placement,
    parts: &[Part],
    part_of: &[usize],
    hosts: &Hosts,
    output: Output,
) -> Result {
    let (login, emulate) = (hosts.login(), hosts.settings().emulate);
    let topology = placement.topology();
    let command = |rank: usize| parts[part_of[rank]].command.iter().map(|word| word.to_string_lossy());
    let nodes = (0..topology.nodes().len()).filter_map(|node| {
        let ranks = placement.ranks_on(node);
        Some((
            placement.location(*ranks.first()?),
            login.command_for(topology, node).filter(|_| !emulate),
            ranks,
        ))
    });
    // Written rank by rank, since a job may have millions.
    output.stream(|out| {
        if !output.is_json() {
            for (place, way, ranks) in nodes {
                writeln!(out, "{place} ({})", way.as_deref().unwrap_or("this machine"))?;
                for &rank in ranks {
                    writeln!(out, "  rank {rank}: {}", command(rank).collect::<Vec<_>>().join(" "))?;
                }
            }
            return Ok(());
        }
        let describe = |rank| {
            let (place, command) = (placement.location(rank), parts[part_of[rank]].command.iter().map(exact));
            let command: Vec<_> = command.collect();
            json!({ "rank": rank, "site": place.site(), "cluster": place.cluster(), "node": place.node(), "command": command })
        };
        let nodes = nodes.map(|(place, way, ranks)| json!({ "node": place.node(), "login": way, "ranks": ranks }));
        write!(out, r#"{{"nodes":"#)?;
        serde_json::Serializer::new(&mut *out).collect_seq(nodes)?;
        write!(out, r#","ranks":"#)?;
        serde_json::Serializer::new(&mut *out).collect_seq((0..placement.size()).map(describe))?;
        writeln!(out, "}}")
    })
}
