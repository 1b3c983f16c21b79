//! Tracks the job's folder on each node, so that the user can be told of files that have not come back.

use std::collections::{BTreeMap, BTreeSet};
use std::io::Write;
use std::path::{Path, PathBuf};

use tierlink_files::{Draft, DraftOptions};
use tierlink_topology::text::{counted, printable};
use tokio::task::{JoinHandle, spawn_blocking};

use crate::protocol::Remainder;
use crate::{Job, KeptFolder, Outcome, os};

pub(super) struct RemoteFolders<'a> {
    job: &'a Job,
    /// The nodes that have ranks.
    nodes: BTreeMap<usize, FolderState>,
    unheard: usize,
    /// The outputs that no node has had yet, by index.
    unmatched: BTreeSet<usize>,
    /// Writes a list of the nodes' folders, which is all that tells where they are if the launcher is killed.
    list: Option<JoinHandle<Option<PathBuf>>>,
}

enum FolderState {
    /// The node has not yet said whether the job has a folder there.
    Unknown,
    /// Nothing in the folder is known to have come back.
    Everything(PathBuf),
    /// What should come back has, but the ranks wrote more.
    Unnamed(PathBuf, Remainder),
    Nothing,
}

impl<'a> RemoteFolders<'a> {
    pub(super) fn new(job: &'a Job) -> Self {
        let nodes: BTreeMap<_, _> =
            job.placement.nodes().iter().map(|&node| (node, FolderState::Unknown)).collect();
        Self {
            job,
            unheard: nodes.len(),
            nodes,
            unmatched: (0..job.output_patterns().len()).collect(),
            list: None,
        }
    }

    pub(super) fn opened(&mut self, node: usize, folder: Option<PathBuf>) {
        self.nodes.insert(node, folder.map_or(FolderState::Nothing, FolderState::Everything));
        self.unheard = self.unheard.saturating_sub(1);
        if self.unheard == 0
            && let (Some(dir), Some(text)) = (self.list_dir().map(Path::to_owned), self.list_text())
        {
            self.list = Some(spawn_blocking(move || write_list(&dir, &text)));
        }
    }

    pub(super) fn matched(&mut self, outputs: &[usize]) {
        self.unmatched.retain(|index| !outputs.contains(index));
    }

    /// The node has cleared its folder. `has_returned` says whether all that should come back has.
    pub(super) fn cleared(&mut self, node: usize, remainder: Option<Remainder>, has_returned: bool) {
        let Some(holding) = self.nodes.get_mut(&node) else { return };
        match (&*holding, remainder) {
            (_, None) => *holding = FolderState::Nothing,
            (FolderState::Everything(folder), Some(remainder)) if has_returned => {
                *holding = FolderState::Unnamed(folder.clone(), remainder);
            }
            _ => {}
        }
    }

    /// Whether the node may have traces or outputs that have not come back.
    pub(super) fn owes_files(&self, node: usize) -> bool {
        self.list_dir().is_some()
            && matches!(self.nodes.get(&node), Some(FolderState::Unknown | FolderState::Everything(_)))
    }

    pub(super) fn is_anything_owed(&self) -> bool {
        self.nodes.keys().any(|&node| self.owes_files(node))
    }

    /// Fails the job if something has not come back, and returns what the user should be told.
    pub(super) async fn close(mut self, outcome: &mut Outcome) -> Vec<String> {
        if let Some(&node) = self.nodes.keys().find(|&&node| self.owes_files(node)) {
            outcome.fail(1, format!("the files of node {} have not come back", self.name_of(node)));
        }
        if !self.unmatched.is_empty() {
            let names = self
                .unmatched
                .iter()
                .map(|&index| format!("`{}`", self.job.output_patterns()[index].display()));
            outcome.fail(1, format!("no node wrote the output {}", names.collect::<Vec<_>>().join(" or ")));
        }
        if let Some(writing) = self.list.take()
            && let Ok(Some(list)) = writing.await
        {
            // If this fails, the list only names more folders than are left.
            let _ = match self.list_text() {
                Some(text) => tierlink_files::replace(&list, |out| out.write_all(text.as_bytes())),
                None => std::fs::remove_file(list),
            };
        }
        for (&node, holding) in &self.nodes {
            if let FolderState::Everything(path) | FolderState::Unnamed(path, _) = holding {
                outcome.kept.push(KeptFolder { node: self.name_of(node).to_owned(), path: path.clone() });
            }
        }
        self.nodes.keys().filter_map(|&node| self.describe(node)).collect()
    }

    fn describe(&self, node: usize) -> Option<String> {
        let holds = match &self.nodes[&node] {
            FolderState::Unknown if self.owes_files(node) => {
                "whatever its ranks wrote, in a folder tierlink-job-* of its $TMPDIR or /tmp".to_owned()
            }
            FolderState::Everything(folder) => format!("whatever its ranks wrote, in {}", folder.display()),
            FolderState::Unnamed(folder, Remainder { files, first }) => format!(
                "{} that {}, such as {}, in {}",
                counted(*files, "file"),
                if self.job.folder.is_some() { "no output names" } else { "its ranks wrote" },
                first.display(),
                folder.display()
            ),
            FolderState::Unknown | FolderState::Nothing => return None,
        };
        Some(printable(&format!("node {} keeps {holds}", self.name_of(node))))
    }

    /// `None` if nothing is to come back.
    fn list_dir(&self) -> Option<&Path> {
        self.job.output_dir().or(self.job.settings.trace_dir.as_deref())
    }

    fn list_text(&self) -> Option<String> {
        let owing = self.nodes.keys().filter(|&&node| self.owes_files(node));
        let text: String = owing.filter_map(|&node| Some(self.describe(node)? + "\n")).collect();
        (!text.is_empty()).then_some(text)
    }

    fn name_of(&self, node: usize) -> &'a str {
        self.job.placement.topology().nodes()[node].name()
    }
}

/// A list that cannot be written is no reason to stop the job: a launcher that lives says the same at the end.
fn write_list(dir: &Path, text: &str) -> Option<PathBuf> {
    let path = dir.join(format!("not-returned-{}.txt", &os::random_token().ok()?[..8]));
    let draft =
        Draft::with_options(&path, DraftOptions { replace: false, ..DraftOptions::default() }).ok()?;
    draft.file().write_all(text.as_bytes()).and_then(|()| draft.commit()).ok()?;
    Some(path)
}
