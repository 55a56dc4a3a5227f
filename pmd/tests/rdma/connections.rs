//! An RC queue pair's life: connecting, waiting for buffers, failing, and starting again.

use std::time::Duration;

use cxpmd::Event;
use cxpmd::rdma::{
    Access, ConnectOptions, ErrorKind, QueueState, RcConfig, RcQueue, Refusal, Request,
};

use crate::rig::*;

fn both_ends(link: &mut Link) -> (&mut RcQueue, &mut RcQueue) {
    let Ends::Rc(near, far) = &mut link.ends else { unreachable!() };
    (near, far)
}

#[test]
fn a_call_in_the_wrong_state_is_an_error() {
    let node = Node::alone("");
    let mut pair = node.rdma.create_rc(&RcConfig::default(), None).unwrap();
    assert_eq!(pair.state().unwrap(), QueueState::Unconnected);
    assert_eq!(pair.post(Request::send(&[])).unwrap_err().reason, Refusal::NotConnected);
    assert_fails(pair.set_min_rnr_timer(1), "is not connected");
    pair.connect(&pair.endpoint(), &ConnectOptions::default()).unwrap();
    assert_eq!((pair.state().unwrap(), pair.room()), (QueueState::Ready, 128));
    assert_fails(pair.connect(&pair.endpoint(), &ConnectOptions::default()), "reset it first");
    assert_fails(pair.set_min_rnr_timer(32), "from 0 to 31");
    drop(pair);
    node.close();
}

#[test]
fn two_queue_pairs_of_one_function_reach_each_other() {
    let net = Net::new("");
    let [mut near, mut far] =
        [(); 2].map(|()| net.a.rdma.create_rc(&RcConfig::default(), None).unwrap());
    near.connect(&far.endpoint(), &ConnectOptions::default()).unwrap();
    far.connect(&near.endpoint(), &ConnectOptions::default()).unwrap();
    let region = net.a.rdma.create_region(2, Access::WRITE).unwrap();
    near.post(Request::write(b"ok", region.remote())).unwrap();
    net.until(|| near.poll()).result.unwrap();
    assert_eq!(contents(&region), b"ok");
}

/// The model's time that a send takes to give up on a peer without buffers.
fn patience(net: &Net, link: &mut Link) -> Duration {
    link.enqueue(Request::send(b"x")).unwrap();
    link.ring_doorbell();
    let mut waited = Duration::ZERO;
    let failed = net.until(|| {
        waited += TICK;
        link.poll()
    });
    assert_eq!(failed.result.unwrap_err().kind(), ErrorKind::RnrRetriesExceeded);
    waited
}

#[test]
fn the_rnr_timer_of_a_live_connection_sets_how_long_the_peer_waits() {
    let settings = with(|settings: &mut Settings| settings.retries.rnr_count = 2);
    let net = Net::new("");
    // The codes' times are those of the InfiniBand specification.
    for (code, micros) in [(None, 640), (Some(20), 10_240), (Some(8), 160)] {
        let mut link = net.link_with(Transport::Rc, &settings);
        let far = both_ends(&mut link).1;
        code.into_iter().for_each(|code| far.set_min_rnr_timer(code).unwrap());
        assert_eq!(far.min_rnr_timer().unwrap(), code.unwrap_or(12));
        let waited = patience(&net, &mut link).as_micros();
        assert!((2 * micros..3 * micros).contains(&waited), "{waited} µs for code {code:?}");
        assert_fails(both_ends(&mut link).0.set_min_rnr_timer(1), "has stopped");
    }
    assert_eq!(net.b.counter("out_of_buffer"), 9);
    assert_eq!(net.a.counter("req_rnr_retries_exceeded"), 3);
}

#[test]
fn a_send_waits_for_a_late_buffer() {
    on_both("", &Settings::default(), |net, link| {
        link.enqueue(Request::send(b"late")).unwrap();
        link.ring_doorbell();
        net.settle();
        assert!(link.poll().is_none() && net.a.counter("rnr_nak_retry_err") > 7);
        link.inbox.post(net.b.buffer(&[0; 8])).unwrap();
        assert_eq!(*link.arrival(net).buffer, *b"late");
        net.until(|| link.poll()).result.unwrap();
    });
}

#[test]
fn a_silent_peer_is_given_up_after_the_set_tries() {
    let settings = with(|settings: &mut Settings| settings.retries = impatient());
    on_both("", &settings, |net, link| {
        net.b.model.set_link(false);
        let failed = link.run(net, Request::send(b"x"));
        assert_eq!(failed.result.unwrap_err().kind(), ErrorKind::RetriesExceeded);
        assert_eq!(net.a.counter("req_transport_retries_exceeded"), 1);
        assert!((2..=3).contains(&net.a.counter("local_ack_timeout_err")));
    });
}

