//! Collectives and operators, as C calls them.

use super::Folder;

#[test]
fn collectives_read_their_arguments_and_survive_mistakes() {
    let script =
        "tierlink mpicc -Wall -Werror $PROGRAMS/collectives.c -o program; tierlink run --mpi -n 3 ./program";
    assert_eq!(Folder::new().bash(script).succeeds().stdout, "checked\n");
}

#[test]
fn the_survivors_go_on_when_a_rank_is_lost_during_a_collective() {
    let script = "tierlink mpicc -Wall -Werror $PROGRAMS/survivors.c -o program
        for collective in allreduce alltoallv iallreduce; do
            tierlink run --mpi -x TIERLINK_MPI_SURVIVE_LOSSES=1 -n 4 ./program $collective
        done";
    assert_eq!(Folder::new().bash(script).succeeds().stdout, "ok\n".repeat(3 * 3));
}
