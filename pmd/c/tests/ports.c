/* Ports, their filters, RSS, flow rules and counters. */
#include "loopback.h"

enum { DROPPED = -1, UNMARKED = -1 };

/* Sends a frame and then one that always arrives. Returns the first one's queue, and its mark. */
static int fate(struct loop *loop, struct cxpmd_packet packet, long long *mark)
{
    struct cxpmd_packet probe = frame(loop, 1, 0, 61);
    memcpy(cxpmd_packet_data(&probe) + 6, "\2\2\2\2\2\2\x88\xb5", 8);
    send_one(loop, packet);
    send_one(loop, probe);
    int found = DROPPED;
    for (bool has_probe = false; !has_probe || cxpmd_rx_backlog(loop->rx[1]) > 0;) {
        int queue = receive_one(loop, &packet);
        uint32_t value;
        if (cxpmd_packet_len(&packet) == 61) {
            has_probe = true;
        } else {
            found = queue;
            if (mark)
                *mark = cxpmd_packet_mark(&packet, &value) ? (long long)value : UNMARKED;
        }
        OK(cxpmd_packet_free(&packet, 1));
    }
    return found;
}

static int fate_of_udp(struct loop *loop, int port)
{
    return fate(loop, frame(loop, UDP, port, 100), NULL);
}

static int fate_on_vlan(struct loop *loop, uint16_t id)
{
    struct cxpmd_packet packet = frame(loop, UDP, 7, 100);
    OK(cxpmd_packet_request_vlan(&packet, id));
    return fate(loop, packet, NULL);
}

static int fate_at(struct loop *loop, const uint8_t *mac)
{
    struct cxpmd_packet packet = frame(loop, UDP, 7, 100);
    memcpy(cxpmd_packet_data(&packet), mac, 6);
    return fate(loop, packet, NULL);
}

static void filters(struct loop *loop)
{
    const uint8_t other[6] = {2, 0, 0, 0, 0, 9};
    EQUAL(fate_at(loop, other), DROPPED);
    OK(cxpmd_port_allow_mac(loop->port, other, true));
    CHECK(fate_at(loop, other) != DROPPED);
    OK(cxpmd_port_allow_mac(loop->port, other, false));
    EQUAL(fate_at(loop, other), DROPPED);

    struct cxpmd_device_info info;
    FAILS(cxpmd_port_set_mac(loop->port, (const uint8_t[6]){1}), EINVAL, "");
    OK(cxpmd_port_set_mac(loop->port, other));
    OK(cxpmd_query_device(loop->device, &info, sizeof info));
    CHECK(memcmp(info.mac, other, 6) == 0);
    OK(cxpmd_port_set_mac(loop->port, OWN_MAC));

    struct cxpmd_port_config config;
    OK(cxpmd_port_get_config(loop->port, &config, sizeof config));
    config.flags |= CXPMD_PORT_VLAN_FILTER;
    OK(cxpmd_port_configure(loop->port, &config, sizeof config));
    FAILS(cxpmd_port_allow_vlan(loop->port, 5000, true), EINVAL, "5000");
    OK(cxpmd_port_allow_vlan(loop->port, 5, true));
    CHECK(fate_on_vlan(loop, 5) != DROPPED && fate_on_vlan(loop, 6) == DROPPED);
    EQUAL(stats_of(loop).rx_no_rule, 1);
    config.flags &= ~(uint32_t)CXPMD_PORT_VLAN_FILTER;
    OK(cxpmd_port_configure(loop->port, &config, sizeof config));
}

static uint32_t hash_of(struct loop *loop, int port, bool is_reply)
{
    struct cxpmd_packet packet = frame(loop, UDP, port, 100);
    if (is_reply)
        memcpy(cxpmd_packet_data(&packet) + 26, "\12\1\2\3\12\0\0\1\0\7\3\350", 12);
    round_trip(loop, &packet);
    uint32_t hash = cxpmd_packet_rss_hash(&packet);
    OK(cxpmd_packet_free(&packet, 1));
    return hash;
}

