//! Reads a problem from two tables, as the scheduling papers print them.
//!
//! ```text
//! task  P1  P2        from  to  cost
//! 1     14  16        1     2   18
//! 2     13  19
//! ```

use std::path::Path;

use rustc_hash::FxHashMap;

use super::problem::{MAX_COSTS, Problem, Processor, Task, Transfer};
use crate::error::{Error, Result};
use crate::lines::{field, for_each_line};
use crate::text::excerpt;

/// Leaves room to add up any number of costs.
const MAX_COST: f64 = 1e100;

impl Problem {
    /// Reads each task's cost on each processor, and the cost of each edge between different processors.
    ///
    /// Columns are separated by tabs, semicolons, commas or blanks, whichever of these a line has first in
    /// that order. Headings are optional; `task`, `from`, `to` and `cost` are found in any column.
    ///
    /// # Errors
    /// With the file, line and cause.
    pub fn read_tables(costs: impl AsRef<Path>, edges: impl AsRef<Path>) -> Result<Self> {
        let Costs { processors, tasks, indices } = read_costs(costs.as_ref())?;
        let transfers = read_edges(edges.as_ref(), &indices)?;
        let processors = processors.into_iter().map(|name| Processor { name, node: 0 }).collect();
        Self::new(tasks, transfers, processors, None, false)
            .map_err(|problem| Error::input(edges.as_ref(), problem))
    }
}

#[derive(Default)]
struct Costs {
    processors: Vec<String>,
    tasks: Vec<Task>,
    indices: FxHashMap<String, usize>,
}

fn read_costs(path: &Path) -> Result<Costs> {
    let mut table = Costs::default();
    let mut task_column = 0;
    for_each_row(path, |mut row| {
        if table.processors.is_empty() {
            if row.len() < 2 {
                return Err("expected a task and its cost on each processor".to_owned());
            }
            let named = column(&row, "task");
            task_column = named.unwrap_or(0);
            if named.is_some() || !row[1..].iter().any(|cell| is_number(cell)) {
                row.remove(task_column);
                table.processors = row.into_iter().map(str::to_owned).collect();
                return Ok(());
            }
            table.processors = (1..row.len()).map(|number| format!("P{number}")).collect();
        }
        let processors = table.processors.len();
        if row.len() != 1 + processors {
            return Err(format!("expected a task and {processors} costs, found {} columns", row.len()));
        }
        if table.tasks.len() * processors >= MAX_COSTS {
            return Err(format!("the table has more than {MAX_COSTS} costs"));
        }
        let name = row.remove(task_column);
        if table.indices.insert(name.to_owned(), table.tasks.len()).is_some() {
            return Err(format!("task {} is listed twice", excerpt(name)));
        }
        let costs = row.into_iter().map(cost).collect::<Result<_, _>>()?;
        table.tasks.push(Task { name: name.to_owned(), costs, stays_with: None });
        Ok(())
    })?;
    if table.tasks.is_empty() { Err(Error::input(path, "there are no tasks")) } else { Ok(table) }
}

fn read_edges(path: &Path, indices: &FxHashMap<String, usize>) -> Result<Vec<Transfer>> {
    let index =
        |name: &str| indices.get(name).copied().ok_or_else(|| format!("task {} has no costs", excerpt(name)));
    let mut transfers = Vec::new();
    let (mut columns, mut width) = ([0, 1, 2], 3);
    let mut is_first = true;
    for_each_row(path, |row| {
        if std::mem::take(&mut is_first) {
            if let [Some(from), Some(to), Some(cost)] = ["from", "to", "cost"].map(|name| column(&row, name))
            {
                (columns, width) = ([from, to, cost], row.len());
                return Ok(());
            }
            if matches!(row[..], [from, _, cost] if !is_number(cost) && !indices.contains_key(from)) {
                return Ok(());
            }
        }
        if row.len() != width {
            return Err(format!("expected {width} columns with from, to and cost, found {}", row.len()));
        }
        let [from, to, volume] = columns.map(|column| row[column]);
        transfers.push(Transfer { from: index(from)?, to: index(to)?, messages: 1.0, volume: cost(volume)? });
        Ok(())
    })?;
    Ok(transfers)
}

fn for_each_row(path: &Path, mut visit: impl FnMut(Vec<&str>) -> Result<(), String>) -> Result<()> {
    let mut has_rows = false;
    for_each_line(path, |line| {
        // Within the table, "#REF!" is a spreadsheet's error and no comment.
        if line.strip_prefix('#').is_some_and(|rest| !has_rows || !rest.starts_with(char::is_uppercase)) {
            return Ok(());
        }
        let separator = ['\t', ';', ','].into_iter().find(|&it| line.contains(it)).unwrap_or(' ');
        let cells = line.split(separator).map(|cell| cell.trim().trim_matches('"'));
        let row: Vec<_> = cells.filter(|cell| !cell.is_empty()).collect();
        has_rows |= !row.is_empty();
        if row.is_empty() { Ok(()) } else { visit(row) }
    })
}

fn column(headings: &[&str], name: &str) -> Option<usize> {
    headings.iter().position(|heading| heading.eq_ignore_ascii_case(name))
}

fn is_number(cell: &str) -> bool {
    cell.parse::<f64>().is_ok()
}

fn cost(cell: &str) -> Result<f64, String> {
    match field::<f64>(Some(cell), "a cost")? {
        cost @ 0.0..=MAX_COST => Ok(cost.abs()),
        _ => Err(format!("a cost must be from 0 to {MAX_COST:e}, found {}", excerpt(cell))),
    }
}
