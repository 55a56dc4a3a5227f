/* Every call that sends or receives, at lengths around each protocol's boundary. */
#include "rig.h"

enum call {
    PLAIN,
    VECTOR,
    MESSAGE,
    DATA,
    MESSAGE_DATA,
    INJECT,
    INJECT_DATA,
    MESSAGE_INJECT,
    CALLS
};
enum { RECEIVE_CALLS = MESSAGE + 1, GUARD = 64, LONGEST = (1 << 20) + 3 };
static const uint64_t TAG = 0xfedcba9876543210, CQ_DATA = 0x89abcdef;

struct side {
    struct end *end;
    char *buf;
    void *desc;
};

static uint64_t flags_of(enum call call)
{
    return call == MESSAGE_DATA ? FI_REMOTE_CQ_DATA : call == MESSAGE_INJECT ? FI_INJECT : 0;
}

static ssize_t send_untagged(enum call call, struct side s, size_t len, struct op *op)
{
    struct fid_ep *ep = s.end->ep;
    fi_addr_t to = s.end->peer;
    struct iovec iov = {s.buf, len};
    void **descs = s.desc ? &s.desc : NULL;
    switch (call) {
    case PLAIN: return fi_send(ep, s.buf, len, s.desc, to, op);
    case VECTOR: return fi_sendv(ep, &iov, descs, 1, to, op);
    case DATA: return fi_senddata(ep, s.buf, len, s.desc, CQ_DATA, to, op);
    case INJECT: return fi_inject(ep, s.buf, len, to);
    case INJECT_DATA: return fi_injectdata(ep, s.buf, len, CQ_DATA, to);
    default:
        return fi_sendmsg(ep, &(struct fi_msg){&iov, descs, 1, to, op, CQ_DATA}, flags_of(call));
    }
}

static ssize_t send_tagged(enum call call, struct side s, size_t len, struct op *op)
{
    struct iovec iov = {s.buf, len};
    struct fi_msg_tagged m = {&iov, s.desc ? &s.desc : NULL, 1, s.end->peer, TAG, 0, op, CQ_DATA};
    switch (call) {
    case PLAIN: return fi_tsend(s.end->ep, s.buf, len, s.desc, m.addr, TAG, op);
    case VECTOR: return fi_tsendv(s.end->ep, &iov, m.desc, 1, m.addr, TAG, op);
    case DATA: return fi_tsenddata(s.end->ep, s.buf, len, s.desc, CQ_DATA, m.addr, TAG, op);
    case INJECT: return fi_tinject(s.end->ep, s.buf, len, m.addr, TAG);
    case INJECT_DATA: return fi_tinjectdata(s.end->ep, s.buf, len, CQ_DATA, m.addr, TAG);
    default: return fi_tsendmsg(s.end->ep, &m, flags_of(call));
    }
}

static ssize_t receive(uint64_t kind, enum call call, struct side s, size_t len, struct op *op)
{
    struct fid_ep *ep = s.end->ep;
    fi_addr_t any = FI_ADDR_UNSPEC;
    struct iovec iov = {s.buf, len};
    void **descs = s.desc ? &s.desc : NULL;
    if (kind == FI_MSG)
        return call == PLAIN    ? fi_recv(ep, s.buf, len, s.desc, any, op)
               : call == VECTOR ? fi_recvv(ep, &iov, descs, 1, any, op)
                                : fi_recvmsg(ep, &(struct fi_msg){&iov, descs, 1, any, op, 0}, 0);
    struct fi_msg_tagged msg = {&iov, descs, 1, any, TAG, 0, op, 0};
    return call == PLAIN    ? fi_trecv(ep, s.buf, len, s.desc, any, TAG, 0, op)
           : call == VECTOR ? fi_trecvv(ep, &iov, descs, 1, any, TAG, 0, op)
                            : fi_trecvmsg(ep, &msg, 0);
}

static void exchange(uint64_t kind, enum call call, struct side from, struct side to, size_t len)
{
    static unsigned round;
    enum call receive_call = ++round % RECEIVE_CALLS;
    bool expected = random_below(2);
    size_t room = len + random_below(2) * (GUARD / 2);
    note("send call %d, receive call %d, %zu bytes, %s, desc at sender %d and receiver %d", call,
         receive_call, len, expected ? "expected" : "unexpected", !!from.desc, !!to.desc);
    fill(from.buf, len, round);
    memset(to.buf, 0, len + GUARD);

    struct op *sent = new_op(), *received = new_op();
    if (expected)
        POST(receive(kind, receive_call, to, room, received));
    POST((kind == FI_MSG ? send_untagged : send_tagged)(call, from, len, sent));
    if (call >= INJECT)
        memset(from.buf, 0, len);
    if (!expected) {
        deliver(from.end, to.end, 0);
        POST(receive(kind, receive_call, to, room, received));
    }
    if (call != INJECT && call != INJECT_DATA) {
        EQUAL(DONE(sent)->flags & ~FI_REMOTE_CQ_DATA, FI_SEND | kind);
        memset(from.buf, 0, len); /* The buffer is ours again. */
    }

    bool has_data = call == DATA || call == MESSAGE_DATA || call == INJECT_DATA;
    struct fi_cq_err_entry *entry = DONE(received);
    EQUAL(entry->flags, FI_RECV | kind | (has_data ? FI_REMOTE_CQ_DATA : 0));
    EQUAL(entry->len, len);
    CHECK(!has_data || entry->data == CQ_DATA);
    CHECK(kind == FI_MSG || entry->tag == TAG);
    HOLDS(to.buf, len, round);
    CHECK(is_zero(to.buf + len, GUARD));
}

