/* ranks: 2. Collectives take counts and displacements past 2^31. */
#include "check.h"

#include <sys/mman.h>

enum { TILE = 1 << 20, TILES = 2049 };
static const MPI_Count LARGE = (MPI_Count)TILE * TILES;

/* All tiles but the last are the same memory, so that the test needs little of it. */
static unsigned char *tiled(unsigned char body, unsigned char tail) {
    int file = memfd_create("tile", 0);
    unsigned char *start = mmap(NULL, LARGE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    CHECK(file >= 0 && start != MAP_FAILED && !ftruncate(file, TILE));
    for (MPI_Count at = 0; at < LARGE - TILE; at += TILE)
        CHECK(mmap(start + at, TILE, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_FIXED | MAP_POPULATE, file, 0) != MAP_FAILED);
    memset(start, body, TILE), memset(start + LARGE - TILE, tail, TILE);
    close(file);
    return start;
}

int main(int argc, char **argv) {
    MPI_Init(&argc, &argv);
    int rank = rank_in(MPI_COMM_WORLD);
    unsigned char *data = tiled(1 + rank, 10 + rank), own = 20 + rank;

    MPI_Bcast_c(data, LARGE, MPI_BYTE, 1, MPI_COMM_WORLD);
    CHECK(data[0] == 2 && data[LARGE - 1] == 11);

    MPI_Allgatherv_c(&own, 1, MPI_BYTE, data, (MPI_Count[]){1, 1}, (MPI_Aint[]){LARGE - 1, LARGE - 2}, MPI_BYTE,
                     MPI_COMM_WORLD);
    CHECK(data[LARGE - 1] == 20 && data[LARGE - 2] == 21 && data[LARGE - 3] == 11);
    return MPI_Finalize();
}
