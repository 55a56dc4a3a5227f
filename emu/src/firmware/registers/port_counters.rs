//! `PPCNT`: the physical port's counters.

use cxpmd_prm::{
    Bits, CounterGroup, eth_802_3_cntrs_grp_data_layout as ieee,
    eth_2819_cntrs_grp_data_layout as rfc2819, eth_2863_cntrs_grp_data_layout as rfc2863,
    eth_per_prio_grp_data_layout as per_priority, ppcnt_reg,
};

use super::Access;
use crate::hca::Hca;
use crate::hca::command::{Outcome, Refusal, require};
use crate::port::priority::PRIORITIES;
use crate::port::traffic::{MacKind, Tally};
use crate::port::{FCS_LEN, PortCounters};

/// Counter groups in which nothing that the model does would count.
const QUIET_GROUPS: [CounterGroup; 4] = [
    CounterGroup::RFC_3635_COUNTERS,
    CounterGroup::ETHERNET_EXTENDED_COUNTERS,
    CounterGroup::PER_TRAFFIC_CLASS_COUNTERS,
    CounterGroup::PHYSICAL_LAYER_COUNTERS,
];

const SIZE_CLASSES: [Bits; 10] = [
    rfc2819::ETHER_STATS_PKTS64OCTETS_HIGH,
    rfc2819::ETHER_STATS_PKTS65TO127OCTETS_HIGH,
    rfc2819::ETHER_STATS_PKTS128TO255OCTETS_HIGH,
    rfc2819::ETHER_STATS_PKTS256TO511OCTETS_HIGH,
    rfc2819::ETHER_STATS_PKTS512TO1023OCTETS_HIGH,
    rfc2819::ETHER_STATS_PKTS1024TO1518OCTETS_HIGH,
    rfc2819::ETHER_STATS_PKTS1519TO2047OCTETS_HIGH,
    rfc2819::ETHER_STATS_PKTS2048TO4095OCTETS_HIGH,
    rfc2819::ETHER_STATS_PKTS4096TO8191OCTETS_HIGH,
    rfc2819::ETHER_STATS_PKTS8192TO10239OCTETS_HIGH,
];

/// Each counter of a group, by its high word.
type Counts = Vec<(Bits, u64)>;

pub(super) fn ppcnt(hca: &mut Hca, access: &mut Access) -> Outcome {
    require(!hca.profile.pci.is_vf, "a VF cannot read the port's counters")?;
    access.check_port(ppcnt_reg::LOCAL_PORT)?;
    let group = CounterGroup(access.get(ppcnt_reg::GRP) as u8);
    let clear = access.get(ppcnt_reg::CLR) != 0;
    let priority = access.get(ppcnt_reg::PRIO_TC) as usize;
    access.finish()?;
    let counts = match group {
        CounterGroup::PER_PRIORITY_COUNTERS => priority_counts(hca, priority)?,
        _ => port_counts(&hca.port.counters, group)?,
    };
    ppcnt_reg::GRP.set(access.data(), group);
    ppcnt_reg::PRIO_TC.set(access.data(), priority as u64);
    for (high_word, count) in counts {
        Bits::new(high_word.offset, 64).set(ppcnt_reg::COUNTER_SET.of_mut(access.data()), count);
    }
    if clear {
        hca.port.counters = PortCounters::default();
    }
    Ok(())
}

fn octets(tally: Tally) -> u64 {
    tally.bytes + tally.frames * FCS_LEN as u64
}

fn priority_counts(hca: &Hca, priority: usize) -> Outcome<Counts> {
    require(priority < PRIORITIES, "no such priority")?;
    let counters = &hca.port.counters;
    let (received, sent) = (counters.received_at[priority], counters.sent_at[priority]);
    let pauses = &counters.mac_control.pauses[priority];
    Ok(vec![
        (per_priority::RX_OCTETS_HIGH, octets(received)),
        (per_priority::RX_FRAMES_HIGH, received.frames),
        (per_priority::TX_OCTETS_HIGH, octets(sent)),
        (per_priority::TX_FRAMES_HIGH, sent.frames),
        (per_priority::RX_PAUSE_HIGH, pauses.frames),
        (per_priority::RX_PAUSE_DURATION_HIGH, pauses.duration(hca.now).as_micros() as u64),
        (per_priority::RX_PAUSE_TRANSITION_HIGH, pauses.ended(hca.now)),
    ])
}

