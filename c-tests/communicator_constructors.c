/* ranks: 4. No rank leaves a blocking constructor before the last has come, be that one left out of the result. */
#include "check.h"

#define WORLD MPI_COMM_WORLD
enum { KINDS = 12, LATE = 3 };
static int rank;

static MPI_Comm construct(int kind, MPI_Comm grid, MPI_Comm half, MPI_Comm inter) {
    int one = 1, three = 3, next = (rank + 1) % 4, before = (rank + 3) % 4, ends[] = {1, 2}, edges[] = {1, 0};
    MPI_Comm made;
    MPI_Group all, early;
    MPI_Comm_group(WORLD, &all), MPI_Group_excl(all, 1, (int[]){LATE}, &early);
    switch (kind) {
    case 0: MPI_Comm_dup(WORLD, &made); break;
    case 1: MPI_Comm_dup_with_info(inter, MPI_INFO_NULL, &made); break;
    case 2: MPI_Comm_create(WORLD, early, &made); break;
    case 3: MPI_Comm_create_group(WORLD, all, 5, &made); break;
    case 4: MPI_Comm_split(WORLD, rank == LATE ? MPI_UNDEFINED : rank, 0, &made); break;
    case 5: MPI_Cart_create(WORLD, 1, &three, &one, 0, &made); break;
    case 6: MPI_Cart_sub(grid, (int[]){0, 1}, &made); break;
    case 7: MPI_Graph_create(WORLD, 2, ends, edges, 0, &made); break;
    case 8: MPI_Dist_graph_create_adjacent(WORLD, 1, &before, &one, 1, &next, &one, MPI_INFO_NULL, 0, &made); break;
    case 9: MPI_Intercomm_create(half, 0, WORLD, 2 - rank / 2 * 2, 7, &made); break;
    case 10: MPI_Intercomm_merge(inter, rank / 2, &made); break;
    default: MPI_Comm_create_from_group(all, "late", MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &made);
    }
    MPI_Group_free(&all), MPI_Group_free(&early);
    return made;
}

int main(void) {
    MPI_Comm grid, half, inter;
    MPI_Init(NULL, NULL);
    rank = rank_in(WORLD);
    MPI_Cart_create(WORLD, 2, (int[]){2, 2}, (int[]){0, 0}, 0, &grid);
    MPI_Comm_split(WORLD, rank / 2, 0, &half);
    MPI_Intercomm_create(half, 0, WORLD, 2 - rank / 2 * 2, 6, &inter);
    for (int kind = 0; kind < KINDS; kind++) {
        /* Ranks that have left say so, and the late one must hear nothing before it comes. */
        int has_left = 0;
        for (int look = 0; look < 10 && rank == LATE && !has_left; look++)
            usleep(2000), MPI_Iprobe(MPI_ANY_SOURCE, kind, WORLD, &has_left, MPI_STATUS_IGNORE);
        if (has_left) FAIL("a rank has left constructor %d early", kind);
        MPI_Comm made = construct(kind, grid, half, inter);
        if (rank != LATE) MPI_Send(NULL, 0, MPI_INT, LATE, kind, WORLD);
        for (int from = 0; from < LATE && rank == LATE; from++) MPI_Recv(NULL, 0, MPI_INT, from, kind, WORLD, MPI_STATUS_IGNORE);
        if (made != MPI_COMM_NULL) MPI_Comm_free(&made);
    }
    MPI_Comm_free(&inter), MPI_Comm_free(&half), MPI_Comm_free(&grid);
    return MPI_Finalize();
}
