/* execs RATE SECONDS: starts ./nothing RATE times a second, and prints the rate that it reached. */
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#define AT_ONCE 16

static double now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec + time.tv_nsec / 1e9;
}

int main(int argc, char **argv, char **environment) {
    int rate = atoi(argv[1]), total = rate * atoi(argv[2]);
    double started = now();
    for (int i = 0; i < total; i++) {
        char number[16], *words[] = {"nothing", number, 0};
        snprintf(number, sizeof(number), "%d", i);
        if (now() < started + (double)i / rate)
            usleep(2000);
        if (posix_spawn(0, "./nothing", 0, 0, words, environment))
            return 1;
        if (i >= AT_ONCE)
            wait(0);
    }
    double seconds = now() - started;
    while (wait(0) > 0)
        continue;
    printf("%.0f\n", total / seconds);
}
