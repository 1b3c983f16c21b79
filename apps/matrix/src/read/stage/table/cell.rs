//! The cells of a table's line, and numbers as spreadsheets write them.

use std::borrow::Cow;

use crate::read::header::quoted;
use crate::read::number;

/// What stands between the cells of a line.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Separator {
    Char(char),
    Blanks,
}

impl Separator {
    /// In the order in which they are tried. A comma may also be a decimal mark, so the others go first.
    pub const ALL: [Self; 5] =
        [Self::Char(';'), Self::Char('\t'), Self::Char('|'), Self::Char(','), Self::Blanks];

    /// The cells of `line`, without their quotes and the blanks around them.
    pub fn split(self, line: &str) -> Vec<Cow<'_, str>> {
        let (delimiter, line) = match self {
            Self::Char(delimiter) => (delimiter, Cow::from(line)),
            Self::Blanks if line.contains('"') => (' ', line.replace('\t', " ").into()),
            Self::Blanks => return line.split_ascii_whitespace().map(Cow::from).collect(),
        };
        if let Cow::Borrowed(line) = line
            && !line.contains('"')
        {
            return line.split(delimiter).map(|cell| cell.trim().into()).collect();
        }
        let mut reader = csv::ReaderBuilder::new()
            .has_headers(false)
            .delimiter(delimiter as u8)
            .from_reader(line.as_bytes());
        let record = reader.records().next().and_then(Result::ok).unwrap_or_default();
        // The csv crate takes a quote after a blank for text.
        let cells = record.iter().map(|cell| cell.trim().trim_matches('"'));
        cells
            .filter(|cell| self != Self::Blanks || !cell.is_empty())
            .map(|cell| cell.to_owned().into())
            .collect()
    }
}

/// Whether `cell` stands where a number was meant, though it may be a faulty or missing one.
pub(super) fn is_value(cell: &str) -> bool {
    is_missing(cell)
        || is_spreadsheet_error(cell)
        || ['.', ','].into_iter().any(|mark| with_mark(cell, mark).is_some())
}

pub(super) fn is_missing(cell: &str) -> bool {
    ["na", "n/a", "null", "none"].iter().any(|word| cell.eq_ignore_ascii_case(word))
}

/// Whether `cell` is a number with one word after or before it, as `5 kN` and `EUR 4,50` are.
pub(super) fn has_unit(cell: &str) -> bool {
    let is_currency = |word: &str| word.chars().all(|c| !c.is_lowercase() && !c.is_numeric());
    cell.rsplit_once(char::is_whitespace).is_some_and(|(number, _)| is_value(number))
        || cell
            .split_once(char::is_whitespace)
            .is_some_and(|(word, number)| is_currency(word) && is_value(number))
}

/// Whether `cell` begins as a number does, like one with a slip in it.
pub(super) fn resembles_value(cell: &str) -> bool {
    let digits = cell.trim_start_matches(|c: char| !c.is_alphanumeric());
    is_value(cell) || digits.starts_with(char::is_numeric) && !cell.contains(char::is_whitespace)
}

pub(super) fn is_spreadsheet_error(text: &str) -> bool {
    ["#N/A", "#DIV/0!", "#NUM!", "#VALUE!", "#REF!", "#NAME?", "#NULL!"]
        .iter()
        .any(|error| text.starts_with(error))
}

