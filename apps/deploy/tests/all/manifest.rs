//! Faulty manifests and control files.

use std::path::Path;

use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use tierlink_deploy::{Control, Manifest, Objective, PlannerName};

fn parse(text: &str) -> Result<Manifest, String> {
    Manifest::parse(text, Path::new("m.toml")).map_err(|error| error.to_string())
}

#[test]
fn errors_name_the_line_and_cause() {
    for (keys, build, expected) in [
        ("input = []", "path = 'p'", "m.toml:2: unknown key `input`; did you mean `inputs`?"),
        ("version = 9", "path = 'p'", "m.toml:2: this is format version 9"),
        ("ranks = 'size >> 1'", "path = 'p'", "m.toml:2: column 7 of the constraint"),
        ("memory = 'lots'", "path = 'p'", "m.toml:2: `lots` is not a size"),
        ("inputs = ['a/../../b']", "path = 'p'", "m.toml:2: the path `a/../../b` leaves its folder"),
        ("inputs = [{ pth = 'a' }]", "path = 'p'", "m.toml:2: unknown key `pth`; did you mean `path`?"),
        ("outputs = ['/abs']", "path = 'p'", "m.toml:2: the path `/abs` leaves its folder"),
        ("environment = { 'A=' = 'b' }", "path = 'p'", "m.toml:2: `A=` cannot name a variable"),
        ("environment = { TIERLINK_GRID = '2' }", "path = 'p'", "m.toml:2: tierlink sets `TIERLINK_GRID`"),
        ("", "path = 'p'\n[[build]]\narch = 'arm64'\npath = 'q'", "m.toml:5: this build would never be used"),
        ("version = '1.2'", "path = 'p'", "m.toml:2: `version` must be the version of the manifest's format"),
        ("arguments = '-n 4'", "path = 'p'", "m.toml:2: `arguments` must be a list with one item for each"),
        ("arguments = [['a']]", "path = 'p'", "m.toml:2: `arguments` must be"),
        ("outputs = 'a'", "path = 'p'", "m.toml:2: `outputs` must be a list such as"),
        ("memory = 512", "path = 'p'", "m.toml:2: `memory` must be an amount with its unit"),
        ("ranks = 0", "path = 'p'", "m.toml:2: an application has at least one rank"),
        (
            "",
            "command = 'python3 run.py'",
            "m.toml:3: `command` is only the program's name; write command = \"python3\"",
        ),
        ("", "command = ['a', 'b']", "m.toml:4: `command` must be one name"),
        ("", "path = 'p'\n[[build]]\ngroup = 1\npath = 'q'", "m.toml:5: this build would never be used"),
        ("", "os = 'linux'", "m.toml:3: a build needs either"),
        ("", "command = './p'", "m.toml:3: `command` is a bare name"),
        ("", "url = 'https://example.invalid/p'", "m.toml:3: a `url` needs its `sha256`"),
        ("", "url = 'file:///p'", "m.toml:3: `file:///p` is not an http"),
        ("", "path = 'p'\nsha256 = 'abc'", "m.toml:5: `abc` is not a SHA-256"),
    ] {
        let error = parse(&format!("name = 'app'\n{keys}\n[[build]]\n{build}")).unwrap_err();
        assert!(error.starts_with(expected), "{error}");
    }
    assert!(parse("name = '../x'\nbuild = []").unwrap_err().contains("a name starts with"));
    assert!(parse("name = 'x'").unwrap_err().contains("missing key `build`"));
}

#[test]
fn no_error_shows_a_password() {
    let url = "https://ann:secret@example.invalid/p";
    for (keys, build) in [
        (format!("inputs = ['{url}']"), "path = 'p'".to_owned()),
        (format!("memory = '{url}'"), "path = 'p'".to_owned()),
        (String::new(), format!("path = '{url}'")),
        (String::new(), format!("url = '{}'", url.replace("https", "ftp"))),
    ] {
        let error = parse(&format!("name = 'app'\n{keys}\n[[build]]\n{build}")).unwrap_err();
        assert!(error.contains("***@example.invalid") && !error.contains("secret"), "{error}");
    }
}

#[test]
fn numbers_stay_as_they_were_written() {
    let keys = "ranks = 4\narguments = [1.10, 1_000, true, 'a b']\nenvironment = { A = 1, B = 2 }";
    let manifest =
        parse(&format!("name = 'a'\n{keys}\nbuild = [{{ command = 'c', environment = {{ B = 3 }} }}]"))
            .unwrap();
    let build = &manifest.builds()[0];
    assert_eq!(manifest.constraint().sizes(9).unwrap(), [4]);
    assert_eq!(manifest.arguments(build), ["1.10", "1000", "true", "a b"]);
    assert_eq!(manifest.environment(build), [("A", "1"), ("B", "3")].into());
}

#[test]
fn a_rank_count_can_be_asked_for() {
    let topology = tierlink_topology::Topology::from_hosts("a:8,b:8").unwrap();
    let manifest = crate::application("square(size)", "");
    for planner in [PlannerName::Locality, PlannerName::RoundRobin, PlannerName::Random] {
        let plan = |ranks| {
            crate::plan(&manifest, &topology, |control| {
                (control.ranks, control.planner) = (Some(ranks), planner)
            })
        };
        assert_eq!(plan(9).unwrap().placement().size(), 9);
        let error = plan(8).unwrap_err().to_string();
        assert!(error.contains("it is to have 8 ranks") && error.contains("the count of 8 ranks"), "{error}");
    }
}

#[test]
fn every_group_needs_a_build_and_every_build_its_group() {
    let topology = tierlink_topology::Topology::from_hosts("a:8").unwrap();
    for (ranks, cause) in [
        ("size = 2", "a build is for group 2"),
        ("group1.size = 1 and group2.size = 1", "no build for group 1"),
    ] {
        let manifest =
            parse(&format!("name = 'a'\nranks = '{ranks}'\nbuild = [{{ command = 'c', group = 2 }}]"))
                .unwrap();
        let error = crate::plan(&manifest, &topology, |_| {}).unwrap_err().to_string();
        assert!(error.contains(cause), "{error}");
    }
}

#[test]
fn control_parameters_come_from_a_file() {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, "min_per_cluster = 4\nobjective = 'network'\nplanner = 'round-robin'").unwrap();
    let control = Control::read(&file).unwrap();
    assert_eq!(
        (control.min_per_cluster, control.objective, control.planner),
        (Some(4), Objective::Network, PlannerName::RoundRobin)
    );
    assert!(
        "roundrobin".parse::<PlannerName>().unwrap_err().to_string().contains("did you mean `round-robin`?")
    );
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn no_path_that_is_accepted_leaves_its_folder(path in r"[a./\\é]{0,7}") {
        if let Ok(manifest) = parse(&format!("name = 'a'\noutputs = ['{path}']\nbuild = [{{ command = 'c' }}]")) {
            let mut parts = Path::new(manifest.outputs().next().unwrap()).components();
            prop_assert!(parts.all(|part| matches!(part, std::path::Component::Normal(_))));
        }
    }
}
