//! A ConnectX-7, as open drivers describe it. No dump of its capabilities was at hand.

use super::Section;

/// ASSUMED: that a ConnectX-7 differs from a ConnectX-6 Dx in nothing else.
pub(super) const CAPABILITIES: &[Section] = &[
    // UCX says that its firmware raised the outstanding reads from 16 to 64.
    section! { GENERAL, cmd_hca_cap:
        LOG_MAX_RA_REQ_QP = 6, LOG_MAX_RA_RES_QP = 6, LOG_MAX_RA_REQ_DC = 6, LOG_MAX_RA_RES_DC = 6,
    },
];
