/* Reads and writes of a peer's memory. */
#include "rig.h"

enum call { PLAIN, VECTOR, MESSAGE, INJECT, MESSAGE_INJECT };
enum { WINDOW = 1 << 20, GUARD = 64 };

static struct end *a, *b;
static char *window;
static uint64_t key;

static void open_both(struct wishes wishes)
{
    wishes.caps |= FI_RMA;
    HERE;
    b = open_partner(a = open_end(wishes));
    window = zeros(WINDOW);
    key = fi_mr_key(region(b, window, WINDOW, FI_REMOTE_READ | FI_REMOTE_WRITE));
}

static ssize_t access_by(enum call call, uint64_t way, struct transfer t, char *remote,
                         uint64_t key)
{
    uint64_t addr = (uintptr_t)remote;
    struct iovec iov = {t.buf, t.len};
    struct fi_rma_iov target = {addr, t.len, key};
    fi_addr_t peer = t.peer ? *t.peer : a->peer;
    struct fi_msg_rma msg = {&iov, &t.desc, 1, peer, &target, 1, t.op, t.data};
    if (way == FI_READ)
        return call == PLAIN    ? fi_read(a->ep, t.buf, t.len, t.desc, peer, addr, key, t.op)
               : call == VECTOR ? fi_readv(a->ep, &iov, &t.desc, 1, peer, addr, key, t.op)
                                : fi_readmsg(a->ep, &msg, t.flags);
    switch (call) {
    case PLAIN: return fi_write(a->ep, t.buf, t.len, t.desc, peer, addr, key, t.op);
    case VECTOR: return fi_writev(a->ep, &iov, &t.desc, 1, peer, addr, key, t.op);
    case INJECT: return fi_inject_write(a->ep, t.buf, t.len, peer, addr, key);
    default: return fi_writemsg(a->ep, &msg, t.flags | (call == MESSAGE_INJECT ? FI_INJECT : 0));
    }
}

static struct op *post(enum call call, uint64_t way, struct transfer t, char *remote, uint64_t key)
{
    t.op = new_op();
    POST(access_by(call, way, t, remote, key));
    return t.op;
}

#define WRITE(remote, key, ...) post(MESSAGE, FI_WRITE, TRANSFER(__VA_ARGS__), remote, key)
#define READ(remote, key, ...) post(MESSAGE, FI_READ, TRANSFER(__VA_ARGS__), remote, key)

TEST(every_call_needs_nothing_of_the_targets_software)
{
    open_both((struct wishes){0});
    b->driving = STOPPED;
    char *local = zeros(WINDOW), *remote = window + 3;
    void *registered = fi_mr_desc(region(a, local, WINDOW, FI_READ | FI_WRITE));
    uint64_t seed = 0;
    EACH(size_t, len, 0, 1, 8, 65, 1000, EAGER_MAX, EAGER_MAX + 1, COPIED, ZERO_COPY) {
        for (enum call call = PLAIN; call <= (len <= EAGER_MAX ? MESSAGE_INJECT : MESSAGE);
             call++) {
            EACH(void *, desc, NULL, registered) {
                note("call %d, %zu bytes, desc %d", call, len, !!desc);
                fill(local, len, ++seed);
                struct op *op =
                    post(call, FI_WRITE, TRANSFER(local, len, .desc = desc), remote, key);
                if (call >= INJECT)
                    memset(local, 0, len);
                if (call != INJECT)
                    EQUAL(DONE(op)->flags, FI_RMA | FI_WRITE);

                memset(local, 0, len + GUARD);
                op = post(call, FI_READ, TRANSFER(local, len, .desc = desc), remote, key);
                EQUAL(DONE(op)->flags, FI_RMA | FI_READ);
                HOLDS(local, len, seed);
                HOLDS(remote, len, seed);
                CHECK(is_zero(local + len, GUARD) && is_zero(remote + len, GUARD) &&
                      is_zero(window, 3));
            }
        }
    }
}

