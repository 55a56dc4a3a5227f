/* The settings of RC, DC and the pool, their failures, and recovery. */
#include "node.h"

static const char ABSENT[] = "dc,ip=10.0.0.9,mac=02:00:00:00:00:99,number=0x1a2,key=0x1";

static struct cxpmd_qp_config defaults(void)
{
    struct cxpmd_qp_config config;
    OK(cxpmd_qp_config_init(&config, sizeof config));
    return config;
}

static struct cxpmd_wr write_of(struct node *node, struct link *link)
{
    static const struct cxpmd_sge bytes = {"bytes", 5, NULL};
    struct cxpmd_wr wr = request(node, link, CXPMD_WR_WRITE, 0);
    wr.flags = CXPMD_SEND_INLINE;
    wr.sg_list = &bytes;
    wr.num_sge = 1;
    return wr;
}

static void limits_and_memory(struct node *node)
{
    struct cxpmd_rdma_limits limits;
    OK(cxpmd_rdma_query(node->rdma, &limits, sizeof limits));
    CHECK((limits.flags & CXPMD_CAP_DC) && (limits.flags & CXPMD_CAP_DC_MASKED_ATOMICS));
    struct cxpmd_qp_config config = defaults();
    config.max_inline = limits.dc_max_inline;
    config.max_sge = limits.dc_max_sge;
    OK(cxpmd_qp_destroy(MADE(cxpmd_dci_create(node->rdma, &config, sizeof config))));
    config.max_inline++;
    NONE(cxpmd_dci_create(node->rdma, &config, sizeof config), EINVAL, "inline");
    config.max_inline = limits.rc_max_inline;
    config.max_sge = limits.rc_max_sge + 1;
    NONE(cxpmd_rc_create(node->rdma, NULL, &config, sizeof config), EINVAL, "segments");
    struct cxpmd_srq_config srq = {.depth = limits.max_srq_depth + 1, .max_sge = 1};
    NONE(cxpmd_srq_create(node->rdma, &srq, sizeof srq), EINVAL, "depth");
    NONE(cxpmd_dci_pool_create(node->rdma, 65, NULL, 0), EINVAL, "65");

    NONE(cxpmd_mr_register(node->rdma, node->memory, 0, 0), EINVAL, "0 bytes");
    NONE(cxpmd_mr_register(node->rdma, NULL, 8, 0), EINVAL, "no memory");
    NONE(cxpmd_mr_register(node->rdma, node->memory, 8, 1 << 8), EINVAL, "access flag");
    NONE(cxpmd_mr_register(node->rdma, node->memory, 8, CXPMD_ACCESS_REMOTE_WRITE), EINVAL,
         "LOCAL_WRITE");

    struct cxpmd_device *device = MADE(cxpmd_open("emu,roce=off"));
    NONE(cxpmd_rdma_open(device), EOPNOTSUPP, "RoCE");
    OK(cxpmd_close(device));
}

