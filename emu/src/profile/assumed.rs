//! Capability values that no dump gives.

use cxpmd_prm::FlexParser;

use super::{ALL_MATCHES, BOTH_TABLES, ESWITCH_TABLES, RECEIVE_TABLES, Section, TRANSMIT_TABLES};

/// ASSUMED: an e-switch that offers nothing, since its owner may ask.
pub(super) const ESWITCH: &[Section] =
    &[section! { ESWITCH, cmd_hca_cap: }, section! { ESWITCH_FLOW_TABLE, cmd_hca_cap: }];

/// ASSUMED: all that the ConnectX-6 Dx's dump lacks. Most is as on the ConnectX-4 Lx, whose flow
/// tables it also starts from. The dump's `log_max_qp` is taken to be one that a driver had raised.
pub(super) const CX6DX: &[Section] = &[
    section! { GENERAL, cmd_hca_cap:
        LOG_MAX_QP = 14, LOG_MAX_RQT_SIZE = 11, LOG_MAX_STRIDE_SZ_RQ = 9, LOG_MIN_STRIDE_SZ_RQ = 4,
        LOG_MAX_STRIDE_SZ_SQ = 6, LOG_MIN_STRIDE_SZ_SQ = 6, LOG_MAX_WQ_SZ = 15,
        LOG_MAX_VLAN_LIST = 12, LOG_MAX_CURRENT_MC_LIST = 14, LOG_MAX_CURRENT_UC_LIST = 10,
        LOG_MAX_L2_TABLE = 16, DEVICE_FREQUENCY_MHZ = 1000, DEVICE_FREQUENCY_KHZ = 1_000_000,
        DISABLE_LOCAL_LB_UC = 1, DISABLE_LOCAL_LB_MC = 1,
        LOG_MAX_UCTX = 16, LOG_MAX_UMEM = 24, UCTX_CAP = 3,
        Q_COUNTER_AGGREGATION = 1, Q_COUNTER_OTHER_VPORT = 1,
        LOG_MAX_DCI_STREAM_CHANNELS = 8, LOG_MAX_DCI_ERRORED_STREAMS = 4, EXT_STRIDE_NUM_RANGE = 1,
        QPC_EXTENSION = 1,
        FLEX_PARSER_PROTOCOLS =
            (FlexParser::GENEVE.0 | FlexParser::ICMP_V4.0 | FlexParser::ICMP_V6.0) as u64,
    },
    // No pacing and no scheduling.
    section! { QOS, cmd_hca_cap: },
    // libmlx5 asks for this page whatever `device_memory` says.
    section! { DEV_MEM, cmd_hca_cap: },
    section! { ATOMIC, atomic_caps:
        ATOMIC_OPERATIONS = 15, ATOMIC_SIZE_QP = 60, ATOMIC_SIZE_DC = 60,
        SUPPORTED_ATOMIC_REQ_8B_ENDIANNESS_MODE_1 = 1,
    },
    section! { FLOW_TABLE at BOTH_TABLES, flow_table_prop_layout:
        FLOW_COUNTER = 1, FLOW_MODIFY_EN = 1, IDENTIFIED_MISS_TABLE_MODE = 1, FLOW_TABLE_MODIFY = 1,
        IGNORE_FLOW_LEVEL = 1, MAX_MODIFY_HEADER_ACTIONS = 16, LOG_MAX_MODIFY_HEADER_CONTEXT = 23,
        REFORMAT_AND_VLAN_ACTION = 1, MODIFY_AND_VLAN_ACTION = 1, REFORMAT_AND_MODIFY_ACTION = 1,
        REFORMAT_AND_FWD_TO_TABLE = 1,
    },
    // Each direction has the actions that DPDK allows it.
    section! { FLOW_TABLE at [RECEIVE_TABLES], flow_table_prop_layout:
        DECAP = 1, REFORMAT_L3_TUNNEL_TO_L2 = 1, POP_VLAN = 1,
    },
    section! { FLOW_TABLE at [TRANSMIT_TABLES], flow_table_prop_layout:
        REFORMAT = 1, REFORMAT_L2_TO_L3_TUNNEL = 1, PUSH_VLAN = 1,
    },
    section! { FLOW_TABLE, flow_table_nic_cap:
        ENCAP_GENERAL_HEADER = 1, LOG_MAX_PACKET_REFORMAT_CONTEXT = 23, MAX_ENCAP_HEADER_SIZE = 128,
    },
    section! { FLOW_TABLE at ALL_MATCHES, flow_table_fields_supported:
        OUTER_IP_VERSION = 1, OUTER_IPV4_TTL = 1, INNER_IP_VERSION = 1, OUTER_GENEVE_VNI = 1,
        OUTER_GENEVE_OAM = 1, OUTER_GENEVE_PROTOCOL_TYPE = 1, OUTER_GENEVE_OPT_LEN = 1,
    },
];

