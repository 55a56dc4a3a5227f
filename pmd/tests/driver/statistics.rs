//! Lost frames by cause, the counters that have Linux's names, and monitors.

use std::time::Duration;

use cxpmd::{Drops, FlowControl, FlowTarget, MacAddress, PortMonitor};
use cxpmd_prm::Opcode;
use cxpmd_testkit::bytes::padded;
use cxpmd_testkit::driver::frames::{SENDER, addressed, tagged, udp};
use cxpmd_testkit::driver::rig::{self, Rig, refusal};

use crate::flows::from_port;

fn many(count: u32) -> Vec<Vec<u8>> {
    (100..100 + count).map(|serial| udp(64, serial)).collect()
}

/// The causes that `action` adds to.
fn lost(rig: &mut Rig, action: impl FnOnce(&mut Rig)) -> Vec<(&'static str, u64)> {
    let before = rig.port.stats().unwrap().drops;
    action(rig);
    let drops: Drops = rig.port.stats().unwrap().drops - before;
    let counted = drops.causes().into_iter().map(|(cause, count)| (cause, count.unwrap()));
    counted.filter(|&(_, count)| count > 0).collect()
}

fn arrive(frames: Vec<Vec<u8>>) -> impl FnOnce(&mut Rig) {
    move |rig| {
        rig.receive(&frames);
        rig.receive(&[]);
    }
}

#[test]
fn each_way_to_lose_a_frame_counts_under_its_own_cause_alone() {
    let mut rig = Rig::with_buffers("", 512, 2048, |_| {});
    rig.port.create_flow(&from_port(1, FlowTarget::Drop)).unwrap();
    let strangers = [[2, 0, 0, 0, 0, 2], [1, 0, 0x5e, 0, 0, 1]].map(MacAddress);
    let strangers = strangers.map(|address| addressed(udp(64, 0), address));
    assert_eq!(lost(&mut rig, arrive(many(131))), [("ring full", 3)]);
    assert_eq!(lost(&mut rig, arrive(strangers.to_vec())), [("no matching rule", 2)]);
    assert_eq!(lost(&mut rig, arrive(vec![udp(64, 1)])), [("dropped by rule", 1)]);
    assert_eq!(lost(&mut rig, arrive(vec![udp(1519, 0), udp(1518, 0)])), [("too long", 1)]);
    rig.model.corrupt_frames(3);
    let doubly_bad = vec![udp(2000, 0), strangers[0].clone(), udp(64, 1), udp(64, 2)];
    assert_eq!(lost(&mut rig, arrive(doubly_bad)), [("bad CRC", 3)]);

    let hoard: Vec<_> = std::iter::from_fn(|| rig.pool.alloc()).collect();
    let held = rig.receive(&many(128));
    // Twice, since the second time no refill has failed since the last reading.
    for _ in 0..2 {
        let unpolled = |rig: &mut Rig| {
            many(5).iter().for_each(|frame| rig.probe.inject(frame));
            rig.settle();
        };
        assert_eq!(lost(&mut rig, unpolled), [("pool empty", 5)]);
    }
    drop((hoard, held));
    assert_eq!(lost(&mut rig, arrive(vec![])), []);
    assert_eq!(lost(&mut rig, arrive(many(129))), [("ring full", 1)]);

    let abandoned = |rig: &mut Rig| {
        many(7).iter().for_each(|frame| rig.probe.inject(frame));
        rig.settle();
        rig.restart(|_| {});
    };
    assert_eq!(lost(&mut rig, abandoned), [("unread at stop", 7)]);

    let stats = rig.port.stats().unwrap();
    assert_eq!(stats.rx().packets + stats.drops.total(), rig.model.stats().frames_in);
    rig.close();
}

