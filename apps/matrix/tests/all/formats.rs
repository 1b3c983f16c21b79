//! Every format gives the right values, on any rank count.

use std::fs;

use tierlink_matrix::{
    Complex, Complex32, Dense, Format, Layout, MatrixFile, OpenOptions, Random, Scalar, Shape, Summary,
};
use tierlink_matrix::{convert, generate, write_dense};

use crate::{Folder, assert_entries, doubles, npy, on_ranks, read_dense, refusal};

fn assert_reads(content: impl AsRef<[u8]>, expected: &'static [&[f64]]) {
    let folder = Folder::new();
    let path = folder.file("a", content);
    on_ranks(2, move |world| {
        let matrix = read_dense(world, &path)?;
        assert_eq!(matrix.shape(), Shape::new(expected.len(), expected[0].len()));
        assert_entries(&matrix, |row, col| expected[row][col]);
        Ok(())
    });
}

#[test]
fn matrix_market_as_people_write_it() {
    let text = "\u{feff}%%MatrixMarket  MATRIX Coordinate\tReal General\r\n\r\n% note\r\n  2 3   5 \r\n\
                1 1 -.03\r\n\r\n\t2\t3\t12.\r\n% note\r\n+1 0000000002 1.5D-04 % note\r\n2 1 1\r\n2 1 +2e0";
    assert_reads(text, &[&[-0.03, 1.5e-4, 0.0], &[3.0, 0.0, 12.0]]);
}

#[test]
fn matrix_market_with_symmetry() {
    let market = |rest: &str| format!("%%MatrixMarket matrix {rest}");
    assert_reads(market("coordinate pattern symmetric\n2 2 2\n1 1\n2 1\n"), &[&[1.0, 1.0], &[1.0, 0.0]]);
    assert_reads(market("coordinate integer skew-symmetric\n2 2 1\n2 1 7\n"), &[&[0.0, -7.0], &[7.0, 0.0]]);
    assert_reads(market("array real symmetric\n2 2\n1\n2\n3\n"), &[&[1.0, 2.0], &[2.0, 3.0]]);
    let skew = market("array real skew-symmetric\n3 3\n1\n2\n3\n");
    assert_reads(skew, &[&[0.0, -1.0, -2.0], &[1.0, 0.0, -3.0], &[2.0, 3.0, 0.0]]);
}

#[test]
fn a_symmetric_array_that_spans_many_pieces() {
    let values: String =
        (0..150).flat_map(|col| (col..150).map(move |row| format!("{}\n", row * 1000 + col))).collect();
    let folder = Folder::new();
    let path = folder.file("a.mtx", format!("%%MatrixMarket matrix array real symmetric\n150 150\n{values}"));
    on_ranks(4, move |world| {
        assert_entries(&read_dense(world, &path)?, |row, col| (row.max(col) * 1000 + row.min(col)) as f64);
        Ok(())
    });
}

#[test]
fn a_hermitian_matrix_survives_conversion() {
    let folder = Folder::new();
    let path =
        folder.file("a.mtx", "%%MatrixMarket matrix coordinate complex hermitian\n2 2 2\n1 1 1 0\n2 1 3 4\n");
    let copy = folder.path("b.mtx");
    let entries = on_ranks(3, move |world| {
        convert(&MatrixFile::open(world, &path)?, &copy, Format::Coordinate)?;
        let file = MatrixFile::open(world, &copy)?;
        assert_eq!(Summary::of(&file)?.frobenius, 51_f64.sqrt());
        Ok(file.read_sparse(Layout::blocks(file.shape(), Shape::new(3, 1))?)?.entries().collect::<Vec<_>>())
    });
    let value = |re, im| Complex { re, im };
    assert_eq!(
        entries.concat(),
        [(0, 0, value(1.0, 0.0)), (0, 1, value(3.0, -4.0)), (1, 0, value(3.0, 4.0))]
    );
}

#[test]
fn npy_in_both_orders_and_other_types() {
    let values = doubles(&[1.0, 2.0, 3.0, 4.0, 5.0, 6.0]);
    let by_row = npy("{'descr': '<f8', 'fortran_order': False, 'shape': (2, 3), }\n", &values);
    assert_reads(by_row, &[&[1.0, 2.0, 3.0], &[4.0, 5.0, 6.0]]);
    let by_column = npy("{'shape': (2L, 3L), 'fortran_order': True, 'descr': '<f8'}", &values);
    assert_reads(by_column, &[&[1.0, 3.0, 5.0], &[2.0, 4.0, 6.0]]);
    let vector =
        |descr, bytes| npy(&format!("{{'descr': '{descr}', 'fortran_order': False, 'shape': (2,)}}"), bytes);
    assert_reads(vector(">i2", &[0xff, 0xfe, 1, 0]), &[&[-2.0], &[256.0]]);
    assert_reads(vector("|u1", &[255, 1]), &[&[255.0], &[1.0]]);
    assert_reads(vector("<f4", &[0, 0, 0xc0, 0x3f, 0, 0, 0, 0]), &[&[1.5], &[0.0]]);
}

