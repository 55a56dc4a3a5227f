/*
 * What UCX's dc_mlx5 spends on a 64-byte write to each of 100 peers in turn: the twin of
 * `replay --on … dc-pool`, for one NIC that talks to itself. It uses UCT, UCX's lowest API.
 *
 * usage: ucx_cost DEVICE
 *
 * It makes a DC target for each peer, prints "ready", and then runs one mode for each line of its
 * input:
 *
 *   PUT [SETTING=VALUE]…
 *     PUT      short, bcopy, zcopy, or zcopy-comp, which asks for a callback for each write
 *     SETTING  one of the initiator's, such as DC_TX_POLICY
 *
 * A round takes the 32 CQEs of the round before and posts as many writes again. The answer is the
 * mode, a colon, and for each round the TSC cycles a write, less those of an empty round. It leaves
 * out the rounds in which a poll found nothing.
 */
#include <float.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <uct/api/uct.h>
#include <x86intrin.h>

#include "cost.h"

enum { PEERS = 100, BATCH = 32, LEN = 64, WARM_UP = 32, ROUNDS = 100, ADDRESS_LEN = 256 };
enum put { SHORT, BCOPY, ZCOPY, ZCOPY_COMP, PUTS };

/* Settings that make a target quick to set up. */
#define SMALL                                                                        \
    "IB_RX_QUEUE_LEN=64 IB_SEG_SIZE=256 IB_TX_BUFS_GROW=64 IB_RX_BUFS_GROW=64 DC_NUM_DCI=1"
#define OK(call) REQUIRE((call) == UCS_OK)

struct bench {
    const char *device;
    uct_md_h md;
    uct_worker_h worker;
    uct_iface_h initiator;
    char device_address[ADDRESS_LEN], target_addresses[PEERS][ADDRESS_LEN];
    /* The first peers are repeated at the end, so that a round need not wrap. */
    uct_ep_h peers[PEERS + BATCH];
    int first_peer;
    bool found_nothing;
    uct_rkey_t rkey;
    struct {
        char from[BATCH][LEN], to[BATCH][LEN];
    } *memory;
    /* Built once, so that building them is not counted. */
    uct_iov_t sources[BATCH];
    uct_completion_t completions[BATCH];
};

typedef void round_fn(struct bench *, int due);

static __attribute__((noreturn, cold)) void fail(const char *what)
{
    fprintf(stderr, "ucx_cost: failed: %s\n", what);
    exit(1);
}

/* UCT calls this for each error CQE. It is the only status that put_short and put_bcopy have. */
static ucs_status_t on_error(void *unused, uct_ep_h peer, ucs_status_t status)
{
    fail(ucs_status_string(status));
}

static void on_completion(uct_completion_t *completion) { OK(completion->status); }

static size_t pack(void *to, void *from)
{
    memcpy(to, from, LEN);
    return LEN;
}

/* dc_mlx5 signals every WQE, and a call takes one CQE at most. */
INLINE void complete(struct bench *b, int due)
{
    uct_iface_h initiator = b->initiator;

    for (; due; due--)
        while (__builtin_expect(!uct_iface_progress(initiator), 0))
            b->found_nothing = true;
}

INLINE void writes(struct bench *b, int due, enum put put)
{
    complete(b, due);

    uct_ep_h *peers = &b->peers[b->first_peer];
    char (*from)[LEN] = b->memory->from;
    uct_rkey_t rkey = b->rkey;

    for (long i = 0; i < BATCH; i++) {
        uintptr_t to = (uintptr_t)from[i] + sizeof(b->memory->from);
        uct_completion_t *completion = put == ZCOPY_COMP ? &b->completions[i] : NULL;

        if (put == ZCOPY_COMP)
            REQUIRE(completion->count++ == 0);
        if (put == SHORT)
            OK(uct_ep_put_short(peers[i], from[i], LEN, to, rkey));
        else if (put == BCOPY)
            REQUIRE(uct_ep_put_bcopy(peers[i], pack, from[i], to, rkey) == LEN);
        else
            REQUIRE(uct_ep_put_zcopy(peers[i], &b->sources[i], 1, to, rkey, completion) ==
                    UCS_INPROGRESS);
    }
}

