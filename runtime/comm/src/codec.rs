//! The one place that knows how serde values become bytes, so that the encoding can be swapped.

use bincode::config::{Config, standard};
use serde::Serialize;
use serde::de::DeserializeOwned;

/// Why a value could not be encoded or decoded.
#[derive(Debug, Clone, thiserror::Error)]
#[error("{0}")]
pub(crate) struct CodecError(String);

impl serde::ser::Error for CodecError {
    fn custom<T: std::fmt::Display>(message: T) -> Self {
        Self(message.to_string())
    }
}

pub(crate) fn encode<V: Serialize + ?Sized>(value: &V) -> Result<Vec<u8>, CodecError> {
    bincode::serde::encode_to_vec(value, standard()).map_err(|error| CodecError(error.to_string()))
}

/// Decodes all of `bytes`. Lengths inside them can claim 64 MiB in all, or 64 GiB in 4 MiB of bytes or more.
pub(crate) fn decode<V: DeserializeOwned>(bytes: &[u8]) -> Result<V, CodecError> {
    // The limit is a compile-time constant, and each one is another copy of the decoder. An honest value fits
    // either way: one encoded byte decodes to at most a 16-byte integer.
    match bytes.len() {
        ..0x40_0000 => decode_with(bytes, standard().with_limit::<0x400_0000>()),
        _ => decode_with(bytes, standard().with_limit::<0x10_0000_0000>()),
    }
}

fn decode_with<V: DeserializeOwned>(bytes: &[u8], config: impl Config) -> Result<V, CodecError> {
    let (value, used) =
        bincode::serde::decode_from_slice(bytes, config).map_err(|error| CodecError(error.to_string()))?;
    match bytes.len() - used {
        0 => Ok(value),
        left => Err(CodecError(format!("{left} bytes are left over"))),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_value_survives_the_round_trip() {
        let value = (vec![1u128; 100_000], "text".to_owned());
        assert_eq!(decode::<(Vec<u128>, String)>(&encode(&value).unwrap()).unwrap(), value);
    }

    #[test]
    fn a_huge_claimed_length_is_refused() {
        assert!(decode::<String>(&encode(&(1u64 << 40)).unwrap()).is_err());
    }

    #[test]
    fn trailing_bytes_are_refused() {
        assert!(decode::<u8>(&[1, 2]).is_err());
    }
}
