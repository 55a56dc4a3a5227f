//! The options of a device string that concern the link.

use std::time::Duration;

use cxpmd_prm::{FecMode, LinkModes, RATES};

use super::cage::{Cage, Incident};
use super::link::Link;
use super::module::ModuleKind;
use super::phy::{Peer, Phy};
use crate::profile::Profile;

/// An hour, in milliseconds.
const MAX_DELAY: u64 = 3_600_000;

#[derive(Clone, Debug, Default)]
pub(crate) struct LinkOptions {
    delay: Option<Duration>,
    extended_modes: Option<u32>,
    uplink_follow: Option<bool>,
    peer: Peer,
}

impl LinkOptions {
    /// Takes one option, and says whether it was given before.
    pub fn set(&mut self, key: &str, value: &str) -> Result<bool, String> {
        Ok(match key {
            "link_delay" => {
                let delay = value.parse().ok().filter(|&delay| delay <= MAX_DELAY);
                let delay = delay.ok_or(format!("expected 0 to {MAX_DELAY} milliseconds"))?;
                self.delay.replace(Duration::from_millis(delay)).is_some()
            }
            "link_modes" => self.extended_modes.replace(extended_modes(value)?).is_some(),
            "uplink_follow" => match value {
                "on" | "off" => self.uplink_follow.replace(value == "on").is_some(),
                _ => return Err("expected on or off".into()),
            },
            "peer_speed" => {
                let is_known = |mbps: &u32| RATES.iter().any(|rate| rate.mbps == *mbps);
                let mbps = value.parse().ok().filter(is_known);
                let mbps = mbps.ok_or("expected an Ethernet speed in Mbit/s, such as 25000")?;
                self.peer.mbps.replace(mbps).is_some()
            }
            "peer_fec" => self.peer.fec.replace(fec(value)?).is_some(),
            _ => return Err("unknown option".into()),
        })
    }

    /// The link, after the `incidents` that came before the start.
    pub fn link(&self, profile: &Profile, incidents: impl Iterator<Item = Incident>) -> Link {
        let mut abilities = profile.phy;
        if let Some(mask) = self.extended_modes {
            let has =
                |mbps| LinkModes { is_extended: true, mask }.rates().any(|it| it.mbps == mbps);
            abilities.legacy = abilities.modes(false).only(|rate| has(rate.mbps)).mask;
            abilities.extended = mask;
        }
        let (phy, delay) = (Phy::new(abilities, self.peer), self.delay.unwrap_or_default());
        let fastest = phy.advertised.rates().next_back().map_or(0, |rate| rate.mbps);
        let mut cage = Cage::new(ModuleKind::for_speed(fastest));
        incidents.for_each(|incident| cage.apply(incident));
        Link::new(phy, cage, delay, profile.pci.is_vf, self.uplink_follow == Some(true))
    }
}

fn extended_modes(text: &str) -> Result<u32, &'static str> {
    let mask = text.strip_prefix("0x").and_then(|digits| u32::from_str_radix(digits, 16).ok());
    let are_known = |&mask: &u32| LinkModes { is_extended: true, mask }.only(|_| true).mask == mask;
    let mask = mask.filter(|&mask| mask != 0).filter(are_known);
    mask.ok_or("expected a mask of extended link modes that Linux knows, such as 0x1200")
}

fn fec(text: &str) -> Result<FecMode, &'static str> {
    match text {
        "off" => Ok(FecMode::NOFEC),
        "baser" => Ok(FecMode::FIRECODE),
        "rs" => Ok(FecMode::RS_528_514),
        "llrs" => Ok(FecMode::LLRS_272_257_1),
        _ => Err("expected off, baser, rs or llrs"),
    }
}
