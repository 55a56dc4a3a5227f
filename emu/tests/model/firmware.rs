//! What firmware accepts and refuses.

use cxpmd_emu::Which;
use cxpmd_prm::{cmd_queue_entry as entry, *};
use cxpmd_testkit::model::host::{BASE, Host, INPUT_MAILBOXES, OUTPUT_MAILBOXES, PAGE, input};
use cxpmd_testkit::model::port::{Port, nested};

#[test]
fn boot_steps_are_refused_out_of_order() {
    let mut host = Host::new("");
    assert_eq!(host.status(Opcode::QUERY_ISSI, &[]), Status::BAD_SYS_STATE_ERR);
    host.ok(Opcode::ENABLE_HCA, &[]);
    assert_eq!(host.status(Opcode::QUERY_HCA_CAP, &[]), Status::BAD_SYS_STATE_ERR);
    host.give_pages(PageStage::BOOT_PAGES);
    assert_eq!(host.status(Opcode::INIT_HCA, &[]), Status::NO_RES_ERR);
    assert_eq!(host.status(Opcode::ALLOC_PD, &[]), Status::BAD_SYS_STATE_ERR);
    host.give_pages(PageStage::INIT_PAGES);
    host.ok(Opcode::INIT_HCA, &[]);
    assert_eq!(host.status(Opcode::SET_HCA_CAP, &[]), Status::BAD_SYS_STATE_ERR);
    assert_eq!(host.status(Opcode::DISABLE_HCA, &[]), Status::BAD_SYS_STATE_ERR);

    // No ISSI was set, so there is no Ethernet.
    let general = host.ok(Opcode::QUERY_HCA_CAP, &[]);
    assert_eq!(cmd_hca_cap::LOG_MAX_SQ.get(query_hca_cap_out::CAPABILITY.of(&general)), 0);
    assert_eq!(host.status(Opcode::ALLOC_TRANSPORT_DOMAIN, &[]), Status::BAD_OP_ERR);
}

#[test]
fn more_qps_need_more_init_pages_and_stop_at_the_maximum() {
    let mut host = Host::new("profile=cx4lx");
    host.ok(Opcode::ENABLE_HCA, &[]);
    host.give_pages(PageStage::BOOT_PAGES);
    assert_eq!(host.pages_wanted(PageStage::INIT_PAGES), 4232);
    let field = cmd_hca_cap::LOG_MAX_QP;
    let field = Bits::new(set_hca_cap_in::CAPABILITY.offset + field.offset, field.width);
    assert_eq!(host.status(Opcode::SET_HCA_CAP, &[(field, 24)]), Status::BAD_PARAM_ERR);
    host.ok(Opcode::SET_HCA_CAP, &[(field, 17)]);
    assert_eq!(host.pages_wanted(PageStage::INIT_PAGES), 12868);
}

#[test]
fn a_malformed_entry_or_chain_is_not_delivered() {
    let mut host = Host::booted("");
    for (at, field, value, expected) in [
        (BASE, entry::TYPE, 6, Delivery::CMD_DESCR_ERR),
        (BASE, entry::INPUT_LENGTH, 4, Delivery::IN_LENGTH_ERR),
        (BASE, entry::OUTPUT_LENGTH, u32::MAX.into(), Delivery::OUT_LENGTH_ERR),
        (BASE, entry::OUTPUT_MAILBOX, OUTPUT_MAILBOXES + 0x240, Delivery::OUT_PTR_ALIGN_ERR),
        (BASE, entry::OUTPUT_MAILBOX, PAGE, Delivery::FW_ERR),
        (INPUT_MAILBOXES, mailbox::NEXT, INPUT_MAILBOXES + 0x240, Delivery::IN_PTR_ALIGN_ERR),
        (INPUT_MAILBOXES, mailbox::TOKEN, 1, Delivery::TOK_ERR),
        (OUTPUT_MAILBOXES + 1024, mailbox::BLOCK_NUM, 0, Delivery::BAD_BLK_NUM_ERR),
    ] {
        host.post(0, &input(Opcode::ALLOC_PD, 0x400, &[]), 0x400);
        let mut bytes = host.read(at, mailbox::BYTES);
        field.set(&mut bytes, value);
        host.write(at, &bytes);
        host.ring(1);
        assert_eq!(Delivery(host.first_slot(entry::STATUS) as u8), expected);
    }
    assert!(host.nic.leaks().objects.is_empty());
}

#[test]
fn the_irregular_card_answers_out_of_order_and_the_same_for_a_seed() {
    let order = |options| {
        let mut host = Host::booted(options);
        for slot in 0..16 {
            host.post(slot, &input(Opcode::NOP, 16, &[(mbox_in::OP_MOD, slot)]), 16);
        }
        host.ring(0xffff);
        host.nic.take_commands().iter().map(|record| record.op_mod()).collect::<Vec<_>>()
    };
    let shuffled = order("timing=irregular,seed=1");
    assert!(shuffled.len() == 16 && !shuffled.is_sorted());
    assert_eq!(order("timing=irregular,seed=1"), shuffled);
    assert_ne!(order("timing=irregular,seed=2"), shuffled);
    assert_eq!(order(""), Vec::from_iter(0..16));
}

