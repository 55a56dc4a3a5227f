/* mpi-test [GROUP...]: runs the named groups of tests, or all, on two ranks or more. */

#include <stdio.h>
#include <string.h>

#include "support.h"

static const struct {
    const char *name;
    const struct test *tests;
} groups[] = {
    {"messages", messages}, {"probes", probes},   {"collectives", collectives},
    {"threads", threads},   {"windows", windows},
};

static int is_chosen(const char *name, int argc, char **argv)
{
    for (int i = 1; i < argc; i++)
        if (strcmp(argv[i], name) == 0)
            return 1;
    return argc == 1;
}

int main(int argc, char **argv)
{
    int chosen = 0;
    for (size_t i = 0; i < COUNT(groups); i++)
        chosen += is_chosen(groups[i].name, argc, argv);
    if (chosen < argc - 1) {
        fprintf(stderr, "usage: %s", argv[0]);
        for (size_t i = 0; i < COUNT(groups); i++)
            fprintf(stderr, " [%s]", groups[i].name);
        fprintf(stderr, "\n");
        return 2;
    }

    /* Without threads, Open MPI asks for FI_THREAD_DOMAIN, and the provider takes no lock. */
    start(&argc, &argv, is_chosen("threads", argc, argv) ? MPI_THREAD_MULTIPLE : MPI_THREAD_SINGLE);
    for (size_t i = 0; i < COUNT(groups); i++) {
        if (!is_chosen(groups[i].name, argc, argv))
            continue;
        for (const struct test *test = groups[i].tests; test->run; test++) {
            test->run();
            MPI_Barrier(WORLD);
            if (rank == 0)
                printf("ok %s: %s\n", groups[i].name, test->name);
        }
        if (rank == 0)
            printf("passed %s\n", groups[i].name);
    }
    MPI_Finalize();
    return 0;
}
