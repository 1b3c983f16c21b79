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
    /// Columns are separated by tabs, or by commas or blanks in a line without tabs. Headings are optional.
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
    for_each_row(path, |row| {
        let [name, costs @ ..] = row else { return Ok(()) };
        if costs.is_empty() {
            return Err("expected a task and its cost on each processor".to_owned());
        }
        if table.processors.is_empty() {
            if name.eq_ignore_ascii_case("task") || !costs.iter().any(|cell| is_number(cell)) {
                table.processors = costs.iter().map(|&name| name.to_owned()).collect();
                return Ok(());
            }
            table.processors = (1..=costs.len()).map(|number| format!("P{number}")).collect();
        }
        if costs.len() != table.processors.len() {
            return Err(format!(
                "expected {} costs, one for each processor, found {}",
                table.processors.len(),
                costs.len()
            ));
        }
        if table.tasks.len() * costs.len() >= MAX_COSTS {
            return Err(format!("the table has more than {MAX_COSTS} costs"));
        }
        if table.indices.insert((*name).to_owned(), table.tasks.len()).is_some() {
            return Err(format!("task {} is listed twice", excerpt(name)));
        }
        let costs = costs.iter().map(|cell| cost(cell)).collect::<Result<_, _>>()?;
        table.tasks.push(Task { name: (*name).to_owned(), costs, stays_with: None });
        Ok(())
    })?;
    if table.tasks.is_empty() { Err(Error::input(path, "there are no tasks")) } else { Ok(table) }
}

fn read_edges(path: &Path, indices: &FxHashMap<String, usize>) -> Result<Vec<Transfer>> {
    let index =
        |name: &str| indices.get(name).copied().ok_or_else(|| format!("task {} has no costs", excerpt(name)));
    let mut transfers = Vec::new();
    let mut is_first = true;
    for_each_row(path, |row| {
        let &[from, to, volume] = row else {
            return Err(format!("expected the 3 columns from, to and cost, found {}", row.len()));
        };
        let is_heading = std::mem::take(&mut is_first) && !is_number(volume) && !indices.contains_key(from);
        if !is_heading {
            transfers.push(Transfer {
                from: index(from)?,
                to: index(to)?,
                messages: 1.0,
                volume: cost(volume)?,
            });
        }
        Ok(())
    })?;
    Ok(transfers)
}

fn for_each_row(path: &Path, mut visit: impl FnMut(&[&str]) -> Result<(), String>) -> Result<()> {
    for_each_line(path, |line| {
        let separator = ['\t', ','].into_iter().find(|&separator| line.contains(separator)).unwrap_or(' ');
        let cells: Vec<_> = line.split(separator).map(str::trim).filter(|cell| !cell.is_empty()).collect();
        if line.starts_with('#') { Ok(()) } else { visit(&cells) }
    })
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
