// Adds up the ranks, from C++.
#include <mpi.h>
#include <numeric>
#include <vector>

int main(int argc, char **argv) {
    int rank, size;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    std::vector<int> ranks(size);
    MPI_Allgather(&rank, 1, MPI_INT, ranks.data(), 1, MPI_INT, MPI_COMM_WORLD);
    MPI_Finalize();
    return size < 2 || std::accumulate(ranks.begin(), ranks.end(), 0) != size * (size - 1) / 2;
}
