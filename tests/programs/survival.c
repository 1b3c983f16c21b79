/* The MPI counterpart of `scenario survival`, with the same output: `survival (survive|plain) FILE` checks
 * every result until FILE exists. With `survive` it goes on after losses, by the calls of ULFM. */
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define TRY(call) do { int code = (call); if (code != MPI_SUCCESS) return code; } while (0)

enum { MOST_RANKS = 64, LONGEST = 40000 };
/* The bits that the ranks agree on after each round. */
enum { WORKED = 1, GO_ON = 2 };
/* Elements per message, in turn: one frame, several, and more than is sent unasked. */
static const int LENGTHS[] = {1, 300, 5000, LONGEST};
static long sent[LONGEST], received[LONGEST];

static void fill(long *data, int length, int member, int round) {
    for (int at = 0; at < length; at++) data[at] = (member + 1L) * (at + round + 1);
}

static void check(const long *data, int length, int member, int round, const char *what) {
    for (int at = 0; at < length; at++) {
        if (data[at] != (member + 1L) * (at + round + 1)) {
            fprintf(stderr, "WRONG RESULT of the %s in round %d\n", what, round);
            abort();
        }
    }
}

/* Lists the world ranks of a communicator's members, and returns their number. */
static int world_ranks(MPI_Comm comm, int *members) {
    int size, ranks[MOST_RANKS];
    MPI_Group group, world;
    MPI_Comm_size(comm, &size);
    MPI_Comm_group(comm, &group);
    MPI_Comm_group(MPI_COMM_WORLD, &world);
    for (int rank = 0; rank < size; rank++) ranks[rank] = rank;
    MPI_Group_translate_ranks(group, size, ranks, world, members);
    MPI_Group_free(&group);
    MPI_Group_free(&world);
    return size;
}

static int work(MPI_Comm comm, int round) {
    int rank, members[MOST_RANKS], counts[MOST_RANKS], places[MOST_RANKS];
    int size = world_ranks(comm, members), length = LENGTHS[round % 4];
    MPI_Comm_rank(comm, &rank);
    int left = (rank + size - 1) % size, right = (rank + 1) % size;

    fill(sent, length, members[rank], round);
    TRY(MPI_Sendrecv(sent, length, MPI_LONG, right, 1, received, length, MPI_LONG, left, 1, comm, MPI_STATUS_IGNORE));
    check(received, length, members[left], round, "ring exchange");

    fill(received, length, members[rank], round);
    TRY(MPI_Bcast(received, length, MPI_LONG, round % size, comm));
    check(received, length, members[round % size], round, "broadcast");

    MPI_Request request;
    TRY(MPI_Iallreduce(sent, received, length, MPI_LONG, MPI_SUM, comm, &request));
    TRY(MPI_Wait(&request, MPI_STATUS_IGNORE));
    int sum = 0;
    for (int other = 0; other < size; other++) sum += members[other] + 1;
    check(received, length, sum - 1, round, "sum");

    for (int other = 0; other < size; other++) {
        counts[other] = length / size / (1 + other % 2);
        places[other] = other * (length / size);
    }
    TRY(MPI_Allgatherv(sent, counts[rank], MPI_LONG, received, counts, places, MPI_LONG, comm));
    for (int other = 0; other < size; other++) {
        check(received + places[other], counts[other], members[other], round, "allgather");
    }
    return MPI_SUCCESS;
}

/* Returns the bits that all ranks have set, after a recovery if that is needed. */
static int agree_and_recover(MPI_Comm *comm, int code, int bits) {
    if (code != MPI_SUCCESS) {
        int class;
        MPI_Error_class(code, &class);
        if (class != MPIX_ERR_PROC_FAILED && class != MPIX_ERR_REVOKED) MPI_Abort(MPI_COMM_WORLD, class);
        MPIX_Comm_revoke(*comm);
        bits &= ~WORKED;
    }
    if (MPIX_Comm_agree(*comm, &bits) == MPI_SUCCESS && bits & WORKED) return bits;
    MPI_Comm survivors;
    if (MPIX_Comm_shrink(*comm, &survivors) != MPI_SUCCESS) MPI_Abort(MPI_COMM_WORLD, 1);
    if (*comm != MPI_COMM_WORLD) MPI_Comm_free(comm);
    *comm = survivors;
    return GO_ON;
}

int main(int argc, char **argv) {
    int me, round = 0, bits, members[MOST_RANKS], survives = !strcmp(argv[1], "survive");
    MPI_Comm comm = MPI_COMM_WORLD;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(comm, &me);
    if (survives) MPI_Comm_set_errhandler(comm, MPI_ERRORS_RETURN);
    printf("up %d %d %d\n", me, getpid(), getppid());
    fflush(stdout);
    do {
        int code = work(comm, round);
        bits = WORKED | (access(argv[2], F_OK) == 0 ? 0 : GO_ON);
        if (survives) {
            bits = agree_and_recover(&comm, code, bits);
        } else {
            MPI_Allreduce(MPI_IN_PLACE, &bits, 1, MPI_INT, MPI_BAND, comm);
        }
        if (bits & WORKED) round++;
        usleep(2000);
    } while (bits & GO_ON);

    int size = world_ranks(comm, members);
    printf("done %d %d", me, round);
    for (int rank = 0; rank < size; rank++) printf("%c%d", rank == 0 ? ' ' : ',', members[rank]);
    printf("\n");
    return MPI_Finalize();
}
