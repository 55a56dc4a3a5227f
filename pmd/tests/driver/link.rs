//! The link: its training, its state, its speed and its FEC.

use std::time::Duration;

use cxpmd::emu::{self, Pace, wire};
use cxpmd::error::ErrorKind;
use cxpmd::{Device, Error, Event, Fec, FlowControl, Link, LinkSpeed, Nic};
use cxpmd_testkit::driver::rig::{self, MAC, Rig};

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

fn open(options: &str) -> Device {
    rig::open(&rig::spec(options)).0
}

fn speed(device: &Nic) -> Option<u32> {
    device.link().unwrap().speed_mbps
}

#[test]
fn a_port_that_is_set_down_passes_nothing_and_no_setting_brings_it_up() {
    for options in ["", "uplink_follow=on"] {
        let mut rig = Rig::new(options, |config| config.loopback = true);
        assert_eq!(passing(&mut rig), [1; 3], "{options}");
        rig.device.set_link_enabled(false).unwrap();
        rig.device.set_link_speed(&LinkSpeed::Fixed(25_000)).unwrap();
        rig.device.set_fec(Fec::BaseR).unwrap();
        rig.device.set_flow_control(FlowControl::Priority { rx: 8, tx: 8 }).unwrap();
        assert!(!rig.device.is_link_enabled().unwrap());
        assert_eq!(passing(&mut rig), [0; 3]);
        rig.device.set_link_enabled(true).unwrap();
        assert_eq!((passing(&mut rig), speed(&rig.device)), ([1; 3], Some(25_000)));
    }
}

#[test]
fn an_uplink_vport_that_linux_left_down_is_set_to_auto() {
    let mut spec = rig::spec("uplink_follow=on");
    assert!(rig::open(&spec).0.link().unwrap().up);
    spec.options.enable_link = false;
    let untouched = rig::open(&spec).0;
    assert!(untouched.is_link_enabled().unwrap() && !untouched.link().unwrap().up);
}

#[test]
fn a_port_with_another_owner_works_with_the_state_and_mtu_that_it_has() {
    let (spec, (cable, probe)) = (rig::spec(""), wire::memory());
    let (function, model) =
        emu::open_with(spec.model_options().unwrap(), cable, Pace::Stepped).unwrap();
    model.lock_port(true);
    let nic = Nic::start(function, &spec.options).unwrap();
    let config = rig::config(|config| config.mtu = 1900);
    let ethernet = nic.open_port(&config, &rig::pool(&nic, 2048, 2048)).unwrap();
    assert_eq!(model.stats().commands_refused, 2);
    probe.inject(&frame_to(MAC.0));
    probe.inject(&[frame_to(MAC.0), vec![0; 1700]].concat());
    model.step(MILLISECOND);
    assert_eq!((model.stats().frames_in, model.stats().frames_received), (2, 1));
    assert!(matches!(nic.set_link_enabled(false), Err(Error::Command(_))));
    nic.set_link_speed(&LinkSpeed::Advertise(vec![25_000])).unwrap();
    assert_eq!(nic.link_speeds().unwrap().advertised, [25_000]);
    drop(ethernet);
    nic.close().unwrap();
}

#[test]
fn every_mode_of_200_gigabits_a_lane_has_its_speed_and_fec() {
    for (bit, mbps) in [(14, 200_000), (17, 400_000), (20, 800_000), (23, 1_600_000)] {
        let device = open(&format!("link_modes={:#x}", 1 << bit));
        assert_eq!(device.link_speeds().unwrap().supported, [mbps]);
        device.set_fec(Fec::Rs).unwrap();
        let fec = device.fec().unwrap();
        assert_eq!(
            (speed(&device), fec.configured, fec.active),
            (Some(mbps), Fec::Rs, Some(Fec::Rs))
        );
    }
}

