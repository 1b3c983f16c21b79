//! MagPIe cluster files: `cluster 0`, then `process 0 1 2 3`.
//!
//! MagPIe's clusters are a wide-area network apart, so each becomes a site. The file names no host:
//! process N gets a node `processN` of one slot.

use super::content_lines;
use super::rankfile::{Seat, Seats};
use crate::spec::Origin;
use crate::text::{quoted, suggestion};
use crate::validate::node_count;
use crate::{ClusterSpec, Error, NodeSpec, Result, SiteSpec, Spec};

pub(super) fn parse(text: &str) -> Result<Spec> {
    parse_with_seats(text).map(|(spec, _)| spec)
}

pub(super) fn parse_with_seats(text: &str) -> Result<(Spec, Vec<Seat>)> {
    let mut reader = Reader::default();
    for (line, content) in content_lines(text) {
        reader.line(line, content).map_err(|error| error.at(line))?;
    }
    let site = |cluster: ClusterSpec| SiteSpec {
        origin: cluster.origin,
        ..SiteSpec::new(cluster.name.clone(), vec![cluster])
    };
    Ok((Spec::new(reader.clusters.into_iter().map(site).collect()), reader.seats.finish()?))
}

#[derive(Default)]
struct Reader {
    clusters: Vec<ClusterSpec>,
    seats: Seats,
    processes: usize,
}

impl Reader {
    fn line(&mut self, line: usize, content: &str) -> Result<()> {
        let origin = Origin(Some(line));
        let mut words =
            content.split(|c: char| c.is_whitespace() || c == ',').filter(|word| !word.is_empty());
        match words.next().unwrap_or_default().to_lowercase().as_str() {
            "cluster" => {
                let (Some(id), None) = (words.next(), words.next()) else {
                    return Err(Error::invalid("`cluster` takes one number"));
                };
                self.clusters
                    .push(ClusterSpec { origin, ..ClusterSpec::new(format!("cluster{id}"), Vec::new()) });
            }
            "process" => {
                let cluster = (self.clusters.last_mut())
                    .ok_or_else(|| Error::invalid("`process` comes before any `cluster`"))?;
                for rank in words {
                    let host = format!("process{rank}");
                    self.seats.add(rank, Seat { host: host.clone(), line })?;
                    cluster.nodes.push(NodeSpec { origin, ..NodeSpec::new(host, 1) });
                    self.processes += 1;
                    node_count(self.processes)?;
                }
            }
            other => {
                let hint = suggestion(other, ["cluster", "process"]);
                return Err(Error::invalid(format!("unknown keyword {}{hint}", quoted(other))));
            }
        }
        Ok(())
    }
}
