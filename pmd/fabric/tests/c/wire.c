/* Three processes, each with its own card, on a switch that may lose and reorder frames. */
#include "rig.h"

enum { CHILDREN = 2, MESSAGES = 60, SUMS = 40 };

static size_t length(unsigned number)
{
    return number % 30 == 7 ? ZERO_COPY : number % 10 == 3 ? COPIED : number * 131;
}

struct stream {
    struct op *sent[MESSAGES], *received[MESSAGES];
    char *sinks[MESSAGES];
};

/* All have one tag, so only their order tells them apart. */
static struct stream *start_stream(struct end *end, fi_addr_t peer)
{
    struct stream *stream = zeros(sizeof *stream);
    for (unsigned i = 0; i < MESSAGES; i++) {
        stream->sinks[i] = zeros(length(i));
        stream->received[i] = TRECV(end, stream->sinks[i], length(i), .peer = &peer);
        stream->sent[i] = TSEND(end, pattern(length(i), i), length(i), .peer = &peer);
    }
    return stream;
}

static void finish_stream(struct stream *stream)
{
    for (unsigned i = 0; i < MESSAGES; i++) {
        DONE(stream->sent[i]);
        EQUAL(DONE(stream->received[i])->len, length(i));
        HOLDS(stream->sinks[i], length(i), i);
    }
}

static void child(struct process *parent)
{
    struct end *end = OPEN(.caps = FI_DIRECTED_RECV | FI_RMA | FI_ATOMIC);
    meet(end, parent);
    uint64_t total = hear(parent), area = hear(parent), key = hear(parent), one = 1;
    struct stream *stream = start_stream(end, end->peer);

    /* A sum that is sent again must not be done again. */
    for (int i = 0; i < SUMS; i++)
        POST(fi_inject_atomic(end->ep, &one, 1, end->peer, total, key, FI_UINT64, FI_SUM));
    struct op *read = new_op();
    char *back = zeros(COPIED);
    POST(fi_write(end->ep, pattern(COPIED, area), COPIED, NULL, end->peer, area, key, new_op()));
    POST(fi_read(end->ep, back, COPIED, NULL, end->peer, area, key, read));
    DONE(read);
    HOLDS(back, COPIED, area);
    finish_stream(stream);
    tell(parent, 0);
    linger(parent);
}

static void talk_over(const char *options)
{
    use_switch(options);
    struct process *children[CHILDREN];
    for (int i = 0; i < CHILDREN; i++)
        children[i] = spawn(child);
    struct end *end = OPEN(.caps = FI_DIRECTED_RECV | FI_RMA | FI_ATOMIC);
    struct {
        uint64_t total;
        char areas[CHILDREN][COPIED];
    } *window = zeros(sizeof *window);
    uint64_t key = fi_mr_key(region(end, window, sizeof *window, ALL_ACCESS));

    struct stream *streams[CHILDREN];
    for (int i = 0; i < CHILDREN; i++) {
        meet(end, children[i]);
        EACH(uint64_t, word, (uintptr_t)&window->total, (uintptr_t)window->areas[i], key)
            tell(children[i], word);
        streams[i] = start_stream(end, end->peer);
    }
    for (int i = 0; i < CHILDREN; i++) {
        finish_stream(streams[i]);
        hear(children[i]);
    }
    EQUAL(window->total, CHILDREN * SUMS);
    for (int i = 0; i < CHILDREN; i++)
        finish(children[i]);
}

TEST(perfect)
{
    talk_over("");
}

TEST(irregular_timing)
{
    talk_over("timing=irregular,seed=5");
}

TEST(loss)
{
    talk_over("loss=0.01,seed=6");
}

TEST(loss_reordering_and_duplicates)
{
    talk_over("loss=0.005,reorder=0.01,dup=0.02,timing=irregular,seed=7");
}
