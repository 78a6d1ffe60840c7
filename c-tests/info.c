/* ranks: 2. Infos keep order and limits, and work before, during and after MPI's life. */
#include "check.h"

static const char *value_of(MPI_Info info, const char *key) {
    static char value[MPI_MAX_INFO_VAL + 1];
    int flag;
    MPI_Info_get(info, key, MPI_MAX_INFO_VAL, value, &flag);
    return flag ? value : "(none)";
}

static void check_entries(void) {
    MPI_Info info, copy;
    char key[MPI_MAX_INFO_KEY + 1], value[8] = "xxxxxxx";
    int count, length, flag;
    MPI_Info_create(&info);
    MPI_Info_set(info, "first", "1");
    MPI_Info_set(info, "gone", "2");
    MPI_Info_set(info, "empty", "");
    MPI_Info_set(info, "first", "abcdef");
    MPI_Info_dup(info, &copy);
    MPI_Info_delete(info, "gone");
    CHECK(!strcmp(value_of(copy, "gone"), "2") && !strcmp(value_of(info, "gone"), "(none)"));
    MPI_Info_get_nkeys(info, &count);
    CHECK_EQ(count, 2);
    MPI_Info_get_nthkey(info, 1, key);
    CHECK(!strcmp(key, "empty") && !strcmp(value_of(info, key), ""));

    MPI_Info_get_valuelen(info, "first", &length, &flag);
    CHECK(flag && length == 6);
    length = 0;
    MPI_Info_get_string(info, "first", &length, value, &flag);
    CHECK(flag && length == 7 && value[0] == 'x');
    length = 3;
    MPI_Info_get_string(info, "first", &length, value, &flag);
    CHECK(length == 7 && !memcmp(value, "ab\0x", 4));
    MPI_Info_get(info, "first", 3, value, &flag);
    CHECK(!memcmp(value, "abc\0x", 5));
    MPI_Info_get_string(info, "absent", &length, value, &flag);
    CHECK(!flag && length == 7);
    MPI_Info_free(&copy);
    MPI_Info_free(&info);
    CHECK(info == MPI_INFO_NULL);
}

static void check_refusals(void) {
    static char text[MPI_MAX_INFO_VAL + 2];
    MPI_Info info, stale, environment = MPI_INFO_ENV;
    int count;
    memset(text, 'a', sizeof text - 1);
    MPI_Info_create(&info);
    CHECK_ERROR(MPI_Info_set(info, text, "v"), MPI_ERR_INFO_KEY);
    CHECK_ERROR(MPI_Info_set(info, "", "v"), MPI_ERR_INFO_KEY);
    CHECK_ERROR(MPI_Info_set(info, "k", text), MPI_ERR_INFO_VALUE);
    CHECK_ERROR(MPI_Info_set(info, "k", text + 1), MPI_SUCCESS);
    CHECK_ERROR(MPI_Info_delete(info, "absent"), MPI_ERR_INFO_NOKEY);
    CHECK_ERROR(MPI_Info_get_nthkey(info, 1, text), MPI_ERR_ARG);
    CHECK_ERROR(MPI_Info_get_nkeys(info, NULL), MPI_ERR_ARG);
    stale = info;
    MPI_Info_free(&info);
    CHECK_ERROR(MPI_Info_get_nkeys(stale, &count), MPI_ERR_INFO);
    CHECK_ERROR(MPI_Info_dup(MPI_INFO_NULL, &info), MPI_ERR_INFO);
    CHECK_ERROR(MPI_Info_free(&environment), MPI_ERR_INFO);
}

int main(int argc, char **argv) {
    char *words[] = {"solver", "-n", "3", NULL};
    MPI_Info early;
    check_entries();
    MPI_Info_create_env(3, words, &early);
    MPI_Init(&argc, &argv);
    MPI_Comm_set_errhandler(MPI_COMM_SELF, MPI_ERRORS_RETURN);
    check_entries();
    check_refusals();
    CHECK(!strcmp(value_of(MPI_INFO_ENV, "command"), argv[0]));
    CHECK_EQ(atoi(value_of(MPI_INFO_ENV, "maxprocs")), size_of(MPI_COMM_WORLD));
    CHECK(!strcmp(value_of(MPI_INFO_ENV, "thread_level"), "MPI_THREAD_SINGLE"));
    MPI_Finalize();
    check_entries();
    CHECK(!strcmp(value_of(early, "command"), "solver") && !strcmp(value_of(early, "argv"), "-n 3"));
    MPI_Info_free(&early);
    return 0;
}
