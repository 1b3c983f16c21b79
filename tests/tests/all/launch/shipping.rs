//! What goes to the nodes with a program, and where its ranks start.

use std::fs;

use tierlink_tests::{Finished, Grid, Run, tierlink};

use super::{pretend_hosts, script};

/// `program` prints 42 and its argument, with a library that it finds beside itself, which needs a second one.
const WORK: &str = r#"
cp "$TIERLINK" /dev/shm/tierlink; TIERLINK=/dev/shm/tierlink
mkdir -p /dev/shm/work/{lib,data/empty} /dev/shm/outside; cd /dev/shm/work
library() { echo "$2" | cc -shared -fPIC -xc - -Llib -Wl,-rpath,'$ORIGIN' -o lib/lib$1.so "${@:3}"; }
library second 'int second(void) { return 42; }'
library first 'int second(void); int first(void) { return second(); }' -lsecond
echo '#include <stdio.h>
    int first(void); int main(int count, char **words) { printf("%d %s\n", first(), words[count - 1]); }' |
    cc -xc - -Llib -lfirst -Wl,-rpath,'$ORIGIN/lib' -o program
both() { run "$@" | sort | uniq -c | xargs; }
"#;

fn on_two_hosts(script: &str) -> Finished {
    Grid::new("1,1").with("--slots", 1).isolate().script(&format!("{WORK}{script}")).finish().succeeds()
}

#[test]
#[ignore = "needs root and openssh-server"]
fn libraries_go_with_a_program_also_behind_wrappers() {
    let job = on_two_hosts(
        r#"
        printf '#!/bin/sh\nexec "$@"\n' >wrapper; chmod +x wrapper
        echo 'echo script' >script.sh
        both ./program direct
        both env A=1 ./wrapper ./program wrapped
        both sh script.sh
        library second 'int second(void) { return 43; }'
        both ./program rebuilt"#,
    );
    assert_eq!(job.stdout, "2 42 direct\n2 42 wrapped\n2 script\n2 43 rebuilt\n");
    job.says("this folder is not on node s1n0");
}

#[test]
#[ignore = "needs root and openssh-server"]
fn shipped_files_are_found_as_on_the_launcher_and_what_ranks_write_is_kept() {
    let job = on_two_hosts(
        r#"
        for n in {1..100}; do echo $n >"data/part $n"; done
        seq 500000 >data/large; echo far >../outside/file
        printf '#!/bin/sh\n"$(dirname "$0")"/program $(cat data/part* data/large | wc -l)' >start; chmod +x start
        both --ship start,program,data ./start
        both --ship /dev/shm/outside --ship data sh -c 'cat ${0#--in=} && rmdir data/empty' --in=/dev/shm/outside/file
        run --ship start sh -c 'echo $TIERLINK_RANK >result'
        cat result; $GRID_RSH s1n0 'cat /tmp/tierlink-job-*/work/result'"#,
    );
    assert_eq!(job.stdout, "2 42 500100\n2 far\n0\n1\n");
    assert!(!job.stderr.contains("warning"), "{job:?}");
    job.says("node s1n0 keeps 1 file that its ranks wrote, such as work/result");
}

#[test]
#[ignore = "needs root and openssh-server"]
fn a_shipped_library_is_loaded_however_the_program_names_it() {
    let job = on_two_hosts(
        r#"
        link() { echo 'int second(void), printf(const char *, ...); int main(void) { printf("%d\n", second()); }' |
            cc -xc - -xnone "$@" -o other; }
        link $PWD/lib/libsecond.so; both ./other
        link lib/libsecond.so; both env ./other
        link -Llib -lsecond -Wl,--disable-new-dtags,-rpath,$PWD/lib
        $GRID_RSH s1n0 "mkdir -p $PWD/lib; cat >$PWD/lib/libsecond.so" <lib/libsecond.so
        library second 'int second(void) { return 43; }'
        both ./other
        link -Llib -lsecond; mv lib/libsecond.so .; LD_LIBRARY_PATH=: both ./other"#,
    );
    assert_eq!(job.stdout, "2 42\n2 42\n2 43\n2 43\n");
}

#[test]
#[ignore = "needs root and openssh-server"]
fn a_script_goes_beside_what_is_shipped_and_a_noexec_folder_stops_no_program() {
    let job = on_two_hosts(
        r#"
        echo 'echo module' >module; printf '#!/bin/sh\n. "$(dirname "$0")"/module' >start; chmod +x start
        both --ship module sh start
        both --ship module ./start
        $GRID_RSH s1n0 'mount -t tmpfs -o noexec tmp /tmp'
        both --ship . ./program noexec"#,
    );
    assert_eq!(job.stdout, "2 module\n2 module\n2 42 noexec\n");
}

#[test]
#[ignore = "needs root and openssh-server"]
fn a_home_that_is_noexec_or_full_gives_way_to_the_temporary_folder() {
    let script = r#"
        unset TIERLINK_CACHE
        for options in noexec size=64k; do
            $GRID_RSH s1n0 "mkdir -p ~/.cache; mount -t tmpfs -o $options cache ~/.cache"
            both ./program $options
            $GRID_RSH s1n0 'ls /tmp/tierlink-cache-*/*/program | wc -l; rm -r /tmp/tierlink-cache-*'
        done"#;
    assert_eq!(on_two_hosts(script).stdout, "2 42 noexec\n1\n2 42 size=64k\n1\n");
}

#[test]
fn a_path_that_ranks_could_not_find_is_refused_before_any_login() {
    let folder = tempfile::tempdir().unwrap();
    let hosts = pretend_hosts(folder.path(), "a", "touch logged-in");
    fs::create_dir(folder.path().join("data")).unwrap();
    std::os::unix::fs::symlink("..", folder.path().join("data/up")).unwrap();
    for (options, cause) in [
        ("--ship missing", "cannot ship missing"),
        ("--ship /etc/passwd", "outside the working directory"),
        ("--ship data", "a link to a folder that holds it"),
        ("--ship rsh --wdir /", "--wdir"),
    ] {
        tierlink(&format!("run {hosts} {options} true")).current_dir(&folder).finish().exits(2).says(cause);
    }
    assert!(!folder.path().join("logged-in").exists());
}

#[test]
#[ignore = "needs script, of bsdutils"]
fn on_a_terminal_a_c_programs_last_line_is_seen_although_it_crashes() {
    let folder = tempfile::tempdir().unwrap();
    let body = r#"
        echo 'int puts(const char *); void _exit(int); int main(void) { puts("last words"); _exit(3); }' | cc -xc - -o dies
        script -qec "$1 run -n 2 --tag-output ./dies" /dev/null"#;
    let mut test = std::process::Command::new(script(folder.path(), "test", body));
    test.arg(tierlink_tests::tierlink_path()).current_dir(&folder).stdin(std::process::Stdio::null());
    let job = test.finish().exits(3);
    assert!(job.stdout.contains("] last words\r\n"), "{job:?}");
}
