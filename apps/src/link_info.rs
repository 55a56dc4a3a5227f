//! A link's state and settings, as `cx-tool link` and cx-testpmd's shell show them, and waiting
//! for it.

use std::thread;
use std::time::{Duration, Instant};

use cxpmd::{Device, Error, FecStatus, FlowControl, LinkDownCause, Trust};
use serde_json::{Map, Value, json};

use crate::{Interrupt, device_info};

/// The priorities of PFC.
pub const PRIORITIES: u8 = 8;

const CHECK_INTERVAL: Duration = Duration::from_millis(20);

/// How a wait for a link ended.
pub enum Waited {
    Up,
    /// With words that follow "the link is".
    Down(String),
    Interrupted,
}

/// Waits for the link, but not with an empty cage. `hint` ends the notice that says so.
pub fn wait(device: &Device, limit: Duration, hint: &str) -> Result<Waited, Error> {
    let (start, mut has_said) = (Instant::now(), false);
    while !device.link()?.up {
        let reason = device.link_down_reason().ok().flatten();
        if let Some(reason) = reason.filter(|reason| reason.cause == LinkDownCause::NoCable) {
            return Ok(Waited::Down(format!("down: {reason}")));
        }
        if start.elapsed() >= limit {
            let why = device_info::why_down(device)?;
            return Ok(Waited::Down(format!("still down after {limit:.0?}: {why}")));
        }
        if !std::mem::replace(&mut has_said, true) {
            tracing::info!("waiting up to {limit:.0?} for the link of {}{hint}", device.name());
        }
        if Interrupt::check().is_err() {
            return Ok(Waited::Interrupted);
        }
        thread::sleep(CHECK_INTERVAL);
    }
    Ok(Waited::Up)
}

/// One JSON object. What the function or its firmware cannot read is `null`.
pub fn gather(device: &Device) -> Result<Value, Error> {
    let (link, speeds) = (device.link()?, device.link_speeds()?);
    let flow_control = if_supported(device.flow_control())?;
    let trust = if_supported(device.trust())?;
    Ok(json!({
        "device": device.name(),
        "is_virtual_function": device.is_virtual_function(),
        "enabled": if_supported(device.is_link_enabled())?,
        "up": link.up,
        "down_reason": device_info::down_reason(device)?,
        "speed_mbps": link.speed_mbps,
        "autonegotiation": speeds.autonegotiation,
        "speeds": {
            "supported": speeds.supported,
            "advertised": speeds.advertised,
            "peer": speeds.peer,
        },
        "fec": if_supported(device.fec())?.as_ref().map(fec),
        "pause": flow_control.map(pause).map(|[rx, tx]| json!({ "rx": rx, "tx": tx })),
        "pfc": flow_control.map(|control| {
            let [rx, tx] = pfc(control).map(priorities);
            json!({ "rx": rx, "tx": tx })
        }),
        "trust": trust.map(|trust| if trust == Trust::Dscp { "dscp" } else { "pcp" }),
    }))
}

/// Whether global pause is on, for receiving and for sending.
pub fn pause(control: FlowControl) -> [bool; 2] {
    match control {
        FlowControl::Pause { rx, tx } => [rx, tx],
        FlowControl::Priority { .. } => [false; 2],
    }
}

/// The masks of the priorities with PFC, for receiving and for sending.
pub fn pfc(control: FlowControl) -> [u8; 2] {
    match control {
        FlowControl::Pause { .. } => [0; 2],
        FlowControl::Priority { rx, tx } => [rx, tx],
    }
}

pub fn priorities(mask: u8) -> Vec<u8> {
    (0..PRIORITIES).filter(|priority| mask & 1 << priority != 0).collect()
}

/// Sets global pause. Turning it on ends PFC, and turning it off leaves PFC as it is.
pub fn set_pause(device: &Device, [rx, tx]: [bool; 2]) -> Result<(), Error> {
    if pfc(device.flow_control()?) != [0; 2] {
        if !rx && !tx {
            return Ok(());
        }
        tracing::warn!("{}: pause replaces PFC, which is now off", device.name());
    }
    device.set_flow_control(FlowControl::Pause { rx, tx })
}

/// Sets PFC. Turning it on ends global pause, and turning it off leaves that as it is.
pub fn set_pfc(device: &Device, [rx, tx]: [u8; 2]) -> Result<(), Error> {
    let before = device.flow_control()?;
    if pfc(before) == [rx, tx] {
        return Ok(());
    }
    if pause(before) != [false; 2] {
        tracing::warn!("{}: PFC replaces pause, which is now off", device.name());
    }
    device.set_flow_control(FlowControl::Priority { rx, tx })
}

pub fn if_supported<T>(outcome: Result<T, Error>) -> Result<Option<T>, Error> {
    match outcome {
        Err(Error::Unsupported(_)) => Ok(None),
        outcome => outcome.map(Some),
    }
}

fn fec(status: &FecStatus) -> Value {
    let supported = status.supported.iter().map(|rate| {
        let modes = rate.modes.iter().map(ToString::to_string).collect();
        (format!("{}g_{}x", rate.speed_mbps / 1000, rate.lanes), modes)
    });
    json!({
        "configured": status.configured.to_string(),
        "active": status.active.map(|fec| fec.to_string()),
        "supported": supported.collect::<Map<_, _>>(),
    })
}
