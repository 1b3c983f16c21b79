//! Getting an agent running on each node, and the job's files to it.

mod advice;
mod agent_image;
mod bootstrap;
mod connection;
mod distributor;
mod logins;
mod prompt;
mod shell_key;
mod staged_file;

use std::collections::HashMap;
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use tierlink_control::{Encrypt, Settings};
use tierlink_topology::Topology;

pub(crate) use self::agent_image::Needs;
use self::bootstrap::Privacy;
pub(crate) use self::connection::Connection;
use self::distributor::Distributor;
use self::logins::Logins;
pub(crate) use self::logins::ReattachError;
pub(crate) use self::staged_file::StagedFile;
use crate::login::Route;
use crate::os::Role;
use crate::protocol::{AGENT_WORD, Request, Staged};
use crate::shipping::libraries::Library;
use crate::{Login, Result};

/// A login gets at least this long, however short the job's failure timeout is.
const LEAST_SILENCE_LIMIT: Duration = Duration::from_secs(10);

/// From this bandwidth on, in bytes per second, thorough compression takes longer than the bytes that it saves.
const FAST_UPLINK: f64 = 1e9 / 8.0;

/// Logs in to a topology's nodes, starts their agents, and stages files on them.
pub(crate) struct Connector {
    topology: Topology,
    login: Login,
    emulate: bool,
    needs: Needs,
    encrypt: Encrypt,
    interface: Option<String>,
    silence_limit: Duration,
    distributor: Distributor,
    staged_files: Mutex<HashMap<PathBuf, Arc<StagedFile>>>,
    logins: Logins,
}

impl Connector {
    pub(crate) fn new(topology: Topology, login: Login, settings: &Settings) -> Self {
        Self {
            topology,
            login,
            emulate: settings.emulate,
            needs: Needs { command: true, mpi: false },
            interface: settings.interface.clone(),
            silence_limit: settings.failure_timeout.max(LEAST_SILENCE_LIMIT),
            encrypt: settings.encrypt,
            distributor: Distributor::new(settings.port_range.clone()),
            staged_files: Mutex::default(),
            logins: Logins::default(),
        }
    }

    /// The default is the command without its MPI library.
    pub(crate) fn with_needs(self, needs: Needs) -> Self {
        Self { needs, ..self }
    }

    pub(crate) fn topology(&self) -> &Topology {
        &self.topology
    }

    pub(crate) fn route(&self, node: usize) -> Route {
        if self.emulate { Route::Local } else { self.login.route(&self.topology, node) }
    }

    /// The one [`StagedFile`] for `path`, so that it is hashed once. `what` names it in an error.
    pub(crate) fn staged_file(&self, path: &Path, what: &str) -> Result<Arc<StagedFile>> {
        let mut staged_files = self.staged_files.lock().unwrap_or_else(PoisonError::into_inner);
        if !staged_files.contains_key(path) {
            staged_files.insert(path.to_owned(), Arc::new(StagedFile::open(path, what)?));
        }
        Ok(Arc::clone(&staged_files[path]))
    }

    /// Starts an agent on the node, shipping it there if need be.
    pub(crate) async fn start_agent(&self, node: usize) -> Result<Connection> {
        let route = self.route(node);
        let own_build = self.topology.access(node).agent.filter(|_| !self.emulate);
        let agent = match &own_build {
            Some(path) => self.staged_file(path, "agent")?,
            None => self.staged_file(&self.login.agent_path()?, "agent")?,
        };
        if route == Route::Local {
            let mut command = Command::new(agent.path());
            command.arg(AGENT_WORD);
            let mut connection = self.open(node, command, Role::Agent, "the agent")?;
            bootstrap::expect_agent(&mut connection).await?;
            return Ok(connection);
        }
        let mut connection = self.log_in(node).await?;
        let is_private = self.login.encrypts(&route);
        let privacy = if is_private {
            Privacy::ByLogin
        } else if self.encrypt <= Encrypt::Wan || agent.path().ends_with("tierlink") {
            Privacy::Preferred
        } else {
            Privacy::Required
        };
        let upload = bootstrap::start_agent(
            &mut connection,
            &agent,
            own_build.is_none(),
            self.needs,
            privacy,
            &self.distributor,
        )
        .await?;
        // Encrypt whatever the job's settings say, since the job's secret follows, and with it anyone could join.
        if !is_private {
            connection = connection.encrypt().await?;
        }
        if let Some(transfer) = upload {
            self.distributor.share(&mut connection, &agent.as_agent(self.needs).await?.key, transfer).await?;
        }
        Ok(connection)
    }

    /// Makes sure that the node has these files, and says where.
    pub(crate) async fn stage(
        &self,
        connection: &mut Connection,
        staged_files: &[Arc<StagedFile>],
    ) -> Result<Vec<Staged>> {
        if self.route(connection.node) == Route::Local {
            return Ok(staged_files
                .iter()
                .map(|staged_file| Staged::InPlace(staged_file.path().into()))
                .collect());
        }
        self.distributor.stage(connection, staged_files).await
    }

    /// Whether `executable`, which it stages, finds each of these libraries on the node.
    pub(crate) async fn finds_libraries(
        &self,
        connection: &mut Connection,
        executable: &Arc<StagedFile>,
        search_path: Option<&OsString>,
        wanted: &[Library],
    ) -> Result<Vec<bool>> {
        let executable = self.stage(connection, std::slice::from_ref(executable)).await?.remove(0);
        let request =
            Request::FindLibraries { executable, search_path: search_path.cloned(), wanted: wanted.to_vec() };
        distributor::has(connection, request, wanted.len()).await
    }

    fn open(&self, node: usize, command: Command, role: Role, label: &str) -> Result<Connection> {
        let connection = Connection::open(&self.topology, node, command, role, label, self.silence_limit)?;
        let interface = self.interface.clone().or(self.topology.access(node).interface);
        let site = self.topology.nodes()[node].site();
        let has_uplink =
            self.topology.sites().len() > 1 || self.topology.stated_uplink(site).bandwidth.is_some();
        let is_slow = has_uplink
            && !self.route(node).is_own_srun()
            && self.topology.uplink(site).bandwidth < FAST_UPLINK;
        Ok(Connection { interface, is_slow, ..connection })
    }
}
