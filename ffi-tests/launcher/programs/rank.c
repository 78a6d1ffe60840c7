/* A rank that does what its first argument says. Unless that ends it, it prints "RANK of SIZE on LIBRARY". */
#include "../../../c-tests/check.h"

#include <signal.h>
#include <sys/wait.h>

static const char *mode = "";

static int is(const char *name) { return !strcmp(mode, name); }

static void fail_as_told(int argc, char **argv) {
    printf("last words\n");
    if (is("crash")) raise(SIGSEGV);
    if (is("abort")) MPI_Abort(MPI_COMM_WORLD, argc > 2 ? atoi(argv[2]) : 1);
    if (is("exit")) exit(0);
}

/* The spawned ranks add their application numbers and ranks to the parents'. */
static void meet(MPI_Comm other_job, int is_child) {
    int own = 0, sum, *number, has_number;
    MPI_Comm all;
    MPI_Comm_get_attr(MPI_COMM_WORLD, MPI_APPNUM, &number, &has_number);
    if (is_child) {
        CHECK(has_number);
        own = 10 * *number + rank_in(MPI_COMM_WORLD);
    }
    MPI_Intercomm_merge(other_job, is_child, &all);
    MPI_Allreduce(&own, &sum, 1, MPI_INT, MPI_SUM, all);
    CHECK_EQ(sum, 0 + 11 + 12);
    MPI_Comm_free(&all);
    MPI_Comm_disconnect(&other_job);
}

static void spawn(char *program, char *child_mode) {
    char *missing = "./no such program", *programs[] = {program, missing}, *args[] = {child_mode, NULL};
    char **all_args[] = {args, args};
    int counts[] = {1, 2};
    MPI_Info infos[] = {MPI_INFO_NULL, MPI_INFO_NULL};
    MPI_Comm children;
    MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
    CHECK_ERROR(MPI_Comm_spawn_multiple(2, programs, all_args, counts, infos, 0, MPI_COMM_WORLD, &children,
                                        MPI_ERRCODES_IGNORE), MPI_ERR_SPAWN);
    MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_ARE_FATAL);
    programs[1] = program;
    MPI_Comm_spawn_multiple(2, programs, all_args, counts, infos, 0, MPI_COMM_WORLD, &children, MPI_ERRCODES_IGNORE);
    meet(children, 0);
}

int main(int argc, char **argv) {
    char library[MPI_MAX_LIBRARY_VERSION_STRING];
    int length, one = 1, ranks, status;
    MPI_Comm parent;
    if (argc > 1) mode = argv[1];
    alarm(100);
    if (is("closed")) closefrom(3);
    if (is("stranger")) CHECK(!setuid(65534));
    MPI_Init(&argc, &argv);
    int rank = rank_in(MPI_COMM_WORLD), size = size_of(MPI_COMM_WORLD);

    if (rank == size - 1 && (is("crash") || is("abort") || is("exit"))) fail_as_told(argc, argv);
    if (is("wait")) {
        printf("%ld\n", (long)getpid());
        for (;;) pause();
    }
    if (is("system") && rank == 0) CHECK_EQ(system(argv[2]), 0);
    if (is("fork")) {
        if (!fork()) exit(0);
        CHECK(wait(&status) > 0 && status == 0);
    }
    if (is("spawn")) spawn(argv[0], argc > 2 ? argv[2] : "child");
    MPI_Comm_get_parent(&parent);
    if (parent != MPI_COMM_NULL) meet(parent, 1);
    if (is("abort-alone")) {
        MPI_Barrier(MPI_COMM_WORLD);
        if (rank == 2) usleep(100000), MPI_Abort(MPI_COMM_WORLD, 3);
    }
    if (is("spawn") && argc > 3) sleep(atoi(argv[3]));

    MPI_Allreduce(&one, &ranks, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
    MPI_Get_library_version(library, &length);
    printf("%d of %d on %s\n", rank, ranks, strtok(library, " \n"));
    MPI_Finalize();
    return is("status") ? rank : 0;
}
