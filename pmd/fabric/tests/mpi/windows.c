/* One-sided communication: each kind of window, with each kind of epoch, on int and on long. */

#define _DEFAULT_SOURCE

#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "support.h"

enum flavour { CREATE, ALLOCATE, DYNAMIC };
enum epoch { FENCE, LOCK, PSCW };

/* The integers lie side by side, so an operation that is too wide spoils a neighbour. */
enum { SUM, TICKET, OWNER, SWAPPED, CONSTANT, MOST, LEAST, LOCKED, VECTOR, INTEGERS = VECTOR + 40 };

struct memory {
    long integers[INTEGERS];
    unsigned char before, inbox[COPIED], between, outbox[COPIED];
};

struct window {
    MPI_Win win;
    struct memory *own;
    /* Each rank's displacement of its memory, which is 0 unless the window is dynamic. */
    MPI_Aint *bases;
    MPI_Datatype type;
};

/* An int or a long, at its start. */
typedef long operand;

static size_t width(const struct window *w)
{
    return w->type == MPI_INT ? sizeof(int) : sizeof(long);
}

static long load(const struct window *w, const void *array, int index)
{
    const char *at = (const char *)array + index * width(w);
    int narrow;
    long wide;
    return w->type == MPI_INT ? *(int *)memcpy(&narrow, at, sizeof narrow)
                              : *(long *)memcpy(&wide, at, sizeof wide);
}

static void store(const struct window *w, void *array, int index, long value)
{
    int narrow = (int)value;
    const void *from = w->type == MPI_INT ? (void *)&narrow : (void *)&value;
    memcpy((char *)array + index * width(w), from, width(w));
}

/* Adding to this carries out of the low 32 bits: into a long's high half, and not out of an int. */
static long initial(const struct window *w)
{
    return w->type == MPI_INT ? -2 : 0x12345678fffffffe;
}

static MPI_Aint place(const struct window *w, int target, int index)
{
    return w->bases[target] + index * (MPI_Aint)width(w);
}

static void initialize(const struct window *w, struct memory *memory)
{
    fill(memory, sizeof *memory, -1);
    fill(memory->outbox, COPIED, rank);
    for (int i = 0; i < INTEGERS; i++)
        store(w, memory, i, initial(w));
}

static void reset(const struct window *w)
{
    MPI_Win_lock(MPI_LOCK_EXCLUSIVE, rank, 0, w->win);
    initialize(w, w->own);
    MPI_Win_unlock(rank, w->win);
    MPI_Barrier(WORLD);
}

static void expect_memory(const struct window *w, const struct memory *expected)
{
    MPI_Barrier(WORLD);
    MPI_Win_lock(MPI_LOCK_SHARED, rank, 0, w->win);
    for (int i = 0; i < INTEGERS; i++)
        expect_equal(load(w, w->own, i), load(w, expected, i));
    expect_bytes(w->own, expected, sizeof *expected);
    MPI_Win_unlock(rank, w->win);
}

static void begin(const struct window *w, enum epoch epoch)
{
    if (epoch == FENCE) {
        MPI_Win_fence(MPI_MODE_NOPRECEDE, w->win);
    } else if (epoch == LOCK) {
        MPI_Win_lock_all(0, w->win);
    } else {
        MPI_Group all;
        MPI_Win_get_group(w->win, &all);
        MPI_Win_post(all, 0, w->win);
        MPI_Win_start(all, 0, w->win);
        MPI_Group_free(&all);
    }
}

static void end(const struct window *w, enum epoch epoch)
{
    if (epoch == FENCE) {
        MPI_Win_fence(MPI_MODE_NOSUCCEED, w->win);
    } else if (epoch == LOCK) {
        MPI_Win_unlock_all(w->win);
    } else {
        MPI_Win_complete(w->win);
        MPI_Win_wait(w->win);
    }
}

/* The number of ranks whose `value` equals this one's. */
static int ranks_with(long value)
{
    long *all = zeros(ranks * sizeof *all);
    int count = 0;
    MPI_Allgather(&value, 1, MPI_LONG, all, 1, MPI_LONG, WORLD);
    for (int i = 0; i < ranks; i++)
        count += all[i] == value;
    free(all);
    return count;
}

