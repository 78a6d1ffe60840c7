/* ranks: 2. Messages and packing between all kinds of memory, with a driver that is loaded after MPI_Init. */
/* env: STAND_IN_REFUSES=1 */
/* env: TERCET_DEVICE_IPC_CACHE=0 */
#include "device/buffers.h"
#include <sys/mman.h>

#define WORLD MPI_COMM_WORLD
enum { LONG = 300001 };
static int rank, peer;

static void exchange(const void *out, int sent, MPI_Datatype from, void *in, int room, MPI_Datatype to, int other) {
    MPI_Sendrecv(out, sent, from, other, 0, in, room, to, other, 0, WORLD, MPI_STATUS_IGNORE);
}

static void between_kinds(int from, int to, int count) {
    int *out = allocate(from, count + 1), *in = allocate(to, count + 2);
    SET(out, count + 1, 2 * (i + to) + rank);
    for (int other = 0; other < 2; other++) {
        int partner = other ? peer : rank;
        exchange(out + 1, count, MPI_INT, in + 1, count + 1, MPI_INT, partner);
        HOLDS(in, count + 2, i == 0 || i > count ? UNTOUCHED : 2 * (i + to) + partner);
    }
    release(from, out), release(to, in);
}

static void in_all_modes(int count) {
    int *out = allocate(DEVICE, count), *in = allocate(DEVICE, count), size;
    void *attached = malloc(4 * count + MPI_BSEND_OVERHEAD);
    MPI_Request requests[3];
    MPI_Buffer_attach(attached, 4 * count + MPI_BSEND_OVERHEAD);
    MPI_Recv_init(in, count, MPI_INT, peer, 0, WORLD, &requests[0]);
    MPI_Ssend_init(out, count, MPI_INT, peer, 0, WORLD, &requests[1]);
    MPI_Bsend_init(out, count, MPI_INT, peer, 0, WORLD, &requests[2]);
    for (int round = 0; round < 3; round++) {
        SET(out, count, 2 * (i + round) + rank);
        MPI_Start(&requests[1 + round % 2]);
        MPI_Probe(peer, 0, WORLD, MPI_STATUS_IGNORE);
        MPI_Start(&requests[0]);
        for (int k = 0; k < 3; k++) MPI_Wait(&requests[k], MPI_STATUS_IGNORE);
        HOLDS(in, count, 2 * (i + round) + peer);
    }
    MPI_Sendrecv_replace(out, count, MPI_INT, peer, 0, peer, 0, WORLD, MPI_STATUS_IGNORE);
    HOLDS(out, count, 2 * (i + 2) + peer);
    SET(in, count, UNTOUCHED);
    CHECK_ERROR(MPI_Sendrecv(out, count, MPI_INT, peer, 0, in, count / 2, MPI_INT, peer, 0, WORLD, MPI_STATUS_IGNORE), MPI_ERR_TRUNCATE);
    HOLDS(in, count, i < count / 2 ? 2 * (i + 2) + rank : UNTOUCHED);
    for (int k = 0; k < 3; k++) MPI_Request_free(&requests[k]);
    MPI_Buffer_detach(&attached, &size);
    free(attached), release(DEVICE, out), release(DEVICE, in);
}

static void strided(int rows, int width, int stride, int flat_kind) {
    int span = (rows - 1) * stride + width, count = rows * width, position = 0;
    int *out = allocate(DEVICE, span), *in = allocate(DEVICE, span), *flat = allocate(flat_kind, count);
    MPI_Datatype vector = vector_of(rows, width, stride);
    SET(out, span, 2 * i + rank);
    exchange(out, 1, vector, flat, count, MPI_INT, peer);
    HOLDS(flat, count, 2 * (i / width * stride + i % width) + peer);
    exchange(flat, count, MPI_INT, in, 1, vector, peer);
    HOLDS(in, span, i % stride < width ? 2 * i + rank : UNTOUCHED);
    SET(out, span, 3 * i);
    exchange(out, 1, vector, in, 1, vector, rank);
    HOLDS(in, span, i % stride < width ? 3 * i : UNTOUCHED);
    SET(out, span, 5 * i);
    MPI_Pack(out, 1, vector, flat, 4 * count, &position, WORLD);
    position = 0;
    MPI_Unpack(flat, 4 * count, &position, in, 1, vector, WORLD);
    HOLDS(in, span, i % stride < width ? 5 * i : UNTOUCHED);
    MPI_Type_free(&vector);
    release(DEVICE, out), release(DEVICE, in), release(flat_kind, flat);
}

/* Bytes in reverse, external32, and absolute addresses in two kinds of memory. */
static void odd_layouts(void) {
    int header = 5, lengths[] = {1, 2}, *data = allocate(DEVICE, 2), *packed = allocate(DEVICE, 3), position = 0;
    MPI_Aint places[] = {(MPI_Aint)&header, (MPI_Aint)data}, external = 0;
    MPI_Datatype mixed, reversed;
    MPI_Type_create_hindexed(2, lengths, places, MPI_INT, &mixed);
    MPI_Type_vector(4, 1, -1, MPI_BYTE, &reversed);
    MPI_Type_commit(&mixed), MPI_Type_commit(&reversed);
    SET(data, 2, 6 + i);
    MPI_Pack(MPI_BOTTOM, 1, mixed, packed, 12, &position, WORLD);
    HOLDS(packed, 3, 5 + i);
    exchange((char *)data + 3, 1, reversed, packed, 4, MPI_BYTE, peer);
    HOLDS(packed, 1, 6 << 24);
    MPI_Pack_external("external32", data, 2, MPI_INT, packed, 12, &external);
    HOLDS(packed, 2, (6 + i) << 24);
    external = 4;
    MPI_Unpack_external("external32", packed, 12, &external, data, 1, MPI_INT);
    HOLDS(data, 2, 7);
    MPI_Type_free(&mixed), MPI_Type_free(&reversed);
    release(DEVICE, data), release(DEVICE, packed);
}

