/* A function that does RDMA with itself. */
#include "check.h"

enum {
    ALL_ACCESS = CXPMD_ACCESS_LOCAL_WRITE | CXPMD_ACCESS_REMOTE_WRITE | CXPMD_ACCESS_REMOTE_READ |
                 CXPMD_ACCESS_REMOTE_ATOMIC,
    MEMORY = 16384,
};

struct node {
    struct cxpmd_device *device;
    struct cxpmd_rdma *rdma;
    struct cxpmd_srq *srq;
    struct cxpmd_dct *dct;
    char endpoint[CXPMD_ENDPOINT_LEN];
    uint8_t *memory;
    struct cxpmd_mr *mr;
};

/* A queue of any transport, and a request that has only what says where it goes. */
struct link {
    struct cxpmd_qp *qp;
    struct cxpmd_wr to;
    int receiver;
};

static inline struct node open_node(const char *name)
{
    struct node node;
    node.device = MADE(cxpmd_open(name));
    node.rdma = MADE(cxpmd_rdma_open(node.device));
    struct cxpmd_srq_config config;
    OK(cxpmd_srq_config_init(&config, sizeof config));
    config.depth = 3;
    config.max_sge = 2;
    node.srq = MADE(cxpmd_srq_create(node.rdma, &config, sizeof config));
    node.dct = MADE(cxpmd_dct_create(node.rdma, node.srq, NULL, 0, NULL, 0));
    CHECK(cxpmd_dct_endpoint(node.dct, node.endpoint, sizeof node.endpoint) > 0);
    node.memory = MADE(calloc(1, MEMORY));
    node.mr = MADE(cxpmd_mr_register(node.rdma, node.memory, MEMORY, ALL_ACCESS));
    return node;
}

static inline void close_node(struct node *node)
{
    OK(cxpmd_rdma_close(node->rdma));
    OK(cxpmd_srq_destroy(node->srq));
    OK(cxpmd_mr_deregister(node->mr));
    free(node->memory);
    OK(cxpmd_dct_destroy(node->dct));
    OK(cxpmd_close(node->device));
}

static inline void connect_to_itself(struct cxpmd_qp *qp)
{
    char endpoint[CXPMD_ENDPOINT_LEN];
    EQUAL(cxpmd_rc_endpoint(qp, endpoint, sizeof endpoint), strlen(endpoint));
    OK(cxpmd_rc_connect(qp, endpoint, NULL, 0));
}

static inline struct link open_rc(struct node *node, const struct cxpmd_qp_config *config)
{
    struct link link = {.qp = MADE(cxpmd_rc_create(node->rdma, node->srq, config, sizeof *config))};
    connect_to_itself(link.qp);
    link.receiver = cxpmd_rc_id(link.qp);
    return link;
}

static inline struct link open_dci(struct node *node, const struct cxpmd_qp_config *config)
{
    struct link link = {.qp = MADE(cxpmd_dci_create(node->rdma, config, sizeof *config))};
    link.to.ah = MADE(cxpmd_ah_create(node->rdma, node->endpoint, NULL, 0));
    link.receiver = cxpmd_dct_id(node->dct);
    return link;
}

static inline uint32_t add_peer(struct node *node, struct cxpmd_qp *pool, const char *endpoint)
{
    struct cxpmd_ah *ah = MADE(cxpmd_ah_create(node->rdma, endpoint, NULL, 0));
    int peer = cxpmd_peer_add(pool, ah);
    CHECK(peer >= 0 && cxpmd_ah_destroy(ah) == 0);
    return (uint32_t)peer;
}

static inline struct link open_pool(struct node *node, const struct cxpmd_qp_config *config)
{
    struct link link = {.qp = MADE(cxpmd_dci_pool_create(node->rdma, 2, config, sizeof *config))};
    add_peer(node, link.qp, node->endpoint);
    link.to.peer = add_peer(node, link.qp, node->endpoint);
    link.receiver = cxpmd_dct_id(node->dct);
    return link;
}

static inline void close_link(struct link *link)
{
    OK(cxpmd_ah_destroy((struct cxpmd_ah *)(uintptr_t)link->to.ah));
    OK(cxpmd_qp_destroy(link->qp));
}

static inline struct cxpmd_sge sge(struct node *node, size_t offset, size_t length)
{
    return (struct cxpmd_sge){node->memory + offset, length, node->mr};
}

static inline struct cxpmd_wr request(struct node *node, struct link *link, uint32_t opcode,
                                      size_t offset)
{
    static uint64_t last_id = 1ull << 40;
    struct cxpmd_wr wr = link->to;
    wr.wr_id = ++last_id;
    wr.opcode = opcode;
    wr.remote_addr = (uintptr_t)node->memory + offset;
    wr.rkey = cxpmd_mr_rkey(node->mr);
    return wr;
}

static inline int post(struct link *link, struct cxpmd_wr wr)
{
    return cxpmd_qp_post(link->qp, &wr, 1, sizeof wr);
}

static inline struct cxpmd_wc completion(struct link *link)
{
    struct cxpmd_wc wc;
    while (cxpmd_qp_poll(link->qp, &wc, 1, sizeof wc) != 1)
        OK(cxpmd_wait(link->qp, PATIENCE_MS));
    return wc;
}

static inline struct cxpmd_wc run(struct link *link, struct cxpmd_wr wr, uint32_t status)
{
    EQUAL(post(link, wr), 1);
    struct cxpmd_wc wc = completion(link);
    EQUAL(wc.status, status);
    CHECK(wc.wr_id == wr.wr_id && wc.peer == wr.peer && wc.stream == wr.stream);
    EQUAL(wc.error == 0, status == CXPMD_WC_SUCCESS);
    return wc;
}

static inline struct cxpmd_wc arrival(struct node *node)
{
    struct cxpmd_wc wc;
    OK(cxpmd_wait(node->srq, PATIENCE_MS));
    EQUAL(cxpmd_srq_poll(node->srq, &wc, 1, sizeof wc), 1);
    return wc;
}
