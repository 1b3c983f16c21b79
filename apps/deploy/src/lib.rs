//! Describing, packaging and deploying tierlink applications.
//!
//! Three inputs are kept apart, as in ADAGE (Lacour, Pérez and Priol, INRIA RR-5582, 2005): the application's
//! [`Package`], the machines' [`Topology`](tierlink_topology::Topology), and the user's [`Control`]
//! parameters. Together they are a [`Problem`]. A [`Planner`] solves it with a [`Plan`], a [`Deployment`]
//! carries that out, and each rank learns its part from [`Role`].
//!
//! ```standalone_crate
//! use tierlink_deploy::{Control, Deployment, Locality, Package, Planner, Problem};
//! use tierlink_topology::Topology;
//!
//! tierlink_launch::run_agent_if_asked();
//! let folder = tempfile::tempdir()?;
//! let manifest = "name = 'greet'\nranks = 'square(size)'\nbuild = [{ command = 'echo' }]";
//! std::fs::write(folder.path().join("tierlink.toml"), manifest)?;
//!
//! let (package, topology) = (Package::open(&folder)?, Topology::from_hosts("localhost:6")?);
//! let plan = Locality.plan(&Problem::new(package.manifest(), &topology, Control::default())?)?;
//! assert_eq!(plan.placement().size(), 4);
//! let deployment = Deployment::prepare(&package, &plan, folder.path().join("results"))?;
//! assert_eq!(deployment.run(|job| job.tag_output(true))?.status(), 0);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod constraint;
mod control;
mod deployment;
mod error;
mod executable;
pub mod limits;
mod manifest;
#[doc(hidden)]
pub mod outputs;
mod package;
mod plan;
mod role;

pub use constraint::{Constraint, Grid, SyntaxError};
pub use control::{Control, Objective, PlannerName};
pub use deployment::{Additions, Deployment};
pub use error::Error;
pub use manifest::{Build, Manifest};
pub use package::{Entry, Package};
pub use plan::{Locality, Plan, Planner, Problem, Random, RoundRobin};
pub use role::Role;

/// A result whose error is this crate's, unless stated.
pub type Result<T, E = Error> = std::result::Result<T, E>;
