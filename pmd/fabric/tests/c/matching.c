/* Random sends, receives, peeks and cancels, against a matcher that searches two plain lists. */
#include "rig.h"

enum { STEPS = 1500, SENDERS = 3, ANY_SENDER = SENDERS, TAGS = 8 };

/* A send or a receive. A message's bytes are the pattern of its step. */
struct item {
    bool is_send, waiting;
    unsigned sender;
    uint64_t tag, ignore;
    size_t len;
    char *buf;
    struct op *op;
    struct item *match;
};

static struct item items[STEPS];
static struct end *receiver, *senders[SENDERS];
static fi_addr_t sources[SENDERS + 1];

static bool accepts(const struct item *receive, const struct item *send)
{
    return ((receive->tag ^ send->tag) & ~receive->ignore) == 0 &&
           (receive->sender == ANY_SENDER || receive->sender == send->sender);
}

static struct item *oldest_counterpart(struct item *item)
{
    for (struct item *old = items; old < item; old++)
        if (old->waiting && old->is_send != item->is_send &&
            (item->is_send ? accepts(old, item) : accepts(item, old)))
            return old;
    return NULL;
}

static void match_or_queue(struct item *item)
{
    struct item *other = item->match = oldest_counterpart(item);
    item->waiting = !other;
    if (other) {
        other->waiting = false;
        other->match = item;
    }
}

/* Returns once all that `sender` has sent has arrived. No tagged receive can take this marker. */
static void flush(unsigned sender)
{
    struct op *marker = new_op();
    POST(fi_inject(senders[sender]->ep, NULL, 0, senders[sender]->peer));
    POST(fi_recv(receiver->ep, NULL, 0, NULL, sources[sender], marker));
    DONE(marker);
}

static void send_one(struct item *item, unsigned *last_sender)
{
    /* Only one sender's messages are ordered, so the last one's must arrive first. */
    if (random_below(4) == 0) {
        flush(*last_sender);
        *last_sender = random_below(SENDERS);
    }
    unsigned kind = random_below(40);
    *item = (struct item){.is_send = true, .sender = *last_sender, .tag = random_below(TAGS)};
    item->len = kind == 0  ? ZERO_COPY
                : kind < 5 ? EAGER_MAX + random_below(9000)
                           : random_below(300);
    item->op = TSEND(senders[item->sender], pattern(item->len, item - items), item->len,
                     .tag = item->tag, .data = item - items, .flags = FI_REMOTE_CQ_DATA);
    match_or_queue(item);
}

static void choose_filter(struct item *item)
{
    item->tag = random_below(TAGS);
    item->ignore = random_below(3) ? 0 : random_below(TAGS);
    item->sender = random_below(2) ? ANY_SENDER : random_below(SENDERS);
}

static struct op *post(struct item *item, uint64_t flags)
{
    return TRECV(receiver, item->buf, item->len, .tag = item->tag, .ignore = item->ignore,
                 .peer = &sources[item->sender], .flags = flags);
}

static void receive_one(struct item *item)
{
    item->buf = zeros(item->len = ZERO_COPY);
    item->op = post(item, 0);
    match_or_queue(item);
}

static void peek(struct item *item)
{
    struct item *found = oldest_counterpart(item);
    if (found)
        EQUAL(DONE(post(item, FI_PEEK))->data, found - items);
    else
        FAILS(post(item, FI_PEEK), FI_ENOMSG);
}

static void cancel(struct item *item)
{
    if (item->waiting && !item->is_send) {
        OK(fi_cancel(&receiver->ep->fid, item->op));
        FAILS(item->op, FI_ECANCELED);
        item->waiting = false;
    }
}

static void check_outcomes(void)
{
    unsigned matches = 0;
    for (struct item *item = items; item < items + STEPS; item++) {
        note("step %td", item - items);
        struct item *send = item->match;
        if (item->is_send || !send)
            continue;
        matches++;
        EQUAL(DONE(item->op)->data, send - items);
        EQUAL(item->op->entry.tag, send->tag);
        EQUAL(item->op->entry.len, send->len);
        EQUAL(item->op->source, sources[send->sender]);
        HOLDS(item->buf, send->len, send - items);
        DONE(send->op);
    }
    CHECK(matches > STEPS / 4);
    for (struct item *item = items; item < items + STEPS; item++)
        cancel(item);
}

static void compare_with_the_lists(void)
{
    receiver = OPEN(.caps = FI_DIRECTED_RECV | FI_SOURCE);
    for (unsigned i = 0; i < SENDERS; i++) {
        senders[i] = open_partner(receiver);
        sources[i] = receiver->peer;
    }
    sources[ANY_SENDER] = FI_ADDR_UNSPEC;

    unsigned last_sender = 0;
    for (unsigned step = 0; step < STEPS; step++) {
        note("step %u", step);
        struct item *item = &items[step];
        /* Sends and receives lead in turn, so that both lists grow long. */
        if (random_below(100) < (step / 150 % 2 ? 70 : 25)) {
            send_one(item, &last_sender);
            continue;
        }
        choose_filter(item);
        unsigned choice = random_below(10);
        if (choice >= 2) {
            receive_one(item);
            continue;
        }
        flush(last_sender);
        if (choice == 0)
            peek(item);
        else
            cancel(&items[step - random_below(step < 20 ? step + 1 : 20)]);
    }
    flush(last_sender);
    check_outcomes();
}

TEST(agrees_with_two_lists)
{
    compare_with_the_lists();
}

TEST(agrees_with_one_dci_and_irregular_timing)
{
    setenv("FI_CXPMD_DEVICES", "emu,timing=irregular,seed=1", true);
    setenv("FI_CXPMD_DCIS", "1", true);
    compare_with_the_lists();
}
