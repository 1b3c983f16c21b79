//! A dense matrix as rows of numbers, from a spreadsheet or a program, staged as `.npy`.
//!
//! The first row of numbers sets the separator and the columns. Lines above it are titles and headings.

use std::borrow::Cow;
use std::io::{self, BufRead, Write};

use super::bounds::Spool;
use super::cell::{Numbers, Separator, is_spreadsheet_error, is_value, resembles_value};
use super::{Layer, Staged};
use crate::read::header::quoted;
use crate::read::npy;
use crate::{Error, Format, Position, Result, Shape};

/// A row of 600,000 numbers with all their digits.
const MAX_LINE_BYTES: usize = 16 << 20;
const MAX_HEADINGS: usize = 16;
/// Twice the rows of an Excel sheet, all of which may be saved as empty lines.
const MAX_EMPTY_LINES: usize = 1 << 21;
const EXPECTED: &str =
    "expected a banner such as `%%MatrixMarket matrix coordinate real general`, or rows of numbers";

pub(super) fn stage(layer: &Layer, input: &mut dyn BufRead) -> Result<Staged> {
    let mut lines = Lines { layer, input, number: 0, after_return: false, declared: None };
    let (columns, first, headings) = find_first_row(&mut lines)?;
    let unreadable = |error| layer.unreadable(error);
    let mut spool = Spool::new().map_err(unreadable)?;
    spool.write_all(&npy::encode_header::<f64>(&[0, 0], false)).map_err(unreadable)?;

    let first_line = first.number;
    let starts_with_count = counts_from(0, &columns.values(&columns.separator.split(&first.text)));
    let are_columns_named = headings.iter().any(|heading| columns.are_named_by(heading));
    let mut doubt = (columns.is_comma_pair() && lines.declared.is_none() && !are_columns_named)
        .then(|| (first_line, may_be_one_number(&first.text)));
    let (mut numbers, mut rows, mut next) = (Numbers::default(), 0, Some(first));
    while let Some(line) = next {
        doubt = doubt.filter(|_| is_value(&line.text));
        let values = columns.read(&line, &mut numbers).map_err(|cause| lines.fault(line.number, cause))?;
        spool.write_all(&values).map_err(unreadable)?;
        rows += 1;
        next = lines.next()?;
    }
    if let Some(cause) = numbers.ambiguity(columns.separator) {
        return Err(layer.malformed(cause));
    }
    let shape = Shape::new(rows, columns.count());
    if headings.is_empty() && starts_with_count && shape.cols > 1 && shape.rows == shape.cols + 1 {
        let cause = "this may be a row of the matrix, or pandas' numbers of the columns; save the table with \
                     header=False, or put a line of names above it";
        return Err(lines.fault(first_line, cause));
    }
    // One or two such lines may still be settled by their use, as a row or a square matrix.
    if let Some((line, cause)) = doubt.take_if(|_| rows > 2) {
        return Err(lines.fault(line, cause));
    }
    spool
        .overwrite_start(&npy::encode_header::<f64>(&[shape.rows, shape.cols], false))
        .map_err(unreadable)?;

    let left_out = [
        (!headings.is_empty()).then(|| format!("the headings above line {first_line}")),
        columns.labels.map(|_| "the names of the rows".to_owned()),
    ];
    let left_out: Vec<_> = left_out.into_iter().flatten().collect();
    let note = format!("{}: reading {shape} numbers, without {}", layer.name, left_out.join(" and "));
    let format = match columns.separator {
        Separator::Blanks => Format::Columns,
        Separator::Char('\t') => Format::Tsv,
        Separator::Char(_) => Format::Csv,
    };
    let comma_note = format!("{}: reading {shape} numbers, with the comma as a separator", layer.name);
    let notes = [(!left_out.is_empty()).then_some(note), doubt.is_some().then_some(comma_note)];
    let mut staged = layer.staged(spool, Some(format), notes.into_iter().flatten().collect())?;
    staged.origin.doubt = doubt;
    Ok(staged)
}

fn may_be_one_number(line: &str) -> String {
    format!(
        "{} may be two numbers, or one with a comma in it; put the line `sep=,` at the top for two columns, or \
         `sep=;` for one",
        quoted(line.as_bytes())
    )
}

