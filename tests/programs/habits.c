/* What real programs do at the edges of the standard, and MPICH allows. Prints "ok" on each rank. */
#include <assert.h>
#include <mpi.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define WORLD MPI_COMM_WORLD

/* What MPICH 4.0's C++ classes call after they have made an operator or a handler. */
void MPII_Op_set_cxx(MPI_Op op, void (*proxy)(void *, void *, int, MPI_Datatype, void *));
void MPII_Errhandler_set_cxx(MPI_Errhandler handler, void (*proxy)(int, MPI_Comm *, int *, void *));

static int rank, size, handled;
static MPI_Comm copy;

static void add(void *in, void *inout, int *count, MPI_Datatype *datatype) {
    for (int i = 0; i < *count; i++) ((int *)inout)[i] += ((int *)in)[i];
}

static void signals_without_a_datatype(void) {
    int next = (rank + 1) % size, count = -1;
    MPI_Status status;
    MPI_Sendrecv(NULL, 0, MPI_DATATYPE_NULL, next, 3, NULL, 0, MPI_DATATYPE_NULL, MPI_ANY_SOURCE, 3, WORLD, &status);
    MPI_Get_count(&status, MPI_INT, &count);
    assert(count == 0 && (status.MPI_SOURCE + 1) % size == rank);
    MPI_Bcast(NULL, 0, MPI_DATATYPE_NULL, 0, WORLD);
}

static void requests_left_behind(void) {
    static int never;
    MPI_Request first, requests[2];
    MPI_Irecv(&never, 1, MPI_INT, MPI_ANY_SOURCE, 99, WORLD, &requests[0]);
    MPI_Request_free(&requests[0]);

    /* Sends that nobody waits for use up no handles. */
    MPI_Isend(&rank, 1, MPI_INT, MPI_PROC_NULL, 0, WORLD, &first);
    for (int i = 0; i < 3; i++) {
        int got = -1;
        MPI_Status statuses[2] = {{.MPI_ERROR = 77}, {.MPI_ERROR = 77}};
        MPI_Isend(&rank, 1, MPI_INT, MPI_PROC_NULL, 0, WORLD, &requests[0]);
        assert(requests[0] == first);
        MPI_Irecv(&got, 1, MPI_INT, 0, 0, MPI_COMM_SELF, &requests[1]);
        MPI_Send(&i, 1, MPI_INT, 0, 0, MPI_COMM_SELF);
        MPI_Waitall(2, requests, statuses);
        assert(got == i && requests[0] == MPI_REQUEST_NULL && statuses[1].MPI_ERROR == MPI_SUCCESS);
    }
    int index;
    MPI_Waitany(1, &first, &index, MPI_STATUS_IGNORE);
    assert(index == 0);
}

static void *listen_to_last_rank(void *way) {
    MPI_Request request;
    if (!strcmp(way, "probe")) MPI_Probe(size - 1, 1, WORLD, MPI_STATUS_IGNORE);
    if (!strcmp(way, "wait")) {
        MPI_Irecv(NULL, 0, MPI_INT, size - 1, 1, WORLD, &request);
        MPI_Wait(&request, MPI_STATUS_IGNORE);
    } else {
        MPI_Recv(NULL, 0, MPI_INT, size - 1, 1, WORLD, MPI_STATUS_IGNORE);
    }
    return NULL;
}

/* Rank 0's only thread inside MPI began to wait before the reduction, whose operator it must apply. */
static void reduction_beside_a_blocked_thread(char *way) {
    MPI_Op op;
    MPI_Op_create(add, 1, &op);
    pthread_t listener;
    if (rank == 0) pthread_create(&listener, NULL, listen_to_last_rank, way);
    usleep(rank == 0 ? 20000 : 40000);
    int sums[1 << 16];
    for (int i = 0; i < 1 << 16; i++) sums[i] = i;
    MPI_Request request;
    MPI_Iallreduce(MPI_IN_PLACE, sums, 1 << 16, MPI_INT, op, WORLD, &request);
    if (rank == 0) pthread_join(listener, NULL);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    if (rank == size - 1) MPI_Send(NULL, 0, MPI_INT, 0, 1, WORLD);
    assert(sums[1000] == 1000 * size);
    MPI_Op_free(&op);
}

