//! What firmware takes and refuses.

use cxpmd_prm::*;
use cxpmd_testkit::model::host::{BASE, Fields, PAGE};
use cxpmd_testkit::model::link::{FLUSHED, Link, OK};
use cxpmd_testkit::model::node::{Address, MTU, Node, RECEIVES, path};
use cxpmd_testkit::model::port::nested;
use cxpmd_testkit::model::wqe::Wqe;

fn node(options: &str) -> Node {
    Node::new(options, Address::of_host(1))
}

fn try_qp(node: &mut Node, service: QpService, changes: Fields) -> (Status, u32) {
    let (fields, _) = node.qp_fields(service, changes);
    node.status_and_syndrome(Opcode::CREATE_QP, &fields)
}

fn capability(node: &mut Node, field: Bits) -> u64 {
    let output = node.ok(Opcode::QUERY_HCA_CAP, &[(mbox_in::OP_MOD, 1)]);
    field.get(query_hca_cap_out::CAPABILITY.of(&output))
}

#[test]
fn queue_pairs_on_the_port_need_roce_to_be_enabled() {
    let mut node = Node::without_roce("", Address::of_host(1));
    assert_eq!(try_qp(&mut node, QpService::DCI, &[]).0, Status::BAD_PARAM_ERR);
    assert_eq!(try_qp(&mut node, QpService::REG_UMR, &[]).0, Status::OK);
    assert_eq!(node.enable_roce(), Status::OK);
    assert_eq!(try_qp(&mut node, QpService::DCI, &[]).0, Status::OK);
    assert_eq!(try_qp(&mut node, QpService::UC, &[]).0, Status::BAD_PARAM_ERR);
}

#[test]
fn a_function_with_roce_off_says_so_and_has_no_gid_table() {
    assert_eq!(capability(&mut node("profile=vf"), cmd_hca_cap::ROCE), 1);
    let mut node = Node::without_roce("profile=vf,roce=off", Address::of_host(1));
    assert_eq!(capability(&mut node, cmd_hca_cap::ROCE), 0);
    assert_eq!(node.enable_roce(), Status::BAD_PARAM_ERR);
    assert_eq!(node.set_gid(0, Address::of_host(1), &[]).0, Status::BAD_OP_ERR);
}

#[test]
fn the_gid_table_keeps_what_is_set_and_refuses_as_cards_do() {
    use roce_addr_layout::*;
    let (mut node, address) = (node(""), Address::of_host(7));
    assert_eq!(node.set_gid(9, address, &[(VLAN_VALID, 1), (VLAN_ID, 12)]).0, Status::OK);
    let query = [(query_roce_address_in::ROCE_ADDRESS_INDEX, 9)];
    let output = node.ok(Opcode::QUERY_ROCE_ADDRESS, &query);
    let entry = query_roce_address_out::ROCE_ADDRESS.of(&output);
    assert_eq!((&entry[..16], VLAN_ID.get(entry)), (&address.gid.octets()[..], 12));

    let multicast = Address { mac: [1; 6], ..address };
    assert_eq!(node.set_gid(1, multicast, &[]), (Status::BAD_PARAM_ERR, 0x63c66));
    assert_eq!(node.set_gid(1, address, &[(ROCE_VERSION, 1)]), (Status::BAD_PARAM_ERR, 0x12822d));
    assert_eq!(node.set_gid(1, address, &[(ROCE_L3_TYPE, 1)]).0, Status::BAD_PARAM_ERR);
    assert_eq!(node.set_gid(255, address, &[]).0, Status::BAD_PARAM_ERR);
    let nothing = Address { gid: std::net::Ipv6Addr::UNSPECIFIED, mac: [0; 6] };
    assert_eq!(node.set_gid(9, nothing, &[]).0, Status::OK);
    assert!(node.ok(Opcode::QUERY_ROCE_ADDRESS, &query).iter().all(|&byte| byte == 0));
}

