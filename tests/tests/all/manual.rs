//! The README and the manual say what is true: their commands run, and their links lead somewhere.
//!
//! | a code block in | is checked like this |
//! | --- | --- |
//! | `sh` | A page's blocks run in order, in one folder, unless they or the page say that they need real machines |
//! | `rust` | It is an excerpt of an example or a doc test. The README is a doc test itself |
//! | `toml`, `yaml` | It is a file's content. If its first line is `# NAME.toml`, the page's commands get that file |
//! | `text` | It is output |

use std::net::TcpListener;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::{env, fs};

use tierlink_tests::{Finished, Grid, Run, repository, scenario_path, tierlink, tierlink_path};

const BLOCK_NEEDS_MACHINES: &str = "# Needs real machines";
const PAGE_NEEDS_MACHINES: &str = "The commands on this page need real machines";

/// The manual's example of a port, for which each run of a test takes a free one.
const EXAMPLE_PORT: &str = ":27000";

/// Cargo cannot run inside its own tests. What it would build is there already, and `.ci/run` does the rest.
const CARGO: &str = r#"cargo() {
    case "$*" in
        "build -p tierlink --examples" | "test --workspace" | "install --locked --path apps/cli") ;;
        *) echo "nothing checks: cargo $*" >&2; return 1 ;;
    esac
}"#;

struct Page {
    /// Its path below the repository's root.
    name: String,
    text: String,
}

impl Page {
    fn read(name: &str) -> Self {
        Self { name: name.to_owned(), text: fs::read_to_string(repository(name)).unwrap() }
    }

    /// The README and every page of `docs`.
    fn all() -> Vec<Self> {
        let names = entries(&repository("docs")).map(|path| format!("docs/{}", file_name(&path)));
        let pages = names.filter(|name| name.ends_with(".md")).map(|name| Self::read(&name));
        pages.chain([Self::read("README.md")]).collect()
    }

    /// The text outside the code blocks.
    fn prose(&self) -> String {
        self.text.split("```").step_by(2).collect()
    }

    /// Each code block's language and content.
    fn blocks(&self) -> impl Iterator<Item = (&str, &str)> {
        self.text.split("```").skip(1).step_by(2).map(|block| block.split_once('\n').unwrap())
    }

    fn blocks_in(&self, language: &'static str) -> impl Iterator<Item = &str> {
        self.blocks().filter(move |block| block.0 == language).map(|block| block.1)
    }

    /// The commands that can run on any one machine.
    fn runnable_commands(&self) -> String {
        let is_runnable =
            |block: &&str| !self.text.contains(PAGE_NEEDS_MACHINES) && !block.contains(BLOCK_NEEDS_MACHINES);
        self.blocks_in("sh").filter(is_runnable).collect()
    }

    /// The names and contents of the files that it shows.
    fn files(&self) -> impl Iterator<Item = (&str, &str)> {
        self.blocks_in("toml").filter_map(|block| {
            let name = block.lines().next()?.strip_prefix("# ")?;
            name.ends_with(".toml").then_some((name, block))
        })
    }

    /// Its headings, as links spell them.
    fn anchors(&self) -> Vec<String> {
        let anchor = |heading: &str| -> String {
            let words = heading.trim_start_matches('#').trim().to_lowercase().replace(' ', "-");
            words.chars().filter(|&c| c.is_alphanumeric() || matches!(c, '-' | '_')).collect()
        };
        self.prose().lines().filter(|line| line.starts_with('#')).map(anchor).collect()
    }

