//! Opening shells on many nodes: as many at once as their servers bear, and one at a time where the user must type.
//!
//! ssh is first run with `BatchMode=yes`. A login that needs the user is then repeated with the terminal or
//! `SSH_ASKPASS`, and with no time limit. A `ProxyJump` of the user's ssh config gets none of our options, so
//! it can prompt only if it is named as the site's gateway.

use std::collections::HashMap;
use std::process::Command;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use tierlink_topology::LaunchMethod;
use tokio::sync::{OnceCell, Semaphore};
use tokio::time::sleep;

use super::advice::{is_turned_away_by_load, may_need_a_prompt};
use super::{Connection, Connector, bootstrap, prompt};
use crate::files::quote;
use crate::login::{Prompts, Route};
use crate::os::Role;
use crate::protocol::Reattachment;
use crate::{Result, slurm};

/// Logins under way at once. Through one server, stay below the ten at which sshd starts refusing.
const DIRECT_LOGINS: usize = 128;
const LOGINS_PER_SERVER: usize = 8;

/// ssh and the start of a bridge take about twelve round trips, which this allows to be 300 ms each.
const LOGIN_TIME: Duration = Duration::from_secs(4);

/// The pauses before the attempts that follow when a busy server has turned a login away.
const RETRY_PAUSES: [Duration; 5] = {
    let ms = Duration::from_millis;
    [ms(100), ms(500), ms(1000), ms(2000), ms(4000)]
};

/// A step that Slurm can start at once takes well under this.
const BEFORE_WAITING_NOTE: Duration = Duration::from_secs(5);

/// Why a new login has not reached a running agent.
pub(crate) enum ReattachError {
    /// Another attempt may succeed.
    Unreachable,
    /// The login needs the user, or the agent is gone.
    Refused,
}

#[derive(Default)]
pub(super) struct Logins {
    /// By gateway, and one for the logins through none.
    queues: Mutex<HashMap<Option<String>, Arc<Queue>>>,
    /// Held by the login that may use the terminal.
    terminal: tokio::sync::Mutex<()>,
    has_noted_waiting: AtomicBool,
}

struct Queue {
    wide: Semaphore,
    narrow: Semaphore,
    /// The logins pass one server: a gateway, or as a refusal has shown, a bastion of the user's ssh config.
    is_narrow: AtomicBool,
    /// Whether the first login through the gateway needed the user.
    needs_prompts: OnceCell<bool>,
}

/// A way to a shell.
struct Way {
    node: usize,
    command: String,
    /// The same, where ssh may ask the user.
    prompting_command: String,
    gateway: Option<String>,
    kind: Kind,
}

#[derive(Clone, Copy, PartialEq)]
enum Kind {
    Login,
    OwnSrun,
    SrunOnGateway,
}

impl Connector {
    /// Opens a shell on the node.
    pub(super) async fn log_in(&self, node: usize) -> Result<Connection> {
        let Route::Remote { command, method, gateway } = self.route(node) else {
            return self.open_shell(self.way_beside_srun(node, None)).await;
        };
        let prompting_command = match self.login.route_with(&self.topology, node, Prompts::Allowed) {
            Route::Remote { command, .. } => command,
            Route::Local => command.clone(),
        };
        let kind = match (method, &gateway) {
            (LaunchMethod::Slurm, None) => Kind::OwnSrun,
            (LaunchMethod::Slurm, Some(_)) => Kind::SrunOnGateway,
            _ => Kind::Login,
        };
        self.open_shell(Way { node, command, prompting_command, gateway, kind }).await
    }

