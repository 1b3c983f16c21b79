//! The report's traffic matrix. Ranks are grouped by node, so the squares on the diagonal are local traffic.

use std::collections::BTreeMap;
use std::io::{self, Write};

use tierlink_topology::{Level, Placement};

use crate::svg;
use crate::text::size;
use crate::traffic::Traffic;

const MAX_CELLS_ACROSS: usize = 64;
const MAX_SIDE: f64 = 448.0;
const MARGIN: f64 = 36.0;

pub(super) fn write(traffic: &Traffic, placement: &Placement, out: &mut impl Write) -> io::Result<()> {
    let mut order: Vec<usize> = (0..placement.size()).collect();
    order.sort_by_key(|&rank| placement.nodes()[rank]);
    let per_group = order.len().div_ceil(MAX_CELLS_ACROSS);
    let groups: Vec<&[usize]> = order.chunks(per_group).collect();
    let mut group_of = vec![0; order.len()];
    order.iter().enumerate().for_each(|(position, &rank)| group_of[rank] = position / per_group);

    let mut cells: BTreeMap<(usize, usize), (u64, u64)> = BTreeMap::new();
    for flow in traffic.flows() {
        let (messages, bytes) = cells.entry((group_of[flow.from], group_of[flow.to])).or_default();
        *messages += flow.messages;
        *bytes += flow.bytes;
    }
    let most = cells.values().map(|&(_, bytes)| bytes).fold(0, u64::max);

    let cell = (MAX_SIDE / groups.len() as f64).floor().min(48.0);
    let at = |group: f64| MARGIN + group * cell;
    let side = at(groups.len() as f64) + 2.0;
    svg::open(out, side, side)?;
    let name = |group: usize| match groups[group] {
        [rank] => format!("rank {rank}"),
        ranks => format!("{} ranks from {}", ranks.len(), ranks[0]),
    };
    for (&(from, to), &(messages, bytes)) in &cells {
        let lightness = 93.0 - 65.0 * (bytes as f64 / most.max(1) as f64).sqrt();
        let tip = format!("{} to {}: {messages} messages, {}", name(from), name(to), size(bytes));
        let bounds = [at(to as f64), at(from as f64), cell, cell];
        svg::rectangle(out, bounds, &format!("hsl(210,65%,{lightness:.0}%)"), &tip)?;
    }
    for (group, ranks) in groups.iter().enumerate().step_by(groups.len().div_ceil(16)) {
        let (middle, edge, rank) = (at(group as f64 + 0.5), MARGIN - 6.0, ranks[0]);
        writeln!(out, r#"<text x="{middle}" y="{edge}" text-anchor="middle">{rank}</text>"#)?;
        writeln!(out, r#"<text x="{edge}" y="{}" text-anchor="end">{rank}</text>"#, middle + 4.0)?;
    }

    let mut outline = |ranks: std::ops::Range<usize>, colour: &str| {
        let (corner, side) =
            (at(ranks.start as f64 / per_group as f64), ranks.len() as f64 / per_group as f64 * cell);
        writeln!(
            out,
            r#"<path d="M{corner:.1} {corner:.1}h{side:.1}v{side:.1}h-{side:.1}z" fill="none" stroke="{colour}"/>"#
        )
    };
    outline(0..order.len(), "#ddd")?;
    for (level, colour) in [(Level::Node, "#999"), (Level::Site, "#d40")] {
        let index = |rank: usize| placement.location(rank).index(level);
        let mut start = 0;
        for unit in order.chunk_by(|&a, &b| index(a) == index(b)) {
            outline(start..start + unit.len(), colour)?;
            start += unit.len();
        }
    }
    writeln!(
        out,
        r#"</svg><p class="note">Rows send to columns; the darkest cell is {}.<br>Grey squares are nodes and orange ones sites.</p>"#,
        size(most)
    )
}
