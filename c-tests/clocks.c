/* ranks: 3. MPI_WTIME_IS_GLOBAL is true on one host alone, and there no message comes before it was sent. */
#include "check.h"

int main(void) {
    int found, *is_global;
    MPI_Comm host;
    MPI_Init(NULL, NULL);
    MPI_Comm_split_type(MPI_COMM_WORLD, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &host);
    MPI_Comm_get_attr(MPI_COMM_WORLD, MPI_WTIME_IS_GLOBAL, &is_global, &found);
    CHECK(found && *is_global == (size_of(host) == size_of(MPI_COMM_WORLD)));
    double latest = MPI_Wtime();
    MPI_Allreduce(MPI_IN_PLACE, &latest, 1, MPI_DOUBLE, MPI_MAX, host);
    CHECK(latest <= MPI_Wtime());
    MPI_Comm_free(&host);
    return MPI_Finalize();
}