fn port_counts(counters: &PortCounters, group: CounterGroup) -> Outcome<Counts> {
    let PortCounters { received, sent, too_long, bad_crc, by_size, mac_control, .. } = counters;
    let (all_in, all_out) = (received.total(), sent.total());
    let (octets_in, octets_out) = (octets(all_in), octets(all_out));
    Ok(match group {
        CounterGroup::IEEE_802_3_COUNTERS => vec![
            (ieee::A_FRAMES_TRANSMITTED_OK_HIGH, all_out.frames),
            (ieee::A_FRAMES_RECEIVED_OK_HIGH, all_in.frames),
            (ieee::A_OCTETS_TRANSMITTED_OK_HIGH, octets_out),
            (ieee::A_OCTETS_RECEIVED_OK_HIGH, octets_in),
            (ieee::A_MULTICAST_FRAMES_XMITTED_OK_HIGH, sent[MacKind::Multicast].frames),
            (ieee::A_BROADCAST_FRAMES_XMITTED_OK_HIGH, sent[MacKind::Broadcast].frames),
            (ieee::A_MULTICAST_FRAMES_RECEIVED_OK_HIGH, received[MacKind::Multicast].frames),
            (ieee::A_BROADCAST_FRAMES_RECEIVED_OK_HIGH, received[MacKind::Broadcast].frames),
            (ieee::A_FRAME_CHECK_SEQUENCE_ERRORS_HIGH, *bad_crc),
            (ieee::A_FRAME_TOO_LONG_ERRORS_HIGH, *too_long),
            (ieee::A_MAC_CONTROL_FRAMES_RECEIVED_HIGH, mac_control.frames),
            (ieee::A_PAUSE_MAC_CTRL_FRAMES_RECEIVED_HIGH, mac_control.pause_frames),
            (ieee::A_UNSUPPORTED_OPCODES_RECEIVED_HIGH, mac_control.unsupported),
        ],
        CounterGroup::RFC_2863_COUNTERS => vec![
            (rfc2863::IF_IN_OCTETS_HIGH, octets_in),
            (rfc2863::IF_IN_UCAST_PKTS_HIGH, received[MacKind::Unicast].frames),
            (rfc2863::IF_IN_MULTICAST_PKTS_HIGH, received[MacKind::Multicast].frames),
            (rfc2863::IF_IN_BROADCAST_PKTS_HIGH, received[MacKind::Broadcast].frames),
            (rfc2863::IF_IN_ERRORS_HIGH, too_long + bad_crc),
            (rfc2863::IF_OUT_OCTETS_HIGH, octets_out),
            (rfc2863::IF_OUT_UCAST_PKTS_HIGH, sent[MacKind::Unicast].frames),
            (rfc2863::IF_OUT_MULTICAST_PKTS_HIGH, sent[MacKind::Multicast].frames),
            (rfc2863::IF_OUT_BROADCAST_PKTS_HIGH, sent[MacKind::Broadcast].frames),
        ],
        CounterGroup::RFC_2819_COUNTERS => [
            (rfc2819::ETHER_STATS_OCTETS_HIGH, octets_in),
            (rfc2819::ETHER_STATS_PKTS_HIGH, all_in.frames + too_long + bad_crc),
            (rfc2819::ETHER_STATS_MULTICAST_PKTS_HIGH, received[MacKind::Multicast].frames),
            (rfc2819::ETHER_STATS_BROADCAST_PKTS_HIGH, received[MacKind::Broadcast].frames),
            (rfc2819::ETHER_STATS_OVERSIZE_PKTS_HIGH, *too_long),
            (rfc2819::ETHER_STATS_CRC_ALIGN_ERRORS_HIGH, *bad_crc),
        ]
        .into_iter()
        .chain(SIZE_CLASSES.into_iter().zip(*by_size))
        .collect(),
        _ if QUIET_GROUPS.contains(&group) => Vec::new(),
        _ => return Err(Refusal::bad_parameter("no such group of counters")),
    })
}
