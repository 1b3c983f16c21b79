//! A bad file gets one message, with the true line, on any rank count.

use tierlink_matrix::{Format, MatrixFile, Summary, convert};

use crate::{Folder, doubles, npy, read_dense, refusal};

const BANNER: &str = "%%MatrixMarket matrix coordinate real general\n";

#[track_caller]
fn assert_refused(content: impl AsRef<[u8]>, expected: &str) {
    assert_pair_refused(content, None, expected);
}

#[track_caller]
fn assert_pair_refused(content: impl AsRef<[u8]>, values: Option<&[f64]>, expected: &str) {
    let folder = Folder::new();
    let path = folder.file(if values.is_some() { "a.idx" } else { "a.mtx" }, content);
    folder.file("a.val", doubles(values.unwrap_or_default()));
    for ranks in [1, 3, 7] {
        let path = path.clone();
        let message = refusal(ranks, move |world| Summary::of(&MatrixFile::open(world, &path)?));
        assert!(message.contains(expected), "on {ranks} ranks: {message}");
    }
}

/// 12,000 entries with a blank line after each, so that entry `i` is on line `3 + 2 i`.
fn long_file(announced: usize, changes: &[(usize, &str)]) -> String {
    let mut lines: Vec<String> =
        (0..12_000).map(|i| format!("{} {} 0.5", i / 200 + 1, i % 200 + 1)).collect();
    changes.iter().for_each(|&(i, line)| lines[i] = line.to_owned());
    format!("{BANNER}200 200 {announced}\n{}", lines.join("\n\n"))
}

#[test]
fn the_first_fault_of_a_long_file_is_named() {
    let later = (11_500, "x");
    assert_refused(
        long_file(12_000, &[(7000, "201 1 1"), later]),
        "line 14003: row index 201 is out of range",
    );
    assert_refused(
        long_file(12_000, &[(9000, "1 0 1"), later]),
        "line 18003: column index 0 is out of range",
    );
    assert_refused(long_file(12_000, &[(4000, "1 1 NaN"), later]), "line 8003: `NaN` is not a finite number");
    assert_refused(long_file(12_000, &[(11_999, "60 200")]), "line 24001: the line ends before its value");
    assert_refused(
        long_file(12_001, &[]),
        "line 24001: the file ends after 12000 of the 12001 entries that line 2",
    );
    assert_refused(long_file(6000, &[(6001, "x")]), "line 12003: there are more entries than the 6000");
}

#[test]
fn bad_entries() {
    for (entry, expected) in [
        ("1 1 1,5", "`1,5` is not a number"),
        ("1 1 1e999", "`1e999` is not a finite number"),
        ("1 1 2 3", "unexpected `3`"),
        ("1.5 1 2", "`1.5` is not a row index"),
        ("1 -1 2", "column index -1 is out of range"),
        ("1 1 \u{1b}[2J", "`\\u{1b}[2J` is not a number"),
        (&"1".repeat(3 << 20), "the line is over the limit"),
    ] {
        assert_refused(format!("{BANNER}2 2 1\n{entry}\n"), &format!("line 3: {expected}"));
    }
    assert_refused(
        "%%MatrixMarket matrix array real symmetric\n1 1\n1\n2\n",
        "line 4: there are more entries",
    );
}

#[test]
fn bad_headers() {
    assert_refused("", "line 1: the file is empty");
    assert_refused("1,2\n3,4\n", "line 1: expected a banner");
    assert_refused(b"\x1f\x8b\x08", "cannot unpack gzip");
    assert_refused(BANNER, "line 1: the file ends before its size line");
    assert_refused(format!("{BANNER}%\n2 2\n"), "line 3: expected the size as `rows columns entries`");
    assert_refused(BANNER.replace("real", "rael"), "unknown field `rael`");
    assert_refused(
        "%%MatrixMarket matrix array real symmetric\n2 3\n",
        "line 2: a symmetric matrix must be square",
    );
}

#[test]
fn absurd_sizes_are_refused_when_the_file_is_opened() {
    let huge_npy =
        npy("{'descr': '<f8', 'fortran_order': False, 'shape': (4000000000, 4000000000)}", &[0; 8]);
    for (content, expected) in [
        (format!("{BANNER}9 9 999999999999999\n1 1 1\n").into_bytes(), "line 3: the file ends after 1 of"),
        (format!("{BANNER}99999999999 2 1\n1 1 1\n").into_bytes(), "line 2: a 99999999999x2 matrix is over"),
        (format!("{BANNER}2000000000 2 1\n1 1 1\n").into_bytes(), "too large for its 1 entries"),
        (b"%%MatrixMarket matrix array real general\n900000 900000\n1\n".to_vec(), "line 3: the file ends"),
        (huge_npy, "entry 2: the file ends after 1 of"),
    ] {
        let folder = Folder::new();
        let path = folder.file("a", content);
        let message = refusal(2, move |world| MatrixFile::open(world, &path));
        assert!(message.contains(expected), "{message}");
    }
}

