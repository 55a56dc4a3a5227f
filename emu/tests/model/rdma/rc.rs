//! Reliable connections that work, on a good wire and on one that loses chosen frames.

use cxpmd_prm::{query_q_counter_out as counter, wqe_ctrl_seg as control, *};
use cxpmd_testkit::bytes::pattern;
use cxpmd_testkit::model::host::Host;
use cxpmd_testkit::model::link::{Link, OK, OPCODE, PSN, SYNDROME};
use cxpmd_testkit::model::node::{Address, FIRST_PSN, MTU, Node, USER_INDEX, path};
use cxpmd_testkit::model::port::nested;
use cxpmd_testkit::model::wqe::Wqe;

/// The numbers that are so many packets into a connection.
fn psns<const N: usize>(offsets: [u64; N]) -> [u64; N] {
    offsets.map(|offset| (FIRST_PSN + offset) & 0xff_ffff)
}

#[test]
fn a_send_is_gathered_cut_into_packets_and_scattered() {
    let mut link = Link::new("");
    let ((mut near, mut far), message) = (link.connect(&[]), pattern(1, 2 * MTU + 5));
    let Link { a, b, .. } = &mut link;
    let (from, first, second) = (a.place(&message), b.place(&[0; 10]), b.place(&[0; 4000]));
    b.receive(&mut far.receives, &[b.segment(first, 10), b.segment(second, 4000)].concat());
    let segments = [a.segment(from + 7, 1500), a.segment(from + 1507, message.len() - 1507)];
    let wqe = Wqe::new(WqeOpcode::SEND_IMM).inline(&message[..7]).then(&segments.concat());
    a.post(&mut near, &wqe.with(control::IMM, 0xfeed_u32).with(control::FM_CE_SE, 0x0a_u8));
    link.run();

    assert_eq!((link.sent(0, OPCODE), link.sent(0, PSN)), (vec![0, 1, 3], psns([0, 1, 2]).into()));
    assert_eq!((link.sent(1, OPCODE), link.sent(1, PSN)), (vec![0x11], psns([2]).into()));
    assert_eq!([link.b.read(first, 10), link.b.read(second, message.len() - 10)].concat(), message);
    let received = &link.b.completions()[0];
    let fields = [cqe64::BYTE_CNT, cqe64::IMMEDIATE, cqe64::SOLICITED, cqe64::SRQN, cqe64::QPN];
    assert_eq!(fields.map(|field| field.get(received)), [2053, 0xfeed, 1, USER_INDEX, far.number]);
    assert_eq!(received.opcode(), CqeOpcode::RESP_SEND_IMM);
    let sent = &link.a.completions()[0];
    assert_eq!((sent.opcode(), cqe64::WQE_OPCODE.get(sent)), (CqeOpcode::REQ, 0x0b));
}

#[test]
fn writes_and_reads_of_every_awkward_length_arrive_and_are_counted() {
    let mut link = Link::new("timing=irregular");
    let (mut near, mut far) = link.connect(&[]);
    let lengths = [0, 1, MTU - 1, MTU, MTU + 1, 3 * MTU, 200 * MTU + 3];
    for len in lengths {
        let Link { a, b, .. } = &mut link;
        let message = pattern(len as u64, len);
        let (from, there, back) = (a.place(&message), b.allocate(1 << 20), a.allocate(1 << 20));
        let segment = |address| if len == 0 { Vec::new() } else { a.segment(address, len) };
        let write = Wqe::remote(WqeOpcode::RDMA_WRITE_IMM, b.key, there).then(&segment(from));
        let read = Wqe::remote(WqeOpcode::RDMA_READ, b.key, there).then(&segment(back));
        b.receive(&mut far.receives, &[]);
        a.post(&mut near, &write.with(control::FM_CE_SE, 0u8));
        a.post(&mut near, &read);
        link.run();
        assert_eq!(link.a.read(back, len + 1), [&message[..], &[0]].concat());
        for (node, opcode) in [(&mut link.a, CqeOpcode::REQ), (&mut link.b, CqeOpcode::RESP_WR_IMM)]
        {
            let completions = node.completions();
            let seen = completions.iter().map(|cqe| (cqe.opcode(), cqe64::BYTE_CNT.get(cqe)));
            assert_eq!(seen.collect::<Vec<_>>(), [(opcode, len as u64)]);
        }
    }
    assert_eq!(link.b.counts([counter::RX_WRITE_REQUESTS, counter::RX_READ_REQUESTS]), [7, 7]);
    assert_eq!(link.a.nic.stats().rdma_retransmissions, 0);

    let output = link.b.ok(Opcode::QUERY_VPORT_COUNTER, &[]);
    let frames = |place: Nested| place.field(traffic_counter::PACKETS).get(&output);
    assert_eq!(frames(query_vport_counter_out::RECEIVED_IB_UNICAST), link.a.nic.stats().frames_out);
    assert_eq!(frames(query_vport_counter_out::RECEIVED_ETH_UNICAST), 0);
}

