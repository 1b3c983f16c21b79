//! Message passing across nodes, clusters and sites, with no C MPI.
//!
//! A job is a number of processes, its *ranks*, which `tierlink run` starts. Each calls [`run`] and gets the
//! [`Comm`] of all ranks, with messages and collectives that follow the topology. Started by itself, the same
//! program is a job of one rank.
//!
//! ```
//! use tierlink::{Level, Sum};
//!
//! fn main() -> tierlink::Result<()> {
//!     tierlink::run(|world| {
//!         let mut sums = vec![world.rank() as f64; 1024];
//!         world.allreduce(&mut sums, Sum)?;
//!
//!         let site = world.split_by(Level::Site)?;
//!         let place = world.location(world.rank()).to_string();
//!         if let Some(places) = site.gather_object(0, &place)? {
//!             println!("{} ranks here: {places:?}", site.size());
//!         }
//!         Ok(())
//!     })
//! }
//! ```
//!
//! A call comes in up to three forms:
//!
//! | form | buffers | example |
//! | --- | --- | --- |
//! | blocking | borrowed for the call | [`Comm::allreduce`] |
//! | in a [scope](Comm::scope) | borrowed until the scope ends | [`Scope::allreduce`] |
//! | async, on any executor | owned by the [`Request`] | [`Comm::allreduce_async`] |
//!
//! Its name says what it moves:
//!
//! | name | data |
//! | --- | --- |
//! | `gather`, `gather_into` | slices of an [`Element`], as they lie in memory; `_into` writes to the caller's buffer |
//! | `gather_varied`, `gather_varied_into` | the same, with a length that differs from rank to rank |
//! | `gather_object` | any serde type |
//!
//! Arguments come in one order: the other rank or the root, the tag, the input, the output, the operator.
//!
//! A [`Window`] lets ranks read and write each other's memory with no matching call.
//!
//! [`testing`] runs ranks as threads on any hierarchy.
//!
//! # Objects
//! An object arrives as it was sent, or receiving it is an error. The receiver serialises what it has decoded, and
//! compares a 64-bit digest of that with the sender's, so its type needs both of serde's traits.
//!
//! The digest covers what serde sees: the values, their primitive types, and the names and order of structs, variants
//! and fields. So `&str` arrives as `String`, `&[T]` as `Vec<T>` and `Box<T>` as `T`, and two programs can each define
//! the same struct. Anything else is a [`Mismatch`](ErrorKind::Mismatch) that names both types. An array is a tuple to
//! serde, not a `Vec`. The check looks at the value, so `None` fits any `Option` and an empty sequence any other. It
//! leaves out the order within a sequence or map, since a `HashSet` has a new one each time. The sender serialises a value twice, and it must be the same both times. A value that is received under another Rust
//! name than it was sent, such as `T` for `Box<T>`, may nest as deeply as 1 MiB of stack allows.
//!
//! | type | result |
//! | --- | --- |
//! | Has a `#[serde(skip)]` field | The field is no part of the object, and the receiver gets its default |
//! | Has a `#[serde(skip)]` variant | The variants behind it are errors, since serde numbers them in two ways; put it last |
//! | Changes a value as it decodes it | An error for each value that changes |
//! | Uses `untagged`, `tag`, `flatten` or `skip_serializing_if`; `serde_json::Value` | An error, since the encoding does not describe itself; send it as JSON text |
//!
//! # Forks
//! A process that a rank forks is no part of the job. Its calls fail with [`JobEnded`](ErrorKind::JobEnded), and
//! nothing that it drops, nor its exit, disturbs the rank. [`std::process::Command`] works as in any program.
//!
//! # Stability
//! The API is what this documentation shows, but for [`untyped`]. Any release may change the words of an error, so match on its
//! [`kind`](Error::kind). The only foreign crates in signatures are serde 1 and bytemuck 1, and with
//! their features half 2 and num-complex 0.4.
//!
//! # Features
//! `quic`, on by default, adds QUIC and TLS, whose cryptography compiles some C and assembly. Without it there
//! are shared memory and TCP, and a job spans nodes only with `--encrypt wan`, and sites only with `--encrypt none`.
//!
//! `half` and `num-complex`, also on by default, add the built-in operators on `f16` and `bf16`, and on complex numbers.

mod api;
mod call_site;
mod connect;
mod driver;
mod element;
mod emulate;
mod engine;
mod error;
mod frame;
#[cfg(any(test, fuzzing))]
#[doc(hidden)]
pub mod fuzzing;
mod group;
mod job;
mod link;
mod memory;
mod object;
mod op;
pub mod planning;
#[cfg(feature = "quic")]
mod quic;
mod raw;
mod sigpipe;
pub mod testing;
mod timer;

/// What [`describe_element!`] expands to. It is no part of the API.
#[doc(hidden)]
pub mod __describe {
    pub use inventory::submit;

    pub use crate::element::{Description, Field};
}

/// Topology files, and placing ranks on them: the crate `tierlink-topology`.
pub use tierlink_topology as topology;
pub use tierlink_topology::{Figures, Level, Location, Placement, Topology};

#[cfg(feature = "half")]
pub use self::api::HalfPrecisionSum;
pub use self::api::untyped;
pub use self::api::{
    Any, Cartesian, Comm, Graph, Matched, Number, Parts, PartsMut, Probed, Region, Request, Scope, Source,
    Status, Tag, Window, WindowLock, WindowOp, wait_all, wait_any,
};
pub use self::element::{Bool, Element, Value};
pub use self::error::{Error, ErrorKind, Result};
pub use self::job::{Job, Options, run};
pub use self::link::LinkKind;
pub use self::op::{
    And, BitAnd, BitOr, BitXor, Custom, ExactSum, Located, Max, MaxAt, Min, MinAt, Op, Or, Product, Sum, Xor,
};
pub use tierlink_control::{JoinConfig, Transport, UnknownChoice};
