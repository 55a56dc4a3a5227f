//! `loss=`, `reorder=`, `dup=` and `seed=`.

use std::collections::BTreeSet;
use std::time::Duration;

use cxpmd_emu::wire::{memory, pair};

use crate::capture_files::{MICROSECONDS, Order};
use crate::support::*;

const SENT: u32 = 10_000;

/// The numbers of the frames that cross between two ports with the same options.
fn cross(text: &str) -> Vec<u32> {
    let (near, far) = pair();
    let options = options(text).unwrap();
    let (mut near, mut far) = (options.impair(near), options.impair(far));
    let mut frames = Frames::new();
    for number in 0..SENT {
        near.send(&frame(number, 60), ZERO).unwrap();
        frames.extend(arrived(&mut *far, ZERO));
    }
    frames.extend(arrived(&mut *far, Duration::from_secs(1)));
    let numbers: Vec<u32> = frames.iter().map(|frame| number_of(frame)).collect();
    let distinct = BTreeSet::from_iter(&numbers).len();
    assert_eq!(far.lost(), u64::from(SENT) - distinct as u64);
    numbers
}

#[test]
fn each_fault_strikes_its_share_once() {
    let after_loss = cross("loss=0.1");
    assert!((8850..9150).contains(&after_loss.len()), "{}", after_loss.len());
    assert!(after_loss.is_sorted_by(|a, b| a < b));

    let mut doubled = cross("dup=0.1");
    assert!((10_850..11_150).contains(&doubled.len()), "{}", doubled.len());
    doubled.dedup();
    assert!(doubled.into_iter().eq(0..SENT));

    let mut shuffled = cross("reorder=0.1");
    let overtaken = shuffled.windows(2).filter(|two| two[0] > two[1]).count();
    assert!((780..1050).contains(&overtaken), "{overtaken}");
    shuffled.sort_unstable();
    assert!(shuffled.into_iter().eq(0..SENT));
}

#[test]
fn the_seed_decides() {
    let run = |seed| cross(&format!("loss=0.1,dup=0.1,reorder=0.1,seed={seed}"));
    assert_eq!(run(7), run(7));
    assert_ne!(run(7), run(8));
}

#[test]
fn a_held_frame_arrives_even_if_nothing_follows() {
    let (cable, probe) = memory();
    let mut wire = options("reorder=1").unwrap().impair(cable);
    probe.inject_patient(&frame(1, 60));
    assert!(wire.peek(ZERO).unwrap().is_none());
    let late = wire.peek(Duration::from_millis(1)).unwrap().unwrap();
    assert_eq!((late.frame, late.patient), (&frame(1, 60)[..], true));
}

#[test]
fn a_held_frame_outlasts_the_end_or_fault_of_a_capture() {
    let scratch = Scratch::new();
    let file = Order::Big.pcap(MICROSECONDS, &[0, 1, 2].map(|number| frame(number, 60)));
    for stray in [&[][..], &[0]] {
        let input = scratch.file("in", &[&file, stray].concat());
        let (frames, error) = drain(&mut *connect(&format!("rx_pcap={input},reorder=1")).unwrap());
        assert_eq!(frames, [1, 0, 2].map(|number| frame(number, 60)));
        assert_eq!(error.is_none(), stray.is_empty());
    }
}

#[test]
fn total_loss_neither_hangs_a_peek_nor_hides_the_end() {
    assert!(connect("gen=64,loss=1").unwrap().peek(ZERO).unwrap().is_none());
    assert_eq!(drain(&mut *connect("gen=64,count=5000,loss=1").unwrap()).0, Frames::new());
}