TEST(cq_data_follows_the_bytes_and_takes_no_receive)
{
    open_both((struct wishes){.caps = FI_SOURCE});
    struct op *bystander = new_op();
    POST(fi_recv(b->ep, zeros(8), 8, NULL, FI_ADDR_UNSPEC, bystander));
    uint64_t data = 0xfedc0000, addr = (uintptr_t)window;
    EACH(size_t, len, 0, PROTOCOLS) {
        EACH(enum call, call, PLAIN, MESSAGE, len <= EAGER_MAX ? INJECT : PLAIN) {
            note("call %d, %zu bytes", call, len);
            char *source = pattern(len, ++data);
            struct op *op = new_op();
            if (call == PLAIN)
                POST(fi_writedata(a->ep, source, len, NULL, data, a->peer, addr, key, op));
            else if (call == INJECT)
                POST(fi_inject_writedata(a->ep, source, len, data, a->peer, addr, key));
            else
                op = WRITE(window, key, source, len, .data = data, .flags = FI_REMOTE_CQ_DATA);

            struct op notice = take_notice(b);
            EQUAL(DONE(&notice)->flags, FI_RMA | FI_REMOTE_WRITE | FI_REMOTE_CQ_DATA);
            EQUAL(notice.entry.data, data);
            HOLDS(window, len, data);
            if (call != INJECT)
                EQUAL(DONE(op)->flags & ~FI_REMOTE_CQ_DATA, FI_RMA | FI_WRITE);
        }
    }
    CHECK(!bystander->done);
}

TEST(a_send_follows_a_write)
{
    setenv("FI_CXPMD_DEVICES", "emu,timing=irregular,seed=2", true);
    open_both((struct wishes){.msg_order = FI_ORDER_SAW});
    EACH(size_t, len, PROTOCOLS, WINDOW) {
        WRITE(window, key, pattern(len, len), len);
        TSEND(a, NULL, 0);
        DONE(TRECV(b, NULL, 0));
        HOLDS(window, len, len);
    }
}

TEST(writes_and_reads_keep_their_order)
{
    setenv("FI_CXPMD_DEVICES", "emu,timing=irregular,seed=3", true);
    open_both((struct wishes){.msg_order = FI_ORDER_WAW | FI_ORDER_RAW});
    CHECK(a->info->ep_attr->max_order_waw_size >= ZERO_COPY);
    CHECK(a->info->ep_attr->max_order_raw_size >= ZERO_COPY);
    for (uint64_t round = 0; round < 12; round += 3) {
        char *sink = zeros(ZERO_COPY);
        WRITE(window, key, pattern(ZERO_COPY, round), ZERO_COPY);
        WRITE(window + ZERO_COPY - COPIED, key, pattern(COPIED, round + 1), COPIED);
        WRITE(window + ZERO_COPY - EAGER, key, pattern(EAGER, round + 2), EAGER);
        DONE(READ(window, key, sink, ZERO_COPY));
        HOLDS(sink, ZERO_COPY - COPIED, round);
        HOLDS(sink + ZERO_COPY - COPIED, COPIED - EAGER, round + 1);
        HOLDS(sink + ZERO_COPY - EAGER, EAGER, round + 2);
    }
}

TEST(more_at_once_than_its_queue_holds)
{
    open_both((struct wishes){0});
    size_t count = 2 * a->info->tx_attr->size + 1;
    CHECK(count * 8 <= WINDOW);
    char *source = pattern(count * 8, 1), *sink = zeros(count * 8);
    struct op **reads = zeros(count * sizeof *reads);
    for (size_t i = 0; i < count; i++)
        WRITE(window + 8 * i, key, source + 8 * i, 8);
    for (size_t i = 0; i < count; i++)
        reads[i] = READ(window + 8 * i, key, sink + 8 * i, 8);
    for (size_t i = 0; i < count; i++)
        DONE(reads[i]);
    HOLDS(sink, count * 8, 1);
}

