/* A peer is killed in each phase. Its operations fail, and a bystander's go on. */
#include <pthread.h>
#include <signal.h>
#include <sys/wait.h>

#include "rig.h"

static struct end *a;
static struct process *victim, *bystander;
static uint64_t window, key;

static struct end *open_and_meet(struct process *other)
{
    struct end *end = OPEN(.caps = FI_RMA | FI_ATOMIC | FI_DIRECTED_RECV,
                           .wait_obj = FI_WAIT_UNSPEC, .threading = FI_THREAD_SAFE);
    meet(end, other);
    return end;
}

/* Starts a send for each length that it is told, and makes no progress after a length of 0. */
static void be_victim(struct process *parent)
{
    struct end *end = open_and_meet(parent);
    void *memory = zeros(ZERO_COPY);
    tell(parent, (uintptr_t)memory);
    tell(parent, fi_mr_key(region(end, memory, ZERO_COPY, ALL_ACCESS)));
    for (size_t len; (len = hear(parent));)
        TSEND(end, pattern(len, len), len, .tag = len);
    tell(parent, 0);
    pause();
}

static void be_bystander(struct process *parent)
{
    struct end *end = open_and_meet(parent);
    for (size_t len; (len = hear(parent));) {
        receive_pattern(end, len, 1);
        send_pattern(end, len, 2);
    }
    linger(parent);
}

/* The victim is the default peer. With one DCI, the bystander shares it. */
static void gather(void)
{
    use_switch("");
    /* Eight timeouts are then 1.1 s. */
    setenv("FI_CXPMD_TIMEOUT", "15", true);
    setenv("FI_CXPMD_DCIS", "1", true);
    victim = spawn(be_victim);
    bystander = spawn(be_bystander);
    a = open_and_meet(bystander);
    meet(a, victim);
    window = hear(victim);
    key = hear(victim);
    send_pattern(a, 0, 0);
}

static void talk_to_the_bystander(size_t len)
{
    tell(bystander, len);
    DONE(TSEND(a, pattern(len, 1), len, .tag = 1, .peer = &bystander->address));
    receive_pattern(a, len, 2);
}

static void disperse(void)
{
    EACH(size_t, len, PROTOCOLS)
        talk_to_the_bystander(len);
    tell(bystander, 0);
    finish(bystander);
}

#define UNREACHABLE(op) FAILS(op, FI_EHOSTUNREACH)

TEST(before_a_send_a_write_and_an_atomic)
{
    gather();
    kill_process(victim);
    struct op *sent = TSEND(a, zeros(EAGER), EAGER), *others[] = {new_op(), new_op(), new_op()};
    uint64_t word = 0;
    POST(fi_write(a->ep, &word, 8, NULL, a->peer, window, key, others[0]));
    POST(fi_read(a->ep, zeros(ZERO_COPY), ZERO_COPY, NULL, a->peer, window, key, others[1]));
    POST(fi_atomic(a->ep, &word, 1, NULL, a->peer, window, key, FI_UINT64, FI_SUM, others[2]));
    talk_to_the_bystander(COPIED);
    EQUAL(UNREACHABLE(sent)->flags, FI_SEND | FI_TAGGED);
    for (size_t i = 0; i < COUNT(others); i++)
        UNREACHABLE(others[i]);

    EACH(size_t, len, PROTOCOLS)
        UNREACHABLE(TSEND(a, zeros(len), len));
    UNREACHABLE(TRECV(a, NULL, 0, .peer = &a->peer));
    POST(fi_inject(a->ep, NULL, 0, a->peer));
    EQUAL(take_notice(a).entry.err, FI_EHOSTUNREACH);

    /* Its index is not dead. */
    fi_addr_t index = a->peer;
    OK(fi_av_remove(a->av, &index, 1, 0));
    struct end *heir = open_partner(a);
    EQUAL(a->peer, index);
    deliver(a, heir, COPIED);
    disperse();
}

TEST(while_sends_await_their_match)
{
    gather();
    struct op *sent[] = {TSEND(a, zeros(COPIED), COPIED), TSEND(a, zeros(ZERO_COPY), ZERO_COPY),
                         TSEND(a, NULL, 0, .flags = FI_MATCH_COMPLETE)};
    send_pattern(a, 0, 0);
    kill_process(victim);
    for (size_t i = 0; i < COUNT(sent); i++)
        UNREACHABLE(sent[i]);
    disperse();
}

TEST(while_its_sender_is_out_of_credit)
{
    gather();
    tell(victim, 0);
    hear(victim);
    char *source = zeros(EAGER_MAX);
    struct op *op;
    for (int sent = 0; fi_tsend(a->ep, source, EAGER_MAX, NULL, a->peer, 0, op = new_op()) == 0;
         sent++) {
        CHECK(sent < CREDIT / EAGER_MAX);
        DONE(op);
    }
    kill_process(victim);
    UNREACHABLE(TSEND(a, source, EAGER_MAX));
    disperse();
}