/// `cell` in the notation of programs, if it is a number with this decimal `mark`.
fn with_mark(cell: &str, mark: char) -> Option<Vec<u8>> {
    // Most names end here. Without a digit, only `inf`, `infinity` and `nan` are numbers.
    if !cell.contains(|c: char| c.is_ascii_digit() || c.eq_ignore_ascii_case(&'n')) {
        return None;
    }
    let cell = cell.replace('\u{2212}', "-");
    let unsigned = cell.strip_prefix(['+', '-']).unwrap_or(&cell);
    let is_group_mark = |c: char| c != mark && ".,' \u{a0}\u{202f}\u{2019}".contains(c);
    let whole_len =
        unsigned.find(|c: char| !c.is_ascii_digit() && !is_group_mark(c)).unwrap_or(unsigned.len());
    let (whole, rest) = unsigned.split_at(whole_len);
    let groups: Vec<&str> = whole.split(is_group_mark).collect();
    if let [first, others @ ..] = &groups[..]
        && !others.is_empty()
    {
        let mut marks = whole.matches(is_group_mark);
        let has_one_mark = marks.next().is_some_and(|first| marks.all(|other| other == first));
        let is_grouped = (1..=3).contains(&first.len()) && others.iter().all(|group| group.len() == 3);
        // Nobody groups the digits before an exponent.
        if !has_one_mark || !is_grouped || first.starts_with('0') || rest.contains(char::is_alphabetic) {
            return None;
        }
    }
    if rest.contains(is_group_mark) {
        return None;
    }
    let sign = &cell[..cell.len() - unsigned.len()];
    let text =
        number::without_fortran([sign, &groups.concat(), &rest.replace(mark, ".")].concat().as_bytes());
    fast_float2::parse::<f64, _>(&text).is_ok().then_some(text)
}

/// Reads a table's numbers, all of which must have one decimal mark.
#[derive(Default)]
pub(super) struct Numbers {
    /// The mark that some number has shown beyond doubt.
    proven: Option<char>,
    /// The first number such as `1,234` that was read before then, with its line and what was taken for its mark.
    assumed: Option<(char, u64, String)>,
}

impl Numbers {
    pub fn read(&mut self, cell: &str, line: u64) -> Result<f64, String> {
        if let Ok(value) = fast_float2::parse::<f64, _>(cell)
            && number::is_ordinary(cell.as_bytes(), value, false)
            && (self.proven == Some('.') || !cell.contains('.'))
        {
            return Ok(value);
        }
        let text = match (with_mark(cell, '.'), with_mark(cell, ',')) {
            (None, None) => return Err(format!("{} is not a number", quoted(cell.as_bytes()))),
            (Some(text), None) => self.prove('.', cell).map(|()| text)?,
            (None, Some(text)) => self.prove(',', cell).map(|()| text)?,
            (Some(point), Some(comma)) if point == comma => point,
            (Some(point), Some(comma)) => {
                let own = if cell.contains('.') { '.' } else { ',' };
                let mark = match self.proven {
                    Some(mark) => mark,
                    None => self.assumed.get_or_insert_with(|| (own, line, cell.to_owned())).0,
                };
                if self.proven.is_none() && mark != own {
                    return Err(self.doubt().unwrap_or_default());
                }
                if mark == '.' { point } else { comma }
            }
        };
        let value = fast_float2::parse(&text).unwrap_or(f64::NAN);
        number::check(&text, value, false).map_err(|fault| format!("{} {fault}", quoted(cell.as_bytes())))?;
        Ok(value)
    }

    fn prove(&mut self, mark: char, cell: &str) -> Result<(), String> {
        if *self.proven.get_or_insert(mark) != mark {
            return Err(format!(
                "{} has another decimal mark than the numbers before it",
                quoted(cell.as_bytes())
            ));
        }
        match self.assumed {
            Some((assumed, ..)) if assumed != mark => Err(self.doubt().unwrap_or_default()),
            _ => Ok(()),
        }
    }

    /// What is still ambiguous at the end. A lone point is a decimal mark, and so is a comma among semicolons.
    pub fn ambiguity(&self, separator: Separator) -> Option<String> {
        let is_comma = matches!(self.assumed, Some((',', ..)));
        self.doubt().filter(|_| is_comma && self.proven.is_none() && separator != Separator::Char(';'))
    }

    fn doubt(&self) -> Option<String> {
        self.assumed.as_ref().map(|(_, line, cell)| {
            format!(
                "{} in line {line} may have a decimal mark or a thousands separator; save the numbers with a decimal \
                 point and no thousands separators",
                quoted(cell.as_bytes())
            )
        })
    }
}
