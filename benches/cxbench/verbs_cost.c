/*
 * What libmlx5 spends on an operation: the twin of `replay --on`, for one NIC that talks to itself.
 *
 * usage: verbs_cost WORK POST POLL GID_INDEX
 *   WORK  dc-write-1, dc-write-32, dc-write-inline or rc-send-32
 *   POST  wr (ibv_wr_*) or list (ibv_post_send, which cannot do DC)
 *   POLL  start (ibv_start_poll) or array (ibv_poll_cq)
 *
 * Set MLX5_SINGLE_THREADED=1, so that it takes no lock.
 *
 * A round takes the completions of the round before and posts as many operations again. It prints
 * the TSC cycles an operation for each round, less those of an empty round.
 */
#include <float.h>
#include <infiniband/mlx5dv.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <x86intrin.h>

#include "cost.h"

enum { BATCH = 32, LEN = 64, DEPTH = 128, RECEIVE_DEPTH = 512, WARM_UP = 64, ROUNDS = 256 };
enum { PORT = 1, DC_KEY = 0x1234, RETRIES = 7, TIMEOUT = 20, RNR_TIMER = 12, HOP_LIMIT = 64 };

struct bench {
    struct ibv_context *context;
    struct ibv_pd *pd;
    struct ibv_ah_attr path;
    struct ibv_cq_ex *sent, *received;
    struct ibv_qp *sender, *target;
    struct ibv_qp_ex *builder;
    struct mlx5dv_qp_ex *dc_builder;
    struct ibv_ah *address;
    uint32_t target_number, lkey, rkey;
    bool extended_poll;
    struct {
        char from[BATCH][LEN], to[BATCH][LEN];
    } *memory;
    /* The work request lists are built once, so that building them is not counted. */
    struct ibv_send_wr sends[BATCH];
    struct ibv_recv_wr receives[BATCH];
    struct ibv_sge sources[BATCH], sinks[BATCH];
};

typedef void round_fn(struct bench *, bool is_first);

static __attribute__((noreturn, cold)) void fail(const char *what)
{
    fprintf(stderr, "verbs_cost: failed: %s (%m)\n", what);
    exit(1);
}

/* Takes `count` completions, whose wr_ids count from 0. */
INLINE void complete(struct ibv_cq_ex *cq, int count, bool extended, bool arrivals)
{
    uint64_t tag = 0, end = count;
    struct ibv_poll_cq_attr attributes = {};
    struct ibv_wc completions[BATCH];

    while (tag < end) {
        if (!extended) {
            int found = ibv_poll_cq(ibv_cq_ex_to_cq(cq), end - tag, completions);

            REQUIRE(found >= 0);
            for (struct ibv_wc *next = completions; next < completions + found; next++, tag++)
                REQUIRE(!next->status && next->wr_id == tag && (!arrivals || next->byte_len == LEN));
        } else if (!ibv_start_poll(cq, &attributes)) {
            do
                REQUIRE(!cq->status && cq->wr_id == tag &&
                        (!arrivals || ibv_wc_read_byte_len(cq) == LEN));
            while (++tag < end && !ibv_next_poll(cq));
            ibv_end_poll(cq);
        }
    }
}

INLINE void dc_writes(struct bench *b, bool is_first, int count, bool inlined)
{
    if (!is_first && b->extended_poll)
        complete(b->sent, count, true, false);
    else if (!is_first)
        complete(b->sent, count, false, false);
    ibv_wr_start(b->builder);
    for (int i = 0; i < count; i++) {
        b->builder->wr_id = i;
        ibv_wr_rdma_write(b->builder, b->rkey, (uintptr_t)b->memory->to[i]);
        mlx5dv_wr_set_dc_addr(b->dc_builder, b->address, b->target_number, DC_KEY);
        if (inlined)
            ibv_wr_set_inline_data(b->builder, b->memory->from[i], LEN);
        else
            ibv_wr_set_sge(b->builder, b->lkey, (uintptr_t)b->memory->from[i], LEN);
    }
    REQUIRE(!ibv_wr_complete(b->builder));
}

INLINE void rc_sends(struct bench *b, bool is_first, bool as_list)
{
    struct ibv_send_wr *refused_send;
    struct ibv_recv_wr *refused_receive;

    if (!is_first && b->extended_poll) {
        complete(b->received, BATCH, true, true);
        complete(b->sent, BATCH, true, false);
    } else if (!is_first) {
        complete(b->received, BATCH, false, true);
        complete(b->sent, BATCH, false, false);
    }
    REQUIRE(!ibv_post_recv(b->target, b->receives, &refused_receive));
    if (as_list) {
        REQUIRE(!ibv_post_send(b->sender, b->sends, &refused_send));
        return;
    }
    ibv_wr_start(b->builder);
    for (int i = 0; i < BATCH; i++) {
        b->builder->wr_id = i;
        ibv_wr_send(b->builder);
        ibv_wr_set_sge(b->builder, b->lkey, (uintptr_t)b->memory->from[i], LEN);
    }
    REQUIRE(!ibv_wr_complete(b->builder));
}

