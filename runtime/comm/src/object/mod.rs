//! A serde value as a message: its encoding, and behind that a label by which the receiver checks its type.
//!
//! The encoding does not describe itself, so the bytes of one type often decode as another. The label has the
//! value's [shape](shape), which decides, and its type's name, for the error.

mod shape;

use std::any::type_name;

use serde::Serialize;
use serde::de::DeserializeOwned;

use self::shape::shape_of;
use crate::codec::{self, CodecError};
use crate::element::short_name;

/// What decoding may use of the stack while the type is in doubt: the bytes of a long vector can read as a tree
/// as deep as they are many. It is half of what a new thread has.
const DOUBTFUL_STACK_BYTES: usize = 1 << 20;

/// Why a message is not the object that was asked for.
#[derive(Debug)]
pub(crate) enum Refusal {
    Unlabelled,
    /// The names have module paths only if they differ in nothing else.
    OtherType {
        sent: String,
        expected: String,
    },
    /// The two ranks define the type differently, or it cannot be decoded at all.
    SameName {
        name: String,
        undecodable: Option<CodecError>,
    },
}

impl Refusal {
    pub fn describe(&self, sender: &str, receiver: &str) -> String {
        match self {
            Self::Unlabelled => format!("{sender} sent an object that does not name its type"),
            Self::OtherType { sent, expected } => {
                format!("{sender} sent an object of type {sent}, but {receiver} expected {expected}")
            }
            Self::SameName { name, undecodable: None } => {
                format!("{sender} sent an object of type {name}, but {receiver} defines {name} differently")
            }
            Self::SameName { name, undecodable: Some(cause) } => {
                format!(
                    "{sender} sent an object of type {name}, which {receiver} cannot decode as its {name}: {cause}"
                )
            }
        }
    }
}

pub(crate) fn encode<V: Serialize + ?Sized>(value: &V) -> Result<Vec<u8>, CodecError> {
    let (shape, name) = (shape_of(value)?, type_name::<V>());
    let mut message = codec::encode(value)?;
    message.extend([name.as_bytes(), &(name.len() as u32).to_ne_bytes(), &shape.to_ne_bytes()].concat());
    Ok(message)
}

pub(crate) fn decode<V: Serialize + DeserializeOwned>(message: &[u8]) -> Result<V, Refusal> {
    let (encoding, sent, shape) = split(message).ok_or(Refusal::Unlabelled)?;
    let refuse = |undecodable| refusal(sent, type_name::<V>(), undecodable);
    let has_our_name = sent == type_name::<V>();
    let stack_bytes = if has_our_name { usize::MAX } else { DOUBTFUL_STACK_BYTES };
    let value: V = codec::decode_within(encoding, stack_bytes).map_err(|cause| refuse(Some(cause)))?;
    let has_our_shape = shape_of(&value).is_ok_and(|ours| ours == shape);
    if has_our_shape || has_our_name && was_changed(&value, encoding) { Ok(value) } else { Err(refuse(None)) }
}

/// Whether decoding has changed the value, as a type may do, which explains another shape. The order of the bytes
/// does not count, since a `HashMap` has a new one each time.
fn was_changed<V: Serialize>(value: &V, encoding: &[u8]) -> bool {
    let histogram = |bytes: &[u8]| {
        let mut counts = [0usize; 256];
        bytes.iter().for_each(|&byte| counts[usize::from(byte)] += 1);
        counts
    };
    codec::encode(value).is_ok_and(|again| histogram(&again) != histogram(encoding))
}

/// The encoding, the type's name and the shape.
fn split(message: &[u8]) -> Option<(&[u8], &str, u64)> {
    let (rest, shape) = message.split_last_chunk()?;
    let (rest, name_len) = rest.split_last_chunk()?;
    let (encoding, name) = rest.split_at(rest.len().checked_sub(u32::from_ne_bytes(*name_len) as usize)?);
    Some((encoding, str::from_utf8(name).ok()?, u64::from_ne_bytes(*shape)))
}

fn refusal(sent: &str, expected: &str, undecodable: Option<CodecError>) -> Refusal {
    match (short_name(sent), short_name(expected)) {
        (name, _) if sent == expected => Refusal::SameName { name, undecodable },
        (sent, expected) if sent != expected => Refusal::OtherType { sent, expected },
        _ => Refusal::OtherType { sent: sent.to_owned(), expected: expected.to_owned() },
    }
}

#[cfg(test)]
mod tests;
