//! What real cards offer and the model does not implement.

use super::Section;

/// These read as zero on every profile, so that no driver is promised what would then be refused.
/// Take a field out when the model gains the feature.
pub(crate) const WITHHELD: &[Section] = &[
    section! { GENERAL, cmd_hca_cap:
        // RDMA.
        ROCE_ACCL = 0, UC = 0, APM = 0, ECE_SUPPORT = 0, CC_MODIFY_ALLOWED = 0,
        // Queue formats.
        WQ_SIGNATURE = 0, CQ_RESIZE = 0, CQ_EQ_REMAP = 0, RQ_DELAY_DROP = 0,
        TS_CQE_TO_DEST_CQN = 0, CD = 0, SHO = 0, VECTOR_CALC = 0,
        // Memory.
        PG = 0, DEVICE_MEMORY = 0,
        // Quality of service, bonding and other functions.
        ETS = 0, SBCAM_REG = 0,
        LAG_MASTER = 0, NUM_LAG_PORTS = 0, LAG_TX_PORT_AFFINITY = 0, PORT_SELECTION_CAP = 0,
        IB_VIRT = 0, VHCA_RESOURCE_MANAGER = 0, NIC_VPORT_CHANGE_EVENT = 0,
        EVENT_ON_VHCA_STATE_ALLOCATED = 0, EVENT_ON_VHCA_STATE_ACTIVE = 0,
        EVENT_ON_VHCA_STATE_IN_USE = 0, EVENT_ON_VHCA_STATE_TEARDOWN_REQUEST = 0,
        // Management.
        DEBUG = 0, EVENT_CAP = 0, FAST_TEARDOWN = 0, PCI_SYNC_FOR_FW_UPDATE_EVENT = 0,
        PPS = 0, PPS_MODIFY = 0, BEACON_LED = 0, PORTS_CHECK = 0, CMDIF_CHECKSUM = 0,
    },
    // No masked atomics of more than 8 bytes.
    section! { ATOMIC, atomic_caps: ATOMIC_SIZE_QP = 12, ATOMIC_SIZE_DC = 12 },
    section! { ETHERNET_OFFLOADS, per_protocol_networking_offload_caps:
        SCATTER_FCS = 0, INSERT_TRAILER = 0,
        TUNNEL_STATELESS_VXLAN_GPE = 0, TUNNEL_STATELESS_IPV4_OVER_VXLAN = 0,
    },
];