#[test]
fn unknown_commands_and_stray_bits_are_refused_and_change_nothing() {
    let mut host = Host::booted("");
    assert_eq!(host.status(Opcode(0x7777), &[]), Status::BAD_OP_ERR);
    assert_eq!(host.status(Opcode::ALLOC_PD, &[(Bits::new(0x45, 1), 1)]), Status::BAD_PARAM_ERR);
    assert!(host.nic.take_commands().pop().unwrap().refusal.unwrap().contains("bit 0x45"));
    assert!(host.nic.leaks().objects.is_empty());
    let unknown_type = [(mbox_in::OP_MOD, 0x7e)];
    assert_eq!(
        host.status_and_syndrome(Opcode::QUERY_HCA_CAP, &unknown_type),
        (Status::BAD_PARAM_ERR, 0x5add95)
    );
}

#[test]
fn objects_in_use_stay_and_real_syndromes_say_so() {
    let mut port = Port::new("");
    let (pd, key, cq, rq) = (port.pd, port.key, port.cq.number, port.rq.number);
    let in_use = Status::BAD_RES_STATE_ERR;
    assert_eq!(
        port.status_and_syndrome(Opcode::DEALLOC_PD, &[(dealloc_pd_in::PD, pd)]),
        (in_use, 0x31b635)
    );
    let key = [(destroy_mkey_in::MKEY_INDEX, key >> 8)];
    port.ok(Opcode::DESTROY_MKEY, &key);
    assert_eq!(port.status(Opcode::DESTROY_MKEY, &key), Status::BAD_RES_ERR);
    assert_eq!(
        port.status_and_syndrome(Opcode::DEALLOC_PD, &[(dealloc_pd_in::PD, pd)]),
        (in_use, 0xef0c8a)
    );
    assert_eq!(port.status(Opcode::DESTROY_CQ, &[(destroy_cq_in::CQN, cq)]), in_use);
    assert_eq!(port.change_state(Opcode::MODIFY_RQ, rq, QueueState::RST, QueueState::RDY), in_use);

    let sizes =
        nested(create_rqt_in::RQT_CONTEXT, &[(rqtc::RQT_MAX_SIZE, 1), (rqtc::RQT_ACTUAL_SIZE, 2)]);
    assert_eq!(
        port.status_and_syndrome(Opcode::CREATE_RQT, &sizes),
        (Status::BAD_PARAM_ERR, 0x538faf)
    );
    let misaligned = [(create_cq_in::PAS.at(0), BASE + 32)];
    assert_eq!(
        port.status_and_syndrome(Opcode::CREATE_CQ, &misaligned),
        (Status::BAD_PARAM_ERR, 0x357275)
    );

    port.ok(Opcode::TEARDOWN_HCA, &[]);
    let leaks = port.nic.leaks();
    assert!(leaks.objects.is_empty());
    assert_eq!(
        (leaks.abandoned_objects["CQ"], leaks.abandoned_objects.get("memory key")),
        (1, None)
    );
}

#[test]
fn flow_masks_must_agree_with_criteria_and_values() {
    let mut host = Host::booted("");
    let refused = |syndrome| (Status::BAD_PARAM_ERR, syndrome);
    let other_vport = [(create_flow_table_in::VPORT_NUMBER, 1)];
    assert_eq!(host.status_and_syndrome(Opcode::CREATE_FLOW_TABLE, &other_vport), refused(0x754a4));
    let table = (create_flow_group_in::TABLE_ID, host.create(Opcode::CREATE_FLOW_TABLE, &[]));
    let outer = (create_flow_group_in::MATCH_CRITERIA_ENABLE, 1);
    let mask = (create_flow_group_in::MATCH_CRITERIA.field(fte_match_set_lyr_2_4::ETHERTYPE), 0xff);
    assert_eq!(
        host.status_and_syndrome(Opcode::CREATE_FLOW_GROUP, &[table, outer]),
        refused(0x7e1580)
    );
    assert_eq!(
        host.status_and_syndrome(Opcode::CREATE_FLOW_GROUP, &[table, mask]),
        refused(0x17faa8)
    );
    let group = host.create(Opcode::CREATE_FLOW_GROUP, &[table, outer, mask]);
    let entry = |value| {
        let ether_type = flow_context::MATCH_VALUE.field(fte_match_set_lyr_2_4::ETHERTYPE);
        let context = [
            (flow_context::GROUP_ID, group),
            (flow_context::ACTION, FlowAction::DROP.into()),
            (ether_type, value),
        ];
        [nested(set_fte_in::FLOW_CONTEXT, &context), vec![table]].concat()
    };
    assert_eq!(
        host.status_and_syndrome(Opcode::SET_FLOW_TABLE_ENTRY, &entry(0x100)),
        refused(0x3ad328)
    );
    host.ok(Opcode::SET_FLOW_TABLE_ENTRY, &entry(0x6));
    let group = [table, (destroy_flow_group_in::GROUP_ID, group)];
    assert_eq!(
        host.status_and_syndrome(Opcode::DESTROY_FLOW_GROUP, &group),
        (Status::BAD_RES_STATE_ERR, 0x563e2f)
    );
    host.ok(Opcode::DELETE_FLOW_TABLE_ENTRY, &[table]);
    host.ok(Opcode::DESTROY_FLOW_GROUP, &group);
    host.ok(Opcode::DESTROY_FLOW_TABLE, &[table]);
    assert!(host.nic.leaks().objects.is_empty());
}

