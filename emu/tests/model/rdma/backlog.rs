//! Timers on a model that is slow, crowded or kept from running. The tests give it its time.

use std::time::Duration;

use cxpmd_prm::{QpService, WqeOpcode, ads, query_q_counter_out as counter};
use cxpmd_testkit::model::host::BASE;
use cxpmd_testkit::model::link::{Link, OK, RETRY_EXCEEDED};
use cxpmd_testkit::model::node::{Address, MTU, Node, Qp, path};
use cxpmd_testkit::model::wqe::Wqe;

const STEP: Duration = Duration::from_micros(200);
/// The queue pairs' timeout is so many steps, and they try eight times.
const TIMEOUT: usize = 21;
const CROWD: usize = 160;
const LONG: usize = 100 * MTU;

/// How the two cards and their wire behave.
#[derive(Clone, Copy, Debug)]
struct Setting {
    /// The first card's queue pairs are connected to its own.
    is_looped: bool,
    /// Each card takes one step in so many.
    slowness: [usize; 2],
    /// The frames that the wire holds each way.
    depth: usize,
}

const EVEN: Setting = Setting { is_looped: false, slowness: [1, 1], depth: 4096 };

struct Crowd {
    link: Link,
    setting: Setting,
    /// The first card's, each with the target that its WQEs name if it is a DCI.
    qps: Vec<(Qp, Option<(Address, u64)>)>,
    /// The key and address of memory at the far end.
    there: (u64, u64),
    here: u64,
    steps: usize,
}

impl Crowd {
    fn new(service: QpService, count: usize, setting: Setting) -> Self {
        let mut link = Link::new("");
        let here = link.a.allocate(LONG as u64);
        let far = if setting.is_looped { &mut link.a } else { &mut link.b };
        let (there, srq) = ((far.key, far.allocate(LONG as u64)), far.create_srq());
        let target = (far.address, far.create_dct(&srq, &[]));
        let make = |_| match service {
            QpService::DCI => (link.a.unconnected(service, &[]), Some(target)),
            _ if setting.is_looped => (connect_to_itself(&mut link.a), None),
            _ => (link.connect(&[]).0, None),
        };
        let qps = (0..count).map(make).collect();
        Self { link, setting, qps, there, here, steps: 0 }
    }

    fn post(&mut self, index: usize, opcode: WqeOpcode, len: usize) {
        let (qp, target) = &mut self.qps[index];
        let wqe = Wqe::remote(opcode, self.there.0, self.there.1);
        let wqe = wqe.then(&self.link.a.segment(self.here, len));
        self.link.a.post(qp, &target.map_or(wqe.clone(), |(to, dct)| wqe.to(to, dct)));
    }

    /// Gives the first card's new completions.
    fn step(&mut self, time: Duration) -> Vec<[u64; 2]> {
        let Link { a, b, .. } = &mut self.link;
        for (side, slowness) in self.setting.slowness.into_iter().enumerate() {
            let (from, to) = if side == 0 { (&mut **a, &**b) } else { (&mut **b, &**a) };
            from.now += time;
            if self.steps.is_multiple_of(slowness) {
                from.wire.set_blocked(to.wire.pending() >= self.setting.depth);
                from.nic.step(&mut from.maps, from.now);
                from.wire.take_sent().iter().for_each(|frame| to.inject(frame));
            }
        }
        self.steps += 1;
        a.errors()
    }

    fn wait_for(&mut self, count: usize) -> Vec<[u64; 2]> {
        let mut completions = Vec::new();
        while completions.len() < count {
            assert!(self.steps < 100_000, "it hangs");
            completions.extend(self.step(STEP));
        }
        completions
    }

    fn timeouts(&mut self) -> u64 {
        self.link.a.counts([counter::LOCAL_ACK_TIMEOUT_ERR])[0]
    }

    /// Adds a queue pair whose peer does not exist on the second card, and posts to it.
    fn post_to_nobody(&mut self, service: QpService) {
        let Link { a, b, .. } = &mut self.link;
        let (mut qp, nobody) = (a.create_qp(service, &[]), 0x7_7777);
        a.start(&qp, b.address, nobody, &[]);
        let wqe = Wqe::remote(WqeOpcode::RDMA_WRITE, b.key, BASE).inline(&[1]);
        a.post(&mut qp, &if service == QpService::DCI { wqe.to(b.address, nobody) } else { wqe });
    }
}

fn connect_to_itself(node: &mut Node) -> Qp {
    let [near, far] = [(); 2].map(|()| node.create_qp(QpService::RC, &[]));
    node.start(&near, node.address, far.number, &[]);
    node.start(&far, node.address, near.number, &[]);
    near
}

