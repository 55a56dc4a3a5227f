/* Assertions for the C tests, which .ci/c-api builds against an installed copy. */
#include <cxpmd.h>
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* Long enough for Valgrind on a busy machine. Nothing waits this long unless it fails. */
enum { PATIENCE_MS = 60000 };

#define COUNT(array) (sizeof(array) / sizeof(array)[0])

static inline void expect(bool holds, const char *file, int line, const char *what, long long got)
{
    if (holds)
        return;
    fprintf(stderr, "%s:%d: %s: got %lld; errno %d, last error: %s\n", file, line, what, got, errno,
            cxpmd_last_error());
    exit(1);
}

#define CHECK(condition) expect((condition), __FILE__, __LINE__, #condition, 0)

#define EQUAL(value, wanted)                                                                       \
    do {                                                                                           \
        long long got_ = (long long)(value);                                                       \
        expect(got_ == (long long)(wanted), __FILE__, __LINE__, #value " == " #wanted, got_);      \
    } while (0)

#define OK(call) EQUAL(call, 0)

/* Replaces the message first, so that an earlier call's cannot pass for this one's. */
#define FAILS_AS(result, wanted, error, words)                                                     \
    do {                                                                                           \
        cxpmd_set_log(-1, NULL, NULL);                                                             \
        errno = 0;                                                                                 \
        EQUAL(result, wanted);                                                                     \
        EQUAL(errno, error);                                                                       \
        CHECK(strstr(cxpmd_last_error(), words) && !strstr(cxpmd_last_error(), "-1 is no level")); \
    } while (0)

/* For a function that returns a number, and for one that returns a pointer. */
#define FAILS(call, error, words) FAILS_AS(call, -(error), error, words)
#define NONE(call, error, words) FAILS_AS((call) == NULL, true, error, words)

/* The value of a function that returns a pointer. */
#define MADE(call) made((uintptr_t)(call), __FILE__, __LINE__, #call)

static inline void *made(uintptr_t pointer, const char *file, int line, const char *what)
{
    expect(pointer != 0, file, line, what, 0);
    return (void *)pointer;
}

static inline uint64_t counter(const struct cxpmd_counter *all, int count, const char *name)
{
    for (int i = 0; i < count; i++)
        if (strcmp(all[i].name, name) == 0)
            return all[i].value;
    expect(false, __FILE__, __LINE__, name, count);
    return 0;
}
