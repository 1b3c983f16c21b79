//! Figures and users' names as text for people, terminals and markup.

use std::fmt::{self, Display, Write};

pub(crate) use tierlink_topology::text::{
    counted, quoted as excerpt, rounded_size as size, rounded_time as duration,
};

pub(crate) fn percent(part: f64, whole: f64) -> String {
    format!("{:.0}%", if whole > 0.0 { 100.0 * part / whole } else { 0.0 })
}

/// A name without the characters that would steer a terminal or end a line.
pub(crate) fn printable(name: &str) -> String {
    name.chars().map(|c| if c.is_control() { ' ' } else { c }).collect()
}

/// A name in double quotes, for formats that have no way to escape one.
pub(crate) fn quoted(name: &str) -> String {
    format!("\"{}\"", if name.is_empty() { " ".to_owned() } else { printable(name).replace('"', "'") })
}

/// Shows its text as text within HTML or SVG.
pub(crate) struct Escaped<'a>(pub &'a str);

impl Display for Escaped<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.chars().try_for_each(|c| match c {
            '<' | '>' | '&' | '"' | '\'' => write!(f, "&#{};", c as u32),
            '\u{fffe}' | '\u{ffff}' => f.write_char(' '),
            _ => f.write_char(if c.is_control() { ' ' } else { c }),
        })
    }
}

/// Rows of cells under headings, shown in a terminal or as HTML.
pub(crate) struct Table {
    headings: Vec<String>,
    /// The leading columns that hold names. The others hold figures and are aligned right.
    name_columns: usize,
    rows: Vec<Vec<String>>,
}

impl Table {
    pub(crate) fn new(names: &[&str], figures: &[impl ToString]) -> Self {
        let headings = names.iter().map(ToString::to_string).chain(figures.iter().map(ToString::to_string));
        Self { headings: headings.collect(), name_columns: names.len(), rows: Vec::new() }
    }

    pub(crate) fn with_rows(self, rows: impl IntoIterator<Item: Into<Vec<String>>>) -> Self {
        Self { rows: rows.into_iter().map(Into::into).collect(), ..self }
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.rows.is_empty()
    }

    pub(crate) fn html(&self) -> impl Display {
        fmt::from_fn(move |f| {
            f.write_str("<table>")?;
            for (tag, row) in
                [("th", &self.headings)].into_iter().chain(self.rows.iter().map(|row| ("td", row)))
            {
                f.write_str("<tr>")?;
                for (column, cell) in row.iter().enumerate() {
                    let class = if column < self.name_columns { " class=\"name\"" } else { "" };
                    write!(f, "<{tag}{class}>{}</{tag}>", Escaped(cell))?;
                }
                f.write_str("</tr>\n")?;
            }
            f.write_str("</table>")
        })
    }
}

impl Display for Table {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let rows = || [&self.headings].into_iter().chain(&self.rows);
        let width = |column: usize| rows().map(|row| row[column].chars().count()).fold(0, usize::max);
        let widths: Vec<_> = (0..self.headings.len()).map(width).collect();
        for row in rows() {
            let cells = row.iter().zip(&widths).enumerate().map(|(column, (cell, &width))| {
                let (cell, padding) = (printable(cell), " ".repeat(width - cell.chars().count()));
                if column < self.name_columns { cell + &padding } else { padding + &cell }
            });
            writeln!(f, "{}", cells.collect::<Vec<_>>().join("  ").trim_end())?;
        }
        Ok(())
    }
}
