//! What one rank puts into a checkpoint.

use std::borrow::Cow;

use bytemuck::Pod;
use serde::Serialize;

use crate::error::{Error, Result};
use crate::format::{Item, Kind};

/// Named items, to [save](crate::Checkpoints::save) together. All ranks give the same step, and the same names and kinds
/// in the same order.
#[must_use]
pub struct Snapshot<'a> {
    pub(crate) step: u64,
    items: Vec<(Item, Cow<'a, [u8]>)>,
    /// The first item that could not be added.
    mistake: Option<Error>,
}

impl<'a> Snapshot<'a> {
    /// `step` says how far the program has come, by a measure of its own.
    pub fn new(step: u64) -> Self {
        Self { step, items: Vec::new(), mistake: None }
    }

    /// This rank's elements of an array that runs through the ranks in their order. Their numbers may differ.
    pub fn array<T: Pod>(self, name: &str, elements: &'a [T]) -> Self {
        let kind =
            Kind::Array { element: std::any::type_name::<T>().to_owned(), element_bytes: size_of::<T>() };
        let bytes = match size_of::<T>() {
            0 => Err(Error::item(name, "has elements of no size")),
            _ => Ok(bytemuck::cast_slice(elements).into()),
        };
        self.with(name, kind, bytes)
    }

    /// A value that differs from rank to rank.
    pub fn state(self, name: &str, value: &impl Serialize) -> Self {
        self.with(name, Kind::State, encode(name, value))
    }

    /// A value that all ranks have. Rank 0's is kept.
    pub fn shared(self, name: &str, value: &impl Serialize) -> Self {
        self.with(name, Kind::Shared, encode(name, value))
    }

    fn with(mut self, name: &str, kind: Kind, bytes: Result<Cow<'a, [u8]>>) -> Self {
        match bytes {
            _ if self.items.iter().any(|(item, _)| item.name == name) => {
                self.mistake.get_or_insert(Error::item(name, "is given twice"));
            }
            Ok(bytes) => self.items.push((Item { name: name.to_owned(), kind, bytes: bytes.len() }, bytes)),
            Err(error) => _ = self.mistake.get_or_insert(error),
        }
        self
    }

    /// Copies the items' bytes to `data`, and describes them. An error is in words, for the other ranks to hear.
    pub(crate) fn copy_to(mut self, rank: usize, data: &mut Vec<u8>) -> Result<Vec<Item>, String> {
        self.mistake.map_or(Ok(()), |mistake| Err(mistake.to_string()))?;
        for (item, bytes) in self.items.iter_mut().filter(|(item, _)| item.kind == Kind::Shared && rank > 0) {
            (item.bytes, *bytes) = (0, Cow::default());
        }
        let total = self.items.iter().map(|(item, _)| item.bytes).sum();
        data.clear();
        data.try_reserve(total).map_err(|_| format!("there is no memory for a copy of {total} bytes"))?;
        self.items.iter().for_each(|(_, bytes)| data.extend_from_slice(bytes));
        Ok(self.items.into_iter().map(|(item, _)| item).collect())
    }
}

fn encode(name: &str, value: &impl Serialize) -> Result<Cow<'static, [u8]>> {
    let mut bytes = Vec::new();
    ciborium::into_writer(value, &mut bytes)
        .map_err(|error| Error::item(name, format!("cannot be encoded: {error}")))?;
    Ok(bytes.into())
}
