//! From a tierlink trace to a task graph, a schedule and a placement.
//!
//! | module | its job |
//! | --- | --- |
//! | `formats`, `model` | Reading and exporting traces, and holding one, or a [`Part`], on one clock |
//! | `activity`, `summary`, `report` | What ranks waited for, the [`Verdict`] and totals, and the web page |
//! | `network`, `buffers`, `replay` | Predicting a trace's time on other machines |
//! | `graph`, `schedule` | Task graphs, and list scheduling, which also works without a trace |
//! | `place` | Choosing a node for each rank |
//!
//! ```
//! use tierlink_topology::Topology;
//! use tierlink_trace::{Trace, place};
//!
//! # let folder = tempfile::tempdir()?;
//! # let traces = folder.path().join("intel");
//! # std::fs::write(&traces, "CLKPERIOD 1.0E-7\nNCPUS 2\n\
//! #     10 SENDMSG 2 1 FROM 1 TO 2 LEN 64 FUNCTION 0\n20 RECVMSG 2 1 BY 2 FROM 1 LEN 64 FUNCTION 0\n")?;
//! // The folder of `tierlink run --trace`, or a file of Intel Trace Collector text.
//! let trace = Trace::read(traces)?;
//! assert_eq!(trace.summary().bytes, 64);
//!
//! let candidates = place(&trace, &Topology::from_hosts("a:1,b:2")?, 1)?;
//! print!("{}", candidates.best().placement().to_rankfile());
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod activity;
mod buffers;
mod error;
mod formats;
mod graph;
mod lines;
mod model;
mod network;
mod place;
mod replay;
mod report;
mod schedule;
mod speeds;
mod summary;
mod svg;
mod text;
mod traffic;

pub use error::{Error, Result};
pub use formats::Format;
#[doc(hidden)] // For the command line, which keeps its outputs off them.
pub use formats::files_in;
pub use graph::{Edge, Graph, Node};
pub use model::{Part, RankList, Trace};
pub use place::{Candidate, Candidates, Method, place};
pub use replay::Replay;
pub use schedule::{Algorithm, Booking, Problem, Schedule, Sharing};
pub use summary::{
    CallSite, Cause, CriticalPath, Finding, Levels, NamedTime, Prediction, RankTime, Reach, Summary, Verdict,
    Volume,
};
pub use traffic::{Flow, Traffic};
