//! A local file that nodes need.

use std::fs::File;
use std::io;
use std::os::unix::fs::{FileExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use sha2::{Digest, Sha256};
use tokio::sync::OnceCell;

use super::Connection;
use super::agent_image::{AgentImage, Needs};
use crate::compression::{Compressor, PIECE, Piece};
use crate::files::{CacheKey, Fingerprint};
use crate::protocol::{CHUNK, Request};
use crate::{Error, Result};

pub(crate) struct StagedFile {
    pub(crate) fingerprint: Fingerprint,
    pub(crate) size: u64,
    pub(crate) executable: bool,
    /// Worked out only when some node turns out not to see the file.
    key: OnceCell<CacheKey>,
    agent_image: OnceCell<AgentImage>,
}

impl StagedFile {
    pub(super) fn open(path: &Path, what: &str) -> Result<Self> {
        let unusable = |error| Error::Input(format!("cannot use the {what} {}: {error}", path.display()));
        let absolute = std::path::absolute(path).map_err(unusable)?;
        let file = absolute.metadata().map_err(unusable)?;
        if !file.is_file() {
            return Err(unusable(io::Error::other("it is not a regular file")));
        }
        Ok(Self {
            fingerprint: Fingerprint::new(&absolute, &file),
            size: file.len(),
            executable: file.permissions().mode() & 0o111 != 0,
            key: OnceCell::new(),
            agent_image: OnceCell::new(),
        })
    }

    pub(crate) fn path(&self) -> &Path {
        Path::new(&self.fingerprint.path)
    }

    pub(super) async fn key(&self) -> Result<&CacheKey> {
        let (path, size) = (PathBuf::from(self.path()), self.size);
        let hash = move || {
            let mut hash = Sha256::new();
            io::copy(&mut io::BufReader::with_capacity(CHUNK, File::open(&path)?), &mut hash)?;
            Ok(CacheKey::new(&hash.finalize(), &path, size))
        };
        let key = self.key.get_or_try_init(async || tokio::task::spawn_blocking(hash).await?).await;
        key.map_err(|error| self.unreadable(&error))
    }

    /// What to send if this file is the agent. One job gives the same `needs` every time.
    pub(super) async fn as_agent(&self, needs: Needs) -> Result<&AgentImage> {
        self.agent_image.get_or_try_init(|| AgentImage::read(self, needs)).await
    }

    /// Has an agent store the file. Its answer is left to be read.
    pub(super) async fn upload(&self, connection: &mut Connection) -> Result<()> {
        connection.send(&Request::Store(self.key().await?.clone())).await?;
        let file = Arc::new(File::open(self.path()).map_err(|error| self.unreadable(&error))?);
        let mut compressor = Compressor::new(self.size, connection.is_slow);
        for start in (0..self.size).step_by(PIECE) {
            let (file, mut plain) =
                (Arc::clone(&file), vec![0; (self.size - start).min(PIECE as u64) as usize]);
            let pack = move || {
                file.read_exact_at(&mut plain, start)?;
                Ok((compressor.pack(plain)?, compressor))
            };
            let packed = tokio::task::spawn_blocking(pack).await.map_err(io::Error::from).flatten();
            let piece;
            (piece, compressor) = packed.map_err(|error| self.unreadable(&error))?;
            connection.send(&piece).await?;
        }
        connection.send(&Piece::End).await
    }

    pub(super) fn unreadable(&self, error: &io::Error) -> Error {
        Error::Input(format!("cannot read {}: {error}", self.path().display()))
    }
}
