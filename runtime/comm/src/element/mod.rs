//! The types that travel as they lie in memory, and the fingerprints by which ranks compare them.
//!
//! A fingerprint has 32 bits, so about one mistaken pair of types in four billion is taken for equal.

mod boolean;
mod description;
mod element_type;
mod executable;
mod names;
mod traits;

pub use self::boolean::Bool;
pub use self::description::{Description, Field};
pub(crate) use self::element_type::{Amount, ElementType};
pub(crate) use self::names::{fingerprint, short_name};
pub use self::traits::{Element, Value};
