/* Binding, enabling and closing objects, in and out of order. */
#include <dirent.h>
#include <malloc.h>
#include <sys/mman.h>

#include "rig.h"

TEST(in_use_is_busy)
{
    struct end *a = OPEN(.disabled = true);
    struct fid_cntr *cntr = counter(a, FI_WAIT_NONE, FI_SEND);
    struct fid_eq *eq;
    OK(fi_eq_open(a->fabric, &(struct fi_eq_attr){0}, &eq, NULL));
    own(a, &eq->fid);
    OK(fi_ep_bind(a->ep, &eq->fid, 0));
    for (int enabled = 0; enabled < 2; enabled++) {
        EACH(struct fid *, fid, &a->av->fid, &a->tx_cq->fid, &a->rx_cq->fid, &cntr->fid, &eq->fid,
             &a->domain->fid, &a->fabric->fid) {
            note("class %zu, enabled %d", fid->fclass, enabled);
            EQUAL(fi_close(fid), -FI_EBUSY);
        }
        if (!enabled)
            enable(a);
    }
    deliver(a, open_partner(a), COPIED);
    uint32_t event;
    EQUAL(fi_eq_read(eq, &event, &(struct fi_eq_entry){0}, sizeof(struct fi_eq_entry), 0),
          -FI_EAGAIN);
    EQUAL(fi_eq_readerr(eq, &(struct fi_eq_err_entry){0}, 0), -FI_EAGAIN);
}

TEST(each_object_keeps_its_context_and_its_domain)
{
    struct end *a = OPEN();
    struct fid_domain *domain;
    OK(fi_domain(a->fabric, a->info, &domain, a));
    CHECK(domain->fid.context == a && domain->fid.fclass == FI_CLASS_DOMAIN);
    EACH(size_t, class, FI_CLASS_AV, FI_CLASS_CQ, FI_CLASS_CNTR, FI_CLASS_MR, FI_CLASS_EP) {
        note("class %zu", class);
        union {
            struct fid *fid;
            struct fid_av *av;
            struct fid_cq *cq;
            struct fid_cntr *cntr;
            struct fid_mr *mr;
            struct fid_ep *ep;
        } new;
        struct fi_av_attr av_attr = {0};
        OK(class == FI_CLASS_AV   ? fi_av_open(domain, &av_attr, &new.av, &new)
           : class == FI_CLASS_CQ ? fi_cq_open(domain, &(struct fi_cq_attr){0}, &new.cq, &new)
           : class == FI_CLASS_CNTR
               ? fi_cntr_open(domain, &(struct fi_cntr_attr){0}, &new.cntr, &new)
           : class == FI_CLASS_MR ? fi_mr_reg(domain, zeros(8), 8, FI_SEND, 0, 0, 0, &new.mr, &new)
                                  : fi_endpoint(domain, a->info, &new.ep, &new));
        CHECK(new.fid->context == &new && new.fid->fclass == class);
        CHECK(class != FI_CLASS_AV || av_attr.type != FI_AV_UNSPEC);
        EQUAL(fi_close(&domain->fid), -FI_EBUSY);
        OK(fi_close(new.fid));
    }
    OK(fi_close(&domain->fid));
}

