//! Reads text files, whatever their line ends, and blames errors on a line.

use std::fs::File;
use std::io::{BufRead, BufReader, Read};
use std::path::Path;
use std::str::FromStr;

use encoding_rs_io::{DecodeReaderBytes, DecodeReaderBytesBuilder};

use crate::error::{Error, Result};
use crate::text::excerpt;

const MAX_LINE_BYTES: usize = 1 << 20;
/// For the files that are parsed in memory.
const MAX_TEXT_BYTES: usize = 1 << 30;
const NOT_UTF8: &str = "this is not UTF-8 text; save the file as UTF-8";

/// Turns UTF-16 with a byte-order mark into UTF-8, and drops any such mark.
pub(crate) fn decoded<R: Read>(input: R) -> DecodeReaderBytes<R, Vec<u8>> {
    DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(input)
}

/// A whole file with Unix line ends.
pub(crate) fn read_text(path: &Path) -> Result<String> {
    let mut bytes = Vec::new();
    File::open(path)
        .and_then(|file| decoded(file).take(MAX_TEXT_BYTES as u64 + 1).read_to_end(&mut bytes))
        .map_err(|cause| Error::read(path, cause))?;
    if bytes.len() > MAX_TEXT_BYTES {
        return Err(Error::input(
            path,
            format!("the file is over the limit of {} GiB", MAX_TEXT_BYTES >> 30),
        ));
    }
    let text = String::from_utf8(bytes).map_err(|error| {
        let valid = &error.as_bytes()[..error.utf8_error().valid_up_to()];
        Error::at_line(path, valid.split(|&byte| byte == b'\n').count(), NOT_UTF8)
    })?;
    Ok(if text.contains('\r') { text.replace("\r\n", "\n").replace('\r', "\n") } else { text })
}

/// Passes each line that is not blank to `visit`, trimmed.
pub(crate) fn for_each_line(path: &Path, mut visit: impl FnMut(&str) -> Result<(), String>) -> Result<()> {
    let mut input = BufReader::new(decoded(File::open(path).map_err(|cause| Error::read(path, cause))?));
    let mut bytes = Vec::new();
    for number in 1.. {
        bytes.clear();
        let read = input.by_ref().take(MAX_LINE_BYTES as u64 + 1).read_until(b'\n', &mut bytes);
        match read.map_err(|cause| Error::read(path, cause))? {
            0 => break,
            1..=MAX_LINE_BYTES => {}
            _ => return Err(Error::at_line(path, number, "the line is longer than 1 MiB")),
        }
        let text = str::from_utf8(&bytes).map_err(|_| Error::at_line(path, number, NOT_UTF8))?;
        for line in text.split('\r').map(str::trim) {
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
