//! How fast a topology's slots compute.

use tierlink_topology::Topology;

/// The Gflop/s of one slot of `node`, if the topology says.
pub(crate) fn slot_gflops(topology: &Topology, node: usize) -> Option<f64> {
    Some(topology.cluster_of(node).gflops()? / topology.nodes()[node].slots().max(1) as f64)
}

/// The speed of a slot of each node. Nodes whose speed is not stated are average.
pub(crate) struct Speeds {
    by_node: Vec<f64>,
    mean: Option<f64>,
}

impl Speeds {
    pub(crate) fn new(topology: &Topology) -> Self {
        let stated: Vec<_> = (0..topology.nodes().len()).map(|node| slot_gflops(topology, node)).collect();
        let (sum, count) =
            stated.iter().flatten().fold((0.0, 0.0), |(sum, count), speed| (sum + speed, count + 1.0));
        let mean = (sum > 0.0).then(|| sum / count);
        let relative = |speed: &Option<f64>| speed.zip(mean).map_or(1.0, |(speed, mean)| speed / mean);
        Self { by_node: stated.iter().map(relative).collect(), mean }
    }

    /// 1 for the average node.
    pub(crate) fn of(&self, node: usize) -> f64 {
        self.by_node[node]
    }

    /// The speed, on the same scale, of a slot in another topology.
    pub(crate) fn of_foreign(&self, gflops: Option<f64>) -> f64 {
        gflops.zip(self.mean).map_or(1.0, |(gflops, mean)| gflops / mean)
    }
}
