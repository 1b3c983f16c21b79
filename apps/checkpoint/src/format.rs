//! The file that holds one rank's part of a checkpoint.
//!
//! | bytes | content |
//! | --- | --- |
//! | 8 | `TLCKPT\r\n` |
//! | 4 | The format's version |
//! | 4 | The header's length |
//! | | The [`Header`], in CBOR |
//! | | The items' bytes, in the header's order |
//! | 4 | The CRC-32 of all that comes before |
//!
//! Numbers are little-endian.
//!
//! Arrays are stored as they lie in memory. Their elements' size and primitive type are checked, but not a
//! struct's fields or the byte order. Values are stored in CBOR, which has one null, so `Some(None)` and
//! `Some(())` come back as `None`.

use std::ops::Range;
use std::path::Path;
use std::{fs, io};

use ciborium::de::{self, from_reader_with_recursion_limit};
use serde::de::IgnoredAny;
use serde::{Deserialize, Serialize};

const MAGIC: &[u8; 8] = b"TLCKPT\r\n";
const VERSION: u32 = 1;
/// How deep a value may be nested. ciborium decodes 256 levels, and takes one for a variant that has no data.
const MAX_DEPTH: usize = 255;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Header {
    pub generation: u64,
    pub step: u64,
    pub rank: usize,
    pub ranks: usize,
    pub items: Vec<Item>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Item {
    pub name: String,
    pub kind: Kind,
    pub bytes: usize,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Kind {
    /// This rank's elements of one array, as they lie in memory.
    Array { element: String, element_bytes: usize },
    /// A value of this rank's, in CBOR.
    State,
    /// A value of all ranks', in CBOR, which only rank 0's part holds.
    Shared,
}

#[derive(Debug, thiserror::Error)]
pub(crate) enum Flaw {
    #[error("it cannot be read: {0}")]
    Unreadable(#[from] io::Error),
    #[error("it is no part of a checkpoint")]
    Foreign,
    #[error("it has format version {0}, and this tierlink reads only {VERSION}; use a later tierlink")]
    Newer(u32),
    #[error("it is damaged or cut short")]
    Damaged,
    #[error("it belongs to another rank or checkpoint")]
    Misplaced,
}

impl Header {
    /// What stands before and after the items' bytes in the file.
    pub fn frame(&self, data: &[u8]) -> (Vec<u8>, [u8; 4]) {
        let mut encoded = Vec::new();
        ciborium::into_writer(self, &mut encoded).expect("a header is plain data, and goes to memory");
        let prefix =
            [&MAGIC[..], &VERSION.to_le_bytes(), &(encoded.len() as u32).to_le_bytes(), &encoded].concat();
        let mut checksum = crc32fast::Hasher::new();
        checksum.update(&prefix);
        checksum.update(data);
        (prefix, checksum.finalize().to_le_bytes())
    }

    /// Whether two ranks' parts can belong to one checkpoint.
    pub fn is_like(&self, other: &Self) -> bool {
        self.step == other.step
            && self.items.len() == other.items.len()
            && self.items.iter().zip(&other.items).all(|(a, b)| a.name == b.name && a.kind == b.kind)
    }
}

/// Refuses a value that could be written, but never read back. `data` is the items' bytes.
pub(crate) fn check_depth(items: &[Item], mut data: &[u8]) -> Result<(), String> {
    for item in items {
        let bytes;
        (bytes, data) = data.split_at(item.bytes);
        if matches!(item.kind, Kind::State | Kind::Shared)
            && let Err(de::Error::RecursionLimitExceeded) =
                from_reader_with_recursion_limit::<IgnoredAny, _>(bytes, MAX_DEPTH)
        {
            return Err(format!("the item {:?} is nested more than {MAX_DEPTH} deep", item.name));
        }
    }
    Ok(())
}

/// A file that has been read and checked.
pub(crate) struct Part {
    pub header: Header,
    file: Vec<u8>,
    items: Vec<Range<usize>>,
}

impl Part {
    pub fn read(path: &Path) -> Result<Self, Flaw> {
        // A pipe or a device might never end.
        if !path.metadata()?.is_file() {
            return Err(Flaw::Foreign);
        }
        Self::parse(fs::read(path)?)
    }

    fn parse(file: Vec<u8>) -> Result<Self, Flaw> {
        let (version, rest) =
            file.strip_prefix(MAGIC).ok_or(Flaw::Foreign)?.split_first_chunk().ok_or(Flaw::Damaged)?;
        let (checked, checksum) = file.split_last_chunk().ok_or(Flaw::Damaged)?;
        // Every version ends with this checksum, so that a damaged version number is not taken for a newer one.
        if crc32fast::hash(checked) != u32::from_le_bytes(*checksum) {
            return Err(Flaw::Damaged);
        }
        match u32::from_le_bytes(*version) {
            VERSION => {}
            version => return Err(Flaw::Newer(version)),
        }
        let (length, rest) = rest.split_first_chunk().ok_or(Flaw::Damaged)?;
        let (encoded, rest) =
            rest.split_at_checked(u32::from_le_bytes(*length) as usize).ok_or(Flaw::Damaged)?;
        let header: Header = ciborium::from_reader(encoded).map_err(|_| Flaw::Damaged)?;

        let (mut start, mut items) = (file.len() - rest.len(), Vec::new());
        for item in &header.items {
            let end =
                start.checked_add(item.bytes).filter(|_| item.has_whole_elements()).ok_or(Flaw::Damaged)?;
            items.push(start..end);
            start = end;
        }
        if start != checked.len() {
            return Err(Flaw::Damaged);
        }
        Ok(Self { header, file, items })
    }

    pub fn item(&self, index: usize) -> &[u8] {
        &self.file[self.items[index].clone()]
    }
}

impl Item {
    fn has_whole_elements(&self) -> bool {
        match self.kind {
            Kind::Array { element_bytes, .. } => self.bytes.checked_rem(element_bytes) == Some(0),
            Kind::State | Kind::Shared => true,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn sample() -> Vec<u8> {
        let item = Item {
            name: "a".into(),
            kind: Kind::Array { element: "u16".into(), element_bytes: 2 },
            bytes: 4,
        };
        let (prefix, checksum) =
            Header { generation: 9, step: 3, rank: 0, ranks: 1, items: vec![item] }.frame(b"data");
        [&prefix[..], b"data", &checksum].concat()
    }

    #[test]
    fn any_changed_or_missing_byte_is_noticed() {
        assert_eq!(Part::parse(sample()).unwrap().item(0), b"data");
        for place in 0..sample().len() {
            let mut changed = sample();
            changed[place] ^= 0x10;
            for file in [changed, sample()[..place].to_vec()] {
                assert!(matches!(Part::parse(file), Err(Flaw::Damaged | Flaw::Foreign)), "at {place}");
            }
        }
    }

    #[test]
    fn a_later_version_is_told_from_damage() {
        let mut file = sample();
        file.truncate(file.len() - 4);
        file[8] = 2;
        file.extend(crc32fast::hash(&file).to_le_bytes());
        assert!(matches!(Part::parse(file), Err(Flaw::Newer(2))));
    }
}
