//! Describing, packaging and deploying tierlink applications.
//!
//! Three inputs are kept apart, as in ADAGE (Lacour, Pérez and Priol, INRIA RR-5582, 2005): the application's
//! [`Package`], the machines' [`Topology`](tierlink_topology::Topology), and the user's [`Control`]
//! parameters. Together they are a [`Problem`]. A [`Planner`] solves it with a [`Plan`], a [`Deployment`]
//! carries that out, and each rank learns its part from [`Role`].
//!
//! ```no_run
//! use tierlink_deploy::{Control, Deployment, Locality, Package, Planner, Problem};
//! use tierlink_topology::Topology;
//!
//! let (package, topology) = (Package::open("heat.zip")?, Topology::read("grid.toml")?);
//! let plan = Locality.plan(&Problem::new(package.manifest(), &topology, Control::default())?)?;
//! println!("{plan}");
//! let outcome = Deployment::prepare(&package, &plan, "results")?.run(|job| job.tag_output(true))?;
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod constraint;
mod control;
mod deployment;
mod error;
pub mod limits;
mod manifest;
mod package;
mod plan;
mod role;

pub use constraint::{Constraint, Grid, SyntaxError};
pub use control::{Control, Objective, PlannerName};
pub use deployment::Deployment;
pub use error::Error;
pub use manifest::{Build, Manifest};
pub use package::{Entry, Package};
pub use plan::{Locality, Plan, Planner, Problem, Random, RoundRobin};
pub use role::Role;

/// A result whose error is this crate's, unless stated.
pub type Result<T, E = Error> = std::result::Result<T, E>;
