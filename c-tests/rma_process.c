/* ranks: 1 6. Windows leave the process as it was: its standard streams, its forks and its count of mappings. */
#include "gauges.h"
#include "windows.h"
#include <fcntl.h>
#include <sys/wait.h>

static void put_to_all(struct window *w) {
    int rank = rank_in(MPI_COMM_WORLD), size = size_of(MPI_COMM_WORLD);
    MPI_Win_fence(0, w->win);
    for (int to = 0; to < size; to++) MPI_Put(&rank, 1, MPI_INT, to, w->starts[to] + 4 * rank, 1, MPI_INT, w->win);
    MPI_Win_fence(0, w->win);
    for (int from = 0; from < size; from++) CHECK_EQ(((int *)w->base)[from], from);
}

static void streams_stay_closed(void) {
    char port[MPI_MAX_PORT_NAME], service[32];
    MPI_File file;
    struct window w = open_window(ALLOCATED, 4096);
    put_to_all(&w);
    for (int i = 0; i < 2000; i++) MPI_Barrier(MPI_COMM_WORLD);
    int mode = MPI_MODE_CREATE | MPI_MODE_RDWR | MPI_MODE_DELETE_ON_CLOSE;
    CHECK_ERROR(MPI_File_open(MPI_COMM_WORLD, "streams", mode, MPI_INFO_NULL, &file), MPI_SUCCESS);
    sprintf(service, "streams-%d", getpid());
    MPI_Open_port(MPI_INFO_NULL, port);
    MPI_Publish_name(service, MPI_INFO_NULL, port);
    CHECK(fcntl(0, F_GETFD) < 0 && fcntl(1, F_GETFD) < 0);
    MPI_Unpublish_name(service, MPI_INFO_NULL, port);
    MPI_Close_port(port);
    MPI_File_close(&file);
    close_window(&w);
}

static void child_has_a_snapshot(enum flavor flavor) {
    enum { BYTES = 100000 };
    int written[2], status;
    char token = 0;
    struct window w = open_window(flavor, BYTES);
    char *bytes = w.base;
    memset(bytes, 1, BYTES);
    CHECK(!pipe(written));
    pid_t child = fork();
    if (child == 0) {
        CHECK(read(written[0], &token, 1) == 1 && bytes[0] == 1 && !memcmp(bytes, bytes + 1, BYTES - 1));
        memset(bytes, 3, BYTES);
        exit(0);
    }
    memset(bytes, 2, BYTES);
    CHECK(write(written[1], &token, 1) == 1 && waitpid(child, &status, 0) == child && status == 0);
    CHECK(bytes[0] == 2 && !memcmp(bytes, bytes + 1, BYTES - 1));
    close(written[0]), close(written[1]);
    close_window(&w);
}

static void fork_copies_only_what_was_touched(void) {
    enum { BYTES = 512 << 20 };
    char *sparse;
    int status;
    MPI_Alloc_mem(BYTES, MPI_INFO_NULL, &sparse);
    sparse[BYTES / 2] = 7;
    pid_t child = fork();
    if (child == 0) _exit(sparse[BYTES / 2] != 7 || sparse[0] || status_kib("RssAnon: %ld") > 64 << 10);
    CHECK(waitpid(child, &status, 0) == child && status == 0);
    CHECK(status_kib("RssShmem: %ld") < 64 << 10);
    MPI_Free_mem(sparse);
}

static void mappings_are_few(enum flavor flavor, int bytes) {
    struct window windows[12];
    int before = shared_mappings();
    for (int i = 0; i < COUNT(windows); i++) windows[i] = open_window(flavor, bytes), put_to_all(&windows[i]);
    CHECK(shared_mappings() - before <= 2 * COUNT(windows) + 2);
    for (int i = 0; i < COUNT(windows); i++) close_window(&windows[i]);
}

int main(int argc, char **argv) {
    close(0);
    MPI_Init(&argc, &argv);
    close(1);
    streams_stay_closed();
    for (int flavor = 0; flavor < FLAVORS; flavor++) {
        child_has_a_snapshot(flavor);
        mappings_are_few(flavor, 300000 + 100000 * rank_in(MPI_COMM_WORLD));
    }
    fork_copies_only_what_was_touched();
    return MPI_Finalize();
}
