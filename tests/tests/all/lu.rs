//! `tierlink lu` and `tierlink matrix` on real processes.

use std::collections::HashMap;
use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::process::Command;

use serde_json::Value;
use tempfile::TempDir;
use tierlink_tests::{Finished, Grid, Run, repository, tierlink, tierlink_path};

/// Runs `tierlink WORDS` in `folder`, as a job with `options`.
fn job(folder: &Path, options: &str, words: &str) -> Finished {
    tierlink(&format!("run {options} tierlink {words}")).current_dir(folder).finish()
}

fn folder_with(files: &[(&str, &str)]) -> TempDir {
    let folder = TempDir::new().unwrap();
    for (name, rest) in files {
        fs::write(folder.path().join(name), format!("%%MatrixMarket matrix {rest}")).unwrap();
    }
    folder
}

/// The values of a Matrix Market array.
fn array(text: &str) -> Vec<f64> {
    text.lines().skip(2).map(|line| line.parse().unwrap()).collect()
}

fn number(report: &Value, key: &str) -> f64 {
    report[key].as_f64().unwrap_or_else(|| panic!("no number {key} in {report}"))
}

#[test]
fn a_generated_system_is_the_same_alone_and_on_a_grid() {
    let alone = tierlink("lu --size 150 --json").finish().succeeds().json();
    let spread = job(Path::new("."), "-n 6", "lu --size 150 --grid 3x2 --block 7 --json").succeeds().json();
    assert!(number(&alone, "residual") < 16.0 && number(&spread, "residual") < 16.0);
    assert!(number(&spread, "seconds") > 0.0 && number(&spread, "gflops") > 0.0);
    assert!((number(&alone, "condition") / number(&spread, "condition") - 1.0).abs() < 1e-6);
}

#[test]
fn solving_undoes_multiplying_through_every_format() {
    let folder = TempDir::new().unwrap();
    for words in [
        "matrix generate --size 60 a.npy",
        "matrix convert a.npy a.idx",
        "matrix generate --size 60x3 --seed 2 x.mtx",
        "matrix multiply a.npy x.mtx b.npy",
        "lu --matrix a.idx --rhs b.npy --refine --output solved.mtx",
    ] {
        job(folder.path(), "-n 3", words).succeeds();
    }
    let [x, solved] =
        ["x.mtx", "solved.mtx"].map(|name| array(&fs::read_to_string(folder.path().join(name)).unwrap()));
    assert_eq!(solved.len(), 180);
    assert!(x.iter().zip(solved).all(|(x, solved)| (x - solved).abs() < 1e-10));
}

#[test]
fn what_cannot_be_solved_gets_one_plain_message_and_no_output() {
    let folder = folder_with(&[
        ("singular.mtx", "array real general\n2 2\n1\n2\n2\n4\n"),
        ("good.mtx", "array real general\n1 1\n2\n"),
        ("wide.mtx", "array real general\n1 2\n1\n2\n"),
        ("complex.mtx", "array complex general\n1 1\n1 2\n"),
        ("huge.mtx", "array real general\n1 1\n1e39\n"),
        ("close.mtx", "array real general\n2 2\n1\n1\n1\n1.000000001\n"),
        ("bad.mtx", "coordinate real general\n2 2 2\n1 1 1\n3 1 1\n"),
    ]);
    for (words, status, expected) in [
        ("--matrix singular.mtx", 1, "singular"),
        ("--matrix wide.mtx", 2, "rectangular 1x2"),
        ("--matrix singular.mtx --precision mixed", 1, "singular"),
        ("--matrix close.mtx --precision single", 1, "single precision cannot solve"),
        ("--matrix huge.mtx --precision single", 2, "too large for single precision"),
        ("--size 1 --rhs complex.mtx", 2, "complex too"),
        ("--size 10 --threads 0", 2, "threads must be from 1"),
        ("--matrix bad.mtx", 2, "bad.mtx, line 4: row index 3"),
        ("--matrix missing.mtx", 2, "cannot read missing.mtx"),
        ("--matrix good.mtx --rhs singular.mtx", 2, "columns of 1 rows"),
        ("--size 10 --grid 2x2", 2, "needs 4 ranks, but there are 3"),
        ("--size 10000000", 2, "not enough memory: this needs 727.6 TiB"),
    ] {
        let finished = job(folder.path(), "-n 3", &format!("lu {words} --output x.mtx")).exits(status);
        assert_eq!(finished.stderr.matches("error:").count(), 1, "{}", finished.stderr);
        finished.says(expected);
        assert!(!folder.path().join("x.mtx").exists());
    }
}

