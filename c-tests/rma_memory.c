/* ranks: 2. Shared memory stays flat, is given back, survives fork and MPI_Finalize, and leaves nothing behind. */
/* env: TERCET_SINGLE_COPY=off */
#include "windows.h"
#include <sys/wait.h>

static long own_status(const char *field) {
    char line[256];
    long value = -1;
    FILE *status = fopen("/proc/self/status", "r");
    while (fgets(line, sizeof line, status))
        if (!strncmp(line, field, strlen(field))) value = atol(line + strlen(field));
    fclose(status);
    return value;
}

static int shared_heap_mappings(void) {
    char line[4400];
    int count = 0;
    FILE *maps = fopen("/proc/self/maps", "r");
    while (fgets(line, sizeof line, maps)) count += strstr(line, "tercet-job") && strstr(line, "rw-s");
    fclose(maps);
    return count;
}

static void churn(int cycles) {
    for (int cycle = 0; cycle < cycles; cycle++) {
        struct window w = open_window(cycle % FLAVORS, 8000);
        MPI_Win_lock(MPI_LOCK_EXCLUSIVE, neighbour(1), 0, w.win);
        MPI_Accumulate(&cycle, 1, MPI_INT, neighbour(1), w.starts[neighbour(1)], 1, MPI_INT, MPI_SUM, w.win);
        MPI_Win_unlock(neighbour(1), w.win);
        close_window(&w);
    }
}

static void burst(void) {
    enum { BLOCKS = 400, BYTES = 100000 };
    void *blocks[BLOCKS];
    long before = own_status("RssShmem:");
    for (int i = 0; i < BLOCKS; i++) MPI_Alloc_mem(BYTES, MPI_INFO_NULL, &blocks[i]), memset(blocks[i], 1, BYTES);
    CHECK(own_status("RssShmem:") - before > 35000);
    for (int i = 0; i < BLOCKS; i++) MPI_Free_mem(blocks[i]);
    CHECK(own_status("RssShmem:") - before < 9000);
}

static void child_writes_stay_in_the_child(int *memory) {
    int status;
    *memory = 5;
    pid_t child = fork();
    if (child == 0) _exit((*memory += 2));
    waitpid(child, &status, 0);
    CHECK(WIFEXITED(status) && WEXITSTATUS(status) == 7 && *memory == 5);
}

int main(int argc, char **argv) {
    int *kept, *empty;
    long threads = own_status("Threads:");
    MPI_Init(&argc, &argv);
    churn(60);
    int mappings = shared_heap_mappings();
    churn(300);
    CHECK(mappings > 0 && shared_heap_mappings() == mappings);
    burst();

    MPI_Alloc_mem(sizeof *kept, MPI_INFO_NULL, &kept);
    child_writes_stay_in_the_child(kept);
    MPI_Comm_set_errhandler(MPI_COMM_SELF, MPI_ERRORS_RETURN);
    CHECK_ERROR(MPI_Alloc_mem(0, MPI_INFO_NULL, &empty), MPI_SUCCESS);
    CHECK_ERROR(MPI_Free_mem(empty), MPI_SUCCESS);
    CHECK_ERROR(MPI_Free_mem(empty), MPI_ERR_BASE);
    CHECK_ERROR(MPI_Alloc_mem((MPI_Aint)1 << 55, MPI_INFO_NULL, &empty), MPI_ERR_NO_MEM);

    /* A window that is never freed can be read while its owner is already in MPI_Finalize. */
    struct window leaked = open_window(ALLOCATED, sizeof(int));
    *(int *)leaked.base = 41;
    MPI_Win_fence(MPI_MODE_NOSUCCEED, leaked.win);
    if (rank_in(MPI_COMM_WORLD) == 0) {
        int seen;
        usleep(20000);
        MPI_Win_lock(MPI_LOCK_SHARED, 1, 0, leaked.win);
        MPI_Get(&seen, 1, MPI_INT, 1, 0, 1, MPI_INT, leaked.win);
        MPI_Win_unlock(1, leaked.win);
        CHECK_EQ(seen, 41);
    }
    MPI_Finalize();
    CHECK_EQ(++*kept, 6);
    CHECK_EQ(shared_heap_mappings(), 0);
    /* The kernel may count a joined thread for a moment longer. */
    for (int tries = 0; tries < 500 && own_status("Threads:") > threads; tries++) usleep(1000);
    CHECK_EQ(own_status("Threads:"), threads);
    return 0;
}
