//! Slurm's `topology.conf`, which `scontrol show topology` also prints.
//!
//! A leaf switch is a cluster. Switches that are connected form a site, named after its first root.
//! A node on several leaves belongs to the first. In the file's other forms, a block or ring is a cluster, and all
//! form one site.

use std::collections::{HashMap, HashSet};

use super::{content_lines, words};
use crate::limits::MAX_NODES;
use crate::spec::Origin;
use crate::text::{quoted, suggestion};
use crate::validate::node_count;
use crate::{ClusterSpec, Error, NodeSpec, Result, SiteSpec, Spec, hostlist};

/// Those from `BlockSizes` on say nothing that a topology holds.
const KEYS: [&str; 12] = [
    "SwitchName",
    "BlockName",
    "RingName",
    "Nodes",
    "Switches",
    "Level",
    "BlockSizes",
    "AggregatedBlock",
    "LinkSpeed",
    "BlockIndex",
    "BlockSize",
    "RingSize",
];
/// The site of all blocks and rings.
const SITE: &str = "site";
/// Real files name a node on a few leaves, and `scontrol` again on each switch above.
const MAX_MENTIONS: usize = 8 * MAX_NODES;
/// As many names of 16 bytes.
const MAX_MENTIONED_BYTES: usize = 16 * MAX_MENTIONS;

pub(super) fn is_key(word: &str) -> bool {
    KEYS.iter().any(|key| key.eq_ignore_ascii_case(word))
}

struct Switch {
    name: String,
    line: usize,
    nodes: Vec<String>,
    children: Vec<String>,
    /// It is a block or a ring.
    is_block: bool,
}

pub(super) fn parse(text: &str) -> Result<Spec> {
    let switches = switches(text)?;
    let children = children(&switches)?;
    let roots = site_roots(&switches, &children)?;

    let (mut sites, mut site_of, mut seen) = (Vec::new(), HashMap::new(), HashSet::new());
    for (switch, root) in switches.iter().zip(roots) {
        let origin = Origin(Some(switch.line));
        let new = switch.nodes.iter().filter(|&name| seen.insert(name));
        let nodes: Vec<_> = new.map(|name| NodeSpec { origin, ..NodeSpec::new(name, None) }).collect();
        node_count(seen.len()).map_err(|error| error.at(switch.line))?;
        if !nodes.is_empty() {
            let site = *site_of.entry((!switch.is_block).then_some(root)).or_insert_with(|| {
                let root = &switches[root];
                sites.push(SiteSpec {
                    origin: Origin(Some(root.line)),
                    ..SiteSpec::new(if root.is_block { SITE } else { &root.name }, Vec::new())
                });
                sites.len() - 1
            });
            sites[site].clusters.push(ClusterSpec { origin, ..ClusterSpec::new(&switch.name, nodes) });
        }
    }
    Ok(Spec::new(sites))
}

fn switches(text: &str) -> Result<Vec<Switch>> {
    let (mut switches, mut mentions, mut bytes) = (Vec::new(), 0, 0);
    let mut lines = content_lines(text);
    while let Some((line, first)) = lines.next() {
        let mut statement = first.to_owned();
        while statement.ends_with('\\') {
            statement.pop();
            let next = lines.next().map_or("", |(_, next)| next);
            // The lines come trimmed: a new key needs its blank back, the rest of a list does not.
            if next.split_once('=').is_some_and(|(key, _)| is_key(key.trim())) {
                statement.push(' ');
            }
            statement.push_str(next);
            super::check_line(&statement, line)?;
        }
        let Some(switch) = switch(&statement, line).map_err(|error| error.at(line))? else { continue };
        mentions += switch.nodes.len() + switch.children.len();
        bytes += switch.nodes.iter().chain(&switch.children).map(String::len).sum::<usize>();
        if mentions > MAX_MENTIONS || bytes > MAX_MENTIONED_BYTES || switches.len() == MAX_NODES {
            let cause = format!(
                "the lists expand past the limit of {MAX_MENTIONS} names, {} MiB or {MAX_NODES} switches",
                MAX_MENTIONED_BYTES >> 20
            );
            return Err(Error::limit(cause).at(line));
        }
        switches.push(switch);
    }
    Ok(switches)
}