#[test]
fn a_complex_system_is_solved_in_every_precision_through_both_formats() {
    // The solution is (1 + 2i, -i).
    let folder = folder_with(&[
        ("a.mtx", "coordinate complex hermitian\n2 2 3\n1 1 2 0\n2 1 1 1\n2 2 3 0\n"),
        ("b.mtx", "array complex general\n2 1\n1 3\n-1 0\n"),
    ]);
    let run = |words: &str| job(folder.path(), "-n 2", words);
    run("matrix convert a.mtx a.npy").succeeds();
    for (matrix, precision) in [("a.mtx", "double"), ("a.npy", "mixed"), ("a.npy", "single")] {
        let words =
            format!("lu --matrix {matrix} --rhs b.mtx --precision {precision} --refine -o x.npy --json");
        let report = run(&words).succeeds().json();
        assert!(report["complex"] == true && report["precision"] == precision, "{report}");
        run("matrix convert x.npy x.mtx --format array").succeeds();
        let text = fs::read_to_string(folder.path().join("x.mtx")).unwrap();
        let parts =
            text.lines().skip(2).flat_map(str::split_whitespace).map(|part| part.parse::<f64>().unwrap());
        let errors: Vec<f64> =
            parts.zip([1.0, 2.0, 0.0, -1.0]).map(|(x, expected)| (x - expected).abs()).collect();
        let tolerance = if precision == "single" { 1e-6 } else { 1e-15 };
        assert!(errors.len() == 4 && errors.iter().all(|&error| error < tolerance), "{text}");
    }
    run("lu --matrix a.mtx -o x.csv").exits(2).says("has no complex numbers");
}

#[test]
fn the_report_says_what_was_really_used() {
    let folder = folder_with(&[("a.mtx", "array real general\n2 2\n1\n1\n1\n1.000000001\n")]);
    let text = job(folder.path(), "-n 3", "lu --matrix a.mtx --precision mixed --block 2 --threads 2")
        .succeeds()
        .stdout;
    assert!(text.contains("double, and not mixed: the matrix is too ill-conditioned"), "{text}");
    assert!(text.contains("ranks of 2 threads (2 of them idle)"), "{text}");
}

#[test]
fn decimal_commas_are_not_taken_for_two_right_hand_sides() {
    let folder = TempDir::new().unwrap();
    for (name, text) in [("a.csv", "2,0\n0,4\n"), ("b.csv", "6,5\n1,5\n"), ("one.csv", "sep=;\n6,5\n1,5\n")] {
        fs::write(folder.path().join(name), text).unwrap();
    }
    let solve =
        |rhs| tierlink(&format!("lu --matrix a.csv --rhs {rhs} -o x.mtx")).current_dir(&folder).finish();
    solve("b.csv").exits(2).says("b.csv, line 1: `6,5` may be two numbers");
    solve("one.csv").succeeds();
    assert_eq!(array(&fs::read_to_string(folder.path().join("x.mtx")).unwrap()), [3.25, 0.375]);
}

#[test]
fn an_ill_conditioned_system_is_solved_with_a_warning() {
    let folder = folder_with(&[("a.mtx", "array real general\n2 2\n1\n1\n1\n1.00000000000001\n")]);
    job(folder.path(), "-n 2", "lu --matrix a.mtx").succeeds().says("warning: the matrix is ill-conditioned");
}

