//! Tests of the public API, with ranks as threads.

mod checkpoint;
mod input;
mod output;
mod physics;
mod reproducibility;

use tierlink::testing::World;
use tierlink_dsmc::{Flow, Settings, Study};

/// Settings as a case file has them, but with `;` between lines.
fn study(settings: &str) -> Study {
    Study::new(&Settings::parse(&settings.replace(';', "\n")).unwrap()).unwrap()
}

fn simulate(world: World, study: &Study) -> Flow {
    world.run(|world| Ok(study.run(world, |_, _| {})?.flows()[0].clone())).remove(0)
}

#[track_caller]
fn assert_same_bits(a: &Flow, b: &Flow) {
    assert_eq!((a.flow_rate(), a.field(), a.along()), (b.flow_rate(), b.field(), b.along()));
}
