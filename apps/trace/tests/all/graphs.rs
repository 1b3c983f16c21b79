use std::collections::BTreeMap;
use std::fmt::Write;
use std::process::Command;

use petgraph::algo::toposort;
use petgraph::graph::DiGraph;
use proptest::prelude::*;
use tierlink_trace::{Edge, Graph};

use crate::script::{assert_fails, file, reference};

pub fn read(text: &str) -> tierlink_trace::Result<Graph> {
    let (_dir, path) = file(text);
    Graph::read(path)
}

fn dimacs(vertices: usize, arcs: &[(usize, usize, u64)]) -> Graph {
    let mut text = format!("c test\np sp {vertices} {}\n", arcs.len());
    arcs.iter().for_each(|(from, to, weight)| writeln!(text, "a {} {} {weight}", from + 1, to + 1).unwrap());
    read(&text).unwrap()
}

fn is_acyclic(graph: &Graph) -> bool {
    let edges = graph.edges().iter().map(|edge| (edge.from as u32, edge.to as u32));
    toposort(&DiGraph::<(), ()>::from_edges(edges), None).is_ok()
}

/// The edges with each virtual node put back in its original's place.
fn folded(dag: &Graph) -> Vec<Edge> {
    let mut edges = dag.edges().to_vec();
    edges.iter_mut().for_each(|edge| edge.to = dag.nodes()[edge.to].copy_of.unwrap_or(edge.to));
    edges.sort_by_key(|edge| (edge.from, edge.to));
    edges
}

proptest! {
    #[test]
    fn the_dag_is_acyclic_and_keeps_all_weight(arcs in prop::collection::vec((0..12usize, 0..12usize, 0..1000u64), 0..60)) {
        let graph = dimacs(12, &arcs);
        let mut expected: BTreeMap<_, (u64, u64)> = BTreeMap::new();
        for &(from, to, weight) in &arcs {
            let sum = expected.entry((from, to)).or_default();
            *sum = (sum.0 + 1, sum.1 + weight);
        }
        let dag = graph.clone().into_dag();
        let kept: Vec<_> = folded(&dag).iter().map(|edge| ((edge.from, edge.to), (edge.messages, edge.bytes))).collect();
        prop_assert_eq!(kept, Vec::from_iter(expected));
        prop_assert!(is_acyclic(&dag));
        prop_assert_eq!(dag == graph, is_acyclic(&graph));
        prop_assert_eq!(read(&dag.to_string()).unwrap().into_dag(), dag);
    }
}

#[test]
fn a_cycle_of_a_million_edges_does_not_overflow_the_stack() {
    const LENGTH: usize = 1_000_000;
    let dag = dimacs(LENGTH, &Vec::from_iter((0..LENGTH).map(|vertex| (vertex, (vertex + 1) % LENGTH, 1))))
        .into_dag();
    assert_eq!((dag.nodes().len(), dag.edges().len()), (LENGTH + 1, LENGTH));
    assert_eq!(dag.edges()[LENGTH - 1].to, LENGTH);
}

const DOT: &str = r#"/* by hand */ strict Digraph "a job" {
    rankdir = LR; node [shape=box]
    "n0" [ label = "0-500"];  n2 [label="2-70", color=red] // no n1
    "n0" → "n0" [ label="1-2-3" ];
    n0 -> n2 -> "x \"y\" \\" -> n0 [ label="10-20-30" ]
    n0 -> n2 [ label="1-1-1" ];}"#;

#[test]
fn graphviz_text_is_read_and_its_back_edges_go_to_one_virtual_node() {
    let expected = r#"digraph G {
"n0" [ label = "0-500"];
"n2" [ label = "2-70"];
"x \"y\" \\" [ label = "2-0"];
"n3" [ label = "0-0", style = dashed, copy_of = "n0"];
"n0" -> "n2" [ label="11-21-31" ];
"n0" -> "n3" [ label="1-2-3" ];
"n2" -> "x \"y\" \\" [ label="10-20-30" ];
"x \"y\" \\" -> "n3" [ label="10-20-30" ];
}
"#;
    assert_eq!(read(DOT).unwrap().into_dag().to_string(), expected);
}

#[test]
#[ignore = "needs graphviz"]
fn graphviz_accepts_our_text_and_finds_no_cycle() {
    let graph = read(DOT).unwrap();
    for (graph, has_cycle) in [(graph.clone(), true), (graph.into_dag(), false)] {
        let (_dir, path) = file(graph.to_string());
        let run = |tool: &[&str]| Command::new("timeout").arg("60").args(tool).arg(&path).output().unwrap();
        let drawn = run(&["dot", "-Tsvg"]);
        assert!(drawn.status.success() && drawn.stderr.is_empty(), "{drawn:?}");
        assert_eq!(run(&["acyclic", "-n"]).status.code(), Some(has_cycle.into()));
    }
}

#[test]
#[ignore = "needs the samples in TIERLINK_REFERENCE"]
fn gtgraphs_sample_is_read_exactly() {
    let graph = Graph::read(reference("graphs/gtgraph_64.gr")).unwrap();
    assert_eq!((graph.nodes().len(), graph.edges().len(), is_acyclic(&graph)), (64, 288, false));
    let dag = graph.into_dag();
    let total = |weight: fn(&Edge) -> u64| dag.edges().iter().map(weight).sum::<u64>();
    assert_eq!((total(|edge| edge.messages), total(|edge| edge.bytes), is_acyclic(&dag)), (300, 15201, true));
}

#[test]
fn a_wrong_arc_count_is_only_a_warning() {
    assert!(read("p sp 2 5\na 1 2 0").unwrap().warnings()[0].ends_with("declares 5 arcs but holds 1"));
}

#[test]
fn bad_graphs_are_refused_with_their_line() {
    for (text, cause) in [
        ("p sp 2 1\na 1 3 5", ":2: vertex 3 is not among vertices 1 to 2"),
        ("p sp 2 1\n\na 1 2 -5", ":3: expected a weight"),
        ("a 1 2 5", ":1: an arc before the problem line"),
        ("p sp 99999999999 0", ":1: 99999999999 vertices are more than the limit"),
        ("p sp 1 2\na 1 1 18446744073709551615\na 1 1 1", "add up to more than 2^64"),
        ("digraph {\na -> b [label=\"1-2\"] }", ":2: expected a label of the form count-bytes-time"),
        ("digraph {\na -> b\n", ":2: the file ends before"),
        ("digraph {\n\"a -> b }", ":2: a quote is never closed"),
        ("digraph { subgraph { a } }", ":1: subgraphs are not supported"),
    ] {
        assert_fails(read(text), cause);
    }
}
