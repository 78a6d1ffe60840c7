/* ranks: 2. MPI_T shows the settings, the queues and the live objects. */
#include "check.h"

#define OK(call) CHECK_EQ(call, MPI_SUCCESS)

static MPI_T_pvar_session session;

static void check_controls(void) {
    char name[8], text[256];
    unsigned long long bytes;
    int index, count, length = sizeof name, scope;
    MPI_Datatype type;
    MPI_T_cvar_handle handle, stale;
    OK(MPI_T_cvar_get_index("TERCET_UNEXPECTED_BUDGET", &index));
    OK(MPI_T_cvar_get_info(index, name, &length, NULL, &type, NULL, NULL, NULL, NULL, &scope));
    CHECK(!strcmp(name, "TERCET_") && length == 8 && type == MPI_UNSIGNED_LONG_LONG && scope == MPI_T_SCOPE_ALL_EQ);
    OK(MPI_T_cvar_get_info(index, NULL, &length, NULL, NULL, NULL, NULL, NULL, NULL, NULL));
    CHECK_EQ(length, sizeof "TERCET_UNEXPECTED_BUDGET");
    OK(MPI_T_cvar_handle_alloc(index, NULL, &handle, &count));
    OK(MPI_T_cvar_read(handle, &bytes));
    CHECK(count == 1 && bytes == 3 << 20);
    bytes = 4 << 20;
    OK(MPI_T_cvar_write(handle, &bytes));
    bytes = 0;
    OK(MPI_T_cvar_read(handle, &bytes));
    CHECK_EQ(bytes, 4 << 20);
    stale = handle;
    OK(MPI_T_cvar_handle_free(&handle));
    CHECK(handle == MPI_T_CVAR_HANDLE_NULL);
    CHECK_EQ(MPI_T_cvar_read(stale, &bytes), MPI_T_ERR_INVALID_HANDLE);

    OK(MPI_T_cvar_get_index("TERCET_LOG", &index));
    OK(MPI_T_cvar_handle_alloc(index, NULL, &handle, &count));
    CHECK(count <= (int)sizeof text);
    OK(MPI_T_cvar_read(handle, text));
    CHECK(!strcmp(text, "error"));
    CHECK_EQ(MPI_T_cvar_write(handle, "trace"), MPI_T_ERR_CVAR_SET_NEVER);
    CHECK_EQ(MPI_T_cvar_get_index("TERCET_NONE", &index), MPI_T_ERR_INVALID_NAME);
    CHECK_EQ(MPI_T_cvar_handle_alloc(-1, NULL, &handle, &count), MPI_T_ERR_INVALID_INDEX);
}

static MPI_T_pvar_handle measure(const char *name, int class) {
    MPI_T_pvar_handle handle;
    int index, count, found, continuous;
    OK(MPI_T_pvar_get_index(name, class, &index));
    OK(MPI_T_pvar_get_info(index, NULL, NULL, NULL, &found, NULL, NULL, NULL, NULL, NULL, NULL, &continuous, NULL));
    CHECK(found == class && continuous == (class == MPI_T_PVAR_CLASS_LEVEL));
    OK(MPI_T_pvar_handle_alloc(session, index, NULL, &handle, &count));
    return handle;
}

static unsigned long long value_of(MPI_T_pvar_handle handle) {
    unsigned long long value;
    OK(MPI_T_pvar_read(session, handle, &value));
    return value;
}

static void check_levels(void) {
    MPI_T_pvar_handle posted = measure("posted_receives", MPI_T_PVAR_CLASS_LEVEL);
    MPI_T_pvar_handle early = measure("unexpected_messages", MPI_T_PVAR_CLASS_LEVEL);
    MPI_T_pvar_handle bytes = measure("unexpected_bytes", MPI_T_PVAR_CLASS_LEVEL);
    MPI_T_pvar_handle live = measure("live_communicators", MPI_T_PVAR_CLASS_LEVEL);
    static char data[1000];
    MPI_Request request;
    MPI_Comm comm;
    unsigned long long before = value_of(live);
    int other = 1 - rank_in(MPI_COMM_WORLD);
    MPI_Comm_dup(MPI_COMM_WORLD, &comm);
    CHECK_EQ(value_of(live), before + 1);
    if (other == 0) {
        MPI_Send(data, sizeof data, MPI_CHAR, other, 2, comm);
        MPI_Recv(NULL, 0, MPI_CHAR, other, 3, comm, MPI_STATUS_IGNORE);
        MPI_Send(NULL, 0, MPI_CHAR, other, 1, comm);
        MPI_Recv(NULL, 0, MPI_CHAR, other, 4, comm, MPI_STATUS_IGNORE);
    } else {
        MPI_Irecv(NULL, 0, MPI_CHAR, other, 1, comm, &request);
        MPI_Probe(other, 2, comm, MPI_STATUS_IGNORE);
        CHECK(value_of(posted) == 1 && value_of(early) == 1 && value_of(bytes) >= sizeof data);
        MPI_Recv(data, sizeof data, MPI_CHAR, other, 2, comm, MPI_STATUS_IGNORE);
        MPI_Send(NULL, 0, MPI_CHAR, other, 3, comm);
        MPI_Wait(&request, MPI_STATUS_IGNORE);
        CHECK(value_of(posted) == 0 && value_of(early) == 0 && value_of(bytes) == 0);
        MPI_Send(NULL, 0, MPI_CHAR, other, 4, comm);
    }
    MPI_Comm_free(&comm);
    CHECK_EQ(value_of(live), before);
    CHECK_EQ(MPI_T_pvar_stop(session, live), MPI_T_ERR_PVAR_NO_STARTSTOP);
    CHECK_EQ(MPI_T_pvar_reset(session, live), MPI_T_ERR_PVAR_NO_WRITE);
}

