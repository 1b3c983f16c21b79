//! Divides the links between sites among the ranks that are sending, so that together they overfill none.
//!
//! A *flow* is all that one rank sends to one site. It crosses three links: its site's uplink, the way between the two
//! sites, and the other site's uplink inwards. Flows get max-min fair rates, found by progressive filling (Bertsekas and
//! Gallager, *Data Networks*, section 6.5). Demands and shares are fractions of the way between the two sites, so they
//! hold as well where the topology is wrong by one factor throughout.
//!
//! Ranks get uneven parts of a full link, so this module also averages their measurements of a bandwidth.

use std::collections::BTreeMap;

use rustc_hash::FxHashMap;
use tierlink_topology::{Level, Placement};

use crate::protocol::messages::Allocation;

/// A rank is told of a new share only if it differs by more than this part, which is within the ranks' own headroom.
const TOLERANCE: f64 = 0.02;
/// A flow counts as wanting at least this, so that its share can grow again within ten round trips.
const LEAST_DEMAND: f64 = 1e-3;
/// No single measurement counts as further from the stated bandwidth than this factor.
const MOST_DEVIATION: f64 = 16.0;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Link {
    Out(usize),
    Between(usize, usize),
    In(usize),
}

fn route(from: usize, to: usize) -> [Link; 3] {
    [Link::Out(from), Link::Between(from, to), Link::In(to)]
}

/// A change that a rank is told of, for its path to a site.
#[derive(Debug, PartialEq)]
pub(super) struct Grant {
    pub rank: usize,
    pub site: usize,
    pub allocation: Allocation,
}

#[derive(Default)]
pub(super) struct BandwidthAllocator {
    /// By rank and site: the demand, and the share that the rank has been told.
    flows: BTreeMap<(usize, usize), (f64, Option<f64>)>,
    /// Likewise, the latest measurement and the mean that the rank has been told.
    measured: BTreeMap<(usize, usize), (f64, Option<f64>)>,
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

    pub fn set_measured(&mut self, rank: usize, site: usize, part: f64) {
        if part > 0.0 {
            self.measured.entry((rank, site)).or_default().0 =
                part.clamp(1.0 / MOST_DEVIATION, MOST_DEVIATION);
        }
    }

    /// Returns the shares and mean measurements that have changed.
    pub fn allocate(&mut self, placement: &Placement, is_lost: impl Fn(usize) -> bool) -> Vec<Grant> {
        for flows in [&mut self.flows, &mut self.measured] {
            flows.retain(|&(rank, site), _| !is_lost(rank) && site < placement.topology().sites().len());
        }
        let mut grants = self.divide_links(placement);
        grants.extend(self.average_measurements(placement));
        grants
    }

    /// A flow's mean is over all measurements on its links.
    fn average_measurements(&mut self, placement: &Placement) -> Vec<Grant> {
        let route_of = |rank, site| route(placement.location(rank).index(Level::Site), site);
        let mut links = FxHashMap::<Link, (f64, f64)>::default();
        for (&(rank, site), &(part, _)) in &self.measured {
            for link in route_of(rank, site) {
                let (sum, count) = links.entry(link).or_default();
                (*sum, *count) = (*sum + part, *count + 1.0);
            }
        }
        let grants = self.measured.iter_mut().filter_map(|(&(rank, site), (_, told))| {
            // The link with the most measurements is the one whose queue the most flows have met.
            let on_route = route_of(rank, site).map(|link| links[&link]);
            let (sum, count) = on_route.into_iter().max_by(|a, b| a.1.total_cmp(&b.1))?;
            Some(Grant { rank, site, allocation: Allocation::Measured(news(told, (sum / count).min(1.0))?) })
        });
        grants.collect()
    }

    fn divide_links(&mut self, placement: &Placement) -> Vec<Grant> {
        let topology = placement.topology();
        let (mut links, mut flows) = (FxHashMap::<Link, Usage>::default(), Vec::new());
        for (&(rank, to), &(demand, _)) in &self.flows {
            let from = placement.location(rank).index(Level::Site);
            let bandwidth = topology.between_sites(from, to).bandwidth;
            let route = route(from, to);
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
            Some(Grant { rank, site, allocation: Allocation::Share(news(told, flow.rate / flow.bandwidth)?) })
        });
        grants.collect()
    }
}

/// Returns `value` and stores it in `told`, unless it is within the tolerance of what the rank was last told.
fn news(told: &mut Option<f64>, value: f64) -> Option<f64> {
    told.is_none_or(|told| (value - told).abs() > TOLERANCE * told).then(|| *told.insert(value))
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
        let step = growing.iter().map(|flow| room(flow)).fold(f64::INFINITY, f64::min);
        // Flows that are nearly done stop together, which bounds the steps however many different demands there are.
        let can_go_on = |flow: &Flow| {
            let on_links = flow.route.iter().map(|link| links[link].spare - step * links[link].flows);
            on_links.fold(flow.demand - flow.rate - step, f64::min) > TOLERANCE / 2.0 * (flow.rate + step)
        };
        let mut verdicts = growing.iter().map(|flow| can_go_on(flow)).collect::<Vec<_>>().into_iter();
        growing.retain_mut(|flow| {
            let goes_on = verdicts.next() == Some(true);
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
    use proptest::test_runner::RngSeed;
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
        percentages(&allocator.allocate(&sites(mbit), |_| false))
    }

    fn fraction(grant: &Grant) -> f64 {
        let (Allocation::Share(fraction) | Allocation::Measured(fraction)) = grant.allocation;
        fraction
    }

    fn percentages(grants: &[Grant]) -> Vec<f64> {
        grants.iter().map(|grant| (100.0 * fraction(grant)).round()).collect()
    }

    #[test]
    fn measurements_are_averaged_over_the_flows_of_a_link_and_no_others() {
        let (mut allocator, placement) = (BandwidthAllocator::default(), sites(&[100; 5]));
        for (rank, site, part) in [(0, 4, 0.9), (4, 0, 0.45), (8, 0, 0.1), (12, 0, 0.2), (16, 0, f64::NAN)] {
            allocator.set_measured(rank, site, part);
        }
        assert_eq!(percentages(&allocator.allocate(&placement, |_| false)), [90.0, 25.0, 25.0, 25.0]);
        assert_eq!(allocator.allocate(&placement, |_| false), []);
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
            [Grant { rank: 1, site: 1, allocation: Allocation::Share(1.0) }]
        );
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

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
            let grants: Vec<_> = grants.iter().map(|grant| (grant.rank, grant.site, fraction(grant))).collect();
            for &(rank, site, share) in &grants {
                let from = rank / RANKS_PER_SITE;
                let rate = share * f64::from(mbit[from].min(mbit[site]));
                outwards[from] += rate / f64::from(mbit[from]);
                inwards[site] += rate / f64::from(mbit[site]);
            }
            prop_assert!(outwards.iter().chain(&inwards).all(|&load| load < 1.0001));
            for (rank, site, share) in grants {
                prop_assert!(share > 0.0 && outwards[rank / RANKS_PER_SITE].max(inwards[site]) > 0.98);
            }
        }
    }
}
