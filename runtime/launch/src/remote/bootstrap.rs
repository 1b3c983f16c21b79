//! Turning a node's shell into an agent, with nothing installed there but the usual tools.
//!
//! Commands go to the shell's standard input, so they need no quoting for the user's login shell and show
//! in no process list. A shell reads ahead, so each is one `{ }` group that ends in a marked line, and
//! nothing more is sent until that line has come.

use std::env;
use std::time::Duration;

use super::agent_image::{Format, Needs};
use super::distributor::{Distributor, Transfer};
use super::shell_key::{KeyExchange, ShellKey};
use super::{Connection, StagedFile};
use crate::encryption::file::SHELL_DECRYPT;
use crate::files::{CacheKey, Fingerprint, quote};
use crate::protocol::{self, AGENT_WORD, ATTACHED, BRIDGE_WORD, MARK, Reattachment, Source};
use crate::{Error, Result};

/// Sets `$cache` where the user has not, and then also `$spare`, for a cache that is full or mounted noexec. A folder in
/// /tmp must be ours, or its owner could plant an agent.
const FIND_CACHE: &str = r#"
spare=
to_spare() { [ -n "$spare" ] && [ ! -L "$spare" ] && [ -O "$spare" ] && cache=$spare; }
if [ -z "$cache" ]; then
  cache=${XDG_CACHE_HOME:-${HOME:-}/.cache}/tierlink spare=${TMPDIR:-/tmp}/tierlink-cache-$(id -u)
  [ -w "${HOME:-}" ] || { mkdir -m 700 "$spare" 2>/dev/null; to_spare; }
fi"#;

/// Waits until the shell is there.
pub(super) async fn greet(connection: &mut Connection, silence_limit: Duration) -> Result<()> {
    let cache = quote(&env::var("TIERLINK_CACHE").unwrap_or_default());
    let script = format!(
        r#"say() {{ printf '\n{MARK}%s\n' "$*"; }}
        start() {{ exec "$1" {AGENT_WORD} "$cache"; }}
        cache={cache} {FIND_CACHE}
        say hello"#
    );
    run(connection, &script, silence_limit).await.map(drop)
}

pub(crate) async fn count_cores(connection: &mut Connection) -> Result<Option<usize>> {
    let script = r#"say "$(OMP_NUM_THREADS= nproc || getconf _NPROCESSORS_ONLN)""#;
    Ok(run(connection, script, connection.silence_limit).await?.parse().ok())
}

/// How the agent's file is hidden on its way to the shell.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Privacy {
    /// The login encrypts it.
    ByLogin,
    /// We encrypt it if the node can decrypt it. It is tierlink's own command, or the user trusts the network.
    Preferred,
    /// We encrypt it or fail, since it is the user's program.
    Required,
}

