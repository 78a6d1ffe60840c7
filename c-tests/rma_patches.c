/* ranks: 1 2. Patches of an array, with types that are made for each transfer, move what a loop over them would; and a
   mistake in one is reported as it is for any other type. */
#include "windows.h"

enum { CELLS = 4096, ROUNDS = 1500, SHIFT = 3 };
static int model[CELLS], out[CELLS], in[CELLS], places[CELLS];

static MPI_Datatype committed(MPI_Datatype type) {
    MPI_Type_commit(&type);
    return type;
}

/* Few shapes, so that most come again. Gives the places of its ints, and how many of it go with them. */
static MPI_Datatype random_patch(int *ints, int *count) {
    int rows = 1 + rand() % 4, columns = 1 + rand() % 3 * 20, stride = rand() % 2 ? 64 : -50, first = 0;
    MPI_Datatype type;
    *count = 1;
    switch (rand() % 3) {
    case 0: MPI_Type_vector(rows, columns, stride, MPI_INT, &type); break;
    case 1:
        stride = 64, first = stride + 2;
        MPI_Type_create_subarray(2, (int[]){8, stride}, (int[]){rows, columns}, (int[]){1, 2}, MPI_ORDER_C, MPI_INT, &type);
        break;
    default: stride = columns, *count = rows, MPI_Type_contiguous(columns, MPI_INT, &type);
    }
    *ints = rows * columns;
    for (int i = 0; i < *ints; i++) places[i] = first + i / columns * stride + i % columns;
    return committed(type);
}

static void move_patches(struct window *w, int to) {
    memset(model, 0, sizeof model);
    for (int round = 0; round < ROUNDS; round++) {
        int ints, count, start = 200 + rand() % 3000, call = rand() % 6;
        MPI_Datatype here, there = random_patch(&ints, &count);
        /* One run, which does not start at the buffer's address. */
        MPI_Type_create_indexed_block(1, ints, (int[]){SHIFT}, MPI_INT, &here);
        here = committed(here);
        MPI_Aint at = w->starts[to] + start * sizeof(int);
        for (int i = 0; i < ints; i++) out[SHIFT + i] = rand() % 1000;
        memset(in, -1, (SHIFT + ints + 1) * sizeof(int));
        if (call == 0) MPI_Put(out, 1, here, to, at, count, there, w->win);
        if (call == 1) MPI_Accumulate(out + SHIFT, ints, MPI_INT, to, at, count, there, MPI_REPLACE, w->win);
        if (call == 2) MPI_Accumulate(out, 1, here, to, at, count, there, MPI_SUM, w->win);
        if (call == 3) MPI_Get_accumulate(out + SHIFT, ints, MPI_INT, in, 1, here, to, at, count, there, MPI_SUM, w->win);
        if (call == 4) MPI_Get_accumulate(NULL, 0, MPI_BYTE, in, 1, here, to, at, count, there, MPI_NO_OP, w->win);
        if (call == 5) MPI_Get(in, 1, here, to, at, count, there, w->win);
        MPI_Type_free(&here), MPI_Type_free(&there);
        MPI_Win_flush(to, w->win);
        CHECK(in[SHIFT - 1] == -1 && in[SHIFT + ints] == -1);
        for (int i = 0; i < ints; i++) {
            int *cell = &model[start + places[i]];
            if (call >= 3) CHECK_EQ(in[SHIFT + i], *cell);
            if (call <= 3) *cell = out[SHIFT + i] + (call >= 2 ? *cell : 0);
        }
    }
}

static void make_mistakes(struct window *w, int to) {
    MPI_Datatype down, floats, fresh;
    MPI_Type_vector(2, 1, -4, MPI_INT, &down);
    MPI_Type_vector(2, 1, -4, MPI_INT, &fresh);
    MPI_Type_vector(2, 1, 4, MPI_FLOAT, &floats);
    MPI_Type_commit(&down), MPI_Type_commit(&floats);
    MPI_Win_set_errhandler(w->win, MPI_ERRORS_RETURN);
    CHECK_ERROR(MPI_Put(out, 2, MPI_INT, to, 12, 1, down, w->win), MPI_ERR_RMA_RANGE);
    CHECK_ERROR(MPI_Get(in, 2, MPI_FLOAT, to, sizeof model - 16, 1, floats, w->win), MPI_ERR_RMA_RANGE);
    CHECK_ERROR(MPI_Put(out, 3, MPI_INT, to, 16, 1, down, w->win), MPI_ERR_TRUNCATE);
    CHECK_ERROR(MPI_Put(NULL, 2, MPI_INT, to, 16, 1, down, w->win), MPI_ERR_BUFFER);
    CHECK_ERROR(MPI_Accumulate(out, 2, MPI_INT, to, 0, 1, floats, MPI_SUM, w->win), MPI_ERR_TYPE);
    CHECK_ERROR(MPI_Accumulate(out, 2, MPI_FLOAT, to, 0, 1, floats, MPI_BOR, w->win), MPI_ERR_OP);
    /* Two types of the same call have nothing else in common. */
    CHECK_ERROR(MPI_Put(out, 2, MPI_INT, to, 16, 1, fresh, w->win), MPI_ERR_TYPE);
    char name[MPI_MAX_OBJECT_NAME];
    int length;
    MPI_Type_set_name(down, "down");
    MPI_Type_get_name(fresh, name, &length);
    CHECK_EQ(length, 0);
    MPI_Type_free(&down), MPI_Type_free(&floats), MPI_Type_free(&fresh);
}

int main(void) {
    MPI_Init(NULL, NULL);
    srand(rank_in(MPI_COMM_WORLD));
    for (enum flavor flavor = 0; flavor < FLAVORS; flavor++) {
        struct window w = open_window(flavor, sizeof model);
        MPI_Win_lock_all(0, w.win);
        move_patches(&w, neighbour(1));
        if (flavor < DYNAMIC) make_mistakes(&w, neighbour(1));
        MPI_Get(in, CELLS, MPI_INT, neighbour(1), w.starts[neighbour(1)], CELLS, MPI_INT, w.win);
        MPI_Win_unlock_all(w.win);
        CHECK(!memcmp(in, model, sizeof model));
        close_window(&w);
    }
    return MPI_Finalize();
}
