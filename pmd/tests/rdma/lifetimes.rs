//! Memory that the card may still name never becomes the application's again.

use std::collections::HashSet;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use cxpmd::emu::Lie;
use cxpmd::rdma::{Access, Buffer, ErrorKind, Request};
use cxpmd_prm::{Opcode, Status};

use crate::rig::*;

/// Too long to arrive inside a completion.
const LEN: usize = 1000;
const CANARY: u8 = 0xca;

/// Enough new buffers to take the key and the address of any that were just freed.
fn successors(node: &Node, len: usize) -> Vec<Buffer> {
    (0..4).map(|_| node.buffer(&vec![CANARY; len])).collect()
}

#[track_caller]
fn assert_untouched(buffers: &[Buffer]) {
    assert!(buffers.iter().flat_map(|buffer| buffer.iter()).all(|&byte| byte == CANARY));
}

#[test]
fn a_dropped_receive_queue_keeps_its_buffers_while_anything_receives_into_it() {
    // The heap's memory, and a mapping of its own.
    for len in [LEN, 1 << 20] {
        on_both("", &Settings::default(), |net, link| {
            link.inbox.post(net.b.buffer(&vec![0; len])).unwrap();
            link.inbox = net.b.receive_queue();
            let held = successors(&net.b, len);
            let sent = link.run(net, Request::send(net.a.buffer(&[1; LEN])));
            assert_untouched(&held);
            assert_eq!(sent.result, Ok(()));
        });
    }
}

#[test]
fn a_receiver_that_cannot_be_destroyed_cannot_reach_new_buffers() {
    let net = Net::new("");
    let Link { ends: Ends::Rc(mut near, far), mut inbox } = net.link(Transport::Rc) else {
        unreachable!()
    };
    inbox.post(net.b.buffer(&[0; LEN])).unwrap();
    net.b.model.fail_command(Opcode::TO_ERR_QP, Status::INT_ERR);
    net.b.model.fail_command(Opcode::DESTROY_QP, Status::INT_ERR);
    drop((far, inbox));
    let held = successors(&net.b, LEN);
    near.post(Request::send(net.a.buffer(&[1; LEN]))).unwrap();
    net.until(|| near.poll());
    assert_untouched(&held);
}

#[test]
fn a_requester_that_cannot_be_destroyed_cannot_reach_new_buffers() {
    for transport in TRANSPORTS {
        let net = Net::new("");
        let region = net.b.rdma.create_region(LEN, Access::ALL).unwrap();
        let mut link = net.link(transport);
        // The word that an atomic request fetches has memory of its own too.
        link.enqueue(Request::fetch_and_add(region.remote(), 0)).unwrap();
        link.enqueue(Request::read(net.a.buffer(&[0; LEN]), region.remote())).unwrap();
        link.ring_doorbell();
        net.a.model.fail_command(Opcode::DESTROY_QP, Status::INT_ERR);
        let _responder = link.drop_requester();
        let held = successors(&net.a, LEN);
        net.settle();
        assert!(net.a.model.stats().rdma_wqes > 0);
        assert_untouched(&held);
    }
}

#[test]
fn a_buffer_whose_completion_is_garbled_stays_out_of_use() {
    let mut garbled = 0;
    for seed in 0..30 {
        let net = Net::new("");
        let region = net.b.rdma.create_region(LEN, Access::ALL).unwrap();
        let mut link = net.link(Transport::Rc);
        let buffer = net.a.buffer(&[0; LEN]);
        let address = buffer.as_ptr();
        net.a.model.lie(Lie::Completions, 1.0, seed);
        link.enqueue(Request::read(buffer, region.remote())).unwrap();
        link.ring_doorbell();
        net.settle();
        let result = link.poll().map(|done| done.result.map_err(|error| error.kind()));
        if result == Some(Err(ErrorKind::Garbled)) {
            garbled += 1;
            assert!(successors(&net.a, LEN).iter().all(|new| new.as_ptr() != address));
        }
    }
    assert!(garbled > 0);
}

#[test]
fn a_dropped_regions_name_reaches_none_of_its_successors() {
    on_both("", &Settings::default(), |net, link| {
        let region = || net.b.rdma.create_region(LEN, Access::ALL).unwrap();
        let stale = region().remote();
        // The card gives each the same number, so only 255 keys are to be had.
        let successor = std::iter::repeat_with(region).find(|it| it.remote().key() == stale.key());
        let failed = link.run(net, Request::write(&[1], stale));
        assert_eq!(contents(&successor.unwrap()), [0; LEN]);
        assert_eq!(failed.result.unwrap_err().kind(), ErrorKind::RemoteAccess);
    });
}

#[test]
fn regions_differ_in_address_across_restarts_of_roce_and_of_the_device() {
    let mut addresses = HashSet::new();
    for _ in 0..3 {
        let device = cxpmd::Device::open(&spec("")).unwrap();
        for len in [8, 8, 1 << 20, 1 << 20] {
            let region = device.rdma().unwrap().create_region(len, Access::ALL).unwrap();
            assert!(addresses.insert(region.remote().address()));
        }
        device.close().unwrap();
    }
}

#[test]
fn threads_that_write_one_region_tear_no_word_and_spare_its_neighbours() {
    /// How often it wants to see that the bytes have changed. On one core that would take long.
    const MEETINGS: usize = 20_000;
    const PATIENCE: Duration = Duration::from_secs(2);
    // It starts and ends inside a word, where a plain copy would split its stores.
    let (start, len) = (3, 58);
    let node = Node::alone("");
    let region = node.rdma.create_region(63, Access::NONE).unwrap();
    let is_over = AtomicBool::new(false);
    let first_fault = std::thread::scope(|scope| {
        for pair in [[0x55, 0xaa], [0x33, 0xcc]] {
            let (region, is_over, pair) = (&region, &is_over, pair.map(|byte| vec![byte; len]));
            scope.spawn(move || {
                while !is_over.load(Relaxed) {
                    pair.iter().for_each(|bytes| region.write(start, bytes).unwrap());
                }
            });
        }
        let (began, mut meetings, mut last) = (Instant::now(), 0, 0);
        let look = |round: usize| {
            let (own, mut seen) = (round as u8, [0; 63]);
            region.write(0, &[own; 3]).unwrap();
            region.write(61, &[own; 2]).unwrap();
            region.read(0, &mut seen).unwrap();
            meetings += usize::from(std::mem::replace(&mut last, seen[8]) != seen[8]);
            (meetings < MEETINGS && began.elapsed() < PATIENCE).then_some((own, seen))
        };
        let is_whole = |word: &[u8]| word.iter().all(|&byte| byte == word[0]);
        let first_fault = (0..).map_while(look).find(|&(own, seen)| {
            let is_kept = seen[..3] == [own; 3] && seen[61..] == [own; 2];
            !is_kept || !seen[8..56].chunks(8).all(is_whole)
        });
        is_over.store(true, Relaxed);
        first_fault
    });
    assert_eq!(first_fault, None);
}
