/* Blocking reads, signals, file descriptors and counter waits. */
#include <pthread.h>
#include <signal.h>

#include "rig.h"

#define WAIT_OBJECTS FI_WAIT_UNSPEC, FI_WAIT_FD, FI_WAIT_YIELD
enum { NAP_US = 30000, SHORT_MS = 20 };

static struct end *a, *b;
static struct fid_cntr *cntr;

/* Only the test reads `a`'s queues. Only the background thread, if any, drives `b`. */
static void open_both(enum fi_wait_obj wait_obj)
{
    note("wait object %d", wait_obj);
    close_ends();
    a = OPEN(.wait_obj = wait_obj, .threading = FI_THREAD_SAFE, .disabled = true);
    cntr = counter(a, wait_obj, FI_RECV);
    enable(a);
    b = open_partner(a);
    a->driving = STOPPED;
}

static void *nap_then(void *body)
{
    usleep(NAP_US);
    ((void (*)(void))body)();
    return NULL;
}

static pthread_t soon(void (*body)(void))
{
    pthread_t thread;
    OK(pthread_create(&thread, NULL, nap_then, body));
    return thread;
}

static void send_each_protocol(void)
{
    EACH(size_t, len, PROTOCOLS) {
        send_pattern(b, len, 1);
        usleep(NAP_US);
    }
}

static void receive_each_protocol(void)
{
    EACH(size_t, len, PROTOCOLS) {
        usleep(NAP_US);
        receive_pattern(b, len, 1);
    }
}

static void *read_blocking(struct fid_cq *cq)
{
    struct fi_cq_tagged_entry entry;
    EQUAL(fi_cq_sread(cq, &entry, 1, NULL, -1), 1);
    return entry.op_context;
}

static void *read_polling(struct fid_cq *cq)
{
    struct fi_cq_tagged_entry entry;
    UNTIL_WITH(sleep_on(a, &cq->fid), fi_cq_read(cq, &entry, 1) == 1);
    return entry.op_context;
}

/* The sleeper must wake for each step of a protocol, though only the last makes a completion. */
static void sleep_through_each_protocol(void *(*next)(struct fid_cq *))
{
    pthread_t sender = soon(send_each_protocol);
    EACH(size_t, len, PROTOCOLS) {
        char *sink = zeros(len);
        OK(fi_trecv(a->ep, sink, len, NULL, FI_ADDR_UNSPEC, 1, 0, sink));
        CHECK(next(a->rx_cq) == sink);
        HOLDS(sink, len, 1);
    }
    OK(pthread_join(sender, NULL));

    pthread_t receiver = soon(receive_each_protocol);
    EACH(size_t, len, PROTOCOLS) {
        char *source = pattern(len, 1);
        OK(fi_tsend(a->ep, source, len, NULL, a->peer, 1, source));
        CHECK(next(a->tx_cq) == source);
    }
    OK(pthread_join(receiver, NULL));
}

TEST(sread_wakes_for_each_protocol)
{
    EACH(enum fi_wait_obj, wait_obj, WAIT_OBJECTS) {
        open_both(wait_obj);
        sleep_through_each_protocol(read_blocking);
    }
}

TEST(poll_wakes_for_each_protocol)
{
    open_both(FI_WAIT_FD);
    sleep_through_each_protocol(read_polling);
}

TEST(waits_time_out)
{
    struct fi_cq_tagged_entry entry;
    EACH(enum fi_wait_obj, wait_obj, WAIT_OBJECTS) {
        open_both(wait_obj);
        EACH(int, ms, 0, SHORT_MS) {
            EQUAL(fi_cq_sread(a->rx_cq, &entry, 1, NULL, ms), -FI_EAGAIN);
            EQUAL(fi_cq_sreadfrom(a->rx_cq, &entry, 1, &(fi_addr_t){0}, NULL, ms), -FI_EAGAIN);
            EQUAL(fi_cntr_wait(cntr, 1, ms), -FI_ETIMEDOUT);
            OK(fi_cntr_wait(cntr, 0, ms));
        }
    }
}

static void signal_the_cq(void)
{
    OK(fi_cq_signal(a->rx_cq));
}

