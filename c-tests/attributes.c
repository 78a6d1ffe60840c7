/* ranks: 1 2. Attributes are copied, replaced and deleted by their callbacks, in the standard's order. */
#include "check.h"

static char deleted[32];
static int refusal;

static int note(void *value) {
    if (!refusal) strcat(deleted, value);
    return refusal;
}

static int delete_of_comm(MPI_Comm comm, int key, void *value, void *state) {
    int finalized;
    (void)key, (void)state;
    MPI_Finalized(&finalized);
    CHECK(!finalized && size_of(comm) > 0);
    return note(value);
}

static int delete_of_type(MPI_Datatype type, int key, void *value, void *state) {
    (void)type, (void)key, (void)state;
    return note(value);
}

static int delete_of_win(MPI_Win win, int key, void *value, void *state) {
    (void)win, (void)key, (void)state;
    return note(value);
}

static int copy_state(MPI_Comm comm, int key, void *state, void *value, void *copy, int *flag) {
    (void)comm, (void)key, (void)value;
    *(void **)copy = state;
    *flag = 1;
    return state ? MPI_SUCCESS : MPI_ERR_SPAWN;
}

static void check_deleted(const char *expected) {
    if (strcmp(deleted, expected)) FAIL("deleted \"%s\", not \"%s\"", deleted, expected);
    deleted[0] = 0;
}

static const char *attribute(MPI_Comm comm, int key) {
    char *value;
    int flag;
    CHECK_EQ(MPI_Comm_get_attr(comm, key, &value, &flag), MPI_SUCCESS);
    return flag ? value : "-";
}

static int attach(MPI_Comm comm, MPI_Comm_copy_attr_function *copy, void *state, void *value) {
    int key;
    MPI_Comm_create_keyval(copy, delete_of_comm, &key, state);
    MPI_Comm_set_attr(comm, key, value);
    return key;
}

static void check_communicators(void) {
    MPI_Comm comm, copy;
    MPI_Comm_dup(MPI_COMM_WORLD, &comm);
    int same = attach(comm, MPI_COMM_DUP_FN, NULL, "a"), none = attach(comm, MPI_COMM_NULL_COPY_FN, NULL, "b");
    int changed = attach(comm, copy_state, "C", "c"), stale = none;
    MPI_Comm_dup(comm, &copy);
    CHECK(*attribute(copy, same) == 'a' && *attribute(copy, none) == '-' && *attribute(copy, changed) == 'C');
    MPI_Comm_set_attr(copy, same, "A");
    check_deleted("a");

    refusal = MPI_ERR_NAME;
    CHECK_EQ(MPI_Comm_delete_attr(copy, same), MPI_ERR_NAME);
    CHECK_EQ(MPI_Comm_free(&copy), MPI_ERR_NAME);
    refusal = 0;
    MPI_Comm_free(&copy);
    check_deleted("AC");

    attach(comm, copy_state, NULL, "d");
    CHECK_EQ(MPI_Comm_dup(comm, &copy), MPI_ERR_SPAWN);
    check_deleted("Ca");

    MPI_Comm_free_keyval(&none);
    CHECK_EQ(none, MPI_KEYVAL_INVALID);
    CHECK_EQ(MPI_Comm_free_keyval(&(int){stale}), MPI_SUCCESS);
    MPI_Comm_delete_attr(comm, stale);
    check_deleted("b");
    CHECK_ERROR(MPI_Comm_free_keyval(&(int){stale}), MPI_ERR_KEYVAL);
    CHECK_ERROR(MPI_Comm_set_attr(comm, stale, "x"), MPI_ERR_KEYVAL);
    CHECK_ERROR(MPI_Type_set_attr(MPI_INT, same, "x"), MPI_ERR_KEYVAL);
    MPI_Comm_free(&comm);
    check_deleted("dca");
}

static void check_old_names(void) {
    char *value;
    int key, flag;
    MPI_Keyval_create(MPI_DUP_FN, delete_of_comm, &key, NULL);
    MPI_Attr_put(MPI_COMM_WORLD, key, "o");
    MPI_Attr_get(MPI_COMM_WORLD, key, &value, &flag);
    CHECK(flag && *value == 'o');
    MPI_Attr_delete(MPI_COMM_WORLD, key);
    check_deleted("o");
    MPI_Keyval_free(&key);
    CHECK_EQ(key, MPI_KEYVAL_INVALID);
}

