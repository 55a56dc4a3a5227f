/* Tunnels, LRO, and rules that edit frames. */
#include "loopback.h"

enum { OUTER = HEADERS + 8, VNI = 42 };

/* VXLAN to the port itself on `port`, around `len` bytes. Its IP checksum is wrong. */
static void outer_headers(uint8_t *out, int port, int len)
{
    const uint8_t bytes[OUTER] = {
        2, 0, 0, 0, 0, 1, 2, 0, 0, 0, 0, 2, 8, 0,
        0x45, 0, (len + 36) >> 8, len + 36, 0, 0, 0, 0, 64, UDP, 0, 1, 192, 0, 2, 1, 192, 0, 2, 2,
        0xc0, 0, port >> 8, port, (len + 16) >> 8, len + 16, 0, 0, 8, 0, 0, 0, 0, 0, VNI, 0,
    };
    memcpy(out, bytes, OUTER);
}

static struct cxpmd_packet tunneled(struct loop *loop, uint8_t protocol, int port, int len)
{
    struct cxpmd_packet packet = frame(loop, protocol, 7, len);
    outer_headers(MADE(cxpmd_packet_prepend(&packet, OUTER)), port, len);
    return packet;
}

static void offloads(struct loop *loop)
{
    struct cxpmd_device_info info;
    OK(cxpmd_query_device(loop->device, &info, sizeof info));
    CHECK(info.tunnels & 1 << CXPMD_TUNNEL_GENEVE && info.max_vxlan_ports == 3);
    EQUAL(info.max_lro_len, 65280);

    uint32_t id = 0;
    size_t len = 0;
    struct cxpmd_packet packet = tunneled(loop, UDP, 8472, 100);
    round_trip(loop, &packet);
    CHECK(cxpmd_packet_tunnel(&packet, &id, &len) == 0 && cxpmd_packet_inner_type(&packet) == 0);
    OK(cxpmd_port_allow_vxlan_port(loop->port, 8472, true));
    round_trip(loop, &packet);
    EQUAL(cxpmd_packet_tunnel(&packet, &id, &len), CXPMD_TUNNEL_VXLAN);
    CHECK(id == VNI && len == OUTER);
    EQUAL(cxpmd_packet_inner_type(&packet), CXPMD_PTYPE_IPV4 | CXPMD_PTYPE_UDP);
    EQUAL(cxpmd_packet_inner_ip_checksum(&packet), CXPMD_CHECKSUM_BAD);
    EQUAL(cxpmd_packet_inner_l4_checksum(&packet), CXPMD_CHECKSUM_BAD);

    const uint32_t both = CXPMD_TX_IP_CHECKSUM | CXPMD_TX_L4_CHECKSUM;
    FAILS(cxpmd_packet_request_inner_checksums(&packet, 9, both), EINVAL, "tunnel 0x9");
    OK(cxpmd_packet_request_inner_checksums(&packet, CXPMD_TUNNEL_VXLAN, both));
    round_trip(loop, &packet);
    EQUAL(cxpmd_packet_inner_ip_checksum(&packet), CXPMD_CHECKSUM_GOOD);
    EQUAL(cxpmd_packet_inner_l4_checksum(&packet), CXPMD_CHECKSUM_GOOD);
    EQUAL(cxpmd_packet_ip_checksum(&packet), CXPMD_CHECKSUM_BAD);
    OK(cxpmd_packet_free(&packet, 1));

    packet = tunneled(loop, TCP, 4789, TCP_HEADERS + 1500);
    OK(cxpmd_packet_request_inner_tso(&packet, CXPMD_TUNNEL_VXLAN, OUTER + TCP_HEADERS, 500));
    send_one(loop, packet);
    for (int i = 0; i < 3; i++) {
        receive_one(loop, &packet);
        EQUAL(cxpmd_packet_len(&packet), OUTER + TCP_HEADERS + 500);
        EQUAL(cxpmd_packet_inner_l4_checksum(&packet), CXPMD_CHECKSUM_GOOD);
        OK(cxpmd_packet_free(&packet, 1));
    }
}

