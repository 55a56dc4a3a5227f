/*
 * Heat spreads along a rod whose ends are held at zero. Each rank has a part of the rod, and swaps
 * its edge cells with its neighbours at every step. Run it with
 *
 *     pmd/fabric/mpirun-emu pmd/fabric/examples/heat.c
 */

#include <math.h>
#include <mpi.h>
#include <stdio.h>
#include <string.h>

enum { CELLS = 16, STEPS = 200 };
static const double PI = 3.14159265358979323846, RATE = 0.25;

int main(int argc, char **argv)
{
    int rank, ranks;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &ranks);
    int left = rank > 0 ? rank - 1 : MPI_PROC_NULL;
    int right = rank < ranks - 1 ? rank + 1 : MPI_PROC_NULL;

    /* The first and last cells are the neighbours'. */
    double initial[CELLS + 2] = {0}, now[CELLS + 2], next[CELLS + 2] = {0};
    double angle = PI / (CELLS * ranks + 1);
    for (int i = 1; i <= CELLS; i++)
        initial[i] = sin(angle * (rank * CELLS + i));
    memcpy(now, initial, sizeof now);

    for (int step = 0; step < STEPS; step++) {
        MPI_Sendrecv(&now[CELLS], 1, MPI_DOUBLE, right, 0, &now[0], 1, MPI_DOUBLE, left, 0,
                     MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        MPI_Sendrecv(&now[1], 1, MPI_DOUBLE, left, 0, &now[CELLS + 1], 1, MPI_DOUBLE, right, 0,
                     MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        for (int i = 1; i <= CELLS; i++)
            next[i] = now[i] + RATE * (now[i - 1] - 2 * now[i] + now[i + 1]);
        memcpy(now, next, sizeof now);
    }

    /* A sine keeps its shape and only fades, so the exact answer is known. */
    double fading = pow(1 - 2 * RATE * (1 - cos(angle)), STEPS), error = 0;
    for (int i = 1; i <= CELLS; i++)
        error += fabs(now[i] - fading * initial[i]);
    MPI_Allreduce(MPI_IN_PLACE, &error, 1, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD);
    int is_right = error < 1e-9;
    if (rank == 0)
        printf("%d ranks, %d steps: %.1f%% of the heat is left, with an error of %.1e: %s\n", ranks,
               STEPS, 100 * fading, error, is_right ? "correct" : "WRONG");
    MPI_Finalize();
    return !is_right;
}