static void check_datatypes(void) {
    MPI_Datatype copy;
    char *value;
    int key, flag;
    MPI_Type_create_keyval(MPI_TYPE_DUP_FN, delete_of_type, &key, NULL);
    MPI_Type_set_attr(MPI_INT, key, "t");
    MPI_Type_dup(MPI_INT, &copy);
    MPI_Type_delete_attr(MPI_INT, key);
    MPI_Type_get_attr(MPI_INT, key, &value, &flag);
    CHECK(!flag);
    MPI_Type_get_attr(copy, key, &value, &flag);
    CHECK(flag && *value == 't');
    MPI_Type_free_keyval(&key);
    MPI_Type_free(&copy);
    check_deleted("tt");
}

static void *of_window(MPI_Win win, int key) {
    void *value;
    int flag;
    MPI_Win_get_attr(win, key, &value, &flag);
    CHECK(flag);
    return value;
}

static void check_windows(void) {
    MPI_Win win;
    void *base;
    int key;
    MPI_Win_allocate(48, 4, MPI_INFO_NULL, MPI_COMM_WORLD, &base, &win);
    CHECK(of_window(win, MPI_WIN_BASE) == base);
    CHECK_EQ(*(MPI_Aint *)of_window(win, MPI_WIN_SIZE), 48);
    CHECK_EQ(*(int *)of_window(win, MPI_WIN_DISP_UNIT), 4);
    CHECK_EQ(*(int *)of_window(win, MPI_WIN_CREATE_FLAVOR), MPI_WIN_FLAVOR_ALLOCATE);
    CHECK_EQ(*(int *)of_window(win, MPI_WIN_MODEL), MPI_WIN_UNIFIED);
    MPI_Win_create_keyval(MPI_WIN_NULL_COPY_FN, delete_of_win, &key, NULL);
    MPI_Win_set_attr(win, key, "v");
    MPI_Win_delete_attr(win, key);
    MPI_Win_set_attr(win, key, "w");
    CHECK(*(char *)of_window(win, key) == 'w');
    MPI_Win_free_keyval(&key);
    MPI_Win_free(&win);
    check_deleted("vw");
}

static int number(int key) { return *(const int *)attribute(MPI_COMM_WORLD, key); }

static void check_predefined(void) {
    int key = MPI_TAG_UB;
    CHECK(number(MPI_TAG_UB) >= 32767 && number(MPI_HOST) == MPI_PROC_NULL && number(MPI_IO) == MPI_ANY_SOURCE);
    CHECK(number(MPI_APPNUM) == 0);
    int *universe, has_universe;
    MPI_Comm_get_attr(MPI_COMM_WORLD, MPI_UNIVERSE_SIZE, &universe, &has_universe);
    CHECK(!has_universe || *universe > size_of(MPI_COMM_WORLD));
    CHECK_ERROR(MPI_Comm_set_attr(MPI_COMM_WORLD, key, "x"), MPI_ERR_KEYVAL);
    CHECK_ERROR(MPI_Comm_delete_attr(MPI_COMM_WORLD, key), MPI_ERR_KEYVAL);
    CHECK_ERROR(MPI_Comm_free_keyval(&key), MPI_ERR_KEYVAL);
}

/* More keyvals than there are generations of a handle, each freed while its attribute stays. */
static void check_freed_numbers(void) {
    MPI_Comm comm;
    MPI_Comm_dup(MPI_COMM_SELF, &comm);
    for (int i = 0; i < 1200; i++) {
        int key, found;
        void *value;
        MPI_Comm_create_keyval(MPI_COMM_NULL_COPY_FN, MPI_COMM_NULL_DELETE_FN, &key, NULL);
        MPI_Comm_get_attr(comm, key, &value, &found);
        CHECK(!found);
        MPI_Comm_set_attr(comm, key, "x");
        MPI_Comm_free_keyval(&key);
    }
    MPI_Comm_free(&comm);
}

int main(void) {
    MPI_Comm leaked;
    MPI_Init(NULL, NULL);
    MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
    check_communicators();
    check_old_names();
    check_datatypes();
    check_windows();
    check_predefined();
    check_freed_numbers();

    MPI_Comm_dup(MPI_COMM_WORLD, &leaked);
    attach(leaked, NULL, NULL, "x");
    attach(MPI_COMM_SELF, NULL, NULL, "2");
    attach(MPI_COMM_WORLD, NULL, NULL, "3");
    int key = attach(MPI_COMM_SELF, NULL, NULL, "1");
    MPI_Comm_free_keyval(&key);
    MPI_Finalize();
    check_deleted("123");
    return 0;
}
