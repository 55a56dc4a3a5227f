//! The cards that the model can be.

use std::sync::LazyLock;

use cxpmd_prm::{Bits, CapabilityType, InlineMode, flow_table_nic_cap, flow_table_prop_layout};

/// Values for some fields of one type of capability, at some offsets in it.
macro_rules! section {
    ($kind:ident, $($rest:tt)*) => { section!($kind at [0], $($rest)*) };
    ($kind:ident at $offsets:expr, $layout:ident: $($field:ident = $value:expr),* $(,)?) => {
        $crate::profile::Section {
            kind: cxpmd_prm::CapabilityType::$kind,
            offsets: &$offsets,
            fields: &[$((cxpmd_prm::$layout::$field, $value)),*],
        }
    };
}

/// The four timeouts that LRO may have, in microseconds.
macro_rules! lro_periods {
    ($($index:literal: $micros:literal),*) => {
        $crate::profile::Section {
            kind: cxpmd_prm::CapabilityType::ETHERNET_OFFLOADS,
            offsets: &[0],
            fields: &[$((
                cxpmd_prm::per_protocol_networking_offload_caps::LRO_TIMER_SUPPORTED_PERIODS.at($index),
                $micros,
            )),*],
        }
    };
}

/// A ConnectX-6 Dx's tables of capabilities, and then those that override them.
macro_rules! cx6dx_and {
    ($($more:expr),*) => {
        &[
            cx6dx::CAPABILITIES,
            cx4lx::FLOW_TABLES,
            assumed::CX6DX,
            assumed::LARGE_TABLES,
            assumed::ESWITCH,
            assumed::SOFTWARE_STEERING,
            $($more),*
        ]
    };
}

mod assumed;
mod cx4lx;
mod cx6dx;
mod cx7;
mod phy;
mod withheld;

pub(crate) use assumed::{VF as VF_DIFFERENCES, WITHOUT_ROCE};
pub(crate) use phy::PhyAbilities;
use phy::{UP_TO_25G, UP_TO_100G};
pub(crate) use withheld::WITHHELD;

const MELLANOX: u16 = 0x15b3;
const RECEIVE_TABLES: usize = flow_table_nic_cap::FLOW_TABLE_PROPERTIES_NIC_RECEIVE.offset;
const TRANSMIT_TABLES: usize = flow_table_nic_cap::FLOW_TABLE_PROPERTIES_NIC_TRANSMIT.offset;
const BOTH_TABLES: [usize; 2] = [RECEIVE_TABLES, TRANSMIT_TABLES];
const ESWITCH_TABLES: usize =
    cxpmd_prm::flow_table_eswitch_cap::FLOW_TABLE_PROPERTIES_NIC_ESW_FDB.offset;
const MATCH_FIELDS: usize = flow_table_prop_layout::FT_FIELD_SUPPORT.offset;
const MATCH_MASKS: usize = flow_table_prop_layout::FT_FIELD_BITMASK_SUPPORT.offset;
/// Where both directions list the fields that they match, and those that they match under a mask.
const ALL_MATCHES: [usize; 4] = [
    RECEIVE_TABLES + MATCH_FIELDS,
    RECEIVE_TABLES + MATCH_MASKS,
    TRANSMIT_TABLES + MATCH_FIELDS,
    TRANSMIT_TABLES + MATCH_MASKS,
];

/// What a function's PCI configuration space says.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct PciIdentity {
    /// The vendor id.
    pub vendor_id: u16,
    /// The device id.
    pub device_id: u16,
    /// The subsystem id.
    pub subsystem_id: u16,
    /// The size of BAR 0 in bytes.
    pub bar_len: u64,
    /// The number of MSI-X vectors.
    pub msix_vectors: u16,
    /// Whether it is a virtual function.
    pub is_vf: bool,
}

#[derive(Debug)]
pub(crate) struct Section {
    pub kind: CapabilityType,
    /// In bits.
    pub offsets: &'static [usize],
    pub fields: &'static [(Bits, u64)],
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Profile {
    pub name: &'static str,
    pub pci: PciIdentity,
    /// Major, minor and subminor.
    pub firmware: [u16; 3],
    /// What its health buffer calls the chip.
    pub hardware_id: u32,
    pub board_id: &'static str,
    pub phy: PhyAbilities,
    pub min_inline: InlineMode,
    /// False if the administrator has turned RoCE off, as `roce=off` says.
    pub has_roce: bool,
    pub boot_pages: usize,
    /// The pages that `INIT_HCA` needs with `log_max_qp` at 14 and at 17.
    init_pages: [i64; 2],
    /// The values at start. Later tables override earlier ones.
    pub capabilities: &'static [&'static [Section]],
    /// Where the maximum differs from the value at start.
    pub maxima: &'static [Section],
}