/// A card whose atomic operations answer in the host's byte order.
pub fn with_host_order(address: Address) -> Node {
    let mut host = Host::new("mac=02:00:00:00:01:01");
    host.ok(Opcode::ENABLE_HCA, &[]);
    host.ok(Opcode::SET_ISSI, &[(set_issi_in::CURRENT_ISSI, 1)]);
    host.give_pages(PageStage::BOOT_PAGES);
    let mode = atomic_caps::ATOMIC_REQ_8B_ENDIANNESS_MODE;
    let mode = Bits::new(set_hca_cap_in::CAPABILITY.offset + mode.offset, mode.width);
    host.ok(
        Opcode::SET_HCA_CAP,
        &[(mbox_in::OP_MOD, 2 * u64::from(CapabilityType::ATOMIC)), (mode, 1)],
    );
    host.give_pages(PageStage::INIT_PAGES);
    host.ok(Opcode::INIT_HCA, &[]);
    let mut node = Node::on(host, address);
    assert_eq!((node.enable_roce(), node.set_gid(0, address, &[]).0), (Status::OK, Status::OK));
    node
}

#[test]
fn atomics_act_on_host_words_and_answer_in_the_order_that_was_chosen() {
    for order in [u64::to_be_bytes as fn(u64) -> [u8; 8], u64::to_le_bytes] {
        let mut link = Link::new("");
        if order(1)[0] == 1 {
            link.a = with_host_order(link.a.address);
        }
        let (mut near, _) = link.connect(&[]);
        let Link { a, b, .. } = &mut link;
        let (word, answers) = (b.place(&0xff_u64.to_le_bytes()), a.allocate(24));
        let steps = [
            (WqeOpcode::ATOMIC_FA, 2, 0),
            (WqeOpcode::ATOMIC_CS, 5, 0xff),
            (WqeOpcode::ATOMIC_CS, 7, 0x101),
        ];
        for ((opcode, operand, compare), answer) in steps.into_iter().zip((answers..).step_by(8)) {
            let wqe = Wqe::remote(opcode, b.key, word).operands(operand, compare);
            let wqe = wqe.then(&a.segment(answer, 8));
            a.post(&mut near, &wqe);
        }
        link.run();
        assert_eq!(link.a.read(answers, 24), [0xff, 0x101, 0x101].map(order).concat());
        assert_eq!(link.b.read(word, 8), 7u64.to_le_bytes());
        assert_eq!(link.b.counts([counter::RX_ATOMIC_REQUESTS]), [3]);
    }
}

#[test]
fn short_messages_and_answers_go_into_their_completions() {
    for (request, response, limit) in [(0x11, 1, 32), (0x22, 2, 64)] {
        let mut link = Link::new("timing=irregular");
        let (mut near, mut far) = link.connect(&[(qpc::CS_REQ, request), (qpc::CS_RES, response)]);
        for len in [1, 32, 33, 64, 65] {
            let (Link { a, b, .. }, message) = (&mut link, pattern(7, len));
            let (buffer, source, back) = (b.allocate(100), b.place(&message), a.allocate(100));
            b.receive(&mut far.receives, &b.segment(buffer, 100));
            let read = Wqe::remote(WqeOpcode::RDMA_READ, b.key, source).then(&a.segment(back, len));
            a.post(&mut near, &read);
            a.post(&mut near, &Wqe::send(&message));
            link.run();
            for (node, memory) in [(&mut link.a, back), (&mut link.b, buffer)] {
                let (cqe, memory) = (&node.completions()[0], node.read(memory, len));
                assert_eq!(cqe.data(), (len <= limit).then_some(&message[..]));
                assert_eq!(memory, if len <= limit { vec![0; len] } else { message.clone() });
            }
        }
    }
}

