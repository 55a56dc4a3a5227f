//! Extended statistics, under the names that `ethtool -S` has for them.

use cxpmd_prm::{
    Bits, Nested, cmd_hca_cap, eth_802_3_cntrs_grp_data_layout as ieee,
    eth_2819_cntrs_grp_data_layout as rfc2819, eth_2863_cntrs_grp_data_layout as rfc2863,
    eth_per_prio_grp_data_layout as priority, query_vport_counter_out as vport, traffic_counter,
    vnic_diagnostic_statistics as vnic,
};

use super::card::{PRIORITIES, Reading, Source, wide};
use super::{PortStats, RxStats, TxStats};
use crate::error::Result;
use crate::resources::Function;

/// One counter, by name.
#[doc(alias = "rte_eth_xstat")]
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Statistic {
    /// What Linux's mlx5 driver calls it.
    pub name: String,
    /// `None` if the function cannot read it.
    pub value: Option<u64>,
}

/// The name, the field, and the capability that it needs.
const DIAGNOSTICS: [(&str, Bits, Bits); 3] = [
    (
        "rx_steer_missed_packets",
        vnic::NIC_RECEIVE_STEERING_DISCARD,
        cmd_hca_cap::NIC_RECEIVE_STEERING_DISCARD,
    ),
    ("dev_internal_queue_oob", vnic::INTERNAL_RQ_OUT_OF_BUFFER, cmd_hca_cap::VNIC_ENV_INT_RQ_OOB),
    ("rx_oversize_pkts_buffer", vnic::ETH_WQE_TOO_SMALL, cmd_hca_cap::ETH_WQE_TOO_SMALL),
];

/// Each is followed by `_packets` and `_bytes`.
const VPORT: [(&str, Nested); 11] = [
    ("rx_vport_unicast", vport::RECEIVED_ETH_UNICAST),
    ("tx_vport_unicast", vport::TRANSMITTED_ETH_UNICAST),
    ("rx_vport_multicast", vport::RECEIVED_ETH_MULTICAST),
    ("tx_vport_multicast", vport::TRANSMITTED_ETH_MULTICAST),
    ("rx_vport_broadcast", vport::RECEIVED_ETH_BROADCAST),
    ("tx_vport_broadcast", vport::TRANSMITTED_ETH_BROADCAST),
    ("rx_vport_rdma_unicast", vport::RECEIVED_IB_UNICAST),
    ("tx_vport_rdma_unicast", vport::TRANSMITTED_IB_UNICAST),
    ("rx_vport_rdma_multicast", vport::RECEIVED_IB_MULTICAST),
    ("tx_vport_rdma_multicast", vport::TRANSMITTED_IB_MULTICAST),
    // Only older versions of Linux show it.
    ("rx_vport_error", vport::RECEIVED_ERRORS),
];

