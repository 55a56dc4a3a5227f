/* What the MPI tests share. A wrong value aborts the job. */

#ifndef SUPPORT_H
#define SUPPORT_H

#include <mpi.h>
#include <stddef.h>

#define COUNT(array) (sizeof(array) / sizeof *(array))
#define WORLD MPI_COMM_WORLD

/* One length for each of the provider's protocols, none of them round. */
enum { EAGER = 1001, COPIED = 20011, ZERO_COPY = 270001 };

/* This process, the size of the job, and its neighbours in a ring. */
extern int rank, ranks, left, right;

void start(int *argc, char ***argv, int thread_level);

#define expect_equal(actual, expected) \
    expect_equal_at(__FILE__, __LINE__, #actual, (long)(actual), (long)(expected))
#define expect(condition) expect_equal(!!(condition), 1)
#define expect_bytes(actual, expected, length) \
    expect_bytes_at(__FILE__, __LINE__, actual, expected, length)
#define expect_pattern(bytes, length, seed) \
    expect_pattern_at(__FILE__, __LINE__, bytes, length, seed)
#define expect_status(status, source, tag, length) \
    expect_status_at(__FILE__, __LINE__, status, source, tag, length)

void expect_equal_at(const char *file, int line, const char *what, long actual, long expected);
void expect_bytes_at(const char *file, int line, const void *actual, const void *expected,
                     size_t length);
void expect_pattern_at(const char *file, int line, const void *bytes, size_t length, int seed);
void expect_status_at(const char *file, int line, const MPI_Status *status, int source, int tag,
                      int length);

/* Bytes that depend on their place and the seed, with no short period. */
void fill(void *bytes, size_t length, int seed);
/* Both are for free(). */
void *zeros(size_t length);
unsigned char *pattern(size_t length, int seed);

struct test {
    const char *name;
    void (*run)(void);
};

/* Each ends with an empty test. */
extern const struct test messages[], probes[], collectives[], threads[], windows[];

#endif
