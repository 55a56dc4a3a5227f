/* Each kind of request on each transport, and the requests that are refused. */
#include "node.h"

static void writes_and_reads(struct node *node, struct link *link)
{
    for (int i = 0; i < MEMORY; i++)
        node->memory[i] = i < 4000 ? (uint8_t)(i % 251) : 0;
    struct cxpmd_sge from[] = {sge(node, 1, 999), sge(node, 7, 0), sge(node, 1000, 2001)};
    struct cxpmd_wr wr = request(node, link, CXPMD_WR_WRITE, 4000);
    wr.sg_list = from;
    wr.num_sge = 3;
    EQUAL(run(link, wr, CXPMD_WC_SUCCESS).opcode, CXPMD_WC_WRITE);
    CHECK(memcmp(node->memory + 4000, node->memory + 1, 3000) == 0 && node->memory[7000] == 0);

    struct cxpmd_sge into[] = {sge(node, 8000, 10), sge(node, 9000, 2000)};
    wr = request(node, link, CXPMD_WR_READ, 100);
    wr.flags = CXPMD_SEND_FENCE;
    wr.sg_list = into;
    wr.num_sge = 2;
    EQUAL(run(link, wr, CXPMD_WC_SUCCESS).opcode, CXPMD_WC_READ);
    CHECK(memcmp(node->memory + 8000, node->memory + 100, 10) == 0);
    CHECK(memcmp(node->memory + 9000, node->memory + 110, 2000) == 0);
    wr.num_sge = 0;
    run(link, wr, CXPMD_WC_SUCCESS);

    /* Constants are mapped read-only. */
    static const char constant[] = "constant";
    struct cxpmd_mr *mr = MADE(cxpmd_mr_register(node->rdma, (void *)(uintptr_t)constant, 9, 0));
    wr = request(node, link, CXPMD_WR_WRITE, 0);
    wr.sg_list = &(struct cxpmd_sge){constant, 9, mr};
    wr.num_sge = 1;
    run(link, wr, CXPMD_WC_SUCCESS);
    CHECK(strcmp((char *)node->memory, constant) == 0);
    FAILS(cxpmd_srq_post(node->srq, 0, wr.sg_list, 1), EINVAL, "read");
    wr.opcode = CXPMD_WR_READ;
    FAILS(cxpmd_qp_post(link->qp, &wr, 1, sizeof wr), EINVAL, "LOCAL_WRITE");
    OK(cxpmd_mr_deregister(mr));
}

static void messages(struct node *node, struct link *link)
{
    struct cxpmd_sge halves[] = {sge(node, 12000, 3), sge(node, 13000, 1000)};
    struct cxpmd_sge none = sge(node, 0, 0);
    struct cxpmd_sge whole = sge(node, 14000, 2000), words[] = {{"in", 2, NULL}, {"line", 5, NULL}};
    OK(cxpmd_srq_post(node->srq, 11, halves, 2));
    OK(cxpmd_srq_post(node->srq, 12, &whole, 1));
    OK(cxpmd_srq_post(node->srq, 13, &none, 1));
    FAILS(cxpmd_srq_post(node->srq, 14, &whole, 1), EAGAIN, "full");

    struct cxpmd_wr wr = request(node, link, CXPMD_WR_SEND, 0);
    wr.flags = CXPMD_SEND_INLINE;
    wr.sg_list = words;
    wr.num_sge = 2;
    EQUAL(run(link, wr, CXPMD_WC_SUCCESS).opcode, CXPMD_WC_SEND);
    struct cxpmd_wc wc = arrival(node);
    CHECK(wc.wr_id == 11 && wc.opcode == CXPMD_WC_RECV && wc.byte_len == 7 && wc.flags == 0);
    CHECK(wc.status == CXPMD_WC_SUCCESS && (int)wc.receiver == link->receiver);
    CHECK(memcmp(halves[0].addr, "inl", 3) == 0 && strcmp(halves[1].addr, "ine") == 0);

    struct cxpmd_sge long_message = sge(node, 0, 1500);
    wr = request(node, link, CXPMD_WR_SEND_WITH_IMM, 0);
    wr.imm_data = 0x01020304;
    wr.sg_list = &long_message;
    wr.num_sge = 1;
    run(link, wr, CXPMD_WC_SUCCESS);
    wc = arrival(node);
    CHECK(wc.wr_id == 12 && wc.byte_len == 1500 && memcmp(whole.addr, node->memory, 1500) == 0);
    CHECK(wc.flags == CXPMD_WC_WITH_IMM && wc.imm_data == 0x01020304);

    wr.opcode = CXPMD_WR_WRITE_WITH_IMM;
    wr.remote_addr += 2000;
    run(link, wr, CXPMD_WC_SUCCESS);
    wc = arrival(node);
    CHECK(wc.wr_id == 13 && wc.opcode == CXPMD_WC_RECV_WRITE && wc.imm_data == 0x01020304);
    CHECK(wc.byte_len == 1500 && memcmp(node->memory + 2000, node->memory, 1500) == 0);

    /* A message of no bytes. */
    OK(cxpmd_srq_post(node->srq, 15, &whole, 1));
    run(link, request(node, link, CXPMD_WR_SEND, 0), CXPMD_WC_SUCCESS);
    wc = arrival(node);
    CHECK(wc.wr_id == 15 && wc.byte_len == 0 && cxpmd_srq_check(node->srq) == 0);
}

