//! A card that fails while queues sleep.

use std::sync::Barrier;
use std::thread;

use cxpmd::error::ErrorKind;
use cxpmd::rdma::{DciConfig, RcConfig, ReceiveConfig};
use cxpmd::{Waitable, wait_any};
use cxpmd_prm::HealthSyndrome;
use cxpmd_testkit::driver::frames::udp;
use cxpmd_testkit::driver::rig::Rig;

use crate::rig::assert_fails;
use crate::support::*;

fn all_wake_with(kind: ErrorKind, fail: impl FnOnce(&Rig)) {
    // More queues than a VF has vectors, so that some sleep on the relay.
    let mut rig = Rig::new("profile=vf", |config| (config.rx_queues, config.tx_queues) = (8, 4));
    let rdma = rig.device.rdma().unwrap();
    let mut queues: Vec<Box<dyn Waitable + Send>> = vec![
        Box::new(rdma.create_receive_queue(&ReceiveConfig::default()).unwrap()),
        Box::new(rdma.create_rc(&RcConfig::default(), None).unwrap()),
        Box::new(rdma.create_dci(&DciConfig::default()).unwrap()),
        Box::new(rdma.create_dci_pool(3, &DciConfig::default()).unwrap()),
    ];
    queues.extend(rig.rx.drain(..).map(|queue| Box::new(queue) as _));
    queues.extend(rig.tx.drain(..).map(|queue| Box::new(queue) as _));
    let armed = Barrier::new(queues.len() + 1);
    thread::scope(|scope| {
        for queue in &mut queues {
            scope.spawn(|| {
                let queue = &mut **queue;
                let is_armed = queue.arm();
                armed.wait();
                assert!(is_armed.unwrap() && wakes_within(queue, LONG));
                for _ in 0..2 {
                    assert_eq!(wait_any(&mut [queue], LONG).unwrap_err().kind(), kind);
                }
            });
        }
        armed.wait();
        fail(&rig);
    });
}

#[test]
fn a_failed_card_wakes_every_kind_of_queue_with_the_error() {
    all_wake_with(ErrorKind::DeviceFailed, |rig| rig.model.remove());
    all_wake_with(ErrorKind::DeviceFailed, |rig| {
        rig.model.raise_health_syndrome(HealthSyndrome::EQ_IN_ERR);
    });
    all_wake_with(ErrorKind::Cancelled, |rig| rig.device.abort());
}

#[test]
fn frames_that_came_before_a_failure_are_reported_first() {
    let mut rig = Rig::new("", |_| {});
    rig.probe.inject(&udp(64, 0));
    rig.settle();
    rig.device.abort();
    assert!(rig.rx[0].wait(LONG).unwrap());
    assert_eq!(rig.rx[0].rx_burst(&mut cxpmd::Burst::new(4)).unwrap(), 1);
    assert_fails(rig.rx[0].wait(LONG), "aborted");
}

#[test]
fn an_overrun_cq_wakes_its_queue_with_the_error() {
    let mut rig = Rig::new("", |_| {});
    fall_asleep(&mut rig.rx[0]);
    fall_asleep(&mut rig.tx[0]);
    rig.model.overrun_next_completion();
    rig.probe.inject(&udp(64, 0));
    rig.settle();
    assert_eq!(rig.rx[0].wait(LONG).unwrap_err().kind(), ErrorKind::QueueFailed);
    assert!(!is_woken(&rig.tx[0]));
}
