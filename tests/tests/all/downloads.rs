//! Downloads through proxies and from servers with a private certificate authority, all on the loopback interface.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::process::Command;
use std::sync::mpsc::{Receiver, channel};
use std::{fs, io, thread};

use tierlink_tests::{Finished, Run, tierlink};

const MATRIX: &str = "%%MatrixMarket matrix coordinate real general\n1 1 1\n1 1 2.5\n";

fn fetch(url: &str, variables: &[(&str, &str)]) -> Finished {
    tierlink("matrix info").arg(url).env_clear().envs(variables.iter().copied()).finish()
}

/// Returns its address, and the head of each request. It redirects `/to/PLACE` to `http://PLACE`, and tunnels to any
/// port of the loopback interface. With `is_socks`, a SOCKS 5 greeting comes first, and is reported too.
fn serve(is_socks: bool) -> (String, Receiver<String>) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let (address, (report, heads)) = (listener.local_addr().unwrap().to_string(), channel());
    let answer = move |mut stream: TcpStream| -> io::Result<()> {
        let mut head = if is_socks { greet_as_socks(&mut stream)? } else { String::new() };
        let mut lines = BufReader::new(&stream);
        while lines.read_line(&mut head)? > 2 {}
        let target = head.split(' ').nth(1).unwrap_or_default().to_owned();
        let is_tunnel = head.starts_with("CONNECT");
        let _ = report.send(head);
        if is_tunnel {
            let mut server = TcpStream::connect(format!("127.0.0.1:{}", target.rsplit(':').next().unwrap()))?;
            stream.write_all(b"HTTP/1.1 200 OK\r\n\r\n")?;
            let (mut from, mut to) = (stream.try_clone()?, server.try_clone()?);
            thread::spawn(move || io::copy(&mut from, &mut to));
            return io::copy(&mut server, &mut stream).map(drop);
        }
        match target.split_once("/to/") {
            Some((_, place)) => {
                write!(stream, "HTTP/1.1 302 Found\r\nLocation: http://{place}\r\nContent-Length: 0\r\n\r\n")
            }
            None => write!(stream, "HTTP/1.1 200 OK\r\nContent-Length: {}\r\n\r\n{MATRIX}", MATRIX.len()),
        }
    };
    thread::spawn(move || listener.incoming().flatten().for_each(|stream| drop(answer(stream))));
    (address, heads)
}

/// Accepts a request for a host by name (RFC 1928), and returns that name and a colon.
fn greet_as_socks(stream: &mut TcpStream) -> io::Result<String> {
    let take = |mut stream: &TcpStream, count: u8| {
        let mut bytes = vec![0; count.into()];
        stream.read_exact(&mut bytes).map(|()| bytes)
    };
    take(stream, take(stream, 2)?[1])?;
    stream.write_all(&[5, 0])?;
    let name = take(stream, take(stream, 5)?[4])?;
    take(stream, 2)?;
    stream.write_all(&[5, 0, 0, 1, 0, 0, 0, 0, 0, 0])?;
    Ok(format!("{}:", String::from_utf8_lossy(&name)))
}

#[test]
fn plain_requests_go_to_the_proxy_whole_and_each_redirect_chooses_anew() {
    let ((proxy, proxied), (server, direct)) = (serve(false), serve(false));
    let variables = [("http_proxy", &*format!("http://ann:a%40b@{proxy}")), ("no_proxy", "127.0.0.0/8")];
    fetch(&format!("http://localhost:1/to/{server}/a.mtx"), &variables).succeeds();
    let head = proxied.try_recv().unwrap();
    assert!(head.starts_with("GET http://localhost:1/to/") && head.contains("Basic YW5uOmFAYg=="), "{head}");
    let head = direct.try_recv().unwrap();
    assert!(head.starts_with("GET /a.mtx ") && !head.contains("Basic"), "{head}");
}

#[test]
fn a_socks_proxy_is_used() {
    let (proxy, heads) = serve(true);
    fetch("http://localhost:1/a.mtx", &[("ALL_PROXY", &format!("socks5h://{proxy}"))]).succeeds();
    assert!(heads.try_recv().unwrap().starts_with("localhost:GET /a.mtx "));
}

#[test]
#[ignore = "needs openssl"]
fn a_private_authority_is_trusted_where_curl_would_trust_it() {
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("a.mtx"), MATRIX).unwrap();
    let script = "new='openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes'
        mkdir trusted; $new -subj /CN=lab -keyout ca.key -out trusted/ca.pem
        $new -subj /CN=localhost -CA trusted/ca.pem -CAkey ca.key -keyout key -out cert \
            -addext subjectAltName=DNS:localhost -addext basicConstraints=CA:FALSE
        exec openssl s_server -WWW -accept 127.0.0.1:0 -key key -cert cert";
    let mut server = Command::new("sh").args(["-ec", script]).current_dir(&folder).start();
    let said = server.stdout_when(|text| text.contains("ACCEPT") && text.ends_with('\n'));
    let url = format!("https://localhost:{}/a.mtx", said.trim().rsplit(':').next().unwrap());
    let trusted = folder.path().join("trusted").display().to_string();
    let file = format!("{trusted}/ca.pem");

    fetch(&url, &[]).exits(2).says("SSL_CERT_FILE");
    fetch(&url, &[("SSL_CERT_FILE", "/absent")]).exits(2).says("/absent");
    for variable in [("SSL_CERT_FILE", &*file), ("CURL_CA_BUNDLE", &file), ("SSL_CERT_DIR", &trusted)] {
        fetch(&url, &[variable]).succeeds();
    }
    let (proxy, heads) = serve(false);
    fetch(&url, &[("SSL_CERT_FILE", &file), ("HTTPS_PROXY", &proxy)]).succeeds();
    assert!(heads.try_recv().unwrap().starts_with("CONNECT localhost:"));
}
