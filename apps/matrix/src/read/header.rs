//! What a file says about its matrix before the first entry.

use std::fmt;
use std::path::Path;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

use super::npy::Dtype;
use crate::write::Compression;
use crate::{Error, Result, Shape};

/// Declares an enum whose variants have names, for files, the command line and JSON alike.
macro_rules! named {
    ($(#[$doc:meta])* $name:ident, $what:literal { $($(#[$variant_doc:meta])* $variant:ident = $word:literal,)* }) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
        #[non_exhaustive]
        pub enum $name {
            $($(#[$variant_doc])* #[serde(rename = $word)] $variant,)*
        }

        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.pad(match self { $(Self::$variant => $word,)* })
            }
        }

        impl FromStr for $name {
            type Err = Error;

            fn from_str(word: &str) -> Result<Self> {
                match word {
                    $($word => Ok(Self::$variant),)*
                    _ => Err(Error::invalid(format_args!(
                        "unknown {} {}; expected one of {}", $what, quoted(word.as_bytes()), [$($word),*].join(", ")
                    ))),
                }
            }
        }
    };
}

named! {
    /// How a matrix is stored.
    Format, "format" {
        /// Matrix Market, one line for each entry with its indices.
        Coordinate = "coordinate",
        /// Matrix Market, all values column by column.
        Array = "array",
        /// NumPy's `.npy`.
        Npy = "npy",
        /// A file of binary indices, and one of binary values.
        Pair = "pair",
        /// A file of indices as text, and one of binary values.
        PairText = "pair-text",
        /// A line for each row, with commas between the values. Semicolons are read too.
        Csv = "csv",
        /// A line for each row, with tabs between the values.
        Tsv = "tsv",
        /// A line for each row, with blanks between the values.
        Columns = "columns",
        /// A sparse matrix from SciPy's `save_npz`. It is only read.
        Npz = "npz",
    }
}

named! {
    /// The kind of a file's values.
    Field, "field" {
        /// Floating-point numbers.
        Real = "real",
        /// Whole numbers.
        Integer = "integer",
        /// No values: every entry is 1.
        Pattern = "pattern",
        /// Pairs of floating-point numbers.
        Complex = "complex",
    }
}

named! {
    /// What an entry off the diagonal implies about its mirror image.
    Symmetry, "symmetry" {
        /// Nothing.
        General = "general",
        /// It is the same.
        Symmetric = "symmetric",
        /// It is the negative.
        SkewSymmetric = "skew-symmetric",
        /// It is the conjugate.
        Hermitian = "hermitian",
    }
}

impl Format {
    /// The format that a name suggests: `.npy`, `.csv`, `.tsv`, `.idx` for a binary pair, and otherwise Matrix Market.
    /// A final `.gz` or `.xz` is passed over.
    pub fn for_path(path: &Path, dense: bool) -> Self {
        match Compression::split(path).1.extension().map(|extension| extension.to_ascii_lowercase()) {
            Some(extension) if extension == "npy" => Self::Npy,
            Some(extension) if extension == "idx" => Self::Pair,
            Some(extension) if extension == "csv" => Self::Csv,
            Some(extension) if extension == "tsv" => Self::Tsv,
            _ if dense => Self::Array,
            _ => Self::Coordinate,
        }
    }

    /// Whether it stores every value, and no indices.
    pub fn is_dense(self) -> bool {
        matches!(self, Self::Array | Self::Npy) || self.separator().is_some()
    }

    /// What stands between the values of a row, in a format that has a line for each row.
    pub(crate) fn separator(self) -> Option<char> {
        match self {
            Self::Csv => Some(','),
            Self::Tsv => Some('\t'),
            Self::Columns => Some(' '),
            _ => None,
        }
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Header {
    pub encoding: Encoding,
    pub field: Field,
    pub symmetry: Symmetry,
    pub shape: Shape,
    pub stored: u64,
    /// The offset of the first entry.
    pub body: u64,
    /// The lines before the first entry. The last of them states the size.
    pub lines: u64,
    /// Whether it is an array of one dimension, which is read as a column.
    pub is_vector: bool,
}

/// A [`Format`], with what else it takes to decode it.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(super) enum Encoding {
    Coordinate,
    Array,
    Npy { dtype: Dtype, by_column: bool },
    Pair,
    PairText,
}

impl Header {
    /// The header of a file that stores all of a real matrix's entries, and has no lines before them.
    pub fn general(encoding: Encoding, shape: Shape, stored: u64, body: u64) -> Self {
        Self {
            encoding,
            field: Field::Real,
            symmetry: Symmetry::General,
            shape,
            stored,
            body,
            lines: 0,
            is_vector: false,
        }
    }

    pub fn format(&self) -> Format {
        match self.encoding {
            Encoding::Coordinate => Format::Coordinate,
            Encoding::Array => Format::Array,
            Encoding::Npy { .. } => Format::Npy,
            Encoding::Pair => Format::Pair,
            Encoding::PairText => Format::PairText,
        }
    }

    /// The bytes of each entry, unless entries are lines.
    pub fn record_bytes(&self) -> Option<u64> {
        match self.encoding {
            Encoding::Npy { dtype, .. } => Some(dtype.bytes() as u64),
            Encoding::Pair => Some(super::pair::INDEX_BYTES as u64),
            _ => None,
        }
    }

    /// Refuses sizes that would cost memory out of all proportion to the file.
    pub fn check_size(&self) -> std::result::Result<(), String> {
        let Self { shape, stored, .. } = *self;
        let side = shape.rows.max(shape.cols);
        if side > Shape::MAX_SIDE {
            return Err(format!("a {shape} matrix is over the limit of {} rows or columns", Shape::MAX_SIDE));
        }
        let limit = stored.saturating_mul(16).saturating_add(1 << 24);
        if side as u64 > limit {
            return Err(format!(
                "a {shape} matrix is too large for its {stored} entries; the limit is {limit} rows or columns"
            ));
        }
        Ok(())
    }
}

/// Text from a file, made short and harmless enough for a message.
pub(super) fn quoted(text: &[u8]) -> String {
    tierlink::topology::text::quoted(&String::from_utf8_lossy(text))
}
