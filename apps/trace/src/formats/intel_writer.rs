//! Writes the Intel Trace Collector's text records, with one tick to a nanosecond.

use std::collections::BTreeMap;
use std::io::{self, Write};

use super::intel_reader::CALL_ACTIVITY;
use crate::model::{Kind, Layer, Message, NameId, Trace};
use crate::text::quoted;

const PROGRAM_ACTIVITY: u32 = 5;

/// The state number of a call or region. One name may be both.
fn state(layer: Layer, name: NameId) -> u64 {
    2 * u64::from(name) + 1 + layer as u64
}

pub(super) fn write(trace: &Trace, out: &mut impl Write) -> io::Result<()> {
    writeln!(out, "CLKPERIOD 1.0E-09\nEVENTBITS 0\nDURATION 0 {}\nNCPUS {}", trace.end(), trace.ranks())?;
    let states = trace.timelines().iter().flatten().filter_map(|event| match event.kind {
        Kind::Begin(layer, name) => Some((state(layer, name), (layer, name))),
        _ => None,
    });
    let mut defined = BTreeMap::new();
    defined.extend(states);
    for (state, (layer, name)) in defined {
        let activity = if layer == Layer::Call { CALL_ACTIVITY } else { PROGRAM_ACTIVITY };
        writeln!(out, "DEFSTATE {state} ACT {activity} {}", quoted(trace.name(name)))?;
    }

    let mut stacks: Vec<Vec<(Layer, u64)>> = vec![Vec::new(); trace.ranks()];
    for (rank, event) in trace.in_time_order() {
        let (time, cpu, stack) = (event.time, rank + 1, &mut stacks[rank]);
        match event.kind {
            Kind::Begin(layer, name) => {
                stack.push((layer, state(layer, name)));
                writeln!(out, "{time} EXCHEXT CPU {cpu} DOWNTO {}", state(layer, name))?;
            }
            Kind::End(layer) => {
                let Some(depth) = stack.iter().rposition(|&(open, _)| open == layer) else { continue };
                stack.remove(depth);
                match stack[..depth].last() {
                    Some((_, state)) => writeln!(out, "{time} EXCHEXT CPU {cpu} UPTO {state}")?,
                    None => writeln!(out, "{time} EXCHEXT CPU {cpu} UPTO NOACT")?,
                }
                // The format has one stack, so what another thread began in the meantime begins again.
                for (_, state) in &stack[depth..] {
                    writeln!(out, "{time} EXCHEXT CPU {cpu} DOWNTO {state}")?;
                }
            }
            // A reader pairs sends and receives by their order, so a part holds only whole messages.
            Kind::Send(id) | Kind::Receive(id)
                if trace.is_part && trace.message(id).send.and(trace.message(id).receive).is_none() => {}
            Kind::Cut(_) => {}
            Kind::Send(id) | Kind::Receive(id) => {
                let Message { from, to, context, tag, bytes, .. } = *trace.message(id);
                let (from, to) = (from + 1, to + 1);
                if event.kind == Kind::Send(id) {
                    write!(out, "{time} SENDMSG {context} {tag} FROM {from} TO {to} LEN {bytes}")?;
                } else {
                    write!(out, "{time} RECVMSG {context} {tag} BY {to} FROM {from} LEN {bytes}")?;
                }
                match stack.last() {
                    Some((_, state)) => writeln!(out, " FUNCTION {state}")?,
                    None => writeln!(out)?,
                }
            }
        }
    }
    // Without this mark, the copy of a trace that is cut short would read as whole.
    if trace.is_complete() && !trace.is_part { Ok(()) } else { writeln!(out, "...") }
}
