/* The data path allocates nothing, even to refuse a request. This replaces glibc's malloc, as
 * Valgrind does, so it runs without that.
 */
#include "node.h"

extern void *__libc_malloc(size_t), *__libc_calloc(size_t, size_t), *__libc_realloc(void *, size_t);

static __thread volatile int allocations;

void *malloc(size_t size)
{
    allocations++;
    return __libc_malloc(size);
}

void *calloc(size_t count, size_t size)
{
    allocations++;
    return __libc_calloc(count, size);
}

void *realloc(void *old, size_t size)
{
    allocations++;
    return __libc_realloc(old, size);
}

static void exchange(struct node *node, struct link *link)
{
    struct cxpmd_wc wc;
    struct cxpmd_sge from[] = {sge(node, 0, 10), sge(node, 20, 10)};
    struct cxpmd_sge into[] = {sge(node, 100, 15), sge(node, 200, 15)};
    struct cxpmd_wr wr = request(node, link, CXPMD_WR_SEND, 0);
    wr.sg_list = from;
    wr.num_sge = 2;
    for (int round = 0; round < 8; round++) {
        wr.flags = round % 2 ? CXPMD_SEND_INLINE : 0;
        CHECK(cxpmd_srq_post(node->srq, 0, into, 2) == 0 && post(link, wr) == 1);
        while (cxpmd_qp_poll(link->qp, &wc, 1, sizeof wc) == 0) {}
        EQUAL(wc.status, CXPMD_WC_SUCCESS);
        while (cxpmd_srq_poll(node->srq, &wc, 1, sizeof wc) == 0) {}
    }
    wr = request(node, link, CXPMD_WR_WRITE, 0);
    while (post(link, wr) == 1) {}
    CHECK(errno == EAGAIN && strstr(cxpmd_last_error(), "full"));
}

static void forward(struct cxpmd_rx_queue *rx, struct cxpmd_tx_queue *tx, int total)
{
    struct cxpmd_packet packets[32];
    while (total > 0) {
        int count = cxpmd_rx_burst(rx, packets, 32);
        CHECK(count >= 0);
        int sent = cxpmd_tx_burst(tx, packets, (size_t)count / 2);
        CHECK(sent >= 0 && cxpmd_packet_free(packets + sent, (size_t)(count - sent)) == 0);
        total -= count;
    }
}

int main(void)
{
    struct node node = open_node("emu,gen=64,count=5000");
    struct cxpmd_pool *pool = MADE(cxpmd_pool_create(node.device, NULL, 0));
    struct cxpmd_port *port = MADE(cxpmd_port_open(node.device, pool, NULL, 0));
    struct link links[] = {open_rc(&node, NULL), open_dci(&node, NULL), open_pool(&node, NULL)};
    CHECK(allocations > 100);

    allocations = 0;
    forward(cxpmd_port_rx_queue(port, 0), cxpmd_port_tx_queue(port, 0), 4000);
    for (int i = 0; i < 3; i++)
        exchange(&node, &links[i]);
    EQUAL(allocations, 0);

    for (int i = 0; i < 3; i++)
        close_link(&links[i]);
    CHECK(cxpmd_port_close(port) == 0 && cxpmd_pool_destroy(pool) == 0);
    close_node(&node);
    return 0;
}