impl Profile {
    /// The same card with RoCE turned off.
    pub fn without_roce(&'static self) -> &'static Self {
        static ALL: LazyLock<[Profile; PROFILES.len()]> =
            LazyLock::new(|| PROFILES.map(|&profile| Profile { has_roce: false, ..profile }));
        ALL.iter().find(|profile| profile.name == self.name).unwrap_or(self)
    }

    /// ASSUMED: a straight line through the two counts that are known.
    pub fn init_pages(&self, qps: u64) -> usize {
        let ([few, many], [few_qps, many_qps]) = (self.init_pages, [1 << 14, 1 << 17]);
        (few + (many - few) * (qps as i64 - few_qps) / (many_qps - few_qps)) as usize
    }
}

/// The first is the default.
pub(crate) const PROFILES: [&Profile; 9] = [
    &CX6DX,
    &CX5,
    &CX4LX,
    &VF,
    &CX6DX_NO_STREAM_ISOLATION,
    &CX5_INFINIBAND,
    &CX7,
    &CX7_RELAXED_ONLY,
    &CX6DX_NO_MASKED_ATOMICS,
];

/// ASSUMED: the subsystem id, the chip's and the board's ids, and page counts that are far below a
/// card's, so that the model starts at once.
const CX6DX: Profile = Profile {
    name: "cx6dx",
    pci: PciIdentity {
        vendor_id: MELLANOX,
        device_id: 0x101d,
        subsystem_id: 0x0016,
        bar_len: 32 << 20,
        msix_vectors: 64,
        is_vf: false,
    },
    firmware: [22, 30, 1004],
    hardware_id: 0x212,
    board_id: "CXPMD_MODEL",
    phy: UP_TO_100G,
    min_inline: InlineMode::NONE,
    has_roce: true,
    boot_pages: 6,
    init_pages: [264, 804],
    capabilities: cx6dx_and![],
    maxima: assumed::MAXIMA,
};

const CX6DX_NO_STREAM_ISOLATION: Profile = Profile {
    name: "cx6dx-no-stream-isolation",
    capabilities: cx6dx_and![assumed::NO_STREAM_ISOLATION],
    ..CX6DX
};

const CX6DX_NO_MASKED_ATOMICS: Profile = Profile {
    name: "cx6dx-no-masked-atomics",
    capabilities: cx6dx_and![assumed::NO_MASKED_ATOMICS],
    ..CX6DX
};

const CX7: Profile = Profile {
    name: "cx7",
    pci: PciIdentity { device_id: 0x1021, ..CX6DX.pci },
    firmware: [28, 43, 2566],
    hardware_id: 0x218,
    capabilities: cx6dx_and![cx7::CAPABILITIES],
    ..CX6DX
};

const CX7_RELAXED_ONLY: Profile = Profile {
    name: "cx7-relaxed-only",
    capabilities: cx6dx_and![cx7::CAPABILITIES, cx7::RELAXED_ONLY],
    ..CX7
};

const CX5: Profile = Profile {
    name: "cx5",
    pci: PciIdentity { device_id: 0x1017, ..CX6DX.pci },
    firmware: [16, 27, 1016],
    hardware_id: 0x20d,
    phy: PhyAbilities { extended: 0, ..UP_TO_100G },
    capabilities: &[
        cx6dx::CAPABILITIES,
        cx4lx::FLOW_TABLES,
        assumed::CX6DX,
        assumed::LARGE_TABLES,
        assumed::ESWITCH,
        assumed::CX5,
    ],
    ..CX6DX
};

/// Enough of a card in InfiniBand mode for a driver to find that out. It speaks no InfiniBand.
const CX5_INFINIBAND: Profile = Profile {
    name: "cx5-infiniband",
    capabilities: &[
        cx6dx::CAPABILITIES,
        assumed::CX6DX,
        assumed::CX5,
        &[section! { GENERAL, cmd_hca_cap: PORT_TYPE = cxpmd_prm::PortType::IB.0 as u64 }],
    ],
    ..CX5
};

const CX4LX: Profile = Profile {
    name: "cx4lx",
    pci: PciIdentity { device_id: 0x1015, ..CX6DX.pci },
    firmware: [14, 12, 1220],
    hardware_id: 0x20b,
    phy: UP_TO_25G,
    min_inline: InlineMode::L2,
    init_pages: [4232, 12868],
    capabilities: &[cx4lx::CAPABILITIES, cx4lx::FLOW_TABLES, assumed::ESWITCH],
    maxima: cx4lx::MAXIMA,
    ..CX6DX
};

/// ASSUMED: the number of vectors.
const VF: Profile = Profile {
    name: "vf",
    pci: PciIdentity {
        device_id: 0x101e,
        bar_len: 1 << 20,
        msix_vectors: 12,
        is_vf: true,
        ..CX6DX.pci
    },
    capabilities: &[cx6dx::CAPABILITIES, cx4lx::FLOW_TABLES, assumed::CX6DX, assumed::VF],
    maxima: &[assumed::ATOMIC_MAXIMA],
    ..CX6DX
};