static void rss(struct loop *loop)
{
    uint32_t usual = hash_of(loop, 7, false);
    CHECK(usual != hash_of(loop, 8, false) && usual != hash_of(loop, 7, true));
    struct cxpmd_rss_config config;
    OK(cxpmd_rss_config_init(&config, sizeof config));
    config.key[0] ^= 0xff;
    OK(cxpmd_port_set_rss(loop->port, &config, sizeof config));
    CHECK(hash_of(loop, 7, false) != usual);
    config.flags |= CXPMD_RSS_SYMMETRIC;
    OK(cxpmd_port_set_rss(loop->port, &config, sizeof config));
    EQUAL(hash_of(loop, 7, true), hash_of(loop, 7, false));
    config.flags = CXPMD_RSS_IPV4;
    OK(cxpmd_port_set_rss(loop->port, &config, sizeof config));
    EQUAL(hash_of(loop, 8, false), hash_of(loop, 7, false));

    config.table_len = 1;
    FAILS(cxpmd_port_set_rss(loop->port, &config, sizeof config), EINVAL, "table is NULL");
    config.table = (const uint16_t[]){2};
    FAILS(cxpmd_port_set_rss(loop->port, &config, sizeof config), EINVAL, "queue 2");
    config.flags = 1 << 20;
    FAILS(cxpmd_port_set_rss(loop->port, &config, sizeof config), EINVAL, "RSS flag");
    config.flags = 0;
    config.table_len = 0;
    OK(cxpmd_port_set_rss(loop->port, &config, sizeof config));
    CHECK(hash_of(loop, 7, false) == 0 && fate_of_udp(loop, 7) == 0);
}

/* Whether the rule, which this destroys, takes a tagged TCP frame. */
static bool takes(struct loop *loop, struct cxpmd_rule *rule)
{
    long long mark = UNMARKED;
    OK(cxpmd_rule_action(rule, CXPMD_ACTION_QUEUE, 1));
    OK(cxpmd_rule_action(rule, CXPMD_ACTION_MARK, 77));
    OK(cxpmd_flow_create(loop->port, rule, NULL));
    OK(cxpmd_rule_destroy(rule));
    struct cxpmd_packet packet = frame(loop, TCP, 80, 100);
    OK(cxpmd_packet_request_vlan(&packet, 0x2005));
    int queue = fate(loop, packet, &mark);
    EQUAL(mark, queue == 1 ? 77 : UNMARKED);
    OK(cxpmd_flow_flush(loop->port));
    return queue == 1;
}

static void each_field(struct loop *loop)
{
    const struct { uint32_t field; uint64_t values[2], mask; } numbers[] = {
        {CXPMD_FIELD_ETHER_TYPE, {0x86dd, 0x800}, CXPMD_EXACT},
        {CXPMD_FIELD_VLAN_TCI, {6, 5}, 0xfff},
        {CXPMD_FIELD_IP_PROTOCOL, {UDP, TCP}, CXPMD_EXACT},
        {CXPMD_FIELD_TRAFFIC_CLASS, {64, 0x28}, CXPMD_EXACT},
        {CXPMD_FIELD_HOP_LIMIT, {0x28, 64}, CXPMD_EXACT},
        {CXPMD_FIELD_SRC_PORT, {80, 1000}, CXPMD_EXACT},
        {CXPMD_FIELD_DST_PORT, {1000, 81}, 0xfffe},
        {CXPMD_FIELD_TCP_FLAGS, {2, 0x10}, 0x12},
        {CXPMD_FIELD_IP_VERSION, {6, 4}, CXPMD_EXACT},
        {CXPMD_FIELD_IS_FRAGMENT, {1, 0}, CXPMD_EXACT},
        {CXPMD_FIELD_IS_TAGGED, {0, 1}, CXPMD_EXACT},
    };
    const struct { uint32_t field; const char *values[2], *mask; size_t len; } bytes[] = {
        {CXPMD_FIELD_SRC_MAC, {"\2\0\0\0\0\1", "\2\0\0\0\0\2"}, NULL, 6},
        {CXPMD_FIELD_DST_MAC, {"\2\0\0\0\0\2", "\2\0\0\0\0\1"}, NULL, 6},
        {CXPMD_FIELD_SRC_IP, {"\12\1\2\3", "\12\0\0\1"}, NULL, 4},
        {CXPMD_FIELD_DST_IP, {"\12\0\0\0", "\12\1\0\0"}, "\377\377\0\0", 4},
    };
    for (int is_match = 0; is_match < 2; is_match++) {
        for (size_t i = 0; i < COUNT(numbers); i++) {
            struct cxpmd_rule *rule = MADE(cxpmd_rule_create(0));
            if (numbers[i].field >= CXPMD_FIELD_SRC_PORT &&
                numbers[i].field <= CXPMD_FIELD_TCP_FLAGS)
                OK(cxpmd_rule_match(rule, CXPMD_FIELD_IP_PROTOCOL, TCP, CXPMD_EXACT));
            OK(cxpmd_rule_match(rule, numbers[i].field, numbers[i].values[is_match],
                                numbers[i].mask));
            EQUAL(takes(loop, rule), is_match);
        }
        for (size_t i = 0; i < COUNT(bytes); i++) {
            struct cxpmd_rule *rule = MADE(cxpmd_rule_create(0));
            OK(cxpmd_rule_match_bytes(rule, bytes[i].field, bytes[i].values[is_match],
                                      bytes[i].mask, bytes[i].len));
            EQUAL(takes(loop, rule), is_match);
        }
    }
    struct cxpmd_rule *ipv6 = MADE(cxpmd_rule_create(0));
    OK(cxpmd_rule_match_bytes(ipv6, CXPMD_FIELD_DST_IP, (uint8_t[16]){10, 1, 2, 3}, NULL, 16));
    CHECK(!takes(loop, ipv6));
}

