/* libfabric calls most entries of a provider's tables unchecked, so each must be there and say no.
 */
#include <rdma/fi_collective.h>

#include "rig.h"

/* libfabric 2 deprecates some of these calls. */
#pragma GCC diagnostic ignored "-Wdeprecated-declarations"

#define NOSYS(call) EQUAL(call, -FI_ENOSYS)

static union {
    struct fid_pep *pep;
    struct fid_wait *wait;
    struct fid_poll *poll;
    struct fid_ep *ep;
    struct fid_stx *stx;
    struct fid_mc *mc;
    struct fid_av *av;
    struct fid_av_set *set;
    struct fid_cq *cq;
    struct fid_cntr *cntr;
    void *ops;
} out;

TEST(other_objects)
{
    struct end *a = OPEN();
    NOSYS(fi_passive_ep(a->fabric, a->info, &out.pep, NULL));
    NOSYS(fi_wait_open(a->fabric, &(struct fi_wait_attr){0}, &out.wait));
    NOSYS(fi_poll_open(a->domain, &(struct fi_poll_attr){0}, &out.poll));
    NOSYS(fi_scalable_ep(a->domain, a->info, &out.ep, NULL));
    NOSYS(fi_stx_context(a->domain, a->info->tx_attr, &out.stx, NULL));
    NOSYS(fi_srx_context(a->domain, a->info->rx_attr, &out.ep, NULL));
    NOSYS(fi_tx_context(a->ep, 0, a->info->tx_attr, &out.ep, NULL));
    NOSYS(fi_rx_context(a->ep, 0, a->info->rx_attr, &out.ep, NULL));
    NOSYS(fi_ep_alias(a->ep, &out.ep, FI_TRANSMIT));
    NOSYS(fi_av_set(a->av, &(struct fi_av_set_attr){0}, &out.set, NULL));
    NOSYS(fi_endpoint2(a->domain, a->info, &out.ep, 1, NULL));
    CHECK(!out.ops);
}

TEST(attributes_of_objects)
{
    struct end *a = OPEN();
    EACH(struct fi_av_attr, attr, {.name = "shared"}, {.flags = FI_EVENT}, {.rx_ctx_bits = 2},
         {.type = 99})
        REFUSED(fi_av_open(a->domain, &attr, &out.av, NULL));
    EACH(enum fi_wait_obj, wait_obj, FI_WAIT_SET, FI_WAIT_MUTEX_COND, FI_WAIT_POLLFD, 99) {
        REFUSED(fi_cq_open(a->domain, &(struct fi_cq_attr){.wait_obj = wait_obj}, &out.cq, NULL));
        REFUSED(
            fi_cntr_open(a->domain, &(struct fi_cntr_attr){.wait_obj = wait_obj}, &out.cntr, NULL));
    }
    EACH(struct fi_cq_attr, attr, {.format = 99}, {.flags = FI_PEER})
        REFUSED(fi_cq_open(a->domain, &attr, &out.cq, NULL));
    EACH(struct fi_cntr_attr, attr, {.events = 1}, {.flags = 1})
        REFUSED(fi_cntr_open(a->domain, &attr, &out.cntr, NULL));

    a->info->caps |= FI_HMEM;
    REFUSED(fi_endpoint(a->domain, a->info, &out.ep, NULL));
    a->info->caps &= ~FI_HMEM;
    a->info->ep_attr->type = FI_EP_MSG;
    REFUSED(fi_endpoint(a->domain, a->info, &out.ep, NULL));
    CHECK(!out.ops);
}

TEST(connections_and_names)
{
    struct end *a = OPEN();
    NOSYS(fi_setname(&a->ep->fid, a->name, NAME_LEN));
    NOSYS(fi_getpeer(a->ep, zeros(NAME_LEN), &(size_t){NAME_LEN}));
    NOSYS(fi_connect(a->ep, a->name, NULL, 0));
    NOSYS(fi_accept(a->ep, NULL, 0));
    NOSYS(fi_shutdown(a->ep, 0));
    NOSYS(fi_join(a->ep, a->name, 0, &out.mc, NULL));
    NOSYS(fi_av_insertsvc(a->av, "localhost", "1", NULL, 0, NULL));
    NOSYS(fi_av_insertsym(a->av, "localhost", 1, "1", 1, NULL, 0, NULL));
    REFUSED(fi_av_insert(a->av, a->name, 1, &(fi_addr_t){0}, FI_AV_USER_ID, NULL));
}

