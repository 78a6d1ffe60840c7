/* Contiguous copies of array sections, for the collectives, whose buffers no one count and datatype describe. */
#include "glue.h"
#include <stdlib.h>
#include <string.h>

typedef void Step(struct copy *);
void tercet_fortran_follow_request(int request, Step *on_start, Step *on_completion, Step *release, struct copy *);

struct copy {
    struct copy *next;
    struct layout layout;
    /* Where MPI may write: what the copy held at the start. Only bytes that differ from it go back,
       since other pending calls may be receiving into other parts of the same section. */
    char *original;
    _Alignas(max_align_t) char bytes[];
};

static char *run_address(const struct layout *layout, size_t number) {
    char *address = layout->base;
    for (int i = 0; i < layout->levels; i++) {
        address += (ptrdiff_t)(number % layout->level[i].count) * layout->level[i].stride;
        number /= layout->level[i].count;
    }
    return address;
}

static void fill(struct copy *copy) {
    size_t run = copy->layout.run, bytes = copy->layout.bytes;
    for (size_t i = 0; i * run < bytes; i++) memcpy(copy->bytes + i * run, run_address(&copy->layout, i), run);
    if (copy->original) memcpy(copy->original, copy->bytes, bytes);
}

static void fill_all(struct copy *copy) {
    for (; copy; copy = copy->next) fill(copy);
}

static void write_all_back(struct copy *copy) {
    for (; copy; copy = copy->next) {
        size_t run = copy->layout.run;
        for (size_t i = 0; copy->original && i * run < copy->layout.bytes; i++) {
            char *to = run_address(&copy->layout, i), *new = copy->bytes + i * run, *old = copy->original + i * run;
            for (size_t j = 0; j < run; j++)
                if (new[j] != old[j]) to[j] = old[j] = new[j];
        }
    }
}

static void free_all(struct copy *copy) {
    for (struct copy *next; copy; copy = next) {
        next = copy->next;
        free(copy);
    }
}

void *make_copy(struct call *call, const struct layout *layout, bool comes_back) {
    struct copy *copy = allocate(call, sizeof *copy + layout->bytes * (comes_back ? 2 : 1), 1);
    if (!copy) return NULL;
    *copy = (struct copy){call->copies, *layout, comes_back ? copy->bytes + layout->bytes : NULL};
    call->copies = copy;
    fill(copy);
    return copy->bytes;
}

void settle_copies(struct call *call, int *request) {
    if (request && !call->error) {
        tercet_fortran_follow_request(*request, fill_all, write_all_back, free_all, call->copies);
    } else {
        write_all_back(call->copies);
        free_all(call->copies);
    }
}
