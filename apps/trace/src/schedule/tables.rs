//! Reads a problem from two tables, as the scheduling papers print them.
//!
//! ```text
//! task  P1  P2        from  to  cost
//! 1     14  16        1     2   18
//! 2     13  19
//! ```

use std::path::Path;

use rustc_hash::{FxHashMap, FxHashSet};
use tierlink_topology::table::{self, Row, is_heading, is_note, used_columns};
use tierlink_topology::text::suggestion;

use super::problem::{MAX_COSTS, Problem, Processor, Slot, Task, Transfer};
use crate::error::{Error, Result};
use crate::lines::read_text;
use crate::text::excerpt;

/// Leaves room to add up any number of costs.
const MAX_COST: f64 = 1e100;

const TASK: [&str; 4] = ["task", "tasks", "task id", "task name"];
/// The columns of the table of edges, each with the headings that leave no doubt about the direction.
const EDGE_COLUMNS: [&[&str]; 3] = [
    &["from", "source", "src", "parent", "predecessor"],
    &["to", "target", "destination", "dst", "dest", "child", "successor"],
    &["cost", "weight"],
];
/// What a spreadsheet calls a row or a column that is computed from the others.
const SUMMARIES: [&str; 11] =
    ["total", "totals", "subtotal", "grand total", "sum", "mean", "average", "avg", "median", "min", "max"];

impl Problem {
    /// Reads each task's cost on each processor, and the cost of each edge between different processors.
    ///
    /// Columns are separated by tabs, semicolons, commas or blanks. Headings are optional; `task`, `from`, `to` and
    /// `cost` are found in any column.
    ///
    /// # Errors
    /// With the file, line and cause, also if a row or a column may mean something else, such as a total.
    pub fn read_tables(costs: impl AsRef<Path>, edges: impl AsRef<Path>) -> Result<Self> {
        let table = Table::read(costs.as_ref(), |row| row.filled().any(|cell| is_heading(cell, &TASK)))?;
        let costs = Costs::new(&table)?;
        let names_ends = |row: &Row| {
            EDGE_COLUMNS[..2].iter().all(|names| row.filled().any(|cell| is_heading(cell, names)))
                && !has_figures(row)
        };
        let transfers = transfers(&Table::read(edges.as_ref(), names_ends)?, &costs)?;
        costs.check_rows_are_tasks(&table, &transfers)?;
        let processors =
            costs.processors.into_iter().map(|name| Processor { name, slot: Slot::default() }).collect();
        Self::new(costs.tasks, transfers, processors, None, false)
            .map_err(|problem| Error::input(edges.as_ref(), problem))
    }
}

/// A file's rows, without any title above its headings.
struct Table<'a> {
    path: &'a Path,
    headings: Option<Row>,
    body: Vec<Row>,
    /// Those that are neither empty nor notes.
    columns: Vec<usize>,
    has_decimal_commas: bool,
}

impl<'a> Table<'a> {
    fn read(path: &'a Path, is_known_headings: impl Fn(&Row) -> bool) -> Result<Self> {
        let mut rows = table::rows(&read_text(path)?)
            .map_err(|error| Error::at_line(path, error.line().unwrap_or(1), error.cause()))?;
        if rows.is_empty() {
            return Err(Error::input(path, "the file is empty; a table without rows needs its headings"));
        }
        let first_figures = rows.iter().position(has_figures).unwrap_or(rows.len() - 1);
        let is_wide = |row: &Row| row.cells().skip(1).any(|cell| !cell.is_empty());
        let start = (rows[..=first_figures].iter().position(|row| is_wide(row) && is_known_headings(row)))
            .or_else(|| rows.iter().position(is_wide).filter(|&row| is_headings(&rows[row])));
        rows.drain(..start.unwrap_or(0));

        let mut columns = used_columns(&rows);
        let headings = start.map(|_| rows.remove(0));
        columns.retain(|&column| !headings.as_ref().is_some_and(|row| is_note(row.cell(column))));
        let mut cells = rows.iter().flat_map(|row| columns.iter().map(|&column| row.cell(column)));
        let has_decimal_commas = cells.any(|cell| cell.contains(',') && is_number(cell));
        Ok(Self { path, headings, body: rows, columns, has_decimal_commas })
    }

    fn error(&self, row: &Row, problem: impl ToString) -> Error {
        Error::at_line(self.path, row.line, problem)
    }

