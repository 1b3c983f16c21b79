//! A dense matrix as rows of numbers, from a spreadsheet or a program, staged as `.npy`.
//!
//! The first row of numbers sets the separator and the columns. Lines above it are titles and headings.
//!
//! Up to 16 such lines are left out, with a note, and so is a first column of names or of the row numbers of
//! pandas and R. What could be read in two ways is refused: a line that may be a heading or a row with a slip
//! in it, a row named `Total`, a first row `0,1,2` above a square matrix, and `1,234` where nothing shows the
//! decimal mark.

mod cell;
mod columns;
mod lines;

use std::io::{BufRead, Write};

use self::cell::{Numbers, Separator, is_value};
use self::columns::{Columns, counts_from};
use self::lines::{Line, Lines, MAX_LINE_BYTES};
use super::bounds::Spool;
use super::{Layer, Staged};
use crate::read::header::quoted;
use crate::read::npy;
use crate::{Format, Result, Shape};

/// Together they may be as long as one row.
const MAX_HEADINGS: usize = 16;
const EXPECTED: &str =
    "expected a banner such as `%%MatrixMarket matrix coordinate real general`, or rows of numbers";

pub(super) fn stage(layer: &Layer, input: &mut dyn BufRead) -> Result<Staged> {
    let mut lines = Lines::new(layer, input);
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
    loop {
        if let Some(comment) = lines.comment.take() {
            columns.check_comment(&comment).map_err(|cause| lines.fault(comment.number, cause))?;
        }
        let Some(line) = next else { break };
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
    let last_heading = headings.last().map_or(0, |heading| heading.number);
    if let Some(line) = lines.empty_cell.filter(|&line| shape.cols == 1 && line > last_heading) {
        return Err(lines.fault(line, "the cell is empty; put a number in it, or remove the line"));
    }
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

    let above = (!headings.is_empty()).then(|| format!("the headings above line {first_line}"));
    let left_out: Vec<_> = above.into_iter().chain(columns.left_out()).collect();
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
        && headings.iter().map(|heading| heading.text.len()).sum::<usize>() <= MAX_LINE_BYTES
        && let Some(line) = lines.next()?
    {
        match Columns::of(&line, &headings, lines.declared) {
            Some(columns) => {
                for heading in &headings {
                    columns.check_heading(heading).map_err(|cause| lines.fault(heading.number, cause))?;
                }
                return Ok((columns, line, headings));
            }
            None => headings.push(line),
        }
    }
    if let Some((line, cell)) =
        headings.iter().find_map(|line| Some((line.number, text_among_numbers(line)?)))
    {
        return Err(lines.fault(line, format!("{cell} is not a number; a column of notes needs a heading")));
    }
    Err(match headings.first() {
        Some(first) => {
            lines.fault(first.number, format!("{EXPECTED}, found {}", quoted(first.text.as_bytes())))
        }
        None => lines.fault(1, format!("the file is empty; {EXPECTED}")),
    })
}

/// The last cell with text, quoted, in a line that has more numbers than such cells.
fn text_among_numbers(line: &Line) -> Option<String> {
    Separator::ALL.into_iter().find_map(|separator| {
        let cells = separator.split(&line.text).into_iter().filter(|cell| !cell.is_empty());
        let (numbers, texts): (Vec<_>, Vec<_>) = cells.partition(|cell| is_value(cell));
        texts.last().filter(|_| numbers.len() > texts.len()).map(|text| quoted(text.as_bytes()))
    })
}
