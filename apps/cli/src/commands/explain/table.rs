//! Predictions, one algorithm to a row.

use serde_json::{Map, Value, json};
use tierlink_collectives::{Choice, Method, Prediction, Reach};
use tierlink_topology::text::{rounded_size, rounded_time};
use tierlink_topology::units::format_bytes;

const LEVELS: [(Reach, &str); 4] = [
    (Reach::BetweenSites, "between sites"),
    (Reach::BetweenClusters, "between clusters"),
    (Reach::BetweenNodes, "between nodes"),
    (Reach::WithinNodes, "within nodes"),
];

pub(super) struct Row {
    pub choice: Choice,
    pub prediction: Prediction,
}

impl Row {
    fn segment_bytes(&self) -> Option<usize> {
        Some(self.choice.segment_bytes).filter(|&bytes| bytes < usize::MAX)
    }

    /// The algorithm, and how it cuts the data.
    pub fn describe(&self) -> String {
        let Choice { algorithm, window, .. } = self.choice;
        match self.segment_bytes() {
            Some(bytes) => format!(
                "{algorithm}, in segments of {}, up to {window} at a time",
                format_bytes(bytes as u64)
            ),
            None => format!("{algorithm}, in one piece"),
        }
    }

    pub fn to_json(&self) -> Value {
        let traffic = LEVELS.iter().map(|&(reach, name)| {
            let volume = self.prediction.volume(reach)?;
            Some((name.replace(' ', "_"), json!({ "bytes": volume.bytes, "messages": volume.messages })))
        });
        json!({
            "algorithm": self.choice.algorithm.name(),
            "segment_bytes": self.segment_bytes(),
            "window": self.choice.window,
            "seconds": self.prediction.seconds(),
            "method": self.method(),
            "traffic": traffic.collect::<Option<Map<_, _>>>(),
        })
    }

    fn method(&self) -> &'static str {
        match self.prediction.method() {
            Method::Simulated => "simulated",
            Method::Extrapolated => "extrapolated",
            _ => "estimated",
        }
    }
}

pub(super) fn render(rows: &[Row]) -> String {
    let line = |name: &str, time: &str, levels: [String; 4], method: &str| {
        let levels: String = levels.iter().map(|level| format!("{level:>18}")).collect();
        format!("{name:18}{time:>10}{levels}  {method}").trim_end().to_owned() + "\n"
    };
    let mut text = line("algorithm", "time", LEVELS.map(|(_, name)| name.to_owned()), "");
    for row in rows {
        let seconds = rounded_time(row.prediction.seconds());
        let levels = LEVELS.map(|(reach, _)| match row.prediction.volume(reach) {
            Some(volume) => rounded_size(volume.bytes),
            None => "?".to_owned(),
        });
        text += &line(row.choice.algorithm.name(), &seconds, levels, row.method());
    }
    text
}
