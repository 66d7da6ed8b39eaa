/* execs RATE SECONDS: starts ./nothing RATE times a second, and prints the rate that it reached. */
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#define LANES 10 /* a spawn waits for its exec, so one process alone cannot keep up on a busy machine */

extern char **environ;

static double now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec + time.tv_nsec / 1e9;
}

static int run_lane(int lane, int rate, int total, double started) {
    for (int i = lane; i < total; i += LANES) {
        char number[16], *words[] = {"nothing", number, 0};
        snprintf(number, sizeof(number), "%d", i);
        double early = started + (double)i / rate - now();
        if (early > 0)
            usleep(early * 1e6);
        if (posix_spawn(0, "./nothing", 0, 0, words, environ))
            return 1;
        wait(0);
    }
    return 0;
}

int main(int argc, char **argv) {
    int rate = atoi(argv[1]), total = rate * atoi(argv[2]), status, failed = 0;
    double started = now();
    for (int lane = 0; lane < LANES; lane++)
        if (!fork())
            return run_lane(lane, rate, total, started);
    while (wait(&status) > 0)
        failed |= status;
    printf("%.0f\n", total / (now() - started));
    return !!failed;
}
