/* What each compiler passes for an assumed-rank argument. */
#include "glue.h"

/* gfortran 8 and later. Strides count elements. */
struct gfortran {
    char *base;
    ptrdiff_t offset;
    size_t element_size;
    int version;
    signed char rank, type;
    short attribute;
    ptrdiff_t span;
    struct {
        ptrdiff_t stride, lower, upper;
    } dimensions[];
};

/* Flang's CFI_cdesc_t. Strides count bytes. */
struct flang {
    char *base;
    size_t element_size;
    int version;
    unsigned char rank, type, attribute, extra;
    struct {
        ptrdiff_t lower, count, stride;
    } dimensions[];
};

enum compiler { UNKNOWN, GFORTRAN, FLANG };

/* Flang's comes first, since that of a scalar ends before gfortran's version. */
static enum compiler maker_of(struct call *call, const char *name, const struct descriptor *array) {
    const struct flang *flang = (const void *)array;
    const struct gfortran *gfortran = (const void *)array;
    if ((flang->version == 20180515 || flang->version == 20240719) && flang->type && flang->rank <= MOST_DIMENSIONS)
        return FLANG;
    /* No element has a terabyte. Version 1 marks memory from an OpenMP allocator. */
    if (gfortran->element_size >> 40 == 0 && (gfortran->version == 0 || (gfortran->version == 1 && gfortran->type)) &&
        (unsigned char)gfortran->rank <= MOST_DIMENSIONS)
        return GFORTRAN;
    refuse(call, BAD_BUFFER, "%s has an array descriptor that is neither gfortran's nor Flang's; with this compiler, "
           "use the module mpi in place of mpi_f08", name);
    return UNKNOWN;
}

size_t element_size(struct call *call, const char *name, const struct descriptor *array) {
    if (maker_of(call, name, array) == GFORTRAN) return ((const struct gfortran *)array)->element_size;
    return ((const struct flang *)array)->element_size;
}

static void add_dimension(struct layout *layout, ptrdiff_t count, ptrdiff_t stride) {
    /* An array that is empty, or of assumed size, has no gaps. */
    layout->bytes *= count > 0 ? count : 0;
    if (layout->levels == 0 && stride == (ptrdiff_t)layout->run) {
        layout->run *= count;
    } else if (count > 1) {
        layout->level[layout->levels].count = count;
        layout->level[layout->levels++].stride = stride;
    }
}

bool is_scattered(struct call *call, const char *name, const struct descriptor *section, struct layout *layout) {
    /* The rest of an unallocated array's descriptor is not set. */
    enum compiler compiler = section->base ? maker_of(call, name, section) : UNKNOWN;
    layout->base = section->base;
    layout->levels = 0;
    if (compiler == FLANG) {
        const struct flang *array = (const void *)section;
        layout->run = layout->bytes = array->element_size;
        for (int i = 0; i < array->rank; i++) add_dimension(layout, array->dimensions[i].count, array->dimensions[i].stride);
    } else if (compiler == GFORTRAN) {
        const struct gfortran *array = (const void *)section;
        ptrdiff_t size = layout->run = layout->bytes = array->element_size;
        /* The span exceeds the element in a section of one component of a derived type. */
        for (int i = 0; i < array->rank; i++)
            add_dimension(layout, array->dimensions[i].upper - array->dimensions[i].lower + 1,
                          array->dimensions[i].stride * (array->span > size ? array->span : size));
    }
    return layout->levels > 0 && layout->bytes > 0;
}
