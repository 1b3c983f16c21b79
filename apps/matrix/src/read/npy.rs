//! NumPy's `.npy`, versions 1 to 3: arrays of numbers with one or two dimensions.

use serde::{Deserialize, Serialize};

use super::header::{Encoding, Header, quoted};
use super::number::INEXACT_INTEGER;
use super::source::Source;
use crate::entry::{Entry, Scalar};
use crate::{Field, Position, Result, Shape};

pub(crate) const MAGIC: &[u8] = b"\x93NUMPY";
const MAX_HEADER: u64 = 1 << 16;

/// How one value is stored.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct Dtype {
    kind: Kind,
    /// The bytes of a number. A complex value has two numbers.
    width: usize,
    big_endian: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
enum Kind {
    Float,
    Complex,
    Signed,
    Unsigned,
}

impl Dtype {
    fn parse(descr: &str) -> Option<Self> {
        let code = descr.trim_start_matches(['<', '>', '|', '=']);
        let (kind, bytes) = code.split_at_checked(1)?;
        let (kind, width) = match (kind, bytes.parse().ok()?) {
            ("f", width @ (4 | 8)) => (Kind::Float, width),
            ("c", bytes @ (8 | 16)) => (Kind::Complex, bytes / 2),
            ("i", width @ (1 | 2 | 4 | 8)) => (Kind::Signed, width),
            ("u" | "b", width @ (1 | 2 | 4 | 8)) => (Kind::Unsigned, width),
            _ => return None,
        };
        Some(Self { kind, width, big_endian: descr.starts_with('>') })
    }

    pub fn bytes(self) -> usize {
        if self.kind == Kind::Complex { 2 * self.width } else { self.width }
    }

    /// The number in `bytes`, or else the integer there that no `f64` equals.
    #[inline]
    fn number(self, bytes: &[u8]) -> std::result::Result<f64, i128> {
        let shift_in = |bits: u64, &byte: &u8| bits << 8 | u64::from(byte);
        let bits = match (bytes.first_chunk(), self.big_endian) {
            (Some(&all), false) => u64::from_le_bytes(all),
            (_, false) => bytes.iter().rev().fold(0, shift_in),
            (_, true) => bytes.iter().fold(0, shift_in),
        };
        let unused = 64 - 8 * self.width;
        let integer = match self.kind {
            Kind::Unsigned => i128::from(bits),
            Kind::Signed => i128::from((bits << unused) as i64 >> unused),
            _ if self.width == 4 => return Ok(f32::from_bits(bits as u32).into()),
            _ => return Ok(f64::from_bits(bits)),
        };
        match i32::try_from(integer) {
            Ok(small) => Ok(small.into()),
            Err(_) if integer as f64 as i128 == integer => Ok(integer as f64),
            Err(_) => Err(integer),
        }
    }
}

/// Reads the header of a file whose first bytes are `start`.
pub(super) fn header(source: &Source, start: &[u8]) -> Result<Header> {
    let fault = |cause: String| source.malformed(Position::File, cause);
    let (offset, len) = match start[MAGIC.len()..] {
        [1, _, a, b, ..] => (10, u64::from(u16::from_le_bytes([a, b]))),
        [2 | 3, _, a, b, c, d, ..] => (12, u64::from(u32::from_le_bytes([a, b, c, d]))),
        [version @ (0 | 4..), ..] => {
            return Err(fault(format!("unknown .npy version {version}; known are 1 to 3")));
        }
        _ => return Err(fault("the file ends within its header".into())),
    };
    if len > MAX_HEADER || offset + len > source.len() {
        return Err(fault(format!("a header of {len} bytes is over 64 KiB or longer than the file")));
    }
    let mut text = Vec::new();
    source.read(offset, len, &mut text)?;
    parse_dictionary(&String::from_utf8_lossy(&text), offset + len).map_err(fault)
}

