//! The cables in memory.

use cxpmd_emu::wire::{memory, pair};

use crate::support::*;

#[test]
fn a_probe_injects_and_collects() {
    let (mut wire, probe) = memory();
    probe.inject(&frame(1, 20));
    probe.inject_patient(&frame(2, 64));
    for _ in 0..2 {
        let first = wire.peek(ZERO).unwrap().unwrap();
        assert_eq!((first.frame, first.patient), (&padded(frame(1, 20))[..], false));
        assert_eq!(probe.pending(), 2);
    }
    wire.consume();
    assert_eq!(probe.pending(), 1);
    assert!(wire.peek(ZERO).unwrap().unwrap().patient);

    wire.send(&frame(3, 60), ZERO).unwrap();
    assert_eq!(probe.take_sent(), [frame(3, 60)]);
    assert_eq!(probe.take_sent(), Frames::new());
    for blocked in [true, false] {
        probe.set_blocked(blocked);
        assert_eq!(wire.ready_to_send(ZERO), !blocked);
    }
}

#[test]
fn a_full_pair_holds_the_sender_back_until_the_far_end_reads_or_goes() {
    let (mut near, mut far) = pair();
    for number in 0..4096 {
        assert!(near.ready_to_send(ZERO));
        near.send(&frame(number, 60), ZERO).unwrap();
    }
    assert!(!near.ready_to_send(ZERO));
    assert_eq!(receive(&mut *far), frame(0, 60));
    assert!(near.ready_to_send(ZERO));
    near.send(&frame(4096, 60), ZERO).unwrap();
    drop(far);
    assert!(near.ready_to_send(ZERO));
}
