//! The files that launchers have shipped to this node, kept as `HASH/NAME` within a size limit.
//!
//! Several agents may use one cache at once, also from several nodes: entries appear by renaming, and the
//! time of an entry's folder says when it was last used.

use std::fs::{self, DirBuilder, File, Permissions};
use std::io::{self, Write};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{DirBuilderExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use sha2::{Digest, Sha256};
use tierlink_files::{Draft, DraftOptions};

use crate::cache_folder::{in_first_usable, is_unfit, link, note_use, publish, unless_present};
use crate::files::{CacheKey, hex};
use crate::protocol::{CHUNK, Links, Staged};

/// Past this many bytes, the entries that have gone unused longest are removed.
const LIMIT: u64 = 2 << 30;

/// An entry used this shortly before we began may belong to a job that is starting, such as ours.
const IN_USE: Duration = Duration::from_secs(60);

/// Any entry may be a program.
const MODE: u32 = 0o700;

#[derive(Clone)]
pub(super) struct Cache {
    root: PathBuf,
    opened: SystemTime,
}

impl Cache {
    pub(super) fn new(root: PathBuf) -> Self {
        // Ranks start in another folder than the agent.
        let root = std::path::absolute(&root).unwrap_or(root);
        let spare = (root.is_absolute() && is_unfit(&root)).then(|| {
            in_first_usable(Some(&root), |folder| {
                if is_unfit(folder) { Err(io::ErrorKind::StorageFull.into()) } else { Ok(folder.to_owned()) }
            })
        });
        let root = spare.and_then(Result::ok).unwrap_or(root);
        Self { root, opened: SystemTime::now() }
    }

    /// `None` for an agent on the launcher's machine, which is given no folder.
    pub(super) fn root(&self) -> Option<&Path> {
        Some(&*self.root).filter(|root| root.is_absolute())
    }

    pub(super) fn path(&self, key: &CacheKey) -> PathBuf {
        self.root.join(key.entry())
    }

    pub(super) fn path_of(&self, file: &Staged) -> PathBuf {
        match file {
            Staged::InPlace(path) => path.into(),
            Staged::Cached(key) => self.path(key),
        }
    }

    /// Makes an entry that holds these links, and returns its folder.
    pub(super) fn folder_of(&self, links: &Links) -> io::Result<PathBuf> {
        let mut hash = Sha256::new();
        for (name, file) in links {
            hash.update([name.as_bytes(), b"\0", self.path_of(file).as_os_str().as_bytes(), b"\0"].concat());
        }
        let folder = self.root.join(hex(&hash.finalize()));
        for (name, file) in links {
            link(&folder.join(name), &self.path_of(file))
                .map_err(|error| unwritable(&folder.join(name), &error))?;
        }
        note_use(&folder);
        Ok(folder)
    }

    /// Makes an entry that holds `content` as `name`, and returns its path.
    pub(super) fn add(&self, name: &str, content: &[u8]) -> io::Result<PathBuf> {
        let folder = self.root.join(hex(&Sha256::digest(content)));
        let path = folder.join(name);
        publish(&path, content).map_err(|error| unwritable(&path, &error))?;
        note_use(&folder);
        Ok(path)
    }

    /// Whether `path` leads to `file`, or to a copy of one that was shipped.
    pub(super) fn is_same(&self, path: &Path, file: &Staged) -> bool {
        path.canonicalize().is_ok_and(|path| self.path_of(file).canonicalize().is_ok_and(|own| own == path))
            || matches!(file, Staged::Cached(key) if hash_of(path).is_ok_and(|hash| hash == key.hash))
    }

    /// Whether the file is here and has its hash, which counts as using it.
    pub(super) fn holds(&self, key: &CacheKey) -> bool {
        let held = hash_of(&self.path(key)).is_ok_and(|hash| hash == key.hash);
        if held {
            note_use(&self.root.join(&key.hash));
        }
        held
    }

    pub(super) fn begin(&self, key: &CacheKey) -> io::Result<NewEntry> {
        let target = self.path(key);
        // A damaged entry must be replaced, even if it is write-protected. Usually there is none.
        let _ = fs::set_permissions(&target, Permissions::from_mode(MODE));
        // But on NFS, another node may be running an entry that this one does not see yet, and replacing it would kill that.
        let draft = |replace| Draft::with_options(&target, DraftOptions { mode: MODE, replace });
        let draft = DirBuilder::new()
            .recursive(true)
            .mode(0o700)
            .create(self.root.join(&key.hash))
            .and_then(|()| draft(false).or_else(|_| draft(true)))
            .map_err(|error| unwritable(&target, &error))?;
        Ok(NewEntry { draft, target, hash: Sha256::new(), expected: key.hash.clone() })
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

fn hash_of(path: &Path) -> io::Result<String> {
    let mut hash = Sha256::new();
    io::copy(&mut io::BufReader::with_capacity(CHUNK, File::open(path)?), &mut hash)?;
    Ok(hex(&hash.finalize()))
}

fn unwritable(entry: &Path, error: &io::Error) -> io::Error {
    let root = entry.ancestors().nth(2).unwrap_or(entry).display();
    io::Error::other(format!(
        "cannot write to the cache {root}: {error}; TIERLINK_CACHE names another folder"
    ))
}

/// A file on its way into the cache. Dropping it leaves nothing.
pub(super) struct NewEntry {
    draft: Draft,
    target: PathBuf,
    hash: Sha256,
    expected: String,
}

impl NewEntry {
    pub(super) fn write(&mut self, bytes: &[u8]) -> io::Result<()> {
        self.hash.update(bytes);
        self.draft.file().write_all(bytes).map_err(|error| unwritable(&self.target, &error))
    }

    pub(super) fn commit(mut self) -> io::Result<()> {
        if hex(&self.hash.finalize_reset()) != self.expected {
            let name = self.target.file_name().unwrap_or_default().display();
            return Err(io::Error::other(format!("{name} changed while it was being shipped")));
        }
        if hash_of(&self.target).is_ok_and(|hash| hash == self.expected) {
            return Ok(());
        }
        unless_present(self.draft.commit()).map_err(|error| unwritable(&self.target, &error))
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
    fn an_entry_that_is_damaged_but_has_its_size_is_replaced() {
        let root = tempfile::tempdir().unwrap();
        let (cache, key) = (Cache::new(root.path().into()), key(b"right"));
        store(&cache, &key, b"right").unwrap();
        fs::write(cache.path(&key), "wrong").unwrap();
        fs::set_permissions(cache.path(&key), Permissions::from_mode(0o500)).unwrap();
        assert!(!cache.holds(&key));
        store(&cache, &key, b"right").unwrap();
        assert!(cache.holds(&key));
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