    /// The cores of a remote node. Slurm is asked about one that we hold no allocation on, since a job of our own
    /// there would wait in the queue, and would see only the core that it was given.
    pub(crate) async fn count_cores(&self, node: usize) -> Result<Option<usize>> {
        let name = self.topology.nodes()[node].name();
        let (shell, cores) = match self.route(node) {
            Route::Remote { method: LaunchMethod::Slurm, gateway, .. } if !slurm::has_allocated(name) => {
                let mut shell = self.open_shell(self.way_beside_srun(node, gateway)).await?;
                let ask = format!("sinfo --all --noheader --Node --format=%c --nodes={} 2>&1", quote(name));
                shell.write(format!("say \"$({ask} | head -n 1)\"\n").as_bytes()).await?;
                let answer = shell.marked_line(self.silence_limit).await?;
                let unknown =
                    |_| shell.fault(format!("`sinfo` does not give its CPUs; state its `slots`\n  {answer}"));
                let cores = answer.parse().map(Some).map_err(unknown);
                (shell, cores)
            }
            _ => {
                let mut shell = self.log_in(node).await?;
                let cores = bootstrap::count_cores(&mut shell).await;
                (shell, cores)
            }
        };
        shell.close().await;
        cores
    }

    /// How long it may take to log in to the node again, when the logins to all its site's nodes break together.
    ///
    /// `None` on this machine, and under Slurm, where a step ends with its `srun`.
    pub(crate) fn reattach_time(&self, node: usize) -> Option<Duration> {
        let Route::Remote { method: LaunchMethod::Ssh, gateway, .. } = self.route(node) else { return None };
        let is_narrow = self.logins.queue(gateway.as_ref()).is_narrow.load(Ordering::Relaxed);
        let site = &self.topology.sites()[self.topology.cluster_of(node).site()];
        let turns = site.nodes().len().div_ceil(if is_narrow { LOGINS_PER_SERVER } else { DIRECT_LOGINS });
        Some(LOGIN_TIME * turns as u32)
    }

    /// Logs in again, without asking the user anything, and joins the node's running agent.
    pub(crate) async fn reattach(
        &self,
        node: usize,
        agent: &Reattachment,
    ) -> Result<Connection, ReattachError> {
        let Route::Remote { command, gateway, .. } = self.route(node) else {
            return Err(ReattachError::Refused);
        };
        let queue = self.logins.queue(gateway.as_ref());
        let way = Way { node, prompting_command: command.clone(), command, gateway, kind: Kind::Login };
        let mut connection = self.open_unattended(&way, &queue).await.map_err(|error| {
            tracing::info!(%error, "cannot log in again");
            // sshd penalises logins that fail to authenticate.
            if may_need_a_prompt(&error.to_string()) {
                ReattachError::Refused
            } else {
                ReattachError::Unreachable
            }
        })?;
        match bootstrap::start_bridge(&mut connection, agent).await {
            Ok(()) => {
                tracing::info!(node = connection.name, "logged in again");
                connection.encrypt().await.map_err(|error| {
                    tracing::info!(%error, "the new login has broken too");
                    ReattachError::Unreachable
                })
            }
            Err(_) if connection.process.has_lost_connection() => Err(ReattachError::Unreachable),
            Err(error) => {
                tracing::info!(%error, "the agent does not answer a new login");
                Err(ReattachError::Refused)
            }
        }
    }

    fn way_beside_srun(&self, node: usize, gateway: Option<String>) -> Way {
        let command = |prompts| self.login.shell_beside_srun(gateway.as_deref(), prompts);
        let (command, prompting_command) = (command(Prompts::Forbidden), command(Prompts::Allowed));
        Way { node, command, prompting_command, gateway, kind: Kind::Login }
    }

    async fn open_shell(&self, way: Way) -> Result<Connection> {
        let queue = self.logins.queue(way.gateway.as_ref());
        if way.prompting_command == way.command || !prompt::is_possible() {
            return self.open_unattended(&way, &queue).await;
        }
        // A gateway that wants a password is tried only once without, since sshd penalises failed logins.
        if way.gateway.is_some() {
            let mut first = None;
            let try_first = async || {
                let (connection, has_prompted) = self.open_either_way(&way, &queue).await?;
                first = Some(connection);
                Ok::<_, crate::Error>(has_prompted)
            };
            let needs_prompts = *queue.needs_prompts.get_or_try_init(try_first).await?;
            if let Some(connection) = first {
                return Ok(connection);
            } else if needs_prompts {
                return self.open_with_prompts(&way).await;
            }
        }
        Ok(self.open_either_way(&way, &queue).await?.0)
    }

