#include "support.h"

#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>

int rank, ranks, left, right;

void start(int *argc, char ***argv, int thread_level)
{
    int provided;
    MPI_Init_thread(argc, argv, thread_level, &provided);
    MPI_Comm_rank(WORLD, &rank);
    MPI_Comm_size(WORLD, &ranks);
    left = (rank + ranks - 1) % ranks;
    right = (rank + 1) % ranks;
    setvbuf(stdout, NULL, _IOLBF, 0);
    expect(provided >= thread_level);
    expect(ranks >= 2);
}

void expect_equal_at(const char *file, int line, const char *what, long actual, long expected)
{
    if (actual == expected)
        return;
    fprintf(stderr, "%s:%d: rank %d: %s is %ld, not %ld\n", file, line, rank, what, actual,
            expected);
    MPI_Abort(WORLD, 1);
}

void expect_bytes_at(const char *file, int line, const void *actual, const void *expected,
                     size_t length)
{
    const unsigned char *found = actual, *wanted = expected;
    for (size_t at = 0; at < length; at++) {
        if (found[at] != wanted[at]) {
            char what[64];
            snprintf(what, sizeof what, "byte %zu of %zu", at, length);
            expect_equal_at(file, line, what, found[at], wanted[at]);
        }
    }
}

void expect_pattern_at(const char *file, int line, const void *bytes, size_t length, int seed)
{
    unsigned char *expected = pattern(length, seed);
    expect_bytes_at(file, line, bytes, expected, length);
    free(expected);
}

void expect_status_at(const char *file, int line, const MPI_Status *status, int source, int tag,
                      int length)
{
    int count;
    MPI_Get_count(status, MPI_BYTE, &count);
    expect_equal_at(file, line, "the source", status->MPI_SOURCE, source);
    expect_equal_at(file, line, "the tag", status->MPI_TAG, tag);
    expect_equal_at(file, line, "the length", count, length);
}

void fill(void *bytes, size_t length, int seed)
{
    unsigned char *byte = bytes;
    uint32_t state = (uint32_t)seed * 2654435761u;
    for (size_t at = 0; at < length; at++) {
        state = state * 1664525u + 1013904223u;
        byte[at] = (unsigned char)(state >> 24);
    }
}

void *zeros(size_t length)
{
    void *bytes = calloc(length ? length : 1, 1);
    expect(bytes);
    return bytes;
}

unsigned char *pattern(size_t length, int seed)
{
    unsigned char *bytes = zeros(length);
    fill(bytes, length, seed);
    return bytes;
}
