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
mod reattach;
mod returns;
mod setup;
mod share;
mod stdin;
mod streams;
mod supervisor;
mod terminal;

use std::io::{self, Write};

use tierlink_control::framing;
use tokio::io::AsyncWriteExt;

use self::cache::Cache;
use self::setup::NodeSetup;
use self::share::Server;
use crate::compression::Piece;
use crate::encryption::stream::{self, Reader};
use crate::files::{CacheKey, Fingerprint};
use crate::protocol::{self, Answer, Assignment, BRIDGE_WORD, MARK, Refusal, Request};
use crate::shipping::libraries;
use crate::{binding, os};

/// Serves one job on standard input and output, and returns the exit status. The process's second argument is the cache.
pub(crate) fn main() -> i32 {
    os::raise_open_files();
    let [cache, socket] = [2, 3].map(|index| std::env::args_os().nth(index).unwrap_or_default());
    let work = async {
        if cache == BRIDGE_WORD {
            reattach::bridge(socket).await
        } else {
            serve(Cache::new(cache.into())).await
        }
    };
    match os::block_on(work).map_err(io::Error::other).flatten() {
        Ok(()) => 0,
        Err(error) if matches!(error.kind(), io::ErrorKind::BrokenPipe | io::ErrorKind::UnexpectedEof) => 1,
        Err(error) => {
            // Standard error may have gone with the login.
            let _ = writeln!(io::stderr(), "tierlink's agent on {}: {error}", os::host_name());
            1
        }
    }
}

async fn serve(cache: Cache) -> io::Result<()> {
    let (mut input, mut output) = streams::standard_streams()?;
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
            Request::Count(domain) => Ok(Answer::Counted(binding::count(domain))),
            Request::Prepare(mut assignment) => {
                inherit_variables(&mut assignment);
                NodeSetup::prepare(&assignment, &cache).map(|setup| {
                    let (listener, reattachment) =
                        match assignment.reattach_time.map(reattach::Listener::open) {
                            Some(Ok((listener, reattachment))) => (Some(listener), Some(Ok(reattachment))),
                            Some(Err(error)) => (None, Some(Err(error.to_string()))),
                            None => (None, None),
                        };
                    let elsewhere = setup.elsewhere.clone();
                    prepared = Some((assignment, setup, listener));
                    Answer::Prepared { elsewhere: elsewhere.map(Into::into), reattachment }
                })
            }
            Request::Start => {
                drop(server);
                let (assignment, setup, listener) = prepared.ok_or(io::ErrorKind::InvalidData)?;
                return supervisor::run(*assignment, setup, (input, output), listener).await;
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
