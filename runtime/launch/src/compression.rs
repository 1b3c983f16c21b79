//! The pieces in which a file travels from the launcher to an agent.

use std::io::{self, Read, Write};

use bytes::Bytes;
use flate2::Compression;
use flate2::read::DeflateDecoder;
use flate2::write::DeflateEncoder;
use serde::{Deserialize, Serialize};

/// The most bytes of a file in one piece: many times the 32 KiB that deflate looks back.
pub(crate) const PIECE: usize = 512 << 10;

/// After a piece that does not shrink, this many go as they are, so that a compressed file costs next to no time.
const UNTRIED: usize = 15;

/// A file of up to this size takes about a second at most, which is little if the link is slower than its topology says.
const ALWAYS_THOROUGH: u64 = 32 << 20;

#[derive(Serialize, Deserialize)]
pub(crate) enum Piece {
    Plain(Bytes),
    Deflated(Bytes),
    End,
}

impl Piece {
    /// `None` at the file's end.
    pub(crate) fn unpack(self) -> Option<io::Result<Bytes>> {
        match self {
            Self::Plain(bytes) => Some(Ok(bytes)),
            Self::Deflated(bytes) => {
                let mut plain = Vec::new();
                let read = DeflateDecoder::new(&*bytes).take(PIECE as u64).read_to_end(&mut plain);
                Some(read.map(|_| plain.into()))
            }
            Self::End => None,
        }
    }
}

#[derive(Clone, Copy)]
pub(crate) struct Compressor {
    level: Compression,
    untried: usize,
}

impl Compressor {
    pub(crate) fn new(size: u64, link_is_slow: bool) -> Self {
        let is_thorough = link_is_slow || size <= ALWAYS_THOROUGH;
        Self { level: if is_thorough { Compression::default() } else { Compression::fast() }, untried: 0 }
    }

    pub(crate) fn pack(&mut self, plain: Vec<u8>) -> io::Result<Piece> {
        if self.untried > 0 {
            self.untried -= 1;
            return Ok(Piece::Plain(plain.into()));
        }
        let mut encoder = DeflateEncoder::new(Vec::new(), self.level);
        encoder.write_all(&plain)?;
        let deflated = encoder.finish()?;
        if deflated.len() < plain.len() / 10 * 9 {
            return Ok(Piece::Deflated(deflated.into()));
        }
        self.untried = UNTRIED;
        Ok(Piece::Plain(plain.into()))
    }
}
