//! Saving a factorization between panels, and taking it up again in any layout with the same block size.
//!
//! Each rank writes one shard of little-endian 64-bit words: the magic, the version, a [`Header`], a
//! checksum, the rank's blocks (each after its first row and column), and a checksum of everything.

use std::io::{self, Read, Write};

use serde::{Deserialize, Serialize};
use tierlink::Comm;
use tierlink_matrix::{Dense, Layout, Tile};

use crate::{Error, Factorization, Pivoting, Result};

const MAGIC: u64 = u64::from_le_bytes(*b"TLLUSAVE");
const VERSION: u64 = 1;

struct Header {
    state: State,
    shard: u64,
    tiles: u64,
}

/// What all shards of one checkpoint have in common.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
struct State {
    shards: u64,
    norms: (f64, f64),
    swaps: Vec<usize>,
}

impl Factorization {
    /// Writes this rank's shard of the state, about as large as its part of the matrix. Not collective.
    ///
    /// # Errors
    /// If `out` fails.
    pub fn save(&self, out: impl Write) -> io::Result<()> {
        let (comm, local) = (self.matrix.comm(), self.matrix.local_shape());
        let (block, done) = (self.grid.layout.cols().block_size(), self.progress().columns_done);
        let tiles = local.rows.div_ceil(block) * local.cols.div_ceil(block);
        let mut shard = Shard::new(out);
        shard.write([MAGIC, VERSION, self.norms.0.to_bits(), self.norms.1.to_bits()])?;
        shard.write(
            [self.grid.size(), block, done, comm.rank(), comm.size(), tiles].map(|word| word as u64),
        )?;
        shard.write([shard.checksum()])?;
        shard.write(self.swaps[..done].iter().map(|&row| row as u64))?;
        for Tile { rows, cols, values } in self.matrix.tiles() {
            shard.write(
                [rows.start as u64, cols.start as u64]
                    .into_iter()
                    .chain(values.into_iter().map(f64::to_bits)),
            )?;
        }
        shard.write([shard.checksum()])?;
        shard.stream.flush()
    }

    /// Takes up a saved factorization, on any number of ranks and in any layout with the same block size.
    ///
    /// Each shard must be brought by exactly one rank. A rank may bring any number of them, or none.
    ///
    /// # Errors
    /// [`Error::Checkpoint`] if a shard is unreadable, damaged, missing, repeated, from a newer version or
    /// from another checkpoint or layout. Otherwise as [`Dense::zeros`].
    pub fn restore(
        comm: &Comm,
        layout: Layout,
        pivoting: Pivoting,
        shards: impl IntoIterator<Item = impl Read>,
    ) -> Result<Self> {
        let mut shards: Vec<_> = shards.into_iter().map(Shard::new).collect();
        let headers = shards.iter_mut().map(|shard| shard.read_header(&layout)).collect();
        let headers: Vec<Header> = agree(comm, headers)?;
        let state = common_state(comm, &headers)?;

        let mut outcome = Ok(());
        let tiles =
            shards.iter_mut().zip(&headers).flat_map(|(shard, header)| shard.tiles(header.tiles, &layout));
        let tiles = tiles.map_while(|tile| tile.map_err(|error| outcome = Err(error)).ok());
        let matrix = Dense::from_tiles(comm, layout.clone(), tiles.fuse())?;
        agree(comm, outcome.and_then(|()| shards.iter_mut().try_for_each(Shard::verify)))?;
        Self::resume(matrix, pivoting, state.norms, &state.swaps)
    }
}

/// Checks that all ranks' shards make up one checkpoint.
fn common_state(comm: &Comm, headers: &[Header]) -> Result<State> {
    let numbers = comm.allgather_varied(&headers.iter().map(|header| header.shard).collect::<Vec<_>>())?;
    let first = numbers.iter().position(|numbers| !numbers.is_empty());
    let first = first.ok_or_else(|| Error::Checkpoint("no rank has a shard".to_owned()))?;
    let state: State = comm.broadcast_object(
        first,
        headers.first().filter(|_| comm.rank() == first).map(|header| &header.state),
    )?;
    let alike = headers.iter().all(|header| header.state == state);
    agree(
        comm,
        if alike { Ok(()) } else { Err(fault("the shards are damaged or from different checkpoints")) },
    )?;

    let mut numbers = numbers.concat();
    numbers.sort_unstable();
    if !numbers.iter().copied().eq(0..state.shards) {
        return Err(Error::Checkpoint(format!(
            "it has {} shards, but those at hand are {numbers:?}",
            state.shards
        )));
    }
    Ok(state)
}

