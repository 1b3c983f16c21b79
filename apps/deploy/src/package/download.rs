//! Fetching the files that a manifest names by URL.

use std::fs::{self, File};
use std::io;
use std::path::Path;

use tierlink_files::{Draft, DraftOptions, without_password};
use tierlink_launch::in_cache;

use super::{Sha256, create};
use crate::limits::MAX_PACKAGE_BYTES;
use crate::{Error, Result};

/// Puts the file at `path`, from the cache if it is there.
pub(crate) fn download(url: &str, sha256: Sha256, path: &Path, executable: bool) -> Result<()> {
    let cached = in_cache(|cache| {
        let entry = cache.join(sha256.to_string()).join("download");
        if !entry.exists() {
            tierlink_files::check_writable(&cache.join("download"))?;
        }
        Ok(entry)
    });
    let copy = |cached| Sha256::of_copy(File::open(cached)?, create(path, executable)?);
    if cached.as_ref().is_ok_and(|cached| copy(cached).is_ok_and(|(hash, _)| hash == sha256)) {
        return Ok(());
    }
    let fetch = || {
        tierlink_files::download(url, MAX_PACKAGE_BYTES, create(path, executable)?)?;
        Sha256::of_copy(File::open(path)?, io::sink())
    };
    let shown = without_password(url);
    let (hash, _) =
        fetch().map_err(|error| Error::Download { url: shown.clone(), cause: error.to_string() })?;
    hash.check(sha256, shown).map_err(Error::Invalid)?;
    // A cache that cannot be written costs only another download.
    let _ = cached.and_then(|cached| store(path, &cached));
    Ok(())
}

fn store(file: &Path, cached: &Path) -> io::Result<()> {
    cached.parent().map(fs::create_dir_all).transpose()?;
    let draft = Draft::with_options(cached, DraftOptions { mode: 0o600, ..DraftOptions::default() })?;
    io::copy(&mut File::open(file)?, &mut draft.file())?;
    draft.commit()
}
