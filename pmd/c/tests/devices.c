/* Devices, the log, sleeping, and structures of other releases' sizes. */
#include "loopback.h"

#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <unistd.h>

static void opening(void)
{
    CHECK(cxpmd_last_error()[0] == 0 && strcmp(cxpmd_version(), VERSION) == 0);
    NONE(cxpmd_open("emu,genn=64"), EINVAL, "genn");
    NONE(cxpmd_open("emu\xff"), EINVAL, "UTF-8");
    /* The variable hides any card that the host has. */
    struct cxpmd_found found;
    OK(setenv("PCIDEVICE_TEST", "ffff:ff:1f.7", 1));
    FAILS(cxpmd_discover(&found, 1, sizeof found), EINVAL, "PCIDEVICE_");

    uint32_t speed = 1;
    struct cxpmd_device *device = MADE(cxpmd_open("emu,module=none"));
    CHECK(cxpmd_link_is_up(device, &speed) == 0 && speed == 0);
    FAILS(cxpmd_link_wait(device, 10), ETIMEDOUT, "link");
    OK(cxpmd_close(device));

    struct cxpmd_device_info info;
    device = MADE(cxpmd_open("emu,profile=vf,mac=02:00:00:00:00:07,gen=64,count=3"));
    OK(cxpmd_link_wait(device, -1));
    CHECK(cxpmd_link_is_up(device, NULL) == 1 && cxpmd_link_is_up(device, &speed) &&
          speed >= 10000);
    OK(cxpmd_query_device(device, &info, sizeof info));
    CHECK(strncmp(info.name, "emu", 3) == 0 && info.mac[5] == 7 && info.is_virtual_function);
    CHECK(info.pci_device_id == 0x101e && info.firmware[0] == 22 && info.clock_hz > 0);
    CHECK(info.max_rx_queues > 1 && info.max_descriptors >= 1024 && info.max_tso_len > 0);
    OK(cxpmd_check_health(device));
    CHECK(cxpmd_is_release_requested(device) == 0 && cxpmd_is_drained(device) == 0);

    struct cxpmd_pool *pool = MADE(cxpmd_pool_create(device, NULL, 0));
    struct cxpmd_port *port = MADE(cxpmd_port_open(device, pool, NULL, 0));
    for (int waited = 0; !cxpmd_is_drained(device); waited++)
        CHECK(waited < PATIENCE_MS && usleep(1000) == 0);
    EQUAL(cxpmd_rx_backlog(cxpmd_port_rx_queue(port, 0)), 3);

    /* The port keeps the device and the pool. */
    OK(cxpmd_pool_destroy(pool));
    FAILS(cxpmd_close(device), EBUSY, "");
    struct cxpmd_stats stats;
    OK(cxpmd_port_stats(port, &stats, sizeof stats));
    EQUAL(stats.rx_bad_crc, CXPMD_UNAVAILABLE);
    OK(cxpmd_port_close(port));
}

struct heard {
    int warnings, others;
};

static void hear(void *context, int level, const char *message)
{
    struct heard *heard = context;
    if (level == CXPMD_LOG_WARNING && strstr(message, "rounded up to 128"))
        heard->warnings++;
    else if (level > CXPMD_LOG_WARNING)
        heard->others++;
}

static void cause_a_warning(struct cxpmd_device *device, struct cxpmd_pool *pool)
{
    struct cxpmd_port_config config;
    OK(cxpmd_port_config_init(&config, sizeof config));
    config.rx_descriptors = 100;
    OK(cxpmd_port_close(MADE(cxpmd_port_open(device, pool, &config, sizeof config))));
}

static void logging(struct cxpmd_device *device, struct cxpmd_pool *pool)
{
    char text[200] = "";
    FILE *file = MADE(tmpfile());
    int usual = dup(2);
    EQUAL(dup2(fileno(file), 2), 2);
    cause_a_warning(device, pool);
    CHECK(dup2(usual, 2) == 2 && pread(fileno(file), text, sizeof text - 1, 0) > 0);
    CHECK(strncmp(text, "cxpmd: ", 7) == 0 && strstr(text, "rounded up to 128\n"));
    CHECK(fclose(file) == 0 && close(usual) == 0);

    FAILS(cxpmd_set_log(8, hear, NULL), EINVAL, "8 is no level");
    const int levels[] = {CXPMD_LOG_OFF, CXPMD_LOG_ERROR, CXPMD_LOG_WARNING, CXPMD_LOG_DEBUG};
    for (size_t i = 0; i < COUNT(levels); i++) {
        struct heard heard = {0, 0};
        OK(cxpmd_set_log(levels[i], hear, &heard));
        cause_a_warning(device, pool);
        OK(cxpmd_set_log(CXPMD_LOG_WARNING, NULL, NULL));
        EQUAL(heard.warnings, levels[i] >= CXPMD_LOG_WARNING);
        EQUAL(heard.others > 0, levels[i] == CXPMD_LOG_DEBUG);
    }
}

