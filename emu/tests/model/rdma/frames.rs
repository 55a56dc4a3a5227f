//! Frames on the wire, against those that real cards and Soft-RoCE have sent.

use std::net::{Ipv4Addr, Ipv6Addr};

use cxpmd_prm::*;
use cxpmd_testkit::bytes::{pattern, unhex};
use cxpmd_testkit::model::link::{BTH_AT, DESTINATION_QP, Link, OK, update_icrc};
use cxpmd_testkit::model::node::{Address, Node, path};
use cxpmd_testkit::model::wqe::Wqe;
use cxpmd_testkit::reference;
use etherparse::{NetSlice, SlicedPacket};

/// A ConnectX's RDMA write of 64 bytes, and Soft-RoCE's acknowledgement of it.
const CARDS_WRITE: &str = "8af3fbb97531b8830367c5d008004502007c0f704000401188d7c6120b01c6120b02cd04\
    12b7006800000a40ffff00000011801234560000615eb7c6b00000000214000000405ad95cd356d548cf42c144fb7e\
    fd70f76ae96ce366e5189f1291148b0e8d00873ab93cb336b528af22a1245bde5dd057ca49cc43c645f87ff271f46b\
    ee6de067ef63811a";
const SOFT_ROCES_ACK: &str = "b8830367c5d08af3fbb975310800450000308eaa4000401109ebc6120b02c6120b01\
    cd0412b7001c00001100ffff000000c4001234561f00000155ca8b46";
const Q_KEY: u64 = 0x1111_2222;

/// The destination and the source of a frame over IPv4, and its VLAN.
fn ends(frame: &[u8]) -> ([Address; 2], Option<u16>) {
    let packet = SlicedPacket::from_ethernet(frame).unwrap();
    let Some(NetSlice::Ipv4(ip)) = &packet.net else { panic!("it is not IPv4") };
    let ends =
        [(0, ip.header().destination()), (6, ip.header().source())].map(|(at, ip)| Address {
            mac: frame[at..at + 6].try_into().unwrap(),
            gid: Ipv4Addr::from(ip).to_ipv6_mapped(),
        });
    (ends, packet.vlan_ids().first().map(|id| id.value()))
}

#[test]
fn a_write_has_a_real_cards_bytes_and_soft_roces_acknowledgement_completes_it() {
    let (real, mut ack) = (unhex(CARDS_WRITE), unhex(SOFT_ROCES_ACK));
    let [peer, own] = ends(&real).0;
    let mut node = Node::new("", own);
    // The IPv4 id counts frames, and the CRC covers it.
    let mut datagrams = node.unconnected(QpService::UD, &[]);
    for _ in 1..0x0f70 {
        node.post(&mut datagrams, &Wqe::send(b"").to(peer, 5).with(wqe_ctrl_seg::FM_CE_SE, 0u8));
        node.tick();
    }
    node.wire.take_sent();

    let mut qp = node.create_qp(QpService::RC, &[]);
    node.start(&qp, peer, 0x11, &[(qpc::NEXT_SEND_PSN, 0x12_3456), (path(ads::UDP_SPORT), 0xcd04)]);
    let write = Wqe::remote(WqeOpcode::RDMA_WRITE, 0x214, 0x615e_b7c6_b000).inline(&real[70..134]);
    node.post(&mut qp, &write);
    node.tick();
    assert_eq!(node.wire.take_sent(), [real]);
    DESTINATION_QP.set(&mut ack, qp.number);
    for (errors, bad) in [(vec![], 1), (vec![OK], 1)] {
        node.wire.inject(&ack);
        node.tick();
        assert_eq!((node.errors(), node.nic.stats().rdma_bad_icrc), (errors, bad));
        update_icrc(&mut ack);
    }
}