#[test]
fn a_badly_scaled_system_is_solved_by_default() {
    let folder = folder_with(&[
        ("a.mtx", "array real general\n2 2\n2\n1\n2e20\n1\n"),
        ("b.mtx", "array real general\n2 1\n2e20\n2\n"),
    ]);
    for command in ["lu", "run -n 2 tierlink lu --grid 2x1 --block 1", "solve --no-history"] {
        let words = format!("{command} --matrix a.mtx --rhs b.mtx -o x.mtx");
        let finished = tierlink(&words).current_dir(&folder).finish().succeeds();
        assert!(!finished.stderr.contains("ill-conditioned"), "{}", finished.stderr);
        assert_eq!(array(&fs::read_to_string(folder.path().join("x.mtx")).unwrap()), [1.0, 1.0]);
        fs::remove_file(folder.path().join("x.mtx")).unwrap();
    }
}

#[test]
fn no_command_writes_under_a_false_name_or_over_a_file_that_was_not_meant() {
    let folder = folder_with(&[("a.mtx", "array real general\n1 1\n2\n"), ("b.val", ""), ("locked.mtx", "")]);
    fs::set_permissions(folder.path().join("locked.mtx"), fs::Permissions::from_mode(0o444)).unwrap();
    let run = |words: &str| tierlink(words).current_dir(&folder).finish();
    run("matrix convert a.mtx pair.idx").succeeds();
    let contents = || {
        let paths = fs::read_dir(&folder).unwrap().map(|entry| entry.unwrap().path());
        paths.map(|path| (path.clone(), fs::read(path).unwrap())).collect::<HashMap<_, _>>()
    };
    let before = contents();
    for command in [
        "matrix convert a.mtx",
        "matrix generate --size 2",
        "matrix multiply a.mtx a.mtx",
        "lu --size 2 -o",
        "solve --no-history --size 2 -o",
    ] {
        for (name, cause) in [
            ("x.tar.gz", "does not write .tar"),
            ("x.xlsx", "does not write .xlsx"),
            ("b.idx", "not part of that pair"),
            ("locked.mtx", "write-protected"),
        ] {
            run(&format!("{command} {name}")).exits(2).says(cause);
        }
    }
    for command in ["lu", "solve --no-history"] {
        run(&format!("{command} --matrix a.mtx --rhs pair.idx -o pair.IDX"))
            .exits(2)
            .says("cannot write pair.val");
    }
    assert_eq!(contents(), before);
}

#[test]
fn ranks_that_find_different_files_under_one_name_solve_nothing() {
    let folder = folder_with(&[("a.mtx", "array real general\n1 1\n2\n")]);
    for rank in 0..2 {
        let own = folder.path().join(rank.to_string());
        fs::create_dir(&own).unwrap();
        fs::write(
            own.join("own.mtx"),
            format!("%%MatrixMarket matrix array real general\n1 1\n{}\n", rank + 3),
        )
        .unwrap();
    }
    for words in ["--matrix own.mtx", "--matrix ../a.mtx --rhs own.mtx"] {
        let mut command = tierlink("run -H a,b -n 2 --emulate sh -c");
        command.arg(format!("cd $TIERLINK_RANK && exec \"$0\" lu {words}")).arg(tierlink_path());
        command.current_dir(&folder).finish().exits(2).says("own.mtx: different files have this name");
    }
}

type Sample = HashMap<String, String>;

/// The rows of `expected.tsv`, which `tests/matrices/generate` has computed with SciPy.
fn samples() -> Vec<Sample> {
    let table = fs::read_to_string(repository("tests/matrices/expected.tsv")).unwrap();
    let mut rows = table.lines().map(|line| line.split('\t').map(str::to_owned));
    let names = rows.next().unwrap();
    rows.map(|row| names.clone().zip(row).collect()).collect()
}

#[track_caller]
fn assert_close(found: f64, sample: &Sample, column: &str, scale: f64) {
    let expected: f64 = sample[column].parse().unwrap();
    assert!(
        (found - expected).abs() <= 1e-9 * scale.abs(),
        "{column} of {}: {found}, not {expected}",
        sample["file"]
    );
}

