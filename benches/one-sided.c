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
 *   group    each has an epoch of MPI_Win_post and MPI_Win_start of its own
 *   strided  as flush, for every second double on both sides
 *
 * The last rows time one get and its flush while the target computes and makes no call: the median, the 95th percentile
 * and the slowest of 100.
 * A result that is wrong ends the job with status 1.
 */
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

enum { MOST_DOUBLES = 1 << 19, BATCH = 64, ROUNDS = 5, TRIALS = 100 };
enum operation { PUT, GET, ACCUMULATE };
enum pattern { FLUSH, BATCHED, LOCK, FENCE, GROUP, STRIDED };
static const char *const OPERATIONS[] = {"put", "get", "accumulate"};
static const char *const PATTERNS[] = {"flush", "batch", "lock", "fence", "group", "strided"};

static MPI_Win window;
static MPI_Group other;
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

static void report(enum operation operation, const char *pattern, int count, double seconds) {
    if (rank == 0) printf("%-10s %-14s %8zu %12.3f\n", OPERATIONS[operation], pattern, count * sizeof(double), 1e6 * seconds);
}

static void issue(enum operation operation, int count, MPI_Datatype type, int at) {
    if (operation == PUT)
        MPI_Put(buffer + at, count, type, 1, at, count, type, window);
    else if (operation == GET)
        MPI_Get(buffer + at, count, type, 1, at, count, type, window);
    else
        MPI_Accumulate(buffer + at, count, type, 1, at, count, type, MPI_SUM, window);
}

/* Both ranks call this, and both get rank 0's time. */
static double run(enum operation operation, enum pattern pattern, int count, long repeats) {
    int flushes = rank == 0 && (pattern == FLUSH || pattern == BATCHED || pattern == STRIDED);
    MPI_Datatype type = MPI_DOUBLE;
    if (pattern == STRIDED) {
        MPI_Type_vector(count, 1, 2, MPI_DOUBLE, &type);
        MPI_Type_commit(&type);
        count = 1;
    }
    MPI_Barrier(MPI_COMM_WORLD);
    if (flushes) MPI_Win_lock(MPI_LOCK_SHARED, 1, 0, window);
    if (pattern == FENCE) MPI_Win_fence(0, window);
    double start = now();
    for (long repeat = 0; repeat < repeats && (rank == 0 || pattern == FENCE || pattern == GROUP); repeat++) {
        if (pattern == GROUP) (rank == 0 ? MPI_Win_start : MPI_Win_post)(other, 0, window);
        if (pattern == LOCK) MPI_Win_lock(MPI_LOCK_EXCLUSIVE, 1, 0, window);
        for (int place = 0; rank == 0 && place < (pattern == BATCHED ? BATCH : 1); place++)
            issue(operation, count, type, place * count);
        if (flushes) MPI_Win_flush(1, window);
        if (pattern == LOCK) MPI_Win_unlock(1, window);
        if (pattern == FENCE) MPI_Win_fence(0, window);
        if (pattern == GROUP) (rank == 0 ? MPI_Win_complete : MPI_Win_wait)(window);
    }
    double seconds = now() - start;
    if (pattern == FENCE) MPI_Win_fence(MPI_MODE_NOSUCCEED, window);
    if (flushes) MPI_Win_unlock(1, window);
    if (pattern == STRIDED) MPI_Type_free(&type);
    MPI_Bcast(&seconds, 1, MPI_DOUBLE, 0, MPI_COMM_WORLD);
    return seconds;
}

static void measure(enum operation operation, enum pattern pattern, int count, double seconds) {
    long repeats = 1;
    while (run(operation, pattern, count, repeats) < seconds / ROUNDS / 2) repeats *= 2;
    double times[ROUNDS];
    for (int round = 0; round < ROUNDS; round++) times[round] = run(operation, pattern, count, repeats);
    qsort(times, ROUNDS, sizeof *times, ascending);
    report(operation, PATTERNS[pattern], count, times[ROUNDS / 2] / repeats / (pattern == BATCHED ? BATCH : 1));
}

/* The target computes for 6 ms after each barrier, and the get comes at another moment of the first 2 ms each time. A library
 * that needs the target's calls answers only when the target has stopped. */
static void measure_computing_target(void) {
    double times[TRIALS];
    if (rank == 0) MPI_Win_lock(MPI_LOCK_SHARED, 1, 0, window);
    for (int trial = 0; trial < TRIALS; trial++) {
        MPI_Barrier(MPI_COMM_WORLD);
        double start = now() + (rank == 0 ? 2e-3 * (trial + 1) / TRIALS : 6e-3);
        while (now() < start) continue;
        if (rank == 0) {
            issue(GET, 1, MPI_DOUBLE, 0);
            MPI_Win_flush(1, window);
        }
        times[trial] = now() - start;
    }
    if (rank == 0) MPI_Win_unlock(1, window);
    qsort(times, TRIALS, sizeof *times, ascending);
    report(GET, "computing", 1, times[TRIALS / 2]);
    report(GET, "computing-95%", 1, times[TRIALS * 95 / 100 - 1]);
    report(GET, "computing-max", 1, times[TRIALS - 1]);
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
    MPI_Group both;
    MPI_Win_get_group(window, &both);
    MPI_Group_excl(both, 1, &rank, &other);
    check();
    for (enum operation operation = PUT; operation <= ACCUMULATE; operation++) {
        for (int count = 1; count <= MOST_DOUBLES; count = count == 1 ? 128 : 16 * count)
            measure(operation, FLUSH, count, seconds);
        measure(operation, BATCHED, 1, seconds);
        measure(operation, BATCHED, 128, seconds);
        measure(operation, LOCK, 1, seconds);
        measure(operation, FENCE, 1, seconds);
        measure(operation, GROUP, 1, seconds);
        measure(operation, STRIDED, 2048, seconds);
    }
    measure_computing_target();

    MPI_Group_free(&both);
    MPI_Group_free(&other);
    MPI_Win_free(&window);
    if (!allocates) free(memory);
    free(buffer);
    MPI_Finalize();
    return 0;
}
