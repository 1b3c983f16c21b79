//! A topology for people: as a tree, and for Graphviz. Both show only the figures that were stated.

use crate::text::{counted, dot_escaped};
use crate::units::format_bytes;
use crate::{Cluster, Node, Stated, Topology, hostlist};

impl Topology {
    /// The counts, then sites, clusters and runs of like nodes as a tree.
    pub fn to_tree(&self) -> String {
        let mut lines = vec![format!(
            "{}, {}, {}",
            counted(self.sites().len(), "site"),
            counted(self.clusters().len(), "cluster"),
            capacity(self.nodes())
        )];
        for (index, site) in self.sites().iter().enumerate() {
            let (branch, trunk) = fork(index + 1 == self.sites().len());
            lines.push(format!("{branch}{}", self.site_facts(index).join("  ")));
            for index in site.clusters() {
                let (branch, limb) = fork(index + 1 == site.clusters().end);
                lines.push(format!("{trunk}{branch}{}", self.cluster_facts(index).join("  ")));
                let runs = self.node_runs(&self.clusters()[index]);
                for (position, run) in runs.iter().enumerate() {
                    lines.push(format!("{trunk}{limb}{}{run}", fork(position + 1 == runs.len()).0));
                }
            }
        }
        let name = |site: usize| self.sites()[site].name();
        lines.extend(
            self.links().map(|((a, b), figures)| format!("link {} - {}  {figures}", name(a), name(b))),
        );
        lines.join("\n") + "\n"
    }

    /// A Graphviz graph: a box per cluster, a frame per site, and the links between sites.
    pub fn to_dot(&self) -> String {
        let mut lines = vec!["graph topology {".to_owned(), "  node [shape=box];".to_owned()];
        if self.sites().len() > 1 {
            lines.push("  wan [label=\"wide-area network\", shape=ellipse, style=dashed];".to_owned());
        }
        for (s, site) in self.sites().iter().enumerate() {
            lines.push(format!("  subgraph cluster_{s} {{"));
            let network = described("network", self.stated_site_network(s));
            lines.push(format!(
                "    s{s} [label={}, shape=ellipse];",
                label([site.name().to_owned()].into_iter().chain(network))
            ));
            for c in site.clusters() {
                let facts =
                    self.cluster_facts(c).into_iter().chain(abridged(self.node_runs(&self.clusters()[c])));
                lines.push(format!("    c{c} [label={}];", label(facts)));
                lines.push(format!("    s{s} -- c{c};"));
            }
            lines.push("  }".to_owned());
            if self.sites().len() > 1 {
                lines.push(format!("  wan -- s{s} [label={}];", label([self.stated_uplink(s).to_string()])));
            }
        }
        lines.extend(self.links().map(|((a, b), figures)| {
            format!("  s{a} -- s{b} [label={}, style=dotted];", label([figures.to_string()]))
        }));
        lines.join("\n") + "\n}\n"
    }

    fn site_facts(&self, index: usize) -> Vec<String> {
        let site = &self.sites()[index];
        let links = [
            described("uplink", self.stated_uplink(index)),
            described("network", self.stated_site_network(index)),
        ];
        [site.name().to_owned(), capacity(&self.nodes()[site.nodes()])]
            .into_iter()
            .chain(links.into_iter().flatten())
            .collect()
    }

    fn cluster_facts(&self, index: usize) -> Vec<String> {
        let cluster = &self.clusters()[index];
        let access = self.access(cluster.nodes().start);
        let facts = [
            Some(cluster.name().to_owned()),
            Some(capacity(&self.nodes()[cluster.nodes()])),
            described("network", self.stated_cluster_network(index)),
            access.launch.map(|method| format!("by {method}")),
            access.gateway.map(|gateway| format!("through {gateway}")),
        ];
        facts.into_iter().flatten().collect()
    }

    /// One line for each run of nodes with equal slots.
    fn node_runs(&self, cluster: &Cluster) -> Vec<String> {
        let line = |run: &[Node]| {
            let facts = [
                Some(
                    run[0]
                        .stated_slots()
                        .map_or("a slot per core".to_owned(), |slots| counted(slots, "slot")),
                ),
                cluster.memory().map(format_bytes),
                cluster.gflops().map(|gflops| format!("{} Gflop/s", (gflops * 1e3).round() / 1e3)),
                cluster.os().map(str::to_owned),
                cluster.arch().map(str::to_owned),
            ];
            let each = if run.len() > 1 { "each " } else { "" };
            let facts: Vec<_> = facts.into_iter().flatten().collect();
            format!("{}  {each}{}", hostlist::compress(run.iter().map(Node::name)), facts.join(", "))
        };
        self.nodes()[cluster.nodes()]
            .chunk_by(|a, b| a.stated_slots() == b.stated_slots())
            .map(line)
            .collect()
    }
}

/// What precedes an entry, and what precedes the entries below it.
fn fork(last: bool) -> (&'static str, &'static str) {
    if last { ("└── ", "    ") } else { ("├── ", "│   ") }
}

fn capacity(nodes: &[Node]) -> String {
    let at_least = if nodes.iter().any(|node| node.stated_slots().is_none()) { "at least " } else { "" };
    format!(
        "{}, {at_least}{}",
        counted(nodes.len(), "node"),
        counted(nodes.iter().map(Node::slots).sum(), "slot")
    )
}

fn described(what: &str, figures: Stated) -> Option<String> {
    (!figures.is_empty()).then(|| format!("{what} {figures}"))
}

/// Keeps a box small enough to read, and its label within what Graphviz accepts.
fn abridged(mut lines: Vec<String>) -> Vec<String> {
    const LINES: usize = 8;
    const BYTES: usize = 120;
    if lines.len() > LINES {
        lines.splice(LINES.., ["...".to_owned()]);
    }
    for line in lines.iter_mut().filter(|line| line.len() > BYTES) {
        line.replace_range(line.floor_char_boundary(BYTES).., "...");
    }
    lines
}

/// A quoted label in which names stay text.
fn label(lines: impl IntoIterator<Item = String>) -> String {
    format!("\"{}\"", lines.into_iter().map(|line| dot_escaped(&line)).collect::<Vec<_>>().join("\\n"))
}
