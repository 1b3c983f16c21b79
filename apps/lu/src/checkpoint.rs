//! Saving a factorization between panels, and taking it up again in any layout with the same block size.
//!
//! Each rank writes one shard of little-endian 64-bit words: the magic, the version, a [`Header`], a
//! checksum, the [`Kind`] of the entries, the swaps, the scaling, the rank's blocks (each after its first row and
//! column, and padded to whole words), and a checksum of everything. Versions 1 and 2 are for `f64`, and name no kind.
//! Version 1 has no scaling.
//!
//! The magic is `TLLUSAVE`, and a checksum is the CRC-32 of all before it. The header has the matrix's 1-norm
//! and infinity norm, its size, the block size, the columns done, this shard's number, the number of shards,
//! and this shard's number of blocks. The kind is 1 for `f32`, 2 for `Complex` and 3 for `Complex32`. The
//! scaling is the scaled matrix's 1-norm, and then the power of two of each row and each column. A block's
//! values go column by column, with the real part first.

use std::io::{self, Read, Write};
use std::ops::Range;

use serde::{Deserialize, Serialize};
use tierlink::{Comm, Max};
use tierlink_matrix::{Dense, Layout, Shape};

use crate::number::Number;
use crate::scaling::{Scaled, Scaling};
use crate::{Error, Factorization, Pivoting, Result, Scalar};

const MAGIC: u64 = u64::from_le_bytes(*b"TLLUSAVE");
const VERSION: u64 = 3;
/// What is written for `f64`, so that earlier releases can read it.
const F64_VERSION: u64 = 2;
/// The values that a rank reads between two exchanges, and that are written or checked at once.
const BATCH: usize = 1 << 17;

/// The type of the entries. A shard gives its place in [`Kind::ALL`].
#[derive(Clone, Copy, PartialEq)]
struct Kind {
    name: &'static str,
    bytes: usize,
}

impl Kind {
    const F64: Self = Self { name: "f64", bytes: 8 };
    const ALL: [Self; 4] = [
        Self::F64,
        Self { name: "f32", bytes: 4 },
        Self { name: "complex f64", bytes: 16 },
        Self { name: "complex f32", bytes: 8 },
    ];

    fn code_of<T: Number>() -> usize {
        usize::from(T::IS_SINGLE) + 2 * usize::from(T::IS_COMPLEX)
    }

    /// The words that a block of so many values takes.
    fn words(self, values: usize) -> usize {
        values.saturating_mul(self.bytes).div_ceil(8)
    }
}

/// Turns the bytes of values from this machine's order to the file's, or back.
fn swap_unless_little_endian<T: Number>(bytes: &mut [u8]) {
    if cfg!(target_endian = "big") {
        bytes.chunks_mut(size_of::<T>() / T::PARTS).for_each(<[u8]>::reverse);
    }
}

struct Header {
    state: State,
    kind: Kind,
    size: u64,
    block: u64,
    shard: u64,
    tiles: u64,
}

/// What all shards of one checkpoint have in common.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
struct State {
    shards: u64,
    norms: (f64, f64),
    swaps: Vec<usize>,
    /// `None` in version 1, which factored the matrix as it was given.
    scaling: Option<Scaling>,
}

impl Factorization {
    /// Takes up a saved factorization, on any number of ranks and in any layout with the same block size.
    ///
    /// Each shard must be brought by exactly one rank. A rank may bring any number of them, or none.
    ///
    /// # Errors
    /// [`Error::Checkpoint`] if a shard is unreadable, damaged, missing, repeated, from a newer version or
    /// from another checkpoint, layout or scalar. Otherwise as [`Dense::zeros`].
    pub fn restore(
        comm: &Comm,
        layout: Layout,
        pivoting: Pivoting,
        shards: impl IntoIterator<Item = impl Read>,
    ) -> Result<Self> {
        Self::restore_as(comm, layout, pivoting, shards)
    }
}

