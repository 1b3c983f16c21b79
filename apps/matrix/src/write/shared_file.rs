//! A file that all ranks contribute to, and that appears whole or not at all.
//!
//! Only rank 0 writes. NFS clients cache whole pages and keep them coherent only between a close and an open (see
//! nfs(5)), so nodes that wrote neighbouring ranges of one file could overwrite each other's bytes.

use std::io;
use std::path::Path;

use tierlink::Comm;
use tierlink_files::{Draft, DraftOptions, FileSet, SyncedDraft};

use super::compression::{Compression, Encoder};
use crate::{Error, Result, agree};

pub(super) struct SharedFile {
    comm: Comm,
    name: String,
    /// On rank 0. A failure takes its place, and is kept until all can hear of it.
    draft: Option<io::Result<(Draft, Encoder)>>,
}

impl SharedFile {
    /// Only rank 0 is asked for the `options`.
    pub fn create(comm: &Comm, path: &Path, options: impl FnOnce() -> DraftOptions) -> Result<Self> {
        let name = path.display().to_string();
        let create = || -> io::Result<_> {
            let draft = Draft::unnamed(path, options())?;
            let encoder = Encoder::new(draft.file().try_clone()?, Compression::split(path).0)?;
            Ok((draft, encoder))
        };
        let draft = (comm.rank() == 0).then(create).transpose();
        let draft = agree(comm, draft.map_err(|error| Error::io("write", &name, error)))?;
        Ok(Self { comm: comm.duplicate()?, name, draft: draft.map(Ok) })
    }

    /// Appends every rank's `bytes`, in rank order.
    pub fn append(&mut self, bytes: &[u8]) -> Result<()> {
        // This also keeps the other ranks from running ahead of the disk.
        let lens = self.comm.allgather(&[bytes.len() as u64])?;
        if self.comm.rank() == 0 {
            self.append_once(bytes);
            for rank in (1..lens.len()).filter(|&rank| lens[rank] > 0) {
                self.append_once(&self.comm.recv::<u8>(rank, 0)?.0);
            }
        } else if !bytes.is_empty() {
            self.comm.send(0, 0, bytes)?;
        }
        Ok(())
    }

    /// Appends rank 0's `bytes`.
    pub fn append_once(&mut self, bytes: &[u8]) {
        if let Some(Ok((_, encoder))) = &mut self.draft
            && let Err(error) = encoder.write_all(bytes)
        {
            self.draft = Some(Err(error));
        }
    }

    /// Puts the draft in the target's place.
    pub fn commit(self) -> Result<()> {
        let renamed = self.draft.map_or(Ok(()), |draft| finish(draft)?.commit());
        agree(&self.comm, renamed.map_err(|error| Error::unstored(&self.name, &error)))
    }

    /// Puts both drafts in their targets' places, or neither.
    pub fn commit_with(self, other: Self) -> Result<()> {
        let comm = self.comm.clone();
        let commit = || {
            let mut set = FileSet::default();
            for Self { name, draft, .. } in [other, self] {
                if let Some(draft) = draft {
                    set.add(finish(draft).map_err(|error| Error::unstored(name, &error))?);
                }
            }
            set.commit().map_err(|error| Error::unstored(error.path.display(), &error.source))
        };
        agree(&comm, commit())
    }
}

fn finish(draft: io::Result<(Draft, Encoder)>) -> io::Result<SyncedDraft> {
    let (draft, encoder) = draft?;
    encoder.finish()?;
    draft.sync()
}
