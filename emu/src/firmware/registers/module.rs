//! The module's memory, the reason for a link that is down, and the slot's power.
//!
//! ASSUMED: a VF is refused the module and the slot, and is told no reason.

use cxpmd_prm::{
    MCIA_MAX_BYTES, PddrPage, lane_2_module_mapping, mcia_reg, mpein_reg, pddr_reg,
    pddr_troubleshooting_page, pmlp_reg,
};

use super::Access;
use crate::hca::Hca;
use crate::hca::command::{Outcome, require};
use crate::port::cage::MODULE_NUMBER;
use crate::port::link::LinkDown;

const PAGE_LEN: usize = 256;

fn require_pf(hca: &Hca) -> Outcome {
    require(!hca.profile.pci.is_vf, "the register is the PF's")
}

pub(super) fn pmlp(hca: &mut Hca, access: &mut Access) -> Outcome {
    require_pf(hca)?;
    access.check_port(pmlp_reg::LOCAL_PORT)?;
    access.finish_read_only()?;
    pmlp_reg::WIDTH.set(access.data(), 1u8);
    let module = pmlp_reg::LANE0_MODULE_MAPPING.field(lane_2_module_mapping::MODULE);
    module.set(access.data(), MODULE_NUMBER);
    Ok(())
}

pub(super) fn mcia(hca: &mut Hca, access: &mut Access) -> Outcome {
    require_pf(hca)?;
    let echoed = [
        mcia_reg::MODULE,
        mcia_reg::I2C_DEVICE_ADDRESS,
        mcia_reg::PAGE_NUMBER,
        mcia_reg::DEVICE_ADDRESS,
        mcia_reg::SIZE,
    ];
    let values @ [module, address, page, offset, size] = echoed.map(|it| access.get(it) as usize);
    require(access.get(mcia_reg::L) == 0, "a page cannot be locked")?;
    access.finish_read_only()?;
    require(module == usize::from(MODULE_NUMBER), "that is not the module that PMLP names")?;
    require(size <= MCIA_MAX_BYTES, "without mcia_32dwords, a read has at most 48 bytes")?;
    require(offset + size <= PAGE_LEN, "the read goes past the end of the page")?;
    let cage = &hca.port.link.cage;
    let bytes = (offset..offset + size).map(|at| cage.read(address as u8, page as u8, at as u8));
    match bytes.collect::<Result<Vec<_>, _>>() {
        Ok(bytes) => mcia_reg::DWORDS.set(access.data(), &bytes),
        Err(status) => mcia_reg::STATUS.set(access.data(), status),
    }
    for (field, value) in echoed.into_iter().zip(values) {
        field.set(access.data(), value as u64);
    }
    Ok(())
}

pub(super) fn pddr(hca: &mut Hca, access: &mut Access) -> Outcome {
    let in_page = |field| pddr_reg::PAGE_DATA.field(field);
    access.check_port(pddr_reg::LOCAL_PORT)?;
    let page = PddrPage(access.get(pddr_reg::PAGE_SELECT) as u8);
    require(page == PddrPage::TROUBLESHOOTING_INFO_PAGE, "only the troubleshooting page exists")?;
    let group = access.get(in_page(pddr_troubleshooting_page::GROUP_OPCODE));
    require(group == 0, "only the monitor's opcodes exist")?;
    access.finish_read_only()?;
    let status = if hca.profile.pci.is_vf { 0 } else { status(hca) };
    pddr_reg::PAGE_SELECT.set(access.data(), page);
    in_page(pddr_troubleshooting_page::STATUS_OPCODE).set(access.data(), status);
    Ok(())
}

/// ASSUMED: which status each state of the link gives, and that there is none during training.
fn status(hca: &Hca) -> u16 {
    const CLOSED_BY_COMMAND: u16 = 1;
    const NO_PARTNER: u16 = 2;
    const RS_FEC_NOT_LOCKED: u16 = 13;
    const NO_PARTNER_IN_FORCE_MODE: u16 = 36;
    const FEC_MISMATCH_DURING_OVERRIDE: u16 = 38;
    const NO_COMMON_SPEED: u16 = 39;
    let link = &hca.port.link;
    match (link.down_reason(), link.phy.autonegotiates) {
        (None | Some(LinkDown::Training), _) => 0,
        (Some(LinkDown::Disabled), _) => CLOSED_BY_COMMAND,
        (Some(LinkDown::Cage(status)), _) => status,
        (Some(LinkDown::Unplugged), true) => NO_PARTNER,
        (Some(LinkDown::NoCommonSpeed), true) => NO_COMMON_SPEED,
        (Some(LinkDown::Unplugged | LinkDown::NoCommonSpeed), false) => NO_PARTNER_IN_FORCE_MODE,
        (Some(LinkDown::FecMismatch), true) => FEC_MISMATCH_DURING_OVERRIDE,
        (Some(LinkDown::FecMismatch), false) => RS_FEC_NOT_LOCKED,
    }
}

pub(super) fn mpein(hca: &mut Hca, access: &mut Access) -> Outcome {
    require_pf(hca)?;
    access.finish_read_only()?;
    let cage = &hca.port.link.cage;
    mpein_reg::PWR_STATUS.set(access.data(), cage.power());
    mpein_reg::PCI_POWER.set(access.data(), cage.slot_watts);
    Ok(())
}
