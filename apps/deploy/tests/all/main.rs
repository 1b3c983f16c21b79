//! Tests through the public API, in one binary since linking is slow.

mod brute_force;
mod constraint;
mod manifest;
mod package;
mod planners;
mod refusals;

use std::path::Path;

use tierlink_deploy::{Control, Manifest, Plan, Problem, Result};
use tierlink_topology::Topology;

/// An application that runs anywhere, with this constraint and these further keys.
fn application(ranks: &str, keys: &str) -> Manifest {
    let text = format!("name = 'app'\nranks = '''{ranks}'''\n{keys}\n[[build]]\ncommand = 'true'");
    Manifest::parse(&text, Path::new("app.toml")).unwrap()
}

fn plan(manifest: &Manifest, topology: &Topology, edit: impl FnOnce(&mut Control)) -> Result<Plan> {
    let mut control = Control::default();
    edit(&mut control);
    control.planner().plan(&Problem::new(manifest, topology, control.clone())?)
}
