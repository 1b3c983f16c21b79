//! Writes a graph for Graphviz, with nodes labelled `rank-time` and edges `count-bytes-time`.
//!
//! The graph of a trace also gets a box for each site, and wider edges for more bytes.

use std::fmt::{self, Display};

use rustc_hash::FxHashMap;
use tierlink_topology::text::dot_escaped;

use super::{Edge, Graph};
use crate::text::printable;

/// The width in points of the edge with the most bytes. The one with the fewest has 1.
const WIDEST: u128 = 6;

impl Display for Graph {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let names: Vec<_> =
            self.nodes.iter().map(|node| node.name.replace('\\', r"\\").replace('"', "\\\"")).collect();
        writeln!(f, "digraph G {{")?;
        for (node, name) in self.nodes.iter().zip(&names) {
            write!(f, r#""{name}" [ label = "{}-{}""#, node.rank, node.microseconds)?;
            if let Some(original) = node.copy_of {
                write!(f, r#", style = dashed, copy_of = "{}""#, names[original])?;
            }
            writeln!(f, "];")?;
        }
        if self.sites.len() > 1 {
            let mut members: FxHashMap<u64, String> = FxHashMap::default();
            for (node, name) in self.nodes.iter().zip(&names) {
                members.entry(node.rank).or_default().extend([" \"", name, "\";"]);
            }
            for (number, (site, ranks)) in self.sites.iter().enumerate() {
                let label = dot_escaped(&printable(site));
                let members: String = ranks.iter().filter_map(|rank| members.remove(rank)).collect();
                writeln!(f, r#"subgraph cluster_{number} {{ graph [ label = "{label}" ];{members} }}"#)?;
            }
        }
        let weights = || self.edges.iter().map(|edge| u128::from(edge.bytes));
        let (least, most) = (weights().min().unwrap_or(0), weights().max().unwrap_or(0));
        let mut width = 1;
        for &Edge { from, to, messages, bytes, microseconds } in &self.edges {
            // As a default and not an attribute, so that an edge's line has nothing but its figures.
            let wanted = 1 + (WIDEST - 1) * (u128::from(bytes) - least) / (most - least).max(1);
            if !self.sites.is_empty() && std::mem::replace(&mut width, wanted) != wanted {
                writeln!(f, "edge [ penwidth = {width} ];")?;
            }
            writeln!(
                f,
                r#""{}" -> "{}" [ label="{messages}-{bytes}-{microseconds}" ];"#,
                names[from], names[to]
            )?;
        }
        writeln!(f, "}}")
    }
}
