/* CQ formats, error entries, completion levels and selective completion. */
#include "rig.h"

TEST(formats_have_their_own_sizes)
{
    static const size_t sizes[] = {
        [FI_CQ_FORMAT_CONTEXT] = sizeof(struct fi_cq_entry),
        [FI_CQ_FORMAT_MSG] = sizeof(struct fi_cq_msg_entry),
        [FI_CQ_FORMAT_DATA] = sizeof(struct fi_cq_data_entry),
        [FI_CQ_FORMAT_TAGGED] = sizeof(struct fi_cq_tagged_entry),
    };
    for (enum fi_cq_format format = FI_CQ_FORMAT_CONTEXT; format <= FI_CQ_FORMAT_TAGGED; format++) {
        note("format %d", format);
        struct end *a = OPEN(), *b = OPEN(.format = format);
        b->driving = UNREAD;
        a->peer = insert(a, b->name);
        struct op *ops[3];
        for (size_t i = 0; i < COUNT(ops); i++) {
            ops[i] = TRECV(b, zeros(8), 8, .tag = 10 + i);
            DONE(TSEND(a, "abc", i, .tag = 10 + i, .data = 20 + i,
                       .flags = FI_REMOTE_CQ_DATA | FI_MATCH_COMPLETE));
        }

        size_t size = sizes[format];
        char *entries = zeros(4 * sizeof(struct fi_cq_tagged_entry));
        EQUAL(fi_cq_read(b->rx_cq, entries, 2), 2);
        CHECK(is_zero(entries + 2 * size, size));
        EQUAL(fi_cq_read(b->rx_cq, entries + 2 * size, 2), 1);
        CHECK(is_zero(entries + 3 * size, size));
        EQUAL(fi_cq_read(b->rx_cq, entries, 1), -FI_EAGAIN);
        for (size_t i = 0; i < COUNT(ops); i++) {
            struct fi_cq_tagged_entry got = {0};
            memcpy(&got, entries + i * size, size);
            struct fi_cq_tagged_entry wanted = {
                ops[i], FI_RECV | FI_TAGGED | FI_REMOTE_CQ_DATA, i, got.buf, 20 + i, 10 + i};
            OK(memcmp(&got, &wanted, size));
        }
        close_ends();
    }
}

TEST(error_data_stays_in_the_callers_buffer)
{
    struct end *b = OPEN();
    b->driving = UNREAD;
    EQUAL(fi_cq_readerr(b->rx_cq, &(struct fi_cq_err_entry){0}, 0), -FI_EAGAIN);
    EACH(size_t, room, 0, 4, 256) {
        struct op *op = TRECV(b, NULL, 0);
        OK(fi_cancel(&b->ep->fid, op));
        UNTIL(fi_cq_read(b->rx_cq, &(struct fi_cq_tagged_entry){0}, 1) == -FI_EAVAIL);

        /* As a program built for 1.17: its entry is shorter, and so is its fi_cq_readerr. */
        size_t old_size = offsetof(struct fi_cq_err_entry, err_data_size) + sizeof(size_t);
        struct fi_cq_err_entry *entry = zeros(old_size + 64);
        char *data = zeros(room + 64);
        entry->err_data = data;
        entry->err_data_size = room;
        EQUAL(b->rx_cq->ops->readerr(b->rx_cq, entry, 0), 1);
        CHECK(entry->op_context == op && entry->err == FI_ECANCELED);
        CHECK(is_zero((char *)entry + old_size, 64) && is_zero(data + room, 64));
        CHECK(room == 0 || (entry->err_data == data && entry->err_data_size <= room));

        char text[9] = {0};
        CHECK(strlen(fi_cq_strerror(b->rx_cq, entry->prov_errno, entry->err_data, NULL, 0)) > 0);
        CHECK(fi_cq_strerror(b->rx_cq, entry->prov_errno, entry->err_data, text, 8));
        CHECK(text[0] && !text[7] && !text[8]);
    }
}

TEST(a_small_cq_loses_nothing)
{
    enum { MANY = 300 };
    struct end *a = OPEN(.cq_size = 4), *b = open_partner(a);
    struct op *ops = zeros(2 * MANY * sizeof *ops);
    a->driving = b->driving = UNREAD;
    /* The provider may push back instead of growing, and then the CQs must be read. */
    for (int i = 0; i < MANY; i++) {
        if (fi_trecv(b->ep, NULL, 0, NULL, FI_ADDR_UNSPEC, i, 0, &ops[i]) != 0) {
            b->driving = DISPATCHED;
            TRECV(b, NULL, 0, .tag = i, .op = &ops[i]);
        }
        if (fi_tsend(a->ep, NULL, 0, NULL, a->peer, i, &ops[MANY + i]) != 0) {
            a->driving = DISPATCHED;
            TSEND(a, NULL, 0, .tag = i, .op = &ops[MANY + i]);
        }
    }
    drive_for_ms(100);
    a->driving = b->driving = DISPATCHED;
    for (int i = 0; i < 2 * MANY; i++)
        DONE(&ops[i]);
}

