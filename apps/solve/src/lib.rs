//! Solves a dense linear system on whichever nodes of a grid will do it soonest, from a sequential program.
//!
//! It measures the nodes and links, predicts the time on promising sets of nodes, and runs the best. It then
//! holds the job to that prediction, moves it if that pays, and resumes it after a loss.
//!
//! ```
//! use tierlink_solve::{Problem, Solver, Topology};
//!
//! fn main() -> Result<(), Box<dyn std::error::Error>> {
//!     // This program is also what runs on the nodes.
//!     tierlink_solve::serve_if_asked();
//!
//!     let topology = Topology::from_hosts("localhost")?; // or Topology::read("grid.toml")
//!     let problem = Problem::dense(2, &[2.0, 0.0, 1.0, 4.0])?.with_vectors(vec![4.0, 8.0])?;
//!     let report = Solver::new(topology).no_history().solve(&problem)?;
//!     assert_eq!(report.solution.x, [1.0, 2.0]);
//!     Ok(())
//! }
//! ```
//!
//! [`contract`] holds any job that reports its progress to a prediction.

pub mod contract;
mod dispatch;
mod error;
mod problem;
mod protocol;
mod rank;
mod report;
mod run;
mod select;
mod signals;
mod solver;
mod survey;

pub use error::{Error, Result};
pub use problem::Problem;
pub use rank::serve_if_asked;
pub use report::{Breakdown, Candidate, Entry, Event, LinkForecast, NodeForecast, Report, Selection};
pub use solver::{Checkpoints, Solver};
pub use tierlink_launch::{Login, Settings};
pub use tierlink_lu::{Pivoting, Solution};
pub use tierlink_matrix::Shape;
pub use tierlink_topology::Topology;
