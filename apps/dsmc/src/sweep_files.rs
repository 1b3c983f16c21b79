//! Which checkpoint file each case of a sweep uses.

use std::path::{Path, PathBuf};

use tierlink_farm::Checkpoint;

use crate::autosave::file_of_case;
use crate::case::Case;

/// Ten times the cases of the longest sweep, for the files of those that have been dropped.
const MOST_FILES: usize = 1000;

/// Each case takes the file that has its work, wherever it now stands in the sweep, or else an unused one.
///
/// If no file has any case's work, they go by position. Files that exist are then refused as another run's.
pub(crate) fn assign(path: &Path, cases: &[Case]) -> Vec<PathBuf> {
    let by_position = |index| file_of_case(path, index, cases.len());
    if cases.len() == 1 {
        return vec![by_position(0)];
    }
    let files = || (0..MOST_FILES).map(by_position);
    let mut saved: Vec<_> =
        files().filter_map(|file| Checkpoint::identity_in(&file).map(|identity| (file, identity))).collect();
    let whole: Vec<PathBuf> = saved.iter().map(|(file, _)| file.clone()).collect();
    let mut take = |case: &Case| {
        let identity = serde_json::to_value(case).ok()?;
        let at = saved.iter().position(|(_, saved)| *saved == identity)?;
        Some(saved.remove(at).0)
    };
    let found: Vec<Option<PathBuf>> = cases.iter().map(&mut take).collect();
    if found.iter().all(Option::is_none) {
        return (0..cases.len()).map(by_position).collect();
    }
    // A damaged file may have been this case's, so it is offered first, and refused with its cause.
    let damaged = files().filter(|file| file.exists() && !whole.contains(file));
    let mut others = damaged.chain(files().filter(|file| !file.exists()));
    let choose = |(index, file): (usize, Option<_>)| {
        file.or_else(|| others.next()).unwrap_or_else(|| by_position(index))
    };
    found.into_iter().enumerate().map(choose).collect()
}
