//! The lines of a table, without comments and empty rows.

use std::io::{self, BufRead};

use super::Layer;
use super::cell::is_spreadsheet_error;
use crate::{Error, Position, Result};

/// A row of 600,000 numbers with all their digits.
pub(super) const MAX_LINE_BYTES: usize = 16 << 20;
/// Twice the rows of an Excel sheet, all of which may be saved as empty lines.
const MAX_EMPTY_LINES: usize = 1 << 21;

pub(super) struct Line {
    pub number: u64,
    pub text: String,
}

/// Lines that end in LF, CRLF or CR.
pub(super) struct Lines<'a> {
    layer: &'a Layer<'a>,
    input: &'a mut dyn BufRead,
    number: u64,
    after_return: bool,
    /// The separator that a line such as `sep=;` has named, as for Excel.
    pub declared: Option<char>,
    /// The latest line that was passed over though it is `""`, which is how a single column has an empty cell.
    pub empty_cell: Option<u64>,
    /// The latest line that was passed over as a comment though it has a digit, which a row would have.
    pub comment: Option<Line>,
}

impl<'a> Lines<'a> {
    pub fn new(layer: &'a Layer<'a>, input: &'a mut dyn BufRead) -> Self {
        Self { layer, input, number: 0, after_return: false, declared: None, empty_cell: None, comment: None }
    }

    /// The next line that has more than separators and a comment.
    pub fn next(&mut self) -> Result<Option<Line>> {
        for _ in 0..MAX_EMPTY_LINES {
            self.number += 1;
            let Some(bytes) = self.read_line().map_err(|error| self.layer.unreadable(error))? else {
                return Ok(None);
            };
            if bytes.len() > MAX_LINE_BYTES {
                return Err(self.fault(self.number, "the line is over the limit of 16 MiB"));
            }
            // Headings may be in any encoding, since they are not used. A number with such bytes is refused.
            let text = String::from_utf8_lossy(&bytes);
            let whole = text.trim_start_matches('\u{feff}');
            let text = without_comment(whole).trim_matches(' ');
            if text.is_empty() && whole.contains(|c: char| c.is_ascii_digit()) {
                self.comment = Some(Line { number: self.number, text: whole.to_owned() });
            }
            let declaration = text.strip_prefix("sep=");
            self.declared =
                self.declared.or_else(|| declaration?.chars().next().filter(|c| ",;|\t".contains(*c)));
            if text == "\"\"" {
                self.empty_cell = Some(self.number);
            }
            // 0x1a ends a file of DOS.
            if !declaration.unwrap_or(text).chars().all(|c| c.is_whitespace() || ",;|\"\x1a".contains(c)) {
                return Ok(Some(Line { number: self.number, text: text.to_owned() }));
            }
        }
        Err(self
            .fault(self.number, format!("{MAX_EMPTY_LINES} lines in a row are empty, which is the limit")))
    }

    /// Stops early in a line that is over the limit.
    fn read_line(&mut self) -> io::Result<Option<Vec<u8>>> {
        if std::mem::take(&mut self.after_return) && self.input.fill_buf()?.starts_with(b"\n") {
            self.input.consume(1);
        }
        let mut line = Vec::new();
        while line.len() <= MAX_LINE_BYTES {
            let buffer = self.input.fill_buf()?;
            if buffer.is_empty() {
                return Ok((!line.is_empty()).then_some(line));
            }
            if let Some(end) = memchr::memchr2(b'\n', b'\r', buffer) {
                line.extend(&buffer[..end]);
                self.after_return = buffer[end] == b'\r';
                self.input.consume(end + 1);
                break;
            }
            let len = buffer.len();
            line.extend(buffer);
            self.input.consume(len);
        }
        Ok(Some(line))
    }

    pub fn fault(&self, line: u64, cause: impl Into<String>) -> Error {
        self.layer.malformed_at(Position::Line(line), cause)
    }
}

/// A comment takes a whole line, or follows a blank as in `1 2 # note`.
fn without_comment(line: &str) -> &str {
    let trimmed = line.trim_start();
    // A spreadsheet fills a cell with `#` if the number is too wide for it.
    let is_cell = is_spreadsheet_error(trimmed)
        || trimmed.starts_with("##") && trimmed.trim_start_matches('#').starts_with([',', ';', '\t']);
    if trimmed.starts_with(['#', '%']) && !is_cell {
        return "";
    }
    line.split_once(" # ").map_or(line, |(before, _)| before)
}
