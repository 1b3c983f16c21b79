//! The files that launchers have shipped to this node, kept as `HASH/NAME` within a size limit.
//!
//! Several agents may use one cache at once, also from several nodes: entries appear by renaming, and the
//! time of an entry's folder says when it was last used.

use std::fs::{self, DirBuilder, File};
use std::io::{self, Write};
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use sha2::{Digest, Sha256};

use crate::files::{CacheKey, hex, stays_inside};
use crate::os;

/// Past this many bytes, the entries that have gone unused longest are removed.
const LIMIT: u64 = 2 << 30;

/// An entry used this shortly before we began may belong to a job that is starting, such as ours.
const IN_USE: Duration = Duration::from_secs(60);

#[derive(Clone)]
pub(super) struct Cache {
    root: PathBuf,
    opened: SystemTime,
}

impl Cache {
    pub(super) fn new(root: PathBuf) -> Self {
        // Ranks start in another folder than the agent.
        let root = std::path::absolute(&root).unwrap_or(root);
        Self { root, opened: SystemTime::now() }
    }

    pub(super) fn path(&self, key: &CacheKey) -> PathBuf {
        self.root.join(key.entry())
    }

    /// Opens `HASH/NAME` for another node.
    pub(super) fn open(&self, entry: &str) -> io::Result<File> {
        if !stays_inside(Path::new(entry)) || !entry.split('/').next().is_some_and(is_hash) {
            return Err(io::ErrorKind::InvalidInput.into());
        }
        File::open(self.root.join(entry))
    }

    /// Whether the file is here, which counts as using it.
    pub(super) fn holds(&self, key: &CacheKey) -> bool {
        let held = self.path(key).metadata().is_ok_and(|file| file.len() == key.size);
        if held {
            let _ =
                File::open(self.root.join(&key.hash)).and_then(|entry| entry.set_modified(SystemTime::now()));
        }
        held
    }

    pub(super) fn begin(&self, key: &CacheKey) -> io::Result<NewEntry> {
        let folder = self.root.join(&key.hash);
        let partial = folder.join(format!(".partial-{}", os::random_token()?));
        let file = DirBuilder::new()
            .recursive(true)
            .mode(0o700)
            .create(&folder)
            .and_then(|()| File::options().write(true).create_new(true).mode(0o500).open(&partial))
            .map_err(|error| unwritable(&partial, &error))?;
        Ok(NewEntry {
            file,
            partial,
            target: self.path(key),
            hash: Sha256::new(),
            expected: key.hash.clone(),
        })
    }

    /// Brings the cache back within its limit, as far as it can.
    pub(super) fn trim(&self) {
        self.trim_to(LIMIT);
    }

    fn trim_to(&self, limit: u64) {
        let children = |folder: &Path| fs::read_dir(folder).into_iter().flatten().flatten();
        let mut entries: Vec<(SystemTime, u64, PathBuf)> = children(&self.root)
            .filter(|entry| entry.file_name().to_str().is_some_and(is_hash))
            .filter_map(|entry| {
                let size =
                    children(&entry.path()).flat_map(|file| file.metadata()).map(|file| file.len()).sum();
                Some((entry.metadata().ok()?.modified().ok()?, size, entry.path()))
            })
            .collect();
        entries.sort();
        let mut total: u64 = entries.iter().map(|(_, size, _)| size).sum();
        for (used, size, folder) in entries {
            if total > limit && used + IN_USE < self.opened && fs::remove_dir_all(folder).is_ok() {
                total -= size;
            }
        }
    }
}

fn is_hash(name: &str) -> bool {
    name.len() == 64 && name.bytes().all(|byte| byte.is_ascii_hexdigit())
}

fn unwritable(partial: &Path, error: &io::Error) -> io::Error {
    let root = partial.ancestors().nth(2).unwrap_or(partial).display();
    io::Error::other(format!(
        "cannot write to the cache {root}: {error}; TIERLINK_CACHE names another folder"
    ))
}

/// A file on its way into the cache. Dropping it leaves nothing.
pub(super) struct NewEntry {
    file: File,
    partial: PathBuf,
    target: PathBuf,
    hash: Sha256,
    expected: String,
}

impl NewEntry {
    pub(super) fn write(&mut self, bytes: &[u8]) -> io::Result<()> {
        self.hash.update(bytes);
        self.file.write_all(bytes).map_err(|error| unwritable(&self.partial, &error))
    }

    pub(super) fn commit(mut self) -> io::Result<()> {
        if hex(&self.hash.finalize_reset()) != self.expected {
            let name = self.target.file_name().unwrap_or_default().display();
            return Err(io::Error::other(format!("{name} changed while it was being shipped")));
        }
        fs::rename(&self.partial, &self.target)
    }
}

impl Drop for NewEntry {
    fn drop(&mut self) {
        let _ = fs::remove_file(&self.partial);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn key(content: &[u8]) -> CacheKey {
        CacheKey::new(&Sha256::digest(content), Path::new("data"), content.len() as u64)
    }

    fn store(cache: &Cache, key: &CacheKey, content: &[u8]) -> io::Result<()> {
        let mut entry = cache.begin(key)?;
        entry.write(content)?;
        entry.commit()
    }

    #[test]
    fn content_that_does_not_match_its_hash_leaves_no_file() {
        let root = tempfile::tempdir().unwrap();
        let (cache, key) = (Cache::new(root.path().into()), key(b"right"));
        assert!(store(&cache, &key, b"wrong").is_err());
        assert_eq!(fs::read_dir(root.path().join(&key.hash)).unwrap().count(), 0);
    }

    #[test]
    fn trimming_removes_the_least_recently_used_and_nothing_foreign() {
        let root = tempfile::tempdir().unwrap();
        let cache = Cache::new(root.path().into());
        fs::write(root.path().join("notes"), [0; 100]).unwrap();
        let keys = [1, 2, 3].map(|age| {
            let key = key(&[age; 10]);
            store(&cache, &key, &[age; 10]).unwrap();
            let used = SystemTime::now() - Duration::from_secs(3600) * age.into();
            File::open(root.path().join(&key.hash)).unwrap().set_modified(used).unwrap();
            key
        });
        assert!(cache.holds(&keys[2]));
        cache.trim_to(20);
        assert_eq!(keys.each_ref().map(|key| cache.path(key).exists()), [true, false, true]);
        cache.trim_to(0);
        assert_eq!(keys.each_ref().map(|key| cache.path(key).exists()), [false, false, true]);
        assert!(root.path().join("notes").exists());
    }
}
