// The program's C++ functions, behind C ones.
#pragma once
#include "objects.h"

using Destructor = void(void *);
template <class Handle> using Handler = void(Handle, int, void *);

extern "C" {
int MPIX_Op_create_x(void (*)(void *, void *, MPI_Count, MPI_Datatype, void *), Destructor *, int, void *, MPI_Op *);
int MPIX_Comm_create_errhandler_x(Handler<MPI_Comm> *, Destructor *, void *, MPI_Errhandler *);
int MPIX_Win_create_errhandler_x(Handler<MPI_Win> *, Destructor *, void *, MPI_Errhandler *);
int MPIX_File_create_errhandler_x(Handler<MPI_File> *, Destructor *, void *, MPI_Errhandler *);
int MPIR_Errhandler_create_for_all(void (*)(int), MPI_Errhandler *);
}

static void init_op(Object<MPI_Op> &op, void *function, bool commute) {
    auto apply = [](void *in, void *inout, MPI_Count count, MPI_Datatype type, void *function) {
        // The bindings' counts are ints.
        reinterpret_cast<void (*)(const void *, void *, int, const Datatype &)>(function)(in, inout, count, wrap(type));
    };
    MPIX_Op_create_x(apply, nullptr, commute, function, &op.handle);
}

template <class Handle>
static Object<MPI_Errhandler> create_errhandler(int create(Handler<Handle> *, Destructor *, void *, MPI_Errhandler *),
                                                void *function) {
    auto call = [](Handle handle, int code, void *function) {
        auto object = wrap(handle);
        reinterpret_cast<void (*)(Object<Handle> &, int *, ...)>(function)(object, &code);
    };
    MPI_Errhandler handler{};
    create(call, nullptr, function, &handler);
    return wrap(handler);
}

// MPI never says when a key or a data representation is gone, so their states last as long as this library.
struct Lasting {
    static inline Lasting *newest;
    Lasting *older;

    template <class State> static State *keep(State state) {
        State *kept = new State(state);
        kept->older = __atomic_exchange_n(&newest, kept, __ATOMIC_RELAXED);
        return kept;
    }

    __attribute__((destructor)) static void delete_all() {
        while (Lasting *state = newest) newest = state->older, operator delete(state);
    }
};

template <class Handle> struct Key : Lasting {
    // Open MPI lets a program mix C's functions with C++'s.
    int (*c_copy)(Handle, int, void *, void *, void *, int *);
    int (*c_remove)(Handle, int, void *, void *);
    int (*copy)(const Object<Handle> &, int, void *, void *, void *, bool &);
    int (*remove)(Object<Handle> &, int, void *, void *);
    void *state;

    static int on_copy(Handle handle, int keyval, void *ours, void *value, void *copy, int *flag) {
        auto &key = *static_cast<Key *>(ours);
        if (key.c_copy) return key.c_copy(handle, keyval, key.state, value, copy, flag);
        bool is_copied = false;
        int code = key.copy ? key.copy(wrap(handle), keyval, key.state, value, copy, is_copied) : MPI_SUCCESS;
        *flag = is_copied;
        return code;
    }

    static int on_remove(Handle handle, int keyval, void *value, void *ours) {
        auto &key = *static_cast<Key *>(ours);
        if (key.c_remove) return key.c_remove(handle, keyval, value, key.state);
        auto object = wrap(handle);
        return key.remove ? key.remove(object, keyval, value, key.state) : MPI_SUCCESS;
    }

    template <class Create>
    static int create(Create function, void *c_copy, void *c_remove, void *copy, void *remove, void *state,
                      int *keyval) {
        auto key = keep(Key{{},
                            decltype(Key::c_copy)(c_copy),
                            decltype(Key::c_remove)(c_remove),
                            decltype(Key::copy)(copy),
                            decltype(Key::remove)(remove),
                            state});
        return function(on_copy, on_remove, keyval, key);
    }
};

struct Representation : Lasting {
    void *convert[2], *extent, *state;

    // Open MPI's C++ functions return nothing.
    static int checked(int code) { return sizeof(Raw) == sizeof(int) ? code : MPI_SUCCESS; }

    template <int way, bool is_c>
    static int on_convert(void *user, MPI_Datatype handle, int count, void *file, MPI_Offset position, void *ours) {
        auto &self = *static_cast<Representation *>(ours);
        if (is_c)
            return reinterpret_cast<MPI_Datarep_conversion_function *>(self.convert[way])(user, handle, count, file,
                                                                                          position, self.state);
        auto type = wrap(handle);
        using Function = int(void *, Datatype &, int, void *, MPI_Offset, void *);
        return checked(reinterpret_cast<Function *>(self.convert[way])(user, type, count, file, position, self.state));
    }

    static int on_extent(MPI_Datatype handle, MPI_Aint *extent, void *ours) {
        auto &self = *static_cast<Representation *>(ours);
        return checked(reinterpret_cast<int (*)(const Datatype &, MPI_Aint *, void *)>(self.extent)(
            wrap(handle), extent, self.state));
    }

    template <bool reads_in_c, bool writes_in_c>
    static void add(const char *name, void *read, void *write, void *extent, void *state) {
        MPI_Register_datarep(name, read ? on_convert<0, reads_in_c> : nullptr,
                             write ? on_convert<1, writes_in_c> : nullptr, on_extent,
                             keep(Representation{{}, {read, write}, extent, state}));
    }
};

// Open MPI's header makes these itself, in this order.
struct Generalized {
    void *state;
    int (*query)(void *, Status &);
    int (*free)(void *);
    int (*cancel)(void *, bool);

    static int on_query(void *ours, MPI_Status *out) {
        auto &self = *static_cast<Generalized *>(ours);
        Status status(Status_table, {});
        __builtin_memcpy(&status.handle, out, FAMILY_MPI_F_STATUS_SIZE * sizeof(int));
        int code = self.query(self.state, status);
        __builtin_memcpy(out, &status.handle, FAMILY_MPI_F_STATUS_SIZE * sizeof(int));
        return code;
    }

    static int on_free(void *ours) {
        Generalized self = *static_cast<Generalized *>(ours);
        operator delete(ours);
        return self.free(self.state);
    }

    static int on_cancel(void *ours, int is_complete) {
        auto &self = *static_cast<Generalized *>(ours);
        return self.cancel(self.state, is_complete);
    }
};
