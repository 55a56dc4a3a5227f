//! The link's speed and autonegotiation.

use cxpmd_prm::{Bits, LinkModes, PortProtocol, RegisterAccess, RegisterId, ptys_reg};

use super::admin;
use crate::error::{Error, Result};
use crate::firmware::PORT;
use crate::resources::Function;

/// The unit of `data_rate_oper`, in Mbit/s.
const DATA_RATE_UNIT: u32 = 100;

// Each is a legacy field, and the extended one that newer firmware has beside it.
const SUPPORTED: [Bits; 2] = [ptys_reg::ETH_PROTO_CAPABILITY, ptys_reg::EXT_ETH_PROTO_CAPABILITY];
const ADVERTISED: [Bits; 2] = [ptys_reg::ETH_PROTO_ADMIN, ptys_reg::EXT_ETH_PROTO_ADMIN];
const ACTIVE: [Bits; 2] = [ptys_reg::ETH_PROTO_OPER, ptys_reg::EXT_ETH_PROTO_OPER];

/// How a link is to find its speed. Speeds are in Mbit/s.
#[doc(alias = "link_speeds")]
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum LinkSpeed {
    /// Negotiate any speed that the port supports.
    Auto,
    /// Negotiate one of these.
    Advertise(Vec<u32>),
    /// Run at this one, without autonegotiation.
    Fixed(u32),
}

/// The speeds of a port, in Mbit/s and from the slowest.
#[doc(alias("ethtool_link_ksettings", "speed_capa"))]
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct LinkSpeeds {
    /// Whether it negotiates its speed.
    pub autonegotiation: bool,
    /// Those that it can run at.
    pub supported: Vec<u32>,
    /// Those that it advertises, or without autonegotiation the one that it is set to.
    pub advertised: Vec<u32>,
    /// Those that the far end advertises, if the firmware says.
    pub peer: Vec<u32>,
}

/// The `PTYS` register as it was read.
pub(super) struct Ptys(Vec<u8>);

impl Ptys {
    pub fn read(function: &Function) -> Result<Self> {
        function.control.register(RegisterAccess::READ, RegisterId::PTYS, &blank()).map(Self)
    }

    fn modes(&self, fields: [Bits; 2], is_extended: bool) -> LinkModes {
        LinkModes { is_extended, mask: fields[usize::from(is_extended)].get32(&self.0) }
    }

    pub fn supported(&self) -> LinkModes {
        self.modes(SUPPORTED, ptys_reg::EXT_ETH_PROTO_CAPABILITY.is_set(&self.0))
    }

    /// A port that has the extended fields may still have been set through the legacy ones, as
    /// ethtool does when it advertises only old modes.
    pub fn advertised(&self) -> LinkModes {
        let is_extended = ptys_reg::EXT_ETH_PROTO_ADMIN.is_set(&self.0);
        self.modes(ADVERTISED, is_extended && self.supported().is_extended)
    }

    pub fn active(&self) -> LinkModes {
        self.modes(ACTIVE, self.advertised().is_extended)
    }

    /// For a mode that is newer than cxpmd, it is the rate that the firmware states, if any.
    pub fn speed(&self) -> Option<u32> {
        let stated = ptys_reg::DATA_RATE_OPER.get32(&self.0) * DATA_RATE_UNIT;
        self.active().rates().next().map(|rate| rate.mbps).or((stated > 0).then_some(stated))
    }

    fn autonegotiates(&self) -> bool {
        !ptys_reg::AN_DISABLE_ADMIN.is_set(&self.0)
    }
}

fn blank() -> [u8; ptys_reg::BYTES] {
    let mut register = [0; ptys_reg::BYTES];
    ptys_reg::LOCAL_PORT.set(&mut register, PORT);
    ptys_reg::PROTO_MASK.set(&mut register, PortProtocol::EN);
    register
}

fn speeds_of(modes: LinkModes) -> Vec<u32> {
    let mut speeds: Vec<_> = modes.rates().map(|rate| rate.mbps).collect();
    speeds.dedup();
    speeds
}

pub(crate) fn query(function: &Function) -> Result<LinkSpeeds> {
    let state = Ptys::read(function)?;
    let peer = ptys_reg::ETH_PROTO_LP_ADVERTISE.get32(&state.0);
    Ok(LinkSpeeds {
        autonegotiation: state.autonegotiates(),
        supported: speeds_of(state.supported()),
        advertised: speeds_of(state.advertised()),
        peer: speeds_of(LinkModes { mask: peer, ..state.supported() }),
    })
}

/// Says whether that changed anything, so that the link must train again.
pub(super) fn set(function: &Function, wanted: &LinkSpeed) -> Result<bool> {
    admin::require_port(function, "the link's speed")?;
    let state = Ptys::read(function)?;
    let (modes, autonegotiates) = match wanted {
        LinkSpeed::Auto => (state.supported(), true),
        LinkSpeed::Advertise(speeds) => (modes_at(state.supported(), speeds)?, true),
        LinkSpeed::Fixed(speed) => (modes_at(state.supported(), &[*speed])?, false),
    };
    if !autonegotiates && !ptys_reg::AN_DISABLE_CAP.is_set(&state.0) {
        let why = "this firmware cannot turn autonegotiation off; advertise only that speed";
        return Err(Error::Unsupported(why.into()));
    }
    if *wanted == LinkSpeed::Fixed(56_000) {
        return Err(Error::Unsupported("56000 Mbit/s needs autonegotiation".into()));
    }
    if (modes, autonegotiates) == (state.advertised(), state.autonegotiates()) {
        return Ok(false);
    }
    let mut setting = blank();
    ptys_reg::AN_DISABLE_ADMIN.set(&mut setting, !autonegotiates);
    ADVERTISED[usize::from(modes.is_extended)].set(&mut setting, modes.mask);
    function.control.register(RegisterAccess::WRITE, RegisterId::PTYS, &setting).map(|_| true)
}

fn modes_at(supported: LinkModes, speeds: &[u32]) -> Result<LinkModes> {
    let known = speeds_of(supported);
    if let Some(speed) = speeds.iter().find(|speed| !known.contains(speed)) {
        let why = format!("the port cannot run at {speed} Mbit/s; its speeds are {known:?}");
        return Err(Error::Unsupported(why));
    }
    if speeds.is_empty() {
        return Err(Error::Config("a port must advertise at least one speed".into()));
    }
    Ok(supported.only(|rate| speeds.contains(&rate.mbps)))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn speed_with(fields: &[(Bits, u32)]) -> Option<u32> {
        let mut register = blank();
        ptys_reg::EXT_ETH_PROTO_CAPABILITY.set(&mut register, u32::MAX);
        fields.iter().for_each(|&(field, value)| field.set(&mut register, value));
        Ptys(register.into()).speed()
    }

    #[test]
    fn a_port_that_was_set_by_legacy_modes_is_read_by_them() {
        assert_eq!(speed_with(&[(ADVERTISED[0], 1 << 27), (ACTIVE[0], 1 << 27)]), Some(25_000));
    }

    #[test]
    fn an_unknown_mode_has_the_rate_that_the_firmware_states() {
        let [asked, active] = [ADVERTISED[1], ACTIVE[1]].map(|field| (field, 1 << 30));
        assert_eq!(speed_with(&[asked, active]), None);
        let stated = (ptys_reg::DATA_RATE_OPER, 32_000);
        assert_eq!(speed_with(&[asked, active, stated]), Some(3_200_000));
    }
}
