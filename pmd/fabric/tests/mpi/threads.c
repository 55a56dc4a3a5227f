/* MPI_THREAD_MULTIPLE: several threads of each rank use one endpoint at once. */

#include <pthread.h>
#include <stdatomic.h>
#include <stdint.h>
#include <stdlib.h>

#include "support.h"

enum { THREADS = 3, ROUNDS = 8 };

static void in_threads(void *(*body)(void *))
{
    pthread_t running[THREADS];
    /* Open MPI 5.0 can hang in PMIx_Get if several threads are the first to name a peer. */
    MPI_Sendrecv(NULL, 0, MPI_BYTE, right, 0, NULL, 0, MPI_BYTE, left, 0, WORLD, MPI_STATUS_IGNORE);
    for (intptr_t i = 0; i < THREADS; i++)
        expect_equal(pthread_create(&running[i], NULL, body, (void *)i), 0);
    for (int i = 0; i < THREADS; i++)
        expect_equal(pthread_join(running[i], NULL), 0);
}

static int seed(int sender, int thread, int round)
{
    return (sender * THREADS + thread) * ROUNDS + round;
}

static void *ring(void *index)
{
    static const int lengths[ROUNDS] = {8, EAGER, COPIED, 8, ZERO_COPY, EAGER, COPIED, 0};
    int thread = (int)(intptr_t)index;
    for (int round = 0; round < ROUNDS; round++) {
        int length = lengths[(round + thread) % ROUNDS];
        unsigned char *out = pattern(length, seed(rank, thread, round)), *in = zeros(length);
        MPI_Status status;
        MPI_Sendrecv(out, length, MPI_BYTE, right, thread, in, length, MPI_BYTE, left, thread,
                     WORLD, &status);
        expect_status(&status, left, thread, length);
        expect_pattern(in, length, seed(left, thread, round));
        free(in);
        free(out);
    }
    return NULL;
}

static void rings(void)
{
    in_threads(ring);
}

static atomic_int times_received[THREADS * ROUNDS];

static void *compete(void *index)
{
    for (int round = 0; round < ROUNDS; round++) {
        int tag = seed(0, (int)(intptr_t)index, round);
        unsigned char out[EAGER], in[EAGER];
        MPI_Request send;
        MPI_Message message;
        MPI_Status status;
        fill(out, EAGER, tag);
        MPI_Isend(out, EAGER, MPI_BYTE, right, tag, WORLD, &send);
        MPI_Mprobe(left, MPI_ANY_TAG, WORLD, &message, &status);
        expect(status.MPI_TAG >= 0 && status.MPI_TAG < THREADS * ROUNDS);
        MPI_Mrecv(in, EAGER, MPI_BYTE, &message, MPI_STATUS_IGNORE);
        expect_pattern(in, EAGER, status.MPI_TAG);
        times_received[status.MPI_TAG]++;
        MPI_Wait(&send, MPI_STATUS_IGNORE);
    }
    return NULL;
}

static void competing_probes(void)
{
    in_threads(compete);
    for (size_t tag = 0; tag < COUNT(times_received); tag++)
        expect_equal(times_received[tag], 1);
}

const struct test threads[] = {
    {"a ring for each thread", rings},
    {"matched probes that compete for messages", competing_probes},
    {0},
};
