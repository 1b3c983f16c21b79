//! Does harm to running jobs and judges how they end. It runs on `s0n0` of a grid of `--nodes 1,2,1`.
//!
//! `chaos seeds FIRST COUNT` plays random plans, and `chaos play WORD...` the one that is spelt out.

mod harm;
mod plan;
mod verdict;

use std::io::Write;
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};
use std::{env, fs, thread};

use tierlink_tests::{Run, eventually, is_alive, repository};

use self::harm::Processes;
use self::plan::{HOSTS, Plan, RANKS, RANKS_PER_HOST, site_of};
use crate::Outcome;

pub fn run(name: &str, args: &[String]) -> Outcome {
    match (name, args) {
        ("play", words) => eprint!("{}", play(&words.join(" ").parse()?)),
        ("seeds", [first, count]) => {
            let (first, count): (u64, u64) = (first.parse()?, count.parse()?);
            let failed = (first..first + count).filter(|&seed| {
                let plan = Plan::random(seed);
                let passed = std::panic::catch_unwind(|| play(&plan)).is_ok();
                println!("seed {seed} {}: {plan}", if passed { "passed" } else { "FAILED" });
                !passed
            });
            let failed: Vec<u64> = failed.collect();
            if !failed.is_empty() {
                return Err(format!("these seeds failed: {failed:?}").into());
            }
        }
        _ => return Err(format!("no scenario {name}").into()),
    }
    Ok(())
}

/// Panics unless the job ends as it should, and leaves no process. Returns its messages.
fn play(plan: &Plan) -> String {
    let [topology, stop] = ["chaos.toml", "stop"].map(in_grid_folder);
    write_topology(&topology);
    let _ = fs::remove_file(&stop);

    let mut command = Command::new(variable("TIERLINK"));
    command.args(["run", "--topology", &topology, "--rsh", &variable("GRID_RSH")]);
    command.args([
        "--transport",
        &plan.transport,
        "--failure-timeout",
        &plan.timeout.as_secs_f64().to_string(),
    ]);
    if plan.is_mpi {
        let survives = format!("TIERLINK_MPI_SURVIVE_LOSSES={}", u8::from(plan.survive));
        command.args(["--mpi", "-x", &survives, &mpi_program()]);
    } else {
        command.arg(env::current_exe().expect("it knows its own path")).arg("survival");
    }
    let mut job = command.args([plan.mode(), &stop]).stdin(Stdio::null()).start();
    let mut processes = Processes::listed_in(&job.stdout_when(|text| text.matches('\n').count() >= RANKS));

    let started = Instant::now();
    for &(moment, event) in &plan.events {
        thread::sleep(Duration::from_millis(moment).saturating_sub(started.elapsed()));
        processes.suffer(event, &stop);
    }
    let ended = job.finish();
    verdict::judge(plan, &ended);

    // Whatever is cut off must end itself. Only a frozen agent needs to be woken for that.
    processes.wake_agents();
    eventually("all ranks and agents ended", || processes.all().all(|pid| !is_alive(pid)));
    ended.stderr
}

fn variable(name: &str) -> String {
    env::var(name).unwrap_or_else(|_| panic!("{name} is not set"))
}

fn in_grid_folder(name: &str) -> String {
    format!("{}/{name}", variable("GRID_DIR"))
}

/// Builds it on first use.
fn mpi_program() -> String {
    let program = in_grid_folder("survival");
    if !Path::new(&program).exists() {
        let mut mpicc = Command::new(variable("TIERLINK"));
        mpicc.args(["mpicc", "-O1", "-Wall", "-Werror", "-o", &program]);
        mpicc.arg(repository("tests/programs/survival.c")).finish().succeeds();
    }
    program
}

/// The launcher's own site comes last, so that rank 0's can be lost.
fn write_topology(path: &str) {
    let mut file = fs::File::create(path).expect("the grid's folder is writable");
    for hosts in HOSTS.chunk_by(|a, b| site_of(a) == site_of(b)) {
        let site = site_of(hosts[0]);
        let cluster = format!("name = \"c\"\nnodes = {hosts:?}\nslots = {RANKS_PER_HOST}");
        writeln!(file, "[[site]]\nname = \"{site}\"\n[[site.cluster]]\n{cluster}").expect("there is room");
    }
}
