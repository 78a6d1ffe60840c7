/* ranks: 2 5. A contended lock passes from rank to rank, whichever nodes the holder, the next and the target are on. */
#include "check.h"

enum { ROUNDS = 40 };

int main(void) {
    MPI_Win win;
    int *counter, value;
    MPI_Init(NULL, NULL);
    int size = size_of(MPI_COMM_WORLD);
    MPI_Win_allocate(sizeof *counter, sizeof *counter, MPI_INFO_NULL, MPI_COMM_WORLD, &counter, &win);
    *counter = 0;
    for (int target = 0; target < size; target++) {
        MPI_Barrier(MPI_COMM_WORLD);
        for (int round = 0; round < ROUNDS; round++) {
            MPI_Win_lock(MPI_LOCK_EXCLUSIVE, target, 0, win);
            MPI_Get(&value, 1, MPI_INT, target, 0, 1, MPI_INT, win);
            MPI_Win_flush(target, win);
            value++;
            MPI_Put(&value, 1, MPI_INT, target, 0, 1, MPI_INT, win);
            MPI_Win_unlock(target, win);
        }
    }
    MPI_Barrier(MPI_COMM_WORLD);
    CHECK_EQ(*counter, ROUNDS * size);
    return MPI_Finalize();
}
