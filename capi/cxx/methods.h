// The virtual methods. Most are derived from the type of their C function; the rest are written out.
#pragma once
#include <tuple>
#include <utility>

#include "objects.h"

// What a method takes where the C function takes a `C`. A reference is passed as a pointer is.
template <class C, bool = table_of<std::remove_pointer_t<C>> || std::is_same_v<C, MPI_Status *>> struct Parameter {
    using Type = std::conditional_t<table_of<C> != nullptr, const Object<C> &, C>;
    static C to_c(Type given) {
        if constexpr (table_of<C> != nullptr) return given.handle;
        else return given;
    }
};

template <class C> struct Parameter<C, true> {
    using Type = Object<std::remove_pointer_t<C>> &;
    static C to_c(Type given) { return &given.handle; }
};

enum Form { PLAIN = 0, RETURNS = 1, NO_STATUS = 2, DERIVED = 4 };

// The object is the first parameter of its kind. What a method returns is the last parameter before any status.
template <class Self, auto function, int form, const void *const *table, class = decltype(function)> struct Method;

template <class Self, auto function, int form, const void *const *table, class... Cs>
struct Method<Self, function, form, table, int (*)(Cs...)> {
    template <int index> using C = std::tuple_element_t<index, std::tuple<Cs...>>;

    static constexpr int find_self() {
        constexpr bool is_self[] = {
            (std::is_same_v<Cs, Self> || std::is_same_v<Cs, Self *> || std::is_same_v<Cs, const Self *>)...};
        int index = 0;
        while (!is_self[index]) index++;
        return index;
    }

    static constexpr int count = sizeof...(Cs), self = find_self(), ignored = form & NO_STATUS ? count - 1 : count;
    static constexpr int result = form & RETURNS ? count - 1 - std::is_same_v<C<count - 1>, MPI_Status *> : count;
    using Result = std::remove_pointer_t<C<result % count>>;

    static constexpr const void *const *tables[] = {table, table_of<Result>};
    static constexpr auto table_or_usual = tables[!(form & DERIVED)];

    static constexpr int place_in_c(int given) {
        int index = 0;
        for (; index == self || index == result || given-- > 0; index++) {}
        return index;
    }

    template <int index, class Given> static C<index> argument(Object<Self> &object, Result *out, Given &given) {
        if constexpr (index == self && std::is_same_v<C<index>, Self>) return object.handle;
        else if constexpr (index == self) return &object.handle;
        else if constexpr (index == result) return out;
        else if constexpr (index == ignored) return reinterpret_cast<MPI_Status *>(FAMILY_MPI_STATUS_IGNORE);
        else return Parameter<C<index>>::to_c(std::get<index - (index > self) - (index > result)>(given));
    }

    template <int... all, int... given>
    static constexpr auto make(std::integer_sequence<int, all...>, std::integer_sequence<int, given...>) {
        return &call<std::integer_sequence<int, all...>, typename Parameter<C<place_in_c(given)>>::Type...>;
    }

    template <int... all, class Given>
    static void forward(std::integer_sequence<int, all...>, Object<Self> &object, Result *out, Given given) {
        function(argument<all>(object, out, given)...);
    }

    template <class All, class... Given> static auto call(Object<Self> &object, Given... given) {
        if constexpr (form & RETURNS) {
            Result out{};
            forward(All{}, object, &out, std::tie(given...));
            if constexpr (table_of<Result> != nullptr) return Object<Result>(table_or_usual, out);
            else return out;
        } else {
            forward(All{}, object, nullptr, std::tie(given...));
        }
    }

    static constexpr auto pointer() {
        constexpr int given = count - 1 - (result < count) - (ignored < count);
        return make(std::make_integer_sequence<int, count>{}, std::make_integer_sequence<int, given>{});
    }
};

template <class Self, auto function, int form, const void *const *table = nullptr>
constexpr auto method = Method<Self, function, form, table>::pointer();

// Entries of a table, for the handle type SELF.
#define OWN(...) reinterpret_cast<const void *>(__VA_ARGS__)
#define DO(name) OWN(method<SELF, MPI_##name, PLAIN>)
#define GET(name) OWN(method<SELF, MPI_##name, RETURNS>)
#define MAKE(class, name) OWN(method<SELF, MPI_##name, RETURNS | DERIVED, class##_table>)
// With a status, and then without.
#define DO_BOTH(name) DO(name), OWN(method<SELF, MPI_##name, NO_STATUS>)
#define GET_BOTH(name) GET(name), OWN(method<SELF, MPI_##name, RETURNS | NO_STATUS>)

static void destroy(void *) {}
static void destroy_and_delete(void *object) { operator delete(object); }

template <const void *const *table> static Comm *clone(const Comm &comm) {
    Comm copy(table, comm.handle);
    if (PMPI_Comm_toint(comm.handle) != FAMILY_MPI_COMM_NULL) MPI_Comm_dup(comm.handle, &copy.handle);
    return new Comm(copy);
}