/* Every rank tried to swap in its own mark. Gives that of the one that did. */
static long expect_one_winner(const struct window *w, long found, long mark)
{
    long own[2] = {found == initial(w), found == initial(w) ? mark : 0}, winners[2];
    MPI_Allreduce(own, winners, 2, MPI_LONG, MPI_SUM, WORLD);
    expect_equal(winners[0], 1);
    expect_equal(found, own[0] ? initial(w) : winners[1]);
    return winners[1];
}

/* Puts and gets go to the right. All ranks compete for the atomics of rank 0 and the last. */
static void operations(const struct window *w, enum epoch epoch)
{
    enum { ELEMENTS = INTEGERS - VECTOR };
    unsigned char *out = pattern(COPIED, ranks + rank), *in = zeros(COPIED);
    struct memory *expected = zeros(sizeof *expected);
    long first = initial(w), vector[ELEMENTS];
    int last = ranks - 1;
    operand one, mark, unowned, bid, ticket = 0, owner = 0, swapped = 0, constant = 0, least = 0;
    store(w, &one, 0, 1);
    store(w, &mark, 0, -100 - rank);
    store(w, &unowned, 0, first);
    /* All have one sign, since Open MPI 5.0 asks libfabric to compare them as unsigned. */
    store(w, &bid, 0, rank == last ? first + 1 : first - 1 - rank);
    for (int i = 0; i < ELEMENTS; i++)
        store(w, vector, i, i);

    reset(w);
    begin(w, epoch);
    MPI_Put(out, COPIED, MPI_BYTE, right, w->bases[right] + offsetof(struct memory, inbox), COPIED,
            MPI_BYTE, w->win);
    MPI_Get(in, COPIED, MPI_BYTE, right, w->bases[right] + offsetof(struct memory, outbox), COPIED,
            MPI_BYTE, w->win);
    MPI_Accumulate(&one, 1, w->type, 0, place(w, 0, SUM), 1, w->type, MPI_SUM, w->win);
    MPI_Accumulate(vector, ELEMENTS, w->type, last, place(w, last, VECTOR), ELEMENTS, w->type,
                   MPI_SUM, w->win);
    MPI_Accumulate(&bid, 1, w->type, 0, place(w, 0, MOST), 1, w->type, MPI_MAX, w->win);
    MPI_Fetch_and_op(&bid, &least, w->type, right, place(w, right, LEAST), MPI_MIN, w->win);
    MPI_Fetch_and_op(&one, &ticket, w->type, 0, place(w, 0, TICKET), MPI_SUM, w->win);
    MPI_Fetch_and_op(&mark, &swapped, w->type, right, place(w, right, SWAPPED), MPI_REPLACE,
                     w->win);
    MPI_Fetch_and_op(&one, &constant, w->type, right, place(w, right, CONSTANT), MPI_NO_OP, w->win);
    MPI_Compare_and_swap(&mark, &unowned, &owner, w->type, last, place(w, last, OWNER), w->win);
    end(w, epoch);

    expect_pattern(in, COPIED, right);
    expect_equal(load(w, &swapped, 0), first);
    expect_equal(load(w, &constant, 0), first);
    expect_equal(load(w, &least, 0), first);
    long turn = load(w, &ticket, 0) - first;
    expect(turn >= 0 && turn < ranks);
    expect_equal(ranks_with(turn), 1);
    long winner = expect_one_winner(w, load(w, &owner, 0), load(w, &mark, 0));

    initialize(w, expected);
    fill(expected->inbox, COPIED, ranks + left);
    store(w, expected, SWAPPED, -100 - left);
    if (left != last)
        store(w, expected, LEAST, first - 1 - left);
    if (rank == 0) {
        store(w, expected, MOST, first + 1);
        store(w, expected, SUM, first + ranks);
        store(w, expected, TICKET, first + ranks);
    }
    if (rank == last) {
        store(w, expected, OWNER, winner);
        for (int i = 0; i < ELEMENTS; i++)
            store(w, expected, VECTOR + i, first + (long)i * ranks);
    }
    expect_memory(w, expected);
    free(expected);
    free(in);
    free(out);
}

static operand *unreadable;

static void stall(int signal)
{
    (void)signal;
    usleep(500 * 1000);
    mprotect(unreadable, sizeof *unreadable, PROT_READ);
}

