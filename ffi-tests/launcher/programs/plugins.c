/* Prints what `missed` gives. With HOST it links no MPI: it loads a starter, and then each plug-in, with RTLD_LOCAL. */
#include <stdio.h>
#ifdef HOST
#include <dlfcn.h>
#include <stdlib.h>

static int run(void *library, const char *name) {
    if (!library) fputs(dlerror(), stderr), exit(2);
    return ((int (*)(void))dlsym(library, name))();
}

int main(int argc, char **argv) {
    void *starter = dlopen(argv[1], RTLD_NOW | RTLD_LOCAL);
    int missed = run(starter, "start");
    for (int i = 2; i < argc; i++) {
        void *plugin = dlopen(argv[i], RTLD_NOW | RTLD_LOCAL);
        missed += run(plugin, "missed");
        if (i % 2) dlclose(plugin);
    }
    printf("%d missed\n", missed);
    return run(starter, "finish");
}
#else
#include <mpi.h>
int start(void) { return MPI_Init(NULL, NULL); }
int finish(void) { return MPI_Finalize(); }
#ifdef PROGRAM
int missed(void);
int main(void) {
    start();
    printf("%d missed\n", missed());
    return finish();
}
#endif
#endif