    fn filled<'r>(&self, row: &'r Row, column: usize) -> Result<&'r str> {
        match row.cell(column) {
            "" => Err(self.error(row, format!("the cell in column {} is empty", column + 1))),
            cell => Ok(cell),
        }
    }

    fn cost(&self, row: &Row, column: usize) -> Result<f64> {
        let cell = self.filled(row, column)?;
        let groups_thousands = |mark| {
            cell.split_once(mark).is_some_and(|(high, low): (&str, &str)| {
                (1..=3).contains(&high.len())
                    && !high.starts_with('0')
                    && low.len() == 3
                    && low.parse::<u16>().is_ok()
            })
        };
        let problem = match cell.replace(',', ".").parse::<f64>() {
            Err(_) => format!("expected a cost, found {}", excerpt(cell)),
            Ok(_) if groups_thousands(',') || (self.has_decimal_commas && groups_thousands('.')) => format!(
                "{} may have decimals or thousands; write all costs with a decimal point, and do not group digits",
                excerpt(cell)
            ),
            Ok(cost @ 0.0..=MAX_COST) => return Ok(cost.abs()),
            Ok(_) => format!("a cost must be from 0 to {MAX_COST:e}, found {}", excerpt(cell)),
        };
        Err(self.error(row, problem))
    }

    /// Refuses a column that has cells but no heading. If a row has lost its place, this names it.
    fn check_headed(&self, column: usize) -> Result<()> {
        let is_bare = self.headings.as_ref().is_some_and(|row| row.cell(column).is_empty());
        let Some(row) = self.body.iter().find(|row| is_bare && !row.cell(column).is_empty()) else {
            return Ok(());
        };
        for &before in self.columns.iter().take_while(|&&before| before < column) {
            self.filled(row, before)?;
        }
        Err(self
            .error(row, format!("column {} has {}, but no heading", column + 1, excerpt(row.cell(column)))))
    }
}

fn is_number(cell: &str) -> bool {
    cell.replace(',', ".").parse::<f64>().is_ok()
}

/// Whether there is a number after the row's name.
fn has_figures(row: &Row) -> bool {
    row.filled().skip(1).any(is_number)
}

/// Processors may be numbered under an empty corner. Otherwise headings are words.
fn is_headings(row: &Row) -> bool {
    let has_empty_corner = row.cell(0).is_empty() && !row.cell(1).is_empty() && counts_up(row.filled());
    !has_figures(row) || has_empty_corner
}

/// Whether these are at least two of 0, 1, 2 and so on, or of 1, 2, 3.
fn counts_up<'a>(cells: impl Iterator<Item = &'a str>) -> bool {
    let numbers: Vec<_> = cells.map(|cell| cell.parse::<usize>().ok()).collect();
    numbers.len() > 1 && (0..=1).any(|first| numbers.iter().zip(first..).all(|(&cell, n)| cell == Some(n)))
}

struct Costs {
    processors: Vec<String>,
    tasks: Vec<Task>,
    indices: FxHashMap<String, usize>,
}

impl Costs {
    fn new(table: &Table) -> Result<Self> {
        let Some(first) = table.body.first() else {
            return Err(Error::input(table.path, "there are no tasks"));
        };
        let mut columns = table.columns.clone();
        if columns.len() < 2 {
            return Err(table.error(first, "expected a task and its cost on each processor"));
        }
        if table.body.len().saturating_mul(columns.len() - 1) > MAX_COSTS {
            return Err(Error::input(table.path, format!("the table has more than {MAX_COSTS} costs")));
        }
        let names_tasks =
            |&column: &usize| table.headings.iter().any(|row| is_heading(row.cell(column), &TASK));
        let task_column = columns.remove(columns.iter().position(names_tasks).unwrap_or(0));
        let processors = match &table.headings {
            Some(headings) => processor_names(table, headings, &columns)?,
            None => (1..=columns.len()).map(|number| format!("P{number}")).collect(),
        };

        let (mut tasks, mut indices) = (Vec::new(), FxHashMap::default());
        for row in &table.body {
            let name = table.filled(row, task_column)?;
            if indices.insert(name.to_owned(), tasks.len()).is_some() {
                return Err(table.error(row, format!("task {} is listed twice", excerpt(name))));
            }
            let costs = columns.iter().map(|&column| table.cost(row, column)).collect::<Result<_>>()?;
            tasks.push(Task { name: name.to_owned(), costs, stays_with: None });
        }
        let costs = Self { processors, tasks, indices };
        costs.check_last_column(table).map(|()| costs)
    }

    /// A total under another name, such as one in another language. A heading with a digit is a processor's.
    fn check_last_column(&self, table: &Table) -> Result<()> {
        let (Some(headings), [_, _, .., name]) = (&table.headings, &self.processors[..]) else {
            return Ok(());
        };
        let ends_in_sum = |task: &Task| {
            task.costs.split_last().is_some_and(|(&last, rest)| is_sum(last, rest.iter().copied()))
        };
        if self.tasks.len() > 1
            && !name.contains(|c: char| c.is_ascii_digit())
            && self.tasks.iter().all(ends_in_sum)
        {
            let advice = "remove it, or move it to the left if it is a processor";
            return Err(table.error(
                headings,
                format!("the column {} is the sum of the others; {advice}", excerpt(name)),
            ));
        }
        Ok(())
    }

