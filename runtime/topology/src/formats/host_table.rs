//! A table of hosts under headings, as a spreadsheet saves it: `hostname,slots`, then `node1,4`.

use super::hostfile::{Entry, Hosts};
use crate::spec::Origin;
use crate::table::{self, Row, is_heading, is_note, used_columns};
use crate::text::{quoted, suggestion};
use crate::{Error, Result, Spec};

/// Headings that a host might also be called.
const POSSIBLE_HOSTS: [&str; 3] = ["host", "node", "machine"];
const HOST_HEADINGS: [&str; 8] =
    ["hostname", "hostnames", "hosts", "nodename", "nodelist", "nodes", "machines", "name"];
/// The other columns: the key of a hostfile, and the headings that mean it.
const COLUMNS: [(&str, &[&str]); 3] = [
    ("slots", &["slots", "cores", "cpus", "cpu", "ncpus", "np", "count", "processes", "ranks"]),
    ("max-slots", &["max-slots"]),
    ("user", &["user", "username"]),
];

/// `None` if the text has no row of headings.
pub(super) fn parse(text: &str) -> Result<Option<Spec>> {
    // A lone quote may be in a hostfile's comment. Anywhere else, the reader of hostfiles refuses it.
    let Ok(rows) = table::rows(text) else { return Ok(None) };
    let Some(start) = rows.iter().position(|row| !is_title(row)).and_then(|first| {
        // Further down, only several known headings in a row are told from hosts.
        let is_plainly_headings =
            |row: &Row| is_headings(row) && row.filled().any(|cell| key_of(cell).is_some());
        let is_first = is_headings(&rows[first]) && (first == 0 || rows[first].filled().count() > 1);
        rows.iter().position(is_plainly_headings).or(is_first.then_some(first))
    }) else {
        return check_is_no_table(&rows).map(|()| None);
    };
    let (headings, body) = (&rows[start], &rows[start + 1..]);
    if let [heading] = headings.filled().collect::<Vec<_>>()[..] {
        // A file of one line, or with a line for each slot, has no heading.
        if body.is_empty() || body.iter().any(|row| row.filled().eq([heading])) {
            return Ok(None);
        }
        if is_heading(heading, &POSSIBLE_HOSTS) {
            let cause =
                format!("{} may be a heading or a host; remove the line, or add slots=N", quoted(heading));
            return Err(Error::invalid(cause).at(headings.line));
        }
    }
    if let Some(row) = rows[..start].iter().find(|row| !is_title(row)) {
        let cause = format!(
            "this line is above the headings on line {}; if it is a title, start it with #",
            headings.line
        );
        return Err(Error::invalid(cause).at(row.line));
    }

    let columns = Columns::new(&rows[start..]).map_err(|error| error.at(headings.line))?;
    columns.check_last_row(body)?;
    let mut hosts = Hosts::default();
    for row in body {
        columns.add(row, &mut hosts).map_err(|error| error.at(row.line))?;
    }
    hosts.finish().map(Some).map_err(|error| error.at(headings.line))
}

/// `a,b` is a hostlist, but line upon line of them with as many names each is a table without headings.
fn check_is_no_table(rows: &[Row]) -> Result<()> {
    let is_name = |cell: &str| !cell.contains([' ', '\t', '[', ']', ':', '=', '#', '/', '@']);
    let [first, _, ..] = rows else { return Ok(()) };
    let width = first.filled().count();
    if width > 1 && rows.iter().all(|row| row.filled().count() == width && row.filled().all(is_name)) {
        let cause = "this looks like a table; start it with headings such as hostname,slots, or write one host a line";
        return Err(Error::invalid(cause).at(first.line));
    }
    Ok(())
}

fn is_host_heading(cell: &str) -> bool {
    is_heading(cell, &HOST_HEADINGS) || is_heading(cell, &POSSIBLE_HOSTS)
}

fn key_of(heading: &str) -> Option<&'static str> {
    COLUMNS.iter().find(|(_, headings)| is_heading(heading, headings)).map(|&(key, _)| key)
}