#[test]
fn a_long_frame_counts_once_at_every_command_of_a_change_of_mtu() {
    for profile in ["cx6dx", "vf"] {
        let mut rig = Rig::new(&format!("profile={profile}"), |config| config.mtu = 600);
        let (model, probe) = (rig.model.clone(), &rig.probe);
        // RDMA raises the MTU of the port and then of the vport, which is held up here.
        model.delay_command(Opcode::MODIFY_NIC_VPORT_CONTEXT, Duration::from_millis(100));
        let rdma = std::thread::scope(|scope| {
            let starting = scope.spawn(|| rig.device.rdma().unwrap());
            while !starting.is_finished() {
                probe.inject(&udp(700, 0));
                model.step(Duration::from_millis(1));
                std::thread::sleep(Duration::from_millis(1));
            }
            starting.join().unwrap()
        });
        rig.receive(&[udp(700, 0), udp(1400, 0)]);
        drop(rdma);
        for mtu in [1500, 600] {
            rig.restart(|port| port.configure(|config| config.mtu = mtu).unwrap());
            rig.receive(&[udp(700, 0), udp(1600, 0)]);
        }
        let (stats, counts, names) = (rig.port.stats().unwrap(), model.stats(), rig.xstats());
        assert_eq!(stats.drops.too_long, Some(counts.dropped_too_long), "{profile}");
        assert_eq!(stats.rx().packets + stats.drops.total(), counts.frames_in);
        let [port, vport] = ["rx_oversize_pkts_phy", "rx_vport_error_packets"].map(|it| names[it]);
        assert_eq!(port.unwrap_or(0) + vport.unwrap(), counts.dropped_too_long);
        rig.close();
    }
}

#[test]
fn a_seed_decides_which_frames_get_a_bad_crc() {
    let survivors = |seed: u64| {
        let mut rig = Rig::new(&format!("bad_crc=0.25,seed={seed}"), |_| {});
        let arrived: Vec<_> = (0..8).flat_map(|_| rig.received_bytes(&many(100))).collect();
        assert_eq!(rig.xstats()["rx_crc_errors_phy"], Some(800 - arrived.len() as u64));
        assert!((540..660).contains(&arrived.len()), "{}", arrived.len());
        arrived
    };
    assert!(survivors(1) == survivors(1) && survivors(1) != survivors(2));
}

#[test]
fn traffic_shows_under_linuxs_names_from_the_time_that_the_port_opened() {
    let (device, model, probe) = rig::open(&rig::spec(""));
    probe.inject(&udp(64, 0));
    model.step(rig::TICK);
    let earlier = device.xstats().unwrap().into_iter().find(|it| it.name == "rx_packets_phy");
    assert_eq!(earlier.unwrap().value, Some(1));
    let pool = rig::pool(&device, 1024, 2048);
    let config = rig::config(|config| (config.rx_queues, config.rss) = (2, None));
    let cxpmd::Ethernet { port, rx, tx, .. } = device.open_port(&config, &pool).unwrap();
    let mut rig = Rig { rx, tx, port, pool, device, model, probe };
    rig.port.create_flow(&from_port(1, FlowTarget::Queue(1))).unwrap();
    rig.receive(&[
        udp(60, 0),
        tagged(udp(996, 1), 3 << 13),
        addressed(udp(100, 0), MacAddress::BROADCAST),
        addressed(udp(200, 0), MacAddress([1, 0, 0x5e, 0, 0, 1])),
        udp(3000, 0),
    ]);
    let packets = [&udp(300, 0)[..], &[0; 5]].map(|frame| rig.pool.packet_from(frame).unwrap());
    rig.send(packets.into());

    let mut counted: Vec<_> =
        rig.xstats().into_iter().filter(|(_, count)| *count != Some(0)).collect();
    counted.sort();
    let shown = counted.iter().map(|(name, count)| match count {
        Some(count) => format!("{name}={count}"),
        None => format!("{name}=none"),
    });
    let expected = "rx0_bytes=160 rx0_packets=2 rx1_bytes=1000 rx1_packets=1 \
        rx_128_to_255_bytes_phy=1 rx_512_to_1023_bytes_phy=1 rx_64_bytes_phy=1 \
        rx_65_to_127_bytes_phy=1 rx_broadcast_phy=1 rx_bytes=1160 rx_bytes_phy=1376 \
        rx_multicast_phy=1 rx_oversize_pkts_phy=1 rx_packets=3 rx_packets_phy=4 \
        rx_prio0_bytes=372 rx_prio0_packets=3 rx_prio0_pause=none rx_prio0_pause_duration=none \
        rx_prio0_pause_transition=none rx_prio3_bytes=1004 rx_prio3_packets=1 \
        rx_steer_missed_packets=1 rx_vport_broadcast_bytes=100 rx_vport_broadcast_packets=1 \
        rx_vport_multicast_bytes=200 rx_vport_multicast_packets=1 rx_vport_unicast_bytes=1060 \
        rx_vport_unicast_packets=2 tx0_bytes=300 tx0_dropped=1 tx0_packets=1 tx_bytes=300 \
        tx_bytes_phy=304 tx_packets=1 tx_packets_phy=1 tx_prio0_bytes=304 tx_prio0_packets=1 \
        tx_prio0_pause=none tx_prio0_pause_duration=none tx_queue_dropped=1 \
        tx_vport_unicast_bytes=300 tx_vport_unicast_packets=1";
    assert_eq!(shown.collect::<Vec<_>>(), expected.split(' ').collect::<Vec<_>>());
    rig.close();
}

