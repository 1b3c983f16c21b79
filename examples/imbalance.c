/* A planted imbalance: rank 2 has three times the work of the others, which wait for it at every step. */
#include <mpi.h>
#include <unistd.h>

enum { STEPS = 8, SLOW_RANK = 2, MICROSECONDS_OF_WORK = 30000 };

int main(int argc, char **argv) {
    int rank;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);

    for (int step = 0; step < STEPS; step++) {
        /* Sleeping stands for computing, so that the ranks need no core each. */
        usleep(MICROSECONDS_OF_WORK * (rank == SLOW_RANK ? 3 : 1));
        double sum = rank;
        MPI_Allreduce(MPI_IN_PLACE, &sum, 1, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD);
    }
    return MPI_Finalize();
}
