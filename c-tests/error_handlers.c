/* ranks: 1 2. Each kind of object calls its own handler, which lives as long as anything uses it. */
#include "check.h"

static int calls, last_code;
static MPI_Fint last_object;

static void note(MPI_Fint object, int code) {
    calls++;
    last_object = object;
    last_code = code;
}

static void on_comm(MPI_Comm *comm, int *code, ...) { note(MPI_Comm_c2f(*comm), *code); }
static void on_win(MPI_Win *win, int *code, ...) { note(MPI_Win_c2f(*win), *code); }
static void on_file(MPI_File *file, int *code, ...) { note(MPI_File_c2f(*file), *code); }
static void on_session(MPI_Session *session, int *code, ...) { note(MPI_Session_c2f(*session), *code); }

static void forgive(MPI_Comm *comm, int *code, ...) { (void)comm, *code = MPI_SUCCESS; }

static void check_called(MPI_Fint object, int class) {
    CHECK_EQ(calls, 1);
    CHECK_EQ(last_object, object);
    CHECK_ERROR(last_code, class);
    calls = 0;
}

static void check_is(MPI_Errhandler *got, MPI_Errhandler expected) {
    CHECK(*got == expected);
    CHECK_EQ(MPI_Errhandler_free(got), MPI_SUCCESS);
    CHECK(*got == MPI_ERRHANDLER_NULL);
}

static void check_communicators(void) {
    MPI_Errhandler handler, got;
    MPI_Comm copy;
    int size;
    MPI_Comm_get_errhandler(MPI_COMM_WORLD, &got);
    check_is(&got, MPI_ERRORS_ARE_FATAL);
    MPI_Errhandler_create(on_comm, &handler);
    MPI_Errhandler_set(MPI_COMM_WORLD, handler);
    MPI_Errhandler_get(MPI_COMM_WORLD, &got);
    check_is(&got, handler);
    MPI_Errhandler_free(&handler);

    MPI_Comm_dup(MPI_COMM_WORLD, &copy);
    int code = MPI_Comm_size(copy, NULL);
    CHECK_EQ(code, last_code);
    check_called(MPI_Comm_c2f(copy), MPI_ERR_ARG);
    CHECK_EQ(MPI_Comm_call_errhandler(copy, MPI_ERR_IO), MPI_SUCCESS);
    check_called(MPI_Comm_c2f(copy), MPI_ERR_IO);

    /* An error without an object goes to the world until MPI_COMM_SELF is given a handler. */
    MPI_Comm_size(MPI_COMM_NULL, &size);
    check_called(MPI_Comm_c2f(MPI_COMM_WORLD), MPI_ERR_COMM);
    MPI_Comm_get_errhandler(copy, &got);
    MPI_Comm_set_errhandler(MPI_COMM_SELF, got);
    MPI_Errhandler_free(&got);
    MPI_Type_size(MPI_DATATYPE_NULL, &size);
    check_called(MPI_Comm_c2f(MPI_COMM_SELF), MPI_ERR_TYPE);

    MPI_Comm_set_errhandler(copy, MPI_ERRHANDLER_NULL);
    check_called(MPI_Comm_c2f(copy), MPI_ERR_ERRHANDLER);
    MPI_Comm_create_errhandler(forgive, &handler);
    MPI_Comm_set_errhandler(copy, handler);
    MPI_Errhandler_free(&handler);
    CHECK_EQ(MPI_Comm_size(copy, NULL), MPI_SUCCESS);
    MPI_Comm_set_errhandler(copy, MPI_ERRORS_ABORT);
    MPI_Comm_get_errhandler(copy, &got);
    check_is(&got, MPI_ERRORS_ABORT);
    MPI_Comm_free(&copy);
}

static void check_windows(MPI_Errhandler of_another_kind) {
    MPI_Errhandler handler, got;
    MPI_Win win;
    MPI_Win_create_dynamic(MPI_INFO_NULL, MPI_COMM_WORLD, &win);
    MPI_Win_get_errhandler(win, &got);
    check_is(&got, MPI_ERRORS_ARE_FATAL);
    MPI_Win_create_errhandler(on_win, &handler);
    MPI_Win_set_errhandler(win, handler);
    MPI_Errhandler_free(&handler);
    MPI_Win_set_errhandler(win, of_another_kind);
    check_called(MPI_Win_c2f(win), MPI_ERR_ARG);
    MPI_Win_call_errhandler(win, MPI_ERR_RMA_SYNC);
    check_called(MPI_Win_c2f(win), MPI_ERR_RMA_SYNC);
    MPI_Win_free(&win);
}

static void check_files(void) {
    MPI_Errhandler handler, got;
    MPI_File file;
    char name[64];
    sprintf(name, "handlers.%d", (int)getpid());
    MPI_File_get_errhandler(MPI_FILE_NULL, &got);
    check_is(&got, MPI_ERRORS_RETURN);
    MPI_File_create_errhandler(on_file, &handler);
    MPI_File_set_errhandler(MPI_FILE_NULL, handler);
    MPI_File_open(MPI_COMM_SELF, name, MPI_MODE_RDONLY, MPI_INFO_NULL, &file);
    check_called(MPI_File_c2f(MPI_FILE_NULL), MPI_ERR_NO_SUCH_FILE);
    MPI_File_open(MPI_COMM_SELF, name, MPI_MODE_CREATE | MPI_MODE_RDWR | MPI_MODE_DELETE_ON_CLOSE, MPI_INFO_NULL, &file);
    MPI_File_get_errhandler(file, &got);
    check_is(&got, handler);
    MPI_File_call_errhandler(file, MPI_ERR_QUOTA);
    check_called(MPI_File_c2f(file), MPI_ERR_QUOTA);
    MPI_File_close(&file);
    MPI_Errhandler_free(&handler);
}

static void check_sessions(MPI_Errhandler handler) {
    MPI_Errhandler got;
    MPI_Session session;
    MPI_Session_init(MPI_INFO_NULL, handler, &session);
    MPI_Session_call_errhandler(session, MPI_ERR_NAME);
    check_called(MPI_Session_c2f(session), MPI_ERR_NAME);
    MPI_Session_set_errhandler(session, MPI_ERRORS_RETURN);
    MPI_Session_get_errhandler(session, &got);
    check_is(&got, MPI_ERRORS_RETURN);
    MPI_Session_finalize(&session);
}

int main(void) {
    MPI_Errhandler of_sessions;
    MPI_Session_create_errhandler(on_session, &of_sessions);
    check_sessions(of_sessions);
    MPI_Init(NULL, NULL);
    check_communicators();
    check_windows(of_sessions);
    check_files();
    MPI_Finalize();
    check_sessions(of_sessions);
    CHECK_EQ(MPI_Errhandler_free(&of_sessions), MPI_SUCCESS);
    return 0;
}
