/* Rank 2 of four dies while the others are in the collective that the argument names. They recover and print "ok". */
#include <assert.h>
#include <mpi.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

enum { COUNT = 1 << 15 };
static int sent[4 * COUNT], received[4 * COUNT];

static void add(void *in, void *inout, int *count, MPI_Datatype *datatype) {
    for (int i = 0; i < *count; i++) ((int *)inout)[i] += ((int *)in)[i];
}

static int collective(const char *name, MPI_Comm comm) {
    int counts[4] = {COUNT, COUNT, COUNT, COUNT}, places[4] = {0, COUNT, 2 * COUNT, 3 * COUNT};
    MPI_Op op;
    MPI_Request request;
    if (!strcmp(name, "allreduce")) return MPI_Allreduce(sent, received, COUNT, MPI_INT, MPI_SUM, comm);
    if (!strcmp(name, "alltoallv")) {
        return MPI_Alltoallv(sent, counts, places, MPI_INT, received, counts, places, MPI_INT, comm);
    }
    MPI_Op_create(add, 1, &op);
    int code = MPI_Iallreduce(sent, received, COUNT, MPI_INT, op, comm, &request);
    return code == MPI_SUCCESS ? MPI_Wait(&request, MPI_STATUS_IGNORE) : code;
}

int main(int argc, char **argv) {
    int rank, size, class;
    MPI_Comm comm, survivors;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_dup(MPI_COMM_WORLD, &comm);
    MPI_Comm_set_errhandler(comm, MPI_ERRORS_RETURN);
    for (int i = 0; i < 4 * COUNT; i++) sent[i] = 1;
    MPI_Barrier(comm);
    if (rank == 2) {
        usleep(50000);
        raise(SIGKILL);
    }
    MPI_Error_class(collective(argv[1], comm), &class);
    assert(class == MPIX_ERR_PROC_FAILED || class == MPIX_ERR_REVOKED);
    MPIX_Comm_revoke(comm);
    assert(MPIX_Comm_shrink(comm, &survivors) == MPI_SUCCESS);
    MPI_Comm_size(survivors, &size);
    memset(received, 0, sizeof received);
    assert(size == 3 && collective(argv[1], survivors) == MPI_SUCCESS);
    assert(received[COUNT - 1] == (strcmp(argv[1], "alltoallv") ? 3 : 1));
    puts("ok");
    return MPI_Finalize();
}