/// Reads the likes of `{'descr': '<f8', 'fortran_order': False, 'shape': (3, 4), }`.
fn parse_dictionary(text: &str, body: u64) -> std::result::Result<Header, String> {
    let text: String = text.replace('"', "'").split_whitespace().collect();
    let value = |key: &str, ends: &[char]| {
        let rest = text.split_once(key).map(|(_, rest)| rest);
        let value = rest.and_then(|rest| rest.split(ends).next());
        value.ok_or_else(|| format!("the header has no usable {}", key.split(':').next().unwrap_or(key)))
    };
    let descr = value("'descr':", &[',', '}'])?.trim_matches('\'');
    let dtype = Dtype::parse(descr).ok_or_else(|| {
        format!("dtype {} is not supported; save the array as float64", quoted(descr.as_bytes()))
    })?;
    let by_column = match value("'fortran_order':", &[',', '}'])? {
        "True" => true,
        "False" => false,
        other => return Err(format!("fortran_order is {}, not True or False", quoted(other.as_bytes()))),
    };
    let sides = value("'shape':(", &[')'])?;
    let numbers: Option<Vec<usize>> =
        sides.split_terminator(',').map(|side| side.trim_end_matches('L').parse().ok()).collect();
    let shape = match numbers.as_deref() {
        Some(&[rows]) => Shape::new(rows, 1),
        Some(&[rows, cols]) => Shape::new(rows, cols),
        _ => return Err(format!("expected one or two dimensions, found shape {}", quoted(sides.as_bytes()))),
    };
    let field = match dtype.kind {
        Kind::Float => Field::Real,
        Kind::Complex => Field::Complex,
        Kind::Signed | Kind::Unsigned => Field::Integer,
    };
    let is_vector = numbers.is_some_and(|sides| sides.len() == 1);
    Ok(Header {
        field,
        is_vector,
        ..Header::general(Encoding::Npy { dtype, by_column }, shape, shape.area(), body)
    })
}

/// The header for little-endian values of `T`. It takes 128 bytes whatever the `sides`.
pub(crate) fn encode_header<T: Scalar>(sides: &[usize], by_column: bool) -> Vec<u8> {
    const LEN: usize = 118;
    let shape = match sides {
        [len] => format!("{len},"),
        _ => sides.iter().map(usize::to_string).collect::<Vec<_>>().join(", "),
    };
    let order = if by_column { "True" } else { "False" };
    let (kind, bytes) = (if T::IS_COMPLEX { 'c' } else { 'f' }, size_of::<T>());
    let dictionary = format!("{{'descr': '<{kind}{bytes}', 'fortran_order': {order}, 'shape': ({shape}), }}");
    [MAGIC, &[1, 0, LEN as u8, 0], format!("{dictionary:0$}\n", LEN - 1).as_bytes()].concat()
}

/// Appends the values in `bytes`, which start with value number `first`, up to any fault.
pub(super) fn decode<T: Scalar>(
    (dtype, by_column): (Dtype, bool),
    shape: Shape,
    first: u64,
    bytes: &[u8],
    entries: &mut Vec<Entry<T>>,
) -> std::result::Result<(), String> {
    let run = if by_column { shape.rows } else { shape.cols }.max(1);
    let (mut slow, mut fast) = (first as usize / run, first as usize % run);
    for value in bytes.chunks_exact(dtype.bytes()) {
        let (re, im) = value.split_at(dtype.width);
        let (row, col) = if by_column { (fast, slow) } else { (slow, fast) };
        let number = |bytes| {
            dtype.number(bytes).map_err(|integer| format!("{integer} at [{row}, {col}] {INEXACT_INTEGER}"))
        };
        let (re, im) = (number(re)?, if im.is_empty() { 0.0 } else { number(im)? });
        if !(re.is_finite() && im.is_finite()) {
            let value = if re.is_finite() { im } else { re };
            return Err(format!("{value} at [{row}, {col}] is not a finite number"));
        }
        entries.push(Entry::new(row, col, T::from_parts(re, im)));
        (slow, fast) = if fast + 1 == run { (slow + 1, 0) } else { (slow, fast + 1) };
    }
    Ok(())
}
