//! Divides the links between sites among the ranks that are sending, so that together they overfill none.
//!
//! A *flow* is all that one rank sends to one site. It crosses three links: its site's uplink, the way between the two
//! sites, and the other site's uplink inwards. Flows get max-min fair rates, found by progressive filling (Bertsekas and
//! Gallager, *Data Networks*, section 6.5). Demands and shares are fractions of the way between the two sites, so they
//! hold as well where the topology is wrong by one factor throughout.

use std::collections::BTreeMap;

use rustc_hash::FxHashMap;
use tierlink_topology::{Level, Placement};

/// A rank is told of a new share only if it differs by more than this part, which is within the ranks' own headroom.
const TOLERANCE: f64 = 0.02;
/// A flow counts as wanting at least this, so that its share can grow again within ten round trips.
const LEAST_DEMAND: f64 = 1e-3;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Link {
    Out(usize),
    Between(usize, usize),
    In(usize),
}

/// A share of the way from a rank to a site.
#[derive(Debug, PartialEq)]
pub(super) struct Grant {
    pub rank: usize,
    pub site: usize,
    pub share: f64,
}

#[derive(Default)]
pub(super) struct BandwidthAllocator {
    /// By rank and site: the demand, and the share that the rank has been told.
    flows: BTreeMap<(usize, usize), (f64, Option<f64>)>,
}

impl BandwidthAllocator {
    /// A demand of 0 ends the flow.
    pub fn set_demand(&mut self, rank: usize, site: usize, demand: f64) {
        if demand > 0.0 {
            self.flows.entry((rank, site)).or_default().0 = demand.clamp(LEAST_DEMAND, 1.0);
        } else {
            self.flows.remove(&(rank, site));
        }
    }

    /// Returns the shares that have changed.
    pub fn allocate(&mut self, placement: &Placement, is_lost: impl Fn(usize) -> bool) -> Vec<Grant> {
        let topology = placement.topology();
        self.flows.retain(|&(rank, site), _| !is_lost(rank) && site < topology.sites().len());
        let (mut links, mut flows) = (FxHashMap::<Link, Usage>::default(), Vec::new());
        for (&(rank, to), &(demand, _)) in &self.flows {
            let from = placement.location(rank).index(Level::Site);
            let bandwidth = topology.between_sites(from, to).bandwidth;
            let route = [Link::Out(from), Link::Between(from, to), Link::In(to)];
            let stated = [topology.uplink(from).bandwidth, bandwidth, topology.uplink(to).bandwidth];
            for (link, stated) in route.into_iter().zip(stated) {
                let usage = links.entry(link).or_default();
                // A stated way is better evidence than an assumed uplink.
                usage.spare = usage.spare.max(stated).max(bandwidth);
                usage.flows += 1.0;
            }
            flows.push(Flow { route, bandwidth, demand: demand * bandwidth, rate: 0.0 });
        }
        fill(&mut flows, &mut links.clone());
        // What nobody has asked for is divided too, since a demand is only a guess from the recent past.
        for flow in &mut flows {
            flow.route.iter().for_each(|link| links.entry(*link).or_default().spare -= flow.rate);
            flow.demand = flow.bandwidth;
        }
        fill(&mut flows, &mut links);

        let grants = self.flows.iter_mut().zip(flows).filter_map(|((&(rank, site), (_, told)), flow)| {
            let share = flow.rate / flow.bandwidth;
            let is_news = told.is_none_or(|told| (share - told).abs() > TOLERANCE * told);
            is_news.then(|| Grant { rank, site, share: *told.insert(share) })
        });
        grants.collect()
    }
}

struct Flow {
    route: [Link; 3],
    /// These three are in bytes a second.
    bandwidth: f64,
    demand: f64,
    rate: f64,
}

#[derive(Clone, Default)]
struct Usage {
    spare: f64,
    /// How many of its flows are still growing.
    flows: f64,
}

