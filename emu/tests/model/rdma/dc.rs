//! Dynamically connected transport.

use cxpmd_prm::{query_q_counter_out as counter, *};
use cxpmd_testkit::bytes::pattern;
use cxpmd_testkit::model::host::Fields;
use cxpmd_testkit::model::link::{FLUSHED, Link, OK, OPCODE, REMOTE_ACCESS, RETRY_EXCEEDED};
use cxpmd_testkit::model::node::{Address, DC_KEY, MTU, Node, Qp};
use cxpmd_testkit::model::port::Ring;
use cxpmd_testkit::model::wqe::Wqe;

use super::errors::{OPERATIONS, bad_keys, request};

const STREAMS: Fields =
    &[(qpc::LOG_NUM_DCI_STREAM_CHANNELS, 2), (qpc::LOG_NUM_DCI_ERRORED_STREAMS, 1)];

struct Rig {
    link: Link,
    dci: Qp,
    srq: Ring,
    dct: u64,
    /// A page of the target's.
    there: u64,
}

impl Rig {
    fn new(options: &str, initiator: Fields, target: Fields) -> Self {
        let mut link = Link::new(options);
        let (dci, srq) = (link.a.unconnected(QpService::DCI, initiator), link.b.create_srq());
        let (dct, there) = (link.b.create_dct(&srq, target), link.b.allocate(4096));
        Self { link, dci, srq, dct, there }
    }

    /// A write of a number to that byte of the page, for no target yet.
    fn mark(&self, byte: u8) -> Wqe {
        Wqe::remote(WqeOpcode::RDMA_WRITE, self.link.b.key, self.there + u64::from(byte))
            .inline(&[byte])
    }

    fn post(&mut self, wqe: Wqe) {
        self.link.a.post(&mut self.dci, &wqe.to(self.link.b.address, self.dct));
    }

    fn post_to_nobody(&mut self, wqe: Wqe) {
        self.link.a.post(&mut self.dci, &wqe.to(Address::of_host(99), self.dct));
    }

    fn run(&mut self) -> Vec<[u64; 2]> {
        self.link.run();
        self.link.a.errors()
    }

    fn on_dct(&mut self, opcode: Opcode) -> Status {
        self.link.b.status(opcode, &[(query_dct_in::DCTN, self.dct)])
    }

    fn query(&mut self, field: Bits) -> u64 {
        let output = self.link.b.ok(Opcode::QUERY_DCT, &[(query_dct_in::DCTN, self.dct)]);
        query_dct_out::DCT_CONTEXT_ENTRY.field(field).get(&output)
    }

    /// Sends all but the last packet of a message, and none of it again.
    fn send_half(&mut self) {
        let Link { a, b, .. } = &mut self.link;
        b.receive(&mut self.srq, &b.segment(self.there, 4096));
        let send =
            Wqe::new(WqeOpcode::SEND).then(&a.segment(cxpmd_testkit::model::host::BASE, 2 * MTU));
        self.post(send);
        self.link.run_keeping(|side, index| side == 1 || index < 2);
        assert_eq!((self.link.a.errors(), self.link.b.errors()), (vec![RETRY_EXCEEDED], vec![]));
    }
}

fn reset_stream(node: &mut Node, dci: &Qp, stream: u64) -> Status {
    use rts2rts_qp_in::*;
    let id = QPC_DATA_EXT.field(qpc_ext::DCI_STREAM_CHANNEL_ID);
    let fields = [(QPN, dci.number), (QPC_EXT, 1), (OPT_PARAM_MASK_95_32, 1), (id, stream)];
    node.status(Opcode::RTS2RTS_QP, &fields)
}

