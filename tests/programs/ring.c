/* Passes a number round the ranks, sums over them, and prints both with the library's name. */
#include <mpi.h>
#include <stdio.h>

int main(int argc, char **argv) {
    int rank, size, sum, length;
    char version[MPI_MAX_LIBRARY_VERSION_STRING];
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    int sent = rank + 1, received = 0;
    MPI_Sendrecv(&sent, 1, MPI_INT, (rank + 1) % size, 7, &received, 1, MPI_INT, MPI_ANY_SOURCE, 7, MPI_COMM_WORLD,
                 MPI_STATUS_IGNORE);
    MPI_Allreduce(&received, &sum, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
    MPI_Get_library_version(version, &length);
    if (rank == 0) printf("%.8s: %d ranks, received %d, sum %d\n", version, size, received, sum);
    return MPI_Finalize();
}