static void flows(struct loop *loop)
{
    struct cxpmd_rule *rule = MADE(cxpmd_rule_create(5)), *all_udp = MADE(cxpmd_rule_create(9));
    FAILS(cxpmd_rule_match(rule, 99, 0, CXPMD_EXACT), EINVAL, "field 0x63");
    FAILS(cxpmd_rule_match(rule, CXPMD_FIELD_DST_IP, 0, CXPMD_EXACT), EINVAL, "numeric field");
    FAILS(cxpmd_rule_match(rule, CXPMD_FIELD_DST_PORT, 65536, CXPMD_EXACT), EINVAL, "65536");
    FAILS(cxpmd_rule_match(rule, CXPMD_FIELD_IP_VERSION, 5, CXPMD_EXACT), EINVAL, "4 or 6");
    FAILS(cxpmd_rule_match_bytes(rule, CXPMD_FIELD_DST_IP, OWN_MAC, NULL, 6), EINVAL, "6 bytes");
    FAILS(cxpmd_rule_match_bytes(rule, CXPMD_FIELD_DST_PORT, OWN_MAC, NULL, 2), EINVAL, "of bytes");
    FAILS(cxpmd_rule_action(rule, 99, 0), EINVAL, "action 0x63");
    FAILS(cxpmd_rule_action(rule, CXPMD_ACTION_DROP, 1), EINVAL, "no argument");
    FAILS(cxpmd_flow_validate(loop->port, rule), EINVAL, "CXPMD_ACTION_QUEUE");
    OK(cxpmd_rule_action(rule, CXPMD_ACTION_DROP, 0));
    OK(cxpmd_rule_action(rule, CXPMD_ACTION_COUNT, 0));
    OK(cxpmd_rule_match(rule, CXPMD_FIELD_DST_PORT, 53, CXPMD_EXACT));
    FAILS(cxpmd_flow_validate(loop->port, rule), EINVAL, "protocol");
    OK(cxpmd_rule_match(rule, CXPMD_FIELD_IP_PROTOCOL, UDP, CXPMD_EXACT));
    OK(cxpmd_flow_validate(loop->port, rule));
    EQUAL(fate_of_udp(loop, 53), 0);

    struct cxpmd_rss_config spread;
    OK(cxpmd_rss_config_init(&spread, sizeof spread));
    spread.table = (const uint16_t[]){1};
    spread.table_len = 1;
    OK(cxpmd_rule_match(all_udp, CXPMD_FIELD_IP_PROTOCOL, UDP, CXPMD_EXACT));
    OK(cxpmd_rule_rss(all_udp, &spread, sizeof spread));
    OK(cxpmd_flow_create(loop->port, all_udp, NULL));

    uint32_t id;
    uint64_t packets, bytes;
    OK(cxpmd_flow_create(loop->port, rule, &id));
    FAILS(cxpmd_flow_create(loop->port, rule, NULL), EEXIST, "");
    CHECK(fate_of_udp(loop, 53) == DROPPED && fate_of_udp(loop, 54) == 1);
    OK(cxpmd_flow_query(loop->port, id, &packets, NULL));
    OK(cxpmd_flow_query(loop->port, id, NULL, &bytes));
    CHECK(packets == 1 && bytes >= 100 && bytes <= 104 && stats_of(loop).rx_by_rule == 1);
    OK(cxpmd_flow_destroy(loop->port, id));
    FAILS(cxpmd_flow_destroy(loop->port, id), ENOENT, "");
    FAILS(cxpmd_flow_query(loop->port, id, &packets, &bytes), ENOENT, "");
    EQUAL(fate_of_udp(loop, 53), 1);
    OK(cxpmd_flow_flush(loop->port));
    EQUAL(fate_of_udp(loop, 53), 0);
    OK(cxpmd_rule_destroy(rule));
    OK(cxpmd_rule_destroy(all_udp));
}