/// `None` for a line about groups of blocks.
fn switch(statement: &str, line: usize) -> Result<Option<Switch>> {
    if statement.matches('"').count() % 2 == 1 {
        return Err(Error::invalid("a quote is never closed"));
    }
    let mut values: [Option<String>; KEYS.len()] = Default::default();
    let mut words = words(statement).into_iter();
    while let Some(mut word) = words.next() {
        let mut open = word.matches('"').count() % 2 == 1;
        while open && let Some(more) = words.next() {
            open = more.matches('"').count() % 2 == 0;
            word.extend([" ", &more]);
        }
        let (key, value) = (word.split_once('='))
            .ok_or_else(|| Error::invalid(format!("expected Key=value, but found {}", quoted(&word))))?;
        let position = (KEYS.iter().position(|known| known.eq_ignore_ascii_case(key)))
            .ok_or_else(|| Error::invalid(format!("unknown key {}{}", quoted(key), suggestion(key, KEYS))))?;
        if values[position].replace(value.replace('"', "")).is_some() {
            return Err(Error::invalid(format!("{} is given twice", quoted(key))));
        }
    }
    let [switch, block, ring, nodes, children, level, block_sizes, aggregate, ..] = values;
    let is_block = switch.is_none();
    let name = match (switch, block, ring) {
        (Some(name), None, None) | (None, Some(name), None) | (None, None, Some(name)) => name,
        (None, None, None) if aggregate.is_some() || (block_sizes.is_some() && nodes.is_none()) => {
            return Ok(None);
        }
        _ => return Err(Error::invalid("a line needs one of `SwitchName`, `BlockName` and `RingName`")),
    };
    let (nodes, children) = match (nodes, children) {
        (Some(nodes), None) => (hostlist::expand(&nodes)?, Vec::new()),
        // Slurm allows a block that has no nodes yet.
        (None, None) if is_block => (Vec::new(), Vec::new()),
        // Only scontrol, which also prints `Level`, lists the nodes below an upper switch.
        (nodes, Some(children)) if nodes.is_none() || level.is_some() => {
            (Vec::new(), hostlist::expand(&children)?)
        }
        _ => {
            return Err(Error::invalid(format!(
                "switch {} needs either `Nodes` or `Switches`",
                quoted(&name)
            )));
        }
    };
    Ok(Some(Switch { name, line, nodes, children, is_block }))
}

/// Each switch's children, as indices.
fn children(switches: &[Switch]) -> Result<Vec<Vec<usize>>> {
    let mut named = HashMap::new();
    for (index, switch) in switches.iter().enumerate() {
        if let Some(first) = named.insert(&switch.name, index) {
            let (name, first) = (quoted(&switch.name), switches[first].line);
            return Err(
                Error::invalid(format!("switch {name} is already defined on line {first}")).at(switch.line)
            );
        }
    }
    let find = |child: &String, line| {
        named.get(child).copied().ok_or_else(|| {
            let hint = suggestion(child, switches.iter().map(|switch| switch.name.as_str()));
            Error::invalid(format!("switch {} is not defined{hint}", quoted(child))).at(line)
        })
    };
    switches
        .iter()
        .map(|switch| switch.children.iter().map(|child| find(child, switch.line)).collect())
        .collect()
}

/// For each switch, the first root that it is connected to. A fat tree has many roots but is one site.
fn site_roots(switches: &[Switch], children: &[Vec<usize>]) -> Result<Vec<usize>> {
    let mut parents = vec![Vec::new(); switches.len()];
    for (parent, children) in children.iter().enumerate() {
        children.iter().for_each(|&child| parents[child].push(parent));
    }
    let roots: Vec<usize> = (0..switches.len()).filter(|&switch| parents[switch].is_empty()).collect();

    // Peeling from the roots leaves exactly what hangs on a loop.
    let mut waiting: Vec<usize> = parents.iter().map(Vec::len).collect();
    let mut peeled = roots.clone();
    while let Some(switch) = peeled.pop() {
        for &child in &children[switch] {
            waiting[child] -= 1;
            peeled.extend((waiting[child] == 0).then_some(child));
        }
    }
    if let Some(stuck) = waiting.iter().rposition(|&parents| parents > 0).map(|index| &switches[index]) {
        let cause = format!("the switches above {} form a loop", quoted(&stuck.name));
        return Err(Error::invalid(cause).at(stuck.line));
    }

    let mut root_of = vec![None; switches.len()];
    for root in roots {
        let mut reached = vec![root];
        while let Some(switch) = reached.pop() {
            if root_of[switch].is_none() {
                root_of[switch] = Some(root);
                reached.extend(children[switch].iter().chain(&parents[switch]));
            }
        }
    }
    Ok(root_of.into_iter().flatten().collect())
}
