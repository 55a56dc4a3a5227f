//! Receive and send queues.

use std::time::{Duration, Instant};

use cxpmd::error::ErrorKind;
use cxpmd::{Burst, Stop, Waker, Worker, wait_any};
use cxpmd_testkit::driver::frames::udp;
use cxpmd_testkit::driver::rig::{PROFILES, Rig};
use rustix::buffer::spare_capacity;
use rustix::event::epoll::{self, CreateFlags, EventData, EventFlags};

use crate::support::*;

#[test]
fn each_frame_wakes_an_armed_queue_on_every_card() {
    for profile in PROFILES {
        let mut rig = Rig::new(&format!("profile={profile}"), |_| {});
        // More than an EQ has entries, and than the ring has.
        for serial in 0..1100 {
            fall_asleep(&mut rig.rx[0]);
            rig.probe.inject(&udp(64, serial));
            rig.settle();
            assert!(is_woken(&rig.rx[0]) && !rig.rx[0].arm().unwrap(), "{profile} {serial}");
            assert_eq!(rig.rx[0].rx_burst(&mut Burst::new(4)).unwrap(), 1);
        }
        rig.close();
    }
}

#[test]
fn a_wait_without_a_frame_times_out_and_an_unarmed_queue_is_not_woken() {
    let mut rig = Rig::new("", |_| {});
    assert!(!is_woken(&rig.rx[0]));
    assert_eq!(rig.receive(&[udp(64, 0)])[0].len(), 1);
    assert!(!is_woken(&rig.rx[0]));
    for limit in [Duration::ZERO, Duration::from_millis(20)] {
        let start = Instant::now();
        assert!(!rig.rx[0].wait(limit).unwrap());
        assert!(start.elapsed() >= limit);
    }
    rig.probe.inject(&udp(64, 1));
    rig.settle();
    assert!(rig.rx[0].wait(Duration::MAX).unwrap());
}

#[test]
fn frames_of_a_compressed_session_that_has_left_the_cq_are_work() {
    for options in ["", "mprq_en=1"] {
        let mut rig = Rig::new(options, |_| {});
        (0..20).for_each(|serial| rig.probe.inject(&udp(64, serial)));
        rig.settle();
        assert_eq!(rig.model.stats().compressed_cqes, 20);
        for _ in 0..20 {
            assert!(!rig.rx[0].arm().unwrap());
            assert_eq!(rig.rx[0].rx_burst(&mut Burst::new(1)).unwrap(), 1);
        }
        fall_asleep(&mut rig.rx[0]);
    }
}

#[test]
fn a_queue_whose_pool_ran_dry_refills_while_it_sleeps() {
    let mut rig = Rig::new("", |_| {});
    let hoard: Vec<_> = std::iter::from_fn(|| rig.pool.packet_from(&[0; 64])).collect();
    let frames: Vec<_> = (0..128).map(|serial| udp(64, serial)).collect();
    let received = rig.receive(&frames);
    assert!(rig.rx[0].arm().unwrap());
    drop((hoard, received));
    assert!(wakes_within(&rig.rx[0], LONG));
    fall_asleep(&mut rig.rx[0]);
    rig.probe.inject(&frames[0]);
    rig.settle();
    assert!(is_woken(&rig.rx[0]));
}

#[test]
fn a_send_queue_wakes_for_its_last_packets_and_for_room() {
    let mut rig = Rig::new("", |_| {});
    fall_asleep(&mut rig.tx[0]);
    // Too few to ask for a CQE by themselves.
    rig.tx[0].tx_burst(&mut burst_of(&rig.pool, 2)).unwrap();
    fall_asleep(&mut rig.tx[0]);
    rig.settle();
    assert!(is_woken(&rig.tx[0]) && !rig.tx[0].arm().unwrap());
    assert_eq!(rig.tx[0].backlog(), 0);

    let mut burst = burst_of(&rig.pool, 1000);
    while rig.tx[0].tx_burst(&mut burst).is_ok() && !burst.is_empty() {
        fall_asleep(&mut rig.tx[0]);
        rig.settle();
        assert!(is_woken(&rig.tx[0]) && rig.tx[0].wait(LONG).unwrap());
    }
    rig.finish_sending();
    assert_eq!(rig.probe.take_sent().len(), 1002);
    rig.close();
}

