/* Names, address vectors and FI_SOURCE. */
#include "rig.h"

TEST(getname_tells_the_length)
{
    struct end *a = OPEN(), *b = OPEN();
    char name[2 * NAME_LEN] = {0};
    size_t len = 0;
    EQUAL(fi_getname(&a->ep->fid, NULL, &len), -FI_ETOOSMALL);
    EQUAL(len, NAME_LEN);
    len = 10;
    EQUAL(fi_getname(&a->ep->fid, name, &len), -FI_ETOOSMALL);
    CHECK(len == NAME_LEN && is_zero(name + 10, sizeof name - 10));
    len = sizeof name;
    OK(fi_getname(&a->ep->fid, name, &len));
    CHECK(len == NAME_LEN && memcmp(name, a->name, NAME_LEN) == 0);
    CHECK(memcmp(a->name, b->name, NAME_LEN) != 0);
}

TEST(lookup_and_straddr)
{
    struct end *a = OPEN(), *b = open_partner(a);
    EACH(size_t, room, 0, 10, NAME_LEN, 100) {
        char name[101] = {0};
        size_t len = room, copied = room < NAME_LEN ? room : NAME_LEN;
        OK(fi_av_lookup(a->av, a->peer, name, &len));
        EQUAL(len, NAME_LEN);
        CHECK(memcmp(name, b->name, copied) == 0 && is_zero(name + copied, sizeof name - copied));
        REFUSED(fi_av_lookup(a->av, a->peer + 1, name, &len));
    }

    char whole[200], other[200], cut[10] = {0};
    size_t needed = sizeof whole, len = sizeof other;
    CHECK(fi_av_straddr(a->av, b->name, whole, &needed) == whole);
    EQUAL(needed, strlen(whole) + 1);
    CHECK(strcmp(fi_av_straddr(a->av, a->name, other, &len), whole) != 0);
    len = 5;
    CHECK(fi_av_straddr(a->av, b->name, cut, &len) == cut);
    CHECK(len == needed && strncmp(cut, whole, 4) == 0 && is_zero(cut + 4, sizeof cut - 4));
}

TEST(a_table_takes_the_lowest_free_index)
{
    enum { PEERS = 5 };
    struct end *a = OPEN(.av_type = FI_AV_TABLE), *peers[PEERS];
    char names[PEERS][NAME_LEN];
    for (int i = 0; i < PEERS; i++)
        memcpy(names[i], (peers[i] = OPEN())->name, NAME_LEN);
    fi_addr_t got[2];
    EQUAL(fi_av_insert(a->av, names, 0, got, 0, NULL), 0);
    EQUAL(fi_av_insert(a->av, names, 3, NULL, FI_MORE, NULL), 3);
    EQUAL(fi_av_insert(a->av, names + 3, 2, got, 0, NULL), 2);
    CHECK(got[0] == 3 && got[1] == 4);
    for (a->peer = 0; a->peer < PEERS; a->peer++)
        deliver(a, peers[a->peer], EAGER);

    OK(fi_av_remove(a->av, (fi_addr_t[]){1, 3}, 2, 0));
    EQUAL(insert(a, names[3]), 1);
    EQUAL(insert(a, names[1]), 3);
    EACH(fi_addr_t, index, 1, 3) {
        a->peer = index;
        EACH(size_t, len, PROTOCOLS)
            deliver(a, peers[4 - index], len);
    }
}

TEST(a_removed_or_unknown_address_is_refused)
{
    struct end *a = OPEN(.caps = FI_DIRECTED_RECV | FI_RMA, .av_type = FI_AV_MAP),
               *b = open_partner(a);
    deliver(a, b, EAGER);
    OK(fi_av_remove(a->av, &a->peer, 1, 0));
    char buf[NAME_LEN];
    EACH(fi_addr_t, bad, a->peer, 1000, 1ULL << 32, FI_ADDR_UNSPEC) {
        note("address %#lx", bad);
        REFUSED(fi_av_lookup(a->av, bad, buf, &(size_t){NAME_LEN}));
        REFUSED(fi_av_remove(a->av, &bad, 1, 0));
        EQUAL(fi_tsend(a->ep, "x", 1, NULL, bad, 0, NULL), -FI_EINVAL);
        EQUAL(fi_inject(a->ep, "x", 1, bad), -FI_EINVAL);
        EQUAL(fi_inject_write(a->ep, "x", 1, bad, 0, 0), -FI_EINVAL);
        if (bad != FI_ADDR_UNSPEC)
            EQUAL(fi_trecv(a->ep, buf, 1, NULL, bad, 0, 0, NULL), -FI_EINVAL);
        if (bad == a->peer)
            a->peer = FI_ADDR_NOTAVAIL;
    }
    a->peer = insert(a, b->name);
    EQUAL(fi_tsend(a->ep, "x", 1, NULL, a->peer + (1ULL << 32), 0, NULL), -FI_EINVAL);
    deliver(a, b, EAGER);
}

/* Credit must survive it: each round sends more than a sender has. */
TEST(removing_and_inserting_a_live_peer_again)
{
    struct end *a = OPEN(), *b = open_partner(a);
    for (int round = 0; round < 6; round++) {
        for (int i = 0; i < 45; i++)
            deliver(a, b, EAGER_MAX);
        struct end *forgets = round % 2 ? a : b, *forgotten = round % 2 ? b : a;
        OK(fi_av_remove(forgets->av, &forgets->peer, 1, 0));
        forgets->peer = insert(forgets, forgotten->name);
    }
}

