/* Pools, packets, bursts and offloads. */
#include "loopback.h"

static void small_pool(struct loop *loop)
{
    struct cxpmd_pool_config config;
    OK(cxpmd_pool_config_init(&config, sizeof config));
    CHECK(config.buffers == 8192 && config.buffer_len == 2048 && config.headroom == 128);
    config.buffers = 0;
    NONE(cxpmd_pool_create(loop->device, &config, sizeof config), EINVAL, "0 buffers");
    config = (struct cxpmd_pool_config){.buffers = 4, .buffer_len = 100, .headroom = 16};
    struct cxpmd_pool *pool = MADE(cxpmd_pool_create(loop->device, &config, sizeof config));

    struct cxpmd_packet packets[6] = {{0}}, other;
    FAILS(cxpmd_packet_alloc(pool, packets, 1, 101), EINVAL, "101 bytes");
    FAILS(cxpmd_packet_alloc(pool, packets, (size_t)-1, 60), EINVAL, "elements");
    EQUAL(cxpmd_packet_alloc(pool, packets, 6, 60), 4);
    EQUAL(cxpmd_pool_available(pool), 0);
    FAILS(cxpmd_packet_from(pool, &other, "x", 1), ENOMEM, "free buffers");
    FAILS(cxpmd_packet_copy(pool, &other, &packets[0]), ENOMEM, "free buffers");
    FAILS(cxpmd_packet_copy(pool, &packets[0], &packets[0]), EINVAL, "itself");

    struct cxpmd_packet *packet = &packets[0];
    uint8_t *data = cxpmd_packet_data(packet);
    CHECK(cxpmd_packet_headroom(packet) == 16 && cxpmd_packet_tailroom(packet) == 40);
    NONE(cxpmd_packet_prepend(packet, 17), ENOSPC, "17 bytes");
    NONE(cxpmd_packet_append(packet, 41), ENOSPC, "41 bytes");
    FAILS(cxpmd_packet_trim_front(packet, 61), ENOSPC, "61 bytes");
    CHECK(cxpmd_packet_prepend(packet, 16) == data - 16 && cxpmd_packet_data(packet) == data - 16);
    CHECK(cxpmd_packet_append(packet, 40) == data + 60 && cxpmd_packet_len(packet) == 116);
    OK(cxpmd_packet_trim_front(packet, 20));
    OK(cxpmd_packet_truncate(packet, 9));
    CHECK(cxpmd_packet_data(packet) == data + 4 && cxpmd_packet_data_len(packet) == 9);

    OK(cxpmd_packet_free(&packets[1], 1));
    FAILS(cxpmd_packet_headroom(&packets[1]), EINVAL, "no packet");
    OK(cxpmd_packet_free(packets, 3));
    OK(cxpmd_packet_free(packets, 3));
    EQUAL(cxpmd_pool_available(pool), 3);
    /* A packet outlives its pool's handle. */
    OK(cxpmd_pool_destroy(pool));
    memset(cxpmd_packet_data(&packets[3]), 1, 60);
    OK(cxpmd_packet_free(packets, 6));
}

static void chains(struct loop *loop)
{
    struct cxpmd_packet head, tail, copy;
    OK(cxpmd_packet_from(loop->pool, &head, "abcd", 4));
    OK(cxpmd_packet_from(loop->pool, &tail, "efghij", 6));
    FAILS(cxpmd_packet_chain(&head, &head), EINVAL, "itself");
    OK(cxpmd_packet_chain(&head, &tail));
    FAILS(cxpmd_packet_chain(&head, &tail), EINVAL, "no packet");
    CHECK(cxpmd_packet_len(&head) == 10 && cxpmd_packet_data_len(&head) == 4);
    EQUAL(cxpmd_packet_chain_len(&head), 10);
    const struct cxpmd_packet *next = MADE(cxpmd_packet_next(&head));
    CHECK(memcmp(cxpmd_packet_data(next), "efghij", 6) == 0 && !cxpmd_packet_next(next));

    uint8_t scratch[4];
    CHECK(cxpmd_packet_read(&head, 1, 3, scratch) == cxpmd_packet_data(&head) + 1);
    CHECK(cxpmd_packet_read(&head, 5, 4, scratch) == cxpmd_packet_data(next) + 1);
    CHECK(cxpmd_packet_read(&head, 2, 4, scratch) == scratch && memcmp(scratch, "cdef", 4) == 0);
    NONE(cxpmd_packet_read(&head, 7, 4, scratch), ENOSPC, "10 bytes");
    NONE(cxpmd_packet_read(&head, (size_t)-1, 4, scratch), ENOSPC, "10 bytes");

    OK(cxpmd_packet_copy(loop->pool, &copy, &head));
    CHECK(memcmp(cxpmd_packet_data(&copy), "abcdefghij", 10) == 0);
    NONE(cxpmd_packet_pull_up(&head, 11), ENOSPC, "11 bytes");
    CHECK(memcmp(MADE(cxpmd_packet_pull_up(&head, 7)), "abcdefg", 7) == 0);
    CHECK(cxpmd_packet_len(&head) == 10 && cxpmd_packet_data_len(&head) == 7);
    OK(cxpmd_packet_free(&head, 1));
    OK(cxpmd_packet_free(&copy, 1));
}

