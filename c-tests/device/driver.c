/* A stand-in for NVIDIA's libcuda.so.1, which needs no GPU.
 *
 * The processor faults on device addresses. Work in a stream is put off until somebody waits for it, kernels are
 * interpreted from their PTX, and whatever NVIDIA's reference leaves undefined ends the process.
 * With STAND_IN_MANAGES_ALL set, all other memory counts as managed, so any program's buffers take the device's paths. */
#define _GNU_SOURCE
#include <fcntl.h>
#include <pthread.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "counts.h"

#define REQUIRE(condition) \
    ((condition) ? (void)0 : (fprintf(stderr, "stand-in driver, %s: not true: %s\n", __func__, #condition), abort()))

enum { OK, INVALID_VALUE, NOT_INITIALIZED = 3, INVALID_CONTEXT = 201, NOT_FOUND = 500, NOT_SUPPORTED = 801 };
enum kind { DEVICE, POOL, IMPORTED, MANAGED, PINNED };

typedef struct { int is_dead; } Context;
typedef struct { pid_t pid; int file; size_t bytes; uint64_t id; char unused[40]; } IpcHandle;
typedef struct Memory {
    struct Memory *next;
    char *address, *contents;
    size_t bytes;
    uint64_t id;
    enum kind kind;
    Context *context;
    int file;
} Memory;

static pthread_mutex_t lock = PTHREAD_RECURSIVE_MUTEX_INITIALIZER_NP;
static Memory *memories;
static Context primary;
static uint64_t ids;
static int is_initialised;
static __thread Context *stack[8];
static __thread int depth;
long stand_in_counts[COUNTS];

static void leave(int *unused) { (void)unused, pthread_mutex_unlock(&lock); }
#define ENTER __attribute__((cleanup(leave))) int entered = pthread_mutex_lock(&lock)

static Context *current(void) {
    REQUIRE(depth > 0 && !stack[depth - 1]->is_dead);
    return stack[depth - 1];
}

static Memory *memory_at(const char *address) {
    static Memory all = {.address = (char *)4096, .contents = (char *)4096, .bytes = (size_t)1 << 56, .kind = MANAGED};
    for (Memory *memory = memories; memory; memory = memory->next)
        if ((size_t)(address - memory->address) < memory->bytes) return memory;
    return is_initialised == 2 ? &all : NULL;
}

/* Where the processor finds those bytes. */
static char *contents_of(const char *address, size_t bytes, int is_for_kernel) {
    Memory *memory = memory_at(address);
    REQUIRE(memory || !is_for_kernel);
    if (!memory) return (char *)address;
    REQUIRE(address + bytes <= memory->address + memory->bytes);
    REQUIRE(!is_for_kernel || memory->kind >= MANAGED || !memory->context || memory->context == current());
    return memory->contents + (address - memory->address);
}

#include "ptx.h"

typedef struct Work {
    struct Work *next;
    const Kernel *kernel;
    unsigned blocks[2], threads;
    uint64_t with[4];
} Work;
typedef struct { Context *context; Work *first, **end; } Stream;

int cuInit(unsigned flags) { return is_initialised |= !is_initialised, flags ? INVALID_VALUE : OK; }
__attribute__((constructor)) static void start(void) { is_initialised = getenv("STAND_IN_MANAGES_ALL") ? 2 : 0; }
int cuGetErrorName(int code, const char **name) { return *name = code ? "CUDA_ERROR" : "CUDA_SUCCESS", OK; }
int cuDeviceGet(int *device, int ordinal) { return *device = 0, ordinal ? INVALID_VALUE : OK; }

int cuCtxPushCurrent_v2(Context *context) {
    REQUIRE(depth < 8 && !context->is_dead);
    return stack[depth++] = context, OK;
}

int cuCtxPopCurrent_v2(Context **context) { return depth ? (*context = stack[--depth], OK) : INVALID_CONTEXT; }
int cuCtxGetCurrent(Context **context) { return *context = depth ? stack[depth - 1] : NULL, OK; }
int cuCtxCreate_v2(Context **context) { return cuCtxPushCurrent_v2(*context = calloc(1, sizeof **context)); }
int cuDevicePrimaryCtxRetain(Context **context) { ENTER; return stand_in_counts[RETAINS]++, *context = &primary, OK; }
int cuDevicePrimaryCtxRelease_v2(void) { ENTER; return REQUIRE(stand_in_counts[RETAINS]-- > 0), OK; }

static int allocate(char **address, size_t bytes, enum kind kind, int file) {
    ENTER;
    if (file < 0) REQUIRE((file = memfd_create("device", MFD_CLOEXEC)) >= 0 && !ftruncate(file, bytes));
    char *contents = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
    *address = kind >= MANAGED ? contents : mmap(NULL, bytes, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    REQUIRE(contents != MAP_FAILED && *address != MAP_FAILED);
    Memory *memory = malloc(sizeof *memory);
    *memory = (Memory){memories, *address, contents, bytes, ++ids, kind, kind == POOL ? NULL : current(), file};
    stand_in_counts[PINNED_BUFFERS] += kind == PINNED, stand_in_counts[MAPPINGS] += kind == IMPORTED;
    return memories = memory, OK;
}

static int release(char *address, enum kind first, enum kind last) {
    ENTER;
    Memory **link = &memories;
    while (*link && (*link)->address != address) link = &(*link)->next;
    Memory *memory = *link;
    REQUIRE(memory && first <= memory->kind && memory->kind <= last);
    stand_in_counts[PINNED_BUFFERS] -= memory->kind == PINNED, stand_in_counts[MAPPINGS] -= memory->kind == IMPORTED;
    munmap(memory->address, memory->bytes);
    if (memory->contents != memory->address) munmap(memory->contents, memory->bytes);
    close(memory->file);
    return *link = memory->next, free(memory), OK;
}

int cuMemAlloc_v2(char **address, size_t bytes) { return allocate(address, bytes, DEVICE, -1); }
int cuMemAllocAsync(char **address, size_t bytes) { return allocate(address, bytes, POOL, -1); }
int cuMemAllocManaged(char **address, size_t bytes) { return allocate(address, bytes, MANAGED, -1); }
int cuMemHostAlloc(char **address, size_t bytes) { return allocate(address, bytes, PINNED, -1); }
int cuMemFree_v2(char *address) { return release(address, DEVICE, MANAGED); }
int cuMemFreeHost(char *address) { return release(address, PINNED, PINNED); }
int cuIpcCloseMemHandle(char *address) { return current(), release(address, IMPORTED, IMPORTED); }

/* The record stays, so that a later use is caught. */
int cuCtxDestroy_v2(Context *context) {
    ENTER;
    for (Memory *memory = memories, *next; memory; memory = next) {
        next = memory->next;
        if (memory->context == context) release(memory->address, DEVICE, PINNED);
    }
    depth -= depth && stack[depth - 1] == context;
    return context->is_dead = 1, OK;
}

int cuPointerGetAttributes(unsigned count, const int *attributes, void **values, char *address) {
    ENTER;
    static const Memory unknown;
    const Memory *found = memory_at(address), *memory = found ? found : &unknown;
    if (!is_initialised) return NOT_INITIALIZED;
    for (unsigned i = 0; i < count; i++) switch (attributes[i]) {
        case 1: *(Context **)values[i] = memory->context; break;
        case 2: *(unsigned *)values[i] = !found ? 0 : memory->kind == PINNED ? 1 : 2; break;
        case 6: *(unsigned *)values[i] = 0; break;
        case 7: *(uint64_t *)values[i] = memory->id; break;
        case 8: *(unsigned *)values[i] = memory->kind == MANAGED; break;
        case 9: *(int *)values[i] = found ? 0 : -2; break;
        case 11: *(char **)values[i] = memory->address; break;
        case 12: *(size_t *)values[i] = memory->bytes; break;
        default: return INVALID_VALUE;
    }
    return OK;
}

int cuPointerSetAttribute(void *value, int attribute) { return value && attribute == 6 ? OK : INVALID_VALUE; }

int cuIpcGetMemHandle(IpcHandle *handle, char *address) {
    ENTER;
    Memory *memory = memory_at(address);
    if (!memory || memory->kind != DEVICE) return INVALID_VALUE;
    REQUIRE(memory->address == address && memory->context == current());
    return *handle = (IpcHandle){getpid(), memory->file, memory->bytes, memory->id, {0}}, OK;
}

int cuIpcOpenMemHandle_v2(char **address, IpcHandle handle, unsigned flags) {
    ENTER;
    char path[64];
    REQUIRE(flags == 1 && handle.pid != getpid());
    snprintf(path, sizeof path, "/proc/%d/fd/%d", handle.pid, handle.file);
    int file = getenv("STAND_IN_REFUSES") ? -1 : open(path, O_RDWR | O_CLOEXEC);
    return file < 0 ? NOT_SUPPORTED : (stand_in_counts[OPENS]++, allocate(address, handle.bytes, IMPORTED, file));
}

int cuStreamCreate(Stream **stream) {
    ENTER;
    *stream = malloc(sizeof **stream);
    **stream = (Stream){current(), NULL, &(*stream)->first};
    return stand_in_counts[STREAMS]++, OK;
}

int cuStreamSynchronize(Stream *stream) {
    ENTER;
    REQUIRE(!stream->context->is_dead);
    for (Work *work; (work = stream->first); stream->first = work->next, free(work)) {
        char *to = (char *)work->with[0], *from = (char *)work->with[1];
        if (work->kernel) run_kernel(work->kernel, work->blocks, work->threads, work->with);
        else memmove(contents_of(to, work->with[2], 0), contents_of(from, work->with[2], 0), work->with[2]);
    }
    return stream->end = &stream->first, OK;
}

int cuStreamDestroy_v2(Stream *stream) { ENTER; return cuStreamSynchronize(stream), free(stream), stand_in_counts[STREAMS]--, OK; }

static int enqueue(Stream *stream, Work work) {
    REQUIRE(stream->context == current());
    *(*stream->end = malloc(sizeof work)) = work;
    return stream->end = &(*stream->end)->next, OK;
}

int cuMemcpyAsync(char *to, char *from, size_t bytes, Stream *stream) {
    ENTER;
    return stand_in_counts[COPIES]++, enqueue(stream, (Work){.with = {(uint64_t)to, (uint64_t)from, bytes}});
}

int cuMemcpy(char *to, char *from, size_t bytes) {
    ENTER;
    return memmove(contents_of(to, bytes, 0), contents_of(from, bytes, 0), bytes), OK;
}

typedef struct { Context *context; char *text; Kernel *kernels; } Module;

int cuModuleLoadData(Module **module, const char *text) {
    ENTER;
    if (getenv("STAND_IN_REFUSES")) return NOT_SUPPORTED;
    *(*module = malloc(sizeof **module)) = (Module){current(), strdup(text), NULL};
    return stand_in_counts[MODULES]++, OK;
}

int cuModuleUnload(Module *module) {
    ENTER;
    REQUIRE(module->context == current());
    for (Kernel *kernel; (kernel = module->kernels); free(kernel)) module->kernels = kernel->next;
    return free(module->text), free(module), stand_in_counts[MODULES]--, OK;
}

int cuModuleGetFunction(Kernel **function, Module *module, const char *name) {
    ENTER;
    REQUIRE(module->context == current());
    for (*function = module->kernels; *function; *function = (*function)->next)
        if (!strcmp((*function)->name, name)) return OK;
    if (!(*function = parse_kernel(module->text, name))) return NOT_FOUND;
    return (*function)->next = module->kernels, module->kernels = *function, OK;
}

int cuLaunchKernel(Kernel *kernel, unsigned x, unsigned y, unsigned z, unsigned threads, unsigned height, unsigned depth_,
                   unsigned shared, Stream *stream, uint64_t **parameters, void *extra) {
    ENTER;
    Work work = {NULL, kernel, {x, y}, threads, {0}};
    REQUIRE(x && y && y <= 65535 && threads && threads <= 1024 && z * height * depth_ == 1 && !shared && !extra);
    for (int i = 0; i < kernel->parameters; i++) work.with[i] = *parameters[i];
    return stand_in_counts[LAUNCHES]++, enqueue(stream, work);
}
