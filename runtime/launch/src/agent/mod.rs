//! The agent, which the launcher runs on each node: it stages files, starts the ranks, and cleans up after them.

mod cache;
mod cpus;
mod descendants;
mod job_folder;
mod orphans;
pub(crate) mod patterns;
mod pipes;
mod preload;
mod ranks;
mod reaper;
mod returns;
mod setup;
mod share;
mod stdin;
mod supervisor;
mod terminal;

use std::ffi::OsString;
use std::io;
use std::os::fd::{AsFd, OwnedFd};

use tierlink_control::framing;
use tokio::io::{AsyncWriteExt, BufReader};
use tokio::net::unix::pipe;

use self::cache::Cache;
use self::setup::NodeSetup;
use self::share::Server;
use crate::compression::Piece;
use crate::encryption::stream::{self, Reader, Writer};
use crate::files::{CacheKey, Fingerprint};
use crate::os;
use crate::protocol::{self, Answer, Assignment, MARK, Refusal, Request};
use crate::shipping::libraries;

/// Serves one job on standard input and output, and returns the exit status.
pub(crate) fn main(cache: Option<OsString>) -> i32 {
    os::raise_open_files();
    let cache = Cache::new(cache.unwrap_or_default().into());
    match os::block_on(serve(cache)).map_err(io::Error::other).flatten() {
        Ok(()) => 0,
        Err(error) if matches!(error.kind(), io::ErrorKind::BrokenPipe | io::ErrorKind::UnexpectedEof) => 1,
        Err(error) => {
            eprintln!("tierlink's agent on {}: {error}", os::host_name());
            1
        }
    }
}

async fn serve(cache: Cache) -> io::Result<()> {
    // Depending on the login these are pipes, sockets or a terminal, and all can be polled like a pipe.
    let mut input: Reader =
        Box::new(BufReader::new(pipe::Receiver::from_owned_fd_unchecked(non_blocking(io::stdin())?)?));
    let mut output: Writer = Box::new(pipe::Sender::from_owned_fd_unchecked(non_blocking(io::stdout())?)?);
    output.write_all(format!("\n{MARK}agent {}\n", protocol::version()).as_bytes()).await?;

    let mut server = None;
    let mut prepared = None;
    while let Some(request) = framing::read(&mut input).await? {
        let staging_failed = |error: io::Error| Refusal::node(error.to_string());
        let answer = match request {
            Request::Encrypt(offer) => {
                let (keys, answer) = stream::respond(&offer)?;
                framing::write(&mut output, &Answer::Encrypting(answer)).await?;
                (input, output) = keys.encrypt(input, output);
                continue;
            }
            Request::Look(files) => Ok(Answer::Has(files.iter().map(Fingerprint::is_seen_here).collect())),
            Request::Check(keys) => Ok(Answer::Has(keys.iter().map(|key| cache.holds(key)).collect())),
            Request::FindLibraries { executable, search_path, wanted } => Ok(Answer::Has(
                libraries::are_found(&cache.path_of(&executable), search_path.as_deref(), &wanted),
            )),
            Request::Store(key) => store(&cache, &key, &mut input).await?.map_err(staging_failed),
            Request::Share { file, ports, interface } => {
                let started = server.take().map_or_else(|| Server::start(ports, interface.as_deref()), Ok);
                let source = started.and_then(|started| server.insert(started).offer(cache.path(&file)));
                source.map(Answer::Sharing).map_err(staging_failed)
            }
            Request::Fetch(key, source) => {
                share::fetch(&cache, &key, &source).await.map(|()| Answer::Done).map_err(staging_failed)
            }
            Request::Count(domain) => Ok(Answer::Counted(domain.count())),
            Request::Prepare(mut assignment) => {
                inherit_variables(&mut assignment);
                NodeSetup::prepare(&assignment, &cache).map(|setup| {
                    let answer =
                        setup.elsewhere.clone().map_or(Answer::Done, |dir| Answer::Elsewhere(dir.into()));
                    prepared = Some((assignment, setup));
                    answer
                })
            }
            Request::Start => {
                drop(server);
                let (assignment, setup) = prepared.ok_or(io::ErrorKind::InvalidData)?;
                return supervisor::run(*assignment, setup, input, output).await;
            }
        };
        framing::write(&mut output, &answer.unwrap_or_else(Answer::Refused)).await?;
    }
    Ok(())
}

/// Puts the inherited variables before each task's own, so that those win.
fn inherit_variables(assignment: &mut Assignment) {
    let lacking = assignment.inherited.iter().filter(|(name, _)| std::env::var_os(name).is_none());
    for task in &mut assignment.tasks {
        task.variables.splice(0..0, lacking.clone().cloned());
    }
}

/// The outer error is the launcher's pipe; the inner is the cache, after which the chunks are still read.
async fn store(cache: &Cache, key: &CacheKey, input: &mut Reader) -> io::Result<io::Result<Answer>> {
    let mut entry = cache.begin(key);
    loop {
        let piece: Piece = framing::read(input).await?.ok_or(io::ErrorKind::UnexpectedEof)?;
        let Some(chunk) = piece.unpack() else {
            return Ok(entry.and_then(cache::NewEntry::commit).map(|()| Answer::Done));
        };
        entry = entry.and_then(|mut entry| entry.write(&chunk?).map(|()| entry));
    }
}

fn non_blocking(stream: impl AsFd) -> io::Result<OwnedFd> {
    rustix::io::ioctl_fionbio(&stream, true)?;
    stream.as_fd().try_clone_to_owned()
}
