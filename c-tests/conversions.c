/* ranks: 1. Handles and statuses survive the trip to integers and back. */
#include "check.h"

#define ROUND_TRIP(Kind, handle) \
    do { \
        CHECK(MPI_##Kind##_f2c(MPI_##Kind##_c2f(handle)) == (handle)); \
        CHECK(MPI_##Kind##_fromint(MPI_##Kind##_toint(handle)) == (handle)); \
    } while (0)

static void never_reduce(void *in, void *inout, int *length, MPI_Datatype *type) {
    FAIL("called with %p %p %p %p", in, inout, (void *)length, (void *)type);
}

static void never_handle(MPI_Comm *comm, int *code, ...) { FAIL("called with %p %d", (void *)comm, *code); }

static void check_statuses(MPI_Status *status) {
    MPI_Fint words[2][MPI_F_STATUS_SIZE];
    MPI_F08_status modern[2];
    MPI_Status back[2];
    MPI_Count count;
    int cancelled;
    status->MPI_ERROR = MPI_ERR_IO;
    MPI_Status_set_elements_x(status, MPI_BYTE, (MPI_Count)5 << 32);
    MPI_Status_set_cancelled(status, 1);
    MPI_Status_c2f(status, words[0]);
    CHECK(words[0][MPI_F_SOURCE] == 0 && words[0][MPI_F_TAG] == 9 && words[0][MPI_F_ERROR] == MPI_ERR_IO);
    MPI_Status_f2f08(words[0], &modern[0]);
    CHECK_EQ(modern[0].MPI_TAG, 9);
    MPI_Status_f082c(&modern[0], &back[0]);
    MPI_Status_c2f08(&back[0], &modern[1]);
    MPI_Status_f082f(&modern[1], words[1]);
    MPI_Status_f2c(words[1], &back[1]);
    MPI_Get_elements_x(&back[1], MPI_BYTE, &count);
    MPI_Test_cancelled(&back[1], &cancelled);
    CHECK(count == (MPI_Count)5 << 32 && cancelled && back[1].MPI_TAG == 9);
    CHECK_ERROR(MPI_Status_c2f(MPI_STATUS_IGNORE, words[0]), MPI_ERR_ARG);
}

int main(void) {
    MPI_Comm comm[] = {MPI_COMM_NULL, MPI_COMM_WORLD};
    MPI_Datatype type[] = {MPI_DATATYPE_NULL, MPI_DOUBLE_INT};
    MPI_Errhandler handler[] = {MPI_ERRHANDLER_NULL, MPI_ERRORS_RETURN};
    MPI_Group group[] = {MPI_GROUP_NULL, MPI_GROUP_EMPTY};
    MPI_Info info[] = {MPI_INFO_NULL, MPI_INFO_ENV};
    MPI_Message message[] = {MPI_MESSAGE_NULL, MPI_MESSAGE_NO_PROC};
    MPI_Op op[] = {MPI_OP_NULL, MPI_SUM};
    MPI_File file = MPI_FILE_NULL;
    MPI_Request request = MPI_REQUEST_NULL;
    MPI_Session session = MPI_SESSION_NULL;
    MPI_Win win = MPI_WIN_NULL;
    MPI_Status status;
    MPI_Init(NULL, NULL);
    MPI_Comm_set_errhandler(MPI_COMM_SELF, MPI_ERRORS_RETURN);

    /* First the null and predefined handles, then made ones in the place of the null ones. */
    for (int made = 0; made < 2; made++) {
        for (int i = 0; i < 2; i++) {
            ROUND_TRIP(Comm, comm[i]);
            ROUND_TRIP(Type, type[i]);
            ROUND_TRIP(Errhandler, handler[i]);
            ROUND_TRIP(Group, group[i]);
            ROUND_TRIP(Info, info[i]);
            ROUND_TRIP(Message, message[i]);
            ROUND_TRIP(Op, op[i]);
        }
        ROUND_TRIP(File, file);
        ROUND_TRIP(Request, request);
        ROUND_TRIP(Session, session);
        ROUND_TRIP(Win, win);
        if (made) break;
        MPI_Comm_dup(MPI_COMM_WORLD, comm);
        MPI_Type_contiguous(2, MPI_INT, type);
        MPI_Comm_create_errhandler(never_handle, handler);
        MPI_Comm_group(MPI_COMM_WORLD, group);
        MPI_Info_create(info);
        MPI_Op_create(never_reduce, 1, op);
        MPI_Issend(NULL, 0, MPI_INT, 0, 9, MPI_COMM_SELF, &request);
        MPI_Mprobe(0, 9, MPI_COMM_SELF, message, &status);
        MPI_Session_init(MPI_INFO_NULL, MPI_ERRORS_RETURN, &session);
        MPI_Win_create_dynamic(MPI_INFO_NULL, MPI_COMM_SELF, &win);
        int mode = MPI_MODE_CREATE | MPI_MODE_RDWR | MPI_MODE_DELETE_ON_CLOSE;
        CHECK_EQ(MPI_File_open(MPI_COMM_SELF, "converted", mode, MPI_INFO_NULL, &file), MPI_SUCCESS);
    }
    MPI_Mrecv(NULL, 0, MPI_INT, message, &status);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    check_statuses(&status);
    MPI_File_close(&file);
    MPI_Session_finalize(&session);
    MPI_Finalize();
    return 0;
}
