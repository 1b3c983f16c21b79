//! Writes a graph for Graphviz, with nodes labelled `rank-time` and edges `count-bytes-time`.

use std::fmt::{self, Display};

use super::{Edge, Graph};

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
        for &Edge { from, to, messages, bytes, microseconds } in &self.edges {
            writeln!(
                f,
                r#""{}" -> "{}" [ label="{messages}-{bytes}-{microseconds}" ];"#,
                names[from], names[to]
            )?;
        }
        writeln!(f, "}}")
    }
}
