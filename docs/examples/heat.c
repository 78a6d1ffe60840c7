/* The steady temperature of a square plate with one hot edge, by conjugate gradients.
   Each rank owns a band of rows and trades its outer rows with its neighbours.

       mpicc -O2 heat.c -o heat -lm && mpiexec -n 4 ./heat                                  */
#include <math.h>
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>

enum { SIDE = 255 };
static const double HOT = 100;

/* Rows 1 to `rows` are this rank's. The cells around them hold a neighbour's row, or zero. */
typedef double Row[SIDE + 2];
static int rows, above, below;

#define FOR_EACH_CELL(i, j) \
    for (int i = 1; i <= rows; i++) \
        for (int j = 1; j <= SIDE; j++)

static Row *new_field(void) {
    Row *field = calloc(rows + 2, sizeof(Row));
    if (!field) MPI_Abort(MPI_COMM_WORLD, 1);
    return field;
}

static double dot(Row *a, Row *b) {
    double sum = 0;
    FOR_EACH_CELL(i, j) sum += a[i][j] * b[i][j];
    MPI_Allreduce(MPI_IN_PLACE, &sum, 1, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD);
    return sum;
}

static void laplacian(Row *in, Row *out) {
    MPI_Sendrecv(in[1], SIDE + 2, MPI_DOUBLE, above, 0, in[rows + 1], SIDE + 2, MPI_DOUBLE, below, 0, MPI_COMM_WORLD,
                 MPI_STATUS_IGNORE);
    MPI_Sendrecv(in[rows], SIDE + 2, MPI_DOUBLE, below, 0, in[0], SIDE + 2, MPI_DOUBLE, above, 0, MPI_COMM_WORLD,
                 MPI_STATUS_IGNORE);
    FOR_EACH_CELL(i, j) out[i][j] = 4 * in[i][j] - in[i - 1][j] - in[i + 1][j] - in[i][j - 1] - in[i][j + 1];
}

int main(int argc, char **argv) {
    int rank, size, steps = 0;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    if (size > SIDE) MPI_Abort(MPI_COMM_WORLD, 1);
    rows = SIDE * (rank + 1) / size - SIDE * rank / size;
    above = rank > 0 ? rank - 1 : MPI_PROC_NULL;
    below = rank < size - 1 ? rank + 1 : MPI_PROC_NULL;

    Row *heat = new_field(), *residual = new_field(), *direction = new_field(), *product = new_field();
    for (int j = 1; rank == 0 && j <= SIDE; j++) residual[1][j] = direction[1][j] = HOT;

    double start = MPI_Wtime();
    for (double error = dot(residual, residual); error > 1e-16; steps++) {
        laplacian(direction, product);
        double length = error / dot(direction, product), previous = error;
        FOR_EACH_CELL(i, j) {
            heat[i][j] += length * direction[i][j];
            residual[i][j] -= length * product[i][j];
        }
        error = dot(residual, residual);
        FOR_EACH_CELL(i, j) direction[i][j] = residual[i][j] + error / previous * direction[i][j];
    }

    /* Four such plates, turned to each side, add up to one that is hot all over: the mean is HOT / 4. */
    double mean = 0;
    FOR_EACH_CELL(i, j) mean += heat[i][j] / (SIDE * SIDE);
    MPI_Allreduce(MPI_IN_PLACE, &mean, 1, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD);
    if (rank == 0)
        printf("%d x %d plate on %d ranks: %d steps in %.3f s, mean temperature %.6f (exact: %g)\n", SIDE, SIDE, size,
               steps, MPI_Wtime() - start, mean, HOT / 4);

    free(heat);
    free(residual);
    free(direction);
    free(product);
    MPI_Finalize();
    return fabs(mean - HOT / 4) > 1e-6;
}
