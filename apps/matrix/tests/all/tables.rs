//! Tables as people, programs and spreadsheets save them.

use tierlink_matrix::{MatrixFile, Shape};

use crate::{Folder, on_ranks, refusal};

/// The shape, and the values column by column.
fn read(content: impl AsRef<[u8]>) -> (Shape, Vec<f64>) {
    let folder = Folder::new();
    let path = folder.file("a.csv", content);
    let read =
        |world: &_| MatrixFile::open(world, &path).and_then(|file| Ok((file.shape(), file.read_columns()?)));
    on_ranks(2, read).remove(1)
}

#[test]
fn one_matrix_in_many_spellings() {
    let expected = (Shape::new(2, 2), vec![4.5, -1.0, 1200.0, 3.0]);
    for text in [
        "4.5,1200\n-1,3",
        "\u{feff}4.5, 1200,\r\n,,\r\n-1, 3,\r\n\r\n",
        "4.5,1200\r-1,3\r",
        "sep=;\n4,5;1.200\n\u{2212}1;3\n",
        "4,5\t1\u{a0}200\n-1\t3\n",
        "4,5 1200,0\n-1,0 3,0\n",
        "\"4.5\",\"1,200\"\n\"-1\",\"3\"\n",
        "\"4,5\",\"1.200,00\"\n-1,3\n",
        "# made by savetxt\n  0.45D+01   1.2Q3 # first\n -1.  +3\n",
        "Stiffness of run 7\n\nx,y\nN/m,N/m\n4.5,1200\n-1,3\n",
        "Run 3 of May\n4.5 1200\n-1 3\n",
        ",,\n,4.5,,1200\n,-1,,3\n",
        "name;x;y\nfirst row;4.5;1200\nsecond;-1;3\n",
        "x,y,Remarks\n4.5,1200,checked by Kim\n-1,3,\n",
        "x;note;y\nN/m;;N/m\n4,5;;1200\n-1;\"a guess; see above\";3\n",
        "x,y,name\n4.5,1200,first\n-1,3,second\n",
        "name\tx\ty\tnote\nfirst\t4.5\t1200\taverage\nsecond\t-1\t3\n",
        "strain,stress\n,MPa\n4.5,1200\n-1,3\n",
        "x,y,remark\n4.5,1200,fine\n-1,3,none\n",
        "name,x,y\n\"% water\",4.5,1200\n# taken on 3 May\nash,-1,3\n",
        ",0,1\n0,4.5,1200\n1,-1,3\n",
        "\"\",\"V1\",\"V2\"\n\"1\",4.5,1200\n\"2\",-1,3\n",
        "\"V1\" \"V2\"\n\"1\" 4.5 1200\n\"2\" -1 3\n",
    ] {
        assert_eq!(read(text), expected, "{text:?}");
    }
    let unicode = "\u{feff}4.5\t1200\r\n-1\t3\r\n".encode_utf16();
    assert_eq!(read(unicode.flat_map(u16::to_le_bytes).collect::<Vec<_>>()), expected);
    assert_eq!(read(b"L\xe4nge;Breite\n4,5;1200\n-1;3\n"), expected);
}

#[test]
fn single_columns_and_rare_numbers() {
    assert_eq!(read("b\n6\n0.25-101\n"), (Shape::new(2, 1), vec![6.0, 0.25e-101]));
    assert_eq!(read("load,Remarks\n6.5,checked\n7,\n"), (Shape::new(2, 1), vec![6.5, 7.0]));
    assert_eq!(read("Run of May\n\"\"\nload\n6.5\n").1, [6.5]);
    assert_eq!(read("1,234;2\n").1, [1.234, 2.0]);
    assert_eq!(read("1.234\n2\n").1, [1.234, 2.0]);
    assert_eq!(read("0,1\n1,0\n").1, [0.0, 1.0, 1.0, 0.0]);
}

