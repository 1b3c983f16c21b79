//! What a job's ranks have seen of the ways between its sites, for `tierlink status` and for traces.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;

use serde::{Deserialize, Serialize};

use crate::text::{rounded_size, rounded_time};

/// A shorter transfer may have gone no further than the sender's buffers.
const LEAST_SECONDS_FOR_A_RATE: f64 = 0.05;

/// The traffic from one site to another over one kind of route, since the job began.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct SiteTraffic {
    /// The sending site's name.
    pub from: String,
    /// The receiving site's name.
    pub to: String,
    /// Such as `QUIC` or `relay`.
    pub route: String,
    /// What was sent, with tierlink's headers.
    pub bytes: u64,
    /// How long the busiest pair of ranks was sending.
    pub sending_seconds: f64,
    /// The least of the connections' smoothed round trips. A relay has none.
    pub round_trip_seconds: Option<f64>,
    /// How many packets were sent, where that is known.
    pub packets: u64,
    /// How many of those were lost.
    pub lost_packets: u64,
    /// How often a pair of ranks has moved to a new connection.
    pub reconnections: u64,
    /// The longest that one rank's sends to another have waited for credit, in all.
    pub credit_wait_seconds: f64,
}

impl SiteTraffic {
    /// The columns of [`Self::row`]: three of names, and then the figures.
    pub const HEADINGS: [&str; 9] =
        ["from", "to", "route", "sent", "rate", "round trip", "loss", "reconnections", "credit wait"];

    /// Joins those of the same sites and route.
    pub fn merged(parts: impl IntoIterator<Item = Self>) -> Vec<Self> {
        let mut merged = BTreeMap::new();
        for part in parts {
            match merged.entry((part.from.clone(), part.to.clone(), part.route.clone())) {
                Entry::Vacant(entry) => drop(entry.insert(part)),
                Entry::Occupied(mut entry) => entry.get_mut().add(&part),
            }
        }
        merged.into_values().collect()
    }

    fn add(&mut self, other: &Self) {
        self.bytes = self.bytes.saturating_add(other.bytes);
        self.sending_seconds = self.sending_seconds.max(other.sending_seconds);
        self.round_trip_seconds =
            self.round_trip_seconds.into_iter().chain(other.round_trip_seconds).reduce(f64::min);
        self.packets = self.packets.saturating_add(other.packets);
        self.lost_packets = self.lost_packets.saturating_add(other.lost_packets);
        self.reconnections = self.reconnections.saturating_add(other.reconnections);
        self.credit_wait_seconds = self.credit_wait_seconds.max(other.credit_wait_seconds);
    }

    /// The figures for a person. What is not known is a dash.
    pub fn row(&self) -> [String; 9] {
        let known = |text: Option<String>| text.unwrap_or_else(|| "-".to_owned());
        let mbit = 8e-6 * self.bytes as f64 / self.sending_seconds;
        let percent = 100.0 * self.lost_packets as f64 / self.packets as f64;
        [
            self.from.clone(),
            self.to.clone(),
            self.route.clone(),
            rounded_size(self.bytes),
            known((self.sending_seconds >= LEAST_SECONDS_FOR_A_RATE).then(|| format!("{mbit:.1} Mbit/s"))),
            known(self.round_trip_seconds.map(rounded_time)),
            known((self.packets > 0).then(|| format!("{percent:.1}%"))),
            self.reconnections.to_string(),
            rounded_time(self.credit_wait_seconds),
        ]
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ranks_that_send_together_add_their_rates() {
        let part = |route: &str, round_trip_seconds| SiteTraffic {
            from: "a".into(),
            to: "b".into(),
            route: route.into(),
            bytes: 1 << 20,
            sending_seconds: 1.0,
            round_trip_seconds,
            packets: if route == "relay" { 0 } else { 100 },
            lost_packets: 1,
            reconnections: 1,
            credit_wait_seconds: 0.5,
        };
        let merged =
            SiteTraffic::merged([part("QUIC", Some(0.03)), part("relay", None), part("QUIC", Some(0.02))]);
        let rows: Vec<_> = merged.iter().map(|traffic| traffic.row()[2..].join("|")).collect();
        assert_eq!(
            rows,
            ["QUIC|2.0 MiB|16.8 Mbit/s|20.0 ms|1.0%|2|500.0 ms", "relay|1.0 MiB|8.4 Mbit/s|-|-|1|500.0 ms"]
        );
    }
}
