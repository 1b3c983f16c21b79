//! Headers and entries as bytes. Text has the fewest digits that read back exactly.

use std::fmt::Arguments;
use std::io::Write;

use crate::read::{npy, pair};
use crate::{Format, Scalar, Shape};

pub(super) fn dense_header(format: Format, Shape { rows, cols }: Shape, is_vector: bool) -> Vec<u8> {
    match format {
        Format::Array => format!("%%MatrixMarket matrix array real general\n{rows} {cols}\n").into_bytes(),
        Format::Npy if is_vector => npy::encode_header(&[rows], false),
        Format::Npy => npy::encode_header(&[rows, cols], true),
        _ => Vec::new(),
    }
}

/// Appends a table's row. Each number has a point or an exponent, so that no row looks like a heading, and no two
/// numbers like one with a decimal comma.
pub(super) fn row(bytes: &mut Vec<u8>, separator: char, values: impl Iterator<Item = f64>) {
    let cells: Vec<String> = values.map(|value| format!("{value:?}")).collect();
    line(bytes, format_args!("{}", cells.join(&separator.to_string())));
}

pub(super) fn sparse_header<T: Scalar>(format: Format, Shape { rows, cols }: Shape, entries: u64) -> Vec<u8> {
    let field = if T::IS_COMPLEX { "complex" } else { "real" };
    match format {
        Format::Pair => {
            let sizes = [rows as u64, cols as u64, entries].map(u64::to_le_bytes);
            [pair::MAGIC, &[pair::VERSION], sizes.as_flattened()].concat()
        }
        Format::PairText => format!("{rows} {cols} {entries}\n").into_bytes(),
        _ => format!("%%MatrixMarket matrix coordinate {field} general\n{rows} {cols} {entries}\n")
            .into_bytes(),
    }
}

pub(super) fn values(format: Format, values: impl Iterator<Item = f64>) -> Vec<u8> {
    let mut bytes = Vec::new();
    match format {
        Format::Array => values.for_each(|value| line(&mut bytes, format_args!("{value:e}"))),
        _ => values.for_each(|value| bytes.extend(value.to_le_bytes())),
    }
    bytes
}

pub(super) fn entries<T: Scalar>(
    format: Format,
    entries: impl Iterator<Item = (usize, usize, T)>,
) -> Vec<u8> {
    let mut bytes = Vec::new();
    for (row, col, value) in entries {
        let (row, col, (re, im)) = (row as u64 + 1, col as u64 + 1, value.parts());
        match format {
            Format::Pair => bytes.extend([row, col].map(u64::to_le_bytes).as_flattened()),
            Format::PairText => line(&mut bytes, format_args!("{row} {col}")),
            _ if T::IS_COMPLEX => line(&mut bytes, format_args!("{row} {col} {re:e} {im:e}")),
            _ => line(&mut bytes, format_args!("{row} {col} {re:e}")),
        }
    }
    bytes
}

fn line(bytes: &mut Vec<u8>, text: Arguments) {
    writeln!(bytes, "{text}").expect("a vector takes any bytes");
}
