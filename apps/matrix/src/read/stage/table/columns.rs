//! Which cells of a table's rows are numbers, and which are names or notes.

use std::borrow::Cow;

use super::cell::{Numbers, Separator, has_unit, is_missing, is_value, resembles_value};
use super::lines::Line;
use crate::read::header::quoted;

/// What each cell of a row holds.
pub(super) struct Columns {
    pub separator: Separator,
    /// For each cell up to the last number, whether it is one. The others are empty, but for labels and notes.
    is_number: Vec<bool>,
    /// The column with the rows' names.
    labels: Option<usize>,
    has_text_labels: bool,
    /// For each column, whether it has a heading but no number. Its cells may hold any text.
    has_notes: Vec<bool>,
    first_line: u64,
}

impl Columns {
    /// `None` unless `line` is a row of numbers.
    pub fn of(line: &Line, headings: &[Line], declared: Option<char>) -> Option<Self> {
        let fitting = |separator| Self::with_separator(line, headings, separator);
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

    fn with_separator(line: &Line, headings: &[Line], separator: Separator) -> Option<Self> {
        let mut cells = separator.split(&line.text);
        if separator != Separator::Blanks && cells.len() == 1 {
            return None;
        }
        if !cells.iter().any(|cell| !cell.is_empty() && is_value(cell)) {
            return None;
        }
        let first = cells.iter().position(|cell| !cell.is_empty())?;
        cells.truncate(cells.iter().rposition(|cell| !cell.is_empty())? + 1);
        // In `1 200,3 400` and `1,500 200,5` the blank may well separate the cells.
        let has_blank = |cell: &Cow<str>| {
            cell.split_once(' ').is_some_and(|(word, _)| resembles_value(word)) && !line.text.contains('"')
        };
        if separator == Separator::Char(',') && cells[first + 1..].iter().any(has_blank) {
            return None;
        }
        let has_text_labels = !is_value(&cells[first]);
        // In `1;2;EUR 4,50`, what stands before the comma is cells and no name.
        let has_cells = !line.text.contains('"') && cells[first].split([';', '\t', '|']).any(is_value);
        if has_text_labels && (resembles_value(&cells[first]) || has_cells) {
            return None;
        }
        let above = headings.last();
        let mut has_notes = named_columns(headings, separator, cells.len());
        // A row of units, which is empty above a plain ratio, may stand below the row of names.
        let is_named = has_notes.get(first) == Some(&true);
        let is_unnamed = above.is_some_and(|above| {
            let names = separator.split(&above.text);
            // R's `write.table` quotes the rows' names, and gives them no heading.
            let is_from_r = line.text.starts_with('"') && !line.text.ends_with('"');
            is_from_r && names.len() + 1 == cells.len()
                || names.len() >= cells.len()
                    && names[first].is_empty()
                    && names[first + 1..cells.len()].iter().all(|name| !name.is_empty())
        });
        let labels = (has_text_labels || is_unnamed && !is_named && cells.len() > first + 1).then_some(first);
        for (at, has_notes) in has_notes.iter_mut().enumerate() {
            *has_notes &= Some(at) != labels
                && !cells.get(at).is_some_and(|cell| resembles_value(cell) || has_unit(cell));
        }
        let is_number = |(at, cell): (usize, &Cow<str>)| {
            !cell.is_empty() && Some(at) != labels && has_notes.get(at) != Some(&true)
        };
        let is_number = cells.iter().enumerate().map(is_number).collect();
        let columns =
            Self { separator, is_number, labels, has_text_labels, has_notes, first_line: line.number };
        let values = columns.values(&cells);
        // A title such as `Matrix 3` is no row with a name, unless headings stand above it or it has more numbers.
        let is_title =
            has_text_labels && values.len() == 1 && separator == Separator::Blanks && above.is_none();
        (!values.is_empty() && !is_title && values.iter().all(|cell| is_value(cell))).then_some(columns)
    }

    pub fn count(&self) -> usize {
        self.is_number.iter().filter(|&&is_number| is_number).count()
    }

    /// What the rows have besides their numbers.
    pub fn left_out(&self) -> impl Iterator<Item = String> {
        let mut notes =
            (1..).zip(&self.has_notes).filter(|(_, has_notes)| **has_notes).map(|(column, _)| column);
        let notes = notes.next().map(|first: usize| match notes.count() {
            0 => format!("column {first}, which has none"),
            more => format!("column {first} and {more} more that have none"),
        });
        self.labels.map(|_| "the names of the rows".to_owned()).into_iter().chain(notes)
    }

    fn is_for_notes(&self, at: usize) -> bool {
        self.has_notes.get(at) == Some(&true)
    }

    /// Whether a row is two cells around a comma, as a single number may be.
    pub fn is_comma_pair(&self) -> bool {
        self.separator == Separator::Char(',') && self.is_number == [true, true]
    }

    /// Whether `heading` has a name for each column. A title such as `Force, kN` has a blank after its comma.
    pub fn are_named_by(&self, heading: &Line) -> bool {
        self.separator.split(&heading.text).len() == self.is_number.len() && !heading.text.contains(", ")
    }

    pub fn values<'a>(&self, cells: &[Cow<'a, str>]) -> Vec<Cow<'a, str>> {
        cells
            .iter()
            .zip(&self.is_number)
            .filter(|(_, is_number)| **is_number)
            .map(|(cell, _)| cell.clone())
            .collect()
    }

    /// Refuses to skip a line that may be the first row with a slip in it.
    pub fn check_heading(&self, heading: &Line) -> Result<(), String> {
        let cells = self.separator.split(&heading.text);
        let filled =
            cells.iter().enumerate().filter(|(at, cell)| !cell.is_empty() && !self.is_for_notes(*at));
        let filled: Vec<_> = filled.map(|(_, cell)| cell).collect();
        let numeric = filled.iter().filter(|cell| resembles_value(cell)).count();
        let is_as_wide = filled.len() == self.count() + usize::from(self.labels.is_some());
        let is_title =
            self.separator == Separator::Blanks && filled.first().is_some_and(|it| !resembles_value(it));
        if numeric == 0 || !is_as_wide && (is_title || 2 * numeric < filled.len()) {
            return Ok(());
        }
        // From the right, since the first cell may be the row's name.
        match filled.iter().rfind(|cell| !is_value(cell)) {
            Some(cell) => Err(format!(
                "{} is not a number; if this line is a title, start it with #",
                quoted(cell.as_bytes())
            )),
            None if self.labels.is_some() && cells[0].is_empty() => Ok(()),
            None => Err("this may be a row of the matrix, or the numbers of its columns".to_owned()),
        }
    }

    /// Refuses to skip a comment that may be a row with a name such as `% water`.
    pub fn check_comment(&self, comment: &Line) -> Result<(), String> {
        let is_row = self.has_text_labels
            && self.separator != Separator::Blanks
            && self.read(comment, &mut Numbers::default()).is_ok();
        if is_row {
            return Err(
                "this may be a comment or a row; remove it, or put the row's name in quotes".to_owned()
            );
        }
        Ok(())
    }

    /// The numbers of a row, as little-endian bytes.
    pub fn read(&self, line: &Line, numbers: &mut Numbers) -> Result<Vec<u8>, String> {
        let (cells, first_line) = (self.separator.split(&line.text), self.first_line);
        let mut bytes = Vec::with_capacity(8 * self.is_number.len());
        for at in 0..cells.len().max(self.is_number.len()) {
            let (cell, column) = (cells.get(at).map_or("", |cell| cell), at + 1);
            if self.labels == Some(at) {
                self.check_label(cell)?;
            } else if self.is_for_notes(at) {
                self.check_note(cell, column)?;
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

    fn check_label(&self, label: &str) -> Result<(), String> {
        if self.has_text_labels && is_value(label) {
            let first_line = self.first_line;
            return Err(format!(
                "the row starts with {}, but line {first_line} starts with something that is not a number",
                quoted(label.as_bytes())
            ));
        }
        check_name(label)
    }

    fn check_note(&self, note: &str, column: usize) -> Result<(), String> {
        if is_value(note) && !is_missing(note) {
            let (note, first_line) = (quoted(note.as_bytes()), self.first_line);
            return Err(format!("column {column} holds {note}, but has no number in line {first_line}"));
        }
        // The rows' names need not stand first.
        if self.labels.is_none() { check_name(note) } else { Ok(()) }
    }
}

fn check_name(row: &str) -> Result<(), String> {
    if ["total", "sum", "mean", "average"].iter().any(|word| row.eq_ignore_ascii_case(word)) {
        return Err(format!(
            "the row {} seems to sum up the others; remove or rename it",
            quoted(row.as_bytes())
        ));
    }
    Ok(())
}

/// For each column, whether it has a name in a heading of at least `width` cells. Blanks cannot tell names from a title's words.
fn named_columns(headings: &[Line], separator: Separator, width: usize) -> Vec<bool> {
    let names =
        headings.iter().filter(|_| separator != Separator::Blanks).map(|line| separator.split(&line.text));
    // A line with numbers may be a row itself, unless it starts with pandas' empty cell.
    let is_heading = |names: &Vec<Cow<str>>| {
        names.len() >= width
            && (names.first().is_some_and(|first| first.is_empty())
                || !names.iter().any(|name| is_value(name)))
    };
    let named = names.filter(is_heading).map(|names| names.iter().map(|name| !name.is_empty()).collect());
    named
        .max_by_key(|named: &Vec<bool>| named.iter().filter(|&&is_named| is_named).count())
        .unwrap_or_default()
}

/// Whether the cells are the whole numbers from `first` on.
pub(super) fn counts_from(first: usize, cells: &[Cow<str>]) -> bool {
    cells.iter().zip(first..).all(|(cell, number)| *cell == number.to_string())
}
