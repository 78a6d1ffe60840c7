/* ranks: 1 2. Spawned programs get their arguments, folder and parent, and can be merged with it and spawn in turn. */
#include "comm_checks.h"

static char self[4096];

static void merge_and_part(MPI_Comm inter, int high) {
    MPI_Comm all;
    MPI_Intercomm_merge(inter, high, &all);
    CHECK_EQ(rank_in(all), rank_in(inter) + (high ? remote_size_of(inter) : 0));
    CHECK_EQ(sum_over(all, 1), size_of(inter) + remote_size_of(inter));
    MPI_Comm_disconnect(&all);
    MPI_Comm_disconnect(&inter);
    CHECK(inter == MPI_COMM_NULL);
}

static void be_child(MPI_Comm parent, int argc, char **argv) {
    char folder[4096];
    int *application, found, rank = rank_in(MPI_COMM_WORLD);
    MPI_Comm_get_attr(MPI_COMM_WORLD, MPI_APPNUM, &application, &found);
    CHECK(found && *application == (rank == 2));
    CHECK_EQ(argc, rank == 2 ? 3 : 1);
    if (rank == 2) {
        CHECK(!strcmp(argv[1], "two words") && !strcmp(argv[2], ""));
        CHECK(getcwd(folder, sizeof folder) && !strcmp(folder, "/"));
        MPI_Comm child;
        MPI_Comm_spawn(self, MPI_ARGV_NULL, 1, MPI_INFO_NULL, 0, MPI_COMM_SELF, &child, MPI_ERRCODES_IGNORE);
        merge_and_part(child, 0);
    }
    merge_and_part(parent, 1);
    MPI_Comm_get_parent(&parent);
    CHECK(parent == MPI_COMM_NULL);
}

static void be_parent(void) {
    MPI_Comm children;
    int codes[3] = {-1, -1, -1}, root = size_of(MPI_COMM_WORLD) - 1;
    char *commands[] = {self, self}, *none[] = {NULL}, *some[] = {"two words", "", NULL}, **arguments[] = {none, some};
    MPI_Info infos[] = {MPI_INFO_NULL, info_with("wdir", "/")};
    MPI_Comm_spawn_multiple(2, commands, arguments, (int[]){2, 1}, infos, root, MPI_COMM_WORLD, &children, codes);
    MPI_Info_free(&infos[1]);
    CHECK_EQ(remote_size_of(children), 3);
    for (int i = 0; i < 3; i++) CHECK_EQ(codes[i], MPI_SUCCESS);
    merge_and_part(children, 0);

    MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
    CHECK_ERROR(MPI_Comm_spawn("./no such program", none, 1, MPI_INFO_NULL, root, MPI_COMM_WORLD, &children, codes),
                MPI_ERR_SPAWN);
    if (rank_in(MPI_COMM_WORLD) == root) CHECK_ERROR(codes[0], MPI_ERR_SPAWN);

    /* A child that is still connected at the end. */
    MPI_Comm_spawn(self, (char *[]){"stay", NULL}, 1, MPI_INFO_NULL, 0, MPI_COMM_WORLD, &children, codes);
    CHECK_EQ(sum_over(children, 1), 42);
}

int main(int argc, char **argv) {
    MPI_Comm parent;
    /* Under an emulator, only argv[0] can be run. */
    CHECK((strchr(argv[0], '/') && realpath(argv[0], self)) || readlink("/proc/self/exe", self, sizeof self - 1) > 0);
    MPI_Init(&argc, &argv);
    MPI_Comm_get_parent(&parent);
    if (parent == MPI_COMM_NULL) be_parent();
    else if (argc == 2) CHECK_EQ(sum_over(parent, 42), remote_size_of(parent));
    else be_child(parent, argc, argv);
    MPI_Finalize();
    return 0;
}
