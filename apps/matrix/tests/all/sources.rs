//! Files that only some ranks can see, URLs, and what writing does to the files around it.

use std::fs::{self, Permissions};
use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::os::fd::AsRawFd;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::Path;
use std::thread;
use std::time::SystemTime;

use tierlink::testing::World;
use tierlink_matrix::{
    FileIdentity, Format, Layout, MatrixFile, OpenOptions, Random, Shape, convert, generate, write_columns,
};

use crate::{Folder, assert_entries, doubles, on_ranks, refusal};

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
    let (real, missing, copy) = (folder.path("a.mtx"), folder.path("missing"), folder.path("copy"));
    let (shape, random) = (Shape::new(90, 80), Random::new(1));
    let read = on_ranks(4, move |world| {
        generate(world, random, shape, None, &real, Format::Array)?;
        generate(world, random, shape, None, &copy, Format::Array)?;
        let file = MatrixFile::open(world, [&missing, &real, &missing, &copy][world.rank()])?;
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

#[test]
fn nodes_that_hold_different_files_are_named() {
    let folder = Folder::new();
    let meant = folder.file("meant", VECTOR);
    for other in [VECTOR.replace("2e0", "3e0"), VECTOR.replace("2e0", "2.5e0")] {
        let stale = folder.file("stale", &other);
        for path in [&meant, &stale] {
            fs::File::open(path).unwrap().set_modified(SystemTime::UNIX_EPOCH).unwrap();
        }
        World::sites(&[&[1, 1]]).run(|world| {
            let path = [&stale, &meant][world.rank()];
            let message = MatrixFile::open(world, path).unwrap_err().to_string();
            let [first, second] = [0, 1].map(|rank| world.location(rank).node());
            let expected = format!(
                "one of {} bytes on {first}, one of {} bytes on {second};",
                other.len(),
                VECTOR.len()
            );
            assert!(message.contains(&expected), "{message}");

            let known = vec![FileIdentity::of(&fs::File::open(&meant).unwrap()).unwrap()];
            assert_eq!(OpenOptions::new().known_files(known).open(world, path)?.read_columns()?, [1.0, 2.0]);
            Ok(())
        });
    }
}

#[test]
fn the_values_of_a_pair_are_compared_too() {
    let folder = Folder::new();
    let indices = folder.file("a.idx", "1 1 1\n1 1\n");
    let values = [folder.file("0.val", doubles(&[1.0])), folder.file("1.val", doubles(&[2.0]))];
    let messages = on_ranks(2, |world| {
        Ok(OpenOptions::new()
            .values(values[world.rank()].clone())
            .open(world, &indices)
            .unwrap_err()
            .to_string())
    });
    assert!(messages.iter().all(|message| message.contains(".val: different files")), "{messages:?}");
}

#[test]
fn a_file_that_is_rewritten_while_it_is_open_is_refused() {
    let folder = Folder::new();
    let path = folder.file("a.mtx", VECTOR);
    fs::File::open(&path).unwrap().set_modified(SystemTime::UNIX_EPOCH).unwrap();
    let message = refusal(1, |world| {
        let file = MatrixFile::open(world, &path)?;
        folder.file("a.mtx", VECTOR.replace("2e0", "3e0"));
        file.read_columns()
    });
    assert!(message.ends_with("it was changed while it was in use"), "{message}");
}

#[test]
fn a_password_is_in_no_name_or_message() {
    let with_password = |url: String| url.replace("://", "://ann:secret@");
    let url = with_password(serve("200 OK", VECTOR.len()));
    let shown = on_ranks(1, |world| Ok(format!("{:?}", MatrixFile::open(world, &url)?))).remove(0);
    let url = with_password(serve("404 Not Found", VECTOR.len()));
    let unread = refusal(2, |world| MatrixFile::open(world, &url));
    let unwritten = refusal(2, |world| write_columns(world, Shape::new(1, 1), &[1.0], &url, Format::Array));
    for text in [shown, unread, unwritten] {
        assert!(text.contains("http://***@127.0.0.1") && !text.contains("secret"), "{text}");
    }
}

#[test]
fn a_name_is_honoured_or_refused() {
    let format = |name: &str, asked| Format::for_output(Path::new(name), asked, true).ok();
    for name in ["x.tar.gz", "x.idx.gz", "x.XLSX", "x.npz", "x.npy.zst", "x.mat", "x.bin"] {
        assert_eq!((format(name, None), format(name, Some(Format::Array))), (None, None), "{name}");
    }
    assert_eq!(["x.mtx", "x.idx"].map(|name| format(name, Some(Format::Npy))), [None; 2]);
    assert_eq!(
        ["x.gz", "x.txt", "x.MTX.xz", "/dev/stdout"].map(|name| format(name, None)),
        [Some(Format::Array); 4]
    );
    assert_eq!([format("x.NPY", None), format("x.bin", Some(Format::Npy))], [Some(Format::Npy); 2]);
}

#[test]
fn values_replace_only_those_of_the_pair_that_is_named() {
    for format in [Format::Pair, Format::PairText] {
        let folder = Folder::new();
        let (indices, values) = (folder.path("b.idx"), folder.file("b.val", "precious"));
        let write = |world: &tierlink::Comm, value| {
            write_columns(world, Shape::new(1, 1), &[value], &indices, format)
        };
        for _ in 0..2 {
            assert!(refusal(2, |world| write(world, 1.0)).contains("not part of that pair"));
            assert_eq!(fs::read_to_string(&values).unwrap(), "precious");
            folder.file("b.idx", "2 2 2\n1 1\n2 2\n");
        }
        fs::remove_file(&values).unwrap();
        on_ranks(2, |world| write(world, 1.0).and_then(|()| write(world, 2.0)));
        assert_eq!(fs::read(&values).unwrap(), doubles(&[2.0]));

        fs::set_permissions(&values, Permissions::from_mode(0o444)).unwrap();
        assert!(refusal(2, |world| write(world, 3.0)).contains("b.val: it is write-protected"));
        assert_eq!(fs::read_dir(folder.path("")).unwrap().count(), 2);
    }
}
