/* Windows as C sees them: each kind, a target's datatype that is freed early, and the handler of a failed request. */
#include <mpi.h>
#include <stdio.h>

#define CHECK(condition) ((condition) ? 0 : (fprintf(stderr, "line %d fails\n", __LINE__), MPI_Abort(MPI_COMM_WORLD, 1)))

enum { SIDE = 4, CELLS = SIDE * SIDE };

static int rank, ranks, failure;
static MPI_Win failed = MPI_WIN_NULL;

static void note_failure(MPI_Win *window, int *code, ...) {
    failed = *window;
    MPI_Error_class(*code, &failure);
}

/* All ranks add one to the inner cells of each rank's grid, which begins at its place in `starts`. */
static void add_to_patches(MPI_Win window, int *grid, const MPI_Aint *starts) {
    int ones[] = {1, 1, 1, 1};
    for (int cell = 0; cell < CELLS; cell++) grid[cell] = 0;
    MPI_Win_fence(MPI_MODE_NOPRECEDE, window);
    for (int target = 0; target < ranks; target++) {
        MPI_Datatype patch;
        MPI_Type_create_subarray(2, (int[]){SIDE, SIDE}, (int[]){2, 2}, (int[]){1, 1}, MPI_ORDER_C, MPI_INT, &patch);
        MPI_Type_commit(&patch);
        MPI_Accumulate(ones, 4, MPI_INT, target, starts[target], 1, patch, MPI_SUM, window);
        MPI_Type_free(&patch);
    }
    MPI_Win_fence(MPI_MODE_NOSUCCEED, window);
    for (int cell = 0; cell < CELLS; cell++) CHECK(grid[cell] == (cell / SIDE % 3 && cell % SIDE % 3 ? ranks : 0));
}

static void fail_a_request(MPI_Win window, MPI_Aint outside) {
    MPI_Errhandler handler, found;
    MPI_Request request;
    int value;
    MPI_Win_create_errhandler(note_failure, &handler);
    MPI_Win_set_errhandler(window, handler);
    MPI_Win_get_errhandler(window, &found);
    CHECK(found == handler);
    MPI_Win_lock_all(0, window);
    if (MPI_Rget(&value, 1, MPI_INT, 0, outside, 1, MPI_INT, window, &request) == MPI_SUCCESS)
        CHECK(MPI_Wait(&request, MPI_STATUS_IGNORE) != MPI_SUCCESS);
    CHECK(failed == window && failure == MPI_ERR_RMA_RANGE);
    MPI_Win_unlock_all(window);
}

int main(void) {
    MPI_Init(NULL, NULL);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &ranks);
    int own[CELLS], *allocated;
    MPI_Aint starts[ranks];
    MPI_Win window;
    for (int target = 0; target < ranks; target++) starts[target] = 0;

    MPI_Win_create(own, sizeof own, sizeof *own, MPI_INFO_NULL, MPI_COMM_WORLD, &window);
    add_to_patches(window, own, starts);
    MPI_Win_free(&window);
    for (int is_shared = 0; is_shared < 2; is_shared++) {
        (is_shared ? MPI_Win_allocate_shared : MPI_Win_allocate)(sizeof own, sizeof *own, MPI_INFO_NULL, MPI_COMM_WORLD,
                                                                 &allocated, &window);
        add_to_patches(window, allocated, starts);
        MPI_Win_free(&window);
    }

    MPI_Win_create_dynamic(MPI_INFO_NULL, MPI_COMM_WORLD, &window);
    MPI_Win_attach(window, own, sizeof own);
    MPI_Get_address(own, &starts[rank]);
    MPI_Allgather(MPI_IN_PLACE, 0, MPI_AINT, starts, 1, MPI_AINT, MPI_COMM_WORLD);
    add_to_patches(window, own, starts);
    fail_a_request(window, MPI_Aint_add(starts[0], sizeof own));
    MPI_Win_free(&window);

    MPI_Finalize();
    puts("ok");
}