static void check_denied(uint64_t way, char *remote, uint64_t bad_key)
{
    char *local = pattern(8, 1);
    EQUAL(FAILS(post(PLAIN, way, TRANSFER(local, 8), remote, bad_key), FI_EACCES)->flags,
          FI_RMA | way);
    HOLDS(local, 8, 1);
    CHECK(is_zero(window, WINDOW));
    /* The peer is not dead for it. */
    DONE(READ(window, key, local, 8));
    deliver(a, b, EAGER);
}

TEST(a_wrong_key_range_or_right_is_denied)
{
    open_both((struct wishes){0});
    struct fid_mr *closed;
    OK(fi_mr_reg(b->domain, window, 8, ALL_ACCESS, 0, 0, 0, &closed, NULL));
    uint64_t stale = fi_mr_key(closed);
    DONE(READ(window, stale, zeros(8), 8));
    OK(fi_close(&closed->fid));

    EACH(uint64_t, way, FI_WRITE, FI_READ) {
        uint64_t other_right = way == FI_WRITE ? FI_REMOTE_READ : FI_REMOTE_WRITE;
        note("%s", way == FI_WRITE ? "write" : "read");
        check_denied(way, window, key ^ 0x5500);
        check_denied(way, window, stale);
        check_denied(way, window - 1, key);
        check_denied(way, window + WINDOW - 7, key);
        check_denied(way, window, fi_mr_key(region(b, window, 8, other_right)));
        check_denied(way, window,
                     fi_mr_key(region(b, window, 8, FI_SEND | FI_RECV | FI_READ | FI_WRITE)));
    }
}

TEST(a_keys_upper_half_is_not_dropped)
{
    open_both((struct wishes){0});
    struct transfer t = TRANSFER(pattern(8, 1), 8, .op = new_op());
    if (access_by(PLAIN, FI_WRITE, t, window, key | 1ULL << 40) == 0)
        FAILS(t.op, FI_EACCES);
    deliver(a, b, 0);
    CHECK(is_zero(window, 8));
}

TEST(a_denial_spares_other_peers_and_tells_the_truth)
{
    setenv("FI_CXPMD_DCIS", "1", true);
    open_both((struct wishes){0});
    fi_addr_t to_b = a->peer;
    struct end *c = open_partner(a);
    struct op *before = WRITE(window, key, pattern(8, 1), 8, .peer = &to_b);
    struct op *denied = WRITE(window + WINDOW, key, zeros(8), 8, .peer = &to_b), *behind[8];
    for (size_t i = 0; i < COUNT(behind); i++) {
        behind[i] = WRITE(window + 8 + 8 * i, key, pattern(8, i), 8, .peer = &to_b);
        TSEND(a, pattern(EAGER, i), EAGER, .tag = i);
    }
    DONE(before);
    FAILS(denied, FI_EACCES);
    for (size_t i = 0; i < COUNT(behind); i++) {
        receive_pattern(c, EAGER, i);
        UNTIL(behind[i]->done);
        /* It may have been posted only after the denial. */
        if (behind[i]->entry.err == 0)
            HOLDS(window + 8 + 8 * i, 8, i);
        else
            CHECK(behind[i]->entry.err == FI_ECANCELED && is_zero(window + 8 + 8 * i, 8));
    }
}

