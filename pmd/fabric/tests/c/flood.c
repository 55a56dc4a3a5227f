/* Unexpected messages slow their senders, within a bound of memory, and none is lost. */
#include <malloc.h>

#include "rig.h"

enum { LIMIT = 1 << 20, FLOOD_TAG = 1, QUIET_MS = 300 };

static struct end *open_receiver(void)
{
    char limit[20];
    snprintf(limit, sizeof limit, "%d", LIMIT);
    setenv("FI_CXPMD_UNEXPECTED_MAX", limit, true);
    return OPEN(.caps = FI_DIRECTED_RECV, .wait_obj = FI_WAIT_FD);
}

static size_t heap(void)
{
    struct mallinfo2 info = mallinfo2();
    return info.uordblks + info.hblkhd;
}

static bool try_inject(struct end *from, size_t len, uint64_t number)
{
    char bytes[EAGER_MAX];
    fill(bytes, len, number);
    ssize_t status = fi_tinjectdata(from->ep, bytes, len, number, from->peer, FLOOD_TAG);
    CHECK(status == 0 || status == -FI_EAGAIN);
    return status == 0;
}

/* Sends until it has been refused for a while, and returns how many went. */
static uint64_t flood(struct end *from, size_t len, uint64_t most)
{
    uint64_t sent = 0;
    for (long long last = now_ms(); now_ms() - last < QUIET_MS; drive()) {
        while (try_inject(from, len, sent)) {
            CHECK(++sent <= most);
            last = now_ms();
        }
    }
    return sent;
}

/* Receives `count` in order, while the sender goes on from number `sent`. */
static void drain(struct end *from, struct end *to, size_t len, uint64_t sent, uint64_t count)
{
    char sink[EAGER_MAX];
    struct op op;
    for (uint64_t number = 0; number < count; number++) {
        TRECV(to, sink, len, .tag = FLOOD_TAG, .peer = &to->peer, .op = &op);
        for (long long start = now_ms(); !op.done; drive()) {
            while (sent < count && try_inject(from, len, sent))
                sent++;
            check_deadline(start, "the flood's next message");
        }
        EQUAL(DONE(&op)->data, number);
        HOLDS(sink, len, number);
    }
}

TEST(slows_its_sender_and_spares_another)
{
    struct end *b = open_receiver(), *c = open_partner(b), *a = open_partner(b);
    EACH(size_t, len, 0, 1000, EAGER_MAX) {
        note("%zu bytes", len);
        size_t cost = len + OVERHEAD, before = heap();
        uint64_t sent = flood(a, len, (LIMIT + CREDIT) / cost + 1);
        CHECK(heap() < before + 2 * LIMIT);

        /* More than the other's credit, so the full receiver must return some. */
        for (int i = 0; i < 2 * CREDIT / EAGER_MAX; i++)
            deliver(c, b, EAGER_MAX);
        EACH(size_t, other_len, PROTOCOLS) {
            deliver(c, b, other_len);
            deliver(b, a, other_len);
        }
        drain(a, b, len, sent, 3 * LIMIT / cost);
    }
}

/* Its answers and its data must not wait behind the credit that its flood has used up. */
TEST(a_slowed_sender_finishes_its_long_messages)
{
    struct end *b = open_receiver(), *a = open_partner(b);
    struct op *copied = TSEND(a, pattern(COPIED, 2), COPIED, .tag = 2);
    struct op *read = TSEND(a, pattern(ZERO_COPY, 3), ZERO_COPY, .tag = 3);
    uint64_t sent = flood(a, EAGER_MAX, 2 * LIMIT / EAGER_MAX);
    receive_pattern(b, COPIED, 2);
    receive_pattern(b, ZERO_COPY, 3);
    DONE(copied);
    DONE(read);
    EACH(size_t, len, PROTOCOLS)
        deliver(b, a, len);
    drain(a, b, EAGER_MAX, sent, sent + 1);
}

enum { SENDERS = 12 };
static struct end *senders[SENDERS];