/// Runs the agent from where it is, or from the cache, or from a neighbour's cache, or uploads it.
/// If it is `native` to this machine, the node must be of the same kind.
///
/// After an upload, it returns the [`Transfer`] that other nodes of the site may be waiting for.
pub(super) async fn start_agent(
    connection: &mut Connection,
    agent: &StagedFile,
    native: bool,
    needs: Needs,
    privacy: Privacy,
    distributor: &Distributor,
) -> Result<Option<Transfer>> {
    let reply = run(connection, &start_in_place(&agent.fingerprint), connection.silence_limit).await?;
    if is_agent(connection, &reply)? {
        return Ok(None);
    }
    let here = rustix::system::uname();
    let here = format!("{} {}", here.sysname().to_string_lossy(), here.machine().to_string_lossy());
    if native && reply != here {
        return Err(connection.fault(format!(
            "it runs {reply}, but this tierlink is built for {here}; \
             give its cluster a build of its own with the topology's `agent` key"
        )));
    }

    let image = agent.as_agent(needs).await?;
    connection.has_small_agent = image.is_small;
    let key = &image.key;
    let reply = run(connection, &start_from_cache(key)?, connection.silence_limit).await?;
    if is_agent(connection, &reply)? {
        return Ok(None);
    }
    // On the small agent, xz would spend a second to save some hundred kB.
    let format = match (reply.contains("xz"), reply.contains("gzip")) {
        (true, has_gzip) if connection.is_slow && !(image.is_small && has_gzip) => Format::Xz,
        (_, true) => Format::Gzip,
        _ => Format::Plain,
    };
    let shell_key = agree_on_key(connection, privacy).await?;
    let silence_limit = connection.patience_for(key.size);
    let transfer = distributor.choose_transfer(connection, key).await;
    if let Transfer::Copy(source) = &transfer {
        let script = match (&shell_key, privacy) {
            (Some(shell_key), _) => {
                copy_and_start(key, source, &shell_key.conceal(&source.passphrase), silence_limit)
            }
            (None, Privacy::ByLogin) => {
                copy_and_start(key, source, &quote(&source.passphrase.0), silence_limit)
            }
            // The two nodes may still share their home folder.
            (None, _) => "cached; say missing".to_owned(),
        };
        let reply = run(connection, &script, silence_limit.saturating_mul(2)).await?;
        if is_agent(connection, &reply)? {
            return Ok(None);
        }
    }
    let (mut packed, mut filter) = (image.packed(format).await?.to_vec(), format.unpack().to_owned());
    if let Some((passphrase, word)) = shell_key.map(|shell_key| shell_key.passphrase("agent")) {
        passphrase.cipher().apply(&mut packed);
        filter = format!("decrypt {word} | {filter}");
    }
    run(connection, &receive_and_start(packed.len(), &filter), connection.silence_limit).await?;
    connection.write(&packed).await?;
    connection.marked_line(silence_limit).await.and_then(|reply| confirm_agent(connection, &reply))?;
    Ok(Some(transfer))
}

async fn agree_on_key(connection: &mut Connection, privacy: Privacy) -> Result<Option<ShellKey>> {
    if privacy == Privacy::ByLogin {
        return Ok(None);
    }
    let exchange = KeyExchange::new().map_err(Error::system("draw a key"))?;
    let reply = run(connection, &exchange.script(), connection.silence_limit).await?;
    match exchange.finish(&reply) {
        None if privacy == Privacy::Required => Err(connection.fault(
            "this program must be sent to it, but its login is not ssh and it has no `openssl` 1.1.1 or later to \
             decrypt with; install that, or put the program in a folder that both see",
        )),
        shell_key => Ok(shell_key),
    }
}

/// Turns the shell into a bridge to an agent that runs already.
pub(super) async fn start_bridge(
    connection: &mut Connection,
    Reattachment { agent, socket, .. }: &Reattachment,
) -> Result<()> {
    let script =
        format!("exec {} {AGENT_WORD} {BRIDGE_WORD} {}", quote(&agent.to_string_lossy()), quote(socket));
    let reply = run(connection, &script, connection.silence_limit).await?;
    (reply == ATTACHED).then_some(()).ok_or_else(|| connection.fault("its agent answered out of turn"))
}

pub(super) async fn expect_agent(connection: &mut Connection) -> Result<()> {
    connection.marked_line(connection.silence_limit).await.and_then(|reply| confirm_agent(connection, &reply))
}

async fn run(connection: &mut Connection, script: &str, silence_limit: Duration) -> Result<String> {
    connection.write(format!("{{ {script}\n}}\n").as_bytes()).await?;
    connection.marked_line(silence_limit).await
}

fn is_agent(connection: &Connection, reply: &str) -> Result<bool> {
    let ours = protocol::version();
    match reply.strip_prefix("agent ") {
        Some(theirs) if theirs != ours => {
            Err(connection.fault(format!("its agent is version {theirs}, but the launcher is {ours}")))
        }
        version => Ok(version.is_some()),
    }
}