TEST(a_bad_name_fails_alone)
{
    struct end *a = OPEN(), *b = OPEN();
    char names[3][NAME_LEN] = {0};
    memcpy(names[1], b->name, NAME_LEN);
    memset(names[2], 0xff, NAME_LEN);
    fi_addr_t got[3] = {7, 7, 7};
    int errors[3] = {0, 7, 0};
    EQUAL(fi_av_insert(a->av, names, 3, got, FI_SYNC_ERR, errors), 1);
    CHECK(got[0] == FI_ADDR_NOTAVAIL && got[2] == FI_ADDR_NOTAVAIL);
    CHECK(errors[0] != 0 && errors[1] == 0 && errors[2] != 0);
    a->peer = got[1];
    deliver(a, b, EAGER);
}

TEST(a_sender_need_not_be_in_the_av)
{
    struct end *a = OPEN(), *b = OPEN(.caps = FI_SOURCE | FI_DIRECTED_RECV);
    a->peer = insert(a, b->name);
    insert(b, b->name);
    EACH(size_t, len, PROTOCOLS) {
        char *sink = zeros(len);
        struct op *received = TRECV(b, sink, len);
        DONE(TSEND(a, pattern(len, 1), len, .flags = FI_MATCH_COMPLETE));
        DONE(received);
        HOLDS(sink, len, 1);
        EQUAL(received->source, FI_ADDR_NOTAVAIL);
    }
    for (int i = 0; i < 2 * CREDIT / EAGER_MAX; i++)
        deliver(a, b, EAGER_MAX);

    /* Open MPI inserts a peer only when it first names it, perhaps after its message has come. */
    EACH(size_t, len, PROTOCOLS)
        TSEND(a, pattern(len, 2), len);
    deliver(a, b, 0);
    fi_addr_t late = insert(b, a->name);
    EQUAL(late, 1);
    EACH(size_t, len, PROTOCOLS) {
        char *sink = zeros(len);
        struct op *received = TRECV(b, sink, len, .peer = &late);
        DONE(received);
        HOLDS(sink, len, 2);
        EQUAL(received->source, late);
    }
}

TEST(a_reused_index_does_not_inherit_messages)
{
    struct end *b = OPEN(.caps = FI_SOURCE | FI_DIRECTED_RECV), *old = open_partner(b);
    fi_addr_t index = b->peer;
    TSEND(old, "old", 3);
    deliver(old, b, 0);
    OK(fi_av_remove(b->av, &index, 1, 0));
    struct end *new = open_partner(b);
    EQUAL(b->peer, index);

    struct op *directed = TRECV(b, zeros(8), 8, .peer = &index);
    TSEND(new, "newer", 5);
    EQUAL(DONE(directed)->len, 5);
    EQUAL(directed->source, index);
    struct op *any = TRECV(b, zeros(8), 8);
    EQUAL(DONE(any)->len, 3);
    EQUAL(any->source, FI_ADDR_NOTAVAIL);
}

TEST(endpoints_share_an_av_and_cqs)
{
    struct end *first = OPEN(.caps = FI_SOURCE), second = *first;
    open_endpoint(&second);
    own(first, &second.ep->fid);
    first->peer = insert(first, second.name);
    second.peer = insert(first, first->name);
    EACH(size_t, len, PROTOCOLS) {
        deliver(first, &second, len);
        deliver(&second, first, len);
    }
    struct op *received = TRECV(first, NULL, 0);
    TSEND(&second, NULL, 0);
    DONE(received);
    EQUAL(received->source, first->peer);
}

TEST(more_peers_than_dcis)
{
    setenv("FI_CXPMD_DCIS", "2", true);
    struct end *a = OPEN(), *peers[7];
    for (size_t i = 0; i < COUNT(peers); i++)
        peers[i] = open_partner(a);
    EACH(size_t, len, PROTOCOLS) {
        for (fi_addr_t to = 0; to < COUNT(peers); to++) {
            TSEND(a, pattern(len, to), len, .tag = to, .peer = &to);
            TSEND(peers[to], pattern(len, to), len, .tag = to);
        }
        for (size_t i = 0; i < COUNT(peers); i++) {
            receive_pattern(peers[i], len, i);
            receive_pattern(a, len, i);
        }
    }
}

/* Each is refused, or reaches the peer, or fails as a dead peer's does. */
TEST(damaged_names_harm_nothing_else)
{
    setenv("FI_CXPMD_TIMEOUT", "13", true);
    setenv("FI_CXPMD_DCIS", "64", true);
    struct end *a = OPEN(), *b = open_partner(a);
    struct op *ops[NAME_LEN];
    size_t count = 0;
    for (size_t byte = 0; byte < NAME_LEN; byte++) {
        char name[NAME_LEN];
        memcpy(name, b->name, NAME_LEN);
        name[byte] ^= 0x40;
        fi_addr_t address;
        if (fi_av_insert(a->av, name, 1, &address, 0, NULL) == 1 &&
            fi_tsend(a->ep, NULL, 0, NULL, address, 0, ops[count] = new_op()) == 0)
            count++;
    }
    CHECK(count > 0);
    while (count--) {
        UNTIL(ops[count]->done);
        CHECK(ops[count]->entry.err == 0 || ops[count]->entry.err == FI_EHOSTUNREACH);
    }
    deliver(a, open_partner(a), COPIED);
}
