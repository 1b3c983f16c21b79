/* Computes pi by the midpoint rule. It is plain MPI, with nothing of tierlink's in it. */
#include <mpi.h>
#include <stdio.h>

enum { INTERVALS = 10000000 };

int main(int argc, char **argv) {
    int rank, size;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);

    double part = 0, pi;
    for (int i = rank; i < INTERVALS; i += size) {
        double x = (i + 0.5) / INTERVALS;
        part += 4 / (1 + x * x) / INTERVALS;
    }
    MPI_Reduce(&part, &pi, 1, MPI_DOUBLE, MPI_SUM, 0, MPI_COMM_WORLD);
    if (rank == 0) printf("pi is %.10f on %d ranks\n", pi, size);
    return MPI_Finalize();
}
