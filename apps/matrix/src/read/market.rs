//! Matrix Market: the banner and size line, the order of an array's values, and symmetry.

use super::header::{Encoding, Header, quoted};
use super::lines::{BARE_RETURNS, Head, numbers, words};
use super::source::Source;
use crate::entry::{Entry, Scalar};
use crate::{Field, Position, Result, Shape, Symmetry};

const EXPECTED: &str = "expected a banner such as `%%MatrixMarket matrix coordinate real general`";

/// The length of the byte-order mark that a text may `start` with.
pub(super) fn text_offset(start: &[u8]) -> u64 {
    if start.starts_with("\u{feff}".as_bytes()) { 3 } else { 0 }
}

/// Reads the header that starts at `offset`.
pub(super) fn header(source: &Source, offset: u64) -> Result<Header> {
    let mut head = Head::new(source, offset);
    let fault = |head: &Head, cause: String| source.malformed(Position::Line(head.line.max(1)), cause);
    let banner = head.next()?.ok_or_else(|| fault(&head, format!("the file is empty; {EXPECTED}")))?;
    let (encoding, field, symmetry) = parse_banner(&banner).map_err(|cause| fault(&head, cause))?;
    let size = head.next_data()?.ok_or_else(|| fault(&head, "the file ends before its size line".into()))?;
    let (shape, stored) = parse_size(&size, encoding, symmetry).map_err(|cause| fault(&head, cause))?;
    Ok(Header {
        encoding,
        field,
        symmetry,
        shape,
        stored,
        body: head.offset,
        lines: head.line,
        is_vector: false,
    })
}

fn parse_banner(line: &[u8]) -> std::result::Result<(Encoding, Field, Symmetry), String> {
    let lower = String::from_utf8_lossy(line).to_lowercase();
    let Some(rest) = lower.trim_start_matches(['%', ' ']).strip_prefix("matrixmarket") else {
        return Err(format!("{EXPECTED}, found {}", quoted(line)));
    };
    let ["matrix", format, field, symmetry] = rest.split_whitespace().collect::<Vec<_>>()[..] else {
        return Err(match line.contains(&b'\r') {
            true => BARE_RETURNS.to_owned(),
            false => format!("{EXPECTED}, found {} after its first word", quoted(rest.trim().as_bytes())),
        });
    };
    let encoding = match format {
        "coordinate" => Encoding::Coordinate,
        "array" => Encoding::Array,
        _ => {
            return Err(format!(
                "unknown format {}; expected coordinate or array",
                quoted(format.as_bytes())
            ));
        }
    };
    let field = match field {
        "double" => Field::Real,
        "unsigned-integer" => Field::Integer,
        _ => field.parse().map_err(|error: crate::Error| error.to_string())?,
    };
    if (encoding, field) == (Encoding::Array, Field::Pattern) {
        return Err("an array cannot be a pattern".to_owned());
    }
    Ok((encoding, field, symmetry.parse().map_err(|error: crate::Error| error.to_string())?))
}

fn parse_size(
    line: &[u8],
    encoding: Encoding,
    symmetry: Symmetry,
) -> std::result::Result<(Shape, u64), String> {
    let (rows, cols, stored) = match (encoding, numbers(line).as_deref()) {
        (Encoding::Coordinate, Some(&[rows, cols, stored])) => (rows, cols, stored),
        (Encoding::Array, Some(&[rows, cols])) => match symmetry {
            Symmetry::General => (rows, cols, rows.saturating_mul(cols)),
            Symmetry::SkewSymmetric => (rows, cols, rows.saturating_mul(rows.saturating_sub(1)) / 2),
            _ => (rows, cols, rows.saturating_mul(rows.saturating_add(1)) / 2),
        },
        _ => {
            let expected = if encoding == Encoding::Array { "rows columns" } else { "rows columns entries" };
            let found = words(line).collect::<Vec<_>>().join(&b' ');
            return Err(format!("expected the size as `{expected}`, found {}", quoted(&found)));
        }
    };
    let shape = Shape::new(rows as usize, cols as usize);
    if symmetry != Symmetry::General && rows != cols {
        return Err(format!("a {symmetry} matrix must be square, not {shape}"));
    }
    Ok((shape, stored))
}

/// Gives indices to an array's values, of which `entries` are those from number `first` on.
pub(super) fn place<T>(header: &Header, first: u64, entries: &mut [Entry<T>]) {
    let rows = header.shape.rows;
    // A file with symmetry has only the lower triangle.
    let top = |col: usize| match header.symmetry {
        Symmetry::General => 0,
        Symmetry::SkewSymmetric => col + 1,
        _ => col,
    };
    if entries.is_empty() {
        return;
    }
    let mut skipped = first as usize;
    let mut col = if header.symmetry == Symmetry::General { skipped / rows } else { 0 };
    skipped -= col * rows;
    while skipped >= rows - top(col) {
        skipped -= rows - top(col);
        col += 1;
    }
    let mut row = top(col) + skipped;
    for entry in entries {
        (entry.row, entry.col) = (row as u32, col as u32);
        (row, col) = if row + 1 == rows { (top(col + 1), col + 1) } else { (row + 1, col) };
    }
}

/// Appends the entries that symmetry implies.
pub(super) fn mirror<T: Scalar>(symmetry: Symmetry, entries: &mut Vec<Entry<T>>) {
    let (re_sign, im_sign) = match symmetry {
        Symmetry::General => return,
        Symmetry::Symmetric => (1.0, 1.0),
        Symmetry::SkewSymmetric => (-1.0, -1.0),
        Symmetry::Hermitian => (1.0, -1.0),
    };
    for at in 0..entries.len() {
        let Entry { row, col, value } = entries[at];
        if row != col {
            let (re, im) = value.parts();
            entries.push(Entry { row: col, col: row, value: T::from_parts(re_sign * re, im_sign * im) });
        }
    }
}
