/* A planted mistake: every rank receives before it sends, so none gets as far as its send. */
#include <mpi.h>

int main(int argc, char **argv) {
    int rank, size, received;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);

    int left = (rank + size - 1) % size, right = (rank + 1) % size;
    MPI_Recv(&received, 1, MPI_INT, left, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    MPI_Send(&rank, 1, MPI_INT, right, 0, MPI_COMM_WORLD);
    return MPI_Finalize();
}