/// The columns, the first row of numbers, and the lines above it.
fn find_first_row(lines: &mut Lines) -> Result<(Columns, Line, Vec<Line>)> {
    let mut headings: Vec<Line> = Vec::new();
    while headings.len() <= MAX_HEADINGS
        && let Some(line) = lines.next()?
    {
        match Columns::of(&line, headings.last(), lines.declared) {
            Some(columns) => {
                for heading in &headings {
                    columns.check_heading(heading).map_err(|cause| lines.fault(heading.number, cause))?;
                }
                return Ok((columns, line, headings));
            }
            None => headings.push(line),
        }
    }
    Err(match headings.first() {
        Some(first) => {
            lines.fault(first.number, format!("{EXPECTED}, found {}", quoted(first.text.as_bytes())))
        }
        None => lines.fault(1, format!("the file is empty; {EXPECTED}")),
    })
}

/// What each cell of a row holds.
struct Columns {
    separator: Separator,
    /// For each cell up to the last number, whether it is one. The others are empty, but for the labels.
    is_number: Vec<bool>,
    /// The column with the rows' names.
    labels: Option<usize>,
    has_text_labels: bool,
    first_line: u64,
}

impl Columns {
    /// `None` unless `line` is a row of numbers.
    fn of(line: &Line, above: Option<&Line>, declared: Option<char>) -> Option<Self> {
        let fitting = |separator| Self::with_separator(line, above, separator);
        let is_allowed = |separator: &Separator| match (separator, declared) {
            (Separator::Char(found), Some(declared)) => *found == declared,
            _ => true,
        };
        let mut found: Vec<Self> =
            Separator::ALL.into_iter().filter(is_allowed).filter_map(fitting).collect();
        // `1,5 2,5` and `1, 5` are rows of numbers alone, though another separator would find a name in them.
        found.sort_by_key(|columns| columns.has_text_labels);
        let columns = found.into_iter().next()?;
        // pandas numbers the columns, after an empty cell above the rows' names.
        let cells = columns.separator.split(&line.text);
        let is_heading =
            cells[0].is_empty() && cells.len() == columns.count() + 1 && counts_from(0, &cells[1..]);
        (!is_heading).then_some(columns)
    }

    fn with_separator(line: &Line, above: Option<&Line>, separator: Separator) -> Option<Self> {
        let mut cells = separator.split(&line.text);
        if separator != Separator::Blanks && cells.len() == 1 {
            return None;
        }
        let first = cells.iter().position(|cell| !cell.is_empty())?;
        cells.truncate(cells.iter().rposition(|cell| !cell.is_empty())? + 1);
        // In `1 200,3 400` and `1,500 200,5` the blank may well separate the cells.
        let has_blank = |cell: &Cow<str>| cell.contains(' ') && !line.text.contains('"');
        if separator == Separator::Char(',') && cells[first + 1..].iter().any(has_blank) {
            return None;
        }
        let has_text_labels = !is_value(&cells[first]);
        if has_text_labels && resembles_value(&cells[first]) {
            return None;
        }
        let is_unnamed = above.is_some_and(|above| {
            let names = separator.split(&above.text);
            // R's `write.table` quotes the rows' names, and gives them no heading.
            let is_from_r = line.text.starts_with('"') && !line.text.ends_with('"');
            is_from_r && names.len() + 1 == cells.len()
                || names.len() >= cells.len()
                    && names[first].is_empty()
                    && names[first + 1..cells.len()].iter().all(|name| !name.is_empty())
        });
        let labels = (has_text_labels || is_unnamed && cells.len() > first + 1).then_some(first);
        let is_number: Vec<bool> =
            cells.iter().enumerate().map(|(at, cell)| !cell.is_empty() && Some(at) != labels).collect();
        let columns = Self { separator, is_number, labels, has_text_labels, first_line: line.number };
        let values = columns.values(&cells);
        // A title such as `Matrix 3` is no row with a name, unless headings stand above it or it has more numbers.
        let is_title =
            has_text_labels && values.len() == 1 && separator == Separator::Blanks && above.is_none();
        (!values.is_empty() && !is_title && values.iter().all(|cell| is_value(cell))).then_some(columns)
    }

    fn count(&self) -> usize {
        self.is_number.iter().filter(|&&is_number| is_number).count()
    }

    /// Whether a row is two cells around a comma, as a single number may be.
    fn is_comma_pair(&self) -> bool {
        self.separator == Separator::Char(',') && self.is_number == [true, true]
    }

    /// Whether `heading` has a name for each column. A title such as `Force, kN` has a blank after its comma.
    fn are_named_by(&self, heading: &Line) -> bool {
        self.separator.split(&heading.text).len() == self.is_number.len() && !heading.text.contains(", ")
    }