/* A write with CQ data takes a buffer and no credit, so the victim's card holds them back. */
TEST(while_its_card_has_no_buffers)
{
    gather();
    tell(victim, 0);
    hear(victim);
    struct op *last = NULL, *op = new_op();
    for (long long since = now_ms(); now_ms() - since < 300; drive()) {
        while (fi_writedata(a->ep, NULL, 0, NULL, 1, a->peer, window, key, op) == 0) {
            last = op;
            op = new_op();
            since = now_ms();
        }
    }
    CHECK(last && !last->done);
    talk_to_the_bystander(COPIED);
    kill_process(victim);
    UNREACHABLE(last);
    disperse();
}

TEST(while_receives_are_directed_at_it)
{
    gather();
    struct op *exact = TRECV(a, NULL, 0, .tag = 7, .peer = &a->peer), *untagged = new_op();
    struct op *masked = TRECV(a, NULL, 0, .ignore = ANY_TAG, .peer = &a->peer);
    POST(fi_recv(a->ep, NULL, 0, NULL, a->peer, untagged));
    struct op *undirected = TRECV(a, NULL, 0, .tag = 7);
    struct op *from_the_living = TRECV(a, NULL, 0, .tag = 7, .peer = &bystander->address);
    kill_process(victim);
    EQUAL(UNREACHABLE(exact)->flags, FI_RECV | FI_TAGGED);
    UNREACHABLE(masked);
    UNREACHABLE(untagged);
    disperse();
    CHECK(!undirected->done && !from_the_living->done);
}

TEST(after_it_has_announced_long_messages)
{
    gather();
    EACH(size_t, len, COPIED, COPIED, ZERO_COPY, ZERO_COPY, EAGER, 1)
        tell(victim, len);
    receive_pattern(a, 1, 1);
    tell(victim, 0);
    hear(victim);
    /* This one's request reaches the victim's card, so only a probe can tell. */
    struct op *asked = TRECV(a, zeros(COPIED), COPIED, .tag = COPIED);
    DONE(TSEND(a, NULL, 0));
    kill_process(victim);
    UNREACHABLE(asked);

    /* What came whole is still good, even for a directed receive. */
    char *sink = zeros(ZERO_COPY);
    DONE(TRECV(a, sink, EAGER, .tag = EAGER, .peer = &a->peer));
    HOLDS(sink, EAGER, EAGER);
    EACH(size_t, len, COPIED, ZERO_COPY)
        UNREACHABLE(TRECV(a, sink, len, .tag = len, .peer = &a->peer));
    disperse();
}

TEST(before_its_memory_is_read)
{
    gather();
    EACH(size_t, len, ZERO_COPY, 1)
        tell(victim, len);
    receive_pattern(a, 1, 1);
    kill_process(victim);
    UNREACHABLE(TRECV(a, zeros(ZERO_COPY), ZERO_COPY, .tag = ZERO_COPY));
    disperse();
}

static void *kill_soon(void *unused)
{
    usleep(200000);
    kill_process(victim);
    return unused;
}

TEST(while_the_survivor_sleeps)
{
    gather();
    struct op *directed = TRECV(a, NULL, 0, .peer = &a->peer);
    pthread_t killer;
    OK(pthread_create(&killer, NULL, kill_soon, NULL));
    EQUAL(fi_cq_sread(a->rx_cq, &(struct fi_cq_tagged_entry){0}, 1, NULL, -1), -FI_EAVAIL);
    OK(pthread_join(killer, NULL));
    UNREACHABLE(directed);
    disperse();
}

TEST(while_the_survivor_polls_a_descriptor)
{
    setenv("FI_CXPMD_TIMEOUT", "14", true);
    a = OPEN(.wait_obj = FI_WAIT_FD);
    struct end *b = open_partner(a);
    struct op *sent = TSEND(a, zeros(COPIED), COPIED);
    deliver(a, b, 0);
    close_end(b);
    UNTIL_WITH(sleep_on(a, &a->tx_cq->fid),
               fi_cq_read(a->tx_cq, &(struct fi_cq_tagged_entry){0}, 1) == -FI_EAVAIL);
    UNREACHABLE(sent);
}

static void wait_in_vain(struct process *parent)
{
    struct end *end = open_and_meet(parent);
    struct op *directed = TRECV(end, NULL, 0, .tag = 7, .peer = &end->peer);
    struct op *sent = TSEND(end, zeros(COPIED), COPIED, .tag = 7);
    send_pattern(end, 0, 1);
    UNREACHABLE(directed);
    UNREACHABLE(sent);
    linger(parent);
}

TEST(or_only_stopped_learns_that_it_was_given_up)
{
    use_switch("");
    setenv("FI_CXPMD_TIMEOUT", "15", true);
    victim = spawn(wait_in_vain);
    a = open_and_meet(victim);
    receive_pattern(a, 0, 1);
    OK(kill(victim->pid, SIGSTOP));
    EQUAL(waitpid(victim->pid, NULL, WUNTRACED), victim->pid);
    UNREACHABLE(TSEND(a, NULL, 0));
    OK(kill(victim->pid, SIGCONT));
    finish(victim);
}