impl<T: Scalar> Factorization<T> {
    /// Writes this rank's shard of the state, about as large as its part of the matrix. Not collective.
    ///
    /// # Errors
    /// If `out` fails.
    pub fn save(&self, out: impl Write) -> io::Result<()> {
        let (comm, local) = (self.matrix.comm(), self.matrix.local_shape());
        let (block, done) = (self.grid.layout.cols().block_size(), self.progress().columns_done);
        let tiles = local.rows.div_ceil(block) * local.cols.div_ceil(block);
        let mut shard = Shard::new(out);
        let code = Kind::code_of::<T>();
        let version = if Kind::ALL[code] == Kind::F64 { F64_VERSION } else { VERSION };
        shard.write([MAGIC, version, self.norms.0.to_bits(), self.norms.1.to_bits()])?;
        shard.write(
            [self.grid.size(), block, done, comm.rank(), comm.size(), tiles].map(|word| word as u64),
        )?;
        shard.write_checksum()?;
        shard.write((version == VERSION).then_some(code as u64))?;
        shard.write(self.swaps[..done].iter().map(|&row| row as u64))?;
        let Scaling { rows, cols, norm } = &self.scaling;
        shard.write([norm.to_bits()])?;
        shard.write(rows.iter().chain(cols).map(|&shift| i64::from(shift) as u64))?;
        let layout = &self.grid.layout;
        for cols in layout.cols().blocks_of(self.grid.col) {
            for rows in layout.rows().blocks_of(self.grid.row) {
                shard.write([rows.global.start as u64, cols.global.start as u64])?;
                let columns = cols.local.clone().map(|j| &self.matrix.column(j)[rows.local.clone()]);
                shard.write_values(columns)?;
            }
        }
        shard.write_checksum()?;
        shard.pass_on()?;
        shard.stream.flush()
    }

    /// [`Factorization::restore`] for any scalar.
    ///
    /// # Errors
    /// As there.
    pub fn restore_as(
        comm: &Comm,
        layout: Layout,
        pivoting: Pivoting,
        shards: impl IntoIterator<Item = impl Read>,
    ) -> Result<Self> {
        let mut shards: Vec<_> = shards.into_iter().map(Shard::new).collect();
        let fitting =
            |shard: &mut Shard<_>| shard.read_header().and_then(|header| header.fitting::<T>(&layout));
        let headers: Vec<Header> = agree(comm, shards.iter_mut().map(fitting).collect())?;
        let state = common_state(comm, &headers)?;

        let mut matrix = Dense::<T>::zeros_as(comm, layout.clone())?;
        let mut unread =
            headers.iter().enumerate().flat_map(|(at, header)| (0..header.tiles).map(move |_| at));
        let (mut parcels, mut outcome) = (vec![Vec::new(); comm.size()], Ok(()));
        loop {
            let mut read = 0;
            while read < BATCH
                && outcome.is_ok()
                && let Some(at) = unread.next()
            {
                outcome = shards[at].read_tile(&layout, &mut parcels).map(|values| read += values);
            }
            place(&mut matrix, &parcels[comm.rank()]);
            parcels[comm.rank()].clear();
            comm.alltoall_varied(&parcels)?.iter().for_each(|parcel| place(&mut matrix, parcel));
            parcels.iter_mut().for_each(Vec::clear);
            let mut more = [u8::from(read >= BATCH)];
            comm.allreduce(&mut more, Max)?;
            if more == [0] {
                break;
            }
        }
        agree(comm, outcome.and_then(|()| shards.iter_mut().try_for_each(Shard::verify)))?;
        let scaling = state.scaling.unwrap_or_else(|| Scaling::none(layout.shape().rows, state.norms.0));
        Self::resume(Scaled { matrix, norms: state.norms, scaling }, pivoting, &state.swaps)
    }
}

/// Reads a shard that [`Factorization::save`] wrote, to find out whether it is whole. Not collective.
///
/// # Errors
/// [`Error::Checkpoint`] if it is unreadable, damaged or from a newer version.
pub fn verify_shard(shard: impl Read) -> Result<()> {
    let mut shard = Shard::new(shard);
    let mut read_all = || {
        let Header { kind, size, block, tiles, .. } = shard.read_header()?;
        for _ in 0..tiles {
            let (rows, cols) = shard.read_corner(size as usize, block as usize)?;
            shard.read_in_batches(kind.words(rows.len() * cols.len()), |_| {})?;
        }
        shard.verify()
    };
    read_all().map_err(|error| Error::Checkpoint(describe(&error)))
}

