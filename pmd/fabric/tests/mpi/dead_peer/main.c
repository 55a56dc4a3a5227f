/*
 * Four ranks. The last says who it is and waits to be killed, while each other waits for it in
 * another way. Those report their errors, check that they still reach each other, and exit with 3.
 */

#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "../support.h"

enum { VICTIM = 3, SURVIVORS = VICTIM, SURVIVED = 3 };

int main(int argc, char **argv)
{
    static const char *const waits[SURVIVORS] = {"receive", "synchronous send", "long send"};
    MPI_Comm survivors;
    start(&argc, &argv, MPI_THREAD_SINGLE);
    expect_equal(ranks, VICTIM + 1);
    MPI_Comm_split(WORLD, rank == VICTIM, rank, &survivors);
    MPI_Barrier(WORLD);
    if (rank == VICTIM) {
        printf("victim %d, child of %d\n", (int)getpid(), (int)getppid());
        /* Nobody sends this, but waiting keeps its endpoint going. */
        MPI_Recv(NULL, 0, MPI_BYTE, 0, 1, WORLD, MPI_STATUS_IGNORE);
        return 1;
    }

    unsigned char *bytes = zeros(ZERO_COPY);
    int outcome, sum;
    MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_RETURN);
    printf("the %s waits\n", waits[rank]);
    if (rank == 0)
        outcome = MPI_Recv(bytes, EAGER, MPI_BYTE, VICTIM, 0, WORLD, MPI_STATUS_IGNORE);
    else if (rank == 1)
        outcome = MPI_Ssend(bytes, EAGER, MPI_BYTE, VICTIM, 0, WORLD);
    else
        outcome = MPI_Send(bytes, ZERO_COPY, MPI_BYTE, VICTIM, 0, WORLD);
    expect(outcome != MPI_SUCCESS);
    printf("the %s failed\n", waits[rank]);

    MPI_Allreduce(&rank, &sum, 1, MPI_INT, MPI_SUM, survivors);
    expect_equal(sum, 0 + 1 + 2);
    if (rank == 0)
        printf("the survivors reach each other\n");
    free(bytes);
    /* MPI_Finalize would wait for the victim. */
    return SURVIVED;
}
