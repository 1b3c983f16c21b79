/* Times a collective write and prints "op,block_bytes,ranks,microseconds" rows.
 * usage: peer_write FILE MIB_PER_RANK BLOCK_BYTES...   (FILE must not exist, and is deleted afterwards)
 * The ranks own the file's blocks in turn. "write" is one MPI_File_write_at_all into the empty file, until the last rank
 * returns, and "write+sync" includes the MPI_File_sync after it. A row is the median of five runs after one warm-up. */
#include <mpi.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>

enum { RUNS = 5 };

static void fail(const char *cause) {
    fprintf(stderr, "peer_write: %s\n", cause);
    MPI_Abort(MPI_COMM_WORLD, 1);
}

static int by_value(const void *a, const void *b) {
    double left = *(const double *)a, right = *(const double *)b;
    return (left > right) - (left < right);
}

static double median_of_latest(double *seconds) {
    MPI_Allreduce(MPI_IN_PLACE, seconds, RUNS, MPI_DOUBLE, MPI_MAX, MPI_COMM_WORLD);
    qsort(seconds, RUNS, sizeof *seconds, by_value);
    return seconds[RUNS / 2];
}

/* Each word of the file holds its index. Every rank reads one contiguous share. */
static void check(MPI_File file, int rank, uint64_t *words, int count) {
    uint64_t first = (uint64_t)rank * count;
    MPI_Status status;
    int found;
    MPI_Barrier(MPI_COMM_WORLD);
    MPI_File_sync(file);
    MPI_File_set_view(file, 0, MPI_UINT64_T, MPI_UINT64_T, "native", MPI_INFO_NULL);
    MPI_File_read_at(file, first, words, count, MPI_UINT64_T, &status);
    MPI_Get_count(&status, MPI_UINT64_T, &found);
    for (int i = 0; i < count; i++)
        if (i >= found || words[i] != first + i) fail("the file is wrong");
}

static void measure(const char *path, uint64_t *words, int count, int block) {
    int rank, ranks;
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &ranks);
    for (int i = 0; i < count; i++) words[i] = ((uint64_t)(i / block) * ranks + rank) * block + i % block;

    MPI_Datatype blocks;
    MPI_Type_create_hvector(count / block, block, (MPI_Aint)8 * block * ranks, MPI_UINT64_T, &blocks);
    MPI_Type_commit(&blocks);
    MPI_File file;
    MPI_File_open(MPI_COMM_WORLD, path, MPI_MODE_RDWR | MPI_MODE_CREATE | MPI_MODE_EXCL | MPI_MODE_DELETE_ON_CLOSE,
                  MPI_INFO_NULL, &file);
    MPI_File_set_view(file, (MPI_Offset)8 * block * rank, MPI_UINT64_T, blocks, "native", MPI_INFO_NULL);
    double written[1 + RUNS], synced[1 + RUNS];
    for (int run = 0; run <= RUNS; run++) {
        MPI_File_set_size(file, 0);
        MPI_Barrier(MPI_COMM_WORLD);
        double start = MPI_Wtime();
        MPI_File_write_at_all(file, 0, words, count, MPI_UINT64_T, MPI_STATUS_IGNORE);
        written[run] = MPI_Wtime() - start;
        MPI_File_sync(file);
        synced[run] = MPI_Wtime() - start;
    }
    check(file, rank, words, count);
    MPI_File_close(&file);
    MPI_Type_free(&blocks);

    double write = median_of_latest(written + 1), sync = median_of_latest(synced + 1);
    if (rank == 0) printf("write,%d,%d,%.0f\nwrite+sync,%d,%d,%.0f\n", 8 * block, ranks, write * 1e6, 8 * block, ranks, sync * 1e6);
}

int main(int argc, char **argv) {
    MPI_Init(&argc, &argv);
    MPI_File_set_errhandler(MPI_FILE_NULL, MPI_ERRORS_ARE_FATAL);
    if (argc < 4) fail("usage: peer_write FILE MIB_PER_RANK BLOCK_BYTES...");
    long mebibytes = atol(argv[2]);
    if (mebibytes < 1 || mebibytes > 1024) fail("MIB_PER_RANK must be from 1 to 1024");
    long bytes = mebibytes << 20;
    uint64_t *words = malloc(bytes);
    if (!words) fail("there is not enough memory");
    for (int arg = 3; arg < argc; arg++) {
        long block = atol(argv[arg]);
        if (block < 8 || block % 8 || bytes % block) fail("BLOCK_BYTES must be a multiple of 8 that divides a rank's bytes");
        measure(argv[1], words, bytes / 8, block / 8);
        MPI_Barrier(MPI_COMM_WORLD);
    }
    free(words);
    MPI_Finalize();
}
