//! Masked atomics, from WQEs that are spelled out here as UCX lays them out.

use cxpmd_prm::{query_q_counter_out as counter, wqe_ctrl_seg as control, *};
use cxpmd_testkit::model::host::Fields;
use cxpmd_testkit::model::link::{INVALID_REQUEST, Link, OK};
use cxpmd_testkit::model::wqe::Wqe;

use super::rc::with_host_order;

const SWAP: WqeOpcode = WqeOpcode(0x14);
const ADD: WqeOpcode = WqeOpcode(0x15);
const UP_TO_8B: Fields = &[(qpc::ATOMIC_MODE, 3)];
const CANARY: u8 = 0xc5;

/// The opcode, the word's size in bytes, and the operands in the WQE's order.
type Masked<'a> = (WqeOpcode, usize, &'a [u64]);

/// A WQE for the word at `word` of `b`, with its result at `result` of `a`.
fn wqe(link: &Link, (opcode, len, operands): Masked, word: u64, result: u64) -> Wqe {
    let operands = operands.iter().flat_map(|operand| operand.to_be_bytes()[8 - len..].to_vec());
    Wqe::remote(opcode, link.b.key, word)
        .with(control::OPMOD, if len == 4 { 8u8 } else { 9 })
        .then(&operands.collect::<Vec<_>>())
        .then(&link.a.segment(result, len))
}

/// Runs it on a new RC connection, and gives its completion's syndromes.
fn run(link: &mut Link, context: Fields, wqe: &Wqe) -> Vec<[u64; 2]> {
    let (mut near, _) = link.connect(context);
    link.a.post(&mut near, wqe);
    link.run();
    link.a.errors()
}

/// 24 bytes, with `word` ending at the 16th.
fn amid_canaries(word: &[u8]) -> Vec<u8> {
    [&[CANARY; 16][word.len()..], word, &[CANARY; 8]].concat()
}

#[test]
fn masks_choose_the_bits_that_are_compared_swapped_and_carried() {
    const WIDE: u64 = 0x0102_0304_ffff_07ff;
    let mut link = Link::new("");
    let cases: [(Masked, u64, u64); 11] = [
        ((SWAP, 4, &[0xaabb_ccdd, 0x99ff_3399, 0x00ff_00f0, 0xff00]), 0x1122_3344, 0x11bb_33d4),
        ((SWAP, 4, &[0xaabb_ccdd, 0x1122_3244, 0xffff_ffff, 0xff00]), 0x1122_3344, 0x1122_3344),
        ((SWAP, 8, &[!0, 0x01 << 56, 0xf0 << 32, 0xff << 56]), WIDE, 0x0102_03f4_ffff_07ff),
        ((SWAP, 8, &[!0, 0x03 << 56, !0, 0xff << 56]), WIDE, WIDE),
        ((SWAP, 8, &[7, 0, !0, 0]), WIDE, 7),
        ((ADD, 4, &[2, 0]), 0xffff_ffff, 1),
        ((ADD, 4, &[0x0001_0001, 0x8000]), 0x1234_ffff, 0x1235_0000),
        ((ADD, 4, &[0x0000_8000, 0x8000]), 0x1234_8001, 0x1234_0001),
        ((ADD, 8, &[0x1_0001, 0]), WIDE, 0x0102_0305_0000_0800),
        ((ADD, 8, &[0x1_0001, 1 << 31 | 1 << 7]), WIDE, 0x0102_0304_0000_0700),
        ((ADD, 8, &[!0, !0]), WIDE, !WIDE),
    ];
    for (masked @ (_, len, _), old, new) in cases {
        let in_memory = |word: u64| amid_canaries(&word.to_le_bytes()[..len]);
        let (there, here) = (link.b.place(&in_memory(old)), link.a.place(&[CANARY; 24]));
        let wqe = wqe(&link, masked, there + 16 - len as u64, here + 16 - len as u64);
        assert_eq!(run(&mut link, UP_TO_8B, &wqe), [OK]);
        assert_eq!(link.b.read(there, 24), in_memory(new), "{masked:x?}");
        assert_eq!(link.a.read(here, 24), amid_canaries(&old.to_be_bytes()[8 - len..]));
    }
    assert_eq!(link.b.counts([counter::RX_ATOMIC_REQUESTS]), [11]);
}