static void put_short(struct bench *b, int due) { writes(b, due, SHORT); }
static void put_bcopy(struct bench *b, int due) { writes(b, due, BCOPY); }
static void put_zcopy(struct bench *b, int due) { writes(b, due, ZCOPY); }
static void put_zcopy_comp(struct bench *b, int due) { writes(b, due, ZCOPY_COMP); }
static void nothing(struct bench *b, int due) {}

static round_fn *round_named(const char *name)
{
    static const char *const names[PUTS] = {"short", "bcopy", "zcopy", "zcopy-comp"};
    static round_fn *const rounds[PUTS] = {put_short, put_bcopy, put_zcopy, put_zcopy_comp};

    for (int put = 0; put < PUTS; put++)
        if (!strcmp(name, names[put]))
            return rounds[put];
    fail("there is no such PUT");
}

/* Opens the device's memory domain and a worker that takes no lock, and registers the memory. */
static void open_device(struct bench *b)
{
    uct_component_attr_t about = {.field_mask = UCT_COMPONENT_ATTR_FIELD_NAME};
    uct_component_h *components, ib = NULL;
    char packed_rkey[ADDRESS_LEN];
    ucs_async_context_t *async;
    uct_md_config_t *config;
    uct_rkey_bundle_t rkey;
    unsigned count;
    uct_mem_h region;

    OK(uct_query_components(&components, &count));
    for (unsigned i = 0; i < count; i++) {
        OK(uct_component_query(components[i], &about));
        ib = strcmp(about.name, "ib") ? ib : components[i];
    }
    REQUIRE(ib);
    OK(uct_md_config_read(ib, NULL, NULL, &config));
    OK(uct_md_open(ib, strndup(b->device, strcspn(b->device, ":")), config, &b->md));
    OK(ucs_async_context_create(UCS_ASYNC_MODE_THREAD_SPINLOCK, &async));
    OK(uct_worker_create(async, UCS_THREAD_MODE_SINGLE, &b->worker));

    REQUIRE((b->memory = aligned_alloc(sizeof(*b->memory), sizeof(*b->memory))));
    OK(uct_md_mem_reg(b->md, b->memory, sizeof(*b->memory), UCT_MD_MEM_ACCESS_RMA, &region));
    OK(uct_md_mkey_pack(b->md, region, packed_rkey));
    OK(uct_rkey_unpack(ib, packed_rkey, &rkey));
    b->rkey = rkey.rkey;
    for (int i = 0; i < BATCH; i++) {
        b->sources[i] = (uct_iov_t){b->memory->from[i], LEN, region, .count = 1};
        b->completions[i].func = on_completion;
    }
}

/* An interface is one DCT, and the DCIs that it makes as it needs them. `settings` is consumed. */
static uct_iface_h open_interface(struct bench *b, char *settings)
{
    uct_iface_params_t parameters = {
        .field_mask = UCT_IFACE_PARAM_FIELD_OPEN_MODE | UCT_IFACE_PARAM_FIELD_DEVICE |
                      UCT_IFACE_PARAM_FIELD_ERR_HANDLER,
        .open_mode = UCT_IFACE_OPEN_MODE_DEVICE,
        .mode.device = {.tl_name = "dc_mlx5", .dev_name = b->device},
        .err_handler = on_error,
    };
    uct_iface_config_t *config;
    uct_iface_h interface;

    OK(uct_md_iface_config_read(b->md, "dc_mlx5", NULL, NULL, &config));
    while (settings) {
        char *value = strsep(&settings, " "), *name = strsep(&value, "=");

        REQUIRE(value);
        OK(uct_config_modify(config, name, value));
    }
    OK(uct_iface_open(b->md, b->worker, &parameters, config, &interface));
    uct_config_release(config);
    return interface;
}