/* Neighbours map a buffer once and keep only so many; others get it in a few long copies. */
static void takes_the_short_ways(void) {
    enum { BUFFERS = 70, MEDIUM = 20000 };
    MPI_Comm node;
    MPI_Comm_split_type(WORLD, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &node);
    int maps = size_of(node) == 2 && !getenv("STAND_IN_REFUSES"), keeps = !getenv("TERCET_DEVICE_IPC_CACHE");
    int *out = allocate(DEVICE, LONG), *in = allocate(DEVICE, LONG), *many[BUFFERS];
    long opens = counts[OPENS], copies = counts[COPIES];
    for (int round = 0; round < 3; round++) exchange(out, LONG, MPI_INT, in, LONG, MPI_INT, peer);
    CHECK_EQ(counts[OPENS] - opens, !maps ? 0 : keeps ? 1 : 3);
    CHECK_EQ(counts[COPIES] - copies, maps ? 3 : 3 * 2 * 3);
    for (int k = 0; k < BUFFERS; k++) exchange(many[k] = allocate(DEVICE, MEDIUM), MEDIUM, MPI_INT, in, MEDIUM, MPI_INT, peer);
    CHECK_EQ(counts[MAPPINGS], maps && keeps ? 64 : 0);
    for (int k = 0; k < BUFFERS; k++) release(DEVICE, many[k]);
    release(DEVICE, out), release(DEVICE, in);
    MPI_Comm_free(&node);
}

static void address_returns_as_host_memory(void) {
    int *buffer = allocate(DEVICE, LONG), *in = allocate(HOST, LONG);
    exchange(buffer, LONG, MPI_INT, in, LONG, MPI_INT, peer);
    release(DEVICE, buffer);
    CHECK(mmap(buffer, 4 * LONG, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED_NOREPLACE, -1, 0) == buffer);
    SET(buffer, LONG, i + rank);
    long copies = counts[COPIES];
    exchange(buffer, LONG, MPI_INT, in, LONG, MPI_INT, peer);
    HOLDS(in, LONG, i + peer);
    CHECK_EQ(counts[COPIES], copies);
    munmap(buffer, 4 * LONG), free(in);
}

/* The stand-in ends the process if a handle of a destroyed context is used. What went with it is no longer held. */
static void context_is_destroyed(void) {
    long streams = counts[STREAMS], modules = counts[MODULES];
    void *other;
    CU(cuCtxCreate_v2, &other, 0, 0);
    strided(20000, 1, 2, DEVICE);
    CU(cuCtxDestroy_v2, other);
    counts[STREAMS] = streams, counts[MODULES] = modules;
}

static int reports_cuda(void) {
    MPI_Info info;
    char kinds[64];
    int length = sizeof kinds, is_set;
    MPI_Comm_get_info(WORLD, &info);
    MPI_Info_get_string(info, "mpi_memory_alloc_kinds", &length, kinds, &is_set);
    MPI_Info_free(&info);
    return is_set && strstr(kinds, "cuda");
}

int main(void) {
    const int lengths[] = {2, 3000, 15000, LONG};
    int is_supported;
    MPI_Init(NULL, NULL);
    MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_RETURN);
    rank = rank_in(WORLD), peer = 1 - rank;
    exchange(&rank, 1, MPI_INT, &is_supported, 1, MPI_INT, peer);
    load_driver();
    int *word = allocate(DEVICE, 1);
    if (rank == 0) MPI_Send(word, 1, MPI_INT, 1, 0, WORLD);
    else MPI_Recv(word, 1, MPI_INT, 0, 0, WORLD, MPI_STATUS_IGNORE);
    release(DEVICE, word);
    MPIX_GPU_query_support(0, &is_supported);
    CHECK(is_supported && MPIX_Query_cuda_support() && !MPIX_Query_hip_support() && reports_cuda());

    takes_the_short_ways();
    for (int k = 0; k < COUNT(lengths); k++) {
        for (int kind = 0; kind < KINDS; kind++) between_kinds(DEVICE, kind, lengths[k]), between_kinds(kind, DEVICE, lengths[k]);
        in_all_modes(lengths[k]);
    }
    for (int kind = HOST; kind <= POOL; kind++) strided(5, 3, 4, kind), strided(9000, 2, 4, kind), strided(3, 20000, 20001, kind);
    strided(3001, 100, 102, DEVICE);
    CHECK_EQ(counts[LAUNCHES] > 0, !getenv("STAND_IN_REFUSES"));
    odd_layouts();
    address_returns_as_host_memory();
    context_is_destroyed();
    between_kinds(DEVICE, DEVICE, LONG);
    context_is_destroyed();
    return finalize();
}