static void atomics(struct node *node, struct link *link)
{
    const struct { uint32_t opcode; uint64_t compare, operand, after; } steps[] = {
        {CXPMD_WR_SWAP, 0, 0x0f, 0x0f},
        {CXPMD_WR_FETCH_AND_ADD, 0, 0x21, 0x30},
        {CXPMD_WR_FETCH_AND_OR, 0, 0x1c, 0x3c},
        {CXPMD_WR_FETCH_AND_XOR, 0, 0x66, 0x5a},
        {CXPMD_WR_FETCH_AND_AND, 0, 0x33, 0x12},
        {CXPMD_WR_COMPARE_AND_SWAP, 0x13, 0x99, 0x12},
        {CXPMD_WR_COMPARE_AND_SWAP, 0x12, 0x99, 0x99},
    };
    uint32_t *halves = (uint32_t *)(void *)node->memory;
    for (int is_32 = 0; is_32 < 2; is_32++) {
        halves[0] = halves[1] = 7;
        uint64_t before = is_32 ? 7 : 0x700000007;
        for (size_t i = 0; i < COUNT(steps); before = steps[i++].after) {
            struct cxpmd_wr wr = request(node, link, steps[i].opcode, is_32 ? 4 : 0);
            wr.flags = is_32 ? CXPMD_SEND_ATOMIC32 : 0;
            wr.compare = steps[i].compare;
            wr.operand = steps[i].operand;
            struct cxpmd_wc wc = run(link, wr, CXPMD_WC_SUCCESS);
            CHECK(wc.opcode == CXPMD_WC_ATOMIC && wc.previous == before);
            CHECK(halves[is_32] == steps[i].after && halves[!is_32] == (is_32 ? 7 : 0));
        }
    }
}

#define REFUSED(change, error, words)                                                              \
    do {                                                                                           \
        struct cxpmd_wr wr = good;                                                                 \
        change;                                                                                    \
        FAILS(post(link, wr), error, words);                                                       \
    } while (0)