static void dc_write_1(struct bench *b, bool is_first) { dc_writes(b, is_first, 1, false); }
static void dc_write_32(struct bench *b, bool is_first) { dc_writes(b, is_first, BATCH, false); }
static void dc_write_inline(struct bench *b, bool is_first) { dc_writes(b, is_first, 1, true); }
static void nothing(struct bench *b, bool is_first) {}
static void rc_send_wr(struct bench *b, bool is_first) { rc_sends(b, is_first, false); }
static void rc_send_list(struct bench *b, bool is_first) { rc_sends(b, is_first, true); }

static struct ibv_cq_ex *create_cq(struct bench *b, int entries, uint64_t fields)
{
    struct ibv_cq_init_attr_ex attributes = {
        .cqe = entries - 1,
        .wc_flags = fields,
        .comp_mask = IBV_CQ_INIT_ATTR_MASK_FLAGS,
        .flags = IBV_CREATE_CQ_ATTR_SINGLE_THREADED,
    };
    struct ibv_cq_ex *cq = ibv_create_cq_ex(b->context, &attributes);

    REQUIRE(cq);
    return cq;
}

static void open_device(struct bench *b, int gid_index)
{
    struct ibv_device **devices = ibv_get_device_list(NULL);
    struct ibv_mr *region;

    REQUIRE(devices && devices[0] && (b->context = ibv_open_device(devices[0])));
    REQUIRE((b->pd = ibv_alloc_pd(b->context)));
    REQUIRE((b->memory = aligned_alloc(sizeof(*b->memory), sizeof(*b->memory))));
    REQUIRE((region = ibv_reg_mr(b->pd, b->memory, sizeof(*b->memory),
                                 IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE)));
    b->lkey = region->lkey;
    b->rkey = region->rkey;
    b->sent = create_cq(b, DEPTH, 0);
    b->received = create_cq(b, RECEIVE_DEPTH, IBV_WC_EX_WITH_BYTE_LEN);
    b->path = (struct ibv_ah_attr){
        .is_global = 1,
        .port_num = PORT,
        .grh = {.sgid_index = gid_index, .hop_limit = HOP_LIMIT},
    };
    REQUIRE(!ibv_query_gid(b->context, PORT, gid_index, &b->path.grh.dgid));
    for (int i = 0; i < BATCH; i++) {
        bool is_last = i == BATCH - 1;

        b->sources[i] = (struct ibv_sge){(uintptr_t)b->memory->from[i], LEN, b->lkey};
        b->sinks[i] = (struct ibv_sge){(uintptr_t)b->memory->to[i], LEN, b->lkey};
        b->receives[i] = (struct ibv_recv_wr){i, is_last ? NULL : &b->receives[i + 1], &b->sinks[i], 1};
        b->sends[i] = (struct ibv_send_wr){
            .wr_id = i,
            .next = is_last ? NULL : &b->sends[i + 1],
            .sg_list = &b->sources[i],
            .num_sge = 1,
            .opcode = IBV_WR_SEND,
            .send_flags = IBV_SEND_SIGNALED,
        };
    }
}

static struct ibv_qp_init_attr_ex describe_qp(struct bench *b, enum ibv_qp_type type, uint64_t operations)
{
    return (struct ibv_qp_init_attr_ex){
        .qp_type = type,
        .send_cq = ibv_cq_ex_to_cq(b->sent),
        .recv_cq = ibv_cq_ex_to_cq(b->received),
        .comp_mask = IBV_QP_INIT_ATTR_PD | (operations ? IBV_QP_INIT_ATTR_SEND_OPS_FLAGS : 0),
        .pd = b->pd,
        .send_ops_flags = operations,
    };
}

/* Takes a queue pair through INIT, RTR and RTS. It stops at the first state without a mask. */
static void start(struct bench *b, struct ibv_qp *qp, uint32_t peer, const int masks[3])
{
    struct ibv_qp_attr attributes = {
        .port_num = PORT,
        .qp_access_flags = IBV_ACCESS_REMOTE_WRITE,
        .path_mtu = IBV_MTU_1024,
        .ah_attr = b->path,
        .dest_qp_num = peer,
        .min_rnr_timer = RNR_TIMER,
        .timeout = TIMEOUT,
        .retry_cnt = RETRIES,
        .rnr_retry = RETRIES,
        .max_rd_atomic = 1,
        .max_dest_rd_atomic = 1,
    };

    for (int step = 0; step < 3 && masks[step]; step++) {
        attributes.qp_state = IBV_QPS_INIT + step;
        REQUIRE(!ibv_modify_qp(qp, &attributes, IBV_QP_STATE | masks[step]));
    }
}

enum {
    TO_INIT = IBV_QP_PKEY_INDEX | IBV_QP_PORT,
    TO_RTR = IBV_QP_PATH_MTU | IBV_QP_AV,
    TO_RTS = IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY | IBV_QP_SQ_PSN |
             IBV_QP_MAX_QP_RD_ATOMIC,
};

