//! Logging in, through a stand-in for ssh on this machine.

use std::ffi::OsStr;
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::process::Command;

use tierlink_tests::{Run, scenario, scenario_path, tierlink, tierlink_path};

use super::{pretend_hosts, shell};

#[test]
fn arguments_and_variables_arrive_byte_for_byte() {
    let folder = tempfile::tempdir().unwrap();
    let awkward = OsStr::from_bytes(b"it's \"$HOME\" `id` \\ * \n\xff;");
    let options = pretend_hosts(folder.path(), "a", "") + " -x PASSED -x SET=a=b";
    let script = r#"printf '<%s>' "$0" "$1" "$PASSED" "$SET" "$KEPT_HOME" >seen"#;
    let mut job = shell(&options, script);
    job.args([awkward, "".as_ref()]).env("PASSED", awkward).env("KEPT_HOME", "x").current_dir(&folder);
    job.finish().succeeds();
    let expected = [b"<", awkward.as_bytes(), b"><><", awkward.as_bytes(), b"><a=b><>"].concat();
    assert_eq!(fs::read(folder.path().join("seen")).unwrap(), expected);
}

#[test]
fn a_logins_chatter_is_ignored_and_nothing_is_cached_where_files_are_shared() {
    let folder = tempfile::tempdir().unwrap();
    let options = pretend_hosts(folder.path(), "a:2,b", "printf 'Welcome\\n$ '; echo motd >&2");
    let cache = folder.path().join("cache");
    let job = scenario(&options, "launch count").env("TIERLINK_CACHE", &cache).finish().succeeds();
    assert_eq!((job.stdout.as_str(), job.stderr.as_str()), ("3 ranks on 2 nodes\n", ""));
    assert!(!cache.exists());
}

#[test]
fn nodes_are_logged_in_to_in_parallel() {
    let folder = tempfile::tempdir().unwrap();
    let wait_for_all = "touch $1; until [ -e a -a -e b -a -e c ]; do sleep 0.05; done";
    shell(&pretend_hosts(folder.path(), "a,b,c", wait_for_all), "true")
        .current_dir(&folder)
        .finish()
        .succeeds();
}

#[test]
fn a_failed_login_names_the_node_and_the_remedy_and_no_rank_starts() {
    let folder = tempfile::tempdir().unwrap();
    let refuse = "[ $1 = b ] && { echo 'b: Permission denied (publickey).' >&2; exit 255; }";
    let hosts = pretend_hosts(folder.path(), "a,b,c", refuse);
    let job =
        shell(&hosts, "echo started").finish().exits(1).says("node b").says("publickey").says("ssh-copy-id");
    assert_eq!(job.stdout, "");

    let report = tierlink(&format!("doctor --json {hosts}")).finish().exits(1).json();
    let nodes = report["nodes"].as_array().unwrap();
    assert_eq!(
        nodes.iter().map(|node| node["problem"].is_string()).collect::<Vec<_>>(),
        [false, true, false]
    );
    assert_eq!(report["links"][0]["between"], serde_json::json!(["a", "c"]));
}

#[test]
fn a_login_that_hangs_is_ended_by_the_timeout() {
    let folder = tempfile::tempdir().unwrap();
    let options = pretend_hosts(folder.path(), "a", "exec sleep 1000") + " --timeout 0.3";
    shell(&options, "true").finish().exits(1).says("before the ranks had started");
    let options = options.replace("-H a", "-H a:*");
    shell(&options, "true").finish().exits(1).says("timeout of 0.3 s while hosts were asked");
}

