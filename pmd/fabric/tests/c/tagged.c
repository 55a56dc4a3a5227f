/* Tags and masks, directed receives, peek, claim, discard, cancel and truncation. */
#include "rig.h"

#define PEEK(end, more_flags, ...) TRECV(end, NULL, 0, .flags = FI_PEEK | (more_flags), __VA_ARGS__)

TEST(every_bit_counts_unless_ignored)
{
    struct end *a = OPEN(), *b = open_partner(a);
    const uint64_t tag = 0x5a5a5a5a5a5a5a5a;
    struct op *exact = TRECV(b, NULL, 0, .tag = tag), *masked[64];
    for (int bit = 0; bit < 64; bit++)
        masked[bit] = TRECV(b, NULL, 0, .tag = tag, .ignore = 1ULL << bit);
    for (int bit = 64; bit--;) {
        TSEND(a, NULL, 0, .tag = tag ^ 1ULL << bit);
        EQUAL(DONE(masked[bit])->tag, tag ^ 1ULL << bit);
    }
    CHECK(!exact->done);
    TSEND(a, NULL, 0, .tag = tag);
    DONE(exact);
}

TEST(ten_thousand_posted_and_unexpected)
{
    enum { MANY = 10000, STRIDE = 7919 };
    struct end *a = OPEN(), *b = open_partner(a);
    EACH(bool, posted_first, true, false) {
        uint64_t *sinks = zeros(MANY * sizeof *sinks);
        struct op *ops = zeros(MANY * sizeof *ops);
        for (int phase = 0; phase < 2; phase++) {
            for (uint64_t i = 0; i < MANY; i++) {
                uint64_t scattered = i * STRIDE % MANY;
                if (phase != posted_first)
                    TRECV(b, &sinks[i], 8, .tag = i << 20, .op = &ops[i]);
                else
                    POST(fi_tinject(a->ep, &scattered, 8, a->peer, scattered << 20));
            }
            deliver(a, b, 0);
        }
        for (uint64_t i = 0; i < MANY; i++) {
            EQUAL(DONE(&ops[i])->tag, i << 20);
            EQUAL(sinks[i], i);
        }
    }
}

TEST(directed_receives_pass_over_other_senders)
{
    struct end *b = OPEN(.caps = FI_DIRECTED_RECV), *a = open_partner(b);
    fi_addr_t from_a = b->peer;
    struct end *c = open_partner(b);
    EACH(size_t, len, PROTOCOLS) {
        char *sink = zeros(len);
        struct op *directed = TRECV(b, sink, len, .tag = 1, .peer = &from_a);
        TSEND(c, pattern(len, 1), len, .tag = 1);
        deliver(c, b, 0);
        CHECK(!directed->done);
        FAILS(PEEK(b, 0, .tag = 1, .peer = &from_a), FI_ENOMSG);
        TSEND(a, pattern(len, 2), len, .tag = 1);
        DONE(directed);
        HOLDS(sink, len, 2);
        receive_pattern(b, len, 1);
    }

    char got = 0;
    struct op *untagged = new_op();
    POST(fi_inject(c->ep, "c", 1, c->peer));
    deliver(c, b, 0);
    POST(fi_recv(b->ep, &got, 1, NULL, from_a, untagged));
    POST(fi_inject(a->ep, "a", 1, a->peer));
    DONE(untagged);
    EQUAL(got, 'a');
}

TEST(the_source_is_ignored_without_directed_recv)
{
    struct end *b = OPEN(), *a = open_partner(b);
    fi_addr_t itself = insert(b, b->name), nobody = 12345;
    EACH(fi_addr_t *, source, &itself, &nobody) {
        TSEND(a, NULL, 0);
        DONE(TRECV(b, NULL, 0, .peer = source));
    }
}

TEST(peek_describes_and_leaves_the_message)
{
    struct end *a = OPEN(.caps = FI_SOURCE), *b = open_partner(a);
    EACH(size_t, len, 0, PROTOCOLS) {
        FAILS(PEEK(b, 0, .tag = 0x17), FI_ENOMSG);
        TSEND(a, pattern(len, 0x17), len, .tag = 0x17, .data = 99, .flags = FI_REMOTE_CQ_DATA);
        deliver(a, b, 0);
        FAILS(PEEK(b, 0, .tag = 0x18), FI_ENOMSG);
        EACH(uint64_t, ignore, 0, 0xf) {
            struct op *peek = PEEK(b, 0, .tag = 0x17 & ~ignore, .ignore = ignore);
            EQUAL(DONE(peek)->flags & ~FI_PEEK, FI_RECV | FI_TAGGED | FI_REMOTE_CQ_DATA);
            EQUAL(peek->entry.len, len);
            EQUAL(peek->entry.tag, 0x17);
            EQUAL(peek->entry.data, 99);
            EQUAL(peek->source, b->peer);
        }
        receive_pattern(b, len, 0x17);
    }
}

TEST(claim_hides_the_message_from_others)
{
    struct end *a = OPEN(), *b = open_partner(a);
    EACH(size_t, len, 0, PROTOCOLS) {
        struct op *sent =
            TSEND(a, pattern(len, 1), len, .tag = 5, .data = 7, .flags = FI_REMOTE_CQ_DATA);
        TSEND(a, pattern(len, 2), len, .tag = 5);
        TSEND(a, pattern(len, 5), len, .tag = 5);
        deliver(a, b, 0);
        struct op *first = PEEK(b, FI_CLAIM, .tag = 5),
                  *second = PEEK(b, FI_CLAIM, .ignore = ANY_TAG);
        EQUAL(DONE(first)->len, len);
        EQUAL(DONE(second)->tag, 5);
        receive_pattern(b, len, 5);
        FAILS(PEEK(b, FI_CLAIM, .tag = 5), FI_ENOMSG);

        char *sink = zeros(len);
        EQUAL(DONE(TRECV(b, sink, len, .flags = FI_CLAIM, .op = second))->len, len);
        HOLDS(sink, len, 2);
        EQUAL(DONE(TRECV(b, sink, len, .flags = FI_CLAIM, .op = first))->tag, 5);
        EQUAL(first->entry.data, 7);
        HOLDS(sink, len, 1);
        DONE(sent);
    }
}

