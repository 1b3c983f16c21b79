//! The files and folders below a path that the user wants shipped.

use std::fs;
use std::io;
use std::path::{Component, Path, PathBuf};

use crate::{Error, Result};

/// Each file is hashed, asked about and copied on every node, so more than this belong in an archive.
const MOST_ENTRIES: usize = 20_000;

/// Names are relative to the folder that a node keeps the copies in.
#[derive(Default)]
pub(crate) struct Tree {
    /// A local file, and its name.
    pub(crate) files: Vec<(PathBuf, PathBuf)>,
    pub(crate) folders: Vec<PathBuf>,
}

impl Tree {
    /// Adds `source` as `name`, and all that it holds. Links are followed.
    pub(crate) fn add(&mut self, source: &Path, name: &Path) -> Result<()> {
        self.visit(source, name, &mut Vec::new())?;
        self.files.sort_by(|a, b| a.1.cmp(&b.1));
        self.files.dedup_by(|a, b| a.1 == b.1);
        Ok(())
    }

    fn visit(&mut self, source: &Path, name: &Path, ancestors: &mut Vec<PathBuf>) -> Result<()> {
        let unusable = |error: io::Error| Error::Input(format!("cannot ship {}: {error}", source.display()));
        if self.files.len() + self.folders.len() == MOST_ENTRIES {
            return Err(unusable(io::Error::other(format!("at most {MOST_ENTRIES} files can be shipped"))));
        }
        if !source.metadata().map_err(unusable)?.is_dir() {
            self.files.push((source.to_owned(), name.to_owned()));
            return Ok(());
        }
        let real = source.canonicalize().map_err(unusable)?;
        if ancestors.contains(&real) {
            return Err(unusable(io::Error::other("it is a link to a folder that holds it")));
        }
        self.folders.push(name.to_owned());
        ancestors.push(real);
        for entry in fs::read_dir(source).map_err(unusable)? {
            let entry = entry.map_err(unusable)?;
            // Sockets, pipes and links to nothing, such as an editor's locks, hold no data.
            if entry.path().is_file() || entry.path().is_dir() {
                self.visit(&entry.path(), &name.join(entry.file_name()), ancestors)?;
            }
        }
        ancestors.pop();
        Ok(())
    }
}

/// `path` without its `.`s, if it is relative and has no `..`. It is empty for the working directory itself.
pub(crate) fn below_working_dir(path: &Path) -> Option<PathBuf> {
    let parts = path.components().filter(|part| *part != Component::CurDir);
    parts.map(|part| matches!(part, Component::Normal(_)).then_some(part)).collect()
}