    /// Refuses the rows that look like totals or headings. One that an edge names is a task for sure.
    fn check_rows_are_tasks(&self, table: &Table, transfers: &[Transfer]) -> Result<()> {
        let connected: FxHashSet<_> = transfers.iter().flat_map(|edge| [edge.from, edge.to]).collect();
        for (index, task) in self.tasks.iter().enumerate().filter(|(index, _)| !connected.contains(index)) {
            let (row, above) = (&table.body[index], &self.tasks[..index]);
            let is_summary = is_heading(task.name.trim_end_matches(':'), &SUMMARIES);
            // With few costs, a task may be such a sum by chance.
            let may_be_total = is_summary || (index > 1 && index * task.costs.len() > 3);
            let sums_up =
                |column: usize| is_sum(task.costs[column], above.iter().map(|task| task.costs[column]));
            let doubt = if index + 1 == self.tasks.len() && may_be_total && (0..task.costs.len()).all(sums_up)
            {
                "is the sum of the others; remove it, or if it is a task, name it as one and move it up"
            } else if is_summary {
                "looks like a summary of the others; remove it, or rename it if it is a task"
            } else if index == 0 && table.headings.is_none() && counts_up(row.filled().skip(1)) {
                "may be a task or the headings; start the table with headings such as `task P1 P2`"
            } else {
                continue;
            };
            return Err(table.error(row, format!("the row {} {doubt}", excerpt(&task.name))));
        }
        Ok(())
    }
}

/// Allows for a spreadsheet that rounds what it shows to four digits or more.
fn is_sum(total: f64, parts: impl Iterator<Item = f64>) -> bool {
    total > 0.0 && (total - parts.sum::<f64>()).abs() <= 1e-3 * total
}

fn processor_names(table: &Table, headings: &Row, columns: &[usize]) -> Result<Vec<String>> {
    let mut seen = FxHashSet::default();
    let name = |&column: &usize| {
        table.check_headed(column)?;
        let name = table.filled(headings, column)?;
        let is_other =
            [&SUMMARIES[..], &TASK, &["id", "name", "index"]].iter().any(|names| is_heading(name, names));
        let problem = if is_other {
            "does not look like a processor; remove it, or rename it if it is one"
        } else if !seen.insert(name) {
            "is there twice"
        } else {
            return Ok(name.to_owned());
        };
        Err(table.error(headings, format!("the column {} {problem}", excerpt(name))))
    };
    columns.iter().map(name).collect()
}

fn transfers(table: &Table, costs: &Costs) -> Result<Vec<Transfer>> {
    let [from, to, cost] = edge_columns(table)?;
    let transfer = |row: &Row| {
        let task = |column| {
            let name = table.filled(row, column)?;
            costs.indices.get(name).copied().ok_or_else(|| {
                let hint = suggestion(name, costs.tasks.iter().map(|task| task.name.as_str()));
                table.error(row, format!("task {} has no costs{hint}", excerpt(name)))
            })
        };
        let (from, to) = (task(from)?, task(to)?);
        Ok(Transfer { from, to, messages: 1.0, volume: table.cost(row, cost)? })
    };
    table.body.iter().map(transfer).collect()
}

/// The columns of `from`, `to` and `cost`.
fn edge_columns(table: &Table) -> Result<[usize; 3]> {
    let Some(headings) = &table.headings else {
        return table.columns[..].try_into().map_err(|_| {
            let row = table.body.iter().find(|row| row.filled().count() != 3).unwrap_or(&table.body[0]);
            table.error(row, "expected 3 columns with from, to and cost")
        });
    };
    let refuse = |problem: String| {
        table.error(headings, format!("expected the headings from, to and cost, but {problem}"))
    };
    let mut found = [None; 3];
    for &column in &table.columns {
        table.check_headed(column)?;
        let heading = headings.cell(column);
        let Some(role) = EDGE_COLUMNS.iter().position(|names| is_heading(heading, names)) else {
            let hint = Some(suggestion(heading, ["from", "cost", "note"])).filter(|hint| hint.ends_with('?'));
            return Err(refuse(format!("found {}{}", excerpt(heading), hint.unwrap_or_default())));
        };
        if found[role].replace(column).is_some() {
            return Err(refuse(format!("{} is a second `{}`", excerpt(heading), EDGE_COLUMNS[role][0])));
        }
    }
    let column =
        |role: usize| found[role].ok_or_else(|| refuse(format!("`{}` is missing", EDGE_COLUMNS[role][0])));
    Ok([column(0)?, column(1)?, column(2)?])
}
