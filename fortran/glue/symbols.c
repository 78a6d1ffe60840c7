/* The symbols of the program and of each library that it has loaded, by name. */
#define _GNU_SOURCE
#include "glue.h"
#include <fcntl.h>
#include <link.h>
#include <string.h>
#include <strings.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

enum { LARGEST_BLOCK = 64 };

struct search {
    VariableVisitor *visit;
    size_t objects;
    bool program_exports;
};

struct symbols {
    const ElfW(Sym) *first;
    size_t count;
    const char *names;
};

static bool visit_all(struct symbols table, uintptr_t base, VariableVisitor *visit) {
    bool accepted = false;
    for (const ElfW(Sym) *symbol = table.first; symbol < table.first + table.count; symbol++)
        if (ELF64_ST_TYPE(symbol->st_info) == STT_OBJECT && symbol->st_shndx != SHN_UNDEF && symbol->st_size <= LARGEST_BLOCK)
            accepted |= visit(table.names + symbol->st_name, base + symbol->st_value);
    return accepted;
}

/* C's names mix capitals and small letters; Fortran's do not. */
static bool calls_fortran_mpi(struct symbols table) {
    for (const ElfW(Sym) *symbol = table.first; symbol < table.first + table.count; symbol++) {
        const char *name = table.names + symbol->st_name;
        if (symbol->st_shndx == SHN_UNDEF && !strncasecmp(name, "mpi_", 4) &&
            (*name == 'm' || !strpbrk(name, "abcdefghijklmnopqrstuvwxyz")))
            return true;
    }
    return false;
}

/* A GNU hash table does not say how many symbols there are: they end with the chain of the highest bucket. */
static size_t count_hashed(const uint32_t *table) {
    const uint32_t *buckets = table + 4 + table[2] * sizeof(ElfW(Addr)) / 4, *chains = buckets + table[0];
    uint32_t first = table[1], last = 0;
    for (const uint32_t *bucket = buckets; bucket < chains; bucket++) last = *bucket > last ? *bucket : last;
    if (last < first) return first;
    while (!(chains[last - first] & 1)) last++;
    return last + 1;
}

static struct symbols dynamic_symbols(const struct dl_phdr_info *object) {
    struct symbols table = {0};
    for (const ElfW(Phdr) *segment = object->dlpi_phdr; segment < object->dlpi_phdr + object->dlpi_phnum; segment++) {
        if (segment->p_type != PT_DYNAMIC) continue;
        for (const ElfW(Dyn) *entry = (void *)(object->dlpi_addr + segment->p_vaddr); entry->d_tag; entry++) {
            /* The loader relocates these only where it can write them. */
            void *pointer = (void *)(entry->d_un.d_ptr + (entry->d_un.d_ptr < object->dlpi_addr ? object->dlpi_addr : 0));
            if (entry->d_tag == DT_SYMTAB) table.first = pointer;
            if (entry->d_tag == DT_STRTAB) table.names = pointer;
            if (entry->d_tag == DT_HASH) table.count = ((uint32_t *)pointer)[1];
            if (entry->d_tag == DT_GNU_HASH) table.count = count_hashed(pointer);
        }
    }
    return table;
}

/* The full symbol table is only in the file, which counts if it still has the loaded object's segments. */
static void visit_file(const struct dl_phdr_info *object, VariableVisitor *visit) {
    int file = open(*object->dlpi_name ? object->dlpi_name : "/proc/self/exe", O_RDONLY | O_CLOEXEC);
    struct stat status;
    if (file < 0) return;
    size_t size = fstat(file, &status) ? 0 : status.st_size, headers = object->dlpi_phnum * sizeof(ElfW(Phdr));
    char *bytes = size < sizeof(ElfW(Ehdr)) ? MAP_FAILED : mmap(NULL, size, PROT_READ, MAP_PRIVATE, file, 0);
    close(file);
    if (bytes == MAP_FAILED) return;
    const ElfW(Ehdr) *elf = (void *)bytes;
    if (elf->e_phoff + headers <= size && !memcmp(bytes + elf->e_phoff, object->dlpi_phdr, headers) &&
        elf->e_shoff + elf->e_shnum * sizeof(ElfW(Shdr)) <= size) {
        const ElfW(Shdr) *sections = (void *)(bytes + elf->e_shoff);
        for (const ElfW(Shdr) *section = sections; section < sections + elf->e_shnum; section++) {
            if (section->sh_type != SHT_SYMTAB) continue;
            struct symbols table = {(void *)(bytes + section->sh_offset), section->sh_size / sizeof(ElfW(Sym)),
                                    bytes + sections[section->sh_link].sh_offset};
            visit_all(table, object->dlpi_addr, visit);
        }
    }
    munmap(bytes, size);
}

static int search_object(struct dl_phdr_info *object, __attribute__((unused)) size_t size, void *state) {
    struct search *search = state;
    struct symbols exported = dynamic_symbols(object);
    bool accepted = visit_all(exported, object->dlpi_addr, search->visit);
    if (search->objects++ == 0) search->program_exports = accepted;
    if (!accepted && calls_fortran_mpi(exported)) visit_file(object, search->visit);
    return 0;
}

bool find_variables(VariableVisitor *visit) {
    struct search search = {.visit = visit};
    dl_iterate_phdr(search_object, &search);
    return search.program_exports;
}

struct definition {
    const char *name;
    void *address;
};

/* An object that also has the name with an underscore is an MPI or a profiling tool. */
static int find_function(struct dl_phdr_info *object, __attribute__((unused)) size_t size, void *state) {
    struct definition *wanted = state;
    struct symbols table = dynamic_symbols(object);
    size_t length = strlen(wanted->name);
    void *address = wanted->address;
    for (const ElfW(Sym) *symbol = table.first; symbol < table.first + table.count; symbol++) {
        const char *name = table.names + symbol->st_name;
        if (symbol->st_shndx == SHN_UNDEF || strncmp(name, wanted->name, length)) continue;
        if (!strcmp(name + length, "_")) return 0;
        if (!name[length] && ELF64_ST_TYPE(symbol->st_info) == STT_FUNC) address = (void *)(object->dlpi_addr + symbol->st_value);
    }
    wanted->address = address;
    return 0;
}

void *own_function(const char *name, void *ours) {
    /* The loader may ask before it has relocated this library, which can then call no other. */
    static void *volatile relocated = (void *)&relocated;
    struct definition wanted = {name, ours};
    if (relocated == &relocated) dl_iterate_phdr(find_function, &wanted);
    return wanted.address;
}

static int read_changes(struct dl_phdr_info *object, __attribute__((unused)) size_t size, void *changes) {
    *(unsigned long long *)changes = object->dlpi_adds + object->dlpi_subs;
    return 1;
}

unsigned long long loader_changes(void) {
    unsigned long long changes = 0;
    dl_iterate_phdr(read_changes, &changes);
    return changes;
}
