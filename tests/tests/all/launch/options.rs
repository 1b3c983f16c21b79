//! Placement, mpirun's habits, exit statuses and bad input.

use std::fs;

use rustix::thread::{CpuSet, sched_getaffinity, sched_setaffinity};
use tierlink_tests::{Run, repository, scenario, scenario_path, tierlink};

use super::shell;

const WHERE: &str = "echo $TIERLINK_RANK$TIERLINK_NODE";

#[test]
fn ranks_are_told_where_they_are() {
    let script = "echo $TIERLINK_RANK/$TIERLINK_SIZE $TIERLINK_LOCAL_RANK $TIERLINK_SITE $TIERLINK_CLUSTER $TIERLINK_NODE";
    let job = shell("--emulate -H a:2,b", script).finish().succeeds();
    assert_eq!(job.sorted_lines(), ["0/3 0 site cluster a", "1/3 1 site cluster a", "2/3 0 site cluster b"]);
}

#[test]
fn mpiruns_options_place_ranks() {
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("hosts"), "a slots=2\nb slots=2\n").unwrap();
    fs::write(folder.path().join("ranks"), "rank 0=b slot=0\nrank 1=a slot=0\n").unwrap();
    for (options, expected) in [
        ("-np 3 -hostfile hosts", "0a 1a 2b"),
        ("-machinefile hosts --map-by node", "0a 1b 2a 3b"),
        ("-ppn 1 -host a:2,b:2", "0a 1b"),
        ("-N 3 -H a,b -n 4 --oversubscribe", "0a 1a 2a 3b"),
        ("-hosts a,b -ppn 2", "0a 1a 2b 3b"),
        ("-hosts a,b -ppn 2 -n 5 --oversubscribe", "0a 1a 2b 3b 4a"),
        ("-H a,b --map-by ppr:2:node", "0a 1a 2b 3b"),
        ("-hostfile hosts -n 3 --map-by NODE:PE=1:OVERSUBSCRIBE", "0a 1b 2a"),
        ("-hostfile hosts --map-by package --bind-to numa:OVERLOAD:if-supported", "0a 1a 2b 3b"),
        ("--hostfile hosts -H b", "0b 1b"),
        ("--hostfile hosts -H a:1,b", "0a 1b 2b"),
        ("--hostfile hosts --rankfile ranks", "0b 1a"),
    ] {
        let job = shell(&format!("--emulate {options}"), WHERE).current_dir(&folder).finish().succeeds();
        assert_eq!(job.sorted_lines().join(" "), expected, "{options}");
    }
}

#[test]
fn ranks_are_bound_to_cores_as_asked_and_where_there_are_enough() {
    // The jobs inherit this thread's cores: two, or the only one, which they then share in every case.
    let (allowed, mut chosen) = (sched_getaffinity(None).unwrap(), CpuSet::new());
    let cores: Vec<usize> = (0..CpuSet::MAX_CPU).filter(|&core| allowed.is_set(core)).take(2).collect();
    cores.iter().for_each(|&core| chosen.set(core));
    sched_setaffinity(None, &chosen).unwrap();
    let (bound, free) = (format!("[{}]\n[{}]\n", cores[0], cores[cores.len() - 1]), format!("{cores:?}\n"));
    for (options, expected) in [
        ("-n 2", &bound),
        ("-n 2 --bind-to none", &free.repeat(2)),
        ("-n 3 --bind-to core", &free.repeat(3)),
        ("--emulate -H a,b", &free.repeat(2)),
        ("--emulate -H a,b --bind-to core", &bound),
        ("--emulate -H a,b --bind-to hwthread", &bound),
    ] {
        assert_eq!(&scenario(options, "launch cores").finish().succeeds().stdout, expected, "{options}");
    }
    sched_setaffinity(None, &allowed).unwrap();
}

