/* ranks: 1 3. Starting and ending, versions, names, clocks and the ABI queries. */
#include "check.h"
#include <dlfcn.h>
#include <pthread.h>

static void check_stage(int initialized, int finalized) {
    int flag;
    MPI_Initialized(&flag);
    CHECK_EQ(flag, initialized);
    MPI_Finalized(&flag);
    CHECK_EQ(flag, finalized);
}

static void check_versions(void) {
    static char text[MPI_MAX_LIBRARY_VERSION_STRING];
    int major, minor, length;
    MPI_Get_version(&major, &minor);
#ifdef OPEN_MPI
    CHECK(major == 4 && minor == 0);
#else
    CHECK(major == 5 && minor == 0);
#endif
    MPI_Get_library_version(text, &length);
    CHECK(!strncmp(text, "Tercet ", 7) && length == (int)strlen(text));
    MPI_Abi_get_version(&major, &minor);
#ifdef MPI_ABI_VERSION
    CHECK(major == MPI_ABI_VERSION && minor == MPI_ABI_SUBVERSION);
#else
    CHECK(major == -1 && minor == -1);
#endif
}

static int has(MPI_Info info, const char *key, const char *expected) {
    char value[64];
    int room = sizeof value, flag;
    MPI_Info_get_string(info, key, &room, value, &flag);
    return flag && !strcmp(value, expected);
}

static void check_abi_facts(void) {
    MPI_Info info;
    int16_t yes[2] = {-1, -1}, no[2] = {-1, -1};
    int is_set;
    MPI_Abi_get_info(&info);
    CHECK(has(info, "mpi_aint_size", "8") && has(info, "mpi_count_size", "8") && has(info, "mpi_offset_size", "8"));
    MPI_Info_free(&info);
    MPI_Abi_get_fortran_info(&info);
    CHECK(has(info, "mpi_double_precision_size", "8") && has(info, "mpi_integer8_supported", "true"));
#ifdef MPI_ABI_VERSION
    CHECK(has(info, "mpi_real2_supported", "true"));
#else
    CHECK(has(info, "mpi_real2_supported", "false"));
#endif
    CHECK_ERROR(MPI_Abi_set_fortran_info(info), MPI_ERR_ABI);
    MPI_Info_free(&info);
    MPI_Abi_get_fortran_booleans(2, yes, no, &is_set);
    CHECK(is_set && yes[0] == 1 && no[0] == 0 && yes[1] == -1 && no[1] == -1);
    CHECK_ERROR(MPI_Abi_get_fortran_booleans(3, yes, no, &is_set), MPI_ERR_ARG);
    CHECK_ERROR(MPI_Abi_set_fortran_booleans(2, yes, no), MPI_ERR_ABI);
    MPIX_GPU_query_support(0, &is_set);
    CHECK(is_set == !!dlopen("libcuda.so.1", RTLD_LAZY) && is_set == MPIX_Query_cuda_support() && !MPIX_Query_hip_support());
    CHECK(!MPIX_Query_rocm_support() && !MPIX_Query_ze_support());
}

static void *ask_if_main(void *flag) {
    MPI_Is_thread_main(flag);
    return NULL;
}

static void check_threads(void) {
    pthread_t other;
    int level, flag;
    MPI_Query_thread(&level);
    CHECK_EQ(level, MPI_THREAD_FUNNELED);
    ask_if_main(&flag);
    CHECK(flag);
    pthread_create(&other, NULL, ask_if_main, &flag);
    pthread_join(other, NULL);
    CHECK(!flag);
}

static void check_clock(void) {
    double start = MPI_Wtime(), told = start;
    usleep(20000);
    CHECK(MPI_Wtime() - start >= 0.02 && MPI_Wtime() - start < 10);
    CHECK(MPI_Wtick() > 0 && MPI_Wtick() <= 0.01);
    told = MPI_Wtime();
    MPI_Bcast(&told, 1, MPI_DOUBLE, 0, MPI_COMM_WORLD);
    CHECK(told <= MPI_Wtime() && MPI_Wtime() - told < 10);
}

int main(int argc, char **argv) {
    char name[MPI_MAX_PROCESSOR_NAME], host[256];
    int provided, length;
    check_stage(0, 0);
    check_versions();
    MPI_Init_thread(&argc, &argv, MPI_THREAD_FUNNELED, &provided);
    CHECK_EQ(provided, MPI_THREAD_FUNNELED);
    check_stage(1, 0);
    MPI_Comm_set_errhandler(MPI_COMM_SELF, MPI_ERRORS_RETURN);
    CHECK_ERROR(MPI_Init(NULL, NULL), MPI_ERR_OTHER);

    MPI_Get_processor_name(name, &length);
    gethostname(host, sizeof host);
    CHECK(!strcmp(name, host) && length == (int)strlen(host));
    CHECK_EQ(MPI_Pcontrol(2, "anything", 3.0), MPI_SUCCESS);
    check_threads();
    check_clock();
    check_abi_facts();

    MPI_Finalize();
    check_stage(1, 1);
    check_versions();
    return 0;
}