#[test]
fn a_burst_for_one_target_shares_a_connection() {
    let mut rig = Rig::new("", &[], &[(dctc::CS_RES, 2)]);
    rig.link.b.receive(&mut rig.srq, &rig.link.b.segment(rig.there, 64));
    rig.post(rig.mark(1));
    rig.post(Wqe::send(b"hello"));
    assert_eq!(rig.run(), [OK; 2]);
    assert_eq!(rig.link.sent(0, OPCODE), [0x55, 0x4a, 0x44, 0x55]);
    assert_eq!(rig.link.sent(1, OPCODE), [0x51; 2]);
    let cqe = &rig.link.b.completions()[0];
    assert_eq!([cqe64::QPN.get(cqe), cqe64_rdma::SOURCE_QPN.get(cqe)], [rig.dct, rig.dci.number]);
    assert_eq!((cqe.data(), cqe64::FORMAT.get(cqe)), (Some(&b"hello"[..]), 2));
    assert_eq!(rig.link.b.counts([counter::RX_DCT_CONNECT, counter::RX_WRITE_REQUESTS]), [1, 1]);
}

#[test]
fn a_wrong_access_key_is_counted_and_raises_one_event_for_each_arming() {
    let mut rig = Rig::new("", &[], &[]);
    for (violations, is_armed) in (1..).zip([false, true, false]) {
        if is_armed {
            assert_eq!(rig.on_dct(Opcode::ARM_DCT_FOR_KEY_VIOLATION), Status::OK);
        }
        let mut dci = rig.link.a.unconnected(QpService::DCI, &[]);
        let wqe = rig.mark(1).with_target(rig.link.b.address, rig.dct, DC_KEY ^ 1 << 63);
        rig.link.a.post(&mut dci, &wqe);
        // The refusal is lost once, and the second connect is no new violation.
        rig.link.run_keeping(|side, index| (side, index) != (1, 0));
        assert_eq!(rig.link.a.errors(), [REMOTE_ACCESS]);
        assert_eq!(rig.query(dctc::DC_ACCESS_KEY_VIOLATION_COUNT), violations);
        let event = is_armed.then_some((EventType::DCT_KEY_VIOLATION, rig.dct));
        assert_eq!(rig.link.b.events(), Vec::from_iter(event));
    }
    assert_eq!(rig.link.b.read(rig.there, 2), [0, 0]);
}

#[test]
fn a_wrong_rkey_changes_nothing_and_leaves_the_target_serving() {
    let mut rig = Rig::new("", STREAMS, &[]);
    for operation @ (opcode, len) in OPERATIONS {
        for key in bad_keys(&mut rig.link.b, opcode, rig.there, len) {
            let wqe = request(&mut rig.link.a, operation, key, rig.there);
            rig.post(wqe);
            rig.post(rig.mark(1));
            // A refusal that is lost is repeated.
            rig.link.run_keeping(|side, index| (side, index) != (1, 1));
            assert_eq!(rig.link.a.errors(), [REMOTE_ACCESS, FLUSHED]);
            assert_eq!(reset_stream(&mut rig.link.a, &rig.dci, 0), Status::OK);
        }
    }
    assert_eq!(rig.link.b.read(rig.there, 4096), [0; 4096]);
    assert_eq!(rig.link.b.counts([counter::RESP_REMOTE_ACCESS_ERRORS]), [12]);
    rig.post(rig.mark(1));
    assert_eq!(rig.run(), [OK]);
}

#[test]
fn without_streams_a_dead_peer_fails_the_initiator() {
    let mut rig = Rig::new("", &[], &[]);
    rig.post(rig.mark(1));
    rig.post_to_nobody(rig.mark(2));
    rig.post(rig.mark(3));
    assert_eq!(rig.run(), [OK, RETRY_EXCEEDED, FLUSHED]);
    assert_eq!(rig.link.b.read(rig.there, 4), [0, 1, 0, 0]);
    assert_eq!(rig.link.a.state(&rig.dci), QpState::ERR);
}

