//! Reports and traces name the MPI call and its line.

use std::fs;

use tierlink_tests::{Finished, repository};

use super::Folder;

fn run(script: &str) -> Finished {
    Folder::new().bash(&format!("tierlink mpicc -g $PROGRAMS/mistakes.c -o mistakes\n{script}")).succeeds()
}

/// The place of the line that ends in this comment.
fn line_of(comment: &str) -> String {
    let source = fs::read_to_string(repository("tests/programs/mistakes.c")).unwrap();
    let index = source.lines().position(|line| line.ends_with(&format!("/* {comment} */"))).unwrap();
    format!("mistakes.c:{}", index + 1)
}

#[test]
fn a_deadlock_names_the_call_and_its_line() {
    run("! tierlink run --mpi -n 2 ./mistakes deadlock")
        .says("deadlock")
        .says("MPI_Recv")
        .says(&line_of("waits"));
}

#[test]
fn a_mismatch_names_both_operations_and_the_call_and_line_that_noticed() {
    let job =
        run("! tierlink run --mpi -n 2 ./mistakes mismatch").says("called barrier").says("called allreduce");
    let names = |call, comment| job.stderr.contains(call) && job.stderr.contains(&line_of(comment));
    assert!(names("MPI_Barrier", "one") || names("MPI_Allreduce", "other"), "{job:?}");
}

#[test]
fn a_bad_argument_names_the_call_and_its_line() {
    run("! tierlink run --mpi -n 2 ./mistakes rank").says("MPI_Send").says("99").says(&line_of("nobody"));
}

#[test]
fn a_cause_that_ranks_learn_of_while_they_finalize_is_printed_once() {
    let job = run("! tierlink run --mpi -n 3 ./mistakes lonely").says("finished without a matching call");
    assert_eq!(job.stderr.lines().count(), 1, "{job:?}");
}

#[test]
fn exit_handlers_may_call_mpi_after_an_abort() {
    let job = run("tierlink run --mpi -n 2 ./mistakes abort || echo $?").says("MPI_Abort was called");
    assert_eq!((job.stdout.as_str(), job.stderr.lines().count()), ("last words\n7\n", 1), "{job:?}");
}

#[test]
fn a_trace_across_emulated_sites_names_the_call_and_its_line() {
    let script = r#"
        tierlink topo example >grid.toml
        tierlink run --mpi --topology grid.toml --emulate --map-by site -n 2 --trace trace ./mistakes none
        cat trace/rank-1.trace | tr -cd '[:print:]'"#;
    let trace = run(script).stdout;
    assert!(trace.contains("MPI_Bcast") && trace.contains(&line_of("right")), "{trace}");
}

#[test]
#[ignore = "needs gcc"]
fn a_segfault_shows_the_programs_frames_unless_it_has_a_handler() {
    let script = r#"
        cat >crash.c <<END
#include <mpi.h>
#include <signal.h>
#include <unistd.h>
static void own(int number) { _exit(42); }
static void fill_mesh(volatile int *cells) { *cells = 1; }
int main(int argc, char **argv) {
    if (argc > 1) signal(SIGSEGV, own);
    MPI_Init(0, 0);
    fill_mesh(0);
}
END
        tierlink mpicc -g crash.c -o crash
        tierlink run --mpi -n 1 ./crash || echo $?
        tierlink run --mpi -n 1 ./crash handled || echo $?"#;
    let job = Folder::new().bash(script).succeeds().says("fill_mesh").says("crash.c:5");
    assert_eq!((job.stdout.as_str(), job.stderr.matches("crashed with SIGSEGV").count()), ("139\n42\n", 1));
}