/* A write needs no receive buffer, so the targets are never polled. */
static void open_targets(struct bench *b)
{
    for (int peer = 0; peer < PEERS; peer++) {
        uct_iface_h target = open_interface(b, (char[]){SMALL});

        OK(uct_iface_get_device_address(target, (uct_device_addr_t *)b->device_address));
        OK(uct_iface_get_address(target, (uct_iface_addr_t *)b->target_addresses[peer]));
    }
}

static void connect_peers(struct bench *b)
{
    uct_ep_params_t parameters = {
        .field_mask = UCT_EP_PARAM_FIELD_IFACE | UCT_EP_PARAM_FIELD_DEV_ADDR |
                      UCT_EP_PARAM_FIELD_IFACE_ADDR,
        .iface = b->initiator,
        .dev_addr = (uct_device_addr_t *)b->device_address,
    };

    for (int peer = 0; peer < PEERS; peer++) {
        parameters.iface_addr = (uct_iface_addr_t *)b->target_addresses[peer];
        OK(uct_ep_create(&parameters, &b->peers[peer]));
    }
    memcpy(&b->peers[PEERS], b->peers, BATCH * sizeof(uct_ep_h));
}

/* Waits until the round's bytes have arrived, then a little more for their CQEs. Not counted. */
static void await_round(struct bench *b)
{
    const struct timespec pause = {.tv_nsec = 500000};
    bool has_arrived = false;

    for (int tries = 0; !has_arrived; tries++) {
        REQUIRE(tries < 60000);
        has_arrived = !memcmp(b->memory->from, b->memory->to, sizeof(b->memory->to));
        nanosleep(&pause, NULL);
    }
}

static __attribute__((noipa)) double time_round(round_fn *round, struct bench *b, int due)
{
    unsigned long long before = __rdtsc();

    round(b, due);
    return __rdtsc() - before;
}

static void measure(struct bench *b, round_fn *round)
{
    double ticks[ROUNDS], idle = DBL_MAX;
    int kept = 0;

    memset(b->memory->to, 0, sizeof(b->memory->to));
    for (int number = 0; number < WARM_UP + ROUNDS; number++) {
        double empty = time_round(nothing, b, 0);

        idle = empty < idle ? empty : idle;
        for (int i = 0; i < BATCH; i++)
            memset(b->memory->from[i], 1 + (number + i) % 255, LEN);
        b->first_peer = number * BATCH % PEERS;
        b->found_nothing = false;
        ticks[kept] = time_round(round, b, number ? BATCH : 0);
        kept += number >= WARM_UP && !b->found_nothing;
        await_round(b);
    }
    complete(b, BATCH);
    /* This succeeds only if nothing is outstanding, so each write's CQE has been taken. */
    OK(uct_iface_flush(b->initiator, 0, NULL));
    for (int i = 0; i < kept; i++)
        printf(" %.3f", (ticks[i] - idle) / BATCH);
}

int main(int argc, char **argv)
{
    static struct bench bench;
    char line[1024];

    REQUIRE(argc == 2);
    bench.device = argv[1];
    open_device(&bench);
    open_targets(&bench);
    puts("ready");
    fflush(stdout);
    while (fgets(line, sizeof(line), stdin)) {
        char *rest = line, *words = strsep(&rest, "\n");

        printf("%s:", words);
        round_fn *round = round_named(strsep(&words, " "));

        bench.initiator = open_interface(&bench, words);
        connect_peers(&bench);
        measure(&bench, round);
        for (int peer = 0; peer < PEERS; peer++)
            uct_ep_destroy(bench.peers[peer]);
        uct_iface_close(bench.initiator);
        puts("");
        fflush(stdout);
    }
    return 0;
}
