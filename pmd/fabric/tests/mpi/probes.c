/* Probes, which leave a message for any receive, and matched probes, which claim it. */

#include <stdlib.h>

#include "support.h"

enum { UNSENT = 99 };

/* A message's tag is its index here. */
static const int lengths[] = {0, EAGER, COPIED, ZERO_COPY};
enum { MESSAGES = COUNT(lengths) };

struct sends {
    unsigned char *bytes[MESSAGES];
    MPI_Request requests[MESSAGES];
};

static void send_all(struct sends *sends, int seed)
{
    for (int tag = 0; tag < MESSAGES; tag++) {
        sends->bytes[tag] = pattern(lengths[tag], seed + tag);
        MPI_Isend(sends->bytes[tag], lengths[tag], MPI_BYTE, right, tag, WORLD,
                  &sends->requests[tag]);
    }
}

static void finish(struct sends *sends)
{
    for (int tag = 0; tag < MESSAGES; tag++) {
        MPI_Wait(&sends->requests[tag], MPI_STATUS_IGNORE);
        free(sends->bytes[tag]);
    }
}

static int is_waiting(int source, int tag)
{
    int is_found;
    MPI_Iprobe(source, tag, WORLD, &is_found, MPI_STATUS_IGNORE);
    return is_found;
}

static void plain(void)
{
    unsigned char *in = zeros(ZERO_COPY);
    struct sends sends;
    MPI_Status status;
    send_all(&sends, rank);
    for (int tag = MESSAGES - 1; tag >= 0; tag--) {
        MPI_Probe(left, tag, WORLD, &status);
        expect_status(&status, left, tag, lengths[tag]);
    }
    expect(!is_waiting(left, UNSENT));
    expect(!is_waiting(rank, MPI_ANY_TAG));
    for (int tag = 0; tag < MESSAGES; tag++) {
        MPI_Probe(MPI_ANY_SOURCE, MPI_ANY_TAG, WORLD, &status);
        expect_status(&status, left, tag, lengths[tag]);
        MPI_Recv(in, lengths[tag], MPI_BYTE, left, tag, WORLD, MPI_STATUS_IGNORE);
        expect_pattern(in, lengths[tag], left + tag);
    }
    expect(!is_waiting(MPI_ANY_SOURCE, MPI_ANY_TAG));
    finish(&sends);
    free(in);
}

/* Two rounds have the same tags. The first is claimed, so plain receives must get the second. */
static void matched(void)
{
    enum { SECOND = 1000 };
    unsigned char *in = zeros(ZERO_COPY);
    struct sends first, second;
    MPI_Message claimed[MESSAGES], none;
    MPI_Status status;
    int is_found;
    send_all(&first, rank);
    send_all(&second, SECOND + rank);
    for (int tag = 0; tag < MESSAGES; tag++) {
        MPI_Mprobe(tag & 1 ? MPI_ANY_SOURCE : left, tag, WORLD, &claimed[tag], &status);
        expect_status(&status, left, tag, lengths[tag]);
        MPI_Recv(in, lengths[tag], MPI_BYTE, left, tag, WORLD, MPI_STATUS_IGNORE);
        expect_pattern(in, lengths[tag], SECOND + left + tag);
    }
    MPI_Improbe(MPI_ANY_SOURCE, MPI_ANY_TAG, WORLD, &is_found, &none, MPI_STATUS_IGNORE);
    expect(!is_found);
    for (int tag = MESSAGES - 1; tag >= 0; tag--) {
        MPI_Mrecv(in, lengths[tag], MPI_BYTE, &claimed[tag], &status);
        expect_status(&status, left, tag, lengths[tag]);
        expect_pattern(in, lengths[tag], left + tag);
    }
    finish(&first);
    finish(&second);
    free(in);
}

const struct test probes[] = {{"plain", plain}, {"matched", matched}, {0}};
