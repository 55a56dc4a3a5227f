//! Send WQEs, their completions, and their errors.

use cxpmd_prm::*;
use cxpmd_testkit::model::host::{BASE, MEMORY_LEN, PAGE};
use cxpmd_testkit::model::link::FLUSHED;
use cxpmd_testkit::model::port::{Port, SIZE, data_segment, syndromes, udp};
use cxpmd_testkit::model::send::{ethernet, inline, tcp};

#[test]
fn a_send_gathers_pads_and_waits_for_its_doorbell() {
    let mut port = Port::new("");
    let frame = udp(9, 100);
    let segments = [ethernet(0, &frame[..18]), inline(&frame[18..50]), port.buffer(&frame[50..])];
    port.post_wqe(WqeOpcode::SEND, false, &segments);
    port.post_wqe(WqeOpcode::SEND, true, &[ethernet(0, &frame[..20])]);
    assert!(port.completions().is_empty() && port.wire.take_sent().is_empty());

    let completions = port.ring_sq();
    let short = [&frame[..20], &[0; 40]].concat();
    assert_eq!(port.wire.take_sent(), [frame, short]);
    assert_eq!(syndromes(&completions), [[0, 0]]);
    assert_eq!(
        [cqe64::WQE_COUNTER, cqe64::QPN].map(|at| at.get(&completions[0])),
        [2, port.sq.number]
    );
    let counters = port.ok(Opcode::QUERY_VPORT_COUNTER, &[]);
    let sent = query_vport_counter_out::TRANSMITTED_ETH_UNICAST.of(&counters);
    assert_eq!(
        [traffic_counter::PACKETS, traffic_counter::OCTETS].map(|at| at.get(sent)),
        [2, 202]
    );
}

#[test]
fn multi_packet_wqes_wrap_the_ring_and_wait_for_a_full_wire() {
    for options in ["", "timing=irregular"] {
        let mut port = Port::new(options);
        for round in 0..40 {
            let frames = [udp(round, 30), udp(round, 150), udp(round, 18)];
            let segments =
                [ethernet(0, &[]), port.buffer(&frames[0]), inline(&frames[1]), inline(&frames[2])];
            port.post_wqe(WqeOpcode::ENHANCED_MPSW, true, &segments);
            port.wire.set_blocked(true);
            assert!(port.ring_sq().is_empty() && !port.nic.is_idle());
            port.wire.set_blocked(false);
            assert_eq!(syndromes(&port.completions()), [[0, 0]]);
            assert_eq!(port.wire.take_sent(), frames);
        }
        assert!(port.nic.is_idle());
    }
}

#[test]
fn checksums_are_filled_in() {
    let mut port = Port::new("");
    let frame = udp(9, 33);
    let mut spoiled = frame.clone();
    for at in [24, 25, 40, 41] {
        spoiled[at] = 0x77;
    }
    port.post_wqe(WqeOpcode::SEND, true, &[ethernet(0xc0, &spoiled)]);
    port.ring_sq();
    assert_eq!(port.wire.take_sent(), [frame]);
}

/// An Ethernet segment with the last word that Linux writes to have a tag inserted.
fn inserting(checksums: u8, insert_type: u16, tci: u16) -> Vec<u8> {
    [&ethernet(checksums, &[])[..12], &insert_type.to_be_bytes(), &tci.to_be_bytes()].concat()
}

#[test]
fn a_cx5_inserts_either_kind_of_tag_and_then_pads() {
    let mut port = Port::new("profile=cx5");
    let frame = udp(9, 33);
    let mut spoiled = frame.clone();
    spoiled[40] ^= 1;
    let segments =
        [inserting(0xc0, 0x8000, 0xe005), port.buffer(&spoiled[..5]), port.buffer(&spoiled[5..])];
    port.post_wqe(WqeOpcode::SEND, false, &segments);
    let segments = [inserting(0, 0x8001, 7), port.buffer(&frame[..20])];
    port.post_wqe(WqeOpcode::SEND, true, &segments);
    assert_eq!(syndromes(&port.ring_sq()), [[0, 0]]);
    let expected = [
        [&frame[..12], &[0x81, 0, 0xe0, 5], &frame[12..]].concat(),
        [&frame[..12], &[0x88, 0xa8, 0, 7], &frame[12..20], &[0; 36]].concat(),
    ];
    assert_eq!(port.wire.take_sent(), expected);
    assert_eq!(port.nic.stats().tags_inserted, 2);
}

