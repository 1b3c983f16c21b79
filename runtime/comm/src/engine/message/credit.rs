//! Flow control: how much a rank may send to another before a receive has matched it.
//!
//! A message within the eager limit and the sender's credit is eager, and any other goes by rendezvous. So unexpected
//! data is bounded, and a posted receive always finds a started send. [`promotion`](super::promotion) and
//! [`loans`](super::loans) deal with a sender that has run out.

use tierlink_topology::{Level, Placement};

use crate::frame::Class;
use crate::planning::eager_limit;
use tierlink_control::{Settings, Transport};

/// What a waiting message costs its receiver beyond its data.
const BOOKKEEPING_BYTES: usize = 256;
/// Collectives talk to few peers and must keep a link full, so the most credit that one gets follows the link.
const COLLECTIVE_CREDIT: std::ops::RangeInclusive<usize> = 8 << 20..=64 << 20;
/// The size of each of a rank's three pools of such credit. All peers share the first evenly, and the other two are the
/// [`CollectiveReserve`].
const COLLECTIVE_BUDGET: usize = 128 << 20;
/// With less, giving credit back would take nearly as many frames as the smallest collectives themselves.
const LEAST_COLLECTIVE_CREDIT: usize = 16 << 10;
/// A rank may hold one request to send (RTS) for each so many bytes of its budget. Each takes about 200.
const BUDGET_PER_RTS: usize = 1 << 10;
/// For each pair, so that starting all sends before any receive works in a large job or under a small budget too.
const LEAST_RTS_PER_PAIR: std::ops::RangeInclusive<usize> = 1 << 8..=1 << 16;
/// Within that range, each of a rank's peers gets an equal part of this.
const RTS_PER_RANK: usize = 1 << 20;
/// Credit goes back in this fraction of the allowance, so up to that much may be free and yet not returned.
const RETURNS_PER_ALLOWANCE: usize = 8;

/// The credit of one pair of ranks, in both directions. Both ranks work out the same first allowances.
#[derive(Debug)]
pub(super) struct Credit {
    eager_bytes: usize,
    accounts: [Account; 2],
    most_for_collectives: usize,
    is_other_site: bool,
    /// How many of our messages may wait for the peer's receives.
    pub most_unfinished_sends: usize,
    /// None of our messages before this number waits for credit.
    pub next_to_promote: u64,
}

#[derive(Debug, Clone, Copy)]
struct Account {
    /// The allowance for what we send.
    ours: usize,
    /// The allowance for what the peer sends.
    theirs: usize,
    /// What we may still send.
    available: usize,
    /// What the peer has used and we have not yet given back.
    used: usize,
    /// The part of `used` that is free again.
    freed: usize,
}

/// What a rank has left for raising the allowances of the peers that need more.
pub(super) struct CollectiveReserve {
    own_site: usize,
    other_sites: usize,
}

impl Default for CollectiveReserve {
    fn default() -> Self {
        Self { own_site: COLLECTIVE_BUDGET, other_sites: COLLECTIVE_BUDGET }
    }
}

impl Credit {
    pub fn between(placement: &Placement, settings: &Settings, rank: usize, peer: usize) -> Self {
        let figures = placement.figures(rank, peer);
        let shares_memory =
            settings.transport == Transport::Auto && placement.shared_level(rank, peer) == Some(Level::Node);
        let eager_bytes = if rank == peer { usize::MAX } else { eager_limit(figures, shares_memory) };
        let peers = (placement.size() - 1).max(1);
        let share_of_budget = (settings.unexpected_budget - loan_pool_bytes(placement, settings)) / peers;
        let least = (RTS_PER_RANK / peers).clamp(*LEAST_RTS_PER_PAIR.start(), *LEAST_RTS_PER_PAIR.end());
        let requests_to_send = (share_of_budget / BUDGET_PER_RTS).max(least);
        // A rank cannot wait for itself to receive.
        let most_unfinished_sends = if rank == peer { usize::MAX } else { requests_to_send };
        let for_link =
            eager_limit(figures, false).clamp(*COLLECTIVE_CREDIT.start(), *COLLECTIVE_CREDIT.end());
        let for_collectives = (COLLECTIVE_BUDGET / peers).clamp(LEAST_COLLECTIVE_CREDIT, for_link);
        // The other sites share their reserve evenly, so that one site's leader cannot take it all.
        let is_other_site = placement.shared_level(rank, peer).is_none();
        let sharing_reserve = if is_other_site { placement.topology().sites().len() - 1 } else { 1 };
        let most_for_collectives = for_link.min(for_collectives + COLLECTIVE_BUDGET / sharing_reserve);
        let account = |first| Account { ours: first, theirs: first, available: first, used: 0, freed: 0 };
        Self {
            eager_bytes,
            accounts: [account(share_of_budget), account(for_collectives)],
            most_for_collectives,
            is_other_site,
            most_unfinished_sends,
            next_to_promote: 0,
        }
    }

