/* ranks: 2. Children of a rank do no harm, and a limit that is reached is named in an MPI error. */
#include "gauges.h"
#include <sys/resource.h>
#include <sys/wait.h>

static void children(void) {
    int status, sum, *memory;
    MPI_Alloc_mem(sizeof *memory, MPI_INFO_NULL, &memory);
    *memory = 1;
    pid_t child = fork();
    if (child == 0) exit(*memory + 6);
    CHECK(waitpid(child, &status, 0) == child && WEXITSTATUS(status) == 7);
    CHECK_EQ(WEXITSTATUS(system("exit 3")), 3);
    MPI_Allreduce(memory, &sum, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD), CHECK_EQ(sum, 2);
    MPI_Free_mem(memory);
}

static struct rlimit lower(int resource, long value) {
    struct rlimit before;
    getrlimit(resource, &before);
    setrlimit(resource, &(struct rlimit){value, before.rlim_max});
    return before;
}

static void expect_mention(int code, const char *limit) {
    char text[MPI_MAX_ERROR_STRING];
    int length;
    MPI_Error_string(code, text, &length);
    if (code == MPI_SUCCESS || !strstr(text, limit)) FAIL("\"%s\" does not name %s", text, limit);
}

int main(void) {
    MPI_Session session;
    MPI_Win win;
    void *base;
    /* The first session joins the job; the second finds no descriptor for its engine. That must not lose what rank
       0, far ahead, has sent to rank 1 in the first. */
    MPI_Session_init(MPI_INFO_NULL, MPI_ERRORS_RETURN, &session);
    if (atoi(getenv("PMI_RANK")) == 1) usleep(200000);
    MPI_Session_finalize(&session);
    int first_free = dup(0);
    close(first_free);
    struct rlimit before = lower(RLIMIT_NOFILE, first_free < 4 ? 4 : first_free);
    expect_mention(MPI_Session_init(MPI_INFO_NULL, MPI_ERRORS_RETURN, &session), "ulimit -n");
    setrlimit(RLIMIT_NOFILE, &before);

    MPI_Init(NULL, NULL);
    MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
    children();
    before = lower(RLIMIT_AS, (status_kib("VmSize: %ld") + (64 << 10)) << 10);
    struct rlimit lowered;
    getrlimit(RLIMIT_AS, &lowered);
    if (lowered.rlim_cur == before.rlim_cur) {
        puts("skipped: the limit on the address space, which qemu's user mode ignores");
        return MPI_Finalize();
    }
    expect_mention(MPI_Win_allocate((MPI_Aint)1 << 30, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &base, &win), "ulimit -v");
    /* What fits the limit once the other rank's part is counted too can be had, and leaves the rest free. */
    CHECK_ERROR(MPI_Win_allocate(10 << 20, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &base, &win), MPI_SUCCESS);
    MPI_Win_lock_all(0, win), MPI_Win_unlock_all(win);
    CHECK((base = malloc(16 << 20)));
    free(base);
    setrlimit(RLIMIT_AS, &before);
    CHECK_ERROR(MPI_Win_allocate(1 << 20, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &base, &win), MPI_SUCCESS);
    return MPI_Finalize();
}
