//! A summary as tables, for the terminal and for the report.

use std::fmt::{self, Display};

use tierlink_topology::measured::SiteTraffic;

use super::verdict::at;
use super::{CallSite, Cause, Levels, NamedTime, RankTime, Summary};
use crate::text::{Table, counted, duration, percent, printable, size};

/// A larger matrix does not fit a terminal, so only its heaviest cells are listed.
const MAX_MATRIX_RANKS: usize = 16;
const MAX_ROWS: usize = 30;
const MAX_RANK_ROWS: usize = 32;
/// A smaller share would show as 0%.
const NEGLIGIBLE: f64 = 0.005;

impl Summary {
    pub(crate) fn headline(&self) -> String {
        let [ranks, events, messages] =
            [(self.ranks, "rank"), (self.events, "event"), (self.messages as usize, "message")]
                .map(|(count, noun)| counted(count, noun));
        let totals = format!("{events}, {messages}, {}", size(self.bytes));
        if self.is_part {
            let (from, to) = (duration(self.start_seconds), duration(self.start_seconds + self.seconds));
            format!("{} of {ranks}, from {from} to {to}, {totals}", self.per_rank.len())
        } else {
            format!("{ranks}, {}, {totals}", duration(self.seconds))
        }
    }

    /// The verdict in sentences, the most important first.
    pub(crate) fn sentences(&self) -> Vec<String> {
        let site = |site: &CallSite| at(&site.total.name, &site.location);
        let mut sentences = vec![self.verdict.text.clone()];
        let costly =
            self.call_sites.first().map(|it| (site(it), it.total.seconds)).filter(|&(_, time)| time > 0.0);
        let region = self.regions.first().map(|it| (it.name.clone(), it.seconds));
        for (kind, costliest) in [("call", costly), ("region", region)] {
            sentences.extend(costliest.map(|(name, time)| {
                format!(
                    "The costliest {kind} is {name}, with {} of the time.",
                    percent(time, self.rank_seconds())
                )
            }));
        }
        let sender =
            self.call_sites.iter().max_by_key(|it| it.total.wan_bytes).filter(|it| it.total.wan_bytes > 0);
        sentences.extend(sender.map(|it| {
            let region =
                self.regions.iter().rev().max_by_key(|it| it.wan_bytes).filter(|it| it.wan_bytes > 0);
            let region = region
                .map_or(String::new(), |it| format!(", and the region {} {}", it.name, size(it.wan_bytes)));
            format!(
                "Of {} between sites, {} sends {}{region}.",
                size(self.levels.wan.bytes),
                site(it),
                size(it.total.wan_bytes)
            )
        }));
        sentences.extend(self.verdict.prediction.map(|prediction| prediction.sentence(self.seconds)));
        sentences
    }

    pub(crate) fn verdict_table(&self) -> Table {
        let shown = self
            .verdict
            .findings
            .iter()
            .filter(|it| it.cause == Cause::Work || it.seconds >= NEGLIGIBLE * self.seconds);
        Table::new(&["cause", "mostly at"], &["time", "share"]).with_rows(shown.map(|it| {
            let place = it.call.as_ref().map_or(String::new(), |call| at(call, &it.location));
            [it.name(), place, duration(it.seconds), percent(it.seconds, self.seconds)]
        }))
    }

    /// The tables that have rows, with their titles. The verdict and the traffic matrix are not among them.
    pub(crate) fn tables(&self) -> impl Iterator<Item = (&'static str, Table)> {
        [
            ("Time by call, over all ranks", self.call_sites_table()),
            ("Time by region, over all ranks", self.regions_table()),
            ("Time by rank", self.ranks_table()),
            ("Critical path", self.critical_path_table()),
            ("Traffic by level", self.levels_table()),
            ("Between sites, over the whole job", self.sites_table()),
        ]
        .into_iter()
        .filter(|(_, table)| !table.is_empty())
    }

    fn rank_seconds(&self) -> f64 {
        self.per_rank.iter().map(|time| time.compute_seconds + time.call_seconds).sum()
    }

