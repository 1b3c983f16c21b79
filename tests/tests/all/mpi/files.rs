//! MPI-IO between processes.

use super::Folder;

#[test]
fn a_c_program_writes_files_through_views_and_callbacks_and_hears_of_a_full_disk() {
    let script = "
        tierlink mpicc -Wall -Wextra -Werror $PROGRAMS/files.c -o files
        tierlink run --mpi -n 3 ./files
        test ! -e shorts
        cat grid";
    assert_eq!(Folder::new().bash(script).succeeds().stdout, "aabbccaabbccaabbcc012");
}
