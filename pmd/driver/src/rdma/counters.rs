//! RDMA's counters, under the names that Linux gives them in `hw_counters` and `ethtool -S`.

use std::collections::btree_map::{BTreeMap, Entry};
use std::fmt;
use std::ops::Sub;
use std::sync::{Arc, Mutex};

use cxpmd_prm::{
    Bits, Opcode, cmd_hca_cap as general, query_cong_statistics_in, query_cong_statistics_out,
    query_q_counter_in, query_q_counter_out as queue, query_vport_counter_in,
    query_vport_counter_out as vport, traffic_counter,
};

use crate::control::Object;
use crate::counters::{self, Totals};
use crate::error::{Error, Result};
use crate::firmware::Command;
use crate::port::Vport;
use crate::resources::Function;
use crate::sync::lock;

type Group = &'static [(&'static str, Bits)];

/// Each group of queue counters, with the capability that it needs.
const QUEUE_GROUPS: [(Option<Bits>, Group); 5] = [
    (
        None,
        &[
            ("rx_write_requests", queue::RX_WRITE_REQUESTS),
            ("rx_read_requests", queue::RX_READ_REQUESTS),
            ("rx_atomic_requests", queue::RX_ATOMIC_REQUESTS),
            ("rx_dct_connect", queue::RX_DCT_CONNECT),
            ("out_of_buffer", queue::OUT_OF_BUFFER),
        ],
    ),
    (Some(general::OUT_OF_SEQ_CNT), &[("out_of_sequence", queue::OUT_OF_SEQUENCE)]),
    (
        Some(general::RETRANSMISSION_Q_COUNTERS),
        &[
            ("duplicate_request", queue::DUPLICATE_REQUEST),
            ("rnr_nak_retry_err", queue::RNR_NAK_RETRY_ERR),
            ("packet_seq_err", queue::PACKET_SEQ_ERR),
            ("implied_nak_seq_err", queue::IMPLIED_NAK_SEQ_ERR),
            ("local_ack_timeout_err", queue::LOCAL_ACK_TIMEOUT_ERR),
        ],
    ),
    (
        Some(general::ENHANCED_ERROR_Q_COUNTERS),
        &[
            ("resp_local_length_error", queue::RESP_LOCAL_LENGTH_ERROR),
            ("resp_cqe_error", queue::RESP_CQE_ERROR),
            ("req_cqe_error", queue::REQ_CQE_ERROR),
            ("req_remote_invalid_request", queue::REQ_REMOTE_INVALID_REQUEST),
            ("req_remote_access_errors", queue::REQ_REMOTE_ACCESS_ERRORS),
            ("resp_remote_access_errors", queue::RESP_REMOTE_ACCESS_ERRORS),
            ("resp_cqe_flush_error", queue::RESP_CQE_FLUSH_ERROR),
            ("req_cqe_flush_error", queue::REQ_CQE_FLUSH_ERROR),
            ("req_transport_retries_exceeded", queue::REQ_TRANSPORT_RETRIES_EXCEEDED),
            ("req_rnr_retries_exceeded", queue::REQ_RNR_RETRIES_EXCEEDED),
        ],
    ),
    (
        Some(general::ROCE_ACCL),
        &[
            ("roce_adp_retrans", queue::ROCE_ADP_RETRANS),
            ("roce_adp_retrans_to", queue::ROCE_ADP_RETRANS_TO),
            ("roce_slow_restart", queue::ROCE_SLOW_RESTART),
            ("roce_slow_restart_cnps", queue::ROCE_SLOW_RESTART_CNPS),
            ("roce_slow_restart_trans", queue::ROCE_SLOW_RESTART_TRANS),
        ],
    ),
];

/// A 64-bit counter that the layout gives as a high and a low field.
const fn both_halves(high: Bits) -> Bits {
    Bits::new(high.offset, 64)
}

const CONGESTION: Group = &[
    ("rp_cnp_ignored", both_halves(query_cong_statistics_out::RP_CNP_IGNORED_HIGH)),
    ("rp_cnp_handled", both_halves(query_cong_statistics_out::RP_CNP_HANDLED_HIGH)),
    (
        "np_ecn_marked_roce_packets",
        both_halves(query_cong_statistics_out::NP_ECN_MARKED_ROCE_PACKETS_HIGH),
    ),
    ("np_cnp_sent", both_halves(query_cong_statistics_out::NP_CNP_SENT_HIGH)),
];

const TRAFFIC: Group = &[
    ("rx_vport_rdma_unicast_packets", vport::RECEIVED_IB_UNICAST.field(traffic_counter::PACKETS)),
    ("rx_vport_rdma_unicast_bytes", vport::RECEIVED_IB_UNICAST.field(traffic_counter::OCTETS)),
    (
        "tx_vport_rdma_unicast_packets",
        vport::TRANSMITTED_IB_UNICAST.field(traffic_counter::PACKETS),
    ),
    ("tx_vport_rdma_unicast_bytes", vport::TRANSMITTED_IB_UNICAST.field(traffic_counter::OCTETS)),
];