#[test]
fn only_a_fence_keeps_a_write_out_of_the_read_before_it() {
    for (flags, seen) in [(FenceMode::NONE, b"new"), (FenceMode::SMALL_AND_FENCE, b"old")] {
        let mut link = Link::new("");
        let (mut near, _) = link.connect(&[]);
        let Link { a, b, .. } = &mut link;
        let (there, back) = (b.place(b"old"), a.allocate(3));
        let read = Wqe::remote(WqeOpcode::RDMA_READ, b.key, there).then(&a.segment(back, 3));
        a.post(&mut near, &read);
        let write = Wqe::remote(WqeOpcode::RDMA_WRITE, b.key, there).inline(b"new");
        a.post(&mut near, &write.with(control::FM_CE_SE, flags));
        link.run();
        assert_eq!((link.a.read(back, 3), link.b.read(there, 3)), (seen.into(), b"new".into()));
    }
}

#[test]
fn a_gap_is_reported_once_and_sent_again_from_its_start() {
    let mut link = Link::new("");
    let ((mut near, _), message) = (link.connect(&[]), pattern(2, 4 * MTU));
    let Link { a, b, .. } = &mut link;
    let (from, there) = (a.place(&message), b.allocate(8192));
    let write = Wqe::remote(WqeOpcode::RDMA_WRITE, b.key, there).then(&a.segment(from, 4 * MTU));
    a.post(&mut near, &write);
    link.run_keeping(|side, index| (side, index) != (0, 1));
    assert_eq!(link.sent(0, PSN), psns([0, 1, 2, 3, 1, 2, 3]));
    assert_eq!((link.sent(1, SYNDROME), link.sent(1, PSN)), (vec![0x60, 0], psns([1, 3]).into()));
    assert_eq!((link.a.errors(), link.b.read(there, 4 * MTU)), (vec![OK], message));
    assert_eq!(link.a.counts([counter::PACKET_SEQ_ERR, counter::LOCAL_ACK_TIMEOUT_ERR]), [1, 0]);
    assert_eq!(link.b.counts([counter::OUT_OF_SEQUENCE, counter::RX_WRITE_REQUESTS]), [1, 1]);
}

#[test]
fn a_read_with_a_gap_asks_for_the_rest() {
    let mut link = Link::new("");
    let ((mut near, _), message) = (link.connect(&[]), pattern(3, 3 * MTU));
    let Link { a, b, .. } = &mut link;
    let (there, back) = (b.place(&message), a.allocate(4096));
    let read = Wqe::remote(WqeOpcode::RDMA_READ, b.key, there).then(&a.segment(back, 3 * MTU));
    a.post(&mut near, &read);
    link.run_keeping(|side, index| (side, index) != (1, 1));
    assert_eq!(link.sent(0, PSN), psns([0, 1]));
    assert_eq!(link.sent(1, OPCODE), [0x0d, 0x0e, 0x0f, 0x0d, 0x0f]);
    assert_eq!((link.a.errors(), link.a.read(back, 3 * MTU)), (vec![OK], message));
    assert_eq!(link.a.counts([counter::IMPLIED_NAK_SEQ_ERR]), [1]);
}

/// UCX gives its atomic keys such a start, to tell them from the keys under them.
#[test]
fn a_ksm_key_s_first_entry_begins_at_its_start_however_that_is_aligned() {
    const START: u64 = (1 << 31) + 0x28;
    let mut link = Link::new("");
    let (mut near, _) = link.connect(&[]);
    let Link { a, b, .. } = &mut link;
    let words = b.place(&[0; 64]);
    let context = [
        (mkc::ACCESS_MODE_1_0, AccessMode::KSM.into()),
        (mkc::RW, 1),
        (mkc::QPN, mkc::QPN.max()),
        (mkc::PD, b.pd),
        (mkc::START_ADDR, START),
        (mkc::LEN, 64),
        (mkc::LOG_PAGE_SIZE, 31),
        (mkc::TRANSLATIONS_OCTWORD_SIZE, 1),
    ];
    let entry = Nested::new(create_mkey_in::KLM_PAS_MTT.offset, &klm::LAYOUT);
    let fields = [
        nested(create_mkey_in::MEMORY_KEY_MKEY_ENTRY, &context),
        nested(entry, &[(klm::KEY, b.key), (klm::VA, words)]),
        vec![(create_mkey_in::TRANSLATIONS_OCTWORD_ACTUAL_SIZE, 1)],
    ];
    let key = b.create(Opcode::CREATE_MKEY, &fields.concat()) << 8;
    a.post(&mut near, &Wqe::remote(WqeOpcode::RDMA_WRITE, key, START + 2).inline(b"here"));
    link.run();
    assert_eq!(link.b.read(words, 8), b"\0\0here\0\0");
}

