//! Collectives. Each is described once, and all its forms share that description, and so one plan and one executor.
//!
//! | module | job |
//! | --- | --- |
//! | [`movement`], [`reduction`], [`varied`], [`objects`] | The public methods, with the forms of an operation side by side |
//! | `half_precision` | A sum that is composed of those |
//! | [`forms`] | Runs a description as a blocking, scoped or async call |
//! | [`fixed_blocks`], [`varied_blocks`], [`object_broadcast`] | The descriptions, and the checks of their buffers |

mod fixed_blocks;
mod forms;
#[cfg(feature = "half")]
mod half_precision;
mod movement;
mod object_broadcast;
mod objects;
mod reduction;
mod varied;
mod varied_blocks;

pub(super) use self::fixed_blocks::{allgather, alltoall, barrier, broadcast};
#[cfg(feature = "half")]
pub use self::half_precision::HalfPrecisionSum;
