//! Files that only some ranks can see, URLs, and what writing does to the files around it.

use std::fs::{self, Permissions};
use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::os::fd::AsRawFd;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::thread;

use tierlink_matrix::{Format, Layout, MatrixFile, Random, Shape, convert, generate, write_columns};

use crate::{Folder, assert_entries, on_ranks, refusal};

const VECTOR: &str = "%%MatrixMarket matrix array real general\n2 1\n1e0\n2e0\n";

/// Answers one request on loopback.
fn serve(status: &'static str, length: usize) -> String {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}/a.mtx", listener.local_addr().unwrap());
    thread::spawn(move || {
        let (stream, _) = listener.accept().unwrap();
        BufReader::new(&stream)
            .lines()
            .map_while(Result::ok)
            .take_while(|line| !line.is_empty())
            .for_each(drop);
        write!(&stream, "HTTP/1.1 {status}\r\nContent-Length: {length}\r\n\r\n{VECTOR}")
    });
    url
}

#[test]
fn a_url_is_fetched_once_for_all_ranks() {
    let url = serve("200 OK", VECTOR.len());
    assert_eq!(on_ranks(3, move |world| MatrixFile::open(world, &url)?.read_columns())[2], [1.0, 2.0]);
}

#[test]
fn a_failed_download_is_an_error() {
    for (url, expected) in
        [(serve("404 Not Found", VECTOR.len()), "404"), (serve("200 OK", 999), "cannot read http")]
    {
        let message = refusal(2, move |world| MatrixFile::open(world, &url));
        assert!(message.contains(expected), "{message}");
    }
}

#[test]
fn ranks_that_see_the_file_read_for_the_others() {
    let folder = Folder::new();
    let (real, missing, other) = (folder.path("a.mtx"), folder.path("missing"), folder.file("other", VECTOR));
    let (shape, random) = (Shape::new(90, 80), Random::new(1));
    let read = on_ranks(4, move |world| {
        generate(world, random, shape, None, &real, Format::Array)?;
        let file = MatrixFile::open(world, [&missing, &real, &other, &real][world.rank()])?;
        let matrix = file.read_dense(Layout::cyclic(shape, 8, Shape::new(2, 2))?)?;
        assert_entries(&matrix, |row, col| random.entry(row, col));
        Ok(file.bytes_read() > 0)
    });
    assert_eq!(read, [false, true, false, true]);
}

#[test]
fn a_failure_leaves_the_old_file_and_no_draft() {
    let folder = Folder::new();
    let (bad, target) = (folder.file("bad.mtx", &VECTOR[..45]), folder.file("out.mtx", "old"));
    let path = target.clone();
    refusal(3, move |world| convert(&MatrixFile::open(world, &bad)?, &path, Format::Array));
    assert_eq!(fs::read_to_string(target).unwrap(), "old");
    assert_eq!(fs::read_dir(folder.path("")).unwrap().count(), 2);
}

#[test]
fn replacing_a_file_keeps_links_to_it_and_its_permissions() {
    let folder = Folder::new();
    let (target, link) = (folder.file("x.mtx", "old"), folder.path("link.mtx"));
    fs::set_permissions(&target, Permissions::from_mode(0o600)).unwrap();
    symlink(&target, &link).unwrap();
    on_ranks(2, move |world| write_columns(world, Shape::new(2, 1), &[1.0, 2.0], &link, Format::Array));
    assert_eq!(fs::read_to_string(&target).unwrap(), VECTOR);
    assert_eq!(fs::metadata(target).unwrap().permissions().mode() & 0o777, 0o600);
}

#[test]
fn an_open_descriptor_is_appended_to_and_not_replaced() {
    let folder = Folder::new();
    let log = fs::File::options().append(true).open(folder.file("log", "earlier\n")).unwrap();
    let path = format!("/dev/fd/{}", log.as_raw_fd());
    on_ranks(2, |world| write_columns(world, Shape::new(2, 1), &[1.0, 2.0], &path, Format::Array));
    assert_eq!(fs::read_to_string(folder.path("log")).unwrap(), format!("earlier\n{VECTOR}"));
}
