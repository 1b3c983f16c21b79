//! From a tierlink trace to a task graph, a schedule and a placement.
//!
//! ```no_run
//! use tierlink_topology::Topology;
//! use tierlink_trace::{Trace, place};
//!
//! let trace = Trace::read("traces")?;
//! println!("{}", trace.summary());
//!
//! let candidates = place(&trace, &Topology::read("grid.toml")?, 1)?;
//! std::fs::write("ranks", candidates.best().placement().to_rankfile())?;
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod error;
mod formats;
mod graph;
mod lines;
mod model;
mod place;
mod report;
mod schedule;
mod speeds;
mod summary;
mod svg;
mod text;
mod traffic;

pub use error::{Error, Result};
pub use formats::Format;
pub use graph::{Edge, Graph, Node};
pub use model::Trace;
pub use place::{Candidate, Candidates, Method, Replay, place};
pub use schedule::{Algorithm, Booking, Problem, Schedule, Sharing};
pub use summary::{CriticalPath, Levels, NamedTime, RankTime, Summary, Volume};
pub use traffic::{Flow, Traffic};