/// Each is followed by `_phy`.
const PHYSICAL: [(Source, &[(&str, Bits)]); 3] = [
    (
        Source::Ieee802_3,
        &[
            ("tx_packets", ieee::A_FRAMES_TRANSMITTED_OK_HIGH),
            ("rx_packets", ieee::A_FRAMES_RECEIVED_OK_HIGH),
            ("rx_crc_errors", ieee::A_FRAME_CHECK_SEQUENCE_ERRORS_HIGH),
            ("tx_bytes", ieee::A_OCTETS_TRANSMITTED_OK_HIGH),
            ("rx_bytes", ieee::A_OCTETS_RECEIVED_OK_HIGH),
            ("tx_multicast", ieee::A_MULTICAST_FRAMES_XMITTED_OK_HIGH),
            ("tx_broadcast", ieee::A_BROADCAST_FRAMES_XMITTED_OK_HIGH),
            ("rx_multicast", ieee::A_MULTICAST_FRAMES_RECEIVED_OK_HIGH),
            ("rx_broadcast", ieee::A_BROADCAST_FRAMES_RECEIVED_OK_HIGH),
            ("rx_in_range_len_errors", ieee::A_IN_RANGE_LENGTH_ERRORS_HIGH),
            ("rx_out_of_range_len", ieee::A_OUT_OF_RANGE_LENGTH_FIELD_HIGH),
            ("rx_oversize_pkts", ieee::A_FRAME_TOO_LONG_ERRORS_HIGH),
            ("rx_symbol_err", ieee::A_SYMBOL_ERROR_DURING_CARRIER_HIGH),
            ("tx_mac_control", ieee::A_MAC_CONTROL_FRAMES_TRANSMITTED_HIGH),
            ("rx_mac_control", ieee::A_MAC_CONTROL_FRAMES_RECEIVED_HIGH),
            ("rx_unsupported_op", ieee::A_UNSUPPORTED_OPCODES_RECEIVED_HIGH),
            ("rx_pause_ctrl", ieee::A_PAUSE_MAC_CTRL_FRAMES_RECEIVED_HIGH),
            ("tx_pause_ctrl", ieee::A_PAUSE_MAC_CTRL_FRAMES_TRANSMITTED_HIGH),
        ],
    ),
    (
        Source::Rfc2863,
        &[
            ("rx_discards", rfc2863::IF_IN_DISCARDS_HIGH),
            ("tx_discards", rfc2863::IF_OUT_DISCARDS_HIGH),
            ("tx_errors", rfc2863::IF_OUT_ERRORS_HIGH),
        ],
    ),
    (
        Source::Rfc2819,
        &[
            ("rx_undersize_pkts", rfc2819::ETHER_STATS_UNDERSIZE_PKTS_HIGH),
            ("rx_fragments", rfc2819::ETHER_STATS_FRAGMENTS_HIGH),
            ("rx_jabbers", rfc2819::ETHER_STATS_JABBERS_HIGH),
            ("rx_64_bytes", rfc2819::ETHER_STATS_PKTS64OCTETS_HIGH),
            ("rx_65_to_127_bytes", rfc2819::ETHER_STATS_PKTS65TO127OCTETS_HIGH),
            ("rx_128_to_255_bytes", rfc2819::ETHER_STATS_PKTS128TO255OCTETS_HIGH),
            ("rx_256_to_511_bytes", rfc2819::ETHER_STATS_PKTS256TO511OCTETS_HIGH),
            ("rx_512_to_1023_bytes", rfc2819::ETHER_STATS_PKTS512TO1023OCTETS_HIGH),
            ("rx_1024_to_1518_bytes", rfc2819::ETHER_STATS_PKTS1024TO1518OCTETS_HIGH),
            ("rx_1519_to_2047_bytes", rfc2819::ETHER_STATS_PKTS1519TO2047OCTETS_HIGH),
            ("rx_2048_to_4095_bytes", rfc2819::ETHER_STATS_PKTS2048TO4095OCTETS_HIGH),
            ("rx_4096_to_8191_bytes", rfc2819::ETHER_STATS_PKTS4096TO8191OCTETS_HIGH),
            ("rx_8192_to_10239_bytes", rfc2819::ETHER_STATS_PKTS8192TO10239OCTETS_HIGH),
        ],
    ),
];

/// The direction, and what follows `prioN`.
const PRIORITY_TRAFFIC: [(&str, &str, Bits); 5] = [
    ("rx", "bytes", priority::RX_OCTETS_HIGH),
    ("rx", "packets", priority::RX_FRAMES_HIGH),
    ("rx", "discards", priority::RX_DISCARDS_HIGH),
    ("tx", "bytes", priority::TX_OCTETS_HIGH),
    ("tx", "packets", priority::TX_FRAMES_HIGH),
];

/// The direction, and what follows `prioN` or `global`.
const PAUSES: [(&str, &str, Bits); 5] = [
    ("rx", "pause", priority::RX_PAUSE_HIGH),
    ("rx", "pause_duration", priority::RX_PAUSE_DURATION_HIGH),
    ("tx", "pause", priority::TX_PAUSE_HIGH),
    ("tx", "pause_duration", priority::TX_PAUSE_DURATION_HIGH),
    ("rx", "pause_transition", priority::RX_PAUSE_TRANSITION_HIGH),
];

