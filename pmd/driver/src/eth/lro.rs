//! The settings of large receive offload (LRO), which a port's TIRs have.

use cxpmd_prm::{
    LRO_SIZE_UNIT, PacketMerge, per_protocol_networking_offload_caps as offloads, tirc,
};

use super::{PortConfig, Tuning};
use crate::error::{Error, Result};
use crate::firmware::{Capabilities, Limits};

/// The most that precedes TCP in a frame that is merged: Ethernet with two tags, and IPv6.
const MAX_NETWORK_HEADERS: usize = 62;
/// The first buffer must hold all headers, for the driver to bring them up to date.
pub(super) const MIN_BUFFER_LEN: usize = 128;

#[derive(Clone, Copy)]
pub(super) struct Lro {
    units: u8,
    timeout_micros: u32,
}

impl Lro {
    pub fn check(config: &PortConfig, limits: &Limits) -> Result<()> {
        let Some(len) = config.lro else { return Ok(()) };
        if limits.max_lro_len == 0 {
            return Err(Error::Unsupported("the function has no LRO: it lacks lro_cap".into()));
        }
        let (least, most) = (config.max_frame_len().max(2 * LRO_SIZE_UNIT), limits.max_lro_len);
        if (least..=most).contains(&len) {
            return Ok(());
        }
        Err(Error::Config(format!(
            "LRO was asked to merge up to {len} bytes, and with this MTU it takes {least} to {most}"
        )))
    }

    pub fn of(caps: &Capabilities, config: &PortConfig, tuning: &Tuning) -> Result<Option<Self>> {
        let Some(len) = config.lro else { return Ok(None) };
        let periods = offloads::LRO_TIMER_SUPPORTED_PERIODS;
        let periods = Vec::from_iter((0..periods.len).map(|at| caps.ethernet.get(periods.at(at))));
        let timeout_micros = tuning.lro_timeout_micros.map_or(periods[0], |micros| micros as u32);
        if !periods.contains(&timeout_micros) {
            return Err(Error::Config(format!(
                "lro_timeout_usec={timeout_micros}: this card has the timeouts {periods:?}"
            )));
        }
        let counts_headers = caps.ethernet.has(offloads::LRO_MAX_MSG_SZ_MODE);
        let limit = len - if counts_headers { 0 } else { MAX_NETWORK_HEADERS };
        Ok(Some(Self { units: (limit / LRO_SIZE_UNIT) as u8, timeout_micros }))
    }

    pub fn describe(&self, context: &mut [u8]) {
        tirc::PACKET_MERGE_MASK.set(context, PacketMerge::IPV4_LRO.0 | PacketMerge::IPV6_LRO.0);
        tirc::LRO_MAX_IP_PAYLOAD_SIZE.set(context, self.units);
        tirc::LRO_TIMEOUT_PERIOD_USECS.set(context, self.timeout_micros);
    }
}