#[test]
fn pauses_count_globally_or_by_priority_as_the_port_is_set() {
    let control =
        |body: &[u8]| padded([&[1, 0x80, 0xc2, 0, 0, 1][..], &SENDER, &[0x88, 8], body].concat());
    let mut rig = Rig::new("", |_| {});
    rig.device.set_flow_control(FlowControl::Pause { rx: true, tx: true }).unwrap();
    rig.receive(&[control(&[0, 1, 0xff, 0xff])]);
    let counts = rig.xstats();
    assert_eq!([counts["rx_global_pause"], counts["rx_pause_ctrl_phy"]], [Some(1); 2]);
    rig.device.set_flow_control(FlowControl::Priority { rx: 1 << 3, tx: 0 }).unwrap();
    rig.receive(&vec![control(&[1, 1, 0, 1 << 3, 0, 0, 0, 0, 0, 0, 0xff, 0xff]); 2]);
    let counts = rig.xstats();
    let counts = ["rx_global_pause", "rx_prio3_pause", "rx_prio4_pause"].map(|name| counts[name]);
    assert_eq!(counts, [None, Some(2), Some(0)]);
    rig.close();
}

#[test]
fn what_a_function_cannot_read_is_unavailable_and_not_zero() {
    let [pf, vf, old] =
        ["cx6dx", "vf", "cx4lx"].map(|it| Rig::new(&format!("profile={it}"), |_| {}));
    let names = |rig: &Rig| {
        let all = rig.port.monitor().xstats().unwrap();
        all.into_iter().map(|statistic| statistic.name).collect::<Vec<_>>()
    };
    assert!(names(&pf) == names(&vf) && names(&pf) == names(&old));
    assert_eq!(names(&pf).len(), pf.xstats().len(), "a name is used twice");
    for (name, count) in vf.xstats() {
        let is_physical = ["_phy", "_prio", "_global"].iter().any(|part| name.contains(part));
        assert_eq!(count, (!is_physical).then_some(0), "{name}");
    }
    assert_eq!(old.xstats()["rx_steer_missed_packets"], None);
    let [of_vf, of_old] = [&vf, &old].map(|rig| rig.port.stats().unwrap().drops);
    assert_eq!([of_vf.bad_crc, of_vf.congestion, of_vf.no_rule], [None, None, Some(0)]);
    assert_eq!([of_old.bad_crc, of_old.no_rule], [Some(0), None]);
    [pf, vf, old].into_iter().for_each(Rig::close);
}

#[test]
fn a_monitor_reads_from_any_thread_and_keeps_nothing_open() {
    fn shareable<T: Clone + Send + Sync + 'static>(monitor: T) -> T {
        monitor
    }
    let mut rig = Rig::new("", |_| {});
    let monitor: PortMonitor = shareable(rig.port.monitor());
    let reader = monitor.clone();
    let reader = std::thread::spawn(move || {
        let mut last = 0;
        while let Ok(stats) = reader.stats() {
            assert!(stats.rx().packets >= last);
            last = stats.rx().packets;
            std::thread::sleep(std::time::Duration::from_millis(1));
        }
    });
    for _ in 0..3 {
        rig.receive(&many(10));
        rig.restart(|port| port.set_promiscuous(true).unwrap());
    }
    assert_eq!(monitor.stats().unwrap().rx().packets, 30);
    assert!(monitor.config().unwrap().promiscuous && monitor.link().unwrap().up);
    assert_eq!(monitor.mac().unwrap(), rig::MAC);
    rig.close();
    reader.join().unwrap();
    assert!(refusal(monitor.xstats()).contains("is closed") && !monitor.is_running());
}