    /// Runs its commands in a folder that looks like a checkout after a build, and is also the home.
    fn run(&self) -> Finished {
        let checkout = tempfile::tempdir().unwrap();
        let (bin, examples) = (checkout.path().join("bin"), checkout.path().join("target/debug/examples"));
        [&bin, &examples].iter().for_each(|folder| fs::create_dir_all(folder).unwrap());
        symlink(tierlink_path(), bin.join("tierlink")).unwrap();
        symlink(repository("examples"), checkout.path().join("examples")).unwrap();
        for built in entries(scenario_path().parent().unwrap()) {
            if let Some(name) = file_name(&built).strip_prefix("example-") {
                symlink(&built, examples.join(name)).unwrap();
            }
        }
        for (name, content) in self.files() {
            fs::write(checkout.path().join(name), content).unwrap();
        }

        let port = TcpListener::bind("localhost:0").unwrap().local_addr().unwrap().port();
        let commands = self.runnable_commands().replace(EXAMPLE_PORT, &format!(":{port}"));
        let mut shell = Command::new("bash");
        shell.args(["-eo", "pipefail", "-c", &format!("{CARGO}\nset -x\n{commands}")]).stdin(Stdio::null());
        shell.env("PATH", format!("{}:{}", bin.display(), env::var("PATH").unwrap()));
        shell.current_dir(&checkout).env("HOME", checkout.path());
        for outside_the_home in ["TIERLINK_CACHE", "XDG_CACHE_HOME", "XDG_CONFIG_HOME", "XDG_STATE_HOME"] {
            shell.env_remove(outside_the_home);
        }
        shell.finish()
    }
}

fn entries(folder: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path())
}

fn file_name(path: &Path) -> &str {
    path.file_name().unwrap().to_str().unwrap()
}

/// All Rust files below `folder`, other than tests.
fn sources(folder: &Path) -> Vec<PathBuf> {
    let files = |path: PathBuf| match file_name(&path) {
        "tests" | "tests.rs" => Vec::new(),
        _ if path.is_dir() => sources(&path),
        name if name.ends_with(".rs") => vec![path.clone()],
        _ => Vec::new(),
    };
    entries(folder).flat_map(files).collect()
}

/// The code in a source file that tests run: all of an example, and otherwise its doc tests.
fn tested_code(path: &Path) -> String {
    let text = fs::read_to_string(path).unwrap();
    if path.parent().is_some_and(|folder| folder.ends_with("examples")) {
        return text;
    }
    let lines = text.lines().map(str::trim_start);
    let docs: Vec<_> =
        lines.filter_map(|line| line.strip_prefix("///").or(line.strip_prefix("//!"))).collect();
    docs.join("\n").split("```").skip(1).step_by(2).filter(|block| block.starts_with('\n')).collect()
}

fn unindented(code: &str) -> String {
    code.lines().flat_map(|line| [line.trim(), "\n"]).collect()
}