#[test]
fn a_reset_accounts_for_every_request_and_the_pair_connects_again() {
    let net = Net::new("");
    let mut link = net.link(Transport::Rc);
    let region = net.b.rdma.create_region(8, Access::WRITE).unwrap();
    for round in 0..3 {
        link.enqueue(Request::write(net.a.buffer(&[round]), region.remote()).tag(1)).unwrap();
        // Without a buffer at the other end it never finishes.
        link.enqueue(Request::send(net.a.buffer(b"stuck")).tag(2)).unwrap();
        link.ring_doorbell();
        link.enqueue(Request::send(b"unrung").unsignalled().tag(3)).unwrap();
        net.settle();
        assert_eq!(contents(&region)[0], round);

        let (near, far) = both_ends(&mut link);
        let left = near.reset().unwrap();
        let left: Vec<_> = left
            .iter()
            .map(|c| (c.tag, c.result.map_err(|e| e.kind()), c.buffer.is_some()))
            .collect();
        let flushed = Err(ErrorKind::Flushed);
        assert_eq!(left, [(1, Ok(()), true), (2, flushed, true), (3, flushed, false)]);
        assert!(far.reset().unwrap().is_empty() && near.poll().is_none() && near.check().is_ok());
        near.connect(&far.endpoint(), &ConnectOptions::default()).unwrap();
        far.connect(&near.endpoint(), &ConnectOptions::default()).unwrap();
    }
    drop((link, region));
    net.close();
}

#[test]
fn shared_buffers_outlive_a_queue_pair_and_its_late_arrival_is_not_its_successors() {
    let net = Net::new("");
    let mut link = net.link(Transport::Rc);
    (0..3).for_each(|_| link.inbox.post(net.b.buffer(&[0; 8])).unwrap());
    let mut ids = Vec::new();
    for message in [b"old", b"new"] {
        link.succeed(&net, Request::send(message));
        let (near, far) = both_ends(&mut link);
        ids.push(far.id());
        near.reset().unwrap();
        let mut far = net.b.rdma.create_rc(&RcConfig::default(), Some(&link.inbox)).unwrap();
        let near = both_ends(&mut link).0;
        near.connect(&far.endpoint(), &ConnectOptions::default()).unwrap();
        far.connect(&near.endpoint(), &ConnectOptions::default()).unwrap();
        *both_ends(&mut link).1 = far;
    }
    let arrivals = [link.arrival(&net), link.arrival(&net)];
    let arrivals = arrivals.map(|arrival| (arrival.buffer.to_vec(), arrival.receiver));
    assert_eq!(arrivals, [(b"old".to_vec(), ids[0]), (b"new".to_vec(), ids[1])]);
    assert!(ids[0] != ids[1] && link.inbox.poll().is_none() && link.inbox.posted() == 1);
}

#[test]
fn the_responder_learns_that_its_peer_broke_the_connection() {
    let net = Net::new("");
    let (events, mut link) = (net.b.device.events(), net.link(Transport::Rc));
    let closed = net.b.rdma.create_region(8, Access::NONE).unwrap();
    link.run(&net, Request::write(&[1], closed.remote())).result.unwrap_err();
    let event = events.recv_timeout(Duration::from_secs(60)).unwrap();
    let far = both_ends(&mut link).1;
    assert!(
        matches!(event, Event::WorkQueueError { number, .. } if number == far.endpoint().number)
    );
    assert_fails(far.check(), "the peer named memory that it may not use");
    assert_eq!(far.state().unwrap(), QueueState::Failed);
}

#[test]
fn handles_may_go_in_any_order_with_requests_in_flight() {
    for seed in 0..12 {
        let net = Net::new(&format!("timing=irregular,seed={seed}"));
        let mut link = net.link(TRANSPORTS[seed as usize % 2]);
        let region = net.b.rdma.create_region(5000, Access::ALL).unwrap();
        link.inbox.post(net.b.buffer(&[0; 5000])).unwrap();
        link.enqueue(Request::read(net.a.buffer(&[0; 5000]), region.remote())).unwrap();
        link.enqueue(Request::send(net.a.buffer(&[1; 5000]))).unwrap();
        link.ring_doorbell();
        let (Net { a, b }, Link { ends, inbox }) = (net, link);
        let mut handles: Vec<Box<dyn Send>> = vec![Box::new(inbox), Box::new(region)];
        handles.extend([Box::new(a.rdma) as _, Box::new(a.device) as _, Box::new(b.rdma) as _]);
        handles.extend([Box::new(b.device) as _, Box::new(ends) as _]);
        fastrand::Rng::with_seed(seed).shuffle(&mut handles);
        for handle in handles {
            drop(handle);
            a.model.step(TICK * 20);
            b.model.step(TICK * 20);
        }
        for model in [a.model, b.model] {
            assert_eq!((model.leaks(), model.stats().dma_faults), (Default::default(), 0));
        }
    }
}

#[test]
fn a_queue_pair_that_a_failed_receive_has_stopped_says_so() {
    let net = Net::new("");
    let mut link = net.link(Transport::Rc);
    link.inbox.post(net.b.buffer(&[0; 100])).unwrap();
    assert!(link.run(&net, Request::send(net.a.buffer(&[1; 200]))).result.is_err());
    let (_, far) = both_ends(&mut link);
    assert_fails(far.wait(cxpmd_testkit::wait::DEADLINE), "has stopped");
    assert_fails(far.check(), "has stopped");
    far.reset().unwrap();
    far.check().unwrap();
}