static void fail_once(void) { CHECK_ERROR(MPI_Comm_size(MPI_COMM_SELF, NULL), MPI_ERR_ARG); }

static void check_counters(void) {
    MPI_T_pvar_handle errors = measure("errors_raised", MPI_T_PVAR_CLASS_COUNTER);
    unsigned long long value = 40;
    fail_once();
    CHECK_EQ(value_of(errors), 0);
    OK(MPI_T_pvar_start(session, MPI_T_PVAR_ALL_HANDLES));
    fail_once();
    CHECK_EQ(value_of(errors), 1);
    OK(MPI_T_pvar_write(session, errors, &value));
    fail_once();
    OK(MPI_T_pvar_readreset(session, errors, &value));
    CHECK_EQ(value, 41);
    fail_once();
    OK(MPI_T_pvar_stop(session, errors));
    fail_once();
    CHECK_EQ(value_of(errors), 1);
    OK(MPI_T_pvar_reset(session, errors));
    CHECK_EQ(value_of(errors), 0);
    OK(MPI_T_pvar_handle_free(session, &errors));
    CHECK(errors == MPI_T_PVAR_HANDLE_NULL);
}

/* Every variable is in exactly one category, and every category but the first is in the first. */
static void check_categories(void) {
    int categories, controls, measures, index, members[200], stamps[2];
    OK(MPI_T_category_changed(&stamps[0]));
    OK(MPI_T_category_get_num(&categories));
    OK(MPI_T_cvar_get_num(&controls));
    OK(MPI_T_pvar_get_num(&measures));
    long sum = -(controls * (controls - 1) + measures * (measures - 1) + categories * (categories - 1)) / 2;
    for (int category = 0; category < categories; category++) {
        char name[64];
        int length = sizeof name, counts[3];
        OK(MPI_T_category_get_info(category, name, &length, NULL, NULL, &counts[0], &counts[1], &counts[2]));
        OK(MPI_T_category_get_index(name, &index));
        CHECK_EQ(index, category);
        OK(MPI_T_category_get_cvars(category, counts[0], members));
        OK(MPI_T_category_get_pvars(category, counts[1], members + counts[0]));
        OK(MPI_T_category_get_categories(category, counts[2], members + counts[0] + counts[1]));
        for (int i = 0; i < counts[0] + counts[1] + counts[2]; i++) sum += members[i];
    }
    OK(MPI_T_category_changed(&stamps[1]));
    CHECK(sum == 0 && stamps[0] == stamps[1]);
}

int main(void) {
    int provided, count;
    setenv("TERCET_UNEXPECTED_BUDGET", "3M", 1);
    setenv("TERCET_LOG", "error", 1);
    CHECK_EQ(MPI_T_cvar_get_num(&count), MPI_T_ERR_NOT_INITIALIZED);
    OK(MPI_T_init_thread(MPI_THREAD_MULTIPLE, &provided));
    OK(MPI_T_init_thread(MPI_THREAD_MULTIPLE, &provided));
    CHECK_EQ(provided, MPI_THREAD_MULTIPLE);
    check_controls();
    check_categories();
    OK(MPI_T_pvar_session_create(&session));
    MPI_Init(NULL, NULL);
    MPI_Comm_set_errhandler(MPI_COMM_SELF, MPI_ERRORS_RETURN);
    check_levels();
    check_counters();
    OK(MPI_T_finalize());
    MPI_Finalize();
    CHECK_EQ(value_of(measure("live_communicators", MPI_T_PVAR_CLASS_LEVEL)), 0);
    OK(MPI_T_pvar_session_free(&session));
    CHECK_EQ(MPI_T_pvar_start(session, MPI_T_PVAR_ALL_HANDLES), MPI_T_ERR_INVALID_SESSION);
    OK(MPI_T_finalize());
    CHECK_EQ(MPI_T_finalize(), MPI_T_ERR_NOT_INITIALIZED);
    return 0;
}