    /// In a large job, only the ranks that compute the most and the least have rows.
    fn ranks_table(&self) -> Table {
        let times = |it: &RankTime| {
            let on_path = self.critical_path.rank_seconds[it.rank];
            [it.compute_seconds, it.call_seconds, it.waiting_seconds, it.transfer_seconds, on_path]
        };
        let row = |names: [String; 3], times: [f64; 5]| {
            Vec::from_iter(names.into_iter().chain(times.map(duration)))
        };
        let mut ranks: Vec<_> = self.per_rank.iter().collect();
        let left_out = ranks.len().saturating_sub(MAX_RANK_ROWS);
        if left_out > 0 {
            ranks.sort_by(|a, b| b.compute_seconds.total_cmp(&a.compute_seconds));
            ranks.drain(MAX_RANK_ROWS / 2..MAX_RANK_ROWS / 2 + left_out);
        }
        let mut rows = Vec::from_iter(ranks.into_iter().map(|it| {
            let longest = it.calls.first().map(|call| format!("{} ({})", call.name, duration(call.seconds)));
            row([it.rank.to_string(), it.location.clone(), longest.unwrap_or_default()], times(it))
        }));
        if left_out > 0 {
            let mut others = vec![String::new(); rows[0].len()];
            others[1] = format!("({left_out} others)");
            rows.insert(MAX_RANK_ROWS / 2, others);
        }
        if self.per_rank.len() > 1 {
            let over_ranks = |combine: fn(f64, f64) -> f64| {
                let all = self.per_rank.iter().map(times);
                all.reduce(|a, b| std::array::from_fn(|column| combine(a[column], b[column])))
                    .unwrap_or_default()
            };
            let mean = over_ranks(|a, b| a + b).map(|sum| sum / self.per_rank.len() as f64);
            let statistics = [("min", over_ranks(f64::min)), ("mean", mean), ("max", over_ranks(f64::max))];
            rows.extend(
                statistics.map(|(name, times)| row([name.to_owned(), String::new(), String::new()], times)),
            );
        }
        let figures = ["computing", "in calls", "of that waiting", "and in transfer", "on critical path"];
        Table::new(&["rank", "location", "longest in"], &figures).with_rows(rows)
    }

    fn call_sites_table(&self) -> Table {
        let rows = self.call_sites.iter().map(|it| (at(&it.total.name, &it.location), &it.total));
        self.costs_table("call", rows.collect())
    }

    fn regions_table(&self) -> Table {
        self.costs_table("region", self.regions.iter().map(|it| (it.name.clone(), it)).collect())
    }

    fn costs_table(&self, heading: &str, costs: Vec<(String, &NamedTime)>) -> Table {
        let total = self.rank_seconds();
        let row = |name, costs: &[(String, &NamedTime)]| {
            let sum = |figure: fn(&NamedTime) -> u64| {
                costs.iter().map(|(_, it)| figure(it)).fold(0, u64::saturating_add)
            };
            let time = costs.iter().map(|(_, it)| it.seconds).sum();
            let [bytes, wan_bytes] = [sum(|it| it.bytes), sum(|it| it.wan_bytes)].map(size);
            [name, sum(|it| it.count).to_string(), duration(time), percent(time, total), bytes, wan_bytes]
        };
        let (shown, rest) = costs.split_at(costs.len().min(MAX_ROWS));
        let others = (!rest.is_empty()).then(|| row(format!("({} others)", rest.len()), rest));
        let rows = shown.chunks(1).map(|one| row(one[0].0.clone(), one));
        Table::new(&[heading], &["count", "time", "share", "sent", "between sites"])
            .with_rows(rows.chain(others))
    }

    fn critical_path_table(&self) -> Table {
        let path = &self.critical_path;
        let parts = [
            ("computing".to_owned(), path.compute_seconds),
            ("in calls".to_owned(), path.call_seconds),
            (
                format!("{}, {} between sites", counted(path.messages, "message"), path.wan_messages),
                path.message_seconds,
            ),
        ];
        Table::new(&["part"], &["time", "share"])
            .with_rows(parts.map(|(part, time)| [part, duration(time), percent(time, path.seconds)]))
    }

    fn sites_table(&self) -> Table {
        let (names, figures) = SiteTraffic::HEADINGS.split_at(3);
        Table::new(names, figures).with_rows(self.sites.iter().map(SiteTraffic::row))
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
        writeln!(f, "{}\n\nVerdict", self.headline())?;
        self.sentences().iter().try_for_each(|sentence| writeln!(f, "{}", printable(sentence)))?;
        write!(f, "\n{}", self.verdict_table())?;
        self.tables().chain([traffic]).try_for_each(|(title, table)| write!(f, "\n{title}\n{table}"))
    }
}
