/* Opens endpoints, drives them and closes them. */
#include <poll.h>

#include "rig.h"

static struct end *ends;

struct fi_info *hints_for(uint64_t caps)
{
    struct fi_info *hints = fi_allocinfo();
    CHECK(hints);
    hints->caps = caps;
    hints->ep_attr->type = FI_EP_RDM;
    hints->domain_attr->mr_mode = caps & (FI_RMA | FI_ATOMIC) ? RMA_MODES : 0;
    hints->fabric_attr->prov_name = strdup("cxpmd");
    return hints;
}

static struct fid_cq *open_cq(struct end *end)
{
    struct fi_cq_attr attr = {
        .size = end->wishes.cq_size,
        .format = end->wishes.format ?: FI_CQ_FORMAT_TAGGED,
        .wait_obj = end->wishes.wait_obj,
    };
    struct fid_cq *cq;
    OK(fi_cq_open(end->domain, &attr, &cq, NULL));
    own(end, &cq->fid);
    return cq;
}

struct end *open_end(struct wishes wishes)
{
    struct end *end = zeros(sizeof *end);
    *end = (struct end){.wishes = wishes, .peer = FI_ADDR_NOTAVAIL, .next = ends};

    struct fi_info *hints = hints_for(wishes.caps | FI_MSG | FI_TAGGED);
    hints->domain_attr->threading = wishes.threading ?: FI_THREAD_DOMAIN;
    hints->domain_attr->av_type = wishes.av_type;
    hints->tx_attr->op_flags = wishes.tx_op_flags;
    hints->tx_attr->msg_order = hints->rx_attr->msg_order = wishes.msg_order | FI_ORDER_SAS;
    OK(fi_getinfo(API, NULL, NULL, 0, hints, &end->info));
    fi_freeinfo(hints);

    OK(fi_fabric(end->info->fabric_attr, &end->fabric, NULL));
    OK(fi_domain(end->fabric, end->info, &end->domain, NULL));
    OK(fi_av_open(end->domain, &(struct fi_av_attr){.type = wishes.av_type}, &end->av, NULL));
    own(end, &end->av->fid);
    end->tx_cq = open_cq(end);
    end->rx_cq = wishes.one_cq ? end->tx_cq : open_cq(end);
    open_endpoint(end);
    return ends = end;
}

struct end *open_partner(struct end *first)
{
    struct end *second = open_end(first->wishes);
    if (first->wishes.disabled)
        enable(second);
    first->peer = insert(first, second->name);
    second->peer = insert(second, first->name);
    return second;
}

void open_endpoint(struct end *end)
{
    uint64_t flags = end->wishes.cq_bind_flags;
    OK(fi_endpoint(end->domain, end->info, &end->ep, NULL));
    OK(fi_ep_bind(end->ep, &end->av->fid, 0));
    if (end->wishes.one_cq) {
        OK(fi_ep_bind(end->ep, &end->tx_cq->fid, FI_TRANSMIT | FI_RECV | flags));
    } else {
        OK(fi_ep_bind(end->ep, &end->tx_cq->fid, FI_TRANSMIT | flags));
        OK(fi_ep_bind(end->ep, &end->rx_cq->fid, FI_RECV | flags));
    }
    if (!end->wishes.disabled)
        enable(end);
}

void enable(struct end *end)
{
    size_t len = NAME_LEN;
    OK(fi_enable(end->ep));
    OK(fi_getname(&end->ep->fid, end->name, &len));
    EQUAL(len, NAME_LEN);
}

void close_endpoint(struct end *end)
{
    OK(fi_close(&end->ep->fid));
    end->ep = NULL;
}

void close_end(struct end *end)
{
    if (end->notice_count)
        fail("a stray completion has flags %#lx and error %d", end->notices[0].entry.flags,
             end->notices[0].entry.err);
    struct end **link = &ends;
    while (*link != end)
        link = &(*link)->next;
    *link = end->next;

    if (end->ep)
        close_endpoint(end);
    while (end->owned_count)
        OK(fi_close(end->owned[--end->owned_count]));
    OK(fi_close(&end->domain->fid));
    OK(fi_close(&end->fabric->fid));
    fi_freeinfo(end->info);
}

