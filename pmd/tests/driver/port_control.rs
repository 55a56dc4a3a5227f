//! Stopping and starting a port, loopback, the clock, and the physical port's settings.

use std::time::Duration;

use cxpmd::{Burst, Error, FlowControl, FlowTarget, MacAddress, QueueState, Trust};
use cxpmd_testkit::driver::frames::{addressed, tagged, udp};
use cxpmd_testkit::driver::rig::{PROFILES, Rig, refusal};

use crate::flows::from_port;

#[test]
fn rules_filters_and_counters_outlast_a_restart_with_other_queues() {
    let mut rig = Rig::new("", |config| {
        (config.rx_queues, config.rss) = (3, None);
        (config.vlan_filter, config.vlans) = (true, [5].into());
    });
    let mut rule = from_port(1, FlowTarget::Queue(1));
    (rule.count, rule.mark) = (true, Some(9));
    let id = rig.port.create_flow(&rule).unwrap();
    let third = rig.port.create_flow(&from_port(2, FlowTarget::Queue(2))).unwrap();
    let frames =
        [udp(64, 1), udp(64, 2), tagged(udp(64, 3), 5), tagged(udp(64, 3), 6), udp(2000, 4)];
    let lens = |rig: &mut Rig| rig.receive(&frames).iter().map(Vec::len).collect::<Vec<_>>();
    assert_eq!(lens(&mut rig), [1, 1, 1]);

    rig.restart(|port| {
        let in_the_way = refusal(port.configure(|config| config.rx_queues = 2));
        assert!(in_the_way.contains("flow rule 1 is in the way"), "{in_the_way}");
        assert!(refusal(port.configure(|config| config.mtu = 20_000)).contains("the card takes"));
        port.destroy_flow(third).unwrap();
        port.create_flow(&from_port(2, FlowTarget::Drop)).unwrap();
        port.configure(|config| (config.rx_queues, config.tx_queues, config.mtu) = (2, 2, 2000))
            .unwrap();
    });
    assert_eq!((lens(&mut rig), rig.tx.len()), (vec![2, 1], 2));
    assert_eq!(rig.receive_one(udp(64, 1)).unwrap().1.mark(), Some(9));
    assert_eq!(rig.port.query_flow(id).unwrap().packets, 3);
    let stats = rig.port.stats().unwrap();
    assert_eq!(stats.rx_queues.iter().map(|queue| queue.packets).collect::<Vec<_>>(), [3, 3, 1]);
    let drops = stats.drops;
    assert_eq!([drops.no_rule, drops.too_long, drops.by_rule], [Some(2), Some(1), Some(1)]);
    assert_eq!(rig.send(vec![rig.pool.packet_from(&frames[4]).unwrap()]), frames[4..]);
    rig.close();
}

#[test]
fn a_stopped_port_gives_what_it_holds_and_takes_no_more() {
    let mut rig = Rig::new("", |_| {});
    assert!(refusal(rig.port.start(&rig.pool)).contains("started already"));
    rig.probe.inject(&udp(64, 1));
    rig.settle();
    rig.port.stop().unwrap();
    rig.port.stop().unwrap();
    assert_eq!(rig.received_bytes(&[udp(64, 2)]), [udp(64, 1)]);
    assert_eq!(rig.port.stats().unwrap().drops.no_rule, Some(1));
    assert!(refusal(rig.port.start(&rig.pool)).contains("old queues"));
    rig.restart(|port| assert!(!port.is_running() && !port.monitor().is_running()));
    assert_eq!(rig.received_bytes(&[udp(64, 3)]), [udp(64, 3)]);
    rig.close();
}

#[test]
fn queue_info_follows_the_queues() {
    let mut rig = Rig::new("", |config| (config.rx_queues, config.tx_descriptors) = (2, 256));
    let monitor = rig.port.monitor();
    let [first, second] = [0, 1].map(|index| monitor.rx_queue_info(index).unwrap());
    assert_eq!((first.descriptors, first.state), (128, QueueState::Running));
    assert_ne!(first.number, second.number);
    let send = monitor.tx_queue_info(0).unwrap();
    assert_eq!((send.descriptors, send.state), (256, QueueState::Running));
    assert!(refusal(monitor.tx_queue_info(1)).contains("no send queue 1; the port has 1"));
    rig.rx.pop();
    assert_eq!(monitor.rx_queue_info(1).unwrap().state, QueueState::Stopped);
    rig.port.configure(|config| config.strip_vlan = true).unwrap();
    rig.restart(|_| assert_eq!(monitor.tx_queue_info(0).unwrap().state, QueueState::Stopped));
    assert_eq!(monitor.rx_queue_info(1).unwrap().state, QueueState::Running);
    rig.close();
}

