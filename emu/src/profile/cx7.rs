//! A ConnectX-7, as open drivers describe it. No dump of its capabilities was at hand.

use super::{BOTH_TABLES, Section};

/// ASSUMED: that a ConnectX-7 differs from a ConnectX-6 Dx in nothing else.
pub(super) const CAPABILITIES: &[Section] = &[
    // UCX says that its firmware raised the outstanding reads from 16 to 64.
    section! { GENERAL, cmd_hca_cap:
        LOG_MAX_RA_REQ_QP = 6, LOG_MAX_RA_RES_QP = 6, LOG_MAX_RA_REQ_DC = 6, LOG_MAX_RA_RES_DC = 6,
    },
    // The newer bit for relaxed reads, which does not depend on PCI configuration space. It stands
    // alone here, so that each of the two has a profile.
    section! { GENERAL, cmd_hca_cap:
        RELAXED_ORDERING_READ = 1, RELAXED_ORDERING_READ_PCI_ENABLED = 0,
    },
    // Only the real-time clock stamps its queues. Open drivers allow for such firmware.
    section! { GENERAL, cmd_hca_cap: SQ_TS_FORMAT = 1, RQ_TS_FORMAT = 1 },
    section! { ROCE, roce_cap: QP_TS_FORMAT = 1 },
    // rdma-core's steering has such hardware push and pop tags in both directions.
    section! { FLOW_TABLE at BOTH_TABLES, flow_table_prop_layout: POP_VLAN = 1, PUSH_VLAN = 1 },
];

/// ASSUMED: firmware that refuses keys without relaxed ordering, on a ConnectX-7. DPDK and UCX
/// describe it without naming a card, and Linux 6.12 makes keys that it refuses.
pub(super) const RELAXED_ONLY: &[Section] =
    &[section! { GENERAL, cmd_hca_cap: MKC_ORDER_WRITE_AFTER_WRITE_RO_ONLY = 1 }];
