//! Charges every moment of every rank to its root cause.
//!
//! At any moment, each rank that waits for another points to it, which makes a forest. A root is busy, or waits for a
//! message under way, and all ranks of its tree are charged to that. So the ranks that wait for their site's leader
//! while the leader waits for the WAN count as WAN, and not as imbalance. One sweep through time keeps the trees' sizes.
//!
//! Cost: O(events x (log ranks + the depth of the trees)).

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use rustc_hash::FxHashMap;
use serde::Serialize;
use tierlink_topology::Level;

use crate::activity::{Activity, Segment, State};
use crate::model::{Label, MessageId, NameId, Time, Trace};

/// What a rank's time is put down to.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Cause {
    /// The program's own computing.
    Work,
    /// Waiting in a collective, or at the end, for a rank that is still busy.
    Imbalance,
    /// Waiting for a message whose sender is still busy.
    LateSender,
    /// Waiting to send to a rank that is too busy to receive.
    LateReceiver,
    /// Waiting for a message's first byte, or for a connection.
    Latency,
    /// Waiting for its other bytes.
    Bandwidth,
    /// Time in calls that wait for no message.
    Calls,
    /// Waiting for ranks to start, and for the job to close.
    StartAndEnd,
}

/// How far a message goes.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Reach {
    /// Within a node.
    Node,
    /// Between the nodes of a cluster.
    Cluster,
    /// Between the clusters of a site.
    Site,
    /// Between sites.
    Wan,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(super) struct Charge {
    pub cause: Cause,
    pub reach: Option<Reach>,
    /// The call that is to blame: for a message, the one that sent it.
    pub call: NameId,
    /// The call that waited.
    pub awaited_in: NameId,
    /// The rank that was waited for.
    pub late_rank: Option<usize>,
}

impl Charge {
    fn of(cause: Cause, call: NameId) -> Self {
        Self { cause, reach: None, call, awaited_in: call, late_rank: None }
    }
}

#[derive(Clone, Copy)]
enum Role {
    /// A root whose own time has this charge, if it is among the ranks that were read. Each child says what its tree's
    /// time is charged to.
    Busy(Option<Charge>),
    /// A root whose whole tree has this charge.
    Stalled(Charge),
    /// While `parent` is busy, this rank's subtree has the charge.
    Waiting { parent: usize, charge: Charge },
}

#[derive(Clone, Copy)]
struct Node {
    role: Role,
    /// The ranks in its subtree, itself included.
    size: usize,
    /// Up to where it has been charged: a time for a root, and otherwise a reading of the parent's `busy`.
    settled: Time,
    /// How long it has been a busy root, up to `settled`.
    busy: Time,
}

struct Forest {
    nodes: Vec<Node>,
    /// In nanoseconds, over all ranks.
    charges: FxHashMap<Charge, f64>,
}

impl Forest {
    fn busy_time(&self, rank: usize, now: Time) -> Time {
        let node = &self.nodes[rank];
        node.busy + if matches!(node.role, Role::Busy(_)) { now - node.settled } else { 0 }
    }

    fn settle(&mut self, rank: usize, now: Time) {
        let Node { role, size, settled, .. } = self.nodes[rank];
        let (charge, ranks, reading) = match role {
            Role::Busy(charge) => {
                self.nodes[rank].busy += now - settled;
                (charge, 1, now)
            }
            Role::Stalled(charge) => (Some(charge), size, now),
            Role::Waiting { parent, charge } => (Some(charge), size, self.busy_time(parent, now)),
        };
        self.nodes[rank].settled = reading;
        if let Some(charge) = charge.filter(|_| reading > settled) {
            *self.charges.entry(charge).or_default() += ranks as f64 * (reading - settled) as f64;
        }
    }

    fn parent(&self, rank: usize) -> Option<usize> {
        if let Role::Waiting { parent, .. } = self.nodes[rank].role { Some(parent) } else { None }
    }

    /// Changes the size of every subtree that holds `rank`, except its own.
    fn resize_ancestors(&mut self, mut rank: usize, now: Time, change: isize) {
        while let Some(parent) = self.parent(rank) {
            self.settle(parent, now);
            self.nodes[parent].size = self.nodes[parent].size.wrapping_add_signed(change);
            rank = parent;
        }
    }

    /// Makes `rank` a root that costs nothing.
    fn release(&mut self, rank: usize, now: Time) {
        self.settle(rank, now);
        self.resize_ancestors(rank, now, -(self.nodes[rank].size as isize));
        self.nodes[rank].role = Role::Busy(None);
        self.nodes[rank].settled = now;
    }