    /// Also returns whether the user was needed.
    async fn open_either_way(&self, way: &Way, queue: &Queue) -> Result<(Connection, bool)> {
        match self.open_unattended(way, queue).await {
            Err(error) if may_need_a_prompt(&error.to_string()) => {
                Ok((self.open_with_prompts(way).await?, true))
            }
            opened => Ok((opened?, false)),
        }
    }

    async fn open_unattended(&self, way: &Way, queue: &Queue) -> Result<Connection> {
        let mut pauses = RETRY_PAUSES.into_iter();
        loop {
            let wide = queue.wide.acquire().await;
            let narrow = match queue.is_narrow.load(Ordering::Relaxed) {
                true => Some(queue.narrow.acquire().await),
                false => None,
            };
            let mut connection = self.spawn_login(way, &way.command)?;
            let Err(error) = self.greet(way, &mut connection, self.silence_limit).await else {
                return Ok(connection);
            };
            let Some(pause) =
                pauses.next().filter(|_| is_turned_away_by_load(&error.to_string(), self.login.is_ssh()))
            else {
                return Err(error);
            };
            queue.is_narrow.store(true, Ordering::Relaxed);
            drop((wide, narrow));
            sleep(pause).await;
        }
    }

    async fn open_with_prompts(&self, way: &Way) -> Result<Connection> {
        let _turn = self.logins.terminal.lock().await;
        let terminal = prompt::SavedTerminal::save();
        let mut connection = self.spawn_login(way, &way.prompting_command)?;
        let prompting = prompt::Prompting::begin(&connection.process, terminal);
        // The user takes as long as they like.
        let greeted = self.greet(way, &mut connection, Duration::MAX).await;
        prompting.finish();
        greeted.map(|()| connection)
    }

    fn spawn_login(&self, way: &Way, line: &str) -> Result<Connection> {
        let mut command = Command::new("/bin/sh");
        command.args(["-c", &format!("exec {line}")]);
        let role = if way.kind == Kind::OwnSrun {
            slurm::withhold_variables(&mut command);
            Role::Background
        } else {
            Role::Prompter
        };
        self.open(way.node, command, role, &format!("`{line}`"))
    }

    /// Slurm may keep a request in its queue for as long as it likes, so the user is told of the first that waits.
    async fn greet(&self, way: &Way, connection: &mut Connection, silence_limit: Duration) -> Result<()> {
        if way.kind == Kind::Login {
            return bootstrap::greet(connection, silence_limit).await;
        }
        let last_words = connection.process.last_words();
        let mut greeting = std::pin::pin!(bootstrap::greet(connection, Duration::MAX));
        if let Ok(greeted) = tokio::time::timeout(BEFORE_WAITING_NOTE, &mut greeting).await {
            return greeted;
        }
        if !self.logins.has_noted_waiting.swap(true, Ordering::Relaxed) {
            let name = self.topology.nodes()[way.node].name();
            eprintln!(
                "{}",
                last_words.after(format!("note: waiting for Slurm to start the agent on {name}"))
            );
        }
        greeting.await
    }
}

impl Logins {
    fn queue(&self, gateway: Option<&String>) -> Arc<Queue> {
        let new = || Queue {
            wide: Semaphore::new(DIRECT_LOGINS),
            narrow: Semaphore::new(LOGINS_PER_SERVER),
            is_narrow: gateway.is_some().into(),
            needs_prompts: OnceCell::new(),
        };
        let mut queues = self.queues.lock().unwrap_or_else(PoisonError::into_inner);
        Arc::clone(queues.entry(gateway.cloned()).or_insert_with(|| Arc::new(new())))
    }
}
