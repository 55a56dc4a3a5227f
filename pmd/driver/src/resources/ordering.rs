//! Which memory keys get PCIe relaxed ordering.

use cxpmd_prm::{Bits, cmd_hca_cap as general, mkc};

use crate::firmware::Capabilities;

/// What a function's firmware offers and demands, and what its owner has chosen.
#[derive(Clone, Copy)]
pub(crate) struct KeyOrdering {
    /// Whether the firmware offers it for reads and for writes.
    reads: bool,
    pub writes: bool,
    /// Whether the firmware refuses a key without it.
    pub is_required: bool,
    /// Whether every key gets it.
    is_for_all: bool,
}

impl KeyOrdering {
    pub fn new(capabilities: &Capabilities, is_wanted_for_all: bool) -> Self {
        let has = |capability| capabilities.general.has(capability);
        let is_required = has(general::MKC_ORDER_WRITE_AFTER_WRITE_RO_ONLY);
        Self {
            // Older firmware has only the second bit. DPDK, too, takes either.
            reads: has(general::RELAXED_ORDERING_READ)
                || has(general::RELAXED_ORDERING_READ_PCI_ENABLED),
            writes: has(general::RELAXED_ORDERING_WRITE) || is_required,
            is_required,
            is_for_all: is_required || is_wanted_for_all,
        }
    }

    /// The bits of the context of a key that asks for relaxed ordering, or does not.
    ///
    /// `order_read_after_write` stays strict on firmware that has it, so that a read still sees
    /// the writes before it.
    pub fn bits(self, is_wanted: bool) -> impl Iterator<Item = Bits> {
        [(self.reads, mkc::RELAXED_ORDERING_READ), (self.writes, mkc::RELAXED_ORDERING_WRITE)]
            .into_iter()
            .filter(move |&(is_offered, _)| is_offered && (is_wanted || self.is_for_all))
            .map(|(_, bit)| bit)
    }
}