    /// Gives a rank that was released at `now` its next role.
    fn assign(&mut self, rank: usize, now: Time, mut role: Role) {
        if let Role::Waiting { parent, charge } = role {
            // A call may wait for several things at once, so two ranks can seem to wait for each other.
            if std::iter::successors(Some(parent), |&rank| self.parent(rank)).any(|ancestor| ancestor == rank)
            {
                role = Role::Stalled(charge);
            } else {
                self.nodes[rank].settled = self.busy_time(parent, now);
            }
        }
        self.nodes[rank].role = role;
        self.resize_ancestors(rank, now, self.nodes[rank].size as isize);
    }
}

/// The nanoseconds of each charge. They add up to the trace's length for each rank that has events.
pub(super) fn charges(activity: &Activity) -> FxHashMap<Charge, f64> {
    let trace = activity.trace;
    let (start, end) = (trace.start(), trace.end());
    let Some(last) = trace.last_to_finish() else { return FxHashMap::default() };
    let mut stretches: Vec<_> = (0..trace.ranks()).map(|rank| roles(activity, rank, last, end)).collect();
    let node = Node { role: Role::Busy(None), size: 1, settled: start, busy: 0 };
    let mut forest = Forest { nodes: vec![node; trace.ranks()], charges: FxHashMap::default() };
    let mut changes: BinaryHeap<_> = trace.present_ranks().map(|rank| Reverse((start, rank))).collect();
    let mut changing = Vec::new();
    while let Some(&Reverse((now, _))) = changes.peek() {
        // All waits that end now must end before another begins, or the two could form a cycle.
        while let Some(&Reverse((_, rank))) = changes.peek().filter(|&&Reverse((time, _))| time == now) {
            changes.pop();
            forest.release(rank, now);
            changing.push(rank);
        }
        for rank in changing.drain(..) {
            if let Some((until, role)) = stretches[rank].find(|&(until, _)| until > now) {
                forest.assign(rank, now, role);
                changes.push(Reverse((until, rank)));
            }
        }
    }
    forest.charges
}

/// A rank's roles until the trace's `end`, each with the time until which it lasts.
fn roles(
    activity: &Activity,
    rank: usize,
    last: (usize, Time),
    end: Time,
) -> impl Iterator<Item = (Time, Role)> {
    let (trace, (last_rank, work_end)) = (activity.trace, last);
    let outside = Role::Stalled(Charge::of(Cause::StartAndEnd, Label::NO_CALL));
    let finishing = move |call, until: Time| {
        let charge = Charge { late_rank: Some(last_rank), ..Charge::of(Cause::Imbalance, call) };
        [(until.min(work_end), Role::Waiting { parent: last_rank, charge }), (until, outside)]
    };
    let life = activity.segments(rank).flat_map(move |segment| match role_in(trace, segment) {
        Some(role) => [(segment.end, role); 2],
        None => finishing(segment.call, segment.end),
    });
    [(trace.lifetime(rank).start, outside)].into_iter().chain(life).chain(finishing(Label::NO_CALL, end))
}

/// `None` for a rank that is finishing.
fn role_in(trace: &Trace, Segment { state, call, .. }: Segment) -> Option<Role> {
    let blame =
        |cause, id: MessageId| Charge { awaited_in: call, ..Charge::of(cause, trace.message(id).origin) };
    let waiting = |cause, id: MessageId, parent: u32| {
        let cause = if trace.message(id).collective { Cause::Imbalance } else { cause };
        Role::Waiting {
            parent: parent as usize,
            charge: Charge { late_rank: Some(parent as usize), ..blame(cause, id) },
        }
    };
    let stalled = |cause, id: MessageId| {
        let message = trace.message(id);
        let reach = match trace.placement().shared_level(message.from as usize, message.to as usize) {
            Some(Level::Node) => Reach::Node,
            Some(Level::Cluster) => Reach::Cluster,
            Some(_) => Reach::Site,
            None => Reach::Wan,
        };
        Role::Stalled(Charge { reach: Some(reach), ..blame(cause, id) })
    };
    Some(match state {
        State::Work => Role::Busy(Some(Charge::of(Cause::Work, Label::NO_CALL))),
        State::Call => Role::Busy(Some(Charge::of(Cause::Calls, call))),
        State::AwaitingSender(id) => waiting(Cause::LateSender, id, trace.message(id).from),
        State::AwaitingReceiver(id) => waiting(Cause::LateReceiver, id, trace.message(id).to),
        State::Latency(id) => stalled(Cause::Latency, id),
        State::Bandwidth(id) => stalled(Cause::Bandwidth, id),
        State::Finishing => return None,
    })
}
