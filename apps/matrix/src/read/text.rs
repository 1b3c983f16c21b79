//! Entries as lines of text. This is the inner loop of reading, so rare forms go to cold functions.

use super::header::{Encoding, Header, quoted};
use super::lines::{is_comment, words};
use super::number;
use crate::entry::{Entry, Scalar};
use crate::{Field, Symmetry};

/// How far [`parse`] got.
#[derive(Debug, PartialEq)]
pub(super) struct Parsed {
    /// The lines that it accepted, blank ones included.
    pub lines: u64,
    /// What is wrong with the line after those.
    pub fault: Option<String>,
}

/// Appends the entries in `text`, stopping before the one that would make more than `limit`.
///
/// What the format keeps elsewhere is left for later: an array's indices, and a pair's values.
pub(super) fn parse<T: Scalar>(
    header: &Header,
    text: &[u8],
    limit: u64,
    entries: &mut Vec<Entry<T>>,
) -> Parsed {
    let mut cursor = Cursor { rest: text };
    let mut lines = 0;
    while !cursor.rest.is_empty() {
        if !cursor.end_line() {
            if entries.len() as u64 == limit {
                break;
            }
            match cursor.entry(header) {
                Ok(entry) => entries.push(entry),
                Err(cause) => return Parsed { lines, fault: Some(cause) },
            }
        }
        lines += 1;
    }
    Parsed { lines, fault: None }
}

/// The unread part of some lines, the last of which ends with a newline.
struct Cursor<'a> {
    rest: &'a [u8],
}

impl<'a> Cursor<'a> {
    #[inline(always)]
    fn entry<T: Scalar>(&mut self, header: &Header) -> Result<Entry<T>, String> {
        let (row, col) = match header.encoding {
            Encoding::Array => (0, 0),
            _ => (self.index("row", header.shape.rows)?, self.index("column", header.shape.cols)?),
        };
        let (re, im) = match (header.encoding, header.field) {
            (Encoding::PairText, _) | (_, Field::Pattern) => (1.0, 0.0),
            (_, Field::Complex) => (self.value("value", false)?, self.value("imaginary part", false)?),
            (_, field) => (self.value("value", field == Field::Integer)?, 0.0),
        };
        if !self.end_line() {
            return Err(format!("unexpected {} after the entry", quoted(self.word())));
        }
        let skew = header.symmetry == Symmetry::SkewSymmetric && header.encoding == Encoding::Coordinate;
        if skew && row == col && (re, im) != (0.0, 0.0) {
            return Err("a skew-symmetric matrix must have zeros on its diagonal".to_owned());
        }
        Ok(Entry::new(row, col, T::from_parts(re, im)))
    }

    #[inline(always)]
    fn skip_blanks(&mut self) {
        while let [b' ' | b'\t' | b'\r', rest @ ..] = self.rest {
            self.rest = rest;
        }
    }

    /// Moves to the next line if nothing but a comment is left of this one, and else to the next word.
    #[inline(always)]
    fn end_line(&mut self) -> bool {
        self.skip_blanks();
        self.rest = match self.rest {
            [b'\n', rest @ ..] => rest,
            [first, rest @ ..] if is_comment(*first) => {
                memchr::memchr(b'\n', rest).map_or(&[], |at| &rest[at + 1..])
            }
            _ => return false,
        };
        true
    }

    /// Reads an index from 1 to `len`, and returns it counted from 0.
    #[inline(always)]
    fn index(&mut self, what: &str, len: usize) -> Result<usize, String> {
        self.skip_blanks();
        if let Some((number, digits)) = self.rest.first_chunk().and_then(short_number)
            && (1..=len).contains(&number)
        {
            self.rest = &self.rest[digits..];
            return Ok(number - 1);
        }
        self.unusual_index(what, len)
    }

