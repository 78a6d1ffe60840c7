/* Interprets the part of PTX that Tercet's kernels use, one thread after another. Part of driver.c. */

enum { LD, ST, MOV, CVT, ADD, SUB, MUL, MAD, DIV, AND, OR, XOR, SETP, SELP, BRA, RET, OPCODES };
static const char *const opcodes[] = {"ld", "st", "mov", "cvt", "add", "sub", "mul", "mad", "div", "and", "or", "xor",
                                      "setp", "selp", "bra", "ret"};
/* Registers, parameters, labels and numbers all have a place among a kernel's values. These come first. */
enum { BLOCK_X, BLOCK_Y, BLOCKS_X, THREAD_X, THREADS_X, PREDICATE, PARAMETERS, VALUES = 64 };

typedef struct { int opcode, is_guarded, is_wide, is_parameter, bytes, operands[4]; char type, test[3]; } Instruction;
typedef struct Kernel {
    struct Kernel *next;
    char name[64], names[VALUES][32];
    uint64_t values[VALUES];
    int named, parameters, length;
    Instruction code[128];
} Kernel;

static int value_named(Kernel *kernel, const char *name) {
    for (int place = 0; place < kernel->named; place++)
        if (!strcmp(kernel->names[place], name)) return place;
    REQUIRE(kernel->named < VALUES && strlen(name) < 32);
    strcpy(kernel->names[kernel->named], name);
    kernel->values[kernel->named] = strtoull(name, NULL, 10);
    return kernel->named++;
}

static void parse_line(Kernel *kernel, char *line) {
    char *rest, *word = strtok_r(line, " :", &rest);
    if (!word || *word == '.' || *word == '{') return;
    if (!strchr(rest, ';') && !strchr(word, ';')) return (void)(kernel->values[value_named(kernel, word)] = kernel->length);
    REQUIRE(kernel->length < 128);
    Instruction *it = &kernel->code[kernel->length++];
    if ((it->is_guarded = !strcmp(word, "@%p"))) word = strtok_r(NULL, " ", &rest);
    size_t letters = strcspn(word, ".;");
    while (it->opcode < OPCODES && (strlen(opcodes[it->opcode]) != letters || strncmp(opcodes[it->opcode], word, letters))) it->opcode++;
    REQUIRE(it->opcode < OPCODES);
    const char *type = strrchr(word, '.');
    if (type) it->type = type[1], it->bytes = atoi(type + 2) / 8;
    if (it->opcode == SETP) memcpy(it->test, word + 5, 2);
    it->is_wide = !!strstr(word, ".wide"), it->is_parameter = !!strstr(word, ".param");
    for (int i = 0; i < 4; i++) {
        word = strtok_r(NULL, " ,;[]+", &rest);
        it->operands[i] = value_named(kernel, word ? word : "0");
    }
}

static Kernel *parse_kernel(const char *text, const char *name) {
    char head[96], *lines, *words;
    snprintf(head, sizeof head, ".entry %s(", name);
    if (!(text = strstr(text, head))) return NULL;
    Kernel *kernel = calloc(1, sizeof *kernel);
    snprintf(kernel->name, sizeof kernel->name, "%s", name);
    const char *const fixed[] = {"%ctaid.x", "%ctaid.y", "%nctaid.x", "%tid.x", "%ntid.x", "%p"};
    for (int place = 0; place < PARAMETERS; place++) value_named(kernel, fixed[place]);
    char *copy = strndup(text + strlen(head), strcspn(text + strlen(head), "}")), *line = strtok_r(copy, "\n", &lines);
    for (char *word = strtok_r(line, " ,)", &words); word; word = strtok_r(NULL, " ,)", &words))
        if (*word != '.') value_named(kernel, word), kernel->parameters++;
    while ((line = strtok_r(NULL, "\n", &lines))) parse_line(kernel, line);
    return free(copy), kernel;
}

typedef union { uint64_t u64; int64_t s64; double f64; uint32_t u32; int32_t s32; float f32; } Value;

#define AS_TYPE(it, a, operator, b) \
    (it->type == 'f'   ? (it->bytes == 4 ? a.f32 operator b.f32 : a.f64 operator b.f64) \
     : it->type == 's' ? (it->bytes == 4 ? a.s32 operator b.s32 : a.s64 operator b.s64) \
                       : (it->bytes == 4 ? a.u32 operator b.u32 : a.u64 operator b.u64))
#define ARITHMETIC(it, a, operator, b) \
    (it->type != 'f'  ? (Value){.u64 = a.u64 operator b.u64} \
     : it->bytes == 4 ? (Value){.f32 = a.f32 operator b.f32} \
                      : (Value){.f64 = a.f64 operator b.f64})

static char *word_at(uint64_t address, int bytes) {
    REQUIRE(address % bytes == 0);
    return contents_of((char *)address, bytes, 1);
}

static void run_thread(const Kernel *kernel, Value *values) {
    for (const Instruction *it = kernel->code;; it++) {
        REQUIRE(it < kernel->code + kernel->length);
        if (it->is_guarded && !values[PREDICATE].u64) continue;
        Value *out = &values[it->operands[0]], a = values[it->operands[1]], b = values[it->operands[2]], c = values[it->operands[3]];
        if (it->is_wide) a.u64 = a.u32, b.u64 = b.u32;
        switch (it->opcode) {
        case LD: out->u64 = 0, memcpy(out, it->is_parameter ? (char *)&a : word_at(a.u64 + b.u64, it->bytes), it->bytes); break;
        case ST: memcpy(word_at(out->u64, it->bytes), &a, it->bytes); break;
        case MOV: *out = a; break;
        case CVT: out->u64 = a.u32; break;
        case ADD: *out = ARITHMETIC(it, a, +, b); break;
        case SUB: *out = ARITHMETIC(it, a, -, b); break;
        case MUL: *out = ARITHMETIC(it, a, *, b); break;
        case DIV: *out = ARITHMETIC(it, a, /, b); break;
        case MAD: out->u64 = a.u64 * b.u64 + c.u64; break;
        case AND: out->u64 = a.u64 & b.u64; break;
        case OR: out->u64 = a.u64 | b.u64; break;
        case XOR: out->u64 = a.u64 ^ b.u64; break;
        case SELP: *out = c.u64 ? a : b; break;
        case SETP:
            out->u64 = it->test[0] == 'n'   ? AS_TYPE(it, a, !=, b)
                       : it->test[0] == 'l' ? AS_TYPE(it, a, <, b)
                       : it->test[1] == 't' ? AS_TYPE(it, a, >, b)
                                            : AS_TYPE(it, a, >=, b);
            break;
        case BRA: it = kernel->code + out->u64 - 1; break;
        case RET: return;
        }
    }
}

static void run_kernel(const Kernel *kernel, const unsigned blocks[2], unsigned threads, const uint64_t *parameters) {
    Value values[VALUES];
    memcpy(values, kernel->values, sizeof values);
    memcpy(values + PARAMETERS, parameters, kernel->parameters * sizeof *parameters);
    values[BLOCKS_X].u64 = blocks[0], values[THREADS_X].u64 = threads;
    for (values[BLOCK_Y].u64 = 0; values[BLOCK_Y].u64 < blocks[1]; values[BLOCK_Y].u64++)
        for (values[BLOCK_X].u64 = 0; values[BLOCK_X].u64 < blocks[0]; values[BLOCK_X].u64++)
            for (values[THREAD_X].u64 = 0; values[THREAD_X].u64 < threads; values[THREAD_X].u64++) run_thread(kernel, values);
}