#[test]
fn host_order_is_only_for_results_of_8_bytes_in_memory() {
    let mut link = Link::new("");
    link.a = with_host_order(link.a.address);
    let (there, here) = (link.b.place(&[1, 2, 3, 4, 5, 6, 7, 8]), link.a.allocate(8));
    for (len, in_memory, in_cqe) in [
        (4, &[4, 3, 2, 1][..], &[4, 3, 2, 1][..]),
        (8, &[1, 2, 3, 4, 5, 6, 7, 8], &[8, 7, 6, 5, 4, 3, 2, 1]),
    ] {
        let fetch = wqe(&link, (ADD, len, &[0, 0]), there, here);
        assert_eq!(run(&mut link, UP_TO_8B, &fetch), [OK]);
        assert_eq!(link.a.read(here, len), in_memory);
        let (mut near, _) = link.connect(&[UP_TO_8B[0], (qpc::CS_REQ, 0x11)]);
        link.a.post(&mut near, &fetch);
        link.run();
        assert_eq!(link.a.completions()[0].data(), Some(in_cqe));
    }
}

#[test]
fn the_responders_atomic_mode_and_the_alignment_decide_what_it_serves() {
    let mut link = Link::new("");
    let (srq, here) = (link.b.create_srq(), link.a.allocate(8));
    for (mode, len, offset, is_served) in [
        (AtomicMode::IB_SPEC, 8, 0, false),
        (AtomicMode::IB_SPEC, 4, 0, false),
        (AtomicMode::ONLY_8B, 8, 0, true),
        (AtomicMode::ONLY_8B, 4, 0, false),
        (AtomicMode::UP_TO_8B, 4, 4, true),
        (AtomicMode::UP_TO_8B, 4, 2, false),
        (AtomicMode::UP_TO_8B, 8, 4, false),
    ] {
        let (there, due) = (link.b.allocate(16), if is_served { OK } else { INVALID_REQUEST });
        let add = wqe(&link, (ADD, len, &[1, 0]), there + offset, here);
        assert_eq!(run(&mut link, &[(qpc::ATOMIC_MODE, mode.into())], &add), [due], "{mode}");

        let dct = link.b.create_dct(&srq, &[(dctc::ATOMIC_MODE, mode.into())]);
        let mut dci = link.a.unconnected(QpService::DCI, &[]);
        link.a.post(&mut dci, &add.to(link.b.address, dct));
        link.run();
        assert_eq!(link.a.errors(), [due], "{mode} by DC");
        assert_eq!(link.b.read(there + offset, 1), [2 * u8::from(is_served)]);
    }
}

#[test]
fn a_wrong_size_or_a_missing_capability_fails_before_anything_is_sent() {
    const MALFORMED: [u64; 2] = [0x02, 0x68];
    const LENGTH: [u64; 2] = [0x01, 0x68];
    for (options, opcode, opmod, error) in [
        ("", ADD, 0u8, MALFORMED),
        // 16 bytes, which a card has and the model does not offer.
        ("", ADD, 10, MALFORMED),
        ("", WqeOpcode::ATOMIC_FA, 9, MALFORMED),
        // The result has 8 bytes.
        ("", ADD, 8, LENGTH),
        // The masks take the place of the result's segment.
        ("", SWAP, 9, LENGTH),
        ("profile=cx6dx-no-masked-atomics", ADD, 9, MALFORMED),
    ] {
        let mut link = Link::new(options);
        let (there, here) = (link.b.allocate(8), link.a.allocate(8));
        let wqe = wqe(&link, (opcode, 8, &[1, 0]), there, here).with(control::OPMOD, opmod);
        assert_eq!(run(&mut link, &[], &wqe), [error], "{opcode} with opmod {opmod}");
        assert!(link.sent[0].is_empty());
    }
}

#[test]
fn one_whose_answer_is_lost_is_done_once() {
    let mut link = Link::new("");
    let (mut near, _) = link.connect(UP_TO_8B);
    let (there, here) = (link.b.place(&40u32.to_le_bytes()), link.a.allocate(4));
    let swap = wqe(&link, (SWAP, 4, &[42, 0, !0, 0]), there, here);
    link.a.post(&mut near, &swap);
    link.run_keeping(|side, index| side == 0 || index >= 2);
    assert_eq!([link.a.read(here, 4), link.b.read(there, 4)], [[0, 0, 0, 40], [42, 0, 0, 0]]);
    assert_eq!(link.b.counts([counter::DUPLICATE_REQUEST, counter::RX_ATOMIC_REQUESTS]), [2, 1]);
}
