/* Every function, with NULL for its pointers. .ci/c-api fails if one is missing here. */
#include "check.h"

#define REFUSES(call) FAILS(call, EINVAL, " is NULL")
#define GIVES_NONE(call) NONE(call, EINVAL, " is NULL")

int main(void)
{
    CHECK(cxpmd_last_error() != NULL);

    OK(cxpmd_set_log(0, NULL, NULL));

    CHECK(cxpmd_version() != NULL);
    REFUSES(cxpmd_discover(NULL, 1, 8));
    GIVES_NONE(cxpmd_open(NULL));
    OK(cxpmd_close(NULL));
    REFUSES(cxpmd_query_device(NULL, NULL, 8));
    REFUSES(cxpmd_link_is_up(NULL, NULL));
    REFUSES(cxpmd_link_wait(NULL, 0));
    REFUSES(cxpmd_check_health(NULL));
    REFUSES(cxpmd_is_release_requested(NULL));
    REFUSES(cxpmd_is_drained(NULL));
    REFUSES(cxpmd_read_clock(NULL, NULL));

    REFUSES(cxpmd_pool_config_init(NULL, 8));
    GIVES_NONE(cxpmd_pool_create(NULL, NULL, 8));
    OK(cxpmd_pool_destroy(NULL));
    REFUSES(cxpmd_pool_available(NULL));
    REFUSES(cxpmd_packet_alloc(NULL, NULL, 1, 0));
    REFUSES(cxpmd_packet_from(NULL, NULL, NULL, 0));
    REFUSES(cxpmd_packet_copy(NULL, NULL, NULL));
    REFUSES(cxpmd_packet_free(NULL, 1));
    REFUSES(cxpmd_packet_chain_len(NULL));
    GIVES_NONE(cxpmd_packet_next(NULL));
    REFUSES(cxpmd_packet_chain(NULL, NULL));
    REFUSES(cxpmd_packet_headroom(NULL));
    REFUSES(cxpmd_packet_tailroom(NULL));
    GIVES_NONE(cxpmd_packet_prepend(NULL, 0));
    GIVES_NONE(cxpmd_packet_append(NULL, 0));
    REFUSES(cxpmd_packet_trim_front(NULL, 0));
    REFUSES(cxpmd_packet_truncate(NULL, 0));
    GIVES_NONE(cxpmd_packet_pull_up(NULL, 0));
    GIVES_NONE(cxpmd_packet_read(NULL, 0, 0, NULL));

    REFUSES(cxpmd_packet_type(NULL));
    REFUSES(cxpmd_packet_ip_checksum(NULL));
    REFUSES(cxpmd_packet_l4_checksum(NULL));
    REFUSES(cxpmd_packet_vlan(NULL, NULL));
    REFUSES(cxpmd_packet_mark(NULL, NULL));
    REFUSES(cxpmd_packet_timestamp(NULL, NULL));
    REFUSES(cxpmd_packet_request_checksums(NULL, 0));
    REFUSES(cxpmd_packet_request_vlan(NULL, 0));
    REFUSES(cxpmd_packet_request_tso(NULL, 0, 0));
    REFUSES(cxpmd_packet_is_flagged(NULL));
    REFUSES(cxpmd_packet_lro_segments(NULL));
    REFUSES(cxpmd_packet_tunnel(NULL, NULL, NULL));
    REFUSES(cxpmd_packet_inner_type(NULL));
    REFUSES(cxpmd_packet_inner_ip_checksum(NULL));
    REFUSES(cxpmd_packet_inner_l4_checksum(NULL));
    REFUSES(cxpmd_packet_request_inner_checksums(NULL, 0, 0));
    REFUSES(cxpmd_packet_request_inner_tso(NULL, 0, 0, 0));

    REFUSES(cxpmd_rx_burst(NULL, NULL, 1));
    REFUSES(cxpmd_tx_burst(NULL, NULL, 1));
    REFUSES(cxpmd_rx_backlog(NULL));
    REFUSES(cxpmd_tx_backlog(NULL));
    REFUSES(cxpmd_tx_reclaim(NULL));
    REFUSES(cxpmd_tx_flush(NULL, 0));
    REFUSES(cxpmd_tx_add_pool(NULL, NULL));
    REFUSES(cxpmd_tx_add_source(NULL, NULL));

    REFUSES(cxpmd_port_config_init(NULL, 8));
    GIVES_NONE(cxpmd_port_open(NULL, NULL, NULL, 8));
    OK(cxpmd_port_close(NULL));
    GIVES_NONE(cxpmd_port_rx_queue(NULL, 0));
    GIVES_NONE(cxpmd_port_tx_queue(NULL, 0));
    REFUSES(cxpmd_port_stop(NULL));
    REFUSES(cxpmd_port_start(NULL, NULL));
    REFUSES(cxpmd_port_get_config(NULL, NULL, 8));
    REFUSES(cxpmd_port_configure(NULL, NULL, 8));
    REFUSES(cxpmd_port_set_mac(NULL, NULL));
    REFUSES(cxpmd_port_allow_mac(NULL, NULL, 0));
    REFUSES(cxpmd_port_allow_vlan(NULL, 0, 0));
    REFUSES(cxpmd_rss_config_init(NULL, 8));
    REFUSES(cxpmd_port_set_rss(NULL, NULL, 8));

    OK(cxpmd_rule_destroy(MADE(cxpmd_rule_create(0))));
    OK(cxpmd_rule_destroy(NULL));
    REFUSES(cxpmd_rule_match(NULL, 0, 0, 0));
    REFUSES(cxpmd_rule_match_bytes(NULL, 0, NULL, NULL, 0));
    REFUSES(cxpmd_rule_action(NULL, 0, 0));
    REFUSES(cxpmd_rule_rss(NULL, NULL, 8));
    REFUSES(cxpmd_flow_validate(NULL, NULL));
    REFUSES(cxpmd_flow_create(NULL, NULL, NULL));
    REFUSES(cxpmd_flow_query(NULL, 0, NULL, NULL));
    REFUSES(cxpmd_flow_destroy(NULL, 0));
    REFUSES(cxpmd_flow_flush(NULL));
    REFUSES(cxpmd_port_allow_vxlan_port(NULL, 0, true));
    REFUSES(cxpmd_rule_set_group(NULL, 0, false));
    REFUSES(cxpmd_rule_match_range(NULL, 0, 0, 0));
    REFUSES(cxpmd_rule_action_bytes(NULL, 0, NULL, 0));
    REFUSES(cxpmd_flow_create_batch(NULL, NULL, 1, NULL));
    REFUSES(cxpmd_flow_update(NULL, 0, NULL));
    REFUSES(cxpmd_flow_aged(NULL, NULL, 0));
    REFUSES(cxpmd_flow_idle_time(NULL, 0, NULL));
    REFUSES(cxpmd_flow_destroy_batch(NULL, NULL, 1));

    GIVES_NONE(cxpmd_rdma_open(NULL));
    OK(cxpmd_rdma_close(NULL));
    REFUSES(cxpmd_rdma_query(NULL, NULL, 8));
    GIVES_NONE(cxpmd_mr_register(NULL, NULL, 0, 0));
    OK(cxpmd_mr_deregister(NULL));
    FAILS_AS(cxpmd_mr_rkey(NULL), 0, EINVAL, " is NULL");


    REFUSES(cxpmd_srq_config_init(NULL, 8));
    GIVES_NONE(cxpmd_srq_create(NULL, NULL, 8));
    OK(cxpmd_srq_destroy(NULL));
    REFUSES(cxpmd_srq_post(NULL, 0, NULL, 0));
    REFUSES(cxpmd_srq_poll(NULL, NULL, 1, 8));
    REFUSES(cxpmd_srq_check(NULL));

    REFUSES(cxpmd_qp_config_init(NULL, 8));
    REFUSES(cxpmd_path_init(NULL, 8));
    GIVES_NONE(cxpmd_rc_create(NULL, NULL, NULL, 8));
    REFUSES(cxpmd_rc_endpoint(NULL, NULL, 8));
    REFUSES(cxpmd_rc_id(NULL));
    REFUSES(cxpmd_rc_connect(NULL, NULL, NULL, 8));
    REFUSES(cxpmd_qp_post(NULL, NULL, 1, 8));
    REFUSES(cxpmd_qp_poll(NULL, NULL, 1, 8));
    REFUSES(cxpmd_qp_check(NULL));
    REFUSES(cxpmd_qp_reset(NULL));
    OK(cxpmd_qp_destroy(NULL));

    REFUSES(cxpmd_dct_config_init(NULL, 8));
    GIVES_NONE(cxpmd_dct_create(NULL, NULL, NULL, 0, NULL, 0));
    REFUSES(cxpmd_dct_endpoint(NULL, NULL, 8));
    REFUSES(cxpmd_dct_id(NULL));
    OK(cxpmd_dct_destroy(NULL));
    GIVES_NONE(cxpmd_ah_create(NULL, NULL, NULL, 8));
    OK(cxpmd_ah_destroy(NULL));
    GIVES_NONE(cxpmd_dci_create(NULL, NULL, 8));
    REFUSES(cxpmd_dci_reset_stream(NULL, 0));
    GIVES_NONE(cxpmd_dci_pool_create(NULL, 0, NULL, 8));
    REFUSES(cxpmd_peer_add(NULL, NULL));
    REFUSES(cxpmd_peer_cancel(NULL, 0));
    REFUSES(cxpmd_peer_remove(NULL, 0));
    REFUSES(cxpmd_peer_state(NULL, 0));
    REFUSES(cxpmd_peer_revive(NULL, 0));

    REFUSES(cxpmd_wait(NULL, 0));
    REFUSES(cxpmd_wait_any(NULL, 1, 0));
    REFUSES(cxpmd_fd(NULL));
    REFUSES(cxpmd_arm(NULL));
    OK(cxpmd_waker_destroy(MADE(cxpmd_waker_create())));
    OK(cxpmd_waker_destroy(NULL));
    REFUSES(cxpmd_wake(NULL));

    REFUSES(cxpmd_port_stats(NULL, NULL, 8));
    REFUSES(cxpmd_port_xstats(NULL, NULL, 1, 8));
    REFUSES(cxpmd_rdma_counters(NULL, NULL, 1, 8));
    return 0;
}
