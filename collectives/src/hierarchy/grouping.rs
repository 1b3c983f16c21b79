//! Ranks sorted so that every site, cluster and node is a range of *positions*.
//!
//! Algorithms work on positions, so they are the same however the ranks were dealt out to the nodes.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use rustc_hash::FxHashMap;

use super::links::{Link, Medium, Network, Place};

/// The share of an uplink's bandwidth that is used when every rank has a flow of its own on it. Many competing
/// flows achieve less together than a single one between leaders.
const SHARED_UPLINK_EFFICIENCY: f64 = 0.8;

/// One level of the hierarchy: groups, of which those with the same parent form a team.
#[derive(Clone, Debug)]
pub(crate) struct Tier {
    /// Each group's first position, then the number of ranks.
    pub bounds: Vec<usize>,
    /// The most groups in a team.
    pub width: usize,
    /// The numbers of groups that its teams have, each once.
    pub widths: BTreeSet<usize>,
    /// The most ranks in a group.
    pub largest: usize,
    /// The fewest ranks in a group.
    pub smallest: usize,
    /// The worst link between two groups of a team.
    pub link: Link,
    /// The bandwidth of each group's own link.
    pub bandwidths: Vec<f64>,
    pub medium: Medium,
    /// The radix of its tree for small messages.
    pub radix: usize,
    /// The fewest cores that a team has to share, if any has fewer than members.
    pub shared_cores: Option<usize>,
}

impl Tier {
    fn new(bounds: Vec<usize>, parents: &[usize], medium: Medium, link_of: impl Fn(usize) -> Link) -> Self {
        let mut tier = Self {
            width: 1,
            widths: BTreeSet::new(),
            largest: ranges(&bounds).map(|group| group.len()).max().unwrap_or(1),
            smallest: ranges(&bounds).map(|group| group.len()).min().unwrap_or(1),
            link: Link { latency: 0.0, bandwidth: f64::INFINITY },
            bandwidths: ranges(&bounds).map(|group| link_of(group.start).bandwidth).collect(),
            medium,
            radix: medium.radix(),
            shared_cores: None,
            bounds,
        };
        for parent in ranges(parents) {
            let team = tier.group_of(parent.start)..tier.group_of(parent.end);
            tier.width = tier.width.max(team.len());
            tier.widths.insert(team.len());
            if team.len() > 1 {
                tier.link = team.map(|group| link_of(tier.bounds[group])).fold(tier.link, Link::worst);
            }
        }
        tier
    }

    /// What each of this many flows out of one group gets of its link.
    fn link_shared_by(&self, flows: f64) -> Link {
        let compete = self.medium == Medium::WideArea && self.largest > 1;
        let efficiency = if compete { SHARED_UPLINK_EFFICIENCY } else { 1.0 };
        Link { bandwidth: self.link.bandwidth / flows.max(1.0) * efficiency, ..self.link }
    }

    /// The group at a position. One past the last position is in one past the last group.
    pub fn group_of(&self, position: usize) -> usize {
        self.bounds.partition_point(|&start| start <= position) - 1
    }
}

fn ranges(bounds: &[usize]) -> impl Iterator<Item = Range<usize>> {
    bounds.windows(2).map(|pair| pair[0]..pair[1])
}

/// The links of an algorithm in which each rank sends only to the next.
#[derive(Clone, Copy, Debug)]
pub(crate) struct RankRing {
    /// What a hop that leaves its group of the top level gets of that group's link.
    pub link: Link,
    /// The share of the hops that do so.
    pub crossing_share: f64,
}

/// An order of the ranks, and the levels that divide it.
#[derive(Clone, Debug)]
pub(crate) struct Grouping {
    ranks: Vec<usize>,
    positions: Vec<usize>,
    /// From the top down to single ranks, without the levels that divide nothing. Never empty.
    tiers: Vec<Tier>,
    /// By position. It is empty if none is known.
    numa_nodes: Vec<u32>,
    in_rank_order: bool,
}

