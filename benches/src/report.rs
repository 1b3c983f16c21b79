//! Results as a table, CSV or JSON.

use serde::Serialize;

/// The time of one [`Case`](crate::Case).
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Row {
    /// The workload's name.
    pub op: &'static str,
    /// The algorithm that was forced, or `auto`.
    pub algorithm: &'static str,
    /// The size of a message or block.
    pub bytes: usize,
    /// The size of the communicator.
    pub ranks: usize,
    /// The calls in each batch.
    pub iterations: u32,
    /// The time of one call or message, in the median batch.
    pub microseconds: f64,
    /// The same in the fastest batch.
    pub fastest_microseconds: f64,
    /// The same in the slowest batch.
    pub slowest_microseconds: f64,
}

/// The rows of one benchmark.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Report {
    pub(crate) rows: Vec<Row>,
}

impl Report {
    /// A report of these rows, in this order.
    pub fn new(rows: Vec<Row>) -> Self {
        Self { rows }
    }

    /// Rows of `op,bytes,ranks,microseconds` without a header, as `peer_bench.c` prints them. Where several
    /// algorithms were timed, the first field is `op/algorithm`.
    pub fn to_csv(&self) -> String {
        let compares = self.algorithms().len() > 1;
        let line = |Row { op, algorithm, bytes, ranks, microseconds, .. }: &Row| {
            let suffix = if compares { format!("/{algorithm}") } else { String::new() };
            format!("{op}{suffix},{bytes},{ranks},{microseconds:.3}\n")
        };
        self.rows.iter().map(line).collect()
    }

    /// A table for people.
    pub fn to_table(&self) -> String {
        let mut table = format!(
            "{:16}{:18}{:>6}{:>11}{:>9}{:>14}{:>14}{:>14}{:>11}\n",
            "op", "algorithm", "ranks", "bytes", "iters", "median us", "fastest us", "slowest us", "MB/s"
        );
        for row @ Row { op, algorithm, ranks, bytes, iterations, microseconds, .. } in &self.rows {
            let (fastest, slowest) = (row.fastest_microseconds, row.slowest_microseconds);
            let rate = if *op == "barrier" { 0.0 } else { *bytes as f64 / microseconds };
            table += &format!("{op:16}{algorithm:18}{ranks:6}{bytes:11}{iterations:9}");
            table += &format!("{microseconds:14.3}{fastest:14.3}{slowest:14.3}{rate:11.1}\n");
        }
        table
    }

    /// In order of first appearance.
    pub(crate) fn algorithms(&self) -> Vec<&'static str> {
        let mut names = Vec::new();
        for row in &self.rows {
            if !names.contains(&row.algorithm) {
                names.push(row.algorithm);
            }
        }
        names
    }
}
