//! Between the program's values and the engine's bytes.

use std::any::type_name;

use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::codec;
use crate::engine::task::Outcome;
use crate::error::{Error, Result};
use crate::memory::Payload;

pub(super) fn encode<V: Serialize + ?Sized>(value: &V) -> Result<Payload<'static>> {
    let bytes = codec::encode(value)
        .map_err(|error| Error::invalid(format!("cannot serialise {}: {error}", type_name::<V>())));
    bytes.map(Payload::owned)
}

/// `what` names the bytes in an error.
pub(super) fn decode<V: DeserializeOwned>(bytes: &[u8], what: impl FnOnce() -> String) -> Result<V> {
    codec::decode(bytes)
        .map_err(|error| Error::mismatch(format!("{} is no {}: {error}", what(), type_name::<V>())))
}

/// What the engine made or kept for a task, as the type that the task asked for.
pub(super) fn owned<B: 'static>(outcome: Outcome) -> Result<B> {
    let owned = outcome.owned.and_then(|owned| owned.downcast().ok());
    owned
        .map(|owned| *owned)
        .ok_or_else(|| Error::other(format!("the engine returned no {}", type_name::<B>())))
}
