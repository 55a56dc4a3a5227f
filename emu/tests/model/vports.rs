//! What the e-switch's owner can learn about its vports, and a VF cannot.

use cxpmd_prm::{query_esw_vport_context_in as esw_in, query_q_counter_in as counter_in, *};
use cxpmd_testkit::model::host::Host;
use cxpmd_testkit::model::port::{Port, udp};

fn capabilities_of(vport: u64) -> [(Bits, u64); 3] {
    let current = (mbox_in::OP_MOD, 1);
    [current, (query_hca_cap_in::OTHER_FUNCTION, 1), (query_hca_cap_in::FUNCTION_ID, vport)]
}

fn context_of(vport: u64) -> [(Bits, u64); 2] {
    [(esw_in::OTHER_VPORT, 1), (esw_in::VPORT_NUMBER, vport)]
}

fn counters_of(vport: u64) -> [(Bits, u64); 3] {
    [(counter_in::AGGREGATE, 1), (counter_in::OTHER_VPORT, 1), (counter_in::VPORT_NUMBER, vport)]
}

fn steering_addresses(host: &mut Host, vport: u64) -> [u64; 2] {
    let output = host.ok(Opcode::QUERY_ESW_VPORT_CONTEXT, &context_of(vport));
    [
        esw_vport_context::SW_STEERING_VPORT_ICM_ADDRESS_RX,
        esw_vport_context::SW_STEERING_VPORT_ICM_ADDRESS_TX,
    ]
    .map(|field| field.get(query_esw_vport_context_out::ESW_VPORT_CONTEXT.of(&output)))
}

#[test]
fn each_vport_has_its_own_id_steering_addresses_and_counters() {
    let mut port = Port::new("");
    port.steer_to_rq(&[], &[]);
    port.wire.inject(&udp(9, 30));
    port.run();
    let ids = [0, 1].map(|vport| {
        let output = port.ok(Opcode::QUERY_HCA_CAP, &capabilities_of(vport));
        cmd_hca_cap::VHCA_ID.get(query_hca_cap_out::CAPABILITY.of(&output))
    });
    assert_eq!(ids, [0, 2]);
    let addresses = [0, 1].map(|vport| steering_addresses(&mut port, vport)).concat();
    let distinct: std::collections::BTreeSet<_> = addresses.iter().chain(&[0]).collect();
    assert_eq!(distinct.len(), 5);
    let drops = [0, 1].map(|vport| {
        let output = port.ok(Opcode::QUERY_Q_COUNTER, &counters_of(vport));
        query_q_counter_out::OUT_OF_BUFFER.get(&output)
    });
    assert_eq!(drops, [1, 0]);
    assert_eq!(port.status(Opcode::QUERY_ESW_VPORT_CONTEXT, &context_of(2)), Status::BAD_PARAM_ERR);
}

#[test]
fn firmware_without_software_steering_gives_no_address() {
    assert_eq!(steering_addresses(&mut Host::booted("profile=cx5"), 1), [0, 0]);
}

#[test]
fn a_vf_is_refused_all_of_it() {
    let mut vf = Host::booted("profile=vf");
    assert_eq!(vf.status(Opcode::QUERY_HCA_CAP, &capabilities_of(0)), Status::BAD_OP_ERR);
    assert_eq!(vf.status(Opcode::QUERY_ESW_VPORT_CONTEXT, &[]), Status::BAD_OP_ERR);
    assert_eq!(vf.status(Opcode::QUERY_Q_COUNTER, &counters_of(0)), Status::BAD_PARAM_ERR);
    assert_eq!(vf.status(Opcode::QUERY_CONG_STATISTICS, &[]), Status::BAD_OP_ERR);
}
