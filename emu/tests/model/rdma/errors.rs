//! Requests that fail, and what each side then sees.

use cxpmd_prm::{query_q_counter_out as counter, *};
use cxpmd_testkit::bytes::pattern;
use cxpmd_testkit::model::link::{
    FLUSHED, INVALID_REQUEST, Link, OK, REMOTE_ACCESS, RETRY_EXCEEDED,
};
use cxpmd_testkit::model::node::{MTU, Node};
use cxpmd_testkit::model::port::data_segment;
use cxpmd_testkit::model::wqe::Wqe;

/// Each way for a key not to allow `opcode` on `len` bytes at `address`.
pub fn bad_keys(node: &mut Node, opcode: WqeOpcode, address: u64, len: usize) -> [u64; 4] {
    let right = match opcode {
        WqeOpcode::RDMA_WRITE => mkc::RW,
        WqeOpcode::RDMA_READ => mkc::RR,
        _ => mkc::A,
    };
    let other_domain = node.create(Opcode::ALLOC_PD, &[]);
    [
        node.key + 1,
        node.create_key(&[(right, 0)]),
        node.create_key(&[(mkc::PD, other_domain)]),
        node.create_key(&[(mkc::START_ADDR, address), (mkc::LEN, len as u64 - 1)]),
    ]
}

pub const OPERATIONS: [(WqeOpcode, usize); 3] =
    [(WqeOpcode::RDMA_WRITE, 3 * MTU), (WqeOpcode::RDMA_READ, 3 * MTU), (WqeOpcode::ATOMIC_FA, 8)];

pub fn request(node: &mut Node, (opcode, len): (WqeOpcode, usize), key: u64, address: u64) -> Wqe {
    let (wqe, local) = (Wqe::remote(opcode, key, address), node.place(&pattern(9, len)));
    let wqe = if opcode == WqeOpcode::ATOMIC_FA { wqe.operands(1, 0) } else { wqe };
    wqe.then(&node.segment(local, len))
}

#[test]
fn a_wrong_key_domain_right_or_range_changes_nothing_and_fails_both_ends() {
    let mut link = Link::new("");
    let there = link.b.allocate(4096);
    for operation @ (opcode, len) in OPERATIONS {
        for key in bad_keys(&mut link.b, opcode, there, len) {
            let (mut near, far) = link.connect(&[]);
            let wqes = [key, link.b.key].map(|key| request(&mut link.a, operation, key, there));
            wqes.iter().for_each(|wqe| link.a.post(&mut near, wqe));
            link.run();
            assert_eq!(link.a.errors(), [REMOTE_ACCESS, FLUSHED], "{opcode} with {key:#x}");
            assert_eq!(link.b.events(), [(EventType::WQ_ACCESS_ERROR, far.number)]);
            assert_eq!([link.a.state(&near), link.b.state(&far)], [QpState::ERR; 2]);
        }
    }
    assert_eq!(link.b.read(there, 4096), [0; 4096]);
    assert_eq!(link.b.counts([counter::RESP_REMOTE_ACCESS_ERRORS]), [12]);
    let counters =
        [counter::REQ_REMOTE_ACCESS_ERRORS, counter::REQ_CQE_FLUSH_ERROR, counter::REQ_CQE_ERROR];
    assert_eq!(link.a.counts(counters), [12, 12, 24]);
}

#[test]
fn what_the_queue_pair_does_not_allow_is_an_invalid_request() {
    let mut link = Link::new("");
    let there = link.b.allocate(4096);
    let [write, read, add] = OPERATIONS;
    for (operation, address, change) in [
        (write, there, (qpc::RWE, 0)),
        (read, there, (qpc::RRE, 0)),
        (add, there, (qpc::RAE, 0)),
        (add, there, (qpc::ATOMIC_MODE, 0)),
        (add, there + 4, (qpc::RAE, 1)),
    ] {
        let (mut near, far) = link.connect(&[change]);
        let wqe = request(&mut link.a, operation, link.b.key, address);
        link.a.post(&mut near, &wqe);
        link.run();
        assert_eq!(link.a.errors(), [INVALID_REQUEST]);
        assert_eq!(link.b.events(), [(EventType::WQ_INVAL_REQ_ERROR, far.number)]);
    }
    assert_eq!(link.b.read(there, 4096), [0; 4096]);
    assert_eq!(link.a.counts([counter::REQ_REMOTE_INVALID_REQUEST]), [5]);
}