static void counters(struct loop *loop)
{
    struct cxpmd_stats stats = stats_of(loop);
    CHECK(stats.rx_packets > 50 && stats.rx_dropped == 2 &&
          stats.tx_packets == stats.rx_packets + 4);
    int count = cxpmd_port_xstats(loop->port, NULL, 0, sizeof(struct cxpmd_counter));
    CHECK(count > 50);
    struct cxpmd_counter *all = MADE(calloc((size_t)count, sizeof *all));
    EQUAL(cxpmd_port_xstats(loop->port, all, 1, sizeof *all), count);
    CHECK(all[0].name[0] && !all[1].name[0]);
    EQUAL(cxpmd_port_xstats(loop->port, all, (size_t)count, sizeof *all), count);
    EQUAL(counter(all, count, "rx0_packets") + counter(all, count, "rx1_packets"),
          stats.rx_packets);
    EQUAL(counter(all, count, "rx_bytes"), stats.rx_bytes);
    EQUAL(counter(all, count, "tx_bytes"), stats.tx_bytes);
    EQUAL(counter(all, count, "rx_prio0_pause"), CXPMD_UNAVAILABLE);
    free(all);
}

static void restart(struct loop *loop)
{
    NONE(cxpmd_port_open(loop->device, loop->pool, NULL, 0), EALREADY, "");
    NONE(cxpmd_port_rx_queue(loop->port, 2), ENOENT, "no queue 2");
    NONE(cxpmd_port_tx_queue(loop->port, 1), ENOENT, "no queue 1");
    FAILS(cxpmd_port_start(loop->port, loop->pool), EALREADY, "");
    struct cxpmd_port_config config;
    OK(cxpmd_port_get_config(loop->port, &config, sizeof config));
    config.flags |= 1u << 31;
    FAILS(cxpmd_port_configure(loop->port, &config, sizeof config), EINVAL, "port flag");
    config.flags = CXPMD_PORT_LOOPBACK | CXPMD_PORT_SCATTER;
    config.mtu = 4000;
    FAILS(cxpmd_port_configure(loop->port, &config, sizeof config), EBUSY, "stop");

    /* The queues survived those refusals, and give what they hold after a stop. */
    struct cxpmd_packet packet;
    send_one(loop, frame(loop, UDP, 7, 100));
    OK(cxpmd_wait(loop->rx[0], PATIENCE_MS));
    OK(cxpmd_port_stop(loop->port));
    EQUAL(cxpmd_rx_burst(loop->rx[0], &packet, 1), 1);
    OK(cxpmd_packet_free(&packet, 1));
    FAILS(cxpmd_wait(loop->rx[0], -1), EBADFD, "stop");
    OK(cxpmd_port_configure(loop->port, &config, sizeof config));
    OK(cxpmd_port_start(loop->port, loop->pool));
    find_queues(loop);

    uint8_t scratch[16];
    packet = frame(loop, UDP, 7, 4000);
    round_trip(loop, &packet);
    CHECK(cxpmd_packet_len(&packet) == 4000 && cxpmd_packet_data_len(&packet) == 2048);
    const uint8_t *bytes = MADE(cxpmd_packet_read(&packet, 2040, 16, scratch));
    for (int i = 0; i < 16; i++)
        EQUAL(bytes[i], (uint8_t)(2040 + i));
    OK(cxpmd_packet_free(&packet, 1));
}

int main(void)
{
    struct loop loop = open_loop(0);
    filters(&loop);
    rss(&loop);
    each_field(&loop);
    flows(&loop);
    counters(&loop);
    restart(&loop);
    close_loop(&loop);
    return 0;
}