#[test]
fn no_timer_runs_out_while_its_packets_wait_their_turn() {
    let settings = [
        EVEN,
        Setting { is_looped: true, slowness: [4, 4], ..EVEN },
        Setting { slowness: [1, 3], ..EVEN },
        Setting { slowness: [3, 1], ..EVEN },
        Setting { slowness: [1, 3], depth: 100, ..EVEN },
        Setting { slowness: [3, 1], depth: 100, ..EVEN },
    ];
    for setting in settings {
        for service in [QpService::RC, QpService::DCI] {
            let mut crowd = Crowd::new(service, CROWD, setting);
            for opcode in [WqeOpcode::RDMA_WRITE, WqeOpcode::RDMA_READ] {
                (0..2 * CROWD).for_each(|index| crowd.post(index % CROWD, opcode, LONG));
                let failed = crowd.wait_for(2 * CROWD).iter().filter(|&&it| it != OK).count();
                let resent = crowd.link.a.nic.stats().rdma_retransmissions;
                let found = (failed, crowd.timeouts(), resent);
                assert_eq!(found, (0, 0, 0), "{service} {opcode} {setting:?}");
            }
        }
    }
}

#[test]
fn a_target_keeps_a_connection_whose_initiator_waits_its_turn() {
    let mut crowd = Crowd::new(QpService::DCI, 1, EVEN);
    // With a timeout of 0.54 s, a target gives a silent connection up after 10 s. A lap takes 21.
    let target = crowd.qps[0].1;
    let make =
        |_| (crowd.link.a.unconnected(QpService::DCI, &[(path(ads::ACK_TIMEOUT), 17)]), target);
    crowd.qps = (0..2 * CROWD).map(make).collect();
    (0..2 * CROWD).for_each(|index| crowd.post(index, WqeOpcode::RDMA_WRITE, LONG));
    let completions: Vec<_> =
        (0..1500).flat_map(|_| crowd.step(Duration::from_millis(100))).collect();
    let succeeded = completions.iter().filter(|&&it| it == OK).count();
    assert_eq!((succeeded, crowd.timeouts()), (2 * CROWD, 0));
}

#[test]
fn a_card_sends_no_faster_than_its_peer_receives() {
    let mut crowd = Crowd::new(QpService::RC, 16, EVEN);
    (0..16).for_each(|index| crowd.post(index, WqeOpcode::RDMA_WRITE, LONG));
    for _ in 0..20 {
        crowd.step(STEP);
        assert_eq!(crowd.link.b.wire.pending(), 0);
    }
    assert!(crowd.link.b.nic.stats().frames_to_rdma > 600);
}

#[test]
fn a_dead_peer_times_out_on_time_beside_others_that_never_rest() {
    for service in [QpService::RC, QpService::DCI] {
        let mut crowd = Crowd::new(service, 4, EVEN);
        crowd.post_to_nobody(service);
        let mut completions = Vec::new();
        while !completions.contains(&RETRY_EXCEEDED) {
            assert!(crowd.steps < 8 * (TIMEOUT + 3), "{service}");
            crowd.post(crowd.steps % 4, WqeOpcode::RDMA_WRITE, 8 * MTU);
            completions.extend(crowd.step(STEP));
        }
        assert!(crowd.steps >= 8 * TIMEOUT && completions.len() > 150, "{service}");
        assert_eq!(crowd.timeouts(), 8);
    }
}

#[test]
fn a_wire_that_stands_still_runs_every_timer_out() {
    let mut crowd = Crowd::new(QpService::RC, 40, EVEN);
    (0..40).for_each(|index| crowd.post(index, WqeOpcode::RDMA_WRITE, LONG));
    assert!((0..50).all(|_| crowd.step(STEP).is_empty()));
    // Each is left with packets that asked for no acknowledgement, and so get none.
    crowd.setting.depth = 0;
    crowd.link.b.nic.set_link(false);
    assert_eq!(crowd.wait_for(40), [RETRY_EXCEEDED; 40]);
    assert!(crowd.steps < 50 + 9 * (TIMEOUT + 3), "{}", crowd.steps);
}

#[test]
fn time_in_which_the_host_did_not_run_the_model_does_not_count() {
    // Longer than a DC target keeps a silent connection.
    const STOPPED: Duration = Duration::from_secs(60);
    for service in [QpService::RC, QpService::DCI] {
        let mut crowd = Crowd::new(service, 1, Setting { slowness: [1, 3], ..EVEN });
        crowd.link.a.nic.set_real_time(true);
        crowd.link.b.nic.set_real_time(true);
        let mut completions = Vec::new();
        (0..8).for_each(|_| crowd.post(0, WqeOpcode::RDMA_WRITE, LONG));
        while completions.len() < 8 {
            let is_stopped = crowd.steps % 7 == 1;
            completions.extend(crowd.step(if is_stopped { STOPPED } else { STEP / 10 }));
        }
        assert_eq!((completions, crowd.timeouts()), (vec![OK; 8], 0), "{service}");

        crowd.post_to_nobody(service);
        crowd.steps = 0;
        assert_eq!(crowd.wait_for(1), [RETRY_EXCEEDED]);
        assert_eq!(crowd.steps / TIMEOUT, 8);
    }
}
