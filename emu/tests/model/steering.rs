//! Flow counters, and what Linux sends to functions that lack it.

use cxpmd_prm::{query_flow_counter_in as query, *};
use cxpmd_testkit::model::host::{Fields, Host};
use cxpmd_testkit::model::port::{Port, nested, udp};

/// Makes a root table with one group, and gives the fields of an entry in it that drops all.
fn dropping_entry(port: &mut Port, counters: &[u64]) -> Vec<(Bits, u64)> {
    let table = (set_fte_in::TABLE_ID, port.create(Opcode::CREATE_FLOW_TABLE, &[]));
    port.ok(Opcode::SET_FLOW_TABLE_ROOT, &[table]);
    let mut context = vec![
        (flow_context::GROUP_ID, port.create(Opcode::CREATE_FLOW_GROUP, &[table])),
        (flow_context::ACTION, (FlowAction::DROP.0 | FlowAction::COUNT.0).into()),
        (flow_context::FLOW_COUNTER_LIST_SIZE, counters.len() as u64),
    ];
    context.extend(counters.iter().enumerate().map(|(index, &id)| {
        (flow_context::DESTINATION.at(index).field(flow_counter_list::FLOW_COUNTER_ID), id)
    }));
    [nested(set_fte_in::FLOW_CONTEXT, &context), vec![table]].concat()
}

fn alloc_counters(port: &mut Port, bulk: u64) -> u64 {
    let fields = [(alloc_flow_counter_in::FLOW_COUNTER_BULK, bulk)];
    alloc_flow_counter_out::FLOW_COUNTER_ID.get(&port.ok(Opcode::ALLOC_FLOW_COUNTER, &fields))
}

/// The packets and octets at one place of a query's output.
fn counted(port: &mut Port, fields: Fields, index: usize) -> [u64; 2] {
    let output = port.ok(Opcode::QUERY_FLOW_COUNTER, fields);
    let place = query_flow_counter_out::FLOW_STATISTICS.at(index);
    [traffic_counter::PACKETS, traffic_counter::OCTETS].map(|at| place.field(at).get(&output))
}

#[test]
fn a_flow_counter_counts_is_read_alone_or_in_bulk_and_outlives_its_entry() {
    let mut port = Port::new("");
    let first = alloc_counters(&mut port, 4);
    let entry = dropping_entry(&mut port, &[first + 5]);
    port.ok(Opcode::SET_FLOW_TABLE_ENTRY, &entry);
    for payload_len in [58, 158] {
        port.wire.inject(&udp(9, payload_len));
    }
    port.run();

    let four = [(query::FLOW_COUNTER_ID, first + 4), (query::NUM_OF_COUNTERS, 4)];
    assert_eq!([counted(&mut port, &four, 0), counted(&mut port, &four, 1)], [[0, 0], [2, 300]]);
    let clearing = [(query::FLOW_COUNTER_ID, first + 5), (query::CLEAR, 1)];
    assert_eq!(
        [counted(&mut port, &clearing, 0), counted(&mut port, &clearing, 0)],
        [[2, 300], [0, 0]]
    );
    let misaligned = [(query::FLOW_COUNTER_ID, first + 5), (query::NUM_OF_COUNTERS, 4)];
    assert_eq!(port.status(Opcode::QUERY_FLOW_COUNTER, &misaligned), Status::BAD_PARAM_ERR);

    let free = |port: &mut Port, id| {
        port.status(Opcode::DEALLOC_FLOW_COUNTER, &[(dealloc_flow_counter_in::FLOW_COUNTER_ID, id)])
    };
    assert_eq!(free(&mut port, first), Status::BAD_RES_STATE_ERR);
    port.ok(Opcode::DELETE_FLOW_TABLE_ENTRY, &entry[entry.len() - 1..]);
    assert_eq!(free(&mut port, first + 5), Status::BAD_PARAM_ERR);
    assert_eq!(free(&mut port, first), Status::OK);
}

#[test]
fn an_entry_that_counts_needs_one_counter_that_exists() {
    let mut port = Port::new("");
    let only = alloc_counters(&mut port, 0);
    for (counters, status) in [
        (&[][..], Status::BAD_PARAM_ERR),
        (&[only, only], Status::BAD_PARAM_ERR),
        (&[only + 1], Status::BAD_RES_ERR),
        (&[only], Status::OK),
    ] {
        let entry = dropping_entry(&mut port, counters);
        assert_eq!(port.status(Opcode::SET_FLOW_TABLE_ENTRY, &entry), status);
    }
    let mut old = Host::booted("profile=cx4lx");
    assert_eq!(old.status(Opcode::ALLOC_FLOW_COUNTER, &[]), Status::BAD_OP_ERR);
}

#[test]
fn firmware_without_miss_tables_ignores_the_one_that_is_named() {
    let context = [
        (flow_table_context::TABLE_MISS_ACTION, MissAction::FWD.into()),
        (flow_table_context::TABLE_MISS_ID, 77),
    ];
    let fields = nested(create_flow_table_in::FLOW_TABLE_CONTEXT, &context);
    for (profile, status) in [("profile=cx4lx", Status::OK), ("", Status::BAD_RES_ERR)] {
        assert_eq!(Host::booted(profile).status(Opcode::CREATE_FLOW_TABLE, &fields), status);
    }
}

#[test]
fn a_vf_may_read_only_the_port_counters_that_linux_always_asks_for() {
    let mut vf = Host::booted("profile=vf");
    let data = Nested::new(access_register_in::REGISTER_DATA.offset, &ppcnt_reg::LAYOUT);
    for (group, status) in [
        (CounterGroup::RFC_2863_COUNTERS, Status::OK),
        (CounterGroup::PHYSICAL_LAYER_COUNTERS, Status::OK),
        (CounterGroup::IEEE_802_3_COUNTERS, Status::BAD_PARAM_ERR),
    ] {
        let mut fields =
            nested(data, &[(ppcnt_reg::LOCAL_PORT, 1), (ppcnt_reg::GRP, group.into())]);
        fields.push((mbox_in::OP_MOD, RegisterAccess::READ.into()));
        fields.push((access_register_in::REGISTER_ID, RegisterId::PPCNT.into()));
        assert_eq!(vf.status(Opcode::ACCESS_REG, &fields), status);
    }
}
