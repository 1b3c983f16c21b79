//! The README and the manual say what is true: their commands run, and their links lead somewhere.

use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::Duration;
use std::{env, fs};

use tierlink_tests::{Grid, Run, repository, scenario_path, tierlink_path};

/// Cargo cannot run inside its own tests. What it would build is there already, and `.ci/run` does the rest.
const CARGO: &str = r#"cargo() {
    case "$*" in
        "run --release -- "*) shift 3; tierlink "$@" ;;
        "build -p tierlink --examples" | "test --workspace" | "install --locked --path apps/cli") ;;
        *) echo "nothing checks: cargo $*" >&2; return 1 ;;
    esac
}"#;

fn entries(folder: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path())
}

/// The page's `sh` blocks, in order.
fn commands_of(page: &str) -> String {
    let text = fs::read_to_string(repository(page)).unwrap();
    text.split("```sh\n").skip(1).filter_map(|rest| rest.split("```").next()).collect()
}

/// The text of all Rust files below `folder`, other than tests.
fn sources(folder: &Path) -> String {
    let text = |path: PathBuf| match path.file_name().unwrap().to_str().unwrap() {
        "tests" | "tests.rs" => String::new(),
        _ if path.is_dir() => sources(&path),
        name if name.ends_with(".rs") => fs::read_to_string(&path).unwrap(),
        _ => String::new(),
    };
    entries(folder).map(text).collect()
}

/// Runs the page's commands in a folder that looks like a checkout after a build.
fn run_commands_of(page: &str) -> String {
    let script = commands_of(page);
    let checkout = tempfile::tempdir().unwrap();
    let (bin, examples) = (checkout.path().join("bin"), checkout.path().join("target/debug/examples"));
    [&bin, &examples].iter().for_each(|folder| fs::create_dir_all(folder).unwrap());
    symlink(tierlink_path(), bin.join("tierlink")).unwrap();
    symlink(repository("examples"), checkout.path().join("examples")).unwrap();
    for built in entries(scenario_path().parent().unwrap()) {
        if let Some(name) = built.file_name().unwrap().to_string_lossy().strip_prefix("example-") {
            symlink(&built, examples.join(name)).unwrap();
        }
    }

    let mut shell = Command::new("bash");
    shell.args(["-eo", "pipefail", "-c", &format!("{CARGO}\nset -x\n{script}")]).stdin(Stdio::null());
    shell.env("PATH", format!("{}:{}", bin.display(), env::var("PATH").unwrap())).current_dir(&checkout);
    shell.env("TIERLINK_CACHE", checkout.path().join("cache"));
    shell.start().within(Duration::from_secs(600)).finish().succeeds().stdout
}

#[test]
fn the_readmes_commands_run() {
    let printed = run_commands_of("README.md");
    assert!(printed.contains("residual") && printed.contains("rank 3"), "{printed}");
    assert!(printed.contains("pi is 3.1415926536 on 4 ranks\n"), "{printed}");
}

#[test]
#[ignore = "needs root, openssh-server and gcc"]
fn the_walk_through_works_on_two_machines_that_share_no_files() {
    let commands = commands_of("docs/two-machines.md")
        .replace("alpha beta", "s0n0 s1n0")
        .replace(" --hostfile", " --rsh $GRID_RSH --hostfile")
        .replace(" --topology", " --rsh $GRID_RSH --topology");
    let script = format!("cp -r {:?} /dev/shm; cd /dev/shm\n{commands}", repository("examples"));
    let printed = Grid::new("1,1").isolate().script(&script).finish().succeeds().stdout;
    assert_eq!(printed.matches("pi is 3.1415926536 on 4 ranks\n").count(), 3, "{printed}");
    assert!(printed.contains("2 sites") && printed.contains("pi.c:"), "{printed}");
}

#[test]
fn the_messages_that_troubleshooting_explains_are_in_the_code() {
    let page = fs::read_to_string(repository("docs/troubleshooting.md")).unwrap();
    let first_cells = page.lines().filter_map(|row| row.strip_prefix("| ")?.split(" | ").next());
    let messages: Vec<&str> = first_cells.flat_map(|cell| cell.split('`').skip(1).step_by(2)).collect();
    let code = sources(&repository("runtime"));
    let missing: Vec<_> = messages.iter().filter(|message| !code.contains(**message)).collect();
    assert!(!messages.is_empty() && missing.is_empty(), "{missing:?}");
}

#[test]
fn the_tutorials_commands_run() {
    assert!(run_commands_of("docs/tutorial.md").contains("rank"));
}

#[test]
fn the_readme_lists_every_page_and_every_link_leads_to_a_file() {
    let readme = fs::read_to_string(repository("README.md")).unwrap();
    let mut pages = vec![repository("README.md"), repository("CONTRIBUTING.md")];
    for path in entries(&repository("docs")).filter(|path| path.extension().is_some_and(|it| it == "md")) {
        assert!(readme.contains(&format!("(docs/{})", path.file_name().unwrap().display())), "{path:?}");
        pages.push(path);
    }
    for page in pages {
        let text = fs::read_to_string(&page).unwrap();
        let prose: String = text.split("```").step_by(2).collect();
        let links = prose.split("](").skip(1).filter_map(|rest| rest.split([')', '#']).next());
        for link in links.filter(|link| !link.contains("://")) {
            assert!(page.parent().unwrap().join(link).exists(), "{page:?} links to {link}");
        }
    }
}
