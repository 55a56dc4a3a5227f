//! The environment variables `FI_CXPMD_*`.

use std::ffi::OsString;
use std::ops::RangeInclusive;
use std::time::Duration;

use cxpmd::DeviceSpec;

/// The most entries of `FI_CXPMD_DEVICES`. Each is limited as any device string is.
pub const MAX_DEVICES: usize = 1024;

/// What the environment asks for.
#[derive(Clone, Debug)]
pub struct Settings {
    /// The devices to try, in order. If it is empty, the process looks for cards.
    pub devices: Vec<DeviceSpec>,
    /// The DCIs of each endpoint.
    pub dcis: usize,
    /// The ACK timeout, in verbs' encoding.
    pub timeout: u8,
    /// How long a closing endpoint keeps its DCT, to repeat ACKs that were lost.
    pub time_wait: Duration,
    /// The length from which registering a message costs less than copying it.
    pub zero_copy_min: usize,
    /// The bytes of unexpected messages at which an endpoint withholds credit.
    pub unexpected_max: usize,
}

impl Settings {
    /// Reads the variables that `variable` gives. One that is blank counts as unset.
    pub fn read(variable: impl Fn(&str) -> Option<OsString>) -> Result<Self, String> {
        let text = |name: &str| variable(name).unwrap_or_default().to_string_lossy().into_owned();
        let number = |name, range: RangeInclusive<usize>, default| match text(name).trim() {
            "" => Ok(default),
            text => text.parse().ok().filter(|it| range.contains(it)).ok_or_else(|| {
                format!("{name} is {text:?}; expected {} to {}", range.start(), range.end())
            }),
        };
        Ok(Self {
            devices: devices(&text("FI_CXPMD_DEVICES"))
                .map_err(|why| format!("FI_CXPMD_DEVICES: {why}"))?,
            dcis: number("FI_CXPMD_DCIS", 1..=64, 8)?,
            timeout: number("FI_CXPMD_TIMEOUT", 1..=31, 16)? as u8,
            time_wait: Duration::from_millis(number("FI_CXPMD_TIME_WAIT", 0..=60_000, 0)? as u64),
            zero_copy_min: number("FI_CXPMD_ZERO_COPY_MIN", 0..=1 << 48, 256 << 10)?,
            unexpected_max: number("FI_CXPMD_UNEXPECTED_MAX", 1..=1 << 48, 64 << 20)?,
        })
    }
}

fn devices(list: &str) -> Result<Vec<DeviceSpec>, String> {
    let entries = list.split(';').map(str::trim).filter(|entry| !entry.is_empty());
    if entries.clone().count() > MAX_DEVICES {
        return Err(format!("it names more than {MAX_DEVICES} devices"));
    }
    entries.map(|entry| entry.parse().map_err(|error: cxpmd::Error| error.to_string())).collect()
}