#[test]
fn with_loopback_a_port_receives_what_it_sends_to_itself_offloads_and_all() {
    let outward = addressed(udp(64, 2), MacAddress([2, 0, 0, 0, 0, 2]));
    for profile in PROFILES {
        let mut rig = Rig::new(&format!("profile={profile}"), |config| config.strip_vlan = true);
        for loopback in [false, true, false] {
            rig.restart(|port| port.configure(|config| config.loopback = loopback).unwrap());
            let mut own = rig.pool.packet_from(&udp(200, 1)).unwrap();
            own.request_vlan(7);
            let sent = rig.send(vec![own, rig.pool.packet_from(&outward).unwrap()]);
            assert_eq!((sent.len(), sent.last()), (2 - usize::from(loopback), Some(&outward)));
            let mut burst = Burst::new(4);
            rig.rx[0].rx_burst(&mut burst).unwrap();
            let back: Vec<_> =
                burst.drain().map(|packet| (packet.vlan(), packet.to_vec())).collect();
            assert_eq!(back, Vec::from_iter(loopback.then(|| (Some(7), udp(200, 1)))));
        }
        rig.close();
    }
}

#[test]
fn real_time_stamps_are_nanoseconds_on_every_receive_path() {
    for (options, count) in [("", 1), ("", 40), (",rx_vec_en=0", 40), (",mprq_en=1", 40)] {
        let mut rig = Rig::new(&format!("profile=cx7{options}"), |config| config.timestamps = true);
        assert!(rig.device.has_real_time_clock());
        let now = rig.device.clock_ticks().unwrap();
        let received = rig.receive(&vec![udp(64, 0); count]).remove(0);
        let span = now..=rig.device.clock_ticks().unwrap();
        assert_eq!((received.len(), now / 1_000_000_000), (count, 1_700_000_000));
        assert!(received.iter().all(|it| span.contains(&it.timestamp().unwrap())), "{options}");
        drop(received);
        rig.close();
    }
}

#[test]
fn timestamps_are_ticks_of_a_clock_whose_rate_is_told() {
    // A `cx7` stamps only by its real-time clock.
    for (profile, mhz) in [("cx6dx", 1000), ("cx5", 156), ("cx4lx", 275), ("cx7", 1000)] {
        let hz = mhz * 1_000_000;
        let mut rig = Rig::new(&format!("profile={profile}"), |config| config.timestamps = true);
        assert_eq!(rig.device.clock_hz(), Some(hz));
        let before = rig.device.clock_ticks().unwrap();
        // Long enough for the low word to wrap.
        rig.model.step(Duration::from_secs(30));
        let stamp = rig.receive_one(udp(64, 0)).unwrap().1.timestamp().unwrap();
        assert_eq!((stamp - before) * 1000 / hz, 30_000);
        assert!((stamp..stamp + hz).contains(&rig.device.clock_ticks().unwrap()));
        rig.close();
    }
}

#[test]
fn pause_and_pfc_replace_each_other() {
    for profile in ["cx6dx", "cx4lx"] {
        let mut rig = Rig::new(&format!("profile={profile}"), |_| {});
        for setting in [
            FlowControl::Pause { rx: true, tx: false },
            FlowControl::Priority { rx: 1 << 3, tx: 0b1001 },
            FlowControl::Pause { rx: false, tx: true },
            FlowControl::Pause { rx: false, tx: false },
        ] {
            rig.device.set_flow_control(setting).unwrap();
            assert_eq!(rig.device.flow_control().unwrap(), setting);
            assert_eq!(rig.received_bytes(&[udp(64, 0)]), [udp(64, 0)]);
        }
        rig.close();
    }
}

#[test]
fn the_trust_mode_decides_a_frames_priority() {
    let mut rig = Rig::new("", |_| {});
    let mut frame = udp(64, 0);
    frame[15] = 26 << 2;
    for (trust, counted_as) in [(Trust::Dscp, "rx_prio3_packets"), (Trust::Pcp, "rx_prio5_packets")]
    {
        rig.device.set_trust(trust).unwrap();
        assert_eq!(rig.device.trust().unwrap(), trust);
        rig.receive(&[tagged(frame.clone(), 5 << 13)]);
        assert_eq!(rig.xstats()[counted_as], Some(1));
    }
    rig.close();
}

#[test]
fn a_function_that_cannot_set_the_physical_port_says_why() {
    let vf = Rig::new("profile=vf", |_| {});
    let old = Rig::new("profile=cx4lx", |_| {});
    let nic = &vf.device;
    for (outcome, expected) in [
        (nic.flow_control().map(drop), "is a VF"),
        (nic.set_flow_control(FlowControl::Priority { rx: 8, tx: 8 }), "is a VF"),
        (nic.trust().map(drop), "is a VF"),
        (nic.set_trust(Trust::Dscp), "is a VF"),
        (old.device.set_trust(Trust::Dscp), "only the VLAN priority"),
    ] {
        assert!(matches!(&outcome, Err(Error::Unsupported(why)) if why.contains(expected)));
    }
    vf.close();
    old.close();
}
