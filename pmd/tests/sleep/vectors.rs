//! Many queues on few MSI-X vectors, and none.

use std::time::Duration;

use cxpmd::emu::{self, Pace};
use cxpmd::error::ErrorKind;
use cxpmd::rdma::{Access, AddressHandle, Dci, DciConfig, Dct, DctConfig, Path, Region, Request};
use cxpmd::{Burst, Nic};
use cxpmd_prm::{Opcode, Status};
use cxpmd_testkit::driver::frames::udp;
use cxpmd_testkit::driver::rig;
use cxpmd_testkit::wait::eventually;

use crate::rig::*;
use crate::support::*;

/// Initiators on a VF, which has 11 vectors for them.
struct Crowd {
    queues: Vec<Dci>,
    to: AddressHandle,
    region: Region,
    _target: Dct,
    net: Net,
}

impl Crowd {
    fn new(count: usize) -> Self {
        let net = Net::on_wires(["profile=vf,max_qp=8192", ""], emu::wire::pair(), Pace::Stepped);
        let target = net.b.rdma.create_dct(&DctConfig::default(), &net.b.receive_queue()).unwrap();
        let mut crowd = Self {
            queues: Vec::new(),
            to: net.a.rdma.address_handle(&target.endpoint(), &Path::default()).unwrap(),
            region: net.b.rdma.create_region(8, Access::ALL).unwrap(),
            _target: target,
            net,
        };
        crowd.queues = (0..count).map(|_| crowd.create()).collect();
        crowd
    }

    fn create(&self) -> Dci {
        self.net.a.rdma.create_dci(&with(|dci: &mut DciConfig| dci.send.depth = 4)).unwrap()
    }

    /// Has a sleeping queue complete a request, and checks that it wakes.
    #[track_caller]
    fn wake(&mut self, index: usize) {
        let queue = &mut self.queues[index];
        queue.post(&self.to, Request::write(b"x", self.region.remote())).unwrap();
        self.net.settle();
        assert!(wakes_within(queue, LONG), "queue {index} slept on");
        assert!(queue.poll().is_some() && queue.arm().unwrap());
    }
}

#[test]
fn of_hundreds_of_queues_on_few_vectors_only_the_one_with_work_wakes() {
    // As many as leave the other tests room under the usual limit of 1,024 descriptors.
    let mut crowd = Crowd::new(500);
    crowd.queues.iter_mut().for_each(|queue| fall_asleep(queue));
    for index in [0, 499, 11, 11, 250] {
        crowd.wake(index);
        assert!(!crowd.queues.iter().any(|queue| is_woken(queue)));
    }
    for queue in &mut crowd.queues {
        queue.post(&crowd.to, Request::write(b"x", crowd.region.remote())).unwrap();
    }
    eventually("all wake", || {
        crowd.net.settle();
        crowd.queues.iter().all(|queue| is_woken(queue))
    });
    assert_eq!(crowd.net.a.model.stats().eq_overruns, 0);
}

#[test]
fn a_vector_passes_to_the_relay_and_back_as_its_sleepers_come_and_go() {
    // The first and the last share a vector.
    let mut crowd = Crowd::new(12);
    fall_asleep(&mut crowd.queues[0]);
    for _ in 0..3 {
        crowd.wake(0);
        fall_asleep(&mut crowd.queues[11]);
        crowd.wake(11);
        crowd.wake(0);
        crowd.queues.pop();
        crowd.queues.push(crowd.create());
    }
}

#[test]
fn an_unread_event_of_a_destroyed_cq_does_not_count_for_the_next_with_its_number() {
    let net = Net::new("");
    for _ in 0..3 {
        let Link { ends: Ends::Dc(mut initiator, to, _target), mut inbox } =
            net.link(Transport::Dc)
        else {
            unreachable!()
        };
        let mut send = || {
            initiator.post(&to, Request::send(b"x")).unwrap();
            net.settle();
        };
        (0..2).for_each(|_| inbox.post(net.b.buffer(&[0; 8])).unwrap());
        fall_asleep(&mut inbox);
        send();
        assert!(is_woken(&inbox) && inbox.poll().is_some());
        // The target keeps the armed CQ alive, so its event comes when nobody is left to read it.
        fall_asleep(&mut inbox);
        drop(inbox);
        send();
    }
}

#[test]
fn queues_beyond_the_room_of_the_small_eqs_still_wake() {
    let node = Node::alone("");
    // With one small EQ, which has room for 512 CQs.
    let first = node.receive_queue();
    node.model.fail_command(Opcode::CREATE_EQ, Status::LIM_ERR);
    let config = with(|dci: &mut DciConfig| (dci.send.depth, dci.retries) = (4, impatient()));
    let mut pools: Vec<_> =
        (0..8).map(|_| node.rdma.create_dci_pool(64, &config).unwrap()).collect();
    let target = node.rdma.create_dct(&DctConfig::default(), &first).unwrap();
    let address = node.rdma.address_handle(&target.endpoint(), &Path::default()).unwrap();
    for pool in &mut pools[6..] {
        let peer = pool.add_peer(&address);
        pool.post(peer, Request::send(b"refused")).unwrap();
        fall_asleep(pool);
        (0..2000).for_each(|_| _ = node.model.step(TICK));
        // Straight from the vector, since no other queue sleeps on it.
        assert!(is_woken(pool));
    }
}

#[test]
fn a_vector_that_the_host_refuses_fails_its_sleepers_until_it_is_granted() {
    let mut crowd = Crowd::new(12);
    fall_asleep(&mut crowd.queues[0]);
    crowd.net.a.model.refuse_interrupts(true);
    assert_fails(crowd.queues[11].arm(), "cannot route MSI-X vector");
    assert!(is_woken(&crowd.queues[0]));
    assert_fails(crowd.queues[0].arm(), "cannot route MSI-X vector");
    crowd.net.a.model.refuse_interrupts(false);
    for index in [0, 11] {
        fall_asleep(&mut crowd.queues[index]);
        crowd.wake(index);
    }
}

#[test]
fn without_msi_x_queues_are_polled_and_a_wait_says_why() {
    let ((wire, probe), spec) = (emu::wire::memory(), rig::spec(""));
    let (device, model) =
        emu::open_with(spec.model_options().unwrap(), wire, Pace::Stepped).unwrap();
    model.refuse_interrupts(true);
    let nic = Nic::start(device, &spec.options).unwrap();
    let mut ethernet = nic.open_port(&rig::config(|_| {}), &rig::pool(&nic, 512, 2048)).unwrap();
    let error = ethernet.rx[0].wait(Duration::ZERO).unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Unsupported);
    assert_fails(ethernet.tx[0].wait(LONG), "can only be polled: emu: cannot enable MSI-X");
    probe.inject(&udp(64, 0));
    model.step(TICK);
    assert_eq!(ethernet.rx[0].rx_burst(&mut Burst::new(4)).unwrap(), 1);
}
