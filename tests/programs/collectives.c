/* Checks how the collectives read their arguments, on three ranks. Prints "checked" if all is right. */
#include <assert.h>
#include <mpi.h>
#include <stdio.h>

#define WORLD MPI_COMM_WORLD

static int rank;
static MPI_Datatype second_of_two;

/* Both append a decimal digit, and so show the order of their operands. */
static void append(void *in, void *inout, int *count, MPI_Datatype *datatype) {
    assert(*datatype == second_of_two);
    for (int i = 1; i < 2 * *count; i += 2) {
        int *right = (int *)inout + i;
        *right += ((int *)in)[i] * (*right < 10 ? 10 : 100);
    }
}

static void append_large(void *in, void *inout, MPI_Count *count, MPI_Datatype *datatype) {
    int small = (int)*count, size;
    MPI_Allreduce(&small, &size, 1, MPI_INT, MPI_SUM, MPI_COMM_SELF);
    append(in, inout, &size, datatype);
}

static void operators(void) {
    MPI_Datatype shifted;
    MPI_Type_create_indexed_block(1, 1, (int[]){1}, MPI_INT, &shifted);
    MPI_Type_create_resized(shifted, 0, 2 * sizeof(int), &second_of_two);
    MPI_Type_commit(&second_of_two);
    MPI_Op ops[2];
    MPI_Op_create(append, 0, &ops[0]);
    MPI_Op_create_c(append_large, 0, &ops[1]);
    for (int i = 0; i < 2; i++) {
        int data[4] = {-1, rank + 1, -1, 3 - rank};
        MPI_Request request;
        MPI_Iallreduce(MPI_IN_PLACE, data, 2, second_of_two, ops[i], WORLD, &request);
        MPI_Op_free(&ops[i]);
        MPI_Wait(&request, MPI_STATUS_IGNORE);
        assert(data[0] == -1 && data[1] == 123 && data[2] == -1 && data[3] == 321);
    }

    long double tiny = 1 + 0x1p-60L, sum;
    MPI_Allreduce(&tiny, &sum, 1, MPI_LONG_DOUBLE, MPI_SUM, WORLD);
    assert(sum == 3 * tiny);
    struct { double value; int index; } pairs[2] = {{rank % 2, rank}, {-rank, rank}}, least[2];
    MPI_Allreduce(pairs, least, 2, MPI_DOUBLE_INT, MPI_MINLOC, WORLD);
    assert(least[0].value == 0 && least[0].index == 0 && least[1].value == -2 && least[1].index == 2);
}

static void displacements(void) {
    int ones[3] = {1, 1, 1}, backwards[3] = {2, 1, 0}, all[3] = {0}, own = 10 + rank;
    if (rank == 1) MPI_Gatherv(&own, 1, MPI_INT, all, ones, backwards, MPI_INT, 1, WORLD);
    else MPI_Gatherv(&own, 1, MPI_INT, NULL, NULL, NULL, MPI_DATATYPE_NULL, 1, WORLD);
    assert(rank != 1 || (all[0] == 12 && all[1] == 11 && all[2] == 10));

    MPI_Request request;
    MPI_Allgatherv_init_c(&own, 1, MPI_INT, all, (MPI_Count[]){1, 1, 1}, (MPI_Aint[]){1, 2, 0}, MPI_INT, WORLD,
                          MPI_INFO_NULL, &request);
    own = 20 + rank;
    MPI_Start(&request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    MPI_Request_free(&request);
    assert(all[0] == 22 && all[1] == 20 && all[2] == 21);

    int bytes[3] = {2 * sizeof(int), sizeof(int), 0}, rows[3] = {rank, 10 + rank, 20 + rank};
    MPI_Alltoallw(MPI_IN_PLACE, NULL, NULL, NULL, rows, ones, bytes, (MPI_Datatype[]){MPI_INT, MPI_INT, MPI_INT}, WORLD);
    for (int from = 0; from < 3; from++) assert(rows[2 - from] == 10 * (2 - rank) + from);
}

static int class_of(int code) {
    int class;
    MPI_Error_class(code, &class);
    return class;
}

static void mistakes(void) {
    double data[2] = {1, 1}, sum;
    MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_RETURN);
    assert(class_of(MPI_Bcast(data, 1, MPI_DOUBLE, -7, WORLD)) == MPI_ERR_ROOT);
    assert(class_of(MPI_Bcast(NULL, 1, MPI_DOUBLE, 0, WORLD)) == MPI_ERR_BUFFER);
    assert(class_of(MPI_Allreduce(data, &sum, -1, MPI_DOUBLE, MPI_SUM, WORLD)) == MPI_ERR_COUNT);
    assert(class_of(MPI_Allreduce(data, &sum, 1, MPI_DOUBLE, MPI_BOR, WORLD)) == MPI_ERR_OP);
    int class = class_of(MPI_Bcast(data, rank == 0 ? 2 : 1, MPI_DOUBLE, 0, WORLD));
    assert(rank == 0 ? class == MPI_SUCCESS : class != MPI_SUCCESS);
    assert(MPI_Allreduce(data, &sum, 1, MPI_DOUBLE, MPI_SUM, WORLD) == MPI_SUCCESS && sum == 3);
}

int main(int argc, char **argv) {
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(WORLD, &rank);
    operators();
    displacements();
    mistakes();
    if (rank == 0) puts("checked");
    return MPI_Finalize();
}
