//! The model's options in a device string.

use std::sync::atomic::{AtomicU16, Ordering};

use cxpmd_prm::{HealthSyndrome, Opcode};

use crate::error::Error;
use crate::pcie::Pcie;
use crate::port::Corruption;
use crate::port::cage::Incident;
use crate::port::link::Link;
use crate::port::options::LinkOptions;
use crate::port::traffic::{Mac, MacKind};
use crate::profile::{PROFILES, Profile};
use crate::timing::Timing;
use crate::wire::{PendingOutputs, WireOptions, fraction};

const OWN_KEYS: [&str; 13] = [
    "profile",
    "mac",
    "timing",
    "bad_crc",
    "roce",
    "fail",
    "health",
    "link_delay",
    "link_modes",
    "uplink_follow",
    "peer_speed",
    "peer_fec",
    "pcie",
];
/// Every command opcode is below this.
const OPCODE_LIMIT: u16 = 0x1000;
/// The first byte of a made-up address: unicast and locally administered.
const LOCAL_UNICAST: u8 = 0x02;

/// Which card to model, and what it is cabled to.
#[derive(Clone, Debug, Default)]
pub struct Options {
    profile: Option<&'static Profile>,
    mac: Option<Mac>,
    irregular: Option<bool>,
    bad_crc: Option<f64>,
    roce: Option<bool>,
    failing: Option<Opcode>,
    has_warning: Option<bool>,
    link: LinkOptions,
    pcie: Option<Pcie>,
    /// What has happened before the start, in the order of [`Incident::KEYS`].
    incidents: [Option<Incident>; Incident::KEYS.len()],
    /// Whether the wire reaches other processes, whose addresses ours must differ from.
    shared_wire: bool,
    wire: WireOptions,
}

impl Options {
    /// The keys that [`Options::set`] takes.
    pub const KEYS: &[&str] = &{
        let mut keys = [""; OWN_KEYS.len() + Incident::KEYS.len() + WireOptions::KEYS.len()];
        let (own, rest) = keys.split_at_mut(OWN_KEYS.len());
        let (incidents, wire) = rest.split_at_mut(Incident::KEYS.len());
        incidents.copy_from_slice(&Incident::KEYS);
        own.copy_from_slice(&OWN_KEYS);
        wire.copy_from_slice(WireOptions::KEYS);
        keys
    };

    /// Takes one `key=value` of a device string.
    pub fn set(&mut self, key: &str, value: &str) -> Result<(), Error> {
        let refuse = |why: &str| Error::Option(format!("{key}={value}: {why}"));
        let repeated = match key {
            "profile" => {
                let profile = PROFILES.iter().find(|profile| profile.name == value);
                let profile = profile.ok_or_else(|| {
                    let names = PROFILES.map(|profile| profile.name).join(", ");
                    refuse(&format!("expected one of {names}"))
                })?;
                self.profile.replace(profile).is_some()
            }
            "mac" => self.mac.replace(parse_mac(value).map_err(refuse)?).is_some(),
            "bad_crc" => {
                self.bad_crc.replace(fraction(value).map_err(|why| refuse(&why))?).is_some()
            }
            "timing" => match value {
                "prompt" | "irregular" => self.irregular.replace(value == "irregular").is_some(),
                _ => return Err(refuse("expected prompt or irregular")),
            },
            "fail" => {
                let named = |opcode: &Opcode| {
                    opcode.name().is_some_and(|name| name.eq_ignore_ascii_case(value))
                };
                let opcode = (0..OPCODE_LIMIT).map(Opcode).find(named);
                let opcode =
                    opcode.ok_or_else(|| refuse("expected a command, such as CREATE_CQ"))?;
                self.failing.replace(opcode).is_some()
            }
            "health" => match value {
                "ok" | "warning" => self.has_warning.replace(value == "warning").is_some(),
                _ => return Err(refuse("expected ok or warning")),
            },
            "link_delay" | "link_modes" | "uplink_follow" | "peer_speed" | "peer_fec" => {
                self.link.set(key, value).map_err(|why| refuse(&why))?
            }
            "roce" => match value {
                "on" | "off" => self.roce.replace(value == "on").is_some(),
                _ => return Err(refuse("expected on or off")),
            },
            "pcie" => self.pcie.replace(value.parse().map_err(refuse)?).is_some(),
            _ if let Some(place) = Incident::KEYS.iter().position(|known| *known == key)
                && let Some(incident) = Incident::parse(key, value) =>
            {
                self.incidents[place].replace(incident.map_err(|why| refuse(&why))?).is_some()
            }
            _ if self.wire.set(key, value)? => {
                self.shared_wire |= matches!(key, "link" | "tap");
                false
            }
            _ => {
                let known = Self::KEYS.join(", ");
                return Err(refuse(&format!("unknown option; the model takes {known}")));
            }
        };
        if repeated { Err(refuse("the option is given twice")) } else { Ok(()) }
    }

