//! A failed card, a peer that has given up, and requests that are flushed behind a refused one.

use std::time::{Duration, Instant};

use super::*;
use crate::endpoint::Target;

fn write_with_a_wrong_key(node: &mut Node, peer: u64, context: usize) {
    let context = without_provenance_mut(context);
    let target = Target { peer, address: 8, key: 0x1234, context, flags: FI_COMPLETION };
    node.endpoint.write(Bytes::random(8).0, 0, None, target).unwrap();
}

/// The outcomes of both nodes' next completions together, in the order of their contexts.
fn outcomes_of(nodes: [&mut Node; 2], count: usize) -> Vec<(usize, i32)> {
    let [a, b] = nodes;
    let mut next = |_| outcome(&retry("a completion", || a.poll().or_else(|| b.poll())));
    let mut outcomes: Vec<_> = (0..count).map(&mut next).collect();
    outcomes.sort_unstable();
    outcomes
}

#[test]
fn a_removed_card_fails_every_operation_and_refuses_more() {
    let rig = Rig::new();
    let (mut a, b) = (rig.node(), rig.node());
    a.send(Bytes::random(1 << 20), b.address, 1, 1);
    a.receive(Bytes::random(8).0, FI_ADDR_UNSPEC, 2, 2);
    a.receive(Bytes::random(8).0, b.address, 2, 3);
    rig.device.model().unwrap().remove();
    a.send(Bytes::random(8), b.address, 1, 4);
    assert_eq!(a.outcomes(4), [1, 2, 3, 4].map(|context| (context, FI_ENODEV)));

    let receive = Receive::new(UserMemory::EMPTY, 0, std::ptr::null_mut(), true, 0);
    assert_eq!(a.endpoint.receive(receive, FI_ADDR_UNSPEC, 0, 0).unwrap_err().0, FI_ENODEV);
    assert!(a.poll().is_none());
}

#[test]
fn a_peer_that_has_given_up_says_so_when_it_is_pinged() {
    let rig = Rig::new();
    let (mut a, mut b) = (rig.node(), rig.node());
    a.receive(Bytes::random(8).0, b.address, 1, 1);
    // As after a cable that was pulled between a ping and its answer.
    let index = a.endpoint.peer_at(b.address).unwrap();
    a.endpoint.peers[index].probes = 1;
    let index = b.endpoint.peer_at(a.address).unwrap();
    b.endpoint.give_up_on(index, FI_EHOSTUNREACH);
    assert_eq!(outcomes_of([&mut a, &mut b], 1), [(1, FI_EHOSTUNREACH)]);
}

#[test]
fn a_peer_that_makes_no_progress_is_not_dead_and_gets_few_pings() {
    let rig = Rig::new();
    let mut node = rig.node();
    let mut impostor = rig.impostor(&node);
    node.receive(Bytes::random(8).0, impostor.address, 1, 1);
    for _ in 0..20 {
        node.endpoint.next_probe = Instant::now();
        node.endpoint.probe_if_due();
        node.endpoint.next_probe += Duration::from_secs(3600);
        retry("the probe's completion", || {
            assert!(node.poll().is_none());
            node.endpoint.tx.ops.is_empty().then_some(())
        });
    }
    let kinds = [impostor.hello()[0], impostor.encode(Control::Ping)[0]];
    let kinds = [0, 1, 1, 1, 1, 1].map(|kind| kinds[kind]);
    let packets = std::iter::from_fn(|| impostor.srq.poll()).map(|it| it.buffer[0]);
    assert_eq!(packets.collect::<Vec<_>>(), kinds);
}

#[test]
fn transfers_go_on_when_their_packets_are_flushed_behind_a_refused_write() {
    let rig = Rig::new();
    for len in [100_000, 9 << 20] {
        let (mut a, mut b) = (rig.node(), rig.node());
        let (sent, received) = (Bytes::random(len), Bytes::of(vec![0; len]));
        // The hello and the RTS.
        write_with_a_wrong_key(&mut a, b.address, 1);
        a.send(sent, b.address, 1, 2);
        assert_eq!(a.outcomes(2), [(1, FI_EACCES), (2, FI_ECANCELED)]);

        a.send(sent, b.address, 1, 3);
        retry("the RTS", || {
            assert!(a.poll().or(b.poll()).is_none());
            (b.endpoint.held > 0).then_some(())
        });
        // The CTS or the reads, and then the data packets.
        write_with_a_wrong_key(&mut b, a.address, 4);
        b.receive(received.0, a.address, 1, 5);
        assert_eq!(b.outcomes(1), [(4, FI_EACCES)]);
        retry("the repeated requests", || {
            b.endpoint.progress();
            (b.endpoint.tasks.is_empty() && b.endpoint.tx.ops.is_empty()).then_some(())
        });
        write_with_a_wrong_key(&mut a, b.address, 6);
        assert_eq!(outcomes_of([&mut a, &mut b], 3), [(3, 0), (5, 0), (6, FI_EACCES)]);
        assert!(sent.get() == received.get());
    }
}

#[test]
fn only_a_long_message_is_read_and_its_registrations_end_with_it() {
    let rig = Rig::new();
    let (mut a, mut b) = (rig.node(), rig.node());
    let reads = || rig.card.rdma.counters().unwrap().get("rx_read_requests").unwrap();
    let held = || format!("{:?}", rig.device.model().unwrap().leaks());
    for (len, due) in [(rig.settings.zero_copy_min - 1, 0), (rig.settings.zero_copy_min, 1)] {
        let before = (reads(), held());
        b.receive(Bytes::of(vec![0; len]).0, a.address, 1, 1);
        a.send(Bytes::random(len), b.address, 1, 2);
        assert_eq!(outcomes_of([&mut a, &mut b], 2), [(1, 0), (2, 0)]);
        assert_eq!((reads() - due, held()), before);
    }
}

#[test]
fn floods_within_their_credit_do_not_keep_an_expected_message_out() {
    let mut rig = Rig::new();
    rig.settings.unexpected_max = 1;
    let (mut root, mut late) = (rig.node(), rig.node());
    for mut early in (0..4).map(|_| rig.node()) {
        (0..30).for_each(|_| early.send(Bytes::random(wire::MAX_PAYLOAD), root.address, 1, 1));
        assert_eq!(outcomes_of([&mut early, &mut root], 30), [(1, 0); 30]);
    }
    root.receive(Bytes::random(8).0, late.address, 1, 2);
    late.send(Bytes::random(8), root.address, 1, 3);
    assert_eq!(outcomes_of([&mut late, &mut root], 2), [(2, 0), (3, 0)]);
}
