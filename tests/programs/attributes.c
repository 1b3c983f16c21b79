/* Attributes, error handlers, error codes, and bad arguments. */
#include <assert.h>
#include <mpi.h>
#include <pthread.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>

static int deleted, heard;
static MPI_Comm heard_on;

static int class_of(int code) {
    int class;
    assert(MPI_Error_class(code, &class) == MPI_SUCCESS);
    return class;
}

static int says(int code, const char *words) {
    char text[MPI_MAX_ERROR_STRING];
    int length;
    MPI_Error_string(code, text, &length);
    return length == (int)strlen(text) && strstr(text, words);
}

static int count_deletion(MPI_Comm comm, int key, void *value, void *state) {
    int size;
    deleted += *(int *)value;
    return state == &deleted ? MPI_Comm_size(comm, &size) : MPI_ERR_ARG;
}

static void hear(MPI_Comm *comm, int *code, ...) {
    heard_on = *comm;
    heard = *code;
}

static void attributes_are_copied_and_deleted(void) {
    int key, flag, value = 7, *found;
    MPI_Comm first, second;
    MPI_Comm_create_keyval(MPI_COMM_DUP_FN, count_deletion, &key, &deleted);
    MPI_Comm_dup(MPI_COMM_WORLD, &first);
    MPI_Comm_set_attr(first, key, &value);
    MPI_Comm_dup(first, &second);
    MPI_Comm_get_attr(second, key, &found, &flag);
    assert(flag && found == &value);
    assert(class_of(MPI_Type_set_attr(MPI_INT, key, &value)) == MPI_ERR_KEYVAL);
    MPI_Comm_free_keyval(&key);
    MPI_Comm_free(&first);
    MPI_Comm_free(&second);
    assert(key == MPI_KEYVAL_INVALID && deleted == 14);
    MPI_Comm_get_attr(MPI_COMM_WORLD, MPI_TAG_UB, &found, &flag);
    assert(flag && *found >= 32767);
    assert(class_of(MPI_Comm_set_attr(MPI_COMM_WORLD, MPI_TAG_UB, &value)) == MPI_ERR_KEYVAL);
}

/* Ranks have the same color at the last level exactly if they share memory. */
static void the_topology_is_an_attribute(void) {
    int flag, rank, size, neighbours, alike = 0, *depths, **colors;
    MPI_Comm node;
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    MPI_Comm_split_type(MPI_COMM_WORLD, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &node);
    MPI_Comm_size(node, &neighbours);
    MPI_Comm_get_attr(MPI_COMM_WORLD, MPIX_TOPOLOGY_DEPTHS, &depths, &flag);
    MPI_Comm_get_attr(MPI_COMM_WORLD, MPIX_TOPOLOGY_COLORS, &colors, &flag);
    for (int other = 0; other < size; other++) {
        assert(depths[other] == 4 && colors[other][0] == 0);
        alike += colors[other][3] == colors[rank][3];
    }
    assert(alike == neighbours);
    MPI_Comm_free(&node);
}

static void a_handler_hears_of_its_own_communicator(void) {
    MPI_Errhandler made, found;
    MPI_Comm comm;
    MPI_Comm_dup(MPI_COMM_WORLD, &comm);
    MPI_Comm_create_errhandler(hear, &made);
    MPI_Comm_set_errhandler(comm, made);
    MPI_Comm_get_errhandler(comm, &found);
    assert(found == made);
    MPI_Errhandler_free(&found);
    MPI_Errhandler_free(&made);
    int code = MPI_Send(&heard, -1, MPI_INT, 0, 0, comm);
    assert(heard == code && heard_on == comm && class_of(code) == MPI_ERR_COUNT);
    assert(says(code, "MPI_Send: the argument `count`"));
    MPI_Comm_free(&comm);
}

