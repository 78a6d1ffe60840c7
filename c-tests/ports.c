/* ranks: 2 5. Groups meet through a published port or a socket, and hear of ports that are closed or unanswered. */
#include "comm_checks.h"
#include <sys/socket.h>
#include <sys/wait.h>

static void through_a_port(void) {
    char port[MPI_MAX_PORT_NAME], service[64];
    int rank = rank_in(MPI_COMM_WORLD), client = rank % 2;
    MPI_Comm side, inter;
    MPI_Comm_split(MPI_COMM_WORLD, client, 0, &side);
    MPI_Comm_set_errhandler(side, MPI_ERRORS_RETURN);
    snprintf(service, sizeof service, "ocean/%d", sum_over(MPI_COMM_WORLD, getpid()));
    if (rank == 0) {
        MPI_Open_port(MPI_INFO_NULL, port);
        CHECK_EQ(MPI_Publish_name(service, MPI_INFO_NULL, port), MPI_SUCCESS);
        CHECK_ERROR(MPI_Publish_name(service, MPI_INFO_NULL, port), MPI_ERR_SERVICE);
    }
    MPI_Barrier(MPI_COMM_WORLD);
    CHECK_EQ(MPI_Lookup_name(service, MPI_INFO_NULL, port), MPI_SUCCESS);

    /* The server must pass over this client, which has given up. */
    MPI_Info brief = info_with("timeout", "0.05");
    if (client) CHECK_ERROR(MPI_Comm_connect(port, brief, 0, side, &inter), MPI_ERR_PORT);
    MPI_Info_free(&brief);
    MPI_Barrier(MPI_COMM_WORLD);
    CHECK_EQ((client ? MPI_Comm_connect : MPI_Comm_accept)(port, MPI_INFO_NULL, 0, side, &inter), MPI_SUCCESS);
    CHECK_EQ(sum_over(inter, 1), size_of(MPI_COMM_WORLD) - size_of(side));
    MPI_Comm_disconnect(&inter);

    if (rank == 0) {
        CHECK_EQ(MPI_Unpublish_name(service, MPI_INFO_NULL, port), MPI_SUCCESS);
        CHECK_EQ(MPI_Close_port(port), MPI_SUCCESS);
    }
    MPI_Barrier(MPI_COMM_WORLD);
    CHECK_ERROR(MPI_Comm_connect(port, MPI_INFO_NULL, 0, side, &inter), MPI_ERR_PORT);
    CHECK_ERROR(MPI_Comm_accept(port, MPI_INFO_NULL, 0, side, &inter), MPI_ERR_PORT);
    CHECK_ERROR(MPI_Close_port(port), MPI_ERR_PORT);
    CHECK_ERROR(MPI_Unpublish_name(service, MPI_INFO_NULL, port), MPI_ERR_SERVICE);
    CHECK_ERROR(MPI_Lookup_name(service, MPI_INFO_NULL, port), MPI_ERR_NAME);
}

static void join(int socket, int ours, int theirs) {
    MPI_Comm inter;
    char after = 0;
    CHECK_EQ(MPI_Comm_join(socket, &inter), MPI_SUCCESS);
    CHECK(write(socket, "!", 1) == 1 && read(socket, &after, 1) == 1 && after == '!');
    CHECK_EQ(sum_over(inter, ours), theirs);
    MPI_Comm_disconnect(&inter);
}

/* Starts this program as a job of its own, with one end of a socket as its standard input. */
static void with_another_job(char *self) {
    int ends[2], status;
    CHECK(socketpair(AF_UNIX, SOCK_STREAM, 0, ends) == 0);
    /* Only the loader's variables: the launcher's would make it one of this job's ranks. */
    char *environment[16] = {NULL};
    for (int i = 0, kept = 0; environ[i] && kept < COUNT(environment) - 1; i++)
        if (!strncmp(environ[i], "LD_", 3)) environment[kept++] = environ[i];
    pid_t other = fork();
    if (other == 0) {
        dup2(ends[1], 0);
        execve(self, (char *[]){self, "other", NULL}, environment);
        _exit(1);
    }
    join(ends[0], 1, 2);
    CHECK(waitpid(other, &status, 0) == other && status == 0);
}

int main(int argc, char **argv) {
    MPI_Init(&argc, &argv);
    MPI_Comm_set_errhandler(MPI_COMM_SELF, MPI_ERRORS_RETURN);
    if (argc > 1) {
        join(0, 2, 1);
    } else {
        through_a_port();
        if (rank_in(MPI_COMM_WORLD) == 0) with_another_job(argv[0]);
    }
    MPI_Finalize();
    return 0;
}
