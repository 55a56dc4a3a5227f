/*
 * Does each of UCT's fetching atomic operations on 32 and 64 bits, from one NIC to itself, and holds
 * the result and the target's memory to the CPU's arithmetic. ucx_perftest checks no values.
 *
 * usage: atomics DEVICE TRANSPORT
 *
 * It prints how many operations it checked.
 */
#include <inttypes.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <uct/api/uct.h>

/* Enough rounds for WQEs to wrap round the end of the send queue. */
enum { ROUNDS = 25, MEMORY = 24, ADDRESS_LEN = 256, PAGE = 4096 };

#define REQUIRE(condition) ((condition) ? (void)0 : fail(#condition))
#define OK(call) REQUIRE((call) == UCS_OK)

struct loop {
    uct_md_h domain;
    uct_worker_h worker;
    uct_ep_h endpoint;
    uct_rkey_t rkey;
    unsigned char *target;
};

static void fail(const char *what)
{
    fprintf(stderr, "atomics: failed: %s\n", what);
    exit(1);
}

static uint64_t random_word(void) { return (uint64_t)mrand48() << 32 | (uint32_t)mrand48(); }

static void register_target(struct loop *loop, const char *device)
{
    uct_component_attr_t component = {.field_mask = UCT_COMPONENT_ATTR_FIELD_NAME};
    uct_component_h *next;
    uct_md_config_t *config;
    uct_rkey_bundle_t key;
    char packed[ADDRESS_LEN];
    uct_mem_h region;
    unsigned left;

    OK(uct_query_components(&next, &left));
    for (;; next++) {
        REQUIRE(left--);
        OK(uct_component_query(*next, &component));
        if (!strcmp(component.name, "ib"))
            break;
    }
    OK(uct_md_config_read(*next, NULL, NULL, &config));
    OK(uct_md_open(*next, device, config, &loop->domain));
    REQUIRE((loop->target = aligned_alloc(PAGE, PAGE)));
    OK(uct_md_mem_reg(loop->domain, loop->target, PAGE, UCT_MD_MEM_ACCESS_ALL, &region));
    OK(uct_md_mkey_pack(loop->domain, region, packed));
    OK(uct_rkey_unpack(*next, packed, &key));
    loop->rkey = key.rkey;
}

/* A DC endpoint names the interface's target, and an RC endpoint is its own peer. */
static void connect_to_self(struct loop *loop, const char *device, const char *transport)
{
    char port[ADDRESS_LEN], device_address[ADDRESS_LEN], address[ADDRESS_LEN];
    uct_iface_params_t where = {
        .field_mask = UCT_IFACE_PARAM_FIELD_OPEN_MODE | UCT_IFACE_PARAM_FIELD_DEVICE,
        .open_mode = UCT_IFACE_OPEN_MODE_DEVICE,
        .mode.device = {.tl_name = transport, .dev_name = port},
    };
    uct_ep_params_t peer = {
        .field_mask = UCT_EP_PARAM_FIELD_IFACE,
        .dev_addr = (uct_device_addr_t *)device_address,
        .iface_addr = (uct_iface_addr_t *)address,
    };
    ucs_async_context_t *context;
    uct_iface_config_t *config;
    uct_iface_attr_t offered;

    snprintf(port, sizeof(port), "%s:1", device);
    OK(ucs_async_context_create(UCS_ASYNC_MODE_THREAD_SPINLOCK, &context));
    OK(uct_worker_create(context, UCS_THREAD_MODE_SINGLE, &loop->worker));
    OK(uct_md_iface_config_read(loop->domain, transport, NULL, NULL, &config));
    OK(uct_iface_open(loop->domain, loop->worker, &where, config, &peer.iface));
    uct_iface_progress_enable(peer.iface, UCT_PROGRESS_SEND | UCT_PROGRESS_RECV);
    OK(uct_iface_query(peer.iface, &offered));
    /* UCT offers these only if the card's capabilities have masked atomics. */
    REQUIRE(offered.cap.atomic32.fop_flags & offered.cap.atomic64.fop_flags &
            UCS_BIT(UCT_ATOMIC_OP_SWAP));
    OK(uct_iface_get_device_address(peer.iface, (uct_device_addr_t *)device_address));

    if (offered.cap.flags & UCT_IFACE_FLAG_CONNECT_TO_IFACE) {
        OK(uct_iface_get_address(peer.iface, (uct_iface_addr_t *)address));
        peer.field_mask |= UCT_EP_PARAM_FIELD_DEV_ADDR | UCT_EP_PARAM_FIELD_IFACE_ADDR;
        OK(uct_ep_create(&peer, &loop->endpoint));
    } else {
        OK(uct_ep_create(&peer, &loop->endpoint));
        OK(uct_ep_get_address(loop->endpoint, (uct_ep_addr_t *)address));
        OK(uct_ep_connect_to_ep(loop->endpoint, peer.dev_addr, (uct_ep_addr_t *)address));
    }
}