#[test]
fn transitions_come_in_order_and_a_refused_one_changes_nothing() {
    let mut node = node("");
    let (qp, peer) = (node.create_qp(QpService::RC, &[]), Address::of_host(2));
    let good = node.qp_context(peer, 5, &[]);
    assert_eq!(node.modify(&qp, Opcode::INIT2RTR_QP, 0, &good), Status::BAD_QP_STATE_ERR);
    let portless = node.qp_context(peer, 5, &[(path(ads::VHCA_PORT_NUM), 0)]);
    assert_eq!(node.modify(&qp, Opcode::RST2INIT_QP, 0, &portless), Status::BAD_PARAM_ERR);
    assert_eq!(node.modify(&qp, Opcode::RST2INIT_QP, 0, &good), Status::OK);
    for bad in [
        (qpc::MTU, 6),
        (qpc::LOG_MSG_MAX, 31),
        (qpc::LOG_RRA_MAX, 5),
        (path(ads::SRC_ADDR_INDEX), 1),
        (path(ads::UDP_SPORT), 4791),
        (path(Bits::new(ads::RGID_RIP.offset, 16)), 0xfe80),
        (Bits::new(0x26, 1), 1),
    ] {
        let context = node.qp_context(peer, 5, &[bad]);
        assert_eq!(node.modify(&qp, Opcode::INIT2RTR_QP, 0, &context), Status::BAD_PARAM_ERR);
        assert_eq!((node.state(&qp), node.query(&qp, qpc::REMOTE_QPN)), (QpState::INIT, 0));
    }
    assert_eq!(node.modify(&qp, Opcode::INIT2RTR_QP, 0, &good), Status::OK);
    assert_eq!((node.state(&qp), node.query(&qp, qpc::REMOTE_QPN)), (QpState::RTR, 5));
}

#[test]
fn only_the_optional_parameters_in_the_mask_change() {
    let mut link = Link::new("");
    let (qp, _) = link.connect(&[]);
    let (node, wish) = (&mut link.a, [(qpc::MIN_RNR_NAK, 20), (qpc::RETRY_COUNT, 1)]);
    for (mask, status, timer) in [
        (0, Status::OK, 1),
        (QpOptional::RNR_TIMEOUT.0 | QpOptional::RETRY_COUNT.0, Status::BAD_PARAM_ERR, 1),
        (QpOptional::RNR_TIMEOUT.0, Status::OK, 20),
    ] {
        assert_eq!(node.modify(&qp, Opcode::RTS2RTS_QP, mask, &wish), status);
        let now =
            [qpc::MIN_RNR_NAK, qpc::RETRY_COUNT, qpc::RWE].map(|field| node.query(&qp, field));
        assert_eq!(now, [timer, 7, 1]);
    }
}

#[test]
fn there_is_no_bond_and_a_queue_pair_can_be_tied_only_to_the_one_port() {
    for (profile, port, status) in [
        ("cx6dx", 1, Status::OK),
        ("cx6dx", 2, Status::BAD_PARAM_ERR),
        ("cx4lx", 1, Status::BAD_PARAM_ERR),
    ] {
        let mut node = node(&format!("profile={profile}"));
        assert!(node.ok(Opcode::QUERY_LAG, &[]).iter().all(|&byte| byte == 0));
        let qp = node.create_qp(QpService::RC, &[]);
        let context = node.qp_context(Address::of_host(2), 5, &[(qpc::LAG_TX_PORT_AFFINITY, port)]);
        assert_eq!(node.modify(&qp, Opcode::RST2INIT_QP, 0, &context), Status::OK);
        let mask = QpOptional::LAG_TX_AFF.0;
        assert_eq!(node.modify(&qp, Opcode::INIT2RTR_QP, mask, &context), status, "{profile}");
        assert_eq!(node.query(&qp, qpc::LAG_TX_PORT_AFFINITY), u64::from(status == Status::OK));
    }
}

