/* fi_getinfo: what is offered, what is granted and what is refused. */
#include "rig.h"

#define PRIMARY (FI_MSG | FI_TAGGED | FI_RMA | FI_ATOMIC)
#define ON_REQUEST (FI_DIRECTED_RECV | FI_SOURCE | FI_MULTI_RECV)
#define DIRECTIONS ALL_ACCESS
#define NOT_OFFERED                                                                                \
    FI_HMEM, FI_RMA_EVENT, FI_FENCE, FI_TRIGGER, FI_MULTICAST, FI_COLLECTIVE, FI_NAMED_RX_CTX,     \
        FI_SHARED_AV, FI_SOURCE_ERR, FI_RMA_PMEM, FI_AV_USER_ID

/* Both take over `hints`. The answer lasts until the next call. */
static int ask(struct fi_info *hints, struct fi_info **answer)
{
    static struct fi_info *last;
    fi_freeinfo(last);
    last = NULL;
    int status = fi_getinfo(API, NULL, NULL, 0, hints, &last);
    fi_freeinfo(hints);
    *answer = last;
    return status;
}

static struct fi_info *granted(struct fi_info *hints)
{
    struct fi_info *info;
    OK(ask(hints, &info));
    CHECK(info->tx_attr && info->rx_attr && info->ep_attr && info->domain_attr &&
          info->fabric_attr);
    CHECK(strcmp(info->fabric_attr->prov_name, "cxpmd") == 0);
    CHECK(info->fabric_attr->name && info->domain_attr->name);
    EQUAL(info->ep_attr->type, FI_EP_RDM);
    EQUAL(info->mode | info->tx_attr->mode | info->rx_attr->mode | info->domain_attr->mode, 0);
    EQUAL((info->tx_attr->caps | info->rx_attr->caps) & ~info->caps, 0);
    EACH(uint64_t, cap, NOT_OFFERED)
        EQUAL(info->caps & cap, 0);
    return info;
}

/* Any refusal of these is due to what is then changed. */
static struct fi_info *acceptable_hints(void)
{
    granted(hints_for(PRIMARY));
    return hints_for(PRIMARY);
}

#define GRANTED_WITH(member, value)                                                                \
    ({                                                                                             \
        struct fi_info *hints_ = hints_for(PRIMARY);                                               \
        hints_->member = value;                                                                    \
        HERE, granted(hints_)->member;                                                             \
    })

