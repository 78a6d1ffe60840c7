// The objects of the MPI:: classes, as both families lay them out: a virtual table, and a C handle.
//
// Our own mpi.h gives the C functions' types, which tell the kinds of handle apart. Its numbers are not the family's:
// those are in `numbers.h`, as FAMILY_MPI_X. MPICH's handle is the low half of our pointer.
#pragma once
#include <mpi.h>

#include "numbers.h"

#define EXPORT __attribute__((visibility("default")))

#ifdef TERCET_ABI_mpich
using Raw = int;
#else
using Raw = void *;
#endif

#define CLASSES(X) \
    X(4, Comm) X(9, Intracomm) X(9, Intercomm) X(8, Cartcomm) X(9, Graphcomm) X(8, Datatype) X(2, Op) X(5, Group) \
    X(4, Info) X(7, Request) X(8, Prequest) X(8, Grequest) X(6, Status) X(10, Errhandler) X(3, Win) X(4, File) \
    X(8, Nullcomm) X(9, Comm_Null)

// In each family's `_tables.h`. The methods begin at index 2.
#define DECLARE_TABLE(length, name) \
    extern EXPORT const void *const name##_table[] __asm__("_ZTVN3MPI" #length #name "E");
CLASSES(DECLARE_TABLE)

template <class Handle> struct Object {
    const void *const *table;
    Handle handle;

    Object() = default;
    Object(const void *const *whole_table, Handle handle) : table(whole_table + 2), handle(handle) {}
    // Makes it return through memory, as a class with virtual functions does.
    Object(const Object &other) : table(other.table), handle(other.handle) {}
    Object &operator=(const Object &) = default;
};

template <class Handle> constexpr const void *const *table_of = nullptr;
template <> constexpr auto table_of<MPI_Comm> = Intracomm_table;
template <> constexpr auto table_of<MPI_Datatype> = Datatype_table;
template <> constexpr auto table_of<MPI_Errhandler> = Errhandler_table;
template <> constexpr auto table_of<MPI_File> = File_table;
template <> constexpr auto table_of<MPI_Group> = Group_table;
template <> constexpr auto table_of<MPI_Info> = Info_table;
template <> constexpr auto table_of<MPI_Op> = Op_table;
template <> constexpr auto table_of<MPI_Request> = Request_table;
template <> constexpr auto table_of<MPI_Win> = Win_table;

using Comm = Object<MPI_Comm>;
using Datatype = Object<MPI_Datatype>;
using Info = Object<MPI_Info>;
using Status = Object<MPI_Status>;

// What a callback is given.
template <class Handle> Object<Handle> wrap(Handle handle) { return {table_of<Handle>, handle}; }

template <> inline Comm wrap(MPI_Comm handle) {
    int is_inter, topology;
    PMPI_Comm_test_inter(handle, &is_inter);
    PMPI_Topo_test(handle, &topology);
    return {is_inter                       ? Intercomm_table
            : topology == FAMILY_MPI_CART  ? Cartcomm_table
            : topology == FAMILY_MPI_GRAPH ? Graphcomm_table
                                           : Intracomm_table,
            handle};
}

// An array for the length of one call.
template <class Element> struct Array {
    Element *elements;

    explicit Array(int length) : elements(new Element[length > 0 ? length : 0]()) {}
    Array(int length, const bool *flags) : Array(length) {
        for (int i = 0; i < length; i++) elements[i] = flags[i];
    }
    template <class Handle> Array(int length, const Object<Handle> *objects) : Array(length) {
        for (int i = 0; objects && i < length; i++) __builtin_memcpy(&elements[i], &objects[i].handle, sizeof(Raw));
    }
    Array(const Array &) = delete;
    ~Array() { delete[] elements; }
    template <class Target> operator Target *() const { return reinterpret_cast<Target *>(elements); }
};
