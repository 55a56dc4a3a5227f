//! The firmware's own reason for a link that is down, and the power of the slot.

use std::fmt;

use cxpmd_prm::{
    PddrPage, RegisterAccess, RegisterId, cmd_hca_cap, pddr_reg, pddr_troubleshooting_page as page,
};

use self::LinkDownCause as Cause;
use super::module::printable;
use super::{admin, link};
use crate::control::{PowerAnswer, PowerQuery, SlotPower};
use crate::error::{Error, Result};
use crate::firmware::PORT;
use crate::resources::Function;

/// The status with which the firmware finds nothing wrong.
const NO_ISSUE: u32 = 0;

/// What keeps a link down, in the groups that `ethtool` has.
#[doc(alias = "ethtool_link_ext_state")]
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum LinkDownCause {
    /// The port or its module was turned off.
    Disabled,
    /// Autonegotiation failed, or found no partner.
    Autonegotiation,
    /// Link training failed.
    Training,
    /// The two ends code their signal differently, as with different FEC.
    LogicalMismatch,
    /// The signal is bad or missing.
    BadSignal,
    /// The cage is empty.
    NoCable,
    /// The cable or module is unsupported or broken.
    Cable,
    /// The module's EEPROM is bad.
    Eeprom,
    /// Calibration failed.
    Calibration,
    /// The module or the card needs more power than it can have.
    PowerBudget,
    /// The module is too hot.
    Overheat,
    /// Anything else. A later release may give it a cause of its own.
    Other,
}

impl LinkDownCause {
    /// A name for scripts, such as `no_cable`.
    pub fn name(self) -> &'static str {
        self.words().0
    }

    /// What to try.
    pub fn advice(self) -> &'static str {
        self.words().1
    }

    fn words(self) -> (&'static str, &'static str) {
        match self {
            Self::Disabled => ("disabled", "set the link up"),
            Self::Autonegotiation => {
                ("autonegotiation", "check that the other end is up, at the same speed and FEC")
            }
            Self::Training => ("training", "check the other end, and try another cable"),
            Self::LogicalMismatch => ("logical_mismatch", "give both ends the same speed and FEC"),
            Self::BadSignal => ("bad_signal", "clean and reseat the cable, or replace it"),
            Self::NoCable => ("no_cable", "plug a cable in"),
            Self::Cable => ("cable", "reseat the module, or use one that the card supports"),
            Self::Eeprom => ("eeprom", "reseat or replace the module"),
            Self::Calibration => ("calibration", "take the link down and up"),
            Self::PowerBudget => ("power_budget", "use another slot, or a module that draws less"),
            Self::Overheat => ("overheat", "give the card more airflow"),
            Self::Other => ("other", "check the cable and the other end"),
        }
    }
}

/// The statuses that Linux's mlx5 knows, in its groups, and others that mstflint lists.
const STATUSES: &[(&[u32], Cause, &str)] = &[
    (&[1], Cause::Disabled, "the port is administratively down"),
    (&[1033], Cause::Disabled, "the host's management has taken the port down"),
    (&[1034], Cause::Disabled, "the module is disabled"),
    (&[2], Cause::Autonegotiation, "autonegotiation detects no partner"),
    (&[3], Cause::Autonegotiation, "autonegotiation gets no acknowledgement"),
    (&[4], Cause::Autonegotiation, "autonegotiation failed to exchange a next page"),
    (&[36], Cause::Autonegotiation, "no partner is detected at the forced speed"),
    (&[38], Cause::Autonegotiation, "the partner does not have the forced FEC"),
    (&[39], Cause::Autonegotiation, "the partner has no speed in common"),
    (&[60], Cause::Autonegotiation, "no partner has been detected for a long time"),
    (&[5], Cause::Training, "link training gets no frame lock"),
    (&[6], Cause::Training, "link training timed out"),
    (&[7], Cause::Training, "the partner's receiver does not become ready"),
    (&[8], Cause::Training, "link training failed"),
    (&[14], Cause::Training, "the partner signals a remote fault"),
    (&[9], Cause::LogicalMismatch, "the PCS gets no block lock"),
    (&[10], Cause::LogicalMismatch, "the PCS gets no lock on the alignment markers"),
    (&[11], Cause::LogicalMismatch, "the PCS cannot align the lanes"),
    (&[12], Cause::LogicalMismatch, "BASE-R FEC is not locked"),
    (&[13], Cause::LogicalMismatch, "RS FEC is not locked"),
    (&[15, 48, 49, 52], Cause::BadSignal, "the signal is bad"),
    (&[17], Cause::BadSignal, "the signal has many errors"),
    (&[42], Cause::BadSignal, "the signal has an unsupported rate"),
    (&[57], Cause::BadSignal, "no signal is detected"),
    (&[1024], Cause::NoCable, "no cable is plugged in"),
    (&[16, 20, 29, 1029], Cause::Cable, "the cable is unsupported"),
    (
        &[24, 25, 26, 27, 28, 30, 31, 32],
        Cause::Cable,
        "the cable does not suit the port's protocol",
    ),
    (&[1025], Cause::Cable, "a long-range module of another maker is unsupported"),
    (&[1026], Cause::Cable, "the module's I2C bus is stuck"),
    (&[1028], Cause::Cable, "the module's part number is not allowed"),
    (&[1031], Cause::Cable, "the cable is shorted"),
    (&[1027], Cause::Eeprom, "the module's EEPROM is bad or unsupported"),
    (&[23], Cause::Calibration, "calibration failed"),
    (&[1032], Cause::PowerBudget, "the module exceeds the power budget"),
    (&[1035, 1040], Cause::PowerBudget, "the slot gives too little power"),
    (&[1030], Cause::Overheat, "the module is overheated"),
    (&[128, 1023], Cause::Other, "the firmware has found no reason yet"),
];