#[test]
fn pairs_without_a_header() {
    let binary: Vec<u8> = [1_u64, 2, 2, 1].iter().flat_map(|index| index.to_le_bytes()).collect();
    for indices in [b"1 2\n2 1\n".to_vec(), binary] {
        let folder = Folder::new();
        let path = folder.file("indices", indices);
        let options =
            OpenOptions::new().values(folder.file("values", doubles(&[5.0, 6.0]))).shape(Shape::new(2, 2));
        let columns = on_ranks(2, move |world| options.open(world, &path)?.read_columns());
        assert_eq!(columns[1], [0.0, 6.0, 5.0, 0.0]);
    }
}

#[test]
fn every_format_is_written_alike_from_any_layout_and_reads_back_exactly() {
    let (shape, random) = (Shape::new(300, 230), Random::new(7));
    for format in
        [Format::Coordinate, Format::Array, Format::Npy, Format::Pair, Format::PairText, Format::Csv]
    {
        let folder = Folder::new();
        let extension = if format == Format::Csv { "csv" } else { "idx" };
        let [alone, together] = ["alone", "together"].map(|name| folder.path(name).with_extension(extension));
        let path = alone.clone();
        on_ranks(1, move |world| generate(world, random, shape, None, &path, format));
        let path = together.clone();
        on_ranks(6, move |world| {
            write_dense(&random.dense(world, Layout::cyclic(shape, 7, Shape::new(3, 2))?)?, &path, format)?;
            assert_entries(&read_dense(world, &path)?, |row, col| random.entry(row, col));
            Ok(())
        });
        assert!(fs::read(alone).unwrap() == fs::read(together).unwrap(), "{format}");
    }
}

fn assert_reads_back<T: Scalar>(descr: &str) {
    let folder = Folder::new();
    let entry = |row, col| T::from_parts(Random::new(1).entry(row, col), Random::new(2).entry(row, col));
    for format in [Format::Coordinate, Format::Array, Format::Npy] {
        on_ranks(2, |world| {
            let layout = Layout::cyclic(Shape::new(7, 5), 2, Shape::new(2, 1))?;
            let matrix = Dense::from_fn_as(world, layout.clone(), entry)?;
            write_dense(&matrix, folder.path("a"), format)?;
            let copy = MatrixFile::open(world, folder.path("a"))?.read_dense_as::<T>(layout)?;
            assert_eq!(copy.local(), matrix.local(), "{format}");
            Ok(())
        });
    }
    assert!(String::from_utf8_lossy(&fs::read(folder.path("a")).unwrap()).contains(descr));
}

#[test]
fn every_scalar_reads_back_exactly() {
    assert_reads_back::<f32>("'<f4'");
    assert_reads_back::<Complex32>("'<c8'");
    assert_reads_back::<Complex>("'<c16'");
}

#[test]
fn what_a_scalar_or_a_format_cannot_hold_is_refused() {
    let folder = Folder::new();
    let path = folder.file("a.mtx", "%%MatrixMarket matrix array complex general\n2 1\n1 2\n3 4e38\n");
    let too_large = refusal(2, |world| MatrixFile::open(world, &path)?.read_columns_as::<Complex32>());
    assert!(too_large.contains("row 2, column 1 is too large for single precision"), "{too_large}");
    for format in [Format::Csv, Format::Pair] {
        let message = refusal(2, |world| convert(&MatrixFile::open(world, &path)?, folder.path("b"), format));
        assert!(message.contains("has no complex numbers"), "{message}");
    }
}

#[test]
fn all_ranks_together_read_a_file_once() {
    for format in [Format::Coordinate, Format::Pair, Format::PairText] {
        let folder = Folder::new();
        let path = folder.path("a.idx");
        let reads = on_ranks(7, move |world| {
            generate(world, Random::new(1), Shape::new(3000, 2000), Some(50_001), &path, format)?;
            let file = MatrixFile::open(world, &path)?;
            let Summary { nonzeros, file_bytes, bytes_read, .. } = Summary::of(&file)?;
            assert_eq!(nonzeros, 50_001);
            assert!((file_bytes..file_bytes * 101 / 100).contains(&bytes_read));
            Ok(file.bytes_read() as f64 / file_bytes as f64)
        });
        assert!(reads.iter().all(|&part| part < 0.17), "{format}: {reads:?}");
    }
}

#[test]
fn triangles_may_be_mixed_and_large_integers_exact() {
    let mixed = "%%MatrixMarket matrix coordinate real symmetric\n3 3 3\n2 1 1\n1 3 2\n1 3 4\n";
    assert_reads(mixed, &[&[0.0, 1.0, 6.0], &[1.0, 0.0, 0.0], &[6.0, 0.0, 0.0]]);
    let large =
        "%%MatrixMarket matrix coordinate integer general\n1 2 3\n1 1 9007199254740994\n1 2 1\n1 2 2\n";
    assert_reads(large, &[&[9_007_199_254_740_994.0, 3.0]]);
}

#[test]
fn conversion_keeps_every_bit() {
    let folder = Folder::new();
    let text = "%%MatrixMarket matrix array real general\n3 1\n-0e0\n5e-324\n1.7976931348623157e308\n";
    let (path, binary, copy) = (folder.file("a.mtx", text), folder.path("a.npy"), folder.path("b.mtx"));
    on_ranks(2, |world| {
        convert(&MatrixFile::open(world, &path)?, &binary, Format::Npy)?;
        convert(&MatrixFile::open(world, &binary)?, &copy, Format::Array)
    });
    assert_eq!(fs::read_to_string(copy).unwrap(), text);
}