#[test]
fn congestion_marks_and_notices_are_counted_until_they_are_cleared() {
    use query_cong_statistics_out::{NP_ECN_MARKED_ROCE_PACKETS_LOW, RP_CNP_IGNORED_LOW};
    const TRAFFIC_CLASS_AT: usize = 15;
    let plain = unhex(CARDS_WRITE);
    let mut node = Node::new("", ends(&plain).0[0]);
    let (mut marked, mut notice) = (plain.clone(), plain.clone());
    // One more in the ECN field is one less in the header's checksum.
    marked[TRAFFIC_CLASS_AT] += 1;
    marked[25] -= 1;
    notice[BTH_AT] = 0x81;
    update_icrc(&mut notice);
    for frame in [&plain, &marked, &marked, &notice] {
        node.wire.inject(frame);
    }
    node.run();
    for expected in [[2, 1], [0, 0]] {
        let reply = node.ok(Opcode::QUERY_CONG_STATISTICS, &[(query_cong_statistics_in::CLEAR, 1)]);
        let counts = [NP_ECN_MARKED_ROCE_PACKETS_LOW, RP_CNP_IGNORED_LOW].map(|at| at.get(&reply));
        assert_eq!(counts, expected);
    }
}

#[test]
#[ignore = "needs CXPMD_REFERENCE_DATA"]
fn reference_frames_have_a_valid_icrc_until_a_bit_is_flipped() {
    let frames = reference::json("silicon/roce-frames.json");
    assert_eq!(frames.as_array().unwrap().len(), 8);
    for captured in frames.as_array().unwrap() {
        let mut frame = unhex(captured["hex"].as_str().unwrap());
        let ([own, _], vlan) = ends(&frame);
        let mut node = Node::new("", own);
        let tagged = vlan
            .map(|id| [(roce_addr_layout::VLAN_VALID, 1), (roce_addr_layout::VLAN_ID, id.into())]);
        node.set_gid(1, own, tagged.as_ref().map_or(&[], |fields| fields));
        // The connection manager's request finds queue pair 1.
        let mut management = node.unconnected(QpService::QP1, &[(qpc::Q_KEY, 0x8001_0000)]);
        let buffer = node.allocate(296);
        node.receive(&mut management.receives, &node.segment(buffer, 296));
        node.wire.inject(&frame);
        let last = frame.len() - 5;
        frame[last] ^= 1;
        node.wire.inject(&frame);
        node.run();
        let stats = node.nic.stats();
        assert_eq!((stats.frames_to_rdma, stats.rdma_bad_icrc), (2, 1), "{}", captured["note"]);
        assert_eq!(node.errors().len(), usize::from(captured["bth_opcode"] == 100));
    }
}

#[test]
fn ipv6_and_roce_v1_carry_the_vlan_the_priority_and_the_traffic_class() {
    for (version, ether_type, class) in [(2, 0x86dd, 26 << 2 | 2), (0, 0x8915, 0x68)] {
        let mut link = Link::new("");
        for (node, host) in [(&mut link.a, 1), (&mut link.b, 2)] {
            use roce_addr_layout::*;
            node.address.gid = Ipv6Addr::new(0xfd00, 0, 0, 0, 0, 0, 0, host);
            let entry = [(VLAN_VALID, 1), (VLAN_ID, 100), (ROCE_VERSION, version)];
            assert_eq!(node.set_gid(0, node.address, &entry).0, Status::OK);
        }
        let marks =
            [(ads::ETH_PRIO, 3), (ads::DSCP, 26), (ads::TCLASS, 0x68), (ads::FLOW_LABEL, 9)];
        let (mut near, _) = link.connect(&marks.map(|(field, value)| (path(field), value)));
        let there = link.b.allocate(3);
        link.a
            .post(&mut near, &Wqe::remote(WqeOpcode::RDMA_WRITE, link.b.key, there).inline(b"six"));
        link.run();
        assert_eq!((link.a.errors(), link.b.read(there, 3)), (vec![OK], b"six".into()));
        let fields = [(96, 16), (112, 3), (116, 12), (128, 16), (148, 8), (156, 20)];
        let seen = fields.map(|(offset, width)| link.sent(0, Bits::new(offset, width))[0]);
        assert_eq!(seen, [0x8100, 3, 100, ether_type, class, 9]);
    }
}

