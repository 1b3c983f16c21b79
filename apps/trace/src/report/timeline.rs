//! The report's timeline: a row for each rank, where each pixel shows what took most of its time.

use std::io::{self, Write};
use std::ops::Range;

use crate::model::{Kind, Layer, NameId, Time, Trace, seconds};
use crate::summary::{NamedTime, Summary};
use crate::svg::{self, Chart, PALETTE, PLOT_WIDTH};
use crate::text::{Escaped, duration};

const COLUMNS: usize = PLOT_WIDTH as usize;
const MAX_ROWS: usize = 128;
/// More lines than this would hide the rows.
const MAX_LINES: usize = 3000;
const COMPUTING: &str = "#d9d9d9";
const OTHER: &str = "#777";
const REGION_PALETTE: [&str; 6] = ["#332288", "#997700", "#117733", "#882255", "#0099bb", "#cc3311"];

/// The innermost open call or region, if any.
type State = Option<NameId>;

pub(super) fn write(trace: &Trace, summary: &Summary, out: &mut impl Write) -> io::Result<()> {
    let stride = trace.ranks().div_ceil(MAX_ROWS);
    let calls = Legend { names: &summary.calls, colours: &PALETTE };
    let regions = Legend { names: &summary.regions, colours: &REGION_PALETTE };
    calls.write(out, &key(COMPUTING, "computing"))?;
    if !summary.regions.is_empty() {
        regions.write(out, r#"<span class="key">Regions, above each row:</span>"#)?;
    }
    if stride > 1 {
        writeln!(out, r#"<p class="note">One rank in {stride} is shown.</p>"#)?;
    }
    let draws_messages = stride == 1 && trace.messages().len() <= MAX_LINES;
    let draws_path = stride == 1 && summary.critical_path.stays.len() <= MAX_LINES;
    for (drawn, id, label) in
        [(draws_messages, "show-messages", "messages"), (draws_path, "show-path", "critical path")]
    {
        if drawn {
            writeln!(out, r#"<input type="checkbox" id="{id}" checked><label for="{id}">{label}</label>"#)?;
        }
    }
    writeln!(out, "<br>")?;

    let ranks = (0..trace.ranks()).step_by(stride);
    let labels: Vec<_> =
        ranks.clone().map(|rank| format!("{}: {rank}", trace.placement().location(rank))).collect();
    let row_height = if labels.len() <= 32 { 28.0 } else { 14.0 };
    let chart = Chart::open(out, &labels, row_height, trace.seconds(), duration)?;
    for (row, rank) in ranks.enumerate() {
        for (layer, legend, top, height) in
            [(Layer::Region, &regions, 0.1, 0.15), (Layer::Call, &calls, 0.28, 0.55)]
        {
            let mut x = chart.x(0.0);
            for run in dominant_states(trace, rank, layer).chunk_by(PartialEq::eq) {
                let bounds = [x, chart.top(row) + top * row_height, run.len() as f64, height * row_height];
                match run[0].map(|state| state.map(|name| trace.name(name))) {
                    Some(Some(name)) => svg::rectangle(out, bounds, legend.colour(name), name)?,
                    Some(None) if layer == Layer::Call => {
                        svg::rectangle(out, bounds, COMPUTING, "computing")?
                    }
                    _ => {}
                }
                x += run.len() as f64;
            }
        }
    }

    let point =
        |rank: usize, time: Time| format!("{:.1} {:.1}", chart.x(seconds(time)), chart.middle(rank) + 1.5);
    if draws_messages {
        write!(out, r##"<path class="messages" stroke="#000" stroke-opacity=".25" stroke-width=".6" d=""##)?;
        for message in trace.messages() {
            if let Some(arrival) = trace.arrival(message) {
                let start = point(message.from as usize, trace.departure(message));
                write!(out, "M{start}L{}", point(message.to as usize, arrival))?;
            }
        }
        writeln!(out, r#""/>"#)?;
    }
    if draws_path {
        write!(out, r##"<polyline class="critical" fill="none" stroke="#000" stroke-width="1.8" points=""##)?;
        for (rank, stay) in &summary.critical_path.stays {
            write!(out, "{} {} ", point(*rank, stay.end), point(*rank, stay.start))?;
        }
        writeln!(out, r#""/>"#)?;
    }
    writeln!(out, "</svg>")
}

/// The most costly names get a colour each, and the rest share one.
struct Legend<'a> {
    names: &'a [NamedTime],
    colours: &'static [&'static str],
}

impl Legend<'_> {
    fn colour(&self, name: &str) -> &'static str {
        self.names
            .iter()
            .zip(self.colours)
            .find(|(time, _)| time.name == name)
            .map_or(OTHER, |(_, colour)| colour)
    }

    fn write(&self, out: &mut impl Write, first: &str) -> io::Result<()> {
        let keys: String =
            self.names.iter().zip(self.colours).map(|(time, colour)| key(colour, &time.name)).collect();
        let others = if self.names.len() > self.colours.len() { key(OTHER, "others") } else { String::new() };
        writeln!(out, "<p>{first}{keys}{others}</p>")
    }
}

fn key(colour: &str, name: &str) -> String {
    format!(r#"<span class="key"><i style="background:{colour}"></i>{}</span>"#, Escaped(name))
}

/// For each column, the state in which `rank` spent most of that time, or `None` if it did not run then.
fn dominant_states(trace: &Trace, rank: usize, layer: Layer) -> Vec<Option<State>> {
    let scale = COLUMNS as f64 / trace.end().max(1) as f64;
    let mut shares = vec![Vec::new(); COLUMNS];
    let mut open = Vec::new();
    let mut since = trace.lifetime(rank).start as f64 * scale;
    for event in &trace.timelines()[rank] {
        let now = event.time as f64 * scale;
        add_share(&mut shares, since..now, open.last().copied());
        since = now;
        match event.kind {
            Kind::Begin(of, name) if of == layer => open.push(name),
            Kind::End(of) if of == layer => drop(open.pop()),
            _ => {}
        }
    }
    let largest = |column: &Vec<(State, f64)>| Some(column.iter().max_by(|a, b| a.1.total_cmp(&b.1))?.0);
    shares.iter().map(largest).collect()
}

fn add_share(shares: &mut [Vec<(State, f64)>], span: Range<f64>, state: State) {
    /// Bounds the search below when a program makes up names as it goes.
    const MAX_STATES: usize = 16;
    let columns = shares.iter_mut().enumerate().take(span.end.ceil() as usize).skip(span.start as usize);
    for (column, states) in columns {
        let overlap = span.end.min(column as f64 + 1.0) - span.start.max(column as f64);
        match states.iter().position(|&(known, _)| known == state) {
            Some(index) => states[index].1 += overlap,
            None if states.len() < MAX_STATES => states.push((state, overlap)),
            None => {}
        }
    }
}
