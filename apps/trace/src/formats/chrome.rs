//! Writes Chrome's trace event JSON: a process for each rank, and an arrow for each message.
//!
//! Perfetto binds an arrow's ends to the slices around them. Each end gets a slice of its own, of no
//! length, or the arrow to an early receive would point at the start of that call, back in time.

use std::fmt::{self, Display};
use std::io::{self, Write};

use serde_json::Value;

use crate::model::{Kind, Label, Layer, Message, Time, Trace};

const REGIONS_THREAD: usize = 0;
const CALLS_THREAD: usize = 1;

pub(super) fn write(trace: &Trace, out: &mut impl Write) -> io::Result<()> {
    let names: Vec<_> = trace.labels().iter().map(name_and_arguments).collect();
    write!(out, r#"{{"displayTimeUnit":"ns","traceEvents":["#)?;
    let mut separator = "";
    for rank in trace.present_ranks() {
        // Perfetto keeps id 0 for the kernel, and wants thread ids unique among all processes.
        let pid = rank + 1;
        let mut event = |thread: usize, fields: fmt::Arguments| {
            let tid = trace.ranks() + 1 + 2 * rank + thread;
            write!(
                out,
                "{}\n{{\"pid\":{pid},\"tid\":{tid},{fields}}}",
                std::mem::replace(&mut separator, ",")
            )
        };
        let title = Value::from(format!("rank {rank} ({})", trace.placement().location(rank)));
        event(CALLS_THREAD, format_args!(r#""ph":"M","name":"process_name","args":{{"name":{title}}}"#))?;
        event(
            CALLS_THREAD,
            format_args!(r#""ph":"M","name":"process_sort_index","args":{{"sort_index":{rank}}}"#),
        )?;

        for (layer, thread, category) in
            [(Layer::Region, REGIONS_THREAD, "region"), (Layer::Call, CALLS_THREAD, "call")]
        {
            event(thread, format_args!(r#""ph":"M","name":"thread_name","args":{{"name":"{category}s"}}"#))?;
            let mut spans: Vec<_> = trace.spans(rank, layer).collect();
            spans.sort_by_key(|span| (span.start, span.depth));
            for span in spans {
                let (name, start, length) =
                    (&names[span.name as usize], micros(span.start), micros(span.end - span.start));
                event(
                    thread,
                    format_args!(r#""ph":"X","cat":"{category}","name":{name},"ts":{start},"dur":{length}"#),
                )?;
            }
        }

        for step in &trace.timelines()[rank] {
            let (id, name, phase) = match step.kind {
                Kind::Send(id) => (id, "sent", r#""ph":"s""#),
                Kind::Receive(id) => (id, "received", r#""ph":"f","bp":"e""#),
                Kind::Begin(..) | Kind::End(_) | Kind::Cut(_) => continue,
            };
            let Message { from, to, tag, bytes, collective, send, receive, .. } = *trace.message(id);
            // Perfetto sorts by time, and drops an arrow whose head it meets before its tail.
            let is_instant = step.kind == Kind::Receive(id) && step.time == trace.departure(id);
            let common = format!(r#""cat":"message","ts":{}"#, micros(step.time + Time::from(is_instant)));
            let args = format!(
                r#"{{"from":{from},"to":{to},"tag":{tag},"bytes":{bytes},"collective":{collective}}}"#
            );
            event(CALLS_THREAD, format_args!(r#""ph":"X",{common},"dur":0,"name":"{name}","args":{args}"#))?;
            if send.and(receive).is_some() {
                event(CALLS_THREAD, format_args!(r#"{phase},{common},"name":"message","id":{id}"#))?;
            }
        }
    }
    writeln!(out, "\n]}}")
}

fn name_and_arguments(Label { name, location }: &Label) -> String {
    let name = Value::from(name.as_str());
    match location.as_str() {
        "" => name.to_string(),
        location => format!(r#"{name},"args":{{"location":{}}}"#, Value::from(location)),
    }
}

fn micros(time: Time) -> impl Display {
    fmt::from_fn(move |f| write!(f, "{}.{:03}", time / 1000, time % 1000))
}
