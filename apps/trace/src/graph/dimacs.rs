//! Reads the graphs of the DIMACS shortest-paths challenge. An arc is one message, and its weight is its bytes.

use std::path::Path;

use super::{Edge, Graph, MAX_NODES, Node};
use crate::error::{Error, Result};
use crate::lines::{field, for_each_line};
use crate::text::excerpt;

pub(super) fn read(path: &Path) -> Result<Graph> {
    let mut declared: Option<(usize, usize)> = None;
    let mut edges = Vec::new();
    for_each_line(path, |line| {
        let mut words = line.split_whitespace();
        match (words.next(), declared) {
            (Some("p" | "P"), None) => {
                if let Some(kind) = words.next().filter(|kind| !kind.eq_ignore_ascii_case("sp")) {
                    let form = excerpt(&format!("p {kind}"));
                    return Err(format!(
                        "only the form `p sp`, of directed arcs with weights, is read; this is {form}"
                    ));
                }
                let vertices = field(words.next(), "the number of vertices")?;
                if vertices > MAX_NODES {
                    return Err(format!("{vertices} vertices are more than the limit of {MAX_NODES}"));
                }
                declared = Some((vertices, field(words.next(), "the number of arcs")?));
            }
            (Some("p" | "P"), Some(_)) => return Err("a second problem line".to_owned()),
            (Some("a" | "A"), None) => {
                return Err("an arc before the problem line `p sp VERTICES ARCS`".to_owned());
            }
            (Some("a" | "A"), Some((vertices, _))) => {
                let (from, to) = (vertex(words.next(), vertices)?, vertex(words.next(), vertices)?);
                let bytes = field(words.next(), "a weight that is whole and not negative")?;
                edges.push(Edge { from, to, messages: 1, bytes, microseconds: 0 });
            }
            _ if line.starts_with(['c', 'C']) => return Ok(()),
            _ => return Err(format!("expected a line that starts with c, p or a, found {}", excerpt(line))),
        }
        words
            .next()
            .map_or(Ok(()), |word| Err(format!("expected the end of the line, found {}", excerpt(word))))
    })?;

    let (vertices, arcs) = declared.ok_or_else(|| Error::input(path, "there is no problem line"))?;
    let wrong_count = format!("{} declares {arcs} arcs but holds {}", path.display(), edges.len());
    Ok(Graph {
        sites: Vec::new(),
        nodes: (1..=vertices).map(|vertex| Node::numbered(vertex, 0)).collect(),
        warnings: Vec::from_iter((arcs != edges.len()).then_some(wrong_count)),
        is_complete: edges.len() >= arcs,
        edges,
    })
}

fn vertex(word: Option<&str>, vertices: usize) -> Result<usize, String> {
    match field(word, "a vertex number")? {
        vertex if (1..=vertices).contains(&vertex) => Ok(vertex - 1),
        vertex => Err(format!("vertex {vertex} is not among vertices 1 to {vertices}")),
    }
}
