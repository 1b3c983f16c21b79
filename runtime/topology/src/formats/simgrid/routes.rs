//! A platform's links and routes as a graph, to find the figures between two of its points.

use std::cmp::Reverse;
use std::collections::{BinaryHeap, HashMap};
use std::time::Duration;

use super::values::{bandwidth, latency};
use super::xml::Element;
use crate::text::quoted;
use crate::{Error, Figures, Result, Stated};

const FREE: Figures = Figures { latency: Duration::ZERO, bandwidth: f64::INFINITY };
/// Edges followed in all searches together. Past it, figures stay unstated: reading takes bounded time.
const BUDGET: usize = 20_000_000;

pub(super) struct Routes {
    points: HashMap<String, usize>,
    edges: Vec<Vec<(usize, Figures)>>,
    budget: usize,
}

impl Routes {
    pub(super) fn new(platform: &Element) -> Result<Self> {
        let mut elements = vec![platform];
        let mut next = 0;
        while let Some(&element) = elements.get(next) {
            elements.extend(&element.children);
            next += 1;
        }
        let mut links = HashMap::new();
        for link in elements.iter().filter(|element| matches!(&*element.name, "link" | "backbone")) {
            let stated =
                Stated { latency: latency(link, "latency")?, bandwidth: bandwidth(link, "bandwidth")? };
            links.insert(link.require("id")?, stated.or(FREE));
        }
        let mut routes = Self { points: HashMap::new(), edges: Vec::new(), budget: BUDGET };
        for element in elements {
            match &*element.name {
                "route" | "zoneroute" | "asroute" => routes.add_route(element, &links)?,
                "cluster" => routes.add_router(element)?,
                _ => {}
            }
        }
        Ok(routes)
    }

    fn add_route(&mut self, route: &Element, links: &HashMap<&str, Figures>) -> Result<()> {
        let mut path = FREE;
        for hop in &route.children {
            let id = hop.require("id")?;
            // The halves of a split-duplex link are named by suffix.
            let link =
                links.get(id).or_else(|| links.get(id.strip_suffix("_UP").or(id.strip_suffix("_DOWN"))?));
            let unknown = || Error::invalid(format!("link {} is not defined", quoted(id))).at(hop.line);
            path = then(path, *link.ok_or_else(unknown)?);
        }
        let end = |gateway, point| route.get(gateway).map_or_else(|| route.require(point), Ok);
        self.connect(end("gw_src", "src")?, end("gw_dst", "dst")?, path);
        Ok(())
    }

    /// Routes end at a cluster's router, which stands for the cluster.
    fn add_router(&mut self, cluster: &Element) -> Result<()> {
        let id = cluster.require("id")?;
        let [prefix, suffix] = ["prefix", "suffix"].map(|key| cluster.get(key).unwrap_or_default());
        self.connect(id, cluster.get("router_id").unwrap_or(&format!("{prefix}{id}_router{suffix}")), FREE);
        Ok(())
    }

    fn connect(&mut self, a: &str, b: &str, figures: Figures) {
        let [a, b] = [a, b].map(|name| {
            let next = self.points.len();
            *self.points.entry(name.to_owned()).or_insert(next)
        });
        self.edges.resize_with(self.points.len(), Vec::new);
        self.edges[a].push((b, figures));
        self.edges[b].push((a, figures));
    }

    /// The path of least latency, by Dijkstra's algorithm; empty if there is none.
    pub(super) fn between(&mut self, from: &str, to: &str) -> Stated {
        let (Some(&from), Some(&to)) = (self.points.get(from), self.points.get(to)) else {
            return Stated::default();
        };
        let mut best = HashMap::from([(from, FREE)]);
        let mut frontier = BinaryHeap::from([Reverse((Duration::ZERO, from))]);
        while let Some(Reverse((distance, point))) = frontier.pop() {
            let path = best[&point];
            if distance > path.latency {
                continue;
            }
            if point == to {
                return if path.bandwidth.is_finite() { path.into() } else { Stated::default() };
            }
            let Some(left) = self.budget.checked_sub(self.edges[point].len()) else { break };
            self.budget = left;
            for &(next, hop) in &self.edges[point] {
                let longer = then(path, hop);
                if best.get(&next).is_none_or(|known| longer.latency < known.latency) {
                    best.insert(next, longer);
                    frontier.push(Reverse((longer.latency, next)));
                }
            }
        }
        Stated::default()
    }
}

fn then(path: Figures, hop: Figures) -> Figures {
    Figures {
        latency: path.latency.saturating_add(hop.latency),
        bandwidth: path.bandwidth.min(hop.bandwidth),
    }
}
