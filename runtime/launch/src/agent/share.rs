//! Passing cached files between the nodes of a site, so that each crosses the wide-area link once.
//!
//! The protocol is one line and then raw bytes, because a node that has no agent yet speaks it from bash.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, TcpListener};
use std::ops::RangeInclusive;
use std::time::Duration;
use std::{env, io};

use sha2::{Digest, Sha256};
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::TcpStream;
use tokio::task::{JoinHandle, JoinSet};
use tokio::time::{sleep, timeout};

use super::cache::Cache;
use crate::files::CacheKey;
use crate::os;
use crate::protocol::{CHUNK, Source};

const CONNECT_WITHIN: Duration = Duration::from_secs(3);
const LONGEST_SILENCE: Duration = Duration::from_secs(10);
const LONGEST_REQUEST: u64 = 512;
const MOST_CLIENTS: usize = 256;

/// Serves the cache to those who know its token, until it is dropped.
pub(super) struct Server {
    source: Source,
    task: JoinHandle<()>,
}

impl Server {
    /// Listens on one address of `interface`, or without one on all.
    pub(super) fn start(
        cache: &Cache,
        ports: Option<RangeInclusive<u16>>,
        interface: Option<&str>,
    ) -> io::Result<Self> {
        let addresses = match interface {
            Some(_) => tierlink::internal::control::addresses(interface).map_err(io::Error::other)?,
            None => vec![Ipv6Addr::UNSPECIFIED.into(), Ipv4Addr::UNSPECIFIED.into()],
        };
        let listener = (ports.unwrap_or(0..=0))
            .find_map(|port| addresses.iter().find_map(|&address| TcpListener::bind((address, port)).ok()))
            .ok_or(io::ErrorKind::AddrInUse)?;
        listener.set_nonblocking(true)?;
        let bound = listener.local_addr()?;
        let host = if interface.is_some() { Some(bound.ip().to_string()) } else { login_address() };
        let source =
            Source { hosts: host.into_iter().collect(), port: bound.port(), token: os::random_token()? };
        let task = tokio::spawn(accept(listener.try_into()?, cache.clone(), source.token.clone()));
        Ok(Self { source, task })
    }

    pub(super) fn source(&self) -> Source {
        self.source.clone()
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.task.abort();
    }
}

/// The address at which ssh reached this node. It helps where the node's name is only an alias.
fn login_address() -> Option<String> {
    let address: IpAddr = env::var("SSH_CONNECTION").ok()?.split(' ').nth(2)?.parse().ok()?;
    TcpListener::bind((address, 0)).is_ok().then(|| address.to_string())
}

async fn accept(listener: tokio::net::TcpListener, cache: Cache, token: String) {
    let mut clients = JoinSet::new();
    loop {
        if clients.len() == MOST_CLIENTS {
            clients.join_next().await;
        }
        match listener.accept().await {
            Ok((client, _)) => drop(clients.spawn(answer(client, cache.clone(), token.clone()))),
            Err(_) => sleep(Duration::from_millis(50)).await,
        }
    }
}

async fn answer(mut client: TcpStream, cache: Cache, token: String) -> io::Result<()> {
    let mut request = String::new();
    let mut reader = BufReader::new((&mut client).take(LONGEST_REQUEST));
    timeout(LONGEST_SILENCE, reader.read_line(&mut request)).await??;
    let (offered, entry) = request.trim_end().split_once(' ').unwrap_or_default();
    // Comparing hashes takes a time that says nothing about the token.
    if Sha256::digest(offered) == Sha256::digest(token) {
        let mut file = BufReader::with_capacity(16 * CHUNK, tokio::fs::File::from_std(cache.open(entry)?));
        tokio::io::copy_buf(&mut file, &mut client).await?;
    }
    Ok(())
}

/// Copies a file from another node's [`Server`], checking its hash.
pub(super) async fn fetch(cache: &Cache, key: &CacheKey, source: &Source) -> io::Result<()> {
    // The two nodes may share their home folder.
    if cache.holds(key) {
        return Ok(());
    }
    let mut server = connect(source).await?;
    server.write_all(format!("{} {}\n", source.token, key.entry()).as_bytes()).await?;
    let mut content = server.take(key.size);
    let mut entry = cache.begin(key)?;
    let mut chunk = vec![0; CHUNK];
    loop {
        match timeout(LONGEST_SILENCE, content.read(&mut chunk)).await?? {
            0 => return entry.commit(),
            length => entry.write(&chunk[..length])?,
        }
    }
}

async fn connect(source: &Source) -> io::Result<TcpStream> {
    for host in &source.hosts {
        if let Ok(Ok(server)) =
            timeout(CONNECT_WITHIN, TcpStream::connect((host.as_str(), source.port))).await
        {
            return Ok(server);
        }
    }
    Err(io::ErrorKind::HostUnreachable.into())
}

#[cfg(test)]
mod tests {
    use std::path::Path;

    use super::*;

    #[tokio::test]
    async fn a_file_is_served_only_to_a_node_that_knows_the_token() {
        let roots = [(); 2].map(|()| tempfile::tempdir().unwrap());
        let [theirs, ours] = roots.each_ref().map(|root| Cache::new(root.path().into()));
        let key = CacheKey::new(&Sha256::digest(b"content"), Path::new("data"), 7);
        let mut entry = theirs.begin(&key).unwrap();
        entry.write(b"content").unwrap();
        entry.commit().unwrap();
        let server = Server::start(&theirs, None, Some("127.0.0.1")).unwrap();
        let source = server.source();

        assert!(fetch(&ours, &key, &Source { token: "another".to_owned(), ..source.clone() }).await.is_err());
        assert!(!ours.holds(&key));
        fetch(&ours, &key, &source).await.unwrap();
        assert_eq!(std::fs::read(ours.path(&key)).unwrap(), b"content");
    }

    #[tokio::test]
    async fn only_the_chosen_interface_is_listened_on() {
        let root = tempfile::tempdir().unwrap();
        let cache = Cache::new(root.path().into());
        let server = Server::start(&cache, None, Some("127.0.0.1")).unwrap();
        let Source { hosts, port, .. } = server.source();
        assert_eq!(hosts, ["127.0.0.1"]);
        // A listener on every address would hold this one too.
        TcpListener::bind(("127.0.0.2", port)).unwrap();
        assert!(Server::start(&cache, None, Some("nowhere7")).is_err());
    }
}
