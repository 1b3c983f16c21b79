/* A program for the standard binary interface, which declares what it uses with the standard's values. */
#include <assert.h>
#include <stdio.h>

typedef struct Opaque *Handle;
typedef struct { int source, tag, error, internal[5]; } Status;

#define SUM ((Handle)0x21)
#define COMM_NULL ((Handle)0x100)
#define COMM_WORLD ((Handle)0x101)
#define REQUEST_NULL ((Handle)0x180)
#define INT ((Handle)0x209)
#define IN_PLACE ((void *)1)
enum { ANY_SOURCE = -1, ANY_TAG = -2 };

int MPI_Init(int *, char ***), MPI_Finalize(void), MPI_Abi_get_version(int *, int *);
int MPI_Comm_rank(Handle, int *), MPI_Comm_size(Handle, int *), MPI_Comm_dup(Handle, Handle *), MPI_Comm_free(Handle *);
int MPI_Isend(const void *, int, Handle, int, int, Handle, Handle *), MPI_Irecv(void *, int, Handle, int, int, Handle, Handle *);
int MPI_Waitall(int, Handle *, Status *), MPI_Get_count(const Status *, Handle, int *);
int MPI_Allreduce(const void *, void *, int, Handle, Handle, Handle);

int main(void) {
    int major, minor, rank, size, received, count;
    Handle comm, requests[2];
    Status statuses[2];
    MPI_Init(NULL, NULL);
    MPI_Abi_get_version(&major, &minor);
    assert(major == 1);
    MPI_Comm_dup(COMM_WORLD, &comm);
    MPI_Comm_rank(comm, &rank);
    MPI_Comm_size(comm, &size);
    MPI_Isend(&rank, 1, INT, (rank + 1) % size, 9, comm, &requests[0]);
    MPI_Irecv(&received, 1, INT, ANY_SOURCE, ANY_TAG, comm, &requests[1]);
    MPI_Waitall(2, requests, statuses);
    MPI_Get_count(&statuses[1], INT, &count);
    assert(requests[0] == REQUEST_NULL && requests[1] == REQUEST_NULL);
    assert(received == (rank + size - 1) % size && statuses[1].source == received && statuses[1].tag == 9 && count == 1);
    MPI_Allreduce(IN_PLACE, &rank, 1, INT, SUM, comm);
    assert(rank == size * (size - 1) / 2);
    MPI_Comm_free(&comm);
    assert(comm == COMM_NULL);
    MPI_Finalize();
    puts("ok");
}
