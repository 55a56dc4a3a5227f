/* Several threads at once. */
#include <pthread.h>

#include "rig.h"

enum { THREADS = 4, ROUNDS = 150 };

static struct end *a, *b;

struct shared_op {
    _Atomic int completions;
    size_t len;
};

/* Any thread may take any thread's completion. */
static void read_cq(struct fid_cq *cq)
{
    struct fi_cq_tagged_entry entries[4];
    ssize_t count = fi_cq_read(cq, entries, COUNT(entries));
    CHECK(count > 0 || count == -FI_EAGAIN);
    for (ssize_t i = 0; i < count; i++) {
        struct shared_op *op = entries[i].op_context;
        op->len = entries[i].len;
        EQUAL(op->completions++, 0);
    }
    if (count < 0)
        usleep(20);
}

static void read_both(struct end *from, struct end *to)
{
    read_cq(from->tx_cq);
    read_cq(to->rx_cq);
}

static void exchange(struct end *from, struct end *to, uint64_t tag, unsigned round)
{
    size_t len = round % 50 == 1 ? ZERO_COPY : round % 10 == 2 ? COPIED : round;
    char *source = pattern(len, tag + round), *sink = zeros(len);
    struct shared_op sent = {0}, received = {0};
    struct fid_mr *mr = NULL;
    if (round % 4 == 2)
        OK(fi_mr_reg(from->domain, source, len, FI_SEND, 0, 0, 0, &mr, NULL));
    void *desc = mr ? fi_mr_desc(mr) : NULL;

    ssize_t status;
    UNTIL_WITH(read_both(from, to), (status = fi_tsend(from->ep, source, len, desc, from->peer, tag,
                                                       &sent)) != -FI_EAGAIN);
    OK(status);
    OK(fi_trecv(to->ep, sink, len, NULL, FI_ADDR_UNSPEC, tag, 0, &received));
    UNTIL_WITH(read_both(from, to), sent.completions && received.completions);
    EQUAL(received.len, len);
    HOLDS(sink, len, tag + round);
    if (mr)
        OK(fi_close(&mr->fid));
}

static void in_threads(void *(*body)(void *))
{
    pthread_t threads[THREADS];
    for (uintptr_t i = 0; i < THREADS; i++)
        OK(pthread_create(&threads[i], NULL, body, (void *)i));
    for (int i = 0; i < THREADS; i++)
        OK(pthread_join(threads[i], NULL));
}

static struct fid_cntr *sends;

static void *share_two_ends(void *index)
{
    for (unsigned round = 0; round < ROUNDS; round++) {
        exchange(round % 3 ? a : b, round % 3 ? b : a, (uintptr_t)index << 32, round);
        OK(fi_cntr_add(sends, 1000));
    }
    return NULL;
}

TEST(share_endpoints_cqs_and_a_counter)
{
    a = OPEN(.threading = FI_THREAD_SAFE, .disabled = true);
    sends = counter(a, FI_WAIT_NONE, FI_SEND);
    enable(a);
    b = open_partner(a);
    in_threads(share_two_ends);
    EQUAL(fi_cntr_read(sends), THREADS * (ROUNDS * 1000 + ROUNDS * 2 / 3));
}

static void *come_and_go(void *index)
{
    for (unsigned round = 0; round < 5; round++) {
        struct end visitor = *a;
        open_endpoint(&visitor);
        visitor.peer = insert(a, visitor.name);
        for (unsigned i = 0; i < 5; i++)
            exchange(&visitor, &visitor, (uintptr_t)index, i);
        close_endpoint(&visitor);
        OK(fi_av_remove(a->av, &visitor.peer, 1, 0));
    }
    return NULL;
}

TEST(open_and_close_endpoints_on_a_busy_cq)
{
    a = OPEN(.threading = FI_THREAD_SAFE);
    in_threads(come_and_go);
}

static struct end *own_ends[THREADS];

static void *use_own_domain(void *index)
{
    struct end *end = own_ends[(uintptr_t)index];
    end->peer = insert(end, end->name);
    for (unsigned round = 0; round < ROUNDS; round++)
        exchange(end, end, 1, round);
    return NULL;
}

/* FI_THREAD_DOMAIN takes no lock, yet the domains share a device. */
TEST(each_has_a_domain_of_its_own)
{
    for (int i = 0; i < THREADS; i++)
        own_ends[i] = OPEN(.threading = FI_THREAD_DOMAIN);
    in_threads(use_own_domain);
}
