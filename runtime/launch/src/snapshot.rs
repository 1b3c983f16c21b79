//! Copying a job's outputs while it runs.
//!
//! A second job does it, with a rank on each node. That rank copies the outputs into a folder of its own, since a file that
//! is still being written cannot be sent, and they come back as that job's outputs. The first job notices nothing.

use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};
use std::{env, fs, io, process};

use tierlink_topology::Placement;
use walkdir::WalkDir;

use crate::agent::patterns;
use crate::{Error, Job, NodeFolder, Program, Result};

const WORD: &str = "--copy-outputs";
const COPIES: &str = "copies";

impl Job {
    /// While this job runs, copies what its [outputs](Self::outputs) match so far to `into/NODE/`. The folders are those of
    /// its [`Opened`](crate::Event::Opened) events.
    ///
    /// # Errors
    /// If a node cannot be reached, or a file cannot be copied.
    pub fn copy_outputs(&self, folders: &[NodeFolder], into: &Path) -> Result<()> {
        let topology = self.placement.topology();
        let nodes: Vec<usize> =
            folders.iter().filter_map(|folder| topology.node_named(&folder.node)).collect();
        if nodes.is_empty() {
            return Ok(());
        }
        let placement =
            Placement::new(topology.clone(), nodes).map_err(|error| Error::Input(error.to_string()))?;
        let mut copying = Job::new(placement, Program::new("tierlink"));
        for (rank, folder) in folders.iter().enumerate() {
            let program = Program::new("tierlink")
                .args([WORD])
                .args([folder.path.join("work")])
                .args(self.output_patterns());
            copying = copying.program_for(|chosen| chosen == rank, program);
        }
        let mut settings = self.settings.clone();
        (settings.trace_dir, settings.bind_to_cores) = (None, false);
        let outcome = copying
            .settings(settings)
            .login(self.login.clone())
            .outputs([COPIES], into.join(COPIES))
            .run()?;
        let moved = match outcome.message() {
            Some(message) => Err(io::Error::other(message)),
            None => folders.iter().try_for_each(|NodeFolder { node, .. }| {
                fs::rename(into.join(COPIES).join(node).join(COPIES), into.join(node))
            }),
        };
        moved.and_then(|()| fs::remove_dir_all(into.join(COPIES))).map_err(Error::system("copy the outputs"))
    }
}

/// Does a rank's part and exits, if `word` asks for that.
pub(crate) fn run_if_asked(word: &OsStr) {
    let arguments: Vec<OsString> = env::args_os().skip(2).collect();
    let (true, [root, patterns @ ..]) = (word == WORD, &arguments[..]) else { return };
    let copied = fs::create_dir(COPIES)
        .and_then(|()| patterns.iter().try_for_each(|pattern| copy(root.as_ref(), pattern.as_ref())));
    process::exit(
        copied.map_err(|error| eprintln!("error: cannot copy the outputs: {error}")).is_err().into(),
    );
}

/// Links are left out, and so is what the running job removes meanwhile.
fn copy(root: &Path, pattern: &Path) -> io::Result<()> {
    let copy_file = |path: PathBuf| {
        let copy = Path::new(COPIES).join(path.strip_prefix(root).unwrap_or(&path));
        copy.parent().map_or(Ok(()), fs::create_dir_all).and_then(|()| fs::copy(&path, copy)).map(drop)
    };
    for entry in patterns::find(root, pattern)?
        .into_iter()
        .flat_map(|name| WalkDir::new(root.join(name)).follow_root_links(false))
    {
        let file = entry.map(|entry| entry.file_type().is_file().then(|| entry.into_path()));
        match file.map_err(io::Error::from).and_then(|file| file.map_or(Ok(()), copy_file)) {
            Err(error) if error.kind() != io::ErrorKind::NotFound => return Err(error),
            _ => {}
        }
    }
    Ok(())
}
