/* Sends each frame back to where it came from, and sleeps while there are none.
 *
 *     cc -O2 forward.c $(pkg-config --cflags --libs cxpmd) -o forward
 *     ./forward emu,rx_pcap=in.pcap,tx_pcap=out.pcap
 */
#include <cxpmd.h>
#include <errno.h>
#include <inttypes.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { BURST = 32 };

static volatile sig_atomic_t interrupted;

static void interrupt(int number)
{
    interrupted = number;
}

static void require(bool ok)
{
    if (!ok) {
        fprintf(stderr, "forward: %s\n", cxpmd_last_error());
        exit(1);
    }
}

/* Forwards one burst, and returns how many packets it had. */
static int forward(struct cxpmd_rx_queue *rx, struct cxpmd_tx_queue *tx)
{
    struct cxpmd_packet packets[BURST];
    int count = cxpmd_rx_burst(rx, packets, BURST);
    require(count >= 0);

    for (int i = 0; i < count; i++) {
        uint8_t *frame = cxpmd_packet_data(&packets[i]), addresses[12];
        if (cxpmd_packet_data_len(&packets[i]) < sizeof addresses)
            continue;
        memcpy(addresses, frame, 12);
        memcpy(frame, addresses + 6, 6);
        memcpy(frame + 6, addresses, 6);
    }
    for (int sent = 0; sent < count;) {
        int taken = cxpmd_tx_burst(tx, packets + sent, (size_t)(count - sent));
        require(taken > 0 || (taken == 0 && cxpmd_wait(tx, 10000) == 0));
        sent += taken;
    }
    return count;
}

int main(int argc, char **argv)
{
    struct cxpmd_device *device = cxpmd_open(argc > 1 ? argv[1] : "emu,gen=64,count=10000");
    require(device && cxpmd_link_wait(device, CXPMD_LINK_TRAINING_MS) == 0);
    struct cxpmd_pool *pool = cxpmd_pool_create(device, NULL, 0);
    require(pool);

    struct cxpmd_port_config config;
    cxpmd_port_config_init(&config, sizeof config);
    config.flags |= CXPMD_PORT_PROMISCUOUS;
    struct cxpmd_port *port = cxpmd_port_open(device, pool, &config, sizeof config);
    require(port);
    struct cxpmd_rx_queue *rx = cxpmd_port_rx_queue(port, 0);
    struct cxpmd_tx_queue *tx = cxpmd_port_tx_queue(port, 0);

    signal(SIGINT, interrupt);
    for (int drained = 0; !interrupted;) {
        if (forward(rx, tx) > 0)
            continue;
        /* Whoever unbinds or removes the card waits until it is closed. */
        if (drained || cxpmd_is_release_requested(device))
            break;
        /* The model's input may end, and one more poll takes the rest. A cable never ends. */
        drained = cxpmd_is_drained(device);
        require(drained >= 0);
        int woken = drained ? 0 : cxpmd_wait(rx, 100);
        require(woken == 0 || woken == -ETIMEDOUT);
    }

    struct cxpmd_stats stats;
    require(cxpmd_tx_flush(tx, 10000) == 0 && cxpmd_port_stats(port, &stats, sizeof stats) == 0);
    printf("received %" PRIu64 ", sent %" PRIu64 "\n", stats.rx_packets, stats.tx_packets);

    cxpmd_port_close(port);
    cxpmd_pool_destroy(pool);
    require(cxpmd_close(device) == 0);
    return 0;
}