#[test]
fn a_queue_pair_keeps_alive_what_it_names() {
    let mut node = node("");
    let srq = node.create_srq();
    let shared = [(qpc::RQ_TYPE, RqType::SRQ_RQ.into()), (qpc::SRQN_RMPN_XRQN, srq.number)];
    let qp = node.unconnected(QpService::DCI, &shared);
    let parents = [
        (Opcode::DESTROY_RMP, srq.number),
        (Opcode::DESTROY_CQ, node.cq.number),
        (Opcode::DEALLOC_Q_COUNTER, node.counters),
    ];
    let destroy = |node: &mut Node| {
        parents.map(|(opcode, number)| node.status(opcode, &[(destroy_cq_in::CQN, number)]))
    };
    assert_eq!(destroy(&mut node), [Status::BAD_RES_STATE_ERR; 3]);
    node.ok(Opcode::DESTROY_QP, &[(destroy_qp_in::QPN, qp.number)]);
    assert_eq!(destroy(&mut node), [Status::OK; 3]);
}

#[test]
fn the_numbers_of_srqs_and_dcts_go_round() {
    let mut node = node("");
    let given = (0..34).map(|_| {
        let srq = node.create_srq();
        let dct = node.create_dct(&srq, &[]);
        node.ok(Opcode::DRAIN_DCT, &[(query_dct_in::DCTN, dct)]);
        node.ok(Opcode::DESTROY_DCT, &[(query_dct_in::DCTN, dct)]);
        node.ok(Opcode::DESTROY_RMP, &[(destroy_rmp_in::RMPN, srq.number)]);
        [srq.number, dct]
    });
    let given = Vec::from_iter(given);
    assert_eq!(given, Vec::from_iter((0..34).map(|at| given[0].map(|first| first + at % 17))));
}

#[test]
fn a_vf_has_fewer_queue_pairs_than_its_capability_says() {
    let mut node = node("profile=vf");
    let (fields, _) = node.qp_fields(QpService::RC, &[]);
    let numbers: Vec<_> = (0..1016).map(|_| node.create(Opcode::CREATE_QP, &fields)).collect();
    assert!(numbers[0] > 1 << capability(&mut node, cmd_hca_cap::LOG_MAX_QP));
    assert_eq!(
        node.status_and_syndrome(Opcode::CREATE_QP, &fields),
        (Status::BAD_RES_ERR, 0x65b500)
    );
    node.ok(Opcode::DESTROY_QP, &[(destroy_qp_in::QPN, numbers[3])]);
    assert_eq!(node.create(Opcode::CREATE_QP, &fields), numbers[3]);
}

#[test]
fn dc_and_its_streams_follow_the_profile() {
    use Status as S;
    let (concurrent, errored) =
        (qpc::LOG_NUM_DCI_STREAM_CHANNELS, qpc::LOG_NUM_DCI_ERRORED_STREAMS);
    let wishes: [&[(Bits, u64)]; 4] =
        [&[], &[(concurrent, 8)], &[(concurrent, 8), (errored, 4)], &[(concurrent, 9)]];
    for (profile, granted) in
        [("cx6dx", 3), ("cx6dx-no-stream-isolation", 2), ("cx5", 1), ("cx4lx", 0)]
    {
        let mut node = node(&format!("profile={profile}"));
        for (index, wish) in wishes.into_iter().enumerate() {
            let expected = if index < granted { S::OK } else { S::BAD_PARAM_ERR };
            assert_eq!(try_qp(&mut node, QpService::DCI, wish).0, expected, "{profile} {index}");
        }
        let srq = node.create_srq();
        let fields = node.dct_fields(&srq, &[]);
        assert_eq!(node.status(Opcode::CREATE_DCT, &fields) == S::OK, granted > 0);
    }
}