TEST(collectives)
{
    struct end *a = OPEN();
    int word = 0;
    NOSYS(fi_query_collective(a->domain, FI_BARRIER, &(struct fi_collective_attr){0}, 0));
    NOSYS(fi_barrier(a->ep, 0, NULL));
    NOSYS(fi_broadcast(a->ep, &word, 1, NULL, 0, 0, FI_INT32, 0, NULL));
    NOSYS(fi_allreduce(a->ep, &word, 1, NULL, &word, NULL, 0, FI_INT32, FI_SUM, 0, NULL));
    NOSYS(fi_gather(a->ep, &word, 1, NULL, &word, NULL, 0, 0, FI_INT32, 0, NULL));
}

TEST(what_every_object_has)
{
    struct end *a = OPEN();
    struct fid_eq *eq;
    OK(fi_eq_open(a->fabric, &(struct fi_eq_attr){0}, &eq, NULL));
    own(a, &eq->fid);
    EACH(struct fid *, fid, &a->fabric->fid, &a->domain->fid, &a->av->fid, &a->tx_cq->fid,
         &a->ep->fid, &eq->fid, &counter(a, FI_WAIT_NONE, 0)->fid,
         &region(a, zeros(8), 8, FI_SEND)->fid) {
        note("class %zu", fid->fclass);
        NOSYS(fi_control(fid, 9999, NULL));
        NOSYS(fi_open_ops(fid, "none", 0, &out.ops, NULL));
        NOSYS(fi_set_ops(fid, "none", 0, NULL, NULL));
        REFUSED(fid->ops->bind(fid, &a->fabric->fid, 0));
        CHECK(fi_tostr(fid, FI_TYPE_FID));
    }
    REFUSED(fi_eq_write(eq, FI_NOTIFY, &(struct fi_eq_entry){0}, sizeof(struct fi_eq_entry), 0));
}

TEST(options)
{
    struct end *a = OPEN(.disabled = true);
    size_t value = 0, len = sizeof value;
    EACH(int, option, FI_OPT_CM_DATA_SIZE, FI_OPT_BUFFERED_LIMIT, 9999) {
        EQUAL(fi_getopt(&a->ep->fid, FI_OPT_ENDPOINT, option, &value, &len), -FI_ENOPROTOOPT);
        EQUAL(fi_setopt(&a->ep->fid, FI_OPT_ENDPOINT, option, &value, len), -FI_ENOPROTOOPT);
    }
    EQUAL(fi_getopt(&a->ep->fid, 9999, FI_OPT_MIN_MULTI_RECV, &value, &len), -FI_ENOPROTOOPT);
    REFUSED(fi_getopt(&a->ep->fid, FI_OPT_ENDPOINT, FI_OPT_MIN_MULTI_RECV, &value, &(size_t){1}));
    REFUSED(fi_setopt(&a->ep->fid, FI_OPT_ENDPOINT, FI_OPT_MIN_MULTI_RECV, &value, 1));
}

TEST(flags_of_transfers)
{
    struct end *a = OPEN(.caps = FI_MULTI_RECV), *b = open_partner(a);
    struct fi_msg_tagged tagged = {.addr = a->peer};
    struct fi_msg untagged = {.addr = a->peer};
    EACH(uint64_t, flag, FI_FENCE, FI_TRIGGER, FI_MULTICAST, FI_COMMIT_COMPLETE) {
        note("flag %#lx", flag);
        REFUSED(fi_tsendmsg(a->ep, &tagged, flag));
        REFUSED(fi_sendmsg(a->ep, &untagged, flag));
    }
    REFUSED(fi_trecvmsg(a->ep, &tagged, FI_MULTI_RECV));
    REFUSED(fi_recvmsg(a->ep, &untagged, FI_CLAIM));
    deliver(a, b, EAGER);
}
