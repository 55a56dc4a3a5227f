//! Forward error correction (FEC).

use std::fmt;

use cxpmd_prm::{
    Bits, FecMode, RATES, Rate, RegisterAccess, RegisterId, cmd_hca_cap, pcam_enhanced_features,
    pcam_reg, pcam_regs_5000_to_507f, pplm_200g_reg, pplm_reg,
};

use super::admin;
use super::speed::Ptys;
use crate::error::{Error, Result};
use crate::firmware::PORT;
use crate::resources::Function;

/// A kind of forward error correction. It prints as ethtool and testpmd name it.
#[doc(alias = "rte_eth_fec_mode")]
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Fec {
    /// The firmware chooses.
    Auto,
    /// None.
    Off,
    /// BASE-R, also called Fire code.
    BaseR,
    /// Reed-Solomon, with the code that goes with the speed.
    Rs,
    /// Low-latency Reed-Solomon.
    Llrs,
}

impl Fec {
    /// Each kind with its name.
    pub const NAMES: &[(&str, Self)] = &[
        ("auto", Self::Auto),
        ("off", Self::Off),
        ("baser", Self::BaseR),
        ("rs", Self::Rs),
        ("llrs", Self::Llrs),
    ];

    /// Its bit in the fields of `rate`.
    fn mask(self, rate: &Rate) -> u64 {
        match self {
            Self::Auto => 0,
            Self::Off => FecMode::NOFEC.mask(),
            Self::BaseR => FecMode::FIRECODE.mask(),
            Self::Rs => rate.reed_solomon().mask(),
            Self::Llrs => FecMode::LLRS_272_257_1.mask(),
        }
    }

    /// The first kind in a field, if cxpmd knows it.
    fn first_in(mask: u64) -> Option<Self> {
        match FecMode(mask.trailing_zeros() as u8) {
            FecMode::NOFEC => Some(Self::Off),
            FecMode::FIRECODE => Some(Self::BaseR),
            FecMode::RS_528_514 | FecMode::RS_544_514 | FecMode::RS_544_514_INTERLEAVED_QUAD => {
                Some(Self::Rs)
            }
            FecMode::LLRS_272_257_1 => Some(Self::Llrs),
            _ => None,
        }
    }
}

impl fmt::Display for Fec {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(Self::NAMES.iter().find(|(_, fec)| fec == self).map_or("", |(name, _)| name))
    }
}

/// A port's forward error correction.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct FecStatus {
    /// What was asked for.
    pub configured: Fec,
    /// What the link uses, while it is up with a kind that cxpmd knows.
    pub active: Option<Fec>,
    /// What can be asked for, by speed.
    pub supported: Vec<FecCapability>,
}

/// The kinds of forward error correction that a port offers at one speed.
#[doc(alias = "rte_eth_fec_capa")]
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct FecCapability {
    /// The speed in Mbit/s.
    pub speed_mbps: u32,
    /// The lanes that carry it. One speed may be offered on several numbers of lanes.
    pub lanes: u32,
    /// The kinds, with [`Fec::Auto`] first.
    pub modes: Vec<Fec>,
}

/// The `PPLM` register as it was read.
struct Pplm {
    register: Vec<u8>,
    /// The rates that it has fields for, with those for the capability and the setting.
    rates: Vec<(&'static Rate, [Bits; 2])>,
}

impl Pplm {
    fn read(function: &Function) -> Result<Self> {
        admin::require_port(function, "FEC")?;
        let read = |id, query: &[u8]| function.control.register(RegisterAccess::READ, id, query);
        let mut pcam = vec![0; pcam_reg::BYTES];
        if function.capabilities().general.has(cmd_hca_cap::PCAM_REG) {
            pcam = read(RegisterId::PCAM, &pcam)?;
        }
        if !pcam_reg::REGS_5000_TO_507F.field(pcam_regs_5000_to_507f::PPLM).is_set(&pcam) {
            return Err(Error::Unsupported("this firmware neither shows nor sets FEC".into()));
        }
        let has = |feature| pcam_reg::ENHANCED_FEATURES.field(feature).is_set(&pcam);
        let is_long = has(pcam_enhanced_features::FEC_200G_PER_LANE_IN_PPLM);
        let mut query = vec![0; if is_long { pplm_200g_reg::BYTES } else { pplm_reg::BYTES }];
        pplm_reg::LOCAL_PORT.set(&mut query, PORT);
        let rates = RATES.iter().filter(|rate| rate.fec_feature().is_none_or(has));
        let rates = rates.filter_map(|rate| Some((rate, rate.fec?))).collect();
        Ok(Self { register: read(RegisterId::PPLM, &query)?, rates })
    }

    fn offers(&self, rate: &Rate, fec: Fec) -> bool {
        let mut rates = self.rates.iter().filter(|(known, _)| std::ptr::eq(*known, rate));
        rates.any(|(_, [offered, _])| {
            fec == Fec::Auto || offered.get(&self.register) & fec.mask(rate) != 0
        })
    }
}

pub(crate) fn query(function: &Function) -> Result<FecStatus> {
    let (state, speeds) = (Pplm::read(function)?, Ptys::read(function)?);
    let mut asked = state.rates.iter().map(|(_, [_, admin])| admin.get(&state.register));
    let capability = |rate: &Rate| {
        let modes = Fec::NAMES.iter().map(|&(_, fec)| fec).filter(|&fec| state.offers(rate, fec));
        FecCapability { speed_mbps: rate.mbps, lanes: rate.lanes, modes: modes.collect() }
    };
    let supported = speeds.supported().rates().map(capability);
    Ok(FecStatus {
        configured: asked.find_map(Fec::first_in).unwrap_or(Fec::Auto),
        active: speeds.speed().and(Fec::first_in(pplm_reg::FEC_MODE_ACTIVE.get(&state.register))),
        supported: supported.filter(|rate| !rate.modes.is_empty()).collect(),
    })
}

/// Says whether that changed anything, so that the link must train again.
pub(super) fn set(function: &Function, wanted: Fec) -> Result<bool> {
    let (state, speeds) = (Pplm::read(function)?, Ptys::read(function)?);
    if wanted != Fec::Auto {
        if !speeds.supported().rates().any(|rate| state.offers(rate, wanted)) {
            return Err(Error::Unsupported(format!("the port has no speed with FEC {wanted}")));
        }
        let likely = if speeds.speed().is_some() { speeds.active() } else { speeds.advertised() };
        if !likely.rates().any(|rate| state.offers(rate, wanted)) {
            tracing::warn!(
                "the link has no FEC {wanted} at its present speed, where it is on auto"
            );
        }
    }
    let mut setting = state.register.clone();
    for (rate, [offered, admin]) in &state.rates {
        admin.set(&mut setting, offered.get(&state.register) & wanted.mask(rate));
    }
    if setting == state.register {
        return Ok(false);
    }
    pplm_reg::LOCAL_PORT.set(&mut setting, PORT);
    function.control.register(RegisterAccess::WRITE, RegisterId::PPLM, &setting).map(|_| true)
}