/// Makes a test for each page, which runs its commands and looks for some of what they print.
macro_rules! run_pages {
    ($($(#[$attribute:meta])* $test:ident: $page:literal prints $expected:expr;)*) => {
        const PAGES_THAT_RUN: &[&str] = &[$($page),*];

        mod commands_run {
            $(
                #[test]
                $(#[$attribute])*
                fn $test() {
                    super::assert_prints($page, &$expected);
                }
            )*
        }
    };
}

run_pages! {
    readme: "README.md" prints ["pi is 3.1415926536 on 4 ranks\n", "rank 3 of 4", "residual"];
    clusters: "docs/clusters.md" prints ["rank 0 of 2", "rank 1 of 2"];
    collectives: "docs/collectives.md" prints ["flat-doubling", "The wire's limit is 72.1 ms."];
    #[ignore = "needs gdb"]
    debugging: "docs/debugging.md" prints [
        "deadlock: rank 0 waits for rank 1, which waits for rank 0",
        "examples/deadlock.c:11)",
        "exit status 1",
        "pi is 3.1415926536 on 2 ranks",
    ];
    deploy: "docs/deploy.md" prints ["8 ranks as a 2x4 grid", "5 files came back to census-output", "81"];
    dsmc: "docs/dsmc.md" prints ["flow rate W     0.3353 +- 0.0013", "a realization has"];
    launching: "docs/launching.md" prints ["server\n", "worker\n", "gros1"];
    long_jobs: "docs/long-jobs.md" prints ["residual"];
    lu: "docs/lu.md" prints ["500 x 500, right-hand sides: 1", "backward"];
    matrix: "docs/matrix.md" prints ["20000", "y.csv"];
    mpi: "docs/mpi.md" prints ["on 4 ranks\n", "on 8 ranks\n", "on 2 ranks\n"];
    solve: "docs/solve.md" prints ["residual", "chosen: para[1-2],roazhon1,nova1,gros1"];
    topology: "docs/topology.md" prints ["2 sites, 2 clusters, 25 nodes", "fat1 slots=64"];
    tracing: "docs/tracing.md" prints ["examples/imbalance.c:16", "wrote report.html", "chosen: ", "makespan"];
    tutorial: "docs/tutorial.md" prints [
        "rank 4 of 8 is on lyon/nova/nova1, in a site of 2",
        "called allreduce of 5 f64 with Sum",
        "9592 primes below 100000",
        "100 calls served by 4 ranks",
    ];
}

#[track_caller]
fn assert_prints(page: &str, expected: &[&str]) {
    let finished = Page::read(page).run().succeeds();
    // Leaves out the shell's echo of each command.
    let errors = finished.stderr.split_inclusive('\n').filter(|line| !line.starts_with('+'));
    let printed = finished.stdout.clone() + &errors.collect::<String>();
    for text in expected {
        assert!(printed.contains(text), "{page} does not print {text:?}:\n{printed}");
    }
}

#[test]
#[ignore = "needs root, openssh-server and gcc"]
fn the_walk_through_works_on_two_machines_that_share_no_files() {
    let commands = String::from_iter(Page::read("docs/two-machines.md").blocks_in("sh"))
        .replace("alpha beta", "s0n0 s1n0")
        .replace(" --hostfile", " --rsh $GRID_RSH --hostfile")
        .replace(" --topology", " --rsh $GRID_RSH --topology");
    let script = format!("cp -r {:?} /dev/shm; cd /dev/shm\n{commands}", repository("examples"));
    let printed = Grid::new("1,1").isolate().script(&script).finish().succeeds().stdout;
    assert_eq!(printed.matches("pi is 3.1415926536 on 4 ranks\n").count(), 3, "{printed}");
    assert!(printed.contains("2 sites") && printed.contains("pi.c:"), "{printed}");
}

#[test]
fn every_code_block_is_of_a_kind_that_is_checked() {
    for page in Page::all() {
        let name = page.name.as_str();
        for (language, block) in page.blocks() {
            let is_known = ["sh", "rust", "toml", "yaml", "text"].contains(&language);
            assert!(is_known, "{name} has a block in {language:?}:\n{block}");
            assert!(!block.starts_with("$ "), "{name} has a command that is not in `sh`:\n{block}");
        }
        assert!(!page.prose().contains("\n\n    "), "{name} has a code block without a fence");
        let has_commands = !page.runnable_commands().is_empty();
        assert_eq!(PAGES_THAT_RUN.contains(&name), has_commands, "is {name} in `run_pages!`?");
    }
}

#[test]
fn commands_that_need_real_machines_are_at_least_valid_shell() {
    let pages = Page::all();
    let commands: String = pages.iter().flat_map(|page| page.blocks_in("sh")).collect();
    Command::new("bash").args(["-n", "-c", &commands]).finish().succeeds();
    for script in commands.split_whitespace().filter(|word| word.starts_with("benches/")) {
        assert!(repository(script).is_file(), "there is no {script}");
    }
}

#[test]
fn rust_blocks_are_excerpts_of_code_that_is_tested() {
    let files = ["apps", "runtime"].into_iter().flat_map(|folder| sources(&repository(folder)));
    let code: String = files.map(|path| unindented(&tested_code(&path))).collect();
    for page in Page::all().iter().filter(|page| page.name != "README.md") {
        for block in page.blocks_in("rust") {
            assert!(code.contains(&unindented(block)), "{} has code that no test has:\n{block}", page.name);
        }
    }
}

#[test]
fn the_messages_that_troubleshooting_explains_are_in_the_code() {
    let page = Page::read("docs/troubleshooting.md");
    let first_cells = page.text.lines().filter_map(|row| row.strip_prefix("| ")?.split(" | ").next());
    let messages: Vec<&str> = first_cells.flat_map(|cell| cell.split('`').skip(1).step_by(2)).collect();
    let code: String =
        sources(&repository("runtime")).iter().map(|path| fs::read_to_string(path).unwrap()).collect();
    let missing: Vec<_> = messages.iter().filter(|message| !code.contains(**message)).collect();
    assert!(!messages.is_empty() && missing.is_empty(), "{missing:?}");
}

#[test]
fn the_list_of_commands_is_complete() {
    let (help, page) = (tierlink("--help").finish().succeeds().stdout, Page::read("docs/commands.md"));
    let lines = help.lines().skip_while(|line| *line != "Commands:").skip(1);
    let commands: Vec<_> = lines.map_while(|line| line.split_whitespace().next()).collect();
    assert!(commands.contains(&"run"), "{help}");
    for command in commands.into_iter().filter(|command| *command != "help") {
        assert!(page.text.contains(&format!("`{command}`")), "{command}");
    }
}

#[test]
fn the_readme_lists_every_page() {
    let readme = Page::read("README.md");
    for page in Page::all().iter().filter(|page| page.name != readme.name) {
        assert!(readme.text.contains(&format!("({})", page.name)), "{}", page.name);
    }
}

#[test]
fn every_link_leads_to_a_file_and_a_heading() {
    let others = ["CHANGELOG.md", "CONTRIBUTING.md", "benches/testbed/README.md"].map(Page::read);
    for page in Page::all().into_iter().chain(others) {
        let prose = page.prose();
        let links = prose.split("](").skip(1).filter_map(|rest| rest.split(')').next());
        for link in links.filter(|link| !link.contains("://")) {
            let (file, anchor) = link.split_once('#').unwrap_or((link, ""));
            let from = Path::new(&page.name);
            let path = if file.is_empty() { from.to_owned() } else { from.parent().unwrap().join(file) };
            let target = path.to_str().unwrap();
            let leads_there = repository(target).exists()
                && (anchor.is_empty() || Page::read(target).anchors().iter().any(|found| found == anchor));
            assert!(leads_there, "{} links to {link}", page.name);
        }
    }
}

#[test]
fn every_section_of_the_figures_begins_with_its_commands() {
    let page = Page::read("docs/performance.md");
    for section in page.text.split("\n## ").skip(1) {
        let (heading, body) = section.split_once("\n\n").unwrap();
        assert!(body.starts_with("```sh\n"), "{heading}");
    }
    let names = Command::new(repository("benches/figures")).arg("--list").finish().succeeds().stdout;
    assert_eq!(Vec::from_iter(names.lines()), page.anchors()[1..]);
}

#[test]
fn the_figures_script_runs_the_named_sections_and_goes_on_after_a_miss() {
    let checkout = tempfile::tempdir().unwrap();
    let path = |name: &str| checkout.path().join(name);
    ["benches", "docs", "target/release"].iter().for_each(|name| fs::create_dir_all(path(name)).unwrap());
    symlink(tierlink_path(), path("target/release/tierlink")).unwrap();
    fs::copy(repository("benches/figures"), path("benches/figures")).unwrap();
    let page = "# Figures\n\n## A miss\n\n```sh\nfalse\necho $((6 * 7))\n```\n\n\
                ## The `version`\n\n```sh\ntierlink --version\n```\n\nProse.\n";
    fs::write(path("docs/performance.md"), page).unwrap();
    let figures = |names: &[&str]| Command::new("bash").arg(path("benches/figures")).args(names).finish();
    let version = format!("tierlink {}\n", env!("CARGO_PKG_VERSION"));

    let all = figures(&[]).exits(1).says("missed a target: a-miss\n").stdout;
    assert!(all.starts_with("## A miss\n") && all.contains("\n42\n") && all.contains(&version), "{all}");
    let one = figures(&["the-version"]).succeeds().stdout;
    assert!(one.starts_with("## The `version`\n") && one.contains(" cores of "), "{one}");
    assert!(one.contains(&version) && !one.contains("\n42\n"), "{one}");
    figures(&["unknown"]).exits(2).says("there is no section");
}
