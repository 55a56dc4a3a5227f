/* FI_MULTI_RECV: one buffer for many untagged messages. */
#include "rig.h"

struct buffer {
    char *bytes, *filled_to;
    size_t len;
    bool released;
};

static struct end *a, *b;

static void open_both(size_t least, uint64_t cq_bind_flags)
{
    b = OPEN(.caps = FI_MULTI_RECV, .cq_bind_flags = cq_bind_flags, .disabled = true);
    OK(fi_setopt(&b->ep->fid, FI_OPT_ENDPOINT, FI_OPT_MIN_MULTI_RECV, &least, sizeof least));
    enable(b);
    a = open_partner(b);
    b->driving = UNREAD;

    size_t got = 0, len = sizeof got;
    OK(fi_getopt(&b->ep->fid, FI_OPT_ENDPOINT, FI_OPT_MIN_MULTI_RECV, &got, &len));
    CHECK(got == least && len == sizeof got);
}

static struct buffer *post_buffer(size_t len)
{
    struct buffer *buffer = zeros(sizeof *buffer);
    buffer->filled_to = buffer->bytes = zeros(buffer->len = len);
    struct fi_msg msg = {&(struct iovec){buffer->bytes, len}, NULL, 1, FI_ADDR_UNSPEC, buffer, 0};
    POST(fi_recvmsg(b->ep, &msg, FI_MULTI_RECV));
    return buffer;
}

static void send_numbered(size_t len, uint64_t number)
{
    POST(fi_senddata(a->ep, pattern(len, number), len, NULL, number, a->peer, new_op()));
}

/* Checks the next completion. A release may come with the last message, or by itself. */
static struct fi_cq_err_entry take(void)
{
    struct fi_cq_err_entry entry = next_entry(b->rx_cq);
    struct buffer *buffer = entry.op_context;
    CHECK(!buffer->released);
    buffer->released = entry.flags & FI_MULTI_RECV;
    if (entry.flags & FI_RECV && entry.err != FI_ECANCELED) {
        char *start = entry.buf;
        CHECK(start >= buffer->bytes && start + entry.len <= buffer->bytes + buffer->len);
        HOLDS(start, entry.len, entry.data);
    }
    return entry;
}

TEST(packs_messages_until_too_little_is_left)
{
    open_both(256, 0);
    EACH(bool, expected, true, false) {
        for (uint64_t i = 0; i < 8 && !expected; i++)
            send_numbered(256, i);
        drive_for_ms(50);
        struct buffer *buffers[] = {post_buffer(1100), post_buffer(1024)};
        for (uint64_t i = 0; i < 8 && expected; i++)
            send_numbered(256, i);

        uint64_t count = 0;
        while (count < 8 || !buffers[0]->released || !buffers[1]->released) {
            struct fi_cq_err_entry entry = take();
            EQUAL(entry.err, 0);
            if (entry.flags == FI_MULTI_RECV)
                continue;
            struct buffer *buffer = buffers[count / 4];
            CHECK(entry.op_context == buffer && (char *)entry.buf >= buffer->filled_to);
            CHECK(entry.len == 256 && entry.data == count++);
            buffer->filled_to = (char *)entry.buf + entry.len;
        }
    }
}

/* The last message is eager, and would complete before the long ones that precede it. */
TEST(is_released_only_after_its_long_messages)
{
    open_both(1024, 0);
    struct buffer *buffer = post_buffer(ZERO_COPY + COPIED + 2048);
    size_t lens[] = {ZERO_COPY, COPIED, 1500};
    for (uint64_t i = 0; i < COUNT(lens); i++)
        send_numbered(lens[i], i);
    unsigned seen = 0;
    while (!buffer->released) {
        struct fi_cq_err_entry entry = take();
        EQUAL(entry.err, 0);
        if (entry.flags & FI_RECV) {
            EQUAL(entry.len, lens[entry.data]);
            seen |= 1 << entry.data;
        }
    }
    EQUAL(seen, 7);
}

TEST(truncates_a_message_longer_than_the_buffer)
{
    open_both(64, 0);
    struct buffer *buffer = post_buffer(512);
    send_numbered(600, 1);
    struct fi_cq_err_entry entry = take();
    CHECK(entry.err == FI_ETRUNC && entry.len == 512 && entry.olen == 88);
    while (!buffer->released)
        take();
}

TEST(release_is_reported_despite_selective_completion)
{
    open_both(64, FI_SELECTIVE_COMPLETION);
    struct buffer *buffer = post_buffer(256);
    send_numbered(128, 0);
    send_numbered(128, 1);
    take();
    CHECK(buffer->released);
    HOLDS(buffer->bytes + 128, 128, 1);
}

TEST(can_be_cancelled_when_partly_full)
{
    open_both(64, 0);
    struct buffer *buffer = post_buffer(4096);
    send_numbered(128, 0);
    EQUAL(take().len, 128);
    OK(fi_cancel(&b->ep->fid, buffer));
    EQUAL(take().err, FI_ECANCELED);
    send_numbered(128, 1);
    struct buffer *next = post_buffer(4096);
    CHECK(take().op_context == next);
}