    /// The peer has sent a collective's message of this length by rendezvous. If it would rather have been eager, its
    /// allowance grows by that much for good, as far as the reserve lasts. Returns by how much.
    pub fn raise_theirs(&mut self, bytes: usize, reserve: &mut CollectiveReserve) -> Option<usize> {
        let account = &mut self.accounts[Class::Collective as usize];
        let reserve = if self.is_other_site { &mut reserve.other_sites } else { &mut reserve.own_site };
        let raise = cost(bytes).min(self.most_for_collectives - account.theirs).min(*reserve);
        (bytes <= self.eager_bytes && raise > 0).then(|| {
            account.theirs += raise;
            *reserve -= raise;
            raise
        })
    }

    pub fn raise_ours(&mut self, raise: usize) {
        let account = &mut self.accounts[Class::Collective as usize];
        account.ours = account.ours.saturating_add(raise);
        account.available = account.available.saturating_add(raise);
    }

    /// Whether only a lack of credit stops a message of this length from going at once.
    #[inline(always)]
    pub fn is_short_for(&self, class: Class, bytes: usize) -> bool {
        bytes <= self.eager_bytes && cost(bytes) > self.accounts[class as usize].available
    }

    #[inline(always)]
    pub fn allows(&self, class: Class, bytes: usize) -> bool {
        bytes <= self.eager_bytes && cost(bytes) <= self.accounts[class as usize].available
    }

    /// Whether there is credit for a point-to-point message of this length once all others have been received.
    pub fn will_allow(&self, bytes: usize) -> bool {
        let allowance = self.accounts[Class::PointToPoint as usize].ours;
        cost(bytes) <= allowance - allowance / RETURNS_PER_ALLOWANCE
    }

    /// We send a message that `allows` allowed.
    #[inline(always)]
    pub fn spend(&mut self, class: Class, bytes: usize) {
        self.accounts[class as usize].available -= cost(bytes);
    }

    /// The peer gives credit back.
    pub fn regain(&mut self, class: Class, credit: usize) {
        let account = &mut self.accounts[class as usize];
        account.available = account.available.saturating_add(credit).min(account.ours);
    }

    /// An eager message arrives. Returns false if the peer had no credit for it.
    #[inline(always)]
    pub fn admit(&mut self, class: Class, bytes: usize) -> bool {
        let account = &mut self.accounts[class as usize];
        account.used = account.used.saturating_add(cost(bytes));
        account.used <= account.theirs
    }

    /// An admitted message no longer takes room. Returns credit to give back, once that is worth a frame.
    #[inline(always)]
    pub fn free(&mut self, class: Class, bytes: usize) -> Option<usize> {
        let account = &mut self.accounts[class as usize];
        account.freed += cost(bytes);
        (account.freed >= account.theirs / RETURNS_PER_ALLOWANCE).then(|| {
            account.used -= account.freed;
            std::mem::take(&mut account.freed)
        })
    }
}

/// The part of the budget that is not divided among the senders. Where there is only one, it may as well have all. By
/// default it holds an eager message of 1 MiB from each of the 26 neighbours in a three-dimensional stencil.
pub(crate) fn loan_pool_bytes(placement: &Placement, settings: &Settings) -> usize {
    if placement.size() > 2 { settings.unexpected_budget / 5 } else { 0 }
}

#[inline(always)]
pub(super) fn cost(bytes: usize) -> usize {
    bytes.saturating_add(BOOKKEEPING_BYTES)
}

#[cfg(test)]
mod tests {
    use tierlink_topology::Topology;

    use super::*;

    #[test]
    fn the_senders_of_a_large_job_share_a_total_of_requests_to_send() {
        for (ranks, each) in [(2, 163_840), (17, 65_536), (65, 16_384), (4097, 256)] {
            let placement = Placement::new(Topology::single_node("node", ranks), vec![0; ranks]).unwrap();
            assert_eq!(Credit::between(&placement, &Settings::default(), 0, 1).most_unfinished_sends, each);
        }
    }

    #[test]
    fn collective_credit_has_a_total_and_goes_to_the_senders_that_need_it() {
        let topology = Topology::from_shape(&[vec![vec![1; 1000]], vec![vec![1; 25]]]);
        let placement = Placement::new(topology, (0..1025).collect()).unwrap();
        let between = |rank, peer| Credit::between(&placement, &Settings::default(), rank, peer);
        let (mut reserve, mut held) = (CollectiveReserve::default(), Vec::new());
        for peer in 1..1025 {
            // The sender floods a receiver that only reads its links.
            let (mut sender, mut receiver, mut bytes) = (between(peer, 0), between(0, peer), 0);
            loop {
                if sender.allows(Class::Collective, 100_000) {
                    sender.spend(Class::Collective, 100_000);
                    assert!(receiver.admit(Class::Collective, 100_000));
                    bytes += 100_000;
                } else if let Some(raise) = receiver.raise_theirs(100_000, &mut reserve) {
                    sender.raise_ours(raise);
                } else {
                    break held.push(bytes);
                }
            }
        }
        assert!(held.iter().sum::<usize>() <= 384 << 20);
        assert_eq!([held[0], held[998], held[999]], [8_300_000, 100_000, 8_300_000]);
    }
}
