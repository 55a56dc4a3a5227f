//! Compressed completions and multi-packet receive queues.

use cxpmd_prm::*;
use cxpmd_testkit::model::port::{MAC, Port, SIZE, nested, syndromes, udp};
use cxpmd_testkit::model::receiver::{
    CQ_LEN, EIGHT_STRIDES, Receiver, STRIDE, WQE_CAPACITY, cq_fields, position, striding,
};
use etherparse::PacketBuilder;

fn positions(completions: &[Vec<u8>]) -> Vec<[u64; 4]> {
    completions.iter().map(|cqe| position(cqe)).collect()
}

fn of_len(len: usize) -> Vec<u8> {
    udp(len as u16, len - 42)
}

fn tagged(vlan: u8) -> Vec<u8> {
    let frame = of_len(80);
    [&frame[..12], &[0x81, 0, 0, vlan], &frame[12..]].concat()
}

fn tcp() -> Vec<u8> {
    let builder = PacketBuilder::ethernet2([2; 6], MAC).ipv4([10, 0, 0, 1], [10, 0, 0, 2], 64);
    let mut frame = Vec::new();
    builder.tcp(1, 2, 0, 0).write(&mut frame, &[0; 9]).unwrap();
    frame
}

/// The completions of the same varied frames, without what a format is known to lose.
fn outcome(receiver: &mut Receiver, lost: Bits) -> Vec<Vec<u8>> {
    let (mut rng, mut all) = (fastrand::Rng::with_seed(5), Vec::new());
    for _ in 0..20 {
        let frame = |_| match rng.u8(..24) {
            0 => tcp(),
            vlan @ 1..3 => tagged(vlan),
            _ => of_len(rng.usize(60..200)),
        };
        let frames: Vec<_> = (0..50).map(frame).collect();
        let last = all.last().map(|cqe: &Vec<u8>| position(cqe));
        let finished = match last {
            Some([wqe, ..]) if receiver.is_striding => wqe,
            _ => all.len() as u64,
        };
        receiver.post(finished + SIZE - receiver.port.rq.count);
        all.extend(receiver.receive(&frames));
    }
    assert_eq!(receiver.port.nic.stats().frames_received, 1000);
    for cqe in &mut all {
        if position(cqe)[3] == 0 {
            cqe[cqe64::RSS_HASH_RESULT.byte()..cqe64::BYTE_CNT.byte()].fill(0);
            cqe64::QPN.set(cqe, 0u8);
        }
        [cqe64::TIMESTAMP, lost].iter().for_each(|field| field.set(cqe, 0u8));
    }
    all
}

#[test]
fn compressed_completions_say_what_plain_ones_do() {
    for ring in [vec![], striding(WqType::CYCLIC_STRIDING_RQ)] {
        for (format, lost, options) in [
            (MiniCqeFormat::HASH, cqe64::CHECK_SUM, ""),
            (MiniCqeFormat::HASH, cqe64::CHECK_SUM, "timing=irregular"),
            (MiniCqeFormat::CSUM, cqe64::RSS_HASH_RESULT, "timing=irregular"),
            (MiniCqeFormat::CSUM_STRIDX, cqe64::RSS_HASH_RESULT, ""),
        ] {
            let mut plain = Receiver::new("", None, &ring);
            let mut compressing = Receiver::new(options, Some(format), &ring);
            assert_eq!(outcome(&mut compressing, lost), outcome(&mut plain, lost), "{format}");
            assert_eq!(plain.port.nic.stats().compressed_cqes, 0);
            let stats = compressing.port.nic.stats();
            let shared = compressing.sessions.iter().filter(|&&len| len > 1);
            assert_eq!(stats.compression_sessions, shared.clone().count() as u64);
            assert_eq!(stats.compressed_cqes, shared.sum::<u64>());
            assert!(stats.compressed_cqes > 400, "{format} {options}: {stats:?}");
        }
    }
}

#[test]
fn a_session_ends_at_another_kind_of_frame_an_error_and_the_cards_limit() {
    let mut receiver = Receiver::new("profile=cx4lx", Some(MiniCqeFormat::HASH), &[]);
    receiver.post(SIZE);
    let mut frames = vec![of_len(60); 19];
    frames.extend([tcp(), tagged(1), tagged(1), tagged(2), tagged(2)]);
    frames.extend([of_len(60), of_len(61), of_len(WQE_CAPACITY as usize + 1), of_len(60)]);
    let completions = receiver.receive(&frames);
    assert_eq!(receiver.sessions, [16, 3, 1, 2, 2, 2, 1, 1]);
    assert_ne!(syndromes(&completions)[26], [0, 0]);
    let stats = receiver.port.nic.stats();
    // A title or a plain completion for each session, and two arrays for the first.
    assert_eq!(stats.bus_cqe_bytes, (8 + 6) * 64);
    assert_eq!(stats.bus_receive_wqe_bytes, 28 * 32);
}

