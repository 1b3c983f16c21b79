//! The formula for a dense solve on uniform machines, from the ScaLAPACK Users' Guide.
//!
//! It knows one speed and one link, so it is given the slowest of each.

use crate::survey::{Inventory, distinct};

/// The seconds for `size` equations with a rank on each entry of `ranks`.
pub(super) fn seconds(inventory: &Inventory, ranks: &[usize], size: usize) -> f64 {
    let nodes = distinct(ranks);
    let gflops = nodes.iter().map(|node| inventory.nodes[node].speed().product()).fold(f64::MAX, f64::min);
    // The ends of a cluster stand for all of its nodes.
    let cluster = |node: &usize| inventory.topology.nodes()[*node].cluster();
    let ends: Vec<usize> = nodes
        .chunk_by(|a, b| cluster(a) == cluster(b))
        .flat_map(|run| [run[0], run[run.len() - 1]])
        .collect();
    let links = ends.iter().flat_map(|&a| ends.iter().map(move |&b| inventory.topology.between_nodes(a, b)));
    let (per_value, per_message) = match ranks.len() {
        1 => (0.0, 0.0),
        _ => links.fold((0.0, 0.0), |(value, message), link| {
            (f64::max(value, 8.0 / link.bandwidth), f64::max(message, link.latency.as_secs_f64()))
        }),
    };
    formula(size as f64, ranks.len() as f64, [1e-9 / gflops, per_value, per_message])
}

fn formula(n: f64, p: f64, [per_operation, per_value, per_message]: [f64; 3]) -> f64 {
    let operations = 2.0 * n.powi(3) / (3.0 * p);
    let values = (3.0 + p.log2() / 4.0) * n * n / p.sqrt();
    let messages = n * (6.0 + p.log2());
    operations * per_operation + values * per_value + messages * per_message
}

#[cfg(test)]
mod tests {
    #[test]
    fn each_term_has_its_count() {
        let counts =
            [[1.0, 0.0, 0.0], [0.0, 1.0, 0.0], [0.0, 0.0, 1.0]].map(|unit| super::formula(30.0, 16.0, unit));
        assert_eq!(counts, [1125.0, 900.0, 300.0]);
    }
}
