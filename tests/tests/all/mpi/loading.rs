//! Putting our library in the place of another, or refusing the program.
//!
//! No other MPI is installed, so each test makes a stand-in: a library with the real one's name, whose `MPI_Init` only
//! says that it ran.

use super::{Folder, RING_OF_THREE};

/// `other SONAME` builds that library in `other/`, and `./program`, which finds it by `DT_RPATH` as conda's do.
const OTHER_MPI: &str = r#"
    include=$(tierlink mpicc -showme:compile)
    { echo 'int puts(const char *); int PMPI_Init() { return !puts("the other MPI ran"); }'
      echo 'int MPI_Init() { return PMPI_Init(); }'
      printf 'int MPI_Comm_%s(int comm, int *number) { *number = %s; return 0; }\n' rank 0 size 1
      printf 'int MPI_%s() { return 0; }\n' Sendrecv Allreduce Get_library_version Finalize
    } >other.c
    other() {
        mkdir -p other
        cc -shared -fPIC other.c -Wl,-soname,$1 -o other/$1
        cc $include $PROGRAMS/ring.c other/$1 -Wl,--disable-new-dtags,-rpath,$PWD/other -o program
    }
"#;

fn with_other(soname: &str) -> Folder {
    let folder = Folder::new();
    folder.bash(&format!("{OTHER_MPI} other {soname}")).succeeds();
    folder
}

#[test]
fn mpichs_libraries_are_displaced_where_they_are_and_not_missed_where_they_are_not() {
    let script = r#"
        for soname in libmpi.so.12 libmpich.so.12 libmpifort.so.12 libmpichfort.so.12; do
            other $soname
            tierlink run --mpi -n 3 ./program
            rm -r other
            tierlink run --mpi -n 3 sh -c ./program
        done"#;
    assert_eq!(
        Folder::new().bash(&format!("{OTHER_MPI}{script}")).succeeds().stdout,
        RING_OF_THREE.repeat(8)
    );
}

#[test]
fn an_mpi_program_without_the_option_is_refused_unless_it_is_the_only_rank() {
    let folder = with_other("libmpi.so.12");
    assert_eq!(folder.bash("tierlink run -n 2 ./program").exits(2).says("`tierlink run --mpi`").stdout, "");
    assert!(folder.bash("tierlink run -n 1 ./program").succeeds().stdout.contains("the other MPI ran"));
}

#[test]
fn ranks_get_the_variables_that_stop_another_mpi_behind_a_script() {
    let job = Folder::new().bash("tierlink run -n 2 printenv PMI_PORT OMPI_MCA_hook").succeeds();
    // A DNS label has at most 63 bytes, so nobody is asked for this name.
    let is_reason = |line: &&str| line.contains("--mpi") && line.len() > 70 && !line.contains('.');
    assert_eq!(job.stdout.lines().filter(is_reason).count(), 4, "{job:?}");
}

#[test]
fn a_program_for_open_mpi_is_refused_also_behind_a_script() {
    let folder = with_other("libmpi.so.40");
    assert_eq!(
        folder.bash("tierlink run --mpi -n 2 ./program").exits(2).says("built for Open MPI").stdout,
        ""
    );
    let job = folder.bash("! tierlink run --mpi -n 2 sh -c ./program").succeeds().says("built for Open MPI");
    assert_eq!(job.stdout, "");
}

#[test]
fn a_program_that_holds_its_mpi_is_refused() {
    let folder = Folder::new();
    folder.bash(&format!("{OTHER_MPI} cc $include $PROGRAMS/ring.c other.c -o program")).succeeds();
    assert_eq!(
        folder.bash("tierlink run --mpi -n 2 ./program").exits(2).says("statically linked").stdout,
        ""
    );
}

#[test]
fn a_damaged_library_is_written_again_and_a_cache_that_the_loader_cannot_name_is_refused() {
    let folder = with_other("libmpi.so.12");
    let script = r#"
        tierlink run --mpi true
        for library in cache/*/libmpi.so.12; do dd if=/dev/zero of=$library bs=4096 count=1 conv=notrunc; done
        tierlink run --mpi -n 3 ./program"#;
    assert_eq!(folder.bash(script).succeeds().stdout, RING_OF_THREE);
    folder
        .bash("TIERLINK_CACHE='a b' tierlink run --mpi ./program")
        .exits(1)
        .says("a space")
        .says("TIERLINK_CACHE");
}