/// The rows or columns of the block that begins at `start`.
fn span(start: usize, size: usize, block: usize) -> Range<usize> {
    start..size.min(start.saturating_add(block))
}

/// Stores the blocks of a parcel, each of which follows its first row and column.
fn place<T: Number>(matrix: &mut Dense<T>, mut parcel: &[T]) {
    while let [row, col, rest @ ..] = parcel {
        let (layout, row, col) = (matrix.layout(), row.carried(), col.carried());
        let [height, width] =
            [row, col].map(|start| span(start, layout.cols().size(), layout.cols().block_size()).len());
        let (top, left) = (layout.rows().locate(row).1, layout.cols().locate(col).1);
        let (values, others) = rest.split_at(height * width);
        for (j, values) in (left..).zip(values.chunks(height)) {
            matrix.column_mut(j)[top..top + height].copy_from_slice(values);
        }
        parcel = others;
    }
}

impl Header {
    fn fitting<T: Number>(self, layout: &Layout) -> io::Result<Self> {
        let expected = Kind::ALL[Kind::code_of::<T>()];
        if self.kind != expected {
            return Err(fault(format!("its entries are {}, not {}", self.kind.name, expected.name)));
        }
        let (Self { size, block, .. }, cols) = (&self, layout.cols());
        let axes = [layout.rows(), cols];
        if axes.iter().all(|axis| (axis.size() as u64, axis.block_size() as u64) == (*size, *block)) {
            return Ok(self);
        }
        Err(fault(format!(
            "it has {size} columns in blocks of {block}, not {} in blocks of {}",
            cols.size(),
            cols.block_size()
        )))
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
    match comm.allgather_object(&outcome.as_ref().err().map(describe))?.into_iter().flatten().next() {
        Some(cause) => Err(Error::Checkpoint(cause)),
        None => outcome.map_err(|error| Error::Checkpoint(describe(&error))),
    }
}

fn describe(error: &io::Error) -> String {
    match error.kind() {
        io::ErrorKind::UnexpectedEof => "a shard is cut short".to_owned(),
        _ => error.to_string(),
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
    /// The words that were last read, or are yet to be written.
    buffer: Vec<[u8; 8]>,
}

impl<S> Shard<S> {
    fn new(stream: S) -> Self {
        Self { stream, crc: crc32fast::Hasher::new(), buffer: Vec::new() }
    }

    fn checksum(&self) -> u64 {
        self.crc.clone().finalize().into()
    }
}

impl<W: Write> Shard<W> {
    fn write(&mut self, words: impl IntoIterator<Item = u64>) -> io::Result<()> {
        self.buffer.extend(words.into_iter().map(u64::to_le_bytes));
        if self.buffer.len() >= BATCH { self.pass_on() } else { Ok(()) }
    }

    fn write_values<'a, T: Number>(&mut self, columns: impl Iterator<Item = &'a [T]>) -> io::Result<()> {
        let mut bytes = Vec::new();
        columns.for_each(|column| bytes.extend_from_slice(bytemuck::cast_slice(column)));
        swap_unless_little_endian::<T>(&mut bytes);
        bytes.resize(bytes.len().next_multiple_of(8), 0);
        self.buffer.extend_from_slice(bytes.as_chunks().0);
        self.write([])
    }

    fn write_checksum(&mut self) -> io::Result<()> {
        self.pass_on()?;
        self.write([self.checksum()])
    }

    fn pass_on(&mut self) -> io::Result<()> {
        self.crc.update(self.buffer.as_flattened());
        self.stream.write_all(self.buffer.as_flattened())?;
        self.buffer.clear();
        Ok(())
    }
}

impl<R: Read> Shard<R> {
    /// Gives `take` the next `count` words. A damaged count thus costs no more memory than the stream has.
    fn read_in_batches(&mut self, count: usize, mut take: impl FnMut(&[[u8; 8]])) -> io::Result<()> {
        for start in (0..count).step_by(BATCH) {
            let len = BATCH.min(count - start);
            self.buffer.resize(len.max(self.buffer.len()), [0; 8]);
            let words = &mut self.buffer[..len];
            self.stream.read_exact(words.as_flattened_mut())?;
            self.crc.update(words.as_flattened());
            take(words);
        }
        Ok(())
    }

