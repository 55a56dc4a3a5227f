/* Point-to-point messages. Each rank sends to its right. */

#define _DEFAULT_SOURCE

#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#include "support.h"

enum { DATA = 1, OTHER, SIGNAL };
enum { GUARD = 64, GUARD_SEED = -1 };

static const int protocols[] = {EAGER, COPIED, ZERO_COPY};

/* Messages arrive in order, so after this all that the left sent before has come. */
static void hear_from_left(void)
{
    MPI_Sendrecv(NULL, 0, MPI_BYTE, right, SIGNAL, NULL, 0, MPI_BYTE, left, SIGNAL, WORLD,
                 MPI_STATUS_IGNORE);
}

static void exchange(int length, int is_expected)
{
    unsigned char *out = pattern(length, length + rank), *in = zeros(length + GUARD);
    MPI_Request send, receive;
    MPI_Status status;
    fill(in + length, GUARD, GUARD_SEED);
    if (is_expected) {
        MPI_Irecv(in, length + GUARD, MPI_BYTE, left, DATA, WORLD, &receive);
        MPI_Barrier(WORLD);
        MPI_Isend(out, length, MPI_BYTE, right, DATA, WORLD, &send);
    } else {
        MPI_Isend(out, length, MPI_BYTE, right, DATA, WORLD, &send);
        hear_from_left();
        MPI_Irecv(in, length + GUARD, MPI_BYTE, left, DATA, WORLD, &receive);
    }
    MPI_Wait(&receive, &status);
    MPI_Wait(&send, MPI_STATUS_IGNORE);
    expect_status(&status, left, DATA, length);
    expect_pattern(in, length, length + left);
    expect_pattern(in + length, GUARD, GUARD_SEED);
    free(in);
    free(out);
}

static void lengths(void)
{
    static const int edges[] = {0, 1, 8, 1024, 8191, 8192, 8193, 262143, 262144};
    for (size_t i = 0; i < COUNT(edges); i++) {
        exchange(edges[i], 1);
        exchange(edges[i], 0);
    }
}

static void large(void)
{
    exchange((2 << 20) + 3, 1);
}

/* A cache of registrations would send the first round's pages again. */
static void remapped(void)
{
    unsigned char *out = NULL, *in = zeros(ZERO_COPY);
    for (int round = 0; round < 2; round++) {
        int flags = MAP_PRIVATE | MAP_ANONYMOUS | (out ? MAP_FIXED : 0);
        out = mmap(out, ZERO_COPY, PROT_READ | PROT_WRITE, flags, -1, 0);
        expect(out != MAP_FAILED);
        fill(out, ZERO_COPY, round * ranks + rank);
        MPI_Sendrecv(out, ZERO_COPY, MPI_BYTE, right, DATA, in, ZERO_COPY, MPI_BYTE, left, DATA,
                     WORLD, MPI_STATUS_IGNORE);
        expect_pattern(in, ZERO_COPY, round * ranks + left);
    }
    munmap(out, ZERO_COPY);
    free(in);
}