static void every_call(uint64_t kind)
{
    struct end *a = OPEN(), *b = open_partner(a);
    char *source = zeros(LONGEST), *sink = zeros(LONGEST + GUARD);
    void *source_desc = fi_mr_desc(region(a, source, LONGEST, FI_SEND));
    void *sink_desc = fi_mr_desc(region(b, sink, LONGEST + GUARD, FI_RECV));
    EACH(size_t, len, 0, 1, 8, 31, 65, 1000, 4096, EAGER_MAX - 1, EAGER_MAX, EAGER_MAX + 1,
         2 * EAGER_MAX, 2 * EAGER_MAX + 1, ZERO_COPY_MIN - 1, ZERO_COPY_MIN, LONGEST) {
        enum call calls = len <= EAGER_MAX ? CALLS : INJECT;
        for (unsigned i = 0; i < calls * 4; i++) {
            /* Each call with each use of descs is too slow for long messages. */
            if (len > 2 * EAGER_MAX + 1 && i % 3 != len % 3)
                continue;
            struct side from = {a, source, i & 1 ? source_desc : NULL};
            struct side to = {b, sink, i & 2 ? sink_desc : NULL};
            exchange(kind, i / 4, from, to, len);
        }
    }
}

TEST(every_untagged_call)
{
    every_call(FI_MSG);
}

TEST(every_tagged_call)
{
    every_call(FI_TAGGED);
}

/* The card's inline data, and its scatter to the CQE, have boundaries of their own. */
TEST(every_short_length)
{
    struct end *a = OPEN(), *b = open_partner(a);
    struct side from = {a, zeros(600), NULL}, to = {b, zeros(600 + GUARD), NULL};
    for (size_t len = 0; len <= 600; len++)
        exchange(FI_TAGGED, len % 2 ? INJECT_DATA : PLAIN, from, to, len);
}

TEST(too_long_to_inject)
{
    struct end *a = OPEN(), *b = open_partner(a);
    struct side from = {a, zeros(EAGER_MAX + 1), NULL};
    EACH(enum call, call, INJECT, INJECT_DATA, MESSAGE_INJECT) {
        EQUAL(send_untagged(call, from, EAGER_MAX + 1, NULL), -FI_EMSGSIZE);
        EQUAL(send_tagged(call, from, EAGER_MAX + 1, NULL), -FI_EMSGSIZE);
    }
    EQUAL(send_tagged(PLAIN, from, a->info->ep_attr->max_msg_size + 1, NULL), -FI_EMSGSIZE);
    deliver(a, b, EAGER);
}

TEST(vectors_of_none_and_of_two)
{
    struct end *a = OPEN(), *b = open_partner(a);
    struct op *sent = new_op(), *received = new_op();
    POST(fi_recvv(b->ep, NULL, NULL, 0, FI_ADDR_UNSPEC, received));
    POST(fi_sendv(a->ep, NULL, NULL, 0, a->peer, sent));
    DONE(sent);
    EQUAL(DONE(received)->len, 0);

    struct iovec two[] = {{zeros(8), 8}, {zeros(8), 8}};
    EQUAL(fi_sendv(a->ep, two, NULL, 2, a->peer, NULL), -FI_EINVAL);
    EQUAL(fi_tsendv(a->ep, two, NULL, 2, a->peer, 0, NULL), -FI_EINVAL);
    EQUAL(fi_recvv(b->ep, two, NULL, 2, FI_ADDR_UNSPEC, NULL), -FI_EINVAL);
    EQUAL(fi_trecvv(b->ep, two, NULL, 2, FI_ADDR_UNSPEC, 0, 0, NULL), -FI_EINVAL);
}

TEST(tagged_and_untagged_never_match)
{
    struct end *a = OPEN(), *b = open_partner(a);
    struct op *tagged = TRECV(b, zeros(8), 8, .ignore = ANY_TAG), *untagged = new_op();
    POST(fi_inject(a->ep, "1", 1, a->peer));
    PENDING(tagged);
    POST(fi_tinject(a->ep, "22", 2, a->peer, 0));
    EQUAL(DONE(tagged)->len, 2);
    POST(fi_tinject(a->ep, "333", 3, a->peer, 0));
    POST(fi_recv(b->ep, zeros(8), 8, NULL, FI_ADDR_UNSPEC, untagged));
    EQUAL(DONE(untagged)->len, 1);
    POST(fi_recv(b->ep, zeros(8), 8, NULL, FI_ADDR_UNSPEC, untagged = new_op()));
    PENDING(untagged);
}

