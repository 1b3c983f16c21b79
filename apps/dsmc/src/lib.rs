//! Direct simulation Monte Carlo of a rarefied gas in a plane channel, on the task farm of [`tierlink_farm`].
//!
//! ```
//! use tierlink_dsmc::{Settings, Study};
//!
//! let settings = Settings::parse("length = 1\ndensity_ratio = 0\ncollisions = false\nrealizations = 4")?;
//! let study = Study::new(&settings)?;
//! tierlink::run(|world| {
//!     let results = study.run(world, |_, _| {})?;
//!     let flow_rate = results.flows()[0].flow_rate().expect("the channel is open");
//!     assert!((flow_rate.mean() - 0.684).abs() < 0.05);
//!     Ok(())
//! })?;
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod autosave;
mod case;
mod cost;
mod flow;
mod output;
mod physics;
mod realization;
mod spread;
mod study;
mod sweep_files;

pub use case::{
    Case, CaseError, Cells, Scales, Settings, parse_length, parse_pressure, parse_temperature,
    parse_viscosity,
};
pub use cost::{CaseCost, Cost, Outlook, long_time};
pub use flow::{Equilibrium, Flow, State};
pub use output::{Folder, OutputError};
pub use spread::StateErrors;
pub use study::{Results, Study};
