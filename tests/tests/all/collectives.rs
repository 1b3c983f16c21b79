//! `tierlink bench` and `tierlink explain`.

use std::fs;
use std::process::Command;

use tierlink_tests::*;

/// Three sites of four ranks, on uplinks of 10 MB/s that are 20 ms apart.
fn three_sites() -> tempfile::TempDir {
    let site = |name| {
        format!(
            "[[site]]\nname = '{name}'\nuplink = {{ latency = '10ms', bandwidth = '10MB/s' }}\n\
             [[site.cluster]]\nname = '{name}c'\nnodes = '{name}[1-2]'\nslots = 2\n"
        )
    };
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("grid.toml"), ["a", "b", "c"].map(site).concat()).unwrap();
    folder
}

fn in_folder(folder: &tempfile::TempDir, words: &str) -> Command {
    let mut command = tierlink(words);
    command.current_dir(folder.path());
    command
}

#[test]
fn explain_predicts_time_and_traffic_beside_a_flat_algorithm() {
    let words = "explain bcast --topology grid.toml --bytes 10MB --map-by node --root 5 --json";
    let json = in_folder(&three_sites(), words).finish().succeeds().json();
    let seconds = json["predicted_seconds"].as_f64().unwrap();
    assert!((1.02..1.2).contains(&seconds), "{json}");
    assert!((1.0..seconds).contains(&json["limit_seconds"].as_f64().unwrap()), "{json}");
    assert!(json["flat_seconds"].as_f64().unwrap() > 1.5 * seconds, "{json}");
    assert_eq!(json["predictions"][0]["traffic"]["between_sites"]["bytes"], 20_000_000);
    assert_eq!(json["tree"].as_array().unwrap().len(), 12);
}

#[test]
fn explain_draws_the_top_of_the_tree() {
    let folder = three_sites();
    let words = "explain bcast --topology grid.toml --algorithm chain --draw 4";
    let text = in_folder(&folder, words).finish().succeeds().stdout;
    assert!(text.contains("rank 0 (a/ac/a1)  -> 4  + 2 below\n└─ rank 1 (a/ac/a1)\n"), "{text}");
    let dot = in_folder(&folder, &format!("{words} --dot")).finish().succeeds().stdout;
    assert!(dot.starts_with("digraph") && dot.contains("4 -> 8 [") && dot.contains("0 -> 1 ["), "{dot}");
}

#[test]
fn explain_refuses_what_does_not_suit() {
    let folder = three_sites();
    for (words, complaint) in [
        ("alreduce", "did you mean `allreduce`"),
        ("bcast --root 12", "12 ranks"),
        ("allreduce --algorithm ring --ordered", "these can: direct"),
        ("bcast --bytes lots", "a size"),
    ] {
        in_folder(&folder, &format!("explain --topology grid.toml {words}"))
            .finish()
            .exits(2)
            .says(complaint);
    }
}

#[test]
fn bench_sweeps_sizes_and_writes_csv_and_a_plot() {
    let folder = three_sites();
    let words = "run -n 3 tierlink bench alltoall --bytes 8..12 --iters 2 --csv --svg plot.svg";
    let csv = in_folder(&folder, words).finish().succeeds().stdout;
    let cases: Vec<_> = csv.lines().map(|line| line.rsplit_once(',').unwrap().0).collect();
    assert_eq!(cases, ["alltoall,8,3", "alltoall,12,3"]);
    assert!(fs::read_to_string(folder.path().join("plot.svg")).unwrap().contains("alltoall on 3 ranks"));
}

#[test]
fn bench_reports_bad_settings_once() {
    let finished = tierlink("run -n 3 tierlink bench reduce --root 3").finish().exits(2);
    assert_eq!(finished.stderr.matches("the root cannot be 3").count(), 1, "{}", finished.stderr);
    tierlink("bench pingpong").finish().exits(2).says("needs two ranks");
}
