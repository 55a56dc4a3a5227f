/* Collectives, which make every rank send to several at once. */

#include <stdlib.h>

#include "support.h"

static void broadcast(void)
{
    static const int lengths[] = {1, EAGER, COPIED, ZERO_COPY};
    for (size_t i = 0; i < COUNT(lengths); i++) {
        int root = (int)i % ranks, length = lengths[i];
        unsigned char *bytes = pattern(length, rank);
        MPI_Bcast(bytes, length, MPI_BYTE, root, WORLD);
        expect_pattern(bytes, length, root);
        free(bytes);
    }
}

/* The sum of 1 to n. */
static long triangle(long n)
{
    return n * (n + 1) / 2;
}

static void reductions(void)
{
    enum { EACH = 2000 };
    int count = EACH * ranks;
    long *own = zeros(count * sizeof *own), *result = zeros(count * sizeof *result);
    for (int i = 0; i < count; i++)
        own[i] = (rank + 1L) * (i + 1);

    MPI_Allreduce(own, result, count, MPI_LONG, MPI_SUM, WORLD);
    for (int i = 0; i < count; i++)
        expect_equal(result[i], triangle(ranks) * (i + 1));
    MPI_Reduce(own, result, count, MPI_LONG, MPI_MAX, 1, WORLD);
    for (int i = 0; rank == 1 && i < count; i++)
        expect_equal(result[i], (long)ranks * (i + 1));
    MPI_Scan(own, result, count, MPI_LONG, MPI_SUM, WORLD);
    for (int i = 0; i < count; i++)
        expect_equal(result[i], triangle(rank + 1) * (i + 1));
    MPI_Reduce_scatter_block(own, result, EACH, MPI_LONG, MPI_SUM, WORLD);
    for (int i = 0; i < EACH; i++)
        expect_equal(result[i], triangle(ranks) * (rank * EACH + i + 1));
    free(result);
    free(own);
}

static void gather_and_scatter(void)
{
    unsigned char *own = pattern(COPIED, rank), *all = zeros((size_t)ranks * COPIED);
    MPI_Gather(own, COPIED, MPI_BYTE, all, COPIED, MPI_BYTE, 0, WORLD);
    for (int from = 0; rank == 0 && from < ranks; from++) {
        expect_pattern(all + from * COPIED, COPIED, from);
        fill(all + from * COPIED, COPIED, ranks + from);
    }
    MPI_Scatter(all, COPIED, MPI_BYTE, own, COPIED, MPI_BYTE, 0, WORLD);
    expect_pattern(own, COPIED, ranks + rank);
    fill(own, COPIED, 2 * ranks + rank);
    MPI_Allgather(own, COPIED, MPI_BYTE, all, COPIED, MPI_BYTE, WORLD);
    for (int from = 0; from < ranks; from++)
        expect_pattern(all + from * COPIED, COPIED, 2 * ranks + from);
    free(all);
    free(own);
}

static void all_to_all(void)
{
    static const int lengths[] = {3, EAGER, COPIED};
    for (size_t i = 0; i < COUNT(lengths); i++) {
        int length = lengths[i];
        unsigned char *out = zeros((size_t)ranks * length), *in = zeros((size_t)ranks * length);
        for (int to = 0; to < ranks; to++)
            fill(out + to * length, length, rank * ranks + to);
        MPI_Alltoall(out, length, MPI_BYTE, in, length, MPI_BYTE, WORLD);
        for (int from = 0; from < ranks; from++)
            expect_pattern(in + from * length, length, from * ranks + rank);
        free(in);
        free(out);
    }
}

/* Two are under way at once, and only their communicators tell their messages apart. */
static void nonblocking(void)
{
    MPI_Comm half;
    MPI_Request of_half, of_world;
    int own = rank + 1, sum_of_half = 0, sum_of_world = 0, expected = 0;
    MPI_Comm_split(WORLD, rank % 2, -rank, &half);
    MPI_Iallreduce(&own, &sum_of_half, 1, MPI_INT, MPI_SUM, half, &of_half);
    MPI_Iallreduce(&own, &sum_of_world, 1, MPI_INT, MPI_SUM, WORLD, &of_world);
    MPI_Wait(&of_world, MPI_STATUS_IGNORE);
    MPI_Wait(&of_half, MPI_STATUS_IGNORE);
    for (int member = rank % 2; member < ranks; member += 2)
        expected += member + 1;
    expect_equal(sum_of_half, expected);
    expect_equal(sum_of_world, triangle(ranks));
    MPI_Comm_free(&half);
}

const struct test collectives[] = {
    {"broadcast", broadcast},
    {"reductions", reductions},
    {"gather and scatter", gather_and_scatter},
    {"all to all", all_to_all},
    {"nonblocking, on two communicators", nonblocking},
    {0},
};