/* More than the send ring holds, so that a burst is taken in part. */
static void partial_bursts(struct loop *loop)
{
    enum { TOTAL = 150 };
    struct cxpmd_packet packets[TOTAL + 1];
    for (int i = 0; i < TOTAL; i++)
        packets[i] = frame(loop, UDP, 7, 60 + i);
    int sent = cxpmd_tx_burst(loop->tx, packets, TOTAL);
    CHECK(sent > 0 && sent < TOTAL);
    for (int i = sent; i < TOTAL; i++)
        EQUAL(cxpmd_packet_len(&packets[i]), 60 + i);
    while (sent < TOTAL) {
        int taken = cxpmd_tx_burst(loop->tx, packets + sent, (size_t)(TOTAL - sent));
        CHECK(taken > 0 || (taken == 0 && cxpmd_wait(loop->tx, PATIENCE_MS) == 0));
        sent += taken;
    }
    OK(cxpmd_tx_flush(loop->tx, PATIENCE_MS));
    CHECK(cxpmd_tx_backlog(loop->tx) == 0 && cxpmd_tx_reclaim(loop->tx) == 0);

    memset(packets, 0, sizeof packets);
    struct cxpmd_rx_queue *rx = loop->rx[receive_one(loop, &packets[0])];
    EQUAL(cxpmd_rx_burst(rx, NULL, 0), 0);
    for (int got = 1; got < TOTAL;) {
        OK(cxpmd_wait(rx, PATIENCE_MS));
        CHECK(cxpmd_rx_backlog(rx) > 0);
        int room = 1 + got % 37 < TOTAL - got ? 1 + got % 37 : TOTAL - got;
        int count = cxpmd_rx_burst(rx, packets + got, (size_t)room);
        CHECK(count > 0 && count <= room && packets[got + room].private_address == 0);
        got += count;
    }
    for (int i = 0; i < TOTAL; i++)
        EQUAL(cxpmd_packet_len(&packets[i]), 60 + i);
    OK(cxpmd_packet_free(packets, TOTAL));
}

