//! Dealing a checkpoint's items to the present ranks, and what each then holds.

use std::fmt::Display;
use std::ops::Range;

use bytemuck::Pod;
use serde::de::DeserializeOwned;
use tierlink::Comm;

use crate::error::{Error, Result};
use crate::format::{Header, Kind};
use crate::restore::Found;

/// This rank's share of a checkpoint.
#[derive(Debug)]
pub struct Restored {
    step: u64,
    saved_ranks: usize,
    items: Vec<Share>,
    pub(crate) skipped: Vec<String>,
}

/// This rank's share of one item.
#[derive(Debug)]
struct Share {
    name: String,
    kind: Kind,
    /// Where its bytes lie among those of all parts, joined in rank order.
    start: usize,
    bytes: Vec<u8>,
    /// For states: the rank that saved each, and its length.
    states: Vec<(usize, usize)>,
}

impl Restored {
    /// The step that the snapshot was taken at.
    pub fn step(&self) -> u64 {
        self.step
    }

    /// How many ranks saved it.
    pub fn saved_ranks(&self) -> usize {
        self.saved_ranks
    }

    /// Why each newer checkpoint, which had once been complete, could not be restored.
    pub fn skipped(&self) -> &[String] {
        &self.skipped
    }

    /// This rank's elements of an array. On as many ranks as saved it, each has what it saved. On any other number the
    /// array is divided evenly, in order.
    ///
    /// # Errors
    /// If there is no such array, or its elements have another size or are another primitive type.
    pub fn array<T: Pod>(&self, name: &str) -> Result<Vec<T>> {
        let share = self.share(name)?;
        let asked = std::any::type_name::<T>();
        // A struct may be renamed or moved between two builds.
        let is_struct = |name: &str| name.contains("::");
        match &share.kind {
            Kind::Array { element, element_bytes }
                if *element_bytes == size_of::<T>()
                    && (element == asked || is_struct(element) && is_struct(asked)) =>
            {
                Ok(bytemuck::pod_collect_to_vec(&share.bytes))
            }
            _ => Err(share.is_not(&format!("an array of {asked} ({} bytes each)", size_of::<T>()))),
        }
    }

    /// The index in the whole array of this rank's first element.
    ///
    /// # Errors
    /// If there is no such array.
    pub fn offset(&self, name: &str) -> Result<usize> {
        let share = self.share(name)?;
        match share.kind {
            Kind::Array { element_bytes, .. } => Ok(share.start / element_bytes),
            _ => Err(share.is_not("an array")),
        }
    }

    /// The states that this rank takes over, each with the rank that saved it. On as many ranks as saved them, each has
    /// its own. On any other number they are divided evenly, so a rank may have several or none.
    ///
    /// # Errors
    /// If there is no such item, or it is no `V`.
    pub fn states<V: DeserializeOwned>(&self, name: &str) -> Result<Vec<(usize, V)>> {
        let share = self.share(name)?;
        let mut rest = share.bytes_as(&Kind::State)?;
        let decode_next = |&(rank, length): &(usize, usize)| {
            let bytes;
            (bytes, rest) = rest.split_at(length);
            Ok((rank, decode(name, bytes)?))
        };
        share.states.iter().map(decode_next).collect()
    }

    /// A value that all ranks had.
    ///
    /// # Errors
    /// If there is no such item, or it is no `V`.
    pub fn shared<V: DeserializeOwned>(&self, name: &str) -> Result<V> {
        decode(name, self.share(name)?.bytes_as(&Kind::Shared)?)
    }

    fn share(&self, name: &str) -> Result<&Share> {
        self.items.iter().find(|share| share.name == name).ok_or_else(|| {
            let names: Vec<&str> = self.items.iter().map(|share| share.name.as_str()).collect();
            Error::item(name, format!("does not exist; there are {names:?}"))
        })
    }

    /// Sends each piece of each item from the rank that read it to the rank that gets it; a collective.
    pub(crate) fn deal(comm: &Comm, found: &Found) -> Result<Self> {
        let (first, saved_ranks) = (&found.headers[0], found.headers.len());
        let mut items = Vec::new();
        for (index, item) in first.items.iter().enumerate() {
            let division = Division::new(&found.headers, index, comm.size());
            let own = division.share(comm.rank());
            let mut bytes = vec![0u8; own.len()];
            if item.kind == Kind::Shared {
                if let Some(part) = found.parts.get(&0) {
                    bytes.copy_from_slice(part.item(index));
                }
                comm.broadcast(found.readers[0], &mut bytes)?;
            } else {
                exchange(comm, found, index, &division, &mut bytes)?;
            }
            let taken_over = even_share(saved_ranks, comm.rank(), comm.size());
            let states = taken_over.map(|rank| (rank, division.part(rank).len())).collect();
            items.push(Share {
                name: item.name.clone(),
                kind: item.kind.clone(),
                start: own.start,
                bytes,
                states,
            });
        }
        Ok(Self { step: first.step, saved_ranks, items, skipped: Vec::new() })
    }
}

