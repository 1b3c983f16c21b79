//! Sites, clusters, nodes and links, their file formats, and the placing of ranks.
//!
//! A [`Topology`] describes machines; a [`Placement`] puts the ranks of a job on them.
//!
//! ```
//! use tierlink_topology::{Level, MapBy, Placement, Topology};
//!
//! let topology = Topology::parse(
//!     r#"
//!     [[site]]
//!     name = "lyon"
//!
//!     [[site.cluster]]
//!     name = "nova"
//!     nodes = "nova-[1-3]"
//!     slots = 2
//!     "#,
//! )?;
//! let placement = Placement::map(topology, None, MapBy::Slot)?;
//! assert_eq!(placement.location(5).to_string(), "lyon/nova/nova-3");
//! assert_eq!(placement.shared_level(0, 5), Some(Level::Cluster));
//! # Ok::<(), tierlink_topology::Error>(())
//! ```
//!
//! Sites, clusters and nodes are named by their index in [`Topology::sites`], [`Topology::clusters`] and
//! [`Topology::nodes`]. A method that takes an index panics if it is out of range.
//!
//! # Stability
//! The API is what this documentation shows. Serde's form of these types is for messages between programs of one
//! release; to store a topology, write its file with [`Topology::to_toml`].

mod access;
mod draw;
mod error;
mod figures;
mod formats;
pub mod hostlist;
pub mod limits;
mod mapping;
// For tierlink's own crates, as `table` is.
#[doc(hidden)]
pub mod measured;
mod parts;
mod placement;
mod spec;
// For tierlink's own crates; no part of the API, and any release may change it.
#[doc(hidden)]
pub mod table;
#[doc(hidden)]
pub mod text;
mod topology;
pub mod units;
mod validate;

pub use access::{Access, LaunchMethod};
pub use error::{Error, ErrorKind};
pub use figures::{Figures, Stated};
pub use formats::{EXAMPLE, Format};
pub use mapping::{MapBy, Mapping};
pub use parts::{Cluster, Level, Node, Site};
pub use placement::{Location, Placement};
pub use spec::{ClusterSpec, LinkSpec, NodeSpec, SiteSpec, Spec};
pub use topology::Topology;

type Result<T, E = Error> = std::result::Result<T, E>;