/* The listener drives the engine, and must wake the thread whose operator is due. */
static void blocking_reduction_beside_a_blocked_thread(void) {
    MPI_Op op;
    MPI_Op_create(add, 1, &op);
    pthread_t listener;
    if (rank == 0) pthread_create(&listener, NULL, listen_to_last_rank, "receive");
    usleep(rank == 0 ? 50000 : 200000);
    int sum = 1;
    MPI_Allreduce(MPI_IN_PLACE, &sum, 1, MPI_INT, op, WORLD);
    MPI_Barrier(WORLD);
    if (rank == size - 1) MPI_Send(NULL, 0, MPI_INT, 0, 1, WORLD);
    if (rank == 0) pthread_join(listener, NULL);
    assert(sum == size);
    MPI_Op_free(&op);
}

static void buffer_of_a_session(void) {
    MPI_Session session;
    MPI_Group all, own;
    MPI_Comm alone, part;
    MPI_Session_init(MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &session);
    MPI_Group_from_session_pset(session, "mpi://WORLD", &all);
    MPI_Group_incl(all, 1, &rank, &own);
    MPI_Comm_create_from_group(own, "alone", MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &alone);
    MPI_Comm_split(alone, 0, 0, &part);
    MPI_Session_attach_buffer(session, MPI_BUFFER_AUTOMATIC, 0);
    int got = -1;
    MPI_Bsend(&rank, 1, MPI_INT, 0, 0, part);
    MPI_Recv(&got, 1, MPI_INT, 0, 0, part, MPI_STATUS_IGNORE);
    assert(got == rank);
    MPI_Comm_free(&part);
    MPI_Comm_free(&alone);
    MPI_Session_finalize(&session);
}

static void only_through_a_proxy(void) { abort(); }

static void operator_proxy(void *in, void *inout, int count, MPI_Datatype datatype, void *function) {
    assert(function == only_through_a_proxy && datatype == MPI_INT);
    add(in, inout, &count, &datatype);
}

static void handler_proxy(int kind, MPI_Comm *comm, int *code, void *function) {
    assert(function == only_through_a_proxy && kind == 0 && *comm == copy);
    handled = *code;
}

static void classes_for_cxx(void) {
    MPI_Op op;
    MPI_Op_create((MPI_User_function *)only_through_a_proxy, 1, &op);
    MPII_Op_set_cxx(op, operator_proxy);
    int sum = 1;
    MPI_Allreduce(MPI_IN_PLACE, &sum, 1, MPI_INT, op, WORLD);
    MPI_Errhandler handler;
    MPI_Comm_create_errhandler((MPI_Comm_errhandler_function *)only_through_a_proxy, &handler);
    MPII_Errhandler_set_cxx(handler, handler_proxy);
    MPI_Comm_set_errhandler(copy, handler);
    MPI_Comm_call_errhandler(copy, MPI_ERR_TAG);
    assert(sum == size && handled == MPI_ERR_TAG);
}

static void ignored_arguments(void) {
    char name[MPI_MAX_OBJECT_NAME];
    int length;
    MPI_Comm_set_name(copy, " ocean  ");
    MPI_Comm_get_name(copy, name, &length);
    assert(!strcmp(name, " ocean"));
    MPI_Datatype whole;
    MPI_Type_create_darray(1, 0, 1, (int[]){4}, (int[]){MPI_DISTRIBUTE_NONE}, (int[]){-1}, (int[]){1}, MPI_ORDER_C,
                           MPI_INT, &whole);
    MPI_Type_size(whole, &length);
    assert(length == 4 * sizeof(int));
}

/* As the destructor of a static object in C++ does. */
static void finalize_at_exit(void) {
    MPI_Comm_set_errhandler(copy, MPI_ERRORS_RETURN);
    assert(MPI_Barrier(copy) == MPI_SUCCESS && MPI_Bcast(NULL, 0, MPI_INT, size, copy) != MPI_SUCCESS);
    MPI_Comm_free(&copy);
    MPI_Finalize();
    puts("ok");
}

int main(int argc, char **argv) {
    int level;
    MPI_Init_thread(&argc, &argv, MPI_THREAD_MULTIPLE, &level);
    atexit(finalize_at_exit);
    MPI_Comm_rank(WORLD, &rank);
    MPI_Comm_size(WORLD, &size);
    MPI_Comm_dup(WORLD, &copy);
    signals_without_a_datatype();
    requests_left_behind();
    reduction_beside_a_blocked_thread("receive");
    reduction_beside_a_blocked_thread("wait");
    reduction_beside_a_blocked_thread("probe");
    blocking_reduction_beside_a_blocked_thread();
    buffer_of_a_session();
    classes_for_cxx();
    ignored_arguments();
    MPI_Comm_set_errhandler(copy, MPI_ERRORS_RETURN);
    assert(MPI_Bcast(NULL, 0, MPI_INT, size, copy) != MPI_SUCCESS);
    return 0;
}