/// The sessions that waiting frames make for a driver that posts `batch` buffers at a time.
fn sessions_under_load(options: &str, batch: u64) -> Vec<u64> {
    let mut receiver = Receiver::new(options, Some(MiniCqeFormat::HASH), &[]);
    (0..600).for_each(|_| receiver.port.wire.inject_patient(&of_len(60)));
    receiver.post(SIZE);
    for _ in 0..5000 {
        receiver.port.tick();
        if receiver.port.rq.count + batch <= receiver.port.cq.count + SIZE {
            receiver.post(batch);
        } else {
            receiver.next_session();
        }
    }
    assert_eq!(receiver.sessions.iter().sum::<u64>(), 600);
    receiver.sessions
}

#[test]
fn under_load_sessions_do_not_depend_on_the_driver_unless_timing_is_irregular() {
    let full = [vec![16; 37], vec![8]].concat();
    for batch in [1, 5, 24] {
        assert_eq!(sessions_under_load("profile=cx4lx", batch), full, "batches of {batch}");
    }
    let mut lengths = sessions_under_load("profile=cx4lx,timing=irregular", 24);
    lengths.sort_unstable();
    lengths.dedup();
    assert!(lengths.len() > 8 && lengths.last() <= Some(&16), "{lengths:?}");
}

#[test]
fn a_session_never_keeps_back_what_a_starved_driver_needs() {
    let mut receiver = Receiver::new("", Some(MiniCqeFormat::HASH), &[]);
    (0..99).for_each(|_| receiver.port.wire.inject_patient(&of_len(60)));
    receiver.post(5);
    receiver.port.tick();
    assert_eq!(receiver.next_session().unwrap().len(), 5);
    // A driver that takes completions without saying so waits longer.
    receiver.port.write(receiver.port.cq.record, &[0; 4]);
    receiver.post(3);
    assert!(receiver.completions().is_empty() && !receiver.port.nic.is_idle());
    receiver.port.run();
    assert_eq!(receiver.completions().len(), 3);
}

#[test]
fn a_session_needs_all_its_slots() {
    let mut receiver = Receiver::new("", Some(MiniCqeFormat::HASH), &[]);
    for round in 1..=5 {
        receiver.post(SIZE);
        (0..SIZE).for_each(|_| receiver.port.wire.inject(&of_len(60)));
        // Room for all but one of the last session's completions.
        receiver
            .port
            .write(receiver.port.cq.record, &(SIZE as u32 - 1).min(round * 16).to_be_bytes());
        receiver.port.run();
        assert_eq!(receiver.port.nic.stats().cq_overruns, u64::from(round == 5));
    }
}

#[test]
fn formats_that_a_card_lacks_are_refused() {
    for (profile, format) in [("cx4lx", MiniCqeFormat::CSUM_STRIDX), ("cx6dx", MiniCqeFormat(2))] {
        let mut port = Port::new(&format!("profile={profile}"));
        let fields = cq_fields(&mut port, Some(format));
        assert_eq!(port.status(Opcode::CREATE_CQ, &fields), Status::BAD_PARAM_ERR);
    }
    for (profile, strides, log_stride, expected) in [
        ("cx4lx", 0, 5, Status::OK),
        ("cx4lx", 0, 4, Status::BAD_PARAM_ERR),
        ("cx4lx", EIGHT_STRIDES, 5, Status::BAD_PARAM_ERR),
        ("cx6dx", EIGHT_STRIDES, 5, Status::OK),
        ("cx6dx", EIGHT_STRIDES - 1, 5, Status::BAD_PARAM_ERR),
    ] {
        let mut port = Port::new(&format!("profile={profile}"));
        let ring = [
            (wq::WQ_TYPE, WqType::CYCLIC_STRIDING_RQ.into()),
            (wq::LOG_WQE_NUM_OF_STRIDES, strides),
            (wq::LOG_WQ_STRIDE, log_stride),
        ];
        let context = [nested(rqc::WQ, &ring), vec![(rqc::CQN, port.cq.number)]].concat();
        let status = port.status(Opcode::CREATE_RQ, &nested(create_rq_in::CTX, &context));
        assert_eq!(status, expected, "{profile} {strides} {log_stride}");
    }
}

