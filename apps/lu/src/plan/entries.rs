//! What the type of a matrix's entries means for memory, traffic and speed.

use serde::{Deserialize, Serialize};

use crate::number::Number;

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(crate) struct Entries {
    /// The bytes of an entry of the factors, and so of a panel.
    pub bytes: usize,
    /// The bytes that a rank holds for each entry.
    pub stored_bytes: usize,
    /// The time of an operation on entries, as a multiple of that for `f64`.
    pub cost: f64,
}

impl Entries {
    /// A vector has twice as many lanes for `f32`, and a complex operation is four real ones.
    pub fn of<T: Number>() -> Self {
        let (bytes, operations) = (size_of::<T>(), (T::PARTS * T::PARTS) as f64);
        Self { bytes, stored_bytes: bytes, cost: if T::IS_SINGLE { operations / 2.0 } else { operations } }
    }

    /// Factors in single precision, beside the matrix in double.
    pub fn mixed<T: Number>() -> Self {
        let Self { bytes, cost, .. } = Self::of::<T::Double>();
        Self { bytes: bytes / 2, stored_bytes: bytes + bytes / 2, cost: cost / 2.0 }
    }
}

impl Default for Entries {
    fn default() -> Self {
        Self::of::<f64>()
    }
}

/// How each rank computes.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(super) struct Workload {
    pub entries: Entries,
    pub threads: usize,
}