#[test]
fn a_stopped_queue_refuses_to_sleep_and_wakes_again_once_started() {
    let mut rig = Rig::new("", |_| {});
    fall_asleep(&mut rig.rx[0]);
    rig.rx[0].stop().and(rig.tx[0].stop()).unwrap();
    assert_eq!(rig.rx[0].wait(LONG).unwrap_err().kind(), ErrorKind::InvalidState);
    assert_eq!(rig.tx[0].wait(LONG).unwrap_err().kind(), ErrorKind::InvalidState);
    rig.rx[0].start().unwrap();
    fall_asleep(&mut rig.rx[0]);
    rig.probe.inject(&udp(64, 0));
    rig.settle();
    assert!(is_woken(&rig.rx[0]));
}

#[test]
fn stopping_the_port_wakes_its_receive_queues_with_an_error() {
    let mut rig = Rig::new("", |config| config.rx_queues = 2);
    rig.rx.iter_mut().for_each(|queue| fall_asleep(queue));
    rig.port.stop().unwrap();
    for queue in &mut rig.rx {
        assert!(is_woken(queue));
        assert_eq!(queue.wait(LONG).unwrap_err().kind(), ErrorKind::InvalidState);
    }
}

#[test]
fn one_wait_covers_two_devices_and_tells_which_queue_has_work() {
    let (mut first, mut second) = (Rig::new("", |_| {}), Rig::new("", |_| {}));
    let (models, mut waker) = ([second.model.clone()], Waker::default());
    let theirs = waker.clone();
    let mut wait = |limit| {
        let (a, b) = (&mut first.rx[0], &mut second.rx[0]);
        wait_any(&mut [&mut waker, a, &mut first.tx[0], b], limit).unwrap()
    };
    assert_eq!(wait(Duration::ZERO), None);
    std::thread::scope(|scope| {
        scope.spawn(|| theirs.wake());
        assert_eq!(wait(LONG), Some(0));
    });
    assert_eq!(wait(Duration::ZERO), None);
    second.probe.inject(&udp(64, 0));
    assert_eq!(while_stepping(&models, || wait(LONG)), Some(3));
}

#[test]
fn edge_triggered_epoll_reports_each_frame() {
    let mut rigs = [Rig::new("", |_| {}), Rig::new("", |_| {})];
    let set = epoll::create(CreateFlags::CLOEXEC).unwrap();
    for (key, rig) in (0..).zip(&mut rigs) {
        let (fd, flags) = (rig.rx[0].fd().unwrap(), EventFlags::IN | EventFlags::ET);
        epoll::add(&set, fd, EventData::new_u64(key), flags).unwrap();
        assert!(rig.rx[0].arm().unwrap());
    }
    for index in [0, 1, 1, 0, 0] {
        let (rig, mut events) = (&mut rigs[index], Vec::with_capacity(4));
        rig.probe.inject(&udp(64, 0));
        rig.settle();
        epoll::wait(&set, spare_capacity(&mut events), Some(&LONG.try_into().unwrap())).unwrap();
        assert_eq!(events.iter().map(|event| event.data.u64()).collect::<Vec<_>>(), [index as u64]);
        assert_eq!(rig.rx[0].rx_burst(&mut Burst::new(4)).unwrap(), 1);
        assert!(rig.rx[0].arm().unwrap());
    }
}

#[test]
fn a_request_to_stop_ends_every_wait() {
    let mut rig = Rig::new("", |_| {});
    let (mut queue, core) = (rig.rx.remove(0), core_affinity::get_core_ids().unwrap()[0].id);
    let sleep = move |stop: &Stop| wait_any(&mut [&mut queue, &mut stop.clone()], LONG).unwrap();
    assert_eq!(Worker::spawn(core, sleep).unwrap().stop().unwrap(), Some(1));

    let mut stop = Stop::default();
    fall_asleep(&mut stop);
    stop.clone().request();
    for _ in 0..2 {
        assert!(is_woken(&stop));
        assert_eq!(wait_any(&mut [&mut stop], LONG).unwrap(), Some(0));
    }
}
