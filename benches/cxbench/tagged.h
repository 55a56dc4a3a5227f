/*
 * The rounds of fabric_cost.c and ucp_cost.c, which are twins: 8-byte tagged messages from one
 * endpoint to another, on one NIC that talks to itself.
 *
 * A round posts 32 receives of exact tags, sends 32 messages, waits for the card, and then takes all
 * completions at both ends. Waiting and checking are not counted. For each round the output has the
 * TSC cycles a message, less those of empty calls. It leaves out the first quarter of the rounds, and
 * those for which the card was late.
 */
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <x86intrin.h>

#include "cost.h"

enum { BATCH = 32, MOST_WAITS = 10000 };

/* Each is given the round's first tag. The others count up from it. */
struct steps {
    void (*post)(uint64_t first);
    /* Makes progress at both ends, and sets `is_complete` once nothing of the round is left. */
    void (*complete)(uint64_t first);
    /* Fails unless each completion has its receive's tag and length. */
    void (*check)(uint64_t first);
};

static uint64_t sent[BATCH], received[BATCH];
static bool is_complete;

static __attribute__((noreturn, cold)) void fail(const char *what)
{
    fprintf(stderr, "failed: %s\n", what);
    exit(1);
}

static void no_step(uint64_t first) {}

static __attribute__((noipa)) double time_step(void (*step)(uint64_t), uint64_t first)
{
    unsigned long long before = __rdtsc();

    step(first);
    return __rdtsc() - before;
}

static void measure(int rounds, struct steps steps)
{
    const struct timespec pause = {.tv_nsec = 5000000};
    double idle = time_step(no_step, 0);

    for (int number = 0; number < rounds; number++) {
        uint64_t first = (uint64_t)number * BATCH;
        double empty = time_step(no_step, 0), ticks;
        int waits = 0;

        idle = empty < idle ? empty : idle;
        for (int i = 0; i < BATCH; i++)
            sent[i] = ~(first + i);
        ticks = time_step(steps.post, first);
        for (is_complete = false; !is_complete; waits++) {
            REQUIRE(waits < MOST_WAITS);
            nanosleep(&pause, NULL);
            ticks += time_step(steps.complete, first);
        }
        steps.check(first);
        REQUIRE(!memcmp(sent, received, sizeof(sent)));
        if (number >= rounds / 4 && waits == 1)
            printf("%.3f\n", (ticks - 2 * idle) / BATCH);
    }
}
