//! Short runs of a card with no errors, recorded step by step so that they can be replayed.

use std::sync::OnceLock;

use cxpmd_emu::Stats;
use cxpmd_prm::{wqe_ctrl_seg as control, wqe_umr_ctrl_seg as umr, *};

use super::host::{Host, JOURNAL, PAGE, Step};
use super::link::{Link, OK};
use super::node::{MTU, Node};
use super::port::{Port, data_segment, syndromes, udp};
use super::receiver::{Receiver, striding};
use super::send::{ethernet, inline, tcp};
use super::wqe::Wqe;

const Q_KEY: u64 = 0x1111;

/// All that a host did to its card in one run.
pub struct Recording {
    /// The card's options.
    pub options: String,
    /// The host's steps, in order.
    pub steps: Vec<Step>,
    /// The card's counters at the end.
    pub stats: Stats,
}

impl Recording {
    fn of(host: &Host) -> Self {
        let (options, steps) = (host.options.replace(JOURNAL, ""), host.journal.take().unwrap());
        Self { options, steps, stats: host.nic.stats() }
    }
}

/// The recordings of Ethernet, of a striding RQ, and of both ends of RDMA. They are made once.
pub fn all() -> &'static [Recording] {
    static ALL: OnceLock<Vec<Recording>> = OnceLock::new();
    ALL.get_or_init(|| [sending_and_receiving(), strides()].into_iter().chain(rdma()).collect())
}

fn sending_and_receiving() -> Recording {
    let mut port = Port::new(JOURNAL);
    port.steer_to_rq(
        &[],
        &[(fte_match_param::OUTER_HEADERS.field(fte_match_set_lyr_2_4::IP_VERSION), 4)],
    );
    port.create(Opcode::ALLOC_FLOW_COUNTER, &[]);
    let frame = udp(9, 100);
    let gathered =
        [ethernet(0xc0, &frame[..18]), inline(&frame[18..50]), port.buffer(&frame[50..])];
    port.post_wqe(WqeOpcode::SEND, true, &gathered);
    let several = [ethernet(0, &[]), port.buffer(&frame), inline(&frame)];
    port.post_wqe(WqeOpcode::ENHANCED_MPSW, true, &several);
    for is_v6 in [false, true] {
        let message = tcp(is_v6, 1, 1, [true, true], &[7; 150]);
        port.post_lso(&message, message.len() - 150, 64);
    }
    port.post_wqe(WqeOpcode::NOP, true, &[]);
    assert_eq!(syndromes(&port.ring_sq()), [OK; 5]);
    for _ in 0..2 {
        port.post_buffer([64, 128]);
        port.inject(&frame);
    }
    assert_eq!(syndromes(&port.completions()), [OK; 2]);
    Recording::of(&port)
}

fn strides() -> Recording {
    let ring = striding(WqType::LINKED_LIST_STRIDING_RQ);
    let mut receiver = Receiver::new(JOURNAL, Some(MiniCqeFormat::HASH), &ring);
    (0..4).for_each(|index| receiver.write_wqe(index, index + 1, 512));
    receiver.post(4);
    (0..6).for_each(|flow| receiver.port.inject(&udp(flow, 140)));
    receiver.port.run();
    assert_eq!(receiver.port.nic.stats().frames_received, 6);
    Recording::of(&receiver.port)
}

/// Creates a free key, and the UMR WQE that maps its first page through the translation `list`.
fn registration(node: &mut Node, mode: AccessMode, mut list: Vec<u8>) -> (u64, Wqe) {
    let free = [
        (mkc::FREE, 1),
        (mkc::UMR_EN, 1),
        (mkc::ACCESS_MODE_1_0, mode.into()),
        (mkc::LOG_PAGE_SIZE, 12),
        (mkc::TRANSLATIONS_OCTWORD_SIZE, 4),
    ];
    let key = node.create_key(&free);
    let mut segments = [0; umr::BYTES + mkc::BYTES];
    umr::FLAGS.set(&mut segments, UmrFlag::INLINE.0 | UmrFlag::TRANSLATION_OFFSET_EN.0);
    umr::XLT_OCTOWORDS.set(&mut segments, 4u8);
    umr::MKEY_MASK.set(&mut segments, MkeyMask::FREE.0 | MkeyMask::LEN.0 | MkeyMask::START_ADDR.0);
    mkc::LEN.set(&mut segments[umr::BYTES..], PAGE);
    list.resize(UMR_FLEX_ALIGNMENT, 0);
    (key, Wqe::new(WqeOpcode::UMR).with(control::IMM, key).then(&segments).then(&list))
}

/// Both ends of each operation on RC and DC, and of a UD send.
fn rdma() -> [Recording; 2] {
    let mut link = Link::new(JOURNAL);
    let (mut near, mut far) = link.connect(&[]);
    let Link { a, b, .. } = &mut link;
    let (mut dci, mut srq) = (a.unconnected(QpService::DCI, &[]), b.create_srq());
    let (dct, here, there) = (b.create_dct(&srq, &[]), a.allocate(PAGE), b.allocate(PAGE));
    let (paged, by_pages) = registration(a, AccessMode::MTT, here.to_be_bytes().into());
    let (indirect, by_keys) =
        registration(a, AccessMode::KLMS, data_segment(paged, 0, PAGE as usize));
    a.post(&mut near, &by_pages);
    a.post(&mut near, &by_keys);
    let (long, word) = (data_segment(indirect, 0, 2 * MTU + 9), a.segment(here, 8));
    let on = |opcode| Wqe::remote(opcode, b.key, there);
    let requests = [
        Wqe::new(WqeOpcode::SEND_IMM).then(&long),
        on(WqeOpcode::RDMA_WRITE).then(&long),
        on(WqeOpcode::RDMA_WRITE_IMM).inline(b"short"),
        on(WqeOpcode::RDMA_READ).then(&long),
        on(WqeOpcode::ATOMIC_FA).operands(1, 0).then(&word),
        on(WqeOpcode::ATOMIC_CS).operands(1, 2).then(&word),
    ];
    let mut sender = a.unconnected(QpService::UD, &[]);
    let mut receiver = b.unconnected(QpService::UD, &[(qpc::Q_KEY, Q_KEY)]);
    for ring in [&mut far.receives, &mut srq, &mut receiver.receives] {
        (0..2).for_each(|_| b.receive(ring, &b.segment(there, PAGE as usize)));
    }
    requests.iter().for_each(|request| a.post(&mut near, request));
    link.run();
    let Link { a, b, .. } = &mut link;
    requests.into_iter().for_each(|request| a.post(&mut dci, &request.to(b.address, dct)));
    a.post(
        &mut sender,
        &Wqe::send(b"datagram").with_target(b.address, receiver.number, Q_KEY << 32),
    );
    link.run();
    assert_eq!((link.a.errors(), link.b.errors()), (vec![OK; 15], vec![OK; 5]));
    [Recording::of(&link.a), Recording::of(&link.b)]
}
