//! Fetching a URL, with the proxies and certificate authorities that curl would use.

#[cfg(feature = "https")]
mod authorities;
mod connector;
mod proxy;

use std::io::{self, Read, Write};
use std::sync::mpsc::{self, SyncSender};
use std::thread;
use std::time::Duration;

/// How long a server may stay silent.
const PATIENCE: Duration = Duration::from_secs(30);

/// Whether `name` is for [`download`], and not a path.
pub fn is_url(name: &str) -> bool {
    name.split_once("://").is_some_and(|(scheme, _)| ["http", "https"].contains(&&*scheme.to_lowercase()))
}

/// `url` as messages and reports may show it: with `***` for its user part, which may hold a password or be a token.
/// A name without `://`, such as a path, is returned as it is.
pub fn without_password(url: &str) -> String {
    let Some((scheme, rest)) = url.split_once("://") else { return url.to_owned() };
    let authority = rest.split(['/', '?', '#']).next().unwrap_or(rest);
    // A password that was typed with a bare `/`, `?` or `#` runs on past the authority. So an `@` is taken for a part
    // of the path only if what comes before the path is plainly a host.
    let has_bad_port = authority
        .rsplit_once(':')
        .is_some_and(|(_, port)| !port.ends_with(']') && port.parse::<u16>().is_err());
    match rest.rsplit_once('@') {
        Some((_, place)) if authority.contains('@') || has_bad_port => format!("{scheme}://***@{place}"),
        _ => url.to_owned(),
    }
}

/// Copies what `url` serves to `out`.
///
/// ureq can limit only a transfer's whole time, which for a large file has no fair bound. So it runs on
/// a thread, which is abandoned if it falls silent.
///
/// # Errors
/// If the server refuses, is silent for 30 s or sends over `most_bytes`, or `out` fails.
pub fn download(url: &str, most_bytes: u64, mut out: impl Write) -> io::Result<()> {
    let (sender, chunks) = mpsc::sync_channel(4);
    let url = url.to_owned();
    thread::Builder::new().spawn(move || fetch(&url, &sender).or_else(|error| sender.send(Err(error))))?;
    let mut left = most_bytes;
    loop {
        let silent = |_| io::Error::other(format!("the server sent nothing for {} s", PATIENCE.as_secs()));
        match chunks.recv_timeout(PATIENCE).map_err(silent)?? {
            chunk if chunk.is_empty() => return Ok(()),
            chunk => {
                left = left.checked_sub(chunk.len() as u64).ok_or(io::ErrorKind::FileTooLarge)?;
                out.write_all(&chunk)?;
            }
        }
    }
}

/// Sends the body in chunks, and then an empty one.
fn fetch(url: &str, chunks: &SyncSender<io::Result<Vec<u8>>>) -> io::Result<()> {
    // Ring, which QUIC needs anyway, unless the program has chosen; ureq's own choice is a second C library.
    #[cfg(feature = "https")]
    #[allow(deprecated, reason = "ring has no post-quantum key exchange; see docs/security.md")]
    let _ = rustls::crypto::ring::default_provider().install_default();
    #[cfg(feature = "https")]
    let tls = ureq::tls::TlsConfig::builder().root_certs(authorities::trusted()?).build();
    let configure = move |proxy| {
        let config = ureq::Agent::config_builder().proxy(proxy);
        #[cfg(feature = "https")]
        let config = config.tls_config(tls.clone());
        // Each connection serves one request, which is what lets the connector rewrite it.
        config.max_idle_connections(0).build()
    };
    let response = connector::agent(configure).get(url).call().map_err(|error| match error {
        // This error quotes the URL, password and all.
        ureq::Error::BadUri(_) => io::Error::new(io::ErrorKind::InvalidInput, "it is not a valid URL"),
        error if error.to_string().contains("UnknownIssuer") => io::Error::other(
            "its certificate is from an unknown authority; add that to the system's, or name its file in SSL_CERT_FILE",
        ),
        error => error.into_io(),
    })?;
    let mut body = response.into_body().into_reader();
    let mut buffer = vec![0; 1 << 16];
    loop {
        let len = body.read(&mut buffer)?;
        if chunks.send(Ok(buffer[..len].to_vec())).is_err() || len == 0 {
            return Ok(());
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_user_part_is_hidden_however_it_was_typed() {
        for user in
            ["ann:secret", "token", ":secret", "ann:se@cret", "ann:se/cret", "ann:s@e#c?ret", "ann:/secret"]
        {
            assert_eq!(without_password(&format!("https://{user}@host:8/a.mtx")), "https://***@host:8/a.mtx");
        }
    }

    #[test]
    fn other_names_stay_as_they_are() {
        for name in
            ["a@b.mtx", "http://host/a", "http://host:80/a@1/b", "http://[::1]/a@b", "http://host?a@b"]
        {
            assert_eq!(without_password(name), name);
        }
    }
}
