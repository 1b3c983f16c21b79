//! Writes the manual's table of what is supported.

use std::collections::BTreeMap;

use crate::table::{Function, Table};

pub fn markdown(table: &Table) -> String {
    let mut chapters: BTreeMap<&str, Vec<&str>> = BTreeMap::new();
    let (unsupported, supported): (Vec<_>, Vec<_>) =
        table.public_functions().partition(|function| function.is_unsupported());
    for function in supported {
        chapters.entry(&function.chapter).or_default().push(&function.name);
    }
    for direct in &table.direct {
        let chapter = match direct.body.starts_with("tools::") {
            true => "The tool interface, which has no variables or events",
            false => "Converting handles, and profiling",
        };
        chapters.entry(chapter).or_default().push(&direct.name);
    }
    let missing = table.missing.iter().copied().filter(|name| !name.starts_with("MPII_"));
    let unsupported =
        unsupported.iter().map(|function: &&Function| function.name.as_str()).chain(missing).collect();
    let rows: String = chapters.into_iter().map(|(chapter, names)| row(chapter, names)).collect();
    format!("| Part | Functions |\n| --- | --- |\n{rows}{}", row("**Not supported**", unsupported))
}

fn row(title: &str, mut names: Vec<&str>) -> String {
    names.retain(|name| !name.ends_with("_c"));
    names.sort_unstable();
    format!("| {title} | `{}` |\n", names.join("`, `"))
}