/// ASSUMED: a PF from the ConnectX-5 on has the largest tables that Linux asks for, and a VF only
/// those of a ConnectX-4 Lx.
pub(super) const LARGE_TABLES: &[Section] =
    &[section! { FLOW_TABLE at BOTH_TABLES, flow_table_prop_layout: LOG_MAX_FT_SIZE = 22 }];

/// ASSUMED: an e-switch that says where the steering entries of its uplink are.
pub(super) const SOFTWARE_STEERING: &[Section] = &[
    section! { ESWITCH_FLOW_TABLE at [ESWITCH_TABLES], flow_table_prop_layout: SW_OWNER_V2 = 1 },
    section! { ESWITCH_FLOW_TABLE, flow_table_eswitch_cap:
        SW_STEERING_UPLINK_ICM_ADDRESS_RX = 0x8000_0000_0030_0000,
        SW_STEERING_UPLINK_ICM_ADDRESS_TX = 0x8000_0000_0040_0000,
    },
];

/// ASSUMED: the most QPs that ConnectX-5 and 6 cards are reported with, and the Lx's UAR pages.
pub(super) const MAXIMA: &[Section] =
    &[section! { GENERAL, cmd_hca_cap: LOG_MAX_QP = 18, LOG_UAR_PAGE_SZ = 8 }, ATOMIC_MAXIMA];

/// Answers in the host's byte order must be asked for.
pub(super) const ATOMIC_MAXIMA: Section =
    section! { ATOMIC, atomic_caps: ATOMIC_REQ_8B_ENDIANNESS_MODE = 1 };

/// ASSUMED: how a function differs whose RoCE has been turned off.
pub(crate) const WITHOUT_ROCE: &[Section] = &[
    section! { GENERAL, cmd_hca_cap: ROCE = 0 },
    section! { ROCE, roce_cap: ROCE_ADDRESS_TABLE_SIZE = 0 },
];

/// ASSUMED: how a ConnectX-5 differs from a ConnectX-6 Dx.
pub(super) const CX5: &[Section] = &[
    section! { GENERAL, cmd_hca_cap:
        DTOR = 0, ECE_SUPPORT = 0, TS_CQE_TO_DEST_CQN = 0, DEVICE_FREQUENCY_MHZ = 156,
        DEVICE_FREQUENCY_KHZ = 156_000, LOG_MAX_DCI_STREAM_CHANNELS = 0,
        LOG_MAX_DCI_ERRORED_STREAMS = 0,
        // Its flex parser takes either GENEVE or ICMP, and by default the first.
        FLEX_PARSER_PROTOCOLS = FlexParser::GENEVE.0 as u64,
    },
    // DPDK's `mlx5_set_min_inline` says that these cards report it.
    section! { ETHERNET_OFFLOADS, per_protocol_networking_offload_caps: WQE_VLAN_INSERT = 1 },
];

/// ASSUMED: firmware that offers streams and tolerates none in error.
pub(super) const NO_STREAM_ISOLATION: &[Section] =
    &[section! { GENERAL, cmd_hca_cap: LOG_MAX_DCI_ERRORED_STREAMS = 0 }];

/// ASSUMED: firmware that has only InfiniBand's two atomic operations.
pub(super) const NO_MASKED_ATOMICS: &[Section] =
    &[section! { ATOMIC, atomic_caps: ATOMIC_OPERATIONS = 3 }];

/// ASSUMED: how a VF differs from its PF.
pub(crate) const VF: &[Section] = &[section! { GENERAL, cmd_hca_cap:
    VHCA_ID = 2, LOG_MAX_QP = 10, LOG_MAX_EQ = 5, ESWITCH_MANAGER = 0, VPORT_GROUP_MANAGER = 0,
    VHCA_GROUP_MANAGER = 0, LOG_MAX_L2_TABLE = 0, PORT_MODULE_EVENT = 0, TEMP_WARN_EVENT = 0,
    Q_COUNTER_AGGREGATION = 0, Q_COUNTER_OTHER_VPORT = 0, QCAM_REG = 0, CC_QUERY_ALLOWED = 0,
}];