impl Grouping {
    pub fn by_place(places: &[Place], network: &impl Network) -> Self {
        // Groups are ordered by their first rank, so consecutive groups hold consecutive ranks if they can.
        let mut first_ranks = [(); 3].map(|()| FxHashMap::default());
        let key_of = |(rank, place): (usize, &Place)| {
            let indices = [place.site, place.cluster, place.node];
            let [site, cluster, node] =
                [0, 1, 2].map(|level| *first_ranks[level].entry(indices[level]).or_insert(rank));
            [site, cluster, node, rank]
        };
        let mut keys: Vec<[usize; 4]> = places.iter().enumerate().map(key_of).collect();
        keys.sort_unstable();
        let place_at = |position: usize| places[keys[position][3]];
        let bounds = |level: usize| -> Vec<usize> {
            let starts = (0..keys.len()).filter(|&at| at == 0 || keys[at][level] != keys[at - 1][level]);
            starts.chain([keys.len()]).collect()
        };

        let site_bounds = bounds(0);
        let site_ids: Vec<u32> = ranges(&site_bounds).map(|site| place_at(site.start).site).collect();
        let sites = Tier::new(site_bounds, &[0, keys.len()], Medium::WideArea, |position| {
            effective_uplink(place_at(position).site, &site_ids, network)
        });
        let clusters = Tier::new(bounds(1), &sites.bounds, Medium::LocalNetwork, |position| {
            network.site_network(place_at(position).site)
        });
        let nodes = Tier::new(bounds(2), &clusters.bounds, Medium::LocalNetwork, |position| {
            network.cluster_network(place_at(position).cluster)
        });
        let (medium, link) = match network.nodes_share_memory() || places.len() == 1 {
            true => (Medium::SharedMemory, Medium::MEMORY),
            false => (Medium::Loopback, Medium::LOOPBACK),
        };
        let too_few_slots =
            |node: Range<usize>| network.slots(place_at(node.start).node).filter(|&slots| slots < node.len());
        let shared_cores = ranges(&nodes.bounds).filter_map(too_few_slots).min().map(|slots| slots.max(1));
        let ranks = Tier { shared_cores, ..Tier::new(bounds(3), &nodes.bounds, medium, |_| link) };

        let mut tiers = vec![sites, clusters, nodes, ranks];
        tiers.retain(|tier| tier.width > 1 || (places.len() == 1 && tier.medium == Medium::SharedMemory));
        let any_is_known = places.iter().any(|place| place.numa_node > 0);
        let numa_nodes = (0..keys.len()).filter(|_| any_is_known).map(|at| place_at(at).numa_node).collect();
        Self::new(keys.iter().map(|key| key[3]).collect(), tiers, numa_nodes)
    }

    /// All ranks as one team, each with its share of the top level's link.
    pub fn flattened(&self) -> Self {
        let (top, size) = (self.top(), self.size());
        let leaving = (size - top.largest) as f64 / (size - 1).max(1) as f64;
        let link = top.link_shared_by(top.largest as f64 * leaving);
        let tier = Tier::new((0..=size).collect(), &[0, size], top.medium, |_| link);
        let tier = Tier { radix: 2, shared_cores: top.shared_cores, ..tier };
        Self::new((0..size).collect(), vec![tier], Vec::new())
    }

    /// How a ring of all ranks in their own order crosses the top level.
    pub fn rank_ring(&self) -> RankRing {
        let (top, size) = (self.top(), self.size());
        let leaves = |group: &Range<usize>, position: usize| {
            !group.contains(&self.position_of((self.rank_at(position) + 1) % size))
        };
        let crossings =
            || ranges(&top.bounds).map(|group| group.clone().filter(|&at| leaves(&group, at)).count());
        RankRing {
            link: top.link_shared_by(crossings().max().unwrap_or(1) as f64),
            crossing_share: crossings().sum::<usize>() as f64 / size as f64,
        }
    }

    fn new(ranks: Vec<usize>, tiers: Vec<Tier>, numa_nodes: Vec<u32>) -> Self {
        let mut positions = vec![0; ranks.len()];
        for (position, &rank) in ranks.iter().enumerate() {
            positions[rank] = position;
        }
        Self { in_rank_order: ranks.is_sorted(), ranks, positions, tiers, numa_nodes }
    }

    pub fn size(&self) -> usize {
        self.ranks.len()
    }

    pub fn rank_at(&self, position: usize) -> usize {
        self.ranks[position]
    }

    /// Rank 0 is always at position 0.
    pub fn position_of(&self, rank: usize) -> usize {
        self.positions[rank]
    }

    /// Whether every rank is at the position of its own number.
    pub fn is_in_rank_order(&self) -> bool {
        self.in_rank_order
    }

    pub fn tiers(&self) -> &[Tier] {
        &self.tiers
    }

    /// The positions of one node by their NUMA nodes, if they are in several.
    pub fn by_numa_node(&self, node: Range<usize>) -> Option<Vec<Vec<usize>>> {
        let mut groups = BTreeMap::<u32, Vec<usize>>::new();
        for (position, &numa_node) in node.clone().zip(self.numa_nodes.get(node)?) {
            groups.entry(numa_node).or_default().push(position);
        }
        (groups.len() > 1).then(|| groups.into_values().collect())
    }

    /// The positions that this one is known to share memory with.
    pub fn sharing_memory_with(&self, position: usize) -> Range<usize> {
        match &self.tiers[..] {
            [.., ranks] if ranks.medium != Medium::SharedMemory => 0..0,
            [.., nodes, _] => {
                let node = nodes.group_of(position);
                nodes.bounds[node]..nodes.bounds[node + 1]
            }
            _ => 0..self.size(),
        }
    }

    /// The highest level with more than one group. It has a single team.
    pub fn top(&self) -> &Tier {
        &self.tiers[0]
    }
}

/// A site's uplink, with the latency to the farthest of `sites`.
fn effective_uplink(site: u32, sites: &[u32], network: &impl Network) -> Link {
    let others = sites.iter().filter(|&&other| other != site);
    let paths = others.map(|&other| network.between_sites(site, other));
    let (latency, widest) = paths.fold((0.0, 0.0), |(latency, widest): (f64, f64), path| {
        (latency.max(path.latency), widest.max(path.bandwidth))
    });
    Link { latency, bandwidth: network.uplink(site).bandwidth.min(widest) }
}
