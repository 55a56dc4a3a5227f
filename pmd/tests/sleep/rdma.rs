//! RDMA's receive queues, send queues and pools.

use std::time::Duration;

use cxpmd::Waitable;
use cxpmd::error::ErrorKind;
use cxpmd::rdma::{
    self, Access, DciConfig, DciPool, Dct, DctConfig, Path, PeerId, ReceiveQueue, Request,
};
use cxpmd_prm::{Opcode, Status};

use crate::rig::*;
use crate::support::*;

pub fn requester(link: &mut Link) -> &mut dyn Waitable {
    match &mut link.ends {
        Ends::Rc(near, _) => near,
        Ends::Dc(initiator, ..) => initiator,
    }
}

pub fn pool_with_peer(
    net: &Net,
    initiators: usize,
    inbox: &ReceiveQueue,
) -> (DciPool, PeerId, Dct) {
    let config = with(|dci: &mut DciConfig| dci.retries.timeout = 5);
    let mut pool = net.a.rdma.create_dci_pool(initiators, &config).unwrap();
    let target = net.b.rdma.create_dct(&DctConfig::default(), inbox).unwrap();
    let address = net.a.rdma.address_handle(&target.endpoint(), &Path::default()).unwrap();
    let peer = pool.add_peer(&address);
    (pool, peer, target)
}

#[test]
fn arming_rings_the_doorbell_and_a_message_wakes_both_ends() {
    on_both("", &Settings::default(), |net, link| {
        for _ in 0..6 {
            link.inbox.post(net.b.buffer(&[0; 8])).unwrap();
            link.enqueue(Request::send(b"wake up")).unwrap();
            fall_asleep(requester(link));
            fall_asleep(&mut link.inbox);
            net.settle();
            assert!(is_woken(requester(link)) && is_woken(&link.inbox));
            assert!(!requester(link).arm().unwrap() && link.inbox.wait(LONG).unwrap());
            assert!(link.poll().is_some() && link.inbox.poll().is_some());
        }
    });
}

#[test]
fn completions_whose_cqes_are_consumed_are_work() {
    on_both("", &Settings::default(), |net, link| {
        let region = net.b.rdma.create_region(8, Access::ALL).unwrap();
        (0..5).for_each(|_| link.enqueue(Request::write(b"x", region.remote())).unwrap());
        link.ring_doorbell();
        net.settle();
        for _ in 0..5 {
            assert!(!requester(link).arm().unwrap());
            assert!(link.poll().is_some());
        }
        fall_asleep(requester(link));
    });
}

#[test]
fn a_queue_full_of_unsignalled_requests_wakes_when_it_has_room() {
    on_both("", &Settings::default(), |net, link| {
        let region = net.b.rdma.create_region(8, Access::ALL).unwrap();
        let write = || Request::write(b"x", region.remote()).unsignalled();
        while link.enqueue(write()).is_ok() {}
        fall_asleep(requester(link));
        net.settle();
        assert!(is_woken(requester(link)) && link.poll().is_none());
        link.enqueue(write()).unwrap();
    });
}

#[test]
fn a_stopped_queue_gives_its_flushed_requests_and_then_the_error() {
    on_both("timing=irregular", &Settings::default(), |net, link| {
        let region = net.b.rdma.create_region(8, Access::READ).unwrap();
        (0..20).for_each(|_| link.enqueue(Request::write(b"x", region.remote())).unwrap());
        let mut failed = 0;
        let error = net.until(|| {
            failed += std::iter::from_fn(|| link.poll()).count();
            requester(link).arm().err()
        });
        assert_eq!((failed, error.kind()), (20, ErrorKind::PermissionDenied));
    });
}

#[test]
fn an_asynchronous_error_wakes_the_responder_alone() {
    let net = Net::new("");
    let (mut link, mut other) = (net.link(Transport::Rc), net.link(Transport::Rc));
    let region = net.b.rdma.create_region(8, Access::READ).unwrap();
    let (Ends::Rc(near, far), Ends::Rc(_, bystander)) = (&mut link.ends, &mut other.ends) else {
        unreachable!()
    };
    fall_asleep(&mut **far);
    fall_asleep(&mut **bystander);
    near.post(Request::write(b"x", region.remote())).unwrap();
    net.settle();
    assert!(wakes_within(&**far, LONG) && !is_woken(&**bystander));
    assert_fails(far.wait(LONG), "the peer named memory that it may not use");
}

#[test]
fn a_pool_sleeps_through_retries_for_a_peer_without_a_buffer() {
    let net = Net::new("");
    let mut inbox = net.b.receive_queue();
    let (mut pool, peer, _target) = pool_with_peer(&net, 1, &inbox);
    let buffer = net.b.buffer(&[0; 8]);
    pool.enqueue(peer, Request::send(b"late")).unwrap();
    let done = while_stepping(&[net.a.model.clone(), net.b.model.clone()], || {
        // The initiator fails, is reset by the control thread, and tries again, twice.
        for working in [0, 1, 0, 1] {
            while pool.working() != working {
                assert!(pool.wait(LONG).unwrap() && pool.poll().is_none());
            }
        }
        inbox.post(buffer).unwrap();
        std::iter::repeat_with(|| pool.wait(LONG).unwrap().then(|| pool.poll()).unwrap())
            .find_map(|done| done)
    });
    assert_eq!(done.unwrap().completion.result, Ok(()));
}

#[test]
fn cancelled_requests_that_no_cqe_announces_wake_a_pool() {
    let net = Net::new("");
    let (mut pool, first, target) = pool_with_peer(&net, 1, &net.b.receive_queue());
    let second =
        pool.add_peer(&net.a.rdma.address_handle(&target.endpoint(), &Path::default()).unwrap());
    for peer in [first, second] {
        pool.post(peer, Request::send(b"never")).unwrap();
    }
    // The second peer's request is in the backlog, and the first one's ends with a reset.
    for (peer, kind) in [(second, rdma::ErrorKind::Cancelled), (first, rdma::ErrorKind::Flushed)] {
        fall_asleep(&mut pool);
        pool.cancel(peer).unwrap();
        assert!(pool.wait(LONG).unwrap());
        let done = pool.poll().unwrap();
        assert_eq!((done.peer, done.completion.result.unwrap_err().kind()), (peer, kind));
    }
    while pool.wait(Duration::ZERO).unwrap() {
        assert!(pool.poll().is_none());
    }
    assert_eq!(pool.working(), 1);
}

#[test]
fn a_pool_that_has_lost_every_initiator_does_not_sleep() {
    let net = Net::new("");
    let (mut pool, peer, _target) = pool_with_peer(&net, 1, &net.b.receive_queue());
    pool.post(peer, Request::send(b"never")).unwrap();
    net.a.model.fail_command(Opcode::TO_RST_QP, Status::INT_ERR);
    pool.cancel(peer).unwrap();
    let error = loop {
        match pool.wait(LONG) {
            Ok(has_work) => assert!(has_work),
            Err(error) => break error,
        }
        pool.poll();
    };
    assert_eq!((error.kind(), pool.outstanding()), (ErrorKind::QueueFailed, 0));
}