TEST(an_endpoint_needs_its_bindings_and_enabling)
{
    struct end *a = OPEN(.caps = FI_RMA), *other = OPEN();
    fi_addr_t self = insert(a, a->name);
    struct fid_ep *ep;
    OK(fi_endpoint(a->domain, a->info, &ep, NULL));
    own(a, &ep->fid);
    OK(fi_ep_bind(ep, &a->tx_cq->fid, FI_TRANSMIT));
    REFUSED(fi_enable(ep));
    REFUSED(fi_ep_bind(ep, &other->av->fid, 0));
    OK(fi_ep_bind(ep, &a->av->fid, 0));
    EQUAL(fi_enable(ep), -FI_ENOCQ);
    REFUSED(fi_ep_bind(ep, &other->rx_cq->fid, FI_RECV));
    REFUSED(fi_ep_bind(ep, &a->av->fid, 0));
    REFUSED(fi_ep_bind(ep, &a->rx_cq->fid, FI_TRANSMIT | FI_RECV));
    REFUSED(fi_ep_bind(ep, &a->domain->fid, 0));
    REFUSED(fi_ep_bind(ep, &counter(a, FI_WAIT_NONE, 0)->fid, FI_REMOTE_WRITE));
    OK(fi_ep_bind(ep, &a->rx_cq->fid, FI_RECV));

    EQUAL(fi_tinject(ep, NULL, 0, self, 0), -FI_EOPBADSTATE);
    EQUAL(fi_recv(ep, NULL, 0, NULL, self, NULL), -FI_EOPBADSTATE);
    EQUAL(fi_inject_write(ep, NULL, 0, self, 0, 0), -FI_EOPBADSTATE);
    EQUAL(fi_cq_read(a->rx_cq, &(struct fi_cq_tagged_entry){0}, 1), -FI_EAGAIN);
    OK(fi_enable(ep));
    REFUSED(fi_ep_bind(ep, &counter(a, FI_WAIT_NONE, 0)->fid, FI_SEND));
    POST(fi_tinject(ep, NULL, 0, self, 0));
    DONE(TRECV(a, NULL, 0));
}

TEST(one_way_endpoints_need_one_cq)
{
    struct end *a = OPEN(), one_way[2] = {*a, *a};
    for (int i = 0; i < 2; i++) {
        uint64_t way = i ? FI_RECV : FI_SEND;
        struct fi_info *hints = hints_for(FI_TAGGED | way), *info;
        OK(fi_getinfo(API, NULL, NULL, 0, hints, &info));
        OK(fi_endpoint(a->domain, info, &one_way[i].ep, NULL));
        fi_freeinfo(hints);
        fi_freeinfo(info);
        own(a, &one_way[i].ep->fid);
        OK(fi_ep_bind(one_way[i].ep, &a->av->fid, 0));
        OK(fi_ep_bind(one_way[i].ep, &a->tx_cq->fid, way));
        enable(&one_way[i]);
    }
    one_way[0].peer = insert(a, one_way[1].name);
    EACH(size_t, len, PROTOCOLS)
        deliver(&one_way[0], &one_way[1], len);
}