static void cancel_the_receive(void)
{
    OK(fi_cancel(&a->ep->fid, a));
}

static void receive_what_has_come(void)
{
    OK(fi_trecv(a->ep, NULL, 0, NULL, FI_ADDR_UNSPEC, 2, 0, b));
}

TEST(another_thread_wakes_sread)
{
    struct fi_cq_tagged_entry entry;
    EACH(enum fi_wait_obj, wait_obj, WAIT_OBJECTS) {
        open_both(wait_obj);
        pthread_t thread = soon(signal_the_cq);
        ssize_t status = fi_cq_sread(a->rx_cq, &entry, 1, NULL, -1);
        CHECK(status == -FI_EAGAIN || status == -FI_ECANCELED);
        OK(pthread_join(thread, NULL));

        /* Nothing more comes from the card for these two. */
        DONE(TSEND(b, NULL, 0, .tag = 2));
        thread = soon(receive_what_has_come);
        CHECK(read_blocking(a->rx_cq) == b);
        OK(pthread_join(thread, NULL));

        OK(fi_trecv(a->ep, NULL, 0, NULL, FI_ADDR_UNSPEC, 1, 0, a));
        thread = soon(cancel_the_receive);
        EQUAL(fi_cq_sread(a->rx_cq, &entry, 1, NULL, -1), -FI_EAVAIL);
        OK(pthread_join(thread, NULL));
    }
}

static void wait_for_a_signal(void)
{
    ssize_t status = fi_cq_sread(a->rx_cq, &(struct fi_cq_tagged_entry){0}, 1, NULL, -1);
    CHECK(status == -FI_EAGAIN || status == -FI_ECANCELED);
}

TEST(a_sleeper_does_not_block_other_threads)
{
    open_both(FI_WAIT_UNSPEC);
    pthread_t thread = soon(wait_for_a_signal);
    usleep(2 * NAP_US);
    for (int i = 0; i < 50; i++) {
        OK(fi_tsend(a->ep, NULL, 0, NULL, a->peer, 0, a));
        CHECK(read_blocking(a->tx_cq) == a);
    }
    signal_the_cq();
    OK(pthread_join(thread, NULL));
}

TEST(trywait_says_when_it_is_safe_to_sleep)
{
    open_both(FI_WAIT_FD);
    struct fid *fids[] = {&a->rx_cq->fid, &a->tx_cq->fid, &cntr->fid};
    struct fi_cq_tagged_entry entry;
    for (int round = 0; round < 3; round++) {
        /* Spurious wakeups are allowed, but it must settle. */
        UNTIL(fi_cq_read(a->rx_cq, &entry, 1) == -FI_EAGAIN &&
              fi_cntr_read(cntr) == (uint64_t)round &&
              fi_trywait(a->fabric, fids, COUNT(fids)) == 0 && !is_readable(fids[0], SHORT_MS));
        OK(fi_trecv(a->ep, NULL, 0, NULL, FI_ADDR_UNSPEC, 0, 0, a));
        UNTIL(fi_trywait(a->fabric, fids, 1) == 0);
        DONE(TSEND(b, NULL, 0));
        CHECK(is_readable(fids[0], patience_ms()));
        UNTIL(fi_cntr_read(cntr) > (uint64_t)round);
        EQUAL(fi_trywait(a->fabric, fids, 1), -FI_EAGAIN);
        EQUAL(fi_cq_read(a->rx_cq, &entry, 1), 1);
    }
}

/* Reading one CQ takes the card's event, and fills the other. */
TEST(progress_through_another_cq_wakes_the_descriptor)
{
    open_both(FI_WAIT_FD);
    struct fid *fid = &a->rx_cq->fid;
    OK(fi_trecv(a->ep, NULL, 0, NULL, FI_ADDR_UNSPEC, 0, 0, a));
    UNTIL(fi_trywait(a->fabric, &fid, 1) == 0);
    struct op *sent = TSEND(b, NULL, 0, .flags = FI_MATCH_COMPLETE);
    while (!sent->done) {
        fi_cq_sread(a->tx_cq, &(struct fi_cq_tagged_entry){0}, 1, NULL, 1);
        drive();
    }
    CHECK(is_readable(fid, patience_ms()));
}