/// Counters by name, as they were at one time. Those that the function cannot read are absent.
/// Subtract an earlier reading to see what has happened since.
#[doc(alias = "hw_counters")]
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Counters(Vec<(&'static str, u64)>);

impl Counters {
    /// The counter that Linux calls `name`.
    pub fn get(&self, name: &str) -> Option<u64> {
        self.iter().find_map(|(known, value)| (known == name).then_some(value))
    }

    /// Each name and value, in Linux's order.
    pub fn iter(&self) -> impl Iterator<Item = (&'static str, u64)> {
        self.0.iter().copied()
    }

    fn of_queues(function: &Function, read: impl Fn(Bits) -> u64) -> Self {
        let caps = &function.capabilities().general;
        let offered =
            QUEUE_GROUPS.iter().filter(|(needs, _)| needs.is_none_or(|cap| caps.has(cap)));
        Self(offered.flat_map(|group| group.1).map(|&(name, field)| (name, read(field))).collect())
    }

    fn add(&mut self, function: &Function, group: Group, query: Command) -> Result<()> {
        let reply = function.control.execute(query)?;
        self.0.extend(group.iter().map(|&(name, field)| (name, field.get(&reply))));
        Ok(())
    }

    /// Adds the RDMA traffic of a vport, or with `None` of the function itself.
    fn add_traffic(&mut self, function: &Function, other: Option<u16>) -> Result<()> {
        if !function.capabilities().general.has(general::VPORT_COUNTERS) {
            return Ok(());
        }
        let query = Command::new(Opcode::QUERY_VPORT_COUNTER, query_vport_counter_in::BYTES)
            .with(query_vport_counter_in::OTHER_VPORT, other.is_some())
            .with(query_vport_counter_in::VPORT_NUMBER, other.unwrap_or(0));
        self.add(function, TRAFFIC, query.reply(vport::BYTES))
    }

    /// Adds the function's congestion and RDMA traffic counters.
    pub(super) fn with_function(mut self, function: &Function) -> Result<Self> {
        if function.capabilities().general.has(general::CC_QUERY_ALLOWED) {
            let query =
                Command::new(Opcode::QUERY_CONG_STATISTICS, query_cong_statistics_in::BYTES);
            self.add(function, CONGESTION, query.reply(query_cong_statistics_out::BYTES))?;
        }
        self.add_traffic(function, None)?;
        Ok(self)
    }
}

impl Sub for &Counters {
    type Output = Counters;

    fn sub(self, earlier: Self) -> Counters {
        let since =
            |(name, now): (_, u64)| (name, now.saturating_sub(earlier.get(name).unwrap_or(0)));
        Counters(self.iter().map(since).collect())
    }
}

/// A set of mlx5's queue counters (`q_counter`), for the queue pairs and targets that are created
/// with it. The control thread widens them to 64 bits. Clones share the set.
#[doc(alias = "q_counter")]
#[derive(Clone)]
pub struct CounterSet {
    set: Arc<counters::CounterSet>,
    vport: Arc<Vport>,
}

impl CounterSet {
    pub(crate) fn new(vport: &Arc<Vport>) -> Result<Self> {
        let set = Arc::new(counters::CounterSet::new(&vport.function.control)?);
        Ok(Self { set, vport: Arc::clone(vport) })
    }

    /// The firmware object, or an error if the set belongs to another vport.
    pub(super) fn object(&self, vport: &Arc<Vport>) -> Result<&Arc<Object>> {
        let is_own = Arc::ptr_eq(&self.vport, vport);
        let foreign = || Error::Config("the counter set is another device's".into());
        is_own.then_some(&self.set.object).ok_or_else(foreign)
    }

    /// Queries the firmware for the current values.
    pub fn read(&self) -> Result<Counters> {
        Ok(Counters::of_queues(&self.vport.function, self.set.read()?))
    }
}

impl fmt::Debug for CounterSet {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("CounterSet").field("number", &self.set.object.number()).finish()
    }
}

/// The sums over all counter sets of each vport that has been asked about.
#[derive(Default)]
pub(super) struct VportTotals(Mutex<BTreeMap<u16, Arc<Totals>>>);

impl VportTotals {
    pub fn read(&self, function: &Function, vport: u16) -> Result<Counters> {
        let caps = &function.capabilities().general;
        let needed = [
            general::ESWITCH_MANAGER,
            general::Q_COUNTER_OTHER_VPORT,
            general::Q_COUNTER_AGGREGATION,
        ];
        if !needed.into_iter().all(|cap| caps.has(cap)) {
            return Err(Error::Unsupported(
                "only the e-switch's owner can read a vport's counters, and only with firmware \
                 that sums them"
                    .into(),
            ));
        }
        let query = Command::new(Opcode::QUERY_Q_COUNTER, query_q_counter_in::BYTES)
            .with(query_q_counter_in::OTHER_VPORT, true)
            .with(query_q_counter_in::VPORT_NUMBER, vport)
            .with(query_q_counter_in::AGGREGATE, true);
        let totals = match lock(&self.0).entry(vport) {
            Entry::Occupied(known) => Arc::clone(known.get()),
            Entry::Vacant(place) => {
                let first = Totals::resume(&function.control, query);
                Arc::clone(place.insert(first.map_err(|error| error.for_vport(vport))?))
            }
        };
        let mut counters = Counters::of_queues(function, totals.read(&function.control)?);
        counters.add_traffic(function, Some(vport))?;
        Ok(counters)
    }
}
