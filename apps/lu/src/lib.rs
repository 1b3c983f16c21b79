//! A dense LU solver for ranks on one node, one cluster or several sites.
//!
//! A [`Plan`] lays the matrix on the machines. A [`Factorization`] advances over it panel by panel, and can
//! be saved and restored on other ranks in between. It ends as [`Factors`], which solve any number of
//! systems. [`System`] does all of that for a generated matrix, a file or a matrix in memory, and refines the
//! answer until it is known to be accurate. A [`Job`] also finds the scalar that its files need, and writes the solution.
//!
//! The entries are any [`Scalar`]. Where no argument shows which, a function gives `f64`, and has a twin for the others
//! whose name ends in `_as`.
//!
//! ```
//! use tierlink_lu::{Factorization, Machines, Options, Plan};
//! use tierlink_matrix::Dense;
//!
//! fn solve(world: &tierlink::Comm) -> tierlink_lu::Result<Vec<f64>> {
//!     let plan = Plan::choose(&Machines::of(world)?, 100, &Options::new())?;
//!     let a = Dense::from_fn(world, plan.layout().clone(), |i, j| if i == j { 101.0 } else { 1.0 })?;
//!     let factors = Factorization::new(a, plan.pivoting())?.finish()?;
//!     let mut x = vec![200.0; 100];
//!     factors.solve(&mut x)?;
//!     Ok(x)
//! }
//! # let solutions = tierlink::testing::World::flat(2).run(|world| solve(world).map_err(tierlink::Error::other));
//! # assert!(solutions.concat().iter().all(|x| (x - 1.0).abs() < 1e-12));
//! ```
//!
//! Whatever takes a communicator, or belongs to something that did, is collective unless it says
//! otherwise. Vectors are whole on every rank, and several of them follow each other in one slice.

mod accuracy;
mod checkpoint;
mod error;
mod factor;
mod grid;
mod job;
mod kernel;
mod number;
mod original;
mod pace;
mod plan;
mod refinement;
mod residuals;
mod scalar;
mod scaling;
mod sensitivity;
mod solution;
mod solve;
mod speed;
mod system;

pub use checkpoint::verify_shard;
pub use error::{Error, Result, Shortcoming};
pub use factor::{Factorization, Pivoting, Progress};
pub use job::{Event, Job, Outcome};
#[doc(hidden)] // For the benchmark.
pub use kernel::Kernels;
pub use plan::{Machines, Options, Plan};
pub use scalar::Scalar;
pub use solution::{Precision, Solution};
pub use solve::Factors;
pub use speed::{Reading, Speed, Speedometer};
pub use system::System;
pub use tierlink_matrix::{Complex, Complex32};
