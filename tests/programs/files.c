/* What only a C program can check of MPI-IO: callbacks, handlers and handles. It leaves "grid", a matrix of characters. */
#include <mpi.h>
#include <stdio.h>
#include <string.h>

#define CHECK(condition) \
    if (!(condition)) fprintf(stderr, "line %d fails\n", __LINE__), MPI_Abort(MPI_COMM_WORLD, 1)

static int rank, ranks;

static int class_of(int code) {
    MPI_Error_class(code, &code);
    return code;
}

static MPI_File open_file(const char *name, int mode) {
    MPI_File file;
    CHECK(MPI_File_open(MPI_COMM_WORLD, name, mode, MPI_INFO_NULL, &file) == MPI_SUCCESS);
    return file;
}

/* Each rank writes two columns with a split collective, and then all add a line in the order of their ranks. */
static void write_grid(void) {
    int sizes[] = {3, 2 * ranks}, lengths[] = {3, 2}, starts[] = {0, 2 * rank}, count;
    char letters[6], digit = '0' + rank;
    memset(letters, 'a' + rank, sizeof letters);
    MPI_Datatype columns;
    MPI_Type_create_subarray(2, sizes, lengths, starts, MPI_ORDER_C, MPI_CHAR, &columns);
    MPI_Type_commit(&columns);
    MPI_File file = open_file("grid", MPI_MODE_WRONLY | MPI_MODE_CREATE);
    MPI_File_set_view(file, 0, MPI_CHAR, columns, "native", MPI_INFO_NULL);
    MPI_Type_free(&columns);
    MPI_Status status;
    MPI_File_write_all_begin(file, letters, 6, MPI_CHAR);
    CHECK(MPI_File_write_ordered_end(file, letters, &status) != MPI_SUCCESS);
    CHECK(MPI_File_write_all_end(file, letters, &status) == MPI_SUCCESS);
    MPI_Get_count(&status, MPI_CHAR, &count);
    CHECK(count == 6);
    MPI_File_close(&file);
    CHECK(file == MPI_FILE_NULL);

    file = open_file("grid", MPI_MODE_WRONLY | MPI_MODE_APPEND);
    MPI_File_write_ordered(file, &digit, 1, MPI_CHAR, MPI_STATUS_IGNORE);
    MPI_File_close(&file);
}

/* The representation "short" stores an int in two bytes. */
static int short_extent(MPI_Datatype type, MPI_Aint *extent, void *state) {
    *extent = 2;
    return type == MPI_INT && state == &rank ? MPI_SUCCESS : MPI_ERR_TYPE;
}

static int read_shorts(void *ints, MPI_Datatype type, int count, void *shorts, MPI_Offset position, void *state) {
    for (int i = 0; i < count; i++) ((int *)ints)[position + i] = ((short *)shorts)[i];
    return type == MPI_INT && state == &rank ? MPI_SUCCESS : MPI_ERR_TYPE;
}

static int write_shorts(void *ints, MPI_Datatype type, int count, void *shorts, MPI_Offset position, void *state) {
    for (int i = 0; i < count; i++)
        if ((((short *)shorts)[i] = ((int *)ints)[position + i]) != ((int *)ints)[position + i]) return MPI_ERR_ARG;
    return type == MPI_INT && state == &rank ? MPI_SUCCESS : MPI_ERR_TYPE;
}

static void use_own_representation(void) {
    CHECK(MPI_Register_datarep("short", read_shorts, write_shorts, short_extent, &rank) == MPI_SUCCESS);
    MPI_File file = open_file("shorts", MPI_MODE_RDWR | MPI_MODE_CREATE | MPI_MODE_DELETE_ON_CLOSE);
    CHECK(MPI_File_set_view(file, 0, MPI_INT, MPI_INT, "short", MPI_INFO_NULL) == MPI_SUCCESS);
    int value = rank << 16, values[] = {7, 7}, count;
    CHECK(class_of(MPI_File_write_at_all(file, rank, &value, 1, MPI_INT, MPI_STATUS_IGNORE)) == MPI_ERR_CONVERSION);
    value = -rank;
    CHECK(MPI_File_write_at_all(file, rank, &value, 1, MPI_INT, MPI_STATUS_IGNORE) == MPI_SUCCESS);
    MPI_Status status;
    MPI_File_read_at_all(file, ranks - 1, values, 2, MPI_INT, &status);
    MPI_Get_count(&status, MPI_INT, &count);
    CHECK(count == 1 && values[0] == 1 - ranks && values[1] == 7);
    MPI_Offset size;
    MPI_File_get_size(file, &size);
    CHECK(size == 2 * ranks);
    MPI_File_close(&file);
}

static MPI_File failed_file;
static int failed_class;

static void note_failure(MPI_File *file, int *code, ...) {
    failed_file = *file;
    failed_class = class_of(*code);
}

static void fail_in_a_request(void) {
    MPI_File file = open_file("/dev/full", MPI_MODE_WRONLY);
    MPI_Errhandler handler;
    MPI_File_create_errhandler(note_failure, &handler);
    MPI_File_set_errhandler(file, handler);
    MPI_Request request;
    CHECK(MPI_File_iwrite_at_all(file, 4 * rank, &rank, 1, MPI_INT, &request) == MPI_SUCCESS);
    CHECK(MPI_Wait(&request, MPI_STATUS_IGNORE) != MPI_SUCCESS);
    CHECK(failed_file == file && failed_class == MPI_ERR_NO_SPACE);
    MPI_File_close(&file);
}

int main(int argc, char **argv) {
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &ranks);
    write_grid();
    use_own_representation();
    fail_in_a_request();
    MPI_Finalize();
}
