//! What programs call. Each method checks its arguments, describes a task, and hands that to the engine in one
//! of three ways: blocking, in a scope, or owning its buffers.

mod cartesian;
mod collective;
mod comm;
mod context;
mod exchange;
mod graph;
mod ids;
mod parts;
mod point_to_point;
mod probe;
mod rank;
mod recovery;
mod request;
mod scope;
mod split;
mod start;
mod status;
pub mod untyped;
mod values;
mod window;

pub use cartesian::Cartesian;
#[cfg(feature = "half")]
pub use collective::HalfPrecisionSum;
pub use comm::{Comm, Region};
pub use graph::Graph;
pub use parts::{Parts, PartsMut};
pub use probe::Matched;
pub(crate) use rank::Rank;
pub use request::{Request, wait_all, wait_any};
pub use scope::Scope;
pub use status::{Any, Probed, Source, Status, Tag};
pub use window::{Number, Window, WindowLock, WindowOp};