#[test]
fn a_tag_is_inserted_only_with_the_capability_and_in_a_send_with_no_inlined_header() {
    for (profile, opcode, insert_type) in [
        ("cx6dx", WqeOpcode::SEND, 0x8000),
        ("cx4lx", WqeOpcode::SEND, 0x8000),
        ("vf", WqeOpcode::SEND, 0x8000),
        ("cx5", WqeOpcode::ENHANCED_MPSW, 0x8000),
        ("cx5", WqeOpcode::LSO, 0x8000),
        ("cx5", WqeOpcode::SEND, 0x8002),
    ] {
        let mut port = Port::new(&format!("profile={profile}"));
        let segments = [inserting(0, insert_type, 5), port.buffer(&udp(9, 30))];
        port.post_wqe(opcode, false, &segments);
        assert_eq!(syndromes(&port.ring_sq()), [[0x02, 0x68]], "{profile} {opcode:?}");
        assert!(port.wire.take_sent().is_empty());
    }
}

#[test]
fn a_cx4lx_wants_the_l2_header_inlined_and_has_no_multi_packet_wqe() {
    let mut port = Port::new("profile=cx4lx");
    let frame = udp(9, 30);
    for inlined in [14, 0, 14] {
        let segments = [ethernet(0, &frame[..inlined]), port.buffer(&frame[inlined..])];
        port.post_wqe(WqeOpcode::SEND, false, &segments);
    }
    let completions = port.ring_sq();
    assert_eq!(syndromes(&completions), [[0x01, 0x68], FLUSHED]);
    // As a real ConnectX-4 Lx wrote them.
    assert_eq!(completions[0][52..57], [0x60, 0x10, 0x68, 0x01, 0x0a]);
    assert_eq!((completions[0][63], port.wire.take_sent().len()), (0xd2, 1));

    let sq = port.sq.number;
    for (from, to) in [(QueueState::ERR, QueueState::RST), (QueueState::RST, QueueState::RDY)] {
        assert_eq!(port.change_state(Opcode::MODIFY_SQ, sq, from, to), Status::OK);
    }
    port.sq.count = 0;
    port.post_wqe(WqeOpcode::ENHANCED_MPSW, true, &[ethernet(0, &[]), inline(&frame)]);
    assert_eq!(syndromes(&port.ring_sq()), [[0x02, 0x68]]);
}

#[test]
fn keys_guard_memory() {
    type Segment = fn(&mut Port) -> Vec<u8>;
    let cases: [(Segment, u64); 6] = [
        (|port| data_segment(port.key + 1, BASE, 60), 0x52),
        (|port| data_segment(port.physical_key(&[(mkc::LR, 0)]), BASE, 60), 0x52),
        (|port| data_segment(port.physical_key(&[(mkc::FREE, 1)]), BASE, 60), 0x52),
        (
            |port| {
                let other = port.create(Opcode::ALLOC_PD, &[]);
                data_segment(port.physical_key(&[(mkc::PD, other)]), BASE, 60)
            },
            0x52,
        ),
        (|port| data_segment(port.physical_key(&[(mkc::LEN, 59)]), BASE, 60), 0x53),
        (|port| data_segment(port.key, BASE + MEMORY_LEN as u64 - 1, 60), 0x51),
    ];
    for (segment, vendor) in cases {
        let mut port = Port::new("");
        let segments = [ethernet(0, &[]), segment(&mut port)];
        port.post_wqe(WqeOpcode::SEND, false, &segments);
        port.post_wqe(WqeOpcode::NOP, false, &[]);
        assert_eq!(syndromes(&port.ring_sq()), [[0x04, vendor], FLUSHED]);
        assert!(port.wire.take_sent().is_empty());
    }
}

#[test]
fn a_translating_key_follows_its_pages() {
    let mut port = Port::new("");
    let (second, first, frame) = (port.allocate(PAGE), port.allocate(PAGE), udp(9, 58));
    port.write(first + PAGE - 16, &frame[..16]);
    port.write(second, &frame[16..]);
    let start = 0x7000_0ff0;
    let context = |shift, len| {
        [
            (mkc::ACCESS_MODE_1_0, 1),
            (mkc::LOG_PAGE_SIZE, shift),
            (mkc::TRANSLATIONS_OCTWORD_SIZE, 1),
            (mkc::START_ADDR, start),
            (mkc::LEN, len),
        ]
    };
    let pages = Array::new(create_mkey_in::KLM_PAS_MTT.offset, 64, OPEN);
    let list = vec![
        (create_mkey_in::TRANSLATIONS_OCTWORD_ACTUAL_SIZE, 1),
        (pages.at(0), first),
        (pages.at(1), second),
    ];
    let [good, too_long, too_large] = [(12, 100), (12, 2 * PAGE), (32, 100)]
        .map(|(shift, len)| [port.key_fields(&context(shift, len)), list.clone()].concat());
    for fields in [too_long, too_large] {
        assert_eq!(port.status(Opcode::CREATE_MKEY, &fields), Status::BAD_PARAM_ERR);
    }
    let key = port.create(Opcode::CREATE_MKEY, &good) << 8;
    port.post_wqe(WqeOpcode::SEND, true, &[ethernet(0, &[]), data_segment(key, start, 100)]);
    port.ring_sq();
    assert_eq!(port.wire.take_sent(), [frame]);
}

