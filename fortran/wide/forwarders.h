/* The static library that gives a program with 8-byte integers the usual names for Tercet's entry points. */
#ifdef __x86_64__
#define JUMP(target) "jmp " #target "@PLT\n"
#else
#define JUMP(target) "b " #target "\n"
#endif

/* Weak, so that the program may have a procedure of that name; hidden, so that other libraries do not get ours. */
#define NAME(name) ".weak " #name "\n.hidden " #name "\n.type " #name ", %function\n" #name ":\n"
#define FORWARD(names, target) __asm__(".pushsection .text\n.balign 4\n" names JUMP(target) ".popsection")

/* Every unit that is compiled for 8-byte integers has this common block. It stays visible only where the forwarders
   are missing, which MPI_Init then reports. */
__attribute__((visibility("hidden"))) _Alignas(64) long mpi_fortran_integer8_ = 1;