static void add_to_the_counter(void)
{
    OK(fi_cntr_add(cntr, 10));
}

static _Atomic bool woken;

/* An error need end only a wait that has begun. */
static void add_errors(void)
{
    for (; !woken; usleep(NAP_US))
        OK(fi_cntr_adderr(cntr, 1));
}

static void post_each_protocol(void)
{
    EACH(size_t, len, PROTOCOLS)
        OK(fi_trecv(a->ep, zeros(len), len, NULL, FI_ADDR_UNSPEC, 1, 0, NULL));
}

TEST(counter_waits)
{
    EACH(enum fi_wait_obj, wait_obj, WAIT_OBJECTS) {
        open_both(wait_obj);
        post_each_protocol();
        pthread_t thread = soon(send_each_protocol);
        OK(fi_cntr_wait(cntr, 3, -1));
        EQUAL(fi_cntr_read(cntr), 3);
        OK(pthread_join(thread, NULL));

        thread = soon(add_to_the_counter);
        OK(fi_cntr_wait(cntr, 13, -1));
        OK(pthread_join(thread, NULL));
        woken = false;
        thread = soon(add_errors);
        EQUAL(fi_cntr_wait(cntr, 14, -1), -FI_EAVAIL);
        woken = true;
        OK(pthread_join(thread, NULL));
    }
}

TEST(poll_wakes_for_a_counter)
{
    open_both(FI_WAIT_FD);
    post_each_protocol();
    pthread_t sender = soon(send_each_protocol);
    UNTIL_WITH(sleep_on(a, &cntr->fid), fi_cntr_read(cntr) == 3);
    OK(pthread_join(sender, NULL));
}

TEST(no_waiting_without_a_wait_object)
{
    open_both(FI_WAIT_NONE);
    struct fid *fid = &a->rx_cq->fid;
    REFUSED(fi_cq_sread(a->rx_cq, &(struct fi_cq_tagged_entry){0}, 1, NULL, -1));
    REFUSED(fi_cntr_wait(cntr, 1, -1));
    REFUSED(fi_control(fid, FI_GETWAIT, &(int){0}));
    REFUSED(fi_control(&cntr->fid, FI_GETWAIT, &(int){0}));
    EQUAL(fi_trywait(a->fabric, &fid, 1), -FI_EINVAL);
    fid = &a->av->fid;
    EQUAL(fi_trywait(a->fabric, &fid, 1), -FI_EINVAL);
}

static void idle(struct process *parent)
{
    (void)parent;
    pause();
}

/* The child keeps the endpoint's descriptors open. */
TEST(a_closed_endpoint_stops_waking_its_cq)
{
    open_both(FI_WAIT_FD);
    struct fid *fid = &a->rx_cq->fid;
    UNTIL(fi_trywait(a->fabric, &fid, 1) == 0);
    DONE(TSEND(b, NULL, 0));
    CHECK(is_readable(fid, patience_ms()));
    struct process *child = spawn(idle);
    close_endpoint(a);
    UNTIL(fi_trywait(a->fabric, &fid, 1) == 0 && !is_readable(fid, SHORT_MS));
    kill_process(child);
}

static pthread_t sleeper;

static void on_signal(int number)
{
    (void)number;
}

static void interrupt_the_sleeper(void)
{
    UNTIL_WITH(usleep(NAP_US), woken || pthread_kill(sleeper, SIGUSR1) != 0);
}

/* fi_cq(3): it returns if the thread is "signaled by some external source". */
TEST(a_handled_signal_ends_sread)
{
    open_both(FI_WAIT_UNSPEC);
    OK(sigaction(SIGUSR1, &(struct sigaction){.sa_handler = on_signal}, NULL));
    sleeper = pthread_self();
    pthread_t thread = soon(interrupt_the_sleeper);
    ssize_t status = fi_cq_sread(a->rx_cq, &(struct fi_cq_tagged_entry){0}, 1, NULL, -1);
    CHECK(status == -FI_EAGAIN || status == -FI_EINTR);
    woken = true;
    OK(pthread_join(thread, NULL));
}
