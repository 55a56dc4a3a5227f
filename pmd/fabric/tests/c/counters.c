/* Counters of the operations that an endpoint starts. */
#include "rig.h"

enum { SENDS, RECEIVES, WRITES, READS, KINDS };

static struct end *a, *b;
static struct fid_cntr *counters[KINDS];
static uint64_t window, key;

/* Waits for those values, and checks that none is passed. */
static void reach(uint64_t (*read)(struct fid_cntr *), const uint64_t wanted[KINDS])
{
    for (int kind = 0; kind < KINDS; kind++)
        UNTIL(read(counters[kind]) >= wanted[kind]);
    drive_for_ms(20);
    for (int kind = 0; kind < KINDS; kind++)
        EQUAL(read(counters[kind]), wanted[kind]);
}
#define REACH(read, ...) (HERE, reach(read, (uint64_t[KINDS]){__VA_ARGS__}))

static void open_counted(uint64_t cq_bind_flags)
{
    a = OPEN(.caps = FI_RMA | FI_ATOMIC, .cq_bind_flags = cq_bind_flags, .disabled = true);
    uint64_t flags[KINDS] = {FI_SEND, FI_RECV, FI_WRITE, FI_READ};
    for (int kind = 0; kind < KINDS; kind++)
        counters[kind] = counter(a, FI_WAIT_UNSPEC, flags[kind]);
    enable(a);
    b = open_partner(a);
    window = (uintptr_t)zeros(ZERO_COPY);
    key = fi_mr_key(region(b, (void *)window, ZERO_COPY, ALL_ACCESS));
}

TEST(set_and_add)
{
    struct fid_cntr *cntr = counter(OPEN(), FI_WAIT_NONE, 0);
    CHECK(fi_cntr_read(cntr) == 0 && fi_cntr_readerr(cntr) == 0);
    OK(fi_cntr_set(cntr, 1ULL << 40) || fi_cntr_add(cntr, 5));
    OK(fi_cntr_seterr(cntr, 7) || fi_cntr_adderr(cntr, 2));
    EQUAL(fi_cntr_read(cntr), (1ULL << 40) + 5);
    EQUAL(fi_cntr_readerr(cntr), 9);
    OK(fi_cntr_add(cntr, UINT64_MAX));
    EQUAL(fi_cntr_read(cntr), (1ULL << 40) + 4);
}

static void count_each_kind(uint64_t cq_bind_flags)
{
    open_counted(cq_bind_flags);
    EACH(size_t, len, PROTOCOLS) {
        TSEND(a, pattern(len, 1), len, .tag = 1);
        receive_pattern(b, len, 1);
    }
    POST(fi_inject(a->ep, "x", 1, a->peer));
    POST(fi_tinject(a->ep, "x", 1, a->peer, 2));
    REACH(fi_cntr_read, 5, 0, 0, 0);

    EACH(size_t, len, PROTOCOLS) {
        TSEND(b, zeros(len), len);
        TRECV(a, zeros(len), len);
        POST(fi_write(a->ep, zeros(len), len, NULL, a->peer, window, key, new_op()));
    }
    POST(fi_inject_write(a->ep, "x", 1, a->peer, window, key));
    REACH(fi_cntr_read, 5, 3, 4, 0);

    uint64_t one = 1, result;
    EACH(size_t, len, PROTOCOLS)
        POST(fi_read(a->ep, zeros(len), len, NULL, a->peer, window, key, new_op()));
    POST(fi_inject_atomic(a->ep, &one, 1, a->peer, window, key, FI_UINT64, FI_SUM));
    POST(fi_fetch_atomic(a->ep, &one, 1, NULL, &result, NULL, a->peer, window, key, FI_UINT64,
                         FI_SUM, new_op()));
    REACH(fi_cntr_read, 5, 3, 5, 4);
    REACH(fi_cntr_readerr, 0, 0, 0, 0);
}

TEST(each_kind_counts_once)
{
    count_each_kind(0);
}

TEST(count_what_selective_completion_hides)
{
    count_each_kind(FI_SELECTIVE_COMPLETION);
}

TEST(errors_count_apart)
{
    open_counted(0);
    TSEND(b, "long", 4);
    FAILS(TRECV(a, zeros(1), 1), FI_ETRUNC);
    struct op *denied = new_op();
    POST(fi_write(a->ep, "x", 1, NULL, a->peer, window - 1, key, denied));
    EQUAL(fi_cntr_wait(counters[WRITES], 1, patience_ms()), -FI_EAVAIL);
    FAILS(denied, FI_EACCES);
    REACH(fi_cntr_readerr, 0, 1, 1, 0);
    REACH(fi_cntr_read, 0, 0, 0, 0);
}

TEST(a_peek_or_a_peers_write_is_no_receive)
{
    open_counted(0);
    TSEND(b, NULL, 0);
    deliver(b, a, 0);
    DONE(TRECV(a, NULL, 0, .flags = FI_PEEK));
    FAILS(TRECV(a, NULL, 0, .tag = 1, .flags = FI_PEEK), FI_ENOMSG);
    char *own_window = zeros(8);
    uint64_t own_key = fi_mr_key(region(a, own_window, 8, ALL_ACCESS));
    POST(fi_inject_writedata(b->ep, "x", 1, 5, b->peer, (uintptr_t)own_window, own_key));
    EQUAL(take_notice(a).entry.data, 5);
    REACH(fi_cntr_read, 0, 1, 0, 0);
}

TEST(reading_one_makes_progress)
{
    a = OPEN(.disabled = true);
    struct fid_cntr *both = counter(a, FI_WAIT_NONE, FI_SEND | FI_RECV);
    REFUSED(fi_ep_bind(a->ep, &counter(a, FI_WAIT_NONE, 0)->fid, FI_SEND));
    enable(a);
    b = open_partner(a);
    a->driving = STOPPED;
    char *sink = zeros(COPIED);
    TSEND(b, pattern(COPIED, 1), COPIED);
    TRECV(b, zeros(COPIED), COPIED);
    TRECV(a, sink, COPIED);
    TSEND(a, zeros(COPIED), COPIED);
    UNTIL(fi_cntr_read(both) == 2);
    HOLDS(sink, COPIED, 1);
}
