//! The critical path: from the job's last event back, across each message that its receiver or its sender had to
//! wait for.

use std::ops::Range;

use serde::Serialize;

use crate::activity::{Activity, Segment, State};
use crate::model::{MessageId, Time, Trace, seconds};

/// A message may take this many times longer than the topology says, since it shares its way and may have to connect.
const SLACK: f64 = 4.0;

/// The chain of work and messages that set a job's length.
#[derive(Debug, Clone, Serialize)]
#[non_exhaustive]
pub struct CriticalPath {
    /// Its length: the sum of the next three.
    pub seconds: f64,
    /// Its time outside calls.
    pub compute_seconds: f64,
    /// Its time within calls.
    pub call_seconds: f64,
    /// Its time in messages under way.
    pub message_seconds: f64,
    /// How many messages it follows.
    pub messages: usize,
    /// How many of those go between sites.
    pub wan_messages: usize,
    /// The time that it spends on each rank.
    pub rank_seconds: Vec<f64>,
    /// The stretches between its messages, latest first.
    #[serde(skip)]
    pub(crate) stays: Vec<(usize, Range<Time>)>,
}

impl CriticalPath {
    pub(super) fn of(activity: &Activity) -> Self {
        let trace = activity.trace;
        let mut releases = Vec::from_iter((0..trace.ranks()).map(|rank| releases(activity, rank)));
        let (mut computing, mut in_calls, mut in_messages) = (0, 0, 0);
        let mut stays = Vec::new();

        let mut rank = trace.last_to_finish().map_or(0, |(rank, _)| rank);
        let mut index = trace.timelines()[rank].len().saturating_sub(1);
        let mut stay_end = trace.lifetime(rank).end;
        while index > 0 {
            let (before, event) = (trace.timelines()[rank][index - 1], trace.timelines()[rank][index]);
            // The path never returns to a rank at a later event.
            while releases[rank].pop_if(|release| release.event as usize > index).is_some() {}
            if let Some(Release { by_rank, by_event, .. }) =
                releases[rank].pop_if(|it| it.event as usize == index)
            {
                stays.push((rank, event.time..stay_end));
                (rank, index) = (by_rank as usize, by_event as usize);
                stay_end = trace.timelines()[rank][index].time;
                in_messages += event.time - stay_end;
            } else {
                *if event.after_call { &mut in_calls } else { &mut computing } += event.time - before.time;
                index -= 1;
            }
        }
        stays.push((rank, trace.lifetime(rank).start..stay_end));

        let mut rank_seconds = vec![0.0; trace.ranks()];
        stays.iter().for_each(|(rank, stay)| rank_seconds[*rank] += seconds(stay.end - stay.start));
        let crosses_wan =
            |[(to, _), (from, _)]: &&[_; 2]| trace.placement().shared_level(*from, *to).is_none();
        Self {
            seconds: seconds(computing + in_calls + in_messages),
            compute_seconds: seconds(computing),
            call_seconds: seconds(in_calls),
            message_seconds: seconds(in_messages),
            messages: stays.len() - 1,
            wan_messages: stays.array_windows().filter(crosses_wan).count(),
            rank_seconds,
            stays,
        }
    }
}

/// An event that ended a wait, and the other rank's event that let it happen.
struct Release {
    event: u32,
    by_rank: u32,
    by_event: u32,
}

fn releases(activity: &Activity, rank: usize) -> Vec<Release> {
    let steps = (0..).zip(activity.steps(rank));
    Vec::from_iter(steps.filter_map(|(index, (event, [wait, ..]))| {
        let (by_rank, by_event) = released_by(activity.trace, wait, event.time)?;
        Some(Release { event: index, by_rank, by_event })
    }))
}

/// `wait` is the first segment of a gap that lasts until `end`.
fn released_by(trace: &Trace, wait: Segment, end: Time) -> Option<(u32, u32)> {
    match wait.state {
        State::AwaitingSender(id) => {
            // A probe or a poll ends before the receive. If that is long before, the rank had other things to do.
            let until_received = trace.arrival(id).map_or(0, |arrival| arrival - end);
            let held_up = trace.departure(id) <= end
                && until_received <= end - wait.start
                && !lay_waiting(trace, id, wait.start..end);
            trace.message(id).send.filter(|_| held_up).map(|send| (trace.message(id).from, send))
        }
        State::AwaitingReceiver(id) if wait.length() > 0 => {
            let (index, time) = trace.receive_started(trace.message(id))?;
            (time <= end).then_some((trace.message(id).to, index as u32))
        }
        _ => None,
    }
}

/// Whether a message had arrived before its receiver looked for it during `gap`, so that its sender held nobody up. A trace
/// shows only when it was taken. So this holds if it left earlier than both its way and the gap's length can explain.
fn lay_waiting(trace: &Trace, id: MessageId, gap: Range<Time>) -> bool {
    let (message, head_start) = (trace.message(id), gap.start - trace.departure(id));
    let way = trace.placement().figures(message.from as usize, message.to as usize);
    let way_seconds = way.latency.as_secs_f64() + message.bytes as f64 / way.bandwidth;
    seconds(head_start) > SLACK * way_seconds.max(seconds(gap.end - gap.start))
}
