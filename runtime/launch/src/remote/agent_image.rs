//! The agent's executable, as it is sent to a node that has only a shell.

use std::io::{self, Write};
use std::ops::Range;
use std::sync::Arc;
use std::{fs, thread};

use elf::ElfBytes;
use elf::endian::AnyEndian;
use flate2::Compression;
use flate2::write::GzEncoder;
use lzma_rust2::{CheckType, EncodeMode, FilterType, MfType, XzOptions, XzWriter};
use sha2::{Digest, Sha256};
use tokio::sync::OnceCell;
use tokio::task::spawn_blocking;

use super::StagedFile;
use crate::files::CacheKey;
use crate::{Error, Result, mpi, os};

/// Pieces are compressed in parallel. Matches reach back this far, so smaller ones would compress worse.
const LEAST_PIECE: usize = 8 << 20;

/// Where an ELF64 header has the offset of the section table, and its length and the index of its names.
const SECTION_TABLE_FIELDS: [Range<usize>; 2] = [40..48, 60..64];

/// What a node's own tools can unpack. All three take several streams in a row.
#[derive(Clone, Copy)]
pub(super) enum Format {
    Plain,
    Gzip,
    /// At least a quarter smaller than gzip, for some seconds of work.
    Xz,
}

impl Format {
    /// The shell's filter.
    pub(super) fn unpack(self) -> &'static str {
        match self {
            Self::Plain => "cat",
            Self::Gzip => "gzip -dc",
            Self::Xz => "xz -dc",
        }
    }
}

pub(super) struct AgentImage {
    pub(super) key: CacheKey,
    content: Arc<Vec<u8>>,
    gzip: OnceCell<Vec<u8>>,
    xz: OnceCell<Vec<u8>>,
}

impl AgentImage {
    /// The `tierlink` command goes without its symbols, and without its MPI library unless the job `has_mpi`.
    pub(super) async fn read(agent: &StagedFile, has_mpi: bool) -> Result<Self> {
        let path = agent.path().to_owned();
        let read = move || {
            let mut content = fs::read(&path)?;
            if let Some(library) = mpi::carried()
                && let Some(start) = position(&content, library)
            {
                if !has_mpi {
                    content[start..][..library.len()].fill(0);
                }
                strip(&mut content);
            }
            let key = CacheKey::new(&Sha256::digest(&content), &path, content.len() as u64);
            Ok(Self { key, content: Arc::new(content), gzip: OnceCell::new(), xz: OnceCell::new() })
        };
        spawn_blocking(read)
            .await
            .map_err(io::Error::from)
            .flatten()
            .map_err(|error| agent.unreadable(&error))
    }

    pub(super) async fn packed(&self, format: Format) -> Result<&[u8]> {
        let (packed, pack): (_, Packer) = match format {
            Format::Plain => return Ok(&self.content),
            Format::Gzip => (&self.gzip, gzip),
            Format::Xz => (&self.xz, xz),
        };
        let content = Arc::clone(&self.content);
        let packed =
            packed.get_or_try_init(async || spawn_blocking(move || in_pieces(&content, pack)).await?);
        packed.await.map(Vec::as_slice).map_err(Error::limited("compress the agent"))
    }
}

fn position(content: &[u8], library: &[u8]) -> Option<usize> {
    memchr::memmem::find_iter(content, &elf::abi::ELFMAGIC)
        .find(|&start| content[start..].starts_with(library))
}

/// Keeps only what the loader maps.
fn strip(content: &mut Vec<u8>) {
    let segments = ElfBytes::<AnyEndian>::minimal_parse(content).ok().and_then(|file| file.segments());
    if let Some(end) = segments.into_iter().flatten().map(|segment| segment.p_offset + segment.p_filesz).max()
    {
        content.truncate(end as usize);
        SECTION_TABLE_FIELDS.into_iter().for_each(|field| content[field].fill(0));
    }
}

type Packer = fn(&[u8]) -> io::Result<Vec<u8>>;

fn in_pieces(content: &[u8], pack: Packer) -> io::Result<Vec<u8>> {
    let pieces = (content.len() / LEAST_PIECE).clamp(1, os::cores());
    thread::scope(|scope| {
        let pieces = content.chunks(content.len().div_ceil(pieces).max(1));
        let threads = pieces.map(|piece| thread::Builder::new().spawn_scoped(scope, move || pack(piece)));
        let mut packed = Vec::new();
        for thread in threads.collect::<io::Result<Vec<_>>>()? {
            packed.extend(thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))?);
        }
        Ok(packed)
    })
}

fn gzip(content: &[u8]) -> io::Result<Vec<u8>> {
    let mut encoder = GzEncoder::new(Vec::new(), Compression::new(2));
    encoder.write_all(content)?;
    encoder.finish()
}

/// Optimal parsing with a shallow search comes close to xz's default on machine code, in a fraction of its time.
fn xz(content: &[u8]) -> io::Result<Vec<u8>> {
    let mut options = XzOptions::with_preset(6);
    let lzma = &mut options.lzma_options;
    (lzma.mode, lzma.mf, lzma.nice_len, lzma.depth_limit, lzma.pb) =
        (EncodeMode::Normal, MfType::Hc4, 16, 4, 0);
    options.set_check_sum_type(CheckType::Crc32);
    // AArch64's filter is too new for the xz of many nodes.
    if cfg!(target_arch = "x86_64") {
        options.prepend_pre_filter(FilterType::BcjX86, 0);
    }
    let mut encoder = XzWriter::new(Vec::new(), options)?;
    encoder.write_all(content)?;
    encoder.finish()
}