static void offloads(struct loop *loop)
{
    uint16_t tci;
    uint32_t mark;
    uint64_t before, arrival, after;
    struct cxpmd_packet packet = frame(loop, UDP, 7, 100);
    EQUAL(cxpmd_packet_ip_checksum(&packet), CXPMD_CHECKSUM_UNKNOWN);
    EQUAL(cxpmd_packet_timestamp(&packet, &arrival), 0);
    round_trip(loop, &packet);
    EQUAL(cxpmd_packet_type(&packet), CXPMD_PTYPE_IPV4 | CXPMD_PTYPE_UDP);
    EQUAL(cxpmd_packet_ip_checksum(&packet), CXPMD_CHECKSUM_BAD);
    EQUAL(cxpmd_packet_l4_checksum(&packet), CXPMD_CHECKSUM_BAD);
    CHECK(cxpmd_packet_vlan(&packet, &tci) == 0 && cxpmd_packet_mark(&packet, &mark) == 0);
    CHECK(cxpmd_packet_rss_hash(&packet) != 0);

    FAILS(cxpmd_packet_request_checksums(&packet, 1 << 9), EINVAL, "0x200");
    OK(cxpmd_packet_request_checksums(&packet, CXPMD_TX_IP_CHECKSUM));
    round_trip(loop, &packet);
    EQUAL(cxpmd_packet_ip_checksum(&packet), CXPMD_CHECKSUM_GOOD);
    EQUAL(cxpmd_packet_l4_checksum(&packet), CXPMD_CHECKSUM_BAD);

    OK(cxpmd_packet_request_checksums(&packet, CXPMD_TX_L4_CHECKSUM));
    OK(cxpmd_packet_request_vlan(&packet, 0x2005));
    OK(cxpmd_read_clock(loop->device, &before));
    round_trip(loop, &packet);
    OK(cxpmd_read_clock(loop->device, &after));
    EQUAL(cxpmd_packet_type(&packet), CXPMD_PTYPE_IPV4 | CXPMD_PTYPE_UDP | CXPMD_PTYPE_VLAN);
    EQUAL(cxpmd_packet_l4_checksum(&packet), CXPMD_CHECKSUM_GOOD);
    CHECK(cxpmd_packet_vlan(&packet, &tci) == 1 && tci == 0x2005);
    CHECK(cxpmd_packet_timestamp(&packet, &arrival) == 1 && arrival > 0 && after >= before);

    cxpmd_packet_data(&packet)[20] = 0x20; /* More fragments. */
    round_trip(loop, &packet);
    EQUAL(cxpmd_packet_type(&packet), CXPMD_PTYPE_IPV4 | CXPMD_PTYPE_FRAGMENT);
    OK(cxpmd_packet_free(&packet, 1));

    packet = frame(loop, TCP, 80, TCP_HEADERS + 2500);
    CHECK(cxpmd_packet_next(&packet));
    OK(cxpmd_packet_request_tso(&packet, TCP_HEADERS, 1000));
    send_one(loop, packet);
    for (int i = 0; i < 3; i++) {
        receive_one(loop, &packet);
        EQUAL(cxpmd_packet_len(&packet), TCP_HEADERS + (i < 2 ? 1000 : 500));
        EQUAL(cxpmd_packet_type(&packet), CXPMD_PTYPE_IPV4 | CXPMD_PTYPE_TCP);
        EQUAL(cxpmd_packet_l4_checksum(&packet), CXPMD_CHECKSUM_GOOD);
        OK(cxpmd_packet_free(&packet, 1));
    }
}

static void unsendable(struct loop *loop)
{
    struct cxpmd_packet icmp = frame(loop, 1, 0, 100), runt = frame(loop, UDP, 7, 100);
    OK(cxpmd_packet_request_checksums(&icmp, CXPMD_TX_L4_CHECKSUM));
    OK(cxpmd_packet_truncate(&runt, 5));
    struct cxpmd_packet packets[] = {
        icmp, runt, frame(loop, UDP, 7, 1600), frame(loop, UDP, 7, 1700),
    };
    EQUAL(cxpmd_tx_burst(loop->tx, packets, 4), 4);
    struct cxpmd_stats stats = stats_of(loop);
    CHECK(stats.tx_bad_offload == 1 && stats.tx_too_short == 1 && stats.tx_too_long == 2);
    EQUAL(stats.tx_dropped, 4);
}

static void other_pools(struct loop *loop)
{
    struct loop others[] = {open_loop(0), open_loop(0)};
    for (int i = 0; i < 2; i++) {
        for (int is_added = 0; is_added < 2; is_added++) {
            struct cxpmd_packet packet = frame(&others[i], UDP, 7, 1000);
            round_trip(loop, &packet);
            EQUAL(stats_of(loop).tx_copied, i + 1);
            OK(cxpmd_packet_free(&packet, 1));
            OK(i ? cxpmd_tx_add_pool(loop->tx, others[i].pool)
                 : cxpmd_tx_add_source(loop->tx, others[i].rx[0]));
        }
        close_loop(&others[i]);
    }
}

int main(void)
{
    struct loop loop = open_loop(CXPMD_PORT_STRIP_VLAN | CXPMD_PORT_TIMESTAMPS);
    small_pool(&loop);
    chains(&loop);
    partial_bursts(&loop);
    offloads(&loop);
    unsendable(&loop);
    other_pools(&loop);
    close_loop(&loop);
    return 0;
}
