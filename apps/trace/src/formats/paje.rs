//! Writes Paje: a container for each rank, states for calls and regions, and a link for each message.

use std::io::{self, Write};

use crate::model::{Kind, Layer, Time, Trace};
use crate::text::quoted;

/// The kinds of record, numbered by their place here, with their fields.
const DEFINITIONS: [(&str, &[&str]); 9] = [
    ("DefineContainerType", &["Alias", "Type", "Name"]),
    ("DefineStateType", &["Alias", "Type", "Name"]),
    ("DefineLinkType", &["Alias", "Type", "StartContainerType", "EndContainerType", "Name"]),
    ("CreateContainer", &["Time", "Alias", "Type", "Container", "Name"]),
    ("DestroyContainer", &["Time", "Type", "Name"]),
    ("PushState", &["Time", "Type", "Container", "Value"]),
    ("PopState", &["Time", "Type", "Container"]),
    ("StartLink", &["Time", "Type", "Container", "Value", "StartContainer", "Key"]),
    ("EndLink", &["Time", "Type", "Container", "Value", "EndContainer", "Key"]),
];

pub(super) fn write(trace: &Trace, out: &mut impl Write) -> io::Result<()> {
    for (number, (name, fields)) in DEFINITIONS.iter().enumerate() {
        writeln!(out, "%EventDef Paje{name} {number}")?;
        for &field in *fields {
            writeln!(out, "% {field} {}", if field == "Time" { "date" } else { "string" })?;
        }
        writeln!(out, "%EndEventDef")?;
    }
    writeln!(out, "0 Rank 0 Rank\n1 Region Rank Region\n1 Call Rank Call\n2 Message 0 Rank Rank Message")?;
    for rank in 0..trace.ranks() {
        let name = quoted(&format!("rank {rank} ({})", trace.placement().location(rank)));
        writeln!(out, "3 0 r{rank} Rank 0 {name}")?;
    }

    let names: Vec<_> = trace.labels().iter().map(|label| quoted(&label.name)).collect();
    let state_type = |layer| if layer == Layer::Call { "Call" } else { "Region" };
    for (rank, event) in trace.in_time_order() {
        let time = date(event.time);
        match event.kind {
            Kind::Begin(layer, name) => {
                writeln!(out, "5 {time} {} r{rank} {}", state_type(layer), names[name as usize])?
            }
            Kind::End(layer) => writeln!(out, "6 {time} {} r{rank}", state_type(layer))?,
            // Readers refuse a link that lacks an end.
            Kind::Send(id) if trace.message(id).receive.is_none() => {}
            Kind::Receive(id) if trace.message(id).send.is_none() => {}
            Kind::Cut(_) => {}
            Kind::Send(id) => writeln!(out, "7 {time} Message 0 {}B r{rank} m{id}", trace.message(id).bytes)?,
            Kind::Receive(id) => {
                writeln!(out, "8 {time} Message 0 {}B r{rank} m{id}", trace.message(id).bytes)?
            }
        }
    }
    let end = date(trace.end());
    (0..trace.ranks()).try_for_each(|rank| writeln!(out, "4 {end} Rank r{rank}"))
}

fn date(time: Time) -> String {
    format!("{}.{:09}", time / 1_000_000_000, time % 1_000_000_000)
}
