//! The link: its training, and waiting for it.

use std::time::Duration;

use cxpmd::error::ErrorKind;
use cxpmd::{Event, Link};
use cxpmd_testkit::driver::rig::{MAC, Rig};

const MILLISECOND: Duration = Duration::from_millis(1);

fn frame_to(destination: [u8; 6]) -> Vec<u8> {
    [&destination[..], &[2, 0, 0, 0, 0, 9, 0x88, 0xb5], &[0; 50]].concat()
}

/// How many of one frame each are sent, looped back and received.
fn passing(rig: &mut Rig) -> [u64; 3] {
    let before = rig.model.stats();
    let mut burst = cxpmd::Burst::new(2);
    for to in [[2, 0, 0, 0, 0, 7], MAC.0] {
        burst.push(rig.pool.packet_from(&frame_to(to)).unwrap()).unwrap();
    }
    assert_eq!(rig.tx[0].tx_burst(&mut burst).unwrap(), 2);
    rig.settle();
    let after = rig.model.stats();
    let looped = rig.receive(&[])[0].len() as u64;
    assert_eq!(after.frames_looped - before.frames_looped, looped);
    let received = rig.receive(&[frame_to(MAC.0)])[0].len() as u64;
    [after.frames_out - before.frames_out, looped, received]
}

#[test]
fn nothing_passes_until_the_link_has_trained() {
    for profile in ["cx6dx", "vf"] {
        let options = format!("profile={profile},link_delay=1500");
        let mut rig = Rig::new(&options, |config| config.loopback = true);
        let events = rig.device.events();
        for _plugged_in in 0..2 {
            rig.model.step(1490 * MILLISECOND);
            assert_eq!(passing(&mut rig), [0; 3]);
            let error = rig.device.wait_for_link(MILLISECOND).unwrap_err();
            assert_eq!(error.kind(), ErrorKind::TimedOut);
            assert_eq!(error.to_string(), "bringing the link up took more than 1ms");

            rig.model.step(10 * MILLISECOND);
            assert!(rig.device.wait_for_link(Duration::ZERO).unwrap().up);
            assert_eq!(events.recv_timeout(Link::TRAINING_TIME), Ok(Event::LinkUp));
            assert_eq!(passing(&mut rig), [1; 3]);
            rig.model.set_link(false);
            assert_eq!(events.recv_timeout(Link::TRAINING_TIME), Ok(Event::LinkDown));
            rig.model.set_link(true);
        }
    }
}

#[test]
fn a_wait_ends_when_the_link_is_up() {
    let device = cxpmd::open("emu,link_delay=100").unwrap();
    assert_eq!(device.wait_for_link(Duration::MAX).unwrap().speed_mbps, Some(100_000));
}