static void rc(struct node *node)
{
    char endpoint[CXPMD_ENDPOINT_LEN];
    struct cxpmd_qp_config config = defaults();
    config.source = "ten";
    NONE(cxpmd_rc_create(node->rdma, NULL, &config, sizeof config), EINVAL, "`ten`");
    config.source = "10.0.0.2";
    config.access = CXPMD_ACCESS_REMOTE_WRITE;
    config.rnr_retry = 0;
    struct link link = {.qp = MADE(cxpmd_rc_create(node->rdma, node->srq, &config, sizeof config))};
    FAILS(cxpmd_rc_endpoint(link.qp, endpoint, 10), ERANGE, "room for 10");
    CHECK(cxpmd_rc_endpoint(link.qp, endpoint, sizeof endpoint) > 0 &&
          strstr(endpoint, "ip=10.0.0.2,"));
    FAILS(post(&link, write_of(node, &link)), EBADFD, "connect");
    FAILS(cxpmd_rc_connect(link.qp, node->endpoint, NULL, 0), EINVAL, "rc");
    FAILS(cxpmd_dci_reset_stream(link.qp, 0), EINVAL, "not a DC initiator");
    FAILS(cxpmd_peer_cancel(link.qp, 0), EINVAL, "not a pool");
    struct cxpmd_path path;
    OK(cxpmd_path_init(&path, sizeof path));
    path.priority = 8;
    FAILS(cxpmd_rc_connect(link.qp, endpoint, &path, sizeof path), EINVAL, "priority");
    path.priority = 3;
    OK(cxpmd_rc_connect(link.qp, endpoint, &path, sizeof path));
    run(&link, write_of(node, &link), CXPMD_WC_SUCCESS);
    run(&link, request(node, &link, CXPMD_WR_SEND, 0), CXPMD_WC_RNR_RETRIES_EXCEEDED);
    FAILS(post(&link, write_of(node, &link)), EPIPE, "reset");
    FAILS(cxpmd_qp_check(link.qp), ETIMEDOUT, "");
    OK(cxpmd_qp_reset(link.qp));
    connect_to_itself(link.qp);
    run(&link, write_of(node, &link), CXPMD_WC_SUCCESS);

    /* Nobody answers these, so the reset flushes them. */
    OK(cxpmd_qp_reset(link.qp));
    OK(cxpmd_rc_connect(link.qp, "rc,ip=10.0.0.9,mac=02:00:00:00:00:99,number=5,psn=0", NULL, 0));
    struct cxpmd_wr wrs[] = {write_of(node, &link), write_of(node, &link)};
    EQUAL(cxpmd_qp_post(link.qp, wrs, 2, sizeof wrs[0]), 2);
    OK(cxpmd_qp_reset(link.qp));
    struct cxpmd_wc wcs[3];
    CHECK(cxpmd_wait(link.qp, 0) == 0 && cxpmd_qp_poll(link.qp, wcs, 3, sizeof wcs[0]) == 2);
    CHECK(wcs[1].wr_id == wrs[1].wr_id && wcs[1].status == CXPMD_WC_FLUSHED &&
          wcs[1].error == -EPIPE);
    close_link(&link);
}

static void targets(struct node *node)
{
    char endpoint[CXPMD_ENDPOINT_LEN];
    struct cxpmd_dct_config config;
    struct cxpmd_path path;
    OK(cxpmd_dct_config_init(&config, sizeof config));
    OK(cxpmd_path_init(&path, sizeof path));
    config.key = 0xabcdef;
    config.access = CXPMD_ACCESS_REMOTE_READ;
    path.source = "10.0.0.2";
    NONE(cxpmd_dct_create(node->rdma, node->srq, &config, sizeof config, NULL, 0), EINVAL,
         "FIXED_KEY");
    config.flags = CXPMD_DCT_FIXED_KEY;
    struct cxpmd_dct *dct =
        MADE(cxpmd_dct_create(node->rdma, node->srq, &config, sizeof config, &path, sizeof path));
    CHECK(cxpmd_dct_endpoint(dct, endpoint, sizeof endpoint) > 0);
    CHECK(strstr(endpoint, "abcdef") && strstr(endpoint, "ip=10.0.0.2,"));
    NONE(cxpmd_ah_create(node->rdma, "dc,ip=nowhere", NULL, 0), EINVAL, "nowhere");

    struct link link = open_pool(node, NULL);
    link.to.peer = add_peer(node, link.qp, endpoint);
    run(&link, request(node, &link, CXPMD_WR_READ, 0), CXPMD_WC_SUCCESS);
    EQUAL(post(&link, write_of(node, &link)), 1);
    CHECK(completion(&link).error < 0);
    close_link(&link);
    OK(cxpmd_dct_destroy(dct));
}

