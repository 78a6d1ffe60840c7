/* Ranks of any ABIs pass a column and a structure around a ring, and reduce. */
#include "../../../c-tests/check.h"

#include <stddef.h>

struct particle {
    char kind;
    double mass;
    int cell[2];
};

static MPI_Datatype particle_type(void) {
    int lengths[] = {1, 1, 2};
    MPI_Aint offsets[] = {offsetof(struct particle, kind), offsetof(struct particle, mass), offsetof(struct particle, cell)};
    MPI_Datatype parts[] = {MPI_CHAR, MPI_DOUBLE, MPI_INT}, type;
    MPI_Type_create_struct(3, lengths, offsets, parts, &type);
    MPI_Type_commit(&type);
    return type;
}

int main(void) {
    MPI_Init(NULL, NULL);
    int rank = rank_in(MPI_COMM_WORLD), size = size_of(MPI_COMM_WORLD), count;
    int right = (rank + 1) % size, left = (rank + size - 1) % size;
    MPI_Status status;

    double matrix[4][3], column[4];
    MPI_Datatype column_type, type = particle_type();
    for (int i = 0; i < 12; i++) matrix[i / 3][i % 3] = 100 * rank + i;
    MPI_Type_vector(4, 1, 3, MPI_DOUBLE, &column_type);
    MPI_Type_commit(&column_type);
    MPI_Sendrecv(&matrix[0][1], 1, column_type, right, 7, column, 4, MPI_DOUBLE, MPI_ANY_SOURCE, MPI_ANY_TAG,
                 MPI_COMM_WORLD, &status);
    MPI_Get_count(&status, MPI_DOUBLE, &count);
    CHECK(count == 4 && status.MPI_SOURCE == left && status.MPI_TAG == 7);
    for (int i = 0; i < 4; i++) CHECK_EQ(column[i], 100 * left + 3 * i + 1);
    MPI_Barrier(MPI_COMM_WORLD);

    struct particle particle = {'a' + rank, rank + 0.5, {rank, -rank}};
    MPI_Sendrecv_replace(&particle, 1, type, right, 8, left, 8, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    CHECK(particle.kind == 'a' + left && particle.mass == left + 0.5 && particle.cell[1] == -left);

    static long sums[50000];
    for (int i = 0; i < COUNT(sums); i++) sums[i] = i + rank;
    MPI_Allreduce(MPI_IN_PLACE, sums, COUNT(sums), MPI_LONG, MPI_SUM, MPI_COMM_WORLD);
    for (int i = 0; i < COUNT(sums); i++) CHECK_EQ(sums[i], size * i + size * (size - 1) / 2);
    struct { double value; int rank; } own = {rank == 1 ? 9 : 1, rank}, best;
    MPI_Allreduce(&own, &best, 1, MPI_DOUBLE_INT, MPI_MAXLOC, MPI_COMM_WORLD);
    CHECK(best.value == 9 && best.rank == 1);

    printf("%d of %d exchanged\n", rank, size);
    return MPI_Finalize();
}
