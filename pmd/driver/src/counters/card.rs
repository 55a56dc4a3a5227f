//! The counters that the card keeps for a function and its physical port. They are never cleared,
//! and may have counted for an earlier user, so the driver subtracts their values at the start.

use std::collections::BTreeMap;

use cxpmd_prm::{
    Bits, CounterGroup, Opcode, RegisterAccess, RegisterId, Status, cmd_hca_cap, ppcnt_reg,
    query_vnic_env_in, query_vnic_env_out, query_vport_counter_in, query_vport_counter_out,
};

use crate::error::{Error, Result};
use crate::firmware::{Command, PORT};
use crate::resources::Function;

pub(super) const PRIORITIES: u8 = 8;

/// Counters that one command reads.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Source {
    Vport,
    Diagnostics,
    Ieee802_3,
    Rfc2863,
    Rfc2819,
    Priority(u8),
}

impl Source {
    pub fn all() -> impl Iterator<Item = Self> {
        let single =
            [Self::Vport, Self::Diagnostics, Self::Ieee802_3, Self::Rfc2863, Self::Rfc2819];
        single.into_iter().chain((0..PRIORITIES).map(Self::Priority))
    }

    /// `None` if the function cannot read them.
    fn read(self, function: &Function) -> Result<Option<Vec<u8>>> {
        let caps = function.capabilities();
        let has_diagnostics = [
            cmd_hca_cap::NIC_RECEIVE_STEERING_DISCARD,
            cmd_hca_cap::ETH_WQE_TOO_SMALL,
            cmd_hca_cap::VNIC_ENV_INT_RQ_OOB,
        ];
        let counters = match self {
            Self::Vport if caps.general.has(cmd_hca_cap::VPORT_COUNTERS) => vport(function),
            Self::Diagnostics if has_diagnostics.iter().any(|&cap| caps.general.has(cap)) => {
                diagnostics(function)
            }
            _ if !caps.owns_port() => return Ok(None),
            Self::Ieee802_3 => port(function, CounterGroup::IEEE_802_3_COUNTERS, 0),
            Self::Rfc2863 => port(function, CounterGroup::RFC_2863_COUNTERS, 0),
            Self::Rfc2819 => port(function, CounterGroup::RFC_2819_COUNTERS, 0),
            Self::Priority(priority) => {
                port(function, CounterGroup::PER_PRIORITY_COUNTERS, priority)
            }
            Self::Vport | Self::Diagnostics => return Ok(None),
        };
        counters.map(Some)
    }
}

/// The value of each source that the function can read, at one time.
pub(super) struct Reading(BTreeMap<Source, Vec<u8>>);

impl Reading {
    /// Reads every source. One that this firmware does not know is unavailable from then on.
    pub fn first(function: &Function) -> Result<Self> {
        let unknown = [Status::BAD_OP_ERR, Status::BAD_PARAM_ERR].map(|status| Some(status.0));
        let mut sources = BTreeMap::new();
        for source in Source::all() {
            match source.read(function) {
                Err(Error::Command(error)) if unknown.contains(&error.status()) => {
                    tracing::debug!("some counters are unavailable: {error}");
                }
                counters => sources.extend(counters?.map(|counters| (source, counters))),
            }
        }
        Ok(Self(sources))
    }

    pub fn get(&self, source: Source, field: Bits) -> Option<u64> {
        self.0.get(&source).map(|counters| field.get(counters))
    }

    /// Reads `sources` again, and returns a function that gives the increase of any of their
    /// counters.
    pub fn since<S: IntoIterator<Item = Source>>(
        &self,
        function: &Function,
        sources: S,
    ) -> Result<impl Fn(Source, Bits) -> Option<u64> + use<'_, S>> {
        let mut now = BTreeMap::new();
        for source in sources.into_iter().filter(|source| self.0.contains_key(source)) {
            now.extend(source.read(function)?.map(|counters| (source, counters)));
        }
        Ok(move |source, field: Bits| {
            let (first, now) = (self.get(source, field)?, field.get(now.get(&source)?));
            // 64 bits never wrap: someone has cleared the counter.
            let was_cleared = field.width == 64 && now < first;
            Some(if was_cleared { now } else { now.wrapping_sub(first) & field.max() })
        })
    }
}

/// The 64-bit PPCNT counter whose upper half is the field `high`.
pub(super) const fn wide(high: Bits) -> Bits {
    Bits::new(high.offset, 64)
}

fn vport(function: &Function) -> Result<Vec<u8>> {
    let query = Command::new(Opcode::QUERY_VPORT_COUNTER, query_vport_counter_in::BYTES);
    function.control.execute(query.reply(query_vport_counter_out::BYTES))
}

fn diagnostics(function: &Function) -> Result<Vec<u8>> {
    let query = Command::new(Opcode::QUERY_VNIC_ENV, query_vnic_env_in::BYTES);
    let reply = function.control.execute(query.reply(query_vnic_env_out::BYTES))?;
    Ok(query_vnic_env_out::VPORT_ENV.of(&reply).to_vec())
}

fn port(function: &Function, group: CounterGroup, priority: u8) -> Result<Vec<u8>> {
    let mut query = [0; ppcnt_reg::BYTES];
    ppcnt_reg::LOCAL_PORT.set(&mut query, PORT);
    ppcnt_reg::GRP.set(&mut query, group);
    ppcnt_reg::PRIO_TC.set(&mut query, priority);
    let register = function.control.register(RegisterAccess::READ, RegisterId::PPCNT, &query)?;
    Ok(ppcnt_reg::COUNTER_SET.of(&register).to_vec())
}
