//! Telling what a file is from its first bytes.

use std::path::Path;

use crate::read::{npy, pair};
use crate::write::Compression;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(in crate::read) enum Kind {
    Market,
    Npy,
    /// The binary index file of a pair.
    Index,
    Table,
    Utf16,
    Gzip,
    Xz,
    Tar,
    Zip,
    /// Something that is not read here, with what to tell the user.
    Foreign(&'static str),
}

const FOREIGN: &[(&[u8], &str)] = &[
    (b"BZh", "the file is compressed with bzip2; pass it through bzcat"),
    (b"\x28\xb5\x2f\xfd", "the file is compressed with zstd; pass it through zstdcat"),
    (b"\x04\x22\x4d\x18", "the file is compressed with lz4; pass it through lz4cat"),
    (b"\x1f\x9d", "the file is compressed with compress; pass it through zcat"),
    (b"7z\xbc\xaf\x27\x1c", "the file is a 7z archive; unpack it first"),
    (b"Rar!\x1a\x07", "the file is a RAR archive; unpack it first"),
    (b"MATLAB ", "this is a MATLAB .mat file; save the matrix as Matrix Market or CSV"),
    (b"\x89HDF\r\n", "this is an HDF5 file; save the matrix as .npy or Matrix Market"),
    (b"\xd0\xcf\x11\xe0", "this is an Office document; save the sheet as CSV"),
];

impl Kind {
    /// Enough for a tar header, and for the first lines of a text.
    pub const START_BYTES: u64 = 1 << 10;

    pub fn of(start: &[u8], name: &str) -> Self {
        if let Some((_, cause)) = FOREIGN.iter().find(|(magic, _)| start.starts_with(magic))
            // A title may begin with the same letters.
            && str::from_utf8(start).map_or(true, |text| text.contains('\0'))
        {
            return Self::Foreign(cause);
        }
        let lower = start.to_ascii_lowercase();
        let has = |word: &[u8]| lower.windows(word.len()).any(|window| window == word);
        let extension = Compression::split(Path::new(name)).1.extension().map(|it| it.to_ascii_lowercase());
        match start {
            _ if start.starts_with(npy::MAGIC) => Self::Npy,
            _ if start.starts_with(pair::MAGIC) => Self::Index,
            [0x1f, 0x8b, ..] => Self::Gzip,
            [0xfd, b'7', b'z', b'X', b'Z', 0, ..] => Self::Xz,
            [b'P', b'K', 3, 4, ..] => Self::Zip,
            _ if start.get(257..262) == Some(b"ustar") => Self::Tar,
            [0xff, 0xfe, ..] | [0xfe, 0xff, ..] => Self::Utf16,
            _ if has(b"matrixmarket") => Self::Market,
            _ if start.contains(&0) => {
                Self::Foreign("the file is binary, and is none of .npy, .npz, gzip, xz, tar and zip")
            }
            _ if is_rutherford_boeing(&lower) => Self::Foreign(
                "this is a Rutherford-Boeing or Harwell-Boeing file; use its Matrix Market form",
            ),
            _ if has(b"<html") => Self::Foreign("this is a web page, and not a matrix"),
            // Without its banner, such a file would pass for a table of three columns.
            _ if extension.is_some_and(|extension| extension == "mtx" || extension == "mm") => Self::Market,
            _ => Self::Table,
        }
    }

    /// Whether ranks can read it by byte range.
    pub fn is_direct(self) -> bool {
        matches!(self, Self::Market | Self::Npy | Self::Index)
    }
}

/// Its third line starts with a type such as `rua`, and the fourth with a Fortran format.
fn is_rutherford_boeing(lower: &[u8]) -> bool {
    let mut lines = lower.split(|&byte| byte == b'\n').skip(2);
    matches!(
        (lines.next(), lines.next()),
        (Some([b'r' | b'c' | b'i' | b'p' | b'q', _, b'a' | b'e', b' ', ..]), Some([b'(', ..]))
    )
}
