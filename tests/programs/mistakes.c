/* Makes the mistake that its argument names. The tests find each line by its comment. */
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static void finalize(void) { MPI_Finalize(); }
static void last_words(void) { puts("last words"); }

int main(int argc, char **argv) {
    int rank, number = 0;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    if (!strcmp(argv[1], "deadlock")) {
        MPI_Recv(&number, 1, MPI_INT, 1 - rank, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE); /* waits */
    } else if (!strcmp(argv[1], "mismatch")) {
        if (rank == 0) {
            MPI_Barrier(MPI_COMM_WORLD); /* one */
        } else {
            MPI_Allreduce(MPI_IN_PLACE, &number, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD); /* other */
        }
    } else if (!strcmp(argv[1], "rank")) {
        MPI_Send(&number, 1, MPI_INT, 99, 0, MPI_COMM_WORLD); /* nobody */
    } else if (!strcmp(argv[1], "abort")) {
        atexit(finalize);
        if (rank == 1) {
            atexit(last_words);
            atexit(finalize);
            MPI_Abort(MPI_COMM_WORLD, 7);
        }
        MPI_Barrier(MPI_COMM_WORLD);
    } else if (!strcmp(argv[1], "lonely")) {
        if (rank == 1) MPI_Bcast(&number, 1, MPI_INT, 1, MPI_COMM_WORLD);
    } else {
        MPI_Bcast(&number, 1, MPI_INT, 0, MPI_COMM_WORLD); /* right */
    }
    return MPI_Finalize();
}
