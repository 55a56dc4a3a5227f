/* A write, an atomic addition and a message over DC, from a pool of initiators to a target.
 *
 *     cc -O2 dc.c $(pkg-config --cflags --libs cxpmd) -o dc
 *     ./dc emu,ip=10.0.0.1/24
 *
 * One function talks to itself here. Between hosts, the server sends the client its endpoint's
 * text, the address of `served` and the rkey, over any channel.
 */
#include <cxpmd.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static struct {
    uint64_t visits;
    char board[32], inbox[64];
} served;
static char greeting[] = "written over DC";

static void require(bool ok)
{
    if (!ok) {
        fprintf(stderr, "dc: %s\n", cxpmd_last_error());
        exit(1);
    }
}

int main(int argc, char **argv)
{
    struct cxpmd_device *device = cxpmd_open(argc > 1 ? argv[1] : "emu,ip=10.0.0.1/24");
    require(device && cxpmd_link_wait(device, CXPMD_LINK_TRAINING_MS) == 0);
    struct cxpmd_rdma *rdma = cxpmd_rdma_open(device);
    require(rdma);

    /* The server: memory for peers, one posted receive, and a target. */
    uint32_t access =
        CXPMD_ACCESS_LOCAL_WRITE | CXPMD_ACCESS_REMOTE_WRITE | CXPMD_ACCESS_REMOTE_ATOMIC;
    struct cxpmd_mr *served_mr = cxpmd_mr_register(rdma, &served, sizeof served, access);
    require(served_mr);
    struct cxpmd_srq *srq = cxpmd_srq_create(rdma, NULL, 0);
    struct cxpmd_sge inbox = {served.inbox, sizeof served.inbox, served_mr};
    require(srq && cxpmd_srq_post(srq, 0, &inbox, 1) == 0);
    struct cxpmd_dct *target = cxpmd_dct_create(rdma, srq, NULL, 0, NULL, 0);
    char endpoint[CXPMD_ENDPOINT_LEN];
    require(target && cxpmd_dct_endpoint(target, endpoint, sizeof endpoint) >= 0);

    /* The client: four initiators serve any number of peers. */
    struct cxpmd_qp *pool = cxpmd_dci_pool_create(rdma, 4, NULL, 0);
    require(pool);
    struct cxpmd_ah *ah = cxpmd_ah_create(rdma, endpoint, NULL, 0);
    require(ah);
    int peer = cxpmd_peer_add(pool, ah);
    require(peer >= 0);
    struct cxpmd_mr *greeting_mr = cxpmd_mr_register(rdma, greeting, sizeof greeting, 0);
    require(greeting_mr);

    struct cxpmd_sge text = {greeting, sizeof greeting, greeting_mr}, note = {"look", 5, NULL};
    struct cxpmd_wr wrs[3];
    memset(wrs, 0, sizeof wrs);
    for (int i = 0; i < 3; i++) {
        wrs[i].peer = (uint32_t)peer;
        wrs[i].rkey = cxpmd_mr_rkey(served_mr);
    }
    wrs[0].opcode = CXPMD_WR_WRITE;
    wrs[0].sg_list = &text;
    wrs[0].num_sge = 1;
    wrs[0].remote_addr = (uintptr_t)served.board;
    wrs[1].opcode = CXPMD_WR_FETCH_AND_ADD;
    wrs[1].operand = 1;
    wrs[1].remote_addr = (uintptr_t)&served.visits;
    wrs[2].opcode = CXPMD_WR_SEND;
    wrs[2].flags = CXPMD_SEND_INLINE;
    wrs[2].sg_list = &note;
    wrs[2].num_sge = 1;
    require(cxpmd_qp_post(pool, wrs, 3, sizeof wrs[0]) == 3);

    struct cxpmd_wc wc;
    for (int done = 0; done < 3;) {
        require(cxpmd_wait(pool, 60000) == 0);
        int count = cxpmd_qp_poll(pool, &wc, 1, sizeof wc);
        require(count == 0 || (count == 1 && wc.status == CXPMD_WC_SUCCESS));
        done += count;
    }

    /* The server again: the message says that the client's earlier requests are in place. */
    require(cxpmd_wait(srq, 60000) == 0 && cxpmd_srq_poll(srq, &wc, 1, sizeof wc) == 1);
    require(wc.status == CXPMD_WC_SUCCESS);
    printf("%s: \"%s\", visit %" PRIu64 "\n", served.inbox, served.board, served.visits);

    cxpmd_ah_destroy(ah);
    cxpmd_qp_destroy(pool);
    cxpmd_dct_destroy(target);
    cxpmd_srq_destroy(srq);
    cxpmd_mr_deregister(greeting_mr);
    cxpmd_mr_deregister(served_mr);
    cxpmd_rdma_close(rdma);
    require(cxpmd_close(device) == 0);
    return 0;
}