fn confirm_agent(connection: &Connection, reply: &str) -> Result<()> {
    is_agent(connection, reply)?.then_some(()).ok_or_else(|| connection.fault("its agent did not start"))
}

/// Otherwise says what system the node runs.
fn start_in_place(agent: &Fingerprint) -> String {
    let (path, stat, format) = (quote(&agent.path.to_string_lossy()), &agent.stat, Fingerprint::STAT_FORMAT);
    format!(
        r#"[ -x {path} ] && [ "$(stat -Lc '{format}' {path} 2>/dev/null)" = '{stat}' ] && start {path}
        say "$(uname -sm)""#
    )
}

/// Otherwise picks a cache that has room for the agent and lets it run, and says which decompressors the node has.
/// Also defines what the later scripts use.
///
/// `keep` links and does not rename: on NFS another node may be running the file already, unseen by this one.
fn start_from_cache(CacheKey { hash, name, size }: &CacheKey) -> Result<String> {
    let unique = crate::os::random_token().map_err(Error::system("draw random bytes"))?;
    Ok(format!(
        r#"locate() {{ entry=$cache/{hash}; agent=$entry/{name}; partial=$entry/.partial-{unique}; }}
        whole() {{ [ -f "$1" ] && [ "$(sha256sum <"$1")" = '{hash}  -' ]; }}
        cached() {{ locate; [ -x "$agent" ] && whole "$agent" && {{ touch -c "$entry"; start "$agent"; }}; }}
        keep() {{
          whole "$partial" && chmod 500 "$partial" &&
            {{ ln "$partial" "$agent" 2>/dev/null || whole "$agent" || mv -f "$partial" "$agent"; }} &&
            rm -f "$partial" && start "$agent"
        }}
        usable() {{
          locate
          (umask 077; mkdir -p "$entry" && head -c {size} /dev/zero >"$partial" && chmod 700 "$partial" &&
            {{ [ -x "$partial" ] || {{ echo "$cache is mounted noexec" >&2; false; }}; }})
          set -- $?; rm -f "$partial"; return $1
        }}
        {SHELL_DECRYPT}
        first=$cache; cached; to_spare && cached; cache=$first
        usable || {{ [ -n "$spare" ] && mkdir -m 700 "$spare" 2>/dev/null; to_spare && usable; }} ||
          {{ echo "cannot write to the cache $first; TIERLINK_CACHE names another folder" >&2; exit 1; }}
        say missing "$(command -v xz >/dev/null && echo xz)" "$(command -v gzip >/dev/null && echo gzip)""#
    ))
}

/// bash can open a socket by itself. The first connection only finds an address that answers in time.
fn copy_and_start(key: &CacheKey, source: &Source, passphrase: &str, silence_limit: Duration) -> String {
    let hosts = source.hosts.iter().map(|host| quote(host)).collect::<Vec<_>>().join(" ");
    let (port, ticket, seconds, size) =
        (source.port, quote(&source.ticket), silence_limit.as_secs(), key.size);
    format!(
        r#"cached
        for host in {hosts}; do
          timeout 3 bash --norc -c ': <>"/dev/tcp/$0/{port}"' "$host" </dev/null || continue
          echo {ticket} |
            timeout {seconds} bash --norc -c 'exec 3<>"/dev/tcp/$0/{port}"; cat >&3; head -c {size} <&3' "$host" |
            decrypt {passphrase} >"$partial"
          break
        done 2>/dev/null
        keep
        rm -f "$partial"
        say missing"#
    )
}

/// What a failing `filter` leaves unread is dropped, or the shell would run it as commands.
fn receive_and_start(bytes: usize, filter: &str) -> String {
    format!(
        r#"say ready; head -c {bytes} | {{ {filter} >"$partial"; cat >/dev/null; }}; keep; rm -f "$partial"
        echo "the agent that arrived does not have its SHA-256, or cannot be kept" >&2; exit 1"#
    )
}