#[test]
#[ignore = "needs root and two cores"]
fn a_broadcast_enters_each_numa_node_of_a_bound_job_once() {
    // In a mount namespace, sysfs is made to say that each of two CPUs is a NUMA node.
    let script = r#"
        mount -t tmpfs none /sys/devices/system/cpu
        for cpu in $1 $2; do
            mkdir -p /sys/devices/system/cpu/cpu$cpu/node$cpu && echo $cpu >$_/cpulist
        done
        cpus=$1,$2; shift 2; exec taskset -c $cpus "$@""#;
    let allowed = sched_getaffinity(None).unwrap();
    let cpus = (0..CpuSet::MAX_CPU).filter(|&cpu| allowed.is_set(cpu)).take(2).map(|cpu| cpu.to_string());
    for (option, expected) in [
        ("--bind-to=none", ["0 [1, 2, 3]", "1 []", "2 []", "3 []"]),
        ("--bind-to=numa", ["0 [1, 2]", "1 []", "2 [3]", "3 []"]),
        ("--map-by=numa", ["0 [1, 2]", "1 [3]", "2 []", "3 []"]),
    ] {
        let mut command = std::process::Command::new("unshare");
        command
            .args(["--mount", "bash", "-ec", script, "-"])
            .args(cpus.clone())
            .arg(tierlink_tests::tierlink_path());
        command
            .args(["run", "-n", "4", "--oversubscribe", option])
            .arg(scenario_path())
            .args(["launch", "readers"]);
        assert_eq!(command.finish().succeeds().sorted_lines(), expected, "{option}");
    }
}