/* The buffers become inaccessible, so any later use of them by the provider or the card crashes. */
TEST(outstanding_work_is_dropped)
{
    enum { AREA = 8 * ZERO_COPY };
    for (int rounds_driven = 0; rounds_driven <= 6; rounds_driven += 3) {
        struct end *a = OPEN(.caps = FI_RMA), *b = open_partner(a);
        char *area = mmap(NULL, AREA, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
        char *window = zeros(ZERO_COPY), *next = area;
        uint64_t key = fi_mr_key(region(b, window, ZERO_COPY, ALL_ACCESS));
        TSEND(b, zeros(EAGER), EAGER, .tag = 1);
        TSEND(b, zeros(COPIED), COPIED, .tag = 2);
        deliver(b, a, 0);
        DONE(TRECV(a, NULL, 0, .tag = 2, .flags = FI_PEEK | FI_CLAIM));
        struct op *unmatched = TRECV(a, next, 8, .tag = 3);
        EACH(size_t, len, PROTOCOLS) {
            TSEND(b, zeros(len), len);
            TRECV(b, zeros(len), len);
            TRECV(a, next += ZERO_COPY, len);
            TSEND(a, next += ZERO_COPY, len);
        }
        POST(fi_read(a->ep, next + ZERO_COPY, ZERO_COPY, NULL, a->peer, (uintptr_t)window, key,
                     new_op()));
        for (int i = 0; i < rounds_driven; i++)
            drive();
        close_endpoint(a);
        OK(mprotect(area, AREA, PROT_NONE));
        PENDING(unmatched);
        close_ends();
    }
}

/* As MPI_Finalize does after a last MPI_Send or MPI_Recv: the peer must not be left waiting. */
TEST(right_after_its_last_completion)
{
    EACH(size_t, len, PROTOCOLS) {
        note("%zu bytes", len);
        struct end *a = OPEN(), *b = open_partner(a);
        char *sink = zeros(len);
        struct op *sent = TSEND(a, pattern(len, 1), len, .flags = FI_MATCH_COMPLETE);
        DONE(TRECV(b, sink, len));
        close_end(b);
        DONE(sent);

        b = open_partner(a);
        struct op *received = TRECV(b, sink, len);
        DONE(TSEND(a, pattern(len, 2), len));
        close_end(a);
        DONE(received);
        HOLDS(sink, len, 2);
    }
}

/* An inject has no completion to wait for. */
TEST(right_after_an_inject)
{
    struct end *a = OPEN(), *b = open_partner(a);
    POST(fi_tinject(a->ep, pattern(EAGER, 1), EAGER, a->peer, 1));
    close_end(a);
    receive_pattern(b, EAGER, 1);
}

TEST(the_dct_stays_for_the_time_wait)
{
    setenv("FI_CXPMD_TIME_WAIT", "700", true);
    struct end *a = OPEN(), *b = open_partner(a);
    deliver(a, b, EAGER);
    long long start = now_ms();
    close_endpoint(b);
    CHECK(now_ms() - start >= 700);
}

TEST(a_new_endpoint_is_not_the_old_one)
{
    setenv("FI_CXPMD_TIMEOUT", "14", true);
    struct end *a = OPEN(), *b = open_partner(a);
    deliver(a, b, EAGER);
    close_endpoint(b);
    open_endpoint(b);
    struct op *received = TRECV(b, NULL, 0);
    FAILS(TSEND(a, NULL, 0), FI_EHOSTUNREACH);
    CHECK(!received->done);
    a->peer = insert(a, b->name);
    TSEND(a, NULL, 0);
    DONE(received);
    deliver(b, a, COPIED);
}

static size_t open_descriptors(void)
{
    struct dirent **entries;
    int count = scandir("/proc/self/fd", &entries, NULL, NULL);
    CHECK(count > 0);
    for (int i = 0; i < count; i++)
        free(entries[i]);
    free(entries);
    return count;
}

TEST(opening_again_leaks_nothing)
{
    char *source = pattern(ZERO_COPY, 1);
    size_t descriptors = 0, heap = 0;
    for (int round = 0; round < 8; round++) {
        struct end *a = OPEN(.wait_obj = FI_WAIT_FD), *b = open_partner(a);
        TSEND(a, source, ZERO_COPY);
        for (int i = 0; i < 20; i++)
            POST(fi_tinject(a->ep, source, EAGER_MAX, a->peer, 0));
        deliver(a, b, EAGER);
        close_ends();
        if (round == 1) {
            descriptors = open_descriptors();
            heap = mallinfo2().uordblks;
        }
    }
    /* The model's thread lets go of a card in its own time. The rig's ends stay in the heap. */
    UNTIL(open_descriptors() <= descriptors);
    UNTIL(mallinfo2().uordblks < heap + 6 * 2 * sizeof(struct end) + 100000);
}

static void exit_while_busy(struct process *parent)
{
    struct end *a = OPEN(), *b = open_partner(a);
    deliver(a, b, EAGER);
    linger(parent);
    TRECV(b, zeros(16 << 20), 16 << 20);
    TSEND(a, zeros(16 << 20), 16 << 20);
    drive_for_ms(5);
    exit(0);
}

/* libfabric unloads its providers at exit, while the driver's threads still run. */
TEST(exit_without_closing)
{
    finish(spawn(exit_while_busy));
}