TEST(to_itself)
{
    struct end *a = OPEN(.one_cq = true);
    a->peer = insert(a, a->name);
    EACH(size_t, len, 0, PROTOCOLS)
        deliver(a, a, len);
}

TEST(more_is_only_a_hint)
{
    struct end *a = OPEN(), *b = open_partner(a);
    for (uint64_t tag = 0; tag < 10; tag++)
        TSEND(a, pattern(EAGER, tag), EAGER, .tag = tag,
              .flags = tag < 9 ? FI_MORE : FI_COMPLETION);
    for (uint64_t tag = 0; tag < 10; tag++)
        receive_pattern(b, EAGER, tag);
}

/* Each end needs credit and buffers to answer the other, while its own sends use them up. */
TEST(many_long_ones_both_ways_at_once)
{
    enum { EACH_WAY = 40 };
    struct end *a = OPEN(), *b = open_partner(a);
    struct op *ops[4 * EACH_WAY];
    char *sinks[2 * EACH_WAY];
    size_t lens[] = {EAGER_MAX, COPIED, ZERO_COPY_MIN - 1, ZERO_COPY, EAGER_MAX + 1};
    for (unsigned i = 0; i < 2 * EACH_WAY; i++) {
        size_t len = lens[i % COUNT(lens)];
        ops[2 * i] = TSEND(i % 2 ? a : b, pattern(len, i), len, .tag = i);
    }
    for (unsigned i = 2 * EACH_WAY; i--;)
        ops[2 * i + 1] = TRECV(i % 2 ? b : a, sinks[i] = zeros(ZERO_COPY), ZERO_COPY, .tag = i);
    for (unsigned i = 0; i < 2 * EACH_WAY; i++) {
        DONE(ops[2 * i]);
        EQUAL(DONE(ops[2 * i + 1])->len, lens[i % COUNT(lens)]);
        HOLDS(sinks[i], lens[i % COUNT(lens)], i);
    }
}

/* As after MPI_Send, when the program goes on to compute. */
TEST(injected_ones_arrive_with_no_more_progress)
{
    setenv("FI_CXPMD_DCIS", "2", true);
    struct end *a = OPEN(), *peers[6];
    for (size_t i = 0; i < COUNT(peers); i++)
        peers[i] = open_partner(a);
    a->driving = STOPPED;
    EACH(size_t, len, EAGER, EAGER_MAX) {
        for (fi_addr_t to = 0; to < COUNT(peers); to++)
            POST(fi_tinject(a->ep, pattern(len, to), len, to, to));
        for (size_t i = 0; i < COUNT(peers); i++)
            receive_pattern(peers[i], len, i);
    }
}

/* A copy needs the sender's software, and a read by the receiver's card does not. */
static void check_protocol(struct end *a, struct end *b, size_t len, bool with_descs, bool is_read)
{
    note("%zu bytes, descs %d", len, with_descs);
    char *source = pattern(len, 1), *sink = zeros(len);
    void *source_desc = with_descs ? fi_mr_desc(region(a, source, len, FI_SEND)) : NULL;
    void *sink_desc = with_descs ? fi_mr_desc(region(b, sink, len, FI_RECV)) : NULL;
    struct op *sent = TSEND(a, source, len, .desc = source_desc);
    deliver(a, b, 0);
    a->driving = STOPPED;
    struct op *received = TRECV(b, sink, len, .desc = sink_desc);
    if (is_read)
        DONE(received);
    else
        PENDING(received);
    a->driving = DISPATCHED;
    DONE(sent);
    DONE(received);
    HOLDS(sink, len, 1);
}

TEST(long_ones_are_read_with_no_copy)
{
    struct end *a = OPEN(), *b = open_partner(a);
    check_protocol(a, b, ZERO_COPY_MIN - 1, false, false);
    check_protocol(a, b, ZERO_COPY_MIN, false, true);
    check_protocol(a, b, EAGER_MAX + 1, true, true);
}

TEST(the_least_length_for_no_copy_is_a_setting)
{
    setenv("FI_CXPMD_ZERO_COPY_MIN", "20000", true);
    struct end *a = OPEN(), *b = open_partner(a);
    check_protocol(a, b, 19999, false, false);
    check_protocol(a, b, 20000, false, true);
}

/* As after MPI_Recv. Each sender still needs the receiver's answer, and there are too few DCIs. */
TEST(received_ones_complete_with_no_more_progress)
{
    setenv("FI_CXPMD_DCIS", "1", true);
    struct end *b = OPEN(), *senders[4];
    for (size_t i = 0; i < COUNT(senders); i++)
        senders[i] = open_partner(b);
    EACH(size_t, len, EAGER_MAX + 1, ZERO_COPY) {
        struct op *sent[COUNT(senders)], *received[COUNT(senders)];
        for (size_t i = 0; i < COUNT(senders); i++) {
            received[i] = TRECV(b, zeros(len), len);
            sent[i] = TSEND(senders[i], zeros(len), len);
        }
        b->driving = DISPATCHED;
        for (size_t i = 0; i < COUNT(senders); i++)
            DONE(received[i]);
        b->driving = STOPPED;
        for (size_t i = 0; i < COUNT(senders); i++)
            DONE(sent[i]);
    }
}