#[test]
fn an_atomic_operation_whose_answer_is_lost_is_done_once() {
    let mut link = Link::new("");
    let (mut near, _) = link.connect(&[]);
    let Link { a, b, .. } = &mut link;
    let (word, answer) = (b.place(&40u64.to_le_bytes()), a.allocate(8));
    let add =
        Wqe::remote(WqeOpcode::ATOMIC_FA, b.key, word).operands(2, 0).then(&a.segment(answer, 8));
    a.post(&mut near, &add);
    link.run_keeping(|side, index| side == 0 || index >= 2);
    assert_eq!(link.a.read(answer, 8), 40u64.to_be_bytes());
    assert_eq!(link.b.read(word, 8), 42u64.to_le_bytes());
    assert_eq!(link.a.counts([counter::LOCAL_ACK_TIMEOUT_ERR]), [2]);
    assert_eq!(link.b.counts([counter::DUPLICATE_REQUEST, counter::RX_ATOMIC_REQUESTS]), [2, 1]);
}

#[test]
fn a_sender_waits_as_long_as_the_receiver_says_until_there_is_a_buffer() {
    let mut link = Link::new("");
    let (mut near, mut far) = link.connect(&[(qpc::MIN_RNR_NAK, 24)]);
    link.a.post(&mut near, &Wqe::send(b"patient"));
    link.run();
    // 100 ms hold three tries that are 40.96 ms apart, and more timeouts than it may have.
    assert_eq!((link.sent(1, SYNDROME), link.a.errors()), (vec![0x20 | 24; 3], vec![]));
    let buffer = link.b.allocate(7);
    link.b.receive(&mut far.receives, &link.b.segment(buffer, 7));
    link.run();
    assert_eq!((link.a.errors(), link.b.read(buffer, 7)), (vec![OK], b"patient".into()));
    assert_eq!(link.a.counts([counter::RNR_NAK_RETRY_ERR, counter::LOCAL_ACK_TIMEOUT_ERR]), [3, 0]);
    assert_eq!(link.b.counts([counter::OUT_OF_BUFFER]), [3]);
}

#[test]
fn queue_pairs_of_one_function_reach_each_other_without_the_wire() {
    for forced in [0, 1] {
        let mut node = Node::new("", Address::of_host(1));
        let [mut one, other] = [(); 2].map(|()| node.create_qp(QpService::RC, &[]));
        let (own, message) = (node.address, pattern(4, 600 * MTU));
        node.start(&one, own, other.number, &[(path(ads::FL), forced)]);
        node.start(&other, own, one.number, &[(path(ads::FL), forced)]);
        let (from, to) = (node.place(&message), node.allocate(1 << 20));
        let write =
            Wqe::remote(WqeOpcode::RDMA_WRITE, node.key, to).then(&node.segment(from, 600 * MTU));
        node.post(&mut one, &write);
        node.run();
        assert_eq!((node.errors(), node.read(to, 600 * MTU) == message), (vec![OK], true));
        assert!(node.wire.take_sent().is_empty() && node.nic.is_idle());
    }
}

#[test]
fn a_umr_frees_its_key_only_after_the_wqes_before_it() {
    let mut link = Link::new("");
    let (mut near, _) = link.connect(&[]);
    let Link { a, b, .. } = &mut link;
    let (key, from, there) = (a.create_key(&[(mkc::UMR_EN, 1)]), a.place(b"kept"), b.allocate(4));
    let write = Wqe::remote(WqeOpcode::RDMA_WRITE, b.key, there)
        .then(&cxpmd_testkit::model::port::data_segment(key, from, 4));
    let mut segments = [0; wqe_umr_ctrl_seg::BYTES + mkc::BYTES];
    wqe_umr_ctrl_seg::MKEY_MASK.set(&mut segments, MkeyMask::FREE);
    mkc::FREE.set(&mut segments[wqe_umr_ctrl_seg::BYTES..], true);
    let free = Wqe::new(WqeOpcode::UMR).with(control::IMM, key).then(&segments);
    for wqe in [&write, &free, &Wqe::new(WqeOpcode::NOP), &write] {
        a.post(&mut near, wqe);
    }
    link.run_keeping(|side, index| (side, index) != (0, 0));
    assert_eq!(
        (link.a.errors(), link.b.read(there, 4)),
        (vec![OK, OK, OK, [4, 0x52]], b"kept".into())
    );
}

