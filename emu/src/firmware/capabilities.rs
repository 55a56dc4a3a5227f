//! `QUERY_HCA_CAP` and `SET_HCA_CAP`.

use cxpmd_prm::{
    Bits, CapabilityType, Layout, Member, Nested, Opcode, atomic_caps, cmd_hca_cap,
    query_hca_cap_in, query_hca_cap_out, roce_cap, set_hca_cap_in,
};

use super::eswitch::QueriedVport;
use crate::hca::capabilities::Capabilities;
use crate::hca::command::{Command, Outcome, Refusal, require};
use crate::hca::dispatch::{Handler, Needs};
use crate::hca::{Hca, Stage};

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
            cmd_hca_cap::RELEASE_ALL_PAGES,
        ],
    ),
    (CapabilityType::ROCE, &roce_cap::LAYOUT, &[roce_cap::SW_R_ROCE_SRC_UDP_PORT]),
    (CapabilityType::ATOMIC, &atomic_caps::LAYOUT, &[atomic_caps::ATOMIC_REQ_8B_ENDIANNESS_MODE]),
];

pub(super) const COMMANDS: &[Handler] = &[
    (Opcode::QUERY_HCA_CAP, Needs::BootPages, query),
    (Opcode::SET_HCA_CAP, Needs::BootPages, set),
];

/// Splits `op_mod` into the capability type and its lowest bit, which asks a query for the current
/// values and not the maxima.
fn decode_op_mod(command: &mut Command) -> (CapabilityType, bool) {
    let op_mod = command.op_mod();
    (CapabilityType(op_mod >> 1), op_mod & 1 != 0)
}

fn no_such(kind: CapabilityType) -> Refusal {
    let refusal = Refusal::bad_parameter("the function lacks this type of capability");
    refusal.with_syndrome(SYNDROME_NO_SUCH_CAPABILITY).about(kind)
}

fn query(hca: &mut Hca, command: &mut Command) -> Outcome {
    let (kind, current) = decode_op_mod(command);
    let (other, function) = (query_hca_cap_in::OTHER_FUNCTION, query_hca_cap_in::FUNCTION_ID);
    let queried = QueriedVport::read(hca, command, other, function)?;
    command.finish()?;
    let capabilities = match queried {
        QueriedVport::Own => &hca.capabilities,
        QueriedVport::IdleVf => &hca.capabilities.of_vf(hca.profile),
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

fn set(hca: &mut Hca, command: &mut Command) -> Outcome {
    let (kind, _) = decode_op_mod(command);
    hca.ensure_stage(Stage::Enabled)?;
    let Capabilities { current, real_maximum, .. } = &mut hca.capabilities;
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
