//! A plan as a TOML file.

use std::path::Path;

use serde::{Deserialize, Serialize};
use tierlink_topology::Node;
use tierlink_topology::text::{self, quoted, suggestion};

use crate::{Error, Plan, Problem, Result};

const VERSION: u32 = 1;

/// Only the decisions: builds and grids follow from them.
#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct PlanFile {
    version: u32,
    application: String,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    groups: Vec<usize>,
    /// By rank.
    nodes: Vec<String>,
}

impl Plan {
    /// Writes the plan to a file, which may be edited. The file appears whole or not at all.
    ///
    /// # Errors
    /// If the file cannot be written.
    pub fn save(&self, path: impl AsRef<Path>) -> Result<()> {
        let path = path.as_ref();
        let nodes =
            (0..self.placement.size()).map(|rank| self.placement.location(rank).node().to_owned()).collect();
        let file = PlanFile {
            version: VERSION,
            application: self.application.clone(),
            groups: self.group_sizes.clone(),
            nodes,
        };
        let text = toml::to_string_pretty(&file).map_err(std::io::Error::other);
        text.and_then(|text| tierlink_files::replace(path, |out| out.write_all(text.as_bytes())))
            .map_err(Error::unstored(path))
    }
}

impl Problem<'_> {
    /// Reads a saved plan, and checks it against this problem.
    ///
    /// # Errors
    /// If the file is malformed, is another application's, or breaks a requirement.
    pub fn read_plan(&self, path: impl AsRef<Path>) -> Result<Plan> {
        let path = path.as_ref();
        let file: PlanFile =
            text::from_toml(&text::read(path)?, VERSION).map_err(|error| error.in_file(path))?;
        if file.application != self.manifest().name() {
            let (planned, given) = (quoted(&file.application), quoted(self.manifest().name()));
            return Err(Error::in_file(path, format_args!("this is a plan for {planned}, not for {given}")));
        }
        let topology = self.topology();
        let nodes = file.nodes.iter().map(|name| {
            topology.node_named(name).ok_or_else(|| {
                let hint = suggestion(name, topology.nodes().iter().map(Node::name));
                Error::in_file(path, format_args!("node {} is not in the topology{hint}", quoted(name)))
            })
        });
        self.accept(nodes.collect::<Result<_>>()?, &file.groups).map_err(|error| Error::in_file(path, error))
    }
}
