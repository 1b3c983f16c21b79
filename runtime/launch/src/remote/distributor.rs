//! Shipping each file into each site once.
//!
//! The first node of a site to lack a file gets it from the launcher, while the others wait; they then copy
//! it from that node. One that cannot, behind a firewall say, gets it from the launcher after all.

use std::collections::HashMap;
use std::ops::RangeInclusive;
use std::sync::{Arc, PoisonError};

use tokio::sync::{Mutex, OwnedMutexGuard};

use super::{Connection, StagedFile};
use crate::Result;
use crate::files::CacheKey;
use crate::protocol::{Answer, Request, Source, Staged};

/// Files up to this size go to each node from the launcher. Passing one on would take round trips, which cost more.
const SMALL_FILE: u64 = 16 << 10;

/// So many are sent before their answers are read. Even as refusals, those fit in a pipe.
const SMALL_FILES_AT_ONCE: usize = 64;

/// Where a site's nodes can copy a file from. It is locked while the first of them receives it.
type SiteSource = Arc<Mutex<Option<Source>>>;

pub(super) struct Distributor {
    ports: Option<RangeInclusive<u16>>,
    site_sources: std::sync::Mutex<HashMap<(usize, CacheKey), SiteSource>>,
}

/// How a node should get a file.
pub(super) enum Transfer {
    /// From another node of its site.
    Copy(Source),
    /// From the launcher; then, if others are waiting, call [`Distributor::share`].
    Upload(Option<OwnedMutexGuard<Option<Source>>>),
}

impl Distributor {
    pub(super) fn new(ports: Option<RangeInclusive<u16>>) -> Self {
        Self { ports, site_sources: std::sync::Mutex::default() }
    }

    /// Waits while another node of the same site is receiving the file from the launcher.
    pub(super) async fn choose_transfer(&self, connection: &Connection, key: &CacheKey) -> Transfer {
        let Some(site) = connection.shared_site else {
            return Transfer::Upload(None);
        };
        let site_source = {
            let mut site_sources = self.site_sources.lock().unwrap_or_else(PoisonError::into_inner);
            Arc::clone(site_sources.entry((site, key.clone())).or_default())
        };
        let site_source = site_source.lock_owned().await;
        site_source.clone().map_or(Transfer::Upload(Some(site_source)), Transfer::Copy)
    }

    /// After an upload, lets the waiting nodes copy from this one.
    pub(super) async fn share(
        &self,
        connection: &mut Connection,
        key: &CacheKey,
        transfer: Transfer,
    ) -> Result<()> {
        let request = Request::Share {
            file: key.clone(),
            ports: self.ports.clone(),
            interface: connection.interface.clone(),
        };
        if let Transfer::Upload(Some(mut site_source)) = transfer
            && let Answer::Sharing(mut source) = connection.ask(&request, 0).await?
        {
            if connection.interface.is_none() {
                source.hosts.push(connection.name.clone());
            }
            *site_source = Some(source);
        }
        Ok(())
    }

    pub(super) async fn stage(
        &self,
        connection: &mut Connection,
        staged_files: &[Arc<StagedFile>],
    ) -> Result<Vec<Staged>> {
        let new: Vec<_> =
            staged_files.iter().filter(|file| !connection.staged.contains_key(file.path())).collect();
        let fingerprints = new.iter().map(|file| file.fingerprint.clone()).collect();
        let seen = has(connection, Request::Look(fingerprints), new.len()).await?;
        let (mut unseen, mut keys) = (Vec::new(), Vec::new());
        for (file, seen) in new.into_iter().zip(seen) {
            let staged = if seen {
                Staged::InPlace(file.path().into())
            } else {
                Staged::Cached(file.key().await?.clone())
            };
            if let Staged::Cached(key) = &staged {
                keys.push(key.clone());
                unseen.push(file);
            }
            connection.staged.insert(file.path().to_owned(), staged);
        }
        let cached = has(connection, Request::Check(keys), unseen.len()).await?;
        let lacking = unseen.into_iter().zip(cached).filter(|(_, cached)| !cached).map(|(file, _)| file);
        let (small, large): (Vec<_>, Vec<_>) = lacking.partition(|file| file.size <= SMALL_FILE);
        for batch in small.chunks(SMALL_FILES_AT_ONCE) {
            for file in batch {
                file.upload(connection).await?;
            }
            for _ in batch {
                let answer = connection.answer(SMALL_FILE * batch.len() as u64).await?;
                connection.expect_done(answer)?;
            }
        }
        for file in large {
            self.ship(connection, file).await?;
        }
        Ok(staged_files.iter().map(|file| connection.staged[file.path()].clone()).collect())
    }

    async fn ship(&self, connection: &mut Connection, staged_file: &StagedFile) -> Result<()> {
        let key = staged_file.key().await?;
        let transfer = self.choose_transfer(connection, key).await;
        if let Transfer::Copy(source) = &transfer
            && let Answer::Done =
                connection.ask(&Request::Fetch(key.clone(), source.clone()), key.size).await?
        {
            return Ok(());
        }
        staged_file.upload(connection).await?;
        let answer = connection.answer(key.size).await?;
        connection.expect_done(answer)?;
        self.share(connection, key, transfer).await
    }
}

/// Asks about `count` files, sparing the round trip if there are none.
pub(super) async fn has(connection: &mut Connection, request: Request, count: usize) -> Result<Vec<bool>> {
    if count == 0 {
        return Ok(Vec::new());
    }
    // The node hashes each file that its cache holds.
    let bytes = if let Request::Check(keys) = &request { keys.iter().map(|key| key.size).sum() } else { 0 };
    match connection.ask(&request, bytes).await? {
        Answer::Has(answers) if answers.len() == count => Ok(answers),
        _ => Err(connection.fault("its agent answered out of turn")),
    }
}
