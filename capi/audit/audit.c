/* For LD_AUDIT: has the loader take Tercet's stand-in whenever a process asks for another MPI's library, be it by
   DT_RPATH or by its full path. mpiexec uses it for programs that link no MPI, such as interpreters.
   It uses no C library, which the loader would have to load a second time. */
#define _GNU_SOURCE
#include <link.h>

static const char *const sonames[] = {SONAMES};
static const char own_name[] = "libtercet-audit.so";
static char path[4096];
static char *file_name;

/* What follows `start` in `text`, or null. */
static const char *after(const char *text, const char *start) {
    while (*start)
        if (*text++ != *start++) return 0;
    return text;
}

/* The stand-ins are beside this library. */
__attribute__((constructor)) static void find_folder(int argc, char **argv, char **variables) {
    (void)argc, (void)argv;
    const char *list = 0;
    while (*variables && !list) list = after(*variables++, "LD_AUDIT=");
    for (char *end = path; list && *list && end < path + sizeof path - 64; list++) {
        if (after(list, own_name)) {
            file_name = end;
            return;
        }
        *end = *list;
        end = *list == ':' ? path : end + 1;
    }
}

unsigned la_version(unsigned version) { return version < LAV_CURRENT ? version : LAV_CURRENT; }

/* The loader holds its lock, and copies the result. */
char *la_objsearch(const char *name, uintptr_t *cookie, unsigned flag) {
    (void)cookie;
    const char *base = name;
    for (const char *at = name; *at; at++)
        if (*at == '/') base = at + 1;
    for (unsigned i = 0; flag == LA_SER_ORIG && file_name && i < sizeof sonames / sizeof *sonames; i++) {
        const char *rest = after(base, sonames[i]);
        if (!rest || (*rest && *rest != '.')) continue;
        const char *from = sonames[i];
        for (char *to = file_name; (*to++ = *from++);) {}
        return path;
    }
    return (char *)name;
}
