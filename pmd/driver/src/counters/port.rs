//! A port's counters: its queues', and the card's count of frames that reached no queue.

use std::sync::Arc;

use cxpmd_prm::{
    Bits, CounterGroup, Opcode, RegisterAccess, RegisterId, cmd_hca_cap,
    eth_802_3_cntrs_grp_data_layout as ieee, ppcnt_reg, query_q_counter_out, query_vnic_env_in,
    query_vnic_env_out, vnic_diagnostic_statistics,
};

use super::{CounterSet, RxCounters, RxStats, TxCounters, TxStats};
use crate::Result;
use crate::eth::link::PORT;
use crate::firmware::Command;
use crate::resources::Function;

/// What a port has counted since it was opened. A counter that the function cannot read is `None`.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct PortStats {
    /// Each receive queue's counters.
    pub rx_queues: Vec<RxStats>,
    /// Each send queue's counters.
    pub tx_queues: Vec<TxStats>,
    /// Frames dropped because their queue had no buffer posted.
    pub out_of_buffer: u64,
    /// Frames dropped because no filter or rule took them.
    pub no_rule: Option<u64>,
    /// Frames that the physical port dropped as longer than its MTU.
    pub over_mtu: Option<u64>,
    /// Frames that the physical port dropped for a bad frame check sequence.
    pub bad_crc: Option<u64>,
}

impl PortStats {
    /// The sum over all receive queues.
    pub fn rx(&self) -> RxStats {
        self.rx_queues.iter().copied().sum()
    }

    /// The sum over all send queues.
    pub fn tx(&self) -> TxStats {
        self.tx_queues.iter().copied().sum()
    }
}

pub(crate) struct PortCounters {
    pub rx: Vec<Arc<RxCounters>>,
    pub tx: Vec<Arc<TxCounters>>,
    pub set: CounterSet,
    /// The card never clears these, and the port may have been used before.
    at_open: CardDrops,
}

impl PortCounters {
    pub fn new(function: &Function, rx_queues: usize, tx_queues: usize) -> Result<Self> {
        Ok(Self {
            rx: (0..rx_queues).map(|_| Arc::default()).collect(),
            tx: (0..tx_queues).map(|_| Arc::default()).collect(),
            set: CounterSet::new(&function.control)?,
            at_open: CardDrops::read(function)?,
        })
    }

    pub fn read(&self, function: &Function) -> Result<PortStats> {
        let now = CardDrops::read(function)?;
        let since_open = |count: fn(&CardDrops) -> Option<u64>| {
            Some(count(&now)?.saturating_sub(count(&self.at_open)?))
        };
        Ok(PortStats {
            out_of_buffer: self.set.read()?(query_q_counter_out::OUT_OF_BUFFER),
            no_rule: since_open(|drops| drops.no_rule),
            over_mtu: since_open(|drops| drops.over_mtu),
            bad_crc: since_open(|drops| drops.bad_crc),
            rx_queues: self.rx.iter().map(|queue| queue.snapshot()).collect(),
            tx_queues: self.tx.iter().map(|queue| queue.snapshot()).collect(),
        })
    }
}

struct CardDrops {
    no_rule: Option<u64>,
    over_mtu: Option<u64>,
    bad_crc: Option<u64>,
}

impl CardDrops {
    fn read(function: &Function) -> Result<Self> {
        let caps = function.capabilities();
        let counts_discards = caps.general.has(cmd_hca_cap::NIC_RECEIVE_STEERING_DISCARD);
        let no_rule = counts_discards.then(|| steering_discards(function)).transpose()?;
        let port = caps.owns_port().then(|| ieee_counters(function)).transpose()?;
        let wide = |high: Bits| port.as_ref().map(|group| Bits::new(high.offset, 64).get(group));
        Ok(Self {
            no_rule,
            over_mtu: wide(ieee::A_FRAME_TOO_LONG_ERRORS_HIGH),
            bad_crc: wide(ieee::A_FRAME_CHECK_SEQUENCE_ERRORS_HIGH),
        })
    }
}

fn steering_discards(function: &Function) -> Result<u64> {
    let query = Command::new(Opcode::QUERY_VNIC_ENV, query_vnic_env_in::BYTES);
    let reply = function.control.execute(query.reply(query_vnic_env_out::BYTES))?;
    let statistics = query_vnic_env_out::VPORT_ENV.of(&reply);
    Ok(vnic_diagnostic_statistics::NIC_RECEIVE_STEERING_DISCARD.get(statistics))
}

fn ieee_counters(function: &Function) -> Result<Vec<u8>> {
    let mut query = [0; ppcnt_reg::BYTES];
    ppcnt_reg::LOCAL_PORT.set(&mut query, PORT);
    ppcnt_reg::GRP.set(&mut query, CounterGroup::IEEE_802_3_COUNTERS);
    let register = function.control.register(RegisterAccess::READ, RegisterId::PPCNT, &query)?;
    Ok(ppcnt_reg::COUNTER_SET.of(&register).to_vec())
}