TEST(claim_of_nothing_is_refused)
{
    struct end *a = OPEN(), *b = open_partner(a);
    struct op *claim = new_op();
    struct fi_msg_tagged msg = {.addr = FI_ADDR_UNSPEC, .context = claim};
    REFUSED(fi_trecvmsg(b->ep, &msg, FI_CLAIM));
    REFUSED(fi_trecvmsg(b->ep, &msg, FI_DISCARD));

    TSEND(a, NULL, 0);
    deliver(a, b, 0);
    DONE(PEEK(b, FI_CLAIM, .op = claim));
    DONE(TRECV(b, NULL, 0, .flags = FI_CLAIM, .op = claim));
    REFUSED(fi_trecvmsg(b->ep, &msg, FI_CLAIM));
    msg.context = NULL;
    REFUSED(fi_trecvmsg(b->ep, &msg, FI_CLAIM));
}

TEST(discard_drops_the_message_and_frees_its_sender)
{
    struct end *a = OPEN(), *b = open_partner(a);
    EACH(size_t, len, PROTOCOLS) {
        EACH(uint64_t, first_step, FI_DISCARD, FI_CLAIM) {
            note("%zu bytes, flags %#lx", len, first_step);
            struct op *sent = TSEND(a, pattern(len, 1), len, .tag = 5, .flags = FI_MATCH_COMPLETE);
            deliver(a, b, 0);
            struct op *peek = PEEK(b, first_step, .tag = 5);
            EQUAL(DONE(peek)->len, len);
            char *ignored = zeros(len);
            if (first_step == FI_CLAIM)
                DONE(TRECV(b, ignored, len, .flags = FI_CLAIM | FI_DISCARD, .op = peek));
            DONE(sent);
            CHECK(is_zero(ignored, len));
            FAILS(PEEK(b, FI_DISCARD, .tag = 5), FI_ENOMSG);
        }
    }
}

TEST(cancel_takes_out_one_receive)
{
    struct end *a = OPEN(.caps = FI_DIRECTED_RECV), *b = open_partner(a);
    for (unsigned i = 0; i < 12; i++) {
        unsigned victim = i % 3;
        struct op *ops[3];
        char got[3] = {0};
        for (unsigned n = 0; n < 3; n++)
            ops[n] = TRECV(b, &got[n], 1, .tag = 4, .ignore = i / 3 & 1,
                           .peer = i / 6 ? &b->peer : NULL);
        OK(fi_cancel(&b->ep->fid, ops[victim]));
        EQUAL(FAILS(ops[victim], FI_ECANCELED)->flags, FI_RECV | FI_TAGGED);
        TSEND(a, "1", 1, .tag = 4);
        TSEND(a, "2", 1, .tag = 4);
        for (unsigned n = 0; n < 3; n++) {
            await(ops[n], n == victim ? FI_ECANCELED : 0);
            EQUAL(got[n], n == victim ? 0 : '1' + n - (n > victim));
        }
    }

    struct op *untagged = new_op();
    POST(fi_recv(b->ep, NULL, 0, NULL, FI_ADDR_UNSPEC, untagged));
    OK(fi_cancel(&b->ep->fid, untagged));
    EQUAL(FAILS(untagged, FI_ECANCELED)->flags, FI_RECV | FI_MSG);
}

TEST(cancel_too_late_changes_nothing)
{
    struct end *a = OPEN(), *b = open_partner(a);
    EACH(size_t, len, PROTOCOLS) {
        char *sink = zeros(len);
        struct op *sent = TSEND(a, pattern(len, 1), len);
        deliver(a, b, 0);
        struct op *matched = TRECV(b, sink, len);
        /* Providers differ on whether this is an error. */
        ssize_t status = fi_cancel(&b->ep->fid, matched);
        CHECK(status == 0 || status == -FI_ENOENT);
        DONE(matched);
        DONE(sent);
        HOLDS(sink, len, 1);
        EQUAL(fi_cancel(&b->ep->fid, matched), status);
    }
    deliver(a, b, 0);
}

TEST(truncation_fails_only_the_receive)
{
    struct end *a = OPEN(), *b = open_partner(a);
    EACH(size_t, len, 1, EAGER_MAX, COPIED, 2 * ZERO_COPY) {
        EACH(size_t, room, 0, len / 100, len / 2, len - 1) {
            EACH(bool, expected, true, false) {
                note("%zu bytes into %zu, expected %d", len, room, expected);
                char *sink = zeros(len);
                struct op *received = expected ? TRECV(b, sink, room, .ignore = 0xf) : NULL;
                struct op *sent =
                    TSEND(a, pattern(len, 1), len, .tag = 9, .data = 3, .flags = FI_REMOTE_CQ_DATA);
                deliver(a, b, 0);
                received = received ?: TRECV(b, sink, room, .ignore = 0xf);
                struct fi_cq_err_entry *entry = FAILS(received, FI_ETRUNC);
                EQUAL(entry->flags, FI_RECV | FI_TAGGED | FI_REMOTE_CQ_DATA);
                EQUAL(entry->len, room);
                EQUAL(entry->olen, len - room);
                CHECK(entry->tag == 9 && entry->data == 3);
                HOLDS(sink, room, 1);
                CHECK(is_zero(sink + room, len - room));
                DONE(sent);
            }
        }
    }
}