static void streams(struct node *node)
{
    struct cxpmd_qp_config config = defaults();
    config.streams = config.errored_streams = 4;
    struct link link = open_dci(node, &config);
    FAILS(cxpmd_rc_id(link.qp), EINVAL, "not an RC");
    struct cxpmd_wr good = write_of(node, &link), bad = good;
    bad.ah = NULL;
    FAILS(post(&link, bad), EINVAL, "ah is NULL");
    bad = good;
    bad.stream = 2;
    bad.remote_addr += MEMORY;
    struct cxpmd_wc wc = run(&link, bad, CXPMD_WC_REMOTE_ACCESS);
    CHECK(wc.error == -EACCES && wc.syndrome == 0x13 && strstr(cxpmd_last_error(), "access"));
    run(&link, good, CXPMD_WC_SUCCESS);
    good.stream = 2;
    FAILS(post(&link, good), EPIPE, "stream");
    OK(cxpmd_dci_reset_stream(link.qp, 2));
    run(&link, good, CXPMD_WC_SUCCESS);

    /* A message that is longer than its receive fails at both ends. */
    struct cxpmd_sge small = sge(node, 0, 100), large = sge(node, 1000, 200);
    OK(cxpmd_srq_post(node->srq, 21, &small, 1));
    bad = request(node, &link, CXPMD_WR_SEND, 0);
    bad.sg_list = &large;
    bad.num_sge = 1;
    run(&link, bad, CXPMD_WC_REMOTE_INVALID_REQUEST);
    wc = arrival(node);
    CHECK(wc.wr_id == 21 && wc.status == CXPMD_WC_LOCAL_LENGTH);
    OK(cxpmd_qp_reset(link.qp));

    /* Peers lose memory that is deregistered. */
    struct cxpmd_mr *mr = MADE(cxpmd_mr_register(node->rdma, node->memory, 100, ALL_ACCESS));
    good.rkey = cxpmd_mr_rkey(mr);
    run(&link, good, CXPMD_WC_SUCCESS);
    OK(cxpmd_mr_deregister(mr));
    run(&link, good, CXPMD_WC_REMOTE_ACCESS);
    close_link(&link);
}

static void dead_peers(struct node *node)
{
    struct cxpmd_qp_config config = defaults();
    config.timeout = 12;
    config.retry_count = 1;
    struct link link = open_pool(node, &config);
    uint32_t peer = link.to.peer = add_peer(node, link.qp, ABSENT);
    FAILS(cxpmd_qp_reset(link.qp), EINVAL, "pool");
    EQUAL(cxpmd_peer_state(link.qp, peer), 0);
    EQUAL(run(&link, write_of(node, &link), CXPMD_WC_RETRIES_EXCEEDED).error, -EHOSTUNREACH);
    EQUAL(cxpmd_peer_state(link.qp, peer), CXPMD_PEER_DOWN);
    FAILS(post(&link, write_of(node, &link)), EHOSTUNREACH, "");
    OK(cxpmd_peer_revive(link.qp, peer));
    EQUAL(cxpmd_peer_state(link.qp, peer), 0);

    OK(cxpmd_peer_remove(link.qp, peer));
    FAILS(cxpmd_peer_remove(link.qp, peer), ENOENT, "peer");
    FAILS(cxpmd_peer_state(link.qp, 1000), ENOENT, "peer");
    FAILS(post(&link, write_of(node, &link)), ENOENT, "peer");
    EQUAL(add_peer(node, link.qp, node->endpoint), peer);
    close_link(&link);
}

static void stalled_peers(struct node *node)
{
    struct link link = open_pool(node, NULL);
    struct cxpmd_wc wc;
    EQUAL(post(&link, request(node, &link, CXPMD_WR_SEND, 0)), 1);
    while (cxpmd_peer_state(link.qp, link.to.peer) != CXPMD_PEER_STALLED)
        CHECK(cxpmd_wait(link.qp, PATIENCE_MS) == 0 &&
              cxpmd_qp_poll(link.qp, &wc, 1, sizeof wc) == 0);
    OK(cxpmd_peer_cancel(link.qp, link.to.peer));
    FAILS(post(&link, write_of(node, &link)), EAGAIN, "");
    wc = completion(&link);
    CHECK(wc.status == CXPMD_WC_CANCELLED || wc.status == CXPMD_WC_FLUSHED);
    run(&link, write_of(node, &link), CXPMD_WC_SUCCESS);

    /* A request and a receive are still posted when their queues are destroyed. */
    struct cxpmd_sge inbox = sge(node, 0, 100);
    link.to.peer = add_peer(node, link.qp, ABSENT);
    CHECK(post(&link, write_of(node, &link)) == 1 && cxpmd_srq_post(node->srq, 0, &inbox, 1) == 0);
    close_link(&link);
}

int main(void)
{
    struct node node = open_node("emu,profile=cx7,ip=10.0.0.1/24,ip=10.0.0.2/24");
    limits_and_memory(&node);
    rc(&node);
    targets(&node);
    streams(&node);
    dead_peers(&node);
    stalled_peers(&node);
    close_node(&node);
    return 0;
}
