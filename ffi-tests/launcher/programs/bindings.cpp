// The MPI:: bindings, on two ranks. Built without optimisation, every call on a reference goes through a virtual table.
#include <mpi.h>

#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <typeinfo>

#define CHECK(condition) ((condition) ? (void)0 : (fprintf(stderr, "line %d: %s\n", __LINE__, #condition), exit(1)))

template <class T> static T &hidden(T &&object) { return *const_cast<T *>(&object); }
template <class T> static T &hidden(T &object) { return object; }

static void messages(MPI::Intracomm &comm) {
    int rank = comm.Get_rank(), other = 1 - rank, got = -1, all[2] = {rank, rank}, back[2];
    MPI::Status status;
    MPI::Prequest receive = comm.Recv_init(&got, 1, MPI::INT, MPI::ANY_SOURCE, 5);
    hidden(receive).Start();
    CHECK(comm.Get_size() == 2 && !comm.Is_inter() && !comm.Iprobe(other, 6));
    hidden(comm.Isend(&rank, 1, MPI::INT, other, 5)).Wait();
    while (!hidden(receive).Test(status)) {}
    hidden(receive).Free();
    CHECK(got == other && hidden(status).Get_source() == other && hidden(status).Get_count(MPI::BYTE) == sizeof got);
    comm.Sendrecv_replace(&got, 1, MPI::INT, other, 1, other, 1);
    CHECK(got == rank);
    int counts[] = {1, 1}, places[] = {0, sizeof(int)};
    MPI::Datatype types[] = {MPI::INT, MPI::INT};
    comm.Alltoallw(all, counts, places, types, back, counts, places, types);
    comm.Allreduce(MPI::IN_PLACE, back, 2, MPI::INT, MPI::SUM);
    comm.Scan(&back[1], &got, 1, MPI::INT, MPI::PROD);
    CHECK(back[0] == 0 && got == 2 << rank);
}

static void communicators(MPI::Intracomm &world) {
    int rank = world.Get_rank(), dims[] = {2, 1}, coords[2], from, to;
    bool periods[] = {true, false}, seen[2];
    MPI::Cartcomm grid = world.Create_cart(2, dims, periods, false);
    MPI::Comm &copy = static_cast<MPI::Comm &>(grid).Clone();
    MPI::Cartcomm &same = dynamic_cast<MPI::Cartcomm &>(copy);
    same.Get_topo(2, dims, seen, coords);
    same.Shift(0, 1, from, to);
    CHECK(copy.Get_topology() == MPI::CART && seen[0] && !seen[1] && coords[0] == rank && to == 1 - rank);
    CHECK(hidden(same.Sub(periods)).Get_dim() == 1 && typeid(world) == typeid(MPI::Intracomm));
    copy.Free();
    CHECK(copy == MPI::COMM_NULL);
    delete &copy;
    MPI::Intercomm bridge = hidden(world.Split(rank, 0)).Create_intercomm(0, world, 1 - rank, 3);
    CHECK(hidden(bridge).Get_remote_size() == 1 && hidden(hidden(bridge).Merge(rank == 0)).Get_rank() == 1 - rank);
    CHECK(hidden(hidden(world.Get_group()).Excl(1, &rank)).Get_rank() == MPI::UNDEFINED);
}

static void datatypes(const MPI::Datatype &basic) {
    int numbers[] = {1, 2, 3, 4}, back[4] = {}, position = 0, integers[3];
    char packed[64];
    MPI::Datatype vector = basic.Create_vector(2, 1, 2), parts[1];
    MPI::Datatype &type = vector;
    type.Commit();
    type.Pack(numbers, 1, packed, sizeof packed, position, MPI::COMM_WORLD);
    CHECK(position == type.Get_size() && type.Pack_size(1, MPI::COMM_WORLD) >= position);
    type.Unpack(packed, sizeof packed, back, 1, position = 0, MPI::COMM_WORLD);
    type.Get_contents(3, 0, 1, integers, nullptr, parts);
    CHECK(back[1] == 0 && back[2] == 3 && integers[2] == 2 && parts[0] == MPI::INT);
    type.Free();
}

