/* ranks: 1 3. Sessions come and go around the world model, alone too, and take their objects along. */
#include "comm_checks.h"

static MPI_Session opened(void) {
    MPI_Session session;
    CHECK_EQ(MPI_Session_init(MPI_INFO_NULL, MPI_ERRORS_RETURN, &session), MPI_SUCCESS);
    return session;
}

static void close_session(MPI_Session session) {
    CHECK(MPI_Session_finalize(&session) == MPI_SUCCESS && session == MPI_SESSION_NULL);
}

/* Leaves the group to the session's end. */
static MPI_Comm comm_of(MPI_Session session, const char *set) {
    MPI_Group group;
    MPI_Comm comm;
    MPI_Group_from_session_pset(session, set, &group);
    MPI_Comm_create_from_group(group, "test", MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &comm);
    return comm;
}

static void cycles(void) {
    for (int round = 1; round <= 5; round++) {
        MPI_Session session = opened();
        MPI_Comm comm = comm_of(session, "mpi://WORLD");
        CHECK_EQ(sum_over(comm, round), round * size_of(comm));
        if (round % 2) MPI_Comm_free(&comm);
        close_session(session);
    }
}

static void lone_session(void) {
    MPI_Session session = opened();
    MPI_Group group;
    MPI_Info info;
    char name[MPI_MAX_PSET_NAME_LEN];
    int sets, length = 0;
    MPI_Session_get_num_psets(session, MPI_INFO_NULL, &sets);
    CHECK_EQ(sets, 2);
    MPI_Session_get_nth_pset(session, MPI_INFO_NULL, 1, &length, NULL);
    CHECK_EQ(length, sizeof "mpi://SELF");
    MPI_Session_get_nth_pset(session, MPI_INFO_NULL, 1, &length, name);
    CHECK(!strcmp(name, "mpi://SELF"));
    MPI_Session_get_pset_info(session, name, &info);
    expect_value(info, "mpi_size", "1");
    MPI_Session_get_info(session, &info);
    expect_value(info, "thread_level", "MPI_THREAD_MULTIPLE");
    CHECK_EQ(sum_over(comm_of(session, name), 7), 7);
    CHECK_ERROR(MPI_Session_get_nth_pset(session, MPI_INFO_NULL, 2, &length, name), MPI_ERR_ARG);
    CHECK_ERROR(MPI_Group_from_session_pset(session, "mpi://MOON", &group), MPI_ERR_ARG);
    close_session(session);
}

static void split_by_process_set(MPI_Comm comm) {
#ifdef MPI_COMM_TYPE_RESOURCE_GUIDED
    MPI_Comm part;
    MPI_Info info = info_with("mpi_pset_name", "mpi://SELF");
    MPI_Comm_split_type(comm, MPI_COMM_TYPE_RESOURCE_GUIDED, 0, info, &part);
    CHECK_EQ(size_of(part), 1);
    MPI_Info_free(&info);
#else
    (void)comm;
#endif
}

int main(void) {
    cycles();
    MPI_Session lasting = opened();
    MPI_Comm kept = comm_of(lasting, "mpi://WORLD"), forgotten;
    split_by_process_set(kept);

    MPI_Init(NULL, NULL);
    int rank = rank_in(MPI_COMM_WORLD), size = size_of(MPI_COMM_WORLD);
    cycles();
    if (rank == 0) lone_session();
    MPI_Session brief = opened();
    MPI_Comm_dup(comm_of(brief, "mpi://WORLD"), &forgotten);
    close_session(brief);
    MPI_Comm_set_errhandler(MPI_COMM_SELF, MPI_ERRORS_RETURN);
    CHECK_ERROR(MPI_Comm_size(forgotten, &size), MPI_ERR_COMM);
    CHECK_ERROR(MPI_Session_finalize(&brief), MPI_ERR_SESSION);
    MPI_Finalize();

    CHECK(rank_in(kept) == rank && sum_over(kept, 1) == size);
    close_session(lasting);
    cycles();
    if (rank == size - 1) lone_session();
    return 0;
}