/// `node slots=2` is a hostfile's line, as is `node // spare`.
fn is_headings(row: &Row) -> bool {
    row.filled().any(is_host_heading)
        && !row.filled().any(|cell| cell.contains(['=', ':', '#', '/']) || cell.parse::<u64>().is_ok())
}

/// Words that can be neither a hostfile's line nor a table's row.
fn is_title(row: &Row) -> bool {
    let cells: Vec<_> = row.filled().collect();
    let is_sentence = |cell: &str| cell.contains(char::is_whitespace) && !cell.contains('=');
    !is_headings(row) && (is_sentence(cells[0]) || cells[0] == "sep=")
}

struct Columns {
    host: usize,
    options: Vec<(usize, &'static str)>,
}

impl Columns {
    /// `rows` starts with the headings.
    fn new(rows: &[Row]) -> Result<Self> {
        let (mut host, mut options) = (None, Vec::new());
        for column in used_columns(rows) {
            let heading = rows[0].cell(column);
            let is_repeated = match key_of(heading) {
                Some(key) => {
                    options.push((column, key));
                    options.iter().filter(|&&(_, known)| known == key).count() > 1
                }
                None if is_host_heading(heading) => host.replace(column).is_some(),
                None if is_note(heading) => false,
                None if heading.is_empty() => {
                    let line = rows.iter().find(|row| !row.cell(column).is_empty()).map(|row| row.line);
                    return Err(Error::invalid(format!("column {} has no heading", column + 1)).at(line));
                }
                None => {
                    let hint = suggestion(heading, ["hostname", "slots", "max-slots", "user", "note"]);
                    return Err(Error::invalid(format!("unknown column {}{hint}", quoted(heading))));
                }
            };
            if is_repeated {
                return Err(Error::invalid(format!(
                    "column {} says what an earlier one says",
                    quoted(heading)
                )));
            }
        }
        Ok(Self { host: host.unwrap_or_default(), options })
    }

    /// A total in any language: a capitalised word, with the sum of the slots above it.
    fn check_last_row(&self, body: &[Row]) -> Result<()> {
        let Some((last, above)) = body.split_last().filter(|(_, above)| above.len() > 1) else {
            return Ok(());
        };
        let name = last.cell(self.host);
        let is_word = name.starts_with(char::is_uppercase) && name.chars().all(char::is_alphabetic);
        let sums_up = |&(column, key): &(usize, &str)| {
            let slots = |row: &Row| row.cell(column).parse().unwrap_or(f64::NAN);
            key == "slots" && slots(last) == above.iter().map(slots).sum::<f64>()
        };
        if is_word && self.options.iter().any(sums_up) {
            let cause = format!(
                "the row {} is the sum of the others; remove it, or move it up if it is a host",
                quoted(name)
            );
            return Err(Error::invalid(cause).at(last.line));
        }
        Ok(())
    }

    fn add(&self, row: &Row, hosts: &mut Hosts) -> Result<()> {
        let name = row.cell(self.host);
        if is_host_heading(name) && row.filled().any(|cell| key_of(cell).is_some()) {
            return Err(Error::invalid("the headings are repeated"));
        }
        if is_heading(name, &["total", "totals", "sum", "subtotal", "grand total"]) {
            return Err(Error::invalid(format!(
                "the row {} looks like a sum and not a host; remove it",
                quoted(name)
            )));
        }
        if name.contains(char::is_whitespace) {
            return Err(Error::invalid(format!(
                "{} is not a valid host name: it contains a blank",
                quoted(name)
            )));
        }
        let mut entry = Entry::parse(name)?;
        for &(column, key) in &self.options {
            match row.cell(column) {
                "" if key == "slots" => {
                    return Err(Error::invalid(format!("{} has no number of slots", quoted(name))));
                }
                "" => {}
                value if key == "user" => entry.set(key, value)?,
                // A spreadsheet may show a whole number as 4.00 or 4E+00.
                value => entry.set(
                    key,
                    &value.parse().map_or_else(|_| value.to_owned(), |number: f64| number.to_string()),
                )?,
            }
        }
        hosts.add(entry, Origin(Some(row.line)))
    }
}