/// Why the firmware thinks that a link is down. It prints as one line, with advice.
#[doc(alias("PDDR", "ethtool_link_ext_state_info"))]
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct LinkDownReason {
    /// Its group.
    pub cause: LinkDownCause,
    /// The firmware's status opcode, as `mlxlink` shows it.
    pub code: u32,
    /// What that means. For a code that cxpmd does not know, it is the firmware's own message.
    pub description: String,
}

impl LinkDownReason {
    fn new(code: u32, message: &[u8]) -> Self {
        let (cause, description) = match STATUSES.iter().find(|known| known.0.contains(&code)) {
            Some(&(_, cause, description)) => (cause, description.into()),
            None => {
                let text = message.split(|&byte| byte == 0).next().and_then(printable);
                (Cause::Other, text.unwrap_or_else(|| "an unknown reason".into()))
            }
        };
        Self { cause, code, description }
    }
}

impl fmt::Display for LinkDownReason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} (status {}); {}", self.description, self.code, self.cause.advice())
    }
}

pub(crate) fn link_down_reason(function: &Function) -> Result<Option<LinkDownReason>> {
    admin::require_port(function, "the diagnosis of the link")?;
    if link::query(function)?.up {
        return Ok(None);
    }
    let mut query = [0; pddr_reg::BYTES];
    pddr_reg::LOCAL_PORT.set(&mut query, PORT);
    pddr_reg::PAGE_SELECT.set(&mut query, PddrPage::TROUBLESHOOTING_INFO_PAGE);
    let reply = read_if_offered(function, RegisterId::PDDR, &query, "diagnose the link")?;
    let found = pddr_reg::PAGE_DATA.of(&reply);
    let code = page::STATUS_OPCODE.get32(found);
    Ok((code != NO_ISSUE).then(|| LinkDownReason::new(code, page::STATUS_MESSAGE.of(found))))
}

pub(crate) fn slot_power(function: &Function) -> Result<Option<SlotPower>> {
    admin::require_port(function, "the slot's power")?;
    if !function.capabilities().general.has(cmd_hca_cap::MCAM_REG) {
        return Ok(None);
    }
    let mut query = PowerQuery::IsOffered;
    loop {
        match query.answer(&function.control.execute(query.command())?) {
            PowerAnswer::Next(next) => query = next,
            PowerAnswer::Done(power) => return Ok(power),
        }
    }
}

/// Reads a register that Linux tries without asking for a capability, and that old firmware lacks.
pub(super) fn read_if_offered(
    function: &Function,
    id: RegisterId,
    query: &[u8],
    purpose: &str,
) -> Result<Vec<u8>> {
    function.control.register(RegisterAccess::READ, id, query).map_err(|error| {
        if error.is_refusal() {
            Error::Unsupported(format!("the firmware will not {purpose} with {id}: {error}"))
        } else {
            error
        }
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_message_of_an_unknown_status_stays_one_line_of_text() {
        let reason = LinkDownReason::new(2000, b"Laser \x1b[2J\n\xff \0stale");
        assert_eq!(reason.description, r"Laser \x1b[2J\x0a\xff");
        assert_eq!(LinkDownReason::new(2000, &[0; 4]).description, "an unknown reason");
    }
}