/* Their credit together is more than the limit. */
static void flood_from_many(struct end *to, uint64_t sent[SENDERS])
{
    for (int i = 0; i < SENDERS; i++)
        deliver(senders[i] = open_partner(to), to, 0);
    size_t before = heap();
    for (long long last = now_ms(); now_ms() - last < QUIET_MS; drive()) {
        for (int i = 0; i < SENDERS; i++) {
            if (try_inject(senders[i], EAGER_MAX, sent[i])) {
                CHECK(++sent[i] < 2 * LIMIT / EAGER_MAX);
                last = now_ms();
            }
        }
    }
    /* The senders and the model share this heap, and get as much again as the limit. */
    CHECK(heap() < before + 2 * LIMIT + SENDERS * CREDIT);
}

TEST(many_senders_stay_within_their_credit)
{
    struct end *b = open_receiver();
    uint64_t sent[SENDERS] = {0};
    flood_from_many(b, sent);
    struct fid *fid = &b->rx_cq->fid;
    UNTIL(fi_trywait(b->fabric, &fid, 1) == 0 && !is_readable(fid, 20));

    deliver(open_partner(b), b, EAGER_MAX);

    uint64_t next[SENDERS] = {0}, left = 0;
    for (int i = 0; i < SENDERS; i++)
        left += sent[i];
    for (char sink[EAGER_MAX]; left; left--) {
        struct op *op = TRECV(b, sink, EAGER_MAX, .tag = FLOOD_TAG);
        HOLDS(sink, EAGER_MAX, DONE(op)->data);
        int i = 0;
        while (i < SENDERS && !(next[i] == op->entry.data && next[i] < sent[i]))
            i++;
        CHECK(i < SENDERS);
        next[i]++;
    }
}

TEST(a_receiver_that_makes_no_progress_is_not_dead)
{
    /* Eight timeouts are then 0.5 s. */
    setenv("FI_CXPMD_TIMEOUT", "14", true);
    struct end *b = open_receiver(), *a = open_partner(b);
    b->driving = STOPPED;
    struct op *waiting = TSEND(a, pattern(COPIED, 2), COPIED, .tag = 2);
    uint64_t sent = flood(a, 0, CREDIT / OVERHEAD + 1);
    struct end *c = OPEN();
    fi_addr_t to_c = insert(a, c->name);
    TSEND(a, pattern(COPIED, 3), COPIED, .tag = 3, .peer = &to_c);
    receive_pattern(c, COPIED, 3);
    drive_for_ms(2500);
    CHECK(!waiting->done);
    b->driving = DISPATCHED;
    drain(a, b, 0, sent, 2 * sent);
    receive_pattern(b, COPIED, 2);
    DONE(waiting);
}

TEST(of_long_messages_is_bounded_too)
{
    struct end *b = open_receiver(), *a = open_partner(b);
    size_t len = EAGER_MAX + 1, most = (LIMIT + CREDIT) / OVERHEAD + 1, sent = 0;
    char *source = pattern(len, FLOOD_TAG), *sink = zeros(len);
    struct op *ops = zeros((most + 1) * sizeof *ops);
    for (long long last = now_ms(); now_ms() - last < QUIET_MS; drive()) {
        while (fi_tsend(a->ep, source, len, NULL, a->peer, FLOOD_TAG, &ops[sent]) == 0) {
            CHECK(++sent <= most);
            last = now_ms();
        }
    }
    struct op *last = NULL;
    for (size_t i = 0; i < sent; i++)
        last = i % 16 ? TRECV(b, NULL, 0, .tag = FLOOD_TAG, .flags = FI_PEEK | FI_DISCARD)
                      : TRECV(b, sink, len, .tag = FLOOD_TAG);
    DONE(last);
    for (size_t i = 0; i < sent; i++)
        DONE(&ops[i]);
    HOLDS(sink, len, FLOOD_TAG);
}

TEST(returning_credit_wakes_a_sleeping_sender)
{
    struct end *b = open_receiver(), *a = open_partner(b);
    b->driving = STOPPED;
    uint64_t sent = flood(a, EAGER_MAX, CREDIT / EAGER_MAX);
    struct fid *fid = &a->tx_cq->fid;
    a->driving = STOPPED;
    UNTIL(fi_trywait(a->fabric, &fid, 1) == 0);
    b->driving = DISPATCHED;
    UNTIL(is_readable(fid, 0));
    a->driving = DISPATCHED;
    drain(a, b, EAGER_MAX, sent, sent + 1);
}