    #[cold]
    fn unusual_index(&mut self, what: &str, len: usize) -> Result<usize, String> {
        let word = self.word();
        match str::from_utf8(word).ok().and_then(|word| word.parse::<i128>().ok()) {
            Some(number) => checked_index(what, number, len),
            None if word.is_empty() => Err(format!("the line ends before its {what} index")),
            None => Err(format!("{} is not a {what} index", quoted(word))),
        }
    }

    #[inline(always)]
    fn value(&mut self, what: &str, is_integer: bool) -> Result<f64, String> {
        self.skip_blanks();
        if let Ok((value, len)) = fast_float2::parse_partial::<f64, _>(self.rest)
            && number::is_ordinary(&self.rest[..len], value, is_integer)
            && self.rest.get(len).is_some_and(u8::is_ascii_whitespace)
        {
            self.rest = &self.rest[len..];
            return Ok(value);
        }
        self.unusual_value(what, is_integer)
    }

    #[cold]
    fn unusual_value(&mut self, what: &str, is_integer: bool) -> Result<f64, String> {
        let word = self.word();
        let usual = number::without_fortran(word);
        match fast_float2::parse::<f64, _>(&usual) {
            Ok(value) => match number::check(&usual, value, is_integer) {
                Ok(()) => Ok(value),
                Err(fault) => Err(format!("{} {fault}", quoted(word))),
            },
            Err(_) if word.is_empty() => Err(format!("the line ends before its {what}")),
            Err(_) => Err(format!("{} is not a number", quoted(word))),
        }
    }

    /// Takes the word that starts here. At the end of a line it is empty.
    fn word(&mut self) -> &'a [u8] {
        let at_word = self.rest.first().is_some_and(|byte| !byte.is_ascii_whitespace());
        let word = words(self.rest).next().filter(|_| at_word).unwrap_or_default();
        self.rest = &self.rest[word.len()..];
        word
    }
}

/// Turns an index that counts from 1 into one that counts from 0.
pub(super) fn checked_index(what: &str, number: i128, len: usize) -> Result<usize, String> {
    match usize::try_from(number) {
        Ok(index) if (1..=len).contains(&index) => Ok(index - 1),
        _ => Err(format!("{what} index {number} is out of range: indices go from 1 to {len}")),
    }
}

/// The value and length of one to seven digits before a blank, found without a branch for each digit.
#[inline(always)]
fn short_number(bytes: &[u8; 8]) -> Option<(usize, usize)> {
    const EACH: u64 = 0x0101_0101_0101_0101;
    let digits = u64::from_le_bytes(*bytes) ^ (EACH * 0x30);
    let over_nine = (digits.wrapping_add(EACH * 0x76) | digits) & (EACH * 0x80);
    let len = over_nine.trailing_zeros() as usize / 8;
    if len == 0 || !bytes.get(len)?.is_ascii_whitespace() {
        return None;
    }
    // Neighbours are combined into numbers of two, four and then eight digits.
    let ones = digits << (64 - 8 * len);
    let twos = (ones.wrapping_mul(10) + (ones >> 8)) & 0x00ff_00ff_00ff_00ff;
    let fours = (twos.wrapping_mul(100) + (twos >> 16)) & 0x0000_ffff_0000_ffff;
    Some((((fours.wrapping_mul(10_000) + (fours >> 32)) & 0xffff_ffff) as usize, len))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn short(text: &[u8]) -> Option<(usize, usize)> {
        short_number([text, &[b'9'; 8]].concat().first_chunk().unwrap())
    }

    #[test]
    fn short_numbers_have_their_value() {
        for number in (0..10_000_000).step_by(997).chain(0..1100).chain([9_999_999]) {
            let text = format!("{number}\t");
            assert_eq!(short(text.as_bytes()), Some((number, text.len() - 1)));
        }
    }

    #[test]
    fn only_a_blank_ends_a_short_number() {
        for byte in 0..=u8::MAX {
            assert_eq!(short(&[b'4', byte]).is_some(), byte.is_ascii_whitespace(), "{byte}");
        }
        assert_eq!(short(b" 12 "), None);
    }
}
