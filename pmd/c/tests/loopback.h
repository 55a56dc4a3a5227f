/* A port that receives what it sends to itself, and frames for it. */
#include "check.h"

enum { HEADERS = 14 + 20 + 8, TCP_HEADERS = 14 + 20 + 20, TCP = 6, UDP = 17 };

static const uint8_t OWN_MAC[6] = {2, 0, 0, 0, 0, 1};

struct loop {
    struct cxpmd_device *device;
    struct cxpmd_pool *pool;
    struct cxpmd_port *port;
    struct cxpmd_rx_queue *rx[2];
    struct cxpmd_tx_queue *tx;
};

static inline void find_queues(struct loop *loop)
{
    loop->rx[0] = MADE(cxpmd_port_rx_queue(loop->port, 0));
    loop->rx[1] = MADE(cxpmd_port_rx_queue(loop->port, 1));
    loop->tx = MADE(cxpmd_port_tx_queue(loop->port, 0));
}

static inline struct loop open_loop(uint32_t flags)
{
    struct loop loop;
    loop.device = MADE(cxpmd_open("emu,mac=02:00:00:00:00:01"));
    OK(cxpmd_link_wait(loop.device, PATIENCE_MS));
    struct cxpmd_pool_config pool;
    OK(cxpmd_pool_config_init(&pool, sizeof pool));
    pool.buffers = 2048;
    loop.pool = MADE(cxpmd_pool_create(loop.device, &pool, sizeof pool));
    struct cxpmd_port_config port;
    OK(cxpmd_port_config_init(&port, sizeof port));
    port.flags = CXPMD_PORT_LOOPBACK | flags;
    port.rx_queues = 2;
    port.rx_descriptors = 256;
    port.tx_descriptors = 64;
    loop.port = MADE(cxpmd_port_open(loop.device, loop.pool, &port, sizeof port));
    find_queues(&loop);
    return loop;
}

/* Also shows that every buffer came back. */
static inline void close_loop(struct loop *loop)
{
    OK(cxpmd_port_close(loop->port));
    EQUAL(cxpmd_pool_available(loop->pool), 2048);
    OK(cxpmd_pool_destroy(loop->pool));
    OK(cxpmd_close(loop->device));
}

/* IPv4 from 10.0.0.1 port 1000 to 10.1.2.3, whose checksums are wrong. */
static inline struct cxpmd_packet frame(struct loop *loop, uint8_t protocol, int port, int len)
{
    uint8_t bytes[9000] = {
        2, 0, 0, 0, 0, 1, 2, 0, 0, 0, 0, 2, 8, 0,
        0x45, 0x28, (len - 14) >> 8, len - 14, 0, 0, 0, 0, 64, protocol, 0, 1,
        10, 0, 0, 1, 10, 1, 2, 3,
        1000 >> 8, 1000 & 0xff, port >> 8, port, (len - 34) >> 8, len - 34, 0, 1,
    };
    for (int i = HEADERS; i < len; i++)
        bytes[i] = (uint8_t)i;
    if (protocol == TCP)
        memcpy(bytes + 46, "\x50\x10", 2); /* No options, and ACK. */
    struct cxpmd_packet packet;
    OK(cxpmd_packet_from(loop->pool, &packet, bytes, (size_t)len));
    return packet;
}

static inline void send_one(struct loop *loop, struct cxpmd_packet packet)
{
    EQUAL(cxpmd_tx_burst(loop->tx, &packet, 1), 1);
    OK(cxpmd_tx_flush(loop->tx, PATIENCE_MS));
}

/* Returns the queue that it came to. */
static inline int receive_one(struct loop *loop, struct cxpmd_packet *packet)
{
    void *queues[] = {loop->rx[0], loop->rx[1]};
    int index = cxpmd_wait_any(queues, 2, PATIENCE_MS);
    CHECK(index == 0 || index == 1);
    EQUAL(cxpmd_rx_burst(loop->rx[index], packet, 1), 1);
    return index;
}

static inline int round_trip(struct loop *loop, struct cxpmd_packet *packet)
{
    send_one(loop, *packet);
    return receive_one(loop, packet);
}

static inline struct cxpmd_stats stats_of(struct loop *loop)
{
    struct cxpmd_stats stats;
    OK(cxpmd_port_stats(loop->port, &stats, sizeof stats));
    return stats;
}
