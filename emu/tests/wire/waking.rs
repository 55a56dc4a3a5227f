//! What wires tell a model that is about to sleep.

use std::time::Duration;

use crate::support::*;

const NANOSECOND: Duration = Duration::from_nanos(1);

#[test]
fn a_generator_says_to_the_nanosecond_when_its_next_frame_is_due() {
    let scratch = Scratch::new();
    for wrappers in ["", &format!("loss=0.000001,tx_pcap={}", scratch.path("out"))] {
        let mut wire = connect(&format!("gen=64,rate=7,count=20,{wrappers}")).unwrap();
        assert_eq!(arrived(&mut *wire, Duration::from_secs(5)).len(), 1);
        for _ in 1..20 {
            let due = wire.next_due().unwrap();
            assert_eq!([due - NANOSECOND, due].map(|now| arrived(&mut *wire, now).len()), [0, 1]);
        }
        assert_eq!(wire.next_due(), None);
    }
}

#[test]
fn a_frame_that_is_held_back_or_behind_many_lost_ones_is_due() {
    let mut wire = connect("gen=64,rate=1,reorder=1").unwrap();
    assert!(arrived(&mut *wire, ZERO).is_empty());
    let due = wire.next_due().unwrap();
    assert!(due < Duration::from_millis(1) && arrived(&mut *wire, due).len() == 1);

    let mut wire = connect("gen=64,count=1000,loss=1").unwrap();
    while arrived(&mut *wire, ZERO).is_empty() && wire.drained() == Some(false) {
        assert_eq!(wire.next_due(), Some(ZERO));
    }
    assert_eq!((wire.drained(), wire.next_due()), (Some(true), None));
}

#[test]
fn a_link_is_readable_for_a_newcomer_and_for_a_frame_and_owns_up_to_a_skipped_look() {
    let (scratch, second) = (Scratch::new(), Duration::from_secs(1));
    let link = format!("link={}", scratch.path("link"));
    let mut wire =
        connect(&format!("{link},loss=0.000001,tx_pcap={}", scratch.path("out"))).unwrap();
    assert!(!is_readable(&*wire, 0));
    let mut newcomer = connect(&link).unwrap();
    assert!(is_readable(&*wire, 30) && arrived(&mut *wire, second).is_empty());
    assert!(!is_readable(&*wire, 0) && wire.next_due().is_none());

    newcomer.send(&frame(1, 60), ZERO).and_then(|()| newcomer.flush()).unwrap();
    assert!(is_readable(&*wire, 30) && arrived(&mut *wire, second).is_empty());
    let due = wire.next_due().unwrap();
    assert_eq!(arrived(&mut *wire, due), [frame(1, 60)]);
}
