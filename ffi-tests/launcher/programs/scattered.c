/* Spawns two processes, on the hosts that its argument names if it has one. Each finds a port of the parent by its
   service name, connects, and tells the parent where it is. */
#include "../../../c-tests/check.h"

int main(int argc, char **argv) {
    char port[MPI_MAX_PORT_NAME], line[64];
    MPI_Comm family, other;
    MPI_Info info;
    MPI_Errhandler handler;
    MPI_Init(&argc, &argv);
    MPI_Comm_get_parent(&family);
    if (family != MPI_COMM_NULL) {
        MPI_Comm_get_errhandler(family, &handler);
        CHECK(handler == MPI_ERRORS_RETURN);
        CHECK_EQ(MPI_Lookup_name("parent", MPI_INFO_NULL, port), MPI_SUCCESS);
        CHECK_EQ(MPI_Comm_connect(port, MPI_INFO_NULL, 0, MPI_COMM_SELF, &other), MPI_SUCCESS);
        gethostname(port, 32);
        snprintf(line, sizeof line, "%.32s %.16s", port, getenv("FLAVOUR"));
        MPI_Send(line, sizeof line, MPI_CHAR, 0, 0, other);
        MPI_Comm_disconnect(&other);
    } else {
        MPI_Open_port(MPI_INFO_NULL, port);
        MPI_Publish_name("parent", MPI_INFO_NULL, port);
        MPI_Info_create(&info);
        MPI_Info_set(info, "host", "node2,node1");
        MPI_Comm_set_errhandler(MPI_COMM_SELF, MPI_ERRORS_RETURN);
        CHECK_ERROR(MPI_Comm_spawn("./absent", MPI_ARGV_NULL, 2, info, 0, MPI_COMM_SELF, &family, MPI_ERRCODES_IGNORE),
                    MPI_ERR_SPAWN);
        MPI_Comm_set_errhandler(MPI_COMM_SELF, MPI_ERRORS_ARE_FATAL);
        if (argc > 1) MPI_Info_set(info, "host", argv[1]);
        else MPI_Info_delete(info, "host");
        MPI_Info_set(info, "mpi_initial_errhandler", "mpi_errors_return");
        MPI_Comm_spawn(argv[0], MPI_ARGV_NULL, 2, info, 0, MPI_COMM_SELF, &family, MPI_ERRCODES_IGNORE);
        MPI_Info_free(&info);
        for (int child = 0; child < 2; child++) {
            MPI_Comm_accept(port, MPI_INFO_NULL, 0, MPI_COMM_SELF, &other);
            MPI_Recv(line, sizeof line, MPI_CHAR, 0, 0, other, MPI_STATUS_IGNORE);
            MPI_Comm_disconnect(&other);
            puts(line);
        }
    }
    MPI_Comm_disconnect(&family);
    return MPI_Finalize();
}
