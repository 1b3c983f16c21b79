//! Saying in the manifest's own words that a key has the wrong kind of value.

use toml::Spanned;
use toml::de::{DeTable, DeValue};

use super::Fault;

#[derive(Clone, Copy)]
enum Kind {
    Text,
    Whole,
    TextOrWhole,
    Flag,
    /// Of texts.
    List,
    /// Of texts, or of tables.
    Files,
    /// Of texts, numbers and the like.
    Words,
    /// A table of those.
    Variables,
    Tables,
}

/// Each key, its kind, and what to tell a user who gave it another.
const KEYS: &[(&str, Kind, &str)] = &[
    ("version", Kind::Whole, "the version of the manifest's format, which is 1, and not the application's"),
    ("name", Kind::Text, "a text in quotes"),
    ("ranks", Kind::TextOrWhole, "a count, or a constraint in quotes such as \"size >= 4\""),
    ("memory", Kind::Text, "an amount with its unit in quotes, such as \"512MiB\""),
    ("mpi", Kind::Flag, "true or false"),
    ("arguments", Kind::Words, "a list with one item for each argument, such as [\"--steps\", 100]"),
    ("environment", Kind::Variables, "a table such as { OMP_NUM_THREADS = 1, MODE = \"fast\" }"),
    ("inputs", Kind::Files, "a list such as [\"data\", \"mesh.msh\"]"),
    ("outputs", Kind::List, "a list such as [\"result.csv\", \"*.vtk\"]"),
    ("libraries", Kind::List, "a list such as [\"libhdf5.so.310\"]"),
    ("build", Kind::Tables, "one or more tables, each under a heading [[build]]"),
    ("group", Kind::Whole, "the number of a group, from 1"),
    ("os", Kind::Text, "a text in quotes, such as \"linux\""),
    ("arch", Kind::Text, "a text in quotes, such as \"x86_64\""),
    ("path", Kind::Text, "one path in quotes; its arguments go in `arguments`"),
    ("command", Kind::Text, "one name in quotes; its arguments go in `arguments`"),
];

/// The first key of the manifest or of a build whose value has the wrong kind.
pub(super) fn first_fault(text: &str) -> Option<Fault> {
    let manifest = DeTable::parse(text).ok()?.into_inner();
    let builds = manifest.get("build").and_then(|builds| builds.get_ref().as_array());
    let builds = builds.into_iter().flatten().filter_map(|build| build.get_ref().as_table());
    let entries = [&manifest].into_iter().chain(builds).flatten();
    let faults = entries.filter_map(|(key, value)| {
        let (name, _, expected) = KEYS
            .iter()
            .find(|&&(name, kind, _)| name == key.get_ref() && !has_kind(value.get_ref(), kind))?;
        Some(Fault { offset: key.span().start, cause: format!("`{name}` must be {expected}") })
    });
    faults.min_by_key(|fault| fault.offset)
}

fn has_kind(value: &DeValue, kind: Kind) -> bool {
    let is_word = |item: &Spanned<DeValue>| !item.get_ref().is_array() && !item.get_ref().is_table();
    let is_list = |is_item: &dyn Fn(&Spanned<DeValue>) -> bool| {
        value.as_array().is_some_and(|list| list.iter().all(is_item))
    };
    match kind {
        Kind::Text => value.is_str(),
        Kind::Whole => value.is_integer(),
        Kind::TextOrWhole => value.is_str() || value.is_integer(),
        Kind::Flag => value.is_bool(),
        Kind::List => is_list(&|item| item.get_ref().is_str()),
        Kind::Files => is_list(&|item| item.get_ref().is_str() || item.get_ref().is_table()),
        Kind::Words => is_list(&is_word),
        Kind::Variables => value.as_table().is_some_and(|table| table.values().all(is_word)),
        Kind::Tables => is_list(&|item| item.get_ref().is_table()),
    }
}
