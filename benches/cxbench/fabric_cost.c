/*
 * What cxpmd's provider spends on a tagged message, through libfabric. See tagged.h.
 *
 * usage: fabric_cost ROUNDS SEND
 *   SEND  tsend, which has a completion, or tinject, which has none
 */
#include <rdma/fabric.h>
#include <rdma/fi_cm.h>
#include <rdma/fi_errno.h>
#include <rdma/fi_tagged.h>

#include "tagged.h"

#define OK(call) REQUIRE((call) == 0)

static struct end {
    struct fid_ep *ep;
    struct fid_av *av;
    struct fid_cq *cq;
    fi_addr_t peer;
    /* How many entries a round has, and how many of them have been read. */
    size_t due, taken;
    struct fi_cq_tagged_entry entries[BATCH];
} sender, receiver;

INLINE void post(uint64_t first, bool injects)
{
    struct fid_ep *from = sender.ep, *to = receiver.ep;
    fi_addr_t peer = sender.peer;

    for (long i = 0; i < BATCH; i++)
        OK(fi_trecv(to, &received[i], sizeof(*received), NULL, FI_ADDR_UNSPEC, first + i, 0,
                    &received[i]));
    for (long i = 0; i < BATCH; i++)
        OK(injects ? fi_tinject(from, &sent[i], sizeof(*sent), peer, first + i)
                   : fi_tsend(from, &sent[i], sizeof(*sent), NULL, peer, first + i, &sent[i]));
}

static void post_tsend(uint64_t first) { post(first, false); }
static void post_tinject(uint64_t first) { post(first, true); }

/* A read makes progress even if no entry is due. */
INLINE bool take(struct end *end)
{
    ssize_t count = fi_cq_read(end->cq, &end->entries[end->taken], BATCH - end->taken);

    REQUIRE(count >= 0 || count == -FI_EAGAIN);
    end->taken += count > 0 ? count : 0;
    return end->taken == end->due;
}

static void complete(uint64_t first) { is_complete = take(&sender) & take(&receiver); }

static void check(uint64_t first)
{
    for (size_t i = 0; i < sender.due; i++)
        REQUIRE(sender.entries[i].op_context == &sent[i]);
    for (size_t i = 0; i < receiver.due; i++) {
        const struct fi_cq_tagged_entry *entry = &receiver.entries[i];

        REQUIRE(entry->op_context == &received[i]);
        REQUIRE(entry->tag == first + i && entry->len == sizeof(*received));
    }
    sender.taken = receiver.taken = 0;
}

static void open_end(struct end *end, struct fid_domain *domain, struct fi_info *info)
{
    OK(fi_av_open(domain, &(struct fi_av_attr){.type = FI_AV_TABLE}, &end->av, NULL));
    OK(fi_cq_open(domain, &(struct fi_cq_attr){.format = FI_CQ_FORMAT_TAGGED}, &end->cq, NULL));
    OK(fi_endpoint(domain, info, &end->ep, NULL));
    OK(fi_ep_bind(end->ep, &end->av->fid, 0));
    OK(fi_ep_bind(end->ep, &end->cq->fid, FI_TRANSMIT | FI_RECV));
    OK(fi_enable(end->ep));
}

static void close_end(struct end *end)
{
    OK(fi_close(&end->ep->fid));
    OK(fi_close(&end->cq->fid));
    OK(fi_close(&end->av->fid));
}

int main(int argc, char **argv)
{
    struct fi_info *hints = fi_allocinfo(), *info;
    struct fid_fabric *fabric;
    struct fid_domain *domain;
    char name[FI_NAME_MAX];

    REQUIRE(argc == 3 && hints);
    bool injects = !strcmp(argv[2], "tinject");

    REQUIRE(injects || !strcmp(argv[2], "tsend"));
    hints->caps = FI_TAGGED;
    hints->ep_attr->type = FI_EP_RDM;
    hints->domain_attr->threading = FI_THREAD_DOMAIN;
    hints->fabric_attr->prov_name = "cxpmd";
    OK(fi_getinfo(FI_VERSION(1, 17), NULL, NULL, 0, hints, &info));
    OK(fi_fabric(info->fabric_attr, &fabric, NULL));
    OK(fi_domain(fabric, info, &domain, NULL));
    open_end(&sender, domain, info);
    open_end(&receiver, domain, info);
    OK(fi_getname(&receiver.ep->fid, name, &(size_t){sizeof(name)}));
    REQUIRE(fi_av_insert(sender.av, name, 1, &sender.peer, 0, NULL) == 1);

    sender.due = injects ? 0 : BATCH;
    receiver.due = BATCH;
    measure(atoi(argv[1]), (struct steps){injects ? post_tinject : post_tsend, complete, check});

    close_end(&sender);
    close_end(&receiver);
    OK(fi_close(&domain->fid));
    return 0;
}
