/* ranks: 1. An error code keeps its message, and a program can add and remove its own. */
#include "check.h"

static const char *text_of(int code) {
    static char text[MPI_MAX_ERROR_STRING];
    int length;
    CHECK_EQ(MPI_Error_string(code, text, &length), MPI_SUCCESS);
    CHECK_EQ(length, strlen(text));
    return text;
}

static int last_used(void) {
    int *value, flag;
    MPI_Comm_get_attr(MPI_COMM_WORLD, MPI_LASTUSEDCODE, &value, &flag);
    CHECK(flag);
    return *value;
}

static void check_messages(void) {
    int class = 0, first = MPI_Send(&class, 1, MPI_INT, 0, -77, MPI_COMM_SELF);
    CHECK(strstr(text_of(MPI_ERR_TRUNCATE), "MPI_ERR_TRUNCATE") && strstr(text_of(MPI_SUCCESS), "no error"));
    CHECK(first <= MPI_ERR_LASTCODE && strstr(text_of(first), "MPI_Send") && strstr(text_of(first), "-77"));
    /* Only recent messages are kept, but an old code keeps its class. */
    for (int i = 0; i < 1000; i++) CHECK_ERROR(MPI_Comm_size(MPI_COMM_SELF, NULL), MPI_ERR_ARG);
    CHECK_ERROR(first, MPI_ERR_TAG);
    CHECK(strstr(text_of(first), "MPI_ERR_TAG"));
    CHECK_ERROR(MPI_T_ERR_INVALID_INDEX, MPI_T_ERR_INVALID_INDEX);
#ifdef OPEN_MPI
    for (class = 75; class <= 77; class++) CHECK(strstr(text_of(class), "MPIX_ERR_"));
#endif
    CHECK_ERROR(MPI_Error_class(-5, &class), MPI_ERR_ARG);
}

int main(void) {
    int class, code, of_predefined;
    MPI_Add_error_class(&class);
    MPI_Init(NULL, NULL);
    MPI_Comm_set_errhandler(MPI_COMM_SELF, MPI_ERRORS_RETURN);
    check_messages();

    MPI_Add_error_code(class, &code);
    MPI_Add_error_code(MPI_ERR_IO, &of_predefined);
    CHECK(class > MPI_ERR_LASTCODE && last_used() >= class);
    CHECK_ERROR(class, class);
    CHECK_ERROR(code, class);
    CHECK_ERROR(of_predefined, MPI_ERR_IO);
    CHECK(!strcmp(text_of(code), ""));
    MPI_Add_error_string(code, "first");
    MPI_Add_error_string(code, "second");
    CHECK(!strcmp(text_of(code), "second"));
    CHECK_ERROR(MPI_Add_error_string(MPI_ERR_IO, "mine"), MPI_ERR_ARG);
    CHECK_ERROR(MPI_Add_error_code(code, &of_predefined), MPI_ERR_ARG);

    CHECK_ERROR(MPI_Remove_error_class(class), MPI_ERR_ARG);
    CHECK_ERROR(MPI_Remove_error_code(code), MPI_ERR_ARG);
    CHECK_ERROR(MPI_Remove_error_string(code), MPI_SUCCESS);
    CHECK_ERROR(MPI_Remove_error_string(code), MPI_ERR_ARG);
    CHECK_ERROR(MPI_Remove_error_code(code), MPI_SUCCESS);
    CHECK_ERROR(MPI_Remove_error_code(of_predefined), MPI_SUCCESS);
    CHECK_ERROR(MPI_Remove_error_class(class), MPI_SUCCESS);
    CHECK_EQ(last_used(), MPI_ERR_LASTCODE);

    MPI_Add_error_class(&class);
    MPI_Add_error_string(class, "outlives MPI");
    MPI_Finalize();
    CHECK(!strcmp(text_of(class), "outlives MPI"));
    return 0;
}
