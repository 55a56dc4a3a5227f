//! The port's speeds and FEC, and what comes of them with the far end of the cable.

use cxpmd_prm::{FecMode, LinkModes, Rate, pplm_200g_reg};

use super::link::LinkDown;
use crate::profile::PhyAbilities;

/// What the far end insists on. It goes along with anything else.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Peer {
    pub mbps: Option<u32>,
    /// `RS_528_514` stands for whichever Reed-Solomon code a rate uses.
    pub fec: Option<FecMode>,
}

/// What the two ends have settled on.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Agreement {
    pub rate: &'static Rate,
    /// One mode, in the form in which it was asked for.
    pub mode: LinkModes,
    pub fec: FecMode,
    pub was_negotiated: bool,
}

#[derive(Clone, Debug)]
pub(crate) struct Phy {
    pub abilities: PhyAbilities,
    pub peer: Peer,
    pub advertised: LinkModes,
    pub autonegotiates: bool,
    /// The admin fields of `PPLM`, in their places.
    pub fec_admin: [u8; pplm_200g_reg::BYTES],
}

/// ASSUMED: the kinds of FEC that a card offers at each rate.
pub(crate) fn fec_offered(rate: &Rate) -> u64 {
    let (none, firecode, rs) = (FecMode::NOFEC, FecMode::FIRECODE, rate.reed_solomon());
    let modes: &[FecMode] = match (rate.mbps / rate.lanes, rate.lanes) {
        (..10_000, _) => &[none],
        (..25_000, _) => &[none, firecode],
        (25_000, ..4) => &[none, firecode, rs],
        (25_000, _) => &[none, rs],
        (50_000, _) => &[rs, FecMode::LLRS_272_257_1],
        _ => &[rs],
    };
    modes.iter().map(|mode| mode.mask()).sum()
}

impl Phy {
    pub fn new(abilities: PhyAbilities, peer: Peer) -> Self {
        let advertised = abilities.all_modes();
        Self { abilities, peer, advertised, autonegotiates: true, fec_admin: [0; _] }
    }

    /// Those of `modes` that the far end takes.
    pub fn common(&self, modes: LinkModes) -> LinkModes {
        modes.only(|rate| self.peer.mbps.is_none_or(|mbps| mbps == rate.mbps))
    }

    /// Takes the fastest common speed, on the most lanes on which the two ends agree on FEC.
    pub fn negotiate(&self) -> Result<Agreement, LinkDown> {
        let common = self.common(self.advertised);
        let fastest = common.rates().next_back().ok_or(LinkDown::NoCommonSpeed)?.mbps;
        let mut rates = common.rates().rev().take_while(|rate| rate.mbps == fastest);
        let found = rates.find_map(|rate| Some((rate, self.fec_at(rate)?)));
        let (rate, fec) = found.ok_or(LinkDown::FecMismatch)?;
        let all = common.only(|other| (other.mbps, other.lanes) == (rate.mbps, rate.lanes));
        let mode = LinkModes { mask: 1 << all.mask.trailing_zeros(), ..all };
        Ok(Agreement { rate, mode, fec, was_negotiated: self.autonegotiates })
    }

    fn fec_at(&self, rate: &Rate) -> Option<FecMode> {
        let asked = rate.fec.map_or(0, |[_, admin]| admin.get(&self.fec_admin));
        let ours = if asked == 0 { fec_offered(rate) } else { asked };
        let rs = rate.reed_solomon();
        let theirs = self.peer.fec.map(|fec| if fec == FecMode::RS_528_514 { rs } else { fec });
        [rs, FecMode::NOFEC, FecMode::FIRECODE, FecMode::LLRS_272_257_1]
            .into_iter()
            .find(|&fec| ours & fec.mask() != 0 && theirs.is_none_or(|theirs| theirs == fec))
    }
}
