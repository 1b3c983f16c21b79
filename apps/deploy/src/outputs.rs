//! The folder to which a deployment's outputs come back.

use std::path::{Path, PathBuf};

use tierlink_launch::Outcome;

use crate::{Manifest, Plan};

/// `NAME-output`, else `NAME-output-2` and so on, so that a second run keeps the first one's results.
pub fn unused_folder(plan: &Plan) -> PathBuf {
    let suffixes = [String::new()].into_iter().chain((2_u64..).map(|run| format!("-{run}")));
    suffixes
        .map(|suffix| PathBuf::from(format!("{}-output{suffix}", plan.application())))
        .find(|folder| !folder.exists())
        .unwrap_or_default()
}

/// The manifest's outputs of which no node sent a file back to `folder`.
pub fn missing<'a>(manifest: &'a Manifest, folder: &Path, outcome: &Outcome) -> Vec<&'a str> {
    let below_node = |file: &PathBuf| file.strip_prefix(folder).unwrap_or(file).iter().skip(1).collect();
    let returned: Vec<PathBuf> = outcome.returned_files().iter().map(below_node).collect();
    manifest.outputs().filter(|name| !returned.iter().any(|file| file.starts_with(name))).collect()
}