#[test]
fn a_stream_in_error_stops_alone_until_too_many_are() {
    let mut rig = Rig::new("timing=irregular", STREAMS, &[]);
    rig.post_to_nobody(rig.mark(1).on_stream(300));
    rig.post(rig.mark(2).on_stream(300));
    rig.post(rig.mark(3).on_stream(7));
    (0..20).for_each(|_| rig.link.tick_with(|_, _| {}));
    // The other stream's request is carried out, and its completion waits its turn.
    assert_eq!((rig.link.b.read(rig.there, 4), rig.link.a.errors()), (vec![0, 0, 0, 3], vec![]));
    assert_eq!(rig.run(), [RETRY_EXCEEDED, FLUSHED, OK]);
    rig.post(rig.mark(2).on_stream(300));
    assert_eq!((rig.run(), rig.link.a.state(&rig.dci)), (vec![FLUSHED], QpState::RTS));

    assert_eq!(reset_stream(&mut rig.link.a, &rig.dci, 7), Status::BAD_PARAM_ERR);
    assert_eq!(reset_stream(&mut rig.link.a, &rig.dci, 300), Status::OK);
    rig.post(rig.mark(2).on_stream(300));
    rig.post_to_nobody(rig.mark(4).on_stream(1));
    rig.post(rig.mark(5).on_stream(2));
    rig.post_to_nobody(rig.mark(6).on_stream(3));
    rig.post(rig.mark(7).on_stream(2));
    assert_eq!(rig.run(), [OK, RETRY_EXCEEDED, OK, RETRY_EXCEEDED, FLUSHED]);
    assert_eq!(rig.link.a.state(&rig.dci), QpState::ERR);
    assert_eq!(rig.link.b.read(rig.there, 8), [0, 0, 2, 3, 0, 5, 0, 7], "a flush hides a success");
}

#[test]
fn a_replay_of_a_whole_connection_changes_nothing() {
    let mut rig = Rig::new("", &[], &[]);
    let add = request(&mut rig.link.a, OPERATIONS[2], rig.link.b.key, rig.there);
    rig.post(add);
    assert_eq!(rig.run(), [OK]);
    rig.link.sent[0].iter().for_each(|frame| rig.link.b.wire.inject(frame));
    assert_eq!((rig.run(), rig.link.b.read(rig.there, 8)), (vec![], 1u64.to_le_bytes().into()));
}

#[test]
fn a_target_is_drained_before_it_is_destroyed_and_then_answers_nobody() {
    let mut rig = Rig::new("timing=irregular", STREAMS, &[]);
    rig.send_half();
    assert_eq!(rig.on_dct(Opcode::DESTROY_DCT), Status::BAD_RES_STATE_ERR);
    assert_eq!(rig.on_dct(Opcode::DRAIN_DCT), Status::OK);
    assert_eq!(rig.link.b.events(), [(EventType::DCT_DRAINED, rig.dct)]);
    assert_eq!((rig.link.b.errors(), rig.query(dctc::STATE)), (vec![FLUSHED], 2));
    assert_eq!(rig.on_dct(Opcode::DRAIN_DCT), Status::BAD_RES_STATE_ERR);
    rig.post(rig.mark(1).on_stream(1));
    assert_eq!(rig.run(), [RETRY_EXCEEDED]);
    assert_eq!(rig.on_dct(Opcode::DESTROY_DCT), Status::OK);
}

#[test]
fn the_buffer_of_an_initiator_that_vanished_comes_back() {
    let mut rig = Rig::new("", &[], &[]);
    rig.send_half();
    // Twelve seconds.
    (0..240).for_each(|_| rig.link.b.run());
    assert_eq!(rig.link.b.errors(), [[0x22, 0]]);
}

#[test]
fn eight_initiators_reach_ten_thousand_targets() {
    let mut link = Link::new("");
    let mut dcis = [(); 8].map(|()| link.a.unconnected(QpService::DCI, &[]));
    let (srq, marks) = (link.b.create_srq(), pattern(6, 10_000));
    let create = link.b.dct_fields(&srq, &[]);
    let dcts: Vec<_> = marks.iter().map(|_| link.b.create(Opcode::CREATE_DCT, &create)).collect();
    let there = link.b.allocate(10_000);
    for batch in Vec::from_iter(0..10_000).chunks(400) {
        for &peer in batch {
            let write = Wqe::remote(WqeOpcode::RDMA_WRITE, link.b.key, there + peer as u64);
            let write = write.inline(&marks[peer..=peer]).to(link.b.address, dcts[peer]);
            link.a.post(&mut dcis[peer % 8], &write);
        }
        link.run();
        assert_eq!(link.a.errors(), [OK; 400]);
    }
    assert_eq!(link.b.read(there, 10_000), marks);
    assert_eq!(link.b.counts([counter::RX_DCT_CONNECT]), [10_000]);
}
