//! Draws a scenario. Each one uses only some kinds of action, so that rare states are not crowded out by the others.

use std::cell::OnceCell;
use std::sync::{Arc, LazyLock};
use std::time::Duration;

use rand::Rng;
use rand::rngs::SmallRng;
use rand::seq::{IndexedRandom, SliceRandom};
use tierlink_collectives::{Algorithm, Operation, size_class};
use tierlink_control::Settings;
use tierlink_topology::{ClusterSpec, NodeSpec, Placement, SiteSpec, Spec, Stated, Topology};

use super::buffer::Arrangement;
use super::collective::{Call, Form};
use super::scenario::{Action, Element, Receiving, Scenario, Sending};
use crate::engine::task::Filter;
use crate::group::Group;

/// The longest block of a collective: several times the least segment, and still quick to reduce in a debug build.
const MOST_BLOCK_BYTES: usize = 5000;

/// Two sites of two clusters of two nodes. The networks are so slow that even small blocks are cut into segments.
static TOPOLOGY: LazyLock<Topology> = LazyLock::new(|| {
    let slow = Stated::new(Some(Duration::from_micros(10)), Some(1e6));
    let cluster = |name: String| {
        let nodes = (0..2).map(|node| NodeSpec::new(format!("{name}n{node}"), 6)).collect();
        let mut cluster = ClusterSpec::new(name, nodes);
        cluster.network = slow;
        cluster
    };
    let site = |name: &str| {
        let mut site = SiteSpec::new(name, (0..2).map(|index| cluster(format!("{name}c{index}"))).collect());
        site.network = slow;
        site.uplink = slow;
        site
    };
    Topology::new(Spec::new(vec![site("a"), site("b")])).unwrap()
});

pub(super) fn scenario(random: &mut SmallRng) -> Scenario {
    let size = pick(random, &[2, 2, 2, 3, 3, 4, 5, 6]);
    // The last is above the eager limit within a node.
    let most_bytes = pick(random, &[24, 24, 300, 300, 300, 5000, 5000, 100_000]);
    let mut settings = Settings::default();
    settings.synchronous_sends = random.random_ratio(1, 12);
    if random.random_ratio(4, 5) {
        // From no message at all to a handful for each pair.
        settings.unexpected_budget = (size - 1) * random.random_range(0..4 * (most_bytes + 400));
    }
    let scenario = Scenario {
        placement: Arc::new(placement(random, size)),
        settings,
        contexts: (0..random.random_range(1..=3)).map(|context| groups(random, size, context)).collect(),
        calls: Vec::new(),
        scripts: vec![Vec::new(); size],
        epilogue: Vec::new(),
        most_bytes,
        receives_leftovers: random.random_ratio(3, 4),
        frees_buffers: random.random_ratio(1, 4),
    };
    let mut generator = Generator { random, scenario };
    generator.fill_scripts();
    generator.scenario
}

fn pick<T: Copy>(random: &mut SmallRng, choices: &[T]) -> T {
    *choices.choose(random).unwrap()
}

fn placement(random: &mut SmallRng, size: usize) -> Placement {
    // One node, one cluster, one site, or all.
    let reach = pick(random, &[1, 2, 4, 8, 8]);
    let mut nodes: Vec<usize> = (0..size).map(|_| random.random_range(0..reach)).collect();
    if random.random_ratio(2, 3) {
        nodes.sort_unstable();
    }
    Placement::new(TOPOLOGY.clone(), nodes).unwrap()
}

fn groups(random: &mut SmallRng, size: usize, context: usize) -> Vec<Arc<Group>> {
    let mut members: Vec<usize> = (0..size).collect();
    if context > 0 {
        members.shuffle(random);
        members.truncate(random.random_range(size / 2..=size));
    }
    (0..members.len()).map(|rank| Arc::new(Group::new(members.clone(), rank))).collect()
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Traffic {
    /// Between any two ranks.
    Spread,
    /// Mostly from rank 0 to rank 1, so that queues grow.
    OneWay,
    /// As `OneWay`, with few receives before the epilogue, so that credit runs out.
    Congested,
}

struct Generator<'r> {
    random: &'r mut SmallRng,
    scenario: Scenario,
}

