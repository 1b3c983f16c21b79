//! Compressed files, archives and pipes.

use std::fs;
use std::io::{Cursor, Write};
use std::os::fd::AsRawFd;
use std::path::Path;

use flate2::{Compression, write::GzEncoder};
use tierlink_matrix::{Format, MatrixFile, convert};

use crate::{Folder, doubles, npy, on_ranks, refusal};

const MATRIX: &str = "%%MatrixMarket matrix coordinate real general\n2 2 3\n1 1 4\n1 2 1\n2 2 3\n";
const VALUES: [f64; 4] = [4.0, 0.0, 1.0, 3.0];
const VECTOR: &str = "%%MatrixMarket matrix array real general\n2 1\n6\n7\n";

fn read(path: &Path) -> (Vec<f64>, String) {
    let read = |world: &_| {
        MatrixFile::open(world, path).and_then(|file| Ok((file.read_columns()?, file.notes().concat())))
    };
    on_ranks(3, read).remove(2)
}

#[track_caller]
fn assert_refused(path: &Path, expected: &str) {
    let message = refusal(2, |world| MatrixFile::open(world, path)?.read_columns());
    assert!(message.contains(expected), "{message}");
}

fn gzip(bytes: impl AsRef<[u8]>) -> Vec<u8> {
    let mut encoder = GzEncoder::new(Vec::new(), Compression::fast());
    encoder.write_all(bytes.as_ref()).unwrap();
    encoder.finish().unwrap()
}

fn tar(members: &[(&str, &str)]) -> Vec<u8> {
    let mut archive = tar::Builder::new(Vec::new());
    for (name, text) in members {
        let mut header = tar::Header::new_gnu();
        header.set_size(text.len() as u64);
        archive.append_data(&mut header, name, text.as_bytes()).unwrap();
    }
    archive.into_inner().unwrap()
}

fn npz(arrays: &[(&str, Vec<u8>)]) -> Vec<u8> {
    let mut archive = zip::ZipWriter::new(Cursor::new(Vec::new()));
    for (name, bytes) in arrays {
        archive.start_file(format!("{name}.npy"), zip::write::SimpleFileOptions::default()).unwrap();
        archive.write_all(bytes).unwrap();
    }
    archive.finish().unwrap().into_inner()
}

fn array(descr: &str, shape: &str, bytes: &[u8]) -> Vec<u8> {
    npy(&format!("{{'descr': '{descr}', 'fortran_order': False, 'shape': ({shape}), }}\n"), bytes)
}

fn integers(values: &[i32]) -> Vec<u8> {
    array("<i4", &format!("{},", values.len()), bytemuck::cast_slice(values))
}

#[test]
fn an_outputs_name_decides_its_format_and_compression() {
    let folder = Folder::new();
    let input = folder.file("a.mtx", MATRIX);
    for (name, start) in [
        ("b.mtx.gz", &b"\x1f\x8b"[..]),
        ("b.npy.XZ", b"\xfd7zXZ"),
        ("b.csv.gz", b"\x1f\x8b"),
        ("b.csv", b"4.0,1.0\n0.0,3.0\n"),
        ("b.tsv", b"4.0\t1.0\n"),
    ] {
        let path = folder.path(name);
        on_ranks(2, |world| {
            convert(&MatrixFile::open(world, &input)?, &path, Format::for_output(&path, None, false)?)
        });
        assert!(fs::read(&path).unwrap().starts_with(start), "{name}");
        assert_eq!(read(&path).0, VALUES, "{name}");
    }
}

#[test]
fn a_vector_keeps_its_one_dimension() {
    let folder = Folder::new();
    let (input, output) =
        (folder.file("a.npy", array("<f8", "2,", &doubles(&[6.0, 7.0]))), folder.path("b.npy"));
    on_ranks(2, |world| convert(&MatrixFile::open(world, &input)?, &output, Format::Npy));
    assert!(String::from_utf8_lossy(&fs::read(output).unwrap()).contains("'shape': (2,)"));
}