static void connect_dc(struct bench *b)
{
    struct ibv_srq_init_attr shared = {.attr = {.max_wr = 1, .max_sge = 1}};
    struct ibv_qp_init_attr_ex target = describe_qp(b, IBV_QPT_DRIVER, 0);
    struct ibv_qp_init_attr_ex sender = describe_qp(b, IBV_QPT_DRIVER, IBV_QP_EX_WITH_RDMA_WRITE);
    struct mlx5dv_qp_init_attr dc = {
        .comp_mask = MLX5DV_QP_INIT_ATTR_MASK_DC,
        .dc_init_attr = {.dc_type = MLX5DV_DCTYPE_DCT, .dct_access_key = DC_KEY},
    };

    REQUIRE((target.srq = ibv_create_srq(b->pd, &shared)));
    REQUIRE((b->target = mlx5dv_create_qp(b->context, &target, &dc)));
    start(b, b->target, 0, (int[]){TO_INIT | IBV_QP_ACCESS_FLAGS, TO_RTR | IBV_QP_MIN_RNR_TIMER, 0});
    b->target_number = b->target->qp_num;

    dc.dc_init_attr = (struct mlx5dv_dc_init_attr){.dc_type = MLX5DV_DCTYPE_DCI};
    sender.cap = (struct ibv_qp_cap){.max_send_wr = DEPTH, .max_send_sge = 1, .max_inline_data = LEN};
    REQUIRE((b->sender = mlx5dv_create_qp(b->context, &sender, &dc)));
    start(b, b->sender, 0, (int[]){TO_INIT, TO_RTR, TO_RTS});
    b->builder = ibv_qp_to_qp_ex(b->sender);
    b->dc_builder = mlx5dv_qp_ex_from_ibv_qp_ex(b->builder);
    REQUIRE((b->address = ibv_create_ah(b->pd, &b->path)));
}

/* The target has a receive queue of its own, which costs libmlx5 less than a shared one. */
static void connect_rc(struct bench *b)
{
    static const int masks[] = {
        TO_INIT | IBV_QP_ACCESS_FLAGS,
        TO_RTR | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN | IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER,
        TO_RTS,
    };
    struct ibv_qp_init_attr_ex attributes = describe_qp(b, IBV_QPT_RC, IBV_QP_EX_WITH_SEND);

    attributes.cap = (struct ibv_qp_cap){DEPTH, RECEIVE_DEPTH, 1, 1, 0};
    REQUIRE((b->sender = ibv_create_qp_ex(b->context, &attributes)));
    REQUIRE((b->target = ibv_create_qp_ex(b->context, &attributes)));
    start(b, b->sender, b->target->qp_num, masks);
    start(b, b->target, b->sender->qp_num, masks);
    b->builder = ibv_qp_to_qp_ex(b->sender);
}

/* Waits until the round's bytes have arrived, then a little more for their CQEs. Not counted. */
static void await_round(struct bench *b, int count)
{
    const struct timespec pause = {.tv_nsec = 500000};
    bool has_arrived = false;

    for (int tries = 0; !has_arrived; tries++) {
        REQUIRE(tries < 60000);
        has_arrived = !memcmp(b->memory->from, b->memory->to, count * LEN);
        nanosleep(&pause, NULL);
    }
}

static __attribute__((noipa)) double time_round(round_fn *round, struct bench *b, bool is_first)
{
    unsigned long long before = __rdtsc();

    round(b, is_first);
    return __rdtsc() - before;
}

int main(int argc, char **argv)
{
    static struct bench bench;
    static double ticks[WARM_UP + ROUNDS];
    double idle = DBL_MAX;
    round_fn *round;

    REQUIRE(argc == 5);
    if (!strcmp(argv[1], "rc-send-32"))
        round = strcmp(argv[2], "list") ? rc_send_wr : rc_send_list;
    else if (!strcmp(argv[1], "dc-write-inline"))
        round = dc_write_inline;
    else
        round = strcmp(argv[1], "dc-write-1") ? dc_write_32 : dc_write_1;
    bench.extended_poll = !strcmp(argv[3], "start");
    open_device(&bench, atoi(argv[4]));
    (strncmp(argv[1], "rc", 2) ? connect_dc : connect_rc)(&bench);
    bench.builder->wr_flags = IBV_SEND_SIGNALED;

    int count = strstr(argv[1], "-32") ? BATCH : 1;

    for (int number = 0; number < WARM_UP + ROUNDS; number++) {
        double empty = time_round(nothing, &bench, false);

        idle = empty < idle ? empty : idle;
        for (int i = 0; i < count; i++)
            memset(bench.memory->from[i], 1 + (number + i) % 255, LEN);
        ticks[number] = time_round(round, &bench, number == 0);
        await_round(&bench, count);
    }
    for (int number = WARM_UP; number < WARM_UP + ROUNDS; number++)
        printf("%.3f\n", (ticks[number] - idle) / count);
    return 0;
}