impl Generator<'_> {
    fn fill_scripts(&mut self) {
        for _ in 0..pick(self.random, &[0, 0, 0, 1, 2, 3]) {
            self.add_collective();
        }
        let traffic = pick(self.random, &[Traffic::Spread, Traffic::OneWay, Traffic::Congested]);
        let most_messages = if self.scenario.calls.is_empty() { 24 } else { 8 };
        for _ in 0..self.random.random_range(1..=most_messages) {
            self.add_message(traffic);
        }
        if traffic == Traffic::Congested {
            self.add_epilogue();
        }
        let active_ranks = if traffic == Traffic::Spread { self.scenario.size() } else { 2 };
        for ending in [Action::Cancel, Action::Abandon, Action::Detach] {
            for _ in 0..pick(self.random, &[0, 0, 2, 6]) {
                let rank = self.random.random_range(0..active_ranks);
                let action = ending(self.random.random_range(0..100));
                self.insert(rank, action);
            }
        }
        for _ in 0..pick(self.random, &[0, 0, 0, 0, 0, 1, 1, 2]) {
            let rank = self.random.random_range(0..self.scenario.size());
            self.insert(rank, Action::Crash);
        }
        if self.random.random_ratio(1, 5) {
            let context = self.context();
            let rank = pick(self.random, self.scenario.members(context));
            self.insert(rank, Action::Revoke(context));
        }
        for context in 1..self.scenario.contexts.len() {
            for rank in self.scenario.members(context).to_vec() {
                if self.random.random_ratio(1, 4) {
                    self.scenario.scripts[rank].push(Action::DropContext(context));
                }
            }
        }
    }

    /// Puts an action anywhere in a rank's script, and returns its place.
    fn insert(&mut self, rank: usize, action: Action) -> usize {
        self.insert_from(0, rank, action)
    }

    fn insert_from(&mut self, first: usize, rank: usize, action: Action) -> usize {
        let script = &mut self.scenario.scripts[rank];
        let place = self.random.random_range(first..=script.len());
        script.insert(place, action);
        place
    }

    fn context(&mut self) -> usize {
        self.random.random_range(0..self.scenario.contexts.len())
    }

    fn length(&mut self, most: usize) -> usize {
        match self.random.random_range(0..8) {
            0 => 0,
            1 | 2 => self.random.random_range(0..=most / 20),
            _ => self.random.random_range(0..=most),
        }
    }

    fn arrangement(&mut self, len: usize) -> Arrangement {
        if self.random.random_ratio(2, 3) {
            return Arrangement::contiguous(len);
        }
        Arrangement { len, runs: self.random.random_range(1..5), gap: self.random.random_range(0..9) }
    }

    /// A send and, mostly, a receive that accepts it. That may well get another message.
    fn add_message(&mut self, traffic: Traffic) {
        let (context, from, to) = if traffic != Traffic::Spread && self.random.random_ratio(4, 5) {
            (0, 0, 1)
        } else {
            let context = self.context();
            let members = self.scenario.members(context);
            (context, pick(self.random, members), pick(self.random, members))
        };
        let (element, unit) =
            if self.random.random_ratio(1, 10) { (Element::U32, 4) } else { (Element::U8, 1) };
        let len = self.length(self.scenario.most_bytes) / unit * unit;
        let sending = Sending {
            context,
            to,
            tag: self.random.random_range(0..3),
            element,
            data_seed: self.random.random(),
            arrangement: self.arrangement(len),
            synchronous: self.random.random_ratio(1, 5),
            tries_at_once: self.random.random(),
        };
        self.insert(from, Action::Send(sending));
        if traffic == Traffic::Congested && self.random.random_ratio(3, 4) {
            return;
        }

        let source = self.random.random_ratio(3, 4).then_some(from);
        let tag = self.random.random_ratio(3, 4).then_some(sending.tag);
        let room = match self.random.random_range(0..8) {
            0 | 1 => None,
            2 => Some(self.arrangement(len)),
            3 => Some(self.arrangement(len.saturating_sub(unit))),
            _ => Some(self.arrangement(self.scenario.most_bytes)),
        };
        let receiving = Receiving { context, filter: Filter { source, tag }, element, room };
        match self.random.random_range(0..8) {
            0 => drop(self.insert(to, Action::Probe(receiving))),
            1 | 2 => {
                let place = self.insert(to, Action::MatchedProbe(receiving));
                self.insert_from(place + 1, to, Action::MatchedReceive);
            }
            _ => drop(self.insert(to, Action::Receive(receiving))),
        }
    }

    /// Clears the queue from rank 0 to rank 1, a message at a time and from either end.
    fn add_epilogue(&mut self) {
        for _ in 0..8 {
            let filter = Filter { source: Some(0), tag: Some(self.random.random_range(0..3)) };
            let receive = Action::Receive(Receiving { context: 0, filter, element: Element::U8, room: None });
            let steps = [(1, receive), (1, receive), (0, Action::Abandon(0)), (0, Action::Cancel(0))];
            self.scenario.epilogue.push(pick(self.random, &steps));
        }
    }

    fn add_collective(&mut self) {
        use Operation::{Allgather, Alltoall, Barrier, Broadcast, Gather, Scatter};
        let context = self.context();
        let members = self.scenario.members(context).to_vec();
        let operation = pick(self.random, Operation::ALL);
        let bytes = self.length(self.scenario.most_bytes.min(MOST_BLOCK_BYTES));
        let form = match (operation, self.random.random()) {
            (Barrier, _) => Form::Even { block_bytes: 0, in_place: true },
            (Broadcast, true) => Form::Staged { block_bytes: bytes },
            (Broadcast, false) => Form::Even { block_bytes: bytes, in_place: true },
            (Gather | Scatter | Allgather | Alltoall, true) => Form::Varied { most_bytes: bytes },
            (Gather | Scatter | Allgather | Alltoall, false) => {
                Form::Even { block_bytes: bytes, in_place: false }
            }
            (_, in_place) => {
                Form::Even { block_bytes: bytes / 8 * 8, in_place: in_place && operation.works_in_place() }
            }
        };
        let mut call = Call {
            context,
            size: members.len(),
            operation,
            root: if operation.has_root() { self.random.random_range(0..members.len()) } else { 0 },
            form,
            commutative: !operation.reduces() || self.random.random(),
            algorithm: None,
            data_seed: self.random.random(),
            prefixes: OnceCell::new(),
        };
        if self.random.random_ratio(3, 4) {
            call.algorithm = self.algorithm_for(&call);
        }
        // Members call the collectives of one context in one order, and those of different contexts in any.
        for rank in members {
            let Scenario { scripts, calls, .. } = &self.scenario;
            let is_earlier = |action: &Action| matches!(*action, Action::Collective(call) if calls[call].context == context);
            let first = scripts[rank].iter().rposition(is_earlier).map_or(0, |place| place + 1);
            self.insert_from(first, rank, Action::Collective(calls.len()));
        }
        self.scenario.calls.push(call);
    }

    fn algorithm_for(&mut self, call: &Call) -> Option<&'static str> {
        let bytes = match call.form {
            Form::Even { block_bytes, .. } | Form::Staged { block_bytes } => Some(size_class(block_bytes)),
            Form::Varied { .. } => None,
        };
        let case = tierlink_collectives::Call::new(call.operation, bytes)
            .with_root(call.root)
            .with_commutative(call.commutative);
        let Scenario { contexts, placement, settings, .. } = &self.scenario;
        let hierarchy = &crate::planning::hierarchy_among(
            placement,
            &contexts[call.context][0].places(placement),
            settings.transport,
        );
        let usable: Vec<_> =
            Algorithm::all(call.operation).filter(|algorithm| algorithm.supports(hierarchy, &case)).collect();
        usable.choose(self.random).map(|algorithm| algorithm.name())
    }
}