#[test]
fn wqes_are_recorded_as_they_were_posted_and_none_moves_without_a_doorbell() {
    let mut link = Link::new("");
    let ((mut near, _), message) = (link.connect(&[]), pattern(5, 100));
    let there = link.b.allocate(100);
    let write = Wqe::remote(WqeOpcode::RDMA_WRITE, link.b.key, there).inline(&message);
    link.a.nic.record_wqes(true);
    let (bytes, doorbell) = link.a.write_wqe(&mut near, &write);
    link.run();
    assert!(link.a.nic.take_wqes().is_empty() && link.sent[0].is_empty());
    link.a.nic.bar_write(doorbell, &bytes[..8]);
    link.run();
    let records = link.a.nic.take_wqes();
    let seen: Vec<_> =
        records.iter().map(|wqe| (u64::from(wqe.qp), wqe.service, &wqe.bytes)).collect();
    assert_eq!(seen, [(near.number, QpService::RC, &write.bytes(near.number, 0))]);
}

#[test]
fn inlining_and_blueflame_each_save_a_read_over_the_bus() {
    let mut link = Link::new("");
    let (mut near, _) = link.connect(&[]);
    let (from, there) = (link.a.allocate(8), link.b.allocate(8));
    let write = Wqe::remote(WqeOpcode::RDMA_WRITE, link.b.key, there);
    let (by_pointer, inline) =
        (write.clone().then(&link.a.segment(from, 8)), write.inline(&[1; 8]));
    // How much is copied to the doorbell before the card first looks, and how much in all.
    for (wqe, early, copied, reads) in [
        (&by_pointer, 8, 8, [1, 1]),
        (&inline, 8, 8, [1, 0]),
        (&by_pointer, 64, 64, [0, 1]),
        (&inline, 8, 64, [0, 0]),
    ] {
        let (before, (bytes, doorbell)) = (link.a.nic.stats(), link.a.write_wqe(&mut near, wqe));
        link.a.nic.bar_write(doorbell, &bytes[..early]);
        link.a.tick();
        link.a.nic.bar_write(doorbell + early as u64, &bytes[early..copied]);
        link.run();
        let after = link.a.nic.stats();
        let wqe_reads = after.rdma_wqe_reads - before.rdma_wqe_reads;
        assert_eq!([wqe_reads, after.rdma_payload_reads - before.rdma_payload_reads], reads);
        assert_eq!(after.bus_send_wqe_bytes - before.bus_send_wqe_bytes, 64 * wqe_reads);
        assert_eq!(after.bus_doorbell_bytes - before.bus_doorbell_bytes, copied as u64);
        assert_eq!(link.a.errors(), [OK]);
    }
}

#[test]
fn a_umr_cannot_make_the_model_keep_gigabytes() {
    let mut link = Link::new("");
    let (mut near, _) = link.connect(&[]);
    let key = link.a.create_key(&[
        (mkc::FREE, 1),
        (mkc::UMR_EN, 1),
        (mkc::ACCESS_MODE_1_0, AccessMode::MTT.into()),
        (mkc::TRANSLATIONS_OCTWORD_SIZE, u32::MAX.into()),
    ]);
    for offset in [1_u32 << 16, 1 << 22] {
        let mut segments = [0; wqe_umr_ctrl_seg::BYTES + mkc::BYTES + UMR_FLEX_ALIGNMENT];
        let flags = UmrFlag::INLINE.0 | UmrFlag::TRANSLATION_OFFSET_EN.0;
        wqe_umr_ctrl_seg::FLAGS.set(&mut segments, flags);
        wqe_umr_ctrl_seg::XLT_OCTOWORDS.set(&mut segments, 4_u8);
        wqe_umr_ctrl_seg::XLT_OFFSET_47_16.set(&mut segments, offset >> 16);
        link.a.post(&mut near, &Wqe::new(WqeOpcode::UMR).with(control::IMM, key).then(&segments));
    }
    link.run();
    let syndromes: Vec<_> = link.a.errors().iter().map(|error| error[0]).collect();
    assert_eq!(syndromes, [0, CqeSyndrome::MW_BIND_ERR.into()]);
}