/* Whatever was behind the denial, credit and answers to the peer's long messages are not lost. */
TEST(messages_go_on_after_many_denials)
{
    open_both((struct wishes){0});
    for (int round = 0; round < 12; round++) {
        note("round %d", round);
        char *sink = zeros(COPIED);
        struct op *from_b = TSEND(b, pattern(COPIED, 7), COPIED, .tag = 7), *sent[6];
        deliver(b, a, 0);
        struct op *denied = WRITE(window + WINDOW, key, zeros(8), 8);
        struct op *received = TRECV(a, sink, COPIED, .tag = 7);
        for (size_t i = 0; i < COUNT(sent); i++)
            sent[i] = TSEND(a, pattern(EAGER_MAX, i), EAGER_MAX, .tag = i);
        FAILS(denied, FI_EACCES);
        for (size_t i = 0; i < COUNT(sent); i++) {
            UNTIL(sent[i]->done);
            if (sent[i]->entry.err == 0)
                receive_pattern(b, EAGER_MAX, i);
            else
                FAILS(sent[i], FI_ECANCELED);
        }
        UNTIL(received->done && from_b->done);
        if (received->entry.err == 0)
            HOLDS(sink, COPIED, 7);
    }
    EACH(size_t, len, PROTOCOLS)
        deliver(a, b, len);
}

TEST(a_failed_inject_is_reported)
{
    open_both((struct wishes){0});
    POST(fi_inject_write(a->ep, "x", 1, a->peer, (uintptr_t)window + WINDOW, key));
    EQUAL(take_notice(a).entry.err, FI_EACCES);
}

TEST(bad_arguments_are_refused)
{
    open_both((struct wishes){0});
    EQUAL(access_by(INJECT, FI_WRITE, TRANSFER(window, EAGER_MAX + 1), window, key), -FI_EMSGSIZE);
    EQUAL(access_by(PLAIN, FI_READ, TRANSFER(window, (1 << 30) + 1), window, key), -FI_EMSGSIZE);
    REFUSED(access_by(MESSAGE, FI_WRITE, TRANSFER(window, 8, .flags = FI_FENCE), window, key));

    struct iovec iov[] = {{zeros(8), 8}, {zeros(8), 8}};
    struct fi_rma_iov targets[] = {{(uintptr_t)window, 4, key}, {(uintptr_t)window + 8, 4, key}};
    EQUAL(fi_writev(a->ep, iov, NULL, 2, a->peer, (uintptr_t)window, key, NULL), -FI_EINVAL);
    EACH(size_t, count, 1, 2) {
        struct fi_msg_rma msg = {iov, NULL, 1, a->peer, targets, count, NULL, 0};
        EQUAL(fi_writemsg(a->ep, &msg, 0), -FI_EINVAL);
        EQUAL(fi_readmsg(a->ep, &msg, 0), -FI_EINVAL);
    }
}

/* More is flushed behind each denial than one round of progress reports. */
TEST(denials_do_not_garble_a_message_that_is_being_copied)
{
    setenv("FI_CXPMD_ZERO_COPY_MIN", "1000000000", true);
    open_both((struct wishes){0});
    enum { LEN = 4 << 20 };
    char *sink = zeros(LEN);
    struct op *sent = TSEND(a, pattern(LEN, 1), LEN);
    deliver(a, b, 0);
    struct op *received = TRECV(b, sink, LEN);
    for (int denials = 0; denials < 8; denials++) {
        struct op *denied = WRITE(window + WINDOW, key, zeros(8), 8);
        UNTIL(denied->done);
        CHECK(denied->entry.err == FI_EACCES);
    }
    DONE(sent);
    DONE(received);
    HOLDS(sink, LEN, 1);
}

TEST(cq_data_beyond_the_cqs_size_is_not_lost)
{
    enum { MANY = 6000 };
    open_both((struct wishes){.cq_size = 8});
    b->driving = UNREAD;
    uint64_t sent = 0;
    for (uint64_t taken = 0; taken < MANY; taken++) {
        while (sent < MANY &&
               fi_inject_writedata(a->ep, "x", 1, sent, a->peer, (uintptr_t)window, key) == 0)
            sent++;
        if (taken == 0)
            drive_for_ms(100);
        EQUAL(next_entry(b->rx_cq).data, taken);
        if (taken % 16 == 0)
            drive();
    }
}