static void other_sizes(struct cxpmd_device *device)
{
    /* No release is older than this one. A pointer's size is the likely mistake. */
    struct cxpmd_pool_config config;
    OK(cxpmd_pool_config_init(&config, sizeof config));
    NONE(cxpmd_pool_create(device, &config, sizeof &config), EINVAL, "size of any");
    config.reserved = 1;
    NONE(cxpmd_pool_create(device, &config, sizeof config), EINVAL, "reserved");
    struct cxpmd_pool *pool = MADE(cxpmd_pool_create(device, NULL, 0));

    struct { struct cxpmd_port_config known; uint64_t later; } newer;
    memset(&newer, 0xff, sizeof newer);
    OK(cxpmd_port_config_init(&newer.known, sizeof newer));
    CHECK(newer.known.mtu == 1500 && newer.later == 0);
    newer.known.mtu = 1000;
    newer.later = 1;
    NONE(cxpmd_port_open(device, pool, &newer.known, sizeof newer), E2BIG, "cxpmd_port_config");
    newer.later = 0;
    struct cxpmd_port *port = MADE(cxpmd_port_open(device, pool, &newer.known, sizeof newer));

    newer.known.flags = CXPMD_PORT_PROMISCUOUS | CXPMD_PORT_ALL_MULTICAST;
    OK(cxpmd_port_configure(port, &newer.known, sizeof newer));
    OK(cxpmd_port_get_config(port, &newer.known, sizeof newer));
    CHECK(newer.known.flags == 3 && newer.known.mtu == 1000);

    struct { struct cxpmd_counter known; uint64_t later; } wider[2];
    struct cxpmd_counter usual[2];
    memset(wider, 0xff, sizeof wider);
    CHECK(cxpmd_port_xstats(port, &wider[0].known, 2, sizeof wider[0]) > 2);
    CHECK(cxpmd_port_xstats(port, usual, 2, sizeof usual[0]) > 2);
    CHECK(strcmp(wider[1].known.name, usual[1].name) == 0 && wider[1].later == 0);

    struct cxpmd_stats stats;
    const size_t wrong[] = {0, 8, sizeof stats + 4, 8192, (size_t)-8};
    for (size_t i = 0; i < COUNT(wrong); i++)
        FAILS(cxpmd_port_stats(port, &stats, wrong[i]), EINVAL, "size of any struct cxpmd_stats");
    OK(cxpmd_port_close(port));
    OK(cxpmd_pool_destroy(pool));
}

static struct cxpmd_waker *waker;

static void on_signal(int number)
{
    (void)number;
    cxpmd_wake(waker);
}

static void *wake_later(void *unused)
{
    /* The other thread's error is not this one's. */
    EQUAL(cxpmd_last_error()[0], 0);
    usleep(20000);
    OK(cxpmd_wake(waker));
    return unused;
}

static void sleeping(void)
{
    struct loop loop = open_loop(0);
    waker = MADE(cxpmd_waker_create());
    void *queues[] = {loop.rx[0], loop.rx[1], loop.rx[1], waker};
    FAILS(cxpmd_wait(loop.pool, 0), EINVAL, "can be waited on");
    FAILS(cxpmd_wait_any(queues, 0, 0), EINVAL, "no queue");
    FAILS(cxpmd_wait(loop.rx[0], 0), ETIMEDOUT, "0 ms");
    FAILS(cxpmd_wait_any(queues, 4, 5), ETIMEDOUT, "5 ms");

    pthread_t thread;
    OK(pthread_create(&thread, NULL, wake_later, NULL));
    EQUAL(cxpmd_wait_any(queues, 4, -1), 3);
    OK(pthread_join(thread, NULL));
    FAILS(cxpmd_wait(waker, 0), ETIMEDOUT, "");
    signal(SIGALRM, on_signal);
    ualarm(20000, 0);
    OK(cxpmd_wait(waker, PATIENCE_MS));

    /* It is not IP, so it goes to queue 0. */
    struct cxpmd_packet packet = frame(&loop, UDP, 7, 100);
    cxpmd_packet_data(&packet)[12] = 0x88;
    struct pollfd polled = {cxpmd_fd(loop.rx[0]), POLLIN, 0};
    CHECK(polled.fd >= 0 && cxpmd_arm(loop.rx[0]) == 1 && poll(&polled, 1, 0) == 0);
    send_one(&loop, packet);
    CHECK(poll(&polled, 1, PATIENCE_MS) == 1 && cxpmd_arm(loop.rx[0]) == 0);
    EQUAL(cxpmd_fd(loop.rx[0]), polled.fd);
    OK(cxpmd_waker_destroy(waker));
    close_loop(&loop);
}

int main(void)
{
    opening();
    struct cxpmd_device *device = MADE(cxpmd_open("emu"));
    struct cxpmd_pool *pool = MADE(cxpmd_pool_create(device, NULL, 0));
    logging(device, pool);
    other_sizes(device);
    OK(cxpmd_pool_destroy(pool));
    OK(cxpmd_close(device));
    sleeping();
    return 0;
}