    fn values<'a>(&self, cells: &[Cow<'a, str>]) -> Vec<Cow<'a, str>> {
        cells
            .iter()
            .zip(&self.is_number)
            .filter(|(_, is_number)| **is_number)
            .map(|(cell, _)| cell.clone())
            .collect()
    }

    /// Refuses to skip a line that may be the first row with a slip in it.
    fn check_heading(&self, heading: &Line) -> std::result::Result<(), String> {
        let cells = self.separator.split(&heading.text);
        let filled: Vec<_> = cells.iter().filter(|cell| !cell.is_empty()).collect();
        let numeric = filled.iter().filter(|cell| resembles_value(cell)).count();
        let is_as_wide = filled.len() == self.count() + usize::from(self.labels.is_some());
        let is_title =
            self.separator == Separator::Blanks && filled.first().is_some_and(|it| !resembles_value(it));
        if numeric == 0 || !is_as_wide && (is_title || 2 * numeric < filled.len()) {
            return Ok(());
        }
        match filled.iter().find(|cell| !is_value(cell)) {
            Some(cell) => Err(format!(
                "{} is not a number; if this line is a title, start it with #",
                quoted(cell.as_bytes())
            )),
            None if self.labels.is_some() && cells[0].is_empty() => Ok(()),
            None => Err("this may be a row of the matrix, or the numbers of its columns".to_owned()),
        }
    }

    /// The numbers of a row, as little-endian bytes.
    fn read(&self, line: &Line, numbers: &mut Numbers) -> std::result::Result<Vec<u8>, String> {
        let (cells, first_line) = (self.separator.split(&line.text), self.first_line);
        let mut bytes = Vec::with_capacity(8 * self.is_number.len());
        for at in 0..cells.len().max(self.is_number.len()) {
            let (cell, column) = (cells.get(at).map_or("", |cell| cell), at + 1);
            if self.labels == Some(at) {
                self.check_label(cell)?;
            } else if !self.is_number.get(at).is_some_and(|&is_number| is_number) {
                if !cell.is_empty() {
                    let cell = quoted(cell.as_bytes());
                    return Err(format!("column {column} holds {cell}, but is empty in line {first_line}"));
                }
            } else if cell.is_empty() {
                let text = quoted(line.text.as_bytes());
                return Err(format!(
                    "column {column} of {text} is empty, but has a number in line {first_line}"
                ));
            } else if self.is_comma_pair() && at == 1 && matches!(cell.as_bytes(), [b'0', b'0'..=b'9', ..]) {
                let text = quoted(line.text.as_bytes());
                return Err(format!(
                    "{text} may be two numbers, or one with a decimal comma; use decimal points"
                ));
            } else {
                bytes.extend(numbers.read(cell, line.number)?.to_le_bytes());
            }
        }
        Ok(bytes)
    }

    fn check_label(&self, label: &str) -> std::result::Result<(), String> {
        let shown = || quoted(label.as_bytes());
        if self.has_text_labels && is_value(label) {
            let first_line = self.first_line;
            return Err(format!(
                "the row starts with {}, but line {first_line} starts with something that is not a number",
                shown()
            ));
        }
        if ["total", "sum", "mean", "average"].iter().any(|word| label.eq_ignore_ascii_case(word)) {
            return Err(format!("the row {} seems to sum up the others; remove or rename it", shown()));
        }
        Ok(())
    }
}

/// Whether the cells are the whole numbers from `first` on.
fn counts_from(first: usize, cells: &[Cow<str>]) -> bool {
    cells.iter().zip(first..).all(|(cell, number)| *cell == number.to_string())
}

struct Line {
    number: u64,
    text: String,
}

/// Lines that end in LF, CRLF or CR.
struct Lines<'a> {
    layer: &'a Layer<'a>,
    input: &'a mut dyn BufRead,
    number: u64,
    after_return: bool,
    /// The separator that a line such as `sep=;` has named, as for Excel.
    declared: Option<char>,
}

impl Lines<'_> {
    /// The next line that has more than separators and a comment.
    fn next(&mut self) -> Result<Option<Line>> {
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
            let text = without_comment(text.trim_start_matches('\u{feff}')).trim_matches(' ');
            let declaration = text.strip_prefix("sep=");
            self.declared =
                self.declared.or_else(|| declaration?.chars().next().filter(|c| ",;|\t".contains(*c)));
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

    fn fault(&self, line: u64, cause: impl Into<String>) -> Error {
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
