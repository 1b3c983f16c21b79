//! The compiler wrappers, and the build systems that look for an MPI.

use tierlink_tests::{Grid, Run, repository};

use super::{Folder, RING_OF_THREE};

#[test]
fn a_c_program_is_built_in_two_steps_and_runs_as_a_job_or_alone() {
    let script = r#"
        tierlink mpicc -Wall -Wextra -Werror -std=c99 -pedantic -c $PROGRAMS/ring.c
        TIERLINK_CC=nowhere tierlink mpicc -cc=cc ring.o -o ring
        tierlink mpicc -v 2>/dev/null
        tierlink run --mpi -n 3 ./ring
        ./ring
        eval "$(tierlink mpicc -show $PROGRAMS/ring.c -o 'shown ring')"
        PATH=$(tierlink mpi prefix)/bin:$PATH
        test "$(mpiexec --version)" = "$(tierlink --version)"
        mpiexec -np 3 './shown ring'"#;
    let alone = "tierlink: 1 ranks, received 1, sum 1\n";
    assert_eq!(Folder::new().bash(script).succeeds().stdout, [RING_OF_THREE, alone, RING_OF_THREE].concat());
}

#[test]
fn a_missing_compiler_is_named_and_a_compilers_failure_is_passed_on() {
    let folder = Folder::new();
    folder.bash("TIERLINK_FC=nowhere tierlink mpifort a.f90").exits(2).says("`nowhere`").says("TIERLINK_FC");
    folder.bash("tierlink mpicc missing.c").exits(1).says("missing.c");
}

#[test]
#[ignore = "needs gfortran and pkg-config"]
fn each_fortran_binding_works_and_pkg_config_knows_the_flags() {
    let script = r#"
        for binding in -UMODULE -DMODULE=mpi -DMODULE=mpi_f08; do
            tierlink mpifort $binding $PROGRAMS/ring.F90 -o ring
            tierlink run --mpi -n 3 ./ring
        done
        export PKG_CONFIG_PATH=$(tierlink mpi prefix)/lib/pkgconfig
        cc $PROGRAMS/ring.c $(pkg-config --cflags --libs mpi) -o ring-c
        gfortran -DMODULE=mpi $PROGRAMS/ring.F90 $(pkg-config --cflags --libs mpi-fort) -o ring
        tierlink run --mpi -n 2 ./ring-c : -n 1 ./ring"#;
    assert_eq!(Folder::new().bash(script).succeeds().stdout, RING_OF_THREE.repeat(4));
}

/// The hosts have neither the programs, nor the library, nor the command.
#[test]
#[ignore = "needs root, openssh-server, cmake, make, g++ and gfortran"]
fn programs_from_the_wrappers_and_from_cmake_run_on_hosts_that_share_nothing() {
    let script = r#"
        cp "$TIERLINK" /dev/shm/tierlink; TIERLINK=/dev/shm/tierlink
        mkdir /dev/shm/work; cp -r "$PROGRAMS" /dev/shm/work/programs; cd /dev/shm/work
        tierlink mpicc programs/ring.c -o by-mpicc
        tierlink mpifort -DMODULE=mpi programs/ring.F90 -o by-mpifort
        { cmake -S programs/cmake -B build -DMPI_HOME="$(tierlink mpi prefix)"; make -C build all test; } >&2
        for program in by-mpicc by-mpifort build/ring-{c,cxx,fortran}; do run --mpi ./$program; done"#;
    let mut job = Grid::new("1,2").with("--slots", 1).isolate().script(script);
    let job = job.env("PROGRAMS", repository("tests/programs")).finish().succeeds();
    assert_eq!(job.stdout, RING_OF_THREE.repeat(5));
}