    fn read_array<const N: usize>(&mut self) -> io::Result<[u64; N]> {
        let mut array = [0; N];
        self.read_in_batches(N, |words| array = std::array::from_fn(|at| u64::from_le_bytes(words[at])))?;
        Ok(array)
    }

    fn verify(&mut self) -> io::Result<()> {
        if [self.checksum()] == self.read_array()? { Ok(()) } else { Err(damaged()) }
    }

    fn read_header(&mut self) -> io::Result<Header> {
        let version = match self.read_array()? {
            [MAGIC, version @ 1..=VERSION] => version,
            [MAGIC, version] => {
                return Err(fault(format!(
                    "it has format version {version}, but this tierlink reads 1 to {VERSION}"
                )));
            }
            _ => return Err(fault("a file is not a shard of a factorization")),
        };
        let [norm1, norm_inf, size, block, done, shard, shards, tiles] = self.read_array()?;
        self.verify()?;
        if block == 0 || size == 0 || size > Shape::MAX_SIDE as u64 || done > size {
            return Err(damaged());
        }
        let kind = match version {
            VERSION => {
                self.read_array().map(|[code]| Kind::ALL.get(code as usize))?.copied().ok_or_else(damaged)?
            }
            _ => Kind::F64,
        };
        let mut swaps = Vec::new();
        self.read_in_batches(done as usize, |words| {
            swaps.extend(words.iter().map(|&word| u64::from_le_bytes(word) as usize));
        })?;
        if swaps.iter().enumerate().any(|(col, row)| !(col..size as usize).contains(row)) {
            return Err(damaged());
        }
        let scaling = (version >= 2).then(|| self.read_scaling(size as usize)).transpose()?;
        Ok(Header {
            state: State { shards, norms: (f64::from_bits(norm1), f64::from_bits(norm_inf)), swaps, scaling },
            kind,
            size,
            block,
            shard,
            tiles,
        })
    }

    fn read_scaling(&mut self, size: usize) -> io::Result<Scaling> {
        let [norm] = self.read_array()?;
        let mut shifts = Vec::new();
        self.read_in_batches(2 * size, |words| shifts.extend(words.iter().copied().map(i64::from_le_bytes)))?;
        if shifts.iter().any(|shift| shift.unsigned_abs() > Scaling::MAX_SHIFT as u64) {
            return Err(damaged());
        }
        let mut rows: Vec<i32> = shifts.into_iter().map(|shift| shift as i32).collect();
        let cols = rows.split_off(size);
        Ok(Scaling { rows, cols, norm: f64::from_bits(norm) })
    }

    /// The rows and columns of the next block.
    fn read_corner(&mut self, size: usize, block: usize) -> io::Result<(Range<usize>, Range<usize>)> {
        let is_corner = |start: u64| start < size as u64 && start.is_multiple_of(block as u64);
        match self.read_array()? {
            [row, col] if is_corner(row) && is_corner(col) => {
                Ok((span(row as usize, size, block), span(col as usize, size, block)))
            }
            _ => Err(damaged()),
        }
    }

    /// Adds the next block to the parcel of its owner, and returns its number of values.
    fn read_tile<T: Number>(&mut self, layout: &Layout, parcels: &mut [Vec<T>]) -> io::Result<usize> {
        let (rows, cols) = self.read_corner(layout.cols().size(), layout.cols().block_size())?;
        let owner = layout.rank_at(layout.rows().locate(rows.start).0, layout.cols().locate(cols.start).0);
        let (parcel, count) = (&mut parcels[owner], rows.len() * cols.len());
        let (words, mut bytes) = (Kind::ALL[Kind::code_of::<T>()].words(count), Vec::new());
        self.read_in_batches(words, |words| bytes.extend_from_slice(words.as_flattened()))?;
        swap_unless_little_endian::<T>(&mut bytes);
        parcel.extend([rows.start, cols.start].map(T::carrying));
        let start = parcel.len();
        parcel.resize(start + count, T::zeroed());
        bytemuck::cast_slice_mut(&mut parcel[start..]).copy_from_slice(&bytes[..count * size_of::<T>()]);
        Ok(count)
    }
}