    /// The options that concern the wire.
    pub fn wire(&self) -> &WireOptions {
        &self.wire
    }

    /// Leaves the file of `tx_pcap=` as it is until `outputs` begin.
    pub fn defer_outputs(&mut self, outputs: &PendingOutputs) {
        self.wire.deferral = outputs.deferral();
    }

    /// Whether they wait for a [`PendingOutputs`] that has not begun.
    #[doc(hidden)]
    pub fn defers_outputs(&self) -> bool {
        self.wire.deferral.is_pending()
    }

    pub(crate) fn profile(&self) -> &'static Profile {
        let profile = self.profile.unwrap_or(PROFILES[0]);
        if self.roce == Some(false) { profile.without_roce() } else { profile }
    }

    /// The command whose first use is to fail.
    pub(crate) fn failing(&self) -> Option<Opcode> {
        self.failing
    }

    /// What the health buffer holds from the start.
    pub(crate) fn warning(&self) -> Option<HealthSyndrome> {
        (self.has_warning == Some(true)).then_some(HealthSyndrome::HIGH_TEMP_ERR)
    }

    pub(crate) fn link(&self) -> Link {
        self.link.link(self.profile(), self.incidents.into_iter().flatten())
    }

    /// The PCIe link as it has trained.
    pub(crate) fn pcie(&self) -> Pcie {
        self.pcie.unwrap_or(Pcie::CAPABLE)
    }

    pub(crate) fn corruption(&self) -> Corruption {
        Corruption { next: 0, chance: self.bad_crc.unwrap_or(0.0), seed: self.wire.seed() }
    }

    pub(crate) fn timing(&self) -> Timing {
        if self.irregular == Some(true) {
            Timing::irregular(self.wire.seed())
        } else {
            Timing::PROMPT
        }
    }

    /// The address of a new NIC: the one asked for, or else the next of this process.
    pub(crate) fn assign_mac(&self) -> Mac {
        static NEXT: AtomicU16 = AtomicU16::new(1);
        self.mac.unwrap_or_else(|| {
            let [high, low] = NEXT.fetch_add(1, Ordering::Relaxed).to_be_bytes();
            let mut mac = [LOCAL_UNICAST, 0xc5, 0, 0, high, low];
            if self.shared_wire {
                // Random bytes, since process ids repeat across containers.
                fastrand::Rng::with_seed(fastrand::u64(..) ^ u64::from(std::process::id()))
                    .fill(&mut mac[1..4]);
            }
            mac
        })
    }
}

fn parse_mac(text: &str) -> Result<Mac, &'static str> {
    let byte = |part: &str| {
        let is_hex = part.len() == 2 && part.bytes().all(|digit| digit.is_ascii_hexdigit());
        u8::from_str_radix(part, 16).ok().filter(|_| is_hex)
    };
    let bytes: Option<Vec<u8>> = text.split([':', '-']).map(byte).collect();
    let mac = bytes.and_then(|bytes| Mac::try_from(bytes).ok());
    let mac = mac.ok_or("expected six hexadecimal bytes, such as 02:00:00:00:00:01")?;
    if MacKind::of(&mac) == MacKind::Unicast && mac != Mac::default() {
        Ok(mac)
    } else {
        Err("a port's address must be unicast and not zero")
    }
}
