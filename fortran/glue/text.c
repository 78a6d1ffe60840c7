/* Fortran's strings have a length and are padded with blanks; C's end with a NUL. */
#include "glue.h"
#include <string.h>

enum { LONGEST_STRING = 8192 }; /* MPI_MAX_LIBRARY_VERSION_STRING, the largest limit of any ABI */
static const char UNWRITTEN[] = "\xff"; /* Not text in UTF-8, so MPI never gives it. */

char *text_of(struct call *call, const char *text, size_t length) {
    while (length > 0 && text[length - 1] == ' ') length--;
    char *copy = temporary(call, length + 1, 1);
    if (!copy) return NULL;
    memcpy(copy, text, length);
    copy[length] = '\0';
    return copy;
}

char *word_of(struct call *call, const char *text, size_t length) {
    char *copy = text_of(call, text, length);
    return copy ? copy + strspn(copy, " ") : NULL;
}

char *text_buffer(struct call *call, int length) {
    char *buffer = temporary(call, (size_t)(length > LONGEST_STRING ? length : LONGEST_STRING) + 1, 1);
    return buffer ? strcpy(buffer, UNWRITTEN) : NULL;
}

void give_text(const char *buffer, char *to, size_t length) {
    if (!buffer || !strcmp(buffer, UNWRITTEN)) return;
    size_t used = strnlen(buffer, length);
    memcpy(to, buffer, used);
    memset(to + used, ' ', length - used);
}