#[test]
fn a_comma_between_digits_is_settled_by_the_file_or_refused() {
    let (one, two) =
        ((Shape::new(3, 1), vec![6.5, -7.25, 8.0]), (Shape::new(3, 2), vec![6.0, -7.0, 8.0, 5.0, 25.0, 0.0]));
    for (text, expected) in [
        ("sep=;\n6,5\n-7,25\n8,0\n", &one),
        ("6,5;\n-7,25;\n8,0;\n", &one),
        ("\"6,5\"\n\"-7,25\"\n8\n", &one),
        ("sep=,\n6,5\n-7,25\n8,0\n", &two),
        ("a,b\n6,5\n-7,25\n8,0\n", &two),
        ("6, 5\n-7, 25\n8, 0\n", &two),
        ("6,5\n-7,25\n8,0.0\n", &two),
    ] {
        assert_eq!(&read(text), expected, "{text:?}");
    }
    let folder = Folder::new();
    for text in [
        "6,5\n7,25\n8,0\n",
        "Force, kN\n6,5\n7,25\n8,0\n",
        "1,5E-03\n1.200,5\n2,0\n",
        "1,200.5\n2,300\n4,100\n",
        "6,5\n7,25\n",
    ] {
        let path = folder.file("b.csv", text);
        let message = refusal(2, |world| MatrixFile::open(world, &path)?.check_columns());
        assert!(message.contains("may be two numbers, or one"), "{text:?}: {message}");
    }
}

#[test]
fn a_doubtful_table_is_refused() {
    let folder = Folder::new();
    for (text, expected) in [
        ("1,2\n3\n", "line 2: column 2 of `3` is empty"),
        ("1,,2\n3,4,5\n", "line 2: column 2 holds `4`, but is empty in line 1"),
        ("1,2\n#N/A,4\n", "line 2: `#N/A` is not a number"),
        ("NaN,NaN\n1,2\n", "line 1: `NaN` is not a finite number"),
        ("1,2x\n3,4\n5,6\n", "line 1: `2x` is not a number"),
        ("1.O\n2\n", "line 1: `1.O` is not a number"),
        ("O.5,1\n3,4\n", "line 2: the row starts with `3`"),
        ("a,1\nb,2\nTotal,3\n", "line 3: the row `Total`"),
        ("x,name\n1,a\n2,b\n3,Sum\n", "line 4: the row `Sum`"),
        ("x,y\n1,about 2\n3,4\n", "line 3: column 2 holds `4`, but has no number in line 2"),
        ("name,x,y\na,1,(2)\nb,3,4\n", "line 2: `(2)` is not a number"),
        ("1,2,fine\n3,4,fine\n", "line 1: `fine` is not a number; a column of notes needs a heading"),
        ("load\n\u{ff16}\n7\n", "line 2: `\u{ff16}` is not a number"),
        ("x;y;load\n1;2;5 kN\n3;4;6 kN\n", "line 2: `5 kN` is not a number"),
        ("x;y;price\n1;2;EUR 4,50\n3;4;EUR 5,50\n", "line 2: `EUR 4,50` is not a number"),
        ("name,x,y\nmass,1,2\n% water,3,4\nash,5,6\n", "line 3: this may be a comment or a row"),
        ("name,x,y\n% water,3,4\nash,5,6\n", "line 2: this may be a comment or a row"),
        ("load\n~6.5\n7\n", "line 2: `~6.5` is not a number"),
        ("load\n\"\"\n7\n", "line 2: the cell is empty"),
        ("6\n7\n\"\"\n", "line 3: the cell is empty"),
        ("1,234\t2\n", "`1,234` in line 1 may have a decimal mark or a thousands separator"),
        ("1.234;2,5\n", "`1.234` in line 1 may have"),
        ("1.5;2,5\n", "`2,5` has another decimal mark"),
        ("6,5\n7,05\n", "line 2: `7,05` may be two numbers"),
        ("0,1\n4,1\n1,3\n", "line 1: this may be a row of the matrix, or pandas'"),
        ("5%,1\n", "line 1: expected a banner"),
        (&"y\n".repeat(99), "line 1: expected a banner"),
        ("title\n 4 1 1 2\nRUA   2 2 4 0\n(16I5) (16I5)\n", "Rutherford-Boeing"),
        ("MATLAB 5.0 MAT-file\0", "MATLAB"),
    ] {
        let path = folder.file("a.csv", text);
        let message = refusal(2, |world| MatrixFile::open(world, &path));
        assert!(message.contains(expected), "{text:?}: {message}");
    }
}