#define REFUSES(member, value)                                                                     \
    do {                                                                                           \
        struct fi_info *hints_ = acceptable_hints(), *info_;                                       \
        hints_->member = value;                                                                    \
        note("%s = %#llx", #member, (unsigned long long)hints_->member);                           \
        EQUAL(ask(hints_, &info_), -FI_ENODATA);                                                   \
        CHECK(!info_);                                                                             \
    } while (0)

TEST(null_hints)
{
    uint64_t caps = 0;
    for (struct fi_info *info = granted(NULL); info; info = info->next) {
        caps |= info->caps;
        CHECK(strstr(fi_tostr(info, FI_TYPE_INFO), "FI_EP_RDM"));
    }
    EQUAL(caps & (PRIMARY | DIRECTIONS), PRIMARY | DIRECTIONS);
}

TEST(null_parts_of_hints)
{
    for (unsigned absent = 0; absent < 32; absent++) {
        note("parts %#x are absent", absent);
        struct fi_info *hints = fi_allocinfo();
        hints->caps = FI_TAGGED;
        void *parts[] = {&hints->tx_attr, &hints->rx_attr, &hints->ep_attr, &hints->domain_attr,
                         &hints->fabric_attr};
        for (unsigned i = 0; i < COUNT(parts); i++) {
            if (absent >> i & 1) {
                free(*(void **)parts[i]);
                *(void **)parts[i] = NULL;
            }
        }
        EQUAL(granted(hints)->caps & PRIMARY, FI_TAGGED);
    }
}

TEST(zeroed_hints_need_no_mr_mode)
{
    struct fi_info *info = granted(fi_allocinfo());
    EQUAL(info->caps & PRIMARY, FI_MSG | FI_TAGGED);
    EQUAL(info->domain_attr->mr_mode, 0);
}

TEST(attributes_are_the_manuals)
{
    struct fi_info *hints = hints_for(FI_MSG | FI_TAGGED);
    hints->mode = FI_CONTEXT | FI_CONTEXT2 | FI_MSG_PREFIX | FI_RX_CQ_DATA;
    hints->domain_attr->mr_mode = RMA_MODES | FI_MR_LOCAL | FI_MR_ENDPOINT;
    struct fi_info *info = granted(hints);
    EQUAL(info->domain_attr->mr_mode, 0);
    EQUAL(info->domain_attr->data_progress, FI_PROGRESS_MANUAL);
    EQUAL(info->domain_attr->resource_mgmt, FI_RM_ENABLED);
    EQUAL(info->domain_attr->cq_data_size, 4);
    EQUAL(info->tx_attr->inject_size, EAGER_MAX);
    EQUAL(info->tx_attr->iov_limit, 1);
    EQUAL(info->rx_attr->iov_limit, 1);
    EQUAL(info->ep_attr->max_msg_size, 1ULL << 40);
    CHECK(info->ep_attr->mem_tag_format >> 63);
    CHECK(info->tx_attr->msg_order & info->rx_attr->msg_order & FI_ORDER_SAS);

    info = granted(hints_for(PRIMARY));
    EQUAL(info->domain_attr->mr_mode, RMA_MODES);
    EQUAL(info->ep_attr->max_msg_size, 1 << 30);
    EQUAL(info->tx_attr->rma_iov_limit, 1);
    EQUAL(info->tx_attr->msg_order & FI_ORDER_WAW, 0);
}

TEST(grants_only_the_capabilities_asked_for)
{
    EACH(uint64_t, primary, FI_MSG, FI_TAGGED, FI_RMA, FI_ATOMIC, PRIMARY) {
        struct fi_info *info = granted(hints_for(primary));
        EQUAL(info->caps & (PRIMARY | ON_REQUEST), primary);
        uint64_t implied = primary & (FI_MSG | FI_TAGGED) ? FI_SEND | FI_RECV : 0;
        implied |= primary & (FI_RMA | FI_ATOMIC) ? DIRECTIONS & ~(FI_SEND | FI_RECV) : 0;
        EQUAL(info->caps & implied, implied);
    }
    EACH(uint64_t, extra, FI_DIRECTED_RECV, FI_SOURCE, FI_MULTI_RECV) {
        struct fi_info *info = granted(hints_for(FI_MSG | extra));
        EQUAL(info->caps & ON_REQUEST, extra);
        EQUAL(info->rx_attr->caps & ON_REQUEST, extra);
    }
    EQUAL(granted(hints_for(FI_MSG | FI_SEND))->caps & DIRECTIONS, FI_SEND);
    EQUAL(granted(hints_for(FI_TAGGED | FI_RECV))->caps & DIRECTIONS, FI_RECV);
    EQUAL(granted(hints_for(FI_RMA | FI_WRITE))->caps & DIRECTIONS, FI_WRITE);
}

TEST(grants_what_the_manual_offers)
{
    EACH(int, level, FI_THREAD_SAFE, FI_THREAD_DOMAIN, FI_THREAD_COMPLETION, FI_THREAD_ENDPOINT)
        EQUAL(GRANTED_WITH(domain_attr->threading, level), level);
    EACH(int, type, FI_AV_MAP, FI_AV_TABLE)
        EQUAL(GRANTED_WITH(domain_attr->av_type, type), type);
    EACH(uint64_t, order, FI_ORDER_SAS, FI_ORDER_SAW, FI_ORDER_RAR, FI_ORDER_RAW, FI_ORDER_WAW,
         FI_ORDER_ATOMIC_RAR, FI_ORDER_ATOMIC_RAW, FI_ORDER_ATOMIC_WAR, FI_ORDER_ATOMIC_WAW) {
        CHECK(GRANTED_WITH(tx_attr->msg_order, order) & order);
        CHECK(GRANTED_WITH(rx_attr->msg_order, order) & order);
    }
    EACH(uint64_t, flag, FI_COMPLETION, FI_INJECT_COMPLETE, FI_TRANSMIT_COMPLETE,
         FI_DELIVERY_COMPLETE)
        CHECK(GRANTED_WITH(tx_attr->op_flags, flag) & flag);
    CHECK(GRANTED_WITH(tx_attr->inject_size, 64) >= 64);
    CHECK(GRANTED_WITH(tx_attr->size, 100) >= 100);
    CHECK(GRANTED_WITH(rx_attr->size, 10000) >= 10000);
}

TEST(grants_what_open_mpi_asks_for)
{
    uint64_t caps = FI_MSG | FI_TAGGED | FI_LOCAL_COMM | FI_REMOTE_COMM | FI_DIRECTED_RECV;
    struct fi_info *hints = hints_for(caps);
    hints->mode = FI_CONTEXT | FI_CONTEXT2;
    hints->tx_attr->op_flags = hints->rx_attr->op_flags = FI_COMPLETION;
    hints->tx_attr->msg_order = hints->rx_attr->msg_order = FI_ORDER_SAS;
    hints->domain_attr->cq_data_size = 4;
    hints->domain_attr->caps = FI_LOCAL_COMM | FI_REMOTE_COMM;
    hints->domain_attr->av_type = FI_AV_MAP;
    hints->domain_attr->resource_mgmt = FI_RM_ENABLED;
    EQUAL(granted(hints)->caps & caps, caps);
}

TEST(an_answer_serves_as_hints)
{
    EACH(uint64_t, caps, FI_TAGGED, PRIMARY | ON_REQUEST) {
        struct fi_info *first = fi_dupinfo(granted(hints_for(caps)));
        uint64_t first_caps = first->caps;
        EQUAL(granted(first)->caps, first_caps);
    }
}

TEST(every_api_version_since_1_5)
{
    struct fi_info *hints = hints_for(PRIMARY), *info;
    EACH(uint32_t, version, FI_VERSION(1, 5), FI_VERSION(1, 9), API, fi_version()) {
        note("version %#x", version);
        OK(fi_getinfo(version, NULL, NULL, 0, hints, &info));
        EQUAL(info->fabric_attr->api_version, version);
        fi_freeinfo(info);
    }
    fi_freeinfo(hints);
}

TEST(refuses_capabilities_that_it_lacks)
{
    EACH(uint64_t, cap, NOT_OFFERED)
        REFUSES(caps, PRIMARY | FI_SOURCE | cap);
    REFUSES(tx_attr->caps, FI_MSG | FI_FENCE);
    REFUSES(rx_attr->caps, FI_RMA | FI_REMOTE_WRITE | FI_RMA_EVENT);
    REFUSES(domain_attr->caps, FI_SHARED_AV);
    REFUSES(tx_attr->op_flags, FI_COMMIT_COMPLETE);
    EACH(uint64_t, order, FI_ORDER_WAR, FI_ORDER_SAR, FI_ORDER_RMA_WAR) {
        REFUSES(tx_attr->msg_order, order);
        REFUSES(rx_attr->msg_order, order);
    }
    /* FI_ORDER_STRICT, which libfabric 2 deprecates. A rendezvous completes after later sends. */
    REFUSES(tx_attr->comp_order, 0x1ff);
    REFUSES(rx_attr->comp_order, 0x1ff);
    REFUSES(domain_attr->data_progress, FI_PROGRESS_AUTO);
    EACH(int, mode, FI_MR_VIRT_ADDR, FI_MR_ALLOCATED, FI_MR_PROV_KEY)
        REFUSES(domain_attr->mr_mode, RMA_MODES & ~mode);
}

TEST(refuses_other_kinds_of_endpoint)
{
    REFUSES(ep_attr->type, FI_EP_MSG);
    REFUSES(ep_attr->type, FI_EP_DGRAM);
    REFUSES(ep_attr->protocol, FI_PROTO_UDP);
    REFUSES(ep_attr->tx_ctx_cnt, 2);
    REFUSES(ep_attr->rx_ctx_cnt, 2);
    REFUSES(ep_attr->tx_ctx_cnt, FI_SHARED_CONTEXT);
    REFUSES(ep_attr->rx_ctx_cnt, FI_SHARED_CONTEXT);
    REFUSES(domain_attr->max_ep_tx_ctx, 2);
    REFUSES(domain_attr->max_ep_rx_ctx, 2);
    REFUSES(domain_attr->max_ep_stx_ctx, 1);
    REFUSES(domain_attr->max_ep_srx_ctx, 1);
    REFUSES(addr_format, FI_SOCKADDR_IN);
    REFUSES(addr_format, FI_ADDR_STR);
    REFUSES(domain_attr->name, strdup("another"));
    REFUSES(fabric_attr->name, strdup("another"));
}

TEST(refuses_sizes_beyond_its_limits)
{
    REFUSES(tx_attr->inject_size, EAGER_MAX + 1);
    REFUSES(tx_attr->iov_limit, 2);
    REFUSES(tx_attr->rma_iov_limit, 2);
    REFUSES(rx_attr->iov_limit, 2);
    REFUSES(domain_attr->mr_iov_limit, 2);
    REFUSES(domain_attr->cq_data_size, 5);
    REFUSES(ep_attr->max_msg_size, (1 << 30) + 1);
    REFUSES(ep_attr->max_order_war_size, 4096);
}

#define MEETS_OR_REFUSES(member)                                                                   \
    do {                                                                                           \
        struct fi_info *hints_ = acceptable_hints(), *info_;                                       \
        hints_->member = 1 << 20;                                                                  \
        CHECK(ask(hints_, &info_) == -FI_ENODATA || info_->member >= 1 << 20);                     \
    } while (0)

TEST(never_answers_with_less_than_was_asked)
{
    MEETS_OR_REFUSES(tx_attr->size);
    MEETS_OR_REFUSES(rx_attr->size);
    MEETS_OR_REFUSES(domain_attr->cq_cnt);
    MEETS_OR_REFUSES(domain_attr->cntr_cnt);
    MEETS_OR_REFUSES(domain_attr->ep_cnt);
    MEETS_OR_REFUSES(domain_attr->tx_ctx_cnt);
    MEETS_OR_REFUSES(domain_attr->rx_ctx_cnt);
    MEETS_OR_REFUSES(domain_attr->mr_cnt);
}