#[derive(Default)]
struct List(Vec<Statistic>);

impl List {
    fn add(&mut self, name: impl Into<String>, value: Option<u64>) {
        self.0.push(Statistic { name: name.into(), value });
    }

    fn add_rx(&mut self, prefix: &str, queue: &RxStats) {
        self.add(format!("{prefix}_packets"), Some(queue.packets));
        self.add(format!("{prefix}_bytes"), Some(queue.bytes));
        self.add(format!("{prefix}_wqe_err"), Some(queue.too_long));
        self.add(format!("{prefix}_buff_alloc_err"), Some(queue.pool_empty));
    }

    fn add_tx(&mut self, prefix: &str, dropped: &str, queue: &TxStats) {
        self.add(format!("{prefix}_packets"), Some(queue.packets));
        self.add(format!("{prefix}_bytes"), Some(queue.bytes));
        self.add(format!("{prefix}_{dropped}"), Some(queue.dropped()));
    }

    fn add_card(
        &mut self,
        function: &Function,
        has_pfc: bool,
        card: impl Fn(Source, Bits) -> Option<u64>,
    ) {
        self.add_vport(function, &card);
        self.add_physical(has_pfc, &card);
    }

    fn add_vport(&mut self, function: &Function, card: impl Fn(Source, Bits) -> Option<u64>) {
        let has = |capability| function.capabilities().general.has(capability);
        for (name, field, capability) in DIAGNOSTICS {
            self.add(name, card(Source::Diagnostics, field).filter(|_| has(capability)));
        }
        for (name, place) in VPORT {
            let count = |field| card(Source::Vport, place.field(field));
            self.add(format!("{name}_packets"), count(traffic_counter::PACKETS));
            self.add(format!("{name}_bytes"), count(traffic_counter::OCTETS));
        }
    }

    fn add_physical(&mut self, has_pfc: bool, card: impl Fn(Source, Bits) -> Option<u64>) {
        for (source, counters) in PHYSICAL {
            for &(name, high) in counters {
                self.add(format!("{name}_phy"), card(source, wide(high)));
            }
        }
        let mut add = |counters: &[(&str, &str, Bits)], scope: &str, number, applies: bool| {
            for &(direction, name, high) in counters {
                let count = card(Source::Priority(number), wide(high));
                self.add(format!("{direction}_{scope}_{name}"), count.filter(|_| applies));
            }
        };
        // The card counts global pauses as those of priority 0.
        add(&PAUSES, "global", 0, !has_pfc);
        for number in 0..PRIORITIES {
            let scope = format!("prio{number}");
            add(&PRIORITY_TRAFFIC, &scope, number, true);
            add(&PAUSES, &scope, number, has_pfc || number > 0);
        }
    }
}

/// The counters of the function and the physical port, as the card has them. `has_pfc` says how to
/// name the pause counters.
pub(crate) fn card_statistics(function: &Function, has_pfc: bool) -> Result<Vec<Statistic>> {
    let (reading, mut list) = (Reading::first(function)?, List::default());
    list.add_card(function, has_pfc, |source, field| reading.get(source, field));
    Ok(list.0)
}

/// A port's extended statistics. The names and their order are the same on every card, but for the
/// number of queues.
pub(super) fn statistics(
    function: &Function,
    stats: &PortStats,
    has_pfc: bool,
    card: impl Fn(Source, Bits) -> Option<u64>,
) -> Vec<Statistic> {
    let mut list = List::default();
    list.add_rx("rx", &stats.rx());
    list.add_tx("tx", "queue_dropped", &stats.tx());
    list.add("rx_out_of_buffer", Some(stats.drops.ring_full + stats.drops.pool_empty));
    list.add("rx_if_down_packets", Some(stats.drops.queue_stopped));
    list.add_card(function, has_pfc, card);
    for (number, queue) in stats.rx_queues.iter().enumerate() {
        list.add_rx(&format!("rx{number}"), queue);
    }
    for (number, queue) in stats.tx_queues.iter().enumerate() {
        list.add_tx(&format!("tx{number}"), "dropped", queue);
    }
    list.0
}
