/* Runs each chosen test in a process of its own, and prints a line for it. */
#include <signal.h>
#include <stdarg.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <time.h>

#include "rig.h"

enum { SKIPPED = 77, PATIENCE_MS = 20000, PATIENCES_A_TEST = 4 };

static struct test {
    char name[100];
    void (*body)(void);
} tests[256];
static size_t test_count;

static __thread const char *last_file = "";
static __thread int last_line;
static __thread char last_note[200];

void add_test(const char *file, const char *name, void (*body)(void))
{
    if (test_count == COUNT(tests))
        fail("too many tests");
    const char *topic = basename(file);
    struct test *test = &tests[test_count++];
    snprintf(test->name, sizeof test->name, "%.*s/%s", (int)strcspn(topic, "."), topic, name);
    test->body = body;
}

void at(const char *file, int line)
{
    if (!strstr(file, "/c/rig/") && strncmp(file, "./rig/", 6) != 0) {
        last_file = file;
        last_line = line;
    }
}

void note(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(last_note, sizeof last_note, format, arguments);
    va_end(arguments);
}

void fail(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    fprintf(stderr, "  at or after %s:%d: ", basename(last_file), last_line);
    vfprintf(stderr, format, arguments);
    va_end(arguments);
    fprintf(stderr, *last_note ? " [%s]\n" : "%s\n", last_note);
    _exit(1);
}

void skip(const char *why)
{
    fprintf(stderr, "  %s\n", why);
    _exit(SKIPPED);
}

void check_equal(long long got, long long wanted, const char *what)
{
    if (got != wanted)
        fail("%s is %lld (%s%#llx), not %lld (%#llx)", what, got,
             got == -FI_EAVAIL ? "an error is queued, " : "", got, wanted, wanted);
}

int patience_ms(void)
{
    const char *factor = getenv("CXPMD_TEST_PATIENCE");
    return PATIENCE_MS * (factor && atoi(factor) > 0 ? atoi(factor) : 1);
}

long long now_ms(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * 1000LL + now.tv_nsec / 1000000;
}

void check_deadline(long long start_ms, const char *what)
{
    if (now_ms() - start_ms > patience_ms())
        fail("waited too long for %s", what);
}

static int run(const struct test *test, FILE *log)
{
    pid_t pid = fork();
    if (pid == 0) {
        dup2(fileno(log), STDERR_FILENO);
        prctl(PR_SET_PDEATHSIG, SIGKILL);
        /* A library that libfabric links catches these, and writes a file. */
        EACH(int, number, SIGSEGV, SIGBUS, SIGILL, SIGABRT, SIGINT, SIGTERM)
            signal(number, SIG_DFL);
        alarm(PATIENCES_A_TEST * (patience_ms() / 1000));
        setenv("FI_CXPMD_DEVICES", "emu", true);
        test->body();
        note("closing its ends");
        close_ends();
        free_zeros();
        exit(0);
    }
    int status;
    CHECK(pid > 0 && waitpid(pid, &status, 0) == pid);
    if (WIFEXITED(status))
        return WEXITSTATUS(status);
    dprintf(fileno(log), "  %s\n",
            WTERMSIG(status) == SIGALRM ? "hung" : strsignal(WTERMSIG(status)));
    return 1;
}

/* The provider warns of each call that it refuses, and a test may make thousands. */
static void print_tail(FILE *log)
{
    char tail[2000];
    off_t len = lseek(fileno(log), 0, SEEK_END), room = sizeof tail;
    ssize_t got = pread(fileno(log), tail, room, len > room ? len - room : 0);
    printf("%.*s", got > 0 ? (int)got : 0, tail);
}

static int by_name(const void *left, const void *right)
{
    return strcmp(((const struct test *)left)->name, ((const struct test *)right)->name);
}

int main(int argc, char **argv)
{
    qsort(tests, test_count, sizeof *tests, by_name);
    bool chosen[COUNT(tests)] = {0};
    for (int word = 1; word < argc; word++) {
        bool known = false;
        for (size_t i = 0; i < test_count; i++)
            if (strncmp(tests[i].name, argv[word], strlen(argv[word])) == 0)
                known = chosen[i] = true;
        if (!known) {
            fprintf(stderr, "no test's name starts with %s\n", argv[word]);
            return 2;
        }
    }

    /* Starting libfabric is slow, so it is done once. That loads the provider, and opens nothing.
     */
    struct fi_info *providers;
    OK(fi_getinfo(API, NULL, NULL, FI_PROV_ATTR_ONLY, NULL, &providers));
    const struct fi_info *ours = providers;
    while (ours && strcmp(ours->fabric_attr->prov_name, "cxpmd") != 0)
        ours = ours->next;
    if (!ours)
        fail("libfabric has not loaded the provider; FI_LOG_LEVEL=warn may say why");
    fi_freeinfo(providers);

    setlinebuf(stdout);
    int passed = 0, failed = 0, skipped = 0;
    for (size_t i = 0; i < test_count; i++) {
        if (argc > 1 && !chosen[i])
            continue;
        long long start = now_ms();
        FILE *log = tmpfile();
        CHECK(log);
        int status = run(&tests[i], log);
        ++*(status == 0 ? &passed : status == SKIPPED ? &skipped : &failed);
        const char *verdict = status == 0 ? "ok" : status == SKIPPED ? "skipped" : "FAILED";
        printf("%-7s %s (%.1f s)\n", verdict, tests[i].name, (now_ms() - start) / 1000.0);
        if (status != 0)
            print_tail(log);
        fclose(log);
    }
    printf("libfabric %u.%u, seed %lu: %d passed, %d failed, %d skipped\n", FI_MAJOR(fi_version()),
           FI_MINOR(fi_version()), test_seed(), passed, failed, skipped);
    return failed != 0;
}
