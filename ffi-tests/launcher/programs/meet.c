/* The server writes its port's name to the file "port", and the client reads it there. Both may have several ranks. */
#include "../../../c-tests/check.h"

int main(int argc, char **argv) {
    MPI_Init(&argc, &argv);
    MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
    char port[256] = "";
    MPI_Comm other, both;
    int is_server = !strcmp(argv[1], "server"), is_root = rank_in(MPI_COMM_WORLD) == 0, sum = 1;
    if (is_server) {
        if (is_root) {
            char name[MPI_MAX_PORT_NAME];
            MPI_Open_port(MPI_INFO_NULL, name);
            CHECK(strlen(name) < sizeof port && symlink(strcpy(port, name), "port") == 0);
        }
        CHECK_EQ(MPI_Comm_accept(port, MPI_INFO_NULL, 0, MPI_COMM_WORLD, &other), MPI_SUCCESS);
        if (is_root) MPI_Close_port(port);
    } else {
        while (readlink("port", port, sizeof port - 1) < 0) usleep(10000);
        char *secret = strchr(port, '/') + 1, right = *secret;
        *secret = 'x';
        CHECK_ERROR(MPI_Comm_connect(port, MPI_INFO_NULL, 0, MPI_COMM_WORLD, &other), MPI_ERR_PORT);
        *secret = right;
        CHECK_EQ(MPI_Comm_connect(port, MPI_INFO_NULL, 0, MPI_COMM_WORLD, &other), MPI_SUCCESS);
    }
    MPI_Intercomm_merge(other, is_server, &both);
    MPI_Allreduce(MPI_IN_PLACE, &sum, 1, MPI_INT, MPI_SUM, both);
    if (is_root) printf("%s among %d\n", argv[1], sum);
    MPI_Comm_free(&both);
    MPI_Comm_disconnect(&other);
    if (!is_server) CHECK_ERROR(MPI_Comm_connect(port, MPI_INFO_NULL, 0, MPI_COMM_WORLD, &other), MPI_ERR_PORT);
    return MPI_Finalize();
}
