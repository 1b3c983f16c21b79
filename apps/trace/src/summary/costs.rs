//! Time and bytes by call and by region.

use std::collections::BTreeMap;

use rustc_hash::FxHashMap;

use super::{CallSite, NamedTime};
use crate::activity::{Activity, State};
use crate::model::{Kind, Layer, Message, NameId, Time, Trace, seconds};

#[derive(Clone, Copy, Default)]
struct Total {
    count: u64,
    seconds: f64,
    waiting_seconds: f64,
    bytes: u64,
    wan_bytes: u64,
}

impl Total {
    fn sending(trace: &Trace, message: &Message) -> Self {
        let wan_bytes = if trace.crosses_sites(message) { message.bytes } else { 0 };
        Self { bytes: message.bytes, wan_bytes, ..Self::default() }
    }

    /// Nested regions of one name count their bytes twice, so even a sum of bytes can overflow.
    fn add(&mut self, other: Self) {
        self.count += other.count;
        self.seconds += other.seconds;
        self.waiting_seconds += other.waiting_seconds;
        self.bytes = self.bytes.saturating_add(other.bytes);
        self.wan_bytes = self.wan_bytes.saturating_add(other.wan_bytes);
    }

    fn named(self, name: &str) -> NamedTime {
        let Self { count, seconds, bytes, wan_bytes, .. } = self;
        NamedTime { name: name.to_owned(), count, seconds, bytes, wan_bytes }
    }
}

/// A non-blocking collective sends in whatever region comes next, so its bytes count where it was started.
fn sent_by_request(trace: &Trace, rank: usize) -> Vec<Total> {
    let mut totals = vec![Total::default(); trace.requests(rank).len()];
    for event in &trace.timelines()[rank] {
        if let Kind::Send(id) = event.kind
            && let Some(request) = trace.message(id).send_request
        {
            totals[request as usize].add(Total::sending(trace, trace.message(id)));
        }
    }
    totals
}

#[derive(Default)]
pub(super) struct Costs {
    pub work: Time,
    pub in_calls: Time,
    pub waiting: Time,
    pub transfer: Time,
    /// By `Layer`.
    by_label: [FxHashMap<NameId, Total>; 2],
}

impl Costs {
    pub(super) fn of(activity: &Activity, rank: usize) -> Self {
        let (trace, mut costs) = (activity.trace, Self::default());
        // What the rank has sent so far, and for each open call and region, what it had sent before that.
        let mut sent = Total::default();
        let mut open: [Vec<(NameId, Time, Total)>; 2] = Default::default();
        let mut requests = trace.requests(rank).iter().zip(sent_by_request(trace, rank)).peekable();
        for (index, (event, segments)) in (0..).zip(activity.steps(rank)) {
            while let Some((_, total)) = requests.next_if(|(request, _)| request.started <= index) {
                sent.add(total);
            }
            for segment in segments.iter().filter(|segment| segment.length() > 0) {
                *if segment.state == State::Work { &mut costs.work } else { &mut costs.in_calls } +=
                    segment.length();
                if segment.state.is_waiting() {
                    costs.waiting += segment.length();
                    costs.total(Layer::Call, segment.call).waiting_seconds += seconds(segment.length());
                } else if segment.state.message().is_some() {
                    costs.transfer += segment.length();
                }
            }
            match event.kind {
                Kind::Begin(layer, name) => open[layer as usize].push((name, event.time, sent)),
                Kind::End(layer) => {
                    let Some((name, start, before)) = open[layer as usize].pop() else { continue };
                    let mut total =
                        Total { count: 1, seconds: seconds(event.time - start), ..Total::default() };
                    // A call's messages may leave after it has returned, so they are counted by their origin.
                    if layer == Layer::Region {
                        total.bytes = sent.bytes - before.bytes;
                        total.wan_bytes = sent.wan_bytes - before.wan_bytes;
                    }
                    costs.total(layer, name).add(total);
                }
                Kind::Send(id) => {
                    let message = trace.message(id);
                    let total = Total::sending(trace, message);
                    if message.send_request.is_none() {
                        sent.add(total);
                    }
                    costs.total(Layer::Call, message.origin).add(total);
                }
                Kind::Receive(_) | Kind::Cut(_) => {}
            }
        }
        costs
    }

    fn total(&mut self, layer: Layer, name: NameId) -> &mut Total {
        self.by_label[layer as usize].entry(name).or_default()
    }

    pub(super) fn add_labels(&mut self, other: Self) {
        for (sums, totals) in self.by_label.iter_mut().zip(other.by_label) {
            totals.into_iter().for_each(|(name, total)| sums.entry(name).or_default().add(total));
        }
    }

    pub(super) fn calls(&self, trace: &Trace) -> Vec<NamedTime> {
        self.by_name(trace, Layer::Call)
    }

    pub(super) fn regions(&self, trace: &Trace) -> Vec<NamedTime> {
        self.by_name(trace, Layer::Region)
    }

    fn by_name(&self, trace: &Trace, layer: Layer) -> Vec<NamedTime> {
        let mut totals: BTreeMap<&str, Total> = BTreeMap::new();
        for (&name, &total) in &self.by_label[layer as usize] {
            totals.entry(trace.name(name)).or_default().add(total);
        }
        let mut times: Vec<_> = totals.into_iter().map(|(name, total)| total.named(name)).collect();
        times.sort_by(|a, b| b.seconds.total_cmp(&a.seconds));
        times
    }

    pub(super) fn call_sites(&self, trace: &Trace) -> Vec<CallSite> {
        let mut totals: Vec<_> = self.by_label[Layer::Call as usize].iter().collect();
        totals.sort_by(|(a_id, a), (b_id, b)| b.seconds.total_cmp(&a.seconds).then(a_id.cmp(b_id)));
        let site = |(&id, total): (&NameId, &Total)| CallSite {
            total: total.named(trace.name(id)),
            location: trace.labels()[id as usize].location.clone(),
            waiting_seconds: total.waiting_seconds,
        };
        totals.into_iter().map(site).collect()
    }
}