/*
 * The window's owner stalls in its own compare-and-swap or addition, as if it had lost its CPU, while
 * the others do theirs. If MPI lets the CPU and the card at the word together, two ranks are first.
 */
static void stalled_owner(const struct window *w, int is_addition)
{
    struct sigaction stalling = {.sa_handler = stall}, usual;
    operand mark, found = 0;
    unreadable = mmap(NULL, sizeof *unreadable, PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    expect(unreadable != MAP_FAILED);
    store(w, unreadable, 0, is_addition ? 1 : initial(w));
    store(w, &mark, 0, -100 - rank);

    reset(w);
    begin(w, LOCK);
    MPI_Barrier(WORLD);
    sigaction(SIGSEGV, &stalling, &usual);
    if (rank == 0)
        expect_equal(mprotect(unreadable, sizeof *unreadable, PROT_NONE), 0);
    else
        usleep(100 * 1000);
    if (is_addition)
        MPI_Fetch_and_op(unreadable, &found, w->type, 0, place(w, 0, TICKET), MPI_SUM, w->win);
    else
        MPI_Compare_and_swap(&mark, unreadable, &found, w->type, 0, place(w, 0, OWNER), w->win);
    end(w, LOCK);
    sigaction(SIGSEGV, &usual, NULL);

    if (is_addition)
        expect_equal(ranks_with(load(w, &found, 0)), 1);
    else
        expect_one_winner(w, load(w, &found, 0), load(w, &mark, 0));
    munmap(unreadable, sizeof *unreadable);
}

/* Only the lock keeps these increments from being lost. */
static void exclusion(const struct window *w)
{
    enum { TURNS = 2 };
    struct memory *expected = zeros(sizeof *expected);
    reset(w);
    for (int turn = 0; turn < TURNS; turn++) {
        operand count = 0;
        MPI_Win_lock(MPI_LOCK_EXCLUSIVE, 0, 0, w->win);
        MPI_Get(&count, 1, w->type, 0, place(w, 0, LOCKED), 1, w->type, w->win);
        MPI_Win_flush(0, w->win);
        store(w, &count, 0, load(w, &count, 0) + 1);
        MPI_Put(&count, 1, w->type, 0, place(w, 0, LOCKED), 1, w->type, w->win);
        MPI_Win_unlock(0, w->win);
    }
    initialize(w, expected);
    if (rank == 0)
        store(w, expected, LOCKED, initial(w) + TURNS * ranks);
    expect_memory(w, expected);
    free(expected);
}

static void run(enum flavour flavour)
{
    struct window w = {.bases = zeros(ranks * sizeof *w.bases)};
    struct memory *heap = w.own = zeros(sizeof *heap);
    if (flavour == CREATE) {
        MPI_Win_create(heap, sizeof *heap, 1, MPI_INFO_NULL, WORLD, &w.win);
    } else if (flavour == ALLOCATE) {
        MPI_Win_allocate(sizeof *w.own, 1, MPI_INFO_NULL, WORLD, &w.own, &w.win);
    } else {
        MPI_Aint base;
        MPI_Win_create_dynamic(MPI_INFO_NULL, WORLD, &w.win);
        MPI_Win_attach(w.win, heap, sizeof *heap);
        MPI_Get_address(heap, &base);
        MPI_Allgather(&base, 1, MPI_AINT, w.bases, 1, MPI_AINT, WORLD);
    }
    for (int is_long = 0; is_long <= 1; is_long++) {
        w.type = is_long ? MPI_LONG : MPI_INT;
        for (enum epoch epoch = FENCE; epoch <= PSCW; epoch++)
            operations(&w, epoch);
    }
    for (int is_addition = 0; is_addition <= 1; is_addition++)
        stalled_owner(&w, is_addition);
    exclusion(&w);
    if (flavour == DYNAMIC)
        MPI_Win_detach(w.win, heap);
    MPI_Win_free(&w.win);
    free(heap);
    free(w.bases);
}

static void created(void)
{
    run(CREATE);
}

static void allocated(void)
{
    run(ALLOCATE);
}

static void dynamic(void)
{
    run(DYNAMIC);
}

const struct test windows[] = {
    {"created", created},
    {"allocated", allocated},
    {"dynamic", dynamic},
    {0},
};