#[test]
fn any_number_of_ranks_runs_on_this_machine_under_a_low_limit_on_open_files() {
    let mut command = std::process::Command::new("sh");
    command.args(["-c", r#"ulimit -Sn 64; exec "$0" run -n 100 sh -c 'ulimit -Sn'"#]);
    let job = command.arg(tierlink_tests::tierlink_path()).finish().succeeds();
    assert_eq!(job.stdout, "64\n".repeat(100));
}

#[test]
fn a_colon_before_an_option_starts_another_program() {
    let job = tierlink("run -x A=1 echo a : b : -np 2 -x B=2 printenv A B").finish().succeeds();
    assert_eq!(job.sorted_lines(), ["1", "1", "2", "2", "a : b"]);
    for count in ["-n2", "--np=2", "--ranks 2", "-xB=2 -n=2"] {
        let job = tierlink(&format!("run echo a : -name : {count} echo b")).finish().succeeds();
        assert_eq!(job.sorted_lines(), ["a : -name", "b", "b"], "{count}");
    }
}

#[test]
fn a_colon_before_an_n_with_no_count_is_an_argument() {
    assert_eq!(tierlink("run -n 1 echo -t : -n data").finish().succeeds().stdout, "-t : -n data\n");
}

#[test]
fn variables_are_passed_by_pattern_and_an_unset_one_is_only_warned_of() {
    let folder = tempfile::tempdir().unwrap();
    let options = super::pretend_hosts(folder.path(), "a", "") + " -x OMP_* -x SURELY_UNSET";
    let mut job = shell(&options, "echo $OMP_A $OMP_B $OMPI ${SURELY_UNSET-unset}");
    let job = job.envs([("OMP_A", "1"), ("OMP_B", "2"), ("OMPI", "3")]).finish().succeeds();
    assert_eq!(job.says("SURELY_UNSET is not set").stdout, "1 2 unset\n");
}

#[test]
fn variables_and_tags_may_be_asked_for_as_of_mpich() {
    let folder = tempfile::tempdir().unwrap();
    let hosts = super::pretend_hosts(folder.path(), "a:2", "");
    let words = "-l -genv A -n -genvlist C,D -env B 1 -np 1 printenv A B C : -env C 4 sh -c";
    let mut job = tierlink(&format!("run {hosts} {words}"));
    let job = job.arg("echo $A,$B,$C").env("C", "3").finish().succeeds();
    assert_eq!(job.sorted_lines(), ["[0] -n", "[0] 1", "[0] 3", "[1] -n,,4"]);
}

#[test]
fn ranks_per_part_of_a_node_follow_what_each_node_has() {
    let folder = tempfile::tempdir().unwrap();
    let allowed = sched_getaffinity(None).unwrap();
    let cpu = (0..CpuSet::MAX_CPU).rfind(|&cpu| allowed.is_set(cpu)).unwrap();
    let hosts = super::pretend_hosts(folder.path(), "a,b", &format!("taskset -pc {cpu} $$"));
    let script = "echo $HOST $(grep Cpus_allowed_list /proc/self/status | cut -f2)";
    let job = shell(&format!("{hosts} --map-by ppr:2:package"), script).finish().succeeds();
    assert_eq!(job.sorted_lines(), ["a", "a", "b", "b"].map(|host| format!("{host} {cpu}")));
}

#[test]
fn all_that_follows_the_program_is_its_own() {
    let job = scenario("-n 1", "launch arguments -np 2 --json -- --help").finish().succeeds();
    assert_eq!(job.stdout.trim(), r#"["-np", "2", "--json", "--", "--help"]"#);
}

#[test]
fn a_dry_run_starts_nothing() {
    let plan = tierlink("run --dry-run --json -H a:2,b --rsh false ./absent").finish().succeeds().json();
    assert_eq!(plan["ranks"][2]["node"], "b");
    assert_eq!(plan["nodes"][0]["login"], "false a 'exec sh'");
}

#[test]
fn json_is_one_object_that_holds_the_output() {
    let report = shell("--json -n 1", "echo hello; exit 3").finish().exits(3).json();
    assert_eq!((&report["status"], &report["stdout"]), (&3.into(), &"hello\n".into()));
}

#[test]
fn the_first_failure_ends_the_job_with_its_status() {
    let fail = |how| shell("-n 3", &format!("[ $TIERLINK_RANK = 1 ] && {how}; sleep 1000")).finish();
    fail("exit 7").exits(7).says("rank 1 ");
    fail("kill -SEGV $$").exits(139).says("SIGSEGV");
}

#[test]
fn a_timeout_ends_even_ranks_that_ignore_signals() {
    shell("-n 2 --timeout 0.5", "trap '' TERM INT; sleep 1000").finish().exits(1).says("timeout of 0.5 s");
}

#[test]
fn a_panic_ends_ranks_that_wait_for_it() {
    scenario("-n 3", "launch panic").finish().exits(101).says("rank 1 ").says("out of cheese");
}

#[test]
fn an_error_of_all_ranks_is_printed_once() {
    let job = tierlink("run -n 3 tierlink lu --matrix absent.mtx").finish().exits(2);
    assert_eq!(job.stderr.lines().count(), 1, "{}", job.stderr);
}

#[test]
fn bad_input_has_status_2_and_names_the_cause() {
    for (line, cause) in [
        ("./absent", "./absent"),
        ("absent-from-path", "not on PATH"),
        ("./Cargo.toml", "not executable"),
        ("./src", "not a regular file"),
        ("-n 0 true", "--ranks"),
        ("-n 99999999999 true", "ranks"),
        ("-n 4 -H a:2,b true", "--oversubscribe"),
        ("--topology absent.toml true", "absent.toml"),
        ("--wdir /absent true", "/absent"),
        ("--map-by ppr:0:node true", "--map-by"),
        ("--map-by slot:PE=9999 true", "do not fit"),
        ("-N 2 --map-by ppr:3:node true", "different numbers"),
        ("-H a,b -ppn 2 -n 8 true", "--oversubscribe"),
        ("-n 2 --stdin 2 true", "rank 2"),
        ("--port-range 9-1 true", "--port-range"),
        ("--timeout 0 true", "--timeout"),
        ("--trace Cargo.toml true", "Cargo.toml"),
        ("true : /bin/true", "`: -n 1 /bin/true`"),
        ("true : -n 2", "after `:`"),
    ] {
        tierlink(&format!("run {line}")).current_dir(repository("tests")).finish().exits(2).says(cause);
    }
}

#[test]
fn a_program_can_start_its_own_ranks() {
    let job = std::process::Command::new(scenario_path()).args(["launch", "own-ranks"]).finish().succeeds();
    assert_eq!(job.stdout, "3 ranks on 2 nodes\n");
}

#[test]
fn probe_recovers_an_emulated_topology() {
    let folder = tempfile::tempdir().unwrap();
    let site = |name| format!("[[site]]\nname='{name}'\ncluster=[{{name='c',nodes='{name}0',slots=3}}]\n");
    fs::write(folder.path().join("two.toml"), site("a") + &site("b")).unwrap();
    tierlink("topo probe --emulate two.toml -o found.toml").current_dir(&folder).finish().succeeds();
    let found = tierlink("topo show --json found.toml").current_dir(&folder).finish().succeeds().json();
    assert_eq!((&found["sites"], &found["slots"]), (&2.into(), &6.into()));
}
