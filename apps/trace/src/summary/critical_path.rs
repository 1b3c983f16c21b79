//! The critical path: from the job's last event back, across each message that its receiver had to wait for.

use std::ops::Range;

use serde::Serialize;

use crate::activity::was_awaited;
use crate::model::{Kind, Time, Trace, seconds};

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
    pub(super) fn of(trace: &Trace) -> Self {
        let (mut computing, mut in_calls, mut in_messages) = (0, 0, 0);
        let mut stays = Vec::new();

        let mut rank = trace.last_to_finish().map_or(0, |(rank, _)| rank);
        let mut index = trace.timelines()[rank].len().saturating_sub(1);
        let mut stay_end = trace.lifetime(rank).end;
        while index > 0 {
            let (before, event) = (trace.timelines()[rank][index - 1], trace.timelines()[rank][index]);
            if let Kind::Receive(id) = event.kind
                && let message = trace.message(id)
                && event.after_call
                && let Some(send) = message.send
                && was_awaited(trace, id, before.time, event.time)
            {
                stays.push((rank, event.time..stay_end));
                (rank, index, stay_end) = (message.from as usize, send as usize, trace.departure(id));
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
