//! Tests through the public API, in one binary since linking is slow.

mod foreign;
mod hostfile;
mod hostlist;
mod native;
mod placement;
mod robustness;
mod simgrid;

use tierlink_topology::Topology;

/// Each node as `site/cluster/node:slots`, with `?` for a bare host.
#[track_caller]
fn outline(text: &str) -> String {
    outline_of(&Topology::parse(text).unwrap())
}

fn outline_of(topology: &Topology) -> String {
    let nodes = topology.nodes().iter().map(|node| {
        let (site, cluster) = (&topology.sites()[node.site()], &topology.clusters()[node.cluster()]);
        let slots = node.stated_slots().map_or("?".to_owned(), |slots| slots.to_string());
        format!("{}/{}/{}:{slots}", site.name(), cluster.name(), node.name())
    });
    nodes.collect::<Vec<_>>().join(" ").replace("site/cluster/", "")
}

#[track_caller]
fn refused(text: &str, line: usize, cause: &str) {
    let error = Topology::parse(text).expect_err(text);
    assert!(error.line() == Some(line) && error.cause().contains(cause), "{text:?} gave: {error}");
}
