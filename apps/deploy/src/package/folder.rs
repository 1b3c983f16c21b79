//! Finding the files that a manifest names in its folder.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use tierlink_topology::text::printable;

use super::{Entry, InnerPath, Sha256, check_totals};
use crate::Manifest;

/// `root` is canonical. Links are followed as long as they stay below it.
pub(super) fn gather(root: &Path, manifest: &Manifest) -> Result<Vec<Entry>, String> {
    let mut entries = BTreeMap::new();
    let mut pending: Vec<InnerPath> = manifest.packed_sources().map(|source| source.path.clone()).collect();
    let (mut folders, mut bytes) = (0, 0_u64);
    while let Some(path) = pending.pop() {
        let unreadable = |error: io::Error| format!("cannot read {path}: {error}");
        let real = root.join(path.as_str()).canonicalize().map_err(unreadable)?;
        if !real.starts_with(root) {
            return Err(format!(
                "{path} is a link that leaves the folder, to {}",
                printable(&real.to_string_lossy())
            ));
        }
        let found = real.metadata().map_err(unreadable)?;
        if found.is_dir() {
            folders += 1;
            for child in fs::read_dir(&real).map_err(unreadable)? {
                let name = child.map_err(unreadable)?.file_name();
                let name = name.to_str().ok_or_else(|| format!("a name in {path} is not UTF-8"))?;
                pending.push(InnerPath::try_from(format!("{path}/{name}"))?);
            }
            check_totals(folders, 0)?;
        } else if !found.is_file() {
            return Err(format!("{path} is neither a file nor a folder"));
        } else if !entries.contains_key(&path) {
            bytes = bytes.saturating_add(found.len());
            check_totals(entries.len() + 1, bytes)?;
            let (sha256, size) =
                File::open(&real).and_then(|file| Sha256::of_copy(file, io::sink())).map_err(unreadable)?;
            let executable = found.permissions().mode() & 0o100 != 0
                || manifest.executables().any(|source| source.path == path);
            entries.insert(path.clone(), Entry { path, size, sha256, executable });
        }
    }
    Ok(entries.into_values().collect())
}
