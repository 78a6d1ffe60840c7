/* What a process holds, as the kernel and the C library see it. */
#ifndef GAUGES_H
#define GAUGES_H

#include "check.h"
#include <dirent.h>
#include <malloc.h>

static inline long heap_bytes(void) {
    struct mallinfo2 heap = mallinfo2();
    return (long)(heap.uordblks + heap.hblkhd);
}

static inline int entries_of(const char *path) {
    int entries = 0;
    DIR *folder = opendir(path);
    CHECK(folder);
    while (readdir(folder)) entries++;
    closedir(folder);
    return entries;
}

static inline int shared_mappings(void) {
    char mode[5];
    int count = 0;
    FILE *maps = fopen("/proc/self/maps", "r");
    CHECK(maps);
    while (fscanf(maps, "%*s %4s %*[^\n]", mode) == 1) count += mode[3] == 's';
    fclose(maps);
    return count;
}

/* A line of /proc/self/status, such as "RssShmem: %ld". */
static inline long status_kib(const char *format) {
    char line[256];
    long kib = -1;
    FILE *status = fopen("/proc/self/status", "r");
    CHECK(status);
    while (fgets(line, sizeof line, status) && sscanf(line, format, &kib) != 1) {}
    fclose(status);
    return kib;
}

#endif
