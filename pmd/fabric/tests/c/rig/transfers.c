/* Posts tagged operations, and awaits completions. */
#include "rig.h"

static const uint64_t DELIVERY_TAG = 0xde11000000000000;

struct op *new_op(void)
{
    return zeros(sizeof(struct op));
}

static struct fi_msg_tagged message(struct transfer *t, struct iovec *iov, fi_addr_t default_peer)
{
    t->op = t->op ?: new_op();
    t->op->done = false;
    *iov = (struct iovec){t->buf, t->len};
    return (struct fi_msg_tagged){
        .msg_iov = iov,
        .desc = &t->desc,
        .iov_count = t->buf ? 1 : 0,
        .addr = t->peer ? *t->peer : default_peer,
        .tag = t->tag,
        .ignore = t->ignore,
        .context = t->op,
        .data = t->data,
    };
}

struct op *tsend(struct end *end, struct transfer t)
{
    struct iovec iov;
    struct fi_msg_tagged msg = message(&t, &iov, end->peer);
    if (t.flags)
        POST(fi_tsendmsg(end->ep, &msg, t.flags));
    else
        POST(fi_tsend(end->ep, t.buf, t.len, t.desc, msg.addr, t.tag, t.op));
    return t.op;
}

struct op *trecv(struct end *end, struct transfer t)
{
    struct iovec iov;
    struct fi_msg_tagged msg = message(&t, &iov, FI_ADDR_UNSPEC);
    if (t.flags)
        POST(fi_trecvmsg(end->ep, &msg, t.flags));
    else
        POST(fi_trecv(end->ep, t.buf, t.len, t.desc, msg.addr, t.tag, t.ignore, t.op));
    return t.op;
}

struct fi_cq_err_entry *await(struct op *op, int error)
{
    UNTIL(op->done);
    if (op->entry.err != error)
        fail("it completed with \"%s\", not \"%s\"", fi_strerror(op->entry.err),
             fi_strerror(error));
    return &op->entry;
}

struct op take_notice(struct end *end)
{
    UNTIL(end->notice_count > 0);
    struct op oldest = end->notices[0];
    memmove(end->notices, end->notices + 1, --end->notice_count * sizeof oldest);
    return oldest;
}

struct fi_cq_err_entry next_entry(struct fid_cq *cq)
{
    struct fi_cq_err_entry entry = {0};
    ssize_t count;
    UNTIL((count = fi_cq_read(cq, &entry, 1)) != -FI_EAGAIN);
    EQUAL(count == -FI_EAVAIL ? fi_cq_readerr(cq, &entry, 0) : count, 1);
    return entry;
}

void deliver(struct end *from, struct end *to, size_t len)
{
    struct op *sent =
        TSEND(from, pattern(len, DELIVERY_TAG), len, .tag = DELIVERY_TAG, .flags = FI_COMPLETION);
    receive_pattern(to, len, DELIVERY_TAG);
    DONE(sent);
}

void send_pattern(struct end *end, size_t len, uint64_t tag)
{
    DONE(TSEND(end, pattern(len, tag), len, .tag = tag));
}

void receive_pattern(struct end *end, size_t len, uint64_t tag)
{
    void *buf = zeros(len);
    EQUAL(DONE(TRECV(end, buf, len, .tag = tag, .flags = FI_COMPLETION))->len, len);
    HOLDS(buf, len, tag);
}

void check_pending(struct op *op)
{
    drive_for_ms(100);
    if (op->done)
        fail("it completed too soon, with \"%s\"", fi_strerror(op->entry.err));
}