/// Raises all flows' rates alike, each until it has its demand or one of its links is full.
fn fill(flows: &mut [Flow], links: &mut FxHashMap<Link, Usage>) {
    let mut growing: Vec<&mut Flow> = flows.iter_mut().collect();
    while !growing.is_empty() {
        let room = |flow: &Flow| {
            let on_links = flow.route.iter().map(|link| links[link].spare / links[link].flows);
            on_links.fold(flow.demand - flow.rate, f64::min).max(0.0)
        };
        let rooms: Vec<f64> = growing.iter().map(|flow| room(flow)).collect();
        let step = rooms.iter().copied().fold(f64::INFINITY, f64::min);
        let mut rooms = rooms.into_iter();
        growing.retain_mut(|flow| {
            // Flows that are nearly done stop together, which bounds the steps however many different demands there are.
            let goes_on = rooms.next().is_some_and(|room| room > step + TOLERANCE / 2.0 * (flow.rate + step));
            flow.rate += step;
            for link in flow.route {
                let usage = links.entry(link).or_default();
                usage.spare -= step;
                usage.flows -= f64::from(!goes_on);
            }
            goes_on
        });
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use tierlink_topology::{MapBy, Topology};

    use super::*;

    const RANKS_PER_SITE: usize = 4;

    fn sites(mbit: &[u32]) -> Placement {
        let site = |(name, mbit)| {
            format!(
                "[[site]]\nname = 's{name}'\nuplink = {{ bandwidth = '{mbit}Mbit/s' }}\n\
                 [[site.cluster]]\nname = 'c{name}'\nnodes = 'n{name}'\nslots = {RANKS_PER_SITE}\n"
            )
        };
        let topology = Topology::parse(&mbit.iter().enumerate().map(site).collect::<String>()).unwrap();
        Placement::map(topology, None, MapBy::Slot).unwrap()
    }

    /// Each flow is a rank, a site and a demand. The shares are in percent, in the order of the ranks.
    fn shares(mbit: &[u32], flows: &[(usize, usize, f64)]) -> Vec<f64> {
        let mut allocator = BandwidthAllocator::default();
        flows.iter().for_each(|&(rank, site, demand)| allocator.set_demand(rank, site, demand));
        allocator
            .allocate(&sites(mbit), |_| false)
            .iter()
            .map(|grant| (100.0 * grant.share).round())
            .collect()
    }

    #[test]
    fn flows_share_each_uplink_in_each_direction() {
        assert_eq!(shares(&[100; 3], &[(0, 1, 1.0), (1, 2, 1.0), (4, 0, 1.0)]), [50.0, 50.0, 100.0]);
        assert_eq!(shares(&[100; 3], &[(0, 2, 1.0), (4, 2, 1.0), (5, 2, 1.0)]), [33.0; 3]);
    }

    #[test]
    fn what_one_flow_cannot_use_goes_to_the_others() {
        assert_eq!(shares(&[100, 100], &[(0, 1, 0.1), (1, 1, 1.0)]), [10.0, 90.0]);
        assert_eq!(shares(&[100, 100], &[(0, 1, 0.1), (1, 1, 0.3)]), [40.0, 60.0]);
        assert_eq!(shares(&[100, 20, 100], &[(0, 1, 1.0), (1, 2, 1.0)]), [100.0, 80.0]);
    }

    #[test]
    fn only_changes_are_told_and_a_lost_rank_frees_its_share() {
        let (mut allocator, placement) = (BandwidthAllocator::default(), sites(&[100, 100]));
        (0..2).for_each(|rank| allocator.set_demand(rank, 1, 1.0));
        allocator.set_demand(2, 99, 1.0);
        assert_eq!(allocator.allocate(&placement, |_| false).len(), 2);
        assert_eq!(allocator.allocate(&placement, |_| false), []);
        assert_eq!(
            allocator.allocate(&placement, |rank| rank == 0),
            [Grant { rank: 1, site: 1, share: 1.0 }]
        );
    }

    proptest! {
        #[test]
        fn no_uplink_is_overfilled_and_each_flow_has_a_full_one(
            mbit in prop::array::uniform4(1..1000u32),
            flows in prop::collection::vec((0..4 * RANKS_PER_SITE, 1..4usize, 1e-6..1.0), 1..40),
        ) {
            let mut allocator = BandwidthAllocator::default();
            for (rank, onward, demand) in flows {
                allocator.set_demand(rank, (rank / RANKS_PER_SITE + onward) % 4, demand);
            }
            let grants = allocator.allocate(&sites(&mbit), |_| false);
            let (mut outwards, mut inwards) = ([0.0; 4], [0.0; 4]);
            for &Grant { rank, site, share } in &grants {
                let from = rank / RANKS_PER_SITE;
                let rate = share * f64::from(mbit[from].min(mbit[site]));
                outwards[from] += rate / f64::from(mbit[from]);
                inwards[site] += rate / f64::from(mbit[site]);
            }
            prop_assert!(outwards.iter().chain(&inwards).all(|&load| load < 1.0001));
            for Grant { rank, site, share } in grants {
                prop_assert!(share > 0.0 && outwards[rank / RANKS_PER_SITE].max(inwards[site]) > 0.98);
            }
        }
    }
}
