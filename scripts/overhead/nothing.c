/* The cheapest program there is. Link it with -static -nostartfiles. */
#include <unistd.h>

void _start(void) {
    _exit(0);
}
