//! How C, Fortran and the standard binary interface see the library. Each program checks itself.

use super::Folder;

fn passes_on_three_ranks(build: &str) {
    let script = format!("{build} -o program; tierlink run --mpi -n 3 ./program");
    assert_eq!(Folder::new().bash(&script).succeeds().stdout, "ok\n".repeat(3));
}

#[test]
fn attributes_and_error_handlers_work_and_bad_arguments_are_errors() {
    passes_on_three_ranks("tierlink mpicc -Wall -Werror -pthread $PROGRAMS/attributes.c");
}

#[test]
fn what_mpich_allows_beyond_the_standard_works_and_so_do_threads_and_exit_handlers() {
    passes_on_three_ranks("tierlink mpicc -Wall -Werror -pthread $PROGRAMS/habits.c");
}

#[test]
fn windows_of_every_kind_work_and_a_failed_request_names_its_window() {
    passes_on_three_ranks("tierlink mpicc -Wall -Werror $PROGRAMS/windows.c");
}

#[test]
fn a_program_for_the_standard_binary_interface_runs() {
    let libraries = "-Wl,--no-as-needed -L$(tierlink mpi prefix)/lib -l:libmpi_abi.so.1 -lmpi";
    passes_on_three_ranks(&format!("cc $PROGRAMS/standard_interface.c {libraries}"));
}

#[test]
#[ignore = "needs gfortran"]
fn fortran_has_its_own_sentinels_indices_strings_and_callbacks() {
    passes_on_three_ranks("tierlink mpifort $PROGRAMS/bindings.f90");
}

#[test]
fn each_program_of_a_job_has_its_own_number() {
    let script = r#"
        cat >number.c <<'END'
#include <mpi.h>
#include <stdio.h>
int main(void) {
    int rank, found, *number;
    MPI_Init(NULL, NULL);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_get_attr(MPI_COMM_WORLD, MPI_APPNUM, &number, &found);
    printf("%d:%d\n", rank, *number);
    return MPI_Finalize();
}
END
        tierlink mpicc number.c -o number
        tierlink run --mpi -n 1 ./number : -n 2 ./number | sort"#;
    assert_eq!(Folder::new().bash(script).succeeds().stdout, "0:0\n1:1\n2:1\n");
}
