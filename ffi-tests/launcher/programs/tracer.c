/* Prints the name of the process whose descendants MPI_Init admits under Yama. Link with -rdynamic. */
#include "../../../c-tests/check.h"
#include <linux/prctl.h>
#include <sys/syscall.h>

int prctl(int option, long first, long second, long third, long fourth) {
    char command[64];
    snprintf(command, sizeof command, "cat /proc/%ld/comm", first);
    if (option == PR_SET_PTRACER) CHECK_EQ(system(command), 0);
    return syscall(SYS_prctl, option, first, second, third, fourth);
}

int main(void) { return MPI_Init(NULL, NULL) || MPI_Finalize(); }
