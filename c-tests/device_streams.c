/* ranks: 2. MPICH's _enqueue calls come after the earlier work of a GPU's stream, and before the later. */
/* abis: standard */
#include "device/buffers.h"

int MPIX_Info_set_hex(MPI_Info, const char *, const void *, int), MPIX_Stream_create(MPI_Info, int *);
int MPIX_Stream_free(int *), MPIX_Stream_comm_create(MPI_Comm, int, MPI_Comm *);
int MPIX_Send_enqueue(const void *, int, MPI_Datatype, int, int, MPI_Comm);
int MPIX_Recv_enqueue(void *, int, MPI_Datatype, int, int, MPI_Comm, MPI_Status *);
int MPIX_Isend_enqueue(const void *, int, MPI_Datatype, int, int, MPI_Comm, MPI_Request *);
int MPIX_Irecv_enqueue_c(void *, MPI_Count, MPI_Datatype, int, int, MPI_Comm, MPI_Request *);
int MPIX_Wait_enqueue(MPI_Request *, MPI_Status *), MPIX_Waitall_enqueue(int, MPI_Request *, MPI_Status *);
int MPIX_Allreduce_enqueue(const void *, void *, int, MPI_Datatype, MPI_Op, MPI_Comm);

enum { N = 50000 };

int main(void) {
    void *on_device;
    int stream;
    MPI_Info info;
    MPI_Comm comm;
    MPI_Request requests[2];
    MPI_Status status;
    load_driver();
    MPI_Init(NULL, NULL);
    MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
    int rank = rank_in(MPI_COMM_WORLD), peer = 1 - rank, *first = allocate(DEVICE, N), *out = allocate(DEVICE, N), *in = allocate(DEVICE, N);
    CU(cuStreamCreate, &on_device, 0);
    MPI_Info_create(&info);
    MPI_Info_set(info, "type", "cudaStream_t");
    CHECK_ERROR(MPIX_Stream_create(info, &stream), MPI_ERR_INFO_VALUE);
    MPIX_Info_set_hex(info, "value", &on_device, sizeof on_device);
    MPIX_Stream_create(info, &stream);
    MPIX_Stream_comm_create(MPI_COMM_WORLD, stream, &comm);
    CHECK_ERROR(MPIX_Send_enqueue(out, N, MPI_INT, peer, 0, MPI_COMM_WORLD), MPI_ERR_COMM);

    for (int way = 0; way < 3; way++) {
        SET(first, N, 2 * (i + way) + rank);
        CU(cuMemcpyAsync, out, first, N * sizeof(int), on_device);
        if (way == 0) {
            MPIX_Send_enqueue(out, N, MPI_INT, peer, 4, comm);
            MPIX_Recv_enqueue(in, N, MPI_INT, peer, 4, comm, &status);
            CHECK(status.MPI_SOURCE == peer && status.MPI_TAG == 4);
        } else if (way == 1) {
            MPIX_Isend_enqueue(out, N, MPI_INT, peer, 0, comm, &requests[0]);
            MPIX_Irecv_enqueue_c(in, N, MPI_INT, peer, 0, comm, &requests[1]);
            MPIX_Wait_enqueue(&requests[0], MPI_STATUS_IGNORE);
            MPIX_Waitall_enqueue(2, requests, MPI_STATUSES_IGNORE);
        } else {
            MPIX_Allreduce_enqueue(out, in, N, MPI_INT, MPI_MAX, comm);
        }
        CU(cuMemcpyAsync, first, in, N * sizeof(int), on_device);
        CU(cuStreamSynchronize, on_device);
        HOLDS(first, N, 2 * (i + way) + (way == 2 ? 1 : peer));
    }
    MPI_Comm_free(&comm), MPIX_Stream_free(&stream), MPI_Info_free(&info);
    CU(cuStreamDestroy_v2, on_device);
    return finalize();
}
