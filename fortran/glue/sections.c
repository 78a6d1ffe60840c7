/* Array sections of mpi_f08. MPI sees a section's elements as if they were contiguous, in array order. */
#include "glue.h"

USES(Type_get_extent, MPI_Datatype, MPI_Aint *, MPI_Aint *);
USES(Type_get_true_extent, MPI_Datatype, MPI_Aint *, MPI_Aint *);
USES(Type_contiguous_c, MPI_Count, MPI_Datatype, MPI_Datatype *);
USES(Type_create_hvector_c, MPI_Count, MPI_Count, MPI_Count, MPI_Datatype, MPI_Datatype *);
USES(Type_create_struct_c, MPI_Count, const MPI_Count *, const MPI_Count *, const MPI_Datatype *, MPI_Datatype *);
USES(Type_commit, MPI_Datatype *);

/* Whether the section has gaps, and if so where. */
static bool is_scattered(const struct descriptor *section, struct layout *layout) {
    layout->base = section->base;
    layout->run = layout->bytes = section->element_size;
    layout->levels = 0;
    for (int i = 0; i < section->rank; i++) {
        /* The span exceeds the element in a section of one component of a derived type. */
        ptrdiff_t unit = section->span > (ptrdiff_t)section->element_size ? section->span : (ptrdiff_t)section->element_size;
        ptrdiff_t count = section->dimensions[i].upper - section->dimensions[i].lower + 1;
        ptrdiff_t stride = section->dimensions[i].stride * unit;
        if (count <= 0 || section->element_size == 0) return false; /* Empty, or of assumed size. */
        layout->bytes *= count;
        if (layout->levels == 0 && stride == (ptrdiff_t)layout->run) {
            layout->run *= count;
        } else if (count > 1) {
            layout->level[layout->levels].count = count;
            layout->level[layout->levels++].stride = stride;
        }
    }
    return layout->levels > 0;
}

static void *copy_if_allowed(struct call *call, const char *name, const struct layout *layout, enum copying copying) {
    if (copying != NO_COPY) return make_copy(call, layout, copying == COPY_IN_AND_OUT);
    refuse(call, BAD_BUFFER, "%s is an array section with gaps after every %zu bytes, which this call cannot use", name,
           layout->run);
    return NULL;
}

void *contiguous(struct call *call, const char *name, const struct descriptor *section, enum copying copying) {
    struct layout layout;
    return is_scattered(section, &layout) ? copy_if_allowed(call, name, &layout, copying) : buffer_of(section->base);
}

/* Takes a constructor's result, so that a failure stops the constructors after it. */
#define CONSTRUCT(call, type, constructor, ...) \
    if (!(call)->error && !((call)->error = constructor(__VA_ARGS__, &(type)))) free_after(call, type)

/* The first `count` items of the section, where each run holds `per_run` of them: so many whole
   planes, then whole columns of the next plane, and so on down to a part of one run. */
static MPI_Datatype first_items(struct call *call, const struct layout *layout, MPI_Count per_run, MPI_Count count,
                                MPI_Datatype item) {
    MPI_Datatype whole[16] = {0}, parts[16] = {0}, all = 0;
    MPI_Count items_in[16] = {per_run}, lengths[16], places[16], place = 0;
    int levels = layout->levels, used = 0;
    CONSTRUCT(call, whole[0], PMPI_Type_contiguous_c, per_run, item);
    for (int i = 1; i < levels; i++) {
        items_in[i] = items_in[i - 1] * layout->level[i - 1].count;
        CONSTRUCT(call, whole[i], PMPI_Type_create_hvector_c, layout->level[i - 1].count, 1,
                  layout->level[i - 1].stride, whole[i - 1]);
    }
    for (int i = levels - 1; i >= 0; i--) {
        MPI_Count repeats = count / items_in[i];
        if (repeats == 0) continue;
        CONSTRUCT(call, parts[used], PMPI_Type_create_hvector_c, repeats, 1, layout->level[i].stride, whole[i]);
        lengths[used] = 1;
        places[used++] = place;
        place += repeats * layout->level[i].stride;
        count %= items_in[i];
    }
    parts[used] = item;
    lengths[used] = count;
    places[used] = place;
    CONSTRUCT(call, all, PMPI_Type_create_struct_c, used + (count > 0), lengths, places, parts);
    if (!call->error) call->error = PMPI_Type_commit(&all);
    return all;
}

struct data data_of(struct call *call, const char *name, const struct descriptor *section, enum copying copying,
                    MPI_Count count, MPI_Datatype datatype) {
    struct data data = {buffer_of(section->base), count, datatype};
    struct layout layout;
    MPI_Aint lower, extent, first, span;
    if (!is_scattered(section, &layout) || count <= 0 || call->error) return data;
    if ((call->error = PMPI_Type_get_extent(datatype, &lower, &extent))) return data;
    PMPI_Type_get_true_extent(datatype, &first, &span);
    if (span == 0) return data;

    __int128 last_item = (__int128)(count - 1) * extent;
    if (first + (extent < 0 ? last_item : 0) < 0 || first + span + (extent > 0 ? last_item : 0) > layout.bytes) {
        refuse(call, BAD_COUNT, "%lld items do not fit in %s, an array section of %zu bytes", (long long)count, name,
               layout.bytes);
    } else if (first + span <= extent && layout.run % extent == 0) {
        data.datatype = first_items(call, &layout, layout.run / extent, count, datatype);
        data.count = 1;
    } else {
        data.address = copy_if_allowed(call, name, &layout, copying);
    }
    return data;
}