#[test]
fn an_error_flushes_all_that_is_and_will_be_posted_and_a_reset_starts_afresh() {
    let mut link = Link::new("");
    let (mut near, mut far) = link.connect(&[]);
    let buffer = link.a.segment(BASE, 8);
    link.a.receive(&mut near.receives, &buffer);
    link.a.post(&mut near, &Wqe::send(b"waits").with(wqe_ctrl_seg::FM_CE_SE, 0u8));
    link.run();
    link.a.ok(Opcode::TO_ERR_QP, &[(qp_2err_in::QPN, near.number)]);
    assert_eq!(link.a.errors(), [FLUSHED; 2]);
    link.a.receive(&mut near.receives, &buffer);
    link.a.post(&mut near, &Wqe::send(b"late"));
    link.run();
    let sides: Vec<_> =
        link.a.completions().iter().map(|cqe| (cqe.opcode(), cqe.error())).collect();
    assert_eq!(sides, [(CqeOpcode::REQ_ERR, FLUSHED), (CqeOpcode::RESP_ERR, FLUSHED)]);

    link.a.ok(Opcode::TO_RST_QP, &[(qp_2rst_in::QPN, near.number)]);
    (near.sends.count, near.receives.count) = (0, 0);
    link.a.write(near.receives.record, &[0; 8]);
    link.a.start(&near, link.b.address, far.number, &[]);
    let place = link.b.place(&[0; 8]);
    link.b.receive(&mut far.receives, &link.b.segment(place, 8));
    link.a.post(&mut near, &Wqe::send(b"afresh"));
    link.run();
    assert_eq!((link.a.errors(), link.b.read(place, 6)), (vec![OK], b"afresh".to_vec()));
}

#[test]
fn a_shared_queue_follows_its_links_and_tells_of_its_limit_and_of_the_last_wqe() {
    let mut link = Link::new("timing=irregular");
    let Link { a, b, .. } = &mut link;
    let mut srq = b.create_srq();
    let shared = [(qpc::RQ_TYPE, RqType::SRQ_RQ.into()), (qpc::SRQN_RMPN_XRQN, srq.number)];
    let (mut near, far) = (a.create_qp(QpService::RC, &[]), b.create_qp(QpService::RC, &shared));
    a.start(&near, b.address, far.number, &[]);
    b.start(&far, a.address, near.number, &[]);
    let place = b.place(&[0; 4]);
    (0..4).for_each(|index| b.receive(&mut srq, &b.segment(place + index, 1)));
    let ready = RmpState::RDY.into();
    let mut arm = nested(modify_rmp_in::CTX, &[(rmpc::STATE, ready), (rmpc::WQ.field(wq::LWM), 3)]);
    arm.extend([(modify_rmp_in::RMPN, srq.number), (modify_rmp_in::RMP_STATE, ready)]);
    arm.push((modify_rmp_in::BITMASK.field(rmp_bitmask::LWM), 1));
    b.ok(Opcode::MODIFY_RMP, &arm);

    let limit = vec![(EventType::SRQ_RQ_LIMIT, srq.number)];
    for (byte, index, events) in [(1, 0, vec![]), (2, 63, limit), (3, 62, vec![])] {
        link.a.post(&mut near, &Wqe::send(&[byte]));
        link.run();
        assert_eq!(cqe64::WQE_COUNTER.get(&link.b.completions()[0]), index);
        assert_eq!(link.b.events(), events);
    }
    assert_eq!(link.b.read(place, 4), [1, 2, 3, 0]);
    link.b.ok(Opcode::TO_ERR_QP, &[(qp_2err_in::QPN, far.number)]);
    assert_eq!(link.b.events(), [(EventType::SRQ_LAST_WQE, far.number)]);
    assert!(link.b.completions().is_empty(), "a shared queue's buffers are not flushed");
}