#[test]
fn the_link_runs_at_the_fastest_speed_that_both_ends_take() {
    for profile in ["cx6dx", "cx5"] {
        let device = open(&format!("profile={profile}"));
        let all = [1000, 10_000, 25_000, 40_000, 50_000, 100_000];
        for (wanted, advertised, negotiates) in [
            (LinkSpeed::Fixed(40_000), &[40_000][..], false),
            (LinkSpeed::Advertise(vec![25_000, 10_000]), &[10_000, 25_000], true),
            (LinkSpeed::Auto, &all, true),
        ] {
            device.set_link_speed(&wanted).unwrap();
            let speeds = device.link_speeds().unwrap();
            assert_eq!((&speeds.supported[..], &speeds.advertised[..]), (&all[..], advertised));
            assert_eq!(speeds.autonegotiation, negotiates);
            assert_eq!(speed(&device), advertised.last().copied());
        }
    }
    let device = open("peer_speed=25000");
    assert_eq!((speed(&device), device.link_speeds().unwrap().peer), (Some(25_000), vec![25_000]));
    device.set_link_speed(&LinkSpeed::Fixed(100_000)).unwrap();
    assert!(!device.link().unwrap().up);
}

#[test]
fn there_is_a_link_only_if_both_ends_agree_on_fec() {
    let device = open("peer_speed=25000,peer_fec=baser");
    for (wanted, active) in [
        (Fec::Rs, None),
        (Fec::BaseR, Some(Fec::BaseR)),
        (Fec::Off, None),
        (Fec::Auto, Some(Fec::BaseR)),
    ] {
        device.set_fec(wanted).unwrap();
        let fec = device.fec().unwrap();
        assert_eq!((fec.configured, fec.active), (wanted, active));
        assert_eq!(device.link().unwrap().up, active.is_some());
    }
}

#[test]
fn settings_outlast_the_driver_and_setting_them_again_keeps_the_link() {
    let set = |nic: &Nic| {
        nic.set_link_speed(&LinkSpeed::Fixed(50_000)).unwrap();
        nic.set_fec(Fec::Off).unwrap();
    };
    let spec = rig::spec("link_delay=1000");
    let (device, model, _probe) = rig::open(&spec);
    set(&device);
    model.step(1000 * MILLISECOND);
    device.close().unwrap();
    let nic = Nic::start(model.reopen().unwrap().unwrap(), &spec.options).unwrap();
    set(&nic);
    assert_eq!((speed(&nic), nic.fec().unwrap().active), (Some(50_000), Some(Fec::Off)));
}

#[test]
fn what_a_port_cannot_do_is_refused_with_the_cause() {
    let [vf, old, cx5] = ["vf", "cx4lx", "cx5"].map(|name| open(&format!("profile={name}")));
    assert_eq!(vf.link_speeds().unwrap().advertised.last(), Some(&100_000));
    for (outcome, expected) in [
        (vf.set_link_enabled(false), "is a VF; use its PF"),
        (vf.set_link_speed(&LinkSpeed::Auto), "is a VF; use its PF"),
        (vf.set_fec(Fec::Rs), "is a VF; use its PF"),
        (old.set_link_speed(&LinkSpeed::Fixed(10_000)), "cannot turn autonegotiation off"),
        (old.set_link_speed(&LinkSpeed::Advertise(vec![40_000])), "are [1000, 10000, 25000]"),
        (old.set_link_speed(&LinkSpeed::Advertise(vec![])), "at least one speed"),
        (old.set_fec(Fec::Rs), "neither shows nor sets FEC"),
        (cx5.set_fec(Fec::Llrs), "no speed with FEC llrs"),
    ] {
        let error = outcome.unwrap_err().to_string();
        assert!(error.contains(expected), "{error}");
    }
    for option in
        ["link_delay=-1", "link_modes=0x4", "link_modes=0x0", "peer_speed=7", "peer_fec=on"]
    {
        let error = cxpmd::open(&format!("emu,{option}")).unwrap_err().to_string();
        assert!(error.contains(&format!("{option}: expected")), "{error}");
    }
}