static void windows_and_files(MPI::Intracomm &comm) {
    int rank = comm.Get_rank(), cell = -1, read = -1;
    MPI::Win made = MPI::Win::Create(&cell, sizeof cell, 1, MPI::INFO_NULL, comm), &window = made;
    window.Fence(0);
    window.Put(&rank, 1, MPI::INT, 1 - rank, 0, 1, MPI::INT);
    window.Fence(MPI::MODE_NOSUCCEED);
    window.Free();
    int mode = MPI::MODE_CREATE | MPI::MODE_RDWR | MPI::MODE_DELETE_ON_CLOSE;
    MPI::File opened = MPI::File::Open(comm, "data", mode, MPI::INFO_NULL), &file = opened;
    file.Set_atomicity(true);
    file.Set_view(0, MPI::INT, MPI::INT, "native", MPI::INFO_NULL);
    file.Write_at_all(rank, &cell, 1, MPI::INT);
    comm.Barrier();
    file.Read_at(1 - rank, &read, 1, MPI::INT);
    CHECK(cell == 1 - rank && read == rank && file.Get_size() == 8 && file.Get_atomicity());
    file.Close();
}

static void concatenate(const void *in, void *inout, int count, const MPI::Datatype &type) {
    CHECK(count == 1 && type == MPI::INT && type.Get_size() == sizeof(int));
    *static_cast<int *>(inout) += 10 * *static_cast<const int *>(in);
}

static int deletions, handled;
static int copy_key(const MPI::Comm &comm, int, void *state, void *, void *out, bool &flag) {
    *static_cast<void **>(out) = state;
    flag = comm.Get_size() == 2;
    return MPI::SUCCESS;
}
static int delete_key(MPI::Comm &, int, void *, void *) { return deletions++, MPI::SUCCESS; }
static void handle(MPI::Comm &comm, int *code, ...) { handled = comm.Get_size() * MPI::Get_error_class(*code); }
static int query(void *, MPI::Status &status) { return status.Set_elements(MPI::INT, 3), MPI::SUCCESS; }
static int release(void *) { return deletions++, MPI::SUCCESS; }
static int cancel(void *, bool) { return MPI::SUCCESS; }

static void callbacks(MPI::Intracomm &comm) {
    int digit = comm.Get_rank() + 1, key = MPI::Comm::Create_keyval(copy_key, delete_key, &handled);
    MPI::Op op;
    hidden(op).Init(concatenate, false);
    comm.Allreduce(MPI::IN_PLACE, &digit, 1, MPI::INT, op);
    CHECK(digit == 12 && !hidden(op).Is_commutative());
    comm.Set_attr(key, nullptr);
    MPI::Intracomm copy = comm.Dup();
    void *value;
    CHECK(hidden(copy).Get_attr(key, &value) && value == &handled);
    copy.Set_errhandler(MPI::Comm::Create_errhandler(handle));
    copy.Send(&digit, 1, MPI::INT, 0, -5);
    copy.Free();
    MPI::Status status;
    MPI::Grequest request = MPI::Grequest().Start(query, release, cancel, nullptr);
    hidden(request).Complete();
    request.Wait(status);
    CHECK(handled == 2 * MPI::ERR_TAG && deletions == 2 && status.Get_count(MPI::INT) == 3);
    comm.Set_errhandler(MPI::ERRORS_THROW_EXCEPTIONS);
    try {
        comm.Send(&digit, 1, MPI::INT, 2, 0);
        CHECK(!"thrown");
    } catch (MPI::Exception &error) {
        CHECK(error.Get_error_class() == MPI::ERR_RANK && strstr(error.Get_error_string(), "dest is 2"));
    }
}

int main(int argc, char **argv) {
    MPI::Init(argc, argv);
    messages(MPI::COMM_WORLD);
    communicators(MPI::COMM_WORLD);
    datatypes(MPI::INT);
    windows_and_files(MPI::COMM_WORLD);
    callbacks(MPI::COMM_WORLD);
    MPI::Finalize();
    puts("done");
}
