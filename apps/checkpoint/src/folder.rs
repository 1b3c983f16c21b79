//! Where the files of checkpoints lie, as one node sees them.
//!
//! ```text
//! FOLDER/checkpoint-GENERATION/part-RANK-of-RANKS    written by that rank
//! FOLDER/checkpoint-GENERATION/copy-RANK-of-RANKS    written by the rank that holds its copy
//! FOLDER/checkpoint-GENERATION/complete              written once all ranks have stored theirs
//! ```
//!
//! A *generation* is the time of the save in microseconds since 1970, or one more than the last if that is greater. So no
//! two saves share a folder, even where a job knows nothing of the nodes of an earlier one.

use std::path::{Path, PathBuf};
use std::time::SystemTime;
use std::{fs, io};

use tierlink_files::HIDDEN_PREFIX;

const COMPLETE: &str = "complete";

pub(crate) fn present_generation() -> u64 {
    SystemTime::UNIX_EPOCH.elapsed().map_or(0, |time| time.as_micros() as u64)
}

/// Any date since 2001 fills the 16 digits. They tell ours from a program's own folders, such as `checkpoint-500`.
pub(crate) fn name_of(generation: u64) -> String {
    format!("checkpoint-{generation:016}")
}

#[derive(Debug, Clone)]
pub(crate) struct Folder(pub PathBuf);

/// A file that holds a rank's part.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct PartFile {
    pub rank: usize,
    pub ranks: usize,
    pub is_copy: bool,
}

impl Folder {
    pub fn path_of(&self, generation: u64) -> PathBuf {
        self.0.join(name_of(generation))
    }

    pub fn path_of_part(&self, generation: u64, file: PartFile) -> PathBuf {
        let role = if file.is_copy { "copy" } else { "part" };
        self.path_of(generation).join(format!("{role}-{}-of-{}", file.rank, file.ranks))
    }

    pub fn generations(&self) -> io::Result<Vec<u64>> {
        list(&self.0, |name| {
            name.strip_prefix("checkpoint-")?.parse().ok().filter(|&generation| name_of(generation) == name)
        })
    }

    pub fn parts(&self, generation: u64) -> io::Result<Vec<PartFile>> {
        list(&self.path_of(generation), |name| {
            let [role @ ("part" | "copy"), rank, "of", ranks] = name.split('-').collect::<Vec<_>>()[..]
            else {
                return None;
            };
            let (rank, ranks): (u32, u32) = (rank.parse().ok()?, ranks.parse().ok()?);
            let is_possible = rank < ranks && ranks as usize <= tierlink::topology::limits::MAX_RANKS;
            is_possible.then_some(PartFile {
                rank: rank as usize,
                ranks: ranks as usize,
                is_copy: role == "copy",
            })
        })
    }

    /// Makes a generation's folder, and stores its name on the disk.
    pub fn create(&self, generation: u64) -> io::Result<()> {
        fs::create_dir_all(self.path_of(generation))?;
        fs::File::open(&self.0)?.sync_all()
    }

    pub fn mark_complete(&self, generation: u64) -> io::Result<()> {
        fs::File::create(self.path_of(generation).join(COMPLETE))?;
        fs::File::open(self.path_of(generation))?.sync_all()
    }

    pub fn is_marked_complete(&self, generation: u64) -> bool {
        self.path_of(generation).join(COMPLETE).exists()
    }

    /// Removes a generation's files, and its folder unless the user has put others there.
    ///
    /// A failure is left alone: other nodes may be removing the same files, and the next save tries again.
    pub fn remove(&self, generation: u64) {
        let folder = self.path_of(generation);
        let parts =
            self.parts(generation).into_iter().flatten().map(|file| self.path_of_part(generation, file));
        let drafts = list(&folder, |name| name.starts_with(HIDDEN_PREFIX).then(|| folder.join(name)));
        // The mark goes first, so that what is left of the rest is not taken for damage.
        for file in [folder.join(COMPLETE)].into_iter().chain(parts).chain(drafts.into_iter().flatten()) {
            let _ = fs::remove_file(file);
        }
        let _ = fs::remove_dir(folder);
    }
}

/// The entries whose names can be parsed. A folder that does not exist has none.
pub(crate) fn list<T>(folder: &Path, parse: impl Fn(&str) -> Option<T>) -> io::Result<Vec<T>> {
    let entries = match fs::read_dir(folder) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(Vec::new()),
        entries => entries?,
    };
    entries.filter_map(|entry| entry.map(|entry| parse(entry.file_name().to_str()?)).transpose()).collect()
}
