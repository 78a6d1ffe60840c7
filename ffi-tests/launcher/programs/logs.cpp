// Every rank leaves a line in buffers of C, C++ and Fortran, and then fails. Meanwhile a thread holds the locks of
// two streams, and exit handlers are waiting to call MPI.
#include <mpi.h>

#include <cstdio>
#include <cstdlib>
#include <fstream>
#include <future>
#include <iostream>
#include <thread>
#include <unistd.h>

extern "C" void log_in_fortran();
static std::ofstream stream("log-cxx", std::ios::app);

int main(int argc, char **argv) {
    MPI_Init(&argc, &argv);
    std::ios::sync_with_stdio(false);
    FILE *file = fopen("log-c", "a");
    fputs("c\n", file);
    stream << "cxx\n";
    std::cout << "cout\n";
    log_in_fortran();
    atexit([] { MPI_Finalize(); });
    atexit([] { MPI_Recv(nullptr, 0, MPI_INT, 0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE); });

    std::promise<void> holding;
    std::thread([&] {
        flockfile(stdout);
        flockfile(file);
        holding.set_value();
        for (;;) pause();
    }).detach();
    holding.get_future().wait();
    MPI_Barrier(MPI_COMM_WORLD);
    if (argc > 1) MPI_Send(nullptr, -1, MPI_INT, 0, 0, MPI_COMM_WORLD);
    MPI_Abort(MPI_COMM_WORLD, 3);
}
