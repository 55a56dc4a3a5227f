//! The function's capability pages, built from its profile.

use std::collections::BTreeMap;

use cxpmd_prm::{
    ADAPTER_PAGE_SHIFT, Bits, CapabilityType, FlowTableType, cmd_hca_cap, flow_table_eswitch_cap,
    flow_table_nic_cap, flow_table_prop_layout, query_hca_cap_out,
};

use crate::profile::{Profile, Section, VF_DIFFERENCES, WITHHELD, WITHOUT_ROCE};

pub(crate) type CapabilityPages = BTreeMap<CapabilityType, Vec<u8>>;

pub(crate) struct Capabilities {
    /// The interface step that the driver chose.
    pub issi: u32,
    pub current: CapabilityPages,
    pub maximum: CapabilityPages,
    /// The real card's maxima, with what the model lacks still in them.
    pub real_maximum: CapabilityPages,
}

fn overlay<'a>(pages: &mut CapabilityPages, sections: impl IntoIterator<Item = &'a Section>) {
    for section in sections {
        let page = pages.entry(section.kind);
        let page = page.or_insert_with(|| vec![0; query_hca_cap_out::CAPABILITY.len]);
        for (field, value) in section.fields {
            section.offsets.iter().for_each(|offset| field.set(&mut page[offset / 8..], *value));
        }
    }
}

impl Capabilities {
    pub fn new(profile: &Profile) -> Self {
        let mut current = CapabilityPages::new();
        overlay(&mut current, profile.capabilities.iter().copied().flatten());
        overlay(&mut current, WITHOUT_ROCE.iter().filter(|_| !profile.has_roce));
        let mut real_maximum = current.clone();
        overlay(&mut real_maximum, profile.maxima);
        let mut maximum = real_maximum.clone();
        overlay(&mut current, WITHHELD);
        overlay(&mut maximum, WITHHELD);
        Self { issi: 0, current, maximum, real_maximum }
    }

    /// Turns on a general capability that the profile lacks.
    pub fn grant(&mut self, field: Bits) {
        for pages in [&mut self.current, &mut self.maximum, &mut self.real_maximum] {
            pages.entry(CapabilityType::GENERAL).and_modify(|page| field.set(page, true));
        }
    }

    /// Those of a VF of the same card.
    pub fn of_vf(&self, profile: &Profile) -> Self {
        let mut vf = Self { issi: self.issi, ..Self::new(profile) };
        overlay(&mut vf.current, VF_DIFFERENCES);
        overlay(&mut vf.maximum, VF_DIFFERENCES);
        vf
    }

    /// Whether the firmware says where the e-switch's steering entries are.
    pub fn has_software_steering(&self) -> bool {
        let tables = flow_table_eswitch_cap::FLOW_TABLE_PROPERTIES_NIC_ESW_FDB;
        [flow_table_prop_layout::SW_OWNER, flow_table_prop_layout::SW_OWNER_V2]
            .into_iter()
            .any(|field| self.get(CapabilityType::ESWITCH_FLOW_TABLE, tables.field(field)) != 0)
    }

    /// A current capability.
    pub fn get(&self, kind: CapabilityType, field: Bits) -> u64 {
        self.current.get(&kind).map_or(0, |page| field.get(page))
    }

    pub fn general(&self, field: Bits) -> u64 {
        self.get(CapabilityType::GENERAL, field)
    }

    pub fn has(&self, field: Bits) -> bool {
        self.general(field) != 0
    }

    pub fn ethernet(&self, field: Bits) -> u64 {
        self.get(CapabilityType::ETHERNET_OFFLOADS, field)
    }

    /// A property of one type of flow table. Only the NIC's two have any.
    pub fn flow_table(&self, kind: FlowTableType, field: Bits) -> u64 {
        let tables = match kind {
            FlowTableType::NIC_RX => flow_table_nic_cap::FLOW_TABLE_PROPERTIES_NIC_RECEIVE,
            FlowTableType::NIC_TX => flow_table_nic_cap::FLOW_TABLE_PROPERTIES_NIC_TRANSMIT,
            _ => return 0,
        };
        self.get(CapabilityType::FLOW_TABLE, tables.field(field))
    }

    /// Whether a flow table can name another for the frames that miss in it.
    pub fn has_miss_tables(&self) -> bool {
        self.flow_table(FlowTableType::NIC_RX, flow_table_prop_layout::IDENTIFIED_MISS_TABLE_MODE)
            != 0
    }

    /// The count that a general `log_max_*` capability allows.
    pub fn limit(&self, field: Bits) -> u64 {
        1 << self.general(field)
    }

    /// The base 2 logarithm of the distance between UARs.
    pub fn uar_shift(&self) -> u32 {
        ADAPTER_PAGE_SHIFT + self.general(cmd_hca_cap::LOG_UAR_PAGE_SZ) as u32
    }
}
