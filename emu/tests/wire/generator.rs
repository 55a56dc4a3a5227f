//! `gen=` and the options that go with it.

use std::collections::HashSet;
use std::time::Duration;

use crate::support::*;

/// Whether the one's complement sum of the 16-bit words is all ones.
fn checksum_holds(bytes: &[u8]) -> bool {
    let word = |two: &[u8]| u64::from(two[0]) << 8 | u64::from(*two.get(1).unwrap_or(&0));
    bytes.chunks(2).map(word).sum::<u64>().is_multiple_of(0xffff)
}

#[test]
fn frames_are_valid_udp_to_the_port_over_many_flows() {
    for len in [60, 64, 1513, 9000, 65_535] {
        let mut wire = connect(&format!("gen={len},count=130")).unwrap();
        assert!(wire.peek(ZERO).unwrap().unwrap().patient);
        let (frames, _) = drain(&mut *wire);
        assert_eq!(frames.len(), 130);
        assert!(wire.peek(ZERO).unwrap().is_none());
        for frame in &frames {
            let (ip, udp) = frame[14..].split_at(20);
            assert_eq!(
                (frame.len(), &frame[..6], &frame[12..14]),
                (len, &PORT_MAC[..], &[8, 0][..])
            );
            assert_eq!(ip[2..4], (len as u16 - 14).to_be_bytes());
            assert_eq!(udp[4..6], (len as u16 - 34).to_be_bytes());
            assert!(checksum_holds(ip));
            assert!(checksum_holds(&[&ip[12..], &[0, ip[9]], &udp[4..6], udp].concat()));
        }
        let sources: HashSet<_> = frames.iter().map(|frame| &frame[26..30]).collect();
        assert!(sources.len() >= 128);
    }
}

#[test]
fn only_a_count_gives_an_end() {
    assert_eq!(connect("gen=64").unwrap().drained(), None);
    assert_eq!(connect("gen=64,count=0").unwrap().drained(), Some(true));
}

#[test]
fn a_rate_runs_from_the_first_peek_and_does_not_wait() {
    let mut wire = connect("gen=64,rate=1000,count=2000").unwrap();
    let at = Duration::from_millis;
    assert!(!wire.peek(at(5000)).unwrap().unwrap().patient);
    let counts = [5000, 5001, 5500, 60_000].map(|now| arrived(&mut *wire, at(now)).len());
    assert_eq!(counts, [1, 1, 499, 1499]);
    assert_eq!(wire.drained(), Some(true));
}

#[test]
fn a_tag_counts_in_the_size_and_leaves_the_rest_as_it_was() {
    for (len, id) in [(64, 0u16), (1518, 4094)] {
        let frames = |options: String| drain(&mut *connect(&options).unwrap()).0;
        let mut expected = frames(format!("gen={},count=130", len - 4));
        for frame in &mut expected {
            frame.splice(12..12, [[0x81, 0], id.to_be_bytes()].concat());
        }
        let tagged = frames(format!("gen={len},count=130,gen_vlan={id}"));
        assert_eq!(tagged.len(), 130);
        for (frame, expected) in tagged.iter().zip(&expected) {
            let (ip, udp) = frame[18..].split_at(20);
            assert_eq!((frame.len(), &frame[..44]), (len, &expected[..44]));
            assert!(checksum_holds(&[&ip[12..], &[0, ip[9]], &udp[4..6], udp].concat()));
        }
    }
}

#[test]
fn a_batch_waits_until_the_whole_of_the_last_has_come_back() {
    let mut wire = connect("gen=64,batch=4,count=10,tx_pcap=/dev/null").unwrap();
    // The frames that are sent before any has arrived earn nothing.
    let counts = [9, 0, 3, 1, 9, 2].map(|sent| {
        (0..sent).for_each(|number| wire.send(&frame(number, 60), ZERO).unwrap());
        arrived(&mut *wire, ZERO).len()
    });
    assert_eq!(counts, [4, 0, 0, 4, 2, 0]);
    assert_eq!(wire.drained(), Some(true));
}
