/* Prints the milliseconds that MPI_Init takes and the private memory after it, and ends the job. */
#include <mpi.h>
#include <stdio.h>
#include <time.h>

static double now_ms(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * 1e3 + now.tv_nsec / 1e6;
}

int main(void) {
    double began = now_ms();
    MPI_Init(NULL, NULL);
    double took = now_ms() - began;
    long kilobytes = 0, part;
    char line[256];
    for (FILE *status = fopen("/proc/self/status", "r"); status && fgets(line, sizeof line, status);)
        if (sscanf(line, "RssAnon: %ld", &part) == 1 || sscanf(line, "RssShmem: %ld", &part) == 1) kilobytes += part;
    printf("rank: %.1f %ld\n", took, kilobytes);
    return MPI_Abort(MPI_COMM_WORLD, 0);
}