#[test]
fn a_sparse_file_too_large_to_be_dense_is_refused_with_the_amount() {
    let folder = Folder::new();
    let path = folder.file("a.mtx", format!("{BANNER}8000000 8000000 1\n1 1 1\n"));
    let message = refusal(2, move |world| read_dense(world, &path));
    assert!(message.starts_with("not enough memory: this needs 465.7 TiB"), "{message}");
}

#[test]
fn a_sum_that_overflows_does_not_replace_the_file() {
    let folder = Folder::new();
    let content = format!("{BANNER}3 3 3\n1 1 1\n3 2 1e308\n3 2 1e308\n");
    let (input, output) = (folder.file("a.mtx", &content), folder.file("b.mtx", "earlier"));
    for (ranks, format) in [(1, Format::Coordinate), (3, Format::Coordinate), (3, Format::Array)] {
        let message = refusal(ranks, |world| convert(&MatrixFile::open(world, &input)?, &output, format));
        assert!(message.contains("row 3, column 2 is not a finite number"), "{message}");
        assert_eq!(std::fs::read_to_string(&output).unwrap(), "earlier");
    }
}

#[test]
fn bad_binary_files() {
    let vector = |descr, values| {
        npy(&format!("{{'descr': '{descr}', 'fortran_order': False, 'shape': (2,)}}"), &doubles(values))
    };
    assert_refused(vector("<f8", &[1.0, f64::NAN]), "entry 2: NaN at [1, 0] is not a finite number");
    assert_refused(vector("<f8", &[1.0, 2.0, 3.0]), "8 more bytes");
    assert_refused(vector("|O", &[]), "dtype `|O` is not supported");
    assert_refused(b"\x93NUMPY\x09\x00", "unknown .npy version 9");

    let pair = |version: u8, words: &[u64]| {
        [b"TLINDEX".to_vec(), vec![version], words.iter().flat_map(|word| word.to_le_bytes()).collect()]
            .concat()
    };
    assert_pair_refused(pair(2, &[2, 2, 0]), Some(&[]), "format version 2");
    assert_pair_refused(pair(1, &[2, 2, 2, 1, 1, 1, 3]), Some(&[1.0, 2.0]), "a.idx, entry 2: column index 3");
    assert_pair_refused("2 2 2\n1 1\n2 2\n", Some(&[1.0]), "a.val, entry 2: the file ends after 1 of its 2");
    assert_pair_refused(
        "2 2 2\n1 1\n2 2\n",
        Some(&[1.0, f64::INFINITY]),
        "a.val, entry 2: inf is not a finite",
    );
    assert_pair_refused("1 1 1\r1 1\r", Some(&[1.0]), "carriage return alone");
    assert_pair_refused("", Some(&[1.0]), "a.idx: the file is empty");
    assert_pair_refused("1 1\n", Some(&[1.0]), "does not state the matrix's shape");
}

#[test]
fn an_entry_beside_its_mirror_image_is_refused() {
    for (kind, below, above) in [
        ("real symmetric", "1", "1"),
        ("pattern symmetric", "", ""),
        ("integer skew-symmetric", "1", "-1"),
        ("complex hermitian", "1 2", "1 -2"),
    ] {
        // The two are far apart, so that different ranks read them.
        let between: String = (2..9000).map(|row| format!("{row} 1 {below}\n")).collect();
        let size = "9000 9000 9000";
        assert_refused(
            format!(
                "%%MatrixMarket matrix coordinate {kind}\n{size}\n7000 5 {below}\n{between}5 7000 {above}\n"
            ),
            "as in the entries (7000, 5) and (5, 7000)",
        );
    }
}

#[test]
fn a_number_that_would_be_altered_is_refused() {
    let integers = BANNER.replace("real", "integer");
    assert_refused(
        format!("{integers}1 1 1\n1 1 9007199254740993\n"),
        "line 3: `9007199254740993` is an integer",
    );
    assert_refused(format!("{integers}2 2 2\n2 1 9007199254740992\n2 1 1\n"), "for (2, 1) reach 2^53");
    assert_refused(format!("{BANNER}1 1 1\n1 1 1D-400\n"), "line 3: `1D-400` is too close to zero");
    let one = |descr, bytes: [u8; 8]| {
        npy(&format!("{{'descr': '{descr}', 'fortran_order': False, 'shape': (1,)}}"), &bytes)
    };
    assert_refused(one("<i8", i64::MAX.to_le_bytes()), "9223372036854775807 at [0, 0] is an integer");
    assert_refused(one(">i8", (-(1_i64 << 53) - 1).to_be_bytes()), "-9007199254740993 at [0, 0]");
    assert_refused(one("<u8", u64::MAX.to_le_bytes()), "18446744073709551615 at [0, 0]");
}