#[test]
fn frames_fill_strides_and_a_filler_gives_up_the_rest() {
    let mut receiver = Receiver::new("", None, &striding(WqType::CYCLIC_STRIDING_RQ));
    receiver.post(2);
    let frames = [64, 65, 200, 129, 320, 60].map(of_len);
    assert_eq!(
        positions(&receiver.receive(&frames)),
        [
            [0, 0, 1, 64],
            [0, 1, 2, 65],
            [0, 3, 4, 200],
            [0, 7, 1, 0],
            [1, 0, 3, 129],
            [1, 3, 5, 320]
        ]
    );
    for (frame, stride) in frames.iter().zip([0, 1, 3, 8, 11]) {
        assert_eq!(&receiver.port.read(receiver.buffers + stride * STRIDE, frame.len()), frame);
    }
    let stats = receiver.port.nic.stats();
    assert_eq!(
        [stats.frames_in_strides, stats.filler_cqes, stats.dropped_out_of_buffer],
        [5, 1, 1]
    );
    assert_eq!(stats.bus_receive_wqe_bytes, 2 * 32);
}

#[test]
fn the_shift_counts_towards_a_frames_strides() {
    let ring = [striding(WqType::CYCLIC_STRIDING_RQ), vec![(wq::TWO_BYTE_SHIFT_EN, 1)]].concat();
    let mut receiver = Receiver::new("", None, &ring);
    receiver.port.write(receiver.buffers, &[0xff; WQE_CAPACITY as usize]);
    receiver.post(1);
    let frames = [62, 63].map(of_len);
    assert_eq!(positions(&receiver.receive(&frames)), [[0, 0, 1, 62], [0, 1, 2, 63]]);
    let expected = [&[0, 0][..], &frames[0], &[0, 0], &frames[1]].concat();
    assert_eq!(receiver.port.read(receiver.buffers, expected.len()), expected);
}

#[test]
fn a_linked_list_is_followed_and_a_reset_starts_it_again() {
    let mut receiver = Receiver::new("", None, &striding(WqType::LINKED_LIST_STRIDING_RQ));
    for (index, link) in [(0, 9), (9, 4), (4, SIZE)] {
        receiver.write_wqe(index, link, WQE_CAPACITY);
    }
    receiver.post(4);
    let frames = [500, 501, 502, 503].map(of_len);
    let completions = receiver.receive(&frames);
    assert_eq!(positions(&completions[..3]), [[0, 0, 8, 500], [9, 0, 8, 501], [4, 0, 8, 502]]);
    assert_eq!(receiver.port.read(receiver.buffers + 9 * WQE_CAPACITY, 501), frames[1]);
    assert_eq!(syndromes(&completions[3..]), [[0x02, 0x68]]);

    let number = receiver.port.rq.number;
    for (from, to) in [(QueueState::ERR, QueueState::RST), (QueueState::RST, QueueState::RDY)] {
        assert_eq!(receiver.port.change_state(Opcode::MODIFY_RQ, number, from, to), Status::OK);
    }
    assert_eq!(positions(&receiver.receive(&[of_len(60)])), [[0, 0, 1, 60]]);
}

#[test]
fn a_frame_longer_than_a_wqe_spares_the_queue_and_a_short_buffer_flushes_it() {
    let mut receiver = Receiver::new("", None, &striding(WqType::CYCLIC_STRIDING_RQ));
    receiver.write_wqe(2, 0, WQE_CAPACITY - 1);
    receiver.post(4);
    let completions = receiver.receive(&[513, 512, 60].map(of_len));
    assert_eq!(syndromes(&completions), [[0x01, 0x68], [0, 0], [0x02, 0x68], [0x05, 0xf9]]);
    assert!(completions.iter().map(|cqe| cqe64::WQE_ID.get(cqe)).eq(0..4));
}

#[test]
fn a_patient_frame_waits_for_room_in_a_multi_packet_queues_cq() {
    let mut receiver = Receiver::new("", None, &striding(WqType::CYCLIC_STRIDING_RQ));
    (0..300).for_each(|_| receiver.port.wire.inject_patient(&of_len(60)));
    receiver.post(SIZE);
    assert_eq!(receiver.completions().len() as u64, CQ_LEN);
    assert_eq!(receiver.completions().len() as u64, 300 - CQ_LEN);
}