#[test]
fn an_armed_cq_gives_one_event_and_a_full_one_overruns() {
    let mut port = Port::new("");
    port.write_uar(UAR_CQ_DOORBELL, port.cq.number);
    assert_eq!(port.events(), []);
    for _ in 0..SIZE {
        port.post_wqe(WqeOpcode::NOP, true, &[]);
    }
    port.write_uar(UAR_BLUEFLAME, port.sq.number << 8);
    assert_eq!(port.events(), [(EventType::COMP, 0)]);
    port.post_wqe(WqeOpcode::NOP, true, &[]);
    assert_eq!(port.ring_sq().len() as u64, SIZE);
    assert_eq!(port.events(), [(EventType::CQ_ERROR, 0)]);
}

#[test]
fn an_arming_doorbell_counts_only_with_the_next_sequence_number() {
    let mut port = Port::new("");
    port.post_wqe(WqeOpcode::NOP, true, &[]);
    port.write_uar(UAR_BLUEFLAME, port.sq.number << 8);
    // The consumer index stays 0, so each doorbell that counts gives an event at once.
    for (sequence, events) in [(2, 0), (0, 1), (0, 0), (1, 1), (2, 1), (3, 1), (3, 0), (0, 1)] {
        let word = cxpmd_prm::cq_doorbell_record::ARM_SN.in_word(sequence);
        port.write_uar(UAR_CQ_DOORBELL, u64::from(word) << 32 | port.cq.number);
        assert_eq!(port.events().len(), events, "{sequence}");
    }
}

#[test]
fn lso_gives_each_frame_its_own_length_id_sequence_flags_and_checksums() {
    let payload: Vec<u8> = (0..=255).cycle().take(2500).collect();
    for is_v6 in [false, true] {
        let mut port = Port::new("");
        let message = tcp(is_v6, u16::MAX, u32::MAX - 999, [true, true], &payload);
        port.post_lso(&message, message.len() - payload.len(), 1000);
        assert_eq!(syndromes(&port.ring_sq()), [[0, 0]]);
        let expected = [
            tcp(is_v6, u16::MAX, u32::MAX - 999, [true, false], &payload[..1000]),
            tcp(is_v6, 0, 0, [false, false], &payload[1000..2000]),
            tcp(is_v6, 1, 1000, [false, true], &payload[2000..]),
        ];
        assert_eq!(port.wire.take_sent(), expected);
        let stats = port.nic.stats();
        assert_eq!([stats.wqes_lso, stats.lso_segments, stats.checksums_offloaded], [1, 3, 3]);
    }
}

#[test]
fn lso_needs_exactly_its_headers_inlined_and_an_mss() {
    let message = tcp(false, 0, 0, [false; 2], &[0; 500]);
    for (inlined, mss, syndrome) in [(0, 100, 1), (53, 100, 1), (55, 100, 2), (54, 0, 2)] {
        let mut port = Port::new("");
        port.post_lso(&message, inlined, mss);
        assert_eq!(syndromes(&port.ring_sq()), [[syndrome, 0x68]]);
        assert!(port.wire.take_sent().is_empty());
    }
}

#[test]
fn a_legacy_multi_packet_wqe_holds_frames_of_one_length() {
    let mut port = Port::new("profile=cx4lx");
    let frames = [udp(1, 28), udp(2, 28), udp(3, 28)];
    let post = |port: &mut Port, data: Vec<u8>| {
        let (mut segment, at) = (ethernet(0, &[]), port.sq.buffer + port.sq.count * 64);
        wqe_eth_seg::MSS.set(&mut segment, 70u8);
        port.post_wqe(WqeOpcode::LSO, true, &[segment, data]);
        port.write(at, &[OPC_MOD_MPW]);
    };
    let pointers = frames.each_ref().map(|frame| port.buffer(frame)).concat();
    post(&mut port, pointers);
    post(&mut port, inline(&frames.concat()));
    post(&mut port, inline(&frames.concat()[1..]));
    assert_eq!(syndromes(&port.ring_sq()), [[0, 0], [0, 0], [0x02, 0x68]]);
    assert_eq!(port.wire.take_sent(), [frames.clone(), frames].concat());
    let stats = port.nic.stats();
    assert_eq!(stats.wqes_legacy_multi_packet, 2);
    assert_eq!([stats.bus_send_wqe_bytes, stats.bus_cqe_bytes], [(2 + 4 + 4) * 64, 3 * 64]);
    assert_eq!(stats.bus_doorbell_bytes, 8);

    let register = port.uar * PAGE + UAR_BLUEFLAME as u64;
    port.nic.bar_write(register, &[0; SEND_WQE_BB]);
    assert_eq!(port.nic.stats().bus_doorbell_bytes, 8 + 64);
}
