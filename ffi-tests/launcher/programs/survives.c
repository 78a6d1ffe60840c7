/* survives HOW RANK...: those ranks die, and each of the others finds that out and prints its rank.
 * With "test" or "wait" they are killed while the others poll or sleep; the rest say what they do. */
#include <mpi-ext.h>
#include <mpi.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static int hears_of_death(int victim, int polls) {
    MPI_Request request;
    int done = 0, code = MPI_Irecv(NULL, 0, MPI_BYTE, victim, 1, MPI_COMM_WORLD, &request);
    while (code == MPI_SUCCESS && !done)
        code = polls ? MPI_Test(&request, &done, MPI_STATUS_IGNORE) : (done = 1, MPI_Wait(&request, MPI_STATUS_IGNORE));
    return code != MPI_SUCCESS;
}

/* The first rank of the new job dies before MPI_Init. */
static int spawn_in_vain(char *program) {
    char *words[] = {"early", "0", NULL};
    MPI_Comm children;
    MPI_Init(NULL, NULL);
    MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
    int code = MPI_Comm_spawn(program, words, 3, MPI_INFO_NULL, 0, MPI_COMM_WORLD, &children, MPI_ERRCODES_IGNORE);
    MPI_Error_class(code, &code);
    puts(code == MPIX_ERR_PROC_FAILED ? "refused" : "spawned");
    return MPI_Finalize();
}

int main(int argc, char **argv) {
    const char *how = argv[1];
    int rank = atoi(getenv("OMPI_COMM_WORLD_RANK")), is_victim = 0;
    for (int at = 2; at < argc; at++) is_victim |= atoi(argv[at]) == rank;
    if (is_victim && !strcmp(how, "early")) return 3;
    if (!strcmp(how, "spawn")) return spawn_in_vain(argv[0]);
    if (!strcmp(how, "late") && !is_victim) usleep(200000);
    MPI_Init(&argc, &argv);
    MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
    if (!strcmp(how, "deadlock")) MPI_Barrier(MPI_COMM_WORLD), MPI_Send(NULL, 0, MPI_BYTE, atoi(argv[2]), 3, MPI_COMM_WORLD);
    if (is_victim) {
        if (strcmp(how, "late")) usleep(100000);
        if (!strcmp(how, "exit")) return 0;
        if (!strcmp(how, "abort")) MPI_Abort(MPI_COMM_WORLD, 7);
        if (!strcmp(how, "proxy")) kill(getppid(), SIGKILL), pause();
        raise(SIGKILL);
    }
    for (int at = 2; at < argc; at++)
        if (!hears_of_death(atoi(argv[at]), !strcmp(how, "test"))) return 9;
    if (!strcmp(how, "deadlock")) MPI_Recv(NULL, 0, MPI_BYTE, rank, 2, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    MPI_Finalize();
    printf("%d\n", rank);
    return strcmp(how, "status") ? 0 : 5;
}
