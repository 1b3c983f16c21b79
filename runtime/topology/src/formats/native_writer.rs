//! Writing tierlink's own TOML file, laid out as a person would.

use toml::Value;

use super::native::VERSION;
use crate::units::{format_bandwidth, format_bytes, format_duration};
use crate::{Access, ClusterSpec, NodeSpec, Stated, Topology, hostlist};

impl Topology {
    /// The topology file that reads back as this topology.
    pub fn to_toml(&self) -> String {
        let spec = self.to_spec();
        let mut file = Writer(format!("version = {VERSION}\n"));
        for site in &spec.sites {
            file.table("site");
            file.value("name", Some(&*site.name));
            file.figures("uplink", site.uplink);
            file.figures("network", site.network);
            file.access(&site.access);
            site.clusters.iter().for_each(|cluster| file.cluster(cluster));
        }
        for link in &spec.links {
            file.table("link");
            file.value("between", Some(link.between.to_vec()));
            file.value("latency", link.figures.latency.map(format_duration));
            file.value("bandwidth", link.figures.bandwidth.map(format_bandwidth));
        }
        file.0
    }
}

struct Writer(String);

impl Writer {
    fn table(&mut self, name: &str) {
        self.0 += &format!("\n[[{name}]]\n");
    }

    fn line(&mut self, line: Option<String>) {
        self.0.extend(line.map(|line| line + "\n"));
    }

    fn value(&mut self, key: &str, value: Option<impl Into<Value>>) {
        self.line(pair(key, value));
    }

    fn figures(&mut self, key: &str, stated: Stated) {
        let pairs = [
            pair("latency", stated.latency.map(format_duration)),
            pair("bandwidth", stated.bandwidth.map(format_bandwidth)),
        ];
        self.line((!stated.is_empty()).then(|| format!("{key} = {}", inline(pairs))));
    }

    fn access(&mut self, access: &Access) {
        self.value("launch", access.launch.map(|method| method.to_string()));
        self.value("gateway", access.gateway.as_deref());
        self.value("gateway_port", access.gateway_port.map(u32::from));
        self.value("user", access.user.as_deref());
        self.value("agent", access.agent.as_ref().map(|path| path.display().to_string()));
        self.value("interface", access.interface.as_deref());
        self.value("slurm_args", access.slurm_args.clone());
    }

    fn cluster(&mut self, cluster: &ClusterSpec) {
        self.table("site.cluster");
        self.value("name", Some(&*cluster.name));
        self.nodes(&cluster.nodes);
        self.value("memory", cluster.memory.map(format_bytes));
        self.value("gflops", cluster.gflops);
        self.value("os", cluster.os.as_deref());
        self.value("arch", cluster.arch.as_deref());
        self.value("libraries", cluster.libraries.clone());
        self.figures("network", cluster.network);
        self.access(&cluster.access);
    }

    fn nodes(&mut self, nodes: &[NodeSpec]) {
        let count = |count: Option<usize>| count.map(|count| i64::try_from(count).unwrap_or(i64::MAX));
        let keys = |run: &[NodeSpec]| {
            [
                pair("nodes", Some(hostlist::compress(run.iter().map(|node| &node.name)))),
                pair("slots", count(run[0].slots)),
                pair("max_slots", count(run[0].max_slots)),
                pair("user", run[0].user.as_deref()),
            ]
        };
        let runs: Vec<_> = nodes
            .chunk_by(|a, b| (a.slots, a.max_slots, &a.user) == (b.slots, b.max_slots, &b.user))
            .collect();
        match runs.as_slice() {
            [alike] if alike[0].user.is_none() => keys(alike).into_iter().for_each(|line| self.line(line)),
            _ => {
                let tables: String = runs.iter().map(|run| format!("    {},\n", inline(keys(run)))).collect();
                self.line(Some(format!("nodes = [\n{tables}]")));
            }
        }
    }
}

fn pair(key: &str, value: Option<impl Into<Value>>) -> Option<String> {
    value.map(|value| format!("{key} = {}", value.into()))
}

fn inline(pairs: impl IntoIterator<Item = Option<String>>) -> String {
    format!("{{ {} }}", pairs.into_iter().flatten().collect::<Vec<_>>().join(", "))
}
