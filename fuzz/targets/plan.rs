//! A deployment's plan, and its control parameters.

#![no_main]

use std::sync::LazyLock;

use tierlink_deploy::{Control, Manifest, Problem};
use tierlink_topology::Topology;

static TOPOLOGY: LazyLock<Topology> = LazyLock::new(|| {
    Topology::parse(include_str!("../seeds/topology/grid.toml")).expect("the seed is sound")
});
static MANIFEST: LazyLock<Manifest> = LazyLock::new(|| {
    let text = "name = 'app'\nranks = 'group.count <= 3 and even(each.size)'\n[[build]]\npath = 'app'";
    Manifest::parse(text, "app.toml".as_ref()).expect("it is sound")
});

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let file = tierlink_fuzz::file_of(input);
    let control = Control::read(file.path()).unwrap_or_default();
    if let Ok(problem) = Problem::new(&MANIFEST, &TOPOLOGY, control) {
        let _ = problem.read_plan(file.path());
    }
});