#[test]
fn only_roce_for_the_ports_own_addresses_leaves_ethernet() {
    let frame = unhex(CARDS_WRITE);
    let [own, peer] = ends(&frame).0;
    let mut node = Node::without_roce("", own);
    let goes_to_rdma = |node: &mut Node, frame: &[u8]| {
        let before = node.nic.stats();
        node.wire.inject(frame);
        node.tick();
        let after = node.nic.stats();
        assert_eq!(after.frames_in, after.frames_to_rdma + after.dropped_no_rule);
        after.frames_to_rdma > before.frames_to_rdma
    };
    node.set_gid(0, own, &[]);
    assert!(!goes_to_rdma(&mut node, &frame), "RoCE is not enabled");
    node.enable_roce();
    assert!(goes_to_rdma(&mut node, &frame));
    let mut other_port = frame.clone();
    other_port[37] ^= 1;
    assert!(!goes_to_rdma(&mut node, &other_port));
    node.set_gid(0, own, &[(roce_addr_layout::VLAN_VALID, 1), (roce_addr_layout::VLAN_ID, 5)]);
    node.set_gid(1, Address { gid: peer.gid, ..own }, &[]);
    assert!(!goes_to_rdma(&mut node, &frame), "it is on another VLAN");
}

#[test]
fn a_datagram_with_the_right_key_lands_behind_its_network_header() {
    let mut link = Link::new("");
    let Link { a, b, .. } = &mut link;
    let mut sender = a.unconnected(QpService::UD, &[]);
    let mut receiver = b.unconnected(QpService::UD, &[(qpc::Q_KEY, Q_KEY)]);
    let buffer = b.allocate(100);
    b.receive(&mut receiver.receives, &b.segment(buffer, 100));
    for (text, key) in [(b"wrong", Q_KEY + 1), (b"right", Q_KEY), (b"extra", Q_KEY)] {
        a.post(&mut sender, &Wqe::send(text).with_target(b.address, receiver.number, key << 32));
    }
    link.run();
    assert_eq!(link.a.errors(), [OK; 3]);
    let cqe = &link.b.completions()[0];
    let fields = [cqe64::BYTE_CNT, cqe64_rdma::SOURCE_QPN, cqe64_rdma::ROCE_L3_HEADER_TYPE];
    assert_eq!(fields.map(|field| field.get(cqe)), [45, sender.number, 2]);
    assert_eq!(link.b.read(buffer + 20, 25), [&link.sent[0][1][14..34], b"right"].concat());
    assert_eq!(link.b.counts([query_q_counter_out::OUT_OF_BUFFER]), [1]);
}

#[test]
fn rubbish_with_a_valid_crc_reaches_no_memory_beyond_its_key() {
    let mut link = Link::new("");
    let guarded = link.b.allocate(3 * 4096);
    let key = link.b.create_key(&[(mkc::START_ADDR, guarded + 4096), (mkc::LEN, 4096)]);
    let all_memory = [(destroy_mkey_in::MKEY_INDEX, link.b.key >> 8)];
    link.b.ok(Opcode::DESTROY_MKEY, &all_memory);
    let srq = link.b.create_srq();
    let dct = link.b.create_dct(&srq, &[]);
    let mut random = fastrand::Rng::with_seed(1);
    for round in 0..60 {
        let (mut near, far) = link.connect(&[]);
        let mut dci = link.a.unconnected(QpService::DCI, &[]);
        let write =
            Wqe::remote(WqeOpcode::RDMA_WRITE, key, guarded + 4096).inline(&pattern(round, 100));
        link.a.post(&mut near, &write);
        link.a.post(&mut dci, &write.to(link.b.address, dct));
        for _ in 0..100 {
            link.tick_with(|_, frames| {
                for frame in frames.iter_mut().filter(|frame| frame.len() > 60) {
                    let at = random.usize(BTH_AT..frame.len().min(BTH_AT + 36));
                    frame[if random.bool() { at } else { BTH_AT }] ^= 1 << random.u8(..8);
                    update_icrc(frame);
                }
            });
        }
        link.b.ok(Opcode::DESTROY_QP, &[(destroy_qp_in::QPN, far.number)]);
    }
    assert_eq!(link.b.nic.stats().rdma_bad_icrc, 0);
    assert!([guarded, guarded + 8192].iter().all(|&page| link.b.read(page, 4096) == [0; 4096]));
    assert_ne!(link.b.read(guarded + 4096, 100), [0; 100], "no write came through at all");
}
