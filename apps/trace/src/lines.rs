//! Reads text files line by line, whatever their line ends, and blames errors on a line.

use std::fs::File;
use std::io::{BufRead, BufReader, Read};
use std::path::Path;
use std::str::FromStr;

use crate::error::{Error, Result};
use crate::text::excerpt;

const MAX_LINE_BYTES: usize = 1 << 20;
pub(crate) const BYTE_ORDER_MARK: &str = "\u{feff}";

/// Passes each line that is not blank to `visit`, trimmed.
pub(crate) fn for_each_line(path: &Path, mut visit: impl FnMut(&str) -> Result<(), String>) -> Result<()> {
    let mut input = BufReader::new(File::open(path).map_err(|cause| Error::read(path, cause))?);
    let mut bytes = Vec::new();
    for number in 1.. {
        bytes.clear();
        let read = input.by_ref().take(MAX_LINE_BYTES as u64 + 1).read_until(b'\n', &mut bytes);
        match read.map_err(|cause| Error::read(path, cause))? {
            0 => break,
            1..=MAX_LINE_BYTES => {}
            _ => return Err(Error::at_line(path, number, "the line is longer than 1 MiB")),
        }
        let text = String::from_utf8_lossy(&bytes);
        for line in text.trim_start_matches(BYTE_ORDER_MARK).split('\r').map(str::trim) {
            if !line.is_empty() {
                visit(line).map_err(|problem| Error::at_line(path, number, problem))?;
            }
        }
    }
    Ok(())
}

/// Parses a field that should be `what`, such as "a vertex number".
pub(crate) fn field<T: FromStr>(word: Option<&str>, what: &str) -> Result<T, String> {
    let word = word.ok_or_else(|| format!("expected {what}, but the line ends"))?;
    word.parse().map_err(|_| format!("expected {what}, found {}", excerpt(word)))
}