TEST(sends_and_receives_go_to_their_own_cqs)
{
    struct end *a = OPEN();
    a->peer = insert(a, a->name);
    a->driving = UNREAD;
    EACH(size_t, len, PROTOCOLS) {
        struct op *sent = TSEND(a, zeros(len), len), *received = TRECV(a, zeros(len), len);
        CHECK(next_entry(a->tx_cq).op_context == sent);
        CHECK(next_entry(a->rx_cq).op_context == received);
    }
}

TEST(an_eager_send_needs_nothing_of_the_peers_software)
{
    struct end *a = OPEN(), *b = open_partner(a);
    EACH(uint64_t, level, FI_COMPLETION, FI_INJECT_COMPLETE, FI_TRANSMIT_COMPLETE) {
        b->driving = STOPPED;
        DONE(TSEND(a, pattern(EAGER_MAX, 1), EAGER_MAX, .tag = 1, .flags = level));
        b->driving = DISPATCHED;
        receive_pattern(b, EAGER_MAX, 1);
    }
}

static void check_delivery_complete(struct end *a, uint64_t flags)
{
    struct end *b = open_partner(a);
    EACH(size_t, len, PROTOCOLS) {
        char *sink = zeros(len);
        TRECV(b, sink, len);
        b->driving = STOPPED;
        struct op *sent = TSEND(a, pattern(len, 1), len, .flags = flags);
        PENDING(sent);
        /* Each end in turn, so that the receiver cannot catch up before the check. */
        while (!sent->done) {
            fi_cq_read(b->rx_cq, NULL, 0);
            drive();
        }
        DONE(sent);
        HOLDS(sink, len, 1);
        b->driving = DISPATCHED;
    }
}

TEST(delivery_complete_means_placed)
{
    check_delivery_complete(OPEN(), FI_DELIVERY_COMPLETE);
    check_delivery_complete(OPEN(.tx_op_flags = FI_DELIVERY_COMPLETE), 0);
}

TEST(match_complete_waits_for_a_receive)
{
    struct end *a = OPEN(), *b = open_partner(a);
    EACH(size_t, len, 0, PROTOCOLS) {
        struct op *sent = TSEND(a, pattern(len, 1), len, .tag = 1, .flags = FI_MATCH_COMPLETE);
        deliver(a, b, 0);
        DONE(TRECV(b, NULL, 0, .tag = 1, .flags = FI_PEEK));
        PENDING(sent);
        receive_pattern(b, len, 1);
        DONE(sent);
    }
}

TEST(selective_completion_reports_what_was_asked_and_errors)
{
    struct end *a = OPEN(.cq_bind_flags = FI_SELECTIVE_COMPLETION), *b = open_partner(a);
    EACH(size_t, len, PROTOCOLS) {
        struct op *quiet_receive = TRECV(b, zeros(len), len, .tag = 1);
        struct op *asked_send = TSEND(a, zeros(len), len, .tag = 1, .flags = FI_COMPLETION);
        struct op *quiet_send = TSEND(a, pattern(len, 2), len, .tag = 2);
        receive_pattern(b, len, 2);
        DONE(asked_send);
        struct op *too_short = TRECV(b, zeros(1), 1, .tag = 3);
        TSEND(a, zeros(len), len, .tag = 3);
        FAILS(too_short, FI_ETRUNC);
        PENDING(quiet_send);
        CHECK(!quiet_receive->done);
    }
}

TEST(default_flags_can_be_changed)
{
    struct end *a = OPEN(.cq_bind_flags = FI_SELECTIVE_COMPLETION, .tx_op_flags = FI_COMPLETION);
    struct end *b = open_partner(a);
    DONE(TSEND(a, NULL, 0));
    /* An inject has no completion whatever the defaults, and fi_tsendmsg's flags replace them. */
    POST(fi_tinject(a->ep, NULL, 0, a->peer, 0));
    PENDING(TSEND(a, NULL, 0, .flags = FI_TRANSMIT_COMPLETE));

    uint64_t flags = FI_TRANSMIT;
    OK(fi_control(&a->ep->fid, FI_GETOPSFLAG, &flags));
    CHECK(flags & FI_COMPLETION);
    OK(fi_control(&a->ep->fid, FI_SETOPSFLAG, &(uint64_t){FI_TRANSMIT}));
    struct op *quiet = TSEND(a, NULL, 0);
    PENDING(quiet);
    OK(fi_control(&b->ep->fid, FI_SETOPSFLAG, &(uint64_t){FI_RECV | FI_COMPLETION}));
    DONE(TRECV(b, NULL, 0));
    REFUSED(fi_control(&a->ep->fid, FI_GETOPSFLAG, &(uint64_t){FI_TRANSMIT | FI_RECV}));
}
