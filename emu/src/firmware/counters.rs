//! The commands on queue counter sets, and those that read vport, congestion and vNIC counters.

use cxpmd_prm::{
    Bits, Bytes, OPEN, Opcode, Status, alloc_q_counter_out, cmd_hca_cap, dealloc_q_counter_in,
    query_cong_statistics_in, query_cong_statistics_out, query_q_counter_in, query_vnic_env_out,
    query_vport_counter_in, query_vport_counter_out as vport_out, traffic_counter,
    vnic_diagnostic_statistics as vnic,
};

use super::eswitch::QueriedVport;
use crate::hca::Hca;
use crate::hca::command::{Command, Outcome, ensure, require};
use crate::hca::counters::{Diagnostics, QueueCounters};
use crate::hca::dispatch::{Handler, Needs};
use crate::port::PORT_NUMBER;
use crate::port::traffic::MacKind;

pub(super) const COMMANDS: &[Handler] = &[
    (Opcode::ALLOC_Q_COUNTER, Needs::InitHca, alloc_set),
    (Opcode::DEALLOC_Q_COUNTER, Needs::InitHca, |hca, command| {
        let number = command.only(dealloc_q_counter_in::COUNTER_SET_ID)?;
        hca.objects.destroy(&mut hca.counter_sets, number).map(drop)
    }),
    (Opcode::QUERY_Q_COUNTER, Needs::InitHca, query_set),
    (Opcode::QUERY_VPORT_COUNTER, Needs::InitHca, query_vport),
    (Opcode::QUERY_CONG_STATISTICS, Needs::InitHca, query_congestion),
    (Opcode::QUERY_VNIC_ENV, Needs::InitHca, query_diagnostics),
];

fn alloc_set(hca: &mut Hca, command: &mut Command) -> Outcome {
    command.finish()?;
    let limit = hca.capabilities.general(cmd_hca_cap::MAX_QP_CNT);
    let number =
        hca.objects.create(&mut hca.counter_sets, QueueCounters::default(), limit, Vec::new())?;
    command.reply(alloc_q_counter_out::COUNTER_SET_ID, number)
}

fn query_set(hca: &mut Hca, command: &mut Command) -> Outcome {
    use query_q_counter_in::{AGGREGATE, CLEAR, COUNTER_SET_ID, OTHER_VPORT, VPORT_NUMBER};
    let counters = if hca.capabilities.has(cmd_hca_cap::Q_COUNTER_AGGREGATION)
        && command.flag(AGGREGATE)
    {
        let queried = QueriedVport::read(hca, command, OTHER_VPORT, VPORT_NUMBER)?;
        command.finish()?;
        match queried {
            QueriedVport::Own => hca.diagnostics.all_queues.clone(),
            QueriedVport::IdleVf => QueueCounters::default(),
        }
    } else if command.flag(CLEAR) {
        std::mem::take(hca.objects.get_mut(&mut hca.counter_sets, command.only(COUNTER_SET_ID)?)?)
    } else {
        hca.objects.get(&hca.counter_sets, command.only(COUNTER_SET_ID)?)?.clone()
    };
    Bytes::new(0, OPEN).set(command.output, &counters.0);
    Ok(())
}

/// The model has no congestion control: it counts marks and CNPs, and sends or heeds no CNP.
fn query_congestion(hca: &mut Hca, command: &mut Command) -> Outcome {
    let offered = hca.capabilities.has(cmd_hca_cap::CC_QUERY_ALLOWED);
    ensure(offered, Status::BAD_OP_ERR, "the function may not read the congestion counters")?;
    let clear = command.only(query_cong_statistics_in::CLEAR)? != 0;
    let Diagnostics { congestion_marks, congestion_notices, .. } = &mut hca.diagnostics;
    [
        (query_cong_statistics_out::NP_ECN_MARKED_ROCE_PACKETS_HIGH, congestion_marks),
        (query_cong_statistics_out::RP_CNP_IGNORED_HIGH, congestion_notices),
    ]
    .into_iter()
    .try_for_each(|(high_word, count)| {
        let count = if clear { std::mem::take(count) } else { *count };
        command.reply(Bits::new(high_word.offset, 64), count)
    })
}

fn query_vport(hca: &mut Hca, command: &mut Command) -> Outcome {
    let clear = command.flag(query_vport_counter_in::CLEAR);
    let (other, number) =
        (query_vport_counter_in::OTHER_VPORT, query_vport_counter_in::VPORT_NUMBER);
    let queried = QueriedVport::read(hca, command, other, number)?;
    let port = command.only(query_vport_counter_in::PORT_NUM)?;
    require(port <= u32::from(PORT_NUMBER), "no such port")?;
    if queried == QueriedVport::IdleVf {
        return Ok(());
    }
    let counters = &mut hca.vport.counters;
    for (place, tally) in [
        (vport_out::RECEIVED_ERRORS, counters.receive_errors),
        (vport_out::TRANSMIT_ERRORS, counters.send_errors),
        (vport_out::RECEIVED_ETH_UNICAST, counters.received[MacKind::Unicast]),
        (vport_out::RECEIVED_ETH_MULTICAST, counters.received[MacKind::Multicast]),
        (vport_out::RECEIVED_ETH_BROADCAST, counters.received[MacKind::Broadcast]),
        (vport_out::TRANSMITTED_ETH_UNICAST, counters.sent[MacKind::Unicast]),
        (vport_out::TRANSMITTED_ETH_MULTICAST, counters.sent[MacKind::Multicast]),
        (vport_out::TRANSMITTED_ETH_BROADCAST, counters.sent[MacKind::Broadcast]),
        (vport_out::RECEIVED_IB_UNICAST, counters.rdma_received),
        (vport_out::TRANSMITTED_IB_UNICAST, counters.rdma_sent),
        (vport_out::LOCAL_LOOPBACK, counters.looped),
    ] {
        command.reply(place.field(traffic_counter::PACKETS), tally.frames)?;
        command.reply(place.field(traffic_counter::OCTETS), tally.bytes)?;
    }
    if clear {
        *counters = Default::default();
    }
    Ok(())
}

fn query_diagnostics(hca: &mut Hca, command: &mut Command) -> Outcome {
    command.finish()?;
    let offered = hca.capabilities.has(cmd_hca_cap::NIC_RECEIVE_STEERING_DISCARD);
    ensure(offered, Status::BAD_OP_ERR, "this firmware has no vNIC counters")?;
    let counts = &hca.diagnostics;
    [
        (vnic::NIC_RECEIVE_STEERING_DISCARD, counts.steering_discards),
        (vnic::RECEIVE_DISCARD_VPORT_DOWN, counts.received_while_down),
        (vnic::TRANSMIT_DISCARD_VPORT_DOWN, counts.sent_while_down),
        (vnic::ETH_WQE_TOO_SMALL, counts.wqes_too_small),
        (vnic::TOTAL_ERROR_QUEUES, counts.error_queues),
        (vnic::CQ_OVERRUN, counts.cq_overruns),
        (vnic::ASYNC_EQ_OVERRUN, counts.async_eq_overruns),
        (vnic::COMP_EQ_OVERRUN, counts.completion_eq_overruns),
        (vnic::INVALID_COMMAND, counts.invalid_commands),
    ]
    .into_iter()
    .try_for_each(|(field, count)| command.reply(query_vnic_env_out::VPORT_ENV.field(field), count))
}