#[test]
fn an_agent_that_is_damaged_on_its_way_or_in_the_cache_is_not_run() {
    let folder = tempfile::tempdir().unwrap();
    let (cache, agent) = (folder.path().join("cache"), folder.path().join("agent"));
    super::script(folder.path(), "agent", &format!(r#"exec {:?} "$@""#, tierlink_path()));
    super::script(folder.path(), "stat", "exit 1");
    let topology = format!(
        "site = [{{ name = 's', agent = {agent:?}, cluster = [{{ name = 'c', nodes = 'a', slots = 1 }}] }}]"
    );
    fs::write(folder.path().join("grid.toml"), topology).unwrap();
    let options = pretend_hosts(folder.path(), "a", &format!("PATH={}:$PATH", folder.path().display()));
    let options = options.replace("-H a", "--topology grid.toml");
    let run = || shell(&options, "true").current_dir(&folder).env("TIERLINK_CACHE", &cache).finish();

    // The agent is encrypted on its way, so the damage must not depend on its text.
    let garbler = super::script(folder.path(), "head", r#"echo; /usr/bin/head "$@""#);
    run().exits(1).says("SHA-256");
    fs::remove_file(garbler).unwrap();
    run().succeeds();

    let cached = fs::read_dir(&cache).unwrap().next().unwrap().unwrap().path().join("agent");
    let good = fs::read(&cached).unwrap();
    fs::remove_file(&cached).unwrap();
    fs::write(&cached, vec![0; good.len()]).unwrap();
    run().succeeds();
    assert_eq!(fs::read(cached).unwrap(), good);
}

#[test]
fn trying_the_logins_sends_no_agent_in_clear_against_the_launchers_variable() {
    let folder = tempfile::tempdir().unwrap();
    let cache = folder.path().join("cache");
    let agent = super::script(folder.path(), "agent", &format!(r#"exec {:?} "$@""#, tierlink_path()));
    for missing in ["stat", "openssl"] {
        super::script(folder.path(), missing, "exit 1");
    }
    let topology = format!(
        "site = [{{ name = 's', agent = {agent:?}, cluster = [{{ name = 'c', nodes = 'a', slots = 1 }}] }}]"
    );
    fs::write(folder.path().join("grid.toml"), topology).unwrap();
    let options = pretend_hosts(folder.path(), "a", &format!("PATH={}:$PATH", folder.path().display()));
    let words = format!("doctor --encrypt wan {}", options.replace("-H a", "--topology grid.toml"));
    let doctor = |least| {
        let variables = [("TIERLINK_CACHE", cache.as_os_str()), ("TIERLINK_ENCRYPT", OsStr::new(least))];
        tierlink(&words).current_dir(&folder).envs(variables).finish()
    };
    assert!(doctor("all").exits(1).stdout.contains("no `openssl`"));
    doctor("wan").succeeds();
}

#[test]
fn a_node_of_another_kind_is_refused_with_the_remedy() {
    let folder = tempfile::tempdir().unwrap();
    super::script(folder.path(), "uname", "echo Linux s390x");
    super::script(folder.path(), "stat", "exit 1");
    let hosts = pretend_hosts(folder.path(), "a", &format!("PATH={}:$PATH", folder.path().display()));
    shell(&hosts, "true").finish().exits(1).says("Linux s390x").says("`agent`");
}

#[test]
fn a_bare_host_has_a_slot_per_core() {
    let folder = tempfile::tempdir().unwrap();
    super::script(folder.path(), "nproc", "echo 3");
    fs::write(folder.path().join("hosts"), "a\nb slots=1\n").unwrap();
    let options = pretend_hosts(folder.path(), "x", &format!("PATH={}:$PATH", folder.path().display()));
    let mut job = shell(&options.replace("-H x", "--hostfile hosts"), "echo $HOST");
    assert_eq!(job.current_dir(&folder).finish().succeeds().sorted_lines(), ["a", "a", "a", "b"]);
}

#[test]
fn traces_come_back_after_a_failure_and_replace_only_older_traces() {
    let folder = tempfile::tempdir().unwrap();
    let trace = folder.path().join("trace");
    fs::create_dir(&trace).unwrap();
    for name in ["rank-9.trace", "notes"] {
        fs::write(trace.join(name), "old").unwrap();
    }
    let options = pretend_hosts(folder.path(), "a,b:2", "") + " --trace trace";
    scenario(&options, "launch panic").current_dir(&folder).finish().exits(101);
    let mut names: Vec<_> = fs::read_dir(&trace).unwrap().map(|file| file.unwrap().file_name()).collect();
    names.sort();
    assert_eq!(names, ["notes", "rank-0.trace", "rank-1.trace", "rank-2.trace"]);
}

#[test]
fn a_trace_that_comes_back_obeys_the_launchers_umask() {
    let folder = tempfile::tempdir().unwrap();
    let options = pretend_hosts(folder.path(), "a", "umask 022");
    let line = format!(r#"umask 077; exec "$0" run {options} --trace . "$1" faults exact-sum"#);
    let mut job = Command::new("sh");
    job.args(["-c", &line]).args([tierlink_path(), scenario_path()]).current_dir(&folder).finish().succeeds();
    assert_eq!(folder.path().join("rank-0.trace").metadata().unwrap().mode() & 0o777, 0o600);
}

#[test]
#[ignore = "needs xz"]
fn the_agents_xz_is_kept_and_is_made_again_if_it_is_damaged() {
    let folder = tempfile::tempdir().unwrap();
    let cache = folder.path().join("cache");
    let agent = super::script(folder.path(), "agent", &format!(r#"exec {:?} "$@""#, tierlink_path()));
    super::script(folder.path(), "stat", "exit 1");
    let site =
        "name = 's', uplink = { bandwidth = '10Mbit/s' }, cluster = [{ name = 'c', nodes = 'a', slots = 1 }]";
    fs::write(folder.path().join("grid.toml"), format!("site = [{{ {site}, agent = {agent:?} }}]")).unwrap();
    let options = pretend_hosts(folder.path(), "a", &format!("PATH={}:$PATH", folder.path().display()));
    let options = options.replace("-H a", "--topology grid.toml");
    let first_start = || {
        shell(&options, "true").current_dir(&folder).env("TIERLINK_CACHE", &cache).finish().succeeds();
        let entry = fs::read_dir(&cache).unwrap().next().unwrap().unwrap().path();
        fs::remove_file(entry.join("agent")).unwrap();
        let kept = entry.join("agent.xz+crc");
        (fs::read(&kept).unwrap(), kept)
    };
    let (good, kept) = first_start();
    assert_eq!(first_start().0, good);
    fs::write(&kept, &good[1..]).unwrap();
    assert_eq!(first_start().0, good);
}