static void bad_arguments_are_errors(void) {
    int number;
    char port[MPI_MAX_PORT_NAME];
    MPI_Comm stale, copy, newer;
    MPI_Comm_dup(MPI_COMM_WORLD, &stale);
    copy = stale;
    MPI_Comm_free(&copy);
    MPI_Comm_dup(MPI_COMM_WORLD, &newer);
    assert(says(MPI_Comm_rank(stale, &number), "has been freed"));
    assert(class_of(MPI_Comm_rank(MPI_COMM_NULL, &number)) == MPI_ERR_COMM);
    assert(class_of(MPI_Comm_rank((MPI_Comm)MPI_INT, &number)) == MPI_ERR_COMM);
    assert(class_of(MPI_Comm_rank(newer, NULL)) == MPI_ERR_ARG);
    copy = MPI_COMM_WORLD;
    assert(class_of(MPI_Comm_free(&copy)) == MPI_ERR_COMM);
    assert(class_of(MPI_Free_mem(&number)) == MPI_ERR_BASE);
    assert(class_of(MPI_Open_port(MPI_INFO_NULL, port)) == MPI_ERR_UNSUPPORTED_OPERATION);
    MPI_Comm_free(&newer);
}

static void *receive_on(void *comm) {
    MPI_Status status;
    int rank;
    MPI_Sendrecv(NULL, 0, MPI_INT, 0, 1, &rank, 1, MPI_INT, 0, 2, *(MPI_Comm *)comm, &status);
    assert(status.MPI_SOURCE == 0 && status.MPI_TAG == 2);
    return NULL;
}

/* The reply is sent only after the communicator's handle has been freed. */
static void a_call_outlasts_its_freed_communicator(void) {
    MPI_Comm comm, copy;
    MPI_Request reply;
    pthread_t thread;
    int value = 0;
    MPI_Comm_dup(MPI_COMM_SELF, &comm);
    copy = comm;
    MPI_Send_init(&value, 1, MPI_INT, 0, 2, comm, &reply);
    pthread_create(&thread, NULL, receive_on, &copy);
    MPI_Recv(NULL, 0, MPI_INT, 0, 1, comm, MPI_STATUS_IGNORE);
    MPI_Comm_free(&comm);
    MPI_Start(&reply);
    MPI_Wait(&reply, MPI_STATUS_IGNORE);
    MPI_Request_free(&reply);
    pthread_join(thread, NULL);
}

static void the_program_adds_codes(void) {
    int class, code, flag, *last;
    MPI_Add_error_class(&class);
    MPI_Add_error_code(class, &code);
    MPI_Add_error_string(code, "out of tune");
    MPI_Comm_get_attr(MPI_COMM_WORLD, MPI_LASTUSEDCODE, &last, &flag);
    assert(class > MPI_ERR_LASTCODE && *last == class && class_of(code) == class && says(code, "out of tune"));
}

static void hints_align_memory(void) {
    char *memory, value[3];
    int length = sizeof value, flag;
    MPI_Info info;
    MPI_Info_create(&info);
    MPI_Info_set(info, "mpi_minimum_memory_alignment", "4096");
    MPI_Info_get_string(info, "mpi_minimum_memory_alignment", &length, value, &flag);
    assert(flag && length == 5 && !strcmp(value, "40"));
    MPI_Alloc_mem(10, info, &memory);
    assert((uintptr_t)memory % 4096 == 0 && MPI_Free_mem(memory) == MPI_SUCCESS);
    MPI_Info_free(&info);
}

static void tools_find_no_variables(void) {
    int number = -1, level;
    assert(MPI_T_cvar_get_num(&number) == MPI_T_ERR_NOT_INITIALIZED);
    MPI_T_init_thread(MPI_THREAD_SINGLE, &level);
    assert(MPI_T_pvar_get_num(&number) == MPI_SUCCESS && number == 0);
    assert(MPI_T_finalize() == MPI_SUCCESS);
}

int main(void) {
    int level;
    MPI_Init_thread(NULL, NULL, MPI_THREAD_MULTIPLE, &level);
    MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
    attributes_are_copied_and_deleted();
    the_topology_is_an_attribute();
    a_handler_hears_of_its_own_communicator();
    bad_arguments_are_errors();
    a_call_outlasts_its_freed_communicator();
    the_program_adds_codes();
    hints_align_memory();
    tools_find_no_variables();
    MPI_Finalize();
    puts("ok");
}