static void on_completion(uct_completion_t *completion) { OK(completion->status); }

/* Returns the old value of the `len` bytes at `offset`. */
static uint64_t fetch(struct loop *loop, uct_atomic_op_t op, size_t offset, size_t len,
                      uint64_t operand, uint64_t compare)
{
    uct_completion_t done = {.func = on_completion, .count = 1, .status = UCS_OK};
    uint64_t at = (uintptr_t)loop->target + offset, wide = 0;
    uct_ep_h to = loop->endpoint;
    uint32_t narrow = 0;
    ucs_status_t status;

    do {
        uct_worker_progress(loop->worker);
        if (op == UCT_ATOMIC_OP_CSWAP && len == sizeof(narrow))
            status = uct_ep_atomic_cswap32(to, compare, operand, at, loop->rkey, &narrow, &done);
        else if (op == UCT_ATOMIC_OP_CSWAP)
            status = uct_ep_atomic_cswap64(to, compare, operand, at, loop->rkey, &wide, &done);
        else if (len == sizeof(narrow))
            status = uct_ep_atomic32_fetch(to, op, operand, &narrow, at, loop->rkey, &done);
        else
            status = uct_ep_atomic64_fetch(to, op, operand, &wide, at, loop->rkey, &done);
    } while (status == UCS_ERR_NO_RESOURCE);
    REQUIRE(status == UCS_INPROGRESS);
    while (done.count)
        uct_worker_progress(loop->worker);
    return len == sizeof(narrow) ? narrow : wide;
}

static uint64_t by_cpu(uct_atomic_op_t op, uint64_t old, uint64_t operand, uint64_t compare)
{
    switch (op) {
    case UCT_ATOMIC_OP_ADD:
        return old + operand;
    case UCT_ATOMIC_OP_AND:
        return old & operand;
    case UCT_ATOMIC_OP_OR:
        return old | operand;
    case UCT_ATOMIC_OP_XOR:
        return old ^ operand;
    case UCT_ATOMIC_OP_SWAP:
        return operand;
    default:
        return old == compare ? operand : old;
    }
}

/* One operation on a random word of random memory. The host is little-endian. */
static void check(struct loop *loop, uct_atomic_op_t op, size_t len, bool compares_equal)
{
    size_t offset = lrand48() % (MEMORY / len) * len;
    uint64_t old = 0, operand = random_word();
    unsigned char expected[MEMORY];

    for (size_t at = 0; at < MEMORY; at++)
        expected[at] = loop->target[at] = lrand48();
    memcpy(&old, expected + offset, len);
    uint64_t compare = compares_equal ? old : old ^ UCS_BIT(lrand48() % (8 * len));
    uint64_t new = by_cpu(op, old, operand, compare);
    uint64_t fetched = fetch(loop, op, offset, len, operand, compare);

    memcpy(expected + offset, &new, len);
    if (fetched != old || memcmp(loop->target, expected, MEMORY)) {
        fprintf(stderr, "operation %d on %zu bytes fetched %#" PRIx64 " of %#" PRIx64 "\n", op, len,
                fetched, old);
        fail(fetched == old ? "the target's memory" : "the result");
    }
}

int main(int argc, char **argv)
{
    struct loop loop;
    int checked = 0;

    REQUIRE(argc == 3);
    register_target(&loop, argv[1]);
    connect_to_self(&loop, argv[1], argv[2]);
    for (int round = 0; round < ROUNDS; round++)
        for (uct_atomic_op_t op = 0; op < UCT_ATOMIC_OP_LAST; op++)
            for (size_t len = 4; len <= 8; len *= 2, checked++)
                check(&loop, op, len, round % 2);
    printf("%d\n", checked);
    return 0;
}
