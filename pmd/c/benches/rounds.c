/* Runs the example's loop in rounds for Callgrind, and prints how many packets they forwarded.
 * A round starts only once the model has filled the receive ring and emptied the send ring, so no
 * poll is empty. baseline.rs does the same in Rust.
 */
#define main example_main
#include "../examples/forward.c"
#undef main

#include <unistd.h>

enum { BURSTS = 8, ROUNDS = 64 };

__attribute__((noinline)) int measured_round(struct cxpmd_rx_queue *rx, struct cxpmd_tx_queue *tx)
{
    int packets = 0;
    for (int i = 0; i < BURSTS; i++)
        packets += forward(rx, tx);
    return packets;
}

int main(void)
{
    struct cxpmd_device *device = cxpmd_open("emu,gen=64");
    require(device);
    struct cxpmd_port *port = cxpmd_port_open(device, cxpmd_pool_create(device, NULL, 0), NULL, 0);
    require(port);
    struct cxpmd_rx_queue *rx = cxpmd_port_rx_queue(port, 0);
    struct cxpmd_tx_queue *tx = cxpmd_port_tx_queue(port, 0);
    int packets = 0;
    for (int round = 0; round < ROUNDS; round++) {
        while (cxpmd_rx_backlog(rx) < 900 || cxpmd_tx_backlog(tx) >= 64)
            usleep(1000);
        packets += measured_round(rx, tx);
    }
    printf("%d\n", packets);
    return cxpmd_port_close(port);
}
