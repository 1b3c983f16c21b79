//! Headers and entries as bytes. Text has the fewest digits that read back exactly.

use std::fmt::{self, Arguments};
use std::io::Write;

use crate::read::{npy, pair};
use crate::{Format, Scalar, Shape};

fn field<T: Scalar>() -> &'static str {
    if T::IS_COMPLEX { "complex" } else { "real" }
}

/// A value as Matrix Market has it.
struct Text<T>(T);

impl<T: Scalar> fmt::Display for Text<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (self.0.parts(), T::IS_COMPLEX, T::IS_SINGLE) {
            ((re, _), false, false) => write!(f, "{re:e}"),
            ((re, _), false, true) => write!(f, "{:e}", re as f32),
            ((re, im), true, false) => write!(f, "{re:e} {im:e}"),
            ((re, im), true, true) => write!(f, "{:e} {:e}", re as f32, im as f32),
        }
    }
}

pub(super) fn dense_header<T: Scalar>(
    format: Format,
    Shape { rows, cols }: Shape,
    is_vector: bool,
) -> Vec<u8> {
    match format {
        Format::Array => {
            format!("%%MatrixMarket matrix array {} general\n{rows} {cols}\n", field::<T>()).into_bytes()
        }
        Format::Npy if is_vector => npy::encode_header::<T>(&[rows], false),
        Format::Npy => npy::encode_header::<T>(&[rows, cols], true),
        _ => Vec::new(),
    }
}

/// Appends a table's row. Each number has a point or an exponent, so that no row looks like a heading, and no two
/// numbers like one with a decimal comma.
pub(super) fn row<T: Scalar>(bytes: &mut Vec<u8>, separator: char, values: impl Iterator<Item = T>) {
    let cell = |value: f64| if T::IS_SINGLE { format!("{:?}", value as f32) } else { format!("{value:?}") };
    let cells: Vec<String> = values.map(|value| cell(value.convert())).collect();
    line(bytes, format_args!("{}", cells.join(&separator.to_string())));
}

pub(super) fn sparse_header<T: Scalar>(format: Format, Shape { rows, cols }: Shape, entries: u64) -> Vec<u8> {
    let field = field::<T>();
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

pub(super) fn values<T: Scalar>(format: Format, values: impl Iterator<Item = T>) -> Vec<u8> {
    let mut bytes = Vec::new();
    match format {
        Format::Array => values.for_each(|value| line(&mut bytes, format_args!("{}", Text(value)))),
        _ => values.for_each(|value| {
            for &part in &<[f64; 2]>::from(value.parts())[..1 + usize::from(T::IS_COMPLEX)] {
                match T::IS_SINGLE {
                    true => bytes.extend((part as f32).to_le_bytes()),
                    false => bytes.extend(part.to_le_bytes()),
                }
            }
        }),
    }
    bytes
}

pub(super) fn entries<T: Scalar>(
    format: Format,
    entries: impl Iterator<Item = (usize, usize, T)>,
) -> Vec<u8> {
    let mut bytes = Vec::new();
    for (row, col, value) in entries {
        let (row, col) = (row as u64 + 1, col as u64 + 1);
        match format {
            Format::Pair => bytes.extend([row, col].map(u64::to_le_bytes).as_flattened()),
            Format::PairText => line(&mut bytes, format_args!("{row} {col}")),
            _ => line(&mut bytes, format_args!("{row} {col} {}", Text(value))),
        }
    }
    bytes
}

fn line(bytes: &mut Vec<u8>, text: Arguments) {
    writeln!(bytes, "{text}").expect("a vector takes any bytes");
}
