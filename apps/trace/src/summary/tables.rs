//! A summary as tables, for the terminal and for the report.

use std::fmt::{self, Display};

use super::{Levels, NamedTime, Summary};
use crate::text::{Table, duration, percent, size};

/// A larger matrix does not fit a terminal, so only its heaviest cells are listed.
const MAX_MATRIX_RANKS: usize = 16;
const MAX_ROWS: usize = 30;

impl Summary {
    pub(crate) fn headline(&self) -> String {
        let Self { ranks, events, messages, .. } = self;
        let (time, bytes) = (duration(self.seconds), size(self.bytes));
        format!("{ranks} ranks, {time}, {events} events, {messages} messages, {bytes}")
    }

    /// The tables that have rows, with their titles. The traffic matrix is not among them.
    pub(crate) fn tables(&self) -> impl DoubleEndedIterator<Item = (&'static str, Table)> {
        [
            ("Time by rank", self.ranks_table()),
            ("Time by call, over all ranks", self.names_table("call", &self.calls)),
            ("Time by region, over all ranks", self.names_table("region", &self.regions)),
            ("Critical path", self.critical_path_table()),
            ("Traffic by level", self.levels_table()),
        ]
        .into_iter()
        .filter(|(_, table)| !table.is_empty())
    }

    fn ranks_table(&self) -> Table {
        let figures = ["computing", "in calls", "of that waiting", "on critical path"];
        Table::new(&["rank", "location", "longest in"], &figures).with_rows(self.per_rank.iter().map(
            |time| {
                let longest =
                    time.calls.first().map(|call| format!("{} ({})", call.name, duration(call.seconds)));
                [
                    time.rank.to_string(),
                    time.location.clone(),
                    longest.unwrap_or_default(),
                    duration(time.compute_seconds),
                    duration(time.call_seconds),
                    duration(time.waiting_seconds),
                    duration(self.critical_path.rank_seconds[time.rank]),
                ]
            },
        ))
    }

    fn names_table(&self, heading: &str, times: &[NamedTime]) -> Table {
        let total = self.per_rank.iter().map(|time| time.compute_seconds + time.call_seconds).sum();
        let row = |name, count: u64, time| [name, count.to_string(), duration(time), percent(time, total)];
        let (shown, rest) = times.split_at(times.len().min(MAX_ROWS));
        let others = (!rest.is_empty()).then(|| {
            let (count, time) =
                (rest.iter().map(|time| time.count).sum(), rest.iter().map(|time| time.seconds).sum());
            row(format!("({} others)", rest.len()), count, time)
        });
        let rows = shown.iter().map(|time| row(time.name.clone(), time.count, time.seconds));
        Table::new(&[heading], &["count", "time", "share"]).with_rows(rows.chain(others))
    }

    fn critical_path_table(&self) -> Table {
        let path = &self.critical_path;
        let parts = [
            ("computing".to_owned(), path.compute_seconds),
            ("in calls".to_owned(), path.call_seconds),
            (
                format!("{} messages, {} between sites", path.messages, path.wan_messages),
                path.message_seconds,
            ),
        ];
        Table::new(&["part"], &["time", "share"])
            .with_rows(parts.map(|(part, time)| [part, duration(time), percent(time, path.seconds)]))
    }

    fn levels_table(&self) -> Table {
        let Levels { node, cluster, site, wan } = self.levels;
        let levels = [("node", node), ("cluster", cluster), ("site", site), ("WAN", wan)];
        Table::new(&["level"], &["messages", "bytes", "share"]).with_rows(levels.map(|(name, volume)| {
            let share = percent(volume.bytes as f64, self.bytes as f64);
            [name.to_owned(), volume.messages.to_string(), size(volume.bytes), share]
        }))
    }

    fn matrix_table(&self) -> Table {
        let ranks: Vec<_> = (0..self.ranks).collect();
        let cell = |from, to| {
            let flow = self.traffic.between(from, to);
            flow.map_or(".".to_owned(), |flow| size(flow.bytes).replace(' ', "").replace("iB", ""))
        };
        let row = |from: usize| {
            [from.to_string()].into_iter().chain((0..self.ranks).map(|to| cell(from, to))).collect()
        };
        Table::new(&["from\\to"], &ranks).with_rows((0..self.ranks).map::<Vec<_>, _>(row))
    }

    fn heaviest_pairs_table(&self) -> Table {
        let mut flows = self.traffic.flows().to_vec();
        flows.sort_by_key(|flow| std::cmp::Reverse(flow.bytes));
        let rows = flows.iter().take(MAX_ROWS);
        Table::new(&["from", "to"], &["messages", "bytes"]).with_rows(rows.map(|flow| {
            [flow.from.to_string(), flow.to.to_string(), flow.messages.to_string(), size(flow.bytes)]
        }))
    }
}

impl Display for Summary {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let traffic = if self.ranks <= MAX_MATRIX_RANKS {
            ("Traffic matrix", self.matrix_table())
        } else {
            ("Heaviest pairs", self.heaviest_pairs_table())
        };
        writeln!(f, "{}", self.headline())?;
        self.tables().chain([traffic]).try_for_each(|(title, table)| write!(f, "\n{title}\n{table}"))
    }
}