void close_ends(void)
{
    while (ends)
        close_end(ends);
}

fi_addr_t insert(struct end *end, const char name[NAME_LEN])
{
    fi_addr_t address = FI_ADDR_NOTAVAIL;
    EQUAL(fi_av_insert(end->av, name, 1, &address, 0, NULL), 1);
    CHECK(address != FI_ADDR_NOTAVAIL);
    return address;
}

void own(struct end *end, struct fid *fid)
{
    CHECK(end->owned_count < COUNT(end->owned));
    end->owned[end->owned_count++] = fid;
}

struct fid_mr *region(struct end *end, void *buf, size_t len, uint64_t access)
{
    struct fid_mr *mr;
    OK(fi_mr_reg(end->domain, buf, len, access, 0, end->owned_count, 0, &mr, NULL));
    own(end, &mr->fid);
    return mr;
}

struct fid_cntr *counter(struct end *end, enum fi_wait_obj wait_obj, uint64_t bind_flags)
{
    struct fid_cntr *cntr;
    OK(fi_cntr_open(end->domain, &(struct fi_cntr_attr){.wait_obj = wait_obj}, &cntr, NULL));
    own(end, &cntr->fid);
    if (bind_flags)
        OK(fi_ep_bind(end->ep, &cntr->fid, bind_flags));
    return cntr;
}

static void record(struct end *end, const struct fi_cq_err_entry *entry, fi_addr_t source)
{
    struct op *op = entry->op_context;
    if (!op) {
        CHECK(end->notice_count < COUNT(end->notices));
        op = &end->notices[end->notice_count++];
    } else if (op->done) {
        fail("an operation completed twice, with errors %d and %d", op->entry.err, entry->err);
    }
    op->done = true;
    op->entry = *entry;
    op->source = source;
}

static bool dispatch(struct end *end, struct fid_cq *cq)
{
    struct fi_cq_tagged_entry entries[16];
    fi_addr_t sources[COUNT(entries)];
    ssize_t count = fi_cq_readfrom(cq, entries, COUNT(entries), sources);
    if (count == -FI_EAGAIN)
        return false;
    if (count == -FI_EAVAIL) {
        struct fi_cq_err_entry entry = {0};
        EQUAL(fi_cq_readerr(cq, &entry, 0), 1);
        CHECK(entry.err > 0);
        record(end, &entry, FI_ADDR_NOTAVAIL);
        return true;
    }
    CHECK(count > 0 && count <= (ssize_t)COUNT(entries));
    for (ssize_t i = 0; i < count; i++) {
        struct fi_cq_err_entry entry = {0};
        memcpy(&entry, &entries[i], sizeof entries[i]); /* One begins as the other. */
        record(end, &entry, sources[i]);
    }
    return true;
}

void drive(void)
{
    bool found = false;
    for (struct end *end = ends; end; end = end->next) {
        EACH(struct fid_cq *, cq, end->tx_cq, end->rx_cq) {
            if (end->driving == DISPATCHED)
                found |= dispatch(end, cq);
            else if (end->driving == UNREAD)
                fi_cq_read(cq, NULL, 0);
        }
    }
    /* The model's thread may need this CPU. */
    if (!found)
        usleep(20);
}

void drive_for_ms(int ms)
{
    for (long long start = now_ms(); now_ms() - start < ms; usleep(200))
        drive();
}

bool is_readable(struct fid *fid, int ms)
{
    struct pollfd wanted = {.fd = -1, .events = POLLIN};
    enum fi_wait_obj kind = FI_WAIT_NONE;
    OK(fi_control(fid, FI_GETWAIT, &wanted.fd));
    OK(fi_control(fid, FI_GETWAITOBJ, &kind));
    CHECK(wanted.fd >= 0 && kind == FI_WAIT_FD);
    return poll(&wanted, 1, ms) == 1;
}

void sleep_on(struct end *end, struct fid *fid)
{
    int status = fi_trywait(end->fabric, &fid, 1);
    CHECK(status == 0 || status == -FI_EAGAIN);
    if (status == 0)
        CHECK(is_readable(fid, patience_ms()));
}
