//! Compressing an output whose name asks for it.

use std::fs::File;
use std::io::{self, BufWriter, Write};
use std::path::{Path, PathBuf};

use flate2::write::GzEncoder;
use lzma_rust2::{XzOptions, XzWriter};

/// Digits hardly repeat, so xz's higher presets only take longer.
const XZ_PRESET: u32 = 1;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Compression {
    Gzip,
    Xz,
}

impl Compression {
    /// The compression that a name ends in, and the name without that ending.
    pub fn split(path: &Path) -> (Option<Self>, PathBuf) {
        match path.extension().map(|extension| extension.to_ascii_lowercase()) {
            Some(extension) if extension == "gz" => (Some(Self::Gzip), path.with_extension("")),
            Some(extension) if extension == "xz" => (Some(Self::Xz), path.with_extension("")),
            _ => (None, path.to_owned()),
        }
    }
}

pub(super) enum Encoder {
    Plain(File),
    Gzip(Box<GzEncoder<File>>),
    Xz(Box<XzWriter<BufWriter<File>>>),
}

impl Encoder {
    pub fn new(file: File, compression: Option<Compression>) -> io::Result<Self> {
        Ok(match compression {
            None => Self::Plain(file),
            Some(Compression::Gzip) => {
                Self::Gzip(GzEncoder::new(file, flate2::Compression::default()).into())
            }
            Some(Compression::Xz) => {
                Self::Xz(XzWriter::new(BufWriter::new(file), XzOptions::with_preset(XZ_PRESET))?.into())
            }
        })
    }

    pub fn write_all(&mut self, bytes: &[u8]) -> io::Result<()> {
        match self {
            Self::Plain(file) => file.write_all(bytes),
            Self::Gzip(encoder) => encoder.write_all(bytes),
            Self::Xz(encoder) => encoder.write_all(bytes),
        }
    }

    pub fn finish(self) -> io::Result<()> {
        match self {
            Self::Plain(_) => Ok(()),
            Self::Gzip(encoder) => encoder.finish().map(drop),
            Self::Xz(encoder) => encoder.finish()?.flush(),
        }
    }
}
