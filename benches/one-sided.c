/* Times MPI's put, get and accumulate from rank 0 to rank 1, on any MPI library.
 *
 * usage: one-sided [allocate|create] [SECONDS]      with two ranks; SECONDS is for each row (0.1)
 *
 * Each row is "OPERATION PATTERN BYTES MICROSECONDS": the time per operation, as the median of five rounds.
 *
 *   flush    each operation is followed by MPI_Win_flush
 *   batch    64 operations share one flush
 *   lock     each has an exclusive lock of its own
 *   fence    each is followed by MPI_Win_fence
 *
 * The last row is the time of a get and a flush while the target computes and makes no call.
 * A result that is wrong ends the job with status 1.
 */
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

enum { MOST_DOUBLES = 1 << 19, BATCH = 64, ROUNDS = 5 };
enum operation { PUT, GET, ACCUMULATE };
enum pattern { FLUSH, BATCHED, LOCK, FENCE };
static const char *const OPERATIONS[] = {"put", "get", "accumulate"};
static const char *const PATTERNS[] = {"flush", "batch", "lock", "fence"};

static MPI_Win window;
static double *buffer;
static int rank;

static double now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec + 1e-9 * time.tv_nsec;
}

static int ascending(const void *a, const void *b) {
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

static void issue(enum operation operation, int count, int at) {
    if (operation == PUT)
        MPI_Put(buffer + at, count, MPI_DOUBLE, 1, at, count, MPI_DOUBLE, window);
    else if (operation == GET)
        MPI_Get(buffer + at, count, MPI_DOUBLE, 1, at, count, MPI_DOUBLE, window);
    else
        MPI_Accumulate(buffer + at, count, MPI_DOUBLE, 1, at, count, MPI_DOUBLE, MPI_SUM, window);
}

/* Both ranks call this, and both get rank 0's time. */
static double run(enum operation operation, enum pattern pattern, int count, long repeats) {
    int flushes = rank == 0 && (pattern == FLUSH || pattern == BATCHED);
    MPI_Barrier(MPI_COMM_WORLD);
    if (flushes) MPI_Win_lock(MPI_LOCK_SHARED, 1, 0, window);
    if (pattern == FENCE) MPI_Win_fence(0, window);
    double start = now();
    for (long repeat = 0; repeat < repeats && (rank == 0 || pattern == FENCE); repeat++) {
        if (pattern == LOCK) MPI_Win_lock(MPI_LOCK_EXCLUSIVE, 1, 0, window);
        for (int place = 0; rank == 0 && place < (pattern == BATCHED ? BATCH : 1); place++)
            issue(operation, count, place * count);
        if (flushes) MPI_Win_flush(1, window);
        if (pattern == LOCK) MPI_Win_unlock(1, window);
        if (pattern == FENCE) MPI_Win_fence(0, window);
    }
    double seconds = now() - start;
    if (pattern == FENCE) MPI_Win_fence(MPI_MODE_NOSUCCEED, window);
    if (flushes) MPI_Win_unlock(1, window);
    MPI_Bcast(&seconds, 1, MPI_DOUBLE, 0, MPI_COMM_WORLD);
    return seconds;
}

static void measure(enum operation operation, enum pattern pattern, int count, double seconds) {
    long repeats = 1;
    while (run(operation, pattern, count, repeats) < seconds / ROUNDS / 2) repeats *= 2;
    double times[ROUNDS];
    for (int round = 0; round < ROUNDS; round++) times[round] = run(operation, pattern, count, repeats);
    qsort(times, ROUNDS, sizeof *times, ascending);
    double each = times[ROUNDS / 2] / repeats / (pattern == BATCHED ? BATCH : 1);
    if (rank == 0)
        printf("%-10s %-9s %8zu %12.3f\n", OPERATIONS[operation], PATTERNS[pattern], count * sizeof(double), 1e6 * each);
}

/* A library that needs the target's calls answers only when the target has stopped computing. */
static void measure_computing_target(double seconds) {
    if (rank == 0) MPI_Win_lock(MPI_LOCK_SHARED, 1, 0, window);
    MPI_Barrier(MPI_COMM_WORLD);
    double start = now();
    long repeats = 0;
    for (; now() - start < seconds; repeats++) {
        if (rank != 0) continue;
        issue(GET, 1, 0);
        MPI_Win_flush(1, window);
    }
    if (rank == 0) {
        printf("%-10s %-9s %8zu %12.3f\n", "get", "computing", sizeof(double), 1e6 * (now() - start) / repeats);
        MPI_Win_unlock(1, window);
    }
    MPI_Barrier(MPI_COMM_WORLD);
}

static void check(void) {
    for (int at = 0; at < MOST_DOUBLES; at++) buffer[at] = at;
    run(PUT, LOCK, MOST_DOUBLES, 1);
    run(ACCUMULATE, FLUSH, MOST_DOUBLES, 2);
    run(GET, FENCE, MOST_DOUBLES, 1);
    for (int at = 0; rank == 0 && at < MOST_DOUBLES; at++) {
        if (buffer[at] == 3.0 * at) continue;
        fprintf(stderr, "element %d is %g, not %g\n", at, buffer[at], 3.0 * at);
        MPI_Abort(MPI_COMM_WORLD, 1);
    }
}

int main(int argc, char **argv) {
    int ranks;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &ranks);
    const char *kind = argc > 1 ? argv[1] : "allocate";
    int allocates = strcmp(kind, "allocate") == 0;
    double seconds = argc > 2 ? atof(argv[2]) : 0.1;
    if (ranks != 2 || !(allocates || strcmp(kind, "create") == 0) || !(seconds > 0)) {
        if (rank == 0) fprintf(stderr, "usage, with two ranks: one-sided [allocate|create] [SECONDS]\n");
        MPI_Finalize();
        return 2;
    }

    MPI_Aint bytes = MOST_DOUBLES * sizeof(double);
    double *memory;
    buffer = malloc(bytes);
    if (allocates) {
        MPI_Win_allocate(bytes, sizeof(double), MPI_INFO_NULL, MPI_COMM_WORLD, &memory, &window);
    } else {
        memory = malloc(bytes);
        MPI_Win_create(memory, bytes, sizeof(double), MPI_INFO_NULL, MPI_COMM_WORLD, &window);
    }
    check();
    for (enum operation operation = PUT; operation <= ACCUMULATE; operation++) {
        for (int count = 1; count <= MOST_DOUBLES; count = count == 1 ? 128 : 16 * count)
            measure(operation, FLUSH, count, seconds);
        measure(operation, BATCHED, 1, seconds);
        measure(operation, BATCHED, 128, seconds);
        measure(operation, LOCK, 1, seconds);
        measure(operation, FENCE, 1, seconds);
    }
    measure_computing_target(seconds);

    MPI_Win_free(&window);
    if (!allocates) free(memory);
    free(buffer);
    MPI_Finalize();
    return 0;
}