#[test]
fn an_archive_stands_for_its_principal_matrix() {
    let folder = Folder::new();
    let members = [("m/README.txt", "1 2"), ("m/m_b.mtx", VECTOR), ("m/._m.mtx", "\0"), ("m/m.mtx", MATRIX)];
    let path = folder.file("m.tar.gz", gzip(tar(&members)));
    let (values, note) = read(&path);
    assert_eq!(values, VALUES);
    assert!(note.contains("also holds m/m_b.mtx"), "{note}");
    for member in ["m_b.mtx", "m/m_b.mtx"] {
        assert_eq!(read(&path.join(member)), (vec![6.0, 7.0], String::new()));
    }
    assert_refused(&path.join("c.mtx"), "has no member c.mtx");
    let message =
        refusal(1, |world| convert(&MatrixFile::open(world, path.join("m.mtx"))?, &path, Format::Array));
    assert!(message.contains("it is the input"), "{message}");
    assert_refused(
        &folder.file("two.tar", tar(&[("a.mtx", MATRIX), ("b.mtx", VECTOR)])),
        "several matrices: a.mtx, b.mtx",
    );
}

#[test]
fn damage_is_not_taken_for_the_end() {
    let folder = Folder::new();
    let mut packed = gzip(tar(&[("a.csv", "1,2\n3,4\n")]));
    let checksum = packed.len() - 8;
    packed[checksum] ^= 1;
    assert_refused(&folder.file("a", &packed), "cannot unpack gzip");
    assert_refused(&folder.file("a", &gzip("1,2\n".repeat(999))[..30]), "cannot unpack gzip");
    assert_refused(&folder.file("a", &tar(&[("a.csv", "1,2\n3,4\n")])[..516]), "ends within this member");
    assert_refused(&folder.file("a", gzip(MATRIX.replace("2 2 3\n1", "2 2 3\n9"))), "line 3: row index 9");
}

#[test]
fn unpacking_is_bounded() {
    let folder = Folder::new();
    assert_refused(
        &folder.file("a", (0..5).fold(MATRIX.into(), |bytes, _| gzip(bytes))),
        "packed more than 4 times",
    );
    let blanks = gzip(vec![b'\n'; 1 << 20]).repeat(64);
    assert_refused(&folder.file("a", [gzip(MATRIX), blanks].concat()), "far too long for the 3 entries");
    assert_refused(&folder.file("a", tar(&[(&"x".repeat(1 << 17), "")])), "header is over the limit");
}

#[test]
fn scipys_sparse_matrices_and_numpys_named_arrays() {
    let folder = Folder::new();
    let sparse = |format: &str, data, indices: &[(&'static str, &[i32])]| {
        let mut arrays = vec![
            ("format", array("|S3", "", format.as_bytes())),
            ("shape", integers(&[2, 2])),
            ("data", data),
        ];
        arrays.extend(indices.iter().map(|&(name, values)| (name, integers(values))));
        folder.file("a.npz", npz(&arrays))
    };
    let data = || array("<f8", "3,", &doubles(&[4.0, 1.0, 3.0]));
    assert_eq!(read(&sparse("csr", data(), &[("indptr", &[0, 2, 3]), ("indices", &[0, 1, 1])])).0, VALUES);
    assert_eq!(read(&sparse("csc", data(), &[("indptr", &[0, 1, 3]), ("indices", &[0, 0, 1])])).0, VALUES);
    assert_eq!(
        read(&sparse("coo", integers(&[3, 1, 4]), &[("row", &[1, 0, 0]), ("col", &[1, 1, 0])])).0,
        VALUES
    );
    let diagonals = array("<f8", "2, 2", &doubles(&[4.0, 3.0, 9.0, 1.0]));
    assert_eq!(read(&sparse("dia", diagonals, &[("offsets", &[0, 1])])).0, VALUES);
    let outside = sparse("csr", data(), &[("indptr", &[0, 2, 3]), ("indices", &[0, 2, 1])]);
    assert_refused(&outside, "a.npz/indices.npy, entry 2: 2 is out of range");
    assert_refused(&sparse("bsr", data(), &[]), "after .tocsr()");

    let path = folder.file("s.npz", npz(&[("A", data()), ("b", integers(&[6, 7]))]));
    assert_refused(&path, "several matrices: A.npy, b.npy");
    assert_eq!(read(&path.join("b")).0, [6.0, 7.0]);
}

#[test]
fn a_pipe_is_unpacked_or_refused_as_it_arrives() {
    let (reader, mut writer) = std::io::pipe().unwrap();
    writer.write_all(&gzip(MATRIX)).unwrap();
    drop(writer);
    assert_eq!(read(format!("/dev/fd/{}", reader.as_raw_fd()).as_ref()).0, VALUES);

    // This pipe never ends.
    let (reader, mut writer) = std::io::pipe().unwrap();
    writer.write_all("y\n".repeat(1000).as_bytes()).unwrap();
    assert_refused(format!("/dev/fd/{}", reader.as_raw_fd()).as_ref(), "line 1: expected a banner");
}
