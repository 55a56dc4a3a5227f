//! What the function says that it can do, and the little of that which a driver may change.

use std::collections::BTreeMap;

use cxpmd_prm::{
    ADAPTER_PAGE_SHIFT, Bits, CapabilityType, Layout, Member, Nested, Opcode, atomic_caps,
    cmd_hca_cap, flow_table_eswitch_cap, flow_table_prop_layout, query_hca_cap_in,
    query_hca_cap_out, roce_cap, set_hca_cap_in,
};

use super::boot::{Stage, ensure_stage};
use super::command::{Command, Outcome, Refusal, require};
use super::eswitch::Subject;
use super::{Handler, Needs};
use crate::card::Card;
use crate::profile::{Profile, Section, VF_DIFFERENCES, WITHHELD, WITHOUT_ROCE};

const SYNDROME_NO_SUCH_CAPABILITY: u32 = 0x5add95;

/// Without ISSI 1 these read as zero, as do the Ethernet and flow table capabilities.
const NEED_ISSI: [Bits; 4] = [
    cmd_hca_cap::CQE_VERSION,
    cmd_hca_cap::LOG_MAX_RQ,
    cmd_hca_cap::LOG_MAX_SQ,
    cmd_hca_cap::LOG_MAX_TIR,
];

/// What `SET_HCA_CAP` changes. The other fields may hold anything up to their maximum.
const SETTABLE: &[(CapabilityType, &Layout, &[Bits])] = &[
    (
        CapabilityType::GENERAL,
        &cmd_hca_cap::LAYOUT,
        &[
            cmd_hca_cap::LOG_MAX_QP,
            cmd_hca_cap::LOG_UAR_PAGE_SZ,
            cmd_hca_cap::GID_TABLE_SIZE,
            cmd_hca_cap::PKEY_TABLE_SIZE,
            cmd_hca_cap::LOG_MAX_CURRENT_UC_LIST,
        ],
    ),
    (CapabilityType::ROCE, &roce_cap::LAYOUT, &[roce_cap::SW_R_ROCE_SRC_UDP_PORT]),
    (CapabilityType::ATOMIC, &atomic_caps::LAYOUT, &[atomic_caps::ATOMIC_REQ_8B_ENDIANNESS_MODE]),
];

pub(super) const COMMANDS: &[Handler] = &[
    (Opcode::QUERY_HCA_CAP, Needs::BootPages, query),
    (Opcode::SET_HCA_CAP, Needs::BootPages, set),
];

type Pages = BTreeMap<CapabilityType, Vec<u8>>;

pub(crate) struct Capabilities {
    /// The interface step that the driver chose.
    pub issi: u32,
    current: Pages,
    maximum: Pages,
    /// The real card's maxima, with what the model lacks still in them.
    real_maximum: Pages,
}

fn overlay<'a>(pages: &mut Pages, sections: impl IntoIterator<Item = &'a Section>) {
    for section in sections {
        let page = pages.entry(section.kind);
        let page = page.or_insert_with(|| vec![0; query_hca_cap_out::CAPABILITY.len]);
        for &(field, value) in section.fields {
            field.set(&mut page[section.offset / 8..], value);
        }
    }
}

impl Capabilities {
    pub fn new(profile: &Profile) -> Self {
        let mut current = Pages::new();
        overlay(&mut current, profile.capabilities.iter().copied().flatten());
        overlay(&mut current, WITHOUT_ROCE.iter().filter(|_| !profile.has_roce));
        let mut real_maximum = current.clone();
        overlay(&mut real_maximum, profile.maxima);
        let mut maximum = real_maximum.clone();
        overlay(&mut current, WITHHELD);
        overlay(&mut maximum, WITHHELD);
        Self { issi: 0, current, maximum, real_maximum }
    }

    /// Those of a VF of the same card.
    fn of_vf(&self, profile: &Profile) -> Self {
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

    /// The count that a general `log_max_*` capability allows.
    pub fn limit(&self, field: Bits) -> u64 {
        1 << self.general(field)
    }

    /// The base 2 logarithm of the distance between UARs.
    pub fn uar_shift(&self) -> u32 {
        ADAPTER_PAGE_SHIFT + self.general(cmd_hca_cap::LOG_UAR_PAGE_SZ) as u32
    }
}

/// The modifier holds the type above one bit, which in a query asks for the current values.
fn decode_op_mod(command: &mut Command) -> (CapabilityType, bool) {
    let op_mod = command.op_mod();
    (CapabilityType(op_mod >> 1), op_mod & 1 != 0)
}

fn no_such(kind: CapabilityType) -> Refusal {
    let refusal = Refusal::bad_parameter("the function lacks this type of capability");
    refusal.real(SYNDROME_NO_SUCH_CAPABILITY).about(kind)
}

fn query(card: &mut Card, command: &mut Command) -> Outcome {
    let (kind, current) = decode_op_mod(command);
    let (other, function) = (query_hca_cap_in::OTHER_FUNCTION, query_hca_cap_in::FUNCTION_ID);
    let subject = Subject::read(card, command, other, function)?;
    command.finish()?;
    let capabilities = match subject {
        Subject::Own => &card.capabilities,
        Subject::IdleVf => &card.capabilities.of_vf(card.profile),
    };
    let pages = if current { &capabilities.current } else { &capabilities.maximum };
    let mut page = pages.get(&kind).ok_or_else(|| no_such(kind))?.clone();
    match kind {
        _ if capabilities.issi > 0 => {}
        CapabilityType::GENERAL => NEED_ISSI.iter().for_each(|field| field.set(&mut page, 0u8)),
        CapabilityType::ETHERNET_OFFLOADS | CapabilityType::FLOW_TABLE => page.fill(0),
        _ => {}
    }
    query_hca_cap_out::CAPABILITY.set(command.output, &page);
    Ok(())
}

fn set(card: &mut Card, command: &mut Command) -> Outcome {
    let (kind, _) = decode_op_mod(command);
    ensure_stage(card, Stage::Enabled)?;
    let Capabilities { current, real_maximum, .. } = &mut card.capabilities;
    let (Some(&(_, layout, settable)), Some(current), Some(maximum)) = (
        SETTABLE.iter().find(|set| set.0 == kind),
        current.get_mut(&kind),
        real_maximum.get(&kind),
    ) else {
        return Err(no_such(kind));
    };
    for &(name, member) in layout.members {
        if let Member::Bits(field) = member {
            let in_input = Bits::new(set_hca_cap_in::CAPABILITY.offset + field.offset, field.width);
            require(command.get(in_input) <= field.get(maximum), "it is above its maximum")
                .map_err(|refusal| refusal.about(name))?;
        }
    }
    // Real cards report bits that no header names, and drivers send them back.
    command.bytes(Nested::new(set_hca_cap_in::CAPABILITY.offset, layout).bytes());
    command.finish()?;
    let wanted = set_hca_cap_in::CAPABILITY.of(command.input());
    let checksums = kind == CapabilityType::GENERAL && cmd_hca_cap::CMDIF_CHECKSUM.is_set(wanted);
    require(!checksums, "the model does not check command signatures")?;
    for field in settable {
        field.set(current, field.get(wanted));
    }
    Ok(())
}