static void refusals(struct node *node, struct link *link, struct node *other)
{
    struct cxpmd_sge many[5], past = sge(node, MEMORY - 1, 2), foreign = sge(other, 0, 8);
    struct cxpmd_sge before = {(void *)((uintptr_t)node->memory - 1), 1, node->mr};
    struct cxpmd_sge bare = {"x", 1, NULL};
    for (int i = 0; i < 5; i++)
        many[i] = sge(node, 0, 40);
    struct cxpmd_wr good = request(node, link, CXPMD_WR_WRITE, 100);
    good.sg_list = many;
    good.num_sge = 1;
    REFUSED(wr.opcode = 0, EINVAL, "opcode");
    REFUSED(wr.flags = 1 << 20, EINVAL, "flag");
    REFUSED(wr.flags = CXPMD_SEND_ATOMIC32, EINVAL, "flag");
    REFUSED(wr.reserved = 1, EINVAL, "reserved");
    REFUSED(wr.stream = 99, ENOENT, "stream");
    REFUSED(wr.sg_list = NULL, EINVAL, "sg_list is NULL");
    REFUSED(wr.sg_list = &past, EINVAL, "outside");
    REFUSED(wr.sg_list = &before, EINVAL, "outside");
    REFUSED(wr.sg_list = &bare, EINVAL, "mr is NULL");
    REFUSED(wr.sg_list = &foreign, EINVAL, "another device");
    REFUSED(wr.num_sge = 5, EINVAL, "segments");
    REFUSED((wr.num_sge = 2, wr.flags = CXPMD_SEND_INLINE), EINVAL, "inline");
    REFUSED((wr.opcode = CXPMD_WR_READ, wr.flags = CXPMD_SEND_INLINE), EINVAL, "flag");
    REFUSED(wr.opcode = CXPMD_WR_FETCH_AND_ADD, EINVAL, "no SGE");
    REFUSED((wr.opcode = CXPMD_WR_FETCH_AND_ADD, wr.num_sge = 0), EINVAL, "multiple");
    good.opcode = CXPMD_WR_SWAP;
    good.num_sge = 0;
    REFUSED((wr.flags = CXPMD_SEND_ATOMIC32, wr.operand = 1ull << 32), EINVAL, "32 bits");

    FAILS(cxpmd_srq_post(node->srq, 0, many, 3), EINVAL, "segments");
    FAILS(cxpmd_srq_post(node->srq, 0, many, 0), EINVAL, "needs an SGE");
    FAILS(cxpmd_srq_post(node->srq, 0, &foreign, 1), EINVAL, "another device");
    many[1] = past;
    FAILS(cxpmd_srq_post(node->srq, 0, many, 2), EINVAL, "outside");
    OK(cxpmd_qp_check(link->qp));
}

/* With a later release's larger requests, and an earlier one's smaller completions. */
static void batches(struct node *node, struct link *link, bool is_pool)
{
    struct { struct cxpmd_wr known; uint64_t later; } wrs[4];
    for (int i = 0; i < 4; i++) {
        wrs[i].known = request(node, link, CXPMD_WR_WRITE, 0);
        wrs[i].later = i == 3;
    }
    wrs[0].known.flags = CXPMD_SEND_UNSIGNALLED;
    FAILS_AS(cxpmd_qp_post(link->qp, &wrs[0].known, 4, sizeof wrs[0]), 3, E2BIG, "cxpmd_wr");
    int first = is_pool ? 0 : 1;
    struct { struct cxpmd_wc known; uint64_t later; } *wcs = MADE(malloc(3 * sizeof *wcs));
    for (int got = first; got < 3;) {
        OK(cxpmd_wait(link->qp, PATIENCE_MS));
        int count = cxpmd_qp_poll(link->qp, &wcs[got].known, (size_t)(3 - got), sizeof *wcs);
        CHECK(count >= 0);
        got += count;
    }
    for (int i = first; i < 3; i++)
        CHECK(wcs[i].known.wr_id == wrs[i].known.wr_id && wcs[i].known.status == CXPMD_WC_SUCCESS &&
              wcs[i].later == 0);
    free(wcs);

    int posted = 0;
    while (post(link, wrs[1].known) == 1)
        CHECK(++posted <= 128);
    CHECK(posted == 128 && errno == EAGAIN);
    while (posted-- > 0)
        EQUAL(completion(link).status, CXPMD_WC_SUCCESS);
}

int main(void)
{
    struct node node = open_node("emu,ip=10.0.0.1/24"), other = open_node("emu");
    struct link links[] = {open_rc(&node, NULL), open_dci(&node, NULL), open_pool(&node, NULL)};
    CHECK(links[0].receiver != links[1].receiver);
    for (int i = 0; i < 3; i++) {
        refusals(&node, &links[i], &other);
        writes_and_reads(&node, &links[i]);
        messages(&node, &links[i]);
        atomics(&node, &links[i]);
        batches(&node, &links[i], i == 2);
        close_link(&links[i]);
    }
    struct cxpmd_counter all[100];
    int count = cxpmd_rdma_counters(node.rdma, all, COUNT(all), sizeof all[0]);
    CHECK(count > 0 && count <= 100 && counter(all, count, "rx_dct_connect") > 0);
    EQUAL(counter(all, count, "rx_atomic_requests"), 3 * 14);
    close_node(&node);
    close_node(&other);
    return 0;
}