#[test]
fn pages_come_back_only_when_offered_or_after_teardown() {
    let mut host = Host::booted("");
    let reclaim = |host: &mut Host| {
        let fields = [(mbox_in::OP_MOD, 2), (manage_pages_in::INPUT_NUM_ENTRIES, 500)];
        manage_pages_out::OUTPUT_NUM_ENTRIES.get(&host.ok(Opcode::MANAGE_PAGES, &fields)) as usize
    };
    let held = host.nic.leaks().pages;
    assert_eq!(reclaim(&mut host), 0);
    host.nic.request_pages(-3);
    assert_eq!(host.pages_wanted(PageStage::REGULAR_PAGES), -3);
    assert_eq!(reclaim(&mut host), 3);
    let unmapped = [
        (mbox_in::OP_MOD, 1),
        (manage_pages_in::INPUT_NUM_ENTRIES, 1),
        (manage_pages_in::PAS.at(0), PAGE),
    ];
    assert_eq!(host.status(Opcode::MANAGE_PAGES, &unmapped), Status::BAD_PARAM_ERR);
    host.ok(Opcode::TEARDOWN_HCA, &[]);
    assert_eq!(reclaim(&mut host), held - 3);
    host.ok(Opcode::DISABLE_HCA, &[]);
    assert!(host.nic.leaks().is_empty());
}

#[test]
fn a_page_that_the_host_writes_to_stops_the_firmware() {
    let mut host = Host::new("");
    host.ok(Opcode::ENABLE_HCA, &[]);
    let page = host.give_pages(PageStage::BOOT_PAGES);
    assert!(host.read(page, 4096).iter().all(|&byte| byte != 0));
    let before = host.register(init_seg::HEALTH_COUNTER);
    host.write(page + 99, &[0]);
    for _ in 0..7 {
        host.post(0, &input(Opcode::NOP, 16, &[]), 16);
        host.ring(1);
    }
    assert_eq!(host.first_slot(entry::OWNERSHIP), 1);
    assert_eq!(host.register(init_seg::HEALTH.field(health_buffer::SYND)), 0xb);
    let stopped = host.register(init_seg::HEALTH_COUNTER);
    host.run();
    assert!(stopped > before && stopped == host.register(init_seg::HEALTH_COUNTER));
}

#[test]
fn a_planned_mishap_strikes_one_command() {
    let mut host = Host::booted("");
    host.nic.fail_command(Which::Nth(1), Status::INT_ERR);
    let statuses = [(); 3].map(|()| host.status(Opcode::NOP, &[]));
    assert_eq!(statuses, [Status::OK, Status::INT_ERR, Status::OK]);
    host.nic.ignore_command(Opcode::ALLOC_PD);
    host.ok(Opcode::NOP, &[]);
    host.post(0, &input(Opcode::ALLOC_PD, 16, &[]), 16);
    host.ring(1);
    assert_eq!(host.first_slot(entry::OWNERSHIP), 1);
}

#[test]
fn a_vf_has_few_uars_and_no_l2_table() {
    let mut host = Host::booted("profile=vf");
    let granted =
        (0..300).take_while(|_| host.status(Opcode::ALLOC_UAR, &[]) == Status::OK).count();
    assert_eq!((granted, host.status(Opcode::ALLOC_UAR, &[])), (240, Status::LIM_ERR));
    assert_eq!(host.status(Opcode::SET_L2_TABLE_ENTRY, &[]), Status::BAD_OP_ERR);
}

#[test]
fn the_cable_gives_port_events() {
    let mut port = Port::new("");
    port.nic.set_link(false);
    assert_eq!(query_vport_state_out::STATE.get(&port.ok(Opcode::QUERY_VPORT_STATE, &[])), 0);
    port.nic.set_link(true);
    assert_eq!(port.events(), [(EventType::PORT_CHANGE, 1), (EventType::PORT_CHANGE, 4)]);
}

#[test]
fn random_fields_in_any_command_never_panic() {
    let opcodes = code_sets().find(|set| set.name == "Opcode").unwrap().codes;
    let (mut port, mut rng) = (Port::new(""), fastrand::Rng::with_seed(7));
    for &(_, opcode) in opcodes.iter().cycle().take(5000) {
        let mut input = command(Opcode(opcode as u16), rng.usize(16..0x400));
        for _ in 0..rng.usize(1..6) {
            let at = rng.usize(2..input.len());
            input[at] = rng.u8(..);
        }
        if Opcode(opcode as u16) != Opcode::TEARDOWN_HCA {
            let output = port.execute(&input, rng.usize(16..0x200));
            assert!(Status::read(mbox_out::STATUS, &output).name().is_some());
        }
    }
}