/* A frame is put into a tunnel as it is sent, and rewritten as it comes out. */
static void rules(struct loop *loop)
{
    uint8_t outer[OUTER];
    outer_headers(outer, 4789, 0);
    struct cxpmd_rule *all[] = {MADE(cxpmd_rule_create(0)), MADE(cxpmd_rule_create(0)),
                                MADE(cxpmd_rule_create(0))};
    struct cxpmd_rule *encap = all[0], *jump = all[1], *decap = all[2];
    OK(cxpmd_rule_set_group(encap, 0, true));
    OK(cxpmd_rule_action_bytes(encap, CXPMD_ACTION_ENCAP, outer, sizeof outer));
    OK(cxpmd_rule_action(encap, CXPMD_ACTION_SEND, 0));
    OK(cxpmd_rule_action(jump, CXPMD_ACTION_JUMP, 3));
    OK(cxpmd_rule_action(jump, CXPMD_ACTION_FLAG, 0));
    OK(cxpmd_rule_set_group(decap, 3, false));
    OK(cxpmd_rule_match(decap, CXPMD_FIELD_TUNNEL, CXPMD_TUNNEL_VXLAN, CXPMD_EXACT));
    OK(cxpmd_rule_match(decap, CXPMD_FIELD_TUNNEL_ID, VNI, CXPMD_EXACT));
    OK(cxpmd_rule_match(decap, CXPMD_FIELD_INNER | CXPMD_FIELD_IP_PROTOCOL, UDP, CXPMD_EXACT));
    OK(cxpmd_rule_match_range(decap, CXPMD_FIELD_INNER | CXPMD_FIELD_DST_PORT, 5, 10));
    FAILS(cxpmd_rule_match_range(decap, CXPMD_FIELD_HOP_LIMIT, 5, 10), EINVAL, "with a range");
    OK(cxpmd_rule_action(decap, CXPMD_ACTION_DECAP, 0));
    OK(cxpmd_rule_action(decap, CXPMD_ACTION_SET_DST_PORT, 80));
    OK(cxpmd_rule_action_bytes(decap, CXPMD_ACTION_SET_SRC_IP, (uint8_t[]){9, 8, 7, 6}, 4));
    FAILS(cxpmd_rule_action_bytes(decap, CXPMD_ACTION_SET_SRC_IP, outer, 5), EINVAL, "5 bytes");
    FAILS(cxpmd_rule_action(decap, CXPMD_ACTION_PUSH_VLAN, 5), EINVAL, "0x8100");
    OK(cxpmd_rule_action(decap, CXPMD_ACTION_QUEUE, 1));
    OK(cxpmd_rule_action(decap, CXPMD_ACTION_AGE, 3600000));
    uint32_t ids[3], aged = 99;
    FAILS(cxpmd_flow_create_batch(loop->port, all, 3, ids), EINVAL, "rule 2 of the batch");
    OK(cxpmd_rule_match(decap, CXPMD_FIELD_INNER | CXPMD_FIELD_IP_VERSION, 4, CXPMD_EXACT));
    OK(cxpmd_flow_create_batch(loop->port, all, 3, ids));

    struct cxpmd_packet packet = frame(loop, UDP, 7, 100);
    EQUAL(round_trip(loop, &packet), 1);
    const uint8_t *bytes = cxpmd_packet_data(&packet);
    CHECK(cxpmd_packet_len(&packet) == 100 && bytes[26] == 9 && bytes[37] == 80);
    CHECK(cxpmd_packet_is_flagged(&packet) == 1 && cxpmd_packet_mark(&packet, &aged) == 0);
    OK(cxpmd_packet_free(&packet, 1));
    EQUAL(cxpmd_flow_aged(loop->port, NULL, 0), 0);

    OK(cxpmd_rule_action(decap, CXPMD_ACTION_QUEUE, 0));
    OK(cxpmd_rule_action(decap, CXPMD_ACTION_AGE, 1));
    FAILS(cxpmd_flow_update(loop->port, ids[1], decap), EINVAL, "only a rule's actions");
    OK(cxpmd_flow_update(loop->port, ids[2], decap));
    packet = frame(loop, UDP, 7, 100);
    EQUAL(round_trip(loop, &packet), 0);
    OK(cxpmd_packet_free(&packet, 1));
    uint64_t idle = 0;
    while (idle < 2)
        OK(cxpmd_flow_idle_time(loop->port, ids[2], &idle));
    CHECK(cxpmd_flow_aged(loop->port, &aged, 1) == 1 && aged == ids[2]);

    OK(cxpmd_flow_destroy_batch(loop->port, ids, 3));
    FAILS(cxpmd_flow_destroy_batch(loop->port, ids, 3), ENOENT, "no flow rule");
    for (size_t i = 0; i < COUNT(all); i++)
        OK(cxpmd_rule_destroy(all[i]));
}

/* What TSO cuts, LRO joins. */
static void merging(struct loop *loop)
{
    struct cxpmd_port_config config;
    OK(cxpmd_port_get_config(loop->port, &config, sizeof config));
    config.flags |= CXPMD_PORT_SCATTER;
    config.max_lro_len = 8192;
    config.rx_descriptors = 64;
    OK(cxpmd_port_stop(loop->port));
    OK(cxpmd_port_configure(loop->port, &config, sizeof config));
    OK(cxpmd_port_start(loop->port, loop->pool));
    find_queues(loop);

    struct cxpmd_packet packet = frame(loop, TCP, 7, TCP_HEADERS + 3000);
    OK(cxpmd_packet_request_tso(&packet, TCP_HEADERS, 1400));
    round_trip(loop, &packet);
    CHECK(cxpmd_packet_len(&packet) == TCP_HEADERS + 3000 && cxpmd_packet_lro_segments(&packet) == 3);
    OK(cxpmd_packet_free(&packet, 1));
}

int main(void)
{
    struct loop loop = open_loop(CXPMD_PORT_PARSE_TUNNELS);
    offloads(&loop);
    rules(&loop);
    merging(&loop);
    close_loop(&loop);
    return 0;
}