fn agree<T>(comm: &Comm, outcome: io::Result<T>) -> Result<T> {
    let describe = |error: &io::Error| match error.kind() {
        io::ErrorKind::UnexpectedEof => "a shard is cut short".to_owned(),
        _ => error.to_string(),
    };
    match comm.allgather_object(&outcome.as_ref().err().map(describe))?.into_iter().flatten().next() {
        Some(cause) => Err(Error::Checkpoint(cause)),
        None => outcome.map_err(|error| Error::Checkpoint(describe(&error))),
    }
}

fn fault(cause: impl Into<String>) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, cause.into())
}

fn damaged() -> io::Error {
    fault("a shard is damaged")
}

/// A stream of words, and the CRC-32 of those so far.
struct Shard<S> {
    stream: S,
    crc: crc32fast::Hasher,
}

impl<S> Shard<S> {
    fn new(stream: S) -> Self {
        Self { stream, crc: crc32fast::Hasher::new() }
    }

    fn checksum(&self) -> u64 {
        self.crc.clone().finalize().into()
    }
}

impl<W: Write> Shard<W> {
    fn write(&mut self, words: impl IntoIterator<Item = u64>) -> io::Result<()> {
        let bytes: Vec<[u8; 8]> = words.into_iter().map(u64::to_le_bytes).collect();
        self.crc.update(bytes.as_flattened());
        self.stream.write_all(bytes.as_flattened())
    }
}

impl<R: Read> Shard<R> {
    fn read(&mut self, count: usize) -> io::Result<impl Iterator<Item = u64> + use<R>> {
        let mut bytes = vec![[0; 8]; count];
        self.stream.read_exact(bytes.as_flattened_mut())?;
        self.crc.update(bytes.as_flattened());
        Ok(bytes.into_iter().map(u64::from_le_bytes))
    }

    fn read_array<const N: usize>(&mut self) -> io::Result<[u64; N]> {
        let mut words = self.read(N)?;
        Ok(std::array::from_fn(|_| words.next().unwrap_or(0)))
    }

    fn verify(&mut self) -> io::Result<()> {
        if [self.checksum()] == self.read_array()? { Ok(()) } else { Err(damaged()) }
    }

    fn read_header(&mut self, layout: &Layout) -> io::Result<Header> {
        match self.read_array()? {
            [MAGIC, VERSION] => {}
            [MAGIC, version] => {
                return Err(fault(format!(
                    "it has format version {version}, but this tierlink reads {VERSION}"
                )));
            }
            _ => return Err(fault("a file is not a shard of a factorization")),
        }
        let [norm1, norm_inf, size, block, done, shard, shards, tiles] = self.read_array()?;
        self.verify()?;
        let planned = (layout.cols().size() as u64, layout.cols().block_size() as u64);
        if (size, block) != planned {
            return Err(fault(format!(
                "it has {size} columns in blocks of {block}, not {} in blocks of {}",
                planned.0, planned.1
            )));
        }
        let swaps: Vec<usize> = self.read(done.min(size) as usize)?.map(|row| row as usize).collect();
        if swaps.iter().enumerate().any(|(col, row)| !(col..size as usize).contains(row)) {
            return Err(damaged());
        }
        Ok(Header {
            state: State { shards, norms: (f64::from_bits(norm1), f64::from_bits(norm_inf)), swaps },
            shard,
            tiles,
        })
    }

    fn tiles(&mut self, count: u64, layout: &Layout) -> impl Iterator<Item = io::Result<Tile>> {
        let (size, block) = (layout.cols().size(), layout.cols().block_size());
        let span =
            move |start: u64| (start < size as u64).then(|| start as usize..size.min(start as usize + block));
        (0..count).map(move |_| {
            let [rows, cols] = self.read_array()?.map(span);
            let (rows, cols) = rows.zip(cols).ok_or_else(damaged)?;
            let values = self.read(rows.len() * cols.len())?.map(f64::from_bits).collect();
            Ok(Tile { rows, cols, values })
        })
    }
}