impl Share {
    fn bytes_as(&self, kind: &Kind) -> Result<&[u8]> {
        if self.kind != *kind {
            return Err(self.is_not(&describe(kind)));
        }
        Ok(&self.bytes)
    }

    fn is_not(&self, asked: &str) -> Error {
        Error::item(&self.name, format!("is {}, not {asked}", describe(&self.kind)))
    }
}

fn describe(kind: &Kind) -> String {
    match kind {
        Kind::Array { element, element_bytes } => {
            format!("an array of {element} ({element_bytes} bytes each)")
        }
        Kind::State => "a state of each rank".to_owned(),
        Kind::Shared => "a shared value".to_owned(),
    }
}

fn decode<V: DeserializeOwned>(name: &str, mut bytes: &[u8]) -> Result<V> {
    let is_not =
        |cause: &dyn Display| Error::item(name, format!("is no {}: {cause}", std::any::type_name::<V>()));
    let value = ciborium::from_reader(&mut bytes).map_err(|error| is_not(&error))?;
    // A tuple or an array stops reading at its own length.
    if !bytes.is_empty() {
        return Err(is_not(&"it holds more than that"));
    }
    Ok(value)
}

/// One item's bytes in all parts, joined in rank order, and how the present ranks divide them.
struct Division<'h> {
    kind: &'h Kind,
    /// Where each part begins, and then where the last ends.
    bounds: Vec<usize>,
    ranks: usize,
}

impl<'h> Division<'h> {
    fn new(headers: &'h [Header], item: usize, ranks: usize) -> Self {
        let mut bounds = vec![0];
        for header in headers {
            bounds.push(bounds[bounds.len() - 1] + header.items[item].bytes);
        }
        Self { kind: &headers[0].items[item].kind, bounds, ranks }
    }

    fn part(&self, part: usize) -> Range<usize> {
        self.bounds[part]..self.bounds[part + 1]
    }

    fn share(&self, rank: usize) -> Range<usize> {
        let parts = self.bounds.len() - 1;
        match *self.kind {
            Kind::Shared => self.part(0),
            Kind::Array { element_bytes, .. } if parts != self.ranks => {
                let elements = even_share(self.bounds[parts] / element_bytes, rank, self.ranks);
                elements.start * element_bytes..elements.end * element_bytes
            }
            Kind::Array { .. } | Kind::State => {
                let own = even_share(parts, rank, self.ranks);
                self.bounds[own.start]..self.bounds[own.end]
            }
        }
    }
}

fn even_share(count: usize, rank: usize, ranks: usize) -> Range<usize> {
    let bound = |rank: usize| (count as u128 * rank as u128).div_ceil(ranks as u128) as usize;
    bound(rank)..bound(rank + 1)
}

/// Both ends go through the parts in order, so the messages between two ranks match with one tag.
fn exchange(
    comm: &Comm,
    found: &Found,
    item: usize,
    division: &Division<'_>,
    share: &mut [u8],
) -> Result<()> {
    let overlap = |part: usize, rank: usize| {
        let (part, share) = (division.part(part), division.share(rank));
        let start = part.start.max(share.start);
        Some(start - part.start..part.end.min(share.end).saturating_sub(part.start))
            .filter(|piece| !piece.is_empty())
    };
    Ok(comm.scope(|scope| {
        let mut unfilled = share;
        for (part, &reader) in found.readers.iter().enumerate() {
            if let Some(piece) = overlap(part, comm.rank()) {
                let into;
                (into, unfilled) = unfilled.split_at_mut(piece.len());
                drop(scope.recv_into(reader, 0, into)?);
            }
        }
        for (&number, part) in &found.parts {
            for (rank, piece) in (0..comm.size()).filter_map(|rank| Some((rank, overlap(number, rank)?))) {
                drop(scope.send(rank, 0, &part.item(item)[piece])?);
            }
        }
        Ok(())
    })?)
}
