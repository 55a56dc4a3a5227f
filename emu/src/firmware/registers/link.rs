//! The registers of the link: its state, its speed and its FEC.

use cxpmd_prm::{
    AnStatus, Bits, LinkModes, PortProtocol, PortStatus, paos_reg, pcam_enhanced_features,
    pcam_reg, pcam_regs_5000_to_507f, pplm_200g_reg, pplm_reg, ptys_reg,
};

use super::Access;
use crate::hca::Hca;
use crate::hca::command::{Outcome, require};
use crate::port::link::LinkDown;
use crate::port::phy::{Phy, fec_offered};

/// The capability, admin and operational fields of `PTYS`: the legacy ones, then the extended.
const MODE_FIELDS: [[Bits; 3]; 2] = [
    [ptys_reg::ETH_PROTO_CAPABILITY, ptys_reg::ETH_PROTO_ADMIN, ptys_reg::ETH_PROTO_OPER],
    [
        ptys_reg::EXT_ETH_PROTO_CAPABILITY,
        ptys_reg::EXT_ETH_PROTO_ADMIN,
        ptys_reg::EXT_ETH_PROTO_OPER,
    ],
];
/// The unit of `data_rate_oper`, in Mbit/s.
const DATA_RATE_UNIT: u32 = 100;

pub(super) fn paos(hca: &mut Hca, access: &mut Access) -> Outcome {
    access.check_port(paos_reg::LOCAL_PORT)?;
    let wanted = PortStatus(access.get(paos_reg::ADMIN_STATUS) as u8);
    let changes = access.writes && access.get(paos_reg::ASE) != 0;
    access.finish()?;
    if changes {
        require(wanted.name().is_some(), "a port is set either up or down")?;
        hca.ensure_port_unlocked()?;
        hca.change_port(|port| port.link.enabled = wanted == PortStatus::UP);
    }
    let status = |up| if up { PortStatus::UP } else { PortStatus::DOWN };
    paos_reg::ADMIN_STATUS.set(access.data(), status(hca.port.link.enabled));
    paos_reg::OPER_STATUS.set(access.data(), status(hca.port.is_up()));
    Ok(())
}

pub(super) fn ptys(hca: &mut Hca, access: &mut Access) -> Outcome {
    access.check_port(ptys_reg::LOCAL_PORT)?;
    let protocol = PortProtocol(access.get(ptys_reg::PROTO_MASK) as u8);
    require(protocol == PortProtocol::EN, "the port is Ethernet")?;
    access.finish()?;
    if access.writes {
        require(!hca.profile.pci.is_vf, "a VF cannot set the port's speed")?;
        set_speed(&mut hca.port.link.phy, access)?;
    }
    let (link, data) = (&hca.port.link, access.data());
    let (phy, agreement) = (&link.phy, link.agreement());
    ptys_reg::PROTO_MASK.set(data, protocol);
    ptys_reg::AN_DISABLE_CAP.set(data, phy.abilities.can_disable_autonegotiation);
    ptys_reg::AN_DISABLE_ADMIN.set(data, !phy.autonegotiates);
    for (is_extended, [capability, admin, operational]) in
        [false, true].into_iter().zip(MODE_FIELDS)
    {
        // ASSUMED: a mode shows only in the form in which it was asked for, where Linux reads it.
        let mask = |modes: LinkModes| if modes.is_extended == is_extended { modes.mask } else { 0 };
        capability.set(data, phy.abilities.modes(is_extended).mask);
        admin.set(data, mask(phy.advertised));
        operational.set(data, agreement.map_or(0, |it| mask(it.mode)));
    }
    ptys_reg::DATA_RATE_OPER.set(data, agreement.map_or(0, |it| it.rate.mbps / DATA_RATE_UNIT));
    if agreement.is_some_and(|it| it.was_negotiated) {
        ptys_reg::AN_STATUS.set(data, AnStatus::COMPLETE);
        ptys_reg::ETH_PROTO_LP_ADVERTISE.set(data, phy.common(phy.abilities.all_modes()).mask);
    } else if phy.autonegotiates && link.down_reason() == Some(LinkDown::NoCommonSpeed) {
        ptys_reg::AN_STATUS.set(data, AnStatus::FAILED);
    }
    Ok(())
}

fn set_speed(phy: &mut Phy, access: &mut Access) -> Outcome {
    let [legacy, extended] = MODE_FIELDS.map(|[_, admin, _]| access.get(admin) as u32);
    require((legacy == 0) != (extended == 0), "either legacy or extended modes are asked for")?;
    let wanted = LinkModes { is_extended: extended != 0, mask: legacy | extended };
    let lacking = wanted.mask & !phy.abilities.modes(wanted.is_extended).mask;
    require(lacking == 0, "the port has no such link mode")?;
    let autonegotiates = access.get(ptys_reg::AN_DISABLE_ADMIN) == 0;
    let is_possible = autonegotiates || phy.abilities.can_disable_autonegotiation;
    require(is_possible, "autonegotiation cannot be turned off")?;
    (phy.advertised, phy.autonegotiates) = (wanted, autonegotiates);
    Ok(())
}

pub(super) fn pplm(hca: &mut Hca, access: &mut Access) -> Outcome {
    require(!hca.profile.pci.is_vf, "a VF has no such register")?;
    access.check_port(pplm_reg::LOCAL_PORT)?;
    access.finish()?;
    let link = &mut hca.port.link;
    let mut state = [0; pplm_200g_reg::BYTES];
    for rate in link.phy.abilities.all_modes().rates() {
        let Some([capability, admin]) = rate.fec else { continue };
        // A driver that knows a shorter register leaves the rest as it is.
        let is_written = access.writes && admin.byte() < access.data().len();
        let asked = if is_written { access.get(admin) } else { admin.get(&link.phy.fec_admin) };
        let is_offered = asked & !fec_offered(rate) == 0 && asked.count_ones() <= 1;
        require(is_offered, "a rate takes one of the kinds of FEC that it offers, or none")?;
        capability.set(&mut state, fec_offered(rate));
        admin.set(&mut state, asked);
    }
    link.phy.fec_admin = state;
    pplm_reg::LOCAL_PORT.set(&mut state, pplm_reg::LOCAL_PORT.get(access.data()));
    pplm_reg::FEC_MODE_ACTIVE.set(&mut state, link.agreement().map_or(0, |it| it.fec.mask()));
    access.data().iter_mut().zip(state).for_each(|(out, byte)| *out = byte);
    Ok(())
}

/// Sets the bits of `PCAM` that concern these registers.
pub(super) fn announce(hca: &Hca, pcam: &mut [u8]) {
    let (abilities, has_fec) = (hca.port.link.phy.abilities, !hca.profile.pci.is_vf);
    pcam_reg::REGS_5000_TO_507F.field(pcam_regs_5000_to_507f::PPLM).set(pcam, has_fec);
    let features = pcam_reg::ENHANCED_FEATURES.of_mut(pcam);
    pcam_enhanced_features::PTYS_EXTENDED_ETHERNET.set(features, abilities.extended != 0);
    for feature in abilities.all_modes().rates().filter_map(|rate| rate.fec_feature()) {
        feature.set(features, has_fec);
    }
}
