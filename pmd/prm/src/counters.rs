//! Queue counters (Q counters), vport counters, and the physical port's counters (`PPCNT`).

layouts! {
    /// The input of `ALLOC_Q_COUNTER`.
    alloc_q_counter_in[0x80] {
        OPCODE: Bits(0x0, 16),
        UID: Bits(0x10, 16),
        OP_MOD: Bits(0x30, 16),
    }

    /// The output of `ALLOC_Q_COUNTER`.
    alloc_q_counter_out[0x80] {
        STATUS: Bits(0x0, 8),
        SYNDROME: Bits(0x20, 32),
        COUNTER_SET_ID: Bits(0x58, 8),
    }

    /// The input of `DEALLOC_Q_COUNTER`.
    dealloc_q_counter_in[0x80] {
        OPCODE: Bits(0x0, 16),
        OP_MOD: Bits(0x30, 16),
        COUNTER_SET_ID: Bits(0x58, 8),
    }

    /// The input of `QUERY_Q_COUNTER`.
    query_q_counter_in[0x100] {
        OPCODE: Bits(0x0, 16),
        OP_MOD: Bits(0x30, 16),
        OTHER_VPORT: Bits(0x40, 1),
        VPORT_NUMBER: Bits(0x50, 16),
        CLEAR: Bits(0xc0, 1),
        AGGREGATE: Bits(0xc1, 1),
        COUNTER_SET_ID: Bits(0xf8, 8),
    }

    /// The output of `QUERY_Q_COUNTER`.
    query_q_counter_out[0x800] {
        STATUS: Bits(0x0, 8),
        SYNDROME: Bits(0x20, 32),
        RX_WRITE_REQUESTS: Bits(0x80, 32),
        RX_READ_REQUESTS: Bits(0xc0, 32),
        RX_ATOMIC_REQUESTS: Bits(0x100, 32),
        RX_DCT_CONNECT: Bits(0x140, 32),
        OUT_OF_BUFFER: Bits(0x180, 32),
        OUT_OF_SEQUENCE: Bits(0x1c0, 32),
        DUPLICATE_REQUEST: Bits(0x200, 32),
        RNR_NAK_RETRY_ERR: Bits(0x240, 32),
        PACKET_SEQ_ERR: Bits(0x280, 32),
        IMPLIED_NAK_SEQ_ERR: Bits(0x2c0, 32),
        LOCAL_ACK_TIMEOUT_ERR: Bits(0x300, 32),
        REQ_RNR_RETRIES_EXCEEDED: Bits(0x380, 32),
        RESP_LOCAL_LENGTH_ERROR: Bits(0x3c0, 32),
        REQ_LOCAL_LENGTH_ERROR: Bits(0x3e0, 32),
        RESP_LOCAL_QP_ERROR: Bits(0x400, 32),
        LOCAL_OPERATION_ERROR: Bits(0x420, 32),
        RESP_LOCAL_PROTECTION: Bits(0x440, 32),
        REQ_LOCAL_PROTECTION: Bits(0x460, 32),
        RESP_CQE_ERROR: Bits(0x480, 32),
        REQ_CQE_ERROR: Bits(0x4a0, 32),
        REQ_MW_BINDING: Bits(0x4c0, 32),
        REQ_BAD_RESPONSE: Bits(0x4e0, 32),
        REQ_REMOTE_INVALID_REQUEST: Bits(0x500, 32),
        RESP_REMOTE_INVALID_REQUEST: Bits(0x520, 32),
        REQ_REMOTE_ACCESS_ERRORS: Bits(0x540, 32),
        RESP_REMOTE_ACCESS_ERRORS: Bits(0x560, 32),
        REQ_REMOTE_OPERATION_ERRORS: Bits(0x580, 32),
        REQ_TRANSPORT_RETRIES_EXCEEDED: Bits(0x5a0, 32),
        CQ_OVERFLOW: Bits(0x5c0, 32),
        RESP_CQE_FLUSH_ERROR: Bits(0x5e0, 32),
        REQ_CQE_FLUSH_ERROR: Bits(0x600, 32),
        ROCE_ADP_RETRANS: Bits(0x640, 32),
        ROCE_ADP_RETRANS_TO: Bits(0x660, 32),
        ROCE_SLOW_RESTART: Bits(0x680, 32),
        ROCE_SLOW_RESTART_CNPS: Bits(0x6a0, 32),
        ROCE_SLOW_RESTART_TRANS: Bits(0x6c0, 32),
    }

    /// The input of `QUERY_VPORT_COUNTER`.
    query_vport_counter_in[0x100] {
        OPCODE: Bits(0x0, 16),
        OP_MOD: Bits(0x30, 16),
        OTHER_VPORT: Bits(0x40, 1),
        PORT_NUM: Bits(0x4c, 4),
        VPORT_NUMBER: Bits(0x50, 16),
        CLEAR: Bits(0xc0, 1),
    }

    /// The output of `QUERY_VPORT_COUNTER`.
    query_vport_counter_out[0x1080] {
        STATUS: Bits(0x0, 8),
        SYNDROME: Bits(0x20, 32),
        RECEIVED_ERRORS: Nested(0x80, &traffic_counter::LAYOUT),
        TRANSMIT_ERRORS: Nested(0x100, &traffic_counter::LAYOUT),
        RECEIVED_IB_UNICAST: Nested(0x180, &traffic_counter::LAYOUT),
        TRANSMITTED_IB_UNICAST: Nested(0x200, &traffic_counter::LAYOUT),
        RECEIVED_IB_MULTICAST: Nested(0x280, &traffic_counter::LAYOUT),
        TRANSMITTED_IB_MULTICAST: Nested(0x300, &traffic_counter::LAYOUT),
        RECEIVED_ETH_BROADCAST: Nested(0x380, &traffic_counter::LAYOUT),
        TRANSMITTED_ETH_BROADCAST: Nested(0x400, &traffic_counter::LAYOUT),
        RECEIVED_ETH_UNICAST: Nested(0x480, &traffic_counter::LAYOUT),
        TRANSMITTED_ETH_UNICAST: Nested(0x500, &traffic_counter::LAYOUT),
        RECEIVED_ETH_MULTICAST: Nested(0x580, &traffic_counter::LAYOUT),
        TRANSMITTED_ETH_MULTICAST: Nested(0x600, &traffic_counter::LAYOUT),
        LOCAL_LOOPBACK: Nested(0x680, &traffic_counter::LAYOUT),
    }

    /// The input of `QUERY_VNIC_ENV`.
    query_vnic_env_in[0x80] {
        OPCODE: Bits(0x0, 16),
        OP_MOD: Bits(0x30, 16),
        OTHER_VPORT: Bits(0x40, 1),
        VPORT_NUMBER: Bits(0x50, 16),
    }

    /// The output of `QUERY_VNIC_ENV`.
    query_vnic_env_out[0x1080] {
        STATUS: Bits(0x0, 8),
        SYNDROME: Bits(0x20, 32),
        VPORT_ENV: Nested(0x80, &vnic_diagnostic_statistics::LAYOUT),
    }

    /// Packets and their bytes.
    traffic_counter[0x80] {
        PACKETS: Bits(0x0, 64),
        OCTETS: Bits(0x40, 64),
    }

    /// Drops and faults that no queue counts.
    vnic_diagnostic_statistics[0x1000] {
        COUNTER_ERROR_QUEUES: Bits(0x0, 32),
        TOTAL_ERROR_QUEUES: Bits(0x20, 32),
        SEND_QUEUE_PRIORITY_UPDATE_FLOW: Bits(0x40, 32),
        NIC_RECEIVE_STEERING_DISCARD: Bits(0x80, 64),
        RECEIVE_DISCARD_VPORT_DOWN: Bits(0xc0, 64),
        TRANSMIT_DISCARD_VPORT_DOWN: Bits(0x100, 64),
        ASYNC_EQ_OVERRUN: Bits(0x140, 32),
        COMP_EQ_OVERRUN: Bits(0x160, 32),
        INVALID_COMMAND: Bits(0x1a0, 32),
        QUOTA_EXCEEDED_COMMAND: Bits(0x1c0, 32),
        INTERNAL_RQ_OUT_OF_BUFFER: Bits(0x1e0, 32),
        CQ_OVERRUN: Bits(0x200, 32),
        ETH_WQE_TOO_SMALL: Bits(0x220, 32),
        GENERATED_PKT_STEERING_FAIL: Bits(0x300, 64),
        HANDLED_PKT_STEERING_FAIL: Bits(0x340, 64),
    }

    /// The IEEE 802.3 group of the port's counters.
    eth_802_3_cntrs_grp_data_layout[0x7c0] {
        A_FRAMES_TRANSMITTED_OK_HIGH: Bits(0x0, 32),
        A_FRAMES_TRANSMITTED_OK_LOW: Bits(0x20, 32),
        A_FRAMES_RECEIVED_OK_HIGH: Bits(0x40, 32),
        A_FRAMES_RECEIVED_OK_LOW: Bits(0x60, 32),
        A_FRAME_CHECK_SEQUENCE_ERRORS_HIGH: Bits(0x80, 32),
        A_FRAME_CHECK_SEQUENCE_ERRORS_LOW: Bits(0xa0, 32),
        A_ALIGNMENT_ERRORS_HIGH: Bits(0xc0, 32),
        A_ALIGNMENT_ERRORS_LOW: Bits(0xe0, 32),
        A_OCTETS_TRANSMITTED_OK_HIGH: Bits(0x100, 32),
        A_OCTETS_TRANSMITTED_OK_LOW: Bits(0x120, 32),
        A_OCTETS_RECEIVED_OK_HIGH: Bits(0x140, 32),
        A_OCTETS_RECEIVED_OK_LOW: Bits(0x160, 32),
        A_MULTICAST_FRAMES_XMITTED_OK_HIGH: Bits(0x180, 32),
        A_MULTICAST_FRAMES_XMITTED_OK_LOW: Bits(0x1a0, 32),
        A_BROADCAST_FRAMES_XMITTED_OK_HIGH: Bits(0x1c0, 32),
        A_BROADCAST_FRAMES_XMITTED_OK_LOW: Bits(0x1e0, 32),
        A_MULTICAST_FRAMES_RECEIVED_OK_HIGH: Bits(0x200, 32),
        A_MULTICAST_FRAMES_RECEIVED_OK_LOW: Bits(0x220, 32),
        A_BROADCAST_FRAMES_RECEIVED_OK_HIGH: Bits(0x240, 32),
        A_BROADCAST_FRAMES_RECEIVED_OK_LOW: Bits(0x260, 32),
        A_IN_RANGE_LENGTH_ERRORS_HIGH: Bits(0x280, 32),
        A_IN_RANGE_LENGTH_ERRORS_LOW: Bits(0x2a0, 32),
        A_OUT_OF_RANGE_LENGTH_FIELD_HIGH: Bits(0x2c0, 32),
        A_OUT_OF_RANGE_LENGTH_FIELD_LOW: Bits(0x2e0, 32),
        A_FRAME_TOO_LONG_ERRORS_HIGH: Bits(0x300, 32),
        A_FRAME_TOO_LONG_ERRORS_LOW: Bits(0x320, 32),
        A_SYMBOL_ERROR_DURING_CARRIER_HIGH: Bits(0x340, 32),
        A_SYMBOL_ERROR_DURING_CARRIER_LOW: Bits(0x360, 32),
        A_MAC_CONTROL_FRAMES_TRANSMITTED_HIGH: Bits(0x380, 32),
        A_MAC_CONTROL_FRAMES_TRANSMITTED_LOW: Bits(0x3a0, 32),
        A_MAC_CONTROL_FRAMES_RECEIVED_HIGH: Bits(0x3c0, 32),
        A_MAC_CONTROL_FRAMES_RECEIVED_LOW: Bits(0x3e0, 32),
        A_UNSUPPORTED_OPCODES_RECEIVED_HIGH: Bits(0x400, 32),
        A_UNSUPPORTED_OPCODES_RECEIVED_LOW: Bits(0x420, 32),
        A_PAUSE_MAC_CTRL_FRAMES_RECEIVED_HIGH: Bits(0x440, 32),
        A_PAUSE_MAC_CTRL_FRAMES_RECEIVED_LOW: Bits(0x460, 32),
        A_PAUSE_MAC_CTRL_FRAMES_TRANSMITTED_HIGH: Bits(0x480, 32),
        A_PAUSE_MAC_CTRL_FRAMES_TRANSMITTED_LOW: Bits(0x4a0, 32),
    }

    /// The RFC 2863 group of the port's counters.
    eth_2863_cntrs_grp_data_layout[0x7c0] {
        IF_IN_OCTETS_HIGH: Bits(0x0, 32),
        IF_IN_OCTETS_LOW: Bits(0x20, 32),
        IF_IN_UCAST_PKTS_HIGH: Bits(0x40, 32),
        IF_IN_UCAST_PKTS_LOW: Bits(0x60, 32),
        IF_IN_DISCARDS_HIGH: Bits(0x80, 32),
        IF_IN_DISCARDS_LOW: Bits(0xa0, 32),
        IF_IN_ERRORS_HIGH: Bits(0xc0, 32),
        IF_IN_ERRORS_LOW: Bits(0xe0, 32),
        IF_IN_UNKNOWN_PROTOS_HIGH: Bits(0x100, 32),
        IF_IN_UNKNOWN_PROTOS_LOW: Bits(0x120, 32),
        IF_OUT_OCTETS_HIGH: Bits(0x140, 32),
        IF_OUT_OCTETS_LOW: Bits(0x160, 32),
        IF_OUT_UCAST_PKTS_HIGH: Bits(0x180, 32),
        IF_OUT_UCAST_PKTS_LOW: Bits(0x1a0, 32),
        IF_OUT_DISCARDS_HIGH: Bits(0x1c0, 32),
        IF_OUT_DISCARDS_LOW: Bits(0x1e0, 32),
        IF_OUT_ERRORS_HIGH: Bits(0x200, 32),
        IF_OUT_ERRORS_LOW: Bits(0x220, 32),
        IF_IN_MULTICAST_PKTS_HIGH: Bits(0x240, 32),
        IF_IN_MULTICAST_PKTS_LOW: Bits(0x260, 32),
        IF_IN_BROADCAST_PKTS_HIGH: Bits(0x280, 32),
        IF_IN_BROADCAST_PKTS_LOW: Bits(0x2a0, 32),
        IF_OUT_MULTICAST_PKTS_HIGH: Bits(0x2c0, 32),
        IF_OUT_MULTICAST_PKTS_LOW: Bits(0x2e0, 32),
        IF_OUT_BROADCAST_PKTS_HIGH: Bits(0x300, 32),
        IF_OUT_BROADCAST_PKTS_LOW: Bits(0x320, 32),
    }

    /// The port's counters of RFC 2819.
    eth_2819_cntrs_grp_data_layout[0x7c0] {
        ETHER_STATS_OCTETS_HIGH: Bits(0x40, 32),
        ETHER_STATS_OCTETS_LOW: Bits(0x60, 32),
        ETHER_STATS_PKTS_HIGH: Bits(0x80, 32),
        ETHER_STATS_PKTS_LOW: Bits(0xa0, 32),
        ETHER_STATS_BROADCAST_PKTS_HIGH: Bits(0xc0, 32),
        ETHER_STATS_BROADCAST_PKTS_LOW: Bits(0xe0, 32),
        ETHER_STATS_MULTICAST_PKTS_HIGH: Bits(0x100, 32),
        ETHER_STATS_MULTICAST_PKTS_LOW: Bits(0x120, 32),
        ETHER_STATS_CRC_ALIGN_ERRORS_HIGH: Bits(0x140, 32),
        ETHER_STATS_CRC_ALIGN_ERRORS_LOW: Bits(0x160, 32),
        ETHER_STATS_UNDERSIZE_PKTS_HIGH: Bits(0x180, 32),
        ETHER_STATS_UNDERSIZE_PKTS_LOW: Bits(0x1a0, 32),
        ETHER_STATS_OVERSIZE_PKTS_HIGH: Bits(0x1c0, 32),
        ETHER_STATS_OVERSIZE_PKTS_LOW: Bits(0x1e0, 32),
        ETHER_STATS_FRAGMENTS_HIGH: Bits(0x200, 32),
        ETHER_STATS_FRAGMENTS_LOW: Bits(0x220, 32),
        ETHER_STATS_JABBERS_HIGH: Bits(0x240, 32),
        ETHER_STATS_JABBERS_LOW: Bits(0x260, 32),
        ETHER_STATS_PKTS64OCTETS_HIGH: Bits(0x2c0, 32),
        ETHER_STATS_PKTS64OCTETS_LOW: Bits(0x2e0, 32),
        ETHER_STATS_PKTS65TO127OCTETS_HIGH: Bits(0x300, 32),
        ETHER_STATS_PKTS65TO127OCTETS_LOW: Bits(0x320, 32),
        ETHER_STATS_PKTS128TO255OCTETS_HIGH: Bits(0x340, 32),
        ETHER_STATS_PKTS128TO255OCTETS_LOW: Bits(0x360, 32),
        ETHER_STATS_PKTS256TO511OCTETS_HIGH: Bits(0x380, 32),
        ETHER_STATS_PKTS256TO511OCTETS_LOW: Bits(0x3a0, 32),
        ETHER_STATS_PKTS512TO1023OCTETS_HIGH: Bits(0x3c0, 32),
        ETHER_STATS_PKTS512TO1023OCTETS_LOW: Bits(0x3e0, 32),
        ETHER_STATS_PKTS1024TO1518OCTETS_HIGH: Bits(0x400, 32),
        ETHER_STATS_PKTS1024TO1518OCTETS_LOW: Bits(0x420, 32),
        ETHER_STATS_PKTS1519TO2047OCTETS_HIGH: Bits(0x440, 32),
        ETHER_STATS_PKTS1519TO2047OCTETS_LOW: Bits(0x460, 32),
        ETHER_STATS_PKTS2048TO4095OCTETS_HIGH: Bits(0x480, 32),
        ETHER_STATS_PKTS2048TO4095OCTETS_LOW: Bits(0x4a0, 32),
        ETHER_STATS_PKTS4096TO8191OCTETS_HIGH: Bits(0x4c0, 32),
        ETHER_STATS_PKTS4096TO8191OCTETS_LOW: Bits(0x4e0, 32),
        ETHER_STATS_PKTS8192TO10239OCTETS_HIGH: Bits(0x500, 32),
        ETHER_STATS_PKTS8192TO10239OCTETS_LOW: Bits(0x520, 32),
    }
}

codes! {
    /// A group of the port's counters.
    CounterGroup(u8) {
        IEEE_802_3_COUNTERS = 0,
        RFC_2863_COUNTERS = 1,
        RFC_2819_COUNTERS = 2,
        RFC_3635_COUNTERS = 3,
        ETHERNET_EXTENDED_COUNTERS = 5,
        PER_PRIORITY_COUNTERS = 0x10,
        PER_TRAFFIC_CLASS_COUNTERS = 0x11,
        PHYSICAL_LAYER_COUNTERS = 0x12,
    }
}
