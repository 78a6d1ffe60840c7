/* ranks: 1. MPI_T's events reach the callback that is safe enough, and are counted as dropped without one. */
/* abis: standard mpich */
#include "check.h"

#include <pthread.h>

#define OK(call) CHECK_EQ(call, MPI_SUCCESS)

static int elements[2], delivered, freed;
static MPI_Count stamp, dropped;

static void on_event(MPI_T_event_instance event, MPI_T_event_registration owner, MPI_T_cb_safety safety, void *data) {
    int second, source;
    (void)safety;
    CHECK(*(MPI_T_event_registration *)data == owner);
    OK(MPI_T_event_copy(event, elements));
    OK(MPI_T_event_read(event, 1, &second));
    OK(MPI_T_event_get_source(event, &source));
    OK(MPI_T_event_get_timestamp(event, &stamp));
    CHECK(second == elements[1] && source == 0);
    delivered++;
}

static void on_dropped(MPI_Count count, MPI_T_event_registration owner, int source, MPI_T_cb_safety safety, void *data) {
    (void)owner, (void)source, (void)safety, (void)data;
    dropped += count;
}

static void on_free(MPI_T_event_registration owner, MPI_T_cb_safety safety, void *data) {
    (void)owner, (void)safety;
    ++*(int *)data;
}

static void listen_to(const char *name, MPI_T_cb_safety safety, MPI_T_event_registration *registration) {
    int index;
    OK(MPI_T_event_get_index(name, &index));
    OK(MPI_T_event_handle_alloc(index, NULL, MPI_INFO_NULL, registration));
    OK(MPI_T_event_register_callback(*registration, safety, MPI_INFO_NULL, registration, on_event));
    OK(MPI_T_event_set_dropped_handler(*registration, on_dropped));
}

static void check_no_hints(MPI_Info *info) {
    int keys;
    MPI_Info_get_nkeys(*info, &keys);
    CHECK_EQ(keys, 0);
    MPI_Info_free(info);
}

static void check_descriptions(void) {
    char name[64];
    int count, index, category, listed[8], value, length = sizeof name, room = 4;
    MPI_Datatype types[4];
    MPI_Aint places[4];
    MPI_Count rate, most, now;
    MPI_T_enum names;
    MPI_T_source_order order;
    MPI_Info info;
    OK(MPI_T_event_get_num(&count));
    OK(MPI_T_event_get_index("error_raised", &index));
    CHECK(index < count);
    OK(MPI_T_event_get_info(index, NULL, NULL, NULL, types, places, &room, &names, &info, NULL, NULL, NULL));
    CHECK(room == 2 && types[1] == MPI_INT && places[1] == sizeof(int));
    check_no_hints(&info);
    OK(MPI_T_enum_get_info(names, &count, NULL, NULL));
    OK(MPI_T_enum_get_item(names, 1, &value, name, &length));
    CHECK(count == 2 && value == 1 && !strcmp(name, "code"));
    OK(MPI_T_category_get_index("errors", &category));
    OK(MPI_T_category_get_num_events(category, &count));
    OK(MPI_T_category_get_events(category, COUNT(listed), listed));
    CHECK(count == 1 && listed[0] == index);

    OK(MPI_T_source_get_num(&count));
    OK(MPI_T_source_get_info(0, NULL, NULL, NULL, NULL, &order, &rate, &most, &info));
    check_no_hints(&info);
    OK(MPI_T_source_get_timestamp(0, &now));
    double lag = MPI_Wtime() - (double)now / rate;
    CHECK(count == 1 && now < most && lag > -1e-6 && lag < 10);
    CHECK_EQ(MPI_T_source_get_timestamp(count, &now), MPI_T_ERR_INVALID_INDEX);
}

static void check_hints(MPI_T_event_registration registration) {
    MPI_Info info;
    OK(MPI_T_event_handle_set_info(registration, MPI_INFO_ENV));
    OK(MPI_T_event_handle_get_info(registration, &info));
    check_no_hints(&info);
    OK(MPI_T_event_callback_set_info(registration, MPI_T_CB_REQUIRE_THREAD_SAFE, MPI_INFO_ENV));
    OK(MPI_T_event_callback_get_info(registration, MPI_T_CB_REQUIRE_THREAD_SAFE, &info));
    check_no_hints(&info);
}

static void *do_nothing(void *result) { return result; }

int main(void) {
    /* Callbacks have to be thread-safe only in a process that has started a thread. */
    pthread_t thread;
    CHECK(pthread_create(&thread, NULL, do_nothing, NULL) == 0 && pthread_join(thread, NULL) == 0);

    MPI_T_event_registration created, gone, errors;
    MPI_Comm comm;
    MPI_Count before, after;
    int provided;
    OK(MPI_T_init_thread(MPI_THREAD_MULTIPLE, &provided));
    MPI_Init_thread(NULL, NULL, MPI_THREAD_MULTIPLE, &provided);
    MPI_Comm_set_errhandler(MPI_COMM_SELF, MPI_ERRORS_RETURN);
    check_descriptions();
    listen_to("object_created", MPI_T_CB_REQUIRE_THREAD_SAFE, &created);
    listen_to("object_freed", MPI_T_CB_REQUIRE_ASYNC_SIGNAL_SAFE, &gone);
    listen_to("error_raised", MPI_T_CB_REQUIRE_NONE, &errors);
    check_hints(created);

    OK(MPI_T_source_get_timestamp(0, &before));
    MPI_Comm_dup(MPI_COMM_SELF, &comm);
    OK(MPI_T_source_get_timestamp(0, &after));
    int number = MPI_Comm_toint(comm);
    CHECK(delivered == 1 && elements[0] == MPI_T_BIND_MPI_COMM && elements[1] == number);
    CHECK(before <= stamp && stamp <= after);
    MPI_Comm_free(&comm);
    CHECK(delivered == 2 && elements[1] == number);

    for (int i = 0; i < 3; i++) MPI_Comm_size(comm, &number);
    CHECK(delivered == 2 && dropped == 0);
    OK(MPI_T_event_register_callback(errors, MPI_T_CB_REQUIRE_THREAD_SAFE, MPI_INFO_NULL, &errors, on_event));
    int code = MPI_Comm_size(comm, &number);
    CHECK(delivered == 3 && dropped == 3 && elements[0] == MPI_ERR_COMM && elements[1] == code);

    OK(MPI_T_event_handle_free(created, &freed, on_free));
    MPI_Comm_dup(MPI_COMM_SELF, &comm);
    CHECK(freed == 1 && delivered == 3);
    CHECK_EQ(MPI_T_event_handle_free(created, &freed, on_free), MPI_T_ERR_INVALID_HANDLE);
    MPI_Finalize();
    OK(MPI_T_finalize());
    return 0;
}