// Runs `construct` on the handle of a new communicator.
template <class Construct> static Comm made(const void *const *table, Construct construct) {
    Comm comm(table, PMPI_Comm_fromint(FAMILY_MPI_COMM_NULL));
    construct(&comm.handle);
    return comm;
}

static void alltoallw(const Comm &comm, const void *from, const int *counts, const int *places, const Datatype *types,
                      void *to, const int *to_counts, const int *to_places, const Datatype *to_types) {
    int is_inter = 0, size = 0;
    PMPI_Comm_test_inter(comm.handle, &is_inter);
    (is_inter ? PMPI_Comm_remote_size : PMPI_Comm_size)(comm.handle, &size);
    Array<Raw> sent(size, from == reinterpret_cast<void *>(FAMILY_MPI_IN_PLACE) ? nullptr : types),
        received(size, to_types);
    MPI_Alltoallw(from, counts, places, sent, to, to_counts, to_places, received, comm.handle);
}

static Comm merge(const Comm &comm, bool high) {
    return made(Intracomm_table, [&](MPI_Comm *out) { MPI_Intercomm_merge(comm.handle, high, out); });
}

static Comm create_cart(const Comm &comm, int ndims, const int *dims, const bool *periods, bool reorder) {
    Array<int> flags(ndims, periods);
    return made(Cartcomm_table, [&](MPI_Comm *out) { MPI_Cart_create(comm.handle, ndims, dims, flags, reorder, out); });
}

static Comm create_graph(const Comm &comm, int nodes, const int *index, const int *edges, bool reorder) {
    return made(Graphcomm_table,
                [&](MPI_Comm *out) { MPI_Graph_create(comm.handle, nodes, index, edges, reorder, out); });
}

static void cart_get(const Comm &comm, int most, int *dims, bool *periods, int *coords) {
    Array<int> flags(most);
    MPI_Cart_get(comm.handle, most, dims, flags, coords);
    for (int i = 0; i < most; i++) periods[i] = flags.elements[i];
}

static int cart_map(const Comm &comm, int ndims, const int *dims, const bool *periods) {
    int rank = FAMILY_MPI_UNDEFINED;
    MPI_Cart_map(comm.handle, ndims, dims, Array<int>(ndims, periods), &rank);
    return rank;
}

static Comm cart_sub(const Comm &comm, const bool *remain) {
    int ndims = 0;
    PMPI_Cartdim_get(comm.handle, &ndims);
    return made(Cartcomm_table, [&](MPI_Comm *out) { MPI_Cart_sub(comm.handle, Array<int>(ndims, remain), out); });
}

static void unpack(const Datatype &type, const void *from, int size, void *to, int count, int *position,
                   const Comm &comm) {
    MPI_Unpack(from, size, position, to, count, type.handle, comm.handle);
}

static void get_contents(const Datatype &type, int ints, int addresses, int types, int *to_ints, MPI_Aint *to_addresses,
                         Datatype *to_types) {
    Array<Raw> handles(types);
    MPI_Type_get_contents(type.handle, ints, addresses, types, to_ints, to_addresses, handles);
    for (int i = 0; i < types && handles.elements[i]; i++)
        __builtin_memcpy(&to_types[i].handle, &handles.elements[i], sizeof(Raw));
}

static void set_cancelled(Status &status, bool flag) { MPI_Status_set_cancelled(&status.handle, flag); }

// The start of a table, and its class's run-time type.
extern const void *const root_type[] __asm__("_ZTVN10__cxxabiv117__class_type_infoE");
extern const void *const derived_type[] __asm__("_ZTVN10__cxxabiv120__si_class_type_infoE");
#define TYPE(length, name, kind, ...) \
    extern EXPORT const char name##_name[] __asm__("_ZTSN3MPI" #length #name "E") = "N3MPI" #length #name "E"; \
    extern EXPORT const void *const name##_type[] __asm__("_ZTIN3MPI" #length #name "E") = {kind + 2, name##_name, \
                                                                                            __VA_ARGS__};
#define TABLE(name, ...) \
    const void *const name##_table[] = {nullptr, name##_type, OWN(destroy), OWN(destroy_and_delete), __VA_ARGS__};

#ifdef TERCET_ABI_mpich
TYPE(4, Comm, root_type)
TYPE(8, Nullcomm, derived_type, Comm_type)
#else
TYPE(9, Comm_Null, root_type)
TYPE(4, Comm, derived_type, Comm_Null_type)
#endif
TYPE(9, Intracomm, derived_type, Comm_type)
TYPE(9, Intercomm, derived_type, Comm_type)
TYPE(8, Cartcomm, derived_type, Intracomm_type)
TYPE(9, Graphcomm, derived_type, Intracomm_type)
TYPE(7, Request, root_type)
TYPE(8, Prequest, derived_type, Request_type)
TYPE(8, Grequest, derived_type, Request_type)
TYPE(8, Datatype, root_type)
TYPE(2, Op, root_type)
TYPE(5, Group, root_type)
TYPE(4, Info, root_type)
TYPE(6, Status, root_type)
TYPE(10, Errhandler, root_type)
TYPE(3, Win, root_type)
TYPE(4, File, root_type)