/* Linux does not pin a writable mapping of a file on disk, so the provider must copy. */
static void into_a_file(void)
{
    char path[] = "/var/tmp/mpi-test-XXXXXX";
    int file = mkstemp(path);
    expect(file >= 0 && unlink(path) == 0 && ftruncate(file, ZERO_COPY) == 0);
    unsigned char *in = mmap(NULL, ZERO_COPY, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
    expect(in != MAP_FAILED);
    unsigned char *out = pattern(ZERO_COPY, rank);
    MPI_Sendrecv(out, ZERO_COPY, MPI_BYTE, right, DATA, in, ZERO_COPY, MPI_BYTE, left, DATA, WORLD,
                 MPI_STATUS_IGNORE);
    expect_equal(pread(file, out, ZERO_COPY, 0), ZERO_COPY);
    expect_pattern(out, ZERO_COPY, left);
    munmap(in, ZERO_COPY);
    close(file);
    free(out);
}

/* A short message must not overtake a long one, whichever wildcards the receives have. */
static void order(void)
{
    static const int sequence[] = {ZERO_COPY, 4, COPIED, EAGER, COPIED, 0, 4, EAGER};
    unsigned char *out[COUNT(sequence)], *in = zeros(ZERO_COPY);
    MPI_Request sends[COUNT(sequence)];
    for (size_t i = 0; i < COUNT(sequence); i++) {
        out[i] = pattern(sequence[i], (int)i);
        MPI_Isend(out[i], sequence[i], MPI_BYTE, right, DATA, WORLD, &sends[i]);
    }
    for (size_t i = 0; i < COUNT(sequence); i++) {
        MPI_Status status;
        MPI_Recv(in, ZERO_COPY, MPI_BYTE, i & 1 ? MPI_ANY_SOURCE : left, i & 2 ? MPI_ANY_TAG : DATA,
                 WORLD, &status);
        expect_status(&status, left, DATA, sequence[i]);
        expect_pattern(in, sequence[i], (int)i);
    }
    for (size_t i = 0; i < COUNT(sequence); i++) {
        MPI_Wait(&sends[i], MPI_STATUS_IGNORE);
        free(out[i]);
    }
    free(in);
}

/* More than a sender's credit is left unexpected, and then taken from the last to the first. */
static void flood(void)
{
    enum { MESSAGES = 300, FIRST_TAG = 100 };
    unsigned char *out = zeros(MESSAGES * EAGER), in[EAGER];
    MPI_Request sends[MESSAGES];
    for (int i = 0; i < MESSAGES; i++) {
        fill(out + i * EAGER, EAGER, i * ranks + rank);
        MPI_Isend(out + i * EAGER, EAGER, MPI_BYTE, right, FIRST_TAG + i, WORLD, &sends[i]);
    }
    for (int i = MESSAGES - 1; i >= 0; i--) {
        MPI_Recv(in, EAGER, MPI_BYTE, left, FIRST_TAG + i, WORLD, MPI_STATUS_IGNORE);
        expect_pattern(in, EAGER, i * ranks + left);
    }
    for (int i = 0; i < MESSAGES; i++)
        MPI_Wait(&sends[i], MPI_STATUS_IGNORE);
    free(out);
}

/* All ranks, this one too, send the same tag, so only the source tells the messages apart. */
static void sources(void)
{
    MPI_Request *sends = zeros(ranks * sizeof *sends);
    for (int to = 0; to < ranks; to++)
        MPI_Isend(&rank, 1, MPI_INT, to, DATA, WORLD, &sends[to]);
    for (int from = ranks - 1; from >= 0; from--) {
        int value = -1;
        MPI_Recv(&value, 1, MPI_INT, from, DATA, WORLD, MPI_STATUS_IGNORE);
        expect_equal(value, from);
    }
    for (int to = 0; to < ranks; to++)
        MPI_Wait(&sends[to], MPI_STATUS_IGNORE);
    free(sends);
}

static void synchronous(void)
{
    for (size_t i = 0; i < COUNT(protocols); i++) {
        int length = protocols[i], is_done;
        unsigned char *out = pattern(length, rank), *in = zeros(length);
        MPI_Request send;
        MPI_Issend(out, length, MPI_BYTE, right, DATA, WORLD, &send);
        hear_from_left();
        MPI_Barrier(WORLD);
        /* It has arrived, but no rank has posted its receive. */
        MPI_Test(&send, &is_done, MPI_STATUS_IGNORE);
        expect(!is_done);
        MPI_Barrier(WORLD);
        MPI_Recv(in, length, MPI_BYTE, left, DATA, WORLD, MPI_STATUS_IGNORE);
        MPI_Wait(&send, MPI_STATUS_IGNORE);
        expect_pattern(in, length, left);
        free(in);
        free(out);
    }
}

static void truncation(void)
{
    MPI_Comm comm;
    MPI_Comm_dup(WORLD, &comm);
    MPI_Comm_set_errhandler(comm, MPI_ERRORS_RETURN);
    for (size_t i = 0; i < COUNT(protocols); i++) {
        int length = protocols[i], room = length - 7, class;
        unsigned char *out = pattern(length, rank), *in = zeros(room + GUARD);
        MPI_Request send;
        fill(in + room, GUARD, GUARD_SEED);
        expect_equal(MPI_Isend(out, length, MPI_BYTE, right, DATA, comm, &send), MPI_SUCCESS);
        MPI_Error_class(MPI_Recv(in, room, MPI_BYTE, left, DATA, comm, MPI_STATUS_IGNORE), &class);
        expect_equal(class, MPI_ERR_TRUNCATE);
        expect_equal(MPI_Wait(&send, MPI_STATUS_IGNORE), MPI_SUCCESS);
        expect_pattern(in, room, left);
        expect_pattern(in + room, GUARD, GUARD_SEED);
        free(in);
        free(out);
    }
    MPI_Comm_free(&comm);
}

static int was_cancelled(MPI_Request *request)
{
    MPI_Status status;
    int is_cancelled;
    MPI_Cancel(request);
    MPI_Wait(request, &status);
    MPI_Test_cancelled(&status, &is_cancelled);
    return is_cancelled;
}

static void cancel(void)
{
    int exact = -1, wild = -1, kept = -1, matched = -1;
    MPI_Request of_exact, of_wild, of_kept, of_matched;
    MPI_Irecv(&exact, 1, MPI_INT, left, DATA, WORLD, &of_exact);
    MPI_Irecv(&wild, 1, MPI_INT, MPI_ANY_SOURCE, MPI_ANY_TAG, WORLD, &of_wild);
    MPI_Irecv(&kept, 1, MPI_INT, left, DATA, WORLD, &of_kept);
    MPI_Irecv(&matched, 1, MPI_INT, left, OTHER, WORLD, &of_matched);
    expect(was_cancelled(&of_wild));
    expect(was_cancelled(&of_exact));
    MPI_Barrier(WORLD);
    MPI_Send(&rank, 1, MPI_INT, right, OTHER, WORLD);
    MPI_Send(&rank, 1, MPI_INT, right, DATA, WORLD);
    MPI_Wait(&of_kept, MPI_STATUS_IGNORE);
    expect(!was_cancelled(&of_matched));
    expect_equal(kept, left);
    expect_equal(matched, left);
    expect_equal(exact, -1);
    expect_equal(wild, -1);
}

const struct test messages[] = {
    {"lengths at each protocol's edge, expected and unexpected", lengths},
    {"2 MiB", large},
    {"from memory that was mapped again", remapped},
    {"into a mapping of a file", into_a_file},
    {"order, with wildcards", order},
    {"a flood of unexpected messages", flood},
    {"one tag from every source", sources},
    {"synchronous sends", synchronous},
    {"truncation", truncation},
    {"cancel", cancel},
    {0},
};