#[test]
fn more_reads_than_the_responder_keeps_are_an_invalid_request() {
    let mut link = Link::new("");
    let (mut near, _) = link.connect(&[(qpc::LOG_RRA_MAX, 1)]);
    let there = link.b.allocate(8);
    let read = request(&mut link.a, (WqeOpcode::RDMA_READ, 8), link.b.key, there);
    (0..3).for_each(|_| link.a.post(&mut near, &read));
    link.run();
    assert_eq!(link.a.errors(), [OK, OK, INVALID_REQUEST]);
}

#[test]
fn a_bad_receive_buffer_fails_both_ends() {
    let mut link = Link::new("");
    let (buffer, key) = (link.b.allocate(8), link.b.key);
    for (segment, here, there) in [
        (data_segment(key, buffer, 4), INVALID_REQUEST, [0x01, 0x68]),
        (data_segment(key + 1, buffer, 8), [0x14, 0x89], [0x04, 0x52]),
    ] {
        let (mut near, mut far) = link.connect(&[]);
        (0..2).for_each(|_| link.b.receive(&mut far.receives, &segment));
        link.a.post(&mut near, &Wqe::send(b"too long"));
        link.run();
        assert_eq!((link.a.errors(), link.b.errors()), (vec![here], vec![there, FLUSHED]));
    }
    let counters =
        [counter::RESP_LOCAL_LENGTH_ERROR, counter::RESP_CQE_FLUSH_ERROR, counter::RESP_CQE_ERROR];
    assert_eq!((link.b.counts(counters), link.b.read(buffer, 8)), ([1, 2, 4], vec![0; 8]));
}

#[test]
fn a_bad_wqe_fails_after_those_before_it_and_sends_nothing() {
    let mut link = Link::new("");
    let (from, there, key) = (link.a.allocate(4096), link.b.allocate(4096), link.b.key);
    let write = || Wqe::remote(WqeOpcode::RDMA_WRITE, key, there);
    let good = link.a.segment(from, 2 * MTU);
    for (wqe, error) in [
        (write().then(&good).then(&data_segment(link.a.key + 1, from, 8)), [0x04, 0x52]),
        (write().then(&link.a.segment(from, 0)), [0x01, 0x68]),
        (Wqe::remote(WqeOpcode::ATOMIC_FA, key, there).operands(1, 0).then(&good), [0x01, 0x68]),
        (Wqe::remote(WqeOpcode::RDMA_READ, key, there).inline(b"data"), [0x02, 0x68]),
        (Wqe::remote(WqeOpcode::RDMA_READ, key, there).then(&good.repeat(31)), [0x02, 0x68]),
        (Wqe::new(WqeOpcode::RDMA_WRITE), [0x02, 0x68]),
        (Wqe::new(WqeOpcode::LSO), [0x02, 0x68]),
    ] {
        let (mut near, _) = link.connect(&[]);
        for wqe in [write(), wqe.with(wqe_ctrl_seg::FM_CE_SE, 0u8), write()] {
            link.a.post(&mut near, &wqe);
        }
        link.run();
        assert_eq!((link.a.errors(), link.sent[0].len()), (vec![OK, error, FLUSHED], 1));
    }
}

#[test]
fn retries_run_out_as_counted() {
    let mut link = Link::new("");
    let (mut near, _) = link.connect(&[(qpc::RETRY_COUNT, 3)]);
    link.a.post(&mut near, &Wqe::send(b"anyone?"));
    link.run_keeping(|_, _| false);
    assert_eq!((link.a.errors(), link.sent[0].len()), (vec![RETRY_EXCEEDED], 4));

    let (mut near, _) = link.connect(&[(qpc::RNR_RETRY, 2)]);
    link.a.post(&mut near, &Wqe::send(b"no room"));
    link.run();
    assert_eq!((link.a.errors(), link.sent[0].len()), (vec![[0x16, 0x87]], 3));
    let counters = [counter::REQ_TRANSPORT_RETRIES_EXCEEDED, counter::REQ_RNR_RETRIES_EXCEEDED];
    assert_eq!(link.a.counts(counters), [1, 1]);
}

#[test]
fn packets_longer_than_the_ports_mtu_never_leave() {
    let mut link = Link::new("");
    let (mut near, _) = link.connect(&[(qpc::MTU, PathMtu::MTU_4K_BYTES.into())]);
    let there = link.b.allocate(4096);
    let write = request(&mut link.a, OPERATIONS[0], link.b.key, there);
    link.a.post(&mut near, &write);
    link.run();
    assert_eq!((link.a.errors(), link.a.nic.stats().unsent_too_long), (vec![RETRY_EXCEEDED], 8));
}
