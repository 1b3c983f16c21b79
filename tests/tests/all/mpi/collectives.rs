//! Collectives and operators, as C calls them.

use super::Folder;

#[test]
fn collectives_read_their_arguments_and_survive_mistakes() {
    let script =
        "tierlink mpicc -Wall -Werror $PROGRAMS/collectives.c -o program; tierlink run --mpi -n 3 ./program";
    assert_eq!(Folder::new().bash(script).succeeds().stdout, "checked\n");
}
