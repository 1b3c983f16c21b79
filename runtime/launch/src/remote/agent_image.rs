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
use crate::cache_folder::{in_cache, publish};
use crate::files::CacheKey;
use crate::{Error, Result, mpi, os, small_agent};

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

/// How much of the `tierlink` command a job needs on its nodes.
#[derive(Clone, Copy)]
pub(crate) struct Needs {
    /// Whether ranks run it. Otherwise the small agent is enough.
    pub(crate) command: bool,
    pub(crate) mpi: bool,
}

pub(super) struct AgentImage {
    pub(super) key: CacheKey,
    /// Whether it is the small agent, which carries no MPI library.
    pub(super) is_small: bool,
    content: Arc<Vec<u8>>,
    gzip: OnceCell<Vec<u8>>,
    xz: OnceCell<Vec<u8>>,
}

impl AgentImage {
    /// The `tierlink` command goes without its symbols and what else the job has no need of. Any other file goes whole.
    pub(super) async fn read(agent: &StagedFile, needs: Needs) -> Result<Self> {
        let path = agent.path().to_owned();
        let read = move || {
            let mut content = fs::read(&path)?;
            let [small, library] =
                [small_agent::carried(), mpi::carried()].map(|part| position(&content, part?));
            let is_small = !needs.command && small.is_some();
            match small {
                Some(small) if is_small => content = content[small].to_vec(),
                None if library.is_none() => {}
                _ => {
                    let unneeded = small.into_iter().chain(library.filter(|_| !needs.mpi));
                    unneeded.for_each(|part| content[part].fill(0));
                    strip(&mut content);
                }
            }
            let key = CacheKey::new(&Sha256::digest(&content), &path, content.len() as u64);
            Ok(Self { key, is_small, content: Arc::new(content), gzip: OnceCell::new(), xz: OnceCell::new() })
        };
        spawn_blocking(read)
            .await
            .map_err(io::Error::from)
            .flatten()
            .map_err(|error| agent.unreadable(&error))
    }

    pub(super) async fn packed(&self, format: Format) -> Result<&[u8]> {
        let (content, hash) = (Arc::clone(&self.content), self.key.hash.clone());
        let (packed, pack): (_, Box<dyn FnOnce() -> _ + Send>) = match format {
            Format::Plain => return Ok(&self.content),
            Format::Gzip => (&self.gzip, Box::new(move || in_pieces(&content, gzip))),
            Format::Xz => (&self.xz, Box::new(move || cached_xz(&content, &hash))),
        };
        let packed = packed.get_or_try_init(async || spawn_blocking(pack).await?);
        packed.await.map(Vec::as_slice).map_err(Error::limited("compress the agent"))
    }
}

/// It takes seconds to make, so this machine's cache keeps it for the next new site. Its checksum follows it there.
fn cached_xz(content: &[u8], hash: &str) -> io::Result<Vec<u8>> {
    let checksum = |packed: &[u8]| crc32fast::hash(packed).to_le_bytes();
    let path = in_cache(|cache| Ok(cache.join(hash).join("agent.xz+crc"))).ok();
    if let Some(kept) = path.as_ref().and_then(|path| fs::read(path).ok())
        && let Some((packed @ [_, ..], sum)) = kept.split_last_chunk()
        && *sum == checksum(packed)
    {
        return Ok(packed.to_vec());
    }
    let packed = in_pieces(content, xz)?;
    if let Some(path) = path {
        // A full cache only costs time.
        let _ = publish(&path, &[&packed[..], &checksum(&packed)].concat());
    }
    Ok(packed)
}

/// Where `content` holds the ELF file `part`.
fn position(content: &[u8], part: &[u8]) -> Option<Range<usize>> {
    let mut starts = memchr::memmem::find_iter(content, &elf::abi::ELFMAGIC);
    starts.find(|&start| content[start..].starts_with(part)).map(|start| start..start + part.len())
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
    let mut encoder = GzEncoder::new(Vec::new(), Compression::default());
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