#[test]
fn a_queue_pair_may_lie_in_a_umem_which_it_keeps_alive() {
    let mut node = node("");
    let (mut fields, mut qp) = node.qp_fields(QpService::REG_UMR, &[]);
    // The record's page follows the rings, and the umem starts a page before them.
    let start = qp.receives.buffer - PAGE;
    let count = (qp.receives.record - start) / PAGE + 1;
    let mut pages = vec![(umem::NUM_OF_MTT, count)];
    pages.extend((0..count).map(|page| (umem::MTT.at(page as usize), start + page * PAGE)));
    let number = node.create(Opcode::CREATE_UMEM, &nested(create_umem_in::UMEM, &pages));
    fields.retain(|field| field.0.offset < create_qp_in::PAS.offset);
    let record = [
        (qpc::DBR_UMEM_VALID, 1),
        (qpc::DBR_UMEM_ID, number),
        (qpc::DBR_ADDR, qp.receives.record - start),
    ];
    fields.extend(nested(create_qp_in::QPC, &record));
    fields.extend([(create_qp_in::WQ_UMEM_VALID, 1), (create_qp_in::WQ_UMEM_ID, number)]);
    let at = |offset| [&fields[..], &[(create_qp_in::WQ_UMEM_OFFSET, offset)]].concat();
    assert_eq!(node.status(Opcode::CREATE_QP, &at(3 * PAGE)), Status::BAD_PARAM_ERR);
    qp.number = node.create(Opcode::CREATE_QP, &at(PAGE));
    node.start(&qp, Address::of_host(1), 0, &[]);
    node.post(&mut qp, &Wqe::new(WqeOpcode::NOP));
    node.run();
    assert_eq!(node.errors(), [OK]);
    let destroy = [(destroy_umem_in::UMEM_ID, number)];
    assert_eq!(node.status(Opcode::DESTROY_UMEM, &destroy), Status::BAD_RES_STATE_ERR);
}

#[test]
fn a_queue_pair_that_is_only_ready_to_receive_tells_of_its_first_packet() {
    let mut link = Link::new("");
    let Link { a, b, .. } = &mut link;
    let (mut near, mut far) = (a.create_qp(QpService::RC, &[]), b.create_qp(QpService::RC, &[]));
    a.start(&near, b.address, far.number, &[]);
    let context = b.qp_context(a.address, near.number, &[]);
    for opcode in [Opcode::RST2INIT_QP, Opcode::INIT2RTR_QP] {
        assert_eq!(b.modify(&far, opcode, 0, &context), Status::OK);
    }
    let nothing = Wqe::remote(WqeOpcode::RDMA_WRITE, 0, 0);
    (0..2).for_each(|_| a.post(&mut near, &nothing));
    b.post(&mut far, &nothing);
    link.run();
    assert_eq!((link.a.errors(), link.b.errors()), (vec![OK; 2], vec![]));
    assert_eq!(link.b.events(), [(EventType::COMM_EST, far.number)]);
    assert_eq!(link.b.nic.stats().stray_doorbells, 1);
}

#[test]
fn a_bad_datagram_stops_only_the_send_queue_until_it_is_restarted() {
    let mut node = node("");
    let (mut qp, peer) = (node.unconnected(QpService::UD, &[]), Address::of_host(2));
    let too_long = Wqe::new(WqeOpcode::SEND).then(&node.segment(BASE, MTU + 1)).to(peer, 5);
    let good = Wqe::send(b"good").to(peer, 5);
    [&too_long, &good].into_iter().for_each(|wqe| node.post(&mut qp, wqe));
    node.run();
    assert_eq!((node.errors(), node.state(&qp)), (vec![[0x01, 0x68], FLUSHED], QpState::SQER));
    assert_eq!(node.modify(&qp, Opcode::SQERR2RTS_QP, 0, &[]), Status::OK);
    node.post(&mut qp, &good);
    node.run();
    assert_eq!((node.errors(), node.wire.take_sent().len()), (vec![OK], 1));
}

#[test]
fn a_link_that_leads_out_of_a_shared_queue_fails_it() {
    let mut link = Link::new("");
    let Link { a, b, .. } = &mut link;
    let (mut dci, mut srq) = (a.unconnected(QpService::DCI, &[]), b.create_srq());
    let (dct, buffer) = (b.create_dct(&srq, &[]), b.allocate(1));
    (0..2).for_each(|_| b.receive(&mut srq, &b.segment(buffer, 1)));
    b.write(srq.buffer + 2, &(RECEIVES as u16).to_be_bytes());
    (0..2).for_each(|_| a.post(&mut dci, &Wqe::send(b"x").to(b.address, dct)));
    link.run();
    assert_eq!(link.a.errors(), [OK, [0x14, 0x89]]);
    assert_eq!(link.b.events(), [(EventType::SRQ_CATAS_ERROR, srq.number)]);
}
