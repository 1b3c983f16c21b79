//! Batch systems, by their variables and a stand-in for their commands.

use std::path::Path;
use std::process::Command;
use std::{env, fs};

use tierlink_tests::{Run, tierlink};

use super::{script, shell};

#[test]
fn the_hosts_of_pbs_grid_engine_and_lsf_are_the_default() {
    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("hosts");
    let path = file.to_str().unwrap();
    for (name, value, text, expected) in [
        ("PBS_NODEFILE", path, "a\nb\na\n", "a a b"),
        ("PBS_NODEFILE", path, "a\nb\n", "a b"),
        ("PE_HOSTFILE", path, "a 2 all.q@a UNDEFINED\nb 1 all.q@b UNDEFINED\n", "a a b"),
        ("LSB_DJOB_HOSTFILE", path, "a\na\nb\n", "a a b"),
        ("LSB_MCPU_HOSTS", "a 2 b 1 ", "", "a a b"),
    ] {
        fs::write(&file, text).unwrap();
        let job = shell("--emulate", "echo $TIERLINK_NODE").env(name, value).finish().succeeds();
        assert_eq!(job.sorted_lines().join(" "), expected, "{name}");
    }
    // PBS lists a host once unless the job asks for `mpiprocs`, so scripts give the count to mpiexec.
    fs::write(&file, "a\nb\n").unwrap();
    let job = shell("--emulate -ppn 2", "echo $TIERLINK_NODE").env("PBS_NODEFILE", path).finish().succeeds();
    assert_eq!(job.sorted_lines(), ["a", "a", "b", "b"]);
    shell("", "true").env("PBS_NODEFILE", "/absent").finish().exits(2).says("$PBS_NODEFILE");

    let here = rustix::system::uname().nodename().to_string_lossy().into_owned();
    fs::write(&file, if here.contains('.') { here } else { here + ".example" }).unwrap();
    assert_eq!(
        shell("-n 2 --rsh false", "echo here").env("PBS_NODEFILE", path).finish().stdout,
        "here\nhere\n"
    );
}

/// Runs a job of one rank in a pretended allocation, whose `srun` runs `prelude` and then the step.
fn in_allocation(folder: &Path, prelude: &str, rank: &str) -> Command {
    script(folder, "srun", &format!(r#"{prelude}; exec env -i PATH="$PATH" sh"#));
    script(folder, "scontrol", "exit 1");
    let mut job = shell("", rank);
    job.env("PATH", format!("{}:{}", folder.display(), env::var("PATH").unwrap())).current_dir(folder);
    job.envs([("SLURM_JOB_ID", "1"), ("SLURM_JOB_NODELIST", "n1"), ("SLURM_TASKS_PER_NODE", "1")]);
    job
}

/// From 23.11 on, srun takes these variables for options, and prefers them to `--whole`.
#[test]
fn srun_is_not_told_what_one_task_has_but_the_ranks_are() {
    let folder = tempfile::tempdir().unwrap();
    let mut job =
        in_allocation(folder.path(), r#"env >variables; echo "$@" >options"#, "echo $SLURM_CPUS_PER_TASK");
    let withheld = [
        "SLURM_CPUS_PER_TASK",
        "SRUN_CPUS_PER_TASK",
        "SLURM_CPUS_PER_TASK_HET_GROUP_1",
        "SLURM_TRES_PER_TASK",
        "SLURM_CPUS_PER_GPU",
        "SLURM_NTASKS_PER_GPU",
        "SLURM_GPUS",
        "SLURM_GPUS_PER_TASK",
        "SLURM_MEM_PER_CPU",
        "SLURM_EXACT",
        "SLURM_LABELIO",
    ];
    job.envs(withheld.map(|name| (name, "4"))).env("PRTE_MCA_plm_slurm_args", "--external-launcher");
    assert_eq!(job.finish().succeeds().stdout, "4\n");
    let read = |name| fs::read_to_string(folder.path().join(name)).unwrap();
    assert!(read("variables").contains("SLURM_JOB_ID=1"));
    assert_eq!(withheld.iter().find(|name| read("variables").contains(&format!("{name}="))), None);
    assert!(read("options").contains("--overlap --whole --mem=0 --external-launcher"), "{}", read("options"));
}

#[test]
fn a_step_that_waits_says_so_with_slurms_reason() {
    let folder = tempfile::tempdir().unwrap();
    let wait = "echo 'srun: step creation temporarily disabled' >&2; until [ -e go ]; do sleep 0.1; done";
    let mut job = in_allocation(folder.path(), wait, "true").start();
    job.stderr_when(|text| {
        text.contains("waiting for Slurm to start the agent on n1\n  srun: step creation")
    });
    fs::write(folder.path().join("go"), "").unwrap();
    job.finish().succeeds();
}

#[test]
fn srun_on_a_gateway_is_found_through_the_users_profile() {
    let folder = tempfile::tempdir().unwrap();
    fs::create_dir(folder.path().join("bin")).unwrap();
    script(&folder.path().join("bin"), "srun", r#"echo "$@" >>"$HOME/steps"; exec sh"#);
    script(&folder.path().join("bin"), "sinfo", "echo 3");
    fs::write(folder.path().join(".profile"), "PATH=$HOME/bin:$PATH").unwrap();
    let site = "site = [{ name = 's', gateway = 'door', launch = 'slurm', cluster = [{ name = 'c', nodes = 'n1' }] }]";
    fs::write(folder.path().join("grid.toml"), site).unwrap();
    script(folder.path(), "rsh", r#"exec sh -c "$2""#);
    let mut job = tierlink("run --topology grid.toml --rsh ./rsh echo rank");
    assert_eq!(
        job.current_dir(&folder).env("HOME", folder.path()).finish().succeeds().stdout,
        "rank\n".repeat(3)
    );
    let steps = fs::read_to_string(folder.path().join("steps")).unwrap();
    assert!(steps.lines().count() == 1 && steps.contains("--cpus-per-task=3"), "{steps}");
}
