use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Write;
use std::process::Command;

use petgraph::algo::toposort;
use petgraph::graph::DiGraph;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use tierlink_trace::{Edge, Graph};

use crate::script::{assert_fails, file};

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
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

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

const DOT: &str = r#"/* by hand */ Digraph "a job" {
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
fn a_graph_in_gtgraphs_form_keeps_its_repeated_arcs_and_its_weights() {
    // Each vertex has five arcs, of which the first and the last are parallel. Those of the first kind form a ring.
    let arc = |(from, hop): (u64, u64)| (from + 1, (from + hop) % 50 + 1, from * hop % 90);
    let arcs: Vec<_> = (0..50).flat_map(|from| [1, 7, 20, 33, 51].map(|hop| arc((from, hop)))).collect();
    let mut text = String::from("c FILE\t\t: ring.gr\nc No. of vertices\t: 50\np sp 50 250\n");
    arcs.iter().for_each(|(from, to, weight)| writeln!(text, "a {from} {to} {weight}").unwrap());

    let graph = read(&text).unwrap();
    assert_eq!((graph.nodes().len(), graph.edges().len(), is_acyclic(&graph)), (50, 200, false));
    let dag = graph.into_dag();
    let total = |weight: fn(&Edge) -> u64| dag.edges().iter().map(weight).sum::<u64>();
    let bytes = arcs.iter().map(|&(_, _, weight)| weight).sum();
    assert_eq!((total(|edge| edge.messages), total(|edge| edge.bytes), is_acyclic(&dag)), (250, bytes, true));
}

#[test]
fn a_file_with_fewer_arcs_than_it_declares_is_incomplete() {
    let short = read("p sp 2 5\na 1 2 0").unwrap();
    assert!(!short.is_complete() && short.warnings()[0].ends_with("declares 5 arcs but holds 1"));
    assert!(read("p sp 2 0\na 1 2 0").unwrap().is_complete());
}

/// Each node that takes time as `name=time`, and each edge as `from>to=bytes`.
#[track_caller]
fn weights(text: &str) -> String {
    let graph = read(text).unwrap();
    let name = |node: usize| &graph.nodes()[node].name;
    let nodes = graph.nodes().iter().filter(|node| node.microseconds > 0);
    let nodes = nodes.map(|node| format!("{}={}", node.name, node.microseconds));
    let edges =
        graph.edges().iter().map(|edge| format!("{}>{}={}", name(edge.from), name(edge.to), edge.bytes));
    nodes.chain(edges).collect::<Vec<_>>().join(" ")
}

const WEIGHTED: [(&str, &str); 13] = [
    ("digraph { Zoe\u{308} -> ℃ [weight=1] }", "Zoe\u{308}>℃=1"),
    ("digraph { a -> b [weight=5000]; b -> c [Weight=\"7e3\"] }", "a>b=5000 b>c=7000"),
    ("digraph { a [weight=9, label=\"Task 1\"]; a -> b [weight=5.0][label=5, kind=data] }", "a=9 a>b=5"),
    ("digraph { a -> b; edge [label=\"2-8-0\"]; b -> c; c -> d [label=\"1-3-0\"] }", "a>b=0 b>c=8 c>d=3"),
    ("digraph { a; node [weight=4]; a; b; c [weight=\"\"] }", "b=4"),
    ("digraph { edge [weight=1]; { edge [weight=2]; a -> b; { b -> c } } c -> d }", "a>b=2 b>c=2 c>d=1"),
    ("digraph { subgraph s { node [weight=3] } a; subgraph s { b } subgraph t { c } }", "b=3"),
    ("digraph { subgraph s { a } edge [weight=6]; subgraph s { b } -> { c d } }", "a>c=6 a>d=6 b>c=6 b>d=6"),
    ("digraph { a, b [weight=2]; a, b -> c [weight=3] }", "a=2 b=2 a>c=3 b>c=3"),
    ("strict digraph { a -> b [weight=1]; a -> b [weight=2]; edge [weight=9]; a -> b }", "a>b=2"),
    ("digraph { a -> b [key=k, weight=1]; a -> b [key=k, weight=2]; a -> b [weight=10] }", "a>b=12"),
    ("digraph { a:out:s -> \"b\":in [weight=1]; <a> -> \"b\" + \"c\" [weight=2] }", "a>b=1 a>bc=2"),
    ("digraph { node [label=\"\\N\"]; a -> b [label=<<font point-size=\"9\">1-64-0</font>>] }", "a>b=64"),
];

#[test]
fn weights_defaults_and_subgraphs_follow_the_dot_language() {
    for (text, expected) in WEIGHTED {
        assert_eq!(weights(text), expected, "{text}");
    }
}

#[test]
#[ignore = "needs graphviz"]
fn graphviz_reads_those_graphs_alike() {
    let sorted = |text: &str| BTreeSet::from_iter(weights(text).split(' ').map(str::to_owned));
    for (text, _) in WEIGHTED {
        let (_dir, path) = file(text);
        let rewritten = Command::new("timeout").args(["60", "dot", "-Tcanon"]).arg(&path).output().unwrap();
        assert_eq!(sorted(&String::from_utf8(rewritten.stdout).unwrap()), sorted(text), "{text}");
    }
}

#[test]
fn utf16_is_read_and_other_encodings_are_refused() {
    let read_bytes = |bytes: &[u8]| {
        let (_dir, path) = file(bytes);
        Graph::read(path)
    };
    for text in [DOT, "p sp 2 1\r\na 1 2 7\r\n"] {
        let bytes = Vec::from_iter(format!("\u{feff}{text}").encode_utf16().flat_map(u16::to_le_bytes));
        assert_eq!(read_bytes(&bytes).unwrap(), read(text).unwrap());
    }
    assert_fails(read_bytes(b"p sp 1 0\nc caf\xe9"), ":2: this is not UTF-8 text");
    assert_fails(read_bytes(b"digraph {\n\"\xe9\" -> \"\xe8\" }"), ":2: this is not UTF-8 text");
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
        (
            "digraph {\na -> b [wieght=5] }",
            ":2: the attribute `wieght` holds a figure that would not be used; did you",
        ),
        ("digraph {\na [size=\"8e9\"] }", ":2: the attribute `size` holds a figure"),
        ("digraph {\nedge [weight=0.5]\na -> b }", ":2: expected a weight that is whole"),
        (
            "digraph {\na -> b [label=\"1-2-3\", weight=9] }",
            ":2: the label `1-2-3` and the weight 9 disagree",
        ),
        ("digraph {\na -> b [dir=both] }", ":2: dir=both draws an arrow against its edge"),
        ("digraph {\na [copy_of=b] }", ":2: `copy_of` is `b`, which is no node"),
        ("digraph {\na -- b }", ":2: '--' has no direction"),
        ("digraph { a }\n/* digraph { b }", ":2: a comment is never closed"),
        ("graph { a -- b }", ":1: this graph is undirected"),
        (&format!("digraph {}", "{".repeat(100_000)), ":1: subgraphs nest deeper than the limit"),
        (
            "p edge 3 2\ne 1 2",
            ":1: only the form `p sp`, of directed arcs with weights, is read; this is `p edge`",
        ),
    ] {
        assert_fails(read(text), cause);
    }
}