fn assert_solution(sample: &Sample, report: &Value, solution: &str) {
    let x = array(solution);
    let norm = x.iter().map(|x| x * x).sum::<f64>().sqrt();
    assert!(number(report, "residual") < 16.0);
    assert_close(norm, sample, "x_norm2", norm);
    assert_close(x[0], sample, "x_first", norm);
    assert_close(x[x.len() - 1], sample, "x_last", norm);
    let ratio = number(report, "condition") / sample["cond1"].parse::<f64>().unwrap();
    assert!((0.33..1.01).contains(&ratio), "condition of {}: {ratio} of the true one", sample["file"]);
}

fn solve_sample(sample: &Sample, options: &str) {
    let folder = TempDir::new().unwrap();
    let mut command: Command = tierlink(&format!("run {options} tierlink lu --json --output x.mtx --matrix"));
    let finished =
        command.arg(repository("tests/matrices").join(&sample["file"])).current_dir(&folder).finish();
    match sample["status"].as_str() {
        "nonsingular" => {
            let report = finished.succeeds().json();
            assert_solution(sample, &report, &fs::read_to_string(folder.path().join("x.mtx")).unwrap());
        }
        // The table has no solution for these.
        "complex" => assert!(number(&finished.succeeds().json(), "residual") < 16.0),
        status => drop(finished.exits(if status == "singular" { 1 } else { 2 }).says(status)),
    }
}

fn badly_scaled() -> Sample {
    samples().into_iter().find(|sample| sample["file"] == "badly-scaled.mtx").unwrap()
}

#[test]
fn every_sample_has_its_expected_values_and_solution() {
    for (sample, ranks) in
        samples().iter().flat_map(|sample| [1, 3, 4, 7].map(|ranks| (sample, format!("-n {ranks}"))))
    {
        let info =
            job(&repository("tests/matrices"), &ranks, &format!("matrix info --json {}", sample["file"]))
                .succeeds()
                .json();
        for key in ["format", "field", "symmetry"] {
            assert_eq!(info[key], sample[key]);
        }
        for key in [
            "rows",
            "cols",
            "stored",
            "entries",
            "nonzeros",
            "sum_re",
            "sum_im",
            "frobenius",
            "norm1",
            "norm_inf",
        ] {
            assert_close(number(&info, key), sample, key, number(&info, key));
        }
        solve_sample(sample, &ranks);
    }
}

#[test]
fn a_sample_is_solved_over_tcp_and_quic_on_one_to_seven_ranks() {
    for transport in ["tcp", "quic"] {
        (1..=7)
            .for_each(|ranks| solve_sample(&badly_scaled(), &format!("-n {ranks} --transport {transport}")));
    }
}

#[test]
#[ignore = "needs root and sshd"]
fn a_sample_is_solved_on_four_sites() {
    let folder = TempDir::new().unwrap();
    let mut script =
        Grid::new("2,2,2,2").script(r#"run tierlink lu --json --matrix "$MATRIX" --output "$SOLUTION""#);
    script
        .env("MATRIX", repository("tests/matrices/badly-scaled.mtx"))
        .env("SOLUTION", folder.path().join("x.mtx"));
    let report = script.finish().succeeds().json();
    assert_eq!(report["ranks"], 16);
    assert_solution(&badly_scaled(), &report, &fs::read_to_string(folder.path().join("x.mtx")).unwrap());
}

#[test]
#[ignore = "needs root and sshd"]
fn hosts_that_share_no_files_read_and_write_through_the_first() {
    let script = r#"
        cd "$(mktemp -d)" && trap 'rm -r "$PWD"' EXIT
        tierlink matrix generate --size 400 alone.mtx
        run tierlink matrix convert "$PWD/alone.mtx" "$PWD/together.mtx"
        cmp alone.mtx together.mtx
    "#;
    Grid::new("1,1").isolate().script(script).finish().succeeds();
}
